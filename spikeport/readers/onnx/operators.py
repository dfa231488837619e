"""What each ONNX operator does to an expression. Expressions have no batch axis."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from spikeport.readers.linear.expression import Expression, concatenated
from spikeport.readers.linear.windows import BEYOND, windows
from spikeport.readers.onnx.node import BatchAxisError, Node, UnsupportedError
from spikeport.readers.onnx.resizing import resize, spread_windows

MAX_POOLS = ("MaxPool", "GlobalMaxPool")
_NEVER_LARGEST = -1e30  # what is padded on before a max-pool, such as −inf


def _terms(node: Node) -> list[Expression]:
    rank = max(len(x.shape) for x in node.inputs if isinstance(x, Expression))
    operands = (node.operand(value, rank) for value in node.inputs)
    return [x if isinstance(x, Expression) else Expression.of_constant(x) for x in operands]


def _batch_norm(node: Node) -> Expression:
    if node.attributes.get("training_mode") or node.attributes["num_outputs"] > 1:
        raise UnsupportedError("is in training mode.", "Call module.eval() before exporting.")
    column = (-1, *[1] * (len(node.full_shape) - 2))
    scale, bias, mean, variance = (
        node.given(place, "statistics").astype(float).reshape(column) for place in range(1, 5)
    )
    factor = scale / np.sqrt(variance + node.attributes.get("epsilon", 1e-5))
    return node.x * factor + Expression.of_constant(bias - mean * factor)


def _convolve(node: Node) -> Expression:
    weight, groups = node.given(1, "weight").astype(float), node.attributes.get("group", 1)
    node.builder.find_channels(node.x)
    if transposed := node.operator == "ConvTranspose":
        found = spread_windows(node.x.elements, weight.shape[2:], node.attributes)
        weight = np.concatenate([part.swapaxes(0, 1) for part in np.split(weight, groups)])
    else:
        found = np.maximum(windows(node.x.elements, weight.shape[2:], node.attributes), -1)
    places, positions = found.shape[1:-1], math.prod(found.shape[1:-1])
    patches = found.reshape(len(found), positions, -1).transpose(1, 0, 2)
    kernel = weight.reshape(groups, len(weight) // groups, -1).transpose(0, 2, 1)
    patches = patches.reshape(positions, groups, -1)
    result = node.builder.convolved(node.name, node.x, patches, kernel)
    node.builder.macs += (math.prod(node.x.shape[1:]) if transposed else positions) * weight.size
    result = result.take(result.elements.T.reshape(-1, *places))
    bias = node.given(2, "bias", np.zeros(1))
    return result + Expression.of_constant(bias.reshape(-1, *[1] * len(places)))


def _matrix_product(node: Node) -> Expression:
    weight, x = node.given(1, "weight").astype(float), node.x
    if not x.shape or (node.attributes.get("transA") and not node.whole):
        raise BatchAxisError("sums over the samples of a batch")
    x = x.take(x.elements.T) if node.attributes.get("transA") else x
    if weight.ndim > 2:
        raise UnsupportedError("is not the data times one constant matrix")
    weight = weight.T if node.attributes.get("transB") else weight
    shape = (*x.shape[:-1], *weight.shape[1:])
    weight = weight.reshape(len(weight), -1) * node.attributes.get("alpha", 1)
    patches = x.elements.reshape(-1, 1, x.shape[-1])
    result = node.builder.convolved(node.name, x, patches, weight[None])
    node.builder.macs += math.prod(x.shape[:-1]) * weight.size
    result = result.take(result.elements.reshape(shape))
    bias = np.asarray(node.given(2, "bias", 0.0) * node.attributes.get("beta", 1))
    return result + Expression.of_constant(node.operand(bias, len(x.shape)))


def _pooled_windows(node: Node) -> Any:
    elements = node.x.elements
    if node.operator.startswith("Global"):
        return elements.reshape(len(elements), *[1] * (elements.ndim - 1), -1)
    if not node.operator.startswith("Reduce"):
        node.builder.find_channels(node.x)
        return windows(elements, node.attributes["kernel_shape"], node.attributes)
    stated = node.given(1, "axes", [])
    everything = not len(stated) and not node.attributes.get("noop_with_empty_axes")
    axes = node.axes(range(len(node.full_shape)) if everything else stated)
    kept = [1 if axis in axes else size for axis, size in enumerate(elements.shape)]
    if not node.attributes.get("keepdims", 1):
        kept = [size for axis, size in enumerate(elements.shape) if axis not in axes]
    return np.moveaxis(elements, axes, range(-len(axes), 0)).reshape(*kept, -1)


def _average(node: Node) -> Expression:
    found = _pooled_windows(node)
    with_padding, dilations = map(node.attributes.get, ("count_include_pad", "dilations"))
    if with_padding and max(dilations or [1]) > 1 and (found == BEYOND).any():
        raise UnsupportedError(
            "has dilated windows that reach past the padding, which ONNX and onnxruntime average "
            "differently.",
            "Set ceil_mode or count_include_pad to 0.",
        )
    counted = found > BEYOND if with_padding else found >= 0
    divisors = 1 if node.operator == "ReduceSum" else counted.sum(axis=-1)
    return node.builder.averaged(node.name, node.x, found, divisors)


def _largest(node: Node) -> Any:
    x, found = node.x, np.maximum(_pooled_windows(node), -1)
    if (padding := x.constant < _NEVER_LARGEST).any():
        x = x.take(np.where(padding.reshape(x.shape), -1, x.elements))
        found = np.where(padding[found], -1, found)
    if not (found >= 0).any(axis=-1).all():
        raise UnsupportedError("has a window that holds only padding")
    return node.builder.pooled(node.name, x, found)


def _concatenate(node: Node) -> Expression:
    terms = _terms(node)
    (axis,) = node.axes(node.attributes["axis"], len(terms[0].shape) + len(node.lead))
    return concatenated(terms, axis)


def _reshape(node: Node) -> Expression:
    full, operator = node.full_shape, node.operator
    outline = np.broadcast_to(0, full)
    if operator == "Reshape":
        sizes = enumerate(np.ravel(node.given(1, "shape")).tolist())
        outline = outline.reshape([size or full[axis] for axis, size in sizes])
    elif operator == "Flatten":
        outline = outline.reshape(math.prod(full[: node.attributes.get("axis", 1)]), -1)
    elif operator == "Squeeze":
        outline = outline.squeeze(tuple(np.ravel(node.given(1, "axes", []))) or None)
    else:
        outline = np.expand_dims(outline, tuple(np.ravel(node.given(1, "axes"))))
    if outline.shape[: len(node.lead)] != node.lead:
        raise BatchAxisError(f"reshapes {full} to {outline.shape}, across the samples of a batch")
    return node.x.take(node.x.elements.reshape(outline.shape[len(node.lead) :]))


def _transpose(node: Node) -> Expression:
    order = node.attributes.get("perm", range(len(node.full_shape))[::-1])
    return node.x.take(node.x.elements.transpose(node.axes(list(order)[len(node.lead) :])))


def _repeat(node: Node) -> Expression:
    counts, full = node.given(1, "shape").tolist(), node.full_shape
    if node.operator == "Expand":
        shape = np.broadcast_shapes(full, counts)
    else:
        shape = tuple(np.multiply(full, counts).tolist())
    if node.lead and (shape[0] != node.batch or len(shape) > len(full)):
        raise BatchAxisError("repeats the samples of a batch")
    shape = shape[len(node.lead) :]
    sizes = (1,) * (len(shape) - len(node.x.shape)) + node.x.shape
    return node.x.take(np.tile(node.x.elements, np.floor_divide(shape, sizes).tolist()))


def _shuffle(node: Node) -> Expression:
    """Channels become blocks of pixels, or the other way round."""
    (channels, height, width), side = node.x.shape, node.attributes["blocksize"]
    by_channel = node.attributes.get("mode") == b"CRD"
    if node.operator == "SpaceToDepth":
        blocks = node.x.elements.reshape(channels, height // side, side, width // side, side)
        blocks = blocks.transpose((0, 2, 4, 1, 3) if by_channel else (2, 4, 0, 1, 3))
        return node.x.take(blocks.reshape(-1, height // side, width // side))
    if by_channel:
        blocks = node.x.elements.reshape(-1, side, side, height, width).transpose(0, 3, 1, 4, 2)
    else:
        blocks = node.x.elements.reshape(side, side, -1, height, width).transpose(2, 3, 0, 4, 1)
    return node.x.take(blocks.reshape(-1, height * side, width * side))


def _slice(node: Node) -> Expression:
    starts, ends, index = node.given(1, "starts"), node.given(2, "ends"), {}
    axes, steps = (
        node.given(3, "axes", range(len(starts))),
        node.given(4, "steps", [1] * len(starts)),
    )
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        if (axis, start, step) != (0, 0, 1) or end < node.full_shape[0]:
            index[node.axes(axis)[0]] = slice(int(start), int(end), int(step))
    chosen = tuple(index.get(axis, slice(None)) for axis in range(len(node.x.shape)))
    return node.x.take(node.x.elements[chosen])


def _gather(node: Node) -> Expression:
    (axis,) = node.axes(node.attributes.get("axis", 0))
    return node.x.take(node.x.elements.take(node.given(1, "indices"), axis))


def _columns(node: Node) -> Expression:
    """As scikit-learn's column transformers pick them."""
    node.axes(-1)
    return node.x.take(node.x.elements.take(node.given(1, "indices").ravel(), -1))


def _split(node: Node) -> list[Expression]:
    (axis,), elements = node.axes(node.attributes.get("axis", 0)), node.x.elements
    count = node.attributes["num_outputs"]
    sizes = node.given(1, "split", [-(-elements.shape[axis] // count)] * count)
    return [node.x.take(part) for part in np.split(elements, np.cumsum(sizes)[:-1], axis)]


def _pad(node: Node) -> Expression:
    elements, stated = node.x.elements, np.reshape(node.given(1, "pads"), (2, -1)).T
    pads = np.zeros((len(node.full_shape), 2), int)
    pads[node.given(3, "axes", slice(None))] = stated
    if pads[: len(node.lead)].any():
        raise BatchAxisError("pads the batch axis")
    pads = pads[len(node.lead) :]
    kept = elements[tuple(slice(-min(a, 0), min(b, 0) or None) for a, b in pads)]
    mode = node.attributes.get("mode", b"constant").decode()
    how = {"constant_values": -1} if mode == "constant" else {}
    padded = np.pad(kept, np.maximum(pads, 0), mode, **how)
    return node.x.take(padded, float(np.ravel(node.given(2, "value", 0.0))[0]))


OPERATORS: dict[str, Callable[[Node], Any]] = {
    name: function
    for names, function in (
        ("BatchNormalization", _batch_norm),
        ("Conv ConvTranspose", _convolve),
        ("Resize Upsample", resize),
        ("Gemm MatMul", _matrix_product),
        ("AveragePool GlobalAveragePool ReduceMean ReduceSum", _average),
        ("MaxPool GlobalMaxPool ReduceMax", _largest),
        ("Concat", _concatenate),
        ("Reshape Flatten Squeeze Unsqueeze", _reshape),
        ("Transpose", _transpose),
        ("Slice", _slice),
        ("Gather", _gather),
        ("Split", _split),
        ("Pad", _pad),
        ("Expand Tile", _repeat),
        ("DepthToSpace SpaceToDepth", _shuffle),
        ("ArrayFeatureExtractor", _columns),
    )
    for name in names.split()
}
