"""What a sample costs on the chip, and on the host alone."""

from pydantic import Field

from spikeport.results.records.base import Record

ITSELF = "the model itself"  # the name of the baseline that a ReLU network has by default


class Energy(Record):
    joules: float | None = None
    """The energy of the chip alone, counting the cores in use. It is unknown if any part is."""
    lower_bound_joules: float | None = None
    """The sum of the parts that are known."""
    parts: dict[str, float | None] = Field(default={})
    """The energy of each part, such as `synaptic events`, `static` or `reset`."""
    range_joules: tuple[float, float] | None = None
    """The least and largest total, where sources disagree on prices or on the reset's length."""
    whole_chip_joules: float | None = None
    """The total with the static power of the idle cores too."""
    static_watts: float | None = None
    """The static power of the cores in use."""
    whole_chip_static_watts: float | None = None
    """The static power of whole chips."""
    left_out: str | None = None
    """A part of the chip that none of these figures includes."""
    host: str | None = None
    """The name of the host."""
    multiply_add_joules: float | None = None
    """The energy of one multiply-add on that host."""
    host_joules: float | None = None
    """The energy of the host's share of the work."""
    system_joules: float | None = None
    """The energy of the chip, its reset and the host together."""
    system_lower_bound_joules: float | None = None
    """The known parts of that."""
    at_rate_joules: float | None = None
    """With `--rate`, the energy of whole chips that stay powered between samples."""
    at_rate_lower_bound_joules: float | None = None
    """The known parts of that."""
    at_rate_system_joules: float | None = None
    """The total at that rate, with the host."""
    watts: float | None = None
    """With `--readout steps` or `--carry-over`, the power of whole chips that take a step every
    `timing.signal_step_seconds` without a pause. It is unknown if the chip is too slow for that."""
    lower_bound_watts: float | None = None
    """The known parts of that power, if the chip is fast enough."""


class OnHost(Record):
    name: str
    """The name of the host."""
    real: bool
    """Whether its price is that of a whole processor, and not of its arithmetic alone."""
    multiply_add_joules: float
    """The energy of one multiply-add on it."""
    joules: float
    """The energy of the baseline on this host alone."""
    system_joules: float | None
    """The energy of the chip together with this host."""


class Baseline(Record):
    name: str | None = None
    """The name of the network."""
    macs: int | None = None
    """Its multiply-adds per sample."""
    joules: float | None = None
    """Its energy per sample."""
    accuracy: float | None = None
    """Its accuracy on the scored samples."""
    mse: float | None = None
    """Its mean squared error on them."""
    measured: bool = False
    """Whether `joules` is your own measurement, from `--baseline-energy`."""
    break_even_macs: float | None = None
    """The multiply-adds of a baseline that would cost as much as the chip and its host."""
    break_even_joules_per_mac: float | None = None
    """The price of a host's multiply-add at which both sides cost the same."""
    break_even_rate: float | None = None
    """The samples per second at which both cost the same, with whole chips powered."""
    hosts: tuple[OnHost, ...] = ()
    """Both sides on each of the built-in hosts, the cheapest first."""
    accepted: bool = True
    """Whether a network given as `--baseline` could read this model's samples."""
    verdict: str = ""
    """Both bills and their largest part, in words."""


class FewerSteps(Record):
    steps: int
    """The steps per window that were tried."""
    samples: int
    """The number of samples that were scored."""
    agreement: float
    """The agreement on them."""
    energy: Energy
    """The energy per sample with those steps."""


class EarlyStop(Record):
    time_saved: float
    """The share of the run's time that would be saved."""
    synaptic_events: float
    """The synaptic events that would remain."""
    neuron_updates: float | None
    """The neuron updates that would remain."""
    energy: Energy
    """The energy per sample that would remain."""
