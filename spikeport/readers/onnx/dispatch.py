"""Apply the operator of a node to its tensors, with or without a batch axis."""

from dataclasses import replace
from typing import Any

from spikeport.readers.onnx.kinks import ELEMENTWISE, elementwise
from spikeport.readers.onnx.node import SMOOTH, BatchAxisError, Node, UnsupportedError
from spikeport.readers.onnx.operators import MAX_POOLS, OPERATORS
from spikeport.readers.onnx.tensor import Tensor

_CURVED = (
    *("Sigmoid", "Tanh", "Gelu", "Erf", "Elu", "Selu", "Celu", "Softplus", "Softsign", "Mish"),
    *("HardSwish", "Swish", "Exp", "FastGelu", "QuickGelu", "BiasGelu"),
)
_ON_IMAGES = ("Conv", "Pool", "Space")  # in the names of those whose first axis is a batch
_REARRANGING = ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose")


def computed(node: Node) -> list[Tensor]:
    """Where a batch holds one sample, a node may squeeze its axis away, or use it for more."""
    if node.operator in _CURVED:
        raise UnsupportedError("is a smooth activation.", SMOOTH)
    if node.operator == "ReduceMin":
        negated = computed(replace(node, operator="Neg", inputs=node.inputs[:1]))
        largest = computed(replace(node, operator="ReduceMax", inputs=negated + node.inputs[1:]))
        return computed(replace(node, operator="Neg", inputs=largest))
    if node.operator not in OPERATORS.keys() | ELEMENTWISE:
        raise UnsupportedError("is an operator that spiking neurons do not compute here")
    if not any(isinstance(x, Tensor) and x.whole for x in node.inputs):
        try:
            return _results(node)
        except BatchAxisError:
            if node.batch > 1 or (node.free_batch and node.operator not in _REARRANGING):
                raise
    if any(part in node.operator for part in _ON_IMAGES):
        raise UnsupportedError("takes parts of one sample as a batch of images")
    return [_with_batch_axis(x) for x in _results(_as_whole(node))]


def built(node: Node) -> Node:
    """With expressions for its data."""
    node = _as_whole(node) if any(getattr(x, "whole", False) for x in node.inputs) else node
    return replace(node, inputs=[x.built if isinstance(x, Tensor) else x for x in node.inputs])


def _results(node: Node) -> list[Tensor]:
    if node.operator in ELEMENTWISE:
        return [elementwise(node)]
    first = node.inputs[0]
    if node.operator in MAX_POOLS and _waits_for_a_pool(first):
        (pool,) = _results(replace(node, inputs=[Tensor(node.builder, first.settled())]))
        return [replace(first, base=pool.base, levels={})]
    found = OPERATORS[node.operator](built(node))
    return [
        Tensor(node.builder, x, node.whole) for x in (found if type(found) is list else [found])
    ]


def _waits_for_a_pool(x: Tensor) -> bool:
    """A rising function of several levels, such as a leaky ReLU, costs less after the pool."""
    shapes = (x.function.slopes.shape[:-1], x.bent.slopes.shape[:-1])
    per_channel = all(set(shape[1 - len(x.shape) :]) <= {1} for shape in shapes)
    rising = (x.function.slopes >= 0).all() and not x.function.jumps
    return bool(per_channel and rising and len(x.sloped) > 1)


def _as_whole(node: Node) -> Node:
    def whole(x: Any) -> Any:
        if not isinstance(x, Tensor) or x.whole:
            return x
        return Tensor(node.builder, x.built.take(x.built.elements[None]), whole=True)

    return replace(node, inputs=list(map(whole, node.inputs)), whole=True)


def _with_batch_axis(x: Tensor) -> Tensor:
    if x.shape[:1] != (1,):
        return x
    return Tensor(x.builder, x.built.take(x.built.elements[0, ...]))
