"""The training loop: Adam on a cosine schedule, resumable at the end of any epoch."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout, mse_loss

from snn_base.progress import progress
from snn_models import NetworkError
from spikeport.errors import InputError
from spikeport.training.checkpoint import Checkpoint, State
from spikeport.training.chip_model import ChipModel
from spikeport.training.module import AffineSNN
from spikeport.training.penalties import event_penalty, window_penalty
from spikeport.training.problem import Problem
from spikeport.training.settings import Settings

_log = logging.getLogger("spikeport")

_SAVE_EVERY_S = 2.0
_WARM_UP = 0.03
_SMALL = 50_000  # parameters
_RAW_FEATURES_BOOST = 5
# An epoch whose loss is this many times that of guessing will not recover.
_DIVERGED = 1e4
# Validation under a chip's random faults is repeated until it has seen this many samples.
_NOISY_VALIDATION = 4000


class Trainer:
    def __init__(
        self, module: AffineSNN, problem: Problem, settings: Settings, chip: ChipModel | None
    ) -> None:
        assert settings.epochs and settings.batch_size and settings.learning_rate
        self.module, self.problem, self.settings = module, problem, settings
        self.chip, self.device = chip, module.decoder.weight.device
        self.epochs, self.batch_size = settings.epochs, settings.batch_size
        self.batches = math.ceil(len(problem.train) / self.batch_size)
        groups = _parameter_groups(module, settings.learning_rate)
        self.optimiser = torch.optim.Adam(groups, fused=self.device.type in ("cpu", "cuda"))
        self.fixed = not isinstance(module.encoder, nn.Linear)
        self.history: list[dict[str, Any]] = []
        self.best: dict[str, Tensor] = {}

    def run(self, checkpoint: Checkpoint | None, state: State | None) -> None:
        """Leaves the module as it was after the epoch with the least validation error."""
        if state is not None:
            self._restore(state)
            _log.info("Resuming after epoch %d of %d.", len(self.history), self.epochs)
        saved_at = -math.inf
        try:
            with progress("Training", (self.epochs - len(self.history)) * self.batches) as advance:
                while len(self.history) < self.epochs:
                    self._epoch(advance)
                    state = self._state()
                    if checkpoint and time.monotonic() - saved_at > _SAVE_EVERY_S:
                        checkpoint.write(state)
                        saved_at = time.monotonic()
        except (KeyboardInterrupt, FloatingPointError) as error:
            kept = _keep(checkpoint, state)
            if isinstance(error, KeyboardInterrupt):
                _log.warning("Stopped.%s", kept and f"{kept} The same command resumes from it.")
                raise
            raise InputError(
                f"Training diverged in epoch {len(self.history) + 1}: {error}.{kept} Lower "
                f"--learning-rate (now {self.settings.learning_rate:g}), and pass --restart."
            ) from None
        self.module.load_state_dict(self.best)

    def _epoch(self, advance: Callable[[int], None]) -> None:
        epoch, problem = len(self.history), self.problem
        # Each epoch has a random stream of its own, so a resumed run repeats an unbroken one.
        seed_torch(self.settings.seed, epoch + 1)
        order, total = torch.randperm(len(problem.train)).numpy(), 0.0
        self.module.train()
        for index, positions in enumerate(np.array_split(order, self.batches)):
            batch = problem.batch(problem.train, positions, self.device, self.settings.shift)
            total += self._step(*batch, (epoch + (index + 1) / self.batches) / self.epochs)
            advance(1)
        loss = total / self.batches
        if not loss < _DIVERGED * max(1.0, self.history[0]["loss"] if self.history else 1.0):
            raise FloatingPointError(f"the loss is {loss:.3g}")
        error = self._validation_error()
        errors = [past["validation_error"] for past in self.history]
        if error is None or error <= min(errors, default=math.inf):
            self.best = _copies(self.module.state_dict())
        self.history.append({"epoch": epoch + 1, "loss": loss, "validation_error": error})

    def _step(self, x: Tensor, y: Tensor, done: float) -> float:
        settings = self.settings
        outputs, times = self._forward(self._dropped(x))
        loss = self._fit(outputs, y)
        fit = loss.item()
        if not math.isfinite(fit):
            raise FloatingPointError(f"the loss is {fit}")
        if settings.window is not None:
            loss = loss + settings.window_weight * window_penalty(times, settings.window)
        if settings.event_weight:
            # A fixed encoder cannot move its spikes, so only fewer synapses save events.
            weights = [layer.weight for layer in self.module.spiking] if self.fixed else None
            loss = loss + settings.event_weight * event_penalty(times, settings.window, weights)
        for group in self.optimiser.param_groups:
            group["lr"] = group["peak"] * min(done / _WARM_UP, (1 + math.cos(math.pi * done)) / 2)
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()
        self.module.project()
        return fit

    def _dropped(self, x: Tensor) -> Tensor:
        share = self.settings.input_dropout
        if self.module.takes_spikes and share:
            return x.masked_fill(torch.rand_like(x) < share, math.inf)
        return dropout(x, share)

    def _fit(self, outputs: Tensor, y: Tensor) -> Tensor:
        if self.problem.task == "regress":
            return mse_loss(outputs, y)
        return cross_entropy(outputs, y, label_smoothing=self.settings.label_smoothing or 0.0)

    def _forward(self, x: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The outputs, on the chip if there is one, and the analytic times."""
        try:
            times = self.module.times(x)
            read = self.chip.times(self.module, times) if self.chip else times
        except NetworkError:
            raise FloatingPointError("spike times are no longer finite") from None
        return self.module.decode(read[-1]), times

    @torch.no_grad()
    def _validation_error(self) -> float | None:
        """The share of wrong labels, or the mean squared error."""
        problem, samples = self.problem, self.problem.validation
        if samples is None:
            return None
        seed_torch(self.settings.seed, 0)  # every epoch meets the same faults
        self.module.eval()
        positions = np.arange(len(samples))
        if self.chip and self.chip.profile.noise.random:
            positions = np.resize(positions, max(len(samples), _NOISY_VALIDATION))
        total = 0.0
        for part in np.array_split(positions, math.ceil(len(positions) / 500)):
            x, y = problem.batch(samples, part, self.device)
            outputs = self._forward(x)[0]
            if problem.task == "classify":
                total += (outputs.argmax(dim=1) != y).sum().item()
            else:
                total += problem.squared_errors(outputs, y).sum().item()
        return total / len(positions)

    def _state(self) -> State:
        tensors = {f"module.{name}": tensor for name, tensor in self.module.state_dict().items()}
        for index, moments in self.optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser.{index}.{name}": tensor for name, tensor in moments.items()}
        best = {f"best.{name}": tensor for name, tensor in self.best.items()}
        return State(_copies(tensors) | best, list(self.history))

    def _restore(self, state: State) -> None:
        self.module.load_state_dict(state.part("module."))
        stored = self.optimiser.state_dict()
        indices = [index for group in stored["param_groups"] for index in group["params"]]
        stored["state"] = {index: _copies(state.part(f"optimiser.{index}.")) for index in indices}
        self.optimiser.load_state_dict(stored)
        self.best, self.history = state.part("best."), list(state.history)


def seed_torch(*key: int) -> None:
    # Seeding devices that are absent takes milliseconds, twice an epoch.
    generators: Any = torch if torch.accelerator.is_available() else torch.default_generator
    generators.manual_seed(int(np.random.SeedSequence(key).generate_state(1)[0]))


def _parameter_groups(module: AffineSNN, rate: float) -> list[dict[str, Any]]:
    """Adam moves every parameter alike, so a map with many inputs needs smaller steps."""
    groups: list[dict[str, Any]] = []
    # Without a trained encoder, the weights must do its work, and spike times differ less.
    boost = _RAW_FEATURES_BOOST if module.raw_features else 1
    for affine, few in ((module.encoder, 8), (module.decoder, 30 * boost**1.5)):
        if isinstance(affine, nn.Linear):
            peak = rate * min(1, few / affine.in_features)
            groups.append({"params": affine.parameters(), "peak": peak})
    for layer in module.spiking:
        peak = rate if layer.recipe == "log" else rate * min(1, 8 / layer.raw_weight.shape[1])
        peak *= boost if layer is module.spiking[0] else 1
        groups.append({"params": [layer.raw_weight], "peak": peak})
        if layer.raw_delays:
            groups.append({"params": layer.raw_delays.parameters(), "peak": rate / 3})
    return groups


def _copies(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {
        name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()
    }


def _keep(checkpoint: Checkpoint | None, state: State | None) -> str:
    if checkpoint is None or state is None:
        return ""
    checkpoint.write(state)
    return f" {checkpoint.path} holds epoch {len(state.history)}."


@contextmanager
def fitting_threads(module: nn.Module) -> Iterator[None]:
    """On a small network, torch's threads only wait for each other: long, if a core is busy."""
    before, small = torch.get_num_threads(), sum(p.numel() for p in module.parameters()) < _SMALL
    torch.set_num_threads(1 if small else before)
    try:
        yield
    finally:
        torch.set_num_threads(before)
