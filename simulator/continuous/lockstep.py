"""The event engine's fast path: a level whose neurons see the same events, and decay alike.

The neurons advance along the vector lanes, four events at a stride. Each stops short of the first
stride in which it may fire, steps on to the last event before that, and is solved from there. The
few that this does not settle go on alone, so no result rests on the leak being slow.

Weights are positive, so v·exp(t/τ_mem) never falls. A potential that ends a span of time below
threshold × (what the span leaves of v) was therefore below threshold all through it.
"""

from typing import Any, NamedTuple

import numpy as np

from simulator.continuous.membrane import brief_crossings, first_spike, propagators
from snn_base.compiled import compiled, inner
from snn_base.event_queue import Queue, enqueue, new_queue
from snn_base.projections import Dense, panels
from snn_base.values import Floats, Ints

_STRIDE = 4


class _Lanes(NamedTuple):
    v: Floats
    current: Floats
    events: Floats  # how many each neuron has taken; as floats, to share the others' lanes
    thresholds: Floats


def level(
    times: Floats, dense: Dense, thresholds: Floats, rates: tuple[float, float], end: float
) -> Floats:
    """[sample, neuron] spikes."""
    count = len(dense.sources)

    def panel(matrix: Floats, thresholds: Floats) -> Floats:
        spikes, queue = np.empty(thresholds.shape), new_queue(count + _STRIDE)
        work = (np.empty(count), np.empty((count + _STRIDE, 3)), *np.empty((3, matrix.shape[1])))
        _level(times, (dense.sources, matrix), thresholds, rates, end, queue, work, spikes)
        return spikes

    found = [
        panel(matrix, np.ascontiguousarray(thresholds[:, part]))
        for part, matrix in panels(dense.matrix, len(times))
    ]
    return np.hstack(found) if len(found) > 1 else found[0]


@compiled
def _level(
    times: Floats,
    synapses: tuple[Ints, Floats],
    thresholds: Floats,
    rates: tuple[float, float],
    end: float,
    queue: Queue,
    work: Any,
    spikes: Floats,
) -> None:
    (sources, matrix), (arrivals, gaps, v, current, events) = synapses, work
    for sample in range(len(times)):
        for k in range(len(sources)):
            arrivals[k] = times[sample, np.uint64(sources[k])]
        count = enqueue(queue, arrivals, end)
        # The last stride is filled up with events at the very end, which have no effect.
        for k in range(count, count + _STRIDE):
            queue.times[k], queue.items[k] = end, 0
        for j in range(len(v)):
            v[j] = current[j] = events[j] = 0.0
        lanes = _Lanes(v, current, events, thresholds[sample])
        _stride(lanes, matrix, queue, count, rates, gaps)
        _approach(lanes, matrix, queue.items, gaps, count)
        _fire(lanes, matrix, queue, count, rates, end, spikes[sample])


@inner
def _stride(
    lanes: _Lanes,
    matrix: Floats,
    queue: Queue,
    count: int,
    rates: tuple[float, float],
    gaps: Floats,
) -> None:
    """Advance each neuron for as long as it cannot fire. `gaps` receives the propagators used."""
    (v, current, events, thresholds), times, rows = lanes, queue.times, queue.items
    for first in range(0, count, _STRIDE):
        for k in range(first, first + _STRIDE):
            gaps[k, 0], gaps[k, 1], gaps[k, 2] = propagators(*rates, times[k + 1] - times[k])
        # From the stride's end backwards: what each event's weight has become there, in I and v.
        keep_v, i3, v3 = gaps[first + 3, 0], gaps[first + 3, 1], gaps[first + 3, 2]
        keep_v, i2, v2 = _after(gaps, first + 2, keep_v, i3, v3)
        keep_v, i1, v1 = _after(gaps, first + 1, keep_v, i2, v2)
        keep_v, i0, v0 = _after(gaps, first, keep_v, i1, v1)
        r0, r1, r2, r3 = rows[first], rows[first + 1], rows[first + 2], rows[first + 3]
        advanced = 0
        for j in range(len(v)):
            old_v, old_current, taken = v[j], current[j], events[j]
            w0, w1, w2, w3 = (
                old_current + matrix[r0, j],
                matrix[r1, j],
                matrix[r2, j],
                matrix[r3, j],
            )
            new_v = old_v * keep_v + w0 * v0 + w1 * v1 + w2 * v2 + w3 * v3
            new_current = w0 * i0 + w1 * i1 + w2 * i2 + w3 * i3
            goes = (taken == first) & (new_v < thresholds[j] * keep_v)
            v[j], current[j] = new_v if goes else old_v, new_current if goes else old_current
            events[j] = taken + _STRIDE if goes else taken
            advanced += goes
        if not advanced:
            return


@inner
def _after(
    gaps: Floats, k: int, keep_v: float, keep_i: float, gain: float
) -> tuple[float, float, float]:
    """The propagators of gap `k`, followed by the given ones."""
    return gaps[k, 0] * keep_v, gaps[k, 1] * keep_i, gaps[k, 2] * keep_v + gaps[k, 1] * gain


@inner
def _approach(lanes: _Lanes, matrix: Floats, rows: Ints, gaps: Floats, count: int) -> None:
    """Step to the first event after which each neuron may fire, and add that event's weight."""
    v, current, events, thresholds = lanes
    for j in range(len(v)):
        k, goes, steps = np.uint64(min(events[j], count)), True, 0
        its_v, its_current = v[j], current[j] + matrix[rows[k], j]
        for _ in range(_STRIDE - 1):  # no early exit: a mispredicted branch would cost more
            new_v = its_v * gaps[k, 0] + its_current * gaps[k, 2]
            new_current = its_current * gaps[k, 1] + matrix[rows[k + np.uint64(1)], j]
            goes &= (new_v < thresholds[j] * gaps[k, 0]) & (k < count)
            its_v, its_current = new_v if goes else its_v, new_current if goes else its_current
            k, steps = k + np.uint64(1), steps + goes
        v[j], current[j], events[j] = its_v, its_current, events[j] + steps


@inner
def _fire(
    lanes: _Lanes,
    matrix: Floats,
    queue: Queue,
    count: int,
    rates: tuple[float, float],
    end: float,
    spikes: Floats,
) -> None:
    (v, current, events, thresholds), times = lanes, queue.times
    brief_crossings(v, current, thresholds, *rates, spikes)
    for j in range(len(v)):
        k = np.uint64(events[j])
        if k >= count:
            spikes[j] = np.inf
        elif spikes[j] <= times[k + np.uint64(1)] - times[k]:
            spikes[j] += times[k]
        else:
            state = (v[j], current[j] - matrix[queue.items[k], j], thresholds[j])
            spikes[j] = first_spike(queue, int(k), count, matrix[:, j], state, rates, end)
