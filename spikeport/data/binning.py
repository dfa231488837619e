"""A list of events, such as an event camera's, counted in the steps of a spike-train network."""

import logging
import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from snn_base.sequences import Sequences
from snn_base.values import Floats, Ints
from spikeport.data.sequences import SequenceSamples, check_steps
from spikeport.data.spike_lists import SECONDS, SPELLINGS
from spikeport.errors import InputError, listed
from spikeport.portable.events import COLUMNS, per_sample, whole_numbers
from spikeport.portable.text_cells import coded

_log = logging.getLogger("spikeport")
_ROLES = COLUMNS | {"x": "x", "y": "y", "p": "p|polarity"}
_FEW_STEPS = 5
_MUCH_SHORTER = 0.75
_MOST_EVENTS = 1 << 28
# A sample that begins this many steps and ten of its lengths after time 0 has a running clock.
_FAR_STEPS = 1000
_UNITS = "t is in microseconds and time in seconds, unless the name says otherwise, as time_ms does"


def holds_events(arrays: Mapping[str, Any]) -> bool:
    """Whether it has times, and a list of addresses."""
    keys = {role: _keys(arrays, role) for role in ("time", "neuron", "x")}
    lists = (np.ndim(arrays[key]) == 1 for key in keys["neuron"] + keys["x"])
    return bool(keys["time"]) and any(lists)


def _keys(arrays: Mapping[str, Any], role: str) -> list[str]:
    return [key for key in arrays if re.fullmatch(_ROLES[role], str(key).lower())]


def binned(
    arrays: Mapping[str, Any],
    name: str,
    network: Any,
    target: str | None = None,
    count: int | None = None,
) -> SequenceSamples:
    """`count` is the number of samples, where the list may not name the silent ones."""
    rest = {str(key).lower(): np.asarray(values) for key, values in arrays.items()}
    titles = (target,) if target else ("labels", "label", *"y" * ("x" not in rest))
    title = next((title for title in titles if title in rest), None)
    if target and not title:
        raise InputError(f"{name} has no column {target!r}; it has {listed(list(rest))}.")
    labels = rest.pop(title) if title else None
    columns, unit = _columns(rest, name)
    notes: list[str] = []
    numbers, sample, labels = _samples(columns.pop("sample"), labels, count, name, notes)
    fired = columns["time"] != np.inf
    if not fired.all():
        if lost := int(np.isin(sample[~fired], sample[fired]).sum()):
            notes.append(f"{lost:,} event(s) of {name} have no time, and were left out.")
        sample, columns = sample[fired], {role: each[fired] for role, each in columns.items()}
    per_step = _units_per_step(unit, network.bin_s, name)
    time, duration = columns["time"], _duration(rest.pop("duration", None), name)
    if duration is None or time.max(initial=0) > duration[0]:
        time = _from_own_start(time, sample, len(numbers), per_step, name, notes)
    step = _in_steps(time, per_step, np.floor)
    steps = _length(step, sample, duration, per_step, name, notes)
    check_steps(name, len(numbers), steps, f"Check the unit ({_UNITS}), and --bin.")
    _check_resolution(time, steps, network.bin_s, name, notes)
    order = np.argsort(time, kind="stable")
    order = order[step[order] < steps]
    if "count" in columns:
        repeats = whole_numbers(columns["count"], name, "count", 0)
        if repeats.sum() > _MOST_EVENTS:
            raise InputError(f"{name} counts over {_MOST_EVENTS:,} events; split it.")
        order = np.repeat(order, repeats[order])
    events = (sample, step.astype(np.int64), _channels(columns, network, name, notes))
    shape = (len(numbers), int(steps), network.n_features)
    x = Sequences.from_arrivals(shape, *(each[order] for each in events))
    if rest:
        notes.append(f"{listed(list(rest))} of {name} went unused. Remove or rename them.")
    _log.info("%s: its events were counted in %d steps of %g s.", name, steps, network.bin_s)
    y, classes = coded(labels, f"{name}: the labels")
    return SequenceSamples(name, x, y, class_names=classes, notes=tuple(notes), numbers=numbers)


def _columns(arrays: dict[str, Any], name: str) -> tuple[dict[str, Any], str]:
    """Takes the columns out of `arrays`. Returns them by their role, and the unit of time."""
    keys = {role: found for role in _ROLES if (found := _keys(arrays, role))}
    one_address = ("neuron" in keys) != ("x" in keys)
    if "time" not in keys or not one_address or max(map(len, keys.values())) > 1:
        raise InputError(
            f"{name} has {listed(list(arrays))}, but a list of events needs one each of sample, "
            "t (microseconds) or time (seconds), and either neuron or x, y and p."
        )
    unused = ("y", "p") if "neuron" in keys else ()
    columns = {role: arrays.pop(found[0]) for role, found in keys.items() if role not in unused}
    time, title = columns["time"], keys["time"][0]
    columns.setdefault("sample", np.zeros(time.shape, np.int64))
    if time.ndim != 1 or any(
        column.shape != time.shape or column.dtype.kind not in "biuf" for column in columns.values()
    ):
        kinds = listed([f"{role} {each.dtype}{list(each.shape)}" for role, each in columns.items()])
        raise InputError(f"{name} has {kinds}; they must be lists of numbers of one length.")
    if not (time >= 0).all():
        raise InputError(
            f"{name} has the time {time[~(time >= 0)][0]}; count each sample's times from 0."
        )
    match: Any = re.fullmatch(_ROLES["time"], title)
    unit = match["unit"] or arrays.pop("unit", np.array("us" if title == "t" else "s")).flat[0]
    return columns, unit.decode() if isinstance(unit, bytes) else str(unit)


def _units_per_step(unit: str, bin_s: float, name: str) -> float:
    per_step = {word: bin_s / seconds for word, seconds in SECONDS.items()} | {"steps": 1.0}
    if (word := SPELLINGS.get(unit.lower(), unit.lower())) not in per_step:
        raise InputError(f"{name} has times in {unit[:20]!r}; use one of {', '.join(per_step)}.")
    return per_step[word]


def _samples(
    column: Any, labels: Any, count: int | None, name: str, notes: list[str]
) -> tuple[Ints, Ints, Any]:
    """The file's number for each sample, each event's place among those, and the labels."""
    given = whole_numbers(column, name, "sample", 0)
    numbers, sample = np.unique(given, return_inverse=True)
    labels = None if labels is None else np.atleast_1d(labels)
    if labels is not None and given.max(initial=-1) < len(labels) != len(given):
        count = len(labels)
    if count:
        return np.arange(count), given, labels
    if not len(numbers):
        raise InputError(f"{name} has no event; give at least one.")
    if missing := int(numbers[-1] - numbers[0] + 1 - len(numbers)):
        notes.append(
            f"{missing:,} sample number(s) do not occur in {name}, and were left out. Give a "
            "sample without events one row whose time is empty or inf."
        )
    return numbers, sample, None if labels is None else per_sample(labels, sample, numbers, name)


def _from_own_start(
    time: Any, sample: Ints, count: int, per_step: float, name: str, notes: list[str]
) -> Any:
    """The times as they are, unless one clock ran across the samples."""
    if not len(time):
        return time
    first, last = np.full(count, time.max()), np.full(count, time.min())
    np.minimum.at(first, sample, time)
    np.maximum.at(last, sample, time)
    heard = np.unique(sample)
    starts, ends = (each[heard[np.argsort(first[heard])]].astype(float) for each in (first, last))
    spans = ends - starts
    in_turn = len(heard) > 2 and np.median(spans) > 0 and (starts[1:] >= ends[:-1]).all()
    far = np.median(starts) > max(10 * spans.max(), _FAR_STEPS * per_step) and spans.any()
    if not (in_turn or far):
        return time
    notes.append(
        f"The clock of {name} seems to run on from sample to sample, so each sample now starts at "
        "its first event. To keep a silence before it, count each sample's times from its start."
    )
    return time - first[sample]


def _in_steps(time: Any, per_step: float, rounding: Any) -> Floats:
    """A time that misses the edge of a step only by its own precision lies on that edge."""
    single = time.dtype.kind == "f" and (time % 1).any() and (time.astype("f4") == time).all()
    steps = time.astype(np.float64) / per_step
    edges = np.rint(steps)
    on_edge = np.abs(steps - edges) <= (2.0**-23 if single else 1e-12) * edges
    return np.where(on_edge, edges, rounding(steps))


def _duration(given: Any, name: str) -> Any:
    """As an array of one number, which keeps its precision."""
    if given is None:
        return None
    if given.dtype.kind not in "iuf" or len(values := np.unique(given)) != 1 or not values[0] > 0:
        raise InputError(f"{name}: duration must be one number above 0, in the unit of the times.")
    return values


def _length(
    step: Floats, sample: Ints, duration: Any, per_step: float, name: str, notes: list[str]
) -> float:
    """The steps of every sample."""
    if duration is not None:
        steps = float(_in_steps(duration, per_step, np.ceil)[0])
        if late := int((step >= steps).sum()):
            notes.append(f"{late:,} event(s) of {name} lie past its duration, and were left out.")
        return steps
    ends = np.zeros(sample.max(initial=0) + 1)
    np.maximum.at(ends, sample, step + 1)
    if not ends.any():
        raise InputError(f"{name} has no event; give at least one.")
    if (shortest := ends[ends > 0].min()) < _MUCH_SHORTER * ends.max():
        notes.append(
            f"The samples of {name} have their last events after {shortest:,.0f} to "
            f"{ends.max():,.0f} steps. All were run for as long as the longest, in silence after "
            "their last event. To choose the length, add duration, in the unit of the times."
        )
    return float(ends.max())


def _check_resolution(time: Any, steps: float, bin_s: float, name: str, notes: list[str]) -> None:
    if steps >= _FEW_STEPS or len(np.unique(time)) <= steps:
        return
    fault = (
        f"All events of {name} fall within {steps:.0f} step(s) of {bin_s:g} s. Check the unit "
        f"({_UNITS}), and give the data's seconds per step with --bin."
    )
    if steps == 1:
        raise InputError(fault)
    notes.append(fault)


def _channels(columns: dict[str, Any], network: Any, name: str, notes: list[str]) -> Ints:
    """Each event's input of the network. A camera's frame is [p, y, x], as Tonic makes it."""
    if "p" in columns:
        columns["p"] = np.where(columns["p"] == -1, 0, columns["p"])
    roles = [role for role in ("p", "y", "x", "neuron") if role in columns]
    places: dict[str, Any] = {role: whole_numbers(columns[role], name, role, 0) for role in roles}
    sizes = _sensor(places, network.input_shape or (network.n_features,), name, notes)
    for role, size in sizes.items():
        if (largest := places[role].max(initial=0)) >= size:
            raise InputError(
                f"{name} has {role} {largest}, but the network's input has {role} 0 to {size - 1}. "
                "Count from 0, and crop or pool the events as in training."
            )
    return np.asarray(np.ravel_multi_index([places[role] for role in sizes], [*sizes.values()]))


def _sensor(
    places: dict[str, Ints], shape: tuple[int, ...], name: str, notes: list[str]
) -> dict[str, int]:
    """The size of each part of an address, in the order of the input's axes."""
    roles, total = list(places), math.prod(shape)
    if "neuron" in places:
        return {"neuron": total}
    sizes = [size for size in shape if size != 1] or [1]
    one_polarity = "p" in places and len(np.unique(places["p"])) < 2
    if one_polarity and len(sizes) == len(roles) - 1:
        roles.remove("p")
    if len(sizes) == len(roles):
        channels_last = roles[0] == "p" and sizes[-1] == 2 < sizes[0]
        return dict(zip(roles[1:] + roles[:1] if channels_last else roles, sizes, strict=True))
    seen = [int(places[role].max(initial=0)) + 1 for role in roles]
    side = math.isqrt(total // (seen[0] if roles[0] == "p" else 1))
    for guess in (seen, [*seen[:-2], side, side]) if len(sizes) == 1 else ():
        if math.prod(guess) == total:
            notes.append(
                f"The network's input is flat, so the events of {name} were taken as frames of "
                f"[{', '.join(roles)}] with shape {guess}, and flattened. If training did "
                "otherwise, give each event's input as neuron."
            )
            return dict(zip(roles, guess, strict=True))
    raise InputError(
        f"{name} has {listed(roles)} up to {listed([size - 1 for size in seen])}, which do not "
        f"match the network's input of shape {shape}. Give each event's input as neuron."
    )
