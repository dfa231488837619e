"""`spikeport map`."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Annotated, Any, Unpack, cast

from hardware_profiles import load_profile
from mapper import Deployment, Options
from mapper.affine.calibration import AffineCalibration
from mapper.affine.chip_weights import nominal_network, unmapped
from mapper.affine.integer_decoder import check_classifier
from mapper.kinds import checked_profile
from snn_models.model import Model
from spikeport.access import PathLike
from spikeport.analysis.validation.answer_checks import checked_outputs
from spikeport.analysis.validation.warnings import mapping_warnings
from spikeport.commands.calls import Call
from spikeport.commands.declaring import Flag, declared
from spikeport.commands.integer_decoder import fitted_to
from spikeport.commands.keywords import (
    AnyProfile,
    LayoutKeywords,
    MappingKeywords,
    ModelOrDeployment,
    Output,
    ReadingKeywords,
    SeedKeywords,
    TaskKeywords,
    TimeUnitKeywords,
)
from spikeport.commands.mismatch import for_that_chip, threshold_errors
from spikeport.commands.options import check_unchanged, profile_for, with_settled_rule
from spikeport.commands.save import check_deployment_path, save
from spikeport.data.loading import Parsed, calibration_samples, example_samples, load_data
from spikeport.data.samples import Samples
from spikeport.data.spike_lists import SpikeList, check_spike_path, seconds_per, write_spikes
from spikeport.data.tasks import as_input_errors, calibrated, known_task, task_of
from spikeport.errors import InputError, warn
from spikeport.portable.columns import Columns
from spikeport.readers.models import Reading, as_deployment, as_layers, as_model, as_network

_UNUSED = (
    "This is a deployment, so it was kept as it is, and --calibration was not used. Give the model "
    "to map it anew."
)


class ChipKeywords(TimeUnitKeywords, total=False):
    """Recordings"""

    input_spikes: Annotated[PathLike | None, Flag(written=True)]
    """Write the spikes to play into the chip: .csv, .npz or .nir."""
    input_data: Any
    """The data that is played into the chip (default: the calibration data's test split)."""
    recorded: Any
    """Spikes that the given deployment gave on one chip: map it again for that very chip."""
    chip_weights: bool
    """The model holds the chip's own whole weights, and the data its input spike times. A silent
    output neuron counts as firing at the end of the longest run that the chip allows."""


class MapKeywords(
    SeedKeywords,
    MappingKeywords,
    TaskKeywords,
    LayoutKeywords,
    ReadingKeywords,
    ChipKeywords,
    total=False,
):
    integer_decoder: Annotated[PathLike | None, Flag(written=True)]
    """Write an .npz decoder for hosts without floating point."""


@declared
def map(
    model: ModelOrDeployment,
    profile: AnyProfile = None,
    calibration: Annotated[Any, "The data to calibrate on: its training split, or all."] = None,
    *,
    output: Output = None,
    **keywords: Unpack[MapKeywords],
) -> Deployment:
    """Map a model to a chip, and return the deployment: all that the chip and its host need.

        deployment = spikeport.map("net.onnx", "loihi1", x_train, output="net.safetensors")

    `model` is a file, a torch module, a NIR graph, or a result of `load` or `train`. `calibration`
    holds typical samples, to which the time window and the rounding are fitted. `validate`,
    `predict`, `simulate` and `export` take the result. A deployment that is given as the model is
    used as it is. Raises `DoesNotFitError` if the chip cannot hold the network.
    """
    call = Call(map, locals())
    reading, options = call.gathered(Reading), call.gathered(Options, steps=None)
    job = call.gathered(_Job, task=reading.task(keywords["task"]))
    call.input_files().check_outputs(output, job.input_spikes, job.integer_decoder)
    if job.recorded is not None:
        model = as_deployment(model, "map --recorded")
        check_unchanged(model, profile, reading.for_mapping(options, model))
        profile, options = model.profile, model.known_source.options
    if job.chip_weights:
        check_unchanged(None, None, replace(options, window=None))
        chip = load_profile(Model.default_profile if profile is None else profile)
        model = nominal_network(as_layers(model), chip, seconds_per(job.time_unit))
    example = partial(example_samples, job.parsed, job.target, True, False)
    given = as_model(model, reading, None if calibration is None else example)
    if job.recorded is None:
        options = reading.for_mapping(options, given)
    if job.integer_decoder is not None:
        check_classifier(as_network(given))
    if isinstance(given, Deployment) and job.recorded is None:
        return _kept(job, given, profile, options)
    return _mapped(job, given, profile, options)


@dataclass(frozen=True)
class _Job:
    """The samples that `map` reads, and the files that it writes."""

    calibration: Any
    task: str | None
    target: Columns
    layout: str | None
    output: PathLike | None
    input_spikes: PathLike | None
    input_data: Any
    integer_decoder: PathLike | None
    chip_weights: bool
    recorded: Any
    time_unit: str | None

    def __post_init__(self) -> None:
        check_deployment_path(self.output)
        if self.input_spikes is not None:
            check_spike_path(self.input_spikes)
        elif self.input_data is not None and self.recorded is None:
            raise InputError("--input-data needs a file to write to; add --input-spikes FILE.")
        if self.chip_weights and self.recorded is not None:
            raise InputError(
                "--chip-weights keeps the weights and --recorded changes them; drop one."
            )
        if self.time_unit and not self.chip_weights and self.recorded is None:
            raise InputError("--time-unit belongs to --chip-weights or --recorded; leave it out.")

    @cached_property
    def parsed(self) -> Parsed:
        return Parsed(self.calibration)

    @cached_property
    def to_play(self) -> Parsed:
        return self.parsed if self.input_data is None else Parsed(self.input_data)

    def played(self, given: Model | Deployment, calibrating: Samples | None) -> Samples | None:
        if self.input_spikes is None:
            return None
        if self.to_play.source is None:
            raise InputError("--input-spikes needs samples to play; add --input-data DATA.")
        how: Any = {"layout": self.layout, "calibration": calibrating, "optional_target": True}
        samples = load_data(self.to_play, self.target, network=given, **how).test
        return samples.for_features(as_network(given).n_features)


def _kept(job: _Job, given: Deployment, profile: Any, options: Options) -> Deployment:
    check_unchanged(given, profile, options)
    if job.task not in (None, given.task):
        raise InputError("--task applies to mapping, but this is a deployment. Leave it out.")
    samples = None
    if job.calibration is not None or job.integer_decoder is not None:
        samples = calibration_samples(job.parsed, given, job.target, job.layout)
    played = job.played(given, samples)
    unused = samples is not None and job.integer_decoder is None and played is None
    return _delivered(job, given, samples, played, [_UNUSED] if unused else [])


def _mapped(job: _Job, given: Model | Deployment, profile: Any, options: Options) -> Deployment:
    network = with_settled_rule(as_network(given), [job.parsed], job.target, job.layout)
    given = given if isinstance(given, Deployment) else network
    checked_profile(network, chip := profile_for(network, profile), options)
    samples = calibration_samples(job.parsed, given, job.target, job.layout)
    played, task, unit = job.played(given, samples), job.task, job.time_unit
    stated = task_of(given, samples, task, check_targets=False) if task else known_task(given, None)
    prepared = calibrated(network, samples, options, stated)
    if job.chip_weights:
        with as_input_errors():
            deployment = unmapped(
                cast(AffineCalibration, prepared), chip, options, seconds_per(unit)
            )
    elif isinstance(given, Deployment):
        errors = threshold_errors(
            given, job.to_play, job.recorded, time_unit=unit, target=job.target
        )
        deployment = for_that_chip(given, errors, prepared)
    else:
        deployment = prepared.deploy(chip, options)
    found = _warnings(deployment, prepared.tried(deployment), "calibration samples")
    return _delivered(job, deployment, samples, played, found)


def _delivered(
    job: _Job,
    deployment: Deployment,
    calibrating: Samples | None,
    played: Samples | None,
    found: list[str],
) -> Deployment:
    warnings = [
        warning for samples in (calibrating, played) if samples for warning in samples.warnings
    ]
    found = found + (_warnings(deployment, played, "samples to play") if played else [])
    warn(dict.fromkeys((*warnings, *mapping_warnings(deployment), *found)))
    if job.output is not None:
        save(deployment, job.output)
    if job.input_spikes is not None and played is not None:
        write_spikes(job.input_spikes, SpikeList.of_inputs(deployment, played), deployment.program)
    if job.integer_decoder is not None and calibrating is not None:
        decoder = fitted_to(deployment, calibrating)
        save(decoder, job.integer_decoder)
        logging.getLogger("spikeport").info("%s", decoder)
    return deployment


def _warnings(deployment: Deployment, samples: Samples, noun: str) -> list[str]:
    task = task_of(deployment, samples, None, check_targets=False)
    return list(checked_outputs(deployment, samples, task, None, "Checking")[1].warnings(noun))
