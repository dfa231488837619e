"""Map and score one setting after another."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from hardware_profiles import Profile
from mapper import Deployment, DoesNotFitError, Options
from mapper.fitting.factors import Factors
from mapper.options import flag
from snn_base.progress import progress
from snn_models.model import Model
from spikeport.analysis.explain.measuring import explain
from spikeport.analysis.tuning.knobs import CORES, Knob, best, search
from spikeport.analysis.validation.scoring import Remembered, Scoring, score
from spikeport.analysis.validation.verdict import Tolerances
from spikeport.data.samples import Samples
from spikeport.data.tasks import calibrated
from spikeport.errors import InputError
from spikeport.parallel import in_order
from spikeport.results.records.budget import Budget
from spikeport.results.tuning import Trial

_MOST_JUDGED = 20_000
_LEAST_SAMPLES = 30
_USUAL_TRIALS = 8
_STREAMED_RUNGS = 2


class Tuner:
    """A third of the calibration samples is kept from the mapper, to judge its work."""

    def __init__(
        self,
        network: Model,
        options: Options,
        samples: Samples,
        scoring: Scoring,
        goal: Tolerances,
        margin: float,
    ) -> None:
        self.goal, self.margin, self.target = goal, margin, goal.tightened(margin)
        if len(samples) < _LEAST_SAMPLES:
            raise InputError(
                f"{samples.name} has {len(samples)} sample(s); tune needs {_LEAST_SAMPLES} to "
                "calibrate on. Give more with --calibration."
            )
        order = np.random.default_rng(options.seed).permutation(len(samples))
        judged, fitted = np.split(order, [min(len(samples) // 3, _MOST_JUDGED)])
        self.calibration = calibrated(
            network, samples.subset(np.sort(fitted)), options, scoring.task
        )
        self.calibration.memory.factors = Factors()
        self.baseline_macs = (scoring.baseline or network).macs
        self.scoring = replace(
            scoring, margins=None, cross_check=0, baseline=None, executor=None, yardsticks=False
        )
        self.judged = replace(samples.subset(np.sort(judged)), y=None)
        self.scoring = replace(self.scoring, remembered=Remembered(network, self.judged))

    def trial(
        self, profile: Profile, options: Options, knob: Knob, value: float
    ) -> tuple[Trial, Deployment | None]:
        setting: dict[str, Any] = {"setting": knob.name, "value": value, "stream": options.stream}
        change: dict[str, Any] = {knob.name: value}
        try:
            deployment = self.calibration.deploy(profile, replace(options, **change))
        except DoesNotFitError as error:
            return Trial(**setting, meets=False, miss=None, reason=str(error)), None
        report = score(deployment, self.judged, self.scoring)
        figures = {
            name: report[name] for name in ("agreement", "deviation", "output_error", "energy")
        }
        meets, miss = not list(self.target.broken(report)), self.target.miss(report)
        if knob.name == CORES.name and meets and report.timing.keeps_up is False:
            # Cores change no spike, so all that they can gain is the user's rate.
            most = report.timing.samples_per_second or 1 / (report.timing.run_seconds or np.inf)
            setting["reason"] = f"it takes at most {most:.4g} samples a second, less than --rate"
            meets, miss = False, (self.scoring.rate or 0) / most
        return Trial(**setting, **figures, meets=meets, miss=miss), deployment

    def suited(self, knob: Knob, profile: Profile, options: Options) -> Knob:
        """The ladder of cores starts at the fewest, which only a mapping can tell."""
        if knob.name != CORES.name:
            return knob
        fewest = self.calibration.deploy(profile, options).program.n_cores
        return replace(knob, ladder=tuple(fewest * factor for factor in knob.ladder))

    def budget(self, deployment: Deployment) -> Budget:
        report = score(deployment, self.judged, self.scoring)
        return explain(deployment, self.calibration, self.judged, self.scoring, report)


def cheapest(
    tuner: Tuner, profile: Profile, knob: Knob, options: Options, executor: Executor | None
) -> tuple[list[Trial], Deployment]:
    """The trials, and the deployment of the best. It streams if that is possible and cheaper."""
    trials, deployment = _along(tuner, profile, knob, options, executor)
    found = best(trials)
    if options.stream or not found.meets or tuner.calibration.why_not_streamed(profile):
        return trials, deployment
    # Streaming is hardly ever more faithful, so its search starts at the setting that was found.
    first = setting_of(deployment, knob, options)[knob.name]
    higher = [value for value in knob.ladder if value > first]
    near = replace(knob, ladder=(first, *higher[:_STREAMED_RUNGS]))
    try:
        more, streamed = _along(tuner, profile, near, replace(options, stream=True), executor)
    except DoesNotFitError:
        return trials, deployment
    costs = zip(_costs(best(more), streamed), _costs(found, deployment), strict=True)
    cheaper = next((ours < theirs for ours, theirs in costs if ours and theirs), False)
    return trials + more, streamed if cheaper and best(more).meets else deployment


def _costs(trial: Trial, deployment: Deployment) -> tuple[float | None, ...]:
    """The most telling first. Where no energy is known, the time per sample stands in for it."""
    energy = trial.energy
    return energy.at_rate_lower_bound_joules, energy.lower_bound_joules, deployment.program.period


def setting_of(deployment: Deployment, knob: Knob, given: Options) -> dict[str, Any]:
    """The options that the search has chosen."""
    options = deployment.known_source.options
    streams = {"stream": True} if options.stream and not given.stream else {}
    return {knob.name: getattr(options, knob.name)} | streams


def _along(
    tuner: Tuner, profile: Profile, knob: Knob, options: Options, executor: Executor | None
) -> tuple[list[Trial], Deployment]:
    deployments: dict[float, Deployment | None] = {}
    with progress(f"Tuning {flag(knob.name)}", _USUAL_TRIALS) as advance:

        def attempt(values: Sequence[float]) -> Iterator[Trial]:
            tasks = (partial(tuner.trial, profile, options, knob, value) for value in values)
            for trial, deployment in in_order(tasks, executor):
                deployments[trial.value] = deployment
                advance(len(deployments) < _USUAL_TRIALS)
                yield trial

        trials = search(knob, attempt)
    if (deployment := deployments[best(trials).value]) is None:
        raise DoesNotFitError(trials[-1].reason)
    return trials, deployment
