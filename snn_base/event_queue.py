"""Events in order of time, for loops.

They are dealt into equal spans of time, which leaves an insertion sort next to nothing to do. That
is several times faster than a heap, even where only the first few events are needed.
"""

from typing import NamedTuple

import numpy as np

from snn_base.compiled import compiled, inner
from snn_base.values import Floats, Ints

_SPANS_PER_EVENT = 4
_MOVES_PER_EVENT = 8  # beyond this the times are bunched, and insertion would be quadratic


class Queue(NamedTuple):
    times: Floats
    items: Ints  # where each of `times` came from
    spans: Ints
    starts: Ints


def new_queue(size: int) -> Queue:
    items, spans = np.zeros(size, np.uint32), np.zeros(size, np.uint32)
    return Queue(np.zeros(size), items, spans, np.zeros(_SPANS_PER_EVENT * size + 2, np.uint32))


@compiled
def enqueue(queue: Queue, times: Floats, end: float) -> int:
    """Fill the queue with those of `times` that come before `end`, and count them."""
    count = _deal(queue, times, end)
    gap, moves = 1, _MOVES_PER_EVENT * count
    # If that is not enough, go on as Shell's sort. NumPy's sorts would take seconds to compile.
    while not _insertion_sort(queue.times, queue.items, count, gap, moves) or gap > 1:
        gap, moves = max(1, (gap if gap > 1 else count) * 4 // 9), count * count
    return count


@inner
def _deal(queue: Queue, times: Floats, end: float) -> int:
    # Unsigned indices spare Numba its test for negative ones, which is half the work here.
    ordered, items, spans, starts = queue
    late, one = _SPANS_PER_EVENT * len(times), np.uint32(1)
    first, last = _extent(times, end)
    scale = (late - 1) / (last - first)
    for k in range(len(times)):
        place = (times[k] - first) * scale
        place = place if place < late else 0.0  # NaN, if all times are equal
        spans[k] = np.int32(late if times[k] >= end else place)
    for span in range(late + 2):
        starts[span] = 0
    for k in range(len(times)):
        starts[spans[k] + one] += one
    total = np.uint32(0)
    for span in range(late + 1):
        total += starts[span]
        starts[span] = total
    count = int(starts[late])
    for k in range(len(times)):
        slot = starts[spans[k]]
        starts[spans[k]] = slot + one
        ordered[slot], items[slot] = times[k], k
    return count


@inner
def _extent(times: Floats, end: float) -> tuple[float, float]:
    first, last = np.inf, -np.inf
    for k in range(len(times)):
        first = min(first, times[k])
        last = max(last, times[k] if times[k] < end else last)
    return first, last


@inner
def _insertion_sort(times: Floats, items: Ints, count: int, gap: int, moves: int) -> bool:
    """Order events that are `gap` apart. Gives up, with none lost, after that many `moves`."""
    back = np.uint64(gap)
    for k in range(gap, count):
        hole = np.uint64(k)
        time, item = times[hole], items[hole]
        while hole >= back and times[hole - back] > time:
            times[hole], items[hole] = times[hole - back], items[hole - back]
            hole, moves = hole - back, moves - 1
        times[hole], items[hole] = time, item
        if moves < 0:
            return False
    return True
