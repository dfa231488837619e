"""Whether a report passes the user's tolerances and our own checks."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from mapper.options import check_ranges, in_range
from snn_models.origin import Task
from spikeport.errors import CrossCheckError, InputError, ToleranceError
from spikeport.results.report import Report


@dataclass(frozen=True)
class Tolerances:
    min_agreement: float | None = None
    max_deviation: float | None = None
    max_output_error: float | None = None

    def __post_init__(self) -> None:
        size = (float, 0, math.inf)
        check_ranges(self, min_agreement=(float, 0, 1), max_deviation=size, max_output_error=size)

    @property
    def given(self) -> dict[str, float]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def tightened(self, margin: float) -> "Tolerances":
        """Each tolerance, stricter by `margin` in its own unit."""
        rooms = {k: 1 - v if k == "min_agreement" else v for k, v in self.given.items()}
        margin = in_range("--margin", margin, float, 0, min(rooms.values(), default=0) + 1e-12)
        least = self.min_agreement and min(round(self.min_agreement + margin, 12), 1)
        limits = (self.max_deviation, self.max_output_error)
        return Tolerances(least, *(limit and max(limit - margin, 0) for limit in limits))

    def miss(self, report: Report) -> float:
        """The error over what is allowed, for the tolerance that fares worst."""
        changed = None if self.min_agreement is None else 1 - self.min_agreement
        pairs = (
            (1 - (report.agreement or 0), changed),
            (report.deviation.max, self.max_deviation),
            (report.output_error.max, self.max_output_error),
        )
        return max((found or 0) / max(limit, 1e-15) for found, limit in pairs if limit is not None)

    def check_task(self, task: Task) -> None:
        if task == "regress" and self.min_agreement is not None:
            raise InputError(
                "--min-agreement needs labels, but this task is regression. "
                "Use --max-output-error, or --task classify."
            )

    def judged(self, report: Report) -> Report:
        return report.model_copy(
            update={"failures": (*_failed_checks(report), *self.broken(report))}
        )

    def broken(self, report: Report) -> Iterator[str]:
        least, agreement = self.min_agreement, report.agreement
        if least is not None and agreement is not None and agreement < least:
            yield f"Agreement is {agreement:.6g}, below --min-agreement {least:g}."
        for name, flag, found, limit in (
            ("deviation", "--max-deviation", report.deviation.max, self.max_deviation),
            ("output error", "--max-output-error", report.output_error.max, self.max_output_error),
        ):
            if limit is not None and found is not None and found > limit:
                yield f"The largest {name} is {found:.6g}, above {flag} {limit:g}."


def _failed_checks(report: Report) -> Iterator[str]:
    check = report.cross_check
    if check.verdict == "disagrees":
        yield (
            f"{check.finding} with the native engine, by {check.max_difference:.3g} windows where "
            f"{check.tolerance:g} is allowed, or in the number of spikes. Do not use these "
            f"figures{'; try --engine brian2' if check.against == 'Brian2' else ''}, "
            "and report the fault."
        )
    if report.expect and not report.expect.matches:
        remedy = "Check that matrices are [out, in], weights effective, and inputs scaled."
        if matching := report.expect.matching:
            remedy = f"They match with: {'; or with: '.join(matching)}"
        elif report.convention:
            remedy = "No other known convention matches. Check --dt, --bin and --readout."
        yield (
            f"Our analytic outputs differ from --expect on {report.expect.samples_differing} "
            f"sample(s), by up to {report.expect.max_difference:.3g}, so the model or data was "
            f"misread. {remedy}"
        )


def raise_failures(report: Report) -> None:
    if report.failures:
        kind = CrossCheckError if report.cross_check.verdict == "disagrees" else ToleranceError
        raise kind(" ".join(report.failures), report)
