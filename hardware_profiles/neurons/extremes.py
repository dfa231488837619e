"""The extremes that a clocked neuron's registers can reach, for the proof."""

import math
from dataclasses import dataclass

import numpy as np

from hardware_profiles.neurons.base import Envelope
from hardware_profiles.schema import Stepped
from snn_base.values import Floats, Mask


@dataclass
class Extremes:
    """Each rounded loss is within 1 of the exact one, and is never a gain while x > 0."""

    rule: Stepped
    thresholds: Floats
    total: Floats  # each neuron's summed weights
    inhibition: Floats
    steps: float
    tolerance: float

    def __post_init__(self) -> None:
        rule, relax = self.rule, self.rule.membrane == "relax"
        self.gain = rule.potential_decay.fraction if relax else 1.0
        self.drift = rule.bias + relax  # what a potential above 0 can gain a step, without current
        self.current_roundings = sum(d.numerator > 0 for d in (rule.current_decay, rule.input_loss))
        self.firing = self.thresholds + (rule.fires == ">")
        self.total = self.total * (1 + self.tolerance)
        self.rise = self.gain * self.total + self.drift
        self.registers = [(rule.current.largest, rule.current.overflow)]
        self.registers += [(rule.largest_sum, rule.input_sum.overflow)] if rule.input_sum else []
        self.cap = min(largest for largest, _ in self.registers)

    def envelope(self) -> Envelope:
        rule, may_overflow = self.rule, self.may_overflow()
        least_gain = self.gain * (1 - rule.input_loss.fraction) * (1 - self.tolerance)
        # The potential is whole, so it fires exactly when it is past this half.
        crossing = self.firing - 0.5
        needed = np.maximum(crossing - self.drift * self.steps, 0)
        return Envelope(
            early=needed / self.gain / (1 + self.tolerance),
            late=crossing / least_gain,
            rate=-math.log1p(-max(rule.current_decay.fraction, rule.potential_decay.fraction)),
            loss_square=self.gain * self.current_roundings / least_gain,
            loss_linear=bool(rule.potential_decay.numerator) / least_gain,
            may_overflow=may_overflow,
            repeat_gap=np.where(may_overflow, 0, self.repeat_gap()),
        )

    def may_overflow(self) -> Mask:
        """Before the first spike. A current that saturates is harmless if it fires the neuron."""
        rule, potential = self.rule, self.rule.potential
        highest = self.firing + (self.rise if potential.overflow == "wrap" else 0)
        found = highest > potential.largest
        lost = sum(math.ceil(self.cap * d.fraction) for d in (rule.current_decay, rule.input_loss))
        fires_at_cap = (self.cap - lost + rule.bias >= self.firing) & (rule.membrane == "sum")
        for largest, overflow in self.registers:
            found |= (self.total > largest) & ~(fires_at_cap & (overflow == "saturate"))
        return found & (self.total > 0)  # input neurons have no registers

    def repeat_gap(self) -> Floats:
        """The steps that the potential needs to climb again, against the self-synapse."""
        rule, inhibition = self.rule, self.inhibition
        rest = min(self.steps, rule.refractory_max)
        in_time = rest >= rule.latency - 1
        kept = (1 - rule.input_loss.fraction) * (1 - rule.current_decay.fraction) ** self.steps
        current = self.total - in_time * inhibition * kept + self.current_roundings * self.steps
        rise = self.gain * np.maximum(current, 0) + self.drift
        left = np.zeros(len(rise))
        if rule.reset == "subtract":
            left = np.minimum(self.rise, rule.potential.largest - self.thresholds)
        room = self.firing - 1 - left
        gap = np.divide(room, rise, out=np.full(len(rise), np.inf), where=rise > 0)
        if rule.potential.overflow == "wrap":  # a falling potential could come back from the top
            gap = np.minimum(gap, rule.potential.largest / (self.gain * inhibition + 1))
        gap = np.where(room < 0, 0, rest + np.floor(gap))
        # A register of both signs reaches one further below 0 than above.
        unheld = inhibition > self.cap + (not rule.signs_apart)
        if rule.signs_apart and rule.membrane == "relax":  # the distance to the current must fit
            unheld |= (inhibition > 0) & (
                self.total + inhibition + self.firing > rule.widest.largest
            )
        return np.where(unheld, np.minimum(rest, gap), gap)
