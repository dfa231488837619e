"""The continuous neuron between two events: dv/dt = −v/τ_mem + I, dI/dt = −I/τ_syn.

Loops take rates, 1/τ, so that equal, huge and infinite time constants are ordinary values.
"""

import math

import numpy as np

from snn_base.compiled import inner
from snn_base.event_queue import Queue
from snn_base.values import Floats

# Below this, the series in `_expm1_over` is exact to rounding, and far cheaper than libm.
SERIES_LIMIT = 0.04
_SERIES = tuple(1 / math.factorial(k) for k in range(8, 0, -1))
# At a grazing crossing Newton's method only halves the error, which takes about 60 rounds.
_MAX_ROUNDS = 200


@inner
def _expm1_over(x: float) -> float:
    """(e^x − 1)/x for small x."""
    total = 0.0
    for coefficient in _SERIES:
        total = total * x + coefficient
    return total


@inner
def brief_propagators(
    rate_mem: float, rate_syn: float, elapsed: float
) -> tuple[float, float, float]:
    mem, syn = -rate_mem * elapsed, -rate_syn * elapsed
    keep_v, keep_i = 1.0 + mem * _expm1_over(mem), 1.0 + syn * _expm1_over(syn)
    return keep_v, keep_i, elapsed * max(keep_v, keep_i) * _expm1_over(-abs(mem - syn))


@inner
def propagators(rate_mem: float, rate_syn: float, elapsed: float) -> tuple[float, float, float]:
    """What is left of v and of I after `elapsed`, and the v that a unit of I has become."""
    if max(rate_mem, rate_syn) * elapsed < SERIES_LIMIT:
        return brief_propagators(rate_mem, rate_syn, elapsed)
    mem, syn = -rate_mem * elapsed, -rate_syn * elapsed
    keep_v, keep_i, gap = math.exp(mem), math.exp(syn), -abs(mem - syn)
    shape = math.expm1(gap) / gap if gap < 0.0 else 1.0
    return keep_v, keep_i, elapsed * max(keep_v, keep_i) * shape


@inner
def crossing(
    v: float, current: float, threshold: float, rate_mem: float, rate_syn: float, limit: float
) -> float:
    """The time until v first reaches threshold with no further input, or `inf` if past `limit`.

    The potential is concave while it rises, so Newton's method from the left never overshoots:
    if it finds the potential falling, the peak lay below threshold.
    """
    elapsed, now_v, now_current = 0.0, v, current
    for _ in range(_MAX_ROUNDS):
        if now_v >= threshold:
            break
        slope = now_current - rate_mem * now_v
        if slope <= 0.0:
            return np.inf
        step = (threshold - now_v) / slope
        elapsed += step
        if elapsed > limit:
            return np.inf
        bend = rate_syn * now_current + rate_mem * slope
        if bend * step * step <= 1e-16 * slope * elapsed:  # the next step would be lost in rounding
            break
        keep_v, keep_i, gain = propagators(rate_mem, rate_syn, elapsed)
        now_v, now_current = v * keep_v + current * gain, current * keep_i
    return elapsed


@inner
def brief_crossings(
    v: Floats, current: Floats, thresholds: Floats, rate_mem: float, rate_syn: float, waits: Floats
) -> None:
    """`crossing` along the vector lanes. `waits` is `inf` where three rounds do not settle it."""
    for j in range(len(v)):
        waits[j] = (thresholds[j] - v[j]) / (current[j] - rate_mem * v[j])
    for last_round in (False, True):
        for j in range(len(v)):
            keep_v, keep_i, gain = brief_propagators(rate_mem, rate_syn, waits[j])
            now_v, now_current = v[j] * keep_v + current[j] * gain, current[j] * keep_i
            slope = now_current - rate_mem * now_v
            step = (thresholds[j] - now_v) / slope
            wait, bend = waits[j] + step, rate_syn * now_current + rate_mem * slope
            sound = (
                (slope > 0.0) & (waits[j] >= 0.0) & (max(rate_mem, rate_syn) * wait < SERIES_LIMIT)
            )
            settled = bend * step * step <= 1e-16 * slope * wait
            waits[j] = wait if sound & (settled | (not last_round)) else np.inf


@inner
def first_spike(
    queue: Queue,
    first: int,
    count: int,
    weights: Floats,
    state: tuple[float, float, float],
    rates: tuple[float, float],
    end: float,
) -> float:
    """One neuron, from its (v, I, threshold) just before event `first`; `inf` if it is silent."""
    times, items = queue.times, queue.items
    (v, current, threshold), (rate_mem, rate_syn) = state, rates
    for k in range(first, count):
        current += weights[items[k]]
        elapsed = (times[k + 1] if k + 1 < count else end) - times[k]
        # The tangent lies above a rising potential, so this misses no crossing.
        # A potential below rest rises faster than its tangent says, but only up to rest.
        if max(v, 0.0) + current * elapsed >= threshold and current > 0.0:
            wait = crossing(v, current, threshold, rate_mem, rate_syn, elapsed)
            if wait < np.inf:
                return float(times[k] + wait)
        keep_v, keep_i, gain = propagators(rate_mem, rate_syn, elapsed)
        v, current = v * keep_v + current * gain, current * keep_i
    return np.inf
