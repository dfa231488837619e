"""Rewrite a quantised ONNX graph as a float one: the clips that matter stay, the roundings go.

Every tensor keeps its name. One that held integers now holds the real values that they stood for.
"""

import math
from collections import defaultdict
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from snn_models.relu.quantised_file import Units
from spikeport.readers.onnx.graph import _evaluated
from spikeport.readers.onnx.node import attributes_of, on_data, opset_of

# These only move or select values, so they work in any units.
_MOVES = {
    *("Identity", "Dropout", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice"),
    *("Gather", "Split", "MaxPool", "GlobalMaxPool", "ReduceMax", "Resize", "DepthToSpace"),
}
_IN_RANGE = {*_MOVES, "AveragePool", "GlobalAveragePool", "ReduceMean", "Pad"}
_HEADS = ("Softmax", "LogSoftmax", "Sigmoid", "Tanh")
_SCALINGS = ("Cast", "Add", "Sum", "Sub", "Mul", "Div", "BatchNormalization")
_PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_PAIR = ("QuantizeLinear", "DequantizeLinear")
# In these, every constant has the type of the data. In any other operator, none has.
_ONE_TYPE = ("Clip", "Concat", "Max", "Min", "Add", "Sub", "Mul")
# The operator form: its float operator, and how many (value, scale, zero) triples come first.
_OPERATOR_FORM = {
    "QGemm": ("Gemm", 2),
    **{f"QLinear{name}": (name, 2) for name in ("Conv", "MatMul", "Add", "Mul")},
    **{
        f"QLinear{name}": (name, 1)
        for name in ("AveragePool", "GlobalAveragePool", "LeakyRelu", "Sigmoid", "Softmax")
    },
    "QLinearConcat": ("Concat", 0),
    "MatMulInteger": ("MatMul", 2),
    "ConvInteger": ("Conv", 2),
}
QUANTISED = {*_PAIR, "DynamicQuantizeLinear", *_OPERATOR_FORM}


class Unrounding:
    """Give it each node of `model` in turn, and then take the `result`."""

    def __init__(self, model: Any, given: Any) -> None:
        self.model, self.opset, self.data = model, opset_of(model), on_data(model)
        self.constants = {t.name: numpy_helper.to_array(t) for t in model.graph.initializer}
        self.readers: defaultdict[str, list[Any]] = defaultdict(list)
        for node in model.graph.node:
            for name in node.input:
                self.readers[name].append(node)
        self.nodes: dict[str, Any] = {}  # the new ones, by their first output
        self.tensors: list[Any] = []
        self.floors: dict[str, float] = {}  # what a tensor is known not to fall below
        self.on_host = {given.name}  # features and heads, for which no neuron is needed
        self.sums: set[str] = set()  # a layer's, before any activation
        self.narrowing: set[str] = set()  # the outputs of clips that are part of a pair
        self.units: dict[str, Units] = {}  # of each tensor that held integers
        self.input_units: set[Units] = set()
        if _is_integer(given.type.tensor_type.elem_type):
            self.units[given.name] = Units()

    def result(self) -> Any:
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        graph = model.graph
        del graph.node[:], graph.value_info[:]
        graph.node.extend(self.nodes.values())
        graph.initializer.extend(self.tensors)
        for end in (end for end in (*graph.input, *graph.output) if end.name in self.units):
            end.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
        model.ir_version = max(model.ir_version, 4)  # before it, each constant was an input too
        return model

    def rewrite(self, node: Any) -> None:
        operator, inputs, output = node.op_type, list(node.input), node.output[0]
        attributes = attributes_of(node)
        if output not in self.data:
            self.nodes[output] = node
        elif operator == "QuantizeLinear":
            self._quantise(inputs[0], inputs[1], "".join(inputs[2:]), output, attributes)
        elif operator == "DequantizeLinear":
            self._emit("Identity", [self._real(inputs, attributes.get("axis", 1))], output)
        elif operator == "DynamicQuantizeLinear":  # its scale follows the data, so it never clips
            self._emit("Identity", inputs, output)
            self.units[output] = Units()
            for name, value in zip(node.output[1:], Units(), strict=True):
                self._constant(value, name)
        elif output in self.narrowing:
            self.units[self._emit("Identity", inputs[:1], output)] = self.units[inputs[0]]
        elif operator in _OPERATOR_FORM:
            self._expand(node, attributes)
        else:
            self._keep(node, attributes)

    def _keep(self, node: Any, attributes: dict[str, Any]) -> None:
        operator, inputs = node.op_type, list(node.input)
        if held := [self.units[name] for name in inputs if name in self.units]:
            if operator == "Cast" and _is_integer(attributes["to"]):  # torch writes such casts
                operator, attributes = "Identity", {}
            if operator not in (*_MOVES, "ArgMax"):  # it computes with the integers themselves
                typed = range(len(inputs)) if operator in _ONE_TYPE else (0, 2)
                inputs = [self._real([x]) if x and k in typed else x for k, x in enumerate(inputs)]
                held = [Units()]
            if operator not in ("Cast", "ArgMax"):
                self.units |= dict.fromkeys(node.output, held[0])
        kept = self.nodes[self._emit(operator, inputs, *node.output)]
        kept.name, kept.domain = node.name, node.domain
        kept.attribute.extend(a for a in node.attribute if a.name in attributes)
        kept.metadata_props.extend(node.metadata_props)

    def _quantise(
        self, x: str, scale: str, zero: str, output: str, attributes: dict[str, Any]
    ) -> None:
        step, zeros = self._value(scale).astype(float), self._value(zero)
        kind = helper.tensor_dtype_to_np_dtype(attributes.get("output_dtype") or 2)
        kind = zeros.dtype if zero else kind
        low, high = ((end - zeros.astype(float)) * step for end in self._integer_ends(output, kind))
        limits = float(low.min()), float(high.max())
        clipped = self._clipped(x, *limits) if self._acts(x, output, *limits, step.max()) else x
        if step.size == 1:
            self._emit("Identity", [clipped], output)
            self.units[output] = Units(step.item(), float(zeros.item()))
        else:
            step, zeros = self._along(attributes.get("axis", 1), x, step, zeros)
            self._emit("Identity", [self._affine(clipped, 1 / step, zeros)], output)
            self.units[output] = Units()

    def _acts(self, x: str, output: str, low: float, high: float, step: float) -> bool:
        """Whether a pair's clip stays. Any other would cost a level, and only guards a range.

        It tops a ReLU, or it may be an activation that the quantiser has folded into the pair.
        """
        if high == math.inf or x in self.on_host:
            return False
        if (
            x in self.nodes
            and self.nodes[x].op_type in ("Relu", "Clip")
            and len(self.readers[x]) == 1
        ):
            return True
        # Calibration gives a round width only if it met both ends of a clip, such as a hardtanh.
        stated = low == 0 or (_is_round(high - low) and not _is_round(step))
        between_layers = x in self.sums and self._meets_weights(output)
        return (stated or between_layers) and self._floor(x) < low - step

    def _meets_weights(self, x: str) -> bool:
        """Whether `x` reaches a layer's weights with no activation on the way."""
        for node in self.readers[x]:
            operator, output = _OPERATOR_FORM.get(node.op_type, [node.op_type])[0], node.output[0]
            passes = operator in (*_IN_RANGE, *_PAIR, "Concat") or output in self.narrowing
            if operator == "QuantizeLinear":  # one that starts at 0 is a ReLU
                zeros = self._value("".join(node.input[2:]))
                passes = bool(zeros.dtype.kind != "f" and (zeros > _ends(zeros.dtype)[0]).any())
            if operator in _PRODUCTS or (passes and self._meets_weights(output)):
                return True
        return False

    def _integer_ends(self, output: str, kind: np.dtype[Any]) -> list[float]:
        """Torch writes a pair of fewer bits with a clip of its integers."""
        ends, readers = list(_ends(kind)), self.readers[output]
        if [node.op_type for node in readers] == ["Clip"]:
            self.narrowing.add(readers[0].output[0])
            for k, name in enumerate(readers[0].input[1:]):
                ends[k] = self._value(name).item() if name else ends[k]
        return ends

    def _clipped(self, x: str, low: float, high: float) -> str:
        before, low = self.nodes.get(x, onnx.NodeProto()), max(low, self._floor(x))
        output = f"{x} from {low:g} to {high:g}"  # each reader of a tensor may have its own pair
        if output not in self.nodes:
            if self.opset < 11:
                self._emit("Clip", [x], output, min=low, max=high)
            else:
                self._emit("Clip", [x, self._constant(low), self._constant(high)], output)
            name = f"{before.name or x}/Clip"  # of its level; onnxruntime refuses one used twice
            taken = any(node.name == name for node in self.nodes.values())
            self.nodes[output].name, self.floors[output] = output if taken else name, low
        return output

    def _expand(self, node: Any, attributes: dict[str, Any]) -> None:
        """The operator form is the float operator between pairs."""
        (operator, count), inputs = _OPERATOR_FORM[node.op_type], [*node.input, *[""] * 6]
        triples, rest = inputs[: 3 * count], inputs[3 * count :]
        if node.op_type.endswith("Integer"):
            triples, rest = [inputs[0], "", inputs[2], inputs[1], "", inputs[3]], [""] * 3
        elif operator == "Concat":
            triples, rest = list(node.input[2:]), [*inputs[:2], ""]
        bias, scale, zero = rest[:3] if operator == "Gemm" else (rest[2], *rest[:2])
        if attributes.pop("channels_last", 0):
            raise ValueError("it has its channels last, as onnxruntime's optimiser saves it")
        attributes.pop("opset", None)
        axis = 0 if operator == "Conv" or attributes.get("transB") else -1
        operands = [self._real(triples[k : k + 3], axis) for k in range(0, len(triples), 3)]
        if bias:
            unit = self._value(triples[1]) * self._value(triples[4]) * attributes.get("alpha", 1)
            operands.append(self._constant(self._value(bias) * unit))
        result = self._emit(operator, operands, "" if scale else node.output[0], **attributes)
        self.nodes[result].name = node.name or node.output[0]
        if scale:
            self._quantise(result, scale, zero, node.output[0], {})
        elif node.op_type.endswith("Integer"):
            self.units[result] = Units()

    def _real(self, triple: list[str], axis: int = 1) -> str:
        """A tensor that holds (q − zero) · scale, for the integers q that `x` held."""
        x, scale, zero = [*triple, "", ""][:3]
        step = self._value(scale).astype(float) if scale else np.ones(())
        step, zeros = self._along(axis, x, step, self._value(zero).astype(float))
        if x not in self.data:
            return self._constant((self._value(x) - zeros) * step)
        held = self.units.get(x, Units())
        if scale and held == Units() and x in self.on_host and step.size == zeros.size == 1:
            self.input_units.add(Units(step.item(), zeros.item()))
        return self._affine(x, step / held.scale, (held.zero - zeros) * step)

    def _along(self, axis: int, x: str, *arrays: Any) -> list[Any]:
        """Values for each channel, in the shape in which they broadcast against `x`."""
        if all(array.size == 1 for array in arrays):
            return [array.reshape(()) for array in arrays]
        rank = self._value(x).ndim if x not in self.data else self._rank(x)
        return [array.reshape(-1, *[1] * (rank - 1 - axis % rank)) for array in arrays]

    def _rank(self, x: str) -> int:
        graph = onnx.shape_inference.infer_shapes(self.result()).graph
        found = next((v for v in (*graph.input, *graph.value_info) if v.name == x), None)
        if found is None or not found.type.tensor_type.shape.dim:
            raise ValueError("it has a scale for each channel, of a tensor whose shape is unknown")
        return len(found.type.tensor_type.shape.dim)

    def _affine(self, x: str, factor: Any, offset: Any) -> str:
        x = self._emit("Mul", [x, self._constant(factor)]) if (factor != 1).any() else x
        return self._emit("Sub", [x, self._constant(-offset)]) if offset.any() else x

    def _emit(self, operator: str, inputs: Any, *outputs: str, **attributes: Any) -> str:
        """Add a node, and note what is known of its values."""
        outputs = outputs if any(outputs) else (f"unrounded {len(self.nodes)} of {inputs[0]}",)
        self.nodes[outputs[0]] = helper.make_node(operator, inputs, outputs, **attributes)
        floors = list(map(self._floor, inputs))
        if operator in (*_IN_RANGE, "Concat", "Add", "Sum", "Relu"):
            joined = {"Concat": min(floors), "Add": sum(floors), "Sum": sum(floors), "Relu": 0.0}
            self.floors |= dict.fromkeys(outputs, joined.get(operator, floors[0]))
        read, scales = self.data.intersection(inputs), operator in (*_SCALINGS, "Identity")
        if operator in _HEADS or ((scales or operator in _IN_RANGE) and read <= self.on_host):
            self.on_host.update(outputs)
        if operator in _PRODUCTS or (scales and read & self.sums):
            self.sums.update(outputs)
        self.data.update(outputs)
        return outputs[0]

    def _floor(self, x: str) -> float:
        return self.floors.get(x, -math.inf)

    def _constant(self, value: Any, name: str = "") -> str:
        name = name or f"unrounded constant {len(self.tensors)}"
        self.constants[name] = np.asarray(value, np.float32)
        self.tensors.append(numpy_helper.from_array(self.constants[name], name))
        self.data.discard(name)
        return name

    def _value(self, name: str) -> Any:
        """Of a constant. One that is left out is a zero point, of 0."""
        if name in self.data:
            raise ValueError(f"it computes {name!r} from the data, where a constant is needed")
        if name and name not in self.constants:
            node = next(node for node in self.model.graph.node if name in node.output)
            results = _evaluated(node, list(map(self._value, node.input)), self.model)
            self.constants |= dict(zip(node.output, results, strict=False))
        return self.constants[name] if name else np.zeros(())


def _is_integer(kind: int) -> bool:
    return "INT" in onnx.TensorProto.DataType.Name(kind)


def _ends(kind: np.dtype[Any]) -> tuple[float, float]:
    """NumPy does not know the limits of 4-bit integers. Those of 8-bit floats are left out."""
    sign, found, bits = kind.name.partition("int")
    if not found:
        return -math.inf, math.inf
    return (0, 2 ** int(bits) - 1) if sign else (-(2 ** (int(bits) - 1)), 2 ** (int(bits) - 1) - 1)


def _is_round(value: float) -> bool:
    return math.isfinite(value) and math.isclose(value, float(f"{value:.2g}"), rel_tol=1e-6)
