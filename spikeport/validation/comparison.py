"""One model's reports on several profiles."""

from spikeport.validation.report import Record, Report, Task


class Row(Record):
    profile: str
    fits: bool
    reason: str | None = None
    report: Report | None = None


class Comparison(Record):
    data: str
    samples: int
    task: Task
    rows: tuple[Row, ...]

    @property
    def warnings(self) -> list[str]:
        """Each distinct warning once, with the profiles that it concerns."""
        concerned: dict[str, list[str]] = {}
        for row in self.rows:
            for warning in row.report.warnings if row.report else ():
                concerned.setdefault(warning, []).append(row.profile)
        return [f"{', '.join(names)}: {warning}" for warning, names in concerned.items()]

    def __str__(self) -> str:
        from spikeport.reports.terminal import comparison

        return comparison(self)
