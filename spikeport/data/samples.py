"""Data as it is held in memory: unconverted, and turned into floats a chunk at a time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from snn_base.rows import chunk_size
from snn_base.values import Floats, Ints
from spikeport.errors import InputError
from spikeport.portable.rows import Rows, check_features, checked


@dataclass(frozen=True, eq=False)
class Samples(Rows):
    """`x` and `y` are the whole split; `chosen` picks samples from it without copying them."""

    x: Any  # an array, or in `SequenceSamples` also `Sequences`
    divisor: float = 1.0
    chosen: Ints | None = None
    training_split: bool = False  # the file offers them for training, not for scoring

    def __post_init__(self) -> None:
        for label, array in (("x", self.x), ("y", self.y)):
            if isinstance(array, np.ndarray) and (
                array.dtype.kind not in "biuf" or array.ndim == 0
            ):
                raise InputError(
                    f"{self.name}: {label} has type {array.dtype} and shape {array.shape}; it must "
                    "be an array of real numbers."
                )
        if 0 in self.x.shape:
            raise InputError(
                f"{self.name} is empty (shape {self.x.shape}); give at least a sample."
            )
        if self.y is not None and len(self.y) != len(self.x):
            swapped = len(self.x.shape) > 2 and self.x.shape[1] == len(self.y)
            raise InputError(
                f"{self.name} has {len(self.x)} samples but {len(self.y)} targets; give one each."
                + (" If the steps come first in x, give x.swapaxes(0, 1)." if swapped else "")
            )

    def __len__(self) -> int:
        return len(self.x if self.chosen is None else self.chosen)

    @property
    def n_features(self) -> int:
        return math.prod(self.x.shape[1:])

    def chunk_size(self, network: Any, neurons: int = 0) -> int:
        """How many samples to take at once through `network`, or through that many `neurons`."""
        return chunk_size(network, neurons)

    @property
    def indices(self) -> Ints:
        return self.indices_of(slice(None))

    def indices_of(self, part: slice | Ints) -> Ints:
        """Where some of the samples lie in `x`."""
        if self.chosen is not None:
            return self.chosen[part]
        return np.arange(*part.indices(len(self.x))) if isinstance(part, slice) else part

    def numbers_of(self, part: slice | Ints = slice(None)) -> Ints:
        """How the user finds some of the samples in their file."""
        indices = self.indices_of(part)
        return indices if self.numbers is None else self.numbers[indices]

    @property
    def answers_shape(self) -> tuple[int, ...]:
        """The axes between the samples and the outputs."""
        return ()

    @property
    def target_shape(self) -> tuple[int, ...]:
        """Of one sample's targets."""
        return (-1,)

    @property
    def targets(self) -> Floats | None:
        """[sample, target], or [sample, step, target] if every step is scored."""
        if self.y is None:
            return None
        found = self._checked(self.y[self.indices].astype(np.float64), self.indices, "target")
        return found.reshape(len(self), *self.target_shape) if len(self) else found

    @property
    def scoring_warnings(self) -> tuple[str, ...]:
        """The warnings that are due if these samples are scored."""
        only_training = (
            f"The data has no test split, so {self.name} was used, and no other split. Results on "
            "it may be too good. Give test samples: x and y in an .npz file, or t10k IDX files."
        )
        return (*self.warnings, only_training) if self.training_split else self.warnings

    def subset(self, positions: Ints | slice, name: str | None = None) -> "Samples":
        return replace(self, chosen=self.indices_of(positions), name=name or self.name)

    def rows(self, part: slice | Ints = slice(None)) -> Floats:
        """[sample, feature] as the network takes them."""
        indices = self.indices_of(part)
        stored = self.x[part if self.chosen is None else indices]
        rows = stored.astype(np.float64, order="C")
        if self.divisor != 1:
            rows /= self.divisor
        return self._checked(np.asarray(rows), indices, "feature")

    __getitem__ = rows  # so that an engine converts only the part that it is working on

    def chunks(self, size: int) -> Iterator[tuple[slice, Floats]]:
        for start in range(0, len(self), size):
            part = slice(start, min(start + size, len(self)))
            yield part, self.rows(part)

    def for_features(self, count: int) -> "Samples":
        """These samples, if they have `count` features."""
        if self.x.shape == (count,) and count > 1 and self.y is None:
            return replace(self, x=self.x[None, :])
        check_features(self.name, self.x.shape, count, self.hint)
        return self

    def _checked(self, values: Floats, indices: Any, noun: str) -> Floats:
        return checked(self.name, values, indices, noun, self.spike_times)


@dataclass(frozen=True, eq=False)
class Data:
    """`test` is what gets scored: the test split, or all the samples if there are no splits."""

    test: Samples
    train: Samples | None = None
    validation: Samples | None = None
