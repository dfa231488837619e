"""Rerun the first samples in Brian2, and compare every spike with the native engine's.

Brian2 has a clock, so for a chip without one a plain reference takes its place.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib import import_module

import numpy as np

from hardware_profiles import Profile
from mapper import Deployment, Recording, Runner
from simulator import Chip, Program
from simulator.engines import REFERENCE
from snn_base.background import meanwhile
from snn_base.compiled import thread_count
from snn_base.progress import progress
from snn_base.values import Floats
from spikeport.results.records.checks import CrossCheck

DEFAULT_SAMPLES = 4
DEFAULT_STEPS = 5000  # of a longer recording, only these first ones are rerun
# Beyond this many synapses, or neurons × steps, even a few samples take Brian2 many minutes.
_MOST_SYNAPSES, _MOST_UPDATES = 20_000_000, 100_000_000
TOLERANCE_WINDOWS = 1e-4
_STEPS = 1000
_Advance = Callable[[int], None]


def loading_brian2(profile: Profile, needed: bool) -> AbstractContextManager[object]:
    """Its import takes one core for half a second, so it can start while the model is mapped."""
    if not needed or profile.clockless or thread_count() == 1:
        return nullcontext()
    return meanwhile(lambda _: import_module("simulator.brian"))  # a failure shows on first use


def default_samples(program: Program) -> int:
    steps = program.latency / (program.neuron.step or program.clock.window / _STEPS)
    quick = program.fan_out.sum() <= _MOST_SYNAPSES and program.n_total * steps <= _MOST_UPDATES
    return DEFAULT_SAMPLES if quick else 0


@contextmanager
def cross_checking(
    deployment: Deployment, rows: Floats, chip: Chip | None, at_once: bool
) -> Iterator[Callable[[], CrossCheck]]:
    """Yields a function that gives the result. Brian2 uses one core, and none while it compiles,
    so `at_once` starts it beside the caller's work."""
    title = f"Cross-checking in {_name(deployment)}"

    def in_turn() -> CrossCheck:
        with progress(title, len(rows)) as advance:
            return _checked(deployment, rows, chip, advance)

    if not len(rows):
        yield lambda: CrossCheck(verdict="skipped")
    elif not at_once:
        yield in_turn
    else:
        with meanwhile(lambda poll: _checked(deployment, rows, chip, lambda _: poll())) as future:
            yield progress(title)(future.result)


def _name(deployment: Deployment) -> str:
    return "a plain event-by-event reference" if deployment.profile.clockless else "Brian2"


def _checked(
    deployment: Deployment, rows: Floats, chip: Chip | None, advance: _Advance
) -> CrossCheck:
    """Integer chips must match exactly.

    In continuous time a stamp is off by up to a step a level when inputs share the step of the
    crossing. So a difference is only believed if it outlasts steps ten times as fine.
    """
    native = Runner(deployment).run(rows, chip)
    if deployment.program.neuron.step:
        return _compare(native, rows, chip, deployment.program.steps, 0.0, advance)
    check = _compare(native, rows, chip, _STEPS, TOLERANCE_WINDOWS, advance)
    if check.verdict == "disagrees":
        tolerance = TOLERANCE_WINDOWS * len(deployment.levels)
        advance(-len(rows))
        check = _compare(native, rows, chip, 10 * _STEPS, tolerance, advance)
    return check


def _compare(
    native: Recording,
    rows: Floats,
    chip: Chip | None,
    steps: int,
    tolerance: float,
    advance: _Advance,
) -> CrossCheck:
    clock, end = native.deployment.program.clock, native.deployment.program.span
    engine = REFERENCE if native.deployment.profile.clockless else "brian2"
    other = Runner(native.deployment, engine, steps).run(rows, chip, advance=advance)
    # A spike at the very end of the run may fall on either side of it.
    ours, theirs = (np.minimum(run.chip_times, end) for run in (native, other))
    difference = float(np.abs(ours - theirs).max()) / clock.window
    compared = (ours < end) & (theirs < end)
    agrees = difference <= tolerance and (native.counts == other.counts)[compared].all()
    agrees = agrees and native.trains == other.trains
    if native.uncleared is not None and other.uncleared is not None:
        agrees = agrees and np.array_equal(native.uncleared, other.uncleared)
    return CrossCheck(
        verdict="agrees" if agrees else "disagrees",
        against=_name(native.deployment),
        samples=len(rows),
        steps=steps,
        max_difference=difference,
        tolerance=tolerance,
    )
