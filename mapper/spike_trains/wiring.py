"""Where a spike-train network lies on a chip, and how late each level runs there.

In the model, a forward synapse takes no time, and one that closes a cycle takes a step. On a chip
every hop takes time, so each level runs some steps late, and delays hold back the spikes that
would then come early.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from hardware_profiles.schema import Stepped
from mapper.spike_trains.division import chip_offset
from snn_base.convolution import Bundle, Convolution
from snn_base.projections import Part, Projection, Sparse
from snn_base.values import Floats
from snn_models.spike_trains.network import SpikeTrainNetwork


class ChipWiring:
    """Its arrays are over the model's neurons, the inputs first, and then the start spike.

    With `references`, the host sends that spike in step 0, from one more input neuron.
    """

    def __init__(
        self, network: SpikeTrainNetwork, on_chip: range, rule: Stepped, references: int = 0
    ) -> None:
        self.network, self.on_chip, self.rule = network, on_chip, rule
        self.offset, slices = chip_offset(network, on_chip), network.level_slices
        self.references, self.first = references, slices[on_chip.start].stop
        neurons = np.arange(network.n_total + 1)
        self.lags = np.zeros(len(neurons))
        self.hops = np.where(neurons < self.first, rule.input_latency, rule.latency)
        # On the chip. Index −1 is a kernel's padding.
        self.numbers = np.append(neurons - self.offset + references * (neurons >= self.first), -1)
        self.numbers[network.n_total] = self.first - self.offset
        for index in on_chip:
            own = slices[index + 1]
            for sources, delays in map(_listed, network.levels[index].parts):
                arrivals = (self.lags + self.hops)[sources] - delays
                self.lags[own] = arrivals[sources < own.start].max(initial=self.lags[own.start])

    @property
    def chip_lags(self) -> Floats:
        spiking = self.lags[self.first : self.network.level_slices[self.on_chip.stop].stop]
        return np.pad(spiking, (self.first - self.offset + self.references, 0))

    def _exact_delays(self, index: int, part: Part) -> Floats:
        """The chip's delays that would keep the model's timing. They can be negative."""
        (sources, delays), own = _listed(part), self.network.level_slices[index + 1].start
        exact = self.lags[own] + delays + (sources >= own) - (self.lags + self.hops)[sources]
        return exact * (sources < self.network.n_total)

    def timing_errors(self, index: int, part: Part) -> Floats:
        """The steps by which each synapse's spikes come late, or if negative early."""
        delays = self._exact_delays(index, part)
        return delays.clip(0, self.rule.delay_max) - delays

    def missed_steps(self, index: int) -> tuple[int, int]:
        """The most steps by which a spike reaches this level too late, and too early."""
        parts = self.network.levels[index].parts
        errors = np.concatenate([[0], *(self.timing_errors(index, part) for part in parts)])
        return int(errors.max()), int(-errors.min())

    def on_the_chip(self, index: int, synapses: Projection) -> Projection:
        """A level's `synapses`, with the chip's delays and its numbers for their sources."""

        def delays(part: Part) -> Floats:
            return self._exact_delays(index, part).clip(0, self.rule.delay_max)

        def moved(part: Any) -> Part:
            sources = self.numbers[part.sources]
            if isinstance(part, Convolution):
                return replace(part, sources=sources)
            return Sparse.from_edges(part.size, part.targets, sources, part.weights, delays(part))

        if any(delays(part).any() for part in synapses.parts):  # a shared kernel has no delays
            return moved(synapses.sparse)
        return bundled(map(moved, synapses.parts))


def bundled(parts: Any) -> Projection:
    first, *others = parts
    return Bundle((first, *others)) if others else first


def _listed(part: Part) -> tuple[Any, Any]:
    """Sources and their delays in the model."""
    if isinstance(part, Sparse):
        return part.sources, part.all_delays
    return np.unique(part.sources[part.sources >= 0]), 0.0
