"""Classes under their own names: text, or numbers that do not count from 0."""

from dataclasses import replace

import numpy as np

from snn_base.values import Floats
from snn_models.origin import Names
from spikeport.data.samples import Samples
from spikeport.errors import InputError, listed, warn
from spikeport.portable.text_cells import coded as coded, spelling


def numbered_as(samples: Samples, names: Names | None) -> Samples:
    """With each label as its place among a model's class `names`, whatever its letter case."""
    y, given = samples.y, samples.class_names
    if given is None:
        # Where a class is called "1", a label of 1 means that class and not the second output.
        numeric = names and any(name.removeprefix("-").isdecimal() for name in names)
        by_name = numeric and names != _counted(len(names or ()))
        if y is None or y.size != len(y) or not by_name:
            return samples
        values, y = np.unique(y.ravel(), return_inverse=True)
        given = names_of_numbers(values)
    if names is None:
        raise InputError(
            f"{samples.name} has text labels ({listed(given)}), but the model does not know which "
            "output stands for which. Give --classes with the names in the outputs' order, or "
            "replace each by the number of its output, from 0."
        )
    places = {spelling(name): place for place, name in enumerate(names)}
    if unknown := [repr(name) for name in given if spelling(name) not in places]:
        raise InputError(
            f"{samples.name} has the label(s) {listed(unknown)}, but the model's classes are "
            f"{listed(names)}. Mend or remove those rows."
        )
    assert y is not None
    numbers = np.array([places[spelling(name)] for name in given])
    return replace(samples, y=numbers[y.ravel().astype(np.int64)], class_names=names)


def names_of_numbers(labels: Floats) -> Names:
    return tuple(f"{label + 0.0:.15g}" for label in labels)  # −0 becomes 0


def _counted(count: int) -> Names:
    return tuple(map(str, range(count)))


def names_in(splits: list[Samples]) -> Names | None:
    """The text labels of all splits, in order. Of two spellings, the first is kept."""
    names = sorted({name for split in splits for name in split.class_names or ()})
    spelled = {spelling(name): name for name in reversed(names)}
    if merged := [name for name in names if spelled[spelling(name)] != name]:
        pairs = listed([f"{name!r} as {spelled[spelling(name)]!r}" for name in merged])
        warn(
            [
                f"Labels that differ only in letter case were taken as one class: {pairs}. If "
                "they are different classes, give them different names."
            ]
        )
    return tuple(spelled[key] for key in sorted(spelled)) or None
