"""Fit each neuron of the chip so that it fires when the model's does.

With the model's spikes as its inputs and as its resets, a neuron's potential is linear in its
weights and bias, unless a register saturates. We match it to the model's potential by least
squares, in which a step counts by how much it bears on a spike. Repeating that minimises the
cross-entropy between the two neurons' soft decisions to fire. Potentials are in thresholds here.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mapper.spike_trains.activity import Activity, weighted
from mapper.spike_trains.levels import RealLevel
from mapper.spike_trains.wiring import ChipWiring
from snn_base.compiled import compiled, in_threads, inner
from snn_base.progress import progress
from snn_base.projections import Sparse
from snn_base.values import Floats

_ROUNDS = 2
_DAMPING = 0.3  # holds each weight to its own value, as that many steps at the threshold would
_LEAST_BEARING = 0.01
# Fitting each weight costs steps × fan-in² per neuron, and needs many steps per weight.
_MOST_PRODUCTS, _STEPS_PER_WEIGHT, _MOST_STEPS = 1e10, 50, 60_000


@dataclass(frozen=True)
class Fit:
    seen: Activity
    wiring: ChipWiring
    softness: float  # how far from the threshold a step still bears on a spike

    def __call__(self, level: RealLevel, extra_synapses: bool) -> RealLevel:
        """With shared kernels or very many synapses, only thresholds and biases are fitted."""
        fan_in, (samples, steps, _) = level.synapses.fan_in + 3.0, self.seen.spikes.shape
        count = min(samples, int(min(_MOST_PRODUCTS / (fan_in**2).sum(), _MOST_STEPS) // steps))
        if level.groups == len(fan_in) and count * steps >= _STEPS_PER_WEIGHT * fan_in.max():
            synapses = self._extended(level) if extra_synapses else level.synapses.sparse
            return self._each_weight(level, synapses, self.seen.spikes[:count])
        if any(getattr(part, "delays", None) is not None for part in level.synapses.parts):
            return level
        return self._each_group(level, self.seen.spikes)

    def _first(self, level: RealLevel) -> int:
        return self.seen.network.level_slices[level.index + 1].start

    def _extended(self, level: RealLevel) -> Sparse:
        """A neuron that hears itself can make up for another reset, and one that hears the start
        spike for a bias that acts too soon."""
        network, synapses, sources = self.seen.network, level.synapses.sparse, []
        other_reset = level.reset != network.nodes[level.index].reset or level.pinned
        if other_reset and self.wiring.rule.latency == 1:
            sources.append(self._first(level) + np.arange(synapses.size))
        # Inputs that skip a level would keep a chip from using its output neurons.
        skips = self.wiring.rule.readout_neurons and level.index > self.wiring.on_chip.start
        hears_start_spike = self.wiring.references and not skips
        if hears_start_spike:
            sources.append(np.full(synapses.size, network.n_total))
        for source in sources:
            targets = synapses.targets
            new = np.setdiff1d(np.arange(len(source)), targets[synapses.sources == source[targets]])
            old = (targets, synapses.sources, synapses.weights, synapses.all_delays)
            added = (new, source[new], 0 * new, 0 * new)
            synapses = Sparse.from_edges(synapses.size, *map(np.append, old, added))
        return synapses

    def _each_weight(self, level: RealLevel, synapses: Sparse, spikes: Any) -> RealLevel:
        first, goals, factors = self._first(level), self.seen.goals(level.index), {}
        weights, bias = synapses.weights.copy(), level.bias.copy()
        waits = synapses.all_delays + (synapses.sources >= first) + self.wiring.lags[first]
        waits += self.wiring.timing_errors(level.index, synapses)
        waits[synapses.sources == self.seen.network.n_total] = self.wiring.rule.input_latency

        def fit(part: slice) -> None:
            j, row = part.start, synapses.row(part.start)
            if (threshold := level.thresholds[j]) < np.inf:
                inputs = (spikes, synapses.sources[row].copy(), waits[row].astype(np.int64))
                given = (inputs, spikes[:, :, first + j], goals[: len(spikes), :, j])
                start = np.append(0, weights[row] / threshold)
                found, factors[j] = self._solved(level, np.full(len(spikes), j), *given, start)
                bias[j], weights[row] = bias[j] + found[0] * threshold, found[1:] * threshold
            advance(1)

        with progress("Fitting the neurons", synapses.size) as advance:
            in_threads(fit, synapses.size, 1)
        synapses = replace(synapses, weights=weights)
        return replace(level, synapses=synapses, bias=bias, factors=factors)

    def _each_group(self, level: RealLevel, spikes: Any) -> RealLevel:
        """All inputs together count as one synapse, whose weight then divides the threshold."""
        first, goals = self._first(level), self.seen.goals(level.index)
        heard, waits = spikes.copy(), self.wiring.lags[[first]].astype(np.int64)
        heard[:, 1:, first:], heard[:, 0, first:] = spikes[:, :-1, first:], 0
        sums, (samples, steps, size) = weighted(level.synapses, heard), goals.shape
        thresholds, bias = level.thresholds.copy(), level.bias.copy()
        for group in range(level.groups):
            members = np.arange(group, size, level.groups)
            members = members[thresholds[members] < np.inf]
            if count := samples * len(members):
                trials = np.linspace(0, count - 1, min(count, 1 + _MOST_STEPS // steps), dtype=int)
                k, j = trials % samples, members[trials // samples]
                inputs = (sums[k, :, j] / thresholds[j, None])[:, :, None].astype(
                    np.float32, order="C"
                )
                given = ((inputs, 0 * waits, waits), spikes[k, :, first + j], goals[k, :, j])
                (more, gain), _ = self._solved(level, j, *given, np.array([0.0, 1.0]))
                if gain > 0:
                    bias[members] = (bias[members] + more * thresholds[members]) / gain
                    thresholds[members] /= gain
        return replace(level, thresholds=thresholds, bias=bias)

    def _solved(
        self, level: RealLevel, neurons: Any, inputs: Any, spikes: Any, goals: Any, start: Floats
    ) -> tuple[Floats, Any]:
        """What to add to the bias, then the weights; and the Cholesky factor of their cost.

        Each trial has one of `neurons`, and its spikes and goals in the model's steps.
        """
        # The chip starts before the model's first step, and should be silent until then.
        lead = np.zeros((len(goals), int(self.wiring.lags[self._first(level)])), np.float32)
        spikes, goals = (np.ascontiguousarray(np.hstack([lead, each])) for each in (spikes, goals))
        rules = (
            level.current_decay,
            level.potential_decay,
            level.gain,
            level.bias / level.thresholds,
        )
        shared = (level.reset == "subtract", level.bursts, 2.0 if level.pinned else np.inf)
        given = (inputs, spikes, goals, np.column_stack(rules)[neurons], shared, self.softness)
        rows, found = np.empty((goals.size, len(start) + 1)), start
        for _ in range(_ROUNDS):
            used = rows[: _conditions(*given, found, np.zeros((3, len(start))), rows)]
            products = used.T @ used  # in single precision, the BLAS kernel would change weights
            gram = products[:-1, :-1]
            damping = _DAMPING + 1e-5 * np.diag(gram)  # also keeps large sums well conditioned
            gram += np.diag(damping)
            found = found + np.linalg.solve(gram, products[:-1, -1] + damping * (start - found))
        return found, np.linalg.cholesky(gram).T


@inner
def _soft(excess: float, soft: float) -> float:
    """A decision to fire, from −`soft` to `soft`."""
    return soft * math.tanh(excess / soft)


@inner
def _bearing(v: float, goal: float, bursts: bool, soft: float) -> tuple[float, float]:
    """How much a step counts, and by how much its potential should rise."""
    miss = goal - v + 1e-7
    pull = _soft(v + miss - 1, soft) - _soft(v - 1, soft)
    bearing = pull / miss
    if bursts and v > 1.5 + 1e-6:  # it must also stay clear of a second spike
        push = _soft(v - 2, soft) - _soft(-0.5, soft)
        bearing += push / (v - 1.5)
        miss = (pull - push) / (bearing + 1e-30)
    return bearing, miss


@compiled
def _conditions(
    inputs: Any,
    spikes: Any,
    goals: Any,
    rules: Floats,
    shared: Any,
    soft: float,
    values: Floats,
    work: Floats,
    rows: Any,
) -> int:
    """Fill a row for each step that bears on a spike, and return how many there are.

    It has the potential's slope by each of the `values`, and then the miss. Both states
    saturate at ±`limit`. A synapse hears a column of `sent`, some steps later.
    """
    (sent, columns, waits), (subtracts, bursts, limit) = inputs, shared
    count, size = 0, len(columns)
    heard, du, dv = work[0], work[1], work[2]
    for trial in range(len(goals)):
        keep_u, keep_v, gain = 1 - rules[trial, 0], 1 - rules[trial, 1], rules[trial, 2]
        bias, u, v, by_bias = rules[trial, 3] + values[0], 0.0, 0.0, 0.0
        kept = 0.0  # of the potential's slopes, which a reset or a limit clears
        for step in range(goals.shape[1]):
            u *= keep_u
            for k in range(size):
                when = step - waits[k]
                heard[k] = sent[trial, when, columns[k]] if 0 <= when < sent.shape[1] else 0.0
                u += gain * values[k + 1] * heard[k]
            free, earlier = abs(u) <= limit * gain, keep_u * (step > 0)
            for k in range(size):
                du[k] = free * (earlier * du[k] + gain * heard[k])
                dv[k] = kept * dv[k] + du[k]
            u = u if free else math.copysign(limit * gain, u)
            v, by_bias = keep_v * v + u + bias, kept * by_bias + 1
            bearing, miss = _bearing(v, goals[trial, step], bursts, soft)
            if bearing > _LEAST_BEARING:
                root = math.sqrt(bearing)
                rows[count, 0], rows[count, size + 1] = root * by_bias, root * miss
                for k in range(size):
                    rows[count, k + 1] = root * dv[k]
                count += 1
            kept = keep_v
            if abs(v) > limit:
                v, kept = math.copysign(limit, v), 0.0
            if subtracts:
                v -= spikes[trial, step]
            elif spikes[trial, step]:
                v, kept = 0.0, 0.0
    return count
