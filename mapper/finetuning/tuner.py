"""What fine-tuning asks of each kind of model. The chip plays, and a `Tuner` sees its spikes."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mapper.deployment.deployment import Deployment
from mapper.deployment.running import Recording
from snn_base.values import Floats


@dataclass(frozen=True, kw_only=True)
class Aims:
    """What to train for. By default that is the model's own answers."""

    labels: bool = False
    fewer_events: bool = False
    updates: int | None = None  # or as many as suit the kind of model and the aim
    seed: int = 0


class Tuner(ABC):
    """Real copies of a deployment's values, and the steps that improve them.

    `rows` are calibration samples, as `Samples.rows` gives them. `targets` are their labels or
    values with `Aims.labels`, and otherwise `None`. `spikes` hold all neurons, and may come from
    a real chip, so a tuner learns nothing else about the instance.
    """

    updates: int  # how many to make
    batch: int  # the samples in each
    updates_per_recording = 8  # the most that it bears; many more ruin any network
    standard_errors = 0.0  # by so many, a checkpoint may have fewer right answers than the start

    def batches(
        self, rows: Any, targets: Floats | None, rng: np.random.Generator
    ) -> Iterator[tuple[Any, Floats | None]]:
        """The rows to play in each update, and their targets. It never ends."""
        while True:
            order = rng.permutation(len(rows))
            for start in range(0, max(len(rows) - self.batch, 0) + 1, self.batch):
                chosen = order[start : start + self.batch]
                yield rows[chosen], None if targets is None else targets[chosen]

    @abstractmethod
    def deployment(self) -> Deployment:
        """Its present values, rounded to the chip's. The caller places the one that it keeps."""

    @abstractmethod
    def update(
        self, rows: Any, targets: Floats | None, spikes: Recording, progress: float
    ) -> float:
        """Take one step, and return the loss before it. `progress` runs from 0 to 1.

        `spikes.deployment` is the one that was played, which may be up to 7 updates old.
        """

    @abstractmethod
    def loss(self, rows: Any, targets: Floats | None, spikes: Recording) -> float:
        """The mean over samples by which checkpoints are chosen. It changes nothing.

        `spikes.deployment` may be the start, or any that `deployment` has returned.
        """
