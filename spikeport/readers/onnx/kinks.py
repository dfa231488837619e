"""Elementwise operators: sums, scalings, comparisons, and activations made of straight pieces."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from spikeport.readers.linear.expression import Expression
from spikeport.readers.onnx.node import SMOOTH, Node, UnsupportedError
from spikeport.readers.onnx.pieces import Pieces, total
from spikeport.readers.onnx.tensor import JUMP, Tensor

_ZERO, _ONE = Pieces.line(0, 0), Pieces.line(0, 1)
_MOST_KNOTS = 8  # past this, a function is built before more is done to it, as knots can double
_LARGEST = float(np.finfo(np.float32).max)
_FLOATS = (1, 11)  # ONNX's float and double


def _number(value: Any) -> Pieces:
    return Pieces.line(0, np.clip(np.asarray(value, float), -_LARGEST, _LARGEST))


def _larger(a: Pieces, b: Pieces) -> Pieces:
    return (a - b).choose(a, b)


def _smaller(a: Pieces, b: Pieces) -> Pieces:
    return (a - b).choose(b, a)


def _clip(node: Node, x: Pieces, low: Pieces | None = None, high: Pieces | None = None) -> Pieces:
    x = _larger(x, low or _number(node.attributes.get("min", -_LARGEST)))
    return _smaller(x, high or _number(node.attributes.get("max", _LARGEST)))


def _hard_sigmoid(node: Node, x: Pieces) -> Pieces:
    x = x * _setting(node, "alpha", 0.2) + _setting(node, "beta", 0.5)
    return _smaller(_larger(x, _ZERO), _ONE)


def _shrink(node: Node, x: Pieces) -> Pieces:
    edge, bias = _setting(node, "lambd", 0.5), _setting(node, "bias", 0)
    return (x - edge).choose(x - bias, (-x - edge).choose(x + bias, _ZERO))


def _divide(_: Node, a: Pieces, b: Pieces) -> Pieces:
    if b.slopes.any() or not b.offsets.all():
        raise UnsupportedError("divides by the data or by 0, which is not linear")
    return a * replace(b, offsets=1 / b.offsets)


def _cast(node: Node, x: Pieces) -> Pieces:
    is_mask = not x.slopes.any() and np.isin(x.offsets, (0, 1)).all()
    if node.attributes.get("to", 1) not in _FLOATS and not is_mask:
        raise UnsupportedError("rounds the data to another type than float or double")
    return x


def _dropout(_: Node, x: Pieces, ratio: Pieces | None = None, mode: Pieces | None = None) -> Pieces:
    if mode and mode.offsets.any() and (ratio is None or ratio.offsets.any()):
        raise UnsupportedError("is in training mode.", "Call module.eval() before exporting.")
    return x


def _scaler(node: Node, x: Pieces) -> Pieces:
    return (x - _setting(node, "offset", 0)) * _setting(node, "scale", 1)


def _setting(node: Node, name: str, default: float) -> Pieces:
    return _number(node.attributes.get(name, default))


ELEMENTWISE: dict[str, Callable[..., Pieces]] = {
    "Identity": lambda _, x: x,
    "Cast": _cast,
    "Dropout": _dropout,
    "Scaler": _scaler,
    "Neg": lambda _, x: -x,
    "Add": lambda _, a, b: a + b,
    "Sub": lambda _, a, b: a - b,
    "Sum": lambda _, *terms: reduce(Pieces.__add__, terms),
    "Mean": lambda _, *terms: reduce(Pieces.__add__, terms) * _number(1 / len(terms)),
    "Mul": lambda _, a, b: a * b,
    "Div": _divide,
    "Relu": lambda _, x: _larger(x, _ZERO),
    "LeakyRelu": lambda node, x: x.choose(x, x * _setting(node, "alpha", 0.01)),
    "PRelu": lambda _, x, slope: x.choose(x, x * slope),
    "ThresholdedRelu": lambda node, x: (x - _setting(node, "alpha", 1)).choose(x, _ZERO),
    "HardSigmoid": _hard_sigmoid,
    "Shrink": _shrink,
    "Clip": _clip,
    "Abs": lambda _, x: x.choose(x, -x),
    "Max": lambda _, *terms: reduce(_larger, terms),
    "Min": lambda _, *terms: reduce(_smaller, terms),
    "Sign": lambda _, x: x.choose(_ONE, (-x).choose(-_ONE, _ZERO)),
    "Greater": lambda _, a, b: (a - b).choose(_ONE, _ZERO),
    "Less": lambda _, a, b: (b - a).choose(_ONE, _ZERO),
    "GreaterOrEqual": lambda _, a, b: (b - a).choose(_ZERO, _ONE),
    "LessOrEqual": lambda _, a, b: (a - b).choose(_ZERO, _ONE),
    "Not": lambda _, x: _ONE - x,
    "And": lambda _, a, b: a * b,
    "Or": lambda _, a, b: _larger(a, b),
    "Where": lambda _, mask, a, b: mask.choose(a, b),
}
_LINEAR = ("Add", "Sub", "Sum", "Mean")


def elementwise(node: Node) -> Tensor:
    """The node's inputs are still `Tensor`s, of which nothing is built unless it must be."""
    data = [x for x in node.inputs if isinstance(x, Tensor)]
    if node.opset < 7 and ("axis" in node.attributes or node.operator == "PRelu"):
        raise UnsupportedError("broadcasts by an obsolete rule.", "Export with opset 7 or later.")
    rank = max(len(x.shape) for x in data)
    operands = [None if x is None else node.operand(x, rank) for x in node.inputs]
    shape = np.broadcast_shapes(*(x.shape for x in operands if x is not None))
    first = data[0]
    if any(x.base is not first.base or x.function.count > _MOST_KNOTS for x in data):
        return _across_tensors(node, operands)
    if shape != first.shape:
        base = first.settled().broadcast(shape)
        first = replace(first, base=base, levels={})
    function = _applied(node, [x.function if isinstance(x, Tensor) else x for x in operands])
    bent = next((x.bent for x in data if x.function.count), first.function)
    names = [x.name for x in data if np.array_equal(x.function.knots, function.knots)]
    if node.operator == "Where" or not any(names):
        names = [node.name]
    return replace(first, function=function, bent=bent, name=next(filter(None, names)))


def _applied(node: Node, operands: list[Any]) -> Pieces:
    operands = [x if x is None or isinstance(x, Pieces) else _number(x) for x in operands]
    try:
        return ELEMENTWISE[node.operator](node, *operands)
    except ArithmeticError:
        raise UnsupportedError("multiplies the data by itself, which is curved.", SMOOTH) from None


def _across_tensors(node: Node, operands: list[Any]) -> Tensor:
    """The operands are no functions of the same values."""
    if node.operator == "Where" and isinstance(operands[0], Tensor):
        return Tensor(node.builder, _chosen(node, *operands), node.whole)
    terms = list(map(_term, operands))
    if node.operator in _LINEAR:
        rest = (x * -1 if node.operator == "Sub" else x for x in terms[1:])
        found = sum(rest, terms[0])
        found = found * (1 / len(terms)) if node.operator == "Mean" else found
    elif node.operator == "Where":
        found = terms[1] * operands[0] + terms[2] * (1 - operands[0])
    elif node.operator in ("Max", "Min"):
        found = reduce(lambda a, b: _extreme(node, a, b), terms)
    elif sum(isinstance(x, Tensor) for x in operands) == 1:
        built = [x.anew() if isinstance(x, Tensor) else x for x in node.inputs]
        return elementwise(replace(node, inputs=built))
    elif node.operator.startswith(("Greater", "Less")):
        difference = Tensor(node.builder, terms[0] + terms[1] * -1, node.whole)
        return elementwise(replace(node, inputs=[difference, np.zeros(())]))
    else:
        raise UnsupportedError("multiplies or divides by the data, which is not linear")
    return Tensor(node.builder, found, node.whole)


def _term(x: Any) -> Expression:
    return x.built if isinstance(x, Tensor) else Expression.of_constant(x)


def _chosen(node: Node, mask: Tensor, yes: Any, no: Any) -> Expression:
    """no + mask · (yes − no), if that difference is a line through what the mask compares."""
    gap = (_term(yes) + _term(no) * -1).expanded()
    compared = mask.settled().expanded()
    if gap.shape == compared.shape:
        sizes = [abs(x.listed).sum(axis=1).reshape(x.shape) for x in (gap, compared)]
        ratios = sizes[0] / np.where(sizes[1], sizes[1], 1)
        for slopes in (ratios, -ratios):
            rest = gap + compared * -slopes
            if abs(rest.listed).sum() <= 1e-9 * sizes[0].sum():
                offsets = total(gap.constant, -slopes.ravel() * compared.constant)
                function = mask.function * Pieces.line(slopes, offsets.reshape(gap.shape))
                return _term(no) + replace(mask, function=function, name=node.name).built
    raise UnsupportedError(f"is {JUMP}", "")


def _extreme(node: Node, a: Expression, b: Expression) -> Expression:
    """max(a, b) = b + ReLU(a − b), and min(a, b) = b − ReLU(b − a)."""
    sign = 1 if node.operator == "Max" else -1
    return b + node.builder.rectified(node.name, (a + b * -1) * sign, np.inf) * sign
