"""`spikeport map`."""

import logging
from dataclasses import replace
from functools import partial
from typing import Any, cast

from hardware_profiles import Profile, load_profile
from mapper import Deployment, Options
from mapper.affine.calibration import AffineCalibration
from mapper.affine.chip_weights import nominal_network, unmapped
from mapper.affine.integer_decoder import check_classifier
from mapper.kinds import checked_profile
from snn_models.model import Model
from spikeport.access import InputFiles, PathLike
from spikeport.analysis.validation.answer_checks import checked_outputs
from spikeport.analysis.validation.warnings import mapping_warnings
from spikeport.commands.integer_decoder import fitted_to
from spikeport.commands.mismatch import for_that_chip, threshold_errors
from spikeport.commands.options import check_unchanged, profile_for, with_settled_rule
from spikeport.commands.save import check_deployment_path, save
from spikeport.data.loading import Parsed, calibration_samples, example_samples, load_data
from spikeport.data.samples import Samples
from spikeport.data.spike_lists import SpikeList, check_spike_path, seconds_per, write_spikes
from spikeport.data.tasks import as_input_errors, calibrated, known_task, task_of
from spikeport.errors import InputError, warn
from spikeport.portable.columns import Columns
from spikeport.readers.author_style import Bounds
from spikeport.readers.labelling import Classes
from spikeport.readers.models import (
    Choices,
    Reading,
    as_deployment,
    as_layers,
    as_model,
    as_network,
)

_UNUSED = (
    "This is a deployment, so it was kept as it is, and --calibration was not used. Give the model "
    "to map it anew."
)


def map(
    model: Any,
    profile: PathLike | Profile | None = None,
    calibration: Any = None,
    *,
    output: PathLike | None = None,
    task: str | None = None,
    target: Columns = None,
    layout: str | None = None,
    window: float | None = None,
    steps: int | None = None,
    weight_bits: int | None = None,
    tau_ratio: float | None = None,
    plain: bool = False,
    stream: bool = False,
    weight_bounds: Bounds = None,
    max_delay: float | None = None,
    last_spike: float | None = None,
    framework: str | None = None,
    dt: float | None = None,
    reset: str | None = None,
    convention: Choices = None,
    readout: str | None = None,
    bin: float | None = None,
    carry_over: bool = False,
    duration: float | None = None,
    time_origin: str | None = None,
    input: str | None = None,
    output_name: str | None = None,
    classes: Classes = None,
    threshold: float | None = None,
    seed: int = 0,
    input_spikes: PathLike | None = None,
    input_data: Any = None,
    integer_decoder: PathLike | None = None,
    chip_weights: bool = False,
    recorded: Any = None,
    time_unit: str | None = None,
) -> Deployment:
    """Map a model to a profile, calibrating on the training split of `calibration`, or all of it.

    The deployment is also saved if `output` is given. `input_spikes` gets the spikes to play into
    the chip for `input_data`, by default the samples that `validate` would score in `calibration`.
    `integer_decoder` gets the result of `spikeport.integer_decoder`. A deployment that is given as
    the model is used as it is.

    With `chip_weights`, the model is the chip's own whole weights, which are kept. With
    `recorded`, it is the deployment that gave those spikes for `input_data`, and it is mapped
    again for that very chip.
    """
    reading = Reading.of(locals())
    task = reading.task(task)
    options = Options(window, steps, weight_bits, tau_ratio, plain, seed, stream)
    check_deployment_path(output)
    inputs = InputFiles.of(map, locals())
    inputs.check_outputs(output, input_spikes, integer_decoder)
    _check_flags(input_spikes, input_data, chip_weights, recorded, time_unit)
    parsed = Parsed(calibration)
    to_play = parsed if input_data is None else Parsed(input_data)
    if recorded is not None:
        model = as_deployment(model, "map --recorded")
        check_unchanged(model, profile, options)
        profile, options = model.profile, model.known_source.options
    if chip_weights:
        check_unchanged(None, None, replace(options, window=None, steps=None))
        chip = load_profile(Model.default_profile if profile is None else profile)
        model = nominal_network(as_layers(model), chip, seconds_per(time_unit))
    example = None if calibration is None else partial(example_samples, parsed, target, True, False)
    given = as_model(model, reading, example)
    if integer_decoder is not None:
        check_classifier(as_network(given))
    if isinstance(given, Deployment) and recorded is None:
        _check_as_it_is(given, profile, options, task)
        samples = None
        if calibration is not None or integer_decoder is not None:
            samples = calibration_samples(parsed, given, target, layout)
        played = None if input_spikes is None else _played(to_play, given, samples, target, layout)
        unused = samples is not None and integer_decoder is None and played is None
        _deliver(given, samples, played, [_UNUSED] * unused, output, input_spikes, integer_decoder)
        return given
    network = with_settled_rule(as_network(given), [parsed], target, layout)
    given = given if isinstance(given, Deployment) else network
    checked_profile(network, chip := profile_for(network, profile), options)
    samples = calibration_samples(parsed, given, target, layout)
    played = None if input_spikes is None else _played(to_play, given, samples, target, layout)
    stated = task_of(given, samples, task, check_targets=False) if task else known_task(given, None)
    prepared = calibrated(network, samples, options, stated)
    if chip_weights:
        with as_input_errors():
            deployment = unmapped(
                cast(AffineCalibration, prepared), chip, options, seconds_per(time_unit)
            )
    elif recorded is not None:
        errors = threshold_errors(model, to_play, recorded, time_unit=time_unit, target=target)
        deployment = for_that_chip(model, errors, prepared)
    else:
        deployment = prepared.deploy(chip, options)
    found = _warnings(deployment, prepared.tried(deployment), "calibration samples")
    _deliver(deployment, samples, played, found, output, input_spikes, integer_decoder)
    return deployment


def _check_as_it_is(given: Deployment, profile: Any, options: Options, task: str | None) -> None:
    check_unchanged(given, profile, options)
    if task not in (None, given.task):
        raise InputError("--task applies to mapping, but this is a deployment. Leave it out.")


def _played(
    source: Parsed,
    given: Model | Deployment,
    calibrating: Samples | None,
    target: Columns,
    layout: str | None,
) -> Samples:
    if source.source is None:
        raise InputError("--input-spikes needs samples to play; add --input-data DATA.")
    how: Any = {"layout": layout, "calibration": calibrating}
    samples = load_data(source, target, network=given, optional_target=True, **how).test
    return samples.for_features(as_network(given).n_features)


def _deliver(
    deployment: Deployment,
    calibrating: Samples | None,
    played: Samples | None,
    found: list[str],
    output: PathLike | None,
    input_spikes: PathLike | None,
    integer_decoder: PathLike | None,
) -> None:
    warnings = [
        warning for samples in (calibrating, played) if samples for warning in samples.warnings
    ]
    found = found + (_warnings(deployment, played, "samples to play") if played else [])
    warn(dict.fromkeys((*warnings, *mapping_warnings(deployment), *found)))
    if output is not None:
        save(deployment, output)
    if input_spikes is not None and played is not None:
        write_spikes(input_spikes, SpikeList.of_inputs(deployment, played), deployment.program)
    if integer_decoder is not None and calibrating is not None:
        decoder = fitted_to(deployment, calibrating)
        save(decoder, integer_decoder)
        logging.getLogger("spikeport").info("%s", decoder)


def _warnings(deployment: Deployment, samples: Samples, noun: str) -> list[str]:
    task = task_of(deployment, samples, None, check_targets=False)
    return list(checked_outputs(deployment, samples, task, None, "Checking")[1].warnings(noun))


def _check_flags(
    input_spikes: Any, input_data: Any, chip_weights: bool, recorded: Any, time_unit: str | None
) -> None:
    if input_spikes is not None:
        check_spike_path(input_spikes)
    elif input_data is not None and recorded is None:
        raise InputError("--input-data needs a file to write to; add --input-spikes FILE.")
    if chip_weights and recorded is not None:
        raise InputError("--chip-weights keeps the weights and --recorded changes them; drop one.")
    if time_unit and not chip_weights and recorded is None:
        raise InputError("--time-unit belongs to --chip-weights or --recorded; leave it out.")
