"""Samples as [sample, feature] rows, a chunk at a time: its size, and what is gathered from it."""

import hashlib
from collections.abc import Iterable
from typing import Any, ClassVar, Self

import numpy as np

from snn_base.carry import pieces
from snn_base.sequences import Sequences
from snn_base.values import Floats, Ints

# A chunk holds about this many spike times or features.
_CHUNK_VALUES = 2_000_000
_CHUNK_STEP_VALUES = 16_000_000
_SINGLES_RESOLVE = 1e-5


def chunk_size(network: Any, neurons: int = 0) -> int:
    """`network` is a model, or anything else that has `n_features`."""
    widest = max(network.n_features, getattr(network, "n_total", 0), neurons)
    # A large network still gets enough samples to fill the vector lanes of two threads.
    return max(16, _CHUNK_VALUES // widest, min(128, 4 * _CHUNK_VALUES // widest))


def sequences_per_chunk(network: Any, steps: int, neurons: int = 0) -> int:
    """Sequences are sparse, and so is the activity that they cause."""
    widest = max(network.n_features, getattr(network, "n_total", 0), neurons)
    return max(4, _CHUNK_STEP_VALUES // (widest * steps))


def summary(rows: Floats | Sequences) -> Floats:
    """[sample, feature] the rows themselves, or each input's mean over the steps."""
    return rows.totals() / rows.lengths[:, None] if isinstance(rows, Sequences) else rows


def by_answer(values: Any) -> Any:
    """Outputs, targets or labels with a row for each sample, or for each step of each sample."""
    return values.reshape(-1, values.shape[-1])


def extremes(rows: Floats | Sequences, axis: int = 1) -> tuple[Floats, Floats]:
    """The least and the largest values of the `summary`, apart from silence."""
    rows = summary(rows)
    largest = rows.max(axis=axis, initial=-np.inf)
    if not (largest < np.inf).all():  # the mask takes several times as long
        largest = rows.max(axis=axis, where=rows < np.inf, initial=-np.inf)
    return rows.min(axis=axis), largest


def sample_hashes(rows: Floats | Sequences) -> Ints:
    """One 64-bit hash per sample, the same whether it was stored in single or double precision."""
    if isinstance(rows, Sequences):
        if len(rows := rows.once) == 1:
            digest = hashlib.sha256()
            for start, stop in pieces(rows.steps):
                digest.update(_entries(rows.between(start, stop), start)[1].data)
            return np.frombuffer(digest.digest()[:8], dtype="<i8")
        samples, entries = _entries(rows)
        return _hashes(np.split(entries, np.searchsorted(samples, np.arange(1, len(rows)))))
    singles = np.ascontiguousarray(rows, dtype="<f4") + np.float32(0)  # −0 becomes 0
    # Single precision would make all rows alike that differ little beside their size, as the
    # readings of a clock do.
    low, high = extremes(rows)
    crowded = (low < high) & (high - low < _SINGLES_RESOLVE * np.abs(high))
    return _hashes(rows[k].copy() if exact else singles[k] for k, exact in enumerate(crowded))


def _entries(rows: Sequences, first_step: int = 0) -> tuple[Ints, Floats]:
    """Each event's sample, and its step, channel and value."""
    samples, steps, channels, values = rows.events()
    entries = np.column_stack([steps + first_step, channels, values.astype(np.float32)])
    order = (
        slice(None) if rows.matrix.has_sorted_indices else np.lexsort((channels, steps, samples))
    )
    return samples, entries.astype("<f8", copy=False)[order]


def _hashes(stored: Iterable[Any]) -> Ints:
    digests = b"".join(hashlib.sha256(row.data).digest()[:8] for row in stored)
    return np.frombuffer(digests, dtype="<i8")


def labels_of(targets: Floats) -> Any:
    return targets[:, 0].astype(np.int64) if targets.shape[1] == 1 else targets.argmax(axis=1)


class Sums:
    """Subclasses name the attributes that add up, and those of which the largest is kept."""

    ADDED: ClassVar[tuple[str, ...]] = ()
    LARGEST: ClassVar[tuple[str, ...]] = ()

    def __iadd__(self, other: Self) -> Self:
        for name in self.ADDED:
            total = getattr(self, name)
            total += getattr(other, name)
            setattr(self, name, total)
        for name in self.LARGEST:
            setattr(self, name, np.maximum(getattr(self, name), getattr(other, name)))
        return self
