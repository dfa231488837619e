"""The shape of one sample, where a file leaves sizes free or has no batch axis."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from snn_base.values import Floats
from spikeport.errors import InputError

MAX_FEATURES = 10_000_000
_GUESSED_SIDE = 32


class Form(NamedTuple):
    batch: int | None  # `None` if the file's input is one sample, without a batch axis
    shape: tuple[int, ...]
    warnings: tuple[str, ...]


def forms(given: Any, samples: Floats | None, origin: str) -> Iterator[Form]:
    """The ways to read the input `given`, the likeliest first."""
    dims = given.type.tensor_type.shape.dim
    if any(dim.HasField("dim_value") and not dim.dim_value for dim in dims[1:]):
        raise InputError(f"{origin} takes samples with an axis of size 0. Export it with data.")
    sizes = tuple(max(dim.dim_value, 0) for dim in dims)
    is_whole = samples is not None and samples.shape[1:] == sizes and sizes[:1] > (1,)
    if len(sizes) != 1 and not is_whole:
        yield Form((*sizes, 0)[0] or 1, *_filled(sizes[1:], samples, origin))
    if any(sizes[:1]) or len(sizes) == 1:
        shape, warnings = _filled(sizes, samples, origin)
        warning = (
            f"{origin} computes across its first axis, so that is taken for no batch axis, and one "
            f"sample has the shape {shape}."
        )
        yield Form(
            None, shape, (*warnings, warning) if len(sizes) > 1 and not is_whole else warnings
        )


def _filled(
    sizes: tuple[int, ...], samples: Floats | None, origin: str
) -> tuple[tuple[int, ...], tuple[str, ...]]:
    """Free sizes, which are 0, come from the samples. A note names any that is a guess."""
    shape, warnings, stated = sizes, [], [size or "?" for size in sizes]
    if 0 in sizes and samples is None:
        shape = tuple(size or _GUESSED_SIDE for size in sizes)
        warnings.append(
            f"{origin} takes samples of shape {stated}, and was read without data, for the shape "
            f"{shape}. Give its path to map or validate, and the data sets the free sizes."
        )
    elif 0 in sizes and samples is not None:
        fitting = (
            found
            for found in _arrangements(samples.shape[1:], sizes)
            if len(found) == len(sizes) and all(map(lambda a, b: a in (0, b), sizes, found))
        )
        shape = next(fitting, sizes)
        if samples.ndim == 2 and sizes.count(0) > 1:
            warnings.append(
                f"{origin} takes samples of shape {stated}, and was given flat rows, which were "
                f"read as {shape}. To be sure, give the samples in their own shape."
            )
    if not shape or not 0 < math.prod(shape) <= MAX_FEATURES:
        data = "" if samples is None else f", and the data has {samples.shape[1:]}"
        raise InputError(
            f"{origin} takes samples of shape {stated}{data}. It needs fixed sizes or data that "
            f"fits the free ones, and at most {MAX_FEATURES:,} features. Export it so."
        )
    return shape, tuple(warnings)


def _arrangements(found: tuple[int, ...], sizes: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    """The samples' shape, with its channels at either end, added or left out, or made square."""
    yield from (found, (found[-1], *found[:-1]), (*found[1:], found[0]))
    if len(found) > 1:
        yield from ((1, *found), (*found, 1), tuple(size for size in found if size > 1))
        return
    side = round((found[0] / math.prod(filter(None, sizes))) ** (1 / sizes.count(0)))
    if math.prod(square := tuple(size or side for size in sizes)) == found[0]:
        yield square


def with_batch_axis(model: Any, name: str, shape: tuple[int, ...]) -> Any:
    """A copy whose input `name` is a batch of one sample, which its first node unpacks."""
    copied = onnx.ModelProto()
    copied.CopyFrom(model)
    given = next(entry for entry in copied.graph.input if entry.name == name)
    batch, sizes, kind = f"batch of {name}", f"shape of {name}", given.type.tensor_type.elem_type
    given.CopyFrom(helper.make_tensor_value_info(batch, kind, (1, *shape)))
    tensor = numpy_helper.from_array(np.array(shape, np.int64))
    copied.graph.node.insert(0, helper.make_node("Reshape", [batch, sizes], [name]))
    copied.graph.node.insert(0, helper.make_node("Constant", [], [sizes], value=tensor))
    return copied
