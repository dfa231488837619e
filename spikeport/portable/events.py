"""DATA as a list of spike events, of which each neuron's first spike in a sample counts."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from .errors import InputError, listed
from .rows import Ints, Rows
from .tables import Floats
from .text_cells import coded, spelling

COLUMNS = {
    "sample": r"(sample|trial)s?([ _]?(id|index))?",
    "neuron": r"neurons?([ _]?(id|index))?",
    "time": r"(?:spike[ _]?)?(?:times?|t)(?:[ _/(\[]+(?:in )?(?P<unit>\w+)[)\]]?)?",
    "count": r"count",
}
NEEDS_SPIKES = (
    "looks like a list of spike events, which only a model that takes spike times can read. Train "
    "one with --encoder none, or give a row for each sample and a column for each feature"
)
_LABELS = ("label", "labels", "y")
_MAX_TIMES = 1 << 30  # 8 GiB


def names_events(names: Any) -> bool:
    patterns = (COLUMNS[role] for role in ("sample", "neuron", "time"))
    return all(any(re.fullmatch(p, str(name).lower()) for name in names) for p in patterns)


def rows_of_events(arrays: Mapping[str, Any], name: str, inputs: int, target: Any = None) -> Rows:
    """`inputs` is the number of input neurons, or 0 to take as many as the list has.

    A row without a time stands for a sample that may have no spike at all.
    """
    arrays = {str(key).lower(): np.asarray(values) for key, values in arrays.items()}
    columns = event_columns(arrays, name)[0]
    numbers, sample = np.unique(
        whole_numbers(columns["sample"], name, "sample", 0), return_inverse=True
    )
    fired = columns["time"] != np.inf
    neuron = whole_numbers(columns["neuron"][fired], name, "neuron", 0)
    shape = (len(numbers), inputs or int(neuron.max(initial=0)) + 1)
    x, warnings = first_spikes(sample[fired], neuron, columns["time"][fired], shape, name)
    wanted = _LABELS if target is None else (str(target).strip().lower(),)
    titles = [title for title in wanted if title in arrays][:1]
    if target is not None and not titles:
        raise InputError(f"{name} has no column {target!r}; it has {listed(list(arrays))}.")
    labels = per_sample(arrays[titles[0]], sample, numbers, name) if titles else None
    y, classes = coded(labels, f"{name}: the labels")
    if missing := int(numbers[-1] - numbers[0] + 1 - len(numbers)):
        warnings += (
            f"{missing:,} sample number(s) do not occur in {name}, and were left out. Give a "
            "sample without spikes one row whose time is empty or inf.",
        )
    known = "|".join([*COLUMNS.values(), "unit", *map(re.escape, titles)])
    if unused := [key for key in arrays if not re.fullmatch(known, key)]:
        warnings += (
            f"{listed(unused)} of {name} went unused. A list of events has sample, neuron, time "
            "and label. Remove the rest, or name the target with --target.",
        )
    return Rows(
        name, x, y, class_names=classes, warnings=warnings, spike_times=True, numbers=numbers
    )


def event_columns(arrays: Mapping[str, Any], name: str) -> tuple[dict[str, Any], str | None]:
    """The arrays by their role, and the unit in the time's name."""
    columns, unit = {}, None
    for role, pattern in COLUMNS.items():
        matches = [match for key in arrays if (match := re.fullmatch(pattern, key))]
        if len(matches) > 1 or not (matches or role == "count"):
            raise InputError(
                f"{name} has {', '.join(list(arrays)[:12])}; it needs one each of sample, neuron "
                "and time, such as time_us."
            )
        for match in matches:
            columns[role], unit = np.asarray(arrays[match[0]]), match.groupdict().get("unit", unit)
    shapes = {column.shape for column in columns.values()}
    numeric = all(column.dtype.kind in "iuf" for column in columns.values())
    if len(shapes) > 1 or columns["time"].ndim != 1 or not columns["time"].size or not numeric:
        raise InputError(
            f"{name}: sample, neuron and time have shapes {sorted(shapes)}; they must be lists of "
            "numbers of one length, with at least one spike."
        )
    return columns, unit


def whole_numbers(values: Any, name: str, role: str, least: int) -> Ints:
    values = (
        values.astype(np.int64)
        if values.dtype.itemsize < 8 and values.dtype.kind != "f"
        else values
    )
    good = (values >= least) & (values < 2**31)
    if not good.all() or (values % 1).any():
        wrong = values[~good] if not good.all() else values[values % 1 != 0]
        raise InputError(f"{name} has {role} {wrong[0]:g}; it must be a whole number from {least}.")
    return values.astype(np.int64)


def first_spikes(
    sample: Ints, neuron: Ints, time: Floats, shape: tuple[int, int], name: str
) -> tuple[Floats, tuple[str, ...]]:
    if shape[0] * shape[1] > _MAX_TIMES:
        raise InputError(
            f"{name} has {shape[0]:,} samples of {shape[1]:,} neurons; their product may be at "
            f"most {_MAX_TIMES:,}. Number the neurons from 0 without gaps, or split the file."
        )
    if np.isnan(time).any():
        raise InputError(f"{name} has a time that is NaN; leave that spike out, or write inf.")
    x, heard = np.full(shape, np.inf), neuron < shape[1]
    np.minimum.at(x, (sample[heard], neuron[heard]), time[heard])
    unheard = (
        f"{name} has {np.sum(~heard):,} spike(s) of neurons past the model's {shape[1]:,} inputs, "
        "which were not used. Neurons count from 0; train with --inputs N to allow for more."
    )
    return x, () if heard.all() else (unheard,)


def per_sample(labels: Any, sample: Ints, numbers: Ints, name: str) -> Any:
    if labels.shape[:1] == numbers.shape != sample.shape:
        return labels
    if labels.shape != sample.shape:
        raise InputError(
            f"{name} has labels of shape {labels.shape}; give one for each of its "
            f"{len(numbers):,} samples, or for each of its {len(sample):,} events."
        )
    found = np.empty(len(numbers), labels.dtype)
    found[sample] = labels
    for row in np.flatnonzero(found[sample] != labels):
        one, other = str(labels[row]), str(found[sample[row]])
        if spelling(one) != spelling(other):
            raise InputError(
                f"{name}: sample {numbers[sample[row]]} has more than one label ({one!r} and "
                f"{other!r}); give each of its rows the same one."
            )
    return found
