"""Rerun the first samples in Brian2, and compare every spike with the native engine's.

Brian2 has a clock, so for a chip without one a plain reference takes its place.
"""

import numpy as np

from mapper import Deployment, Recording, Runner
from simulator import Chip, Program
from simulator.engines import REFERENCE
from snn_base.progress import progress
from snn_base.values import Floats
from spikeport.results.records.checks import CrossCheck

DEFAULT_SAMPLES = 4
DEFAULT_STEPS = 5000  # of a longer recording, only these first ones are rerun
# Beyond this many synapses, or neurons × steps, even a few samples take Brian2 many minutes.
_MOST_SYNAPSES, _MOST_UPDATES = 20_000_000, 100_000_000
TOLERANCE_WINDOWS = 1e-4
_STEPS = 1000


def default_samples(program: Program) -> int:
    steps = program.latency / (program.neuron.step or program.clock.window / _STEPS)
    quick = program.fan_out.sum() <= _MOST_SYNAPSES and program.n_total * steps <= _MOST_UPDATES
    return DEFAULT_SAMPLES if quick else 0


def cross_check(deployment: Deployment, rows: Floats, chip: Chip | None) -> CrossCheck:
    """Integer chips must match exactly.

    In continuous time a stamp is off by up to a step a level when inputs share the step of the
    crossing. So a difference is only believed if it outlasts steps ten times as fine.
    """
    if not len(rows):
        return CrossCheck(verdict="skipped")
    native = Runner(deployment).run(rows, chip)
    if deployment.program.neuron.step:
        return _compare(native, rows, chip, deployment.program.steps, 0.0)
    check = _compare(native, rows, chip, _STEPS, TOLERANCE_WINDOWS)
    if check.verdict == "disagrees":
        check = _compare(
            native, rows, chip, 10 * _STEPS, TOLERANCE_WINDOWS * len(deployment.levels)
        )
    return check


def _compare(
    native: Recording, rows: Floats, chip: Chip | None, steps: int, tolerance: float
) -> CrossCheck:
    clock, end = native.deployment.program.clock, native.deployment.program.span
    engine = REFERENCE if native.deployment.profile.clockless else "brian2"
    name = "a plain event-by-event reference" if engine == REFERENCE else "Brian2"
    with progress(f"Cross-checking in {name}", len(rows)) as advance:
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
        against=name,
        samples=len(rows),
        steps=steps,
        max_difference=difference,
        tolerance=tolerance,
    )
