"""The continuous neuron between two events: dv/dt = −v/τ_mem + I, dI/dt = −I/τ_syn.

Kernels take rates, 1/τ, so that equal, huge and infinite time constants are ordinary values.
"""

import math

import numpy as np

from mapper import kernel

# Below this, the series in `_expm1_over` is exact to rounding, and far cheaper than libm.
_SERIES_LIMIT = 0.04
_SERIES = tuple(1 / math.factorial(k) for k in range(8, 0, -1))
# At a grazing crossing Newton's method only halves the error, which takes about 60 rounds.
_MAX_ROUNDS = 200


@kernel
def _expm1_over(x: float) -> float:
    """(e^x − 1)/x for small x."""
    total = 0.0
    for coefficient in _SERIES:
        total = total * x + coefficient
    return total


@kernel
def propagators(rate_mem: float, rate_syn: float, elapsed: float) -> tuple[float, float, float]:
    """What is left of v and of I after `elapsed`, and the v that a unit of I has become."""
    mem, syn = -rate_mem * elapsed, -rate_syn * elapsed
    gap = -abs(mem - syn)
    if min(mem, syn) > -_SERIES_LIMIT:
        keep_v, keep_i = 1.0 + mem * _expm1_over(mem), 1.0 + syn * _expm1_over(syn)
        shape = _expm1_over(gap)
    else:
        keep_v, keep_i = math.exp(mem), math.exp(syn)
        shape = math.expm1(gap) / gap if gap < 0.0 else 1.0
    return keep_v, keep_i, elapsed * max(keep_v, keep_i) * shape


@kernel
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
