"""Run samples through the model and the deployment, a chunk at a time, and write the report."""

import hashlib
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np

from hardware_profiles.corrections import checked_against
from hardware_profiles.host_profiles import HostProfile, load_host
from mapper import Deployment, Runner, calibration_for
from mapper.placement.load_counter import LoadCounter
from mapper.placement.step_time import timed_by_load
from snn_base.compiled import serial_blas, thread_count
from snn_base.progress import progress
from snn_base.values import Floats
from snn_models.model import Model
from snn_models.origin import Task, among
from spikeport.analysis.energy.bill import cost_fields
from spikeport.analysis.energy.host_alone import beside, price_warnings
from spikeport.analysis.energy.rate import at_rate, with_power
from spikeport.analysis.proof.enclosure import Margins, Prover
from spikeport.analysis.validation.answer_checks import core_load, expected_of
from spikeport.analysis.validation.cross_check import DEFAULT_STEPS, cross_checking, default_samples
from spikeport.analysis.validation.expectation import matching_readings
from spikeport.analysis.validation.instances import by_instance
from spikeport.analysis.validation.provenance import provenance
from spikeport.analysis.validation.recorded import Recorded, family_of
from spikeport.analysis.validation.tally import Chunk, Instance, Setup, Tally, tally
from spikeport.analysis.validation.warnings import report_warnings
from spikeport.analysis.validation.yardsticks import yardsticks
from spikeport.data.samples import Samples
from spikeport.data.sequences import SequenceSamples
from spikeport.parallel import in_order
from spikeport.portable.checks import Expected
from spikeport.results.records.answers import Chips
from spikeport.results.records.checks import CrossCheck, Expectation, Proof
from spikeport.results.records.energy import Baseline
from spikeport.results.records.mapping import Clamped
from spikeport.results.records.timing import SampleSteps
from spikeport.results.report import Report
from spikeport.results.verdict import verdict

_TOO_LARGE_TO_CHECK = (
    "The network is so large that the cross-check would take many minutes, so it was skipped. "
    "Pass --cross-check 1 to run it, or --cross-check 0 to skip it without this warning."
)
# Each task repeats the analytic passes, so it should serve several instances.
_INSTANCES_PER_TASK = 8
_REMEMBERED_TIMES = 32_000_000


@dataclass(frozen=True, eq=False)
class Remembered:
    """For a caller who scores many mappings of one model on the same samples."""

    network: Model
    samples: Samples
    chunks: dict[tuple[int, int], dict[Any, Any]] = field(default_factory=dict)

    def of(self, network: Model, samples: Samples, part: slice) -> dict[Any, Any]:
        """Where what is known of a chunk is kept, for as many chunks as memory allows."""
        if network is not self.network or samples is not self.samples:
            return {}
        held = sum(stop - start for start, stop in list(self.chunks)) * network.n_total
        find = self.chunks.setdefault if held < _REMEMBERED_TIMES else self.chunks.get
        return find((part.start, part.stop), {})


@dataclass(frozen=True)
class Scoring:
    """How to score."""

    task: Task
    seed: int
    chips: int
    cross_check: int | None = 0  # `None` is a few samples, unless the network is too large
    engine: str = "native"
    warnings: tuple[str, ...] = ()  # warnings from before the run
    margins: Margins | None = field(default_factory=Margins)  # `None` proves nothing
    save_spikes: bool = False
    expected: Samples | None = None
    recorded: Recorded | None = None
    per_chip_rows: Floats | None = None  # calibration samples, to fit a decoder to each instance
    host: HostProfile = field(default_factory=load_host)
    baseline: Baseline | None = None
    baseline_joules: float | None = None  # as the user measured it
    rate: float | None = None  # the user's samples per second
    executor: Executor | None = None
    yardsticks: bool = True
    by_instance: bool = False  # also keep each chip instance's deviation, spikes and energy
    remembered: Remembered | None = field(default=None, repr=False)  # it changes no figure


@serial_blas()
def score(deployment: Deployment, samples: Samples, scoring: Scoring) -> Report:
    deployment = deployment.suited_to(samples)
    with progress("Preparing the engine"):
        run = _Validation(deployment, samples, scoring)
    with run.cross_checking() as checked:
        run.simulate()
        report = run.report(checked())
    if scoring.recorded:
        report = scoring.recorded.completed(report, run.sums.activity)
    report = at_rate(with_power(report, deployment.coding.sample_seconds), scoring.rate)
    unchecked = scoring.cross_check is None and report.cross_check.verdict == "skipped"
    warnings = (
        scoring.warnings
        + ((_TOO_LARGE_TO_CHECK,) if unchecked else ())
        + samples.scoring_warnings
        + report.warnings
    )
    warnings += report_warnings(report, deployment, run.sums.checks, samples)
    baseline = beside(report, deployment, scoring.baseline, scoring.baseline_joules)
    report = report.model_copy(update={"baseline": baseline})
    warnings += price_warnings(report)
    report = report.model_copy(update={"warnings": (*dict.fromkeys(warnings),)})
    return report.model_copy(update={"verdict": verdict(report)})


def instances(deployment: Deployment, scoring: Scoring) -> list[Instance]:
    noisy = deployment.profile.noise.random and not scoring.recorded
    chips = [deployment.instance(scoring.seed, k) for k in range(scoring.chips if noisy else 1)]
    if scoring.per_chip_rows is None or not noisy:
        return [Instance(chip) for chip in chips]
    for_chip = calibration_for(deployment.known_source.network).for_chip
    fits = (partial(for_chip, deployment, scoring.per_chip_rows, chip) for chip in chips)
    return list(map(Instance, chips, in_order(fits, scoring.executor)))


def _prover(deployment: Deployment, margins: Margins | None) -> Prover | None:
    """Margins that the user asked for must not be dropped in silence, so then `Prover` refuses."""
    unprovable = deployment.known_source.network.no_proof and margins == Margins()
    return None if margins is None or unprovable else Prover(deployment, margins)


def _counter(deployment: Deployment, recorded: Recorded | None) -> LoadCounter | None:
    """The load is unknown if a recording leaves neurons out."""
    whole = recorded is None or recorded.neurons[deployment.program.spiking].all()
    return LoadCounter(deployment.program) if whole and timed_by_load(deployment.profile) else None


def _expected(deployment: Deployment, scoring: Scoring) -> Expected:
    """A recording warns of its own repeated spikes, and may leave hidden neurons out."""
    expected = expected_of(deployment, scoring.task)
    if not scoring.recorded:
        return expected
    heard = scoring.recorded.neurons[deployment.program.spiking][expected.punctual]
    return expected._replace(single=expected.single[:0], punctual=expected.punctual[heard])


def _joined(parts: list[Any]) -> Any:
    """The samples of all chunks. Those with fewer steps than the longest are filled with zeros."""
    shape = np.max([part.shape for part in parts], axis=0)[1:]
    if any(part.shape[1:] != tuple(shape) for part in parts):
        parts = [np.pad(p, [(0, 0), *((0, n) for n in shape - p.shape[1:])]) for p in parts]
    return np.concatenate(parts)


class _Validation:
    def __init__(self, deployment: Deployment, samples: Samples, scoring: Scoring) -> None:
        self.deployment, self.samples, self.scoring = deployment, samples, scoring
        self.source, self.network = deployment.known_source, deployment.known_source.network
        self.instances = instances(deployment, scoring)
        beside_others = scoring.yardsticks and scoring.task == "classify"
        self.setup = Setup(
            network=self.network,
            runner=Runner(deployment, scoring.engine),
            task=scoring.task,
            rule=self.network.rule,
            chips=len(self.instances),
            prover=_prover(deployment, scoring.margins),
            load=core_load(deployment),
            counter=_counter(deployment, scoring.recorded),
            expected=_expected(deployment, scoring),
            save_spikes=scoring.save_spikes,
            resolution=scoring.recorded.list.resolution if scoring.recorded else 0.0,
            yardsticks=yardsticks(deployment, samples, scoring.seed) if beside_others else {},
            share_host=scoring.host if scoring.by_instance and len(self.instances) > 1 else None,
        )
        self.sums, self.seen, self.digest = Tally(self.setup), 0, hashlib.sha256()

    def simulate(self) -> None:
        executor = self.scoring.executor
        with progress("Simulating", len(self.samples) * len(self.instances)) as advance:
            for found in in_order(self._tasks(None if executor else advance), executor):
                self.sums += found
                self.seen += int(among(found.hashes, self.source.sample_hashes).sum())
                self.digest.update(found.hashes.data)
                self.sums.worst = max(filter(None, (self.sums.worst, found.worst)))
                if executor:
                    advance(found.activity.samples)

    def _tasks(self, advance: Callable[[int], None] | None) -> Iterator[Callable[[], Tally]]:
        starts = range(0, len(self.instances), _INSTANCES_PER_TASK)
        groups = [self.instances[start : start + _INSTANCES_PER_TASK] for start in starts]
        for chunk in self._chunks():
            for group in groups:
                yield partial(tally, self.setup, chunk, group, advance)

    def _chunks(self) -> Iterator[Chunk]:
        samples, expected, recorded = self.samples, self.scoring.expected, self.scoring.recorded
        targets, remembered = samples.targets, self.scoring.remembered
        size = samples.chunk_size(self.network, self.deployment.program.n_total)
        # A stream's chunks hang together, so they cannot be left to the tasks.
        streamed = self.deployment.program.stream_period and not recorded
        run = self.setup.runner.in_chunks(samples)
        for part, rows in samples.chunks(size):
            indices = samples.indices_of(part)
            known = recorded.spikes(rows, indices) if recorded else None
            yield Chunk(
                first=part.start,
                rows=rows,
                indices=indices,
                numbers=samples.numbers_of(part),
                targets=None if targets is None else targets[part],
                expected=expected.rows(part) if expected else None,
                recorded=run(rows, part.start) if streamed else known,
                known=remembered.of(self.network, samples, part) if remembered else {},
            )

    def cross_checking(self) -> AbstractContextManager[Callable[[], CrossCheck]]:
        count, deployment, samples = self.scoring.cross_check, self.deployment, self.samples
        if count is None and isinstance(samples, SequenceSamples) and samples.steps > DEFAULT_STEPS:
            samples = samples.first_steps(DEFAULT_STEPS)
            deployment = deployment.suited_to(samples)
        # An executor may fork, which is unsafe beside a thread that imports or compiles.
        at_once = count is None and thread_count() > 1 and not self.scoring.executor
        count = default_samples(deployment.program) if count is None else count
        checked = samples.rows(np.arange(min(count, len(samples))))
        return cross_checking(deployment, checked, self.instances[0].chip, at_once)

    @progress("Counting the costs")
    def report(self, checked: CrossCheck) -> Report:
        deployment, scoring, sums = self.deployment, self.scoring, self.sums
        simulated_chips = deployment.profile.noise.random and not scoring.recorded
        steps = sums.deviations.step_errors
        one_label = (
            scoring.task == "classify" and self.setup.rule.n_labels == 1 and not sums.signals
        )
        assert sums.worst is not None
        chip = self.instances[sums.worst.chip].chip
        return Report(
            profile=deployment.profile.name,
            checked_against=checked_against(deployment.profile),
            evidence=deployment.profile.evidence,
            model_kind=deployment.coding.words.kind,
            words=deployment.coding.words,
            engine="recorded" if scoring.recorded else scoring.engine,
            data=self.samples.name,
            task=scoring.task,
            seed=scoring.seed,
            samples=len(self.samples),
            samples_seen_in_calibration=self.seen,
            window=deployment.window,
            sample_steps=self._sample_steps(),
            input=getattr(deployment.coding, "input", None),
            deviation=sums.deviations.sums.summary(sums.deviations.outputs),
            step_error=steps.summary() if steps.count.any() and not sums.signals else None,
            window_use=sums.deviations.window_use(len(self.instances)),
            chips=self._chips() if simulated_chips else None,
            proof=self._proof(),
            no_proof=self.network.no_proof,
            cross_check=checked,
            expect=self._expectation(),
            convention=deployment.coding.convention,
            version=version("spikeport"),
            provenance=provenance(self.network, self.digest.hexdigest()),
            spikes=self._saved(),
            example=family_of(deployment).example(
                deployment, self.samples, sums.worst, sums.deviations.outputs, chip
            ),
            signals=max(sums.signals, key=lambda each: each.error, default=None),
            r2=sums.answers.r2(sums.baselines.targets.spread),
            histogram=sums.deviations.histogram(),
            neuron_deviations=sums.deviations.sums,
            labels=sums.changes.result(len(self.instances)) if one_label else None,
            neurobench=sums.neurobench.result(self.network),
            guessing=sums.baselines.guessing(),
            silent_chip=sums.baselines.silent_chip(),
            **self._origin_fields(),
            **self._answer_fields(),
            **cost_fields(
                deployment,
                sums.activity,
                scoring.host,
                sums.deviations.counts() | sums.checks.peaks(deployment.program),
                sums.deviations.levels(),
                self.setup.counter.routes if self.setup.counter else None,
            ),
        )

    def _chips(self) -> Chips:
        chips = self.sums.answers.chips(self.scoring.per_chip_rows is not None)
        return chips.model_copy(update={"others": by_instance(self.sums.shares, chips.count)})

    def _sample_steps(self) -> SampleSteps | None:
        if not isinstance(self.samples, SequenceSamples):
            return None
        lengths = self.samples.lengths
        return SampleSteps(min=int(lengths.min()), mean=lengths.mean(), max=int(lengths.max()))

    def _answer_fields(self) -> dict[str, Any]:
        fields, shares = self.sums.answers.fields(), self.sums.yardsticks / len(self.samples)
        if self.setup.yardsticks and self.source.options.plain:
            fields["agreement_plain"] = fields["agreement"]
        return fields | dict(zip(self.setup.yardsticks, shares, strict=True))

    def _expectation(self) -> Expectation | None:
        if (expected := self.scoring.expected) is None:
            return None
        found = self.sums.mismatches
        return found.result(
            matching_readings(self.network, self.samples, expected) if found.differing else ()
        )

    def _origin_fields(self) -> dict[str, Any]:
        """The part of the report that rests on what the network remembers."""
        training, clamping = self.network.training, self.network.clamping
        unseen = self.sums.unseen_answers.as_unseen() if training else None
        classify = self.scoring.task == "classify"
        return {
            "samples_seen_in_training": len(self.samples) - unseen.samples if unseen else None,
            "unseen": unseen,
            "module_check": self.network.checked,
            "class_names": self.network.class_names if classify else None,
            "clamped": Clamped(**vars(clamping)) if clamping else None,
        }

    def _proof(self) -> Proof | None:
        prover, recorded = self.setup.prover, self.scoring.recorded
        heard = recorded.neurons if recorded else None
        return self.sums.proof.summary(prover, self.scoring.task, heard) if prover else None

    def _saved(self) -> dict[str, Any] | None:
        if not (saved := self.sums.saved):
            return None
        arrays = {key: _joined([part[key] for part in saved]) for key in saved[0]}
        if isinstance(self.samples, SequenceSamples) and self.samples.shared_steps is None:
            arrays["sample_steps"] = self.samples.lengths
        if len(self.instances) > 1:
            arrays["chip_instance"] = np.array(self.instances[0].chip.index)
        return arrays | {"unit": np.array(self.deployment.program.neuron.time_unit)}
