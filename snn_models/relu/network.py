"""An ordinary ReLU network, as levels whose activations a spike time can stand for."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from snn_base.projections import Projection, check_fed, check_forward
from snn_base.values import Floats, Ints, NetworkError, Value, frozen_floats, frozen_ints
from snn_models.affine.structure import check_outputs
from snn_models.ends import SOFTMAXES, Affine, SparseAffine, softmaxed
from snn_models.model import Model


@dataclass(frozen=True, eq=False)
class Layer(Value):
    """min(max(synapses · values + bias, 0), cap); without a bias, the largest of its sources."""

    name: str
    synapses: Projection
    bias: Floats | None
    cap: float = math.inf

    def __post_init__(self) -> None:
        if self.bias is None:
            check_fed(self.synapses)
        else:
            self._set(bias=frozen_floats(self.bias, f"The bias of {self.name}", 1))
        if not self.cap > 0 or (self.bias is not None and len(self.bias) != self.synapses.size):
            raise NetworkError(f"{self.name} needs a bias per neuron, and a positive cap.")

    @cached_property
    def pools(self) -> Ints:
        """[place, neuron] the sources of a max-pool; one with fewer repeats its last."""
        pool = self.synapses.sparse
        places = np.minimum(np.arange(pool.fan_in.max())[:, None], pool.fan_in - 1)
        return pool.sources[pool.starts[:-1] + places]

    def __call__(self, values: Floats) -> Floats:
        if self.bias is None:
            return values.take(self.pools, axis=1).max(axis=1)
        return np.clip(self.synapses(values) + self.bias, 0, self.cap)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ReluNetwork(Model):
    """Level 0 is the features, and `readout` gives the outputs from the values of `outputs`.

    A value y is one spike at the time 1 − (y − low)/range, counted in windows from the start of
    its level's own window. Mapping chooses the `lows` and `ranges`; they change no output.
    """

    input_shape: tuple[int, ...]
    layers: tuple[Layer, ...]
    outputs: Ints
    readout: Affine
    macs: int  # the multiply-adds of the layers as the user wrote them
    parameters: int | None = None  # of the layers as the user wrote them, if that is known
    channel_axis: int | None = None  # of `input_shape`, if a convolution or a pool shows it
    softmax: str | None = None
    lows: Floats | None = None
    ranges: Floats | None = None
    notes: tuple[str, ...] = ()

    no_proof = "its weights have both signs, so a spike does not move one way with each of them"
    fewer_inputs = None  # the reference spikes of even one neuron can take all input channels

    def __post_init__(self) -> None:
        shape = tuple(frozen_ints(self.input_shape, "input_shape").tolist())
        self._set(input_shape=shape, outputs=frozen_ints(self.outputs, "outputs"))
        if self.channel_axis not in (None, 0, len(shape) - 1):
            raise NetworkError(f"channel_axis is {self.channel_axis}; it must be first or last.")
        check_forward(self.n_inputs, self.levels)
        check_outputs(self.outputs, self.readout, self.n_inputs, self.n_total)
        if self.ranges is not None:
            self._set(lows=frozen_floats(self.lows, "lows", 1))
            self._set(ranges=frozen_floats(self.ranges, "ranges", 1))
        lows, ranges = self.coding
        if {len(lows), len(ranges)} != {self.n_total} or ranges.min() <= 0:
            raise NetworkError(f"Each of the {self.n_total} neurons needs a positive range.")
        if self.softmax not in SOFTMAXES:
            raise NetworkError(f"softmax is {self.softmax!r}; it must be one of {SOFTMAXES}.")

    @cached_property
    def coding(self) -> tuple[Floats, Floats]:
        if self.lows is None or self.ranges is None:
            return np.zeros(self.n_total), np.ones(self.n_total)
        return self.lows, self.ranges

    @property
    def n_inputs(self) -> int:
        return math.prod(self.input_shape)

    n_features = n_inputs

    @property
    def levels(self) -> tuple[Projection, ...]:  # type: ignore[override]
        return tuple(layer.synapses for layer in self.layers)

    @property
    def spiking_layers(self) -> Iterator[tuple[Layer, slice]]:
        return zip(self.layers, self.level_slices[1:], strict=True)

    @cached_property
    def encoder(self) -> SparseAffine:  # type: ignore[override]
        lows, ranges = (array[: self.n_inputs] for array in self.coding)
        return SparseAffine.scaling(-1 / ranges, 1 + lows / ranges)

    @cached_property
    def decoder(self) -> Affine:  # type: ignore[override]
        lows, ranges = (array[self.outputs] for array in self.coding)
        return Affine(-self.readout.weight * ranges, self.readout((lows + ranges)[None])[0])

    @property
    def size(self) -> int:
        """A shared weight counts once, and so does a bias that a channel shares."""
        weights = [part.weights for level in self.levels for part in level.parts]
        weights += [np.unique(layer.bias) for layer in self.layers if layer.bias is not None]
        pools = sum(layer.synapses.fan_in.sum() for layer in self.layers if layer.bias is None)
        arrays = (*weights, self.readout.weight, self.readout.bias)
        return int(sum(map(np.count_nonzero, arrays)) - pools)

    @property
    def is_linear(self) -> bool:
        """Whether the decoder reads only features, which the last level passes on unchanged."""
        last = self.layers[-1]
        passes_on = last.bias is None and (last.synapses.fan_in == 1).all()
        only_last = self.outputs.min() >= self.level_slices[-1].start
        return bool(passes_on and only_last and last.pools.max() < self.n_inputs)

    @property
    def depth(self) -> int:
        depths, ends = [0], [level.stop for level in self.level_slices]
        for level in self.levels:
            heard = np.searchsorted(ends, np.flatnonzero(level.fan_out(self.n_total)), "right")
            depths.append(1 + max((depths[k] for k in np.unique(heard)), default=0))
        return max(depths)

    def values(self, rows: Floats, dtype: Any = np.float64) -> Floats:
        """[sample, neuron] activations, and a last column of 0 for the padding to read."""
        values = np.zeros((len(rows), self.n_total + 1), dtype)
        values[:, : self.n_inputs] = rows
        for layer, neurons in self.spiking_layers:
            values[:, neurons] = layer(values)
        return values

    def decode(self, output_times: Floats) -> Floats:
        """By way of the values, so that those at 0 add exactly nothing, and ties stay ties."""
        lows, ranges = (array[self.outputs] for array in self.coding)
        return softmaxed(self.readout(lows + ranges * (1 - output_times)), self.softmax)

    def _fill_times(self, rows: Floats, ignored: Ints | None, times: Floats) -> Floats:
        lows, ranges = self.coding
        np.subtract(lows + ranges, self.values(rows)[:, :-1], out=times)
        times /= ranges
        return np.zeros(len(rows))
