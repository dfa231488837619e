"""How the chip's answers compare with the model's, and with the truth."""

from typing import Literal

from pydantic import Field

from spikeport.results.records.base import Record


class Accuracy(Record):
    analytic: float | None = None
    """The model's accuracy."""
    deployed: float | None = None
    """The chip's accuracy."""
    analytic_interval: tuple[float, float] | None = None
    """The 95 % Wilson interval of the model's accuracy, over the samples."""
    deployed_interval: tuple[float, float] | None = None
    """The same for the chip."""


class Mse(Record):
    analytic: float | None = None
    """The model's mean squared error."""
    deployed: float | None = None
    """The chip's mean squared error."""


class R2(Record):
    analytic: float | None = None
    """The model's R²."""
    deployed: float | None = None
    """The chip's R²."""


class RocAuc(Record):
    analytic: float | None = None
    """The model's. With several labels, it is the mean over those that occur both ways."""
    deployed: float | None = None
    """The same for the chip."""


class Decision(Record):
    rule: str
    """`largest output`, `binary`, `multi-label` or `per position`."""
    threshold: float | None
    """The output above which a binary or multi-label classifier says yes."""
    label_agreement: float | None
    """For a multi-label model, the share of single yes-or-no answers that the chip keeps."""


class Ties(Record):
    analytic: int | None = None
    """The number of such samples in the model."""
    deployed: int | None = None
    """The number of such samples on the chip."""


class Unseen(Record):
    samples: int
    """The number of these samples."""
    agreement: float | None = None
    """The agreement on them."""
    accuracy: Accuracy = Accuracy()
    """The accuracy on them."""
    mse: Mse = Mse()
    """The mean squared error on them."""


class Change(Record):
    """Classes are given by the number of their output."""

    sample: int
    """The row of the data, from 0."""
    chip: int = 0
    """The chip instance, from 0."""
    label: int | None
    """The true class, if the data has labels."""
    analytic: int
    """The model's class."""
    deployed: int
    """The chip's class."""


class Labels(Record):
    """Each sample counts once for each chip instance."""

    instances: int = 1
    """The number of chip instances."""
    changed: int
    """How many labels differ between the chip and the model."""
    changes: tuple[Change, ...]
    """The first 1,000 of those changes."""
    confusion: tuple[tuple[int, ...], ...] | None
    """The confusion matrix, for up to 100 classes. Its columns are the chip's classes."""
    confusion_rows: Literal["label", "analytic"]
    """Whether its rows are the true classes or the model's."""


class Guessing(Record):
    accuracy: float | None = None
    """The accuracy of the network's own answers in random order."""
    mse: float | None = None
    """The mean squared error of always answering the mean target."""


class SilentChip(Record):
    agreement: float | None
    """The share of the model's labels that it would keep."""
    output_error_rms: float
    """Its RMS output error."""
    unexplained: float | None
    """The standard deviation of that error, as a share of that of the model's outputs."""


class Spread(Record):
    mean: float
    """The mean over the instances."""
    std: float | None
    """The standard deviation between them."""
    min: float
    """The least value."""
    max: float
    """The largest value."""
    values: tuple[float, ...]
    """The value of each instance."""


class Chips(Record):
    count: int
    """The number of instances."""
    calibrated_per_chip: bool
    """Whether each instance was calibrated on its own, as by `--calibrate-per-chip`."""
    agreement: Spread | None
    """The spread of the agreement."""
    accuracy: Spread | None
    """The spread of the accuracy."""
    mse: Spread | None = None
    """The spread of the mean squared error."""
    output_error_rms: Spread
    """The spread of the RMS output error."""
    # For the error bars of a sweep: more figures of each instance, by their keys in the report.
    others: dict[str, tuple[float, ...]] = Field(default={}, exclude=True, repr=False)
