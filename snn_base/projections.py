"""The synapses that end on one level of neurons, in the forms that they can take."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np

from snn_base.values import (
    Floats,
    Ints,
    Mask,
    NetworkError,
    Value,
    frozen_floats,
    frozen_ints,
    real_array,
)

# A vector lane costs about this share of a gathered synapse, so above it the matrix is faster.
_DENSE_FILL = 0.05
_CACHE_BYTES, _PANEL_NEURONS, _PANEL_SAMPLES = 8 << 20, 128, 16


class Projection(Value, ABC):
    """Sources are numbered over the whole network, so a skip edge is an ordinary synapse."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of neurons."""

    @property
    @abstractmethod
    def sparse(self) -> "Sparse":
        """Every synapse, listed."""

    @property
    def fastest(self) -> "Projection":
        """The same synapses, in the form that compiled loops get through soonest."""
        return self

    @property
    def parts(self) -> tuple["Part", ...]:
        """Its synapses as lists and shared kernels, none of which has to be expanded."""
        return (self.sparse,)

    @property
    def fan_in(self) -> Ints:
        return sum((part.fan_in for part in self.parts), np.zeros(1, np.int64))

    def fan_out(self, n_total: int) -> Ints:
        """[neuron] the synapses of this projection that leave it."""
        return sum((part.fan_out(n_total) for part in self.parts), np.zeros(1, np.int64))

    def __call__(self, values: Floats) -> Floats:
        """[sample, neuron] weighted sums of [sample, source] values, whose last column is 0."""
        return reduce(np.add, (part(values) for part in self.parts))

    def largest(self) -> Floats:
        """[neuron] the size of its largest weight."""
        return reduce(np.maximum, (part.largest() for part in self.parts))

    def total_sizes(self) -> Floats:
        """[neuron] the sum of its weights' sizes."""
        ones = np.append(np.ones(latest_source(self) + 1), 0)
        parts: Any = self.parts
        sizes = (replace(part, weights=np.abs(part.weights)) for part in parts)
        return reduce(np.add, (part(ones[None])[0] for part in sizes))


class Part(Projection):
    """A form that holds its weights in one array."""

    weights: Floats
    sources: Ints

    @property
    def parts(self) -> tuple["Part", ...]:
        return (self,)

    @abstractmethod
    def scaled(self, per_source: Floats, per_target: Floats, rounding: Any = None) -> "Part":
        """Each weight times the factors of its two neurons. A shared weight takes one pair's."""

    @abstractmethod
    def largest(self) -> Floats:
        """Each form finds it in its own array."""

    @abstractmethod
    def rows(self) -> tuple[Ints, Ints, Ints]:
        """The starts and entries of lists of sources, and the list of each neuron."""

    @abstractmethod
    def listed(self) -> tuple[Floats, Ints, Ints]:
        """The weight and source of each synapse that `fan_in` counts, and each neuron's start."""


@dataclass(frozen=True, eq=False)
class Sparse(Part):
    """Synapses grouped by their target: neuron j has the entries `starts[j]:starts[j + 1]`.

    `delays` is `None` where all are zero.
    """

    starts: Ints
    sources: Ints
    weights: Floats
    delays: Floats | None = None

    def __post_init__(self) -> None:
        self._set(
            starts=frozen_ints(self.starts, "starts"),
            sources=frozen_ints(self.sources, "sources"),
            weights=frozen_floats(self.weights, "weights", 1),
        )
        if self.delays is not None:
            self._set(delays=frozen_floats(self.delays, "delays", 1))
        self._check_layout()
        self._check_delays()
        if self.delays is not None and not self.delays.any():
            self._set(delays=None)

    def _check_layout(self) -> None:
        count = len(self.weights)
        if len(self.starts) < 2:
            raise NetworkError("the level has no neurons; it needs at least one.")
        lengths = {len(self.sources), len(self.all_delays), int(self.starts[-1])}
        ordered = self.starts[0] == 0 and (self.starts[1:] >= self.starts[:-1]).all()
        if lengths != {count} or not ordered or (self.sources < 0).any():
            raise NetworkError(f"starts, sources and delays do not describe {count} synapses.")
        repeated = (np.diff(self.sources) <= 0) & (np.diff(self.targets) == 0)
        if repeated.any():
            raise NetworkError(
                f"neuron {self.targets[np.argmax(repeated)]} lists a source twice or out of "
                "order; two neurons share at most one synapse."
            )

    def _check_delays(self) -> None:
        if self.delays is not None and (self.delays < 0).any():
            worst = int(np.argmin(self.delays))
            raise NetworkError(
                f"a delay into neuron {self.targets[worst]} is {self.delays[worst]:g}; delays "
                "must be at least 0. Store the effective delays, after any clamp."
            )

    @classmethod
    def from_edges(
        cls, size: int, targets: Any, sources: Any, weights: Any, delays: Any = None
    ) -> Self:
        """From synapses in any order; `targets` count from 0 within the level."""
        # A stable sort of one key takes linear time if they are in order already, as most are.
        key = np.asarray(targets, np.int64) * (int(np.max(sources, initial=0)) + 1) + sources
        order = np.argsort(key, kind="stable")
        starts = np.concatenate([[0], np.cumsum(np.bincount(targets, minlength=size))])
        sources, weights = np.asarray(sources)[order], np.asarray(weights)[order]
        return cls(starts, sources, weights, None if delays is None else np.asarray(delays)[order])

    @classmethod
    def from_scipy(cls, matrix: Any) -> Self:
        matrix = matrix.tocsr(copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return cls(matrix.indptr, matrix.indices, matrix.data)

    @classmethod
    def from_matrix(cls, weight: Any, delay: Any = None, first_source: int = 0) -> Self:
        """From a dense or SciPy sparse [out, in] matrix in which 0 is no synapse."""
        if hasattr(weight, "tocsr"):
            weight = weight.tocsr(copy=True)
            weight.sum_duplicates()
        else:
            weight = frozen_floats(weight, "weight", 2)
        targets, sources = weight.nonzero()
        delays = None
        if delay is not None:
            delay = delay.tocsr() if hasattr(delay, "tocsr") else frozen_floats(delay, "delay", 2)
            if delay.shape != weight.shape:
                raise NetworkError(
                    f"delay has shape {delay.shape}; it must have the weight's, {weight.shape}."
                )
            delays = real_array(delay[targets, sources], "delay").ravel()
        weights = real_array(weight[targets, sources], "weight").ravel()
        return cls.from_edges(weight.shape[0], targets, sources + first_source, weights, delays)

    @property
    def size(self) -> int:
        return len(self.starts) - 1

    @property
    def sparse(self) -> Self:
        return self

    @property
    def fan_in(self) -> Ints:
        return np.diff(self.starts)

    @property
    def targets(self) -> Ints:
        """Each synapse's neuron, counted from 0 within the level."""
        return np.repeat(np.arange(self.size), self.fan_in)

    @property
    def all_delays(self) -> Floats:
        return np.zeros(len(self.weights)) if self.delays is None else self.delays

    def fan_out(self, n_total: int) -> Ints:
        return np.bincount(self.sources, minlength=n_total)

    def matrix(self, n_sources: int) -> Any:
        """A SciPy [neuron, source] array."""
        from scipy.sparse import csr_array

        return csr_array((self.weights, self.sources, self.starts), (self.size, n_sources))

    def __call__(self, values: Floats) -> Floats:
        from scipy.sparse import csr_array

        # SciPy copies all that it is given, and a large network has many neurons before these.
        stop = self.sources.max(initial=0) + 1
        first = self.sources.min(initial=stop - 1)
        matrix = csr_array(
            (self.weights, self.sources - first, self.starts), (self.size, stop - first)
        )
        return (matrix @ values[:, first:stop].T).T

    def scaled(self, per_source: Floats, per_target: Floats, rounding: Any = None) -> "Sparse":
        weights = self.weights * per_source[self.sources] * per_target[self.targets]
        weights = rounding(weights) if rounding else weights
        return self.keeping(weights != 0, weights)

    def largest(self) -> Floats:
        found = np.zeros(self.size)
        np.maximum.at(found, self.targets, np.abs(self.weights))
        return found

    def rows(self) -> tuple[Ints, Ints, Ints]:
        return self.starts, self.sources, np.arange(self.size)

    def listed(self) -> tuple[Floats, Ints, Ints]:
        return self.weights, self.sources, self.starts

    def row(self, neuron: int) -> slice:
        """Where a neuron's synapses lie in `sources`, `weights` and `delays`."""
        return slice(self.starts[neuron], self.starts[neuron + 1])

    def per_neuron(self, combine: np.ufunc, values: Any) -> Any:
        """Reduce one value per synapse to one per neuron, each of which must have a synapse."""
        return combine.reduceat(values, self.starts[:-1])

    def keeping(self, keep: Mask, weights: Floats) -> "Sparse":
        """The synapses marked in `keep`, with new weights."""
        starts = np.concatenate([[0], np.cumsum(keep)])[self.starts]
        delays = None if self.delays is None else self.delays[keep]
        return Sparse(starts, self.sources[keep], weights[keep], delays)

    @cached_property
    def fastest(self) -> Projection:
        used = np.bincount(self.sources) > 0
        columns = np.flatnonzero(used)
        plain = self.delays is None and self.weights.min(initial=1) > 0 and len(self.weights)
        if not plain or len(self.weights) < _DENSE_FILL * len(columns) * self.size:
            return self
        matrix = np.zeros((len(columns), self.size))
        matrix[(np.cumsum(used) - 1)[self.sources], self.targets] = self.weights
        dense = Dense(columns, matrix)
        vars(dense)["sparse"] = self  # it need not list them again
        return dense


@dataclass(frozen=True, eq=False)
class Dense(Projection):
    """A [source, neuron] matrix over the distinct `sources`; 0 is no synapse.

    Its compiled loops need positive weights without delays.
    """

    sources: Ints
    matrix: Floats

    def __post_init__(self) -> None:
        sources, matrix = (
            frozen_ints(self.sources, "sources"),
            frozen_floats(self.matrix, "matrix", 2),
        )
        self._set(sources=sources, matrix=matrix)

    @property
    def size(self) -> int:
        return self.matrix.shape[1]

    @cached_property
    def sparse(self) -> Sparse:
        rows, targets = self.matrix.nonzero()
        return Sparse.from_edges(self.size, targets, self.sources[rows], self.matrix[rows, targets])


def panels(matrix: Floats, samples: int) -> Iterator[tuple[slice, Floats]]:
    """The neurons of a [source, neuron] matrix and their weights, in parts that stay in the cache.

    Each part sorts a sample's arrivals again, which only a large matrix and many samples repay.
    """
    if matrix.nbytes <= _CACHE_BYTES or samples < _PANEL_SAMPLES:
        yield slice(0, matrix.shape[1]), matrix
        return
    for first in range(0, matrix.shape[1], _PANEL_NEURONS):
        panel = matrix[:, first : first + _PANEL_NEURONS].copy()
        panel.flags.writeable = matrix.flags.writeable  # or its loop would be compiled twice
        yield slice(first, first + _PANEL_NEURONS), panel


def level_slices(n_inputs: int, levels: Sequence[Projection]) -> tuple[slice, ...]:
    """Where the input neurons and each level lie in the numbering of all neurons."""
    ends = np.cumsum([n_inputs, *(level.size for level in levels)]).tolist()
    return tuple(map(slice, [0, *ends], ends))


def check_fed(level: Projection) -> None:
    if not level.fan_in.all():
        raise NetworkError(
            f"neuron {int(np.argmin(level.fan_in))} has no input, so it can never fire. "
            "Give it a positive weight or remove it."
        )


def latest_source(level: Projection) -> int:
    return int(max(part.sources.max(initial=0) for part in level.parts))


def check_forward(n_inputs: int, levels: Sequence[Projection]) -> None:
    if not levels:
        raise NetworkError("The network has no spiking layer; it needs at least one.")
    for level, neurons in enumerate(level_slices(n_inputs, levels)[1:], start=1):
        if (latest := latest_source(levels[level - 1])) >= neurons.start:
            raise NetworkError(
                f"Level {level} has a synapse from neuron {latest}, which is not in "
                f"an earlier level (0 to {neurons.start - 1}); the graph must have no cycle."
            )


def skips_a_level(n_inputs: int, levels: Sequence[Sparse]) -> bool:
    before = zip(levels, level_slices(n_inputs, levels), strict=False)
    return any(level.sources.min() < neurons.start for level, neurons in before)


def fan_out(n_inputs: int, levels: Sequence[Projection]) -> Ints:
    """[neuron] the synapses that leave it."""
    n_total = level_slices(n_inputs, levels)[-1].stop
    return sum((level.fan_out(n_total) for level in levels), np.zeros(1, int))
