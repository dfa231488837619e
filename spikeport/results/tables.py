"""Results as tables, which the terminal, the page, CSV and LaTeX all draw on."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from tabulate import LATEX_ESCAPE_RULES, tabulate

from spikeport.portable.text_cells import NUMBER
from spikeport.results.measurements import Budget, Labels, Measurements, Placement
from spikeport.results.wording import (
    UNKNOWN,
    counted,
    energy,
    energy_at_rate,
    number,
    percent,
    quantity,
    system_energy,
)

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
        return f"{_FITTED}\n{aligned(rows[1:], 'latex_raw', rows[0])}}}\n" + note * bool(self.note)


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


def _joules(value: float) -> str:
    return quantity(value, "J")


def of_records(name: str, title: str, columns: list[Column], records: Sequence[Any]) -> Table:
    getters = [attrgetter(column.key) for column in columns]
    rows = [[None if record is None else get(record) for get in getters] for record in records]
    return Table(name, title, columns, rows)


def levels(report: Measurements) -> Table:
    columns = [
        Column("level", "Level"),
        Column("neurons", "Neurons"),
        Column("deviation.max", "Largest"),
        Column("deviation.rms", "RMS"),
        Column("deviation.bias", "Bias"),
        Column("silent", "Silent"),
    ]
    further = [
        Column("repeated", "Repeated"),
        Column("outside_window", "Past window", percent),
        Column("clipped", "Clipped"),
        Column("analytic_spikes", "Model's spikes"),
        Column("spikes", "Chip's spikes"),
    ]
    columns += [column for column in further if column.key in report.words.level_columns]
    if report.levels[0].name:
        columns[1:1] = [Column("name", "Layer", lambda name: name[-32:])]
    return of_records("levels", "Deviation by level, in windows", columns, report.levels)


def _counts(report: Measurements) -> Table:
    columns = [
        Column("level", "Level"),
        Column("spikes", "Spikes"),
        Column("synaptic_events", "Synaptic events"),
        Column("neuron_updates", "Neuron updates"),
        Column("messages", "Messages"),
        Column("hops", "Hops"),
        Column("latency", "Last spike (windows)"),
        Column("energy_lower_bound_joules", "Chip's event energy", _joules),
    ]
    return of_records("counts", "Counts per sample, by level", columns, report.levels)


def _energy(report: Measurements) -> Table:
    columns = [
        Column("part", "Part", str),
        Column("joules", "Whole run", _joules),
        Column("early_stop_joules", "Stopping at the last output spike", _joules),
    ]
    early = report.early_stop.energy.parts if report.early_stop else {}
    rows = [(part, j, early.get(part)) for part, j in report.energy.parts.items()]
    rows.append(("host", report.energy.host_joules, report.energy.host_joules))
    title = f"Energy of chip and host per sample ({UNKNOWN} is unknown)"
    return Table("energy", title, columns, rows)


def cores(placement: Placement) -> Table:
    columns = [Column("core", "Core"), Column("synapses", "Synapses")]
    for key, limit in placement.limits.items():
        columns.append(Column(key, f"{key.replace('_', ' ').capitalize()} (of {limit:,})"))
    rows = [[k, *(use[c.key] for c in columns[1:])] for k, use in enumerate(placement.use)]
    return Table("cores", "Use of each core", columns, rows)


def _traffic(placement: Placement) -> Table:
    columns = [
        Column("source", "From", str),
        Column("target", "To"),
        Column("messages", "Messages"),
    ]
    rows = [
        ("host" if t.source is None else t.source, t.target, t.messages) for t in placement.traffic
    ]
    title = "Messages between cores, per sample"
    if placement.traffic_left_out:
        title += f", without the {placement.traffic_left_out:,} least busy pairs"
    return Table("traffic", title, columns, rows)


def budget(found: Budget) -> Table:
    columns = [
        Column("name", "Effect", str),
        Column("share", "Share", "{:z.1%}".format),
        Column("deviation_rms", "RMS dev."),
        Column("deviation_max", "Max dev."),
        Column("output_error_rms", "RMS output error"),
        Column("labels_changed", "Labels changed", "{:z.2%}".format),
    ]
    title = f"Each effect alone ({UNKNOWN} does not apply)"
    return of_records("budget", title, columns, (*found.effects, found.interaction))


def costs(for_csv: bool, rate: float | None = None) -> list[Column]:
    """A total and a lower bound share a cell only where words can tell them apart."""
    if for_csv:
        keys = ["joules", "lower_bound_joules", "system_joules", "system_lower_bound_joules"]
        keys += ["at_rate_system_joules"] * bool(rate)
        return [Column(f"energy.{key}", key) for key in keys]
    both = [Column("energy", "Chip energy", energy), Column("energy", "With host", system_energy)]
    return both + [Column("energy", f"At {number(rate)}/s", energy_at_rate)] * bool(rate)


def _labels(report: Measurements, labels: Labels) -> list[Table]:
    def name(output: int | None) -> str | None:
        if output is None:
            return None
        return report.class_names[output] if report.class_names else str(output)

    titles = {"label": "True label", "analytic": "Analytic", "deployed": "Deployed"}
    columns = [Column("sample", "Sample", str), *(Column(*pair, str) for pair in titles.items())]
    rows = [[change.sample, *(name(change[key]) for key in titles)] for change in labels.changes]
    title = f"{counted(labels.changed, 'sample')} changed their label"
    over = f", summed over {labels.instances} chip instances" * (labels.instances > 1)
    if over:
        title = f"{counted(labels.changed, 'changed label')}{over}"
        columns.append(Column("chip", "Chip instance"))
        rows = [[*row, change.chip] for row, change in zip(rows, labels.changes, strict=True)]
    title += f"; the first {len(rows):,}" * (len(rows) < labels.changed)
    found = [Table("changed", title, columns, rows)]
    if labels.confusion:
        names = [str(name(output)) for output in range(len(labels.confusion))]
        columns = [Column(labels.confusion_rows, titles[labels.confusion_rows], str)]
        columns += [Column(f"deployed_{each}", each) for each in names]
        rows = [[each, *row] for each, row in zip(names, labels.confusion, strict=True)]
        title = f"Confusion matrix{over}: a column per deployed label"
        found.append(Table("confusion", title, columns, rows))
    return found


def of_report(report: Measurements) -> list[Table]:
    tables = [levels(report), _counts(report), *([budget(report.budget)] if report.budget else [])]
    tables += _labels(report, report.labels) if report.labels else []
    if report.energy.lower_bound_joules is not None:
        tables.append(_energy(report))
    return tables + (
        [cores(report.placement), _traffic(report.placement)] if report.placement else []
    )
