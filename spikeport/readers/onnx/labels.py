"""The rule by which a file turns its scores into labels, and the check of our copy of it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from snn_base.head import Head
from snn_base.values import Floats, NetworkError
from spikeport.errors import InputError

_MOST_CLASSES = 65_536  # of a table whose entries serve as the classes' numbers


@dataclass(frozen=True)
class Labelling:
    """What an output makes of the tensor `scores`. With none of the rest, it is that tensor."""

    scores: str
    axis: int | None = None  # of an ArgMax
    threshold: Any = None
    ties_go_up: bool = False
    lookups: tuple[Callable[[Any], Any], ...] = ()  # each renames the labels of the one before
    classes: tuple[str, ...] | None = None
    labels: str | None = None  # the tensor with the file's own labels
    judge: Any = None  # the model that gives that tensor
    ranked: bool = False  # it has the runners-up too
    indirect: bool = False  # it is taken before or after a function that keeps the scores' order
    optional: bool = False  # the user asked for the scores, and not for these labels

    def applied(self, head: Head, shape: tuple[int, ...]) -> Head:
        """`shape` is that of the scores in the file, for a batch of one sample."""
        places = np.arange(np.prod(shape, dtype=int)).reshape(shape)
        if self.axis is not None and shape[self.axis] > 1:
            rivals = np.moveaxis(places, self.axis, -1).reshape(-1, shape[self.axis])
            head = self._deciding(head, rivals, None)
        elif self.axis is not None and not self.optional:
            raise NetworkError(
                f"Its labels are taken along axis {self.axis}, on which a sample has one value. "
                f"Mend that axis, or give --output-name {self.scores}."
            )
        elif self.threshold is not None:
            head = self._deciding(head, places.reshape(-1, 1), self._thresholds(shape).tolist())
        names = self.classes or ()
        if head.classes or head.table or names == texts(range(len(names))):
            return head
        fitting = len(names) == head.rule(places.size).n_names
        return replace(head, classes=names, classifies=True) if fitting else head

    @property
    def decides(self) -> bool:
        """Whether the file's labels bind. An optional ArgMax may be one across the samples."""
        return self.labels is not None and not (self.optional and self.axis is not None)

    def _deciding(self, head: Head, rivals: Any, thresholds: Any) -> Head:
        names = self._names(max(rivals.shape[1], 2))
        places = {name: place for place, name in enumerate(dict.fromkeys(names))}
        classes: tuple[str, ...] | None = tuple(places)
        table = [places[name] for name in names]
        if all(name.isdecimal() and int(name) < _MOST_CLASSES for name in names):
            numbers = list(map(int, names))
            # Targets at many positions are not looked up by name, so the numbers must stay.
            if max(numbers) < len(set(numbers)) or (len(rivals) > 1 and thresholds is None):
                classes, table = None, numbers
        if classes and len(rivals) > 1 and thresholds is not None:
            raise NetworkError(
                f"Each of its outputs says {' or '.join(classes)}, where 0 or 1 is needed. Give "
                "--output-name with the result of its comparison."
            )
        return Head(
            head.steps,
            rivals.tolist(),
            thresholds,
            classes,
            classifies=True,
            ties_go_up=self.ties_go_up,
            table=None if table == list(range(len(table))) else table,
        )

    def _names(self, count: int) -> tuple[str, ...]:
        """What the file says for each place among the rivals, or for no and yes."""
        values = np.arange(count)
        try:
            for lookup in self.lookups:
                values = lookup(values)
        except LookupError:
            raise NetworkError(
                f"Its table of labels lacks an entry for one of its {count} classes. Mend that "
                f"table, or give --output-name {self.scores}."
            ) from None
        return texts(values)

    def _thresholds(self, shape: tuple[int, ...]) -> Any:
        try:
            return np.broadcast_to(self.threshold, shape).ravel()
        except ValueError:
            raise NetworkError(
                f"Its thresholds have shape {np.shape(self.threshold)}, which does not fit one "
                f"sample's scores of shape {shape}. Give --output-name {self.scores}."
            ) from None

    def check(self, head: Head, scores: Floats, theirs: Any, origin: str, judge: str) -> None:
        """Our rule must make the file's [sample, label] labels of the file's own scores."""
        rule = head.rule(scores.shape[1])
        # Names that only stand beside the labels, as in the metadata, are not what the file gives.
        own = self._deciding(head, rule.rivals, head.thresholds).classes
        ours = np.array(own or texts(range(rule.n_classes)))[rule.labels(scores)]
        theirs = np.reshape(texts(theirs.ravel()), theirs.shape)
        if self.ranked:
            theirs = _winners(theirs, rule.rivals)
        wrong = np.ones(len(ours), bool) if ours.shape != theirs.shape else (ours != theirs).any(1)
        if self.indirect:  # a softmax rounds unequal values to equal ones
            wrong &= ~rule.tied(scores)
        if wrong.any():
            raise InputError(
                f"{origin}: our reading of its labels differs from {judge} on {wrong.sum()} of "
                f"{len(wrong)} samples, so it was not loaded. Export it with {self.scores} as its "
                "only output, and give --classes or --threshold to say how that is read."
            )


def _winners(ranking: Any, rivals: Any) -> Any:
    """The first of each position's ranked labels. The axes after the ranked one vary fastest."""
    inner = rivals[0, 1] - rivals[0, 0]
    return ranking.reshape(len(ranking), len(rivals) // inner, -1, inner)[:, :, 0].reshape(
        len(ranking), -1
    )


def texts(names: Any) -> tuple[str, ...]:
    """A label reads the same as a truth value, a whole number or a float."""
    values = names.tolist() if isinstance(names, np.ndarray) else names
    plain = (x.decode(errors="replace") if isinstance(x, bytes) else x for x in values)
    return tuple(f"{x + 0.0:.15g}" if isinstance(x, float | bool) else str(x) for x in plain)
