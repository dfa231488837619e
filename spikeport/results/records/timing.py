"""How long a sample takes."""

from spikeport.results.records.base import Record


class Timing(Record):
    steps: int | None
    run_steps: int | None
    run_seconds: float | None
    latency_seconds: float | None
    reset_steps: int | None
    reset_seconds: float | None
    samples_per_second: float | None
    streamed: bool = False
    carried_over: bool = False
    period_steps: int | None = None
    period_seconds: float | None = None
    range_samples_per_second: tuple[float, float] | None = None  # down to a measured slow reset
    rate: float | None = None  # the user's samples per second
    keeps_up: bool | None = None
    signal_step_seconds: float | None = None  # of data that goes on without a pause


class SampleSteps(Record):
    """The lengths that were run."""

    min: int
    mean: float
    max: int

    def __str__(self) -> str:
        spread = f"{self.min:,} to {self.max:,} (on average {self.mean:,.1f})"
        return spread if self.min < self.max else f"{self.max:,}"
