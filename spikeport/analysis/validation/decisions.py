"""How outputs became labels, and how well yes-or-no outputs rank the samples."""

from collections.abc import Iterator

import numpy as np

from snn_base.head import Rule
from snn_base.values import Floats, Ints
from snn_models.model import Model
from spikeport.results.records.answers import Decision


def roc_auc(scores: Floats, labels: Ints) -> float | None:
    """The chance that a yes scores above a no; a tie counts half. Both are [sample, label].

    It is the mean over the labels that have samples of both kinds.
    """
    areas = []
    for values, marks in zip(scores.T, labels.T > 0, strict=True):
        yes, no = values[marks], np.sort(values[~marks])
        if len(yes) and len(no):
            beaten = no.searchsorted(yes) + no.searchsorted(yes, "right")
            areas.append(beaten.mean() / (2 * len(no)))
    return float(np.mean(areas)) if areas else None


def decision(rule: Rule, label_agreement: float | None = None) -> Decision:
    cuts = rule.thresholds
    name = "binary" if rule.binary else "largest output"
    if rule.n_labels > 1:
        name = "multi-label" if rule.multi_label else "per position"
    return Decision(
        rule=name,
        threshold=None if cuts is None or np.ptp(cuts) else _as_written(cuts[0]),
        label_agreement=label_agreement if rule.multi_label else None,
    )


def _as_written(threshold: float) -> float:
    """A file's 0.8 is a little more in single precision."""
    single = np.float32(np.clip(threshold, -1e38, 1e38))
    return float(str(single)) if float(single) == threshold else threshold


def guesses(network: Model, targets: Floats | None = None) -> Iterator[str]:
    """Warnings for a classifier whose file leaves open how its outputs are meant."""
    if network.n_outputs == 1 and network.head.thresholds is None:
        yield (
            "The one output is not a probability, so it was taken as a logit: above 0 means class "
            "1. If it was fitted to the values 0 and 1, give --threshold 0.5 or --task regress; "
            "--threshold 0 ends this warning."
        )
    if network.head.competing:
        yield (
            "Each output is a probability of its own, but the targets give each sample one class, "
            "so the largest output was taken as the label. If each output should say yes or no by "
            "itself, give --threshold 0.5."
        )
    if network.rule.multi_label and targets is not None and targets.shape[-1] == 1:
        yield (
            "Each output says yes or no by itself, but the data has one class per sample, so a "
            "sample is right only if that output alone says yes. To take the largest output, "
            "leave out --threshold, or give a file that ends before its comparison."
        )
