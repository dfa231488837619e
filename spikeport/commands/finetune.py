"""`spikeport finetune`."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any, Unpack

from hardware_profiles import load_profile
from mapper import Deployment, Options, calibration_for
from mapper.calibration import Calibration
from mapper.deployment.finetuned import Figures
from mapper.errors import MappingError
from mapper.finetuning.loop import Loop
from mapper.finetuning.playing import SimulatedChip
from mapper.finetuning.tuner import Aims
from mapper.options import in_range
from simulator import Chip
from snn_models.model import Model
from spikeport.analysis.energy.bill import mapping_summary
from spikeport.analysis.validation.scoring import Scoring, score
from spikeport.commands.calls import Call
from spikeport.commands.declaring import Flag, declared
from spikeport.commands.keywords import (
    AnyData,
    AnyProfile,
    CalibrationData,
    DataKeywords,
    HostKeywords,
    MappingKeywords,
    ModelOrDeployment,
    Output,
    ReadingKeywords,
    ReportFolder,
    SeedKeywords,
    TimeUnitKeywords,
    ToleranceKeywords,
)
from spikeport.commands.options import profile_for
from spikeport.commands.own_chip import OwnChip, RunOn
from spikeport.commands.request import Request
from spikeport.commands.save import save
from spikeport.data.samples import Samples
from spikeport.errors import InputError
from spikeport.readers.models import as_network
from spikeport.results.report import Report

_FEWEST_SAMPLES, _MOST_UPDATES = 20, 10_000_000


class AimKeywords(SeedKeywords, total=False):
    """Fine-tuning"""

    labels: bool
    """Aim at the data's labels or targets, instead of the model's answers."""
    fewer_events: bool
    """Halve the synaptic events, for at most half a point of accuracy on held-out samples."""
    updates: int | None
    """How many updates to make; the default depends on the kind of model and on the aim."""
    cross_check: int | None
    """Samples of the result that Brian2 reruns (default: 4; 0 skips it)."""
    run_on: Annotated[RunOn | None, Flag(python_only=True)]
    """Your own chip: run_on(deployment, x) plays the samples, and returns a recording."""
    on_report: Annotated[Callable[[Report], None] | None, Flag(python_only=True)]
    """Is called with the report on the result."""


class FinetuneKeywords(
    AimKeywords,
    MappingKeywords,
    DataKeywords,
    ToleranceKeywords,
    HostKeywords,
    ReadingKeywords,
    TimeUnitKeywords,
):
    pass


@declared
def finetune(
    model: ModelOrDeployment,
    data: AnyData,
    *,
    profile: AnyProfile = None,
    calibration: CalibrationData = None,
    output: Output = None,
    out: ReportFolder = None,
    **keywords: Unpack[FinetuneKeywords],
) -> Deployment:
    """Train a deployment further with its chip in the loop, and return the better one.

        tuned = spikeport.finetune(deployment, "digits.npz", on_report=print)

    `model` and `data` are as for `validate`. The updates use the calibration samples, and the test
    split is only scored, before and after. The start is kept if it is better on held-out
    calibration samples. Ctrl-C ends the updates early, and keeps the best so far. Raises as
    `validate` does, after `output` is written.

    No checkpoint is kept that has fewer right answers than the start, beyond two standard errors
    for a spike-train network. In regression, R² stands in for them. With `fewer_events` and data
    without labels, the half point applies to the agreement, which is much stricter.

    `run_on` gets samples as an export's `run.py` reads them, and numbers them from 0. It is called
    every 8 updates, or every 2 for an affine network, since many updates on one recording ruin
    the network. If it raises an error, the best checkpoint so far is still saved to `output`.
    """
    request = Request(Call(finetune, locals()), chips=1, time_unit=None)
    aims, own_chip = _aims(request), _own_chip(keywords["run_on"], keywords["time_unit"])
    given = request.given()
    if reason := calibration_for(as_network(given)).why_not_finetuned(profile_for(given, profile)):
        raise InputError(reason)
    chip = request.chip(given)
    calibrating, scored = request.samples.split(given, aims.seed)
    _check_samples(calibrating, scored)
    scoring = request.priced(request.scoring(given, scored), given, scored)
    prepared = request.calibrated(given, calibrating, scoring.task, scored)
    if aims.labels and prepared.samples.targets is None:
        raise InputError(
            f"--labels needs targets that suit the network, and {calibrating.name} has none. "
            "Leave the flag out to aim at the model's own answers."
        )
    start: Any = given
    if isinstance(given, Model):
        start = prepared.deploy(chip, request.options, decoder_per_chip=True)
    player = own_chip or SimulatedChip(start.instance(aims.seed))
    tuned = _tuned(Loop(prepared, start, aims, scoring.task, player), output)

    def report_on(deployment: Deployment, how: Scoring) -> Report:
        recorded = own_chip.scored(deployment, scored) if own_chip else None
        return score(deployment, scored, replace(how, recorded=recorded))

    quickly = replace(scoring, margins=None, yardsticks=False)
    report = report_on(tuned, replace(scoring, cross_check=request.spikes.cross_check))
    run = tuned.known_source.finetuning[-1]
    found = {"before": report_on(start, quickly) if run.kept_update else report, "after": report}
    if aims.labels and not run.interrupted:
        trained = _model_trained(prepared, replace(aims, updates=run.updates), scoring)
        found |= {"model_trained_as_long": score(trained, scored, quickly)} if trained else {}
    tuned = _with_figures(tuned, found)
    request.delivered(tuned, report.model_copy(update={"mapping": mapping_summary(tuned)}))
    return tuned


def _aims(request: Request) -> Aims:
    aims = request.call.gathered(Aims, seed=request.options.seed)
    if aims.updates is None:
        return aims
    return replace(aims, updates=in_range("--updates", aims.updates, int, 1, _MOST_UPDATES))


def _own_chip(run_on: RunOn | None, time_unit: str | None) -> OwnChip | None:
    if run_on is None and time_unit is not None:
        raise InputError("--time-unit describes the recordings of run_on in Python; leave it out.")
    if run_on is not None and not callable(run_on):
        raise InputError(
            f"run_on is a {type(run_on).__name__}, but one fixed recording would ruin the network. "
            "Give a function f(deployment, x) that plays the samples and returns a new recording."
        )
    return None if run_on is None else OwnChip(run_on, time_unit)


def _check_samples(calibrating: Samples, scored: Samples) -> None:
    if calibrating.x is scored.x and calibrating.chosen is None:
        raise InputError(
            f"{scored.name} cannot be split, and finetune never trains on what it scores. Give "
            "other samples with --calibration."
        )
    if len(calibrating) < _FEWEST_SAMPLES:
        raise InputError(
            f"{calibrating.name} has {len(calibrating)} sample(s), and finetune needs at least "
            f"{_FEWEST_SAMPLES} to train on and to choose by. Give more with --calibration."
        )


def _tuned(loop: Loop, output: Output) -> Deployment:
    """It is saved at once, so that neither a failing chip nor a second Ctrl-C loses the work."""
    try:
        loop.run()
    except Exception:
        if loop.kept and output is not None:
            save(loop.result(), output)
            logging.getLogger("spikeport").warning("The best so far was saved to %s.", output)
        raise
    tuned = loop.result()
    if output is not None:
        save(tuned, output)
    return tuned


def _model_trained(prepared: Calibration, aims: Aims, scoring: Scoring) -> Deployment | None:
    """Labels may gain only because the model was undertrained. The ideal chip shows how much."""
    try:
        start = prepared.deploy(load_profile("ideal"), Options(seed=aims.seed))
        aims = replace(aims, fewer_events=False)
        loop = Loop(prepared, start, aims, scoring.task, SimulatedChip(Chip(aims.seed)))
    except MappingError:
        return None
    loop.run()
    return None if loop.interrupted else loop.result()


def _with_figures(tuned: Deployment, reports: dict[str, Report]) -> Deployment:
    source, after = tuned.known_source, reports["after"]
    figures: dict[str, Any] = {
        name: Figures(
            agreement=report.agreement,
            accuracy=report.accuracy.deployed,
            mse=report.mse.deployed,
            output_error_rms=report.output_error.rms,
            synaptic_events=report.counts.synaptic_events,
        )
        for name, report in reports.items()
    }
    *earlier, run = source.finetuning
    run = replace(run, scored_data=after.data, scored_samples=after.samples, **figures)
    return tuned.changed(source=replace(source, finetuning=(*earlier, run)))
