"""Choose a file's one tensor of scores. Its label outputs only say how to read those."""

import ast
import copy
import operator
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from spikeport.errors import InputError, listed
from spikeport.readers.onnx.labels import Labelling, texts
from spikeport.readers.onnx.node import attributes_of

_KEEP_LABELS = ("Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze")
_KEEP_ORDER = ("Identity", "Cast", "Softmax", "LogSoftmax", "Sigmoid", "Tanh")
_NAMES_IN_METADATA = ("classes", "class_names", "labels", "names")
_COMPARISONS = ("Greater", "GreaterOrEqual", "Less", "LessOrEqual")
_ARITHMETIC = {"Add": operator.add, "Sub": operator.sub, "Mul": operator.mul, "Equal": operator.eq}


def one_output(model: Any, wanted: str | None, origin: str) -> Labelling:
    """Cut `model` down to what gives the scores. `wanted` may name any of its tensors."""
    graph, names = _Graph(model), [output.name for output in model.graph.output]
    if wanted is not None and wanted not in graph.makers:
        raise InputError(
            f"{origin} has no output or other tensor named {wanted!r}; its outputs are "
            f"{listed(names)}. Give one of those."
        )
    found = [graph.labelling(name) for name in names]
    # A label that is taken from the logits is also the label of their softmax.
    offered = [each for each in found if each.labels is None] or found
    if not offered:
        raise InputError(f"{origin} has no output. Export it with one.")
    chosen = offered[0] if wanted is None else graph.labelling(wanted)
    akin = [each for each in (chosen, *found) if graph.reads_alike(each, chosen.scores)]
    if wanted is None and any(each not in akin for each in found):
        raise InputError(
            f"{origin} has {len(names)} outputs ({listed(names)}), and one can be mapped. Choose "
            f"it with --output-name, as in --output-name {names[0]}."
        )
    deciding = max(
        akin, key=lambda each: (each.labels is not None, each.labels == wanted, len(each.lookups))
    )
    classes = next((each.classes for each in akin if each.classes), _in_metadata(model))
    if labels := deciding.labels:
        deciding = replace(deciding, judge=copy.deepcopy(model))
        _cut(deciding.judge.graph, labels)
    if names != [chosen.scores]:
        _cut(model.graph, chosen.scores)
    return replace(
        deciding,
        scores=chosen.scores,
        classes=classes,
        optional=wanted == chosen.scores,
        indirect=deciding.scores != chosen.scores,
    )


class _Graph:
    def __init__(self, model: Any) -> None:
        self.makers = {name: node for node in model.graph.node for name in node.output}
        self.labelled = {n.input[0]: n.output[0] for n in model.graph.node if n.op_type == "ArgMax"}
        self.tensors = {tensor.name: tensor for tensor in model.graph.initializer}

    def labelling(self, output: str) -> Labelling:
        """Follow an output back to where scores become labels, if they do."""
        name = output
        lookups: tuple[Callable[[Any], Any], ...] = ()
        while node := self.makers.get(name):
            given = attributes_of(node)
            first = node.input[0] if node.input else ""
            if node.op_type == "ReduceMax" and first in self.labelled and not lookups:
                return self.labelling(self.labelled[first])  # the label's confidence
            if node.op_type == "ZipMap":
                return Labelling(first, classes=texts(next(iter(given.values()), ())))
            if found := self._decision(node, given):
                if node.op_type == "TopK" and name == node.output[0]:  # the largest values
                    return Labelling(output) if lookups else replace(found, labels=node.output[1])
                return replace(found, labels=output, lookups=found.lookups + lookups)
            if node.op_type in _KEEP_LABELS:
                name = first
            elif step := self._lookup(node, given):
                name, lookups = step[0], (step[1], *lookups)
            else:
                break
        return Labelling(output)

    def _decision(self, node: Any, given: dict[str, Any]) -> Labelling | None:
        """If the node turns scores into a place among them, or into yes and no."""
        kind, first = node.op_type, node.input[0] if node.input else ""
        if kind == "TopK" and given.get("largest", 1):
            return Labelling(first, axis=given.get("axis", -1), ranked=True)
        if kind == "ArgMax":
            last = bool(given.get("select_last_index"))
            return Labelling(first, axis=given.get("axis", 0), ties_go_up=last)
        if kind == "Binarizer":
            return Labelling(first, threshold=given.get("threshold", 0.0))
        if kind == "Round" and (before := self.makers.get(first)) and "Sigmoid" in before.op_type:
            return Labelling(first, threshold=0.5)
        if kind in _COMPARISONS and (operands := self._operands(node)):
            scores, cut, swapped = operands
            below = kind.startswith("Less") != swapped  # and "below" is "not at or above"
            return Labelling(
                scores,
                threshold=cut.astype(float).tolist(),
                ties_go_up=kind.endswith("Equal") != below,
                lookups=(np.logical_not,) if below else (),
            )
        return None

    def _lookup(self, node: Any, given: dict[str, Any]) -> tuple[str, Callable[[Any], Any]] | None:
        """If the node could rename labels: the tensor that it renames, and how."""
        kind = node.op_type
        if kind == "Not":
            return node.input[0], np.logical_not
        if kind == "LabelEncoder":
            parts = {key.split("_")[0]: value for key, value in given.items()}
            if isinstance(parts.get("keys"), list) and isinstance(parts.get("values"), list):
                pairs = dict(zip(texts(parts["keys"]), parts["values"], strict=False))
                return node.input[0], lambda k: np.array([pairs[key] for key in texts(k)])
        if kind in ("ArrayFeatureExtractor", "Gather"):
            table = self._constant(node.input[0])
            if table is not None and table.size in table.shape:
                return node.input[1], lambda k: table.ravel()[k.astype(int)]
        if kind == "Where":
            yes, no = map(self._constant, node.input[1:])
            if yes is not None and no is not None and yes.size == no.size == 1:
                return node.input[0], lambda k: np.where(k, yes.item(), no.item())
        if kind in _ARITHMETIC and (operands := self._operands(node)) and operands[1].size == 1:
            name, value, swapped = operands
            order = slice(None, None, -1 if swapped else 1)
            return name, lambda k: _ARITHMETIC[kind](*(k, value.item())[order])
        return None

    def _operands(self, node: Any) -> tuple[str, Any, bool] | None:
        """Of two inputs: the one with data, the constant, and whether the constant comes first."""
        for place, name in enumerate(node.input[::-1]):
            if (value := self._constant(name)) is not None:
                return node.input[place], value, bool(place)
        return None

    def _constant(self, name: str) -> Any:
        tensor, node = self.tensors.get(name), self.makers.get(name)
        if node and node.op_type == "Constant":
            tensor = helper.get_attribute_value(node.attribute[0])
        if isinstance(tensor, onnx.TensorProto):
            return numpy_helper.to_array(tensor)
        return None if tensor is None else np.array(tensor)

    def reads_alike(self, other: Labelling, scores: str) -> bool:
        """Whether `other` is these scores, or labels that they give too."""
        passed = _KEEP_ORDER if other.axis is not None else ("Identity", "Cast")
        return self._before(other.scores, passed) == self._before(scores, passed)

    def _before(self, name: str, passed: tuple[str, ...]) -> str:
        while (node := self.makers.get(name)) and node.op_type in passed:
            name = node.input[0]
        return name


def _in_metadata(model: Any) -> tuple[str, ...] | None:
    """A list of names, or a dict from each class's number to its name."""
    for entry in (e for e in model.metadata_props if e.key.lower() in _NAMES_IN_METADATA):
        with suppress(ValueError, SyntaxError, TypeError, KeyError, RecursionError, MemoryError):
            if isinstance(names := ast.literal_eval(entry.value), dict):
                names = {int(number): name for number, name in names.items()}
            if isinstance(names, dict | list):
                return texts([names[number] for number in range(len(names))])
    return None


def _cut(graph: Any, output: str) -> None:
    needed = {output}
    for index in reversed(range(len(graph.node))):
        if needed.isdisjoint(graph.node[index].output):
            del graph.node[index]
        else:
            needed.update(graph.node[index].input)
    known = [info for info in (*graph.output, *graph.value_info) if info.name == output]
    end = onnx.ValueInfoProto(name=output)
    end.MergeFrom(known[0] if known else end.__class__())
    del graph.output[:]
    graph.output.append(end)
