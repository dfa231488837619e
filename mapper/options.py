"""What the user may choose about a mapping."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

from hardware_profiles import Profile, overridden
from hardware_profiles.schema import MAX_STEPS, MIN_TAU_WINDOWS
from mapper.errors import MappingError


@dataclass(frozen=True, kw_only=True)
class Options:
    """`None` leaves a choice to the profile or the calibration data."""

    window: float | None = None
    steps: int | None = None
    weight_bits: int | None = None
    tau_ratio: float | None = None
    plain: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        self._check("window", float, 1e-100, 1e100)
        self._check("steps", int, 2, MAX_STEPS)
        self._check("weight_bits", int, 1, 24)
        self._check("tau_ratio", float, MIN_TAU_WINDOWS, math.inf)
        self._check("seed", int, 0, 2**63 - 1)

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> "Options":
        """From a command's arguments, which include others."""
        return cls(**{own.name: arguments[own.name] for own in fields(cls)})

    def _check(self, name: str, kind: type, low: float, high: float) -> None:
        if (value := getattr(self, name)) is not None:
            flag = "--" + name.replace("_", "-")
            object.__setattr__(self, name, in_range(flag, value, kind, low, high))

    def applied_to(self, profile: Profile) -> Profile:
        """The profile with the user's weight bits, time constants and steps."""
        changes: dict[str, Any] = {}
        if self.weight_bits is not None:
            if profile.weights.bits is not None and self.weight_bits > profile.weights.bits:
                raise MappingError(
                    f"--weight-bits is {self.weight_bits}, but {profile.name} has "
                    f"{profile.weights.bits}. Ask for fewer, or extend the profile in a file."
                )
            changes["weights.bits"] = self.weight_bits
        if self.tau_ratio is not None:
            if profile.continuous is None:
                raise MappingError(
                    f"--tau-ratio applies to continuous time, but {profile.name} decays by its "
                    "integer rule. Leave the flag out, or extend the profile in a file."
                )
            tau = f"{self.tau_ratio * profile.continuous.window!r} s"
            changes |= {"continuous.tau_mem": tau, "continuous.tau_syn": tau}
        if self.steps is not None and profile.stepped:
            changes["stepped.steps"] = [self.steps]
        return overridden(profile, changes, "the mapping options") if changes else profile


def in_range(name: str, value: Any, kind: type, low: float, high: float) -> Any:
    """`value` as an int or a float, if it is one from `low` to `high`."""
    if not isinstance(value, Integral if kind is int else Real) or not low <= value <= high:  # type: ignore[operator]
        noun = "a whole number" if kind is int else "a number"
        limit = f"of at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise MappingError(f"{name} is {value}; it must be {noun} {limit}.")
    return kind(value)
