"""A leaky neuron in continuous time, perhaps with the faults of analog circuits."""

import math
from typing import Any

import numpy as np

from hardware_profiles.neurons.base import Envelope, Neuron
from hardware_profiles.schema import (
    CUTOFF_SIGMAS,
    SMALLEST_FACTOR,
    TIME_CONSTANTS,
    Continuous,
    Noise,
    Profile,
)
from snn_base.values import Floats, Ints

_DEFAULT_STEPS = 1000
# Delays from one neuron that agree to this share of a window share a relay.
_RELAY_GRID = 1 / 128
# The share of the threshold that a current left over from one sample may add to the next.
_LEFT_OVER = 0.01
# The time constants to try, in windows. Below 1, a potential falls again within the window.
_TAU_WINDOWS = (1.0, 2.0)
_HOST_LIMITS = ("tick", "input_interval")
_NO_LEAK: dict[str, Any] = {"tau_mem": math.inf, "tau_syn": math.inf}


def ideal_profile(window: float, **changes: Any) -> Profile:
    """A neuron with no fault but the `changes`. Its time may count steps."""
    rule = Continuous.model_construct(window=window, threshold=1.0, **_NO_LEAK | changes)
    return Profile.model_construct(name="ideal", continuous=rule)


class ContinuousNeuron(Neuron):
    time_unit, unit_seconds = "s", 1.0

    def __init__(self, profile: Profile) -> None:
        assert profile.continuous is not None
        self.profile, self.rule = profile, (rule := profile.continuous)
        self.tick, self.stamp_error = rule.tick, (rule.tick or 0) / 2
        self.delay_max = math.inf if rule.delays else 0.0
        self.longest_run = rule.refractory_max or math.inf
        self.rate_mem, self.rate_syn = 1 / rule.tau_mem, 1 / rule.tau_syn
        self.tau_windows = min(rule.tau_mem, rule.tau_syn) / rule.window
        least, most = zip(*map(rule.range_of, TIME_CONSTANTS), strict=True)
        self.tau_windows_range = (max(least) / rule.window, min(most) / rule.window)
        self.gain_ratio = self.threshold_ratio = rule.threshold_ratio
        self.input_interval = rule.input_interval or 0.0
        self.lowest_threshold = rule.threshold / (rule.threshold_ratio or 1)
        self.synapse_max = (
            self.lowest_threshold / rule.fastest_rise if rule.fastest_rise else math.inf
        )
        if profile.weights.bits:
            unit_weight = rule.threshold * (1 + profile.noise.threshold_bias) / rule.window
            self.full_gain_scale = profile.weights.largest * unit_weight / self.synapse_max

    def longer_windows(self) -> list[Profile]:
        rule = self.rule
        if not (self.profile.cores and (rule.fastest_rise or rule.input_interval)):
            return []
        longest = min(self.longest_run, min(rule.tau_mem, rule.tau_syn))
        windows = (factor * rule.window for factor in (2, 4))
        return [self.profile.adapted("continuous.window", w) for w in windows if w <= longest]

    def shorter_time_constants(self) -> list[Profile]:
        profile, keys = self.profile, [f"continuous.{name}" for name in TIME_CONSTANTS]
        if profile.reset.clears != "potential" or not self.tau_windows_range[0]:
            return []
        if any(key in profile.figures and profile.figures[key].basis == "user" for key in keys):
            return []  # what users typed is their own choice
        ratios = sorted({max(ratio, self.tau_windows_range[0]) for ratio in _TAU_WINDOWS})
        taus = (ratio * self.rule.window for ratio in ratios)
        longest = min(self.rule.tau_mem, self.rule.tau_syn)
        return [profile.adapted(keys[0], t).adapted(keys[1], t) for t in taus if t < longest]

    def reset_time(self, longest_delay: float, largest_rise: float) -> float | None:
        reset = self.profile.reset
        if reset.clears in (None, "everything"):
            return reset.clears and reset.time
        fading = 0.0
        if reset.clears == "potential":  # it is held at rest until the current has died away
            fading = self.rule.tau_syn * math.log(max(largest_rise / _LEFT_OVER, 1))
        return max(reset.time, longest_delay + fading)

    def window(self, steps: int) -> float:
        return self.rule.window

    def step_choices(self, steps: int | None) -> tuple[int, ...]:
        return (steps or _DEFAULT_STEPS,)

    def settings(self, steps: int | None, tau_windows: float | None) -> dict[str, Any]:
        keys = ("continuous.tau_mem", "continuous.tau_syn")
        return dict.fromkeys(keys, f"{tau_windows * self.rule.window!r} s") if tau_windows else {}

    def relayed(self, delays: Floats, window: float) -> tuple[Floats, Floats, float]:
        return np.rint(delays / (_RELAY_GRID * window)), delays, 0.0

    def settable(self, scales: Floats, window: float) -> tuple[Floats, Ints]:
        coarsest = self.full_gain_scale / (self.threshold_ratio or 1)  # at the lowest threshold
        return super().settable(np.maximum(scales, coarsest), window)

    def chip_units(self, scales: Floats, shift: int, window: float) -> tuple[float, Floats]:
        volts = self.rule.threshold / max(scales.max(), self.full_gain_scale)
        return volts * (1 + self.profile.noise.threshold_bias) / window, scales * volts

    def threshold_units(self, threshold: float) -> tuple[float, float]:
        volts = self.rule.threshold
        return volts * (1 + self.profile.noise.threshold_bias) / threshold, volts

    def instant_weight(self, pulse: float, fan_in: int) -> tuple[float, float]:
        return self.threshold_units(pulse / 2)

    def envelope(
        self, thresholds: Floats, totals: Floats, inhibition: Floats, run: float, tolerance: float
    ) -> Envelope:
        noise = self.profile.noise
        mean = 1 + noise.threshold_bias
        ends = (
            mean * _ends(noise.threshold_spread / mean) * _ends(noise.trial_threshold_spread / mean)
        )
        gains = np.exp(CUTOFF_SIGMAS * noise.gain_spread * np.array([-1, 1]))
        weights = gains * _ends(noise.weight_spread) * (1 - tolerance, 1 + tolerance)
        early, late = np.outer(ends / weights[::-1], thresholds)
        return Envelope(
            early=early,
            late=late,
            rate=(self.rate_mem + self.rate_syn) / 2 / _ends(noise.tau_spread)[0],
            may_overflow=np.zeros(len(early), dtype=bool),
            repeat_gap=np.full(len(early), np.inf),  # the refractory time covers the run
        )

    def leak_only(self, threshold: float, steps: int) -> Profile:
        return ideal_profile(**self.rule.model_dump(include={"window", "delays", *_NO_LEAK}))

    def rounding_only(self, steps: int) -> Profile:
        rule = self.rule.model_copy(update=_NO_LEAK | dict.fromkeys(_HOST_LIMITS))
        return self.profile.model_copy(update={"continuous": rule, "noise": Noise()})

    def timing_only(self, steps: int, ticks: bool) -> Profile:
        host = self.rule.model_dump(include=set(_HOST_LIMITS)) if ticks else {}
        return ideal_profile(self.rule.window, delays=self.rule.delays, **host)

    def stretched(self, factor: int, steps: int) -> tuple[Profile, int, int]:
        rule = self.rule.model_copy(update={"window": factor * self.rule.window})
        return self.profile.model_copy(update={"continuous": rule}), steps, factor


def _ends(spread: float) -> Floats:
    return np.maximum(1 + CUTOFF_SIGMAS * spread * np.array([-1, 1]), SMALLEST_FACTOR)
