"""Operators that enlarge an image: `Resize`, the older `Upsample`, and `ConvTranspose`."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from snn_base.values import Floats, Ints
from spikeport.readers.linear.expression import Expression
from spikeport.readers.onnx.node import BatchAxisError, Node, UnsupportedError


def resize(node: Node) -> Expression:
    """Each axis is interpolated by itself."""
    x, (scales, sizes) = node.x, _scales_and_sizes(node)
    if node.lead and sizes[0] != node.batch:
        raise BatchAxisError("resizes the batch axis")
    attributes = dict(node.attributes)
    if node.opset < 11:
        attributes["coordinate_transformation_mode"] = b"asymmetric"
    for axis, (scale, size) in enumerate(list(zip(scales, sizes, strict=True))[len(node.lead) :]):
        if scale == 1:
            continue
        if node.opset < 11:
            attributes["nearest_mode"] = b"floor" if scale > 1 else b"ceil"
        places = _source_places(attributes, x.shape[axis], size, scale)
        if attributes.get("mode", b"nearest") == b"nearest":
            x = x.take(x.elements.take(_nearest(attributes, places, x.shape[axis]), axis))
        else:
            x = _mixed(x, axis, _weights(attributes, places, x.shape[axis], scale))
    return x


def _scales_and_sizes(node: Node) -> tuple[Floats, Ints]:
    """For every axis of the file's tensor."""
    old = np.array(node.full_shape)
    axes, scales, sizes = node.attributes.get("axes", slice(None)), np.ones(len(old)), old.copy()
    if np.size(stated := node.given(1 if node.opset < 11 else 2, "scales", ())):
        scales[axes] = stated
        return scales, (old.astype(np.float32) * scales.astype(np.float32)).astype(np.int64)
    sizes[axes] = node.given(3, "sizes")
    scales = sizes / old
    if (policy := node.attributes.get("keep_aspect_ratio_policy", b"stretch")) != b"stretch":
        scales[axes] = scales[axes].min() if policy == b"not_larger" else scales[axes].max()
        sizes = (old * scales + 0.5).astype(np.int64)
    return scales, sizes


def _source_places(attributes: Mapping[str, Any], old: int, new: int, scale: float) -> Floats:
    """Where each new element lies among the old ones."""
    mode, index = attributes.get("coordinate_transformation_mode", b"half_pixel"), np.arange(new)
    centred = (index + 0.5) / scale - 0.5
    places = {
        b"half_pixel": centred,
        b"pytorch_half_pixel": centred * (new > 1),
        b"half_pixel_symmetric": centred + (old - new / scale) / 2,
        b"align_corners": index * (old - 1) / max(new - 1, 1),
        b"asymmetric": index / scale,
        b"tf_half_pixel_for_nn": centred + 0.5,
    }
    if mode not in places:
        raise UnsupportedError(f"has the mode {mode.decode()}.", "Slice first, and then resize.")
    return places[mode]


def _nearest(attributes: Mapping[str, Any], places: Floats, old: int) -> Ints:
    places = places.round(5)  # a scale in single precision leaves a tie a little to one side
    rounded = {
        b"round_prefer_floor": np.ceil(places - 0.5),
        b"round_prefer_ceil": np.floor(places + 0.5),
        b"floor": np.floor(places),
        b"ceil": np.ceil(places),
    }[attributes.get("nearest_mode", b"round_prefer_floor")]
    return rounded.clip(0, old - 1).astype(np.int64)


def _weights(attributes: Mapping[str, Any], places: Floats, old: int, scale: float) -> Any:
    """A sparse [new, old] matrix. Past its ends, an axis repeats its last values."""
    narrowing = min(scale, 1) if attributes.get("antialias") else 1
    reach = math.ceil(2 / narrowing)
    taps = np.floor(places).astype(np.int64)[:, None] + np.arange(-reach, reach + 2)
    d = np.abs(taps - places[:, None]) * narrowing
    if attributes["mode"] == b"cubic":
        a = attributes.get("cubic_coeff_a", -0.75)
        near, far = ((a + 2) * d - a - 3) * d * d + 1, a * (d - 1) * (d - 2) ** 2
        weights = np.select([d < 1, d < 2], [near, far])
    else:
        weights = np.maximum(1 - d, 0)
    if attributes.get("exclude_outside"):
        weights *= (taps >= 0) & (taps < old)
    weights /= weights.sum(axis=1, keepdims=True)
    rows, columns = np.indices(taps.shape)[0].ravel(), taps.clip(0, old - 1).ravel()
    matrix = sparse.csr_array((weights.ravel(), (rows, columns)), (len(places), old))
    matrix.eliminate_zeros()
    return matrix


def _mixed(x: Expression, axis: int, weights: Any) -> Expression:
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    matrix = sparse.kron(sparse.eye_array(math.prod(before)), weights, "csr")
    matrix = sparse.kron(matrix, sparse.eye_array(math.prod(after)), "csr")
    shape = (*before, weights.shape[0], *after)
    return Expression(shape, matrix @ x.constant, matrix @ x.expanded().listed)


def spread_windows(elements: Ints, kernel: tuple[int, ...], attributes: Mapping[str, Any]) -> Ints:
    """[channel, *place, tap] the element that a transposed convolution sends there, or −1."""
    rank, index = len(kernel), []
    for axis, (size, taps) in enumerate(zip(elements.shape[1:], kernel, strict=True)):
        stride, dilation, extra = (
            attributes.get(name, [default] * rank)[axis]
            for name, default in (("strides", 1), ("dilations", 1), ("output_padding", 0))
        )
        reached = (size - 1) * stride + (taps - 1) * dilation + 1 + extra
        before, count = _cropping(attributes, axis, rank, reached, size * stride)
        source, rest = np.divmod(
            np.arange(count)[:, None] + before - np.arange(taps) * dilation, stride
        )
        source = np.where((rest == 0) & (source >= 0) & (source < size), source, size)
        shape = [1] * 2 * rank
        shape[axis], shape[rank + axis] = count, taps
        index.append(source.reshape(shape))
    padded = np.pad(elements.astype(np.int32), [(0, 0)] + [(0, 1)] * rank, constant_values=-1)
    found = padded[(slice(None), *index)]  # type: ignore[arg-type, unused-ignore]
    return found.reshape(*found.shape[: rank + 1], -1)


def _cropping(
    attributes: Mapping[str, Any], axis: int, rank: int, reached: int, same: int
) -> tuple[int, int]:
    """Of the places that are `reached`, how many are dropped at the start, and how many follow."""
    mode = attributes.get("auto_pad", b"NOTSET")
    if "output_shape" not in attributes and not mode.startswith(b"SAME"):
        before, after = attributes.get("pads", [0] * 2 * rank)[axis::rank]
        return before, reached - before - after
    count = attributes["output_shape"][axis - rank] if "output_shape" in attributes else same
    dropped = max(reached - count, 0)
    return dropped // 2 if mode == b"SAME_UPPER" else dropped - dropped // 2, count
