"""Rerun the first samples in Brian2, and compare every spike with the native engine's."""

import numpy as np

from affine_snn.values import Floats
from mapper import Deployment
from simulator import Chip, Recording, simulate
from spikeport.progress import progress
from spikeport.validation.report import CrossCheck

DEFAULT_SAMPLES = 4
TOLERANCE_WINDOWS = 1e-4
_STEPS = 1000


def cross_check(deployment: Deployment, rows: Floats, chip: Chip | None) -> CrossCheck:
    """Integer chips must match exactly.

    In continuous time a stamp is off by up to a step a level when inputs share the step of the
    crossing. So a difference is only believed if it outlasts steps ten times as fine.
    """
    if not len(rows):
        return CrossCheck(verdict="skipped")
    native = simulate(deployment, rows, chip=chip)
    if deployment.profile.stepped:
        return _compare(native, rows, chip, deployment.steps, 0.0)
    check = _compare(native, rows, chip, _STEPS, TOLERANCE_WINDOWS)
    if check.verdict == "disagrees":
        check = _compare(
            native, rows, chip, 10 * _STEPS, TOLERANCE_WINDOWS * len(deployment.levels)
        )
    return check


def _compare(
    native: Recording, rows: Floats, chip: Chip | None, steps: int, tolerance: float
) -> CrossCheck:
    deployment = native.deployment
    with progress("Cross-checking in Brian2", len(rows)) as advance:
        other = simulate(deployment, rows, engine="brian2", chip=chip, steps=steps, advance=advance)
    # A spike at the very end of the run may fall on either side of it.
    ours, theirs = (np.minimum(run.chip_times, deployment.duration) for run in (native, other))
    difference = float(np.abs(ours - theirs).max()) / deployment.chip_window
    compared = (ours < deployment.duration) & (theirs < deployment.duration)
    agrees = difference <= tolerance and (native.counts == other.counts)[compared].all()
    return CrossCheck(
        verdict="agrees" if agrees else "disagrees",
        samples=len(rows),
        steps=steps,
        max_difference=difference,
        tolerance=tolerance,
    )
