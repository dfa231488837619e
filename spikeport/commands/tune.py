"""`spikeport tune`."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any, Unpack

from hardware_profiles import Profile
from mapper import Deployment, Options
from mapper.options import flag
from spikeport.access import PathLike
from spikeport.analysis.energy.host_alone import spared_joules
from spikeport.analysis.tuning.knobs import Knob, best, knobs
from spikeport.analysis.tuning.tuner import Tuner, cheapest, setting_of
from spikeport.analysis.validation.answers import wilson_interval
from spikeport.analysis.validation.scoring import score
from spikeport.analysis.validation.verdict import Tolerances, raise_failures
from spikeport.commands.calls import Call
from spikeport.commands.declaring import declared
from spikeport.commands.keywords import (
    AnyData,
    AnyModel,
    AnyProfile,
    CalibrationData,
    Chips,
    Output,
    ReportFolder,
    ScoringKeywords,
    SearchKeywords,
    ToleranceKeywords,
)
from spikeport.commands.request import Request
from spikeport.commands.save import save
from spikeport.errors import InputError, ToleranceError, warn
from spikeport.parallel import executor_for
from spikeport.reports.folder import write_tuning
from spikeport.results.report import Report
from spikeport.results.tuning import Trial, Tuning


class TuneKeywords(ToleranceKeywords, SearchKeywords, ScoringKeywords, total=False):
    vary: str | Sequence[str] | None
    """steps, weight-bits, tau-ratio or cores; several, with commas, are searched in turn."""


@declared
def tune(
    model: AnyModel,
    data: AnyData,
    *,
    profile: AnyProfile = None,
    calibration: CalibrationData = None,
    chips: Chips = 5,
    output: Output = None,
    out: ReportFolder = None,
    **keywords: Unpack[TuneKeywords],
) -> Tuning:
    """Find the cheapest setting of a chip that meets a target, and confirm it on held-out data.

        tuning = spikeport.tune("net.onnx", (x, y), profile="loihi1", min_agreement=0.99)
        print(tuning.chosen)

    `model` and `data` are as for `validate`, and the target is one or more of the tolerances. The
    result's `deployment` is also saved if `output` is given. Raises `ToleranceError`, which
    carries the result, if no setting meets the target or the held-out data refutes it.
    """
    request = Request(Call(tune, locals()))
    options, goal = request.options, request.tolerances
    if not goal.given:
        raise InputError(
            "tune needs a target: --min-agreement, --max-deviation or --max-output-error."
        )
    network = request.network()
    chip = request.chip(network)
    varied = knobs(keywords["vary"], network, chip, options)
    calibrating, scored = request.samples.split(network, options.seed)
    scoring = replace(request.scoring(network, scored), cross_check=None)
    scoring = request.priced(scoring, network, scored)
    tuner = Tuner(network, options, calibrating, scoring, goal, keywords["margin"])
    with executor_for(keywords["executor"], keywords["scheduler"]) as workers:
        tuning = _searched(tuner, chip, varied, options, workers)
        del tuner  # it remembers much, and the held-out samples need the room
        if tuning.deployment is not None:
            report = score(tuning.deployment, scored, replace(scoring, executor=workers))
            tuning = _confirmed(tuning, request.signed(report), goal, output)
    return _delivered(tuning, output, out)


def _delivered(tuning: Tuning, output: Output, out: ReportFolder) -> Tuning:
    if output is not None and tuning.deployment is not None:
        save(tuning.deployment, output)
    if out is not None:
        write_tuning(tuning, out)
    warn(tuning.warnings)
    if tuning.report:
        raise_failures(Tolerances().judged(tuning.report))
    if tuning.failures:
        raise ToleranceError(" ".join(tuning.failures), tuning)
    return tuning


def _searched(
    tuner: Tuner, profile: Profile, varied: list[Knob], options: Options, executor: Executor | None
) -> Tuning:
    """Each knob in turn, with those before it at their best."""
    trials: list[Trial] = []
    chosen: dict[str, Any] = {}
    kept: tuple[Deployment, dict[str, Any]] | None = None
    for index, knob in enumerate(varied):
        so_far = replace(options, **chosen)
        varied[index] = tuner.suited(knob, profile, so_far)
        tried, deployment = cheapest(tuner, profile, varied[index], so_far, executor)
        trials += tried
        chosen |= setting_of(deployment, knob, options)
        if best(tried).meets:
            kept = (deployment, dict(chosen))
    too_slow = best(tried).reason
    host_macs = deployment.host.macs
    budget = None if kept or too_slow else tuner.budget(deployment)
    flags = " ".join(f"{flag(knob.name)} {chosen[knob.name]:g}" for knob in varied)
    cause = f"the {budget.largest} blocks it" if budget and budget.largest else too_slow
    return Tuning(
        profile=profile.name,
        target=tuner.goal.given,
        margin=tuner.margin,
        judged_samples=len(tuner.judged),
        trials=tuple(trials),
        chosen=kept[1] if kept else None,
        confirmed=None,
        report=None,
        blocked_by=budget,
        rate=tuner.scoring.rate,
        spared_joules=spared_joules(
            tuner.baseline_macs, tuner.scoring.baseline_joules, tuner.scoring.host, host_macs
        ),
        failures=() if kept else (_blocked(varied, flags, cause),),
        deployment=kept[0] if kept else None,
    )


def _blocked(varied: list[Knob], flags: str, fault: str | None) -> str:
    tried = " or ".join(f"{flag(k.name)} from {k.ladder[0]:g} to {k.ladder[-1]:g}" for k in varied)
    cause = f"At the nearest, {flags}, {fault}" if fault else f"{flags} is nearest"
    return (
        f"No setting meets the target, of {tried}, so nothing was saved. {cause}. Relax the "
        "target, or train the network for this chip."
    )


def _confirmed(tuning: Tuning, report: Report, goal: Tolerances, output: PathLike | None) -> Tuning:
    """The cheapest setting only just meets the target, so other samples may miss it by chance."""
    broken, failing = tuple(goal.broken(report)), goal
    least, found = goal.min_agreement, report.agreement
    if least and found is not None and least <= wilson_interval(found, report.samples)[1]:
        failing = replace(goal, min_agreement=None)
    refuted = bool(list(failing.broken(report)))
    changes: dict[str, Any] = {"report": report, "confirmed": not broken}
    changes["warnings"] = report.warnings
    if broken:
        miss = f"On the held-out data: {' '.join(broken)}"
        miss += "" if refuted else " A miss of that size can be chance."
        deployment, source = tuning.deployment, tuning.deployment.source
        warning = f"This deployment missed the target that it was tuned for. {miss}"
        source = replace(source, warnings=(*source.warnings, warning))
        changes["deployment"] = deployment.changed(source=source)
        if output is not None:
            miss += f" The deployment was saved to {output} although it misses the target."
        miss += " Tune again with a --margin."
        changes |= {"failures": (miss,)} if refuted else {"warnings": (miss, *report.warnings)}
    return tuning.model_copy(update=changes)
