"""Fit each neuron of the chip so that it fires when the model's does.

With the model's spikes as its inputs and as its resets, a neuron's potential is linear in its
weights and bias, unless a register saturates. We match it to the model's potential by least
squares, in which a step counts by how much it bears on a spike. Repeating that minimises the
cross-entropy between the two neurons' soft decisions to fire. Potentials are in thresholds here.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from mapper.trains.activity import Activity, weighted
from mapper.trains.levels import RealLevel
from snn_base.compiled import compiled, in_threads
from snn_base.projections import Sparse
from snn_base.values import Floats

_SOFTNESS = 0.15  # how far from the threshold a step still bears on a spike
_ROUNDS = 4
_DAMPING = 0.3  # holds each weight to its own value, as that many steps at the threshold would
_LEAST_BEARING = 0.01
# Fitting each weight costs steps × fan-in² per neuron, and needs many steps per weight.
_MOST_PRODUCTS, _STEPS_PER_WEIGHT, _MOST_STEPS = 2e10, 50, 100_000


def fitted(level: RealLevel, seen: Activity, own_synapse: bool) -> RealLevel:
    """With `own_synapse`, each neuron hears itself, which makes up for another reset.

    Of a level with shared kernels or very many synapses, only thresholds and biases are fitted.
    """
    model, fan_in = seen.network.stepped[level.index], level.synapses.fan_in + 2.0
    origin = model.reset_potential * (seen.network.convention.reset == "zero")
    with np.errstate(invalid="ignore"):
        goals = (seen.potentials(level.index) - origin) / (model.threshold - origin)
    neurons = seen.network.level_slices[level.index + 1]
    samples, steps = goals.shape[:2]
    count = min(samples, int(min(_MOST_PRODUCTS / (fan_in**2).sum(), _MOST_STEPS) // steps))
    if level.groups == len(fan_in) and count * steps >= _STEPS_PER_WEIGHT * fan_in.max():
        synapses = level.synapses.sparse
        synapses = _with_own(synapses, neurons.start) if own_synapse else synapses
        return _each_weight(replace(level, synapses=synapses), seen.spikes[:count], goals, neurons)
    if any(getattr(part, "delays", None) is not None for part in level.synapses.parts):
        return level
    return _each_group(level, seen.spikes, goals, neurons)


def _with_own(synapses: Sparse, first: int) -> Sparse:
    targets = synapses.targets
    new = np.setdiff1d(np.arange(synapses.size), targets[synapses.sources == targets + first])
    old = (targets, synapses.sources, synapses.weights, synapses.all_delays)
    return Sparse.from_edges(
        synapses.size, *map(np.append, old, (new, new + first, *[0 * new] * 2))
    )


def _each_weight(level: RealLevel, spikes: Any, goals: Floats, neurons: slice) -> RealLevel:
    synapses, factors = level.synapses.sparse, {}
    weights, bias = synapses.weights.copy(), level.bias.copy()
    waits = synapses.all_delays.astype(np.int64) + (synapses.sources >= neurons.start)

    def fit(part: slice) -> None:
        j, row = part.start, synapses.row(part.start)
        if (threshold := level.thresholds[j]) < np.inf:
            inputs = _late(spikes.take(synapses.sources[row], axis=2), waits[row])
            start = np.append(0, weights[row] / threshold)
            given = (inputs, spikes[:, :, neurons.start + j], goals[: len(spikes), :, j])
            found, factors[j] = _solved(level, np.full(len(spikes), j), *given, start)
            bias[j], weights[row] = bias[j] + found[0] * threshold, found[1:] * threshold

    in_threads(fit, synapses.size, 1)
    return replace(level, synapses=replace(synapses, weights=weights), bias=bias, factors=factors)


def _each_group(level: RealLevel, spikes: Any, goals: Floats, neurons: slice) -> RealLevel:
    """All inputs together count as one synapse, whose weight then divides the threshold."""
    closing = (np.arange(spikes.shape[2]) >= neurons.start).astype(np.int64)
    recurrent = any(part.sources.max(initial=0) >= neurons.start for part in level.synapses.parts)
    inputs = weighted(level.synapses, _late(spikes.copy(), closing) if recurrent else spikes)
    thresholds, bias, (samples, steps, size) = (
        level.thresholds.copy(),
        level.bias.copy(),
        goals.shape,
    )
    for group in range(level.groups):
        members = np.arange(group, size, level.groups)
        members = members[thresholds[members] < np.inf]
        if count := samples * len(members):
            trials = np.linspace(0, count - 1, min(count, 1 + _MOST_STEPS // steps), dtype=np.int64)
            k, j = trials % samples, members[trials // samples]
            heard = (inputs[k, :, j] / thresholds[j, None]).astype(np.float32)[:, :, None]
            given = (heard, spikes[k, :, neurons.start + j], goals[k, :, j])
            (more, gain), _ = _solved(level, j, *given, np.array([0.0, 1.0]))
            if gain > 0:
                bias[members] = (bias[members] + more * thresholds[members]) / gain
                thresholds[members] /= gain
    return replace(level, thresholds=thresholds, bias=bias)


def _late(inputs: Any, waits: Any) -> Any:
    """Delay each column of [sample, step, column] in place."""
    for wait in np.unique(waits[waits > 0]):
        inputs[:, wait:, waits == wait] = inputs[:, :-wait, waits == wait]
        inputs[:, :wait, waits == wait] = 0
    return inputs


def _solved(
    level: RealLevel, neurons: Any, inputs: Any, spikes: Any, goals: Floats, start: Floats
) -> tuple[Floats, Floats]:
    """What to add to the bias, then the weights; and the Cholesky factor of their cost.

    Each trial has one of `neurons`, its [step, synapse] `inputs`, its spikes and its goals.
    """
    bias = level.bias / level.thresholds
    rules = np.column_stack([level.current_decay, level.potential_decay, level.gain, bias])[neurons]
    shared = (level.reset == "subtract", 2.0 if level.pinned else np.inf, level.lag)
    given = (inputs, np.ascontiguousarray(spikes), np.ascontiguousarray(goals), rules, *shared)
    rows, found = np.empty((goals.size, len(start) + 1), np.float32), start
    for _ in range(_ROUNDS):
        used = rows[: _conditions(*given, found, rows)]
        products = (used.T @ used).astype(np.float64)
        gram = products[:-1, :-1]
        damping = _DAMPING + 1e-5 * np.diag(gram)  # also outweighs single precision's errors
        gram += np.diag(damping)
        found = found + np.linalg.solve(gram, products[:-1, -1] + damping * (start - found))
    return found, np.linalg.cholesky(gram).T


@compiled
def _conditions(
    inputs: Any,
    spikes: Any,
    goals: Floats,
    rules: Floats,
    subtracts: bool,
    limit: float,
    lag: int,
    values: Floats,
    rows: Any,
) -> int:
    """Fill a row for each step that bears on a spike, and return how many there are.

    It has the potential's slope by each of the `values`, and then the miss. Both states
    saturate at ±`limit`, and the bias acts for `lag` steps before the first input.
    """
    count, size = 0, inputs.shape[2]
    du, dv = np.empty(size), np.empty(size)
    for trial in range(len(inputs)):
        keep_u, keep_v, gain = 1 - rules[trial, 0], 1 - rules[trial, 1], rules[trial, 2]
        bias, by_bias = rules[trial, 3] + values[0], 0.0
        for _ in range(lag):
            by_bias = keep_v * by_bias + 1
        u, v, du[:], dv[:] = 0.0, bias * by_bias, 0.0, 0.0
        for step in range(inputs.shape[1]):
            heard, arrived = inputs[trial, step], 0.0
            for k in range(size):
                du[k] = keep_u * du[k] + gain * heard[k]
                arrived += values[k + 1] * heard[k]
            u = keep_u * u + gain * arrived
            if abs(u) > limit * gain:
                u, du[:] = np.sign(u) * limit * gain, 0.0
            for k in range(size):
                dv[k] = keep_v * dv[k] + du[k]
            v, by_bias = keep_v * v + u + bias, keep_v * by_bias + 1
            miss = goals[trial, step] - v
            ours, theirs = np.tanh((v - 1) / _SOFTNESS), np.tanh((v + miss - 1) / _SOFTNESS)
            bearing = (theirs - ours) * _SOFTNESS / miss if abs(miss) > 1e-6 else 1 - ours**2
            if bearing > _LEAST_BEARING:
                row, root, count = rows[count], np.sqrt(bearing), count + 1
                row[0], row[size + 1] = root * by_bias, root * miss
                for k in range(size):
                    row[k + 1] = root * dv[k]
            if abs(v) > limit:
                v, by_bias, dv[:] = np.sign(v) * limit, 0.0, 0.0
            if spikes[trial, step] and subtracts:
                v -= spikes[trial, step]
            elif spikes[trial, step]:
                v, by_bias, dv[:] = 0.0, 0.0, 0.0
    return count
