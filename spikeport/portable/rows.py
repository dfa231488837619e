"""The samples that were found in a file, and what any model asks of them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import InputError
from .tables import Floats
from .text_cells import Names

Ints = NDArray[np.integer[Any]]

# Beyond this, squares and sums of spike times can overflow.
MAX_VALUE = 1e30


@dataclass(frozen=True, eq=False)
class Rows:
    name: str
    x: NDArray[Any]
    y: NDArray[Any] | None = None
    hint: str = ""  # how to mend a wrong number of features, in this kind of file
    columns: Names | None = None  # of the features, where a header names each one
    target_columns: Names | None = None
    class_names: Names | None = None  # of the numbers in `y`, if the labels had names
    warnings: tuple[str, ...] = ()  # warnings about how the file was read
    spike_times: bool = False  # `x` holds spike times, and `inf` is silence
    numbers: Ints | None = None  # [row of `x`] what a list of events calls that sample


def check_features(name: str, shape: tuple[int, ...], count: int, hint: str) -> None:
    if (found := math.prod(shape[1:])) != count:
        raise InputError(
            f"{name} has {found} features per sample (shape {shape}), "
            f"but the network takes {count}. {hint or 'Give one row per sample.'}"
        )


def checked(name: str, values: Floats, indices: Ints, noun: str, spike_times: bool) -> Floats:
    """[sample, value], if all are usable. `noun` is "feature" or "target"."""
    values = values.reshape(len(values), math.prod(values.shape[1:]))
    silent = spike_times and noun == "feature"
    sizes = np.where(values == np.inf, 0, values) if silent else values
    if values.size and not -MAX_VALUE <= sizes.min() <= sizes.max() <= MAX_VALUE:
        row, column = np.argwhere(~(np.abs(sizes) <= MAX_VALUE))[0]
        silence = "Silence is inf." if silent else "Only --encoder none takes inf, as silence."
        meant_silence = silent or (noun == "feature" and values[row, column] == np.inf)
        raise InputError(
            f"{name}: {noun} {column} of sample {indices[row]} is {values[row, column]}; "
            f"values must be finite, within ±{MAX_VALUE:g}. Remove or fill that sample."
            + (f" {silence}" if meant_silence else "")
        )
    return values


def with_steps(
    name: str, shape: tuple[int, ...], inputs: tuple[int, ...], constant_steps: int | None = None
) -> tuple[int, ...]:
    """The `shape` of samples as [sample, step, *input], for a network with these `inputs`.

    A constant input has one step, which stands for all.
    """
    count = math.prod(inputs)
    if constant_steps:
        if math.prod(shape[1:]) == count:
            return (shape[0], 1, *(shape[1:] or (1,)))
        raise InputError(
            f"{name} has shape {shape}, but this network takes [samples, "
            f"{', '.join(map(str, inputs))}], and sees each sample for {constant_steps:,} steps. "
            "Give one sample as x[None]. If the data has steps of its own, read the model "
            "without --steps."
        )
    if len(shape) == 2 and count == 1 < shape[1]:
        return (*shape, 1)
    # An axis of 1 before an image may be its channel as well as its only step.
    an_image = shape[1:] == inputs or (len(shape) > 3 and shape[1] == 1 and shape[2:] != inputs)
    if len(shape) > 2 and math.prod(shape[2:]) == count and not an_image:
        return shape
    way_out = "Give the data on which it was trained."
    if math.prod(shape[1:]) == count:
        way_out = (
            "If that is one sample, give x[None]. If each row is a sample whose input is the "
            "same in all N steps, give --steps N with the model."
        )
    elif len(shape) > 2 and math.prod(shape[1:-1]) == count:
        way_out = "If its steps come last, give np.moveaxis(x, -1, 1)."
    raise InputError(
        f"{name} has shape {shape}, but this network takes [samples, steps, "
        f"{', '.join(map(str, inputs))}]. {way_out}"
    )
