"""The event engine's path for delays, sparse wiring and mismatch: samples share the vector lanes.

With positive weights and a slow leak, a potential that has reached its threshold stays above it,
so the spike is the one root of Σ w·K(t − a) = threshold. Newton's method finds it with no sorting:
roughly in single precision, then exactly in double. Times here are shares of the run.
"""

import math
from typing import Any

import numpy as np

from snn_base.compiled import aligned, compiled, inner
from snn_base.projections import Sparse
from snn_base.values import Floats

_LANES, _FEWEST_SAMPLES = 64, 12
_ROUGH_ROUNDS, _EXACT_ROUNDS = 30, 4
_ROUGH_STEP = np.float32(3e-5)
# For each length of K's power series, the fastest decay per run at which it is exact to rounding.
_SERIES = {7: 0.02, 13: 0.35}
_NEVER, _EARLIEST = 4.0, -0.05  # jitter can send a spike into the past


class SampleLanes:
    """One level of one chip instance. It `serves` only positive weights and a slow leak."""

    def __init__(self, level: Sparse, mem: Floats, syn: Floats, end: float) -> None:
        fastest = end * max(mem.max(), syn.max())
        terms = next((count for count, limit in _SERIES.items() if fastest <= limit), 0)
        self.serves, self.end = bool(terms and level.weights.min() > 0), end
        self.heard = slice(int(level.sources.min()), int(level.sources.max()) + 1)
        sources = level.sources - self.heard.start
        self.synapses = (level.starts, sources, level.weights * end, level.all_delays / end)
        self.series = _series(mem * end, syn * end, terms), (0.0,) * terms

    def crossings(self, times: Floats, thresholds: Floats) -> Floats:
        """[sample, neuron] spikes, with NaN for those that are left unsettled."""
        spikes = np.full(thresholds.shape, np.nan)
        if self.serves and len(times) >= _FEWEST_SAMPLES:
            heard = (times, self.heard.start, self.heard.stop, self.end)
            rows = self.heard.stop - self.heard.start
            work = [
                aligned(count * _LANES, kind).reshape(count, _LANES)
                for count in (rows, 5)
                for kind in (np.float64, np.float32)
            ]
            _level(heard, self.synapses, thresholds, *self.series, tuple(work), spikes)
        return spikes


def _series(mem: Floats, syn: Floats, terms: int) -> Floats:
    """[neuron, p] the coefficient of s^(p + 1) in K(s)."""
    found, sums = np.empty((len(mem), terms)), np.zeros(len(mem))
    for power in range(terms):
        sums = sums * -mem + (-syn) ** power
        found[:, power] = sums / math.factorial(power + 1)
    return found


@compiled
def _level(
    heard: Any,
    all_synapses: Any,
    thresholds: Floats,
    series: Floats,
    terms: Any,
    arrays: Any,
    spikes: Floats,
) -> None:
    """`terms` is a tuple as long as the series, which fixes that length when this is compiled."""
    (times, lowest, stop, end), (starts, sources, weights, delays) = heard, all_synapses
    exact, rough, work, rough_work = arrays
    for first in range(0, len(thresholds), _LANES):
        count, earliest = min(_LANES, len(thresholds) - first), 0.0
        for source in range(stop - lowest):
            for lane in range(_LANES):
                sent = min(times[first + min(lane, count - 1), lowest + source] / end, _NEVER)
                exact[source, lane] = rough[source, lane] = sent
                earliest = min(earliest, sent)
        if earliest < _EARLIEST:
            continue
        for j in range(len(starts) - 1):
            for lane in range(_LANES):
                work[0, lane] = rough_work[0, lane] = thresholds[first + min(lane, count - 1), j]
            synapses = (starts[j], starts[j + 1], sources, weights, delays)
            _roughly(rough, synapses, series, j, rough_work)
            for lane in range(_LANES):
                work[1, lane] = rough_work[1, lane]
            for _ in range(_EXACT_ROUNDS):
                _potentials(exact, synapses, series, j, terms, work)
                if not _settle(work):
                    break
            for lane in range(count):
                spikes[first + lane, j] = end * work[2, lane]


@inner
def _roughly(sent: Any, synapses: Any, series: Floats, j: int, work: Any) -> None:
    """Newton's method from the run's end. The rows of `work` are threshold, time, v and slope."""
    first, stop, sources, weights, delays = synapses
    zero, one = np.float32(0), np.float32(1)
    second, third = np.float32(series[j, 1]), np.float32(series[j, 2])
    for lane in range(_LANES):
        work[1, lane] = one
    for _ in range(_ROUGH_ROUNDS):
        for lane in range(_LANES):
            work[2, lane] = work[3, lane] = zero
        for k in range(first, stop):
            source, weight = np.uint64(sources[k]), np.float32(weights[k])
            delay = np.float32(delays[k])
            for lane in range(_LANES):
                age = work[1, lane] - delay - sent[source, lane]
                arrived, lost = weight if age > zero else zero, age * (second + age * third)
                work[2, lane] += arrived * age * (one + lost)
                work[3, lane] += arrived * (one + lost + lost)
        moving = np.int32(0)
        for lane in range(_LANES):
            step = (work[0, lane] - work[2, lane]) / (work[3, lane] + np.float32(1e-30))
            time = min(work[1, lane] + step, one)
            moving += np.int32(abs(time - work[1, lane]) > _ROUGH_STEP)
            work[1, lane] = time
        if not moving:
            return


@inner
def _potentials(
    sent: Floats, synapses: Any, series: Floats, j: int, terms: Any, work: Floats
) -> None:
    """At the times in row 1: v, its slope, and the distance to the nearest arrival."""
    first, stop, sources, weights, delays = synapses
    for lane in range(_LANES):
        work[2, lane], work[3, lane], work[4, lane] = 0.0, 0.0, 1.0
    for k in range(first, stop):
        source, weight, delay = np.uint64(sources[k]), weights[k], delays[k]
        for lane in range(_LANES):
            age = work[1, lane] - delay - sent[source, lane]
            value, slope = series[j, len(terms) - 1], 0.0
            for power in range(len(terms) - 2, -1, -1):
                value, slope = value * age + series[j, power], slope * age + value
            arrived, distance = weight if age > 0.0 else 0.0, abs(age)
            work[2, lane] += arrived * age * value
            work[3, lane] += arrived * (value + age * slope)
            work[4, lane] = distance if distance < work[4, lane] else work[4, lane]


@inner
def _settle(work: Floats) -> int:
    """Take a step. Row 2 gets each spike that this makes exact; returns how many are not."""
    unsettled = 0
    for lane in range(_LANES):
        lack, now = work[0, lane] - work[2, lane], work[1, lane]
        step, silent = lack / work[3, lane], (now >= 1.0) & (lack > 0.0)
        # Between two arrivals the potential is so straight that a step this short is exact.
        settled = (abs(step) < min(work[4, lane], 1e-7)) & (now + step < 1.0)
        work[1, lane] = min(now + step, 1.0)
        work[2, lane] = np.inf if silent else now + step if settled else np.nan
        unsettled += not (silent | settled)
    return unsettled
