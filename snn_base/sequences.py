"""Samples that are sequences of steps, held by their non-zero values alone."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from snn_base.values import Floats, Ints, NetworkError

_VALUES_AT_ONCE = 4_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Sequences:
    """[sample, step, channel] spike counts or currents."""

    matrix: Any  # a SciPy CSR array of doubles, with a row for each sample and step
    steps: int
    # If they came from a list of events: a CSR array like `matrix`, with an entry for each event
    # in the order of time. Its values are counts. Do no arithmetic on it, which would sort it.
    arrivals: Any = None
    ends: Ints | None = None  # [sample] its own steps, if some are fewer; the rest is then empty

    @staticmethod
    def from_dense(values: Any) -> "Sequences":
        """From [sample, step, *channels]."""
        from scipy.sparse import csr_array, vstack

        array = np.asarray(values)
        if array.ndim < 3 or 0 in array.shape[1:]:
            raise NetworkError(f"The samples have shape {array.shape}; give [sample, step, input].")
        rows = array.reshape(len(array) * array.shape[1], math.prod(array.shape[2:]))
        parts = []
        for part in np.array_split(rows, 1 + rows.size // _VALUES_AT_ONCE):
            places = np.flatnonzero(part != 0)
            starts = np.searchsorted(places, part.shape[1] * np.arange(len(part) + 1))
            layout = (each.astype(np.int32) for each in (places % part.shape[1], starts))
            parts.append(csr_array((part.ravel()[places].astype(float), *layout), part.shape))
        return Sequences(vstack(parts, format="csr") if parts[1:] else parts[0], array.shape[1])

    @staticmethod
    def from_events(
        shape: tuple[int, int, int], samples: Any, steps: Any, channels: Any, values: Any = 1.0
    ) -> "Sequences":
        """From events in any order, which add up if they repeat. Those past the end are dropped."""
        from scipy.sparse import csr_array

        samples, steps, channels, values = np.broadcast_arrays(samples, steps, channels, values)
        kept = (steps >= 0) & (steps < shape[1])
        places = (samples[kept].astype(np.int64) * shape[1] + steps[kept], channels[kept])
        size = (shape[0] * shape[1], shape[2])
        return Sequences(csr_array((values[kept].astype(float), places), size), shape[1])

    @staticmethod
    def from_arrivals(
        shape: tuple[int, int, int], samples: Any, steps: Any, channels: Any, counts: Any = 1
    ) -> "Sequences":
        """From events that all lie within `shape`. Each step keeps their order."""
        from scipy.sparse import csr_array

        rows, size = samples.astype(np.int64) * shape[1] + steps, (shape[0] * shape[1], shape[2])
        index = np.int32 if max(len(rows), *size) < 2**31 else np.int64
        starts = np.append(0, np.bincount(rows, minlength=size[0]).cumsum()).astype(index)
        order = np.argsort(rows, kind="stable")
        ordered = channels.astype(index)[order]
        counts = np.asarray(counts, np.min_scalar_type(np.max(counts, initial=1)))
        counts = np.broadcast_to(counts, len(rows))[order]
        matrix = csr_array((counts.astype(float), ordered.copy(), starts.copy()), size)
        matrix.sum_duplicates()
        arrivals = csr_array((counts, ordered, starts), size)
        return Sequences(matrix, shape[1], arrivals)

    @staticmethod
    def side_by_side(parts: "list[Sequences]") -> "Sequences":
        """The channels of all parts, which have the same samples."""
        from scipy.sparse import hstack

        matrix = hstack([part.matrix for part in parts], format="csr")
        return Sequences(matrix, parts[0].steps, ends=parts[0].ends)

    @staticmethod
    def stacked(parts: "list[Sequences]") -> "Sequences":
        """The samples of all parts, which have the same steps and channels."""
        from scipy.sparse import vstack

        if len(parts) == 1:
            return parts[0]
        matrix, arrivals = (
            None if any(each is None for each in arrays) else vstack(arrays, format="csr")
            for arrays in ([part.matrix for part in parts], [part.arrivals for part in parts])
        )
        ragged = any(part.ends is not None for part in parts)
        ends = np.concatenate([part.lengths for part in parts]) if ragged else None
        return Sequences(matrix, parts[0].steps, arrivals, ends)

    def __len__(self) -> int:
        return self.matrix.shape[0] // self.steps

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self), self.steps, self.matrix.shape[1]

    @property
    def lengths(self) -> Ints:
        """[sample] its own steps."""
        return np.full(len(self), self.steps) if self.ends is None else self.ends

    @property
    def once(self) -> "Sequences":
        """Without the steps that are known to repeat the first."""
        return self

    def lasting(self, lengths: Any, steps: int | None = None) -> "Sequences":
        """Each sample cut off at its length, or filled up to it with silence.

        `lengths` is one number or one for each sample. `steps` is by default the largest.
        """
        lengths = np.broadcast_to(lengths, len(self))
        steps = steps or int(lengths.max(initial=1))
        ends = None if (lengths == steps).all() else lengths
        if steps == self.steps and ends is None:
            return self if self.ends is None else Sequences(self.matrix, steps, self.arrivals)
        matrix, arrivals = (
            None if each is None else _cut(each, self.steps, lengths, steps)
            for each in (self.matrix, self.arrivals)
        )
        return Sequences(matrix, steps, arrivals, ends)

    def as_long_as(self, other: "Sequences") -> "Sequences":
        """Without what happened after the end of each of the `other` samples."""
        return self if other.ends is None else self.lasting(other.ends, other.steps)

    def __getitem__(self, part: Any) -> "Sequences":
        """Some of the samples, by a slice, their numbers or a mask."""
        if isinstance(part, slice) and part.step is None:
            start, stop, _ = part.indices(len(self))
            if stop - start == len(self):
                return self
            rows: Any = slice(start * self.steps, max(start, stop) * self.steps)
        else:
            rows = (
                np.arange(len(self))[part][:, None] * self.steps + np.arange(self.steps)
            ).ravel()
        arrivals = None if self.arrivals is None else _rows(self.arrivals, rows)
        ends = None if self.ends is None else self.ends[part]
        return Sequences(_rows(self.matrix, rows), self.steps, arrivals, ends)

    def between(self, start: int, stop: int) -> "Sequences":
        """These steps of its first sample."""
        return Sequences(_rows(self.matrix, slice(start, stop)), stop - start)

    def channels(self, part: Any) -> "Sequences":
        return Sequences(self.matrix[:, part], self.steps, ends=self.ends)

    def events(self) -> tuple[Any, Any, Any, Floats]:
        """The sample, step, channel and value of each non-zero entry, in that order."""
        matrix = self.matrix
        sizes = np.diff(matrix.indptr)
        samples, steps = np.divmod(rows := np.flatnonzero(sizes), self.steps)
        sizes = sizes[rows]
        return samples.repeat(sizes), steps.repeat(sizes), matrix.indices, matrix.data

    def dense(self) -> Floats:
        return self.matrix.toarray().reshape(self.shape)

    def totals(self) -> Floats:
        """[sample, channel] sums over the steps."""
        matrix = self.matrix  # with a sample's steps as one row, whose repeated entries add up
        parts = matrix.data, matrix.indices, matrix.indptr[:: self.steps].copy()
        return type(matrix)(parts, (len(self), matrix.shape[1])).toarray()

    @property
    def are_counts(self) -> bool:
        """Whether spikes can carry these values."""
        values = self.once.matrix.data
        return bool((values >= 0).all() and (np.floor(values) == values).all())

    def __repr__(self) -> str:
        return "Sequences({} samples, {} steps, {} channels)".format(*self.shape)


class Constant(Sequences):
    """The one step of `once`, in each of the `steps`. Only asking for `matrix` repeats it."""

    _once: Sequences

    def __init__(self, once: Sequences, steps: int) -> None:
        vars(self).update(_once=once, steps=steps)

    @property
    def once(self) -> Sequences:
        return self._once

    @cached_property
    def matrix(self) -> Any:
        return self.once.matrix[np.arange(len(self)).repeat(self.steps)]

    def __len__(self) -> int:
        return len(self.once)

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self), self.steps, self.once.shape[2]

    def __getitem__(self, part: Any) -> "Constant":
        return Constant(self.once[part], self.steps)

    def channels(self, part: Any) -> "Constant":
        return Constant(self.once.channels(part), self.steps)

    def totals(self) -> Floats:
        return self.once.totals() * self.steps


def changing_and_constant(parts: "list[Sequences]") -> tuple[Sequences, Sequences]:
    """Both have the channels of all parts, and are silent in the other's. The second has 1 step."""
    from scipy.sparse import csr_array

    def silent(part: Sequences, steps: int) -> Sequences:
        return Sequences(csr_array((len(part) * steps, part.shape[2])), steps)

    pairs = [
        (silent(part, part.steps), part.once)
        if isinstance(part, Constant)
        else (part, silent(part, 1))
        for part in parts
    ]
    if len(pairs) == 1:
        return pairs[0]
    changing, constant = (Sequences.side_by_side(list(each)) for each in zip(*pairs, strict=True))
    return changing, constant


def _cut(matrix: Any, steps: int, lengths: Ints, new_steps: int) -> Any:
    """With `new_steps` rows for each sample, of which those past its length are empty."""
    sizes = np.diff(matrix.indptr).reshape(-1, steps)
    within = np.arange(steps) < lengths[:, None]
    kept = np.repeat(within.ravel(), sizes.ravel())
    new_sizes = np.zeros((len(sizes), new_steps), sizes.dtype)
    new_sizes[:, :steps] = (sizes * within)[:, :new_steps]
    starts = np.append(0, new_sizes.cumsum()).astype(sizes.dtype)
    parts = matrix.data[kept], matrix.indices[kept], starts
    return type(matrix)(parts, (new_sizes.size, matrix.shape[1]))


def _rows(matrix: Any, rows: Any) -> Any:
    """SciPy would look at each entry of a slice, where a plain copy will do."""
    if not isinstance(rows, slice):
        return matrix[rows]
    starts = matrix.indptr[rows.start : rows.stop + 1]
    entries, shape = slice(starts[0], starts[-1]), (len(starts) - 1, matrix.shape[1])
    parts = matrix.data[entries].copy(), matrix.indices[entries].copy(), starts - starts[0]
    return type(matrix)(parts, shape)
