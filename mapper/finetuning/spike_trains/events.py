"""The price of synaptic events, for `Aims.fewer_events`."""

import numpy as np

from mapper.finetuning.spike_trains.values import Values
from simulator import Program
from snn_base.values import Floats, Ints

_PRICE = 0.1  # of all the events with which tuning starts
_SHRINKING, _SMALL_WEIGHT = 0.05, 0.15  # the latter in thresholds
_RAMP = 1 / 3  # the share of the updates over which the price rises


class EventPenalty:
    """Each spike pays for its synapses, and small weights of busy sources shrink to 0."""

    def __init__(self, values: Values) -> None:
        self.values, self.starting_events = values, 0.0

    def by_spike(self, program: Program, counts: Ints, progress: float) -> Floats:
        """[spiking neuron] the gradient by each of its spikes. `counts` are [sample, neuron]."""
        events = float(counts.mean(axis=0) @ program.fan_out)
        self.starting_events = self.starting_events or events
        price = _PRICE * min(progress / _RAMP, 1) / max(self.starting_events, 1)
        return price * program.fan_out[program.spiking]

    def shrink(self, counts: Ints, rate: float, progress: float) -> None:
        """`rate` is the size of this update's step, in thresholds."""
        values, spikes = self.values, counts.mean(axis=0)
        busy = np.concatenate([each.heard(spikes) for each in values.layout.tuned])
        busy /= busy.mean() or 1
        sizes, scales = np.abs(values.weights), values.weight_scales
        loss = _SHRINKING * min(progress / _RAMP, 1) * rate * busy * scales
        sizes = np.where(sizes < _SMALL_WEIGHT * scales, (sizes - loss).clip(0), sizes)
        values.move(np.copysign(sizes, values.weights) - values.weights)
