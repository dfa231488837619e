"""What a profile may say. `docs/profiles.md` describes every key.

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
    """dv/dt = −v/τ_mem + I and dI/dt = −I/τ_syn; a spike adds its weight to I."""

    window: Seconds
    tau_mem: TimeConstant
    tau_syn: TimeConstant
    # What the chip can be set to.
    tau_mem_min: Seconds | None = None
    tau_mem_max: Seconds | None = None
    tau_syn_min: Seconds | None = None
    tau_syn_max: Seconds | None = None
    threshold: Volts
    threshold_ratio: float | None = Field(default=None, ge=1, le=1e9)
    refractory_max: Seconds | None = None
    tick: Seconds | None = None
    fastest_rise: Seconds | None = None
    input_interval: Seconds | None = None
    delays: bool = Field(default=True, strict=True)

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
    """A signed integer of `bits` bits, and what happens past its range."""

    bits: int = Field(ge=4, le=48, strict=True)
    overflow: Literal["wrap", "saturate"]
    symmetric: bool = False  # whether it saturates as far below 0 as above, and not one further

    @property
    def least(self) -> int:
        return -self.largest - (not (self.symmetric and self.overflow == "saturate"))

    @property
    def largest(self) -> int:
        return 2 ** (self.bits - 1) - 1


class Decay(Section):
    """Each step, x loses x · numerator / 2^bits, rounded as stated."""

    numerator: Whole = 0
    bits: int = Field(default=0, ge=0, le=32, strict=True)
    rounding: Literal["away-from-zero", "up", "down-at-least-one"] = "away-from-zero"

    @model_validator(mode="after")
    def _a_fraction(self) -> Self:
        if self.numerator >= 2**self.bits:
            raise ValueError(f"numerator must be below 2^bits, {2**self.bits}")
        return self

    @property
    def fraction(self) -> float:
        return self.numerator / 2**self.bits


class Choices(Section):
    """The values m · 2^e, for whole m from `least` to `most`, and each e of `exponents`."""

    least: int = Field(ge=-(2**40), strict=True)
    most: int = Field(le=2**40, strict=True)
    exponents: tuple[Annotated[int, Field(ge=-32, le=16, strict=True)], ...] = Field(
        default=(0,), min_length=1
    )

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
    """A clocked neuron. Weights, thresholds and bias are in the registers' units."""

    steps: tuple[Steps, ...] = Field(min_length=1, max_length=16)
    step: Seconds | None = None
    current: Register
    potential: Register
    input_sum: Register | None = None
    # Whether each sign of weight has its own input sum and current, which hold its size.
    signs_apart: bool = Field(default=False, strict=True)
    current_decay: Decay = Decay()
    potential_decay: Decay = Decay()
    input_loss: Decay = Decay()
    decay_order: Literal["before-input", "after-input"] = "before-input"
    membrane: Literal["sum", "relax"] = "sum"
    bias: int = Field(default=0, ge=0, le=1, strict=True)
    fires: Literal[">", ">="]
    reset: Literal["zero", "subtract"] = "zero"
    spikes_per_step: int = Field(default=1, ge=1, le=255, strict=True)
    latency: int = Field(default=1, ge=0, le=MAX_LATENCY, strict=True)
    input_latency: int = Field(default=1, ge=0, le=MAX_LATENCY, strict=True)
    threshold_min: Count
    threshold_max: Count
    threshold_unit: Count = 1
    weight_shifts: tuple[Annotated[int, Field(ge=0, le=24, strict=True)], ...] = Field(
        default=(0,), min_length=1
    )
    weight_exponent_max: int = Field(default=0, ge=0, le=16, strict=True)
    refractory_max: Whole = 0
    inhibition_max: Whole = 0
    delay_max: Whole
    readout_neurons: bool = Field(default=False, strict=True)
    input_spikes_per_step: Count | None = None
    # What a population may set in place of the values above.
    current_decays: Choices | None = None
    potential_decays: Choices | None = None
    biases: Choices | None = None
    spike_caps: Choices | None = None
    resets: tuple[Literal["zero", "subtract"], ...] = ()
    bias_is_current: bool = Field(default=False, strict=True)
    input_keeps_charge: bool = Field(default=False, strict=True)
    # With it, a population's current decays and scales its input as `TimeConstants` derives.
    exp_series: tuple[Word, Word, Word] | None = None
    # Whether a population's current saturates after each weight, in the order of their sources,
    # and the change of its potential after each term.
    saturates_each_sum: bool = Field(default=False, strict=True)
    # With it, populations have real state, decays, biases and thresholds, of so many bits. Other
    # programs still count in whole numbers, which floats hold exactly within the registers' range.
    float_bits: Literal[32, 64] | None = None
    # The ideal chip of a spike-train network, whose populations may set anything.
    exact: bool = Field(default=False, strict=True)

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
    """Each event in turn adds its weight to the potential, which stops at −θ. At θ or more the
    neuron fires once, and is reset. A level has one θ."""

    step: Seconds
    potential_bits: int = Field(ge=4, le=48, strict=True)


class Layers(Section):
    """What a chip of convolution layers holds. The two memories have an entry for each layer."""

    weights: tuple[Count, ...] = Field(min_length=1, max_length=1000)
    neurons: tuple[Count, ...]
    channels: Count
    input_side: Count
    output_side: Count
    kernel_side: Count
    padding: Whole
    strides: tuple[Count, ...] = Field(min_length=1)
    pools: tuple[Count, ...] = Field(min_length=1)
    pooled_input_channels: Whole = 0

    @model_validator(mode="after")
    def _one_each(self) -> Self:
        if len(self.weights) != len(self.neurons):
            raise ValueError("weights and neurons must both have an entry for each layer")
        return self


class Weights(Section):
    """Weights are whole numbers from 0 to 2^bits − 1, or real if `bits` is absent."""

    bits: int | None = Field(default=None, ge=1, le=24, strict=True)

    @property
    def largest(self) -> int:
        """The largest whole weight, or 0 if weights are real."""
        return 2 ** (self.bits or 0) - 1


class Importer(Section):
    """How the maker's software puts a spike-train network on the chip. `--plain` copies it.

    It keeps the network's reset if the chip has it, and makes up for no difference of the rules.
    """

    # The largest weight into a level, or into a neuron, becomes the chip's largest.
    scale: Literal["level", "neuron"] = "level"
    scale_max: Count | None = None  # but a weight of 1 becomes at most this
    # Whether a neuron's gains multiply its weights before that, divide its threshold, or are lost.
    gains: Literal["weights", "threshold", "ignored"] = "weights"
    rounding: Literal["nearest", "truncate"] = "nearest"  # of weights and whole thresholds
    decays: Literal["nearest", "nearest-shift", "truncate"] = "nearest"  # see `imported_decay`
    # "steady": the potential gets from step 0 the current at which the bias would settle.
    bias: Literal["steady", "dropped"] = "steady"


class Noise(Section):
    """Faults of analog circuits. Spreads are standard deviations, as shares of the setting."""

    threshold_bias: float = Field(default=0.0, ge=-0.5, le=1, strict=True)
    threshold_spread: Spread = 0.0
    weight_spread: Spread = 0.0
    tau_spread: Spread = 0.0
    # Of the logarithm of one factor on all of a neuron's input, a product of many circuits' errors.
    gain_spread: float = Field(default=0.0, ge=0, le=0.5, strict=True)
    trial_threshold_spread: Spread = 0.0
    jitter: SecondsOrZero = 0.0
    relay_jitter: SecondsOrZero = 0.0

    @property
    def random(self) -> bool:
        return any(value for name, value in self if name != "threshold_bias")


class Cores(Section):
    """Limits on what a core, a chip and a system hold."""

    neurons: Count
    hidden_neurons: Count | None = None  # in the system, apart from the chip's own output neurons
    per_chip: Count
    chips: Count | None = None
    synapses_per_circuit: Count | None = None
    fan_in: Count | None = None
    fan_out: Count | None = None
    input_axons: Count | None = None
    output_axons: Count | None = None
    thresholds: Count | None = None
    settings: Count | None = None
    shared_decay_offset: bool = Field(default=False, strict=True)
    memory_bits: Count | None = None
    synapse_bits: Whole = 0
    delay_bits: Whole = 0  # more for each synapse, only where there are delays
    index_bits: Whole = 0
    neuron_bits: Whole = 0
    # With `formats`, synapses are stored by axon, in blocks that are padded to whole words.
    formats: Count | None = None
    block_synapses: Count | None = None
    header_bits: Whole = 0
    word_bits: Count = 1
    host_spikes_per_step: Count | None = None
    one_population: bool = Field(default=False, strict=True)
    events_per_second: Count | None = None
    packet_buffer: Count | None = None
    packet_buffer_max: Count | None = None
    shared_kernels: bool = Field(default=False, strict=True)
    delay_slots: Count | None = None
    inputs: Count | None = None
    outputs: Count | None = None
    per_tile: Count = 1
    mesh_height: Count | None = None


class Energy(Section):
    """`events` adds the costs of events to static power; `power` is power × time alone."""

    model: Literal["events", "power"] = "events"
    synaptic_event: Joules | None = None
    neuron_update: Joules | None = None
    active_update: Joules | None = None
    spike: Joules | None = None
    message: Joules | None = None
    hop_east_west: Joules | None = None
    hop_north_south: Joules | None = None
    io_spike: Joules | None = None
    power: Watts | None = None
    active_core_power: Watts | None = None
    power_per: Literal["core", "chip"] = "chip"
    left_out: str | None = Field(default=None, max_length=200)  # a part that reports name as such


class StepTime(Section):
    """What each thing that a core does takes, on a chip whose step waits for its busiest core."""

    neuron_update: SecondsOrZero
    active_update: SecondsOrZero = 0.0
    spike: SecondsOrZero = 0.0
    message_sent: SecondsOrZero = 0.0
    message_received: SecondsOrZero = 0.0
    synaptic_event: SecondsOrZero
    host_message: SecondsOrZero = 0.0  # the cores wait while the host sends these one by one
    # Pairs of a number of tiles and the time that the cores then need to agree that a step is over.
    barrier: tuple[tuple[Count, Seconds], ...] = Field(min_length=1, max_length=64)

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        tiles = [count for count, _ in self.barrier]
        if tiles[0] != 1 or tiles != sorted(set(tiles)):
            raise ValueError("barrier must begin at 1 tile, and its numbers of tiles must rise")
        return self


class Reset(Section):
    """How the chip is cleared between two samples. Without `clears`, that is unknown."""

    clears: Literal["everything", "neurons", "potential"] | None = None
    steps: Count = 1
    time: SecondsOrZero = 0.0
    # Whether each population can zero itself at a set step of a period.
    periodic: bool = Field(default=False, strict=True)
    # The least time per sample that was measured with such a reset. Ranges reach to it.
    measured_period: Seconds | None = None
    per_core: SecondsOrZero = 0.0  # where a processor clears one core after another


class Figure(Section):
    """One value as the file wrote it, and where it comes from."""

    value: Any
    basis: Literal["published", "simulated", "derived", "assumed", "user"] = "user"
    source: str | None = None
    note: str | None = None


class Profile(Section):
    """A chip: its neuron, its limits, its faults and its energy."""

    name: str = Field(min_length=1, max_length=200)
    description: str = ""
    checked_against: str = "nothing"
    evidence: Evidence | None = None
    caveats: tuple[str, ...] = ()
    # How those caveats begin that are untrue of a program which Lava's stock neuron runs.
    lifted_by_lava: tuple[str, ...] = ()
    sources: dict[str, str] = {}
    continuous: Continuous | None = None
    stepped: Stepped | None = None
    clockless: Clockless | None = None
    layers: Layers | None = None
    weights: Weights = Weights()
    importer: Importer | None = None
    noise: Noise = Noise()
    cores: Cores | None = None
    energy: Energy = Energy()
    other_energies: dict[str, dict[str, str]] = {}  # by source, where it differs from `energy`
    step_time: StepTime | None = None
    reset: Reset = Reset()
    figures: dict[str, Figure] = Field(default={}, repr=False)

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
