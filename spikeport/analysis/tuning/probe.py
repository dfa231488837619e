"""One trial at fewer steps, so that a verdict advises `tune` on evidence."""

from dataclasses import replace

import numpy as np

from hardware_profiles import Profile
from mapper import DoesNotFitError, Options
from mapper.calibration import Calibration
from spikeport.analysis.tuning.knobs import energy_knob
from spikeport.analysis.validation.scoring import Scoring, score
from spikeport.data.samples import Samples
from spikeport.results.outcomes import LEAST_CUT
from spikeport.results.records.energy import FewerSteps
from spikeport.results.report import Report
from spikeport.results.verdict import verdict

_LEAST_SAMPLES, _MOST_SAMPLES = 500, 1000  # fewer would not show that a point is lost
_DIVISOR = 4
_LEAST_AGREEMENT = 0.9  # below it, the user needs more steps


def with_fewer_steps(
    report: Report,
    calibration: Calibration,
    profile: Profile,
    options: Options,
    samples: Samples,
    scoring: Scoring,
) -> Report:
    """Only if the user left the steps to the profile. The trial changes none of the figures."""
    knob = energy_knob(calibration.network, profile, options)
    steps = (report.timing.steps or 0) // _DIVISOR
    if knob is None or knob.name != "steps" or steps < knob.ladder[0] or not _promising(report):
        return report
    try:
        deployment = calibration.deploy(profile, replace(options, steps=steps))
    except DoesNotFitError:
        return report
    chosen = np.random.default_rng(scoring.seed).permutation(len(samples))[:_MOST_SAMPLES]
    plainly = replace(
        Scoring(scoring.task, scoring.seed, 1, margins=None, yardsticks=False),
        host=scoring.host,
        rate=scoring.rate,
    )
    tried = score(deployment, samples.subset(np.sort(chosen)), plainly)
    found = FewerSteps(
        steps=steps, samples=tried.samples, agreement=tried.agreement or 0, energy=tried.energy
    )
    report = report.model_copy(update={"fewer_steps": found})
    return report.model_copy(update={"verdict": verdict(report)})


def _promising(report: Report) -> bool:
    """Steps change only the chip's share of the bill, and that at most in proportion."""
    energy = report.energy
    most_saved = (energy.lower_bound_joules or 0) * (1 - 1 / _DIVISOR)
    chip_counts = most_saved > LEAST_CUT * (energy.system_lower_bound_joules or 0)
    faithful = (report.agreement or 0) >= _LEAST_AGREEMENT
    return chip_counts and faithful and report.samples >= _LEAST_SAMPLES
