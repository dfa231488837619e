"""What bounds the samples per second, and what would raise them."""

from typing import Literal

from spikeport.results.records.base import Record

Part = Literal["reset", "host messages", "busiest core", "barrier", "fixed step"]
Work = Literal["neuron updates", "synaptic events", "messages"]
Remedy = Literal["stream", "more cores", "fewer cores", "fewer steps"]


class Bottleneck(Record):
    cause: Part  # the longest of the parts
    seconds: dict[Part, float]  # the known parts of a sample's period
    core_work: Work | None = None  # what the busiest core mostly does while the others wait
    advice: tuple[Remedy, ...] = ()
    more_cores: int | None = None  # the number that the advice means
