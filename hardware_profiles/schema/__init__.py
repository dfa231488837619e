"""What a profile may say. The reference prints the string under each key.

Quantities are in seconds, volts, joules and watts. An absent limit is no limit; an absent energy
or time is unknown.
"""

from hardware_profiles.schema.base import (
    CUTOFF_SIGMAS,
    MAX_EXACT_SPIKES,
    MAX_LATENCY,
    MAX_STEPS,
    MIN_TAU_WINDOWS,
    SMALLEST_FACTOR,
    TIME_CONSTANTS,
    ProfileError,
    Section,
)
from hardware_profiles.schema.costs import Energy, StepTime
from hardware_profiles.schema.limits import Cores, Importer, Layers, Noise, Weights
from hardware_profiles.schema.profile import Figure, Profile
from hardware_profiles.schema.rules import Choices, Continuous, Decay, Register, Stepped

__all__ = [
    "CUTOFF_SIGMAS",
    "MAX_EXACT_SPIKES",
    "MAX_LATENCY",
    "MAX_STEPS",
    "MIN_TAU_WINDOWS",
    "SMALLEST_FACTOR",
    "TIME_CONSTANTS",
    "Choices",
    "Continuous",
    "Cores",
    "Decay",
    "Energy",
    "Figure",
    "Importer",
    "Layers",
    "Noise",
    "Profile",
    "ProfileError",
    "Register",
    "Section",
    "StepTime",
    "Stepped",
    "Weights",
]
