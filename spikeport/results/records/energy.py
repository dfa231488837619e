"""What a sample costs on the chip, and on the host alone."""

from pydantic import Field

from spikeport.results.records.base import Record

ITSELF = "the model itself"  # the name of the baseline that a ReLU network has by default


class Energy(Record):
    """Per sample. `joules` and its `parts` are the chip's."""

    joules: float | None = None
    lower_bound_joules: float | None = None
    parts: dict[str, float | None] = Field(default={})
    range_joules: tuple[float, float] | None = None
    whole_chip_joules: float | None = None
    static_watts: float | None = None
    whole_chip_static_watts: float | None = None
    left_out: str | None = None  # a part of the chip that no figure includes
    host: str | None = None
    multiply_add_joules: float | None = None
    host_joules: float | None = None
    system_joules: float | None = None
    system_lower_bound_joules: float | None = None
    # At the user's rate, with whole chips powered between samples.
    at_rate_joules: float | None = None
    at_rate_lower_bound_joules: float | None = None
    at_rate_system_joules: float | None = None
    # Of whole chips that take the data's steps as they come, and are never paused or reset.
    watts: float | None = None
    lower_bound_watts: float | None = None


class OnHost(Record):
    """Both sides at one host's price: that host alone, and the chip together with it."""

    name: str
    real: bool  # a whole processor, not its arithmetic alone
    multiply_add_joules: float
    joules: float
    system_joules: float | None


class Baseline(Record):
    """A ReLU network on the host alone."""

    name: str | None = None
    macs: int | None = None
    joules: float | None = None
    accuracy: float | None = None
    mse: float | None = None
    measured: bool = False  # whether `joules` is the user's own measurement
    break_even_macs: float | None = None
    break_even_joules_per_mac: float | None = None
    break_even_rate: float | None = None  # samples per second, with whole chips powered
    hosts: tuple[OnHost, ...] = ()  # the built-in ones, cheapest first
    accepted: bool = True  # whether `--baseline` can read this model's samples
    verdict: str = ""


class FewerSteps(Record):
    """One trial of what `tune` could save."""

    steps: int
    samples: int
    agreement: float
    energy: Energy


class EarlyStop(Record):
    time_saved: float
    synaptic_events: float
    neuron_updates: float | None
    energy: Energy
