"""Every profile in Brian2, with real `NeuronGroup`s and `Synapses`."""

from dataclasses import dataclass

import numpy as np

from simulator.brian.continuous import ContinuousModel
from simulator.brian.runner import Model, copies_for, run_in_slots
from simulator.brian.standalone import run_standalone
from simulator.brian.stepped import SteppedModel, TrainsModel
from simulator.brian.stream import BrianStream
from simulator.chip import Batch, jitter_spreads
from simulator.program import Program
from simulator.spikes import Spikes
from simulator.trains import Trains


@dataclass
class BrianEngine:
    """Without `stamped`, a continuous chip's spikes stay on the grid, as in plain Brian2."""

    program: Program
    steps: int
    stamped: bool
    standalone: bool = False
    threaded = False

    def run(self, batch: Batch, spikes: Spikes) -> Trains | None:
        if self.program.stream_period:
            spikes.fill(
                BrianStream(self.program, batch.first_spike_times(), batch.advance).run()[0]
            )
            return None
        size = count = len(batch.inputs)
        jitters = batch.circuits.chip and jitter_spreads(self.program).any()
        recorded = [Trains.from_times(np.zeros((0, self.program.n_total)))]
        if jitters or batch.record or not batch.single_spikes:
            # Jitter and input trains are built into the network, so each copy serves only once.
            size = copies_for(self.program, count)
        for start in range(0, count, size):
            part = slice(start, start + size)
            some = batch._replace(inputs=batch.inputs[part], first_trial=batch.first_trial + start)
            run = run_standalone if self.standalone else run_in_slots
            model = self.model(some)
            if isinstance(model, TrainsModel):
                silence = np.full((len(some.inputs), self.program.n_inputs), np.inf)
                run(model, silence, spikes.of_samples(part), batch.advance)
                recorded += model.recorded
            else:
                run(model, some.input_times(), spikes.of_samples(part), batch.advance)
        return Trains.concatenate(recorded) if batch.record else None

    def model(self, batch: Batch) -> Model:
        if self.program.profile.stepped:
            plain = batch.single_spikes and not batch.record
            return SteppedModel(self.program) if plain else TrainsModel(batch)
        batch.input_times()  # this refuses trains and cycles
        return ContinuousModel(batch, self.steps, self.stamped)
