"""Rounding with error feedback: later weights make up for what the earlier ones lost."""

from typing import Any

import numpy as np

from snn_base.compiled import compiled
from snn_base.values import Floats


def with_feedback(factor: Floats, wanted: Floats, low: Any, high: Any, real: int = 0) -> Floats:
    """Weights in [low, high] that act most like `wanted`; all are [weight, candidate].

    An error e costs |R·e|², where R is the upper triangle of `factor`. The first `real` weights
    are not rounded, and so take what is left.
    """
    low, high = (np.full(wanted.shape, limit, np.float64) for limit in (low, high))
    weights, errors = np.array(wanted, order="C"), np.zeros(wanted.shape[::-1])
    _one_at_a_time(np.ascontiguousarray(factor), weights, low, high, real, errors)
    return weights


def with_free_bias(factor: Floats, wanted: Floats, largest: float) -> Floats:
    """The first row is a bias, which is real and has no limit. The others become whole."""
    limits = np.full((len(wanted), 1), float(largest))
    limits[0] = np.inf
    return with_feedback(factor, wanted, -limits, limits, real=1)


@compiled
def _one_at_a_time(
    factor: Floats, weights: Floats, low: Floats, high: Floats, real: int, errors: Floats
) -> None:
    """Babai's nearest plane: settle the last weight, and push its error onto the others."""
    count, candidates = weights.shape
    for k in range(count - 1, -1, -1):
        row = factor[k, k + 1 :]
        for c in range(candidates):
            settled = errors[c, k + 1 :]
            push = 0.0
            for i in range(len(row)):
                push += row[i] * settled[i]
            wanted = weights[k, c]
            value = wanted + push / factor[k, k]
            weights[k, c] = min(max(value if k < real else np.rint(value), low[k, c]), high[k, c])
            errors[c, k] = wanted - weights[k, c]
