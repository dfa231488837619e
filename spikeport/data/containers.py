"""Data in other libraries' containers. Neither pandas nor torch is imported to recognise one."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from snn_base.progress import progress
from spikeport.errors import InputError
from spikeport.portable.tables import Table
from spikeport.portable.text_cells import coded, is_remark, may_go


def as_array(values: Any) -> NDArray[Any]:
    try:
        return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)
    except (ValueError, TypeError) as error:
        raise InputError(f"The data is not a regular array of numbers ({error}).") from None


def is_frame(source: Any) -> bool:
    return hasattr(source, "columns") and hasattr(source, "iloc")


def is_from_torch(source: Any) -> bool:
    return any(kind.__module__.startswith("torch.utils.data") for kind in type(source).__mro__)


def table_of(frame: Any, silence: bool, labels: Collection[str]) -> Table:
    """A pandas frame, as if it had been saved as CSV. With `silence`, so is a missing value."""
    names: list[str] = []
    columns, remarks = [], []
    texts: dict[int, list[str]] = {}
    for place, title in enumerate(frame.columns):
        name, cells = str(title).strip().lower(), frame.iloc[:, place]
        if may_go(name, labels) and _only_words(cells.dropna()):
            remarks.append(name)
            continue
        column, words = coded(as_array(cells), f"The column {name!r}")
        texts |= {len(names): list(words)} if words else {}
        names.append(name)
        columns.append(column)
    if not columns:
        raise InputError("The data has no column of numbers; give at least one feature.")
    values = np.column_stack(columns).astype(np.float64)
    named = not all(name.isdecimal() for name in names)
    values = np.where(np.isnan(values), np.inf, values) if silence else values
    return Table(names if named else None, values, texts, remarks=tuple(remarks))


def _only_words(cells: Any) -> bool:
    return len(cells) > 0 and all(isinstance(cell, str) and is_remark(cell) for cell in cells)


def arrays_of(source: Any) -> tuple[NDArray[Any], NDArray[Any] | None]:
    """All of a torch `Dataset` or `DataLoader` that yields x, or x and y."""
    from torch.utils.data import DataLoader, IterableDataset

    loader = source if isinstance(source, DataLoader) else DataLoader(source, batch_size=256)
    if loader.batch_size and not isinstance(loader.dataset, IterableDataset):
        # In the data set's order and to its end, so that a row's number finds its sample.
        chosen: Any = {"sampler": sorted(loader.sampler), "collate_fn": loader.collate_fn}
        loader = DataLoader(loader.dataset, loader.batch_size, **chosen)
    parts = []
    with progress(
        "Reading the data", len(loader) if hasattr(loader.dataset, "__len__") else 0
    ) as advance:
        for batch in loader:
            parts.append([*map(as_array, batch if isinstance(batch, list | tuple) else [batch])])
            advance(1)
    if not parts or len(parts[0]) > 2 or parts[0][0].dtype.kind == "O":
        raise InputError("The data set must yield at least one sample, as x or as a pair (x, y).")
    x, *y = map(np.concatenate, zip(*parts, strict=True))
    return x, y[0] if y else None
