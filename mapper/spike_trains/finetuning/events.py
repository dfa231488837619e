"""The price of synaptic events, for `Aims.fewer_events`."""

import numpy as np

from mapper.spike_trains.finetuning.values import Values
from simulator import Program
from snn_base.values import Floats, Ints

_PRICE = 0.1  # of all the events with which tuning starts
_GOAL = 0.47  # of the starting events; it is below a half, since other samples have other counts
# As shares of the updates: when the price is whole, when the goal is due, and when pruning ends.
_RAMP, _DUE, _PRUNING_END = 1 / 3, 0.6, 0.9
_PACE = 0.1  # how much of a batch's counts, and of the surplus of events, one update acts on


class EventPenalty:
    """Each spike pays for its synapses, and those that do least for their events are pruned.

    They stay pruned, since a weight that hovers around 0 costs as many events as any other.
    """

    def __init__(self, values: Values, usual_spikes: Floats) -> None:
        self.values, self.spikes = values, usual_spikes
        self.starting_events = max(float(usual_spikes @ values.start.program.fan_out), 1)
        self.pruned = np.zeros(len(values.weights), dtype=bool)

    def by_spike(self, program: Program, progress: float) -> Floats:
        """[spiking neuron] the gradient by each of its spikes."""
        price = _PRICE * min(progress / _RAMP, 1) / self.starting_events
        return np.asarray(price * program.fan_out[program.spiking], np.float64)

    def prune(self, counts: Ints, squares: Floats, progress: float) -> None:
        """`counts` are [sample, neuron], and `squares` each weight's mean squared gradient.

        That stands in for the loss's curvature, and so tells the harm of losing a weight.
        """
        values, scales = self.values, self.values.weight_scales
        self.spikes = self.spikes + _PACE * (counts.mean(axis=0) - self.spikes)
        events = np.concatenate([each.heard(self.spikes) for each in values.layout.tuned])
        events *= (values.rounded_weights != 0) & ~self.pruned
        goal = _GOAL + (1 - _GOAL) * max(1 - progress / _DUE, 0) ** 2
        surplus = events.sum() - goal * self.starting_events
        if surplus > 0 and progress < _PRUNING_END:
            live = np.flatnonzero((events > 0) & (scales > 0))
            harm = (values.weights[live] / scales[live]) ** 2 * squares[live] / events[live]
            order = live[np.argsort(harm, kind="stable")]
            last = np.searchsorted(np.cumsum(events[order]), _PACE * surplus)
            self.pruned[order[: last + 1]] = True
        values.move(-values.weights * self.pruned)
