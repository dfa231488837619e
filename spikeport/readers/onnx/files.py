"""Load an ONNX file whole: with its side files, dense weights and no functions of its own."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import inliner

from snn_base.capacity import check_memory
from snn_base.onnx_files import tensors_of
from snn_base.values import NetworkError
from spikeport.access import check_size, reading
from spikeport.errors import InputError

_MOST_BYTES = 2**31 - 1  # of a model that ONNX's tools are given in memory


def whole_model(path: Path) -> Any:
    with reading(path, "an ONNX file, with any file of weights beside it"):
        check_size(path, size := path.stat().st_size)
        model = onnx.load(path, format="protobuf", load_external_data=False)
        for tensor in tensors_of(model):
            if tensor.data_location == tensor.EXTERNAL:
                size += _read_in(tensor, path, _MOST_BYTES - size)
        onnx.checker.check_model(model)
        model = _inlined(model)
        _make_dense(model, path)
    return model


def _read_in(tensor: Any, path: Path, room: int) -> int:
    """Returns the number of bytes."""
    stated = {entry.key: entry.value for entry in tensor.external_data}
    side, start = _side_file(path, stated["location"]), int(stated.get("offset", 0))
    left = side.stat().st_size - start
    if not 0 <= (length := int(stated.get("length", left))) <= left:
        raise ValueError(f"{stated['location']} ends before the tensor {tensor.name!r} does")
    if length > room:
        raise InputError(
            f"{path} has over 2 GiB of weights, which is the limit. Give a part of it."
        )
    with side.open("rb") as file:
        file.seek(start)
        tensor.raw_data = file.read(length)
    tensor.ClearField("external_data")
    tensor.ClearField("data_location")
    return length


def _side_file(path: Path, location: str) -> Path:
    """It must lie within the model's folder, once links are followed.

    If the model is a link itself, as in the Hugging Face cache, its real folder serves too.
    """
    folder, home, name = path.parent.resolve(), path.resolve().parent, Path(location)
    side = (folder / name).resolve()
    side = side if side.exists() else (home / name).resolve()
    if name.is_absolute() or not (side.is_relative_to(folder) or side.parent == home):
        raise InputError(
            f"{path} takes weights from {location!r}, which leads out of its folder, so they were "
            "not read. If you trust that file, copy it beside the model, in place of any link."
        )
    if not side.is_file():
        raise ValueError(f"{location} is missing")
    return side


def _inlined(model: Any) -> Any:
    """ONNX's inliner leaves out the default values of a function's attributes."""
    defaults = {(f.domain, f.name, f.overload): f.attribute_proto for f in model.functions}
    for node in (node for body in (model.graph, *model.functions) for node in body.node):
        given = {attribute.name for attribute in node.attribute}
        own = defaults.get((node.domain, node.op_type, node.overload), ())
        node.attribute.extend(attribute for attribute in own if attribute.name not in given)
    return inliner.inline_local_functions(model, convert_version=False) if defaults else model


def _make_dense(model: Any, path: Path) -> None:
    """Sparse initializers and constants become ordinary ones, which all of ONNX's tools know."""

    def dense(tensor: Any) -> Any:
        values, places = (
            onnx.numpy_helper.to_array(part) for part in (tensor.values, tensor.indices)
        )
        check_size(path, size := math.prod(tensor.dims) * values.itemsize)
        try:
            check_memory("Reading it", 4 * size)  # ONNX makes three copies
        except NetworkError as error:
            raise InputError(f"{path}: {error}") from None
        array = np.zeros(tensor.dims, values.dtype)
        np.put(
            array,
            np.ravel_multi_index(places.T, array.shape) if places.ndim > 1 else places,
            values,
        )
        return onnx.numpy_helper.from_array(array, tensor.values.name)

    model.graph.initializer.extend(map(dense, model.graph.sparse_initializer))
    del model.graph.sparse_initializer[:]
    for attribute in (attribute for node in model.graph.node for attribute in node.attribute):
        if attribute.name == "sparse_value":
            attribute.CopyFrom(onnx.helper.make_attribute("value", dense(attribute.sparse_tensor)))
