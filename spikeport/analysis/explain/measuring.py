"""Simulate each effect alone, and set it against the whole error."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mapper import Deployment, Recording, Runner
from mapper.calibration import Calibration
from mapper.effects import Variant
from snn_base.progress import progress
from snn_base.values import Floats, Ints
from snn_models.model import Model
from spikeport.analysis.explain.advice import advice
from spikeport.analysis.validation.deviation import ErrorSums
from spikeport.analysis.validation.scoring import Scoring, instances
from spikeport.data.samples import Samples
from spikeport.results.records.budget import Budget, Culprit, Effect
from spikeport.results.report import Report
from spikeport.results.topics.budget import advised
from spikeport.results.topics.finetuning import finetuning_advice

# Below this RMS deviation, in windows, there is only the rounding of floating point.
_NOTHING = 1e-12
_NAMED = 3  # neurons
_Run = Model | Callable[[Any, int], Recording]


def explain(
    deployment: Deployment,
    calibration: Calibration,
    samples: Samples,
    scoring: Scoring,
    report: Report,
) -> Budget:
    """Shares are of the mean squared deviation, in which independent errors add up."""
    deployment = deployment.suited_to(samples)
    meter = _Meter(deployment, samples, scoring, report.deviation.rms or 0.0)
    causes = calibration.effects(deployment, report.window_use.max)
    makers, effects = causes.makers(), []
    with progress("Explaining the error", len(makers)) as advance:
        for name, make in makers.items():
            effects.append(meter.measure(name, found) if (found := make()) else Effect(name=name))
            advance(1)
    interaction = _remainder(effects, report)
    if causes.overlapping and (interaction.share or 0) < 0:  # then they share the error out
        whole = 1 - (interaction.share or 0)
        effects = [e.model_copy(update={"share": e.share and e.share / whole}) for e in effects]
        interaction = Effect(name=interaction.name, share=0.0)
    largest = level = None
    if interaction.share is not None:
        largest = max([*effects, interaction], key=lambda effect: effect.share or 0).name
        level = _first_level(report)
    harmful = sorted((each for each in effects if each.share), key=lambda each: -(each.share or 0))
    own_advice = largest and causes.advice([effect.name for effect in harmful])
    return Budget(
        effects=tuple(effects),
        interaction=interaction,
        largest=largest,
        first_level=level,
        neurons=_culprits(deployment, report, level) if level else (),
        advice=(own_advice or advised(advice(largest, deployment, report), largest, report))
        + finetuning_advice(report),
    )


def _remainder(effects: list[Effect], report: Report) -> Effect:
    share = labels = None
    if (report.deviation.rms or 0) > _NOTHING:
        share = 1 - sum(effect.share or 0 for effect in effects)
    if report.agreement is not None:
        labels = 1 - report.agreement - sum(effect.labels_changed or 0 for effect in effects)
    return Effect(name="interaction", share=share, labels_changed=labels)


@dataclass
class _Meter:
    deployment: Deployment
    samples: Samples
    scoring: Scoring
    total: float  # the whole RMS deviation

    def measure(self, name: str, variant: Variant) -> Effect:
        runs = self._instances(variant.deployment)
        network, coding = self.deployment.known_source.network, self.deployment.coding
        reference = variant.reference or network
        compared = self._run(reference)
        deviations, errors, changed = ErrorSums(1), ErrorSums(1), 0
        size = self.samples.chunk_size(network, self.deployment.program.n_total)
        for part, rows in self.samples.chunks(size):
            wanted_times, wanted = self._results(compared, rows, part.start)
            for run in runs:
                times, outputs = self._results(run, rows, part.start)
                deviations.add(coding.deviation(wanted_times, times).reshape(-1, 1))
                errors.add((outputs - wanted).reshape(-1, 1))
                changed += len(rows) - network.rule.kept(outputs, wanted).sum()
        deviation, classify = deviations.summary(), self.scoring.task == "classify"
        return Effect(
            name=name,
            share=((deviation.rms or 0) / self.total) ** 2 if self.total > _NOTHING else None,
            deviation_rms=deviation.rms,
            deviation_max=deviation.max,
            output_error_rms=errors.summary().rms,
            labels_changed=changed / len(runs) / len(self.samples) if classify else None,
        )

    def _run(self, given: Deployment | Model) -> _Run:
        return given if isinstance(given, Model) else Runner(given).in_chunks(self.samples)

    def _instances(self, deployment: Deployment | Model) -> list[_Run]:
        if isinstance(deployment, Model):
            return [deployment]
        runner = Runner(deployment)
        runs: list[_Run] = []
        for chip, decoder in instances(deployment, replace(self.scoring, recorded=None)):
            own = runner if decoder is None else Runner(deployment.changed(decoder=decoder))
            runs.append(own.in_chunks(self.samples, chip))
        return runs

    def _results(self, run: _Run, rows: Floats, first: int) -> tuple[Any, Floats]:
        """The output neurons' spikes, and the outputs."""
        if isinstance(run, Model):
            analytic = self.deployment.coding.analytic(run, rows)
            return self.deployment.coding.output_spikes(analytic), analytic.outputs
        recording = run(rows, first)
        return recording.deployment.coding.output_spikes(recording), recording.outputs


def _first_level(report: Report) -> int:
    """The first level whose RMS deviation is at least half the output neurons'."""
    half = (report.deviation.rms or 0) / 2
    reached = (level.level for level in report.levels if (level.deviation.rms or 0) >= half)
    return next(reached, report.levels[-1].level)


def _culprits(deployment: Deployment, report: Report, level: int) -> tuple[Culprit, ...]:
    """The hidden neurons of `level` that deviate most, then the output neurons that cost most.

    An output neuron's squared deviation is weighted by its squared weights in the decoder.
    """
    network, sums = deployment.known_source.network, report.neuron_deviations
    first, span = network.n_inputs, network.level_slices[level]
    starts = [each.start for each in network.level_slices]

    def worst(neurons: Ints, gains: Floats | float) -> list[Culprit]:
        squares = sums.squares[neurons - first]
        costs = squares * gains
        return [
            Culprit(
                level=int(np.searchsorted(starts, neurons[k], side="right")) - 1,
                neuron=neurons[k],
                deviation_rms=np.sqrt(squares[k] / sums.count[neurons[k] - first]),
                share=costs[k] / costs.sum(),
            )
            for k in np.argsort(-costs)[:_NAMED]
            if costs[k] > 0
        ]

    outputs = deployment.coding.compared_outputs(network)
    decoded = np.array_equal(outputs, network.outputs)
    return (
        *worst(np.setdiff1d(np.arange(span.start, span.stop), outputs), 1.0),
        *worst(outputs, (deployment.host.decoder.matrix**2).sum(0) if decoded else 1.0),
    )
