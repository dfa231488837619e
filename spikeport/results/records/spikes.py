"""How far the spikes moved, and how many events they caused."""

from spikeport.results.records.base import Record


class Errors(Record):
    max: float | None = None
    rms: float | None = None
    bias: float | None = None


class Level(Record):
    level: int
    name: str | None
    clipped: float | None
    analytic_spikes: float | None
    neurons: int
    deviation: Errors
    spikes: float | None = None
    silent: float | None
    repeated: float | None = None
    outside_window: float
    synaptic_events: float | None = None
    neuron_updates: float | None = None
    messages: float | None = None
    hops: float | None = None
    latency: float | None = None
    energy_lower_bound_joules: float | None = None


class Counts(Record):
    input_spikes: float
    spikes: float | None
    silent: float
    repeated: float | None
    synaptic_events: float | None
    neuron_updates: float | None
    active_updates: float | None
    messages: float | None
    hops: float | None
    overflows: float | None
    uncleared: float | None = None
    clipped: float | None
    peak_core_events: int | None
    peak_core_packets: int | None
    peak_input_spikes: int | None
    host_macs: int


class WindowUse(Record):
    mean: float
    max: float
    samples_past: int
    spikes_outside: float
