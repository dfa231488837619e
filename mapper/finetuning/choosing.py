"""Which checkpoint to keep, by calibration samples that no update has seen."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mapper.deployment.deployment import Deployment
from mapper.deployment.finetuned import Checkpoint
from mapper.deployment.running import Recording
from mapper.finetuning.tuner import Aims, Tuner
from snn_base.rows import by_answer
from snn_base.values import Floats
from snn_models.origin import Task

MOST_LOST = 0.005  # of the accuracy, for fewer events
_HALF = 0.49  # with so few of the events, the goal is met, and the better answers win


class HeldOut:
    def __init__(self, start: Deployment, samples: Any, task: Task) -> None:
        size = samples.chunk_size(start.known_source.network, start.program.n_total)
        self.parts, self.batches = zip(*samples.chunks(size), strict=True)
        self.targets, self.task, self.rule = samples.targets, task, start.rule
        self.wanted = np.concatenate([start.analytic(rows).outputs for rows in self.batches])

    def checkpoint(
        self,
        tuner: Tuner,
        aims: Aims,
        spikes: Sequence[Recording],
        losses: list[float],
        update: int,
    ) -> Checkpoint:
        """`spikes` are those of its `batches`, and `losses` those of the latest updates."""
        loss = events = 0.0
        for part, rows, each in zip(self.parts, self.batches, spikes, strict=True):
            loss += len(rows) * tuner.loss(rows, self.targets[part] if aims.labels else None, each)
            events += each.counts.sum(axis=0) @ each.deployment.program.fan_out
        outputs = np.concatenate([each.outputs for each in spikes])
        return Checkpoint(
            update=update,
            training_loss=float(np.mean(losses)) if losses else None,
            loss=float(loss / len(outputs)),
            agreement=self._share(self.rule.kept, outputs, self.wanted),
            accuracy=None
            if self.targets is None
            else self._share(self.rule.correct, outputs, self.targets),
            synaptic_events=float(events / len(outputs)),
        )

    def standard_error(self, start: Checkpoint, aims: Aims) -> float:
        """Of the start's share of right answers. Regression counts none."""
        share = (start.accuracy or 0.0) if aims.labels else start.agreement
        return (share * (1 - share) / len(self.wanted)) ** 0.5 if self.task == "classify" else 0.0

    def _share(self, alike: Any, outputs: Floats, wanted: Floats) -> float:
        if self.task == "classify":
            return float(alike(outputs, wanted).sum() / len(outputs))
        spread = by_answer(wanted).var(axis=0).mean() or 1.0
        return float(1 - np.mean((outputs - wanted) ** 2) / spread)


def is_better(
    new: Checkpoint, best: Checkpoint, start: Checkpoint, aims: Aims, chance: float = 0.0
) -> bool:
    """The loss ranks checkpoints, since chance moves it less than it moves a count of labels.

    But none may have fewer right answers than the start, beyond `chance` or what fewer events may
    cost. Within that limit the fewest events win, until they are halved; then the loss decides.
    """
    gain = new.agreement - start.agreement
    if (aims.labels or aims.fewer_events) and None not in (new.accuracy, start.accuracy):
        gain = (new.accuracy or 0) - (start.accuracy or 0)
    if aims.fewer_events:
        halved = max(new.synaptic_events, best.synaptic_events) <= _HALF * start.synaptic_events
        better = new.loss < best.loss if halved else new.synaptic_events < best.synaptic_events
        return better and gain >= -MOST_LOST - 1e-12
    return gain >= -chance and new.loss < best.loss
