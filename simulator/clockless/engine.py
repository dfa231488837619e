"""A chain of layers without a clock, each of which takes its events one at a time, in order.

A layer hears only the one before it, and nothing overtakes. So a whole sample can pass through one
layer before the next begins.
"""

from typing import Any, NamedTuple

import numpy as np

from simulator.chip import Batch
from simulator.populations import Population
from simulator.program import Program, SimulationError
from simulator.spikes import Spikes
from simulator.trains import Trains
from snn_base.compiled import compiled
from snn_base.projections import Projection
from snn_base.values import Ints

MOST_EVENTS = 1 << 25  # of one layer in one sample


class TooManyEventsError(SimulationError):
    """Each event can fire many neurons, so their number can multiply from layer to layer."""


class Layer(NamedTuple):
    """Its synapses by source. Sources and targets count from 0 within their own levels."""

    starts: Ints
    targets: Ints
    weights: Ints
    size: int
    threshold: int
    floor: int
    subtracts: bool

    @staticmethod
    def of(synapses: Projection, heard: slice, threshold: float, population: Population) -> "Layer":
        matrix = synapses.sparse.matrix(heard.stop).tocsc()
        matrix.eliminate_zeros()
        starts, targets = matrix.indptr[heard.start :].astype(np.int64), matrix.indices
        arrays = (starts, targets.astype(np.int32), matrix.data.astype(np.int64))
        floor = -threshold if population.floor is None else population.floor[0]
        return Layer(*arrays, synapses.size, int(threshold), int(floor), population.reset != "zero")

    def fired(self, events: Ints) -> Ints:
        """From one sample's events to the layer's own. Both are int32 rows of (neuron, step)."""
        room = 8 * len(events) + self.size
        while True:
            found = np.empty((room, 2), np.int32)
            if (count := _in_order(self, events, np.zeros(self.size, np.int64), found)) >= 0:
                return found[:count].copy()
            if room >= MOST_EVENTS:
                raise TooManyEventsError(
                    f"A layer of {self.size:,} neurons sends over {MOST_EVENTS:,} events in one "
                    "sample. Train it to fire less, or use shorter samples."
                )
            room = min(4 * room, MOST_EVENTS)


def events_of(trains: Trains, sample: int) -> Ints:
    """In the order in which `trains` holds them, with a row for each single spike."""
    own = slice(*trains.starts[sample : sample + 2])
    if (total := trains.counts[own].sum()) > MOST_EVENTS:
        raise TooManyEventsError(
            f"A sample has {total:,} input events, and a chip without a clock is simulated for up "
            f"to {MOST_EVENTS:,}. Use shorter samples, or choose a clocked chip such as loihi2."
        )
    events = np.column_stack([trains.neurons[own], trains.steps[own]]).astype(np.int32)
    return np.repeat(events, trains.counts[own], axis=0)


class ClocklessEngine:
    threaded = True

    def __init__(self, program: Program) -> None:
        self.program, slices = program, program.level_slices
        levels = zip(program.projections, program.populations, slices, slices[1:], strict=False)
        self.layers = [
            Layer.of(synapses, heard, program.thresholds[own.start], population)
            for synapses, population, heard, own in levels
        ]

    def run(self, batch: Batch, spikes: Spikes) -> Trains | None:
        inputs, total, logs = batch.input_trains(), self.program.n_total, [np.zeros((0, 4), int)]
        spikes.silenced()
        for sample in range(len(inputs)):
            levels = [events_of(inputs, sample)]
            for layer in self.layers:
                levels.append(layer.fired(levels[-1]))
            pairs = zip(levels, self.program.level_slices, strict=True)
            keys = [each[:, 1].astype(np.int64) * total + each[:, 0] + n.start for each, n in pairs]
            places, counts = np.unique(np.concatenate(keys), return_counts=True)
            steps, neurons = np.divmod(places, total)
            spikes.counts[sample] = np.bincount(neurons, counts, total)
            np.minimum.at(spikes.chip_times[sample], neurons, steps.astype(float))
            if batch.record:
                logs.append(np.column_stack([0 * steps + sample, neurons, steps, counts]))
            batch.advance(1)
        return Trains.from_log((len(inputs), total), np.vstack(logs)) if batch.record else None


@compiled
def _in_order(layer: Layer, events: Any, potentials: Ints, found: Any) -> int:
    """Returns the number of rows of `found` that it filled, or −1 if there are too few."""
    starts, targets, weights, size, threshold, floor, subtracts = layer
    count = 0
    for event in range(len(events)):
        if count + size > len(found):
            return -1
        source = events[event, 0]
        # Unsigned indices spare the test for negative ones.
        for k in range(np.uint64(starts[source]), np.uint64(starts[source + 1])):
            target = np.uint32(targets[k])
            potential = max(potentials[target] + weights[k], floor)
            if potential >= threshold:
                potential = potential - threshold if subtracts else 0
                found[count, 0], found[count, 1] = target, events[event, 1]
                count += 1
            potentials[target] = potential
    return count
