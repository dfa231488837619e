"""A network's synapses and delays in chip time."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from hardware_profiles import Neuron
from hardware_profiles.schema import MAX_LATENCY
from mapper.errors import DoesNotFitError, MappingError
from snn_base.projections import Sparse, level_slices
from snn_base.values import Floats, Ints
from snn_models import Network

# The most steps by which a level can report late: the longest latency, and one for its own report.
_MOST_STEPS_PER_LEVEL = MAX_LATENCY + 1


def shared_input_delays(n_inputs: int, levels: Iterable[Sparse]) -> Floats:
    """How late the host can send each input, in place of a delay that all its synapses share."""
    shared = np.full(n_inputs, np.inf)
    for block in levels:
        direct = block.sources < n_inputs
        np.minimum.at(shared, block.sources[direct], block.all_delays[direct])
    return np.where(np.isfinite(shared), shared - shared.min(), 0.0)


class Plan:
    """The chip's graph, with real weights at threshold 1 and delays that the chip has.

    Time is scaled, delays are folded into neighbours, and the rest are built from relay neurons.
    Neuron n should report the spike of the model's neuron `origins[n]`, `lags[n]` late, and the
    chip's own latency adds `transits[n]` to that.
    """

    def __init__(self, network: Network, neuron: Neuron, window: float, steps: int) -> None:
        self.n_inputs, self.neuron = network.n_inputs, neuron
        self.chip_window = neuron.window(steps)
        self.time_scale, self.report_lag = self.chip_window / window, neuron.step / 2
        self.levels: list[Sparse] = []
        self.relays: Ints = np.zeros(0, np.int64)
        self.origins: Ints = np.arange(network.n_inputs)
        late = shared_input_delays(network.n_inputs, network.levels)
        self.lags = (
            np.zeros(network.n_inputs) if neuron.delay_max == math.inf else late * self.time_scale
        )
        self.transits = np.full(network.n_inputs, neuron.input_transit)
        self.on_chip: Ints = np.arange(network.n_total)
        for block, neurons in network.spiking_levels:
            self._add_level(block, neurons)
        self.outputs, self.duration = self.on_chip[network.outputs], self._duration()
        self.level_slices = level_slices(self.n_inputs, self.levels)

    def make_up_for(self, threshold_factors: Floats) -> None:
        """Scale each neuron's weights as its real threshold is scaled."""
        pairs = zip(self.levels, self.level_slices[1:], strict=True)
        self.levels = [
            replace(level, weights=level.weights * threshold_factors[neurons][level.targets])
            for level, neurons in pairs
        ]

    def _add_level(self, block: Sparse, neurons: slice) -> None:
        sources = self.on_chip[block.sources]
        delays = block.all_delays * self.time_scale - (self.lags + self.transits)[sources]
        shared = np.zeros(block.size)
        if self.neuron.delay_max < math.inf:
            # A delay that all of a neuron's inputs share only makes it report early.
            shared = block.per_neuron(np.minimum, delays)
            delays = delays - np.repeat(shared, block.fan_in)
            sources, delays = self._through_relays(sources, self.neuron.rounded(delays))
        weights = block.weights / self.time_scale
        self.on_chip[neurons] = len(self.origins) + np.arange(block.size)
        level = Sparse.from_edges(block.size, block.targets, sources, weights, delays)
        self._append(level, np.arange(neurons.start, neurons.stop), self.report_lag - shared)

    def _through_relays(self, sources: Ints, delays: Floats) -> tuple[Ints, Floats]:
        """Reroute delays that are too long: a neuron with one input of weight w waits 1/w."""
        classes, waits, least = self.neuron.relayed(delays, self.chip_window)
        long = classes > 0
        if long.any():
            pairs, relay = np.unique([sources[long], classes[long]], axis=1, return_inverse=True)
            sources = sources.copy()
            sources[long] = len(self.origins) + relay
            mean_waits = np.bincount(relay, waits[long]) / np.bincount(relay)
            mean_waits = np.maximum(mean_waits - self.neuron.transit, least)
            self._add_relays(pairs[0].astype(np.int64), mean_waits)
        return sources, delays - waits

    def _add_relays(self, feeds: Ints, waits: Floats) -> None:
        self.relays = np.append(self.relays, len(self.origins) + np.arange(len(feeds)))
        level = Sparse(np.arange(len(feeds) + 1), feeds, 1 / (waits - self.report_lag))
        self._append(level, self.origins[feeds], (self.lags + self.transits)[feeds] + waits)

    def _append(self, level: Sparse, origins: Ints, lags: Floats) -> None:
        self.levels.append(level)
        self.origins = np.concatenate([self.origins, origins])
        self.lags = np.concatenate([self.lags, lags])
        self.transits = np.concatenate([self.transits, np.full(level.size, self.neuron.transit)])

    def _duration(self) -> float:
        latest = float(self.lags[self.on_chip[self.n_inputs :]].max())
        # A folded delay longer than the window belongs to a neuron that cannot matter in it.
        latest = min(
            latest, self.chip_window + _MOST_STEPS_PER_LEVEL * len(self.levels) * self.neuron.step
        )
        duration = self.chip_window + latest + self.report_lag
        if duration <= 0:
            raise MappingError(
                "The window is shorter than the network's delays, so no output can fire in it. "
                "Give a longer --window, or leave it to the calibration data."
            )
        if duration > self.neuron.longest_run:
            raise DoesNotFitError(
                f"A sample runs for {duration:g} s, but {self.neuron.profile.name} keeps a neuron "
                f"from firing again for {self.neuron.longest_run:g} s. Shorten continuous.window."
            )
        return float(self.neuron.rounded(duration, math.ceil))
