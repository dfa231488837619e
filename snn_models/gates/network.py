"""Networks of piecewise linear gates with fan-out 1, as in Maass (1993), in exact arithmetic."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from numbers import Rational, Real
from typing import Any

from snn_base.values import NetworkError, Value


def exact(value: Any, name: str) -> Fraction:
    if isinstance(value, Rational):
        return Fraction(int(value.numerator), int(value.denominator))
    if not isinstance(value, Real) or not math.isfinite(value):
        raise NetworkError(f"{name} holds {value!r}; it must hold finite numbers.")
    return Fraction(float(value))


def all_exact(values: Sequence[Any], name: str) -> tuple[Fraction, ...]:
    return tuple(exact(value, name) for value in values)


@dataclass(frozen=True)
class Activation(Value):
    """slopes[i] · z + offsets[i], where thresholds[i − 1] ≤ z < thresholds[i]. It may jump."""

    thresholds: Sequence[Any]
    slopes: Sequence[Any]
    offsets: Sequence[Any]

    def __post_init__(self) -> None:
        self._set(**{name: all_exact(values, name) for name, values in vars(self).items()})
        rising = all(a < b for a, b in pairwise(self.thresholds))
        if not rising or {len(self.slopes), len(self.offsets)} != {len(self.thresholds) + 1}:
            raise NetworkError(
                f"An activation has thresholds {[float(t) for t in self.thresholds]}, "
                f"{len(self.slopes)} slopes and {len(self.offsets)} offsets. Thresholds must "
                "rise, and each piece, one more than the thresholds, has a slope and an offset."
            )

    def piece(self, z: Fraction) -> int:
        return bisect_right(self.thresholds, z)

    def __call__(self, z: Fraction) -> Fraction:
        piece = self.piece(z)
        return self.slopes[piece] * z + self.offsets[piece]


LINEAR = Activation((), (1,), (0,))
"""The activation z."""
RELU = Activation((0,), (0, 1), (0, 0))
"""The activation max(z, 0)."""
HEAVISIDE = Activation((0,), (0, 0), (0, 1))
"""The activation that jumps from 0 to 1 at z = 0."""
SATURATED = Activation((0, 1), (0, 1, 0), (0, 0, 1))
"""The activation that clips z to [0, 1]."""


@dataclass(frozen=True)
class Gate(Value):
    """activation(weights · x + Σ weight · child(x) + bias), with (weight, gate) `children`.

    `weights` has an entry for each input, 0 for no edge; it is empty if the gate reads none.
    """

    activation: Activation
    weights: Sequence[Any] = ()
    bias: Any = 0
    children: Sequence[tuple[Any, "Gate"]] = ()

    def __post_init__(self) -> None:
        self._set(
            weights=all_exact(self.weights, "weights"),
            bias=exact(self.bias, "bias"),
            children=tuple((exact(weight, "children"), gate) for weight, gate in self.children),
        )

    def own_input(self, x: Sequence[Fraction]) -> Fraction:
        """The bias and what comes straight from the inputs."""
        if self.weights and len(self.weights) != len(x):
            raise NetworkError(
                f"A gate has {len(self.weights)} weights, but there are {len(x)} inputs. "
                "Give one for each input, with 0 for no edge."
            )
        return sum((w * v for w, v in zip(self.weights, x, strict=False) if v), self.bias)

    def __call__(self, x: Sequence[Fraction]) -> Fraction:
        return self.activation(sum((w * gate(x) for w, gate in self.children), self.own_input(x)))

    def gates(self) -> Iterator["Gate"]:
        """This gate and all below it. One that is listed twice counts as two copies."""
        yield self
        for _, child in self.children:
            yield from child.gates()


@dataclass(frozen=True)
class GateNetwork(Value):
    """Decides `output(x) ≥ threshold`."""

    output: Gate
    threshold: Any = 0

    def __post_init__(self) -> None:
        self._set(threshold=exact(self.threshold, "threshold"))

    def __call__(self, x: Sequence[Any]) -> bool:
        return self.output(all_exact(x, "x")) >= self.threshold

    def parameters(self) -> list[Fraction]:
        """All its numbers, as exact fractions."""
        found = [self.threshold]
        for gate in self.output.gates():
            found += [gate.bias, *gate.weights, *(weight for weight, _ in gate.children)]
        return found
