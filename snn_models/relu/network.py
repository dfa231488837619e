"""A ReLU network, as levels whose activations a spike time can stand for."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from snn_base.head import Head
from snn_base.projections import Projection, check_fed, check_forward
from snn_base.values import Floats, Ints, NetworkError, Value, frozen_floats, frozen_ints
from snn_models.ends import Affine, check_head, check_outputs
from snn_models.model import Model
from snn_models.relu.quantised_file import QuantisedFile

MAX_READOUT = 200_000_000  # entries of the last linear map, where it is held whole
_CHECKED_SAMPLES = 100  # other units show at once


def check_readout(entries: int) -> None:
    if entries > MAX_READOUT:
        raise NetworkError(
            f"The network's last linear map has {entries:,} entries; the limit is "
            f"{MAX_READOUT:,}. End it with fewer outputs."
        )


@dataclass(frozen=True, eq=False)
class ReluLayer(Value):
    """min(max(synapses · values + bias, floor), cap). With no floor, it is a *linear level*."""

    name: str
    synapses: Projection
    bias: Floats
    cap: float = math.inf
    floor: float = 0.0

    def __post_init__(self) -> None:
        self._set(bias=frozen_floats(self.bias, f"The bias of {self.name}", 1))
        if not self.cap > self.floor or len(self.bias) != self.synapses.size:
            raise NetworkError(f"{self.name} needs a bias per neuron, and a cap above its floor.")

    def __call__(self, values: Floats) -> Floats:
        return np.clip(self.synapses(values) + self.bias, self.floor, self.cap)


@dataclass(frozen=True, eq=False)
class MaxPool(Value):
    """Each neuron is the largest of its sources."""

    name: str
    synapses: Projection

    def __post_init__(self) -> None:
        check_fed(self.synapses)

    @cached_property
    def pools(self) -> Ints:
        """[place, neuron] its sources; a neuron with fewer repeats its last."""
        pool = self.synapses.sparse
        places = np.minimum(np.arange(pool.fan_in.max())[:, None], pool.fan_in - 1)
        return pool.sources[pool.starts[:-1] + places]

    def __call__(self, values: Floats) -> Floats:
        return values.take(self.pools, axis=1).max(axis=1)


Layer = ReluLayer | MaxPool


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ReluNetwork(Model):
    """An ordinary network, from an ONNX file or a torch module.

    Level 0 is the features, and `readout` gives the outputs from the values of `outputs`.
    """

    input_shape: tuple[int, ...]
    layers: tuple[Layer, ...]
    outputs: Ints
    readout: Affine
    macs: int  # the multiply-adds of the layers as the user wrote them
    parameters: int | None = None  # of the layers as the user wrote them, if that is known
    channel_axis: int | None = None  # of `input_shape`, if a convolution or a pool shows it
    head: Head = field(default_factory=Head)
    warnings: tuple[str, ...] = ()
    quantised: QuantisedFile | None = None  # it gives the outputs; the layers lack its roundings

    signed = True
    no_proof = "its weights have both signs, so a spike does not move one way with each of them"
    fewer_inputs = None  # the reference spikes of even one neuron can take all input channels

    def __post_init__(self) -> None:
        shape = tuple(frozen_ints(self.input_shape, "input_shape").tolist())
        self._set(input_shape=shape, outputs=frozen_ints(self.outputs, "outputs"))
        if self.channel_axis not in (None, 0, len(shape) - 1):
            raise NetworkError(f"channel_axis is {self.channel_axis}; it must be first or last.")
        check_forward(self.n_inputs, self.levels)
        check_outputs(self.outputs, self.readout, self.n_inputs, self.n_total)
        check_head(self.head, self.readout)

    @property
    def n_inputs(self) -> int:
        return math.prod(self.input_shape)

    @property
    def levels(self) -> tuple[Projection, ...]:  # type: ignore[override]
        return tuple(layer.synapses for layer in self.layers)

    @property
    def spiking_layers(self) -> Iterator[tuple[Layer, slice]]:
        return zip(self.layers, self.level_slices[1:], strict=True)

    @property
    def relu_layers(self) -> Iterator[tuple[ReluLayer, slice]]:
        return ((layer, n) for layer, n in self.spiking_layers if isinstance(layer, ReluLayer))

    @property
    def level_names(self) -> tuple[str, ...]:
        return tuple(layer.name for layer in self.layers)

    @property
    def decoder(self) -> Affine:  # type: ignore[override]
        return self.readout

    @property
    def size(self) -> int:
        """The number of non-zero parameters. A weight or bias that is shared counts once."""
        arrays = [self.readout.bias]
        for layer, _ in self.relu_layers:
            arrays += [np.unique(layer.bias), *(part.weights for part in layer.synapses.parts)]
        return int(sum(map(np.count_nonzero, arrays)) + (self.readout.matrix != 0).sum())

    @property
    def is_linear(self) -> bool:
        """Whether the decoder reads only features, which the last level passes on unchanged."""
        last = self.layers[-1]
        if not isinstance(last, MaxPool) or (last.synapses.fan_in > 1).any():
            return False
        only_last = self.outputs.min() >= self.level_slices[-1].start
        return bool(only_last and last.pools.max() < self.n_inputs)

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

    def in_real_units(self, outputs: Any) -> Any:
        units = self.quantised and self.quantised.output_units
        return units.real(outputs) if units and outputs.dtype.kind in "iu" else outputs

    def check_units(self, samples: Any) -> None:
        if self.quantised and self.quantised.input_rule:
            self.quantised.check_inputs(samples[:_CHECKED_SAMPLES])

    def rounded_otherwise(self, share: float, seed: int) -> Model | None:
        file = self.quantised
        return replace(self, quantised=file.noisy(share, seed)) if file else None

    def _outputs(self, rows: Floats) -> Floats:
        if self.quantised:
            return self.quantised(rows)
        return self.decode(self.values(rows)[:, self.outputs])
