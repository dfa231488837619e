"""Functions of one variable that are made of straight pieces, one for each element of a tensor."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from snn_base.values import Floats, Mask

Line = tuple[Floats, Floats]  # slopes and offsets

_NOISE = 1e-12  # of our own arithmetic
_FILE_NOISE = 1e-6  # of constants in single precision
_FAR = 1e30  # files write the largest float for "no bound"


@dataclass(frozen=True)
class Pieces:
    """All axes but the last broadcast against the tensor. A function may jump at a knot."""

    knots: Floats  # [..., knot] rising; an element with fewer of them has +inf for the rest
    slopes: Floats  # [..., piece]
    offsets: Floats  # [..., piece]

    @classmethod
    def line(cls, slope: Floats | float, offset: Floats | float) -> "Pieces":
        slopes, offsets = np.broadcast_arrays(np.asarray(slope, float), np.asarray(offset, float))
        return cls(np.empty((*slopes.shape, 0)), slopes[..., None], offsets[..., None])

    @property
    def count(self) -> int:
        """The most knots that an element has."""
        return self.knots.shape[-1]

    def lines_at(self, x: Floats) -> Line:
        """[..., point] the piece that holds at each of the points `x`."""
        index = (self.knots[..., None, :] < x[..., None]).sum(axis=-1)
        shape = (*index.shape[:-1], self.count + 1)
        slopes, offsets = (
            np.take_along_axis(np.broadcast_to(part, shape), index, -1)
            for part in (self.slopes, self.offsets)
        )
        return slopes, offsets

    def __call__(self, x: Floats) -> Floats:
        slopes, offsets = self.lines_at(x)
        return total(slopes * x, offsets)

    def __add__(self, other: "Pieces") -> "Pieces":
        def lines(x: Floats) -> Line:
            (a, b), (c, d) = self.lines_at(x), other.lines_at(x)
            return total(a, c), total(b, d)

        return _pieced(lines, self.knots, other.knots)

    def __neg__(self) -> "Pieces":
        return Pieces(self.knots, -self.slopes, -self.offsets)

    def __sub__(self, other: "Pieces") -> "Pieces":
        return self + -other

    def __mul__(self, other: "Pieces") -> "Pieces":
        """Raises `ArithmeticError` if the product is curved anywhere."""

        def lines(x: Floats) -> Line:
            (a, b), (c, d) = self.lines_at(x), other.lines_at(x)
            if ((a != 0) & (c != 0)).any():
                raise ArithmeticError
            return a * d + b * c, b * d

        return _pieced(lines, self.knots, other.knots)

    def choose(self, if_positive: "Pieces", otherwise: "Pieces") -> "Pieces":
        def lines(x: Floats) -> Line:
            (a, b), (c, d), positive = if_positive.lines_at(x), otherwise.lines_at(x), self(x) > 0
            return np.where(positive, a, c), np.where(positive, b, d)

        with np.errstate(all="ignore"):
            roots = -self.offsets / self.slopes
        roots = np.where(np.abs(roots) < _FAR, roots, np.inf)
        return _pieced(lines, self.knots, roots, if_positive.knots, otherwise.knots)

    def in_terms_of(self, line: "Pieces") -> "Pieces":
        """The same values, as a function of u = line(x). The line must not be flat."""

        def lines(u: Floats) -> Line:
            slopes, offsets = self.lines_at((u - line.offsets) / line.slopes)
            return slopes / line.slopes, total(offsets, -slopes / line.slopes * line.offsets)

        real = np.isfinite(self.knots)
        return _pieced(lines, np.where(real, line(np.where(real, self.knots, 0)), np.inf))

    def filled(self) -> "Pieces":
        """With a finite number for every knot. The pieces that this adds are empty, and flat."""
        real = np.isfinite(self.knots)
        knots = np.maximum.accumulate(np.where(real, self.knots, -np.inf), axis=-1)
        knots = np.where(np.isfinite(knots), knots, knots.max())
        slopes, offsets = self.lines_at(_inner_points(knots))
        empty = np.diff(knots, prepend=-np.inf, append=np.inf) == 0
        return Pieces(knots, np.where(empty, 0, slopes), offsets)

    @property
    def jumps(self) -> bool:
        x = np.where(np.isfinite(self.knots), self.knots, 0)
        left, right = (
            np.array([self.slopes[..., side] * x, self.offsets[..., side]])
            for side in (slice(-1), slice(1, None))
        )
        gaps = np.abs((left - right).sum(axis=0))
        return bool((gaps > _FILE_NOISE * (np.abs(left) + np.abs(right)).sum(axis=0)).any())


def total(a: Floats, b: Floats) -> Floats:
    """What cancels gives exactly 0: a flat piece needs no neurons, and outputs at 0 must tie."""
    found = a + b
    return np.where(np.abs(found) < _NOISE * np.abs(a), 0.0, found)


def _pieced(lines: Callable[[Floats], Line], *knots: Floats) -> Pieces:
    """The function whose `lines` change at most at these knots. It keeps those where they do."""
    shape = np.broadcast_shapes(*(part.shape[:-1] for part in knots))
    found = np.concatenate([np.broadcast_to(k, (*shape, k.shape[-1])) for k in knots], axis=-1)
    found = np.sort(found, axis=-1)
    repeated = np.zeros(found.shape, bool)
    repeated[..., 1:] = np.isclose(found[..., 1:], found[..., :-1], rtol=_NOISE, atol=0)
    found = _without(found, repeated)
    # Only now is no inner point a root, at which a comparison may differ from both its sides.
    fine = Pieces(found, *np.broadcast_arrays(*lines(_inner_points(found))))
    slopes, offsets = (
        np.isclose(part[..., 1:], part[..., :-1], rtol=_NOISE, atol=0)
        for part in (fine.slopes, fine.offsets)
    )
    found = _without(found, slopes & offsets)
    return Pieces(found, *fine.lines_at(_inner_points(found)))


def _without(knots: Floats, needless: Mask) -> Floats:
    knots = np.sort(np.where(needless, np.inf, knots), axis=-1)
    return knots[..., : np.isfinite(knots).sum(axis=-1).max()]


def _inner_points(knots: Floats) -> Floats:
    """[..., piece] a point inside each. Past an element's last piece, that one's is repeated."""
    edge = np.full((*knots.shape[:-1], 1), np.inf)
    lows, highs = np.concatenate([-edge, knots], -1), np.concatenate([knots, edge], -1)
    has_low, has_high = np.isfinite(lows), np.isfinite(highs)
    low, high = np.where(has_low, lows, 0), np.where(has_high, highs, 0)
    points = np.select(
        [lows == np.inf, has_low & has_high, has_low, has_high],
        [-np.inf, (low + high) / 2, low + 1 + np.abs(low), high - 1 - np.abs(high)],
    )
    return np.maximum.accumulate(points, axis=-1)
