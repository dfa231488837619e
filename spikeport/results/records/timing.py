"""How long a sample takes."""

from spikeport.results.records.base import Record


class CoreTime(Record):
    """What keeps one core busy in a mean step."""

    update_seconds: float
    sending_seconds: float  # its spikes and their messages
    receiving_seconds: float
    synapse_seconds: float
    busiest_share: float  # of the steps, in which all others wait for it

    @property
    def message_seconds(self) -> float:
        return self.sending_seconds + self.receiving_seconds


class StepLoad(Record):
    cores: tuple[CoreTime, ...]
    barrier_seconds: float  # in every step, after the busiest core
    first_sample_seconds: tuple[float, ...]  # [step] with the barrier; one period, in a stream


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
    range_samples_per_second: tuple[float, float] | None = None  # by the reset's length
    by_load: bool = False  # whether a step takes as long as its busiest core
    step_seconds: float | None = None  # the mean, without the host's messages
    host_seconds: float | None = None  # per sample, for those messages
    reset_by_core: bool = False  # whether its time goes by the cores cleared, and not by its steps
    fitted: bool = False  # whether that time and the host's come from a fit to measured runs
    load: StepLoad | None = None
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
