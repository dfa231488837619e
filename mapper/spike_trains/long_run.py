"""One long recording through the host and the chip, a piece at a time.

Every loop keeps its state between the pieces, so the spikes are those of one uncut run.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mapper.deployment.coding import Differences
from mapper.deployment.running import Recording, Runner
from mapper.spike_trains.coding import TrainsCoding, displacement
from simulator import Chip, Spikes, Trains
from simulator.chip import Batch, Circuits
from snn_base.carry import Carry, pieces
from snn_base.sequences import Sequences
from snn_base.values import Floats, Ints
from snn_models.spike_trains.network import Resumed


class Piece(NamedTuple):
    """The `trains` count their steps from its first, and go on until the latest level is done."""

    rows: Sequences
    trains: Trains
    lengths: Ints
    steps: Ints  # the chip's that are its own: the last piece also has the lag
    active_updates: Floats  # in those steps


def runs_in_pieces(runner: Runner, rows: Any) -> bool:
    coding, program = runner.deployment.coding, runner.deployment.program
    if not coding.in_pieces(rows):
        return False
    own_loop = runner.engine_name == "native" and not program.profile.clockless
    return own_loop and program.latency - coding.window < pieces(rows.steps)[0][1]


def resumed(coding: Any) -> TrainsCoding:
    return replace(coding, network=Resumed(coding.network))


class LongRun:
    """Go through its pieces once, and then take the `recording`."""

    def __init__(self, runner: Runner, rows: Any, chip: Chip | None) -> None:
        self.engine, self.deployment, self.rows = runner.engine, runner.deployment, rows
        program, self.coding = runner.deployment.program, resumed(runner.deployment.coding)
        self.circuits, self.carry = Circuits(program, chip), Carry()
        self.spikes = Spikes(*Spikes.blank(program, 1).silenced())
        self.read = np.empty((1, rows.steps, self.coding.n_read))
        self.last_steps = np.full(program.n_total, -1)

    def __iter__(self) -> Iterator[Piece]:
        """The chip runs ahead of the piece by its latest level's lag."""
        program, events = self.deployment.program, np.zeros((3, 0), np.int64)
        lag = int(program.latency) - self.rows.steps
        for start, stop in pieces(self.rows.steps):
            began, before = self.carry.step, self.spikes.active_updates.copy()
            fired = self._run_until(stop + lag)
            own = np.array([stop - start + lag * (stop == self.rows.steps)])
            active = (self.spikes.active_updates - before) * own / (stop + lag - began)
            neurons, steps, counts = events = np.hstack([events[:, events[1] >= start], fired])
            trains = Trains(
                program.n_total, np.array([0, len(steps)]), neurons, steps - start, counts
            )
            rows = self.rows.between(start, stop)
            piece = Piece(rows, trains, np.array([stop - start]), own, active)
            self.read[:, start:stop] = self.coding.read(piece)
            yield piece

    def _run_until(self, stop: int) -> Ints:
        """Returns the neuron, the step and the count of each event."""
        program, start, total = self.deployment.program, self.carry.step, self.spikes
        inputs = self.coding.encode(self.rows.between(start, min(stop, self.rows.steps)))[1]
        if start:  # references fire in the recording's first step alone
            own = inputs.neurons < program.n_inputs - self.coding.references
            columns = (each[own] for each in (inputs.neurons, inputs.steps, inputs.counts))
            inputs = Trains(inputs.n_neurons, np.array([0, own.sum()]), *columns)
        spared = int(program.latency) - (stop - start)
        batch = Batch(inputs, self.circuits, record=True, steps_spared=spared, carry=self.carry)
        trains = self.engine.run(batch, found := Spikes.blank(program, 1))
        assert trains is not None
        np.minimum(total.chip_times, found.chip_times + start, out=total.chip_times)
        for name in ("counts", "overflows", "active_updates"):
            getattr(total, name)[:] += getattr(found, name)
        self.last_steps[trains.neurons] = start + trains.steps
        return np.array([trains.neurons, start + trains.steps, trains.counts])

    def recording(self) -> Recording:
        """Its trains hold only each neuron's last spike."""
        fired, shape = np.flatnonzero(self.last_steps >= 0), (1, len(self.last_steps))
        trains = Trains.from_events(shape, 0, fired, self.last_steps[fired])
        found = Recording(
            deployment=self.deployment, shift=np.zeros(1), trains=trains, **vars(self.spikes)
        )
        vars(found)["decoder_inputs"] = self.read
        return found


class LongDifferences:
    """Adds the `Differences` of the pieces up to those of the recording."""

    def __init__(self, coding: Any, neurons: int) -> None:
        self.coding, self.steps = resumed(coding), 0
        self.first: Differences | None = None
        self.wanted, self.found, self.moved, self.late, self.last = np.zeros((5, 1, neurons))

    def add(self, analytic: Any, piece: Piece) -> None:
        own = self.coding.compare(analytic, piece, np.zeros(0, np.int64))
        self.first, steps = self.first or own, piece.rows.steps
        # Spikes that one side is ahead by keep moving until the other side has caught up.
        ahead = Sequences.from_dense((self.wanted - self.found)[None]).lasting(steps)
        wanted = Sequences(own.analytic.matrix + ahead.matrix, steps)
        self.moved += np.abs(displacement(wanted, own.deployed))
        self.late += np.arange(steps, 0, -1) @ (wanted.matrix - own.deployed.matrix)
        self.last = np.where(own.needed > 0, self.steps + own.needed * steps, self.last)
        self.wanted += own.analytic.totals()
        self.found += own.deployed.totals()
        self.steps += steps

    def result(self) -> Differences:
        """The spikes for the figures are those of the first piece."""
        assert self.first is not None
        with np.errstate(invalid="ignore"):
            errors: Floats = np.copysign(self.moved, self.late) / np.maximum(
                self.wanted, self.found
            )
        return self.first._replace(
            needed=self.last / self.steps,
            errors=errors / self.steps,
            silent=(self.found == 0) & (self.wanted > 0),
            analytic_counts=self.wanted,
            unpooled=None,
        )
