"""What the user may choose about a mapping."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from hardware_profiles import Profile, neuron_of
from hardware_profiles.loading import overridden
from hardware_profiles.schema import MAX_STEPS, MIN_TAU_WINDOWS
from mapper.errors import MappingError

SEEDS = (int, 0, 2**63 - 1)


@dataclass(frozen=True)
class Options:
    """`None` leaves a choice to the profile or the calibration data."""

    window: float | None = None
    steps: int | None = None
    weight_bits: int | None = None
    tau_ratio: float | None = None
    plain: bool = False
    seed: int = 0
    stream: bool = False
    cores: int | None = None

    def __post_init__(self) -> None:
        check_ranges(self, window=(float, 1e-100, 1e100), steps=(int, 2, MAX_STEPS), seed=SEEDS)
        check_ranges(self, weight_bits=(int, 1, 24), tau_ratio=(float, MIN_TAU_WINDOWS, math.inf))
        check_ranges(self, cores=(int, 1, math.inf))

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
        if self.cores is not None and profile.cores is None:
            raise MappingError(
                f"--cores is {self.cores}, but {profile.name} has no cores to spread neurons over. "
                "Leave the flag out, or choose a chip such as loihi1."
            )
        neuron = neuron_of(profile)
        if self.tau_ratio is not None and neuron.tau_windows is None:
            raise MappingError(
                f"--tau-ratio applies to continuous time, but {profile.name} decays by its "
                "integer rule. Leave the flag out, or extend the profile in a file."
            )
        changes |= neuron.settings(self.steps, self.tau_ratio)
        return overridden(profile, changes, "the mapping options") if changes else profile


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def check_ranges(options: Any, **ranges: tuple[type, float, float]) -> None:
    """Check those fields of a frozen value that are given, and settle their types."""
    for name, limits in ranges.items():
        if (value := getattr(options, name)) is not None:
            object.__setattr__(options, name, in_range(flag(name), value, *limits))


def in_range(name: str, value: Any, kind: type, low: float, high: float) -> Any:
    """`value` as an int or a float, if it is one from `low` to `high`."""
    if not isinstance(value, Integral if kind is int else Real) or not low <= value <= high:  # type: ignore[operator]
        noun = "a whole number" if kind is int else "a number"
        limit = f"of at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise MappingError(f"{name} is {value}; it must be {noun} {limit}.")
    return kind(value)
