"""A streamed program in Brian2: one copy of the network, and one run for all samples."""

from collections.abc import Callable
from itertools import count

import numpy as np

from simulator.brian.library import b2, code_target
from simulator.brian.runner import note_inputs
from simulator.brian.stepped import SteppedModel
from simulator.program import Program
from simulator.spikes import Spikes
from snn_base.values import Floats, Ints


class BrianStream:
    """Between two steps it only loads input spikes, and reads and zeroes its own counters."""

    def __init__(self, program: Program, inputs: Floats, advance: Callable[[int], None]) -> None:
        assert program.stream_period
        self.program, self.period, self.advance = program, program.stream_period, advance
        self.model, self.spikes = SteppedModel(program), Spikes.blank(program, len(inputs))
        self.uncleared = np.zeros(len(inputs), np.int64)
        note_inputs(inputs := np.where(inputs < program.span, inputs, np.inf), self.spikes)
        samples, self.sources = np.isfinite(inputs).nonzero()
        steps = inputs[samples, self.sources] + samples * self.period
        order = np.argsort(steps)
        self.steps, self.sources = steps[order], self.sources[order]

    def run(self) -> tuple[Spikes, Ints]:
        """The spikes, and how many neurons were not at rest as each sample's turn began."""
        model, program, samples = self.model, self.program, len(self.uncleared)
        # The neurons are a tick behind the inputs.
        ticks = 1 + (samples - 1) * self.period + int(program.span)
        tick, model.copies = count(), 1
        with model.building(code_target(compiled=False)) as clock:
            synapses = model.build(clock)
            model.compile_busiest(synapses, ticks, samples)
            model.groups[0].due, model.groups[1].opens, model.groups[1].closes = -1, 1, ticks
            host = b2.NetworkOperation(lambda: self._before(next(tick)), clock=clock, when="start")
            model.run(ticks, *synapses, host)
            self._before(ticks)
        return self.spikes, self.uncleared

    def _before(self, tick: int) -> None:
        due = slice(*np.searchsorted(self.steps, [tick, tick + 1]))
        self.model.state(0, "due")[0, self.sources[due]] = tick
        for level, start in enumerate(self.program.stream_starts, start=1):
            turns, steps = divmod(tick - 1 - start, self.period)
            if not steps and 1 <= turns <= len(self.uncleared):
                self._end_turn(level, turns - 1)

    def _end_turn(self, level: int, sample: int) -> None:
        program, spikes, neurons = self.program, self.spikes, self.program.level_slices[level]
        first, fired, overflows, active, u, v = (
            self.model.state(level, name)[0]
            for name in ("first", "fired", "overflows", "active", "u", "v")
        )
        spikes.chip_times[sample, neurons] = np.where(fired, first - sample * self.period, np.inf)
        spikes.counts[sample, neurons] = fired
        spikes.overflows[sample] += overflows[fired > 0].sum()
        spikes.active_updates[sample] += active.sum()
        first[:] = fired[:] = overflows[:] = active[:] = 0
        resets, start = program.reset_offsets, program.stream_starts[level - 1]
        if not (resets and resets[level - 1] == start % self.period):
            rule = self.model.rule
            charged = (np.ceil(v / rule.threshold_unit) != 0) & (v != rule.potential.least)
            self.uncleared[sample + 1 : sample + 2] += (charged | (u != 0)).sum()
        self.advance(int(level == len(program.projections)))
