"""Where the error comes from."""

from spikeport.results.records.base import Record


class Effect(Record):
    """Its figures are unknown where the deployment does not have this cause of error."""

    name: str
    """The cause, such as `leak` or `weight rounding`."""
    share: float | None = None
    """Its share of the mean squared deviation of the output spikes."""
    deviation_rms: float | None = None
    """The RMS deviation that it causes, in windows."""
    deviation_max: float | None = None
    """The largest deviation that it causes, in windows."""
    output_error_rms: float | None = None
    """The RMS output error that it causes."""
    labels_changed: float | None = None
    """The share of labels that it changes."""


class Culprit(Record):
    level: int
    """The neuron's level."""
    neuron: int
    """Its number in the model."""
    deviation_rms: float
    """Its RMS deviation, in windows."""
    share: float
    """Its share of the squared deviation in its level, weighted by the decoder for outputs."""


class Budget(Record):
    effects: tuple[Effect, ...]
    """Each cause of error, measured on a chip that has only that fault."""
    interaction: Effect
    """What the effects leave unexplained. It is negative where they cancel."""
    largest: str | None
    """The name of the effect with the largest share."""
    first_level: int | None
    """The first level whose RMS deviation is at least half that of the output neurons."""
    neurons: tuple[Culprit, ...]
    """The neurons of that level, and the output neurons, that deviate most."""
    advice: str
    """What to change, in words."""
