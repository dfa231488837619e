"""What the mapper, the proof, the error budget and training may ask of a chip's neuron."""

import math
from abc import ABC, abstractmethod
from copy import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hardware_profiles.schema import Profile, ProfileError
from snn_base.values import Floats, Ints, Mask

PULSES_TO_THRESHOLD = 4
_BRIEF = 1e-6  # windows


@dataclass(frozen=True, kw_only=True)
class Envelope:
    """What is known of each neuron's potential on any chip within the tolerances.

    With R(t) = Σ w·max(t − a, 0) the ramp of the deployed weights, and n the time since the first
    arrival, the neuron has fired by t if R(t) ≥ (late + Q(n))·exp(rate·n), and cannot fire before
    R(t) ≥ early. Q is what integer rounding can lose.
    """

    early: Floats
    late: Floats
    rate: float
    loss_square: float = 0.0  # Q(n) = loss_square · n(n + 1)/2 + loss_linear · n
    loss_linear: float = 0.0
    may_overflow: Mask
    repeat_gap: Floats  # the least time from a neuron's first spike to its second


def response(age: Any, rate_mem: float, rate_syn: float) -> Any:
    slow, gap = min(rate_mem, rate_syn), abs(rate_mem - rate_syn)
    return (-np.expm1(-gap * age) / gap if gap else age) * np.exp(-slow * age)


class Headroom(NamedTuple):
    """How high a threshold can lie above the weights. The unit is that of the least weight."""

    shift: int = 0
    threshold: float = math.inf  # the potential at which the neuron fires
    register: float = math.inf  # the threshold that is set for that
    one_sign: float = math.inf  # the most that a neuron may get of each sign, in a whole run


class Neuron(ABC):
    """Times are in *chip time*, and the defaults are those of a neuron without that limit.

    A neuron's weights and threshold can be scaled together. Its *scale* is the whole number that
    a weight of 1 (at threshold 1, with time in windows) becomes.
    """

    profile: Profile
    time_unit: str
    unit_seconds: float | None
    tick: float | None  # the grid on which the host sends and reads spikes
    stamp_error = 0.0  # how far that grid moves a spike
    step = 0.0  # from one update to the next; a crossing is reported half of it late, on average
    transit = input_transit = 0.0  # from a spike to the start of its ramp, without a delay
    delay_max: float
    longest_run = math.inf
    input_interval = 0.0  # the least time between two of the host's spikes
    synapse_max = math.inf  # a larger weight takes several synapses, each with its own bits
    full_gain_scale = 0.0  # that of the highest threshold, when no synapse can be made stronger

    rate_mem: float
    rate_syn: float
    gain = 1.0  # the potential's rise per unit of current and time
    bias_relaxes = False  # whether the potential follows its bias as it does a current
    rounds_up = False  # whether the current's loss is at least 1 per step
    tau_windows: float | None = None  # the shorter time constant, if it can be set
    tau_windows_range: tuple[float, float] = (0.0, math.inf)  # for both at once

    weight_shifts: tuple[int, ...] = (0,)
    weight_exponent_max = 0  # a synapse can be a weight times 2 to this power
    gain_ratio: float | None = None  # between scales that one analog weight gain can serve
    threshold_ratio: float | None  # the largest threshold over the smallest
    threshold_max = math.inf
    refractory_max = math.inf
    inhibition_max = 0
    has_readouts = False  # output neurons of their own, which cannot inhibit themselves
    resets: tuple[str, ...] = ("zero",)  # the rules that a population may choose from
    why_no_ramp: str | None = None  # if it cannot hold a network whose neurons fire once
    floor_depth = math.inf  # how far below 0 the potential saturates, in the `headroom`'s unit

    @property
    def clearing(self) -> str | None:
        """How a level can clear itself between samples: by a periodic "reset", or the "floor"."""
        return (
            None if self.why_not_clearing else "reset" if self.profile.reset.periodic else "floor"
        )

    @property
    def why_not_clearing(self) -> str | None:
        return "it runs in continuous time, where no potential returns to exactly 0"

    @property
    def leaks(self) -> bool:
        return bool(self.rate_mem or self.rate_syn or self.rounds_up)

    def rounding_loss(self, currents: Floats) -> Floats:
        """What rounding takes from each current a step, beyond its decay."""
        return self.rounds_up * np.maximum(1 - currents * self.rate_syn, 0.5)

    def rounded(self, times: Any, rounding: Any = np.rint) -> Any:
        """Times as the chip itself has them."""
        return rounding(times) if self.step else times

    def counted(self, value: Any) -> Any:
        """A count of steps or overflows; `None` on a chip that has no such thing."""
        return value if self.step else None

    def updates(self, count: Any) -> Any:
        """A count of neuron updates; `None` on a chip whose neurons no clock updates."""
        return self.counted(count)

    def response(self, age: Any) -> Any:
        """The potential that a unit of current has become, apart from `gain`."""
        return response(age, self.rate_mem, self.rate_syn)

    def pulse(self, window: float) -> float:
        """The shortest time for which a current can be switched on."""
        return self.tick or _BRIEF * window

    def headroom(self) -> Headroom:
        """A threshold that is `PULSES_TO_THRESHOLD` of the largest changes of current high."""
        return Headroom()

    def settable(self, scales: Floats, window: float) -> tuple[Floats, Ints]:
        """The nearest scales that the thresholds can hold, each with its weight shift."""
        return scales, np.zeros(scales.shape, dtype=np.int64)

    def row_caps(self, shifts: Ints) -> Floats:
        """The largest sum of a neuron's whole weights."""
        return np.full(shifts.shape, np.inf)

    def inhibition(self, shifts: Any) -> Any:
        """The strongest self-synapse, in the current's units."""
        return 0

    def holds(self, values: Floats) -> bool:
        """Whether these can be weights, delays or thresholds."""
        return True

    def nearest(self, setting: str, wanted: Any) -> Floats:
        """The allowed values of a population's `setting`, such as "bias", closest to `wanted`."""
        raise ProfileError(f"{self.profile.name} has no {setting} to set; choose another chip.")

    def input_loss(self, current_decay: Floats) -> Floats:
        """The share of its input that a neuron with this decay loses on arrival."""
        return np.zeros_like(current_decay)

    def longer_windows(self) -> list[Profile]:
        """The same chip with more time per window, where that eases one of its limits."""
        return []

    def with_coarse_weights(self) -> "Neuron":
        """Its bits serve all the synapses of a weight together, so more weights round to 0."""
        coarse = copy(self)
        coarse.full_gain_scale = 0.0
        return coarse

    def shorter_time_constants(self) -> list[Profile]:
        """The same chip with more leak, where that makes a sample cheaper; the cheapest first."""
        return []

    def with_wide_registers(self) -> Profile | None:
        """The same chip without overflows, if it has any."""
        return None

    @abstractmethod
    def reset_time(self, longest_delay: float, largest_rise: float) -> float | None:
        """How long clearing the chip takes, if that is known.

        `largest_rise` is how many thresholds all of a neuron's inputs together add in one run.
        """

    @abstractmethod
    def window(self, steps: int) -> float: ...

    @abstractmethod
    def step_choices(self, steps: int | None) -> tuple[int, ...]:
        """The steps per window to try, given the user's."""

    @abstractmethod
    def settings(self, steps: int | None, tau_windows: float | None) -> dict[str, Any]:
        """The changes to the profile's keys that these options amount to."""

    @abstractmethod
    def relayed(self, delays: Floats, window: float) -> tuple[Floats, Floats, float]:
        """Each delay's class of relay (0 for none), the part that it takes, and its least wait."""

    @abstractmethod
    def chip_units(self, scales: Floats, shift: int, window: float) -> tuple[float, Floats]:
        """What one unit of weight is worth, and the thresholds."""

    @abstractmethod
    def threshold_units(self, threshold: float) -> tuple[float, float]:
        """The same for one `threshold` in units of weight × chip time, within the `headroom`."""

    @abstractmethod
    def instant_weight(self, pulse: float, fan_in: int) -> tuple[float, float]:
        """A weight and a threshold with which one input fires the neuron within a pulse."""

    @abstractmethod
    def envelope(
        self, thresholds: Floats, totals: Floats, inhibition: Floats, run: float, tolerance: float
    ) -> Envelope:
        """`totals` are each neuron's summed weights, which may be off by the share `tolerance`."""

    @abstractmethod
    def leak_only(self, threshold: float, steps: int) -> Profile:
        """A continuous chip that loses about as much as this one does at a typical threshold."""

    @abstractmethod
    def rounding_only(self, steps: int) -> Profile:
        """The chip's weights and thresholds, without leak or noise."""

    @abstractmethod
    def timing_only(self, steps: int, ticks: bool) -> Profile:
        """The chip's steps, latencies and delays, and perhaps its host's ticks; no other fault."""

    @abstractmethod
    def stretched(self, factor: int, steps: int) -> tuple[Profile, int, int]:
        """A window up to `factor` times as long: its profile, its steps, and the factor reached."""
