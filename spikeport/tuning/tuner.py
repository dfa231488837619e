"""Map and score one setting after another."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from affine_snn import Network
from hardware_profiles import Profile
from mapper import Deployment, DoesNotFitError, Options
from spikeport.budget.measuring import explain
from spikeport.errors import InputError
from spikeport.files.samples import Samples
from spikeport.parallel import in_order
from spikeport.progress import progress
from spikeport.tuning.knobs import Knob
from spikeport.tuning.result import Trial
from spikeport.tuning.search import best, search
from spikeport.validation.calibration import Calibration
from spikeport.validation.report import Budget
from spikeport.validation.scoring import Scoring, score
from spikeport.validation.verdict import Tolerances

_MOST_JUDGED = 20_000
_LEAST_SAMPLES = 30
_USUAL_TRIALS = 8


@dataclass(frozen=True)
class Bench:
    """All that a trial needs."""

    calibration: Calibration
    judged: Samples
    profile: Profile
    scoring: Scoring
    target: Tolerances

    @classmethod
    def of(
        cls,
        network: Network,
        samples: Samples,
        profile: Profile,
        options: Options,
        scoring: Scoring,
        target: Tolerances,
    ) -> "Bench":
        """A third of the calibration samples is kept from the mapper, to judge its work."""
        if len(samples) < _LEAST_SAMPLES:
            raise InputError(
                f"{samples.name} has {len(samples)} sample(s); tune needs {_LEAST_SAMPLES} to "
                "calibrate on. Give more with --calibration."
            )
        order = np.random.default_rng(options.seed).permutation(len(samples))
        judged, fitted = np.split(order, [min(len(samples) // 3, _MOST_JUDGED)])
        calibration = Calibration(network, samples.subset(np.sort(fitted)), options)
        judging = replace(scoring, margins=None, cross_check=0, executor=None)
        unlabelled = replace(samples.subset(np.sort(judged)), y=None)
        return cls(calibration, unlabelled, profile, judging, target)

    def trial(self, options: Options, knob: Knob, value: float) -> tuple[Trial, Deployment | None]:
        setting: dict[str, Any] = {"setting": knob.name, "value": value}
        change: dict[str, Any] = {knob.name: value}
        try:
            deployment = self.calibration.deploy(self.profile, replace(options, **change))
        except DoesNotFitError as error:
            return Trial(**setting, meets=False, miss=None, reason=str(error)), None
        report = score(deployment, self.judged, self.scoring)
        figures = {
            name: report[name] for name in ("agreement", "deviation", "output_error", "energy")
        }
        meets, miss = not list(self.target.broken(report)), self.target.miss(report)
        return Trial(**setting, **figures, meets=meets, miss=miss), deployment

    def budget(self, deployment: Deployment) -> Budget:
        report = score(deployment, self.judged, self.scoring)
        return explain(deployment, self.calibration, self.judged, self.scoring, report)


def cheapest(
    bench: Bench, knob: Knob, options: Options, executor: Executor | None
) -> tuple[list[Trial], Deployment]:
    """The trials, and the deployment of the best."""
    deployments: dict[float, Deployment | None] = {}
    with progress(f"Tuning {knob.flag}", _USUAL_TRIALS) as advance:

        def attempt(values: Sequence[float]) -> Iterator[Trial]:
            tasks = (partial(bench.trial, options, knob, value) for value in values)
            for trial, deployment in in_order(tasks, executor):
                deployments[trial.value] = deployment
                advance(len(deployments) < _USUAL_TRIALS)
                yield trial

        trials = search(knob, attempt)
    if (deployment := deployments[best(trials).value]) is None:
        raise DoesNotFitError(trials[-1].reason)
    return trials, deployment
