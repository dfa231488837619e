"""Deployed against analytic outputs, and both against the targets."""

import math
from operator import attrgetter
from typing import Any, Self

import numpy as np

from snn_base.head import Rule
from snn_base.rows import Sums, by_answer
from snn_base.values import Floats, Ints
from snn_models.origin import Task
from spikeport.analysis.validation.decisions import decision, roc_auc
from spikeport.analysis.validation.deviation import ErrorSums
from spikeport.results.records.answers import (
    R2,
    Accuracy,
    Change,
    Chips,
    Labels,
    Mse,
    RocAuc,
    Spread,
    Ties,
    Unseen,
)

_Z_95 = 1.959963984540054
_MOST_LISTED, _MOST_CLASSES = 1000, 100


def wilson_interval(share: float, count: int) -> tuple[float, float]:
    """The 95 % score interval, which stays honest near 0 and 1."""
    pull = _Z_95**2 / count
    centre = (share + pull / 2) / (1 + pull)
    half = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return max(0.0, min(centre - half, share)), min(1.0, max(centre + half, share))


class Answers(Sums):
    """Sums over samples, with an entry for each chip instance."""

    ADDED = (
        *("samples", "errors", "agreed", "agreed_original", "scores", "ties", "singly", "ranked"),
        "residuals",
    )
    LARGEST = ("scored",)

    def __init__(self, task: Task, rule: Rule, chips: int) -> None:
        self.rule, self.singly = rule, 0.0
        self.ranked: list[tuple[int, Ints, Floats, Floats]] = []  # a chip, labels, and both scores
        self.classify, self.samples, self.scored = task == "classify", 0, False
        self.errors = ErrorSums(chips)
        self.agreed, self.agreed_original = np.zeros((2, chips))
        # Row 0 is analytic, row 1 deployed. A score is a correct label, or a squared error.
        self.scores, self.ties = np.zeros((2, 2, chips))
        self.residuals: Any = 0.0  # [row, output] squared errors, as a mean over the instances

    def add(
        self, chip: int, targets: Floats | None, analytic: Floats, deployed: Floats, plain: Floats
    ) -> None:
        """`plain` is what the original decoder makes of the deployed spikes."""
        self.samples += len(analytic) if chip == 0 else 0
        self.scored = targets is not None
        self.errors.add((deployed - analytic).reshape(-1, 1), first=chip)
        if self.classify:
            self._add_labels(chip, targets, analytic, deployed)
            self.agreed_original[chip] += self.rule.kept(plain, analytic).sum()
        elif targets is not None:
            squares = [
                by_answer((each - targets) ** 2).sum(axis=0) for each in (analytic, deployed)
            ]
            self.residuals += np.array(squares) / len(self.agreed)
        for row, outputs in enumerate((analytic, deployed)):
            self.ties[row, chip] += self.rule.tied(outputs).sum()
            if targets is not None:
                self.scores[row, chip] += self._score(outputs, targets)

    def _add_labels(
        self, chip: int, targets: Floats | None, analytic: Floats, deployed: Floats
    ) -> None:
        rule = self.rule
        before, after = rule.labels(analytic), rule.labels(deployed)
        self.agreed[chip] += rule.alike(before, after).sum()
        self.singly += (before == after).mean() * len(before)
        if targets is not None and rule.binary:
            scores = rule.scores(by_answer(analytic)), rule.scores(by_answer(deployed))
            self.ranked.append((chip, rule.wanted(by_answer(targets)), *scores))

    def _roc_auc(self) -> RocAuc:
        areas: list[Any] = []
        for chip in range(len(self.agreed)):
            parts = (part for index, *part in self.ranked if index == chip)
            labels, *scores = map(np.concatenate, zip(*parts, strict=True))
            areas.append([roc_auc(each, labels) for each in scores])
        if areas[0][0] is None:
            return RocAuc()
        return RocAuc(analytic=areas[0][0], deployed=np.mean(areas, axis=0)[1])

    def _score(self, outputs: Floats, targets: Floats) -> float:
        if self.classify:
            return float(self.rule.correct(outputs, targets).sum())
        return float(((outputs - targets) ** 2).reshape(len(outputs), -1).mean(axis=1).sum())

    def r2(self, spread: Floats) -> R2:
        """`spread` is each target's summed squares about its mean. A constant one has no R²."""
        if not (varies := spread > 0).any():
            return R2()
        analytic, deployed = 1 - (self.residuals[:, varies] / spread[varies]).mean(axis=1)
        return R2(analytic=analytic, deployed=deployed)

    def fields(self) -> dict[str, Any]:
        """This part of a `Report`: means over the chip instances."""
        analytic, deployed = self.scores.mean(axis=1) / self.samples
        fields: dict[str, Any] = {"agreement": None, "agreement_original_decoder": None}
        fields |= {"accuracy": Accuracy(), "mse": Mse(), "ties": Ties()}
        if self.classify:
            fields["agreement"] = self.agreed.mean() / self.samples
            fields["agreement_original_decoder"] = self.agreed_original.mean() / self.samples
            fields["ties"] = Ties(analytic=self.ties[0, 0], deployed=self.ties[1].max())
            fields["decision"] = decision(self.rule, self.singly / self.samples / len(self.agreed))
        if self.ranked:
            fields["roc_auc"] = self._roc_auc()
        if self.scored and self.classify:
            fields["accuracy"] = Accuracy(
                analytic=analytic,
                deployed=deployed,
                analytic_interval=wilson_interval(analytic, self.samples),
                deployed_interval=wilson_interval(deployed, self.samples),
            )
        elif self.scored:
            fields["mse"] = Mse(analytic=analytic, deployed=deployed)
        return fields | {"output_error": self.errors.summary()}

    def as_unseen(self) -> Unseen:
        if not self.samples:
            return Unseen(samples=0)
        fields = self.fields()
        figures = {name: fields[name] for name in ("agreement", "accuracy", "mse")}
        return Unseen(samples=self.samples, **figures)

    def chips(self, calibrated_per_chip: bool) -> Chips:
        scored = self.classify and self.scored
        return Chips(
            count=len(self.agreed),
            calibrated_per_chip=calibrated_per_chip,
            agreement=_spread(self.agreed / self.samples) if self.classify else None,
            accuracy=_spread(self.scores[1] / self.samples) if scored else None,
            mse=_spread(self.scores[1] / self.samples) if self.scored and not scored else None,
            output_error_rms=_spread(np.sqrt(self.errors.squares / self.errors.count)),
        )


def _spread(values: Floats) -> Spread:
    std = values.std(ddof=1) if len(values) > 1 else None
    return Spread(
        mean=values.mean(), std=std, min=values.min(), max=values.max(), values=values.tolist()
    )


class Changes(Sums):
    """Of all chip instances, where a sample has one label."""

    ADDED = ("count", "listed", "confusion", "labelled")

    def __init__(self, rule: Rule) -> None:
        self.rule, classes = rule, rule.n_classes
        self.count = self.labelled = 0
        self.listed: list[Change] = []
        self.confusion = np.zeros((classes * (classes <= _MOST_CLASSES),) * 2, np.int64)

    def add(
        self, chip: int, indices: Ints, targets: Floats | None, analytic: Floats, deployed: Floats
    ) -> None:
        before, after = self.rule.labels(analytic)[:, 0], self.rule.labels(deployed)[:, 0]
        labels, changed = (
            None if targets is None else self.rule.wanted(targets)[:, 0],
            np.flatnonzero(before != after),
        )
        self.count, self.labelled = self.count + len(changed), int(labels is not None)
        for k in changed[:_MOST_LISTED]:
            label = None if labels is None else labels[k]
            answers = {"analytic": before[k], "deployed": after[k]}
            self.listed.append(Change(sample=indices[k], chip=chip, label=label, **answers))
        self._keep_the_first()
        if self.confusion.size:
            np.add.at(self.confusion, (before if labels is None else labels, after), 1)

    def __iadd__(self, other: Self) -> Self:
        super().__iadd__(other)
        self._keep_the_first()
        return self

    def _keep_the_first(self) -> None:
        self.listed.sort(key=attrgetter("sample", "chip"))
        del self.listed[_MOST_LISTED:]

    def result(self, instances: int) -> Labels:
        return Labels(
            instances=instances,
            changed=self.count,
            changes=tuple(self.listed),
            confusion=tuple(map(tuple, self.confusion.tolist())) or None,
            confusion_rows="label" if self.labelled else "analytic",
        )
