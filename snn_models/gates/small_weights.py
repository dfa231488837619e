"""Maass's Theorem 2.1: the same decisions from small integers over a common denominator.

In his normal form, weights between gates are ±1 and each gate has a scale c instead, by which its
thresholds and offsets grow. Once we fix the piece that each gate uses on each input, all that the
network does is linear in the other weights, the biases and the scales: a linear program.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from snn_base.values import Floats, NetworkError
from snn_models.gates.network import Gate, GateNetwork, all_exact

# Inputs × gates × variables: about the number of entries in the linear program.
MAX_ENTRIES = 20_000_000


@dataclass(frozen=True)
class IntegerWeights:
    """`network.parameters()` are `numerators` over `denominator`."""

    network: GateNetwork
    numerators: tuple[int, ...]
    denominator: int
    bound: int  # the theorem's, on the size of any of these integers

    @property
    def largest(self) -> int:
        return max(self.denominator, *map(abs, self.numerators))


def integer_weights(network: GateNetwork, inputs: Any) -> IntegerWeights:
    """New parameters that give the same decision on each row of `inputs`, checked exactly."""
    rows = _checked_rows(inputs)
    form = _NormalForm(network, len(rows))
    conditions = np.unique([row for x in rows for row in form.conditions(x)], axis=0)
    wanted, bound = [network(x) for x in rows], size_bound(network, rows)
    for values in _roundings(conditions):
        found = form.network(values)
        denominator = math.lcm(*(value.denominator for value in found.parameters()))
        numerators = tuple(int(value * denominator) for value in found.parameters())
        result = IntegerWeights(found, numerators, denominator, bound)
        if result.largest <= bound and [found(x) for x in rows] == wanted:
            return result
    raise NetworkError(
        "The linear program found no integer weights: some inputs lie closer to a threshold than "
        "its floating point can tell apart. Round the inputs to fewer digits."
    )


def size_bound(network: GateNetwork, rows: Sequence[Sequence[Fraction]]) -> int:
    """(2w + 1)! · 2^(2a(2w + 1)), for w parameters, and a bits on each side of the point."""
    gates = list(network.output.gates())
    edges = sum(sum(map(bool, gate.weights)) + len(gate.children) for gate in gates)
    w = len(rows[0]) + len(gates) + edges + 1
    fixed = {value for row in rows for value in row}
    fixed |= {v for gate in gates for part in vars(gate.activation).values() for v in part}
    a = max(max(int(abs(v)).bit_length(), (v.denominator - 1).bit_length(), 1) for v in fixed)
    return math.factorial(2 * w + 1) << 2 * a * (2 * w + 1)


def _checked_rows(inputs: Any) -> list[tuple[Fraction, ...]]:
    array = np.asarray(inputs, dtype=object)
    if array.ndim != 2 or not array.size:
        raise NetworkError(f"inputs has shape {array.shape}; give one input a row.")
    return [all_exact(row, "inputs") for row in array]


class _Node:
    """A gate, and the places of its scale, bias and weights among the variables."""

    def __init__(self, gate: Gate, first: int) -> None:
        self.gate, self.scale, self.bias = gate, first, first + 1
        self.edges = [index for index, weight in enumerate(gate.weights) if weight]
        self.weights = slice(first + 2, first + 2 + len(self.edges))
        self.children: list[tuple[int, _Node]] = []
        self.end = self.weights.stop
        for weight, child in gate.children:
            self.children.append(((weight > 0) - (weight < 0), _Node(child, self.end)))
            self.end = self.children[-1][1].end

    def trace(self, x: Sequence[Fraction], unit: Floats, found: list[Floats]) -> tuple[Any, Floats]:
        """The gate's output, exactly and as a linear form. Its conditions go to `found`."""
        value, form = self.gate.own_input(x), unit[self.bias].copy()
        form[self.weights] = [x[index] for index in self.edges]
        for (weight, _), (sign, child) in zip(self.gate.children, self.children, strict=True):
            output, child_form = child.trace(x, unit, found)
            value, form = value + weight * output, form + sign * child_form
        activation, scale = self.gate.activation, unit[self.scale]
        piece = activation.piece(value)
        found.append(scale)
        if piece > 0:
            found.append(form - float(activation.thresholds[piece - 1]) * scale)
        if piece < len(activation.thresholds):
            found.append(float(activation.thresholds[piece]) * scale - form)
        return activation(value), float(activation.slopes[piece]) * form + float(
            activation.offsets[piece]
        ) * scale

    def rebuilt(self, values: Sequence[int]) -> Gate:
        """Back from the normal form: a gate's scale divides its inputs and weighs its output."""
        scale = Fraction(values[self.scale])
        weights = [Fraction(0)] * len(self.gate.weights)
        for index, value in zip(self.edges, values[self.weights], strict=True):
            weights[index] = value / scale
        children = [
            (s * values[child.scale] / scale, child.rebuilt(values)) for s, child in self.children
        ]
        return Gate(self.gate.activation, weights, values[self.bias] / scale, children)


class _NormalForm:
    """Variable 0 is the outer threshold."""

    def __init__(self, network: GateNetwork, count: int) -> None:
        self.threshold, self.root = network.threshold, _Node(network.output, 1)
        gates = sum(1 for _ in network.output.gates())
        if (entries := max(count * gates, self.root.end) * self.root.end) > MAX_ENTRIES:
            raise NetworkError(
                f"{count:,} inputs and {gates:,} gates give a linear program of {entries:,} "
                f"entries; the limit is {MAX_ENTRIES:,}. Use fewer of either."
            )
        self.unit = np.eye(self.root.end)

    def conditions(self, x: Sequence[Fraction]) -> list[Floats]:
        """Linear forms that are positive if every gate keeps its piece, and `x` its decision.

        A gate exactly on a threshold needs only 0. But raising the biases a little, each gate's
        by much more than its children's, makes every form positive, so we may ask for that.
        """
        found: list[Floats] = []
        value, form = self.root.trace(x, self.unit, found)
        return [*found, (form - self.unit[0]) * (1 if value >= self.threshold else -1)]

    def network(self, values: Sequence[int]) -> GateNetwork:
        return GateNetwork(self.root.rebuilt(values), Fraction(values[0], values[self.root.scale]))


def _roundings(conditions: Floats) -> Iterator[list[int]]:
    """Ever larger whole solutions of `conditions · v > 0`, from the real one of least Σ|v|."""
    from scipy.optimize import linprog

    both = np.hstack([-conditions, conditions])
    solved = linprog(np.ones(both.shape[1]), both, -np.ones(len(both)), method="highs")
    if not solved.success:
        return
    real = np.subtract(*np.split(solved.x, 2))
    # Past this factor, rounding cannot use up a margin of 1.
    safe = np.abs(conditions).sum(axis=1).max()
    for factor in np.unique(np.rint(np.geomspace(1, 4 * safe, 100))):
        values = np.rint(factor * real)
        if (conditions @ values > 0).all():
            yield [int(value) for value in values]
