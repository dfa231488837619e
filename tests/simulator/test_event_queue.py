import numpy as np
import pytest

from snn_base.event_queue import enqueue, new_queue

RANDOM = np.random.default_rng(0)
CASES = {
    "spread out": RANDOM.normal(size=500),
    "bunched, with one far off": np.append(1e-9 * RANDOM.random(500), -1e3),
    "on a grid": RANDOM.integers(0, 5, 500) / 2,
    "all equal": np.full(9, 0.5),
    "some silent": np.where(RANDOM.random(50) < 0.5, np.inf, RANDOM.random(50)),
    "all silent": np.full(9, np.inf),
    "a span past the largest float": np.array([1e308, -1e308, 0.0, -1.0]),
    "a span below the smallest": np.array([5e-324, 0.0, 1e-323]),
    "one": np.array([0.25]),
}


@pytest.mark.parametrize("end", [1.0, np.inf])
@pytest.mark.parametrize("times", CASES.values(), ids=CASES)
def test_events_before_the_end_come_in_order(times, end):
    queue = new_queue(501)
    enqueue(queue, RANDOM.random(501), end)
    count = enqueue(queue, times, end)
    assert list(queue.times[:count]) == sorted(times[times < end])
    assert sorted(queue.items[:count]) == list(np.flatnonzero(times < end))
    assert np.array_equal(times[queue.items[:count]], queue.times[:count])
