"""What the model's neurons do on a few calibration samples, as dense arrays."""

from dataclasses import replace
from typing import Any

import numpy as np

from mapper.spike_trains.levels import RealLevel
from snn_base.capacity import check_memory
from snn_base.convolution import as_kernel
from snn_base.projections import Projection
from snn_base.sequences import Sequences
from snn_base.values import Floats
from snn_models.spike_trains.network import SpikeTrainNetwork

_MOST_VALUES = 20_000_000  # of all neurons, steps and samples
_PEAK_VALUES, _BYTES_PER_VALUE = 4_000_000, 40


class Activity:
    """`spikes` is [sample, step, neuron], inputs first, and then the start spike and zeros."""

    def __init__(self, network: SpikeTrainNetwork, samples: Sequences) -> None:
        check_memory(
            "Calibrating on one sample", _BYTES_PER_VALUE * samples.steps * network.n_total
        )
        self.network = replace(network, carry_over=False)
        self.samples = samples[: max(1, _MOST_VALUES // (samples.steps * network.n_total))]
        self.levels = self.network.run(self.samples)
        self._goals: dict[int, Any] = {}
        self.spikes = np.zeros((*self.samples.shape[:2], network.n_total + 2), np.float32)
        self.spikes[:, 0, -2] = 1
        for neurons, level in zip(network.level_slices, (self.samples, *self.levels), strict=True):
            sample, step, channel, values = level.events()
            self.spikes[sample, step, neurons.start + channel] = values

    def goals(self, index: int) -> Any:
        """[sample, step, neuron] a level's potentials, from 0 after a reset to 1 at threshold."""
        if index not in self._goals:
            model = self.network.nodes[index]
            found = self.network.potentials(self.samples, self.levels, index)
            found -= model.origin
            self._goals[index] = (found / (model.threshold - model.origin)).astype(np.float32)
        return self._goals[index]

    def peaks(self, level: RealLevel, most_spikes: int) -> Floats:
        """[3, neuron] the largest sizes of a step's input, of the current and of the potential.

        Inputs count by their size, since a chip may sum each sign apart.
        """
        parts: Any = level.synapses.parts
        spikes = self.spikes[: max(2, _PEAK_VALUES // self.spikes[0].size)]
        sizes = sum(weighted(replace(p, weights=np.abs(p.weights)), spikes) for p in parts)
        inputs = np.stack([sizes, weighted(level.synapses, spikes) * level.gain.astype("f4")])
        currents, potentials = np.zeros(inputs[:, :, 0].shape), np.zeros(inputs[0, :, 0].shape)
        peaks = np.zeros((3, *potentials.shape))
        # A neuron that subtracts can gain more in a step than its spikes take away.
        taken = most_spikes * level.thresholds if level.reset == "subtract" else np.inf
        for arriving in np.moveaxis(inputs, 2, 0):
            currents = (1 - level.current_decay) * currents + arriving
            potentials = np.maximum(np.minimum(potentials, level.thresholds), potentials - taken)
            potentials *= 1 - level.potential_decay
            potentials += currents[1] + level.bias
            np.maximum(peaks, [arriving[0], currents[0], np.abs(potentials)], out=peaks)
        # A neuron that was quiet here still needs room to fire, and for each of its weights.
        least = level.synapses.largest()
        least = np.array([least, least, np.nan_to_num(level.thresholds, posinf=0)])
        return np.maximum(peaks.max(axis=1), least)


def weighted(synapses: Projection, spikes: Any) -> Any:
    """[sample, step, neuron] the sums of the weights of each step's spikes, without delays."""
    sums = as_kernel(synapses)(spikes.reshape(-1, spikes.shape[2]))
    return sums.astype(np.float32, copy=False).reshape(*spikes.shape[:2], -1)
