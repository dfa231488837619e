"""The warnings of a mapping and of a report: every reason to doubt their numbers."""

from collections.abc import Iterator

import numpy as np

from hardware_profiles import load_profile
from hardware_profiles.corrections import caveats, outdated_figures
from mapper import Deployment
from mapper.affine.window import WINDOW_MARGIN
from mapper.pipeline import MIN_FIT_SAMPLES
from mapper.placement.lava_neuron import STOCK, lacking
from mapper.placement.occupancy import excesses
from simulator import Program
from snn_base.rows import summary
from spikeport.analysis.validation.plausibility import on_clamping, on_results
from spikeport.data.samples import Samples
from spikeport.errors import listed
from spikeport.portable.checks import IMAGE_FEATURES, Checks
from spikeport.results.report import Report

_FEW_CALIBRATION_SAMPLES = 100
_LITTLE_USE = 0.25


def report_warnings(
    report: Report, deployment: Deployment, checks: Checks, samples: Samples
) -> tuple[str, ...]:
    return (
        *mapping_warnings(deployment, read_rightly=bool(report.expect and report.expect.matches)),
        *checks.warnings("scored samples"),
        *([] if checks.on_the_range() else _on_the_scale(report, deployment, checks, samples)),
        *on_results(report, deployment, samples),
        *_on_the_method(report, deployment),
    )


def mapping_warnings(deployment: Deployment, read_rightly: bool = False) -> Iterator[str]:
    """`read_rightly` says that the user's own outputs confirm how we read the model."""
    yield from outdated_figures(deployment.profile)
    yield from _profile_warnings(deployment.program)
    yield from _on_an_older_placement(deployment.program)
    if (source := deployment.source) is None:
        return
    if not read_rightly:
        yield from on_clamping(source.network)
    yield from source.network.warnings + source.warnings
    yield from _on_finetuning(deployment)
    if len(outside := source.samples_outside):
        fate = deployment.coding.words.left_out
        yield f"Sample(s) {listed(outside)} of {source.calibration} {fate}"
    # The fits cut a long recording into many samples.
    count, coding = max(len(source.sample_hashes), source.fit_samples or 0), deployment.coding
    if count < _FEW_CALIBRATION_SAMPLES and coding.needs_samples(
        source.options, deployment.profile
    ):
        fits = "nothing was fitted" if count < MIN_FIT_SAMPLES else "the fits are rough"
        fits = coding.words.few_samples.format(fits=fits)
        yield (
            f"Calibration had only {count} sample(s), so {fits}. "
            f"Give --calibration with {_FEW_CALIBRATION_SAMPLES} or more."
        )


def _on_finetuning(deployment: Deployment) -> Iterator[str]:
    runs = [run for run in deployment.known_source.finetuning if run.suits_one_instance]
    if (seed := deployment.instance_seed) is not None:
        yield (
            f"This deployment was fine-tuned for one simulated chip instance, that of --seed "
            f"{seed}, so that is the first one simulated. It may do worse on any other, and on a "
            "real chip."
        )
    elif runs:
        yield (
            "This deployment was fine-tuned for the one chip behind run_on. It may do worse on any "
            "other, and in simulation."
        )


def _profile_warnings(program: Program) -> Iterator[str]:
    for caveat in caveats(program.profile):
        if not caveat.startswith(program.profile.lifted_by_lava) or lacking(program):
            yield caveat


def _on_an_older_placement(program: Program) -> Iterator[str]:
    """Loihi 1's cores were once counted without formats. Its sourced memory marks its copies."""
    profile, mark = program.profile, "cores.memory_bits"
    if not profile.cores or profile.cores.formats or mark not in profile.figures:
        return
    today = load_profile(STOCK)
    if today.cores and profile.figures[mark] == today.figures[mark]:
        kept = profile.cores.model_fields_set - {"synapse_bits"}  # which then included a delay
        missing = today.cores.model_dump(exclude=kept)
        if broken := excesses(program, profile.cores.model_copy(update=missing)):
            yield (
                f"This placement does not fit the chip: cores need {', and '.join(broken)}. The "
                f"profile {profile.name} here is of an earlier version, which did not count "
                "synapse formats and their padding. Map the model again, with the built-in "
                "profile or a fresh copy of it."
            )


def _on_the_scale(
    report: Report, deployment: Deployment, checks: Checks, samples: Samples
) -> Iterator[str]:
    """Faults that the calibration data may share with the scored samples."""
    low, high, first = np.min(checks.low), np.max(checks.high), summary(samples.rows(slice(16)))
    pixels = samples.n_features >= IMAGE_FEATURES and np.array_equal(first, np.rint(first))
    if pixels and low >= 0 and 128 <= high <= 255 and not _takes_raw_values(report, deployment):
        yield (
            f"The inputs are whole numbers up to {high:g}, like raw pixels. If the model "
            "was trained on 0 to 1, divide them by 255."
        )
    elif report.samples >= 20 and _wastes_steps(report, deployment):
        yield (
            f"The scored samples need at most {100 * report.window_use.max:.0f} % of the window, "
            f"because some samples of {deployment.known_source.calibration} need far longer. Check "
            "those for errors, or give --window "
            f"{WINDOW_MARGIN * report.window_use.max * report.window:.3g}."
        )


def _takes_raw_values(report: Report, deployment: Deployment) -> bool:
    """Some models scale raw pixels themselves, and spike times are no pixels."""
    scales_them = deployment.coding.scales_pixels(report.accuracy.analytic or 0)
    return scales_them or deployment.known_source.network.takes_spikes


def _wastes_steps(report: Report, deployment: Deployment) -> bool:
    chosen = deployment.known_source.options.window is None and deployment.program.neuron.tick
    return bool(chosen) and deployment.coding.window_needed(report.window_use.max) < _LITTLE_USE


def _on_the_method(report: Report, deployment: Deployment) -> Iterator[str]:
    fitted = deployment.coding.fitted(deployment.known_source.fit_samples)
    if (seen_before := report.samples_seen_in_calibration) and (
        fitted or report.mapping.finetuning
    ):
        yield (
            f"{seen_before} of the {report.samples} scored samples were also used in calibration, "
            "so the result may be too good. Calibrate on other data."
        )
    if report.proof and (outside := report.proof.spikes_outside):
        cause = "Do not use the bounds, and report the fault."
        if report.engine == "recorded":
            cause = "What made them is not within the profile's tolerances, so the proof is void."
        elif report.engine != "native" and not deployment.program.neuron.step:
            cause = "The bounds do not cover Brian2's own time steps; use --engine native."
        yield f"{outside:,} spike(s) lie outside their proven bounds. {cause}"
    if report.chips and report.chips.count == 1 and deployment.instance_seed is None:
        yield "This is one random chip instance; --chips 5 shows how instances differ."
    if report.chips and report.chips.calibrated_per_chip:
        yield "The decoder was fitted to each scored chip instance (--calibrate-per-chip)."
