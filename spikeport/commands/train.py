"""`spikeport train`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from hardware_profiles import Profile, load_profile
from hardware_profiles.corrections import outdated_figures
from mapper import Options
from snn_models import Affine, Network
from spikeport.access import InputFiles, PathLike
from spikeport.commands.save import check_model_path, save
from spikeport.data.loading import load_data
from spikeport.errors import InputError, warn
from spikeport.portable.columns import Columns
from spikeport.readers.author_style import Bounds, checked_bounds
from spikeport.readers.models import Reading, as_network
from spikeport.training.result import TrainingReport
from spikeport.training.settings import Settings, widths

# Fine-tuning starts from a good network, which the full rate would throw away. For a chip,
# the network has far to go, and keeps the full rate.
_FINE_TUNING_RATE = 0.01


def train(
    data: Any,
    output: PathLike | None = None,
    *,
    encoder: str | None = None,
    inputs: int | None = None,
    hidden: str | int | Sequence[int] | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    recipe: str = "log",
    delays: str | None = None,
    weight_bounds: Bounds = None,
    max_delay: float | None = None,
    window: float | None = None,
    window_weight: float = 0.1,
    event_weight: float = 0.0,
    dropout: float = 0.0,
    input_dropout: float = 0.0,
    label_smoothing: float | None = None,
    shift: int = 0,
    profile: PathLike | Profile | None = None,
    steps: int | None = None,
    weight_bits: int | None = None,
    init: Any = None,
    task: str | None = None,
    target: Columns = None,
    validation_share: float | None = None,
    seed: int = 0,
    device: str = "auto",
    restart: bool = False,
    on_report: Callable[[TrainingReport], None] | None = None,
) -> Network:
    """Train on the training split of `data`; `profile` is the command's `--for`.

    With `output`, the model is saved there, and an interrupted run resumes from
    `output` + ".checkpoint". `on_report` receives the scores and the history.
    """
    from spikeport.training.problem import Problem
    from spikeport.training.run import run_training

    settings = Settings(
        encoder=encoder or "dense",
        inputs=inputs,
        hidden=widths(hidden),
        epochs=epochs,
        batch_size=batch_size,
        learning_rate=learning_rate,
        recipe=recipe,
        delays=delays,
        weight_bounds=None if weight_bounds is None else checked_bounds(weight_bounds),
        max_delay=max_delay,
        window=window,
        window_weight=window_weight,
        event_weight=event_weight,
        dropout=dropout,
        input_dropout=input_dropout,
        label_smoothing=label_smoothing,
        shift=shift,
        validation_share=validation_share,
        seed=seed,
    )
    chip = _chip(profile, Options(steps=steps, weight_bits=weight_bits))
    checkpoint = None if output is None else Path(f"{output}.checkpoint")
    check_model_path(output)
    InputFiles.of(train, locals()).check_outputs(output, checkpoint)
    given = (
        None if init is None else as_network(init, Reading(weight_bounds, max_delay, optional=True))
    )
    start = cast(Network | None, given)  # every other kind is signed
    if start is not None and (start.signed):
        raise InputError("--init has weights of both signs; train only makes positive ones.")
    if start is not None:
        settings = replace(_fine_tuning(settings, start, chip), encoder=_kept(encoder, start))
    spikes = (settings.inputs or 0) if settings.encoder == "none" else None
    loaded = load_data(data, target, network=start, spike_inputs=spikes)
    problem = Problem(loaded, task, settings, start)
    settings = settings.completed(problem.features, len(problem.train), chip)
    network, report = run_training(problem, settings, chip, start, device, checkpoint, restart)
    if output is not None and checkpoint is not None:
        save(network, output)
        checkpoint.unlink(missing_ok=True)
    if on_report:
        on_report(report)
    return network


def _chip(profile: PathLike | Profile | None, options: Options) -> Profile | None:
    if profile is not None:
        chip = options.applied_to(load_profile(profile))
        warn(outdated_figures(chip))
        return chip
    if options.steps or options.weight_bits:
        raise InputError("--steps and --weight-bits describe a chip; name it with --for PROFILE.")
    return None


def _kept(encoder: str | None, start: Network) -> str:
    """A sparse encoder stays as it is, unless a dense one is asked for."""
    kind = "dense" if isinstance(start.encoder, Affine) else "direct"
    kind = "none" if start.takes_spikes else kind
    if encoder not in (None, kind) and (encoder, kind) != ("dense", "direct"):
        raise InputError(f"--encoder is {encoder}, but that of --init is {kind}; leave it out.")
    return encoder or kind


def _fine_tuning(settings: Settings, start: Network, chip: Profile | None) -> Settings:
    hidden = tuple(block.size for block in start.levels)
    if settings.inputs not in (None, start.n_inputs) or settings.hidden not in (None, hidden):
        raise InputError(
            f"--init has {start.n_inputs} inputs and layers of {list(hidden)}; leave out --inputs "
            "and --hidden, which differ."
        )
    rate = settings.learning_rate or (None if chip else _FINE_TUNING_RATE)
    return replace(settings, inputs=start.n_inputs, hidden=hidden, learning_rate=rate)
