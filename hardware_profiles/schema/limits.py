"""The tables that say what a chip can hold, and how exactly."""

from typing import Literal, Self

from pydantic import Field, model_validator

from hardware_profiles.schema.base import Count, Section, Spread, Whole
from hardware_profiles.units import SecondsOrZero


class Layers(Section):
    weights: tuple[Count, ...] = Field(min_length=1, max_length=1000)
    """The size of the memory for weights, with an entry for each layer of the chip."""
    neurons: tuple[Count, ...]
    """The size of the memory for neurons, likewise."""
    channels: Count
    """The most channels of a layer."""
    input_side: Count
    """The largest height or width of its input."""
    output_side: Count
    """The largest height or width of its output."""
    kernel_side: Count
    """The largest height or width of its kernel."""
    padding: Whole
    """The largest padding."""
    strides: tuple[Count, ...] = Field(min_length=1)
    """The strides that are allowed."""
    pools: tuple[Count, ...] = Field(min_length=1)
    """The sizes of pools that are allowed."""
    pooled_input_channels: Whole = 0
    """The most input channels that can be pooled before the first layer."""

    @model_validator(mode="after")
    def _one_each(self) -> Self:
        if len(self.weights) != len(self.neurons):
            raise ValueError("weights and neurons must both have an entry for each layer")
        return self


class Weights(Section):
    bits: int | None = Field(default=None, ge=1, le=24, strict=True)
    """With this, the size of a weight is a whole number from 0 to 2^bits − 1; without it, weights
    are real. On a chip without a clock, a weight can also be −2^bits."""

    @property
    def largest(self) -> int:
        """The largest whole weight, or 0 if weights are real."""
        return 2 ** (self.bits or 0) - 1


class Importer(Section):
    """It keeps the network's reset if the chip has it, and makes up for no difference of the rules.
    The defaults also serve a chip without this table."""

    scale: Literal["level", "neuron"] = "level"
    """The largest weight into each level, or into each neuron, becomes the chip's largest."""
    scale_max: Count | None = None
    """The most that a weight of 1 may become."""
    gains: Literal["weights", "threshold", "ignored"] = "weights"
    """The factors that a neuron applies to its input multiply the weights, divide the threshold, or
    are ignored in a neuron whose current and potential both decay."""
    rounding: Literal["nearest", "truncate"] = "nearest"
    """Whether weights and whole thresholds go to the nearest value, or towards zero."""
    decays: Literal["nearest", "nearest-shift", "truncate"] = "nearest"
    """A decay becomes the nearest that the chip has; or the power of two that is nearest to dt/τ on
    a logarithmic scale; or, as for Lava, the whole part of its share times the largest value."""
    bias: Literal["steady", "dropped"] = "steady"
    """`"steady"` adds to the potential, from the first step, the current at which the bias would
    settle. `"dropped"` leaves the bias out."""


class Noise(Section):
    """Spreads are standard deviations, as shares of the setting."""

    threshold_bias: float = Field(default=0.0, ge=-0.5, le=1, strict=True)
    """The mean error of the thresholds, which the mapper makes up for."""
    threshold_spread: Spread = 0.0
    """The spread of the thresholds, which is fixed for a chip instance."""
    weight_spread: Spread = 0.0
    """The spread of the weights, likewise."""
    tau_spread: Spread = 0.0
    """The spread of the time constants, likewise."""
    gain_spread: float = Field(default=0.0, ge=0, le=0.5, strict=True)
    """The spread of the logarithm of one factor on all of a neuron's input, likewise."""
    trial_threshold_spread: Spread = 0.0
    """A further spread of the thresholds, which is drawn anew for each sample."""
    jitter: SecondsOrZero = 0.0
    """The standard deviation of the time of every spike."""
    relay_jitter: SecondsOrZero = 0.0
    """Further jitter of the spikes of relay neurons."""

    @property
    def random(self) -> bool:
        return any(value for name, value in self if name != "threshold_bias")


class Cores(Section):
    neurons: Count
    """The neuron circuits of a core."""
    hidden_neurons: Count | None = None
    """The most neurons of the system, apart from the chip's own output neurons."""
    per_chip: Count
    """The cores of a chip."""
    chips: Count | None = None
    """The chips of a system."""
    synapses_per_circuit: Count | None = None
    """The synapses of one circuit. A neuron with more inputs joins several circuits."""
    fan_in: Count | None = None
    """The most synapses into a neuron."""
    fan_out: Count | None = None
    """The most synapses out of a neuron."""
    input_axons: Count | None = None
    """The most distinct sources that a core can listen to."""
    output_axons: Count | None = None
    """The most pairs of a neuron and a target core that a core can send to."""
    thresholds: Count | None = None
    """The most distinct thresholds on a core."""
    settings: Count | None = None
    """The most distinct sets of the two decays and the refractory time on a core."""
    shared_decay_offset: bool = Field(default=False, strict=True)
    """Whether a decay that takes the whole value needs a switch for the whole core. Such neurons
    then get cores of their own."""
    memory_bits: Count | None = None
    """A core's memory, which its synapses and neurons fill."""
    synapse_bits: Whole = 0
    """The bits of a synapse."""
    delay_bits: Whole = 0
    """More bits for each synapse of a neuron if one of them has a delay; with `formats`, for all of
    that format on that core. A file that states `synapse_bits` does not inherit this."""
    index_bits: Whole = 0
    """More bits for each sparse synapse."""
    neuron_bits: Whole = 0
    """The bits of a neuron."""
    formats: Count | None = None
    """The synapse formats of a core, each of one sign and one exponent. A source then takes an axon
    for each format on each core that it reaches. `shared_kernels` turns this off."""
    block_synapses: Count | None = None
    """With `formats`, an axon's synapses lie in blocks of so many."""
    header_bits: Whole = 0
    """The bits of each block's header."""
    word_bits: Count = 1
    """Each block is padded to whole words of so many bits."""
    host_spikes_per_step: Count | None = None
    """The input spikes that the chip's software passes on in a step, by default."""
    one_population: bool = Field(default=False, strict=True)
    """Whether a core holds neurons of only one level."""
    events_per_second: Count | None = None
    """The synaptic events that one core can process in real time."""
    packet_buffer: Count | None = None
    """The default size of a core's buffer for incoming spikes. It holds one packet less."""
    packet_buffer_max: Count | None = None
    """The largest size that this buffer can be given."""
    shared_kernels: bool = Field(default=False, strict=True)
    """Whether a core stores a convolution's kernel only once."""
    delay_slots: Count | None = None
    """The most that a core's neurons times the length of its delay buffer can be."""
    inputs: Count | None = None
    """The input channels of the system."""
    outputs: Count | None = None
    """The output channels of the system."""
    per_tile: Count = 1
    """The cores on one tile of the mesh. The host's spikes enter at tile 0."""
    mesh_height: Count | None = None
    """The height of the mesh in tiles, for counting hops."""
