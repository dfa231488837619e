"""One node of an ONNX graph, with the values of its inputs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import helper

from spikeport.readers.linear.expression import Expression
from spikeport.readers.onnx.builder import Builder

WAY_OUT = (
    "A chip can run linear layers, convolutions, batch norm, pooling, and activations made of "
    "straight pieces. Replace that layer and fine-tune, or export only the part of the network "
    "before or after it."
)
SMOOTH = (
    "A neuron computes only straight pieces. Replace that layer and fine-tune: nn.ReLU stands in "
    "for GELU, SiLU, ELU, Mish, Softplus and Hardswish, nn.Hardtanh for tanh, and nn.Hardsigmoid "
    "for a sigmoid."
)


class UnsupportedError(ValueError):
    """The message follows the node's name. Without a way out of its own, it gets the usual one."""

    def __init__(self, fault: str, way_out: str | None = None) -> None:
        super().__init__(f"{fault}. {WAY_OUT}" if way_out is None else f"{fault} {way_out}".strip())


class BatchAxisError(UnsupportedError):
    """The node touches the first axis, which is no fault if that is not a batch."""


@dataclass
class Node:
    operator: str
    name: str
    inputs: list[Any]  # data, constant arrays, and `None` where one is left out
    attributes: dict[str, Any]
    batch: int
    builder: Builder
    opset: int
    free_batch: bool
    whole: bool = False  # the data has the file's own shapes, of which no axis is a batch

    @property
    def x(self) -> Expression:
        if not isinstance(self.inputs[0], Expression):
            raise UnsupportedError("takes the data as another input than its first")
        return self.inputs[0]

    @property
    def lead(self) -> tuple[int, ...]:
        """The axes that the file's tensors have before those of an expression."""
        return () if self.whole else (self.batch,)

    @property
    def full_shape(self) -> tuple[int, ...]:
        return (*self.lead, *self.x.shape)

    def given(self, place: int, name: str, default: Any = None) -> Any:
        """A constant that older operator sets have as an attribute, and newer ones as an input."""
        value = self.inputs[place] if place < len(self.inputs) else None
        if isinstance(value, Expression):
            raise UnsupportedError(f"computes its {name} from the data, where a constant is needed")
        return self.attributes.get(name, default) if value is None else value

    def axes(self, axes: Any, rank: int | None = None) -> list[int]:
        """ONNX's axes, as those of the expression."""
        rank = rank or len(self.full_shape)
        found = [int(axis) % rank - len(self.lead) for axis in np.ravel(axes)]
        if -1 in found:
            raise BatchAxisError("works across the samples of a batch")
        return found

    def operand(self, value: Any, rank: int) -> Any:
        """Without the batch axis, if a constant has one. `rank` is that of the data."""
        if not isinstance(value, np.ndarray):
            if len(value.shape) != rank and not self.whole:
                raise BatchAxisError("broadcasts the batch axis against another")
            return value
        if self.whole or value.ndim <= rank:
            return value.astype(float)
        if value.ndim > rank + 1 or len(value) not in (1, self.batch) or (value != value[0]).any():
            raise BatchAxisError("treats the samples of a batch differently")
        return np.asarray(value[0], float)


def attributes_of(node: Any) -> dict[str, Any]:
    return {each.name: helper.get_attribute_value(each) for each in node.attribute}


def opset_of(model: Any) -> int:
    return max((o.version for o in model.opset_import if o.domain in ("", "ai.onnx")), default=1)


def on_data(model: Any) -> set[str]:
    """The tensors whose values depend on the input."""
    graph = model.graph
    found = {given.name for given in graph.input} - {tensor.name for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type != "Shape" and not found.isdisjoint(node.input):
            found.update(node.output)
    return found
