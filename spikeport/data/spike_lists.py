"""Spikes as lists of (sample, neuron, time): in CSV, .npz and NIR event data.

A file's precision is judged from its numbers: single precision, whole units, or a number of digits.
On a clocked chip each time goes to its nearest step, which undoes rounding of under half a step.
The check against the proven bounds allows for what is left.
"""

import io
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mapper import Deployment, Recording
from simulator import Program, Trains
from snn_base.values import Floats, Ints
from spikeport.access import PathLike, check_kind, write, write_npz
from spikeport.arrays import read_npz
from spikeport.data import nir_events
from spikeport.data.samples import Samples
from spikeport.errors import InputError
from spikeport.portable.events import COLUMNS, event_columns, whole_numbers
from spikeport.portable.tables import read_table

SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
UNITS = (*SECONDS, "steps", "windows")
SPELLINGS = {"µs": "us", "μs": "us", "sec": "s", "second": "s", "step": "steps"}
SPELLINGS |= {"window": "windows", "seconds": "s", "milliseconds": "ms", "microseconds": "us"}
_PER_SAMPLE = ("sample_indices", "overflows", "active_updates")
NIR_SUFFIXES = (".nir", ".h5", ".hdf5")

# Text with no more digits than this may have been printed from single precision.
_SINGLE_DIGITS = 9
_DIGITS_IN_SINGLE = 6  # so many always survive single precision
_MOST_DIGITS = 12
_EXAMINED = 100_000


@dataclass(frozen=True, eq=False)
class SpikeList:
    """Neurons are numbered as in the deployment, and times are in its chip time."""

    sample: Ints
    neuron: Ints
    time: Floats
    count: Ints  # the spikes that a row stands for, of which `time` is the first
    per_sample: Mapping[str, Any] = field(default_factory=dict)  # what only a simulator can know
    resolution: float = 0.0  # how far the file's precision may have moved a time

    @classmethod
    def of(cls, recording: Recording, indices: Ints | None = None) -> "SpikeList":
        """The spiking neurons' spikes; `indices` number the samples."""
        indices = np.arange(len(recording.shift)) if indices is None else indices
        first = recording.deployment.program.n_inputs
        events: tuple[Any, ...]
        if recording.trains is None:
            chosen = np.nonzero(recording.counts)
            events = (*chosen, recording.chip_times[chosen], recording.counts[chosen])
        else:
            events = _events(recording.trains)
        rows, neurons, times, counts = (column[events[1] >= first] for column in events)
        known = (indices, recording.overflows, recording.active_updates)
        per_sample = dict(zip(_PER_SAMPLE, known, strict=True))
        numbers = (indices[rows].astype(np.int32), neurons.astype(np.int32))
        return cls(*numbers, times, counts, per_sample)

    @classmethod
    def of_inputs(cls, deployment: Deployment, samples: Samples) -> "SpikeList":
        """What the host sends for each sample."""
        parts = []
        for part, rows in samples.chunks(samples.chunk_size(samples, deployment.program.n_total)):
            sent: Any = deployment.suited_to(rows).encode(rows)[1]
            sample, *rest = _events(sent)
            parts.append((samples.indices_of(part)[sample], *rest))
        sample, neuron, time, count = map(np.concatenate, zip(*parts, strict=True))
        return cls(sample, neuron, time, count)

    def arrays(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in COLUMNS} | dict(self.per_sample)


def _events(spikes: Trains | Floats) -> tuple[Any, Any, Any, Any]:
    """The sample, neuron, time and count of each event in trains, or in [sample, neuron] times."""
    if isinstance(spikes, Trains):
        return spikes.samples, spikes.neurons, spikes.steps.astype(float), spikes.counts
    samples, neurons = np.nonzero(np.isfinite(spikes))
    return samples, neurons, spikes[samples, neurons], np.ones(len(samples), np.int32)


def check_spike_path(path: PathLike) -> None:
    if Path(path).suffix.lower() not in (".csv", ".npz", *NIR_SUFFIXES):
        raise InputError(f"{path}: spikes are written as .csv, .npz or .nir; name it so.")


def write_spikes(path: PathLike, spikes: SpikeList, program: Program) -> None:
    check_spike_path(path)
    suffix, unit = Path(path).suffix.lower(), program.neuron.time_unit
    if suffix == ".npz":
        write_npz(path, spikes.arrays() | {"unit": np.array(unit)})
    elif suffix == ".csv":
        text, columns = io.BytesIO(), [getattr(spikes, name) for name in COLUMNS]
        header, formats = f"sample,neuron,time_{unit},count", "%d,%d,%.17g,%d"
        np.savetxt(text, np.column_stack(columns), formats, header=header, comments="")
        write(path, text.getvalue())
    else:
        second = 1 / (program.neuron.unit_seconds or nir_events.NOMINAL_STEP_S)
        columns = [spikes.sample, spikes.neuron, spikes.time / second]
        events = [np.repeat(column, spikes.count) for column in columns]
        write(path, nir_events.to_bytes(events, program.n_total, program.span / second))


def read_spikes(source: Any, unit: str | None, deployment: Deployment) -> SpikeList:
    """From a file, a dict like an .npz file, or a `Recording`. Rows come out sorted."""
    if isinstance(source, Recording):
        source = SpikeList.of(source).arrays() | {
            "unit": source.deployment.program.neuron.time_unit
        }
    name = spikes_name(source)
    arrays = {
        str(key).strip().lower(): column for key, column in _arrays(source, deployment).items()
    }
    columns, stated = event_columns(arrays, name)
    scale = chip_time_per(_unit(unit, stated or arrays.get("unit"), name), deployment.program)
    sample, neuron = (whole_numbers(columns[key], name, key, 0) for key in ("sample", "neuron"))
    count = whole_numbers(columns.get("count", np.ones(len(sample))), name, "count", 1)
    time = columns["time"].astype(np.float64) * scale
    if not np.isfinite(time).all():
        raise InputError(f"{name} has a time that is not finite; leave silent neurons out.")
    blur = resolution(columns["time"]) * scale
    if deployment.program.neuron.step:
        time, blur = _on_steps(time, blur)
    order = np.lexsort((time, neuron, sample))
    per_sample = {key: np.asarray(arrays[key]) for key in _PER_SAMPLE if key in arrays}
    return SpikeList(sample[order], neuron[order], time[order], count[order], per_sample, blur)


def seconds_per(unit: str | None) -> float:
    word = str(unit).strip().lower()
    if (word := SPELLINGS.get(word, word)) not in SECONDS:
        raise InputError(
            f"--time-unit is {unit}; give that of the spike times in DATA: {', '.join(SECONDS)}."
        )
    return SECONDS[word]


def _on_steps(time: Floats, blur: float) -> tuple[Floats, float]:
    """A clocked chip fires on its steps, so each time goes to the nearest one.

    That undoes any rounding of less than half a step. A coarser one leaves whole steps in doubt.
    """
    steps = np.rint(time)
    exact = np.abs(time - steps).max() <= 1e-6  # seconds do not divide into steps exactly
    return steps, 0.0 if exact else float(np.floor(blur + 0.5))


def spikes_name(source: Any) -> str:
    return str(source) if isinstance(source, str | os.PathLike) else "The recording"


def chip_time_per(unit: str, program: Program) -> float:
    if unit not in SECONDS:
        return program.clock.window / (program.steps if unit == "steps" else 1)
    if program.neuron.unit_seconds is None:
        raise InputError(
            f"{program.profile.name} has no fixed step time, so times cannot be in {unit}. "
            "Use a .csv or .npz file with times in steps."
        )
    return SECONDS[unit] / program.neuron.unit_seconds


def _arrays(source: Any, deployment: Deployment) -> Mapping[str, Any]:
    if isinstance(source, Mapping):
        return source
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"--recorded is a {type(source).__name__}; give a path or a dict.")
    path = Path(source)
    if path.suffix.lower() == ".npz":
        return read_npz(path)
    if path.suffix.lower() in NIR_SUFFIXES:
        return nir_events.read(path, deployment)
    if path.is_file():  # a look into a pipe would use up its first lines
        check_kind(path, "a recording in CSV")
    table = read_table(path)
    if table.remarks:  # it could give the unit, or say whose spike a row is
        raise InputError(
            f"{path}: the column {table.remarks[0]!r} holds text, which a recording cannot have. "
            "Remove it, and give a unit in the time's name, as in time_us."
        )
    if table.names is None and table.values.shape[1] != 3:
        raise InputError(f"{path} has no header; it then needs just sample, neuron and time.")
    names = table.names or ["sample", "neuron", "time"]
    if len(set(names)) < len(names):
        raise InputError(f"{path} has two columns of one name ({', '.join(names)}); keep one.")
    return dict(zip(names, table.values.T, strict=True))


def _unit(given: str | None, stated: Any, name: str) -> str:
    words = (
        word.item() if isinstance(word, np.ndarray) and word.size == 1 else word
        for word in (given, stated)
    )
    texts = (
        word.decode() if isinstance(word, bytes) else str(word)
        for word in words
        if word is not None
    )
    units = [SPELLINGS.get(text, text) for text in (word.strip().lower() for word in texts)]
    if len(set(units)) > 1:
        raise InputError(f"--time-unit is {units[0]}, but {name} says {units[1]}; drop one.")
    if not units or units[0] not in UNITS:
        found = f"the time unit {units[0][:20]!r}" if units else "no time unit"
        raise InputError(f"{name} has {found}; give --time-unit, one of: {', '.join(UNITS)}.")
    return units[0]


def resolution(values: NDArray[Any]) -> float:
    """The most by which storing may have moved a value; 0 for full double precision."""
    stride = 1 + len(values) // _EXAMINED
    sizes, largest = np.abs(values[::stride].astype(np.float64)), float(np.abs(values).max())
    sizes = sizes[sizes > 0]
    if not len(sizes) or not 1e-30 < largest < 1e30:
        return 0.0
    if values.dtype == np.float16:
        return float(np.spacing(np.float16(largest)))
    single = np.array_equal(sizes.astype(np.float32), sizes)
    digits, found = _significant_digits(sizes, _MOST_DIGITS, 1e-15), 0.0
    if single:  # it may have been rounded to a few digits first
        digits = _significant_digits(sizes, _DIGITS_IN_SINGLE, 2.0**-23) or digits
    if digits is not None:  # whole numbers that end in 0 are still whole numbers
        found = min(10.0 ** (np.floor(np.log10(largest)) + 1 - digits), 1.0)
    if single or (digits or np.inf) <= _SINGLE_DIGITS:
        # Converting a unit in single precision rounds twice.
        found = max(found, 2 * float(np.spacing(np.float32(largest))))
    return float(found)


def _significant_digits(sizes: NDArray[Any], most: int, tolerance: float) -> int | None:
    mantissas = sizes / 10.0 ** np.floor(np.log10(sizes))
    for digits in range(1, most + 1):
        scaled = mantissas * 10.0 ** (digits - 1)
        if (np.abs(scaled - np.rint(scaled)) <= tolerance * scaled).all():
            return digits
    return None
