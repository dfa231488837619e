"""What bounds the samples per second, and what would raise them."""

from typing import Literal

from spikeport.results.records.base import Record

Part = Literal["reset", "host messages", "busiest core", "barrier", "fixed step"]
Work = Literal["neuron updates", "synaptic events", "messages"]
Remedy = Literal["stream", "more cores", "fewer cores", "fewer steps"]


class Bottleneck(Record):
    cause: Part
    """The longest part of a sample's period."""
    seconds: dict[Part, float]
    """The time of each known part of that period."""
    core_work: Work | None = None
    """What the busiest core mostly does while the others wait."""
    advice: tuple[Remedy, ...] = ()
    """What should raise the speed. It follows from these times, and was not tried out."""
    more_cores: int | None = None
    """The number of cores to try."""
