"""One task of a validation: a chunk of samples through the model and some chip instances."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, cast

import numpy as np

from hardware_profiles.host_profiles import HostProfile
from mapper import Recording, Runner
from mapper.deployment.coding import Analytic, Differences
from mapper.placement.load_counter import LoadCounter, run_of_trains
from mapper.placement.real_time import CoreLoad
from mapper.spike_trains.long_run import LongDifferences, LongRun, runs_in_pieces
from simulator import Chip, Spikes
from snn_base.compiled import in_threads, serial_blas
from snn_base.head import Rule
from snn_base.rows import Sums, sample_hashes
from snn_base.values import Floats, Ints
from snn_models import Affine
from snn_models.model import Model
from snn_models.origin import Task, among
from snn_models.spike_trains.network import Resumed
from spikeport.analysis.energy.events import Activity
from spikeport.analysis.proof.enclosure import Prover
from spikeport.analysis.validation.answer_checks import AnswerChecks
from spikeport.analysis.validation.answers import Answers, Changes
from spikeport.analysis.validation.baselines import Baselines
from spikeport.analysis.validation.deviation import Deviations
from spikeport.analysis.validation.expectation import Mismatches
from spikeport.analysis.validation.instances import Share
from spikeport.analysis.validation.neurobench import NeuroBenchSums
from spikeport.analysis.validation.proven import ProofSums
from spikeport.analysis.validation.signals import worst_stretch
from spikeport.data.spike_lists import SpikeList
from spikeport.portable.checks import Expected
from spikeport.results.records.examples import Signals


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What all the tasks of a validation share."""

    network: Model
    runner: Runner
    task: Task
    rule: Rule
    chips: int
    prover: Prover | None
    load: CoreLoad | None
    counter: LoadCounter | None  # where a step takes as long as its load
    expected: Expected
    save_spikes: bool
    resolution: float  # of a recording's times, in chip time
    yardsticks: dict[str, Callable[[Any], Floats]]  # other outputs, by their agreement's key
    share_host: HostProfile | None = None  # with it, each instance's figures are also kept apart


@dataclass(frozen=True, kw_only=True)
class Chunk:
    first: int  # the position of its first sample among those scored
    rows: Floats
    indices: Ints  # the samples' rows in their file
    numbers: Ints  # what their file calls them
    targets: Floats | None
    expected: Floats | None
    recorded: Spikes | None  # a recording's or a stream's
    known: dict[Any, Any]  # what earlier runs of this model found out about these samples


class Instance(NamedTuple):
    chip: Chip
    decoder: Affine | None = None  # one fitted to this instance


@dataclass(frozen=True, order=True)
class Worst:
    """The sample with the largest output deviation on any instance; its times are in windows."""

    deviation: float
    position: int = field(compare=False)
    chip: int = field(compare=False)
    analytic: Any = field(compare=False)  # as `Differences` has them, for this one sample
    deployed: Any = field(compare=False)
    bounds: tuple[Floats, Floats] | None = field(compare=False)


class Tally(Sums):
    ADDED = (
        *("answers", "unseen_answers", "baselines", "deviations", "activity", "proof"),
        *("signals", "checks", "mismatches", "saved", "changes", "yardsticks", "neurobench"),
        "shares",
    )

    def __init__(self, setup: Setup) -> None:
        program = setup.runner.deployment.program
        outputs = setup.runner.deployment.coding.compared_outputs(setup.network)
        self.answers = Answers(setup.task, setup.rule, setup.chips)
        self.deviations = Deviations(setup.network, outputs)
        self.yardsticks = np.zeros(len(setup.yardsticks))  # the labels that each keeps
        self.unseen_answers = Answers(setup.task, setup.rule, setup.chips)
        self.baselines = Baselines(setup.task, setup.rule)
        self.activity, self.proof = Activity(program), ProofSums(program.n_total)
        self.checks, self.mismatches = AnswerChecks(setup.expected), Mismatches()
        self.changes, self.neurobench = Changes(setup.rule), NeuroBenchSums()
        self.saved: list[dict[str, Any]] = []
        self.shares: list[tuple[int, Share]] = []  # with the number of the instance
        self.signals: list[Signals] = []
        self.hashes: Ints = np.zeros(0, np.int64)
        self.worst: Worst | None = None


@serial_blas()
def tally(
    setup: Setup, chunk: Chunk, instances: Sequence[Instance], advance: Callable[[int], None] | None
) -> Tally:
    """What concerns the samples alone is counted by the task that has the first instance."""
    refitted = any(instance.decoder for instance in instances)
    whole = setup.save_spikes or chunk.recorded is not None or refitted
    whole = whole or not runs_in_pieces(setup.runner, chunk.rows)
    scorer = (_ChunkScorer if whole else _LongScorer)(setup, chunk)
    scorer.tally.activity.traced = chunk.first == 0 == instances[0].chip.index
    for instance in instances:
        scorer.add(instance, scorer.recording(instance, advance or (lambda samples: None)))
    return scorer.tally


class _ChunkScorer:
    def __init__(self, setup: Setup, chunk: Chunk) -> None:
        self.setup, self.chunk, self.tally = setup, chunk, Tally(setup)
        self.analytic = self._analytic()
        self.outputs = self.analytic.outputs
        coding = setup.runner.deployment.coding
        self.encoded = coding.encode_all(chunk.rows, setup.network, self.analytic)
        self.enclosure = setup.prover(chunk.rows, self.encoded) if setup.prover else None

    def _analytic(self) -> Analytic:
        deployment, known = self.setup.runner.deployment, self.chunk.known
        if (key := deployment.coding.analytic_key()) is None:
            return deployment.analytic(self.chunk.rows)
        if key not in known:
            known[key] = deployment.analytic(self.chunk.rows)
        return known[key]

    @property
    def hashes(self) -> Ints:
        if "hashes" not in (known := self.chunk.known):
            known["hashes"] = sample_hashes(self.chunk.rows)
        return known["hashes"]

    def recording(self, instance: Instance, advance: Callable[[int], None]) -> Recording:
        chunk, deployment = self.chunk, self.setup.runner.deployment
        if chunk.recorded is not None:
            advance(len(chunk.rows))
            if isinstance(chunk.recorded, Recording):
                return chunk.recorded
            return Recording(deployment=deployment, shift=self.encoded[0], **vars(chunk.recorded))
        found = self.setup.runner.run(chunk.rows, instance.chip, chunk.first, advance, self.encoded)
        if instance.decoder is None:
            return found
        return replace(found, deployment=deployment.changed(decoder=instance.decoder))

    def add(self, instance: Instance, recording: Recording) -> None:
        """Each of these steps has sums of its own, so they run side by side."""
        steps = [self._add_activity, self._add_answers, self._add_deviations]  # the longest first
        steps += [self._add_samples] if instance.chip.index == 0 else []
        in_threads(lambda part: steps[part.start](instance.chip, recording), len(steps), 1)

    def _differences(self, recording: Recording) -> Differences:
        program, coding = recording.deployment.program, recording.deployment.coding
        return coding.compare(self.analytic, recording, program.model_neurons[program.n_inputs :])

    def _add_deviations(self, chip: Chip, recording: Recording) -> None:
        found = self._differences(recording)
        clipped = recording.deployment.coding.clipped(self.setup.network, self.analytic)
        largest = self.tally.deviations.add(found, clipped, recording.deployment.host)
        if host := self.setup.share_host:
            deployment, errors = (
                recording.deployment,
                found.errors[:, self.tally.deviations.outputs],
            )
            (activity := Activity(deployment.program)).add(recording)
            self.tally.shares.append((chip.index, Share.of(deployment, errors, activity, host)))
        if self.tally.worst is None or largest.max() > self.tally.worst.deviation:
            self._note_worst(chip, int(largest.argmax()), float(largest.max()), found)

    def _add_activity(self, chip: Chip, recording: Recording) -> None:
        self.tally.activity.add(recording, self.setup.counter)

    def _add_answers(self, chip: Chip, recording: Recording) -> None:
        sums, host = self.tally, recording.deployment.host
        if chip.index == 0:
            sums.checks.add_samples(self.chunk.numbers, self.chunk.rows)
            sums.checks.add_outputs(self.chunk.numbers, self.outputs)
        sums.checks.add_recording(self.chunk.numbers, recording, self.setup.load)
        plain = host.decode(recording.decoder_inputs, original=True)
        targets, outputs = self.chunk.targets, (self.outputs, recording.outputs, plain)
        sums.answers.add(chip.index, targets, *outputs)
        if self.outputs.ndim > 2:
            values = targets if self.setup.task == "regress" else None
            sums.signals.append(worst_stretch(self.chunk.numbers, chip.index, *outputs[:2], values))
        elif self.setup.task == "classify" and self.setup.rule.n_labels == 1:
            sums.changes.add(chip.index, self.chunk.numbers, targets, *outputs[:2])
        training = self.setup.network.training
        if training and (unseen := ~among(self.hashes, training.sample_hashes)).any():
            targets = None if targets is None else targets[unseen]
            sums.unseen_answers.add(chip.index, targets, *(each[unseen] for each in outputs))
        if self.enclosure:
            sums.proof.check(self.enclosure, recording, self.setup.resolution)

    def _add_samples(self, chip: Chip, recording: Recording) -> None:
        sums, chunk = self.tally, self.chunk
        sums.hashes = self.hashes
        if self.analytic.activity is not None:
            sums.neurobench.add(self.setup.network, chunk.rows, self.analytic.activity)
        silent = recording.deployment.host.decode_silence(recording.shift)
        sums.baselines.add(self.outputs, silent, chunk.targets)
        if self.enclosure:
            sums.proof.add(self.enclosure, self.outputs, self.setup.rule)
        if chunk.expected is not None:
            sums.mismatches.add(chunk.expected, self.analytic, recording.deployment, chunk.rows)
        for k, outputs_of in enumerate(self.setup.yardsticks.values()):
            sums.yardsticks[k] = self.setup.rule.kept(outputs_of(chunk.rows), self.outputs).sum()
        if self.setup.save_spikes:
            sums.saved.append(self._saved(recording))

    def _note_worst(self, chip: Chip, row: int, deviation: float, found: Differences) -> None:
        bounds = None
        if self.enclosure:
            window = self.setup.runner.deployment.window
            moved = (self.analytic.shift[row] - self.enclosure.shift[row]) / window
            lower, upper = (ends[row] / window - moved for ends in self.enclosure.relative_times)
            bounds = (lower, upper)
        spikes = (found.analytic[[row]], found.deployed[[row]])
        self.tally.worst = Worst(deviation, self.chunk.first + row, chip.index, *spikes, bounds)

    def _saved(self, recording: Recording) -> dict[str, Any]:
        bounds = ("lower_times", "upper_times", "lower_outputs", "upper_outputs")
        return {
            **recording.deployment.coding.saved(self.analytic, recording.shift, recording),
            "analytic_outputs": self.outputs,
            "deployed_outputs": recording.outputs,
            **{name: getattr(self.enclosure, name) for name in bounds if self.enclosure},
            **SpikeList.of(recording, self.chunk.indices).arrays(),
        }


class _LongScorer(_ChunkScorer):
    """For one long recording. What needs its spikes is counted while each piece has them."""

    def __init__(self, setup: Setup, chunk: Chunk) -> None:
        self.setup, self.chunk, self.tally, self.enclosure = setup, chunk, Tally(setup), None

    def recording(self, instance: Instance, advance: Callable[[int], None]) -> Recording:
        setup, deployment = self.setup, self.setup.runner.deployment
        rows: Any = self.chunk.rows
        network, read, before = Resumed(cast(Any, setup.network)), [], None
        self.differences = LongDifferences(deployment.coding, network.n_neurons)
        for piece in (run := LongRun(setup.runner, rows, instance.chip)):
            own = deployment.coding.analytic(network, piece.rows)
            read.append(own.read)
            self.differences.add(own, piece)
            self.tally.checks.add_peaks(deployment.program, piece.trains, setup.load)
            if setup.counter:
                loads = run_of_trains(piece.trains, piece.steps, piece.active_updates)
                self.tally.activity.add_loads(setup.counter, loads, piece.steps)
            if instance.chip.index == 0:
                self.tally.neurobench.add(network, piece.rows, own.activity, before)
            before = [piece.rows, *own.activity]
        self.outputs = network.decode(whole := np.hstack(read))
        self.analytic = Analytic(self.outputs, np.zeros(1), whole, None)
        advance(1)
        return run.recording()

    def _differences(self, recording: Recording) -> Differences:
        return self.differences.result()

    def _add_activity(self, chip: Chip, recording: Recording) -> None:
        """Its pieces were all of one sample."""
        self.tally.activity.add(recording)
        self.tally.activity.step_times.samples = int(self.setup.counter is not None)
