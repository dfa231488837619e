"""What a level of neurons sets for itself on a clocked chip, in place of its profile's values."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hardware_profiles import Neuron, ProfileError
from snn_base.values import Value, frozen_floats

NUMBERS = ("current_decay", "potential_decay", "bias", "refractory", "spikes_per_step")
# What only an exact chip lets a population set, and the values with which they change nothing.
TERMS = {"current_gain": 1.0, "potential_gain": 1.0, "floor": -1e38} | dict.fromkeys(
    (
        "input_bias",
        "cycle_bias",
        "cycle_bias_from",
        "start",
        "reset_potential",
        "reset_delay",
        "second_reset",
        "no_reset",
        "at_threshold",
    ),
    0.0,
)
ARRAYS = (*NUMBERS, *TERMS)


@dataclass(frozen=True, eq=False, kw_only=True)
class Population(Value):
    """`None` is the profile's own value. A number is one for the level, or one per neuron."""

    current_decay: Any = None  # the share that is lost per step, from 0 to 1
    potential_decay: Any = None
    bias: Any = None  # in the registers' units, per step
    refractory: Any = None  # in steps
    spikes_per_step: Any = None  # at most; with 0, a neuron never fires
    reset: str | None = None
    current_gain: Any = None  # on the arriving weights, `input_bias` and `cycle_bias`
    potential_gain: Any = None  # on the current
    input_bias: Any = None
    cycle_bias: Any = None
    cycle_bias_from: Any = None  # the first step in which that acts
    start: Any = None  # the potential before the first step
    floor: Any = None
    reset_potential: Any = None  # in place of zero
    reset_delay: Any = None  # 1 if the reset follows the next step's update
    second_reset: Any = None  # 1 if a potential left above the threshold is reset again
    no_reset: Any = None  # 1 if a spike leaves the potential as it is
    at_threshold: Any = None  # 1 if it fires at its threshold, though the profile's neurons do not

    def __post_init__(self) -> None:
        for name in ARRAYS:
            if (given := getattr(self, name)) is not None:
                self._set(**{name: frozen_floats(np.atleast_1d(given), name, 1)})

    def check(self, neuron: Neuron, size: int, level: int) -> None:
        """Refuse what the chip does not allow."""
        chip = neuron.profile.name
        if self.reset not in (None, *neuron.resets):
            raise ProfileError(
                f"Level {level} has the reset {self.reset!r}; {chip} allows: "
                f"{', '.join(neuron.resets)}."
            )
        for name in (name for name in ARRAYS if getattr(self, name) is not None):
            given = getattr(self, name)
            if len(given) not in (1, size):
                raise ProfileError(
                    f"Level {level} has {len(given)} values of {name}; give 1 or {size}."
                )
            nearest = neuron.nearest(name, given)
            if (wrong := np.flatnonzero(nearest != given)).size:
                raise ProfileError(
                    f"Level {level} has a {name} of {given[wrong[0]]}, which {chip} does not "
                    f"allow. The nearest that it does is {nearest[wrong[0]]}."
                )


class Settings(NamedTuple):
    """What the engines run: each is one number for all spiking neurons, or an array over them."""

    current_decay: Any
    potential_decay: Any
    input_loss: Any
    bias: Any
    refractory: Any
    subtracts: Any
    spikes_per_step: Any  # always an array
    thresholds: Any  # always an array; out of reach for a neuron that never fires
