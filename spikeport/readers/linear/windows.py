"""The elements that each window of a convolution or a pool covers, by ONNX's rules."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from snn_base.values import Ints

# Ceil mode can reach past the stated padding. An average never counts those places.
PADDING, BEYOND = -1, -2


def windows(elements: Ints, kernel: Sequence[int], attributes: Mapping[str, Any]) -> Ints:
    """[channel, *place, tap] from a [channel, *place] tensor's elements."""
    rank = len(kernel)
    strides, dilations = (attributes.get(name, [1] * rank) for name in ("strides", "dilations"))
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True)]
    stated, extra = [(0, 0)], [(0, 0)]
    for axis, (size, span, stride) in enumerate(
        zip(elements.shape[1:], spans, strides, strict=True)
    ):
        before, after = _padding(attributes, axis, rank, size, span, stride)
        count = (size + before + after - span) / stride + 1
        count = math.ceil(count) if attributes.get("ceil_mode") else math.floor(count)
        if attributes.get("ceil_mode") and (count - 1) * stride >= size + before:
            count -= 1  # no window starts in the padding at the end
        stated.append((before, after))
        extra.append((0, (count - 1) * stride + span - size - before - after))
    padded = np.pad(elements.astype(np.int32), stated, constant_values=PADDING)
    padded = np.pad(padded, np.maximum(extra, 0), constant_values=BEYOND)
    padded = padded[tuple(slice(min(last, 0) or None) for _, last in extra)]
    view = sliding_window_view(padded, tuple(spans), axis=tuple(range(1, rank + 1)))  # type: ignore[call-overload, unused-ignore]
    found = view[tuple(slice(None, None, step) for step in (1, *strides, *dilations))]
    return found.reshape(*found.shape[: rank + 1], -1)


def _padding(
    attributes: Mapping[str, Any], axis: int, rank: int, size: int, span: int, stride: int
) -> tuple[int, int]:
    mode = attributes.get("auto_pad", b"NOTSET")
    if not mode.startswith(b"SAME"):
        pads = attributes.get("pads", [0] * 2 * rank)
        return (0, 0) if mode == b"VALID" else (pads[axis], pads[rank + axis])
    total = max((-(-size // stride) - 1) * stride + span - size, 0)
    before = total // 2 if mode == b"SAME_UPPER" else total - total // 2
    return before, total - before
