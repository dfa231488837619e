"""`spikeport train`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, TypedDict, Unpack, cast

from hardware_profiles import Profile, load_profile
from hardware_profiles.corrections import outdated_figures
from mapper import Options
from snn_models import Affine, Network
from spikeport.access import PathLike
from spikeport.commands.calls import Call
from spikeport.commands.declaring import Flag, declared
from spikeport.commands.keywords import (
    AnyData,
    Output,
    ResolutionKeywords,
    SeedKeywords,
    TaskKeywords,
)
from spikeport.commands.save import check_model_path, save
from spikeport.data.loading import load_data
from spikeport.errors import InputError, warn
from spikeport.readers.author_style import Bounds, checked_bounds
from spikeport.readers.models import Reading, as_network
from spikeport.training.result import TrainingReport
from spikeport.training.settings import Settings, widths

# Fine-tuning starts from a good network, which the full rate would throw away. For a chip,
# the network has far to go, and keeps the full rate.
_FINE_TUNING_RATE = 0.01


class ShapeKeywords(TypedDict, total=False):
    """The network"""

    encoder: str | None
    """dense (the default) trains a full matrix. direct turns each feature into spike times, and
    spares the host. none takes the data as spike times."""
    inputs: int | None
    """Input neurons. A direct encoder has two per feature, or one."""
    hidden: str | int | Sequence[int] | None
    """Widths of the spiking layers, such as 60,60."""
    delays: str | None
    """Train a delay for each synapse, or for each neuron's input and output: synapse or neuron."""
    weight_bounds: Bounds
    """The least and largest weight of a synapse, as b,B (default: 0.0001,10). The encoder and
    decoder are not bounded."""
    max_delay: float | None
    """The longest delay (default: 1)."""
    init: Any
    """Start from this model. To train it for one chip instance, use finetune."""


class LearningKeywords(TypedDict, total=False):
    """Learning"""

    epochs: int | None
    """Passes over the data; the default depends on its size."""
    batch_size: int | None
    """Samples per update: by default 100, or 200 for large data."""
    learning_rate: float | None
    """By default 0.03, or 0.01 when a model is trained further for no particular chip."""
    recipe: Annotated[str, Flag(default="log")]
    """log learns the logarithm of each weight, and centres the output times before the decoder.
    clamp learns the weight itself, as Neuman, Dold and Petersen do."""
    validation_share: float | None
    """Hold out this share of the training samples, to choose the best epoch. By default the data's
    own validation split does that, or else a tenth of the samples, at most 5,000."""
    device: Annotated[str, Flag(default="auto")]
    """auto, cpu, cuda, or another torch device."""
    restart: bool
    """Discard an unfinished run."""
    on_report: Annotated[Callable[[TrainingReport], None] | None, Flag(python_only=True)]
    """A function that receives the scores and the history."""


class PenaltyKeywords(TypedDict, total=False):
    """Regularisation"""

    window: float | None
    """Penalise spikes that come this long after a sample's first input."""
    window_weight: Annotated[float, Flag(default=0.1)]
    """The strength of that penalty."""
    event_weight: Annotated[float, Flag(default=0.0)]
    """The strength of a penalty on synaptic events."""
    dropout: Annotated[float, Flag(default=0.0)]
    """Dropout before the decoder."""
    input_dropout: Annotated[float, Flag(default=0.0)]
    """Dropout before the encoder."""
    label_smoothing: float | None
    """By default 0.1 for images, else 0."""
    shift: Annotated[int, Flag(default=0)]
    """Move images by up to this many pixels."""


class TrainKeywords(
    ShapeKeywords,
    LearningKeywords,
    PenaltyKeywords,
    ResolutionKeywords,
    TaskKeywords,
    SeedKeywords,
    total=False,
):
    profile: Annotated[PathLike | Profile | None, Flag(spellings=("--for",))]
    """Train through this chip's faults."""


@declared
def train(
    data: AnyData,
    output: Annotated[Output, "The model file to write."] = None,
    **keywords: Unpack[TrainKeywords],
) -> Network:
    """Train an affine spiking network on the training split of `data`, and return it.

        network = spikeport.train((x, y), hidden=[60, 60])
        outputs = network(x)

    `data` is a file, a data set's name, or a pair of samples and targets. With `output`, the model
    is saved there, and an interrupted run resumes from `output` + ".checkpoint". `profile` is the
    command's `--for`.
    """
    call = Call(train, locals())
    from spikeport.training.problem import Problem
    from spikeport.training.run import run_training

    settings = _settings(call, keywords)
    resolution = Options(steps=keywords["steps"], weight_bits=keywords["weight_bits"])
    chip = _chip(keywords["profile"], resolution)
    checkpoint = None if output is None else Path(f"{output}.checkpoint")
    check_model_path(output)
    call.input_files().check_outputs(output, checkpoint)
    if (start := _start(keywords["init"], call.gathered(Reading, optional=True))) is not None:
        encoder = _kept(keywords["encoder"], start)
        settings = replace(_fine_tuning(settings, start, chip), encoder=encoder)
    spikes = (settings.inputs or 0) if settings.encoder == "none" else None
    loaded = load_data(data, keywords["target"], network=start, spike_inputs=spikes)
    problem = Problem(loaded, keywords["task"], settings, start)
    settings = settings.completed(problem.features, len(problem.train), chip)
    network, report = run_training(
        problem,
        settings,
        chip,
        resolution,
        start,
        keywords["device"],
        checkpoint,
        keywords["restart"],
    )
    if output is not None and checkpoint is not None:
        save(network, output)
        checkpoint.unlink(missing_ok=True)
    if on_report := keywords["on_report"]:
        on_report(report)
    return network


def _settings(call: Call, keywords: ShapeKeywords) -> Settings:
    bounds = keywords["weight_bounds"]
    return call.gathered(
        Settings,
        encoder=keywords["encoder"] or "dense",
        hidden=widths(keywords["hidden"]),
        weight_bounds=None if bounds is None else checked_bounds(bounds),
    )


def _start(init: Any, reading: Reading) -> Network | None:
    if init is None:
        return None
    start = cast(Network, as_network(init, reading))  # every other kind is signed
    if start.signed:
        raise InputError(
            "--init has weights of both signs; train only makes positive ones. To train a network "
            "of leaky neurons further for a chip, use: spikeport finetune MODEL DATA --profile P."
        )
    return start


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
