"""Work out a graph's size from the shapes of its tensors, before any of them is built."""

import math
from collections.abc import Mapping
from typing import Any

import onnx
from onnx import helper, numpy_helper

from snn_base.capacity import MAX_NEURONS, SMALLER, check_counts, check_memory
from snn_base.values import NetworkError
from spikeport.readers.onnx.node import attributes_of, on_data

Shape = tuple[int, ...]

_SHAPE_ENTRIES = 64  # a larger constant cannot be a shape, so only its own shape matters
_PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_MAX_POOLS = ("MaxPool", "GlobalMaxPool", "ReduceMax", "ReduceMin")
# The neurons that an operator needs for each value that it gives.
_LEVELS = dict.fromkeys(("Relu", "Clip", "HardSigmoid", "Max", "Min", "Where", *_MAX_POOLS), 1)
_LEVELS |= dict.fromkeys(("LeakyRelu", "PRelu", "Abs", "Shrink"), 2)
# The peak memory of reading, fitted to the measurements of benchmarks/memory.py.
_NEURON_BYTES, _WEIGHT_BYTES, _WIDEST_TENSOR_BYTES, _WIDEST_PATCH_BYTES = 60, 40, 80, 40


class Sizes:
    """ONNX infers most shapes at once. The others show once the nodes before them have run."""

    def __init__(self, model: Any, source: str, batch: int) -> None:
        self.model, self.source, self.batch = model, source, batch
        self.shapes: dict[str, Shape] = {}

    def check(self, first: int, data: Mapping[str, Shape], constants: Mapping[str, Any]) -> None:
        """From the node `first` on, given the shapes that the file's tensors have so far."""
        self.shapes |= data
        self.shapes |= {name: value.shape for name, value in constants.items()}
        self._infer(first, data, constants)
        self._check_totals()

    def _infer(self, first: int, data: Mapping[str, Shape], constants: Mapping[str, Any]) -> None:
        small = {name: x for name, x in constants.items() if x.size <= _SHAPE_ENTRIES}
        types = dict.fromkeys(data, onnx.TensorProto.FLOAT)
        types |= {n: helper.np_dtype_to_tensor_dtype(x.dtype) for n, x in constants.items()}
        inputs = [
            helper.make_tensor_value_info(name, types[name], self.shapes[name])
            for name in types.keys() - small
        ]
        tensors = [numpy_helper.from_array(value, name) for name, value in small.items()]
        graph = helper.make_graph(self.model.graph.node[first:], "shapes", inputs, [], tensors)
        outline = helper.make_model(graph, opset_imports=self.model.opset_import)
        for found in onnx.shape_inference.infer_shapes(outline).graph.value_info:
            tensor = found.type.tensor_type
            if tensor.HasField("shape") and all(d.HasField("dim_value") for d in tensor.shape.dim):
                self.shapes[found.name] = tuple(dim.dim_value for dim in tensor.shape.dim)

    def _check_totals(self) -> None:
        data, neurons = on_data(self.model), self._per_sample(self.source)
        synapses = weights = constant = widest = widest_patches = 0
        for node in self.model.graph.node:
            if node.output[0] not in data:
                constant = max(constant, math.prod(self.shapes.get(node.output[0], ())))
                continue
            if not self.shapes.keys() >= {node.output[0], *filter(None, node.input)}:
                continue
            size, fan_in, sharing = self._per_sample(node.output[0]), *self._wiring(node)
            neurons += size * _LEVELS.get(node.op_type, 0)
            synapses += size * fan_in * (node.op_type in _PRODUCTS + _MAX_POOLS)
            weights += math.prod(self.shapes[node.input[1]]) if node.op_type in _PRODUCTS else 0
            widest = max(widest, size)
            widest_patches = max(widest_patches, size * fan_in // sharing)
        check_counts(neurons, synapses)
        if widest > MAX_NEURONS:
            raise NetworkError(
                f"A layer gives {widest:,} values per sample; the limit is {MAX_NEURONS:,}. "
                f"{SMALLER}."
            )
        weights = max(weights, constant)  # a few bytes of a file can make a huge constant
        passing = max(_WIDEST_TENSOR_BYTES * widest, _WIDEST_PATCH_BYTES * widest_patches)
        check_memory("Reading it", _NEURON_BYTES * neurons + _WEIGHT_BYTES * weights + passing)

    def _per_sample(self, name: str) -> int:
        return math.prod(self.shapes[name]) // self.batch

    def _wiring(self, node: Any) -> tuple[int, int]:
        """How many values each of a node's outputs reads, and how many outputs read the same."""
        attributes = attributes_of(node)
        given, result = self.shapes[node.input[0]], self.shapes[node.output[0]]
        if node.op_type == "Conv":
            channels, *patch = self.shapes[node.input[1]]
            return math.prod(patch), max(channels // attributes.get("group", 1), 1)
        if node.op_type == "ConvTranspose":
            sources, channels, *patch = self.shapes[node.input[1]]
            return sources // attributes.get("group", 1) * math.prod(patch), channels
        if node.op_type in _PRODUCTS:
            return math.prod(given[-1:]), max((*result[-1:], 1))
        merged = math.prod(given) // max(math.prod(result), 1)
        return math.prod(attributes.get("kernel_shape", [merged])), 1
