"""Reference spikes: input neurons that switch a level's currents at fixed times."""

import math
from collections.abc import Iterator

import numpy as np

from hardware_profiles import Neuron
from hardware_profiles.neurons.base import PULSES_TO_THRESHOLD
from snn_base.values import Floats

# The lift leaves a fifth of the largest change of current free, for the spikes that come with it.
LIFT_PULSES = PULSES_TO_THRESHOLD + 1
# The last kick is held this long, so that even a far too negative sum fires, if a step late.
KICK_PULSES = 2

Changes = dict[float, Floats]  # from the start of a ramp to each neuron's change of current


class Schedule:
    """One level's times: a lift from `start`, then the slope, and a kick at the `end`."""

    def __init__(self, neuron: Neuron, window: float, start: float) -> None:
        self.neuron, self.window, self.pulse = neuron, window, neuron.pulse(window)
        self.start, self.slope_start = start, start + LIFT_PULSES * self.pulse
        self.end = self.slope_start + neuron.step + window

    def kept(self, sources_end: Floats) -> Floats:
        """The share of an input's effect that leak leaves, by the middle of the window."""
        rates = self.neuron.rate_mem + self.neuron.rate_syn
        return np.exp(-rates * (self.end - self.window / 4 - sources_end))

    def changes(
        self, threshold: float, slopes: Floats, bias: Floats, spans: Floats, kick: float | None
    ) -> Changes:
        """With these, a neuron whose inputs sum to P fires (P + bias)/slope before the end.

        It is lifted only for its span, the last part of the window, which caps its value.
        """
        changes: Changes = {}
        for span in np.unique(spans):
            for time, change in self._within(float(span), threshold, slopes, bias, kick).items():
                changes[time] = np.where(spans == span, change, changes.get(time, 0))
        return changes

    def _within(
        self, span: float, threshold: float, slopes: Floats, bias: Floats, kick: float | None
    ) -> Changes:
        neuron, kick_start = self.neuron, self.end - self.pulse
        start, slope_start = (t + (self.window - span) for t in (self.start, self.slope_start))
        # The potential is set right at two moments, which also makes up for its leak.
        moments = self.end - span * np.array([0.75, 0.25])
        wanted = threshold + bias + np.outer(moments - self.end + neuron.step / 2, slopes)
        responses = [[neuron.response(t - s) for s in (start, slope_start)] for t in moments]
        exact, drop = np.linalg.solve(responses, wanted)
        lift, left = neuron.rounded(exact), self._left(start, slope_start)
        drop = neuron.rounded(drop + (exact - lift) * left)
        current = (lift * left + drop) * self._left(slope_start, kick_start)
        if not neuron.step:  # its refractory time lasts the run, so the kick can stay on
            lasting = np.full(len(lift), 2 * threshold / self.pulse)
            return {start: lift, slope_start: drop, kick_start: lasting}
        kick = kick or threshold // PULSES_TO_THRESHOLD - 1
        kick_end = kick_start + KICK_PULSES * self.pulse
        off = np.full(len(lift), -math.ceil(kick * self._left(kick_start, kick_end)), float)
        changes = {start: lift, slope_start: drop}
        return changes | {kick_start: np.rint(kick - current), kick_end: off}

    def _left(self, start: float, end: float) -> float:
        return math.exp(-self.neuron.rate_syn * (end - start))


def as_synapses(change: Floats, neuron: Neuron) -> Iterator[Floats]:
    """Weights that the chip has, and that sum to the change. Each takes a reference neuron."""
    if not neuron.step:
        yield change
        return
    largest = neuron.profile.weights.largest
    while change.any():
        unit = 2**neuron.weight_exponent_max if np.abs(change).max() > largest else 1
        unit = unit if np.abs(change).max() >= unit else 1
        yield (weights := np.trunc(change / unit).clip(-largest, largest) * unit)
        change = change - weights
