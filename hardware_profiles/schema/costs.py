"""The tables that price a chip's work, in energy and in time."""

from typing import Literal, Self

from pydantic import Field, model_validator

from hardware_profiles.schema.base import Count, Section
from hardware_profiles.units import Joules, Seconds, SecondsOrZero, Watts


class Energy(Section):
    model: Literal["events", "power"] = "events"
    """`"events"` adds the costs below to the static power; `"power"` is power × time alone."""
    synaptic_event: Joules | None = None
    """The energy of a spike reaching a synapse."""
    neuron_update: Joules | None = None
    """The energy of each neuron in each step."""
    active_update: Joules | None = None
    """More energy for a neuron that is not at rest."""
    spike: Joules | None = None
    """The energy of a neuron firing."""
    message: Joules | None = None
    """The energy of a spike sent to a core."""
    hop_east_west: Joules | None = None
    """The energy of each hop of that message along a row of the mesh."""
    hop_north_south: Joules | None = None
    """The energy of each hop along a column."""
    io_spike: Joules | None = None
    """The energy of a spike from or to the host."""
    power: Watts | None = None
    """The static power."""
    active_core_power: Watts | None = None
    """More static power for each core in use."""
    power_per: Literal["core", "chip"] = "chip"
    """Whether `power` is that of each core or of each chip in use."""
    left_out: str | None = Field(default=None, max_length=200)
    """Words for a part of the chip that no figure includes. Reports name it."""


class StepTime(Section):
    neuron_update: SecondsOrZero
    """The time for each neuron in each step."""
    active_update: SecondsOrZero = 0.0
    """More time for a neuron that is not at rest."""
    spike: SecondsOrZero = 0.0
    """The time for a neuron firing."""
    message_sent: SecondsOrZero = 0.0
    """The time for each core that its spike is sent to."""
    message_received: SecondsOrZero = 0.0
    """The time for a spike reaching a core."""
    synaptic_event: SecondsOrZero
    """The time for each synapse that it reaches there."""
    host_message: SecondsOrZero = 0.0
    """The time for each message from the host, during which all cores wait."""
    barrier: tuple[tuple[Count, Seconds], ...] = Field(min_length=1, max_length=64)
    """The time that ends each step, by the tiles in use. `[[1, "0.6 us"], [4, "1.4 us"]]` is 0.6 µs
    for one to three tiles, and 1.4 µs from four."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        tiles = [count for count, _ in self.barrier]
        if tiles[0] != 1 or tiles != sorted(set(tiles)):
            raise ValueError("barrier must begin at 1 tile, and its numbers of tiles must rise")
        return self


class Reset(Section):
    clears: Literal["everything", "neurons", "potential"] | None = None
    """A reset clears everything; or the neurons, which are held until no spike is in flight; or the
    potential, after which currents must decay. Without this key the reset is unknown."""
    steps: Count = 1
    """The steps that the clearing takes on a clocked chip."""
    time: SecondsOrZero = 0.0
    """The time that it takes in continuous time."""
    periodic: bool = Field(default=False, strict=True)
    """Whether each population can zero itself at a set step of a period, as `--stream` needs."""
    measured_period: Seconds | None = None
    """The least time per sample that was measured with such a reset. Without streaming, a report's
    ranges of energy and speed reach to it. A file with a reset of its own does not inherit it."""
    per_core: SecondsOrZero = 0.0
    """The time to clear each core in use, in place of the time of those steps. It needs
    `clears = "everything"`. A file that sets `steps` or another `clears` does not inherit it."""
