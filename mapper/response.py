"""How a chip's potential answers one input, as the weight fit models it."""

import math
from dataclasses import dataclass

import numpy as np

from affine_snn.values import Floats
from hardware_profiles import Profile


@dataclass(frozen=True)
class Response:
    """Rates are per unit of chip time."""

    rate_mem: float
    rate_syn: float
    gain: float = 1.0  # the potential's rise per unit of current and time
    rounds_up: bool = False  # whether the current's loss is at least 1 a step

    @classmethod
    def of(cls, profile: Profile) -> "Response":
        if profile.continuous:
            return cls(1 / profile.continuous.tau_mem, 1 / profile.continuous.tau_syn)
        rule = profile.stepped
        assert rule is not None
        gain = 1 - rule.input_loss.fraction
        if rule.membrane == "relax":
            gain *= rule.potential_decay.fraction
        decay = rule.current_decay
        rate_mem, rate_syn = (-math.log1p(-d.fraction) for d in (rule.potential_decay, decay))
        if not decay.numerator:
            return cls(rate_mem, 0.0, gain)
        if decay.rounding != "down-at-least-one":
            return cls(rate_mem, rate_syn, gain, True)
        if decay.fraction * rule.current.largest < 2:  # then the loss is always exactly 1
            return cls(0.0 if rule.bias else rate_mem, 0.0, gain, True)
        return cls(rate_mem, rate_syn, gain)

    @property
    def leaks(self) -> bool:
        return bool(self.rate_mem or self.rate_syn or self.rounds_up)

    def rounding_loss(self, currents: Floats) -> Floats:
        """What rounding takes from each current a step, beyond its decay."""
        return self.rounds_up * np.maximum(1 - currents * self.rate_syn, 0.5)
