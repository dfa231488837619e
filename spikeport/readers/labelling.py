"""How `--classes`, `--threshold` and the targets say that a model's outputs become labels."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mapper import Deployment
from mapper.options import in_range
from snn_base.head import FUNCTIONS, Head
from snn_base.values import Floats
from snn_models.model import Model
from spikeport.access import PathLike, check_size, reading
from spikeport.errors import InputError, listed
from spikeport.portable.text_cells import spelling

Classes = PathLike | Sequence[Any] | None  # names, names with commas, or a file with one a line


def relabelled(given: Any, classes: Classes, threshold: float | None) -> Any:
    """A model or a deployment, with the same outputs and the user's way to read them."""
    if classes is None and threshold is None:
        return given
    head = replace(given.head, classifies=True)
    if threshold is not None:
        head = _at_threshold(head, given, threshold)
    if classes is not None:
        head = replace(head, classes=_names(classes, head.rule(given.n_outputs).n_names))
        _check_order(head.classes or (), given)
    return _with_head(given, head)


def as_targets_mean(given: Any, targets: Sequence[Floats]) -> Any:
    """Several probabilities compete if the [sample, target] arrays give each sample one class."""
    whole = [each for each in targets if np.array_equal(each, np.floor(each))]
    if not whole or getattr(given, "task", None) == "regress":
        return given
    competing = all(each.shape[1] == 1 or (each.sum(axis=1) == 1).all() for each in whole)
    head = replace(given.head, competing=competing)
    return given if head == given.head else _with_head(given, head)


def _with_head(given: Any, head: Head) -> Any:
    if isinstance(given, Model):
        return replace(given, head=head)  # type: ignore[type-var]
    assert isinstance(given, Deployment)
    if source := given.source:  # its score was counted by the earlier rule
        network = replace(source.network, head=head)  # type: ignore[type-var]
        source = replace(source, network=network, task="classify", score=None)
    return given.changed(source=source, head=head)


def _at_threshold(head: Head, given: Any, threshold: float) -> Head:
    n_outputs = given.n_outputs
    threshold = in_range("--threshold", threshold, float, -math.inf, math.inf)
    rivals = head.rivals or [[output] for output in range(n_outputs)]
    if len(rivals[0]) > 2:
        raise InputError(
            f"--threshold decides between yes and no, but this model chooses the largest of "
            f"{len(rivals[0])} outputs. Leave it out."
        )
    decoder = (given if isinstance(given, Model) else given.host).decoder
    threshold = _in_output_units(head, decoder.n_out, threshold)
    changed = replace(
        head, rivals=rivals, thresholds=threshold, open_to_targets=False, competing=False
    )
    fitting = head.classes and len(head.classes) == changed.rule(n_outputs).n_names
    return changed if fitting else replace(changed, classes=None)


def _in_output_units(head: Head, n_values: int, threshold: float) -> float:
    """A log-probability is never positive, so a threshold from 0 to 1 can only be a probability."""
    if not head.steps:
        if head.rivals and len(head.rivals[0]) == 2:
            raise InputError(
                "--threshold needs a probability, but this model chooses the larger of two plain "
                "outputs. Leave it out, or export the model with its softmax."
            )
        return threshold
    outputs = head(np.random.default_rng(0).normal(scale=10, size=(64, n_values)))
    logarithms = float(outputs.max()) <= 0 and any("log" in step.function for step in head.steps)
    odds = outputs.min() >= 0 and outputs.max() <= 1
    if (logarithms and threshold > 1) or (odds and not 0 <= threshold <= 1):
        raise InputError(
            f"--threshold is {threshold:g}, but the outputs are {'log-' if logarithms else ''}"
            "probabilities; give 0 to 1."
        )
    return float(FUNCTIONS["log"](threshold)) if logarithms and threshold >= 0 else threshold


def _check_order(names: tuple[str, ...], given: Any) -> None:
    """New names may replace the model's own, but the same ones must not change places."""
    network = given if isinstance(given, Model) else given.source and given.source.network
    own = (network and network.class_names) or ()
    if own != names and sorted(own) == sorted(names):
        raise InputError(
            f"--classes gives the model's own classes in another order; its outputs stand for "
            f"{listed(own)}. Leave it out."
        )


def _is_file(text: str) -> bool:
    try:
        return Path(text).is_file()
    except OSError:  # a list of names can be too long for a path
        return False


def _names(classes: Any, count: int) -> tuple[str, ...]:
    is_text = isinstance(classes, str)
    if isinstance(classes, os.PathLike) or (is_text and _is_file(classes)):
        with reading(path := Path(classes), "a text file with one class name on each line"):
            check_size(path, path.stat().st_size)
            classes = path.read_text(encoding="utf-8-sig").strip().splitlines()
    elif is_text:
        classes = classes.split(",")
    names = tuple(str(name).strip() for name in classes)
    if len(names) != count or len(set(map(spelling, filter(None, names)))) != count:
        raise InputError(
            f"--classes gives {len(names)} name(s) ({listed(names)}), but the model needs {count} "
            "different ones. Give them in the order of its classes, with commas between them, or "
            "give a text file with one on each line."
        )
    return names
