"""A network's parts and sizes, apart from what it computes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from snn_base.projections import Sparse, check_forward, fan_out
from snn_base.values import Ints, NetworkError, frozen_ints, real_array
from snn_models.ends import Affine, Encoder
from snn_models.model import Graph


@dataclass(frozen=True, eq=False, repr=False)
class Structure(Graph):
    encoder: Encoder
    levels: tuple[Sparse, ...]
    outputs: Ints
    decoder: Affine
    clip: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        self._set(levels=tuple(self.levels), outputs=frozen_ints(self.outputs, "outputs"))
        check_forward(self.n_inputs, self.levels)
        check_outputs(self.outputs, self.decoder, self.n_inputs, self.n_total)
        self._set(clip=checked_clip(self.clip), encoder=self.encoder.by_structure())

    @property
    def parts(self) -> tuple[Any, ...]:
        return self.encoder, self.levels, self.outputs, self.decoder, self.clip

    @cached_property
    def unused_inputs(self) -> Ints:
        """The input neurons that no synapse leaves."""
        return np.flatnonzero(fan_out(self.n_inputs, self.levels)[: self.n_inputs] == 0)

    @property
    def spiking_levels(self) -> Iterator[tuple[Sparse, slice]]:
        """Each level's synapses, and its neurons."""
        return zip(self.levels, self.level_slices[1:], strict=True)

    @property
    def size(self) -> int:
        """The number of non-zero parameters (Definition 9)."""
        encoder = getattr(self.encoder, "entries", None)
        weights = self.encoder.weight if encoder is None else encoder.weights
        host = [weights, self.encoder.bias, self.decoder.weight, self.decoder.bias]
        delays = [block.delays for block in self.levels if block.delays is not None]
        return self.n_synapses + sum(int(np.count_nonzero(array)) for array in host + delays)

    @property
    def depth(self) -> int:
        """The length of the longest path (Definition 1)."""
        depths = np.zeros(self.n_total, dtype=np.int64)
        for block, neurons in self.spiking_levels:
            depths[neurons] = block.per_neuron(np.maximum, depths[block.sources]) + 1
        return int(depths.max())


def check_outputs(outputs: Ints, decoder: Affine, first: int, stop: int) -> None:
    """The decoder must read distinct spiking neurons, which lie from `first` up to `stop`."""
    if len(outputs) != decoder.n_in:
        raise NetworkError(
            f"decoder.weight has shape {decoder.weight.shape}, but there are {len(outputs)} output "
            "neurons. Matrices are [out, in], as in torch.nn.Linear."
        )
    if outputs.min() < first or outputs.max() >= stop or len(np.unique(outputs)) < len(outputs):
        raise NetworkError(f"outputs must be distinct spiking neurons, from {first} to {stop - 1}.")


def checked_clip(clip: Any) -> tuple[float, float] | None:
    if clip is None:
        return None
    ends = real_array(clip, "clip")
    if ends.shape != (2,) or not -np.inf < ends[0] <= ends[1] < np.inf:
        raise NetworkError(f"clip is {ends.tolist()}; it must be a finite interval (low, high).")
    return float(ends[0]), float(ends[1])
