"""How far a decoder's values are from the model's, or from the labels."""

import numpy as np

from mapper.deployment.deployment import Deployment
from mapper.errors import MappingError
from snn_base.head import FUNCTIONS
from snn_base.values import Floats
from snn_models.origin import Task

# A classifier's values are scaled to this spread before the softmax, whatever their own units.
_LOGIT_SPREAD = 3.0
_VALUES_OF_CLASSIFIER = 0.1  # how much its values count beside its probabilities


class Answers:
    """`usual` holds the model's values for some samples, which set the loss's scale.

    `likely` is the task that is assumed if the deployment does not know its own.
    """

    def __init__(
        self, deployment: Deployment, usual: Floats, labels: bool, likely: Task = "regress"
    ) -> None:
        head, self.rule = deployment.head, deployment.rule
        classifies = (deployment.task or likely) == "classify" or head.classifies
        one_row = self.rule.thresholds is None and self.rule.n_labels == 1 and head.table is None
        self.rivals = bool(classifies and one_row and (head.softmax or not head.steps))
        if labels and not self.rivals and (classifies or head.steps):
            raise MappingError(
                "--labels needs a network that has one output for each class, or whose "
                "decoder gives the target values themselves. Leave the flag out, to aim at the "
                "model's answers."
            )
        self.spread = float(np.sqrt(np.mean(self._centred(usual - usual.mean(axis=0)) ** 2))) or 1.0

    def values(self, model: Floats, targets: Floats | None) -> Floats:
        """What the decoder should give. Labels say nothing about that."""
        return model if targets is None or self.rivals else targets.reshape(model.shape)

    def loss(self, found: Floats, model: Floats, targets: Floats | None) -> tuple[float, Floats]:
        """The mean loss, and each sample's gradient for the decoder's values `found`."""
        misses = (found - self.values(model, targets)) / self.spread
        loss, gradient = float(np.mean(misses**2)), 2 * misses / (self.spread * misses.shape[1])
        if not self.rivals:
            return loss, gradient
        scale = _LOGIT_SPREAD / self.spread
        logs, aims = (FUNCTIONS["log_softmax"](scale * values) for values in (found, model))
        shares = np.exp(aims)
        if targets is not None:
            labels = self.rule.wanted(targets.reshape(len(found), -1))
            shares, aims = (labels == np.arange(found.shape[1])).astype(float), 0.0
        divergence = float(np.mean(np.sum(shares * (aims - logs), axis=1)))
        return (
            divergence + _VALUES_OF_CLASSIFIER * loss,
            scale * (np.exp(logs) - shares) + _VALUES_OF_CLASSIFIER * gradient,
        )

    def _centred(self, values: Floats) -> Floats:
        return values - values.mean(axis=1, keepdims=True) if self.rivals else values
