"""Projections whose neurons share kernels, and levels that have several kinds of synapse."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from snn_base.compiled import in_threads
from snn_base.projections import Part, Projection, Sparse
from snn_base.values import Floats, Ints, NetworkError, frozen_floats

# Listing takes about 50 bytes per synapse while it is under way.
MAX_LISTED = 60_000_000
_GATHERED = 500_000  # values at a time, so that they stay in the cache
_FULL = 0.25  # of a matrix, from which it is quicker to take its zeros along


@dataclass(frozen=True, eq=False)
class Convolution(Part):
    """At each position, each group of channels applies its kernel to a patch of sources.

    Neurons are numbered by position, then group, then channel. A dense layer has one position.
    """

    sources: Ints  # [position, group, tap]; −1 where the patch lies in the padding
    weights: Floats  # [group, tap, channel]; 0 is no synapse

    def __post_init__(self) -> None:
        sources, weights = np.asarray(self.sources), frozen_floats(self.weights, "the kernel", 3)
        matches = sources.ndim == 3 and sources.shape[1:] == weights.shape[:2] and weights.size
        if not (matches and sources.size and sources.dtype.kind == "i" and sources.min() >= -1):
            raise NetworkError(f"Patches {sources.shape} do not match a kernel {weights.shape}.")
        if sources.flags.writeable or sources.dtype != np.int32:
            sources = np.array(sources, np.int32, order="C")
            sources.flags.writeable = False
        self._set(sources=sources, weights=weights)

    @property
    def channels(self) -> int:
        """Of all groups together."""
        return self.weights.shape[0] * self.weights.shape[2]

    @property
    def size(self) -> int:
        return len(self.sources) * self.channels

    @cached_property
    def fan_in(self) -> Ints:
        present, nonzero = (self.sources >= 0).astype(np.float32), self.weights != 0
        return _by_group(present, nonzero.astype(np.float32)).astype(np.int64).ravel()

    def fan_out(self, n_total: int) -> Ints:
        reached = np.broadcast_to(np.count_nonzero(self.weights, axis=2), self.sources.shape)
        counts = np.bincount(self.sources.ravel() + 1, reached.ravel(), minlength=n_total + 1)
        return counts[1:].astype(np.int64)

    def __call__(self, values: Floats) -> Floats:
        """Sums are taken in double precision: in single, they would differ by BLAS kernel."""
        sums, kernel = np.empty((len(values), self.size), values.dtype), self.weights

        def work(rows: slice) -> None:
            patches = values[rows].take(self.sources, axis=1).astype(np.float64, copy=False)
            found = _by_group(patches.reshape(-1, *kernel.shape[:2]), kernel)
            sums[rows].reshape(found.shape)[:] = found

        in_threads(work, len(values), 1 + _GATHERED // self.sources.size)
        return sums

    def scaled(self, per_source: Floats, per_target: Floats, rounding: Any = None) -> "Convolution":
        taps = self.sources.max(axis=0)
        weights = self.weights * np.where(taps >= 0, per_source[taps], 0)[:, :, None]
        weights *= per_target[: self.channels].reshape(len(weights), 1, -1)
        return replace(self, weights=rounding(weights) if rounding else weights)

    def largest(self) -> Floats:
        return np.tile(np.abs(self.weights).max(axis=1).ravel(), len(self.sources))

    def rows(self) -> tuple[Ints, Ints, Ints]:
        used = (self.sources >= 0) & self.weights.any(axis=2)
        starts = np.concatenate([[0], np.cumsum(used.sum(axis=2))])
        return starts, self.sources[used], np.arange(self.size) // self.weights.shape[2]

    def listed(self) -> tuple[Floats, Ints, Ints]:
        _check_listable(self)
        kernels = self.weights.transpose(0, 2, 1)  # [group, channel, tap]
        sources, weights = np.broadcast_arrays(self.sources[:, :, None, :], kernels)
        used = (sources >= 0) & (weights != 0)
        return weights[used], sources[used], np.concatenate([[0], np.cumsum(used.sum(axis=3))])

    @property
    def sparse(self) -> Sparse:
        """Taps that read the same source, as after upsampling, become one synapse."""
        from scipy.sparse import csr_array

        shape = (self.size, max(int(self.sources.max()), 0) + 1)
        return Sparse.from_scipy(csr_array(self.listed(), shape))


@dataclass(frozen=True, eq=False)
class Bundle(Projection):
    """Several sets of synapses, without delays, that end on the same neurons."""

    members: tuple[Part, ...]

    def __post_init__(self) -> None:
        self._set(members=tuple(self.members))
        delayed = any(getattr(part, "delays", None) is not None for part in self.members)
        if len({part.size for part in self.members}) != 1 or delayed:
            raise NetworkError("The parts of a level must have the same neurons, and no delays.")

    @property
    def size(self) -> int:
        return self.members[0].size

    @property
    def parts(self) -> tuple[Part, ...]:
        return self.members

    @cached_property
    def sparse(self) -> Sparse:
        """Synapses of different parts that join the same two neurons become one."""
        _check_listable(self)
        width = 1 + max(int(part.sources.max(initial=0)) for part in self.members)
        return Sparse.from_scipy(sum(part.sparse.matrix(width) for part in self.members))


def as_kernel(level: Any) -> Any:
    """A list that fills much of its matrix as a kernel with one position, whose sums vectorise."""
    if not isinstance(level, Sparse) or level.delays is not None:
        return level
    sources = np.flatnonzero(used := np.bincount(level.sources) > 0)
    if len(level.weights) <= _FULL * len(sources) * level.size:
        return level
    matrix = np.zeros((len(sources), level.size))
    matrix[(np.cumsum(used) - 1)[level.sources], level.targets] = level.weights
    return Convolution(sources[None, None], matrix[None])


def _by_group(patches: Any, kernel: Any) -> Any:
    """[row, group, tap] times [group, tap, channel]."""
    return np.matmul(patches.transpose(1, 0, 2), kernel).transpose(1, 0, 2)


def _check_listable(projection: Projection) -> None:
    if (count := int(projection.fan_in.sum())) > MAX_LISTED:
        raise NetworkError(
            f"A level has {count:,} synapses, and here each must be listed; the limit is "
            f"{MAX_LISTED:,}. Put a ReLU between linear layers, and use the native engine on a "
            "clocked profile such as loihi2, which keeps kernels shared."
        )
