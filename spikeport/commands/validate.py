"""`spikeport validate`."""

from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

from hardware_profiles import Profile
from hardware_profiles.host_profiles import DEFAULT_HOST
from mapper import Deployment, Options
from mapper.calibration import Calibration
from mapper.kinds import checked_profile
from snn_models.model import Model
from snn_models.origin import Task
from spikeport.access import InputFiles, PathLike
from spikeport.analysis.explain import measuring
from spikeport.analysis.proof.enclosure import Margins
from spikeport.analysis.tuning.probe import with_fewer_steps
from spikeport.analysis.validation.expectation import expected_outputs
from spikeport.analysis.validation.provenance import with_command
from spikeport.analysis.validation.recorded import Recorded
from spikeport.analysis.validation.scoring import Scoring, score
from spikeport.analysis.validation.verdict import Tolerances, raise_failures
from spikeport.commands.options import (
    DataOptions,
    HostOptions,
    SpikeOptions,
    check_unchanged,
    profile_for,
)
from spikeport.commands.save import check_deployment_path, save
from spikeport.data.samples import Samples
from spikeport.data.tasks import calibrated, task_of
from spikeport.errors import InputError, warn
from spikeport.parallel import executor_for
from spikeport.portable.columns import Columns
from spikeport.readers.author_style import Bounds
from spikeport.readers.labelling import Classes
from spikeport.readers.models import Choices, Reading, as_model, as_network
from spikeport.reports.folder import planned_files, write_report
from spikeport.results.report import Report

_UNUSED = "--calibration was not used: a saved deployment is already calibrated."


def validate(
    model: Any,
    data: Any,
    *,
    profile: PathLike | Profile | None = None,
    calibration: Any = None,
    engine: str = "native",
    cross_check: int | None = None,
    chips: int = 1,
    calibrate_per_chip: bool = False,
    limit: int | None = None,
    seed: int = 0,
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
    expect: Any = None,
    min_agreement: float | None = None,
    max_deviation: float | None = None,
    max_output_error: float | None = None,
    explain: bool = False,
    weight_tolerance: float = 0.0,
    input_radius: float = 0.0,
    recorded: Any = None,
    time_unit: str | None = None,
    fit_decoder: float | None = None,
    output: PathLike | None = None,
    save_spikes: bool = False,
    host: PathLike = DEFAULT_HOST,
    baseline: Any = None,
    baseline_energy: str | float | None = None,
    rate: float | None = None,
    out: PathLike | None = None,
    executor: Executor | None = None,
    scheduler: str | None = None,
) -> Report:
    """Simulate a deployment, or a model mapped to `profile`, and compare it with the analysis.

    `recorded` takes the place of the simulation. `output` gets the deployment that was scored.
    Raises `ToleranceError` or `CrossCheckError`, which carry the report, after `out` is written.
    """
    reading = Reading.of(locals())
    task = reading.task(task)
    options = Options(window, steps, weight_bits, tau_ratio, plain, seed, stream)
    samples = DataOptions(data, calibration, target, task, limit, layout)
    spikes = SpikeOptions(
        chips, engine, cross_check, calibrate_per_chip, recorded, time_unit, fit_decoder
    )
    tolerances = Tolerances(min_agreement, max_deviation, max_output_error)
    margins = Margins(weight_tolerance, input_radius)
    hosting = HostOptions(host, baseline, baseline_energy, rate)
    check_deployment_path(output)
    inputs = InputFiles.of(validate, locals())
    inputs.check_outputs(output, *planned_files("validate", out, save_spikes))

    given = samples.settled(as_model(model, reading, samples.example))
    network, chip = as_network(given), _profile(given, profile, options, recorded is not None)
    calibrating, hold_out = None, isinstance(given, Model) or calibrate_per_chip
    if hold_out or explain:
        calibrating, scored = samples.split(given, options.seed, hold_out)
    else:
        scored = samples.scored(given)
    scoring = _scoring(task_of(given, scored, task), options.seed, spikes, chip)
    tolerances.check_task(scoring.task)
    stated = samples.stated_task(scoring.task, scored)
    warnings = scoring.warnings + (_UNUSED,) * (calibration is not None and calibrating is None)
    recording = None
    if recorded is not None and isinstance(given, Deployment):
        recording = Recorded(recorded, time_unit, given, scored)
        if fit_decoder is not None:
            given, scored = recording.with_fitted_decoder(scored, fit_decoder, options.seed)
    expected = None if expect is None else expected_outputs(expect, scored, network)
    scoring = replace(scoring, margins=margins, save_spikes=save_spikes, expected=expected)

    scoring = hosting.applied_to(scoring, network, scored)
    with executor_for(executor, scheduler) as workers:
        deployment, prepared = _deployment(given, chip, calibrating, options, stated)
        if prepared and calibrate_per_chip and chip.noise.random:
            scoring = replace(scoring, per_chip_rows=prepared.rows)
        scoring = replace(scoring, warnings=warnings, recorded=recording)
        report = score(deployment, scored, replace(scoring, executor=workers))
    if prepared and isinstance(given, Model):
        report = with_fewer_steps(report, prepared, chip, options, scored, scoring)
    if explain and prepared:
        budget = measuring.explain(deployment, prepared, scored, scoring, report)
        report = report.model_copy(update={"budget": budget})
    values = (options, samples, spikes, tolerances, margins, reading, hosting)
    named = {"model": model, "profile": profile, "expect": expect, "explain": explain}
    report = tolerances.judged(with_command(report, validate, *values, **named))
    if output is not None:
        save(deployment, output)
    if out is not None:
        write_report(report, out, inputs)
    warn(report.warnings)
    raise_failures(report)
    return report


def _scoring(task: Task, seed: int, spikes: SpikeOptions, profile: Profile) -> Scoring:
    checked = spikes.cross_check
    if checked is None and (spikes.engine != "native" or spikes.recorded is not None):
        checked = 0
    alike = (spikes.chips > 1 or spikes.calibrate_per_chip) and not profile.noise.random
    warnings = (
        f"All instances of {profile.name} are alike, so one was simulated as mapped.",
    ) * alike
    return Scoring(task, seed, spikes.chips, checked, spikes.engine, warnings)


def _deployment(
    given: Model | Deployment,
    chip: Profile,
    calibrating: Samples | None,
    options: Options,
    task: Task | None,
) -> tuple[Deployment, Calibration | None]:
    if isinstance(given, Model):
        assert calibrating is not None
        prepared = calibrated(given, calibrating, options, task)
        return prepared.deploy(chip, options), prepared
    source = given.known_source
    return given, (
        calibrated(source.network, calibrating, source.options, task) if calibrating else None
    )


def _profile(given: Model | Deployment, profile: Any, options: Options, recorded: bool) -> Profile:
    if isinstance(given, Model):
        if recorded:
            raise InputError("--recorded needs the deployment that was played; save one with map.")
        chip = profile_for(given, profile)
        checked_profile(given, chip, options)
        return chip
    check_unchanged(given, profile, options)
    return given.profile
