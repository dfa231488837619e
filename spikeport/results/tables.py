"""Tables, which the terminal, the page, CSV and LaTeX all draw on."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tabulate import LATEX_ESCAPE_RULES, tabulate

from spikeport.portable.text_cells import NUMBER
from spikeport.results.wording import UNKNOWN, number

# It shrinks a table that is wider than the text, and leaves a narrower one as it is.
_FITTED = r"\noindent\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
# After a sign: a call, a link, a string or a range; a cell's address; or arithmetic on a number.
_FORMULA = re.compile(
    r"""=|[-+@].*?([(|!"\[{=&:]|(?<![a-z])[a-z]{1,3}\$?\d|\d\.?\s*[-+*/^<>])""", re.I | re.S
)
YES_NO = ("no", "yes").__getitem__
# They would end a row, or be read as a rule or a colour.
_CONTROLS = dict.fromkeys(range(32), " ")
# The library leaves these alone: a bar would print as a dash, and a [ or * that starts a row
# would be read as part of the line break before it.
_LATEX = str.maketrans(
    LATEX_ESCAPE_RULES
    | {"|": r"\textbar{}", "[": "{[}", "*": "{*}"}
    | {"µ": r"$\mu$", "≥": r"$\geq$", "±": r"$\pm$", UNKNOWN: "--"}
)


@dataclass(frozen=True)
class Column:
    key: str  # its name in CSV
    title: str
    show: Callable[[Any], str] = number
    read: Callable[[Any], Any] | None = None  # a record's value, if `key` is not the path to it

    def of(self, record: Any) -> Any:
        return self.read(record) if self.read else value_at(self.key, record)


def value_at(path: str, record: Any) -> Any:
    """The attribute at a dotted path, or `None` if a record on the way is missing."""
    for name in path.split("."):
        record = None if record is None else getattr(record, name)
    return record


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[Any]]
    note: str = ""  # what a reader of the figures must know, wherever the table is put

    @property
    def titles(self) -> list[str]:
        return [column.title for column in self.columns]

    @property
    def shown(self) -> list[list[str]]:
        pairs = (zip(self.columns, row, strict=True) for row in self.rows)
        return [[UNKNOWN if v is None else column.show(v) for column, v in row] for row in pairs]

    def to_csv(self) -> str:
        """Full precision; unknown is an empty cell."""
        text = io.StringIO()
        writer = csv.writer(text)
        writer.writerow(column.key for column in self.columns)
        writer.writerows([_inert(cell) for cell in row] for row in self.rows)
        return text.getvalue()

    def to_latex(self) -> str:
        rows = [[cell.translate(_LATEX) for cell in row] for row in (self.titles, *self.shown)]
        note = rf"\par\noindent{{\footnotesize {self.note.translate(_LATEX)}\par}}" + "\n"
        table = f"{_FITTED}\n{aligned(rows[1:], 'latex_raw', rows[0])}}}\n"
        return table + note if self.note else table


def aligned(rows: Sequence[Sequence[str]], style: str, titles: Sequence[str] = ()) -> str:
    """The first column to the left, and the others to the right. No cell is read as a number."""
    sides = ["left"] + ["right"] * (len(titles or rows[0]) - 1)
    # A table without rows would lose its columns.
    cells = [[cell.translate(_CONTROLS) for cell in row] for row in rows or [[""] * len(sides)]]
    head = [title.translate(_CONTROLS) for title in titles]
    return tabulate(cells, head, style, colalign=sides, disable_numparse=True)


def _inert(cell: Any) -> Any:
    """An apostrophe stops a spreadsheet from running a formula. Labels such as +ve are none."""
    text = cell.strip() if isinstance(cell, str) else ""
    return "'" + cell if _FORMULA.match(text) and not NUMBER.fullmatch(text) else cell


def of_records(
    name: str, title: str, columns: list[Column], records: Sequence[Any], note: str = ""
) -> Table:
    rows = [[column.of(record) for column in columns] for record in records]
    return Table(name, title, columns, rows, note)
