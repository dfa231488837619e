"""What the calibration samples are like: what later samples are held against, and their faults."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from mapper.deployment.coding import Coding
from mapper.pipeline import MIN_FIT_SAMPLES
from snn_base.rows import by_answer, summary
from snn_base.sequences import Sequences
from snn_base.values import Floats
from snn_models.model import Model
from snn_models.origin import Task

MOST_OUTSIDE = 0.05  # the share of samples that may be too odd to count
_MOST_SAMPLES, _MANY_CHANNELS = 1000, 64
_MOST_STEPS = 20_000  # of a recording that is scored in every step
_SAMPLES_PER_CLASS = 10  # with fewer, many classes can be absent by chance


class Survey:
    """The `rows` are in random order. Only the first `most` go through the model."""

    def __init__(
        self,
        network: Model,
        coding: Coding,
        rows: Floats,
        targets: Floats | None,
        task: Task | None,
        most: int,
    ) -> None:
        self.network, self.rows, self.task = network, summary(rows), task
        self.stepwise = isinstance(rows, Sequences)
        if isinstance(rows, Sequences) and coding.answers > _MOST_STEPS:
            rows = rows.between(0, _MOST_STEPS)  # type: ignore[assignment]
            targets = None if targets is None else targets[:, :_MOST_STEPS]
        analytic = coding.analytic(network, rows[: min(_MOST_SAMPLES, most)])
        self.outputs, self.clipped = analytic.outputs, coding.clipped(network, analytic)
        self.targets = None if targets is None else targets[: len(self.outputs)]

    @cached_property
    def remembered(self) -> dict[str, Any]:
        """Fields of the `Source`."""
        found: dict[str, Any] = {}
        # A camera's pixel may have no event in most samples, and many in a few.
        sparse = self.stepwise and self.network.n_features >= _MANY_CHANNELS
        if len(self.rows) >= MIN_FIT_SAMPLES and not (self.network.takes_spikes or sparse):
            shares = [MOST_OUTSIDE, 1 - MOST_OUTSIDE]
            usual = np.ptp(np.quantile(self.rows[: len(self.outputs)], shares, axis=0), axis=0)
            found["feature_ranges"] = np.array([self.rows.min(0), self.rows.max(0), usual])
        if self.clipped is not None:
            found["most_clipped"] = self.clipped[:, 1:].sum(axis=1).max()
        if self.targets is not None:
            found |= {"score": self._score(self.targets), "scored_samples": len(self.targets)}
        return found

    def _score(self, targets: Floats) -> float:
        if self.task == "classify":
            return float(np.mean(self.network.rule.correct(self.outputs, targets)))
        return float(np.mean((self.outputs - targets) ** 2))

    def warnings(self) -> Iterator[str]:
        advice = (
            "so the mapping suits only samples like them. Give --calibration with samples as "
            "varied as those that the chip will get."
        )
        if len(self.rows) > 1 and (self.rows == self.rows[0]).all():
            yield f"The calibration samples are all the same, {advice}"
        elif lacking := self._lacking_classes():
            yield f"The calibration samples {lacking}, {advice}"

    def _lacking_classes(self) -> str | None:
        count, rule = len(self.outputs), self.network.rule
        classes, lone = rule.n_classes, self.outputs.shape[-1] == 1 and self.task is None
        if lone or rule.n_labels > 1 or self.task == "regress" or count < MIN_FIT_SAMPLES:
            return None
        # The model misplaces a few samples of any class, so true labels tell more, if they are.
        labels = rule.labels(by_answer(self.outputs))[:, 0]
        if self.targets is not None and self._score(self.targets) > 0.8:
            labels = rule.wanted(by_answer(self.targets))[:, 0]
        shares = np.bincount(labels) / len(labels)
        if shares.max() == 1 or (self.targets is None and shares.max() > 0.95 and classes > 2):
            return f"hold only one class, that of output {shares.argmax()}"
        if 2 * (present := np.count_nonzero(shares)) < classes <= count / _SAMPLES_PER_CLASS:
            return f"hold only {present} of the {classes} classes"
        return None
