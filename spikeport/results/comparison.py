"""One model's reports on several profiles."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from snn_models.origin import Task
from spikeport.results.records.answers import Spread
from spikeport.results.records.base import Record
from spikeport.results.records.energy import Baseline
from spikeport.results.report import Report
from spikeport.results.tables import YES_NO, Column, Table, of_records, value_at
from spikeport.results.terminal import Printed, blocks, lines, paragraph, table
from spikeport.results.topics.bill import cost_columns
from spikeport.results.verdict import verdict
from spikeport.results.wording import Line, counted, listed, number, percent, quantity

_UNTUNED = (
    "Each chip has its default settings, and tuning can change their order. Add --min-agreement to "
    "compare each at its cheapest."
)


class Row(Record):
    profile: str
    """The name of the chip's profile."""
    fits: bool
    """Whether the network fits this chip."""
    evidence: str | None = None
    """What stands behind the profile."""
    reason: str | None = None
    """Why it does not fit."""
    report: Report | None = None
    """The whole report on this chip."""
    chosen: dict[str, bool | int | float] | None = None
    """With `--min-agreement`, the setting that tuning found."""
    meets: bool | None = None
    """Whether that setting meets the target on the scored samples."""


class Comparison(Printed, Record):
    verdict: str = ""
    """The opening sentences, which are about the chip that does best."""
    data: str
    """The name of the data that was scored."""
    samples: int
    """The number of samples that were scored."""
    task: Task
    """Whether the model classifies or regresses."""
    host: str
    """The name of the host."""
    min_agreement: float | None
    """The agreement that each chip was tuned to."""
    rate: float | None = None
    """Your samples per second, from `--rate`."""
    rows: tuple[Row, ...]
    """An entry for each chip."""

    @property
    def warnings(self) -> list[str]:
        """Each distinct warning once, with the profiles that it concerns."""
        concerned: dict[str, list[str]] = {}
        for row in self.rows:
            for warning in row.report.warnings if row.report else ():
                concerned.setdefault(warning, []).append(row.profile)
        return [f"{', '.join(names)}: {warning}" for warning, names in concerned.items()]

    @property
    def instances(self) -> int:
        """Of each profile whose chips differ."""
        return max((row.report.instances for row in self.rows if row.report), default=1)

    @property
    def baseline(self) -> Baseline | None:
        """The ReLU network on the host alone, if there is one."""
        found = (row.report.baseline for row in self.rows if row.report)
        return next((baseline for baseline in found if baseline.joules), None)

    @property
    def remarks(self) -> list[Line]:
        found = [(row.profile, row.reason) for row in self.rows if row.reason]
        if baseline := self.baseline:
            score = "" if baseline.accuracy is None else f", at {percent(baseline.accuracy)}"
            cost = quantity(baseline.joules, "J")
            found.append(
                ("Host alone", f"{baseline.name or 'The baseline'} takes {cost} per sample{score}.")
            )
        if self.min_agreement is None and self.task == "classify":
            found.append(("Settings", _UNTUNED))
        return found

    @property
    def short_verdict(self) -> str:
        return comparison_verdict(self.rows, short=True)

    def text(self, verbose: bool = False) -> str:
        tables = comparison_tables(self) if verbose else [overview_table(self)]
        opening = paragraph(self.verdict if verbose else self.short_verdict)
        return blocks(opening, *map(table, tables), lines(self.remarks))


def leader(rows: Sequence[Row]) -> tuple[Report | None, str]:
    """The report that the verdict is about, and why. Only complete bills are ranked by cost."""
    reports = [row.report for row in rows if row.report]
    if not reports:
        return None, "The network fits no listed profile, for the reasons below."
    fits = f"The network fits {len(reports)} of {counted(len(rows), 'profile')}"
    if len(reports) == 1:
        return reports[0], f"{fits}, namely {reports[0].profile}"
    bill = "a complete bill" + (" at your rate" if reports[0].timing.rate else "")
    priced = [report for report in reports if _bill(report) is not None]
    if not priced:
        bounded = [report for report in reports if report.energy.lower_bound_joules]
        best = min(bounded or reports, key=_error)
        among = " of those with energy figures" if 0 < len(bounded) < len(reports) else ""
        return best, f"{fits}, none with {bill}, and {best.profile} errs least{among}"
    if len(priced) == 1:
        return priced[0], f"{fits}, and only {priced[0].profile} has {bill}"
    met = [row.report for row in rows if row.meets and row.report and _bill(row.report) is not None]
    close, how = (met, "meet the target") if met else _most_faithful(priced)
    best = min(close, key=lambda report: _bill(report) or 0)
    among = f"of the {len(priced)} with {bill}"
    text = f"{fits}, and {among}, {best.profile} costs least among those that {how}"
    whole = min([best, *close], key=lambda report: report.energy.whole_chip_joules or 0)
    if whole is not best and not best.timing.rate:  # a rate already charges whole chips
        text += f" (with whole chips powered, {whole.profile} does)"
    return best, text


def _most_faithful(reports: list[Report]) -> tuple[list[Report], str]:
    least = min(map(_error, reports))
    most, how = least + 0.01, "keep within a point of the most labels"
    if reports[0].agreement is None:
        most, how = 2 * least, "have at most twice the least error"
    return [report for report in reports if _error(report) <= most], how


def _bill(report: Report) -> float | None:
    energy = report.energy
    return energy.at_rate_system_joules if report.timing.rate else energy.system_joules


def _error(report: Report) -> float:
    return (report.output_error.rms or 0) if report.agreement is None else 1 - report.agreement


def comparison_verdict(rows: Sequence[Row], *, short: bool = False) -> str:
    best, opening = leader(rows)
    targeted = [row.meets for row in rows if row.report is best and row.meets is not None]
    opening += ", though it misses the target" if targeted == [False] else ""
    return verdict(best, opening, short=short) if best else opening


def overview_table(comparison: Comparison) -> Table:
    """One row for each chip, with what it keeps and what it costs together with the host."""
    quality = [_with_spread(each) for each in _quality(comparison) if each.key != "deviation.max"]
    _, with_host, *at_rate = _of_report(cost_columns(False, comparison.rate))
    costs = [replace(with_host, title="Energy with host"), *at_rate]
    rated = " At your rate, whole chips are powered." if at_rate else ""
    return _table(
        f"{counted(comparison.samples, 'sample')} of {comparison.data}; deviation in windows; "
        "energy per sample",
        [_FITS, *quality, *_target(comparison), *costs, _EVIDENCE],
        comparison.rows,
        "All figures are simulated, and no chip was used. Energy is estimated for the cores in use "
        f"at full speed and the host {comparison.host}, from prices, step times and resets that "
        f"are partly assumed.{rated}{_on_instances(comparison)}",
    )


def comparison_tables(comparison: Comparison) -> list[Table]:
    """What each chip keeps, and what it costs."""
    fitting = [row for row in comparison.rows if row.report]
    kept = f"{comparison.samples:,} samples of {comparison.data}; deviation in windows"
    quality = [_with_spread(column) for column in _quality(comparison)]
    return [
        _table(
            kept,
            [_FITS, *quality, *_target(comparison), _EVIDENCE],
            comparison.rows,
            f"All figures are simulated, on {counted(comparison.samples, 'sample')}, and no chip "
            f"was used.{_on_instances(comparison)}",
        ),
        _table(
            f"Cost per sample, with the host {comparison.host}",
            [*_SIZE, *_of_report(cost_columns(False, comparison.rate)), *_SPEED],
            fitting,
            "Energy and time per sample are estimated from simulated events and each profile's "
            "figures. They were not measured.",
        ),
    ]


def _on_instances(comparison: Comparison) -> str:
    if comparison.instances > 1:
        return (
            f" A row with ± covers {comparison.instances} random chip instances, and ± is the "
            "standard deviation between them."
        )
    drawn = [row.profile for row in comparison.rows if row.report and row.report.chips]
    return f" One random chip instance stands for {listed(drawn)}." if drawn else ""


def comparison_csv(comparison: Comparison) -> str:
    energies = _of_report(cost_columns(True, comparison.rate))
    columns = [_FITS, *_quality(comparison), *_SIZE, *energies, *_SPEED]
    columns += [*_target(comparison), _EVIDENCE, *_of_report([Column("instances", "")])]
    spreads = filter(None, (SPREADS.get(column.key) for column in _quality(comparison)))
    keys = [f"chips.{name}.{part}" for name in spreads for part in ("std", "min", "max")]
    columns += _of_report([Column(key, "") for key in keys])
    columns.append(Column("origin", "", read=lambda row: row.report and "simulated"))
    return _table("", columns, comparison.rows).to_csv()


# The figures that have a spread over chip instances, and its name.
SPREADS = {"accuracy.deployed": "accuracy", "agreement": "agreement"}
SPREADS |= {"mse.deployed": "mse", "output_error.rms": "output_error_rms"}


def _with_spread(column: Column) -> Column:
    if column.key not in SPREADS:
        return column

    def text(row: Row) -> str | None:
        mean = column.of(row)
        spread: Spread | None = value_at(f"report.chips.{SPREADS[column.key]}", row)
        if spread is None or spread.std is None:
            return None if mean is None else column.show(mean)
        if column.show is percent:
            return f"{percent(mean).removesuffix(' %')} ± {percent(spread.std)}"
        return f"{number(mean)} ± {number(spread.std)}"

    return replace(column, show=str, read=text)


def _of_report(columns: list[Column]) -> list[Column]:
    return [replace(each, read=partial(value_at, f"report.{each.key}")) for each in columns]


_FITS = Column("fits", "Fits", YES_NO)
_EVIDENCE = Column("evidence", "Evidence", str)
_SIZE = _of_report([Column("timing.steps", "Steps")])
_SIZE.append(Column("cores", "Cores", read=partial(value_at, "report.placement.cores")))
_SPEED = _of_report(
    [
        Column("timing.latency_seconds", "Latency", lambda seconds: quantity(seconds, "s")),
        Column("timing.samples_per_second", "Samples/s"),
    ]
)


def _quality(comparison: Comparison) -> list[Column]:
    columns = [Column("mse.deployed", "MSE"), Column("output_error.rms", "RMS error")]
    if comparison.task == "classify":
        columns = [Column("accuracy.deployed", "Accuracy", percent)]
        columns.append(Column("agreement", "Agreement", percent))
    if any(row.report and row.report.step_error for row in comparison.rows):
        columns.append(Column("step_error.rms", "Step error"))
    columns += [Column("deviation.rms", "RMS dev."), Column("deviation.max", "Max dev.")]
    return _of_report(columns)


def _target(comparison: Comparison) -> list[Column]:
    meets = Column("meets", f"Keeps {percent(comparison.min_agreement)}", YES_NO)
    streamed = Column("streamed", "Streamed", YES_NO, partial(value_at, "report.timing.streamed"))
    streams = any(row.report and row.report.timing.streamed for row in comparison.rows)
    figures = [] if comparison.min_agreement is None else [meets]
    return [*figures, streamed] if streams else figures


def _table(title: str, figures: list[Column], rows: Sequence[Row], note: str = "") -> Table:
    return of_records("compare", title, [Column("profile", "Profile", str), *figures], rows, note)
