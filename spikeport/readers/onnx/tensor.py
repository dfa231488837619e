"""A tensor of the graph is an elementwise function of an expression, until it is needed as one.

So however many nodes spell an activation, it gets only the levels that its shape needs: one for
each piece that is not flat.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from snn_base.values import Floats
from spikeport.readers.linear.expression import Expression
from spikeport.readers.onnx.builder import Builder, PendingPool
from spikeport.readers.onnx.node import UnsupportedError
from spikeport.readers.onnx.pieces import Pieces, total

SAME = Pieces.line(1, 0)
JUMP = (
    "a function that jumps, as a threshold or a sign does. Neurons compute only continuous ones: "
    "replace it by a steep nn.Hardtanh or by nn.Softshrink, and fine-tune."
)


@dataclass(frozen=True, eq=False)
class Tensor:
    builder: Builder
    base: Expression | PendingPool
    whole: bool = False  # it has no batch axis, so its shape is the file's own
    function: Pieces = SAME
    # The line that was first bent, and the node that bent it last. Levels take their units and
    # their name from these, so that they can be compared with the user's own layer.
    bent: Pieces = SAME
    name: str = ""
    levels: dict[Any, Expression] = field(default_factory=dict)  # shared by all on this base

    @property
    def shape(self) -> tuple[int, ...]:
        return self.base.shape

    def full_shape(self, batch: int) -> tuple[int, ...]:
        return self.shape if self.whole else (batch, *self.shape)

    @property
    def sloped(self) -> list[int]:
        """The pieces that are not flat, for some element."""
        slopes = self.function.slopes
        return np.flatnonzero(slopes.reshape(-1, slopes.shape[-1]).any(axis=0)).tolist()

    @cached_property
    def built(self) -> Expression:
        if not self.function.count:
            return _mapped(self.settled(), self.function)
        if self.function.jumps:
            raise UnsupportedError(f"reads the result of {self.name!r}, which is {JUMP}", "")
        line = Pieces.line(np.where(self.bent.slopes, self.bent.slopes, 1)[..., 0], 0)
        line += Pieces.line(0, self.bent.offsets[..., 0])
        function = self.function.in_terms_of(line).filled()
        at_first_knot = function(function.knots[..., :1])[..., 0]
        sloped = [k for k in range(function.count + 1) if function.slopes[..., k].any()]
        found = None
        for k in sloped:
            name = self.name if len(sloped) == 1 else f"{self.name} (piece {k + 1})"
            level, factor, offset = self._piece(name, line, function.knots, k)
            term = _mapped(level, Pieces.line(function.slopes[..., k] * factor, 0))
            at_first_knot = total(at_first_knot, function.slopes[..., k] * offset)
            found = term if found is None else found + term
        assert found is not None  # or it would be constant, and have no knots
        return _mapped(found, Pieces.line(1, at_first_knot))

    def latest(self) -> "Tensor":
        """If these values have become a linear level, its neurons."""
        known = self.base if self.function is SAME else vars(self).get("built")
        level = self.builder.latest(known)
        return self if level is known else Tensor(self.builder, level, self.whole)

    def anew(self) -> "Tensor":
        return Tensor(self.builder, self.built, self.whole)

    def _piece(self, name: str, line: Pieces, knots: Floats, k: int) -> tuple[Expression, Any, Any]:
        """A level, and the factor and offset that give how far `line` has gone along piece k."""
        if k == 0:  # it is gone along backwards, from the first knot
            level, factor, offset = self._piece(name, -line, -knots[..., :1], 1)
            return level, -factor, -offset
        low = knots[..., k - 1]
        high = knots[..., k] if k < knots.shape[-1] else np.array(math.inf)
        if (floor := _common(low)) is not None and (cap := _common(high)) is not None:
            return self._level(name, line, floor, cap), 1.0, -floor
        # A level has one floor and one cap, so each element is shifted and scaled to suit them.
        last = np.isinf(high).all()
        width = np.ones(()) if last else np.where(high > low, high - low, 1)
        scaled = (line - Pieces.line(0, low)) * Pieces.line(0, 1 / width)
        return self._level(name, scaled, 0.0, math.inf if last else 1.0), width, 0.0

    def _level(self, name: str, line: Pieces, floor: float, cap: float) -> Expression:
        key = (line.slopes.shape, line.slopes.tobytes(), line.offsets.tobytes(), floor, cap)
        if key not in self.levels:
            # A pool that is not built yet can have the level before it, in place of a linear one.
            early = _is_same(line) and len(self.sloped) == 1 and not self.levels
            values = self.base if early else _mapped(self.settled(), line)
            self.levels[key] = self.builder.rectified(name, values, cap, floor)
        return self.levels[key]

    def settled(self) -> Expression:
        """The base. A max-pool needs neurons to listen to, which a linear level gives it."""
        if isinstance(self.base, Expression):
            return self.base
        if "pool" not in self.levels:
            name = f"{self.base.name} (inputs)"
            self.levels["pool"] = self.builder.rectified(name, self.base, math.inf, -math.inf)
        return self.levels["pool"]


def _is_same(line: Pieces) -> bool:
    return bool((line.slopes == 1).all() and not line.offsets.any())


def _mapped(values: Expression, line: Pieces) -> Expression:
    slopes, offsets = line.slopes[..., 0], line.offsets[..., 0]
    values = values if (slopes == 1).all() else values * slopes
    return values + Expression.of_constant(offsets) if offsets.any() else values


def _common(values: Floats) -> float | None:
    """The one number that all of them are, but for the noise of our arithmetic."""
    first = float(f"{values.flat[0]:.12g}") + 0.0
    return first if np.allclose(values, first, rtol=1e-10, atol=0) else None
