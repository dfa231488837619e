"""Recorded spikes, replayed through the model's leaky neuron, and the gradient that follows.

Each neuron hears the spikes that were recorded, and its potential is moved to the nearest value
that explains its own. So the replay stays close to any chip, whose exact rule it need not know.
The backward pass does not see that move, and gives a spike the slope of a soft step.
"""

from typing import Any, NamedTuple

import numpy as np

from snn_base import leaky
from snn_base.compiled import compiled, inner
from snn_base.leaky import State, Terms
from snn_base.values import Floats, Ints

SLOPE_WIDTH = 0.2  # in thresholds
_CLEAR = 1e-6  # by so many thresholds, a moved potential is clear of the next count
_integrate, _fire = inner(leaky.integrate), inner(leaky.fire)
# What the backward pass needs of each neuron and step, as places in `Work.slopes`.
_OUTPUT, _KEPT, _POTENTIAL, _OWED, _CURRENT, _OLD_CURRENT, _OLD_POTENTIAL = range(7)


class Circuit(NamedTuple):
    """The chip's levels, and then the host's. Neurons count from the first that is no input."""

    n_inputs: int
    n_recorded: int  # the chip's neurons
    bounds: Ints  # where each level starts, and the last one ends
    first_steps: Ints  # [level] the host's levels wait for the chip's lag
    rules: Any  # [level] a record of `Firing`
    terms: Terms
    spans: Floats  # [neuron] from its reset to its threshold
    limits: Floats  # [2, neuron] the sizes at which its current and its potential saturate
    # A run is one source's synapses to consecutive neurons, whose weights are consecutive too.
    run_starts: Ints  # [source] its first run; the inputs come first
    runs: Any  # [run, 4] the steps that it takes, its first neuron, its first weight, its length


class Work(NamedTuple):
    """Arrays by step. Outside the loops, they have a first axis of samples."""

    sent: Any  # [step, source] the recorded spikes; the replay adds what the host's levels pass on
    arriving: Any  # [step, neuron] the sums of weights, and after `backward` the gradient by them
    slopes: Any  # [step, neuron, 7]

    @staticmethod
    def of(circuit: Circuit, samples: int, steps: int) -> "Work":
        size = len(circuit.spans)
        shapes = (circuit.n_inputs + size,), (size,), (size, 7)
        return Work(*(np.zeros((samples, steps, *shape), np.float32) for shape in shapes))


@inner
def _send(circuit: Circuit, weights: Any, work: Work, step: int, start: int, stop: int) -> None:
    runs = circuit.runs
    for source in range(start, stop):
        value = work.sent[step, source]
        if value != 0:
            for run in range(circuit.run_starts[source], circuit.run_starts[source + 1]):
                then = step + runs[run, 0]
                if then < len(work.sent):
                    sums, own = work.arriving[then, runs[run, 1] :], weights[runs[run, 2] :]
                    for k in range(runs[run, 3]):
                        sums[k] += value * own[k]


@inner
def _explaining(v: float, spikes: float, threshold: float, span: float, most: float) -> float:
    """The potential nearest to `v` at which a neuron fires so often."""
    if spikes > 0:
        v = max(v, spikes * threshold + _CLEAR * span)
    return v if spikes >= most else min(v, (spikes + 1) * threshold - _CLEAR * span)


@inner
def _spike_slope(v: float, threshold: float, span: float, most: float) -> float:
    nearest = min(max(np.rint(v / threshold), 1.0), most) if most > 1 else 1.0
    return 1 / (span * (1 + abs(v - nearest * threshold) / (SLOPE_WIDTH * span)) ** 2)


@inner
def _step(circuit: Circuit, rule: Any, j: Any, old: State, work: Work, at: int, step: int) -> State:
    """One neuron's step, which is row `at` of `work`."""
    own, slopes, source = circuit.terms, work.slopes[at, j], np.uint64(circuit.n_inputs) + j
    threshold, span = own.threshold[j], circuit.spans[j]
    new = _integrate(own, j, old, work.arriving[at, j], step)
    current = min(max(new.current, -circuit.limits[0, j]), circuit.limits[0, j])
    raw = new.potential + own.potential_gain[j] * (current - new.current)
    v = min(max(raw, -circuit.limits[1, j]), circuit.limits[1, j])
    slopes[_OLD_CURRENT], slopes[_OLD_POTENTIAL] = old.current, old.potential
    replaced = old.owed != 0 and not rule.subtracts
    slopes[_CURRENT], slopes[_POTENTIAL] = current == new.current, v == raw and not replaced
    change = -threshold if rule.subtracts else own.reset_potential[j] - v
    slopes[_OWED] = change if rule.reset_delay and not rule.never else 0.0
    if j < circuit.n_recorded:
        owed = old.owed * threshold * rule.subtracts
        v = owed + _explaining(v - owed, work.sent[at, source], threshold, span, rule.most_spikes)
    output, reached, new = _fire(own, j, State(current, v, old.owed), rule)
    if j >= circuit.n_recorded:
        work.sent[at, source] = output
    slope = 0.0 if rule.never else _spike_slope(reached, threshold, span, rule.most_spikes)
    kept = 1.0
    if not (rule.never or rule.reset_delay or rule.no_reset):
        if rule.subtracts:
            kept -= slope * threshold
        else:
            kept = (new.potential == reached) + slope * (own.reset_potential[j] - reached)
    kept *= new.potential > own.floor[j]
    if rule.never or rule.output == leaky.POTENTIAL:
        slope = kept
    slopes[_OUTPUT], slopes[_KEPT] = 1.0 if rule.output == leaky.REACHED else slope, kept
    return new


@inner
def _forward(circuit: Circuit, weights: Any, work: Work, states: Floats) -> None:
    bounds, inputs = circuit.bounds, circuit.n_inputs
    for j in range(len(states)):
        states[j, 0], states[j, 1], states[j, 2] = 0.0, circuit.terms.start[j], 0.0
    for at in range(len(work.sent)):
        _send(circuit, weights, work, at, 0, inputs)
        for level in range(len(circuit.rules)):
            step = at - circuit.first_steps[level]
            if step < 0:
                continue
            for j in range(np.uint64(bounds[level]), np.uint64(bounds[level + 1])):
                old = State(states[j, 0], states[j, 1], states[j, 2])
                new = _step(circuit, circuit.rules[level], j, old, work, at, step)
                states[j, 0], states[j, 1], states[j, 2] = new
            _send(circuit, weights, work, at, inputs + bounds[level], inputs + bounds[level + 1])


@inner
def _through_synapses(circuit: Circuit, weights: Any, work: Work, step: int, source: int) -> float:
    runs, total = circuit.runs, np.float32(0)
    for run in range(circuit.run_starts[source], circuit.run_starts[source + 1]):
        then = step + runs[run, 0]
        if then < len(work.sent):
            later, own = work.arriving[then, runs[run, 1] :], weights[runs[run, 2] :]
            for k in range(runs[run, 3]):
                total += own[k] * later[k]
    return float(total)


@inner
def _by_weights(circuit: Circuit, work: Work, step: int, gradient: Any) -> None:
    runs = circuit.runs
    for source in range(work.sent.shape[1]):
        value = work.sent[step, source]
        if value != 0:
            for run in range(circuit.run_starts[source], circuit.run_starts[source + 1]):
                then = step + runs[run, 0]
                if then < len(work.sent):
                    later, own = work.arriving[then, runs[run, 1] :], gradient[runs[run, 2] :]
                    for k in range(runs[run, 3]):
                        own[k] += value * later[k]


@inner
def _backward(
    circuit: Circuit, weights: Any, work: Work, by_output: Any, later: Floats, found: Any
) -> None:
    """`later` is the gradient by each neuron's state at the end of a step."""
    own, bounds, (by_weight, by_bias, by_decay) = circuit.terms, circuit.bounds, found
    for at in range(len(work.sent) - 1, -1, -1):
        for level in range(len(circuit.rules) - 1, -1, -1):
            for j in range(bounds[level], bounds[level + 1]):
                slopes = work.slopes[at, j]
                passed = _through_synapses(circuit, weights, work, at, circuit.n_inputs + j)
                output = by_output[at, j] + passed + later[j, 2]
                reached = output * slopes[_OUTPUT] + later[j, 1] * slopes[_KEPT]
                potential = reached * slopes[_POTENTIAL]
                current = (later[j, 0] + potential * own.potential_gain[j]) * slopes[_CURRENT]
                work.arriving[at, j] = current * own.current_gain[j]
                by_bias[j] += potential
                by_decay[0, j] -= current * slopes[_OLD_CURRENT]
                by_decay[1, j] -= potential * slopes[_OLD_POTENTIAL]
                later[j, 0] = current * (1 - own.current_decay[j])
                later[j, 1] = potential * (1 - own.potential_decay[j])
                later[j, 2] = reached * slopes[_OWED]
        _by_weights(circuit, work, at, by_weight)


@compiled
def forward(circuit: Circuit, weights: Any, work: Work) -> None:
    """From `work.sent`, fill in the rest."""
    states = np.empty((len(circuit.spans), 3))
    for k in range(len(work.sent)):
        _forward(circuit, weights, Work(work.sent[k], work.arriving[k], work.slopes[k]), states)


@compiled
def backward(circuit: Circuit, weights: Any, work: Work, by_output: Any) -> tuple[Any, ...]:
    """The gradient by weights, biases and decays, from that by [sample, step, neuron] outputs.

    `weights` only carry the gradient back, so smaller ones than those of `forward` damp it.
    """
    size = len(circuit.spans)
    found = np.zeros(len(weights), np.float32), np.zeros(size), np.zeros((2, size))
    for k in range(len(work.sent)):
        one, later = (
            Work(work.sent[k], work.arriving[k], work.slopes[k]),
            np.zeros((size, 3)),
        )
        _backward(circuit, weights, one, by_output[k], later, found)
    return found
