"""How long a sample takes."""

from spikeport.results.records.base import Record


class CoreTime(Record):
    update_seconds: float
    """The time for updating its neurons."""
    sending_seconds: float
    """The time for its spikes and their messages."""
    receiving_seconds: float
    """The time for the messages that reach it."""
    synapse_seconds: float
    """The time for its synaptic events."""
    busiest_share: float
    """The share of the steps in which all other cores wait for it."""

    @property
    def message_seconds(self) -> float:
        return self.sending_seconds + self.receiving_seconds


class StepLoad(Record):
    cores: tuple[CoreTime, ...]
    """What keeps each core busy in a mean step."""
    barrier_seconds: float
    """The time at the end of every step in which the cores agree that it is over."""
    first_sample_seconds: tuple[float, ...]
    """The first sample's steps with that barrier: at most 10,000, or one period of a stream."""


class Timing(Record):
    steps: int | None
    """The steps per window."""
    run_steps: int | None
    """The steps of one sample's run, which adds the chip's latency to the window."""
    run_seconds: float | None
    """The time of that run, with the host's messages."""
    latency_seconds: float | None
    """The mean time to the last output spike, with the host's messages."""
    reset_steps: int | None
    """The steps that clear the chip between two samples."""
    reset_seconds: float | None
    """The time of that reset."""
    samples_per_second: float | None
    """The samples per second at full speed."""
    streamed: bool = False
    """Whether samples overlap on the chip, as under `--stream`."""
    carried_over: bool = False
    """Whether the state is kept from one sample to the next."""
    period_steps: int | None = None
    """The steps from one sample's start to the next one's."""
    period_seconds: float | None = None
    """The time of that period, with the host's messages."""
    range_samples_per_second: tuple[float, float] | None = None
    """The least and largest speed, where the length of the reset is uncertain."""
    by_load: bool = False
    """Whether a step takes as long as its busiest core."""
    step_seconds: float | None = None
    """The time of a mean step, without the host's messages."""
    host_seconds: float | None = None
    """What the host's messages add to a sample."""
    reset_by_core: bool = False
    """Whether the reset's time goes by the cores cleared; its steps then only count updates."""
    reset_fitted: bool = False
    """Whether that time comes from a fit to measured runs."""
    host_fitted: bool = False
    """Whether the time of the host's messages does."""
    load: StepLoad | None = None
    """The work of each core."""
    rate: float | None = None
    """Your samples per second, from `--rate`."""
    keeps_up: bool | None = None
    """Whether the chip reaches that rate."""
    signal_step_seconds: float | None = None
    """The time per step of data that goes on without a pause."""


class SampleSteps(Record):
    min: int
    """The steps of the shortest sample."""
    mean: float
    """The mean number of steps."""
    max: int
    """The steps of the longest sample."""

    def __str__(self) -> str:
        spread = f"{self.min:,} to {self.max:,} (on average {self.mean:,.1f})"
        return spread if self.min < self.max else f"{self.max:,}"
