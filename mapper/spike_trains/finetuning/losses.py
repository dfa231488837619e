"""What the tuning of a spike-train network aims at, as gradients by each neuron's outputs."""

import math
from typing import Any

import numpy as np

from snn_base.compiled import compiled
from snn_base.values import Floats, Ints, Mask

_TRACE_KEPT = math.exp(-1 / 5)  # per step


def answered(values: Floats, lengths: Ints) -> Floats:
    """[answer, output]: one for each sample, or for each of its own steps."""
    return values if values.ndim == 2 else values[own_steps(lengths, values.shape[1])]


def own_steps(lengths: Ints, steps: int) -> Mask:
    return np.arange(steps) < lengths[:, None]


def each_answer(targets: Floats, lengths: Ints, by_steps: bool) -> Floats:
    """Where there is an answer in each step, a sample's one target holds for all of them."""
    if not by_steps:
        return targets
    return answered(targets, lengths) if targets.ndim == 3 else np.repeat(targets, lengths, axis=0)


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
