"""How a framework steps through a NIR graph, which the file itself does not say."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from snn_base.values import NetworkError

_GAINS = ("euler", "exponential", "unit")
_SWITCH = (False, True)
CHOICES: dict[str, tuple[Any, ...]] = {
    "fires": (">", ">="),
    "spikes_per_step": (1, None),
    "reset_delay": (*_SWITCH, "no-current"),
    "second_reset": _SWITCH,
    "decay": ("euler", "exponential"),
    "input_decays": _SWITCH,
    "current_gain": _GAINS,
    "potential_gain": _GAINS,
    "li_gain": ("same", *_GAINS),
    "if_gain": ("r", "euler"),
    "tau_unit": ("seconds", "steps"),
    "clamp_decays": _SWITCH,
    "floor": ("none", "if", "all"),
    "start": ("zero", "leak", "reset"),
    "late_recurrent_bias": _SWITCH,
    "forward_delay": _SWITCH,
    "late_spikes": _SWITCH,
}
_FURTHER = {"spikes_per_step": range(2, 256)}  # allowed too, but not all tried as rivals
_XYLO_SPIKES = 31  # Rockpool's networks for Xylo fire at most so often in a step
RESETS = ("zero", "subtract")
_BURSTING = {
    "reset": "subtract",
    "fires": ">=",
    "spikes_per_step": None,
    "decay": "exponential",
    "input_decays": True,
}
# Where each differs from `nir`. One that lacks `dt_s` or `reset` leaves that to its user.
FRAMEWORKS: dict[str, dict[str, Any]] = {
    "nir": {},
    "snntorch": {"dt_s": 1e-4, "reset_delay": True, "second_reset": True, "clamp_decays": True},
    "norse": {"reset": "zero", "late_recurrent_bias": True, "start": "leak"},
    "sinabs": _BURSTING | {"floor": "if"},
    "spyx": {"reset": "subtract", "forward_delay": True, "late_spikes": True},
    "rockpool": _BURSTING,
    "spikingjelly": {"reset": "zero", "fires": ">=", "if_gain": "euler", "start": "reset"},
}


@dataclass(frozen=True, kw_only=True)
class Convention:
    """The defaults are those of `nir`: forward Euler, and one spike a step, reset at once."""

    name: str = "nir"
    dt_s: float
    reset: str  # "zero" sets the potential to the node's `v_reset`
    fires: str = ">"
    spikes_per_step: int | None = 1
    # The reset follows the next step's update; with "no-current", only in LIF and IF nodes.
    reset_delay: bool | str = False
    second_reset: bool = False  # what a subtraction leaves above θ is reset again, or refunded
    decay: str = "euler"
    input_decays: bool = False  # a current decays before the potential first sees it
    current_gain: str = "euler"  # w_in times dt/τ or times 1 − exp(−dt/τ); or just 1
    potential_gain: str = "euler"  # the same, with r
    li_gain: str = "same"  # in place of `potential_gain`, for the nodes that never fire
    if_gain: str = "r"  # the factor on the input of a node without a leak: r, or r times dt
    tau_unit: str = "seconds"
    clamp_decays: bool = False  # a decay outside 0 to 1 is clamped, and not refused
    floor: str = "none"  # the nodes whose potential stops at −θ
    start: str = "zero"  # a sample's first potential: 0, or the node's `v_leak` or `v_reset`
    late_recurrent_bias: bool = False  # the bias of an edge that closes a cycle misses step 0
    forward_delay: bool = False  # a forward edge between two neuron nodes takes a step
    late_spikes: bool = False  # a spike is recorded and read out in the step after it is fired

    def __post_init__(self) -> None:
        for key, allowed in ({"name": tuple(FRAMEWORKS), "reset": RESETS} | CHOICES).items():
            if getattr(self, key) not in (*allowed, *_FURTHER.get(key, ())):
                raise _not_among(key, getattr(self, key), allowed)
        object.__setattr__(self, "dt_s", seconds("--dt", self.dt_s))

    @classmethod
    def of(cls, framework: str, **changes: Any) -> "Convention":
        return cls(name=framework, **FRAMEWORKS.get(framework, {}) | changes)

    @property
    def changes(self) -> dict[str, Any]:
        """The choices in which it differs from its framework."""
        return self._differences(Convention.of(self.name, dt_s=self.dt_s, reset=self.reset))

    @property
    def flags(self) -> str:
        """What selects it on the command line."""
        flags = f"--framework {self.name} --dt {self.dt_s:g} --reset {self.reset}"
        return flags + (f" --convention '{spelled(self.changes)}'" if self.changes else "")

    def others(self) -> list["Convention"]:
        """The same with each single choice changed."""
        choices: dict[str, Any] = {"reset": RESETS} | CHOICES
        choices["spikes_per_step"] += (_XYLO_SPIKES,)
        changed = (replace(self, **{key: one}) for key in choices for one in choices[key])
        return [other for other in changed if other != self]

    def _differences(self, other: "Convention") -> dict[str, Any]:
        return {k: getattr(self, k) for k in CHOICES if getattr(self, k) != getattr(other, k)}

    def __str__(self) -> str:
        reset = "to zero" if self.reset == "zero" else "by subtraction"
        choices = spelled(self._differences(Convention(dt_s=self.dt_s, reset=self.reset)), ", ")
        return f"{self.name}, steps of {self.dt_s:g} s, reset {reset}" + (
            choices and f", {choices}"
        )


def spelled(choices: Mapping[str, Any], separator: str = ",") -> str:
    return separator.join(f"{key}={_word(value)}" for key, value in choices.items())


def parsed(choices: Any) -> dict[str, Any]:
    """From "key=value,key=value" or a dict."""
    if not isinstance(choices, Mapping):
        pairs = [part.partition("=")[::2] for part in str(choices).split(",") if part.strip()]
    else:
        pairs = list(choices.items())
    found = {}
    for given, value in pairs:
        if (key := str(given).strip().lower().replace("-", "_")) not in CHOICES or key in found:
            raise NetworkError(
                f"--convention sets {str(given).strip()!r}; it takes KEY=VALUE,KEY=VALUE, with "
                f"each of these keys at most once: {', '.join(CHOICES)}."
            )
        words = {_word(allowed): allowed for allowed in (*CHOICES[key], *_FURTHER.get(key, ()))}
        if _word(value) not in words:
            raise _not_among(key, value, CHOICES[key])
        found[key] = words[_word(value)]
    return found


def seconds(flag: str, value: Any) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not 0 < number < math.inf:
        raise NetworkError(
            f"{flag} is {value}; it must be a positive number of seconds, such as 1e-4."
        )
    return number


def _word(value: Any) -> str:
    return "any" if value is None else str(value).strip().lower()


def _not_among(key: str, value: Any, allowed: tuple[Any, ...]) -> NetworkError:
    if further := _FURTHER.get(key):
        allowed += (f"{further[0]} to {further[-1]}",)
    label = {"name": "--framework", "reset": "--reset"}.get(key, f"In --convention, {key}")
    return NetworkError(f"{label} is {value!r}; give one of {', '.join(map(_word, allowed))}.")
