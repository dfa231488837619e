"""A final sigmoid, tanh or softmax, and whatever follows it, as steps that the host takes."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from snn_base.head import Head, Step
from snn_base.values import Ints, NetworkError
from snn_models.relu.network import ReluNetwork
from spikeport.readers.linear.expression import Expression, concatenated
from spikeport.readers.onnx.builder import Builder
from spikeport.readers.onnx.dispatch import built
from spikeport.readers.onnx.node import Node, on_data, opset_of
from spikeport.readers.onnx.tensor import Tensor

_STARTS = {"Sigmoid": "sigmoid", "Tanh": "tanh", "Softmax": "softmax", "LogSoftmax": "log_softmax"}
_STEPS = _STARTS | {"Log": "log", "Exp": "exp", "Clip": "identity"}
_FOLLOWING = {
    *_STEPS,
    *("Identity", "Dropout", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"),
    *("Slice", "Gather", "Split", "Concat", "Add", "Sub", "Mul", "Div", "Neg"),
}
_EVEN_ODDS = (0.5, math.log(0.5))


def _host_tensors(model: Any) -> set[str]:
    """The results of a head that no layer reads, and all that is computed from them."""
    nodes, data = model.graph.node, on_data(model)
    for_layers: set[str] = set()
    for node in reversed(nodes):
        is_layer = node.op_type not in _FOLLOWING or not for_layers.isdisjoint(node.output)
        is_gate = node.op_type in ("Mul", "Div") and data.issuperset(node.input)  # as in SiLU
        if (is_layer or is_gate) and node.op_type != "Shape":
            for_layers.update(filter(None, node.input))
    found: set[str] = set()
    for node in nodes:
        starts = node.op_type in _STARTS and node.output[0] not in for_layers
        if starts or (node.op_type in _FOLLOWING and not found.isdisjoint(node.input)):
            found.update(filter(None, node.output))
    return found


class Tail:
    """On the host, an expression counts the host's values in place of neurons.

    So the operators that move and scale a layer's values serve here too.
    """

    def __init__(self, model: Any) -> None:
        self.tensors, self.output = _host_tensors(model), model.graph.output[0].name
        self.flattens = opset_of(model) < 13  # a softmax then covers all later axes too
        last = (node.op_type for node in model.graph.node[::-1] if node.op_type not in _FOLLOWING)
        self.hard_sigmoid = next(last, None) == "HardSigmoid"
        self.decoded: dict[str, tuple[Expression, Ints]] = {}  # with their numbers on the host
        self.steps: list[Step] = []
        # For each value: the softmax row that it stems from, and what it is at even odds.
        self.rows, self.middles = np.zeros(0, int), np.zeros(0)

    def results(self, node: Node, source: Any, compute: Callable[[Node], list[Any]]) -> list[Any]:
        """`compute` gives the results of any node that is not a step of the host."""
        varies = any(not isinstance(x, np.ndarray | None) for x in node.inputs)
        if source.output[0] not in self.tensors or not varies:
            return compute(node)
        inputs = list(map(self._on_host, source.input, node.inputs))
        node = replace(node, inputs=inputs, builder=Builder((1,)))
        if node.operator not in _STEPS:
            return compute(node)
        node = built(node)
        places = node.x.elements.reshape(1, -1)
        if "Softmax" in node.operator:
            places = self._softmax_rows(node)
        limits = None
        if node.operator == "Clip":
            ends = (node.given(1, "min", -np.inf), node.given(2, "max", np.inf))
            limits = [float(np.asarray(end).item()) for end in ends]
        numbers = self._step(_STEPS[node.operator], node.x, places, limits)
        found = Expression.of_neurons(numbers[np.argsort(places.ravel())].reshape(node.x.shape))
        return [Tensor(node.builder, found, node.whole)]

    def _on_host(self, name: str, value: Any) -> Any:
        if name in self.tensors or isinstance(value, np.ndarray | None):
            return value
        if name not in self.decoded:
            self.decoded[name] = (
                value.built,
                self._added(np.full(math.prod(value.shape), -1), np.nan),
            )
        numbers = Expression.of_neurons(self.decoded[name][1].reshape(value.shape))
        return Tensor(Builder((1,)), numbers, value.whole)

    def _added(self, rows: Ints, middles: Any) -> Ints:
        self.rows = np.append(self.rows, rows)
        self.middles = np.append(self.middles, np.broadcast_to(middles, rows.shape))
        return np.arange(len(self.rows) - rows.size, len(self.rows))

    def _softmax_rows(self, node: Node) -> Ints:
        (axis,) = node.axes(node.attributes.get("axis", 1 if self.flattens else -1))
        if self.flattens:
            return node.x.elements.reshape(math.prod(node.x.shape[:axis]), -1)
        return np.moveaxis(node.x.elements, axis, -1).reshape(-1, node.x.shape[axis])

    def _step(self, function: str, x: Expression, places: Ints, limits: Any = None) -> Ints:
        listed = x.expanded().listed
        if (np.diff(listed.indptr) != 1).any():
            raise NetworkError(
                "After its sigmoid, tanh or softmax, values are summed or padded, but the host "
                "only moves and scales them. Choose an earlier tensor with --output-name."
            )
        sources, scales, offsets = listed.indices[places], listed.data[places], x.constant[places]
        self.steps.append(step := Step(function, sources, _plain(scales), _plain(offsets), limits))
        if "softmax" in function:
            rows = np.broadcast_to(len(self.rows) + np.arange(len(places))[:, None], places.shape)
            middles: Any = _EVEN_ODDS[function != "softmax"] if places.shape[1] == 2 else np.nan
        else:
            rows = np.where(scales > 0, self.rows[sources], -1)
            middles = {"sigmoid": 0.5, "tanh": 0.0}.get(function)
            middles = step(self.middles[None])[0] if middles is None else middles
        return self._added(rows, middles)

    def finished(self, result: Expression) -> tuple[Expression, Head]:
        """What the decoder must give, and what the host makes of that."""
        if not self.steps or self.output not in self.tensors:
            return result, Head()
        count = np.size(self.steps[-1].sources)
        numbers = self._step("identity", result, result.elements.reshape(1, -1))
        last = self.steps[-1]
        unchanged = np.array_equal(last.sources[0], numbers[0] - count + np.arange(count))
        steps = self.steps[: -1 if unchanged and (last.scales, last.offsets) == (1, 0) else None]
        # The decoder's values come first, wherever in the graph they were met.
        decoded = np.concatenate([places for _, places in self.decoded.values()])
        order = np.argsort(~np.isin(np.arange(len(self.rows)), decoded), kind="stable").argsort()
        head = Head(tuple(replace(step, sources=order[step.sources].tolist()) for step in steps))
        parts = [replace(one, shape=one.constant.shape) for one, _ in self.decoded.values()]
        return concatenated(parts, 0), replace(head, **self._rule(numbers, last))

    def _rule(self, outputs: Ints, last: Step) -> dict[str, Any]:
        """The outputs of one softmax compete, and a lone probability says yes or no."""
        rows, middles = self.rows[outputs], self.middles[outputs]
        sizes = np.unique(rows, return_counts=True)[1]
        if rows.min() >= 0 and sizes.min() == sizes.max() > 1:
            rivals = np.argsort(rows, kind="stable").reshape(len(sizes), -1)
            return {"rivals": sorted(rivals.tolist()), "classifies": True}
        odds = bool(np.isclose(middles[:, None], _EVEN_ODDS, 0, 0.01).any(axis=1).all())
        if odds and len(outputs) == 2 and np.ptp(last.sources) == 0:  # 1 − p and p
            return {"rivals": [[0, 1]], "classifies": True}
        if odds or (len(outputs) == 1 and np.isfinite(middles[0])):
            return _yes_or_no(len(outputs), _plain(middles.round(12)), classifies=odds)
        return {}

    def of_bounded_outputs(self, network: ReluNetwork) -> Head:
        """Outputs that the layers hold between 0 and 1 are probabilities, and no logits."""
        limits = np.full((2, network.n_total), np.nan)
        for layer, neurons in zip(network.layers, network.level_slices[1:], strict=True):
            if np.isfinite(cap := getattr(layer, "cap", np.inf)):
                limits[:, neurons] = [[getattr(layer, "floor", 0.0)], [cap]]
        if not np.isfinite(limits := limits[:, network.outputs]).all():
            return Head()
        centre = network.readout(limits.mean(axis=0))
        reach = abs(network.readout.matrix) @ np.ptp(limits, axis=0) / 2
        if not np.allclose([centre - reach, centre + reach], [[0], [1]], atol=1e-4):
            return Head()
        return Head(**_yes_or_no(network.n_outputs, 0.5, classifies=self.hard_sigmoid))


def _yes_or_no(count: int, thresholds: Any, classifies: bool) -> dict[str, Any]:
    return {
        "rivals": [[output] for output in range(count)],
        "thresholds": thresholds,
        "classifies": classifies,
        "open_to_targets": count > 1,
    }


def _plain(values: Any) -> Any:
    return values.tolist() if np.ptp(values) else float(values.flat[0])
