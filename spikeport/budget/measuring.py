"""Simulate each effect alone, and set it against the whole error."""

from dataclasses import replace

import numpy as np

from affine_snn import Network
from affine_snn.affine import clipped
from affine_snn.values import Floats
from mapper import Deployment
from simulator import Chip, simulate
from spikeport.budget.advice import advice
from spikeport.budget.culprits import culprits, first_level
from spikeport.budget.effects import Effects, Variant
from spikeport.files.samples import Samples
from spikeport.progress import progress
from spikeport.validation.calibration import Calibration, chunk_size, for_chip
from spikeport.validation.deviation import ErrorSums
from spikeport.validation.report import Budget, Effect, Report
from spikeport.validation.scoring import Scoring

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
    meter = _Meter(deployment, calibration.network, samples, scoring, report)
    makers, effects = Effects(deployment, calibration, report).makers(), []
    with progress("Explaining the error", len(makers)) as advance:
        for name, make in makers.items():
            variant = make()
            effects.append(Effect(name=name) if variant is None else meter.measure(name, variant))
            advance(1)
    interaction = _remainder(effects, report)
    largest = level = None
    if interaction.share is not None:
        largest = max([*effects, interaction], key=lambda own: own.share or 0).name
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
        share = 1 - sum(own.share or 0 for own in effects)
    if report.agreement is not None:
        labels = 1 - report.agreement - sum(own.labels_changed or 0 for own in effects)
    return Effect(name="interaction", share=share, labels_changed=labels)


class _Meter:
    def __init__(
        self,
        deployment: Deployment,
        network: Network,
        samples: Samples,
        scoring: Scoring,
        report: Report,
    ) -> None:
        self.network, self.samples, self.scoring = network, samples, scoring
        self.window, self.total = deployment.window, report.deviation.rms or 0.0
        self.chunk = chunk_size(network, deployment.n_total)

    def measure(self, name: str, variant: Variant) -> Effect:
        runs = self._instances(variant.deployment)
        deviations, errors, changed = ErrorSums(1), ErrorSums(1), 0
        for part, rows in self.samples.chunks(self.chunk):
            wanted_times, wanted = self._results(variant.reference, rows)
            for own, chip in runs:
                times, outputs = self._results(own, rows, chip, part.start)
                deviations.add((times - wanted_times).reshape(-1, 1) / self.window)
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

    def _instances(self, own: Deployment) -> list[tuple[Deployment, Chip]]:
        scoring, noisy = self.scoring, own.profile.noise.random
        chips = [Chip(scoring.seed, index) for index in range(scoring.chips if noisy else 1)]
        bare, rows = own.without_source(), scoring.per_chip_rows
        if rows is None or not noisy:
            return [(bare, chip) for chip in chips]
        return [(replace(bare, decoder=for_chip(own, rows, chip)), chip) for chip in chips]

    def _results(
        self, own: Deployment | None, rows: Floats, chip: Chip | None = None, trial: int = 0
    ) -> tuple[Floats, Floats]:
        """The output neurons' times since the shift, and the outputs; analytic for `None`."""
        network = self.network
        if own is None:
            shift, times = network.relative_times(rows)
            times = times[:, network.outputs]
            return times, clipped(network.decoder(times + shift[:, None]), network.clip)
        recording = simulate(own, rows, chip=chip, first_trial=trial)
        return own.decoder_inputs(np.zeros(len(rows)), recording.chip_times), recording.outputs
