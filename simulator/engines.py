"""One way in to every engine.

A new engine follows `Engine`, and is named in `ENGINES` and `prepare`. It is prepared once from a
`Program`, and then runs any number of batches. It takes mismatch and noise from the batch's
`Circuits`, so that all engines see the same instance. Test it against an independent reference.
"""

from typing import Protocol

from simulator.chip import Batch
from simulator.clocked.float_engine import FloatEngine
from simulator.clocked.integer_engine import IntegerEngine
from simulator.clocked.stream_engine import StreamEngine
from simulator.clockless.engine import ClocklessEngine
from simulator.clockless.reference import ClocklessReference
from simulator.continuous.event_engine import EventEngine
from simulator.program import Program, SimulationError
from simulator.spikes import Spikes
from simulator.trains import Trains

ENGINES = ("native", "brian2", "brian2-standalone", "brian2-grid")
REFERENCE = "reference"  # what checks the engine of a chip without a clock


class Engine(Protocol):
    """A program, prepared once to run any number of chunks."""

    threaded: bool  # whether several threads may run chunks in it at once

    def run(self, batch: Batch, spikes: Spikes) -> Trains | None:
        """Fill in `spikes`. With `batch.record`, return the trains of all neurons, inputs too."""


def prepare(program: Program, engine: str, steps: int | None = None) -> Engine:
    """`steps` overrides the steps per window that Brian2 takes through continuous time."""
    if program.profile.clockless and engine in ("native", REFERENCE):
        return ClocklessEngine(program) if engine == "native" else ClocklessReference(program)
    check_engine(engine)
    if program.profile.clockless:
        raise SimulationError(
            f"--engine {engine} adds up the events of each step, but {program.profile.name} has no "
            "clock, and takes them one at a time. Leave the flag out; the cross-check then uses a "
            "plain reference in Brian2's place."
        )
    if engine == "native":
        return native_engine(program)
    if program.stream_period and engine == "brian2-standalone":
        raise SimulationError(
            "--engine brian2-standalone cannot read a stream while it runs. Use --engine brian2."
        )
    from simulator.brian import BrianEngine

    stamped, standalone = engine != "brian2-grid", engine == "brian2-standalone"
    return BrianEngine(program, steps or program.steps, stamped, standalone)


def native_engine(program: Program) -> EventEngine | IntegerEngine | FloatEngine | StreamEngine:
    if program.stream_period:
        return StreamEngine(program)
    if program.float_bits:
        return FloatEngine(program)
    return IntegerEngine(program) if program.profile.stepped else EventEngine(program)


def check_engine(engine: str) -> None:
    if engine not in ENGINES:
        raise SimulationError(f"--engine is {engine!r}; it must be one of: {', '.join(ENGINES)}.")
