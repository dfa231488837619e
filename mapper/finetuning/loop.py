"""Play, update, and keep the best. All kinds of model and all chips share this loop."""

import math
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any, Protocol

import numpy as np

from mapper.deployment.deployment import Deployment
from mapper.deployment.finetuned import Checkpoint, Finetuned
from mapper.errors import DoesNotFitError
from mapper.finetuning.choosing import HeldOut, is_better
from mapper.finetuning.playing import Player, SimulatedChip, placed_again
from mapper.finetuning.tuner import Aims, Tuner
from mapper.pipeline import in_real_time
from snn_base.compiled import serial_blas
from snn_base.progress import progress
from snn_base.values import Ints
from snn_models.origin import Task

_CHECKPOINTS, _FEWEST_UPDATES_BETWEEN = 20, 8
_MOST_HELD_OUT = 1000
# The samples to train on stay in memory, so a large data set gives only a part.
_MOST_VALUES, _ALWAYS_TAKEN = 50_000_000, 2000


class Calibrated(Protocol):
    """What the loop needs of a `Calibration`."""

    samples: Any
    rows: Any
    hashes: Ints

    def tuner(self, deployment: Deployment, aims: Aims) -> Tuner: ...


class Loop:
    """`result` is the best so far at any time, whatever has stopped `run`."""

    def __init__(
        self, calibration: Calibrated, start: Deployment, aims: Aims, task: Task, player: Player
    ) -> None:
        self.calibration, self.start, self.aims, self.player = calibration, start, aims, player
        # A deployment that was mapped without targets does not know its task.
        self.tuner = calibration.tuner(
            start.changed(source=replace(start.known_source, task=task)), aims
        )
        self.rng = np.random.default_rng(aims.seed)
        samples = calibration.samples
        order, held = self.rng.permutation(len(samples)), min(len(samples) // 5, _MOST_HELD_OUT)
        most = max(_MOST_VALUES // math.prod(samples.x.shape[1:]), _ALWAYS_TAKEN)
        self.training = samples.subset(np.sort(order[held : held + most]))
        self.held_out = HeldOut(start, samples.subset(np.sort(order[:held])), task)
        self.curve: list[Checkpoint] = []
        self.losses: list[float] = []  # of each update
        self.best, self.kept, self.interrupted = start, 0, False

    @serial_blas()
    def run(self) -> None:
        """Ctrl-C ends the updates, and the values that they reached still get their chance."""
        with progress("Fine-tuning", self.tuner.updates) as advance:
            self._check(self.start)
            try:
                self._train(advance)
            except KeyboardInterrupt:
                self.interrupted = True
                if len(self.losses) > self.curve[-1].update:
                    with suppress(KeyboardInterrupt):
                        self._check(self.tuner.deployment())

    def _train(self, advance: Any) -> None:
        tuner, total = self.tuner, self.tuner.updates
        targets = self.training.targets if self.aims.labels else None
        batches = tuner.batches(self.training.rows(), targets, self.rng)
        between = max(math.ceil(total / _CHECKPOINTS), _FEWEST_UPDATES_BETWEEN)
        at_once = tuner.updates_per_recording if self.player.slow_to_write else 1
        while (left := total - len(self.losses)) > 0:
            due = list(islice(batches, min(at_once, left)))
            recordings = self.player.play(tuner.deployment(), [rows for rows, _ in due])
            for (rows, wanted), spikes in zip(due, recordings, strict=True):
                self.losses.append(tuner.update(rows, wanted, spikes, len(self.losses) / total))
                advance(1)
            if len(self.losses) >= min(self.curve[-1].update + between, total):
                self._check(tuner.deployment())

    def _check(self, deployment: Deployment) -> None:
        spikes = self.player.play(deployment, self.held_out.batches)
        latest = self.losses[self.curve[-1].update :] if self.curve else []
        found = self.held_out.checkpoint(self.tuner, self.aims, spikes, latest, len(self.losses))
        self.curve.append(found)
        chance = self.tuner.standard_errors * self.held_out.standard_error(self.curve[0], self.aims)
        if is_better(found, self.curve[self.kept], self.curve[0], self.aims, chance):
            with suppress(DoesNotFitError):  # such a checkpoint is of no use
                self.best, self.kept = placed_again(deployment), len(self.curve) - 1

    def result(self) -> Deployment:
        source, best = self.start.known_source, self.best
        if self.kept:
            best = in_real_time(best, self.calibration.rows)
        new = np.setdiff1d(self.calibration.hashes, source.sample_hashes)
        seen, runs = np.sort(np.append(source.sample_hashes, new)), source.finetuning
        source = replace(source, sample_hashes=seen, finetuning=(*runs, self._record()))
        return best.changed(source=source)

    def _record(self) -> Finetuned:
        chip = self.player.chip if isinstance(self.player, SimulatedChip) else None
        return Finetuned(
            data=self.training.name,
            samples=len(self.training),
            held_out_samples=len(self.held_out.wanted),
            labels=self.aims.labels,
            fewer_events=self.aims.fewer_events,
            seed=self.aims.seed,
            run_on=chip is None,
            instance_seed=chip.seed if chip and self.start.profile.noise.random else None,
            planned_updates=self.tuner.updates,
            curve=tuple(self.curve),
            kept_update=self.curve[self.kept].update,
            interrupted=self.interrupted,
        )
