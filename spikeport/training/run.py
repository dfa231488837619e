"""From settings and data to a trained network, and what it scores."""

import hashlib
import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hardware_profiles import Profile
from mapper import Options
from mapper.affine.spans import spans
from snn_base.rows import chunk_size, labels_of
from snn_models import Network
from spikeport.data.samples import Samples
from spikeport.errors import InputError, first_line, warn
from spikeport.store import own_format
from spikeport.training.checkpoint import Checkpoint
from spikeport.training.chip_model import ChipModel
from spikeport.training.fitting_chip import adapt, error_on_chip, limit_delays, limit_wiring
from spikeport.training.loop import Trainer, fitting_threads, seed_torch
from spikeport.training.module import AffineSNN
from spikeport.training.problem import Problem
from spikeport.training.result import Score, TrainingReport
from spikeport.training.settings import Settings

_ADAPTING_SAMPLES = 2000
_START_KEPT = (
    "The model from --init was kept unchanged, since the trained one does worse on {}, as "
    "simulated on the {} samples. Train for more --epochs, or use finetune."
)


def run_training(
    problem: Problem,
    settings: Settings,
    chip: Profile | None,
    resolution: Options,
    start: Network | None,
    device_name: str,
    checkpoint_path: Path | None,
    restart: bool,
) -> tuple[Network, TrainingReport]:
    device, model = _device(device_name), ChipModel(chip) if chip else None
    if model and chip and settings.delays and not model.delay_max_windows:
        raise InputError(f"{chip.name} has no synaptic delays to train; leave out --delays.")
    if settings.shift:
        problem.image_shape()
    checkpoint = None
    if checkpoint_path is not None:
        checkpoint = Checkpoint(checkpoint_path, _identity(problem, settings, chip, start))
    # The user's own random stream is put back afterwards.
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        seed_torch(settings.seed)
        scaled = settings.in_units_of(problem.time_unit)
        module = _module(problem, scaled, start)
        if chip:
            limit_wiring(module, chip)
        trainer = Trainer(module.to(device), problem, scaled, model)
        if model and start:
            some = torch.randperm(len(problem.train))[:_ADAPTING_SAMPLES].numpy()
            adapt(module, model, problem.batch(problem.train, some, device)[0])
        with fitting_threads(module):
            trainer.run(checkpoint, checkpoint.read() if checkpoint and not restart else None)
    network = _with_near_horizon(problem.unscaled(module.to_network()), problem.train)
    if model:
        network = limit_delays(network, problem.train, model.delay_max_windows)
    errors = [epoch["validation_error"] or 0 for epoch in trainer.history]
    kept_epoch = len(errors) - int(np.argmin(errors[::-1]))
    if chip and start and _could_stay(start, settings):
        options = replace(resolution, seed=settings.seed)
        before, after = (error_on_chip(one, problem, chip, options) for one in (start, network))
        if before < after:
            network, kept_epoch = start, 0
            judged = "validation" if problem.validation else "training"
            warn([_START_KEPT.format(chip.name, judged)])
    report = TrainingReport(
        task=problem.task,
        settings=asdict(settings),
        profile=chip.name if chip else None,
        device=str(device),
        kept_epoch=kept_epoch,
        history=tuple(trainer.history),
        validation=_score(network, problem.validation, problem, settings.window),
        test=_score(network, problem.test, problem, settings.window),
    )
    recorded = asdict(settings) | _origin(chip, resolution, start)
    record = problem.record(report.validation, recorded)
    return replace(network, training=record) if kept_epoch else network, report


def _could_stay(start: Network, settings: Settings) -> bool:
    """Not if the user trades accuracy for time or events, or sets limits that it breaks."""
    low, high = settings.weight_bounds or (0, np.inf)
    longest = np.inf if settings.max_delay is None else settings.max_delay
    return not (settings.window or settings.event_weight) and all(
        low <= one.weights.min() <= one.weights.max() <= high and one.all_delays.max() <= longest
        for one in start.levels
    )


def _origin(chip: Profile | None, resolution: Options, start: Network | None) -> dict[str, Any]:
    """Starts that differ only in their own seed count as the same, so that `sweep` pools them."""
    init = None
    if start is not None:
        earlier = start.training.settings if start.training else None
        init = _short(earlier | {"seed": None}) if earlier else own_format.digest(start)[:12]
    return {
        "for": chip.name if chip else None,
        "steps": resolution.steps,
        "weight_bits": resolution.weight_bits,
        "chip": _short(chip.tree) if chip else None,
        "init": init,
    }


def _short(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:12]


def _with_near_horizon(network: Network, samples: Samples) -> Network:
    """Silence is read just after the latest spike, so that a late one cannot cost much."""
    if network.horizon is None:
        return network
    free = replace(network, horizon=None)
    longest = max(spans(free, rows).max() for _, rows in samples.chunks(chunk_size(network)))
    sparse = any((level.fan_in < level.fan_in.max()).any() for level in network.levels)
    sparse |= bool(network.levels[0].fan_in.max() < network.n_inputs)
    # With sparse wiring single neurons stay silent, and training relied on what is read for them.
    return network if sparse else replace(network, horizon=min(longest, network.horizon))


def _device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.ones(1, device=name).cpu().to(name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(
            f"--device {name} cannot be used ({first_line(error)[:80]}); use cpu."
        ) from None


def _module(problem: Problem, settings: Settings, start: Network | None) -> AffineSNN:
    names = ("recipe", "delays", "weight_bounds", "max_delay", "dropout")
    options = {name: value for name in names if (value := getattr(settings, name)) is not None}
    if start is not None:
        options |= {} if settings.encoder == "dense" else {"encoder": start.encoder}
        return AffineSNN.from_network(start, **options)
    options["encoder"] = settings.encoder
    assert settings.inputs and settings.hidden
    return AffineSNN(problem.features, settings.inputs, settings.hidden, problem.outputs, **options)


def _identity(
    problem: Problem, settings: Settings, chip: Profile | None, start: Network | None
) -> dict[str, Any]:
    return asdict(settings) | {
        "data": problem.digest,
        "scaling": problem.scaling_digest,
        "task": problem.task,
        "profile": chip.tree if chip else None,
        "init": own_format.digest(start) if start else None,
    }


def _score(
    network: Network, samples: Samples | None, problem: Problem, window: float | None
) -> Score | None:
    """Of the analytic network, in double precision."""
    targets = None if samples is None else samples.targets
    if samples is None or targets is None:
        return None
    total = outside = 0.0
    for part, rows in samples.chunks(chunk_size(network)):
        outputs = network(rows)
        if problem.task == "classify":
            total += (outputs.argmax(axis=1) == labels_of(targets[part])).sum()
        else:
            total += ((outputs - targets[part]) ** 2).mean(axis=1).sum()
        if window is not None:
            times = network.relative_times(rows)[1][:, network.n_inputs :]
            outside += (times > window).mean(axis=1).sum()
    return Score(
        samples=len(samples),
        accuracy=total / len(samples) if problem.task == "classify" else None,
        mse=total / len(samples) if problem.task == "regress" else None,
        spikes_outside_window=None if window is None else outside / len(samples),
    )
