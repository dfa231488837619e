"""Each layer's scale and threshold on a chip without a clock.

In the model, all weights of a step add up before a neuron decides. On the chip it may fire on a few
positive events before the negative ones arrive. The higher its threshold lies above its weights,
the rarer that is. All later counts then shrink by about one factor, which the host gives back.
The search runs on half of the calibration samples, and must also do better on the other half.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from hardware_profiles.neurons.clockless import ClocklessNeuron
from mapper.fitting.decoder import WORTHWHILE
from mapper.pipeline import ChipLevel
from mapper.spike_trains.division import chip_offset
from mapper.spike_trains.levels import scaled
from mapper.spike_trains.wiring import bundled
from simulator import Population, Trains
from simulator.clockless.engine import Layer, TooManyEventsError, events_of
from snn_base.compiled import in_threads
from snn_base.progress import progress
from snn_base.values import Floats, Ints
from snn_models.spike_trains.network import SpikeTrainNetwork

CALIBRATED = "layer scales and thresholds"  # the name of the pass
_SWEEPS, _SAMPLES_PER_TASK = 2, 8
_MOVES = ((0, 1), (0, -1), (1, 0))  # of a `Setting`
_MOST_HALF_OCTAVES = 4


class Setting(NamedTuple):
    """In half octaves above the importer's. A higher scale clips the largest weights."""

    scale: int = 0
    threshold: int = 0  # over the scale


@dataclass(frozen=True)
class Chain:
    network: SpikeTrainNetwork
    on_chip: range
    neuron: ClocklessNeuron

    def levels(self, settings: list[Setting] | None = None) -> list[ChipLevel]:
        """Without `settings`, as the maker's importer has them."""
        settings = settings or [Setting()] * len(self.on_chip)
        return [self._level(*each) for each in zip(self.on_chip, settings, strict=True)]

    def _level(self, index: int, setting: Setting) -> ChipLevel:
        network, (least, most) = self.network, self.neuron.weight_range
        model = network.nodes[index]
        gains = model.current_gain * model.potential_gain / model.threshold
        synapses = scaled(network.levels[index], gains, network.n_total)
        weights = np.concatenate([part.weights.ravel() for part in synapses.parts])
        filled = max(weights.max(initial=0) / most, weights.min(initial=0) / least) or 1 / most
        raised = 2 ** (setting.threshold / 2)
        scale = min(2 ** (setting.scale / 2) / filled, self.neuron.threshold_max / raised)
        whole = scaled(synapses, np.full(synapses.size, scale), network.n_total, self._rounded)
        offset, parts = chip_offset(network, self.on_chip), list[Any](whole.parts)
        moved = (replace(part, sources=np.maximum(part.sources - offset, -1)) for part in parts)
        thresholds = np.full(whole.size, max(np.rint(scale * raised), 1))
        # The floor keeps its place beside the threshold. A layer has one, so the lowest serves all.
        floor = self.neuron.nearest("floor", np.min(model.floor / model.threshold) * thresholds[:1])
        population = Population(reset=model.reset, floor=floor)
        return ChipLevel(bundled(moved), thresholds, 1.0, population=population)

    def _rounded(self, weights: Floats) -> Floats:
        return np.rint(weights).clip(*self.neuron.weight_range)

    def layer(self, place: int, setting: Setting) -> Layer:
        index, offset = self.on_chip[place], chip_offset(self.network, self.on_chip)
        level, heard = self._level(index, setting), self.network.level_slices[index]
        assert level.population is not None
        heard = slice(heard.start - offset, heard.stop - offset)
        return Layer.of(level.synapses, heard, level.thresholds[0], level.population)


def common_gain(wanted: Floats, found: Floats) -> float:
    """The one positive factor that brings `found` closest."""
    return max(float(np.vdot(wanted, found)), 0) / float(np.vdot(found, found) or 1) or 1.0


class Search:
    """Moves one setting at a time, while the last layer's counts come closer to the `wanted`."""

    def __init__(self, chain: Chain, inputs: Trains, wanted: Floats) -> None:
        self.chain, self.wanted = chain, wanted
        self.inputs = [events_of(inputs, sample) for sample in range(len(inputs))]
        self.settings = [Setting()] * len(chain.on_chip)
        self.layers = [chain.layer(*each) for each in enumerate(self.settings)]
        self.least = self._error(self.layers, self.inputs)

    def best(self) -> list[Setting]:
        with progress("Choosing the thresholds", _SWEEPS * len(self.layers)) as advance:
            for _ in range(_SWEEPS):
                before = self.least
                for place, heard in enumerate(self._heard()):
                    for move in _MOVES:
                        while self._improves(place, move, heard):
                            pass
                    advance(1)
                if self.least == before:
                    break
        return self.settings

    def _heard(self) -> Iterator[list[Ints]]:
        """Each layer's input, from the layers before it as they are by then."""
        yield (events := self.inputs)
        for place in range(len(self.layers) - 1):
            yield (events := list(map(self.layers[place].fired, events)))

    def _improves(self, place: int, move: tuple[int, int], heard: list[Ints]) -> bool:
        tried = Setting(*np.add(self.settings[place], move).tolist())
        if max(map(abs, tried)) > _MOST_HALF_OCTAVES:
            return False
        layer = self.chain.layer(place, tried)
        try:
            error = self._error([layer, *self.layers[place + 1 :]], heard)
        except TooManyEventsError:
            return False
        if better := error < WORTHWHILE * self.least:
            self.least, self.settings[place], self.layers[place] = error, tried, layer
        return better

    def _error(self, layers: list[Layer], heard: list[Ints]) -> float:
        found = np.zeros(self.wanted.shape)

        def count(part: slice) -> None:
            for sample, events in enumerate(heard[part], part.start):
                for layer in layers:
                    events = layer.fired(events)
                found[sample] = np.bincount(events[:, 0], minlength=layers[-1].size)

        in_threads(count, len(heard), _SAMPLES_PER_TASK)
        return float(np.linalg.norm(common_gain(self.wanted, found) * found - self.wanted))
