"""What the host does after the decoder, and the one rule that turns outputs into labels.

Every export carries a copy of this file, so it imports only the standard library and NumPy, and
runs on Python 3.10 with NumPy 1.26.
"""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np


def _log_softmax(x: Any) -> Any:
    x = x - x.max(axis=-1, keepdims=True)
    return x - np.log(np.exp(x).sum(axis=-1, keepdims=True))


FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "identity": lambda x: x,
    "sigmoid": lambda x: np.exp(-np.logaddexp(0, -x)),
    "tanh": np.tanh,
    "softmax": lambda x: np.exp(_log_softmax(x)),
    "log_softmax": _log_softmax,
    "log": lambda x: np.log(np.maximum(x, np.finfo(float).tiny)),
    "exp": np.exp,
}


@dataclass(frozen=True)
class Step:
    """function(values[sources] · scales + offsets), clipped to `limits`.

    The values are the decoder's, and then the results of each earlier step. `sources` is a list of
    rows, and a softmax is taken over each row.
    """

    function: str
    sources: Any
    scales: Any = 1.0
    offsets: Any = 0.0
    limits: Any = None

    def __call__(self, values: Any) -> Any:
        given = values[:, np.array(self.sources)] * self.scales + self.offsets
        results = FUNCTIONS[self.function](given).reshape(len(values), np.size(self.sources))
        return results if self.limits is None else results.clip(*self.limits)


@dataclass(frozen=True)
class Head:
    """The last step gives the outputs. Without any step, they are the decoder's values.

    A sample has a label for each row of `rivals`: the place in that row of the largest output or,
    with `thresholds`, whether the row's last output is above its own. A `table` then turns that
    number into a class. All fields are JSON values.
    """

    steps: tuple[Step, ...] = ()
    rivals: Any = None  # by default one row of all outputs
    thresholds: Any = None  # by default none, but 0 for a single output
    classes: tuple[str, ...] | None = None  # with several thresholds, a name for each
    classifies: bool = False  # the file or the user says that the outputs stand for labels
    ties_go_up: bool = False  # the last of equal rivals wins, and a threshold itself says yes
    table: Any = None
    # Several probabilities may each say yes or no, or compete, and only the targets show which.
    open_to_targets: bool = False
    competing: bool = False

    @classmethod
    def of_softmax(cls, function: str | None, size: int) -> "Head":
        row = [list(range(size))]
        return cls((Step(function, row),), row, classifies=size > 1) if function else cls()

    @property
    def softmax(self) -> str | None:
        """The kind of softmax, if one over all values is the only step."""
        step = self.steps[0] if len(self.steps) == 1 else Step("", ())
        plain = self.of_softmax(step.function, np.size(step.sources)).steps
        return step.function if "softmax" in step.function and self.steps == plain else None

    @classmethod
    def from_json(cls, text: str) -> "Head":
        stored = json.loads(text)
        classes = stored["classes"] and tuple(map(str, stored["classes"]))
        steps = tuple(Step(**step) for step in stored["steps"])
        return cls(**stored | {"steps": steps, "classes": classes})

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    def __call__(self, values: Any) -> Any:
        if not self.steps:
            return values
        known = values.reshape(-1, values.shape[-1])
        for step in self.steps:
            known = np.hstack([known, outputs := step(known)])
        return outputs.reshape(*values.shape[:-1], outputs.shape[1])

    def n_outputs(self, n_values: int) -> int:
        return int(np.size(self.steps[-1].sources)) if self.steps else n_values

    def rule(self, n_outputs: int) -> "Rule":
        one_row = self.rivals is None or self.competing
        rivals, cuts = np.arange(n_outputs)[None] if one_row else np.array(self.rivals), None
        if rivals.shape[1] == 1 or not (self.thresholds is None or self.competing):
            cuts = np.zeros(len(rivals)) + (self.thresholds or 0.0)
        table = np.arange(max(rivals.shape[1], 2)) if self.table is None else np.array(self.table)
        return Rule(rivals, cuts, table, self.ties_go_up)

    def fits(self, n_values: int) -> bool:
        """Whether it can follow a decoder with that many values."""
        try:
            outputs = self(np.zeros((1, n_values)))
            rule = self.rule(outputs.shape[1])
            rule.labels(outputs)
            sound = len(np.bincount(rule.table)) and len(rule.table) == max(rule.rivals.shape[1], 2)
        except (ValueError, IndexError, KeyError, TypeError):
            return False
        return bool(sound) and (self.classes is None or len(self.classes) == rule.n_names)


@dataclass(frozen=True, eq=False)
class Rule:
    """From [sample, output] values to [sample, label] numbers of classes.

    Both may have an axis of steps after the samples. A sample then counts by its share of steps.
    """

    rivals: Any
    thresholds: Any
    table: Any  # the class for each place in a row of rivals, or for no and yes
    ties_go_up: bool

    @property
    def n_labels(self) -> int:
        return len(self.rivals)

    @property
    def n_classes(self) -> int:
        """That each label can name."""
        return max(int(self.table.max()) + 1, 2)

    @property
    def multi_label(self) -> bool:
        """Several outputs each say yes or no."""
        return self.n_labels > 1 and self.rivals.shape[1] == 1

    @property
    def per_position(self) -> bool:
        """Each of several positions, such as pixels, has a class."""
        return self.n_labels > 1 and not self.multi_label

    @property
    def binary(self) -> bool:
        """Each label is a yes or a no, whose scores can be ranked."""
        return self.n_classes == 2 and not self.per_position

    @property
    def n_names(self) -> int:
        return self.n_labels if self.multi_label else self.n_classes

    def labels(self, outputs: Any) -> Any:
        rows = outputs[..., self.rivals]
        if self.thresholds is not None:
            above = np.greater_equal if self.ties_go_up else np.greater
            return self.table[above(rows[..., -1], self.thresholds).astype(np.int64)]
        order = slice(None, None, -1 if self.ties_go_up else 1)
        return self.table[order][rows[..., order].argmax(axis=-1)]

    def scores(self, outputs: Any) -> Any:
        """[sample, label] how much speaks for the second of two classes."""
        rows = outputs[..., self.rivals].astype(float)
        if self.thresholds is not None:
            return rows[..., -1] * (self.table[1] - self.table[0])
        no, yes = (rows.max(axis=-1, where=self.table == k, initial=-np.inf) for k in (0, 1))
        return yes - no

    def tied(self, outputs: Any) -> Any:
        """[sample] whether rivals of several classes share the largest output."""
        if self.thresholds is not None:
            return np.zeros(len(outputs), bool)
        rows = outputs[..., self.rivals]
        losers = self.table != self.labels(outputs)[..., None]
        ties = losers & (rows == rows.max(axis=-1, keepdims=True))
        return ties.any(axis=tuple(range(1, ties.ndim)))

    def wanted(self, targets: Any) -> Any:
        """The labels that [sample, target] numbers of classes, or marks of 0 and 1, stand for."""
        if targets.shape[-1] == self.n_labels:
            return targets.astype(np.int64)
        if self.multi_label:
            return (targets == np.arange(self.n_labels)).astype(np.int64)
        if self.n_labels == 1:
            places = targets.argmax(axis=-1)[..., None]
            marks_outputs = self.n_classes != targets.shape[-1] == len(self.table)
            return self.table[places] if marks_outputs else places
        return self.table[targets[..., self.rivals].argmax(axis=-1)]

    def alike(self, labels: Any, others: Any) -> Any:
        """[sample] 1 if all labels are the same, else 0; with positions, the share that is."""
        same = labels == others
        same = same.mean(axis=-1) if self.per_position else same.all(axis=-1)
        return same.mean(axis=1) if same.ndim > 1 else same

    def kept(self, outputs: Any, others: Any) -> Any:
        """[sample] how far two sets of outputs give the same labels."""
        return self.alike(self.labels(outputs), self.labels(others))

    def correct(self, outputs: Any, targets: Any) -> Any:
        return self.alike(self.labels(outputs), self.wanted(targets))

    def predictions(self, outputs: Any, classes: Any) -> Any:
        """[sample] its class, by name or else by number. Several are joined by semicolons."""
        labels = self.labels(outputs)
        names = np.array(classes) if classes else np.arange(self.n_names)
        if self.n_labels == 1:
            return names[labels[..., 0]]
        chosen = labels > 0 if self.multi_label else labels
        joined = [";".join(names[row].astype(str)) for row in chosen.reshape(-1, self.n_labels)]
        return np.array(joined, str).reshape(labels.shape[:-1])
