"""What could be scored without the network, or without the chip."""

from typing import Any, Self

import numpy as np

from snn_base.head import Rule
from snn_base.progress import progress
from snn_base.rows import Sums, by_answer, chunk_size
from snn_base.values import Floats
from snn_models.model import Model
from snn_models.origin import Task
from spikeport.analysis.validation.answers import Answers
from spikeport.data.loading import laid_out
from spikeport.data.samples import Samples
from spikeport.errors import InputError
from spikeport.readers.models import as_network
from spikeport.results.records.answers import Guessing, SilentChip
from spikeport.results.records.energy import Baseline

_EXAMPLES = 8
_ROUNDING = 1e-10


def scored_baseline(source: Any, network: Model, samples: Samples, task: Task) -> Baseline | None:
    """What `--baseline` scores on the same samples."""
    if source is None:
        return None
    if not network.takes_features:
        raise InputError("--baseline cannot read spike times or spike trains; leave it out.")
    shape = samples.x.shape[1:] or (1,)
    other = as_network(source, example=lambda: samples.rows(slice(_EXAMPLES)).reshape(-1, *shape))
    sizes = [(each.n_features, each.n_outputs) for each in (other, network)]
    if other.macs is None or sizes[0] != sizes[1]:
        raise InputError(
            f"--baseline is a {other!r}; it must be a ReLU network with the model's "
            f"{sizes[1][0]} features and {sizes[1][1]} outputs. Give its .onnx file."
        )
    # The same outputs are read in the same way, also at the user's threshold.
    rule = network.rule if other.head.steps == network.head.steps else other.rule
    named = {each.class_names for each in (other, network)} - {None}
    if task == "classify" and (rule.n_labels != network.rule.n_labels or len(named) > 1):
        raise InputError(
            "--baseline gives other labels than the model. Give one that has its classes."
        )
    answers, targets = Answers(task, rule, 1), samples.targets
    with progress("Scoring the baseline", len(samples)) as advance:
        for part, rows in laid_out(samples, other).chunks(chunk_size(other)):
            answers.add(0, None if targets is None else targets[part], *[other(rows)] * 3)
            advance(len(rows))
    name, scores = "the module" if hasattr(source, "named_modules") else source, answers.fields()
    accuracy, mse = scores["accuracy"].analytic, scores["mse"].analytic
    return Baseline(name=str(name), macs=other.macs, accuracy=accuracy, mse=mse)


class Moments:
    """Each column's mean and variance. Parts are merged so that a large mean does not cancel."""

    def __init__(self, values: Floats | None = None) -> None:
        self.count = 0 if values is None else len(values)
        self.mean = np.zeros(1) if values is None else values.mean(axis=0)
        self.squares = np.zeros(1) if values is None else values.var(axis=0) * len(values)

    def __iadd__(self, other: Self) -> Self:
        if other.count:
            gap, share = other.mean - self.mean, other.count / (self.count + other.count)
            self.squares = self.squares + other.squares + gap**2 * self.count * share
            self.mean, self.count = self.mean + gap * share, self.count + other.count
        return self

    @property
    def spread(self) -> Floats:
        """The `squares`, but 0 for a column that varies by the rounding of its mean alone."""
        return np.where(self.squares > self.count * (_ROUNDING * self.mean) ** 2, self.squares, 0)

    @property
    def variance(self) -> float:
        """The mean over the columns."""
        return float(self.squares.mean() / self.count)


class Baselines(Sums):
    ADDED = ("outputs", "targets", "silent_errors", "silent_agreed", "predicted", "labelled")

    def __init__(self, task: Task, rule: Rule) -> None:
        self.classify, self.rule, self.silent_agreed = task == "classify", rule, 0.0
        self.outputs, self.targets, self.silent_errors = Moments(), Moments(), Moments()
        self.predicted, self.labelled = np.zeros((2, rule.n_classes))

    def add(self, analytic: Floats, silent: Floats, targets: Floats | None) -> None:
        """`silent` is what the decoder gives for these samples if no neuron fires."""
        silent = silent.repeat(len(analytic := by_answer(analytic)) // len(silent), axis=0)
        targets = None if targets is None else by_answer(targets)
        self.outputs += Moments(analytic)
        self.silent_errors += Moments(silent - analytic)
        self.silent_agreed += self.rule.kept(silent, analytic).sum()
        if targets is not None and self.classify and self.rule.n_labels == 1:
            np.add.at(self.predicted, self.rule.labels(analytic), 1)
            np.add.at(self.labelled, self.rule.wanted(targets), 1)
        elif targets is not None and not self.classify:
            self.targets += Moments(targets)

    def guessing(self) -> Guessing:
        """The network's own answers in random order, or in regression the targets' mean."""
        if self.targets.count:
            return Guessing(mse=self.targets.variance)
        if np.count_nonzero(self.labelled) == 1:  # a perfect network, too, would give one answer
            return Guessing(accuracy=1 / len(self.labelled))
        if self.labelled.any():
            return Guessing(accuracy=float(self.predicted @ self.labelled) / self.outputs.count**2)
        return Guessing()

    def silent_chip(self) -> SilentChip:
        errors, variance = self.silent_errors, self.outputs.variance
        return SilentChip(
            agreement=self.silent_agreed / errors.count if self.classify else None,
            output_error_rms=np.sqrt(errors.variance + np.mean(errors.mean**2)),
            unexplained=np.sqrt(errors.variance / variance) if variance else None,
        )
