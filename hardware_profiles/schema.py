"""What a profile may say. The reference prints the string under each key.

Quantities are in seconds, volts, joules and watts. An absent limit is no limit; an absent energy
or time is unknown.
"""

import math
from operator import attrgetter
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from hardware_profiles.accepting import LIMITS, REGISTER, free, unaccepted
from hardware_profiles.units import Joules, Seconds, SecondsOrZero, TimeConstant, Volts, Watts

MAX_STEPS, MAX_LATENCY = 100_000, 16
MAX_EXACT_SPIKES = 65_535  # of a neuron in a step of the ideal chip; more count as an overflow
MIN_TAU_WINDOWS = 0.05
TIME_CONSTANTS = ("tau_mem", "tau_syn")
ADAPTED = "set by the mapper"
# Analog faults are Gaussian, cut off here so that no threshold or weight changes sign.
CUTOFF_SIGMAS, SMALLEST_FACTOR = 4.0, 0.05

Count = Annotated[int, Field(ge=1, le=2**40, strict=True)]
Whole = Annotated[int, Field(ge=0, le=2**40, strict=True)]
Word = Annotated[int, Field(ge=0, lt=2**32, strict=True)]
Steps = Annotated[int, Field(ge=2, le=MAX_STEPS, strict=True)]
Evidence = Literal["silicon", "maker's code", "description", "definition"]
Spread = Annotated[float, Field(ge=0, le=0.2, strict=True)]


class ProfileError(ValueError):
    """A hardware profile is unknown or not valid."""


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Continuous(Section):
    """The neuron follows dv/dt = −v/τ_mem + I and dI/dt = −I/τ_syn; a spike adds its weight to I.
    Time constants outside the chip's range, as from `--tau-ratio`, mean that a network does not
    fit."""

    window: Seconds
    """The real time that the model's window is scaled to."""
    tau_mem: TimeConstant
    """The potential's time constant, at least 0.05 windows; `"inf s"` is no decay."""
    tau_syn: TimeConstant
    """The current's time constant, likewise."""
    tau_mem_min: Seconds | None = None
    """The shortest `tau_mem` that the chip can be set to."""
    tau_mem_max: Seconds | None = None
    """The longest `tau_mem`."""
    tau_syn_min: Seconds | None = None
    """The shortest `tau_syn`."""
    tau_syn_max: Seconds | None = None
    """The longest `tau_syn`."""
    threshold: Volts
    """The highest threshold, above rest."""
    threshold_ratio: float | None = Field(default=None, ge=1, le=1e9)
    """The highest over the lowest threshold that neurons can have at once."""
    refractory_max: Seconds | None = None
    """The longest refractory time, which must cover a run."""
    tick: Seconds | None = None
    """The grid on which the host sends and reads spikes."""
    fastest_rise: Seconds | None = None
    """The time in which the strongest synapse alone lifts the potential to the lowest threshold. A
    stronger weight takes several synapses, each with its own `weights.bits`."""
    input_interval: Seconds | None = None
    """The shortest time between two spikes from the host."""
    delays: bool = Field(default=True, strict=True)
    """Whether synapses have delays."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if min(self.tau_mem, self.tau_syn) < MIN_TAU_WINDOWS * self.window * (1 - 1e-9):
            raise ValueError(f"tau_mem and tau_syn must be at least {MIN_TAU_WINDOWS} windows")
        if self.refractory_max is not None and self.refractory_max < self.window:
            raise ValueError("refractory_max must cover the window, or neurons fire repeatedly")
        if self.tick is not None and self.tick > self.window / 2:
            raise ValueError("tick must be at most half the window")
        for name in TIME_CONSTANTS:
            least, most = self.range_of(name)
            if least > most:
                raise ValueError(f"{name}_min must be at most {name}_max")
        return self

    def range_of(self, name: str) -> tuple[float, float]:
        return getattr(self, f"{name}_min") or 0.0, getattr(self, f"{name}_max") or math.inf

    def past_ranges(self, chip: "Continuous") -> list[str]:
        """The names of the time constants that `chip` cannot be set to."""
        found = ((name, getattr(self, name), *chip.range_of(name)) for name in TIME_CONSTANTS)
        return [
            name
            for name, tau, low, high in found
            if not math.isclose(tau, min(max(tau, low), high))
        ]


class Register(Section):
    """A register is a signed integer."""

    bits: int = Field(ge=4, le=48, strict=True)
    """Its width, with the sign."""
    overflow: Literal["wrap", "saturate"]
    """What a value past the range does."""
    symmetric: bool = False
    """Whether it saturates at minus its largest value, and not one below that."""

    @property
    def least(self) -> int:
        return -self.largest - (not (self.symmetric and self.overflow == "saturate"))

    @property
    def largest(self) -> int:
        return 2 ** (self.bits - 1) - 1


class Decay(Section):
    """In each step, x loses x · numerator / 2^bits."""

    numerator: Whole = 0
    """The share that is lost, times 2^bits."""
    bits: int = Field(default=0, ge=0, le=32, strict=True)
    """The bits of that fraction."""
    rounding: Literal["away-from-zero", "up", "down-at-least-one"] = "away-from-zero"
    """How the loss is rounded."""

    @model_validator(mode="after")
    def _a_fraction(self) -> Self:
        if self.numerator >= 2**self.bits:
            raise ValueError(f"numerator must be below 2^bits, {2**self.bits}")
        return self

    @property
    def fraction(self) -> float:
        return self.numerator / 2**self.bits


class Choices(Section):
    """They are m · 2^e, for each whole m from `least` to `most`, and each e of `exponents`."""

    least: int = Field(ge=-(2**40), strict=True)
    """The least m."""
    most: int = Field(le=2**40, strict=True)
    """The largest m."""
    exponents: tuple[Annotated[int, Field(ge=-32, le=16, strict=True)], ...] = Field(
        default=(0,), min_length=1
    )
    """The values of e."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.least > self.most:
            raise ValueError(f"least must be at most {self.most}")
        return self


_WITH_EACH_SUM = {
    **{"latency": 1, "input_latency": 0, "delay_max": 0, "input_sum": None},
    **{"decay_order": "after-input", "membrane": "sum", "current.overflow": "saturate"},
    "signs_apart": False,
}
_WITH_FLOATS = (  # what the float engine accepts
    LIMITS
    | free("float_bits", "exact", "signs_apart", "bias", "spikes_per_step", "latency")
    | free("input_latency", "bias_is_current", "saturates_each_sum")
    | {"current": REGISTER, "potential": REGISTER}
    | {"fires": (">", ">="), "reset": ("zero", "subtract")}
)


class Stepped(Section):
    """In each step the arriving weights are summed and added to the current, the current is added
    to the potential, and the potential is tested. A spike sent in step t through a delay d arrives
    in step t + `latency` + d. Weights, thresholds and bias are in the registers' units. The keys
    from `current_decays` on say what a level of a spike-train network may set for each of its
    neurons; without them, only the value above is allowed."""

    steps: tuple[Steps, ...] = Field(min_length=1, max_length=16)
    """The steps per window. The mapper tries each number in the list."""
    step: Seconds | None = None
    """The real time of a step, if it is fixed. It overrides the times in `[step_time]`."""
    current: Register
    """The register that holds the current."""
    potential: Register
    """The register that holds the potential."""
    input_sum: Register | None = None
    """The register that sums the weights which arrive in one step."""
    signs_apart: bool = Field(default=False, strict=True)
    """Whether positive and negative weights each have their own input sum and current. These hold
    sizes, which decay and overflow apart, and the potential gets their difference."""
    current_decay: Decay = Decay()
    """What the current loses in each step."""
    potential_decay: Decay = Decay()
    """What the potential loses in each step."""
    input_loss: Decay = Decay()
    """What a step's input loses before it is added to the current."""
    decay_order: Literal["before-input", "after-input"] = "before-input"
    """Whether the current decays before or after a step's input is added."""
    membrane: Literal["sum", "relax"] = "sum"
    """Whether the potential adds the current, or moves towards it by `potential_decay`."""
    bias: int = Field(default=0, ge=0, le=1, strict=True)
    """What is added to the potential in each step."""
    fires: Literal[">", ">="]
    """How the potential is compared with the threshold."""
    reset: Literal["zero", "subtract"] = "zero"
    """Whether a spike sets the potential to zero, or subtracts the threshold."""
    spikes_per_step: int = Field(default=1, ge=1, le=255, strict=True)
    """The most spikes per step of a neuron that subtracts."""
    latency: int = Field(default=1, ge=0, le=MAX_LATENCY, strict=True)
    """The steps from a neuron's spike to its arrival."""
    input_latency: int = Field(default=1, ge=0, le=MAX_LATENCY, strict=True)
    """The steps from the host's spike to its arrival."""
    threshold_min: Count
    """The lowest threshold that can be set."""
    threshold_max: Count
    """The highest threshold that can be set."""
    threshold_unit: Count = 1
    """Thresholds are multiples of this."""
    weight_shifts: tuple[Annotated[int, Field(ge=0, le=24, strict=True)], ...] = Field(
        default=(0,), min_length=1
    )
    """The left shifts that a weight can have."""
    weight_exponent_max: int = Field(default=0, ge=0, le=16, strict=True)
    """The largest further shift of one weight, which a ReLU network's reference synapses use."""
    refractory_max: Whole = 0
    """The longest refractory time, in steps. A level may set any up to this."""
    inhibition_max: Whole = 0
    """The strongest synapse of a neuron onto itself, in weights."""
    delay_max: Whole
    """The longest delay, in steps."""
    readout_neurons: bool = Field(default=False, strict=True)
    """Whether output neurons are a population apart, with no synapse onto themselves."""
    input_spikes_per_step: Count | None = None
    """The most spikes that one input neuron can have in a step."""
    current_decays: Choices | None = None
    """The shares, from 0 to 1, that a current may lose per step; rounded as `current_decay`."""
    potential_decays: Choices | None = None
    """The same for the potential, rounded as `potential_decay`."""
    biases: Choices | None = None
    """The biases that are allowed, which may be negative."""
    spike_caps: Choices | None = None
    """The allowed limits on a neuron's spikes per step. A limit of 0, for a threshold that is never
    reached, is always allowed. A neuron that resets to zero fires at most once per step."""
    resets: tuple[Literal["zero", "subtract"], ...] = ()
    """Further reset rules that are allowed."""
    bias_is_current: bool = Field(default=False, strict=True)
    """Whether a membrane that relaxes moves towards the current plus the bias."""
    input_keeps_charge: bool = Field(default=False, strict=True)
    """Whether a neuron with a current decay of its own scales its inputs by (τ/dt)(1 − exp(−dt/τ)),
    in place of `input_loss`."""
    exp_series: tuple[Word, Word, Word] | None = None
    """The three coefficients of SpiNNaker 1's exponential. With them, the current's decays and
    input factors are those that its set-up code derives from a time constant, in place of
    `current_decays` and `input_keeps_charge`."""
    saturates_each_sum: bool = Field(default=False, strict=True)
    """Whether the current saturates after each weight, in the order of their sources, and the
    change of the potential after each term. That order is known only for a rule like Xylo's,
    without delays. With any other rule a spike-train network is refused, and other networks
    saturate a step's whole sum, as they do under `--stream`."""
    float_bits: Literal[32, 64] | None = None
    """With this, a spike-train network's state, decays, biases and thresholds are floats of so many
    bits, and may be any number within their ranges. Affine and ReLU networks still count in whole
    numbers, which floats hold exactly within the registers' range."""
    exact: bool = Field(default=False, strict=True)
    """Spikeport sets this on `ideal` for a spike-train network. A level may then follow any
    convention, with real weights and a `latency` of 0."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.threshold_min <= self.threshold_max <= self.potential.largest:
            raise ValueError(
                "threshold_min ≤ threshold_max ≤ the potential's largest value "
                f"({self.potential.largest}) must hold"
            )
        if self.threshold_min % self.threshold_unit or self.threshold_max % self.threshold_unit:
            raise ValueError("threshold_min and threshold_max must be multiples of threshold_unit")
        if self.membrane == "relax" and not self.potential_decay.numerator:
            raise ValueError('membrane = "relax" takes its input through a potential_decay above 0')
        if self.reset == "zero" and self.spikes_per_step > 1:
            raise ValueError('spikes_per_step above 1 needs reset = "subtract"')
        limits = {"current_decays": 1, "potential_decays": 1, "spike_caps": 255}
        for key, limit in limits.items():
            if (c := getattr(self, key)) and (
                c.least < 0 or c.most * 2 ** max(c.exponents) > limit
            ):
                raise ValueError(f"{key} must lie between 0 and {limit}")
        if any(min(whole.exponents) < 0 for whole in (self.biases, self.spike_caps) if whole):
            raise ValueError("biases and spike_caps are whole numbers, with exponents from 0")
        decays = (self.current_decay, self.potential_decay, self.input_loss)
        widest = max(self.current.bits, self.potential.bits)
        if max(decay.numerator for decay in decays) >= 2 ** (52 - widest):
            raise ValueError(f"with {widest}-bit state, numerators must be below 2^{52 - widest}")
        return self

    @model_validator(mode="after")
    def _arithmetic(self) -> Self:
        if self.exact != (self.latency == 0) or (self.exact and self.float_bits != 64):
            raise ValueError("latency must be at least 1; only exact, with float_bits = 64, has 0")
        roundings = {self.current_decay.rounding, self.input_loss.rounding}
        if self.exp_series and (roundings != {"up"} or self.current.bits > 32):
            raise ValueError(
                'exp_series needs a current of at most 32 bits, and rounding = "up" in '
                "current_decay and input_loss"
            )
        if self.float_bits and (key := unaccepted(self, _WITH_FLOATS)):
            raise ValueError(f"{key} cannot be set together with float_bits")
        return self

    @property
    def largest_sum(self) -> int:
        """Of a step's input. A sum of one sign counts whole weights, before they are shifted."""
        if self.input_sum is None:
            return 2**47 - 1
        shift = min(self.weight_shifts) * (self.signs_apart and self.input_sum.overflow != "wrap")
        return self.input_sum.largest >> shift << shift

    @property
    def widest(self) -> Register:
        """With `signs_apart`, it holds the distance over which a membrane relaxes."""
        return max(self.current, self.potential, key=attrgetter("bits"))

    @property
    def orders_its_sums(self) -> bool:
        """Whether it saturates after each weight, and is a rule for which we know their order."""
        known = all(attrgetter(key)(self) == needed for key, needed in _WITH_EACH_SUM.items())
        return self.saturates_each_sum and known

    def check_populations(self, chip: str) -> None:
        """Refuse what only programs without populations can run."""
        for key, needed in _WITH_EACH_SUM.items() if self.saturates_each_sum else ():
            if (found := attrgetter(key)(self)) != needed:
                raise ProfileError(
                    f"{chip} has stepped.{key} = {found}, but saturates_each_sum needs {needed}. "
                    "For a spike-train network, set saturates_each_sum = false in the profile."
                )


class Clockless(Section):
    """Each event in turn adds its weight to the potential, which stops at its floor. At the
    threshold or above, the neuron fires once and is reset. A level has one threshold."""

    step: Seconds
    """The time in which the host sends and reads a step's events. Mapping puts `--bin` here."""
    potential_bits: int = Field(ge=4, le=48, strict=True)
    """The bits of the potential, with its sign."""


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


class Energy(Section):
    model: Literal["events", "power"] = "events"
    """`"events"` adds the costs below to the static power; `"power"` is power × time alone."""
    synaptic_event: Joules | None = None
    """The energy of a spike reaching a synapse."""
    neuron_update: Joules | None = None
    """The energy of each neuron in each step."""
    active_update: Joules | None = None
    """More energy for a neuron that is not at rest."""
    spike: Joules | None = None
    """The energy of a neuron firing."""
    message: Joules | None = None
    """The energy of a spike sent to a core."""
    hop_east_west: Joules | None = None
    """The energy of each hop of that message along a row of the mesh."""
    hop_north_south: Joules | None = None
    """The energy of each hop along a column."""
    io_spike: Joules | None = None
    """The energy of a spike from or to the host."""
    power: Watts | None = None
    """The static power."""
    active_core_power: Watts | None = None
    """More static power for each core in use."""
    power_per: Literal["core", "chip"] = "chip"
    """Whether `power` is that of each core or of each chip in use."""
    left_out: str | None = Field(default=None, max_length=200)
    """Words for a part of the chip that no figure includes. Reports name it."""


class StepTime(Section):
    neuron_update: SecondsOrZero
    """The time for each neuron in each step."""
    active_update: SecondsOrZero = 0.0
    """More time for a neuron that is not at rest."""
    spike: SecondsOrZero = 0.0
    """The time for a neuron firing."""
    message_sent: SecondsOrZero = 0.0
    """The time for each core that its spike is sent to."""
    message_received: SecondsOrZero = 0.0
    """The time for a spike reaching a core."""
    synaptic_event: SecondsOrZero
    """The time for each synapse that it reaches there."""
    host_message: SecondsOrZero = 0.0
    """The time for each message from the host, during which all cores wait."""
    barrier: tuple[tuple[Count, Seconds], ...] = Field(min_length=1, max_length=64)
    """The time that ends each step, by the tiles in use. `[[1, "0.6 us"], [4, "1.4 us"]]` is 0.6 µs
    for one to three tiles, and 1.4 µs from four."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        tiles = [count for count, _ in self.barrier]
        if tiles[0] != 1 or tiles != sorted(set(tiles)):
            raise ValueError("barrier must begin at 1 tile, and its numbers of tiles must rise")
        return self


class Reset(Section):
    clears: Literal["everything", "neurons", "potential"] | None = None
    """A reset clears everything; or the neurons, which are held until no spike is in flight; or the
    potential, after which currents must decay. Without this key the reset is unknown."""
    steps: Count = 1
    """The steps that the clearing takes on a clocked chip."""
    time: SecondsOrZero = 0.0
    """The time that it takes in continuous time."""
    periodic: bool = Field(default=False, strict=True)
    """Whether each population can zero itself at a set step of a period, as `--stream` needs."""
    measured_period: Seconds | None = None
    """The least time per sample that was measured with such a reset. Without streaming, a report's
    ranges of energy and speed reach to it."""
    per_core: SecondsOrZero = 0.0
    """The time to clear each core in use, in place of the time of those steps. It needs
    `clears = "everything"`. A file that sets `steps` or another `clears` does not inherit it."""


class Figure(Section):
    """One value as the file wrote it, and where it comes from."""

    value: Any
    """The value, with its unit if it has one."""
    basis: Literal["published", "simulated", "derived", "assumed", "user"] = "user"
    """How it was come by; `"simulated"` means by the maker."""
    source: str | None = None
    """The name of an entry in `[sources]`."""
    note: str | None = None
    """Any remark on it."""


class Profile(Section):
    """A chip: its neuron, its limits, its faults and its energy."""

    name: str = Field(min_length=1, max_length=200)
    """The name that reports show."""
    description: str = ""
    """One sentence about the chip."""
    checked_against: str = "nothing"
    """The simulators or recordings with which the profile was compared, for reports."""
    evidence: Evidence | None = None
    """What stands behind the profile."""
    caveats: tuple[str, ...] = ()
    """Each becomes a warning in every report. A saved deployment or a copied profile also gets the
    caveats that its built-in original has gained since."""
    lifted_by_lava: tuple[str, ...] = ()
    """A caveat that begins with one of these texts is left out where Lava's stock neuron runs."""
    sources: dict[str, str] = {}
    """The publications or files that figures come from, each under a short name."""
    continuous: Continuous | None = None
    """The neuron of a chip in continuous time."""
    stepped: Stepped | None = None
    """The neuron of a clocked chip."""
    clockless: Clockless | None = None
    """The neuron of a chip that takes each event in turn. It needs `[layers]`."""
    layers: Layers | None = None
    """What such a chip's convolution layers hold. This takes the place of `[cores]`."""
    weights: Weights = Weights()
    """The resolution of the weights."""
    importer: Importer | None = None
    """How the maker's software maps a spike-train network to a clocked chip; see `--plain`."""
    noise: Noise = Noise()
    """The faults of the analog circuits of a chip in continuous time."""
    cores: Cores | None = None
    """Limits on what a core, a chip and a system hold."""
    energy: Energy = Energy()
    """The prices from which a sample's energy is estimated."""
    other_energies: dict[str, dict[str, str]] = {}
    """By source, the keys of `[energy]` on which it disagrees. Reports then give a range."""
    step_time: StepTime | None = None
    """For a clocked chip with `[cores]`, whose step takes as long as its busiest core."""
    reset: Reset = Reset()
    """How the chip is cleared between two samples."""
    figures: dict[str, Figure] = Field(default={}, repr=False)
    """Each value as the file wrote it, with its basis and source. Spikeport fills this in."""

    @model_validator(mode="after")
    def _one_neuron(self) -> Self:
        if [self.continuous, self.stepped, self.clockless].count(None) != 2:
            raise ValueError(
                "a profile needs either a [continuous] or a [stepped] table, or else [clockless]"
            )
        if self.stepped and not self.stepped.exact and self.weights.bits is None:
            raise ValueError("a [stepped] chip needs weights.bits")
        if self.importer and not self.stepped:
            raise ValueError("[importer] applies to [stepped] chips only")
        if self.step_time and not self.stepped:
            raise ValueError("[step_time] applies to [stepped] chips only")
        if not self.continuous and self.noise != Noise():
            raise ValueError("[noise] applies to [continuous] chips only")
        decays = self.continuous is not None and self.continuous.tau_syn < math.inf
        if self.reset.clears == "potential" and not decays:
            raise ValueError('reset.clears = "potential" needs a finite continuous.tau_syn')
        jitter = max(self.noise.jitter, self.noise.relay_jitter)
        if self.continuous and jitter > self.continuous.window / 4:
            raise ValueError("noise.jitter and relay_jitter must be at most a quarter window")
        return self

    @model_validator(mode="after")
    def _without_a_clock(self) -> Self:
        if (self.clockless is None) != (self.layers is None) or (self.layers and self.cores):
            raise ValueError("[clockless] and [layers] go together, and take the place of [cores]")
        if self.clockless and (self.weights.bits or 99) > self.clockless.potential_bits - 2:
            raise ValueError("[clockless] needs weights.bits, at least 2 below its potential_bits")
        return self

    @model_validator(mode="after")
    def _other_energies(self) -> Self:
        if unlisted := self.other_energies.keys() - self.sources.keys():
            raise ValueError(f"other_energies.{min(unlisted)} must be listed under [sources]")
        try:
            self.energy_variants()
        except ValidationError as error:
            key = error.errors()[0]["loc"][0]
            raise ValueError(f"other_energies needs keys and units as in [energy]: {key}") from None
        return self

    def energy_variants(self) -> list[Energy]:
        """The figures according to each of the other sources."""
        changes = map(Energy.model_validate, self.other_energies.values())
        return [self.energy.model_copy(update=c.model_dump(exclude_unset=True)) for c in changes]

    def adapted(self, key: str, seconds: float) -> "Profile":
        """With a time that the mapper had to lengthen, such as `stepped.step`."""
        section, name = key.split(".")
        figure = Figure(value=f"{float(seconds)!r} s", note=ADAPTED)
        changed = getattr(self, section).model_copy(update={name: float(seconds)})
        return self.model_copy(update={section: changed, "figures": self.figures | {key: figure}})

    def adapted_like(self, other: "Profile") -> "Profile":
        profile = self
        for key in (key for key, figure in other.figures.items() if figure.note == ADAPTED):
            if key in self.figures:
                profile = profile.adapted(key, attrgetter(key)(other))
        return profile

    def same_chip(self, other: "Profile") -> bool:
        """Whether they differ at most in their wording, which a later version may correct."""
        wording: Any = {"description": True, "checked_against": True}
        wording["figures"] = {"__all__": {"note"}}
        mine = self.adapted_like(other)
        return mine.model_dump(exclude=wording) == other.model_dump(exclude=wording)

    @property
    def tree(self) -> dict[str, Any]:
        """The profile as TOML would hold it, with nothing left to inherit."""
        tree = self.model_dump(include={"name", "description", "checked_against", "sources"})
        optional = {"evidence", "caveats", "lifted_by_lava", "other_energies"}
        tree |= self.model_dump(mode="json", include=optional, exclude_defaults=True)
        for key, figure in self.figures.items():
            section, name = key.split(".", 1)
            tree.setdefault(section, {})[name] = figure.model_dump(exclude_none=True)
        return tree

    def __repr__(self) -> str:
        return f"Profile({self.name!r})"
