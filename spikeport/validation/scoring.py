"""Run samples through the model and the deployment, a chunk at a time, and write the report."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np

from affine_snn.affine import clipped
from affine_snn.values import Floats
from mapper import Deployment
from simulator import Chip, Recording, simulate, traces
from spikeport.files.samples import Samples, sample_hashes
from spikeport.progress import progress
from spikeport.validation.answers import Answers
from spikeport.validation.calibration import chunk_size, for_chip
from spikeport.validation.cautions import InputSurvey, cautions
from spikeport.validation.costs import cost_fields
from spikeport.validation.cross_check import cross_check
from spikeport.validation.deviation import Deviations
from spikeport.validation.events import Activity
from spikeport.validation.expectation import Expected
from spikeport.validation.report import Example, Report, Task

_TRACES = 5


@dataclass(frozen=True, kw_only=True)
class Scoring:
    """How to score."""

    task: Task
    engine: str = "native"
    seed: int = 0
    chips: int = 1
    cross_check: int = 0
    notes: tuple[str, ...] = ()  # warnings from before the run
    save_spikes: bool = False
    expected: Expected | None = None
    per_chip_rows: Floats | None = None  # calibration samples, to fit a decoder to each instance


def score(deployment: Deployment, samples: Samples, scoring: Scoring) -> Report:
    run = _Run(deployment, samples, scoring)
    with progress("Simulating", len(samples) * len(run.chips)) as advance:
        for part, rows in samples.chunks(chunk_size(run.network, deployment.n_total)):
            run.add(part, rows, advance)
    report = run.report()
    warnings = scoring.notes + cautions(report, deployment, run.survey)
    return report.model_copy(update={"warnings": warnings})


class _Run:
    def __init__(self, deployment: Deployment, samples: Samples, scoring: Scoring) -> None:
        assert deployment.source is not None
        self.deployment, self.samples, self.scoring = deployment, samples, scoring
        self.source, self.network = deployment.source, deployment.source.network
        self.noisy = deployment.profile.noise.random
        self.chips = [Chip(scoring.seed, k) for k in range(scoring.chips if self.noisy else 1)]
        self.on_chips = [deployment.without_source()] * len(self.chips)
        if scoring.per_chip_rows is not None:
            fitted = (for_chip(deployment, scoring.per_chip_rows, chip) for chip in self.chips)
            self.on_chips = [own.without_source() for own in fitted]
        self.answers = Answers(scoring.task, samples.targets, len(samples), len(self.chips))
        self.deviations, self.activity = Deviations(self.network), Activity(deployment)
        self.survey, self.seen = InputSurvey(), 0
        self.saved: list[dict[str, Any]] = []
        self.worst: tuple[float, int, Floats, Floats] | None = None

    def add(self, part: slice, rows: Floats, advance: Callable[[int], None]) -> None:
        network, window = self.network, self.deployment.window
        self.survey.add(rows)
        self.seen += int(np.isin(sample_hashes(rows), self.source.sample_hashes).sum())
        shift, times = network.relative_times(rows)
        output_times = times[:, network.outputs] + shift[:, None]
        outputs = clipped(network.decoder(output_times), network.clip)
        if self.scoring.expected:
            self.scoring.expected.add(part, outputs, shift, times[:, network.outputs])
        analytic = times[:, network.n_inputs :] / window
        spiking = self.deployment.model_neurons[network.n_inputs :]
        for chip, own in zip(self.chips, self.on_chips, strict=True):
            recording = simulate(
                own,
                rows,
                engine=self.scoring.engine,
                chip=chip,
                first_trial=part.start,
                advance=advance,
            )
            deployed = own.model_times(recording.chip_times, spiking) / window
            largest = self.deviations.add(analytic, deployed)
            self.activity.add(recording)
            plain = own.decode(recording.shift, recording.chip_times, original=True)
            self.answers.add(chip.index, part, outputs, recording.outputs, plain)
            if chip.index == 0:
                self._keep(part, recording, output_times, outputs)
                row = int(largest.argmax())
                if self.worst is None or largest[row] > self.worst[0]:
                    spikes = (analytic[row].copy(), deployed[row].copy())
                    self.worst = (largest[row], part.start + row, *spikes)

    def _keep(self, part: slice, recording: Recording, times: Floats, outputs: Floats) -> None:
        if self.scoring.save_spikes:
            self.saved.append(
                {
                    "analytic_times": times,
                    "deployed_times": recording.times,
                    "analytic_outputs": outputs,
                    "deployed_outputs": recording.outputs,
                    "sample_indices": self.samples.indices[part],
                }
            )

    def report(self) -> Report:
        deployment, scoring, saved = self.deployment, self.scoring, self.saved
        checked = self.samples.rows(np.arange(min(scoring.cross_check, len(self.samples))))
        return Report(
            profile=deployment.profile.name,
            checked_against=deployment.profile.checked_against,
            engine=scoring.engine,
            data=self.samples.name,
            task=scoring.task,
            seed=scoring.seed,
            samples=len(self.samples),
            samples_seen_in_calibration=self.seen,
            window=deployment.window,
            deviation=self.deviations.sums.summary(self.deviations.outputs),
            window_use=self.deviations.window_use(len(self.chips)),
            chips=self.answers.chips(scoring.per_chip_rows is not None) if self.noisy else None,
            cross_check=cross_check(deployment, checked, self.chips[0]),
            expect=scoring.expected.result() if scoring.expected else None,
            version=version("spikeport"),
            spikes={k: np.concatenate([own[k] for own in saved]) for k in saved[0]}
            if saved
            else None,
            example=self._example(),
            histogram=self.deviations.histogram(),
            **self.answers.fields(),
            **cost_fields(self.activity, self.deviations),
        )

    def _example(self) -> Example:
        """The sample with the largest output deviation, on the first chip."""
        assert self.worst is not None
        _, position, analytic, deployed = self.worst
        deployment, network, outputs = self.deployment, self.network, self.deviations.outputs
        row = self.samples.rows(slice(position, position + 1))[0]
        at, potentials = traces(deployment.without_source(), row, self.chips[0], position)
        by_time = outputs[np.argsort(analytic[outputs])]
        shown = by_time[np.unique(np.linspace(0, len(by_time) - 1, _TRACES).astype(int))]
        neurons = deployment.model_neurons[network.n_inputs + shown]
        return Example(
            sample=int(self.samples.indices[position]),
            analytic=analytic,
            deployed=deployed,
            level_ends=tuple(own.stop - network.n_inputs for own in network.level_slices[1:]),
            trace_neurons=shown,
            trace_times=(at[:, None] - deployment.lags[neurons]) / deployment.chip_window,
            potentials=potentials[:, neurons],
        )
