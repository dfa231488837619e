"""DATA: a file, a folder, a name, or arrays."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikeport.errors import InputError
from spikeport.files import downloads
from spikeport.files.arrays import read_npy, read_npz
from spikeport.files.idx import read_idx_folder
from spikeport.files.samples import Data, Samples
from spikeport.files.tables import Table, read_table
from spikeport.files.yin_yang import yin_yang

Columns = str | int | Sequence[str | int] | None

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
_SPLITS = {
    "test": ("", "_test"),
    "training": ("_train",),
    "validation": ("_val", "_valid", "_validation"),
}


def load_data(
    source: Any, target: Columns = None, *, optional_target: bool = False, test_only: bool = False
) -> Data:
    """Read any kind of DATA. Arrays come as `x`, `(x, y)`, or a dict like an .npz file.

    `target` names the target columns of a CSV file, or numbers them from 1. `test_only` spares
    unpacking training images that will not be used.
    """
    is_path = isinstance(source, str | os.PathLike)
    if is_path and Path(source).suffix.lower() in _TABLE_SUFFIXES and not Path(source).is_dir():
        return Data(_from_table(read_table(Path(source)), str(source), target, optional_target))
    if target is not None and not optional_target:
        raise InputError("--target names columns of a CSV file; other data keeps its targets in y.")
    if isinstance(source, Data):
        return source
    if is_path:
        return _from_path(Path(source), test_only)
    if isinstance(source, Mapping):
        return _from_mapping(source, "The data")
    x, y = source if isinstance(source, tuple) and len(source) == 2 else (source, None)
    return Data(Samples("The data", as_array(x), None if y is None else as_array(y)))


def as_array(values: Any) -> NDArray[Any]:
    try:
        return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)
    except (ValueError, TypeError) as error:
        raise InputError(f"The data is not a regular array of numbers ({error}).") from None


def _from_path(path: Path, test_only: bool) -> Data:
    name = str(path).lower().replace("_", "-")
    if name == "yin-yang" and not path.is_file():
        titles = {"test": "test", "train": "training", "validation": "validation"}
        return Data(*(Samples(f"{name} ({t} split)", *yin_yang(s)) for s, t in titles.items()))
    if path.is_dir():
        return read_idx_folder(path, test_only=test_only)
    if name in downloads.DATA_SETS:
        return read_idx_folder(downloads.fetch(name), name, test_only)
    if path.suffix.lower() == ".npz":
        return _from_mapping(read_npz(path), str(path))
    if path.suffix.lower() == ".npy":
        return Data(Samples(str(path), read_npy(path)))
    raise InputError(
        f"{path} {'is of an unknown kind' if path.exists() else 'does not exist'}; DATA is an "
        ".npz, .npy or .csv file, a folder of IDX files, or yin-yang, mnist or fashion-mnist."
    )


def _from_mapping(arrays: Mapping[str, Any], name: str) -> Data:
    lowered = {str(key).lower(): value for key, value in arrays.items()}
    splits = {}
    for title, suffixes in _SPLITS.items():
        found = [suffix for suffix in suffixes if f"x{suffix}" in lowered]
        if len(found) > 1 or len(lowered) < len(arrays):
            raise InputError(
                f"{name} has two arrays for one split ({', '.join(arrays)}); keep one."
            )
        for suffix in found:
            y = lowered.get(f"y{suffix}")
            own = f"{name} ({title} split)" if suffix else name
            x = as_array(lowered[f"x{suffix}"])
            splits[title] = Samples(own, x, None if y is None else as_array(y))
    if "test" in splits:
        return Data(splits["test"], splits.get("training"), splits.get("validation"))
    if "training" in splits:
        return Data(splits["training"], None, splits.get("validation"))
    raise InputError(
        f"{name} has the arrays {list(arrays)}; it needs x, and may have y, x_train and y_train."
    )


def _from_table(table: Table, name: str, target: Columns, optional: bool) -> Samples:
    names = table.names or []
    if target is None:
        columns = [index for index, own in enumerate(names) if own == "label"]
        if len(columns) > 1:
            raise InputError(f"{name} has {len(columns)} columns called label; keep one.")
    else:
        wanted = target.split(",") if isinstance(target, str) else np.atleast_1d(target)
        found = [_column(table, name, str(own).strip().lower(), optional) for own in wanted]
        columns = [column for column in found if column is not None]
    if table.names:
        shown = ", ".join(names if len(names) < 12 else [*names[:5], "…", *names[-5:]])
        hint = f"Its columns are {shown}; name the targets with --target, and remove any others."
    else:
        hint = "It has no header; give the target's column number with --target, or add a header."
    y = table.values[:, columns] if columns else None
    return Samples(name, np.delete(table.values, columns, axis=1), y, hint=hint)


def _column(table: Table, name: str, wanted: str, optional: bool) -> int | None:
    names, width = table.names or [], table.values.shape[1]
    if names.count(wanted) == 1:
        return names.index(wanted)
    if wanted.isdecimal() and 1 <= int(wanted) <= width:
        return int(wanted) - 1
    if optional:
        return None
    raise InputError(
        f"{name} has no single column {wanted!r}; --target takes numbers from 1 to {width}"
        + (f", or names such as {', '.join(names[-5:])}." if names else ".")
    )
