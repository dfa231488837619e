"""Samples for a spike-train network: each is a sequence of steps."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from snn_base.rows import sequences_per_chunk
from snn_base.sequences import Sequences
from snn_base.values import Ints
from spikeport.data.samples import Samples
from spikeport.errors import InputError


@dataclass(frozen=True, eq=False)
class SequenceSamples(Samples):
    """`x` is [sample, step, *input], as an array or as `Sequences`. Its rows are `Sequences`."""

    carry_over: bool = False

    @property
    def steps(self) -> int:
        return int(self.x.shape[1])

    @property
    def n_features(self) -> int:
        return math.prod(self.x.shape[2:])

    def chunk_size(self, network: Any, neurons: int = 0) -> int:
        return len(self) if self.carry_over else sequences_per_chunk(network, self.steps, neurons)

    def rows(self, part: slice | Ints = slice(None)) -> Any:
        if isinstance(self.x, Sequences):
            return self.x[self.indices_of(part)]
        return Sequences.from_dense(super().rows(part).reshape(-1, self.steps, self.n_features))

    __getitem__ = rows

    def for_features(self, count: int) -> Samples:
        if self.n_features != count:
            raise InputError(f"{self.name} has {self.n_features} inputs per step, not {count}.")
        return self


def by_step(samples: Samples, network: Any, layout: str | None = None) -> SequenceSamples:
    fields = vars(samples) | {"carry_over": network.carry_over}
    return SequenceSamples(**fields)
