"""Which columns of a table are the features, and which the targets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from .errors import InputError, listed
from .events import NEEDS_SPIKES, names_events, rows_of_events
from .rows import Rows
from .tables import Floats, Table, read_table
from .text_cells import Names

Columns = str | int | Sequence[str | int] | None

_LIKE_EVENTS = (
    "looks like a list of spike events, but its rows were taken as samples. If they are spikes, "
    "name its columns sample, neuron, time and label, and train with --encoder none."
)
_FEWEST_EVENT_SAMPLES = 10


@dataclass(frozen=True)
class Request:
    """What the user and the model ask of a table."""

    target: Columns = None
    optional_target: bool = False  # the targets are not used, and only kept out of the features
    features: int | None = None  # `None` without a model
    columns: Names | None = None  # the features' names in training or calibration
    target_columns: Names | None = None  # the targets' names in training
    spike_inputs: int | None = None  # the neurons whose spike times it holds; 0 for any number

    @property
    def labels(self) -> list[str]:
        """The names, or numbers from 1, of the columns that may hold text labels."""
        if (target := self.target) is None:
            return ["label", *(self.target_columns or ())]
        wanted = target.split(",") if isinstance(target, str) else np.atleast_1d(target)
        return [str(title).strip().lower() for title in wanted]

    @property
    def for_reading(self) -> tuple[bool, list[str], bool, Names]:
        """The options of `read_table`."""
        return self.spike_inputs is not None, self.labels, self.optional_target, self.columns or ()


def read_rows(path: Path, request: Request) -> Rows:
    table = read_table(path, *request.for_reading)
    return rows_of(table, str(path), request)


def rows_of(table: Table, name: str, request: Request) -> Rows:
    """A table has a row for each sample, or for each spike event."""
    read = _of_events if names_events([*(table.names or ()), *table.remarks]) else _of_samples
    rows = read(table, name, request)
    unused = (
        f"The column(s) {listed(table.remarks)} of {name} hold text, and were not used. Name one "
        "with --target if it holds the labels, turn it into numbers if it is a feature, or "
        "remove it."
    )
    return replace(rows, warnings=(*rows.warnings, unused)) if table.remarks else rows


def _of_events(table: Table, name: str, request: Request) -> Rows:
    if not (table.names and names_events(table.names)):
        raise InputError(
            f"{name} looks like a list of spike events, but has text in {listed(table.remarks)}. "
            "Its sample, neuron and time must be plain numbers."
        )
    columns = columns_of(table, name)
    absent = request.optional_target and str(request.target).lower() not in columns
    inputs = spike_inputs_of(request.spike_inputs, name)
    return rows_of_events(columns, name, inputs, None if absent else request.target)


def columns_of(table: Table, name: str) -> dict[str, Any]:
    """By their names, with labels as text again."""
    if not table.names or len(set(table.names)) < len(table.names):
        raise InputError(
            f"{name} needs a header that names each column once, such as sample,neuron,time,label."
        )
    columns = dict(zip(table.names, table.values.T, strict=True))
    for place, words in table.texts.items():
        columns[table.names[place]] = np.array(words)[table.values[:, place].astype(int)]
    return columns


def spike_inputs_of(count: int | None, name: str) -> int:
    if count is None:
        raise InputError(
            f"{name} {NEEDS_SPIKES}. If a chip sent these spikes, give them to "
            "validate with --recorded."
        )
    return count


def _of_samples(table: Table, name: str, request: Request) -> Rows:
    """The columns are taken as in the model's training or calibration, if that had names."""
    header = table.names or [str(number + 1) for number in range(table.values.shape[1])]
    targets = _target_columns(table, name, request)
    # Without names, only a column to spare shows that the targets are there.
    to_spare = request.features and len(header) > request.features
    if request.target_columns and (to_spare or table.names):
        chosen_by_user = request.target is not None
        targets = _as_in_training(targets, header, request.target_columns, chosen_by_user)
    features = [column for column in range(len(header)) if column not in targets]
    warnings: Names = ()
    if table.names and request.columns:
        features, warnings = _features_by_name(header, features, request.columns, name)
    x = table.values.take(features, axis=1)
    y = table.values[:, targets] if targets else None
    if wordy := [header[column] for column in table.texts if [column] != targets]:
        raise InputError(f"{name}: the column {wordy[0]!r} holds text; make it the only --target.")
    if table.empty_row and y is None:
        raise InputError(
            f"{name}: line {table.empty_row} has only empty cells, so it may be a sample without "
            "spikes or an empty row. Write inf in one of its cells, or remove it."
        )
    if _is_laid_out_as_events(x, y):
        warnings += (f"{name} {_LIKE_EVENTS}",)
    columns = tuple(header[column] for column in features)
    named = table.names and all(columns) and len(set(columns)) == len(columns)
    return Rows(
        name,
        x,
        y,
        hint=_hint(table.names),
        columns=columns if named else None,
        target_columns=tuple(header[column] for column in targets) or None,
        class_names=tuple(table.texts[targets[0]]) if table.texts else None,
        warnings=warnings,
    )


def _is_laid_out_as_events(x: Floats, y: Floats | None) -> bool:
    """A sample's number, then a channel's; each sample has a run of rows and a single target."""
    if y is None or not 3 <= x.shape[1] <= 5 or np.isinf(x).any() or (x[:, :2] % 1).any():
        return False
    steps = np.diff(x[:, 0])
    numbered = x[0, 0] in (0, 1) and np.isin(steps, (0, 1)).all()
    in_runs = _FEWEST_EVENT_SAMPLES <= steps.sum() + 1 <= len(x) / 2
    return bool(numbered and in_runs and not np.diff(y, axis=0)[steps == 0].any())


def _target_columns(table: Table, name: str, request: Request) -> list[int]:
    if request.target is None:
        columns = [column for column, title in enumerate(table.names or []) if title == "label"]
        if len(columns) > 1:
            raise InputError(f"{name} has {len(columns)} columns called label; keep one.")
        return columns
    found = [_column(table, name, title, request.optional_target) for title in request.labels]
    return [column for column in found if column is not None]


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


def _as_in_training(
    found: list[int], header: list[str], trained: Names, chosen_by_user: bool
) -> list[int]:
    """The training run's targets in its order, unless they are absent or others were chosen."""
    if any(header.count(title) != 1 for title in trained):
        return found
    remembered = [header.index(title) for title in trained]
    return found if chosen_by_user and set(found) != set(remembered) else remembered


def _features_by_name(
    header: list[str], offered: list[int], known: Names, name: str
) -> tuple[list[int], Names]:
    """The model's columns in its order, and a warning if not all names could be used."""
    places = {header[column]: column for column in offered}
    missing = [title for title in known if title not in places]
    if len(missing) == len(known) == len(offered):
        return offered, (
            f"{name} has the columns {listed(list(places))}, but the model was trained or "
            f"calibrated on {listed(known)}. They were taken in order; rename them to be sure of "
            "the match.",
        )
    if missing:
        raise InputError(
            f"{name} lacks the column(s) {listed(missing)}, on which the model was trained or "
            f"calibrated. Its features are {listed(list(places))}. Add or rename them."
        )
    if len(places) < len(offered):
        twice = next(header[column] for column in offered if places[header[column]] != column)
        raise InputError(f"{name} has two columns called {twice!r}; keep one.")
    features = [places.pop(title) for title in known]
    unused = (
        f"The column(s) {listed(list(places))} of {name} were not used, since the model was not "
        "trained or calibrated on them. Remove them, or name a target with --target."
    )
    return features, (unused,) if places else ()


def _hint(names: list[str] | None) -> str:
    if not names:
        return "It has no header; give the target's column number with --target, or add a header."
    shown = ", ".join(names if len(names) < 12 else [*names[:5], "…", *names[-5:]])
    return f"Its columns are {shown}; name the targets with --target, and remove any others."
