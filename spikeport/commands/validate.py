"""`spikeport validate`."""

from dataclasses import replace
from typing import Annotated, Any, Unpack

from hardware_profiles import Profile
from mapper import Deployment
from snn_models.model import Model
from spikeport.analysis.explain import measuring
from spikeport.analysis.proof.enclosure import Margins
from spikeport.analysis.tuning.probe import with_fewer_steps
from spikeport.analysis.validation.cross_check import loading_brian2
from spikeport.analysis.validation.expectation import expected_outputs
from spikeport.analysis.validation.recorded import Recorded
from spikeport.analysis.validation.scoring import Scoring, score
from spikeport.commands.calls import Call
from spikeport.commands.declaring import Flag, declared
from spikeport.commands.keywords import (
    AnyData,
    AnyProfile,
    CalibrationData,
    Chips,
    EngineKeywords,
    ModelOrDeployment,
    Output,
    ProofKeywords,
    ReportFolder,
    ScoringKeywords,
    TimeUnitKeywords,
    ToleranceKeywords,
)
from spikeport.commands.options import SpikeOptions
from spikeport.commands.request import Request
from spikeport.data.samples import Samples
from spikeport.errors import InputError
from spikeport.parallel import executor_for
from spikeport.readers.models import as_network
from spikeport.results.report import Report

_UNUSED = "--calibration was not used: a saved deployment is already calibrated."


class CheckKeywords(ToleranceKeywords, total=False):
    """Tolerances"""

    expect: Any
    """An .npy file of your own code's outputs on the data, which ours must match."""


class SimulationKeywords(EngineKeywords, total=False):
    """Simulation"""

    cross_check: int | None
    """Samples that Brian2, or for speck a plain reference, reruns (default: 4; 0 skips it)."""
    calibrate_per_chip: bool
    """Fit the decoder to each chip instance."""


class RecordingKeywords(TimeUnitKeywords, total=False):
    """Recordings"""

    recorded: Any
    """Score these spikes in place of a simulation: .csv, .npz or NIR event data."""
    fit_decoder: float | None
    """Fit the decoder to this share of the recording, and score the rest."""


class ValidateKeywords(
    CheckKeywords,
    SimulationKeywords,
    ScoringKeywords,
    ProofKeywords,
    RecordingKeywords,
    total=False,
):
    explain: bool
    """Measure each cause of the error alone."""
    save_spikes: Annotated[bool, Flag(recorded=False)]
    """Add spikes.npz to the report's folder."""


@declared
def validate(
    model: ModelOrDeployment,
    data: AnyData,
    *,
    profile: AnyProfile = None,
    calibration: CalibrationData = None,
    chips: Chips = 1,
    output: Annotated[Output, "Save the deployment that was scored."] = None,
    out: ReportFolder = None,
    **keywords: Unpack[ValidateKeywords],
) -> Report:
    """Simulate a model on a chip, and report how far its spikes and answers move.

        report = spikeport.validate("net.onnx", (x, y), profile="loihi1")
        print(report.agreement, report.energy.joules)

    `model` is a file, a torch module, a NIR graph, or a result of `load`, `train` or `map`. A model
    is first mapped to the chip `profile`; a deployment runs as it is. `data` is a file, an array
    of samples, or a pair of samples and targets. Print the report for a summary, or give `out` for
    a folder with figures.

    Raises `DoesNotFitError` if the chip cannot hold the network, `ToleranceError` if a tolerance is
    broken, and `CrossCheckError` if Brian2 disagrees with our engine. The last two carry the
    `report`, and come after `out` is written.
    """
    request = Request(Call(validate, locals()))
    margins, explain = request.call.gathered(Margins), keywords["explain"]
    given, per_chip = request.given(), request.spikes.calibrate_per_chip
    if request.spikes.recorded is not None and isinstance(given, Model):
        raise InputError("--recorded needs the deployment that was played; save one with map.")
    chip = request.chip(given)
    calibrating, scored = _samples(request, given, explain)
    scoring = _simulating(request.scoring(given, scored), request.spikes, chip)
    if calibration is not None and calibrating is None:
        scoring = replace(scoring, warnings=(*scoring.warnings, _UNUSED))
    given, scored, recording = _recorded(request, given, scored)
    if keywords["expect"] is not None:
        expected = expected_outputs(keywords["expect"], scored, as_network(given))
        scoring = replace(scoring, expected=expected)
    scoring = replace(scoring, margins=margins, save_spikes=keywords["save_spikes"])
    scoring = replace(request.priced(scoring, given, scored), recorded=recording)

    with executor_for(keywords["executor"], keywords["scheduler"]) as workers:
        with loading_brian2(chip, scoring.cross_check is None and not workers):
            prepared = calibrating and request.calibrated(given, calibrating, scoring.task, scored)
            deployment: Any = given
            if prepared and isinstance(given, Model):
                deployment = prepared.deploy(chip, request.options, per_chip)
        if prepared and per_chip and chip.noise.random:
            scoring = replace(scoring, per_chip_rows=prepared.rows)
        report = score(deployment, scored, replace(scoring, executor=workers))
    if prepared and isinstance(given, Model):
        report = with_fewer_steps(report, prepared, chip, request.options, scored, scoring)
    if explain and prepared:
        budget = measuring.explain(deployment, prepared, scored, scoring, report)
        report = report.model_copy(update={"budget": budget})
    return request.delivered(deployment, report)


def _samples(
    request: Request, given: Model | Deployment, explain: bool
) -> tuple[Samples | None, Samples]:
    """Those to calibrate on, if any are needed, and those to score."""
    hold_out = isinstance(given, Model) or request.spikes.calibrate_per_chip
    if hold_out or explain:
        return request.samples.split(given, request.options.seed, hold_out)
    return None, request.samples.scored(given)


def _simulating(scoring: Scoring, spikes: SpikeOptions, profile: Profile) -> Scoring:
    checked = spikes.cross_check
    if checked is None and (spikes.engine != "native" or spikes.recorded is not None):
        checked = 0
    if (spikes.chips > 1 or spikes.calibrate_per_chip) and not profile.noise.random:
        alike = f"All instances of {profile.name} are alike, so one was simulated as mapped."
        scoring = replace(scoring, warnings=(alike,))
    return replace(scoring, cross_check=checked, engine=spikes.engine)


def _recorded(
    request: Request, given: Model | Deployment, scored: Samples
) -> tuple[Model | Deployment, Samples, Recorded | None]:
    """A decoder that is fitted to a recording changes the deployment, and uses up samples."""
    spikes = request.spikes
    if spikes.recorded is None or not isinstance(given, Deployment):
        return given, scored, None
    recording = Recorded(spikes.recorded, spikes.time_unit, given, scored)
    if spikes.fit_decoder is None:
        return given, scored, recording
    fitted, rest = recording.with_fitted_decoder(scored, spikes.fit_decoder, request.options.seed)
    return fitted, rest, recording
