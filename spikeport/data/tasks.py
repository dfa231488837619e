"""Whether a data set's targets are class labels or values, and calibrating for that task."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from mapper import Deployment, Options, calibration_for
from mapper.calibration import Calibration
from mapper.errors import CalibrationError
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
    n_outputs = (given.host if isinstance(given, Deployment) else given).decoder.n_out
    return settle_task(task, samples.targets if check_targets else None, n_outputs, samples.name)


def known_task(given: Model | Deployment, samples: Samples | None) -> Task | None:
    """`None` where only the number of outputs would decide."""
    origin = given if isinstance(given, Deployment) else given.training
    if origin and origin.task:
        return origin.task
    if samples is None or samples.y is None:
        return None
    n_outputs = (given.host if isinstance(given, Deployment) else given).decoder.n_out
    targets = samples.y[samples.indices].reshape(len(samples), -1)
    return "classify" if n_outputs > 1 and _are_labels(targets) else "regress"


def calibrated(
    network: Model, samples: Samples, options: Options, task: Task | None
) -> Calibration:
    """Calibration needs no targets, so those that do not suit the network are only left out."""
    task = task or known_task(network, samples)
    try:
        settle_task(task, samples.targets, network.decoder.n_out, samples.name)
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


def settle_task(task: str | None, targets: Floats | None, n_outputs: int, name: str) -> Task:
    """Regression if there is one output or the targets are not class labels."""
    if task not in (None, "classify", "regress"):
        raise InputError(f"--task is {task!r}; it must be classify or regress.")
    labelled = targets is None or _are_labels(targets)
    if task is None:
        task = "classify" if n_outputs > 1 and labelled else "regress"
    if task == "regress":
        if targets is not None and targets.shape[1] != n_outputs:
            raise InputError(
                f"{name} has {targets.shape[1]} target(s) per sample, but the network has "
                f"{n_outputs} outputs. Regression needs one each; class labels are whole numbers."
            )
        return "regress"
    if n_outputs == 1 or not labelled:
        raise InputError(
            "--task classify needs two or more outputs, and labels that are whole numbers or "
            "one-hot rows. Use --task regress."
        )
    if targets is not None:
        check_labels(targets, n_outputs, name)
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


def _are_labels(targets: Floats) -> bool:
    if targets.shape[1] == 1:
        return bool(np.array_equal(targets, np.floor(targets)))
    return bool(np.isin(targets, (0, 1)).all() and (targets.sum(axis=1) == 1).all())
