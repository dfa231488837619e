"""The tables that give a chip's neuron: in continuous time, in steps, or without a clock."""

import math
from operator import attrgetter
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from hardware_profiles.accepting import LIMITS, REGISTER, free, unaccepted
from hardware_profiles.schema.base import (
    MAX_LATENCY,
    MIN_TAU_WINDOWS,
    TIME_CONSTANTS,
    Count,
    ProfileError,
    Section,
    Steps,
    Whole,
    Word,
)
from hardware_profiles.units import Seconds, TimeConstant, Volts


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
