"""How a framework steps through a NIR graph, which the file itself does not say."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from snn_base.values import MAX_PARAMETER, NetworkError
from snn_models.spike_trains.level import RESETS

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
_USUAL_FLOORS = (-1.0, 0.0)  # of Sinabs's min_v_mem, whatever the threshold
_XYLO_SPIKES = 31  # Rockpool's networks for Xylo fire at most so often in a step
_SETTABLE = {"reset": (*RESETS, "none")} | CHOICES | {"output": ("spikes", "potential")}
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
    reset: str
    """`zero` sets the potential to the node's `v_reset`, `subtract` takes the threshold off it, and
    `none` leaves it as it is."""
    fires: str = ">"
    """Whether a potential of exactly the threshold fires (`>=`) or not."""
    spikes_per_step: int | None = 1
    """The most spikes of a neuron in one step."""
    reset_delay: bool | str = False
    """The reset comes a step later, as in snnTorch; `no-current` leaves out `CubaLIF` nodes."""
    second_reset: bool = False
    """What a subtraction leaves above the threshold is reset again, or refunded if silent."""
    decay: str = "euler"
    """A step takes dt/τ of a state (`euler`), or 1 − exp(−dt/τ)."""
    input_decays: bool = False
    """A current decays once before the potential first sees it."""
    current_gain: str = "euler"
    """The factor on a current's input: `w_in` times dt/τ, times 1 − exp(−dt/τ), or just 1."""
    potential_gain: str = "euler"
    """The same for the potential's input, with `r` for `w_in`."""
    li_gain: str = "same"
    """What takes the place of `potential_gain` in the nodes that never fire."""
    if_gain: str = "r"
    """The factor on the input of a node without a leak: `r`, or `r` times dt."""
    tau_unit: str = "seconds"
    """The unit of the file's time constants."""
    clamp_decays: bool = False
    """A decay outside 0 to 1 is clamped, and not refused."""
    floor: str | float = "none"
    """The nodes whose potential stops at minus the threshold, or the value at which all stop."""
    start: str = "zero"
    """A sample starts at a potential of 0, at the node's `v_leak`, or at its `v_reset`."""
    late_recurrent_bias: bool = False
    """The bias of an edge that closes a cycle starts in step 1, and not in step 0."""
    forward_delay: bool = False
    """Spikes take a step to reach the next layer."""
    late_spikes: bool = False
    """A spike is recorded and read out in the step after it is fired."""
    output: str = "spikes"
    """What is read of a last node that fires. For its potential, the host runs that node."""
    per_node: tuple[tuple[str, str, Any], ...] = ()  # a node's name, a key, and its value there

    def __post_init__(self) -> None:
        for key, allowed in ({"name": tuple(FRAMEWORKS)} | _SETTABLE).items():
            value = getattr(self, key)
            if value not in (*allowed, *_FURTHER.get(key, ())) and not _is_floor(key, value):
                raise _not_among(key, value, allowed)
        own = {(node, key): value for node, key, value in self.per_node}
        object.__setattr__(self, "per_node", tuple((*place, own[place]) for place in sorted(own)))
        object.__setattr__(self, "dt_s", seconds("--dt", self.dt_s))

    @classmethod
    def of(cls, framework: str, **changes: Any) -> "Convention":
        return cls(name=framework, **FRAMEWORKS.get(framework, {}) | changes)

    def at(self, node: str) -> "Convention":
        """What holds for the node of this name."""
        own = {key: value for name, key, value in self.per_node if name == node}
        return replace(self, **own, per_node=())

    @property
    def step(self) -> float:
        """In the unit of the time constants."""
        return self.dt_s if self.tau_unit == "seconds" else 1.0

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
        choices["floor"] += _USUAL_FLOORS
        changed = (replace(self, **{key: one}) for key in choices for one in choices[key])
        return [other for other in changed if other != self]

    def others_at(self, node: str, last: bool) -> Iterator["Convention"]:
        """The same with one node that fires in another way. No neuron hears a `last` one."""

        def changed(rules: Convention, **own: Any) -> Convention:
            return replace(
                rules, per_node=(*rules.per_node, *((node, *one) for one in own.items()))
            )

        yield from (changed(self, reset=reset) for reset in RESETS if reset != self.at(node).reset)
        if self.at(node).spikes_per_step != 1:
            yield changed(self, spikes_per_step=1)
        if last:
            yield changed(replace(self, spikes_per_step=_XYLO_SPIKES), spikes_per_step=1)
            yield changed(self, output="potential")
            yield changed(self, output="potential", reset="none")

    def _differences(self, other: "Convention") -> dict[str, Any]:
        shared = {k: getattr(self, k) for k in _SETTABLE if getattr(self, k) != getattr(other, k)}
        return shared | {f"{node}.{key}": value for node, key, value in self.per_node}

    def __str__(self) -> str:
        reset = {"zero": "to zero", "subtract": "by subtraction", "none": "never"}[self.reset]
        choices = spelled(self._differences(Convention(dt_s=self.dt_s, reset=self.reset)), ", ")
        return f"{self.name}, steps of {self.dt_s:g} s, reset {reset}" + (
            choices and f", {choices}"
        )


def spelled(choices: Mapping[str, Any], separator: str = ",") -> str:
    return separator.join(f"{key}={_word(value)}" for key, value in choices.items())


def parsed(choices: Any) -> dict[str, Any]:
    """A `Convention`'s fields, from "key=value,node.key=value" or a dict of such keys."""
    if not isinstance(choices, Mapping):
        pairs = [part.partition("=")[::2] for part in str(choices).split(",") if part.strip()]
    else:
        pairs = list(choices.items())
    found: dict[tuple[str, str], Any] = {}
    for given, value in pairs:
        node, _, key = str(given).strip().rpartition(".")
        if (key := key.lower().replace("-", "_")) not in _SETTABLE or (node, key) in found:
            raise NetworkError(
                f"--convention sets {str(given).strip()!r}; it takes KEY=VALUE,NODE.KEY=VALUE, "
                f"with each of these keys at most once: {', '.join(_SETTABLE)}."
            )
        found[node, key] = _value(key, value)
    per_node = tuple((node, key, value) for (node, key), value in found.items() if node)
    return {key: value for (node, key), value in found.items() if not node} | {"per_node": per_node}


def _value(key: str, given: Any) -> Any:
    words = {_word(allowed): allowed for allowed in (*_SETTABLE[key], *_FURTHER.get(key, ()))}
    if (word := _word(given)) in words:
        return words[word]
    with suppress(ValueError):
        if _is_floor(key, float(word)):
            return float(word)
    raise _not_among(key, given, _SETTABLE[key])


def _is_floor(key: str, value: Any) -> bool:
    return key == "floor" and isinstance(value, float) and -MAX_PARAMETER <= value <= 0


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
    if key == "floor":
        allowed += ("a number up to 0",)
    label = {"name": "--framework", "reset": "--reset"}.get(key, f"In --convention, {key}")
    return NetworkError(f"{label} is {value!r}; give one of {', '.join(map(_word, allowed))}.")
