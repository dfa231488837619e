"""The rule of a chip without a clock, written plainly and apart from its engine, to check that.

Brian2 cannot, since it adds up all the events of a step. Here each spike is followed to the last
layer before the next one starts, where the engine takes one layer after another.
"""

from collections import Counter

import numpy as np

from simulator.chip import Batch
from simulator.program import Program
from simulator.spikes import Spikes
from simulator.trains import Trains
from snn_base.values import Floats


class ClocklessReference:
    threaded = False

    def __init__(self, program: Program) -> None:
        self.program = program
        sources, targets, weights, _ = program.synapses()
        order = np.lexsort((targets, sources))
        order = order[weights[order] != 0]
        ends = np.searchsorted(sources[order], np.arange(1, program.n_total))
        self.targets, self.weights = np.split(targets[order], ends), np.split(weights[order], ends)
        self.to_zero, self.floors = np.zeros(program.n_total, bool), -program.thresholds
        for population, own in zip(program.populations, program.level_slices[1:], strict=True):
            self.to_zero[own] = population.reset == "zero"
            if population.floor is not None:
                self.floors[own] = population.floor

    def run(self, batch: Batch, spikes: Spikes) -> Trains | None:
        inputs, rows = batch.input_trains(), []
        spikes.chip_times[:], spikes.counts[:] = np.inf, 0
        spikes.overflows[:], spikes.active_updates[:] = 0, 0
        for sample in range(len(inputs)):
            potentials, sent = np.zeros(self.program.n_total), Counter[tuple[int, int]]()
            for k in range(inputs.starts[sample], inputs.starts[sample + 1]):
                for _ in range(inputs.counts[k]):
                    self._send(int(inputs.neurons[k]), int(inputs.steps[k]), potentials, sent)
            for (neuron, step), count in sent.items():
                spikes.counts[sample, neuron] += count
                spikes.chip_times[sample, neuron] = min(spikes.chip_times[sample, neuron], step)
                rows.append((sample, neuron, step, count))
            batch.advance(1)
        columns = np.array(rows, np.int64).reshape(-1, 4).T
        return Trains.from_events(spikes.counts.shape, *columns) if batch.record else None

    def _send(self, neuron: int, step: int, v: Floats, sent: Counter[tuple[int, int]]) -> None:
        sent[neuron, step] += 1
        reached = self.targets[neuron]
        thresholds = self.program.thresholds[reached]
        v[reached] = np.maximum(v[reached] + self.weights[neuron], self.floors[reached])
        for fired in reached[v[reached] >= thresholds].tolist():
            v[fired] = 0 if self.to_zero[fired] else v[fired] - self.program.thresholds[fired]
            self._send(fired, step, v, sent)
