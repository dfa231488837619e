"""One model's reports on several profiles."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

from spikeport.results.measurements import Baseline, Record, Task
from spikeport.results.report import Report
from spikeport.results.tables import YES_NO, Column, Table, costs
from spikeport.results.terminal import lines, table
from spikeport.results.wording import Line, percent, quantity

_UNTUNED = (
    "Each chip has its default settings, and tuning can change their order. Add --min-agreement to "
    "compare each at its cheapest."
)


class Row(Record):
    profile: str
    fits: bool
    evidence: str | None = None
    reason: str | None = None
    report: Report | None = None
    chosen: dict[str, int | float] | None = None  # the setting that tuning found
    meets: bool | None = None  # on the scored samples


class Comparison(Record):
    data: str
    samples: int
    task: Task
    host: str
    min_agreement: float | None
    rows: tuple[Row, ...]

    @property
    def warnings(self) -> list[str]:
        """Each distinct warning once, with the profiles that it concerns."""
        concerned: dict[str, list[str]] = {}
        for row in self.rows:
            for warning in row.report.warnings if row.report else ():
                concerned.setdefault(warning, []).append(row.profile)
        return [f"{', '.join(names)}: {warning}" for warning, names in concerned.items()]

    @property
    def baseline(self) -> Baseline | None:
        """The ReLU network on the host alone, if there is one."""
        found = (row.report.baseline for row in self.rows if row.report)
        return next((baseline for baseline in found if baseline.macs), None)

    @property
    def remarks(self) -> list[Line]:
        found = [(row.profile, row.reason) for row in self.rows if row.reason]
        if baseline := self.baseline:
            score = "" if baseline.accuracy is None else f", at {percent(baseline.accuracy)}"
            cost = quantity(baseline.joules, "J")
            found.append(("Host alone", f"{baseline.name} takes {cost} per sample{score}."))
        if self.min_agreement is None and self.task == "classify":
            found.append(("Settings", _UNTUNED))
        return found

    def __str__(self) -> str:
        return "\n\n".join(
            filter(None, [*map(table, comparison_tables(self)), lines(self.remarks)])
        )


def comparison_tables(comparison: Comparison) -> list[Table]:
    """What each chip keeps, and what it costs."""
    fitting = [row for row in comparison.rows if row.report]
    kept = f"{comparison.samples:,} samples of {comparison.data}; deviation in windows"
    return [
        _table(
            kept, [_FITS, *_quality(comparison), *_target(comparison), _EVIDENCE], comparison.rows
        ),
        _table(
            f"Cost per sample, with the host {comparison.host}",
            [*_SIZE, *_of_report(costs(False)), *_SPEED],
            fitting,
        ),
    ]


def comparison_csv(comparison: Comparison) -> str:
    columns = [_FITS, *_quality(comparison), *_SIZE, *_of_report(costs(True)), *_SPEED]
    return _table("", [*columns, *_target(comparison), _EVIDENCE], comparison.rows).to_csv()


class _Figure(NamedTuple):
    column: Column
    path: str  # from the row


def _of_report(columns: list[Column]) -> list[_Figure]:
    return [_Figure(column, f"report.{column.key}") for column in columns]


_FITS = _Figure(Column("fits", "Fits", YES_NO), "fits")
_EVIDENCE = _Figure(Column("evidence", "Evidence", str), "evidence")
_SIZE = _of_report([Column("timing.steps", "Steps")])
_SIZE.append(_Figure(Column("cores", "Cores"), "report.placement.cores"))
_SPEED = _of_report(
    [
        Column("timing.latency_seconds", "Latency", lambda seconds: quantity(seconds, "s")),
        Column("timing.samples_per_second", "Samples/s"),
    ]
)


def _quality(comparison: Comparison) -> list[_Figure]:
    columns = [Column("mse.deployed", "MSE"), Column("output_error.rms", "RMS error")]
    if comparison.task == "classify":
        columns = [Column("accuracy.deployed", "Accuracy", percent)]
        columns.append(Column("agreement", "Agreement", percent))
    columns += [Column("deviation.rms", "RMS dev."), Column("deviation.max", "Max dev.")]
    return _of_report(columns)


def _target(comparison: Comparison) -> list[_Figure]:
    meets = _Figure(Column("meets", f"Keeps {percent(comparison.min_agreement)}", YES_NO), "meets")
    return [meets] * (comparison.min_agreement is not None)


def _table(title: str, figures: list[_Figure], rows: Sequence[Row]) -> Table:
    def cell(row: Row, path: str) -> Any:
        return reduce(lambda value, key: value and getattr(value, key), path.split("."), row)

    cells = [[row.profile, *(cell(row, figure.path) for figure in figures)] for row in rows]
    columns = [Column("profile", "Profile", str), *(figure.column for figure in figures)]
    return Table("compare", title, columns, cells)
