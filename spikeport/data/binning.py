"""A list of events, such as an event camera's, counted in the steps of a spike-train network."""

import logging
import math
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from snn_base.sequences import Sequences
from snn_base.values import Floats, Ints, Mask
from spikeport.data.event_times import EventTimes, lengths_in_steps
from spikeport.data.sequences import SequenceSamples, check_steps
from spikeport.data.spike_lists import SECONDS, SPELLINGS
from spikeport.errors import InputError, listed
from spikeport.portable.events import COLUMNS, per_sample, whole_numbers
from spikeport.portable.rows import MAX_VALUE
from spikeport.portable.text_cells import coded

_log = logging.getLogger("spikeport")
_ROLES = COLUMNS | {"x": "x", "y": "y", "p": "p|polarity"}
_FEW_STEPS = 5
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
    values: Any = None,
) -> SequenceSamples:
    """`count` is the number of samples, where the list may not name the silent ones.

    Events with `values` are readings of a signal, and are not counted.
    """
    rest = {str(key).lower(): np.asarray(values) for key, values in arrays.items()}
    usual = ("labels", "label") if "x" in rest else ("labels", "label", "y")
    titles = (target,) if target else usual
    title = next((title for title in titles if title in rest), None)
    if target and not title:
        raise InputError(f"{name} has no column {target!r}; it has {listed(list(rest))}.")
    labels = rest.pop(title) if title else None
    columns, unit = _columns(rest, name)
    columns |= {} if values is None else {"value": values}
    warnings: list[str] = []
    numbers, sample, labels = _samples(columns.pop("sample"), labels, count, name, warnings)
    start, duration = (
        _of_each_sample(rest.pop(key, None), key, sample, numbers, name)
        for key in ("start", "duration")
    )
    fired = columns["time"] != np.inf
    if not fired.all():
        if lost := int(np.isin(sample[~fired], sample[fired]).sum()):
            warnings.append(f"{lost:,} event(s) of {name} have no time, and were left out.")
        sample, columns = sample[fired], {role: each[fired] for role, each in columns.items()}
    time, per_step = columns["time"], _units_per_step(unit, network.bin_s, name)
    times = EventTimes(name, time, sample, len(numbers), per_step)
    stated = _stated_lengths(duration, network, per_step, len(numbers))
    step = times.steps(network.time_origin, start, stated)
    lengths, kept = _within_samples(times, step, stated, network, warnings)
    steps = lengths.max()
    order = np.argsort(time, kind="stable")
    order = order[kept[order]]
    events = [sample, step.astype(np.int64), _channels(columns, network, name, warnings)]
    if "count" in columns:
        events.append(counts := whole_numbers(columns["count"], name, "count", 0))
        order = order[counts[order] > 0]
    shape = (len(numbers), int(steps), network.n_features)
    if values is None:
        x = Sequences.from_arrivals(shape, *(each[order] for each in events))
    else:
        x = _readings(shape, [each[order] for each in (*events, columns["value"])], name, warnings)
    if rest:
        warnings.append(f"{listed(list(rest))} of {name} went unused. Remove or rename them.")
    _log.info("%s: its events were counted in steps of %g s.", name, network.bin_s)
    y, classes = coded(labels, f"{name}: the labels")
    open_ended = stated is None and network.time_origin != "tonic"
    found = SequenceSamples(
        name, x, y, class_names=classes, warnings=tuple(warnings), numbers=numbers
    )
    return replace(found, ends=lengths.astype(np.int64), open_ended=open_ended)


def _readings(shape: Any, events: list[Any], name: str, warnings: list[str]) -> Sequences:
    """From the sample, step, channel and value of events that are in the order of time."""
    if events[3].dtype.kind not in "biuf" or not (abs(events[3]) <= MAX_VALUE).all():
        raise InputError(f"{name}: each event's value must be a number up to {MAX_VALUE:g}.")
    latest_first = [each[::-1] for each in events]
    kept = np.unique(np.ravel_multi_index(latest_first[:3], shape), return_index=True)[1]
    if lost := len(events[0]) - len(kept):
        warnings.append(
            f"{lost:,} value(s) of {name} were replaced by a later one in the same step, as in "
            "NIR's to_time_gridded. Give a shorter --bin to keep them."
        )
    kept = kept[latest_first[3][kept] != 0]
    return Sequences.from_events(shape, *(each[kept] for each in latest_first))


def _within_samples(
    times: EventTimes, step: Floats, stated: Floats | None, network: Any, warnings: list[str]
) -> tuple[Floats, Mask]:
    """Each sample's steps, and the events that lie within them."""
    name, own, kept = times.name, times.last(step) + 1, np.ones(len(step), bool)
    if network.time_origin == "tonic":  # it drops the window that holds the last event
        own = np.maximum(own - 1, 1)
        kept = step < own[times.sample]
    lengths = own if stated is None else stated
    way_out = f"Check the unit ({_UNITS}), --bin and --time-origin."
    check_steps(name, len(lengths), lengths.max(), way_out)
    _check_resolution(times, lengths.max(), network.bin_s, warnings)
    for outside, place in (
        (step < 0, "before their sample's start"),
        (step >= lengths[times.sample], "past their sample's duration"),
    ):
        if lost := int((outside & kept).sum()):
            warnings.append(f"{lost:,} event(s) of {name} lie {place}, and were left out.")
        kept &= ~outside
    return lengths, kept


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
    column: Any, labels: Any, count: int | None, name: str, warnings: list[str]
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
        warnings.append(
            f"{missing:,} sample number(s) do not occur in {name}, and were left out. Give a "
            "sample without events one row whose time is empty or inf."
        )
    return numbers, sample, None if labels is None else per_sample(labels, sample, numbers, name)


def _of_each_sample(given: Any, title: str, sample: Ints, numbers: Ints, name: str) -> Any:
    """A start or a duration, which the data give once, for each sample, or for each event."""
    if given is None:
        return None
    if given.dtype.kind not in "iuf" or not np.isfinite(given).all() or given.ndim > 1:
        raise InputError(f"{name}: {title} must hold finite numbers, in the unit of the times.")
    if title == "duration" and not (given > 0).all():
        raise InputError(f"{name} has the duration {given.min():g}; it must be above 0.")
    if given.size and (given == given.flat[0]).all():
        return np.full(len(numbers), given.flat[0])
    found = np.full(len(numbers), given.max(initial=0))
    if given.shape == sample.shape:
        found[sample] = given
        if (found[sample] == given).all():
            return found
    if given.shape == numbers.shape:
        return given
    if numbers[-1] < len(given) != len(sample):
        return given[numbers]
    raise InputError(
        f"{name} has {len(given):,} values of {title} for {len(numbers):,} samples. Give one for "
        "all, one for each sample, or the same one in each row of a sample."
    )


def _stated_lengths(duration: Any, network: Any, per_step: float, count: int) -> Floats | None:
    """[sample] the steps that --duration gives, or else the data's `duration`."""
    if network.duration_s is not None:
        return lengths_in_steps(np.full(count, network.duration_s), network.bin_s)
    return None if duration is None else lengths_in_steps(duration, per_step)


def _check_resolution(times: EventTimes, steps: float, bin_s: float, warnings: list[str]) -> None:
    if steps >= _FEW_STEPS:
        return
    moments = np.unique(np.column_stack([times.sample, times.time]), axis=0)[:, 0]
    if np.bincount(moments.astype(np.int64)).max(initial=0) <= steps:
        return
    fault = (
        f"All events of {times.name} fall within {steps:.0f} step(s) of {bin_s:g} s. Check the "
        f"unit ({_UNITS}), and give the data's seconds per step with --bin."
    )
    if steps == 1:
        raise InputError(fault)
    warnings.append(fault)


def _channels(columns: dict[str, Any], network: Any, name: str, warnings: list[str]) -> Ints:
    """Each event's input of the network. A camera's frame is [p, y, x], as Tonic makes it."""
    if "p" in columns:
        columns["p"] = np.where(columns["p"] == -1, 0, columns["p"])
    roles = [role for role in ("p", "y", "x", "neuron") if role in columns]
    places: dict[str, Any] = {role: whole_numbers(columns[role], name, role, 0) for role in roles}
    sizes = _sensor(places, network.input_shape or (network.n_features,), name, warnings)
    for role, size in sizes.items():
        if (largest := places[role].max(initial=0)) >= size:
            raise InputError(
                f"{name} has {role} {largest}, but the network's input has {role} 0 to {size - 1}. "
                "Count from 0, and crop or pool the events as in training."
            )
    return np.asarray(np.ravel_multi_index([places[role] for role in sizes], [*sizes.values()]))


def _sensor(
    places: dict[str, Ints], shape: tuple[int, ...], name: str, warnings: list[str]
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
            warnings.append(
                f"The network's input is flat, so the events of {name} were taken as frames of "
                f"[{', '.join(roles)}] with shape {guess}, and flattened. If training did "
                "otherwise, give each event's input as neuron."
            )
            return dict(zip(roles, guess, strict=True))
    raise InputError(
        f"{name} has {listed(roles)} up to {listed([size - 1 for size in seen])}, which do not "
        f"match the network's input of shape {shape}. Give each event's input as neuron."
    )
