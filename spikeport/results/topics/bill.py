"""The energy bill: its sentence in the verdict, its lines and its tables."""

import math
from collections.abc import Iterator

from spikeport.results.measurements import Measurements
from spikeport.results.outcomes import Reckoning, harsher, outcome, worth_tuning
from spikeport.results.records.energy import ITSELF, Energy
from spikeport.results.tables import Column, Table
from spikeport.results.wording import (
    UNKNOWN,
    Line,
    energy,
    energy_at_rate,
    in_joules,
    listed,
    number,
    percent,
    points,
    quantity,
    system_energy,
)

_NAMES = {"static": "static power", "power × time": "power during the run"}


def bill_sentence(report: Measurements) -> str:
    found, alone = report.energy, report.baseline.joules
    against = "" if alone is None else f", against {quantity(alone, 'J')} {_other_side(report)}"
    if found.lower_bound_joules is None:
        host = f"the host's share is {quantity(found.host_joules, 'J')} per sample"
        return f"The chip's energy is unknown, and {host}{against}"
    estimated = "" if found.system_joules is None else "an estimated "
    text = f"Chip and host together cost {estimated}{_amount(found)} per sample"
    others = [f"{_amount(found, way.chip_joules)} {how(way, report)}" for way in harsher(report)]
    if report.timing.keeps_up is False:
        others.append(f"the chip cannot keep up with {_per_second(report.timing.rate)}")
    text += f" ({'; '.join(others)})" if others else ""
    return text if alone is None else f"{text}{against}, {_who_wins(report, alone)}"


def _amount(found: Energy, chip_joules: float | None = None) -> str:
    """Of chip and host together, by default with the known parts of the chip's energy."""
    chip = (found.lower_bound_joules or 0) if chip_joules is None else chip_joules
    amount = quantity(chip + (found.host_joules or 0), "J")
    return f"at least {amount}" if found.system_joules is None else amount


def _per_second(rate: float | None) -> str:
    return f"{number(rate)} {'sample' if rate == 1 else 'samples'} per second"


def how(reckoning: Reckoning, report: Measurements) -> str:
    amount = _amount(report.energy, reckoning.chip_joules)
    needed, slow = report.baseline.break_even_rate, report.timing.range_samples_per_second
    return {
        "whole chips": "with whole chips powered",
        "rate": f"at {_per_second(report.timing.rate)}",
        "too slow": "at your rate",
        "top prices": f"at the top of the estimate's range ({amount})",
        "slow reset": f"on whole chips, which need {_per_second(needed)} where a measured reset "
        f"allows {number(slow[0] if slow else None)}",
        "lowest prices": "at the bottom of the estimate's range",
    }[reckoning.way]


def _other_side(report: Measurements) -> str:
    baseline = report.baseline
    price = "as you measured it" if baseline.measured else report.energy.host
    if baseline.name == ITSELF:
        return f"for the model on the host alone ({price})"
    score = "" if baseline.accuracy is None else f", {percent(baseline.accuracy)} accuracy"
    score += "" if baseline.mse is None else f", mean squared error {number(baseline.mse)}"
    return f"for the baseline on the host alone ({price}{score or ', not scored'})"


def _who_wins(report: Measurements, alone: float) -> str:
    winner, reckonings = outcome(report, alone)
    unless = listed([how(each, report) for each in reckonings])
    if winner == "host":
        return "so the host alone needs less" + (f", except {unless}" if unless else "")
    if winner is None and unless:
        return f"so the host alone needs less {unless}"
    if winner is None:
        return "which settles nothing, since a part of the bill is unknown"
    if (sacrifice := _sacrifice(report)) is None:
        lead = "so the chip's lead is at an accuracy that was not compared"
        return f"{lead}, and is lost {unless}" if unless else lead
    if unless:
        return f"so the chip's lead, which costs {sacrifice}, is lost {unless}"
    if (rate := report.baseline.break_even_rate) is None:
        return f"so the chip is cheaper while it never waits, which costs {sacrifice}"
    when = f" above {_per_second(rate)}" if rate else ""
    return f"so the chip is cheaper{when}, which costs {sacrifice}"


def _sacrifice(report: Measurements) -> str | None:
    """What the chip gives up against the baseline, if both were scored."""
    baseline, accuracy, mse = report.baseline, report.accuracy.deployed, report.mse.deployed
    if baseline.accuracy is not None and accuracy is not None:
        return points(baseline.accuracy - accuracy)
    if baseline.mse is not None and mse is not None:
        return f"a mean squared error of {number(mse)} against {number(baseline.mse)}"
    if baseline.name != ITSELF:
        return None
    if report.agreement is None:
        return f"an RMS output error of {number(report.output_error.rms)}"
    return f"{percent(1 - report.agreement)} of the labels"


def tuning_hint(report: Measurements) -> str:
    tried, after = report.fewer_steps, worth_tuning(report)
    if tried is None or after is None:
        return ""
    when = "" if report.energy.at_rate_lower_bound_joules is None else " at your rate"
    return (
        f"; tune can cut it, since {tried.steps} steps in place of {report.timing.steps} cost "
        f"{_amount(tried.energy, after)}{when} and kept {percent(tried.agreement)} of "
        f"{tried.samples:,} labels"
    )


def both_bills(report: Measurements, alone: float | None, dense_encoder: bool) -> str:
    """What each side takes. Which of them wins is for `bill_sentence` to say."""
    found, macs, events = report.energy, report.counts.host_macs, report.counts.synaptic_events
    least, known = found.system_lower_bound_joules or 0, found.system_joules is not None
    parts = {f"the chip's {_NAMES.get(k, k)}": v or 0 for k, v in found.parts.items()}
    parts["the host's encoder and decoder"] = found.host_joules or 0
    largest = max(parts, key=parts.__getitem__)
    share = f"{100 * parts[largest] / (least or 1):.0f} %"
    why = f"the largest {'' if known else 'known '}part is {largest}, at {share}"
    bill = f"{_amount(found)} per sample for chip and host, of which {why}"
    text = f"The host alone takes {quantity(alone, 'J')}, against {bill}."
    if alone is None:
        even = number(math.floor(least / (found.multiply_add_joules or 1)))
        text = (
            f"The bill is {bill}. A ReLU network of fewer than {even} multiply-adds would need "
            "less energy on the host alone, at an unknown accuracy."
        )
    if events is None or macs <= events:
        return text
    remedy = "; train with --encoder direct to move that work to the chip" if dense_encoder else ""
    return (
        f"{text} The host does more multiply-adds ({macs:,}) than the chip has synaptic events "
        f"({number(events)}){remedy}."
    )


def bill_lines(report: Measurements) -> Iterator[Line]:
    found, baseline = report.energy, report.baseline
    yield "Chip energy", _chip_energy(report)
    if report.timing.signal_step_seconds and found.lower_bound_joules is not None:
        yield "Chip power", _power(report)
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
    if early := report.early_stop:
        left = f", chip energy {energy(early.energy)}" if early.energy.lower_bound_joules else ""
        saved = f"ending at the last output spike saves {100 * early.time_saved:.0f} % of the time"
        yield "Early stop", f"{saved}; {number(early.synaptic_events)} synaptic events{left}"


def _power(report: Measurements) -> str:
    found, step = report.energy, quantity(report.timing.signal_step_seconds, "s")
    signal = f"a signal with a step every {step} (--bin)"
    if found.lower_bound_watts is None:
        return f"the chip is too slow for {signal}"
    power = ("" if found.watts else "at least ") + quantity(found.lower_bound_watts, "W")
    return f"{power}, estimated, for whole chips that follow {signal} without a pause"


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
    return text + ("; it breaks even at no rate that it can reach" if known else "")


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
    if found.left_out:
        text += f"; without {found.left_out}"
    return text + ("; without the reset, which is unknown" if "reset" not in found.parts else "")


def energy_table(report: Measurements) -> Table:
    columns = [
        Column("part", "Part", str),
        Column("joules", "Whole run", in_joules),
        Column("early_stop_joules", "Stopping at the last output spike", in_joules),
    ]
    early = report.early_stop.energy.parts if report.early_stop else {}
    rows = [(part, j, early.get(part)) for part, j in report.energy.parts.items()]
    rows.append(("host", report.energy.host_joules, report.energy.host_joules))
    title = f"Energy of chip and host per sample ({UNKNOWN} is unknown)"
    return Table("energy", title, columns, rows)


def cost_columns(for_csv: bool, rate: float | None = None) -> list[Column]:
    """A total and a lower bound share a cell only where words can tell them apart."""
    if for_csv:
        keys = ["joules", "lower_bound_joules", "system_joules", "system_lower_bound_joules"]
        keys += ["at_rate_system_joules"] if rate else []
        return [Column(f"energy.{key}", key) for key in keys]
    both = [Column("energy", "Chip energy", energy), Column("energy", "With host", system_energy)]
    return both + ([Column("energy", f"At {number(rate)}/s", energy_at_rate)] if rate else [])
