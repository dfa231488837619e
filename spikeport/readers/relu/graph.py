"""Walk an ONNX graph, and reduce it to levels."""

import ast
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from snn_base.values import NetworkError
from snn_models.relu.network import ReluNetwork
from spikeport.errors import InputError, first_line
from spikeport.readers.relu.builder import Builder, PendingPool
from spikeport.readers.relu.expression import Expression
from spikeport.readers.relu.heads import Tail
from spikeport.readers.relu.operators import OPERATORS, Node, UnsupportedError
from spikeport.readers.relu.outputs import Labelling
from spikeport.readers.relu.sizes import Sizes

MAX_FEATURES = 10_000_000
_PAST_A_POOL = ("Relu", "Clip", "Identity", "Dropout")
_WAY_OUT = (
    "A chip can run linear layers, convolutions, batch norm, ReLU, ReLU6 and pooling. Replace "
    "that layer and fine-tune, or export only the part of the network before or after it."
)
_QUANTISED = re.compile("[Qq]uant|QLinear|QGemm|Integer|NBits")
_FLOAT_ACTIVATIONS = (
    "Export the network as it was before quantisation; mapping rounds it for the chip. Weights "
    "that are stored as integers behind a DequantizeLinear can stay."
)
_UNBUILT_POOL = "a max-pool that has no ReLU right before or after it"
# ONNX's evaluator lacks the versions before this one, of which they are special cases.
_FIRST_EVALUATED = {"QuantizeLinear": 19, "DequantizeLinear": 19}
# The inputs that hold trained values. Batch norm's further inputs are statistics.
_TRAINED = dict.fromkeys(("Conv", "Gemm", "MatMul", "BatchNormalization"), slice(1, 3))


_OnData = Expression | PendingPool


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
    name, nodes = data_input(model, origin).name, model.graph.node
    with _faults_named(origin):
        values, sizes = _initializers(model), Sizes(model, name, batch)
        sizes.check(0, {name: shape}, values)
    builder, tail = Builder(shape), Tail(model)
    values[name] = builder.inputs
    last_use = {name: index for index, source in enumerate(nodes) for name in source.input}
    last_use[model.graph.output[0].name] = len(nodes)
    for index, source in enumerate(nodes):
        with _faults_named(origin, source):
            inputs = [builder.latest(values[name]) if name else None for name in source.input]
            if source.output[0] not in sizes.shapes:
                data = {name: x.shape for name, x in values.items() if isinstance(x, _OnData)}
                sizes.check(index, data, {n: x for n, x in values.items() if n not in data})
            attributes = {a.name: helper.get_attribute_value(a) for a in source.attribute}
            attributes.setdefault("num_outputs", len(source.output))
            node = Node(source.op_type, _layer_name(source), inputs, attributes, batch, builder)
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
        if _QUANTISED.search(source.op_type):
            fault = f"works on quantised activations. {_FLOAT_ACTIVATIONS}"
        else:
            fault = f"{error}. {_WAY_OUT}"
        raise InputError(f"{origin}: {where} {fault}") from None
    except NetworkError as error:
        place = "" if source is None else f", at {where}"
        raise InputError(f"{origin}{place}: {error}") from None
    except MemoryError:
        raise
    except Exception as error:
        raise InputError(
            f"{origin}: {where} cannot be read ({first_line(error)}). {_WAY_OUT}"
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
    lazy = [x for x in node.inputs if isinstance(x, _OnData)]
    if not lazy:  # shapes are often computed by small sub-graphs, and so are pruned weights
        return _evaluated(source, node.inputs, model)
    if node.operator == "Shape":
        part = slice(node.attributes.get("start"), node.attributes.get("end"))
        return [np.array([node.batch, *lazy[0].shape])[part]]
    if any(isinstance(x, PendingPool) for x in lazy) and node.operator not in _PAST_A_POOL:
        raise UnsupportedError(f"reads {_UNBUILT_POOL}")
    if "Softmax" in node.operator:
        raise UnsupportedError("is followed by a layer, but a softmax can only come last")
    if node.operator not in OPERATORS or source.domain not in ("", "ai.onnx"):
        raise UnsupportedError("is an operator that spiking neurons do not compute here")
    _count_weights(node, source)
    result = OPERATORS[node.operator](node)
    return result if isinstance(result, list) else [result]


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
    if not isinstance(result, Expression):
        found = _UNBUILT_POOL if isinstance(result, PendingPool) else "a constant"
        raise NetworkError(f"Its output is {found}.")
    decoded, head = tail.finished(result)
    return builder.finish(decoded, labelling.applied(head, result.shape) if labelling else head)
