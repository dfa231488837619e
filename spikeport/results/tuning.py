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
    """A setting is scored on calibration samples that its mapping did not see."""

    setting: str
    """The option that was varied."""
    value: float
    """Its value."""
    stream: bool = False
    """Whether the network was streamed."""
    meets: bool
    """Whether it meets the target."""
    miss: float | None
    """The error as a multiple of what the target allows, if the network fits."""
    reason: str | None = None
    """Why the network does not fit with this setting."""
    agreement: float | None = None
    """The share of the model's labels that are kept."""
    deviation: Errors = Errors()
    """How far the output spikes moved, in windows."""
    output_error: Errors = Errors()
    """How far the outputs moved."""
    energy: Energy = Energy()
    """The energy per sample."""


class Tuning(Printed, Record):
    """What `tune` returns. Its attribute `deployment` is the chosen deployment."""

    profile: str
    """The name of the chip's profile."""
    target: dict[str, float]
    """The tolerances that were given."""
    margin: float
    """How much stricter the target was on the calibration data."""
    judged_samples: int
    """The number of calibration samples that judged each setting."""
    trials: tuple[Trial, ...]
    """Every setting that was tried."""
    chosen: dict[str, bool | int | float] | None
    """The cheapest setting that meets the target, if any does."""
    confirmed: bool | None
    """Whether that setting also meets it on the held-out data."""
    report: Report | None
    """The report of the chosen deployment, on the held-out data."""
    blocked_by: Budget | None
    """Where the error comes from, if no setting meets the target."""
    rate: float | None = None
    """Your samples per second, from `--rate`."""
    spared_joules: dict[str, float] = Field(default={})
    """The energy per sample that the chip spares each host, and so the most that it may cost."""
    failures: tuple[str, ...] = ()
    """The tolerances that were broken."""
    warnings: tuple[str, ...] = ()
    """Every reason to doubt the figures."""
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
