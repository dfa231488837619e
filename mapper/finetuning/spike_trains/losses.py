"""What the tuning of a spike-train network aims at, as gradients by each neuron's outputs."""

import math
from typing import Any

import numpy as np

from mapper.deployment.deployment import Deployment
from mapper.errors import MappingError
from snn_base.compiled import compiled
from snn_base.head import FUNCTIONS
from snn_base.values import Floats, Ints

_LOGIT_SPREAD = 3.0  # a classifier's values are scaled to it, whatever their own units
_TRACE_KEPT = math.exp(-1 / 5)  # per step


class Answers:
    """How far the decoder's values are from the model's, and from the labels.

    `usual` holds the model's values for some samples, which set the scale.
    """

    def __init__(self, deployment: Deployment, usual: Floats, labels: bool) -> None:
        head, self.rule = deployment.head, deployment.rule
        classifies = deployment.task != "regress" and usual.shape[-1] > 1
        one_row = self.rule.thresholds is None and self.rule.n_labels == 1 and head.table is None
        self.rivals = bool(classifies and one_row and (head.softmax or not head.steps))
        if labels and not self.rivals and (deployment.task != "regress" or head.steps):
            raise MappingError(
                "--labels needs a network that has one output for each class, or whose decoder "
                "gives the target values themselves. Leave the flag out, to aim at the model's "
                "answers."
            )
        self.spread = float(np.std(self._centred(usual))) or 1.0

    def _centred(self, values: Floats) -> Floats:
        return values - values.mean(axis=-1, keepdims=True) if self.rivals else values

    def _logs(self, values: Floats) -> Floats:
        return FUNCTIONS["log_softmax"](values * _LOGIT_SPREAD / self.spread)

    def _wanted(self, targets: Floats, found: Floats) -> Floats:
        """A sample's one target holds for all its steps."""
        by_step = found.ndim == 3 and targets.shape[1:2] == found.shape[1:2]
        targets = targets.reshape(*found.shape[: 1 + by_step], -1)
        if self.rivals:
            targets = self.rule.wanted(targets) == np.arange(found.shape[-1])
        return targets[:, None] if targets.ndim < found.ndim else targets

    def losses(self, found: Floats, model: Floats, targets: Floats | None) -> Floats:
        """For each answer: the squared error in spreads, or for classes the cross-entropy."""
        wanted = model if targets is None else self._wanted(targets, found)
        if targets is not None and self.rivals:
            return -np.sum(wanted * self._logs(found), axis=-1)
        return np.mean((self._centred(found - wanted) / self.spread) ** 2, axis=-1)

    def gradient(self, found: Floats, model: Floats, targets: Floats | None) -> Floats:
        """By `found`. For classes it is that of the cross-entropy, which looks at close rivals."""
        wanted = model if targets is None else self._wanted(targets, found)
        if not self.rivals:
            return (found - wanted) / self.spread**2
        shares = np.exp(self._logs(model)) if targets is None else wanted
        return (np.exp(self._logs(found)) - shares) * _LOGIT_SPREAD / self.spread


def by_step(by_read: Floats, outputs: Floats, lengths: Ints, readout: str) -> Floats:
    """The gradient by [sample, step, neuron] `outputs`, from that by what the readout gives."""
    steps, ends = np.arange(outputs.shape[1])[:, None], lengths[:, None, None]
    if readout == "steps":
        return by_read * (steps < ends) / ends
    if readout == "max":
        counted = steps == np.where(steps < ends, outputs, -np.inf).argmax(axis=1)[:, None]
    else:
        counted = steps == ends - 1 if readout == "last" else steps < ends
    return by_read[:, None] * counted / (ends if readout == "mean" else 1)


@compiled
def by_traces(surplus: Any) -> None:
    """Turn [sample, step, neuron] spikes too many into the gradient of their traces' squares.

    A trace decays exponentially, and that of one spike has an energy of 1.
    """
    kept, gain = np.float32(_TRACE_KEPT), np.float32(1 - _TRACE_KEPT**2)
    for own in surplus:
        for step in range(1, len(own)):
            for j in range(own.shape[1]):
                own[step, j] += kept * own[step - 1, j]
        for step in range(len(own) - 1, -1, -1):
            for j in range(own.shape[1]):
                later = own[step + 1, j] if step + 1 < len(own) else np.float32(0)
                own[step, j] = gain * own[step, j] + kept * later
