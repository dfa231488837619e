"""A binary heap of (time, item) events in two arrays, for kernels.

Most neurons fire after a small share of their inputs, so a full sort would be wasted.
"""

import numpy as np

from affine_snn.compiled import kernel
from affine_snn.values import Floats, Ints


@kernel
def heapify(times: Floats, items: Ints, count: int) -> None:
    """Arrange the first `count` events so that the earliest is at index 0."""
    for start in range(count // 2 - 1, -1, -1):
        _sink(times, items, count, start, times[start], items[start])


@kernel
def pop(times: Floats, items: Ints, count: int) -> tuple[float, int]:
    """Take the earliest of `count` events; the heap then has `count - 1`."""
    time, item = times[0], items[0]
    _sink(times, items, count - 1, 0, times[count - 1], items[count - 1])
    return time, item


@kernel
def _sink(times: Floats, items: Ints, count: int, start: int, time: float, item: int) -> None:
    # Unsigned indices spare Numba its test for negative ones, which is half the work here.
    one, end, hole = np.uint64(1), np.uint64(count), np.uint64(start)
    child = hole + hole + one
    while child < end:
        sibling = min(child + one, end - one)
        child += np.uint64(times[sibling] < times[child])
        if times[child] >= time:
            break
        times[hole], items[hole] = times[child], items[child]
        hole, child = child, child + child + one
    times[hole], items[hole] = time, item
