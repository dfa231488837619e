"""`spikeport validate`."""

import math
from dataclasses import replace
from typing import Any

from affine_snn import Network
from hardware_profiles import Profile, load_profile
from mapper import Deployment, Options
from mapper.options import in_range
from simulator.engines import check_engine
from spikeport.commands.map import DEFAULT_PROFILE
from spikeport.errors import InputError, warn
from spikeport.files.access import PathLike, check_writable
from spikeport.files.author_style import Bounds, Clamps
from spikeport.files.data import Columns, load_data
from spikeport.files.models import as_model, as_network
from spikeport.files.samples import Samples
from spikeport.reports.folder import write_report
from spikeport.validation.answers import settle_task
from spikeport.validation.calibration import Calibration, checked_profile, fit_rows, split
from spikeport.validation.cross_check import DEFAULT_SAMPLES
from spikeport.validation.expectation import Expected
from spikeport.validation.report import Report
from spikeport.validation.scoring import Scoring, score
from spikeport.validation.verdict import Tolerances, raise_failures

MAX_CHIPS = 10_000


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
    window: float | None = None,
    steps: int | None = None,
    weight_bits: int | None = None,
    tau_ratio: float | None = None,
    plain: bool = False,
    weight_bounds: Bounds = None,
    max_delay: float | None = None,
    expect: Any = None,
    min_agreement: float | None = None,
    max_deviation: float | None = None,
    max_output_error: float | None = None,
    save_spikes: bool = False,
    out: PathLike | None = None,
) -> Report:
    """Simulate a deployment, or a model mapped to `profile`, and compare it with the analysis.

    Raises `ToleranceError` or `CrossCheckError`, which carry the report, after `out` is written.
    """
    options = Options(
        window=window,
        steps=steps,
        weight_bits=weight_bits,
        tau_ratio=tau_ratio,
        plain=plain,
        seed=seed,
    )
    tolerances = Tolerances(min_agreement, max_deviation, max_output_error)
    check_engine(engine)
    chips = in_range("--chips", chips, int, 1, MAX_CHIPS)
    cross_check = _cross_check_samples(cross_check, engine)
    if out is not None:
        check_writable(out, folder=True)
    given = as_model(model, Clamps(weight_bounds, max_delay))
    network, chip = as_network(given), _profile(given, profile, options)
    needs_calibration = isinstance(given, Network) or calibrate_per_chip
    own = load_data(data, target)
    if needs_calibration:
        calibrating, scored = split(own, calibration, network, target, options.seed)
    else:
        scored = own.test.for_features(network.n_features)
    scored = limited(scored, limit)
    scoring = Scoring(
        task=settle_task(task, scored.targets, network.decoder.n_out, scored.name),
        engine=engine,
        seed=options.seed,
        chips=chips,
        cross_check=cross_check,
        save_spikes=save_spikes,
        expected=None if expect is None else Expected(expect, scored, network),
        notes=_unused(
            chip, chips, calibrate_per_chip, calibration is not None and not needs_calibration
        ),
    )
    tolerances.check_task(scoring.task)
    if calibrate_per_chip and chip.noise.random:
        scoring = replace(scoring, per_chip_rows=fit_rows(calibrating, network, options.seed))
    if isinstance(given, Network):
        given = Calibration(network, calibrating, options).deploy(chip, options)
    report = tolerances.judged(score(given, scored, scoring))
    if out is not None:
        write_report(report, out)
    warn(report.warnings)
    raise_failures(report)
    return report


def limited(samples: Samples, limit: int | None) -> Samples:
    if limit is None:
        return samples
    return samples.subset(slice(in_range("--limit", limit, int, 1, math.inf)))


def _cross_check_samples(count: int | None, engine: str) -> int:
    if count is None:
        return DEFAULT_SAMPLES if engine == "native" else 0
    return in_range("--cross-check", count, int, 0, math.inf)


def _profile(
    given: Network | Deployment, profile: PathLike | Profile | None, options: Options
) -> Profile:
    if isinstance(given, Network):
        chip = load_profile(DEFAULT_PROFILE if profile is None else profile)
        checked_profile(given, chip, options)
        return chip
    chosen = [k for k, value in vars(options).items() if value not in (None, False) and k != "seed"]
    if profile is not None and load_profile(profile) != given.profile:
        chosen.append("profile")
    if chosen:
        raise InputError(
            f"--{chosen[0].replace('_', '-')} applies to mapping, but this is a deployment, "
            f"mapped to {given.profile.name}. Leave it out, or give the model instead."
        )
    return given.profile


def _unused(profile: Profile, chips: int, per_chip: bool, calibration: bool) -> tuple[str, ...]:
    notes = []
    if (chips > 1 or per_chip) and not profile.noise.random:
        notes.append(f"All instances of {profile.name} are alike, so one was simulated as mapped.")
    if calibration:
        notes.append("--calibration was not used: a saved deployment is already calibrated.")
    return tuple(notes)
