"""What each ONNX operator does to an expression. Expressions have no batch axis."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from spikeport.readers.relu.builder import Builder
from spikeport.readers.relu.expression import Expression
from spikeport.readers.relu.windows import BEYOND, windows


class UnsupportedError(ValueError):
    """The operator is known, but not in this form. The message follows the node's name."""


@dataclass
class Node:
    operator: str
    name: str
    inputs: list[Any]  # expressions, constant arrays, and `None` where one is left out
    attributes: dict[str, Any]
    batch: int
    builder: Builder

    @property
    def x(self) -> Expression:
        if not isinstance(self.inputs[0], Expression):
            raise UnsupportedError("takes the data as another input than its first")
        return self.inputs[0]

    def given(self, place: int, name: str, default: Any = None) -> Any:
        """A constant that older operator sets have as an attribute, and newer ones as an input."""
        value = self.inputs[place] if place < len(self.inputs) else None
        if isinstance(value, Expression):
            raise UnsupportedError(f"computes its {name} from the data, where a constant is needed")
        return self.attributes.get(name, default) if value is None else value

    def axes(self, axes: Any, rank: int | None = None) -> list[int]:
        """ONNX's axes, as those of the expression."""
        found = [int(axis) % (rank or len(self.x.shape) + 1) - 1 for axis in np.ravel(axes)]
        if -1 in found:
            raise UnsupportedError("works across the samples of a batch")
        return found


def _operand(value: Any, rank: int) -> Any:
    """Without the batch axis, if a constant has one."""
    if isinstance(value, Expression):
        if len(value.shape) != rank:
            raise UnsupportedError("broadcasts the batch axis against another")
        return value
    if value.ndim > rank and (np.ptp(value, axis=0).any() or value.ndim > rank + 1):
        raise UnsupportedError("treats the samples of a batch differently")
    return (value[0] if value.ndim > rank else value).astype(float)


def _operands(node: Node) -> list[Any]:
    rank = max(len(x.shape) for x in node.inputs if isinstance(x, Expression))
    return [_operand(value, rank) for value in node.inputs]


def _terms(node: Node) -> list[Expression]:
    return [x if isinstance(x, Expression) else Expression.of_constant(x) for x in _operands(node)]


def _add(node: Node) -> Expression:
    first, *others = _terms(node)
    return sum((x * -1 if node.operator == "Sub" else x for x in others), first)


def _multiply(node: Node) -> Expression:
    a, b = _operands(node)
    if node.operator == "Mul" and not isinstance(a, Expression):
        a, b = b, a
    if isinstance(b, Expression):
        raise UnsupportedError("multiplies or divides by the data, which is not linear")
    return a * (b if node.operator == "Mul" else 1 / b)


def _batch_norm(node: Node) -> Expression:
    if node.attributes.get("training_mode"):
        raise UnsupportedError("is in training mode; call module.eval() before exporting")
    column = (-1, *[1] * (len(node.x.shape) - 1))
    scale, bias, mean, variance = (
        node.given(place, "statistics").astype(float).reshape(column) for place in range(1, 5)
    )
    factor = scale / np.sqrt(variance + node.attributes.get("epsilon", 1e-5))
    return node.x * factor + Expression.of_constant(bias - mean * factor)


def _convolve(node: Node) -> Expression:
    weight, groups = node.given(1, "weight").astype(float), node.attributes.get("group", 1)
    node.builder.find_channels(node.x)
    found = np.maximum(windows(node.x.elements, weight.shape[2:], node.attributes), -1)
    places, positions = found.shape[1:-1], math.prod(found.shape[1:-1])
    patches = found.reshape(len(found), positions, -1).transpose(1, 0, 2)
    kernel = weight.reshape(groups, len(weight) // groups, -1).transpose(0, 2, 1)
    patches = patches.reshape(positions, groups, -1)
    result = node.builder.convolved(node.name, node.x, patches, kernel)
    node.builder.macs += positions * weight.size
    result = result.take(result.elements.T.reshape(-1, *places))
    bias = node.given(2, "bias", np.zeros(1))
    return result + Expression.of_constant(bias.reshape(-1, *[1] * len(places)))


def _matrix_product(node: Node) -> Expression:
    weight, x = node.given(1, "weight").astype(float), node.x
    if node.attributes.get("transA") or weight.ndim != 2:
        raise UnsupportedError("is not the data times one constant matrix")
    weight = weight.T if node.attributes.get("transB") else weight
    weight = weight * node.attributes.get("alpha", 1)
    patches = x.elements.reshape(-1, 1, x.shape[-1])
    result = node.builder.convolved(node.name, x, patches, weight[None])
    node.builder.macs += math.prod(x.shape[:-1]) * weight.size
    result = result.take(result.elements.reshape(*x.shape[:-1], -1))
    bias = node.given(2, "bias", np.zeros(1)) * node.attributes.get("beta", 1)
    return result + Expression.of_constant(_operand(bias, len(x.shape)))


def _rectify(node: Node) -> Expression:
    low, cap = 0.0, math.inf
    if node.operator == "Clip":
        low, cap = (np.ravel(node.given(*how))[0] for how in ((1, "min", -cap), (2, "max", cap)))
    if low != 0:
        raise UnsupportedError(f"clips from {low:g}; only a clip from 0, as in ReLU6, is a ReLU")
    return node.builder.rectified(node.name, node.inputs[0], float(cap) if cap < 1e38 else math.inf)


def _pooled_windows(node: Node) -> Any:
    elements = node.x.elements
    if node.operator.startswith("Global"):
        return elements.reshape(len(elements), *[1] * (elements.ndim - 1), -1)
    if not node.operator.startswith("Reduce"):
        node.builder.find_channels(node.x)
        return windows(elements, node.attributes["kernel_shape"], node.attributes)
    axes = node.axes(node.given(1, "axes", [0]))
    kept = [1 if axis in axes else size for axis, size in enumerate(elements.shape)]
    if not node.attributes.get("keepdims", 1):
        kept = [size for axis, size in enumerate(elements.shape) if axis not in axes]
    return np.moveaxis(elements, axes, range(-len(axes), 0)).reshape(*kept, -1)


def _average(node: Node) -> Expression:
    found = _pooled_windows(node)
    counted = found > BEYOND if node.attributes.get("count_include_pad") else found >= 0
    divisors = 1 if node.operator == "ReduceSum" else counted.sum(axis=-1)
    return node.builder.averaged(node.name, node.x, found, divisors)


def _largest(node: Node) -> Any:
    return node.builder.pooled(node.name, node.x, np.maximum(_pooled_windows(node), -1))


def _concatenate(node: Node) -> Expression:
    terms = _terms(node)
    (axis,) = node.axes(node.attributes["axis"], len(terms[0].shape) + 1)
    spread = []
    for term in terms:
        parts = [x.elements if x is term else np.full(x.shape, -1) for x in terms]
        spread.append(term.take(np.concatenate(parts, axis)))
    # The same tensor may be listed twice, and is then placed in both spots at once.
    distinct = [s for k, s in enumerate(spread) if not any(terms[k] is x for x in terms[:k])]
    return sum(distinct[1:], distinct[0])


def _reshape(node: Node) -> Expression:
    full, operator = (node.batch, *node.x.shape), node.operator
    if operator == "Reshape":
        shape = [size or full[axis] for axis, size in enumerate(node.given(1, "shape").tolist())]
    elif operator == "Flatten":
        shape = [math.prod(full[: node.attributes.get("axis", 1)]), -1]
    elif operator == "Squeeze":
        ones = [axis + 1 for axis, size in enumerate(node.x.shape) if size == 1]
        shape = [node.batch, *np.delete(node.x.shape, node.axes(node.given(1, "axes", ones)))]
    else:
        added = node.given(1, "axes")
        axes = node.axes(added, len(full) + np.size(added))
        shape = [node.batch, *np.expand_dims(node.x.elements, axes).shape]
    found = np.broadcast_to(0, math.prod(full)).reshape(shape).shape
    if found[0] != node.batch:
        raise UnsupportedError(f"reshapes {full} to {found}, across the samples of a batch")
    return node.x.take(node.x.elements.reshape(found[1:]))


def _transpose(node: Node) -> Expression:
    order = node.attributes.get("perm", range(len(node.x.shape), -1, -1))
    return node.x.take(node.x.elements.transpose(node.axes(list(order)[1:])))


def _slice(node: Node) -> Expression:
    starts, ends, index = node.given(1, "starts"), node.given(2, "ends"), {}
    axes, steps = (
        node.given(3, "axes", range(len(starts))),
        node.given(4, "steps", [1] * len(starts)),
    )
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        if (axis, start, step) != (0, 0, 1) or end < node.batch:
            index[node.axes(axis)[0]] = slice(int(start), int(end), int(step))
    chosen = tuple(index.get(axis, slice(None)) for axis in range(len(node.x.shape)))
    return node.x.take(node.x.elements[chosen])


def _gather(node: Node) -> Expression:
    (axis,) = node.axes(node.attributes.get("axis", 0))
    return node.x.take(node.x.elements.take(node.given(1, "indices"), axis))


def _split(node: Node) -> list[Expression]:
    (axis,), elements = node.axes(node.attributes.get("axis", 0)), node.x.elements
    count = node.attributes["num_outputs"]
    sizes = node.given(1, "split", [-(-elements.shape[axis] // count)] * count)
    return [node.x.take(part) for part in np.split(elements, np.cumsum(sizes)[:-1], axis)]


def _pad(node: Node) -> Expression:
    elements, stated = node.x.elements, np.reshape(node.given(1, "pads"), (2, -1)).T
    pads = np.zeros((elements.ndim + 1, 2), int)
    pads[node.given(3, "axes", slice(None))] = stated
    if pads[0].any():
        raise UnsupportedError("pads the batch axis")
    kept = elements[tuple(slice(-min(a, 0), min(b, 0) or None) for a, b in pads[1:])]
    mode = node.attributes.get("mode", b"constant").decode()
    how = {"constant_values": -1} if mode == "constant" else {}
    padded = np.pad(kept, np.maximum(pads[1:], 0), mode, **how)
    return node.x.take(padded, float(np.ravel(node.given(2, "value", 0.0))[0]))


def _cast(node: Node) -> Expression:
    if node.attributes.get("to", 1) not in (1, 11):  # ONNX's float and double
        raise UnsupportedError("rounds the data to another type than float or double")
    return node.x


OPERATORS: dict[str, Callable[[Node], Any]] = {
    name: function
    for names, function in (
        ("Add Sub Sum", _add),
        ("Mul Div", _multiply),
        ("Neg", lambda node: node.x * -1),
        ("BatchNormalization", _batch_norm),
        ("Conv", _convolve),
        ("Gemm MatMul", _matrix_product),
        ("Relu Clip", _rectify),
        ("AveragePool GlobalAveragePool ReduceMean ReduceSum", _average),
        ("MaxPool GlobalMaxPool ReduceMax", _largest),
        ("Concat", _concatenate),
        ("Reshape Flatten Squeeze Unsqueeze", _reshape),
        ("Transpose", _transpose),
        ("Slice", _slice),
        ("Gather", _gather),
        ("Split", _split),
        ("Pad", _pad),
        ("Cast", _cast),
        ("Identity Dropout", lambda node: node.inputs[0]),
    )
    for name in names.split()
}
