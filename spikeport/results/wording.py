"""How figures are put into words, the same in the terminal and on the page."""

from collections.abc import Iterator, Sequence

from hardware_profiles.units import with_prefix
from spikeport.results.measurements import (
    Chips,
    CrossCheck,
    Decision,
    Energy,
    Errors,
    Expectation,
    MappingSummary,
    Measurements,
    Placement,
    Timing,
    Unseen,
)

Line = tuple[str, str]
UNKNOWN = "–"
_EVIDENCE: dict[str | None, str] = {
    "silicon": "the profile was compared with a recording from silicon",
    "maker's code": "the profile was compared with the maker's own code",
    "description": "the profile rests on a description alone",
    "definition": "the profile is an idealised neuron, and no chip",
}


def percent(share: float | None) -> str:
    """Never rounds up to 100 %, or down to 0 %."""
    if share is None:
        return UNKNOWN
    digits = 2
    while digits < 8 and 0 < share < 1 and round(100 * share, digits) in (0, 100):
        digits += 1
    return f"{100 * share:.{digits}f} %"


def number(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    if abs(value) >= 1000 and abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value:.2e}" if 0 < abs(value) < 1e-3 else f"{value:.3g}".replace("1e+03", "1,000")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def quantity(value: float | None, unit: str) -> str:
    return "unknown" if value is None else with_prefix(value, unit)


def energy(found: Energy) -> str:
    if found.joules is None and found.lower_bound_joules is not None:
        return f"unknown (≥ {quantity(found.lower_bound_joules, 'J')})"
    return quantity(found.joules, "J")


def system_energy(found: Energy) -> str:
    if found.system_joules is None and found.lower_bound_joules is not None:
        return f"unknown (≥ {quantity(found.system_lower_bound_joules, 'J')})"
    return quantity(found.system_joules, "J")


def headline(report: Measurements) -> str:
    origin = "recorded spikes" if report.recorded else f"{report.engine} engine"
    return f"{report.profile}: {report.samples:,} samples of {report.data}, {origin}"


def main_lines(report: Measurements) -> list[Line]:
    return [
        *([("Convention", report.convention)] if report.convention else []),
        *_answers(report),
        ("Deviation", f"{errors(report.deviation)} windows, over the output neurons"),
        ("Output error", errors(report.output_error)),
        *_step_error(report.step_error),
        *_costs(report),
        *mapping_lines(report.mapping, report.timing, report.placement),
        ("Evidence", evidence(report)),
        ("Cross-check", _cross_check(report.cross_check, report.instances)),
        *_expected(report.expect),
    ]


def evidence(report: Measurements) -> str:
    stands = _EVIDENCE.get(report.evidence, "the profile does not say what it rests on")
    return f"{stands}; checked against {report.checked_against}"


def _expected(found: Expectation | None) -> Iterator[Line]:
    if found and found.matches:
        unstable = counted(found.samples_unstable, "sample")
        but = f", but for {unstable} that rounding alone changes" * bool(found.samples_unstable)
        yield "Expected", f"our analytic outputs match{but}"


def _step_error(found: Errors | None) -> Iterator[Line]:
    if found:
        yield "Error per step", f"{errors(found)}, before the readout pools the steps"


def errors(found: Errors) -> str:
    return f"largest {number(found.max)}, RMS {number(found.rms)}, bias {number(found.bias)}"


def decided(decision: Decision) -> str:
    if decision.rule == "per position":
        return "one for each position; shares count positions"
    cut = "its threshold" if decision.threshold is None else f"{decision.threshold:g}"
    if decision.rule == "multi-label":
        return f"each output above {cut} says yes; a sample counts only if all its labels match"
    if decision.threshold is None:
        return "the class of the largest output"
    return f"the second of two classes if its output is above {cut}"


def _answers(report: Measurements) -> Iterator[Line]:
    decision = report.decision
    if decision and (decision.threshold is not None or report.labels is None):
        yield "Labels", decided(decision)
    if report.agreement is not None:
        text = f"{percent(report.agreement)} of the analytic labels"
        if report.agreement_original_decoder != report.agreement:
            text += f" ({percent(report.agreement_original_decoder)} with the original decoder)"
        if report.agreement_plain is not None and not report.mapping.options["plain"]:
            text += f"; --plain keeps {percent(report.agreement_plain)}"
            text += " on a chip without mismatch or noise" * bool(report.chips)
        if report.agreement_weight_noise is not None:
            kept = percent(report.agreement_weight_noise)
            text += f"; the model itself keeps {kept} under 0.1 % of noise on its weights"
        if decision and decision.label_agreement is not None:
            text += f"; {percent(decision.label_agreement)} of the single yes-or-no answers"
        yield "Agreement", text
    accuracy = report.accuracy
    if accuracy.deployed_interval:
        low, high = map(percent, accuracy.deployed_interval)
        deployed = f"{percent(accuracy.deployed)} deployed (95 % interval {low} to {high})"
        yield "Accuracy", f"{deployed}, {percent(accuracy.analytic)} analytic"
    if (area := report.roc_auc).deployed is not None:
        yield "ROC AUC", f"{area.deployed:.4f} deployed, {area.analytic:.4f} analytic"
    if report.mse.deployed is not None:
        yield (
            "MSE",
            f"{number(report.mse.deployed)} deployed, {number(report.mse.analytic)} analytic",
        )
    if report.samples_seen_in_training and report.unseen:
        yield "Not trained on", _unseen(report.unseen)
    if report.clamped:
        share = percent(report.clamped.weights_changed)
        yield "Clamped", f"{share} of the spiking weights were changed by --weight-bounds"
    if (chips := report.chips) and chips.count > 1:
        yield "Instances", f"means and largest values cover all {chips.count}; {spread(chips)}"


def _unseen(unseen: Unseen) -> str:
    text, accuracy, mse = f"{unseen.samples:,} of the scored samples", unseen.accuracy, unseen.mse
    if accuracy.deployed is not None:
        text += f"; accuracy {percent(accuracy.deployed)} deployed"
        text += f", {percent(accuracy.analytic)} analytic"
    if mse.deployed is not None:
        text += f"; MSE {number(mse.deployed)} deployed, {number(mse.analytic)} analytic"
    return text


def spread(chips: Chips) -> str:
    agreement, error = chips.agreement, chips.output_error_rms
    if agreement:
        return f"agreement from {percent(agreement.min)} to {percent(agreement.max)}"
    return f"RMS output error from {number(error.min)} to {number(error.max)}"


def _costs(report: Measurements) -> Iterator[Line]:
    counts, use, early = report.counts, report.window_use, report.early_stop
    used = f"outputs need {100 * use.mean:.0f} % of it on average, {100 * use.max:.0f} % at most"
    outside = f"; {percent(use.spikes_outside)} of spikes fall outside" * bool(use.spikes_outside)
    window = report.sample_steps or f"{report.window:.4g}"
    figures = {"window": window, "clipped": number(counts.clipped)}
    yield "Window", report.words.window.format(used=used, outside=outside, **figures)
    sent = f"{number(counts.input_spikes)} input and {number(counts.spikes)} neuron spikes"
    faults = report.words.spikes.format(
        silent=number(counts.silent), repeated=number(counts.repeated)
    )
    yield "Spikes", f"{sent} per sample; {faults}"
    work = f"{number(counts.synaptic_events)} synaptic events"
    if counts.neuron_updates is not None:
        work += f", {number(counts.neuron_updates)} neuron updates"
    if counts.peak_core_events is not None:
        work += f", at most {counts.peak_core_events:,} events per core and step"
    if counts.peak_core_packets is not None:
        work += f", at most {counts.peak_core_packets:,} packets per core and step"
    yield "Work", f"chip: {work}; host: {counts.host_macs:,} multiply-adds"
    yield from _bill(report)
    if early:
        left = f", chip energy {energy(early.energy)}" if early.energy.lower_bound_joules else ""
        saved = f"ending at the last output spike saves {100 * early.time_saved:.0f} % of the time"
        yield "Early stop", f"{saved}; {number(early.synaptic_events)} synaptic events{left}"


def _bill(report: Measurements) -> Iterator[Line]:
    found, baseline = report.energy, report.baseline
    yield "Chip energy", _chip_energy(report)
    host = f"on {found.host}, at {quantity(found.multiply_add_joules, 'J')} per multiply-add"
    yield "Host energy", f"{quantity(found.host_joules, 'J')} per sample {host}"
    yield "Both together", system_energy(found)
    if report.timing.rate is not None:
        yield "At your rate", _at_rate(report)
    if baseline.macs is not None:
        score = "" if baseline.accuracy is None else f", accuracy {percent(baseline.accuracy)}"
        score += "" if baseline.mse is None else f", MSE {number(baseline.mse)}"
        yield "Baseline", f"{baseline.name}, with {baseline.macs:,} multiply-adds{score}"
    yield "Host alone", baseline.verdict


def energy_at_rate(found: Energy) -> str:
    if found.at_rate_system_joules is None and found.at_rate_lower_bound_joules is not None:
        least = found.at_rate_lower_bound_joules + (found.host_joules or 0)
        return f"unknown (≥ {quantity(least, 'J')})"
    return quantity(found.at_rate_system_joules, "J")


def _at_rate(report: Measurements) -> str:
    timing, baseline = report.timing, report.baseline
    asked = f"{number(timing.rate)} samples per second"
    text = f"{energy_at_rate(report.energy)} per sample for whole chips and the host, at {asked}"
    if timing.keeps_up is False:
        text = f"the chip cannot keep up with {asked}"
    elif timing.keeps_up is None:
        text += "; whether the chip keeps up is unknown"
    if baseline.break_even_rate is not None:
        return f"{text}; it breaks even at {number(baseline.break_even_rate)} per second"
    known = baseline.joules and report.energy.system_joules and timing.samples_per_second
    return text + "; it breaks even at no rate that it can reach" * bool(known)


def _chip_energy(report: Measurements) -> str:
    found = report.energy
    if found.lower_bound_joules is None:
        heard = report.counts.synaptic_events is not None
        return (
            f"unknown: {'the profile has no figures' if heard else 'the recording lacks neurons'}"
        )
    text = f"{energy(found)} per sample, estimated"
    if found.range_joules:
        text += "; {} to {} by different sources and measurements".format(
            *(quantity(j, "J") for j in found.range_joules)
        )
    if found.whole_chip_joules not in (None, found.joules):
        text += f"; {quantity(found.whole_chip_joules, 'J')} with the static power of whole chips"
    if missing := [name for name, joules in found.parts.items() if joules is None]:
        text += f"; no figure for {', '.join(missing)}"
    return text + "; without the reset, which is unknown" * ("reset" not in found.parts)


def _speed(timing: Timing) -> str:
    parts = []
    if timing.latency_seconds is not None:
        parts.append(f"the last output spike comes after {quantity(timing.latency_seconds, 's')}")
    if timing.streamed:
        parts.append(f"samples stream, one every {timing.period_steps:,} steps")
    elif timing.carried_over:
        parts.append("the state carries over, so there is no reset")
    elif timing.reset_steps or timing.reset_seconds is not None:
        steps = timing.reset_steps and counted(timing.reset_steps, "step")
        parts.append(f"a reset takes {steps or quantity(timing.reset_seconds, 's')}")
    else:
        parts.append("the time of a reset is unknown")
    if timing.samples_per_second:
        parts.append(f"{number(timing.samples_per_second)} samples per second")
    if slow := timing.range_samples_per_second:
        parts.append(f"{number(slow[0])} with the slow reset that was measured")
    return "; ".join(parts)


def mapping_lines(
    mapping: MappingSummary, timing: Timing, placement: Placement | None
) -> list[Line]:
    run = f"{quantity(timing.run_seconds, 's')} per sample" if timing.run_seconds else ""
    if timing.steps:
        run = f"{timing.steps} steps per window, {timing.run_steps} per run" + (run and f", {run}")
    if placement:
        run += f", on {counted(placement.cores, 'core')} of {counted(placement.chips, 'chip')}"
        if placement.shared_kernels is not None:
            run += (
                ", with kernels shared" if placement.shared_kernels else ", counting every synapse"
            )
    done = list(mapping.passes) or ["plain"]
    done += [f"{mapping.pruned_synapses:,} synapses pruned"] if mapping.pruned_synapses else []
    if mapping.repeated_synapses:
        done.append(f"{mapping.repeated_synapses:,} more synapses to make up strong weights")
    done += [f"{mapping.relays:,} relay neurons"] if mapping.relays else []
    if mapping.reference_spikes:
        done.append(f"{mapping.reference_spikes:,} reference spikes")
    used = f"; the fits used {mapping.fit_samples:,}" if mapping.fit_samples else ""
    if mapping.weight_fit_samples:
        used += f", and that of the weights {mapping.weight_fit_samples:,} of them"
    once = f"; a second spike is prevented by {mapping.firing_once}" * bool(mapping.firing_once)
    return [
        ("Chip", run),
        ("Speed", _speed(timing)),
        ("Mapping", ", ".join(done) + once),
        ("Calibration", f"{mapping.calibration_samples:,} samples of {mapping.calibration}{used}"),
    ]


def _cross_check(check: CrossCheck, instances: int) -> str:
    if check.verdict == "skipped":
        return "skipped"
    difference = f"largest difference {number(check.max_difference)} windows"
    checked = counted(check.samples, "sample") + " on chip instance 0" * (instances > 1)
    return f"{check.finding} on {checked}, {difference}"
