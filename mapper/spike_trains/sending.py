"""Samples of spike counts, listed as the events that an engine takes."""

from typing import Any

import numpy as np

from mapper.errors import MappingError
from simulator.trains import Arrivals
from snn_base.compiled import compiled
from snn_base.sequences import Sequences
from snn_base.values import Floats, Ints


def check_counts(rows: Sequences) -> None:
    if not rows.are_counts:
        raise MappingError(
            "These samples hold real or negative values, which no spike carries, but the "
            "deployment was calibrated on spikes. Map it with --input currents, so that the "
            "host runs its first layer."
        )


def train_arrays(rows: Sequences, references: int) -> tuple[Ints, ...]:
    """The arrays of `Trains`. A reference is the last input, so it ends each sample's step 0."""
    reference = rows.shape[2] if references else -1

    def listed(matrix: Any) -> tuple[bool, tuple[Ints, ...]]:
        starts = matrix.indptr[:: rows.steps] + references * np.arange(len(rows) + 1)
        columns = np.empty((3, starts[-1] + 1), np.int64)
        tidy = _list(matrix.indptr, matrix.indices, matrix.data, rows.steps, reference, columns)
        return tidy, (starts, *columns[:, :-1])

    tidy, arrays = listed(rows.matrix)
    if tidy:
        return arrays
    check_counts(rows)
    (matrix := rows.matrix.copy()).sum_duplicates()
    matrix.eliminate_zeros()
    return listed(matrix)[1]


@compiled
def _list(ends: Ints, inputs: Ints, values: Floats, steps: int, reference: int, into: Ints) -> bool:
    """Fill in each event's neuron, step and count. Returns whether they are in order, and are all
    whole numbers from 1. `into` has one place to spare.

    A loop for each step would be mispredicted at its end, so steps are marked where they begin.
    """
    neurons, sent, counts, tidy, extra = into[0], into[1], into[2], True, int(reference >= 0)
    for sample in range((len(ends) - 1) // steps):
        own = ends[sample * steps : (sample + 1) * steps + 1]
        first, later, stop, added = own[0], own[1], own[steps], sample * extra
        sent[first + added : stop + added + extra] = 0
        for step in range(1, steps):
            sent[np.uint64(own[step] + added + extra)] = step
        now, before = 0, -1
        for k in range(first, stop):
            # Unsigned indices spare Numba its test for negative ones.
            place = np.uint64(k + added + extra * (k >= later))
            neuron, value, now = inputs[np.uint64(k)], values[np.uint64(k)], max(now, sent[place])
            tidy &= ((now << 32) + neuron > before) & (value >= 1) & (np.floor(value) == value)
            neurons[place], sent[place], counts[place] = neuron, now, value
            before = (now << 32) + neuron
        if extra:
            neurons[later + added], counts[later + added] = reference, 1
    return tidy


def arrivals(rows: Sequences) -> Arrivals:
    starts, inputs, counts = rows.arrivals.indptr, rows.arrivals.indices, rows.arrivals.data
    steps = np.repeat(np.arange(len(starts) - 1) % rows.steps, np.diff(starts))
    return Arrivals(rows.shape[2], starts[:: rows.steps], inputs, steps, counts)
