"""How the chip's answers compare with the model's, and with the truth."""

from typing import Literal

from pydantic import Field

from spikeport.results.records.base import Record


class Accuracy(Record):
    analytic: float | None = None
    deployed: float | None = None
    analytic_interval: tuple[float, float] | None = None
    deployed_interval: tuple[float, float] | None = None


class Mse(Record):
    analytic: float | None = None
    deployed: float | None = None


class R2(Record):
    """Against the targets, as a mean over the outputs whose targets vary."""

    analytic: float | None = None
    deployed: float | None = None


class RocAuc(Record):
    analytic: float | None = None
    deployed: float | None = None


class Decision(Record):
    """How outputs become labels."""

    rule: str
    threshold: float | None
    label_agreement: float | None  # multi-label: the share of single yes-or-no answers kept


class Ties(Record):
    analytic: int | None = None
    deployed: int | None = None


class Unseen(Record):
    """The scored samples that training did not see."""

    samples: int
    agreement: float | None = None
    accuracy: Accuracy = Accuracy()
    mse: Mse = Mse()


class Change(Record):
    """Classes are given by the number of their output."""

    sample: int
    chip: int = 0  # the instance, from 0
    label: int | None
    analytic: int
    deployed: int


class Labels(Record):
    """Each sample counts once for each chip instance."""

    instances: int = 1
    changed: int
    changes: tuple[Change, ...]
    confusion: tuple[tuple[int, ...], ...] | None  # the columns are the deployed classes
    confusion_rows: Literal["label", "analytic"]


class Guessing(Record):
    """What answers that ignore the input would score on the same targets."""

    accuracy: float | None = None
    mse: float | None = None


class SilentChip(Record):
    """The host alone: what the decoder gives if no neuron fires."""

    agreement: float | None
    output_error_rms: float
    unexplained: float | None  # that error's standard deviation, over the analytic outputs'


class Spread(Record):
    mean: float
    std: float | None
    min: float
    max: float
    values: tuple[float, ...]


class Chips(Record):
    count: int
    calibrated_per_chip: bool
    agreement: Spread | None
    accuracy: Spread | None
    mse: Spread | None = None
    output_error_rms: Spread
    # For the error bars of a sweep: more figures of each instance, by their keys in the report.
    others: dict[str, tuple[float, ...]] = Field(default={}, exclude=True, repr=False)
