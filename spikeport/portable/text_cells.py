"""The text in a table's rows: class labels, remarks and comments."""

import re
import unicodedata
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from .errors import InputError

Names = tuple[str, ...]
# How pandas, R, databases and the UCI data sets write a missing value. "None" is often a class.
NO_LABEL = ("", "nan", "na", "n/a", "<na>", "null", "?")
NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_QUANTITY = re.compile(rf"[^\w\s#]?\s*{NUMBER.pattern}\s*\D{{0,6}}")
SHEET_ERROR = re.compile(r"#[A-Z¡¿#][^a-z\s]*")  # #DIV/0!, #N/A and their translations
Row = tuple[int, list[str], int]  # a line's number, its cells, and the empty ones after them


def without_remarks(
    path: Path, rows: Iterator[Row], names: list[str], labels: Collection[str], remarks: list[str]
) -> Iterator[Row]:
    """Columns that hold only text, and no labels, move from `names` to `remarks`."""
    line, top, _ = first = next(rows)
    wordy = [k for k, cell in enumerate(top) if may_go(names[k], labels) and is_remark(cell)]
    remarks += [names[k] for k in wordy]
    names[:] = [name for k, name in enumerate(names) if k not in wordy]

    def kept(row: Row) -> Row:
        number, cells, empty = row
        for k, name in zip(wordy, remarks, strict=True):
            if k < len(cells) and NUMBER.fullmatch(cells[k]):
                raise InputError(
                    f"{path}: line {line}, column {name!r} is {top[k][:40]!r}, but line {number} "
                    "has a number there. Mend the one or the other, or remove that column."
                )
        lacking = sum(k >= len(cells) for k in wordy)
        return number, [c for k, c in enumerate(cells) if k not in wordy], max(empty - lacking, 0)

    if not names:
        raise InputError(f"{path} has no column of numbers; give at least one feature.")
    return map(kept, chain([first], rows)) if wordy else chain([first], rows)


def without_labels(rows: Iterator[Row], names: list[str], labels: Collection[str]) -> Iterator[Row]:
    """Every label that is not a number becomes 0."""
    columns = [k for k, title in enumerate(names) if title in labels]
    for number, cells, empty in rows:
        for column in columns:
            if (lacking := column + 1 - len(cells)) <= empty:
                cells, empty = cells + [""] * lacking, empty - max(lacking, 0)
                cells[column] = cells[column] if NUMBER.fullmatch(cells[column]) else "0"
        yield number, cells, empty


def with_coded_labels(
    path: Path,
    rows: Iterator[Row],
    names: list[str] | None,
    labels: Collection[str],
    texts: dict[int, list[str]],
) -> Iterator[Row]:
    """A column of labels whose first cell is text gets a code for each word, listed in `texts`."""
    codes: dict[int, dict[str, int]] | None = None
    named = [k for k, title in enumerate(names or ()) if title in labels]
    for number, cells, empty in rows:
        if codes is None:
            columns = named if names else [k for k in range(len(cells)) if str(k + 1) in labels]
            codes = {k: {} for k in columns if k < len(cells) and _is_word(cells[k])}
        for column in {*named, *codes}:
            if column < len(cells) + empty:
                word = cells[column] if column < len(cells) else ""
                _check_label(path, number, word, column in codes)
        for column, known in codes.items():
            if column < len(cells):
                cells[column] = str(known.setdefault(cells[column], len(known)))
        yield number, cells, empty
    texts |= {column: list(known) for column, known in (codes or {}).items()}


def _check_label(path: Path, line: int, cell: str, among_text: bool) -> None:
    if _is_missing(cell):
        raise InputError(
            f"{path}: line {line} has no label ({cell!r}); fill or remove that line."
            + (" If that is the name of a class, give it another name." if cell.isalpha() else "")
        )
    if "\ufffd" in cell:  # two classes could differ only in the letters that were lost
        raise InputError(f"{path}: line {line} has a label that is not UTF-8; save it as UTF-8.")
    if not among_text and _is_word(cell):
        raise InputError(
            f"{path}: line {line} has the label {cell[:40]!r}, but those above it are numbers. "
            "Mend it or, if the classes have both kinds of name, move that line to the top."
        )


def _is_missing(cell: str) -> bool:
    return cell.lower() in NO_LABEL or bool(SHEET_ERROR.fullmatch(cell))


def _is_word(cell: str) -> bool:
    return not (_is_missing(cell) or NUMBER.fullmatch(cell))


def may_go(name: str, labels: Collection[str]) -> bool:
    """Whether a column can be left out. Labels given by their number must keep their place."""
    return name not in labels and not any(map(str.isdecimal, labels))


def is_remark(cell: str) -> bool:
    """A number with a unit is no remark: its column is a feature that needs mending."""
    infinite = cell.lower().lstrip("+-") in ("inf", "infinity")
    return _is_word(cell) and not (infinite or _QUANTITY.fullmatch(cell))


def is_comment(row: Row, sample: Row, silence: bool) -> bool:
    """A row that starts with # is a sample all the same if it has numbers, and a `sample`'s width.

    A spreadsheet pads a comment with empty cells, so those count only where they mean `silence`.
    """
    (_, cells, empty), (_, usual, spare) = row, sample
    if not cells[0].startswith("#") or SHEET_ERROR.fullmatch(cells[0]):
        return False
    as_wide = len(usual) - empty <= len(cells) <= len(usual) + spare
    filled = silence or 2 * len(cells) > len(usual)
    return not (as_wide and filled and any(map(NUMBER.fullmatch, cells[1:])))


def coded(labels: Any, name: str) -> tuple[Any, Names | None]:
    """Text labels as numbers, with the names that those stand for. Numbers stay numbers."""
    if labels is None or labels.dtype.kind not in "OUS" or labels.size != len(labels):
        return labels, None
    words = [_word(label) for label in labels.ravel().tolist()]
    names, codes = np.unique(words, return_inverse=True)
    if missing := [word for word in names.tolist() if word.lower() in NO_LABEL]:
        raise InputError(
            f"{name} has a missing value ({missing[0]!r}) in row {words.index(missing[0])}. Fill "
            "or remove that row. If it is the name of a class, give that class another name."
        )
    with suppress(ValueError):
        return names.astype(np.float64)[codes], None
    return codes, tuple(names.tolist())


def _word(label: Any) -> str:
    if isinstance(label, bytes):
        return label.decode(errors="backslashreplace").strip()
    return "" if label is None else str(label).strip()


def spelling(name: str) -> str:
    """What two labels have in common if they name the same class."""
    return unicodedata.normalize("NFC", name).casefold()
