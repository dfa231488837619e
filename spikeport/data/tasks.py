"""Whether a data set's targets are class labels or values, and calibrating for that task."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from mapper import Deployment, Options, calibration_for
from mapper.calibration import Calibration
from mapper.errors import CalibrationError
from snn_base.head import Head, Rule
from snn_base.rows import by_answer
from snn_base.values import Floats
from snn_models.model import Model
from snn_models.origin import Task
from spikeport.data.samples import Samples
from spikeport.errors import InputError


def task_of(
    given: Model | Deployment, samples: Samples, task: str | None, check_targets: bool = True
) -> Task:
    """The user's task, else what it was mapped or trained for, else what the data shows."""
    task = task or known_task(given, None if check_targets else samples)
    targets = samples.targets if check_targets else None
    return settle_task(task, targets, given.n_outputs, samples.name, given.head)


def known_task(given: Model | Deployment, samples: Samples | None) -> Task | None:
    """`None` where only the number of outputs would decide."""
    origin = given if isinstance(given, Deployment) else given.training
    if isinstance(given, Model) and given.head.classifies and (origin or given.head.classes):
        return "classify"
    if origin and origin.task:
        return origin.task
    if samples is None or samples.y is None:
        return None
    try:
        targets = samples.y[samples.indices].reshape(len(samples), *samples.target_shape)
    except InputError:  # they are refused where they are scored
        return None
    return "classify" if _are_labels(by_answer(targets), given.rule) else "regress"


def calibrated(
    network: Model, samples: Samples, options: Options, task: Task | None
) -> Calibration:
    """Calibration needs no targets, so those that do not suit the network are only left out."""
    task = task or known_task(network, samples)
    try:
        settle_task(task, samples.targets, network.n_outputs, samples.name, network.head)
    except InputError:
        samples = replace(samples, y=None)
    with as_input_errors():
        return calibration_for(network)(network, samples, options, task)


@contextmanager
def as_input_errors() -> Iterator[None]:
    try:
        yield
    except CalibrationError as error:
        raise InputError(str(error)) from None


def settle_task(
    task: str | None, targets: Floats | None, n_outputs: int, name: str, head: Head | None = None
) -> Task:
    """Classification if the targets are labels or, without any, if the outputs look like scores.

    Training has no `head`, and fits a single output by regression.
    """
    if task not in (None, "classify", "regress"):
        raise InputError(f"--task is {task!r}; it must be classify or regress.")
    trainable, head = head is not None or n_outputs > 1, head or Head()
    rule = head.rule(n_outputs)
    each = "step" if targets is not None and targets.ndim > 2 else "sample"
    targets = None if targets is None else by_answer(targets)
    labelled = trainable and (targets is None or _are_labels(targets, rule))
    if task is None:
        scores = targets is not None or head.classifies or (n_outputs > 1 and not head.steps)
        task = "classify" if labelled and scores else "regress"
    if task == "regress":
        if targets is not None and targets.shape[1] != n_outputs:
            raise InputError(
                f"{name} has {targets.shape[1]} target(s) per {each}, but the network has "
                f"{n_outputs} outputs. Regression needs one each; class labels are whole numbers."
            )
        return "regress"
    if not labelled:
        needed = "two or more outputs, and labels that are whole numbers or one-hot rows"
        if rule.n_labels > 1:
            needed = f"{rule.n_labels} labels per {each}, each from 0 to {rule.n_classes - 1}"
        elif trainable and n_outputs == 1:
            needed = "the labels 0 and 1 for one output, or the two that --classes names"
        raise InputError(f"--task classify needs {needed}. Mend {name}, or use --task regress.")
    if targets is not None and (rule.n_labels == 1 or targets.shape[1] == 1):
        check_labels(targets, rule.n_names, name)
    return "classify"


def check_labels(targets: Floats, classes: int, name: str) -> None:
    low, high = (
        (targets.min(), targets.max()) if targets.shape[1] == 1 else (0, targets.shape[1] - 1)
    )
    if low < 0 or high >= classes:
        raise InputError(
            f"{name} has labels from {low:g} to {high:g}, but with {classes} outputs they must "
            f"lie from 0 to {classes - 1}. Renumber them."
        )


def _are_labels(targets: Floats, rule: Rule) -> bool:
    """Class numbers may still be too high, which `check_labels` explains."""
    width, n_outputs = targets.shape[1], rule.rivals.size
    if width == 1 and n_outputs > 1 and not rule.per_position:
        return bool(np.array_equal(targets, np.floor(targets)))
    if width == rule.n_labels:
        return bool(np.isin(targets, range(rule.n_classes)).all())
    if rule.n_labels == 1 and n_outputs > 1:
        return bool(np.isin(targets, (0, 1)).all() and (targets.sum(axis=1) == 1).all())
    one_hot = width == n_outputs and np.isin(targets, (0, 1)).all()
    return bool(one_hot and (targets[:, rule.rivals].sum(axis=2) == 1).all())
