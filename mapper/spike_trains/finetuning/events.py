"""The price of synaptic events, for `Aims.fewer_events`."""

import math

import numpy as np

from mapper.spike_trains.finetuning.values import Values
from simulator import Program
from snn_base.sequences import Constant, Sequences
from snn_base.values import Floats, Ints

_PRICE = 0.1  # of all the events with which tuning starts
_SHRINKING, _SMALL_WEIGHT = 0.05, 0.15  # the latter in thresholds
_RAMP = 1 / 3  # the share of the updates over which the price rises
_GOAL = 0.47  # of the starting events; it is below a half, since other samples have other counts
_SPLICED = 0.75  # the share of the samples
_STEERING, _PRESSURES = 40.0, (0.05, 1.25)  # more pressure silences neurons for good


class EventPenalty:
    """Each spike pays for its synapses, and small weights of busy sources shrink to 0.

    Both are scaled by a pressure, which rises while there are more events than the goal.
    """

    def __init__(self, values: Values, usual_events: float) -> None:
        self.values, self.starting_events = values, max(usual_events, 1)
        self.pressure, self.progress = 1.0, 0.0

    def by_spike(self, program: Program, counts: Ints, progress: float) -> Floats:
        """[spiking neuron] the gradient by each of its spikes. `counts` are [sample, neuron]."""
        events = float(counts.mean(axis=0) @ program.fan_out)
        self._steer(events / self.starting_events, progress)
        price = _PRICE * self._strength(progress) / self.starting_events
        return np.asarray(price * program.fan_out[program.spiking], np.float64)

    def _steer(self, share: float, progress: float) -> None:
        surplus = share / _GOAL - 1
        factor = math.exp(_STEERING * (progress - self.progress) * min(surplus, 1))
        self.pressure, self.progress = float(np.clip(self.pressure * factor, *_PRESSURES)), progress

    def _strength(self, progress: float) -> float:
        return self.pressure * min(progress / _RAMP, 1)

    def shrink(self, counts: Ints, rate: float, progress: float) -> None:
        """`rate` is the size of this update's step, in thresholds."""
        values, spikes = self.values, counts.mean(axis=0)
        busy = np.concatenate([each.heard(spikes) for each in values.layout.tuned])
        busy /= busy.mean() or 1
        sizes, scales = np.abs(values.weights), values.weight_scales
        loss = _SHRINKING * self._strength(progress) * rate * busy * scales
        sizes = np.where(sizes < _SMALL_WEIGHT * scales, (sizes - loss).clip(0), sizes)
        values.move(np.copysign(sizes, values.weights) - values.weights)


def spliced(rows: Sequences, rng: np.random.Generator) -> Sequences:
    """Most samples get the end of another, so that the model answers far more than the data."""
    if isinstance(rows, Constant) or rows.ends is not None:
        return rows
    own, steps = np.arange(len(rows)), np.arange(rows.steps)
    cuts = np.where(rng.random(len(own)) < _SPLICED, rng.choice(steps, len(own)), rows.steps)
    samples = np.where(steps < cuts[:, None], own[:, None], np.roll(own, 1)[:, None])
    return Sequences(rows.matrix[(samples * rows.steps + steps).ravel()], rows.steps)
