"""What an engine saw."""

from dataclasses import dataclass, fields

import numpy as np

from mapper import Deployment, Floats, Ints, Value


class SimulationError(ValueError):
    """A simulation cannot be run as asked."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Recording(Value):
    """Spikes of a batch of samples. Neurons are numbered as in the deployment, inputs first."""

    deployment: Deployment
    shift: Floats  # [sample] the model time that the host took off the inputs
    chip_times: Floats  # [sample, neuron] first spikes, `inf` for none
    counts: Ints  # [sample, neuron] all spikes
    overflows: Ints  # [sample] updates in which a register's range changed a neuron yet to fire
    active_updates: Ints  # [sample] updates of neurons not at rest; 0 in continuous time

    def __post_init__(self) -> None:
        shape = (len(self.shift), self.deployment.n_total)
        if self.chip_times.shape != shape or self.counts.shape != shape:
            raise SimulationError(f"A recording of this deployment has shape {shape}.")
        if np.isnan(self.chip_times.min(initial=0)):
            raise SimulationError("A spike time is NaN. Check the scale of the inputs.")
        for field in fields(self)[1:]:
            getattr(self, field.name).flags.writeable = False

    @property
    def times(self) -> Floats:
        """[sample, output neuron] spikes in the model's own time, `inf` for silence."""
        relative = self.deployment.model_times(self.chip_times, self.deployment.outputs)
        return relative + self.shift[:, None]

    @property
    def outputs(self) -> Floats:
        """What the host's decoder makes of the spikes."""
        return self.deployment.decode(self.shift, self.chip_times)

    def __repr__(self) -> str:
        return f"Recording({len(self.shift)} samples of {self.deployment!r})"


@dataclass(frozen=True)
class Spikes:
    """An engine's answer: the fields of `Recording` that the chip produces."""

    chip_times: Floats
    counts: Ints
    overflows: Ints
    active_updates: Ints
