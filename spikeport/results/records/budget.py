"""Where the error comes from."""

from spikeport.results.records.base import Record


class Effect(Record):
    """One cause of error, alone. Everything is `None` where the deployment does not have it."""

    name: str
    share: float | None = None
    deviation_rms: float | None = None
    deviation_max: float | None = None
    output_error_rms: float | None = None
    labels_changed: float | None = None


class Culprit(Record):
    level: int
    neuron: int
    deviation_rms: float
    share: float


class Budget(Record):
    effects: tuple[Effect, ...]
    interaction: Effect
    largest: str | None
    first_level: int | None
    neurons: tuple[Culprit, ...]
    advice: str
