"""Choose a file's one tensor of scores. Its label outputs only say how to read those."""

import ast
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from snn_base.head import Head
from snn_base.values import NetworkError
from spikeport.access import check_size
from spikeport.errors import InputError, listed

_KEEP_LABELS = ("Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze")
_KEEP_ORDER = ("Identity", "Cast", "Softmax", "LogSoftmax", "Sigmoid", "Tanh")
_NAMES_IN_METADATA = ("classes", "class_names", "labels", "names")


@dataclass(frozen=True)
class Labelling:
    """What an output makes of the tensor `scores`. With none of the rest, it is that tensor."""

    scores: str
    axis: int | None = None  # of an ArgMax
    threshold: Any = None
    classes: tuple[str, ...] | None = None
    optional: bool = False  # the user asked for the scores, and not for these labels

    def applied(self, head: Head, shape: tuple[int, ...]) -> Head:
        """`shape` is that of the scores in the file, for a batch of one sample."""
        places = np.arange(np.prod(shape, dtype=int)).reshape(shape)
        if self.axis is not None and shape[self.axis] > 1:
            rivals = np.moveaxis(places, self.axis, -1).reshape(-1, shape[self.axis])
            head = replace(head, rivals=rivals.tolist(), thresholds=None, classifies=True)
        elif self.axis is not None and not self.optional:
            raise NetworkError(
                f"Its labels are taken along axis {self.axis}, on which a sample has one value. "
                f"Mend that axis, or give --output-name {self.scores}."
            )
        elif self.threshold is not None:
            rivals, cuts = places.reshape(-1, 1), self._thresholds(shape)
            head = replace(head, rivals=rivals.tolist(), thresholds=cuts.tolist(), classifies=True)
        names = self.classes or ()
        counted = names == tuple(map(str, range(len(names))))
        if len(names) == head.rule(places.size).n_names and not counted:
            return replace(head, classes=names, classifies=True)
        return head

    def _thresholds(self, shape: tuple[int, ...]) -> Any:
        try:
            return np.broadcast_to(self.threshold, shape).ravel()
        except ValueError:
            raise NetworkError(
                f"Its thresholds have shape {np.shape(self.threshold)}, which does not fit one "
                f"sample's scores of shape {shape}. Give --output-name {self.scores}."
            ) from None


def output_names(path: str) -> list[str]:
    """None if the file cannot be read, which loading it then explains."""
    with suppress(Exception):
        check_size(Path(path), Path(path).stat().st_size)
        model = onnx.load(path, format="protobuf", load_external_data=False)
        return [output.name for output in model.graph.output]
    return []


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
    offered = [each for each in found if each.axis is None and each.threshold is None] or found
    if not offered:
        raise InputError(f"{origin} has no output. Export it with one.")
    chosen = offered[0] if wanted is None else graph.labelling(wanted)
    akin = [each for each in (chosen, *found) if graph.reads_alike(each, chosen.scores)]
    if wanted is None and any(each not in akin for each in found):
        raise InputError(
            f"{origin} has {len(names)} outputs ({listed(names)}), and one can be mapped. Choose "
            f"it with --output-name, as in --output-name {names[0]}."
        )
    deciding = next((e for e in akin if e.axis is not None or e.threshold is not None), chosen)
    classes = next((each.classes for each in akin if each.classes), _in_metadata(model))
    if names != [chosen.scores]:
        _cut(model.graph, chosen.scores)
    return replace(
        deciding, scores=chosen.scores, classes=classes, optional=wanted == chosen.scores
    )


class _Graph:
    def __init__(self, model: Any) -> None:
        self.makers = {name: node for node in model.graph.node for name in node.output}
        self.labelled = {n.input[0]: n.output[0] for n in model.graph.node if n.op_type == "ArgMax"}
        self.tensors = {tensor.name: tensor for tensor in model.graph.initializer}

    def labelling(self, output: str) -> Labelling:
        """Follow an output back to where scores become labels, if they do."""
        name, classes = output, None
        while node := self.makers.get(name):
            given = {a.name: helper.get_attribute_value(a) for a in node.attribute}
            operator, name = node.op_type, node.input[0] if node.input else ""
            if operator == "ReduceMax" and name in self.labelled:  # the label's confidence
                return self.labelling(self.labelled[name])
            if operator == "TopK" and given.get("largest", 1):
                return Labelling(name, axis=given.get("axis", -1), classes=classes)
            if operator == "ArgMax":
                return Labelling(name, axis=given.get("axis", 0), classes=classes)
            if operator == "ZipMap":
                return Labelling(name, classes=_texts(next(iter(given.values()), ())))
            if (threshold := self._threshold(node, given)) is not None:
                return Labelling(name, threshold=threshold, classes=classes)
            if operator in ("ArrayFeatureExtractor", "Gather") and classes is None:
                if (table := self._constant(name)) is None or table.ndim != 1:
                    break
                name, classes = node.input[1], _texts(table.tolist())
            elif operator not in _KEEP_LABELS:
                break
        return Labelling(output)

    def _threshold(self, node: Any, given: dict[str, Any]) -> Any:
        if node.op_type in ("Greater", "GreaterOrEqual"):
            cut = self._constant(node.input[1])
            return None if cut is None else cut.astype(str).astype(float).tolist()
        if node.op_type == "Round":
            before = self.makers.get(node.input[0])
            return 0.5 if before and before.op_type == "Sigmoid" else None
        return given.get("threshold", 0.0) if node.op_type == "Binarizer" else None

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


def _texts(names: Any) -> tuple[str, ...]:
    texts = (x.decode(errors="replace") if isinstance(x, bytes) else x for x in names)
    return tuple(f"{x:.15g}" if isinstance(x, float) else str(x) for x in texts)


def _in_metadata(model: Any) -> tuple[str, ...] | None:
    """A list of names, or a dict from each class's number to its name."""
    for entry in (e for e in model.metadata_props if e.key.lower() in _NAMES_IN_METADATA):
        with suppress(ValueError, SyntaxError, TypeError, KeyError, RecursionError, MemoryError):
            if isinstance(names := ast.literal_eval(entry.value), dict):
                names = {int(number): name for number, name in names.items()}
            if isinstance(names, dict | list):
                return _texts([names[number] for number in range(len(names))])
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
