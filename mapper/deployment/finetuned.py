"""What a deployment remembers of being fine-tuned. Every report on it repeats this."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    """The deployment after some updates, on the held-out calibration samples."""

    update: int
    training_loss: float | None  # the mean since the checkpoint before
    loss: float
    # Shares of labels. In regression, R² against the model's outputs and against the targets.
    agreement: float
    accuracy: float | None
    synaptic_events: float


@dataclass(frozen=True, kw_only=True)
class Figures:
    """On the scored samples, which fine-tuning never saw."""

    agreement: float | None
    accuracy: float | None
    mse: float | None
    output_error_rms: float | None
    synaptic_events: float | None


@dataclass(frozen=True, kw_only=True)
class Finetuned:
    """One run of `finetune`."""

    data: str
    samples: int  # that it trained on
    held_out_samples: int
    labels: bool
    fewer_events: bool
    seed: int
    run_on: bool  # whether the user's own function played the samples
    instance_seed: int | None  # of the simulated instance that did, if instances differ
    planned_updates: int
    curve: tuple[Checkpoint, ...]  # the first is the start
    kept_update: int  # 0 if the start was kept
    interrupted: bool
    scored_data: str | None = None
    scored_samples: int | None = None
    before: Figures | None = None
    after: Figures | None = None
    model_trained_as_long: Figures | None = None  # with labels, on the ideal chip

    @property
    def updates(self) -> int:
        return self.curve[-1].update

    @property
    def suits_one_instance(self) -> bool:
        return bool(self.kept_update) and (self.run_on or self.instance_seed is not None)
