"""What `tune` reports."""

from collections.abc import Iterator
from typing import Any

from pydantic import Field

from mapper.options import flag
from spikeport.results.records.base import Record
from spikeport.results.records.budget import Budget
from spikeport.results.records.energy import Energy
from spikeport.results.records.spikes import Errors
from spikeport.results.report import Report, terminal_lines
from spikeport.results.tables import YES_NO, Column, Table, of_records
from spikeport.results.terminal import Printed, blocks, lines, paragraph, table
from spikeport.results.topics.bill import cost_columns
from spikeport.results.topics.budget import budget_lines, budget_table
from spikeport.results.wording import Line, percent


class Trial(Record):
    """One setting, scored on calibration samples that its mapping did not see."""

    setting: str
    value: float
    stream: bool = False
    meets: bool
    miss: float | None  # the error over what the target allows; `None` if it does not fit
    reason: str | None = None
    agreement: float | None = None
    deviation: Errors = Errors()
    output_error: Errors = Errors()
    energy: Energy = Energy()


class Tuning(Printed, Record):
    profile: str
    target: dict[str, float]
    margin: float
    judged_samples: int
    trials: tuple[Trial, ...]
    chosen: dict[str, bool | int | float] | None
    confirmed: bool | None
    report: Report | None  # of the chosen deployment, on the held-out data
    blocked_by: Budget | None
    rate: float | None = None
    spared_joules: dict[str, float] = Field(default={})  # what the chip may cost, by host
    failures: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    deployment: Any = Field(None, exclude=True, repr=False)

    def chose(self, trial: Trial) -> bool:
        chosen = self.chosen or {}
        streamed = chosen.get("stream", all(each.stream for each in self.trials))
        return trial.meets and (trial.value, trial.stream) == (chosen.get(trial.setting), streamed)

    def text(self, verbose: bool = False) -> str:
        facts = [*_outcome(self), *(budget_lines(self.blocked_by) if self.blocked_by else ())]
        # Where nothing was chosen, the trials are the only figures, and show how near they came.
        tables = tuning_tables(self) if verbose or not self.report else []
        parts = [lines(facts), *map(table, tables)]
        if report := self.report:
            parts = [paragraph(report.verdict), *parts, lines(terminal_lines(report, verbose))]
        return blocks(*parts)


def trials_table(tuning: Tuning, *, for_csv: bool = False) -> Table:
    streams = any(trial.stream for trial in tuning.trials)
    columns = [
        Column("setting", "Setting", flag),
        Column("value", "Value"),
        *([Column("stream", "Streamed", YES_NO)] if streams else []),
        Column("meets", "Meets", YES_NO),
        Column("agreement", "Agreement", percent),
        Column("deviation.max", "Max dev."),
        Column("output_error.max", "Max output error"),
        *cost_columns(for_csv, tuning.rate),
    ]
    title = f"Simulated on {tuning.judged_samples:,} calibration samples that mapping did not see"
    return of_records("tune", title, columns, tuning.trials)


def tuning_tables(tuning: Tuning) -> list[Table]:
    return [trials_table(tuning), *([budget_table(tuning.blocked_by)] if tuning.blocked_by else [])]


def tuning_lines(tuning: Tuning) -> list[Line]:
    return [*_outcome(tuning), *([("Verdict", tuning.report.verdict)] if tuning.report else [])]


def _outcome(tuning: Tuning) -> Iterator[Line]:
    margin = {"margin": tuning.margin} if tuning.margin else {}
    yield "Target", f"{_flags(tuning.target | margin)} on {tuning.profile}"
    yield "Cheapest", "none meets it" if tuning.chosen is None else _flags(tuning.chosen)
    if report := tuning.report:
        outcome = "meets the target" if tuning.confirmed else "misses the target"
        yield "Held out", f"{outcome} on {report.samples:,} samples of {report.data}"


def _flags(values: dict[str, float]) -> str:
    return " ".join(
        flag(name) + ("" if value is True else f" {value:g}") for name, value in values.items()
    )
