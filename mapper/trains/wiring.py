"""Where a spike-train network lies on a chip, and how late each level runs there.

In the model, a forward synapse takes no time, and one that closes a cycle takes a step. On a chip
every hop takes time, so each level runs some steps late, and delays hold back the spikes that
would then come early.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from hardware_profiles.schema import Stepped
from mapper.trains.coding import chip_offset
from snn_base.convolution import Bundle, Convolution
from snn_base.projections import Part, Projection, Sparse
from snn_base.values import Floats
from snn_models.trains.network import SpikeTrainNetwork


class Wiring:
    """Its arrays are over the model's neurons, the inputs first."""

    def __init__(self, network: SpikeTrainNetwork, on_chip: range, rule: Stepped) -> None:
        self.network, self.on_chip, self.rule = network, on_chip, rule
        self.offset, slices = chip_offset(network, on_chip), network.level_slices
        self.lags, self.hops = np.zeros(network.n_total), np.full(network.n_total, rule.latency)
        self.hops[: slices[on_chip.start].stop] = rule.input_latency
        for index in on_chip:
            neurons = slices[index + 1]
            for sources, delays in map(_listed, network.levels[index].parts):
                arrivals = (self.lags[sources] + self.hops[sources] - delays)[
                    sources < neurons.start
                ]
                self.lags[neurons] = arrivals.max(initial=self.lags[neurons.start])

    @property
    def chip_lags(self) -> Floats:
        return self.lags[self.offset : self.network.level_slices[self.on_chip.stop].stop]

    def _exact_delays(self, index: int, part: Part) -> Floats:
        """The chip's delays that would keep the model's timing. They can be negative."""
        (sources, delays), first = _listed(part), self.network.level_slices[index + 1].start
        return self.lags[first] + delays + (sources >= first) - (self.lags + self.hops)[sources]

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

        if any(delays(part).any() for part in synapses.parts):  # a shared kernel has no delays
            listed = synapses.sparse
            return replace(listed, sources=listed.sources - self.offset, delays=delays(listed))
        parts: Any = synapses.parts
        return bundled(
            replace(part, sources=np.maximum(part.sources - self.offset, -1))
            if isinstance(part, Convolution)
            else Sparse(part.starts, part.sources - self.offset, part.weights)
            for part in parts
        )


def bundled(parts: Any) -> Projection:
    first, *others = parts
    return Bundle((first, *others)) if others else first


def _listed(part: Part) -> tuple[Any, Any]:
    """Sources and their delays in the model."""
    if isinstance(part, Sparse):
        return part.sources, part.all_delays
    return np.unique(part.sources[part.sources >= 0]), 0.0
