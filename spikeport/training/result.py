"""What a training run reports."""

from typing import Any

from snn_models.origin import Task
from spikeport.results import terminal
from spikeport.results.records.base import Record
from spikeport.results.wording import number, percent


class Score(Record):
    """These are scores of the model itself, before it is mapped to a chip."""

    samples: int
    """The number of samples."""
    accuracy: float | None
    """The share of them that get their true label."""
    mse: float | None
    """In regression, the mean squared error."""
    spikes_outside_window: float | None
    """The share of spikes that fall outside `--window`."""

    def __str__(self) -> str:
        text = f"MSE {number(self.mse)}" if self.accuracy is None else percent(self.accuracy)
        text += f" on {self.samples:,} samples, analytic"
        if self.spikes_outside_window is not None:
            text += f"; {percent(self.spikes_outside_window)} of spikes fall outside --window"
        return text


class TrainingReport(terminal.Printed, Record):
    task: Task
    """Whether it was trained to classify or to regress."""
    settings: dict[str, Any]
    """The settings of the run, with their defaults filled in."""
    profile: str | None
    """The chip that it was trained for, from `--for`."""
    device: str
    """The torch device that it was trained on."""
    kept_epoch: int
    """The epoch whose weights were kept, or 0 if those of `--init` did better on the chip."""
    history: tuple[dict[str, Any], ...]
    """The figures of each epoch."""
    validation: Score | None
    """The score on the validation samples."""
    test: Score | None
    """The score on the test split."""

    def text(self, verbose: bool = False) -> str:
        settings = self.settings
        sizes = " → ".join(map(str, [settings["inputs"], *settings["hidden"]]))
        kept = f"epoch {self.kept_epoch}" if self.kept_epoch else "the start, which did better"
        lines = [
            ("Network", f"{sizes} neurons" + (f", for {self.profile}" if self.profile else "")),
            ("Encoder", settings["encoder"]),
            ("Epochs", f"{settings['epochs']} on {self.device}; kept {kept}"),
        ]
        scores = (("Validation", self.validation), ("Test", self.test))
        lines += [(name, str(score)) for name, score in scores if score]
        return terminal.blocks(terminal.paragraph(self._verdict()), terminal.lines(lines))

    def _verdict(self) -> str:
        if (score := self.test or self.validation) is None:
            return "The model is trained, but no samples were held out to score it."
        reached = f"an accuracy of {percent(score.accuracy)}"
        if score.accuracy is None:
            reached = f"a mean squared error of {number(score.mse)}"
        split = "test" if self.test else "validation"
        return f"The model reaches {reached} on the {split} samples, before it is mapped to a chip."
