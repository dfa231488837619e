"""A network's parts and sizes, apart from what it computes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from snn_base.projections import Sparse, check_fed, check_forward, fan_out
from snn_base.values import Ints, NetworkError, frozen_ints
from snn_models.ends import Affine, Encoder, check_outputs, checked_clip
from snn_models.model import Graph


class Block(Sparse):
    """Listed synapses, all of whose weights are positive."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_fed(self)
        if self.weights[worst := int(np.argmin(self.weights))] <= 0:
            raise NetworkError(
                f"a weight into neuron {self.targets[worst]} is {self.weights[worst]:g}; weights "
                "must be positive. Store the effective weights, after any clamp or exp. If they "
                "really have both signs, build a SignedNetwork."
            )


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
    def n_features(self) -> int:
        return self.encoder.n_in

    @property
    def n_inputs(self) -> int:
        return self.encoder.n_out

    @property
    def takes_spikes(self) -> bool:
        return self.encoder.takes_spikes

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
