"""Simulate each effect alone, and set it against the whole error."""

from dataclasses import dataclass, replace

import numpy as np

from mapper import Deployment, Runner
from mapper.calibration import Calibration
from mapper.effects import Effects, ReluEffects, Variant
from simulator import Chip
from snn_base.progress import progress
from snn_base.values import Floats
from spikeport.budget.advice import advice
from spikeport.budget.culprits import culprits, first_level
from spikeport.data.samples import Samples, chunk_size
from spikeport.results.measurements import Budget, Effect
from spikeport.results.report import Report
from spikeport.validation.deviation import ErrorSums
from spikeport.validation.scoring import Scoring, instances

# Below this RMS deviation, in windows, there is only the rounding of floating point.
_NOTHING = 1e-12


def explain(
    deployment: Deployment,
    calibration: Calibration,
    samples: Samples,
    scoring: Scoring,
    report: Report,
) -> Budget:
    """Shares are of the mean squared deviation, in which independent errors add up."""
    meter = _Meter(deployment, samples, scoring, report.deviation.rms or 0.0)
    kind = ReluEffects if deployment.host.references else Effects
    makers, effects = kind(deployment, calibration, report).makers(), []
    with progress("Explaining the error", len(makers)) as advance:
        for name, make in makers.items():
            effects.append(meter.measure(name, found) if (found := make()) else Effect(name=name))
            advance(1)
    interaction = _remainder(effects, report)
    largest = level = None
    if interaction.share is not None:
        largest = max([*effects, interaction], key=lambda effect: effect.share or 0).name
        level = first_level(report)
    return Budget(
        effects=tuple(effects),
        interaction=interaction,
        largest=largest,
        first_level=level,
        neurons=culprits(deployment, report, level) if level else (),
        advice=advice(largest, deployment, report),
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
        reference = None if variant.reference is None else Runner(variant.reference)
        deviations, errors, changed = ErrorSums(1), ErrorSums(1), 0
        size = chunk_size(self.deployment.known_source.network, self.deployment.program.n_total)
        for part, rows in self.samples.chunks(size):
            wanted_times, wanted = self._results(reference, rows)
            for runner, chip in runs:
                times, outputs = self._results(runner, rows, chip, part.start)
                deviations.add((times - wanted_times).reshape(-1, 1) / self.deployment.window)
                errors.add((outputs - wanted).reshape(-1, 1))
                changed += (outputs.argmax(axis=1) != wanted.argmax(axis=1)).sum()
        deviation, classify = deviations.summary(), self.scoring.task == "classify"
        return Effect(
            name=name,
            share=((deviation.rms or 0) / self.total) ** 2 if self.total > _NOTHING else None,
            deviation_rms=deviation.rms,
            deviation_max=deviation.max,
            output_error_rms=errors.summary().rms,
            labels_changed=changed / len(runs) / len(self.samples) if classify else None,
        )

    def _instances(self, deployment: Deployment) -> list[tuple[Runner, Chip]]:
        runner, found = (
            Runner(deployment),
            instances(deployment, replace(self.scoring, recorded=None)),
        )
        return [
            (runner if decoder is None else Runner(deployment.changed(decoder=decoder)), chip)
            for chip, decoder in found
        ]

    def _results(
        self, runner: Runner | None, rows: Floats, chip: Chip | None = None, trial: int = 0
    ) -> tuple[Floats, Floats]:
        """The output neurons' times since the shift, and the outputs; analytic for `None`."""
        network = self.deployment.known_source.network
        if runner is None:
            shift, times = network.relative_times(rows)
            times = times[:, network.outputs]
            return times, network.decode(times + shift[:, None])
        recording, host = runner.run(rows, chip, trial), runner.deployment.host
        return host.decoder_inputs(np.zeros(len(rows)), recording.chip_times), recording.outputs
