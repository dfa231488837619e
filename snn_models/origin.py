"""What a network remembers of how it was made. None of it changes what the network computes."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from snn_base.values import Ints, Mask, NetworkError, Value, frozen_ints

Task = Literal["classify", "regress"]
Names = tuple[str, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainingRecord(Value):
    """The data and the settings that a network was trained with, and what it scored."""

    sample_hashes: Ints  # sorted; of the samples that it was fitted to or chosen on
    task: Task
    columns: Names | None = None  # the features' names, in the network's order
    target_columns: Names | None = None  # by name or, without a header, by number from 1
    class_names: Names | None = None
    validation_score: float | None = None  # the accuracy, or in regression the mean squared error
    validation_samples: int = 0
    settings: dict[str, Any] | None = None  # all that `train` was given, with its defaults

    def __post_init__(self) -> None:
        self._set(sample_hashes=frozen_ints(self.sample_hashes, "sample_hashes"))
        for name in ("columns", "target_columns", "class_names"):
            if (names := getattr(self, name)) is not None:
                self._set(**{name: tuple(map(str, names))})
        if self.settings is not None:
            self._set(settings={name: _setting(one) for name, one in dict(self.settings).items()})
        score, samples = self.validation_score, int(self.validation_samples)
        self._set(validation_samples=samples)
        highest = 1 if self.task == "classify" else np.inf
        scored = score is None or (0 <= score <= highest and samples > 0)
        if self.task not in ("classify", "regress") or not scored:
            raise NetworkError(f"A training run cannot {self.task} with a score of {score}.")

    def describes(self, n_features: int, n_outputs: int) -> bool:
        sized = ((self.columns, n_features), (self.class_names, n_outputs))
        return all(names is None or len(names) == size for names, size in sized)


def _setting(value: Any) -> Any:
    """A list becomes the text that its flag takes, so a setting always fits one cell of a table."""
    if value is None or isinstance(value, str | int | float):
        return value
    return ",".join(map(str, value))


@dataclass(frozen=True, kw_only=True)
class Clamping:
    """How far the spiking weights of a checkpoint were moved when it was read."""

    weights_changed: float  # their share of all spiking weights
    relative_change: float  # the change's norm, over the larger of the norms before and after

    def __post_init__(self) -> None:
        if not (0 <= self.weights_changed <= 1 and 0 <= self.relative_change <= 2):
            raise NetworkError(f"{self} does not hold shares.")


def among(hashes: Ints, sorted_hashes: Ints) -> Mask:
    """Which of `hashes` are known. Unlike `np.isin`, it does not sort the known ones again."""
    return sorted_hashes.searchsorted(hashes) < sorted_hashes.searchsorted(hashes, "right")
