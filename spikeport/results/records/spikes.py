"""How far the spikes moved, and how many events they caused."""

from spikeport.results.records.base import Record


class Errors(Record):
    max: float | None = None
    """The largest size."""
    rms: float | None = None
    """The root mean square."""
    bias: float | None = None
    """The mean, with its sign."""


class Level(Record):
    """Spikes and events are means per sample."""

    level: int
    """The number of the level; the inputs are level 0."""
    name: str | None
    """The name of your own layer."""
    clipped: float | None
    """The activations of a ReLU network that exceeded their calibrated range."""
    analytic_spikes: float | None
    """The spikes of the model itself, in a spike-train network."""
    neurons: int
    """The number of neurons."""
    deviation: Errors
    """How far its spikes moved, in windows. Times past the window count as its end."""
    spikes: float | None = None
    """The spikes of its neurons on the chip."""
    silent: float | None
    """Its neurons that miss the window."""
    repeated: float | None = None
    """Its spikes after a neuron's first."""
    outside_window: float
    """The share of its spikes that the model itself fires outside the window."""
    synaptic_events: float | None = None
    """Its synaptic events."""
    neuron_updates: float | None = None
    """Its neuron updates."""
    messages: float | None = None
    """Its messages between cores."""
    hops: float | None = None
    """The hops of those messages."""
    latency: float | None = None
    """The mean time of its last spike, in windows."""
    energy_lower_bound_joules: float | None = None
    """The known energy of its events. Active updates are shared out by neurons and time."""


class Counts(Record):
    """These are means per sample over the whole run, apart from the peaks."""

    input_spikes: float
    """The spikes that the host sends."""
    spikes: float | None
    """The spikes of the chip's neurons, with relays and repeats, and without the inputs."""
    silent: float
    """The output neurons that miss the window."""
    repeated: float | None
    """The spikes after a neuron's first."""
    synaptic_events: float | None
    """Spikes times the synapses that they reach, self-inhibition among them."""
    neuron_updates: float | None
    """On a clocked chip, neurons times the steps of a run, or of a period if it has no reset."""
    active_updates: float | None
    """Those updates in which the neuron is not at rest."""
    messages: float | None
    """Spikes times the cores that they reach."""
    hops: float | None
    """The hops of those messages across the chip's mesh."""
    overflows: float | None
    """The updates in which a register's range changed a neuron that had yet to fire."""
    uncleared: float | None = None
    """In a stream, the neurons that are not at rest when their level begins a sample."""
    clipped: float | None
    """The activations of a ReLU network that exceeded their calibrated range."""
    peak_core_events: int | None
    """On SpiNNaker, the most synaptic events that one core got in one step."""
    peak_core_packets: int | None
    """On SpiNNaker 1, the most spike packets that one core got in one step."""
    peak_input_spikes: int | None
    """The most that the host sent in one step. Past `host_spikes_per_step`, this is a warning."""
    host_macs: int
    """The multiply-adds of the encoder and the decoder, which run on the host."""


class WindowUse(Record):
    mean: float
    """The mean share of the window that the model's output spikes need."""
    max: float
    """The largest such share."""
    samples_past: int
    """The number of samples that need more than the window."""
    spikes_outside: float
    """The share of all the model's spikes that fall outside it."""
