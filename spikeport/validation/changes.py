"""Which samples change their label on the chip, and which classes it confuses."""

import numpy as np

from snn_base.rows import labels_of
from snn_base.sums import Sums
from snn_base.values import Floats, Ints
from spikeport.results.measurements import Change, Labels

_MOST_LISTED, _MOST_CLASSES = 1000, 100


class Changes(Sums):
    """Of the first chip instance."""

    ADDED = ("count", "listed", "confusion", "labelled")

    def __init__(self, classes: int) -> None:
        self.count = self.labelled = 0
        self.listed: list[Change] = []
        self.confusion = np.zeros((classes * (classes <= _MOST_CLASSES),) * 2, np.int64)

    def add(
        self, indices: Ints, targets: Floats | None, analytic: Floats, deployed: Floats
    ) -> None:
        before, after = analytic.argmax(axis=1), deployed.argmax(axis=1)
        labels, changed = (
            None if targets is None else labels_of(targets),
            np.flatnonzero(before != after),
        )
        self.count, self.labelled = len(changed), int(labels is not None)
        for k in changed[:_MOST_LISTED]:
            label = None if labels is None else labels[k]
            self.listed.append(
                Change(sample=indices[k], label=label, analytic=before[k], deployed=after[k])
            )
        if self.confusion.size:
            np.add.at(self.confusion, (before if labels is None else labels, after), 1)

    def result(self) -> Labels:
        return Labels(
            changed=self.count,
            changes=tuple(self.listed[:_MOST_LISTED]),
            confusion=tuple(map(tuple, self.confusion.tolist())) or None,
            confusion_rows="label" if self.labelled else "analytic",
        )
