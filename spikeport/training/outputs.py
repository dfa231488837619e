"""How many outputs a new network needs, and whether its targets are really classes."""

import numpy as np

from snn_base.values import Floats
from spikeport.data.samples import Samples
from spikeport.data.tasks import check_labels
from spikeport.errors import InputError, warn

MAX_CLASSES = 10_000
# With more distinct whole numbers than this, they may just as well be a count or an age.
SURELY_CLASSES = 20
_FEWEST_PER_CLASS = 10
# Classes of a data set seldom differ in size by more than this factor.
_BALANCED = 5


def output_count(task: str | None, targets: Floats, samples: Samples) -> int:
    if samples.class_names:
        return _named_classes(len(samples.class_names), len(targets), samples.name)
    if targets.shape[1] > 1 or task == "regress" or (targets % 1).any():
        return targets.shape[1]
    classes, present = max(int(targets.max()) + 1, 2), len(np.unique(targets))
    if classes > min(MAX_CLASSES, 2 * present + 8):
        raise InputError(
            f"{samples.name} has labels up to {classes - 1}, but only {present} distinct ones. "
            f"Number the classes from 0 (at most {MAX_CLASSES:,}), or pass --task regress."
        )
    doubtful = task is None and present > SURELY_CLASSES
    if doubtful and (targets.min() < 0 or not _like_classes(targets, samples)):
        _ask_for_the_task(targets, present, samples.name)
    check_labels(targets, classes, samples.name)
    return classes


def _named_classes(classes: int, count: int, name: str) -> int:
    # A column in which nearly every sample has its own label holds names, not classes.
    most = min(MAX_CLASSES, max(SURELY_CLASSES, count // 2))
    if not 2 <= classes <= most:
        raise InputError(
            f"{name} has {classes:,} distinct label(s) in {count:,} samples; it needs from 2 to "
            f"{most:,}. Check that --target names the column of the classes."
        )
    return classes


def _like_classes(targets: Floats, samples: Samples) -> bool:
    sizes = np.bincount(targets[:, 0].astype(np.int64))
    named_otherwise = samples.columns and samples.target_columns != ("label",)
    return not named_otherwise and bool(_BALANCED * sizes.min() >= sizes.max())


def _ask_for_the_task(targets: Floats, present: int, name: str) -> None:
    found = (
        f"The targets of {name} are {present} distinct whole numbers, from {targets.min():g} to "
        f"{targets.max():g}, which may be a quantity and not classes."
    )
    if len(targets) < _FEWEST_PER_CLASS * present or targets.min() < 0:
        raise InputError(f"{found} Say which, with --task regress or --task classify.")
    warn([f"{found} They were taken as classes; pass --task regress or --task classify to decide."])
