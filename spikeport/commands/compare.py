"""`spikeport compare`."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

from hardware_profiles import Profile, load_profile, neuron_of
from hardware_profiles.loading import builtin_names
from mapper import Deployment, DoesNotFitError, Options
from mapper.calibration import Calibration
from snn_base.progress import progress
from spikeport.access import PathLike
from spikeport.analysis.tuning.knobs import energy_knob
from spikeport.analysis.tuning.probe import with_fewer_steps
from spikeport.analysis.tuning.tuner import Tuner, cheapest, setting_of
from spikeport.analysis.validation.scoring import Remembered, Scoring, score
from spikeport.commands.calls import Call
from spikeport.commands.declaring import declared
from spikeport.commands.grid import as_list
from spikeport.commands.keywords import (
    AgreementKeywords,
    AnyData,
    AnyModel,
    CalibrationData,
    Chips,
    ReportFolder,
    ScoringKeywords,
    SearchKeywords,
)
from spikeport.commands.request import Request
from spikeport.data.samples import Samples
from spikeport.data.tasks import calibrated
from spikeport.errors import InputError, warn
from spikeport.parallel import executor_for, in_order
from spikeport.reports.folder import write_comparison
from spikeport.results.comparison import Comparison, Row, comparison_verdict, leader


class CompareKeywords(AgreementKeywords, SearchKeywords, ScoringKeywords, total=False):
    profiles: str | Sequence[PathLike | Profile] | None
    """The chips: names or files, with commas (default: all that are built in)."""


@declared
def compare(
    model: AnyModel,
    data: AnyData,
    *,
    calibration: CalibrationData = None,
    chips: Chips = 5,
    out: ReportFolder = None,
    **keywords: Unpack[CompareKeywords],
) -> Comparison:
    """Map and validate a model on several chips, by default all the built-in ones.

        print(spikeport.compare("net.onnx", (x, y), profiles=["loihi1", "spinnaker2"]))

    `model` and `data` are as for `validate`. Each of the result's `rows` has a chip's `report`, or
    the `reason` why the network does not fit it. `weight_bits` and `tau_ratio` apply to the chips
    that can take them. With `min_agreement`, each chip is first tuned to its cheapest setting that
    keeps this share of the labels, plus `margin`, on calibration data.
    """
    request = Request(Call(compare, locals()))
    options, goal, named = request.options, request.tolerances, keywords["profiles"]
    if not (listed := as_list(builtin_names() if named is None else named)):
        raise InputError("--profiles is empty; list some, such as loihi1,spinnaker2.")
    if keywords["margin"] and not goal.given:
        raise InputError("--margin is added to a target; give one with --min-agreement.")
    network = request.network()
    chosen = [load_profile(profile) for profile in listed]
    calibrating, scored = request.samples.split(network, options.seed)
    scoring = request.priced(request.scoring(network, scored), network, scored)
    scoring = replace(scoring, remembered=Remembered(network, scored))
    mapper: Tuner | Calibration = (
        Tuner(network, options, calibrating, scoring, goal, keywords["margin"])
        if goal.given
        else calibrated(network, calibrating, options, scoring.task)
    )
    with executor_for(keywords["executor"], keywords["scheduler"]) as workers:
        rows = _rows(mapper, chosen, options, scored, scoring, workers)
    comparison = Comparison(
        verdict=comparison_verdict(rows),
        rate=scoring.rate,
        data=scored.name,
        samples=len(scored),
        task=scoring.task,
        host=scoring.host.name,
        min_agreement=goal.min_agreement,
        rows=tuple(rows),
    )
    if out is not None:
        write_comparison(comparison, out)
    warn(comparison.warnings)
    return comparison


def _rows(
    mapper: Tuner | Calibration,
    profiles: list[Profile],
    options: Options,
    scored: Samples,
    scoring: Scoring,
    workers: Executor | None,
) -> list[Row]:
    """A row for each chip. The leader is also tried with fewer steps, unless it was tuned."""
    rows, tasks = [], (partial(_row, mapper, chip, options, scored, scoring) for chip in profiles)
    with progress("Comparing profiles", len(profiles)) as advance:
        for row in in_order(tasks, workers):
            rows.append(row)
            advance(1)
    if isinstance(mapper, Calibration) and (best := leader(rows)[0]):
        place = [row.report is best for row in rows].index(True)
        applied = _options_for(profiles[place], options)[0]
        best = with_fewer_steps(best, mapper, profiles[place], applied, scored, scoring)
        rows[place] = rows[place].model_copy(update={"report": best})
    return rows


def _row(
    mapper: Tuner | Calibration,
    profile: Profile,
    options: Options,
    scored: Samples,
    scoring: Scoring,
) -> Row:
    applied, warnings = _options_for(profile, options)
    try:
        deployment, chosen = _deployed(mapper, profile, applied)
    except DoesNotFitError as error:
        return Row(profile=profile.name, evidence=profile.evidence, fits=False, reason=str(error))
    report = score(deployment, scored, replace(scoring, warnings=warnings))
    meets = not list(mapper.goal.broken(report)) if isinstance(mapper, Tuner) else None
    return Row(
        profile=profile.name,
        evidence=profile.evidence,
        fits=True,
        report=report,
        chosen=chosen,
        meets=meets,
    )


def _deployed(
    mapper: Tuner | Calibration, profile: Profile, options: Options
) -> tuple[Deployment, dict[str, Any] | None]:
    """A chip that cannot meet the target gets the setting that comes nearest."""
    if isinstance(mapper, Calibration):
        return mapper.deploy(profile, options), None
    if (knob := energy_knob(mapper.calibration.network, profile, options)) is None:
        return mapper.calibration.deploy(profile, options), None
    deployment = cheapest(mapper, profile, knob, options, None)[1]
    return deployment, setting_of(deployment, knob, options)


def _options_for(profile: Profile, options: Options) -> tuple[Options, tuple[str, ...]]:
    warnings = []
    if options.tau_ratio is not None and neuron_of(profile).tau_windows is None:
        options = replace(options, tau_ratio=None)
        warnings.append("--tau-ratio was not applied: the chip's integer rule sets its decay.")
    if options.weight_bits and options.weight_bits > (profile.weights.bits or options.weight_bits):
        options = replace(options, weight_bits=None)
        warnings.append("--weight-bits was not applied: the chip has fewer.")
    if options.cores and profile.cores is None:
        options = replace(options, cores=None)
        warnings.append("--cores was not applied: the chip has no cores to spread neurons over.")
    return options, tuple(warnings)
