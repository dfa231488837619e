"""A neuron without a clock or a current, which each event moves at once."""

from typing import Any, NoReturn

import numpy as np

from hardware_profiles.neurons.base import Neuron
from hardware_profiles.schema import Profile, ProfileError
from snn_base.values import Floats


class ClocklessNeuron(Neuron):
    """Its time is the data's steps, which only say when the host sends and reads events."""

    time_unit, tick, step = "steps", 1.0, 1.0
    delay_max = rate_mem = rate_syn = 0.0
    threshold_ratio, resets = 1.0, ("subtract", "zero")
    why_no_ramp = (
        "each event adds its weight straight to the potential, so there is no ramp whose slope "
        "depends on the inputs so far"
    )

    def __init__(self, profile: Profile) -> None:
        assert profile.clockless is not None
        self.profile, self.unit_seconds = profile, profile.clockless.step
        largest = profile.weights.largest
        self.weight_range = (-largest - 1, largest)
        # A neuron just below its threshold must still have room for the largest weight.
        self.threshold_max = 2 ** (profile.clockless.potential_bits - 1) - largest
        self.floor_min = -(2 ** (profile.clockless.potential_bits - 1))

    def nearest(self, setting: str, wanted: Any) -> Floats:
        if setting != "floor":
            return super().nearest(setting, wanted)
        return np.rint(np.clip(wanted, self.floor_min, 0), dtype=float)

    def updates(self, count: Any) -> None:
        return None

    def holds(self, values: Floats) -> bool:
        return not (values % 1).any() and bool(abs(values).max(initial=0) <= 2**48)

    def reset_time(self, longest_delay: float, largest_rise: float) -> None:
        return None

    def window(self, steps: int) -> float:
        return float(steps)

    def settings(self, steps: int | None, tau_windows: float | None) -> dict[str, Any]:
        return {}

    def _no_ramp(self, *given: Any, **named: Any) -> NoReturn:
        raise ProfileError(f"{self.profile.name} cannot time a single spike: {self.why_no_ramp}.")

    # Only networks whose neurons fire once ask these.
    step_choices = relayed = chip_units = threshold_units = instant_weight = _no_ramp
    envelope = leak_only = rounding_only = timing_only = stretched = _no_ramp
