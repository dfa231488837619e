"""What `tune` reports."""

from typing import Any

from pydantic import Field

from spikeport.validation.report import Budget, Energy, Errors, Record, Report


class Trial(Record):
    """One setting, scored on calibration samples that its mapping did not see."""

    setting: str
    value: float
    meets: bool
    miss: float | None  # the error over what the target allows; `None` if it does not fit
    reason: str | None = None
    agreement: float | None = None
    deviation: Errors = Errors(max=None, rms=None, bias=None)
    output_error: Errors = Errors(max=None, rms=None, bias=None)
    energy: Energy = Energy(joules=None, lower_bound_joules=None, parts={})


class Tuning(Record):
    profile: str
    target: dict[str, float]
    judged_samples: int
    trials: tuple[Trial, ...]
    chosen: dict[str, int | float] | None
    confirmed: bool | None
    report: Report | None  # of the chosen deployment, on the held-out data
    blocked_by: Budget | None
    failures: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    deployment: Any = Field(None, exclude=True, repr=False)

    def __str__(self) -> str:
        from spikeport.reports.terminal import tuning

        return tuning(self)
