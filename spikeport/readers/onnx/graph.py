"""Walk an ONNX graph, and reduce it to levels."""

import ast
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from snn_base.values import NetworkError
from snn_models.relu.network import ReluNetwork
from spikeport.errors import InputError, first_line
from spikeport.readers.onnx.builder import Builder
from spikeport.readers.onnx.dispatch import computed
from spikeport.readers.onnx.heads import Tail
from spikeport.readers.onnx.labels import Labelling
from spikeport.readers.onnx.node import WAY_OUT, Node, UnsupportedError, attributes_of, opset_of
from spikeport.readers.onnx.sizes import Sizes
from spikeport.readers.onnx.tensor import Tensor

_DOMAINS = ("", "ai.onnx", "ai.onnx.ml")
_QUANTISED = re.compile("[Qq]uant|QLinear|QGemm|Integer|NBits")
_NOT_AS_PAIRS = (
    "is a quantised operator that is not read. Quantise with pairs of QuantizeLinear and "
    "DequantizeLinear (the QDQ form), or give the float network."
)
# ONNX's evaluator lacks the versions before this one, of which they are special cases.
_FIRST_EVALUATED = {"QuantizeLinear": 19, "DequantizeLinear": 19}
# The inputs that hold trained values. Batch norm's further inputs are statistics.
_TRAINED = dict.fromkeys(
    ("Conv", "ConvTranspose", "Gemm", "MatMul", "BatchNormalization", "PRelu"), slice(1, 3)
)


def data_input(model: Any, origin: str) -> Any:
    constants = {tensor.name for tensor in model.graph.initializer}
    inputs = [given for given in model.graph.input if given.name not in constants]
    if (len(inputs), len(model.graph.output)) != (1, 1):
        raise InputError(
            f"{origin} has {len(inputs)} inputs and {len(model.graph.output)} outputs; it needs "
            "one of each. Wrap it in a module that takes one tensor and returns one."
        )
    return inputs[0]


def reduced(
    model: Any, origin: str, batch: int, shape: tuple[int, ...], labelling: Labelling | None = None
) -> ReluNetwork:
    """`shape` is that of one sample."""
    given, nodes = data_input(model, origin), model.graph.node
    name, free = given.name, given.type.tensor_type.shape.dim[0].dim_value < 1
    opset = opset_of(model)
    with _faults_named(origin):
        values, sizes = _initializers(model), Sizes(model, name, batch)
        sizes.check(0, {name: (batch, *shape)}, values)
    builder, tail = Builder(shape), Tail(model)
    values[name] = Tensor(builder, builder.inputs)
    last_use = {name: index for index, source in enumerate(nodes) for name in source.input}
    last_use[model.graph.output[0].name] = len(nodes)
    for index, source in enumerate(nodes):
        with _faults_named(origin, source):
            inputs = [values[name] if name else None for name in source.input]
            inputs = [x.latest() if isinstance(x, Tensor) else x for x in inputs]
            if source.output[0] not in sizes.shapes:
                data = {n: x.full_shape(batch) for n, x in values.items() if isinstance(x, Tensor)}
                sizes.check(index, data, {n: x for n, x in values.items() if n not in data})
            attributes = attributes_of(source)
            attributes.setdefault("num_outputs", len(source.output))
            node = Node(
                source.op_type, _layer_name(source), inputs, attributes, batch, builder, opset, free
            )
            results = tail.results(node, source, partial(_results, source=source, model=model))
            values |= dict(zip(source.output, results, strict=False))
        values = {name: x for name, x in values.items() if last_use.get(name, 0) > index}
    with _faults_named(origin):
        return _finished(builder, tail, values[model.graph.output[0].name], labelling)


@contextmanager
def _faults_named(origin: str, source: Any = None) -> Iterator[None]:
    """On a graph that they do not expect, ONNX and NumPy raise anything at all."""
    where = "its graph"
    if source is not None:
        where = f"the {source.op_type} node {source.name or ''.join(source.output[:1])!r}"
    try:
        yield
    except UnsupportedError as error:
        fault = _NOT_AS_PAIRS if source and _QUANTISED.search(source.op_type) else error
        raise InputError(f"{origin}: {where} {fault}") from None
    except NetworkError as error:
        place = "" if source is None else f", at {where}"
        raise InputError(f"{origin}{place}: {error}") from None
    except MemoryError:
        raise
    except Exception as error:
        raise InputError(
            f"{origin}: {where} cannot be read ({first_line(error)}). {WAY_OUT}"
        ) from None


def reference_outputs(model: Any, name: str, batch: Any) -> Any:
    """What ONNX's own evaluator gives. It is slow, but knows forms that onnxruntime does not."""
    values = _initializers(model) | {name: batch}
    for source in model.graph.node:
        results = _evaluated(source, [values.get(name) for name in source.input], model)
        values |= dict(zip(source.output, results, strict=False))
    return values[model.graph.output[0].name]


def _initializers(model: Any) -> dict[str, Any]:
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}


def _results(node: Node, source: Any, model: Any) -> list[Any]:
    lazy = [x for x in node.inputs if isinstance(x, Tensor)]
    if not lazy:  # shapes are often computed by small sub-graphs, and so are pruned weights
        return _evaluated(source, node.inputs, model)
    if node.operator == "Shape":
        part = slice(node.attributes.get("start"), node.attributes.get("end"))
        return [np.array(lazy[0].full_shape(node.batch), np.int64)[part]]
    if node.operator == "CastLike":  # the newer exporter gives constants the type of the data so
        first = node.inputs[0]
        return [first if isinstance(first, Tensor) else first.astype(np.float32)]
    if "Softmax" in node.operator or node.operator == "ArgMax":
        raise UnsupportedError(
            "is followed by more than the host does after a last softmax or ArgMax.",
            f"To end the network there, give --output-name {source.output[0]}.",
        )
    if source.domain not in _DOMAINS and "Gelu" not in node.operator:
        raise UnsupportedError("is an operator that spiking neurons do not compute here")
    _count_weights(node, source)
    return computed(node)


def _count_weights(node: Node, source: Any) -> None:
    """Before the first layer, a constant that is added or multiplied normalises the features."""
    is_bias_or_scale = node.operator in ("Add", "Mul") and node.builder.macs > 0
    places = slice(None) if is_bias_or_scale else _TRAINED.get(node.operator, slice(0))
    for name, value in zip(source.input[places], node.inputs[places], strict=True):
        if isinstance(value, np.ndarray) and value.ndim:
            node.builder.weights[name] = value.size


def _evaluated(source: Any, inputs: list[Any], model: Any) -> list[Any]:
    given = {name: value for name, value in zip(source.input, inputs, strict=True) if name}
    ends = ([onnx.ValueInfoProto(name=name) for name in names] for names in (given, source.output))
    versions = {entry.domain: entry.version for entry in model.opset_import}
    graph = helper.make_graph([source], "node", *ends)
    if source.op_type in _FIRST_EVALUATED:
        graph.node[0].domain = ""  # onnxruntime's quantiser also writes them under its own
        versions[""] = max(versions.get("", 0), _FIRST_EVALUATED[source.op_type])
    return list(map(np.asarray, ReferenceEvaluator(graph, opsets=versions).run(None, given)))


def _layer_name(source: Any) -> str:
    """The torch module's own name, where the exporter recorded it."""
    recorded = {entry.key: entry.value for entry in source.metadata_props}
    try:
        *modules, call = ast.literal_eval(recorded["pkg.torch.onnx.name_scopes"])
        return f"{modules[-1]}/{call}".lstrip("/")
    except (KeyError, ValueError, SyntaxError, IndexError, TypeError):
        return source.name.lstrip("/") or source.output[0]


def _finished(
    builder: Builder, tail: Tail, result: Any, labelling: Labelling | None
) -> ReluNetwork:
    if not isinstance(result, Tensor):
        raise NetworkError("Its output is a constant.")
    decoded, head = tail.finished(result.built)
    shape = result.shape if result.whole else (1, *result.shape)
    network = builder.finish(decoded, head)
    head = head if head.steps else tail.of_bounded_outputs(network)
    return replace(network, head=labelling.applied(head, shape) if labelling else head)
