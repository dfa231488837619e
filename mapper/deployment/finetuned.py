"""What a deployment remembers of being fine-tuned. Every report on it repeats this."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    """Its figures are those of the held-out calibration samples."""

    update: int
    """The number of updates so far."""
    training_loss: float | None
    """The mean training loss since the checkpoint before."""
    loss: float
    """The loss on the held-out samples."""
    agreement: float
    """The agreement or, in regression, R² against the model's outputs."""
    accuracy: float | None
    """The accuracy or, in regression, R² against the targets."""
    synaptic_events: float
    """The synaptic events per sample."""


@dataclass(frozen=True, kw_only=True)
class Figures:
    """These figures are those of the scored samples, which fine-tuning never saw."""

    agreement: float | None
    """The share of the model's labels that are kept."""
    accuracy: float | None
    """The share of samples that get their true label."""
    mse: float | None
    """In regression, the mean squared error against the targets."""
    output_error_rms: float | None
    """The RMS distance from the model's outputs."""
    synaptic_events: float | None
    """The synaptic events per sample."""


@dataclass(frozen=True, kw_only=True)
class Finetuned:
    data: str
    """The name of the data that it trained on."""
    samples: int
    """The number of samples that it trained on."""
    held_out_samples: int
    """The number of calibration samples that were held out to choose a checkpoint."""
    labels: bool
    """Whether it trained on the true labels, as under `--labels`."""
    fewer_events: bool
    """Whether it also trained for fewer events, as under `--fewer-events`."""
    seed: int
    """The seed of the run."""
    run_on: bool
    """Whether your own function played the samples, in place of our simulator."""
    instance_seed: int | None
    """The seed of the simulated instance of an analog chip that played them."""
    planned_updates: int
    """The number of updates that were planned."""
    curve: tuple[Checkpoint, ...]
    """The checkpoints, of which the first is the start."""
    kept_update: int
    """The update whose checkpoint was kept, or 0 for the start."""
    interrupted: bool
    """Whether Ctrl-C ended it early."""
    scored_data: str | None = None
    """The name of the data that was scored before and after."""
    scored_samples: int | None = None
    """The number of samples that were scored."""
    before: Figures | None = None
    """The deployment before this run."""
    after: Figures | None = None
    """The deployment after it."""
    model_trained_as_long: Figures | None = None
    """With labels, the model after as many updates on the ideal chip."""

    @property
    def updates(self) -> int:
        return self.curve[-1].update

    @property
    def suits_one_instance(self) -> bool:
        return bool(self.kept_update) and (self.run_on or self.instance_seed is not None)
