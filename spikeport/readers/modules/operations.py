"""What each of torch's linear operations makes of an expression.

A rule gets an operation and the flat places of the wanted numbers in its result, and gives those.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np

from snn_base.values import Floats, Ints
from spikeport.readers.linear.expression import Expression, stacked
from spikeport.readers.linear.windows import BEYOND, windows
from spikeport.readers.modules.neurons.base import floats
from spikeport.readers.modules.recording import Operation, Traced
from spikeport.readers.nir.linear import LINEAR


class Back(Protocol):
    """What the rules need of the `Pullback` that calls them."""

    path: list[dict[str, Any]]

    def pull(self, ids: Ints) -> Expression: ...
    def origins(self, ids: Ints) -> Iterator[tuple[Operation, Ints, Ints]]: ...
    def bounds(self, values: Expression) -> tuple[float, float]: ...
    def max_pool(self, name: str, ids: Ints, windows: Ints) -> Expression: ...


class NotModelledError(Exception):
    """The message is a clause about the module."""


def refusal(operation: Operation, why: str = "which Spikeport does not model") -> NotModelledError:
    place = f"its layer {operation.scope!r}" if operation.scope else "its forward"
    return NotModelledError(f"the operation {operation.name} in {place}, {why}")


def _at(values: Any, operation: Operation, places: Ints) -> Any:
    return np.broadcast_to(values, operation.shape or (1,)).flat[places]


def _operand(back: Back, value: Any, operation: Operation, places: Ints) -> Expression:
    if isinstance(value, Traced):
        return back.pull(_at(value.ids, operation, places))
    return Expression.of_constant(_at(floats(value), operation, places))


def _fixed(operation: Operation, key: str, default: Any = None) -> Floats:
    if isinstance(value := operation.arguments[key], Traced):
        raise refusal(operation, f"whose {key} depends on the data")
    return floats(default if value is None else value)


def _constant(back: Back, operation: Operation, places: Ints) -> Expression:
    given = operation.arguments
    return _operand(back, given.get("values", given.get("value", 0)), operation, places)


def _unchanged(back: Back, operation: Operation, places: Ints) -> Expression:
    given = operation.arguments
    if operation.name == "pow" and _fixed(operation, "exponent").tolist() != 1:
        raise refusal(operation)
    return _operand(back, given["self"], operation, places) * (-1 if operation.name == "neg" else 1)


def _clamp(back: Back, operation: Operation, places: Ints) -> Expression:
    """It is read where it can change nothing, as the ReLU on spikes in Norse's examples."""
    given = operation.arguments
    values = _operand(back, given["self"], operation, places)
    least, most = back.bounds(values)
    for key, bound, side in (("min", least, 1), ("max", most, -1)):
        limit = 0 if (operation.name, key) == ("relu", "min") else given.get(key)
        if isinstance(limit, Traced) or (
            limit is not None and (side * bound < side * floats(limit)).any()
        ):
            raise refusal(operation)
    return values


def _cast(back: Back, operation: Operation, places: Ints) -> Expression:
    """Only single spikes pass through truth values or whole numbers unchanged."""
    values = _operand(back, operation.arguments["self"], operation, places)
    if (dtype := operation.arguments["dtype"]) and not dtype.is_floating_point:
        origins = back.origins(_at(operation.arguments["self"].ids, operation, places))
        if back.bounds(values) != (0, 1) or any(one.name != "neurons" for one, _, _ in origins):
            raise refusal(operation, f"which rounds values to {dtype}")
    return values


def _add(back: Back, operation: Operation, places: Ints) -> Expression:
    """A running sum is followed in a loop, since it is as deep as there are steps."""
    terms = []
    while True:
        given, first, second = operation.arguments, "self", "other"
        if operation.name == "rsub":
            first, second = second, first
        factor = given["alpha"] * (1 if operation.name == "add" else -1)
        terms.append(_operand(back, given[second], operation, places) * factor)
        if isinstance(given[first], Traced):
            (before, where, _), *others = back.origins(_at(given[first].ids, operation, places))
            if not others and before.name == "add":
                operation, places = before, where
                continue
        terms.append(_operand(back, given[first], operation, places))
        break
    if sum(bool(term.listed.nnz or term.shared) for term in terms) > 1:
        back.path.append({"type": "Sum"})
    while len(terms) > 1:
        terms = [sum(terms[k + 1 : k + 2], terms[k]) for k in range(0, len(terms), 2)]
    return terms[0]


def _multiply(back: Back, operation: Operation, places: Ints) -> Expression:
    a, b = (
        _operand(back, operation.arguments[key], operation, places) for key in ("self", "other")
    )
    if operation.name == "mul" and (b.listed.nnz or b.shared):
        a, b = b, a
    if b.listed.nnz or b.shared or operation.arguments.get("rounding_mode"):
        raise refusal(operation, "which is not linear in the data")
    return a * (b.constant if operation.name == "mul" else 1 / b.constant)


def _batch_norm(back: Back, operation: Operation, places: Ints) -> Expression:
    given = operation.arguments
    if given.get("training") or given.get("running_mean") is None:
        raise refusal(operation, "which keeps no running statistics")
    scales = _fixed(operation, "weight", 1) / np.sqrt(
        _fixed(operation, "running_var") + given["eps"]
    )
    shifts = _fixed(operation, "bias", 0) - _fixed(operation, "running_mean") * scales
    channels = np.unravel_index(places, operation.shape)[1]
    values = _operand(back, given["input"], operation, places)
    return values * scales[channels] + Expression.of_constant(shifts[channels])


def reduced_ids(operation: Operation) -> Ints:
    """[place in the result, term] of an operation that reduces axes."""
    ids, dims = operation.arguments["self"].ids, operation.arguments.get("dim")
    axes = range(ids.ndim) if dims is None or dims == [] else np.ravel(dims).tolist()
    return np.moveaxis(ids, axes, range(-len(axes), 0)).reshape(math.prod(operation.shape), -1)


def _reduce(back: Back, operation: Operation, places: Ints) -> Expression:
    terms = back.pull(reduced_ids(operation)[places])
    back.path.append({"type": "Sum"})
    return terms.averaged(terms.elements, terms.shape[1] if operation.name == "mean" else 1)


def _cumsum(back: Back, operation: Operation, places: Ints) -> Expression:
    ids, axis = operation.arguments["self"].ids, operation.arguments["dim"]
    index = list(np.unravel_index(places, operation.shape))
    last = index.pop(axis)[:, None]
    terms = np.moveaxis(ids, axis, -1)[tuple(index)]
    values = back.pull(np.where(np.arange(ids.shape[axis]) <= last, terms, 0))
    back.path.append({"type": "Sum"})
    return values.averaged(values.elements, 1)


def _by_rows(places: Ints, size: int, row: Callable[[int], Expression]) -> Expression:
    """Of a result whose rows of this size are each computed on their own."""
    rows, row_of = np.unique(places // size, return_inverse=True)
    return stacked([row(int(number)) for number in rows]).take(row_of * size + places % size)


def _applied(back: Back, node: dict[str, Any], ids: Ints) -> Expression:
    values = back.pull(ids)
    back.path.append(node | {"given": ids.shape})
    return LINEAR[node["type"]](node, values)


def _matrix_product(back: Back, operation: Operation, places: Ints) -> Expression:
    given, shape = operation.arguments, operation.shape
    left, right = ("mat1" if operation.name == "addmm" else "self"), "mat2"
    if flipped := not isinstance(given[left], Traced):
        left, right, shape = right, left, (*shape[:-2], shape[-1], shape[-2])
    if not isinstance(given[left], Traced):
        raise refusal(operation, "whose bias alone depends on the data")
    ids, weights, own = given[left].ids, _fixed(operation, right), places
    if flipped:
        *batch, rows, columns = np.unravel_index(places, operation.shape)
        ids, own = ids.swapaxes(-1, -2), np.ravel_multi_index((*batch, columns, rows), shape)
    weights = weights if flipped else weights.swapaxes(-1, -2)

    def row(number: int) -> Expression:
        index = np.unravel_index(number, shape[:-1])
        return _applied(back, {"type": "Linear", "weight": weights[index[:-1]]}, ids[index])

    product = _by_rows(own, shape[-1], row)
    if operation.name != "addmm":
        return product
    bias = _operand(back, given["self"], operation, places)
    return product * given["alpha"] + bias * given["beta"]


def _convolution(back: Back, operation: Operation, places: Ints) -> Expression:
    given, weight = operation.arguments, _fixed(operation, "weight")
    if weight.ndim > 4:
        raise refusal(operation, "which has three dimensions")
    node = {key: given[key] for key in ("stride", "padding", "dilation", "groups")}
    ids = given["input"].ids
    if given["transposed"]:
        ids, weight = _spread(ids, weight, given)
        node |= {"stride": [1] * (ids.ndim - 2), "padding": [0] * (ids.ndim - 2)}
    node |= {"type": f"Conv{weight.ndim - 2}d", "weight": weight}
    node["bias"] = _fixed(operation, "bias", np.zeros(len(weight)))
    return _by_rows(places, math.prod(operation.shape[1:]), lambda k: _applied(back, node, ids[k]))


def _spread(ids: Ints, weight: Floats, given: dict[str, Any]) -> tuple[Ints, Floats]:
    """A transposed convolution is a plain one, flipped, over inputs with zeros between them."""
    for axis in range(2, ids.ndim):
        stride, padding, dilation, extra = (
            np.resize(given[key], ids.ndim - 2)[axis - 2]
            for key in ("stride", "padding", "dilation", "output_padding")
        )
        edge, span = dilation * (weight.shape[axis] - 1) - padding, (ids.shape[axis] - 1) * stride
        places = np.arange(-edge, span + 1 + edge + extra)
        kept = (places >= 0) & (places <= span) & (places % stride == 0)
        taken = np.moveaxis(ids, axis, -1).take(places // stride, -1, mode="clip")
        ids, weight = np.moveaxis(taken * kept, -1, axis), np.flip(weight, axis)
    groups = np.split(weight, given["groups"])
    return ids, np.concatenate([group.swapaxes(0, 1) for group in groups])


def _pool(back: Back, operation: Operation, places: Ints) -> Expression:
    given, ids = operation.arguments, operation.arguments["self"].ids
    ids = ids.reshape(-1, *ids.shape[-3:])
    taps, node = _pool_windows(operation, np.arange(ids[0].size).reshape(ids.shape[1:]))

    def row(number: int) -> Expression:
        if "max" in operation.name:
            return back.max_pool(operation.scope, ids[number], np.maximum(taps, -1))
        values = back.pull(ids[number])
        back.path.append(node | {"given": values.shape})
        counted = taps > BEYOND if given.get("count_include_pad") else taps >= 0
        return values.averaged(taps, given.get("divisor_override") or counted.sum(axis=-1))

    return _by_rows(places, math.prod(operation.shape[-3:]), row)


def _pool_windows(operation: Operation, elements: Ints) -> tuple[Ints, dict[str, Any]]:
    """[channel, row, column, tap] elements, and the pool as NIR would describe it."""
    given = dict(operation.arguments)
    if "output_size" in given:
        given["kernel_size"], rest = np.divmod(elements.shape[1:], operation.shape[-2:])
        if rest.any():
            return _uneven_windows(elements, operation.shape[-2:]), {"type": "Sum"}
    kernel, stride, padding, dilation = (
        np.broadcast_to(value, 2).tolist()
        for value in (
            given["kernel_size"],
            given.get("stride") or given["kernel_size"],
            given.get("padding", 0),
            given.get("dilation", 1),
        )
    )
    rules = {"strides": stride, "dilations": dilation, "pads": padding * 2}
    taps = windows(elements, kernel, rules | {"ceil_mode": given.get("ceil_mode")})
    return taps, {"type": "AvgPool2d", "kernel_size": kernel, "stride": stride, "padding": padding}


def _uneven_windows(elements: Ints, sides: tuple[int, ...]) -> Ints:
    """Of an adaptive pool whose sides do not divide those of its input."""
    axes = []
    for size, count in zip(elements.shape[1:], sides, strict=True):
        starts, stops = (
            np.arange(count) * size // count,
            -(-np.arange(1, count + 1) * size // count),
        )
        places = starts[:, None] + np.arange((stops - starts).max())
        axes.append(np.where(places < stops[:, None], places, size))
    padded = np.pad(elements, ((0, 0), (0, 1), (0, 1)), constant_values=BEYOND)
    return padded[:, axes[0][:, None, :, None], axes[1][:, None]].reshape(len(elements), *sides, -1)


_GROUPS = {
    _constant: ("constant", "fill", "zero"),
    _unchanged: ("neg", "pow"),
    _cast: ("to_copy",),
    _clamp: ("relu", "clamp", "clamp_min", "clamp_max"),
    _add: ("add", "sub", "rsub"),
    _multiply: ("mul", "div"),
    _batch_norm: ("native_batch_norm", "native_batch_norm_legit_no_training"),
    _reduce: ("sum", "mean"),
    _cumsum: ("cumsum",),
    _matrix_product: ("mm", "addmm", "bmm"),
    _convolution: ("convolution",),
    _pool: (
        *("avg_pool2d", "max_pool2d", "max_pool2d_with_indices"),
        *("adaptive_avg_pool2d", "adaptive_max_pool2d"),
    ),
}
RULES = {name: rule for rule, names in _GROUPS.items() for name in names}
