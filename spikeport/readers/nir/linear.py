"""What each of NIR's linear nodes makes of an expression."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from snn_base.capacity import check_counts, check_memory
from snn_base.values import Floats, NetworkError, real_array, require_finite
from spikeport.readers.linear.expression import Expression
from spikeport.readers.linear.windows import windows
from spikeport.readers.nir.graph import Node

_TAP_BYTES = 40  # for each entry of a window, while patches are built


def numbers(node: Node, key: str) -> Floats:
    if node.get(key) is None:
        raise NetworkError(f"it lacks {key}")
    values = real_array(node[key], key)
    require_finite(np.atleast_1d(values), key)
    return values


def per_element(values: Floats, shape: tuple[int, ...], key: str) -> Floats:
    """Flat, with an entry for each element."""
    if values.size == math.prod(shape):
        return values.ravel()
    try:
        return np.broadcast_to(values, shape).ravel()
    except ValueError:
        raise NetworkError(f"{key} has shape {values.shape}, but its input has {shape}") from None


def _dense(node: Node, values: Expression) -> Expression:
    weight = numbers(node, "weight")
    if weight.ndim < 2 or weight.size != weight.shape[-2] * len(values.constant):
        raise NetworkError(f"weight has shape {weight.shape}, but its input has {values.shape}")
    matrix, shape = sparse.csr_array(weight.reshape(weight.shape[-2:])), weight.shape[-2:-1]
    constant = matrix @ values.constant + _bias(node, shape[0])
    return Expression(shape, constant, matrix @ values.expanded().listed)


def _bias(node: Node, count: int) -> Any:
    return 0 if node.get("bias") is None else per_element(numbers(node, "bias"), (count,), "bias")


def _scale(node: Node, values: Expression) -> Expression:
    return values * per_element(numbers(node, "scale"), values.shape, "scale").reshape(values.shape)


def _flatten(node: Node, values: Expression) -> Expression:
    if node.get("channels_last") and len(values.shape) == 3:
        values = values.take(np.moveaxis(values.elements, 0, -1))
    shape = values.shape
    start, end = (int(node.get(key, 0)) % len(shape) for key in ("start_dim", "end_dim"))
    merged = math.prod(shape[start : max(start, end) + 1])
    return replace(values, shape=(*shape[:start], merged, *shape[max(start, end) + 1 :]))


def whole(node: Node, key: str, rank: int, least: int = 1) -> list[int]:
    """One number for each axis."""
    values = numbers({"dilation": 1} | node, key).ravel()  # a pool has no dilation
    if len(values) not in (1, rank) or values.min() < least or (values % 1).any():
        raise NetworkError(f"{key} is {values.tolist()}; it must be whole numbers from {least}")
    return [int(value) for value in np.broadcast_to(values, rank)]


def node_windows(node: Node, values: Expression, kernel: list[int]) -> Any:
    """[channel, *place, tap] elements. Exporters often leave a batch axis of 1 in a shape."""
    rank, shape = len(kernel), values.shape
    if len(shape) == 1 and node.get("input_shape") is not None:
        shape = (-1, *whole(node, "input_shape", rank))
    elif len(shape) < rank or math.prod(shape[: -rank - 1]) > 1:
        raise NetworkError(f"its input has shape {shape}; it takes channels and {rank} more axes")
    elements = values.elements.reshape(-1, *shape[-rank:])
    padding = node.get("padding")
    padding = padding.decode() if isinstance(padding, bytes) else padding
    strides, dilations = whole(node, "stride", rank), whole(node, "dilation", rank)
    reach = [(size - 1) * dilation for size, dilation in zip(kernel, dilations, strict=True)]
    if isinstance(padding, str) and padding in ("same", "valid"):
        # Strided windows need less, if the last one starts before the last element.
        spare = (np.array(elements.shape[1:]) - 1) % strides
        total = np.maximum(reach - spare, 0) * (padding == "same")
    else:
        total = 2 * np.array(whole(node, "padding", rank, 0))
    padded = total + elements.shape[1:]
    if (padded <= reach).any():
        raise NetworkError(f"its kernel {kernel} is larger than its input {values.shape}")
    taps = math.prod(kernel) / math.prod(strides)
    check_memory(
        "Its input", _TAP_BYTES * len(elements) * math.prod(padded.tolist()) * max(taps, 1)
    )
    pads = [*(total // 2), *(total - total // 2)]
    return windows(elements, kernel, {"strides": strides, "dilations": dilations, "pads": pads})


def _convolution(node: Node, values: Expression) -> Expression:
    weight, (groups,) = numbers(node, "weight"), whole(node, "groups", 1)
    if weight.ndim != (3 if node["type"] == "Conv1d" else 4) or len(weight) % groups:
        raise NetworkError(f"weight has shape {weight.shape}, in {groups} group(s)")
    taps = node_windows(node, values, list(weight.shape[2:]))
    if len(taps) != groups * weight.shape[1]:
        raise NetworkError(f"weight has shape {weight.shape}, but its input has {values.shape}")
    places = taps.shape[1:-1]
    count = math.prod(places)
    check_counts(count * len(weight), count * weight.size)
    patches = np.moveaxis(taps, 0, -2).reshape(count, groups, -1)
    kernel = weight.reshape(groups, len(weight) // groups, -1).transpose(0, 2, 1)
    result = values.convolved(patches, kernel)
    result = replace(
        result, constant=(result.constant.reshape(count, -1) + _bias(node, len(weight))).ravel()
    )
    return result.take(result.elements.T.reshape(len(weight), *places))


def _pool(node: Node, values: Expression) -> Expression:
    """As in torch, an average counts the padding."""
    kernel = whole(node, "kernel_size", 2)
    divisor = math.prod(kernel) if node["type"] == "AvgPool2d" else 1
    return values.averaged(node_windows(node, values, kernel), divisor)


LINEAR: dict[str, Callable[[Node, Expression], Expression]] = {
    "Linear": _dense,
    "Affine": _dense,
    "Scale": _scale,
    "Conv1d": _convolution,
    "Conv2d": _convolution,
    "SumPool2d": _pool,
    "AvgPool2d": _pool,
    "Flatten": _flatten,
}
