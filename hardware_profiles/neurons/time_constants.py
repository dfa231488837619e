"""The decays that a neuron's set-up code derives from a time constant, in fixed point.

It rounds 1/τ down to 15 fraction bits, and takes the exponential of that *rate* in three factors:
of its whole part, of its sixteenths, and of the rest, for which it has a parabola.
"""

from functools import cache
from typing import Any

import numpy as np

from snn_base.values import Floats

_ONE, _WHOLE = 2**15, 2**32
_FASTEST = 10 * _ONE  # beyond about this rate, the code gives up


class TimeConstants:
    """Tables over the rate, from the slowest up. `series` has the parabola's coefficients."""

    def __init__(self, series: tuple[int, int, int]) -> None:
        rates = np.arange(1, _FASTEST + 1, dtype=np.uint64)
        kept = _kept(rates, series)
        lost = _WHOLE - 1 - kept  # its 1 is the largest fraction
        # Of the time constants with that rate, the longest whose factor on inputs stays below 1.
        taus = np.minimum(_ONE**2 // rates, (_ONE * _WHOLE - 1) // lost)
        self.decays: Floats = 1 - kept / _WHOLE
        self.input_losses: Floats = 1 - (taus * lost // _ONE) / _WHOLE
        self.tau_steps: Floats = taus / _ONE

    def index(self, decays: Any) -> Any:
        """Of the nearest decays."""
        return np.searchsorted((self.decays[1:] + self.decays[:-1]) / 2, decays)


time_constants = cache(TimeConstants)


def _kept(rates: Any, series: tuple[int, int, int]) -> Any:
    """exp(−rate), of 2**32."""
    whole, fraction = np.divmod(rates, _ONE)
    sixteenths, rest = np.divmod(fraction, _ONE // 16)
    rest = rest * (_WHOLE // _ONE)
    parabola = series[0] + (series[1] - series[2] * rest // _WHOLE) * rest // _WHOLE
    kept = _fixed(np.exp(-1.0 * whole))
    for share in (_fixed(-np.expm1(-1.0 * sixteenths / 16)), parabola * (fraction > 0)):
        kept -= (kept * share + _WHOLE // 2) // _WHOLE
    return kept


def _fixed(shares: Floats) -> Any:
    return np.rint(shares * _WHOLE).astype(np.uint64)
