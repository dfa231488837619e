"""What the tables of a profile share: their limits, their types and their error."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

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
