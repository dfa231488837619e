"""Samples that come one by one, as from Tonic: structured arrays of events, or frames."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from snn_base.progress import progress
from spikeport.data.binning import binned
from spikeport.data.containers import as_array
from spikeport.data.labels import coded
from spikeport.data.samples import Samples
from spikeport.data.sequences import SequenceSamples, check_steps
from spikeport.errors import InputError

_NAME = "The data"


def fields_of(events: Any) -> dict[str, Any] | None:
    names = getattr(getattr(events, "dtype", None), "names", None)
    return names and {name: events[name] for name in names}


def one_by_one(source: Any) -> bool:
    """Whether it is a list or a data set, whose items are arrays or pairs with their labels."""
    listlike = hasattr(source, "__getitem__") and hasattr(source, "__len__")
    if not listlike or hasattr(source, "shape") or isinstance(source, Mapping | str):
        return False
    return len(source) > 0 and hasattr(_parts(source[0])[0], "shape")


def _parts(item: Any) -> tuple[Any, Any]:
    return item if isinstance(item, tuple) and len(item) == 2 else (item, None)


def first_alike(source: Any, count: int) -> Any:
    """The first items as one array, cut to the shortest. The rest of a data set is not read."""
    items = [as_array(_parts(source[index])[0]) for index in range(min(count, len(source)))]
    if any(map(fields_of, items)):
        raise InputError(
            "A torch module is read on samples as it takes them, and these are events. Give it a "
            "few frames with spikeport.load(net, example=frames, dt=SECONDS_PER_FRAME), and use "
            "the result in its place."
        )
    steps = min(item.shape[:1] for item in items)
    return as_array([item[tuple(map(slice, steps))] for item in items])


def gathered(source: Any, labels: Any, network: Any) -> Samples:
    """`labels` replace those of the items."""
    items, found = [], []
    with progress("Reading the data", len(source)) as advance:
        for index in range(len(source)):
            item, label = _parts(source[index])
            items.append(as_array(item))
            found += [] if label is None else [as_array(label)]
            advance(1)
    kinds = {(item.dtype.names, item.shape[1:], item.ndim) for item in items}
    if len(kinds) > 1 or not items[0].ndim:
        raise InputError(f"{_NAME} must hold samples of one kind, which differ only in length.")
    labels = (found or None) if labels is None else labels
    y, classes = coded(None if labels is None else as_array(labels), f"{_NAME}: the labels")
    samples = _of_events(items, network) if items[0].dtype.names else _of_frames(items)
    return replace(samples, y=y, class_names=classes)


def _of_events(items: list[Any], network: Any) -> Samples:
    arrays = {key: np.concatenate([item[key] for item in items]) for key in items[0].dtype.names}
    arrays["sample"] = np.repeat(np.arange(len(items)), [len(item) for item in items])
    return binned(arrays, _NAME, network, count=len(items))


def _of_frames(items: list[Any]) -> Samples:
    """Each lasts as long as its own frames."""
    lengths = np.array([max(len(item), 1) for item in items])
    check_steps(_NAME, len(items), lengths.max(), "Cut it into shorter samples, or fewer.")
    dtype = np.result_type(*{item.dtype for item in items})
    x = np.zeros((len(items), lengths.max(), *items[0].shape[1:]), dtype)
    for row, item in zip(x, items, strict=True):
        row[: len(item)] = item
    return SequenceSamples(_NAME, x, ends=lengths if np.ptp(lengths) else None)
