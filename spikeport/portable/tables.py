"""Tables of numbers in CSV, as people and spreadsheets save them."""

import csv
import re
from array import array
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, filterfalse, islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .errors import InputError, first_line
from .text_cells import (
    NUMBER,
    SHEET_ERROR,
    Row,
    is_comment,
    with_coded_labels,
    without_labels,
    without_remarks,
)

Floats = NDArray[np.float64]

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
MAX_CSV_BYTES = 1 << 30
_LOOK_AHEAD = 50
_GROUPED = re.compile(r"[-+−]?[1-9]\d{0,2},\d{3}")
_MISSING = ("nan", "na", "n/a", "inf", "-inf", "null", "none", "?")
_SILENT, _INF = ("", "inf", "+inf", "infinity"), "1e999"
_SILENCE_HINT = " Only with --encoder none is that silence."
_COMMENT_HINT = " A full row of numbers is not a comment, so remove it if it is no sample."
_INDEX_NAMES = re.compile(r"|unnamed: ?\d+|index")


@dataclass(frozen=True)
class Table:
    names: list[str] | None  # in lower case; `None` without a header
    values: Floats
    texts: Mapping[int, list[str]] = field(default_factory=dict)  # by column, what its codes mean
    empty_row: int | None = None  # with `silence`, the line of the first among the samples
    remarks: tuple[str, ...] = ()  # the names of columns of text that were left out


def read_table(
    path: Path,
    silence: bool = False,
    labels: Collection[str] = (),
    labels_unused: bool = False,
    features: Collection[str] = (),
) -> Table:
    """Takes commas, semicolons, tabs or spaces, decimal commas, title lines and empty rows.

    With `silence`, an empty cell or inf is read as `inf`. Columns that are named or numbered in
    `labels` may hold text. With `labels_unused`, cells of the named ones may also be empty.
    The names of the `features` tell the header from a row of units.
    """
    with _opened(path) as file:
        empty_rows: list[int] = []
        lines = _filled_lines(file, empty_rows)
        head = list(islice(lines, _LOOK_AHEAD))
        if any("\0" in line for _, line in head):
            raise InputError(f"{path} is not UTF-8 text (UTF-16, perhaps); save it as CSV UTF-8.")
        separator = _separator([line for _, line in head if not line.startswith("#")])
        comment = partial(is_comment, sample=_usual_row(_rows(head, separator)), silence=silence)
        rows = _rows(chain(head, lines), separator)
        names, body = _header(path, rows, silence, comment, {"label", *features})
        body = filterfalse(comment, body)
        texts: dict[int, list[str]] = {}
        remarks: list[str] = []
        body = without_remarks(path, body, names, labels, remarks) if names else body
        body = without_labels(body, names, labels) if labels_unused and names else body
        body = with_coded_labels(path, body, names, labels, texts)
        values, first, last = _numbers(path, body, names, silence)
        inside = (number for number in empty_rows if silence and first < number < last)
        table = _without_index(path, names, values)
        dropped = values.shape[1] - table.values.shape[1]
        texts = {column - dropped: words for column, words in texts.items()}
        return replace(table, texts=texts, empty_row=next(inside, None), remarks=tuple(remarks))


@contextmanager
def _opened(path: Path) -> Iterator[Iterable[str]]:
    if not path.is_file():
        found = "is a folder" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {found}; give the path of a CSV file.")
    if (size := path.stat().st_size) > MAX_CSV_BYTES:
        raise InputError(
            f"{path} holds {size / 2**30:.1f} GiB; the limit is {MAX_CSV_BYTES >> 30} GiB. "
            "Save large data as .npy."
        )
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            yield file
    except InputError:
        raise
    except (OSError, ValueError, LookupError, csv.Error) as error:
        raise InputError(
            f"{path} cannot be read as a CSV file ({first_line(error)}); save or copy it again."
        ) from None


def _filled_lines(file: Iterable[str], empty_rows: list[int]) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(file, 1):
        if line.strip(" \t\n,;"):
            yield number, line.strip(" \n")
        elif line.strip(" \n"):
            empty_rows.append(number)


def _rows(lines: Iterable[tuple[int, str]], separator: str) -> Iterator[Row]:
    rows = ((number, *_cells(line, separator)) for number, line in lines)
    return (row for row in rows if row[1])


def _usual_row(head: Iterable[Row]) -> Row:
    """The row that is most surely a sample: the last with numbers, and without a # if any is."""
    numeric = [row for row in head if any(map(NUMBER.fullmatch, row[1]))]
    plain = [row for row in numeric if not row[1][0].startswith("#")]
    return (plain or numeric or [(0, [], 0)])[-1]


def _cells(line: str, separator: str) -> tuple[list[str], int]:
    if separator == " " and line.startswith("# "):  # a header from numpy.savetxt
        line = "#" + line[1:].lstrip()
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    cells, width = [cell.strip() for cell in cells], len(cells)
    while cells and not cells[-1]:
        cells.pop()
    return cells, width - len(cells)


def _separator(lines: list[str]) -> str:
    """A comma is the separator only where nothing else is, as it may be the decimal mark."""
    numeric = [line for line in lines if re.match(r'[\s",;]*[-+−.]?\d', line)] or lines
    for separator in "\t;":
        if 2 * sum(separator in line for line in numeric) > len(numeric):
            return separator
    spaced = all(re.search(r"\d +[-+−.\d]", line) for line in numeric)
    return " " if spaced else ","


def _header(
    path: Path, rows: Iterator[Row], silence: bool, comment: Callable[[Row], bool], known: set[str]
) -> tuple[list[str] | None, Iterator[Row]]:
    """Skip to the first row of values; a row above it names the columns if it is as wide."""
    above: list[list[str]] = []
    for number, cells, empty in rows:
        headers = [row for row in above if len(cells) <= len(row) <= len(cells) + empty]
        if comment((number, cells, empty)) or not _holds_values(cells, bool(headers), silence):
            above.append([cell.lstrip("# ").lower() for cell in cells])
            continue
        names = None
        if headers:  # there may be a row of units as well
            names = max(reversed(headers), key=lambda row: len(known.intersection(row)))
            # An empty label is a fault to report; other empty columns at the end are left out.
            width = max(len(cells), names.index("label") + 1 if "label" in names else 0)
            width = len(names) if silence else width
            names, cells = names[:width], cells + [""] * (width - len(cells))
        elif above and len(above[-1]) > 1 and len(above[-1][0].split()) == 1:
            raise InputError(
                f"{path}: line {number} has {len(cells)} cells, but the header above it has "
                f"{len(above[-1])}. With decimal commas, separate the cells by semicolons. "
                "If each row starts with its own name or number, as R writes them, remove those."
            )
        return names, chain([(number, cells, empty)], rows)
    raise InputError(f"{path} has no row of numbers; give at least one sample.")


def _holds_values(cells: list[str], below_header: bool, silence: bool) -> bool:
    """A damaged first sample must be reported, and not skipped as a title."""
    values = [cell for cell in cells if NUMBER.fullmatch(cell) or cell.lower() in _MISSING]
    if values:
        values += filter(SHEET_ERROR.fullmatch, cells)
    if not values:
        return False
    cells = [cell for cell in cells if cell] if silence else cells
    if below_header:
        return True
    # pandas numbers unnamed columns, beside an index or a named one.
    counted = len(values) < len(cells) and values == [str(k) for k in range(len(values))]
    return not counted and 2 * len(values) >= len(cells)


def _numbers(
    path: Path, rows: Iterator[Row], names: list[str] | None, silence: bool
) -> tuple[Floats, int, int]:
    """The values, and the lines of their first and last rows."""
    values, width, marks, first, number = array("d"), 0, _DecimalMarks(path), 0, 0
    for number, cells, empty in rows:
        width, first = width or len(cells) + empty * (silence and not names), first or number
        if silence:
            cells = cells + [""] * min(empty, width - len(cells))
            cells = [_INF if cell.lower() in _SILENT else cell for cell in cells]
        if len(cells) != width:
            raise InputError(
                f"{path}: line {number} has {len(cells)} cells, but the first row has {width}. "
                "Fill or remove that line."
            )
        for column, cell in enumerate(cells):
            if not NUMBER.fullmatch(cell):
                name = repr(names[column]) if names else column + 1
                raise InputError(
                    f"{path}: line {number}, column {name} is {cell[:40]!r}; it must be a plain "
                    "finite number. Mend that line, name the column with --target if it holds text "
                    "labels, or remove it if it holds remarks."
                    + (_SILENCE_HINT if cell.lower() in _SILENT else "")
                    + (_COMMENT_HINT if column == 0 and cell.startswith("#") else "")
                )
        marks.see(number, cells)
        values.extend([float(cell.replace(",", ".").replace("−", "-")) for cell in cells])
    marks.check()
    return np.frombuffer(values).reshape(-1, width), first, number


class _DecimalMarks:
    """Refuses a file in which a comma may be a thousands separator."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.example = ""
        self.points = self.surely_decimal = False

    def see(self, number: int, cells: list[str]) -> None:
        text = "".join(cells)
        self.points |= "." in text
        if "," in text and not self.surely_decimal:
            commas = [cell for cell in cells if "," in cell]
            self.example = self.example or f"line {number} has {commas[0]!r}"
            self.surely_decimal = not all(map(_GROUPED.fullmatch, commas))

    def check(self) -> None:
        if self.example and (self.points or not self.surely_decimal):
            raise InputError(
                f"{self.path}: {self.example}, and it is unclear whether commas or points mark "
                "the decimals. Save it with decimal points and no thousands separators."
            )


def _without_index(path: Path, names: list[str] | None, values: Floats) -> Table:
    if names is None:
        width = values.shape[1]
        if width > 1 and len(values) > 1 and np.array_equal(values[0], np.arange(width)):
            raise InputError(
                f"{path} starts with the row 0, 1, …, which may be a header or a sample. "
                "Put a header of names in its place or above it."
            )
        return Table(None, values)
    first = 0
    while first < len(names) - 1 and _INDEX_NAMES.fullmatch(names[first]):
        if np.isinf(values[:, first]).any() or (values[:, first] % 1).any():
            break
        first += 1
    return Table(names[first:], values[:, first:])
