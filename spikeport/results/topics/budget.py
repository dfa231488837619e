"""The error budget, and the advice that follows from it."""

from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

from spikeport.results.measurements import Measurements
from spikeport.results.records.budget import Budget
from spikeport.results.tables import Column, Table, of_records
from spikeport.results.wording import UNKNOWN, Line


class Remedy(Enum):
    REAL_CHIP = "Choose a real chip with --profile."
    OTHER_CHIP = "Try another chip with compare."
    SLOWER_CHIP = "The chip has no longer time constants. Try another chip with compare."
    FITTING = "Leave out --plain, so that the mapper fits it."
    LESS_LEAK = "If the chip allows, try --tau-ratio {value:.3g}; it falls as 1/τ."
    FEWER_STEPS = "Try --steps {value}, since each step leaks."
    MORE_STEPS = "Try --steps {value}, which about halves it and doubles the time."
    FEWER_BITS = "Try fewer --weight-bits, which makes the currents smaller."
    MORE_BITS = "If the chip allows, try --weight-bits {value}."
    WINDOW_FOR_SAMPLES = "These samples need --window {value:.3g}, or --calibration data like them."
    WINDOW_FOR_LATE_SPIKES = "Late spikes miss the window: try --window {value:.3g}."
    MORE_CALIBRATION = "Calibrate on more samples, or use more --steps."
    FIT_DECODER = "Fit the decoder to this chip with --fit-decoder 0.5."
    CALIBRATE_PER_CHIP = "Try --calibrate-per-chip if you can measure each chip."
    FINE_TUNING = "Fine-tune the network for this chip: train --for {profile} --init MODEL."


class Advice(NamedTuple):
    remedy: Remedy
    value: float | None = None  # for the remedy's flag
    or_train: bool = False  # whether training for the chip would help as well
    at_steps: int | None = None  # for that training


def advised(advice: Advice, largest: str | None, report: Measurements) -> str:
    lead = f"The largest effect is the {largest}" if largest else "There is no error to explain"
    if largest == "interaction":
        lead = "The profile does not account" if report.recorded else "No single effect accounts"
        lead += " for most of the error"
    text = f"{lead}. {advice.remedy.value.format(value=advice.value, profile=report.profile)}"
    steps = f" --steps {advice.at_steps}" if advice.at_steps else ""
    return f"{text} Or train --for {report.profile}{steps}." if advice.or_train else text


def budget_lines(budget: Budget) -> Iterator[Line]:
    if budget.first_level is not None:
        named = "; ".join(
            f"{neuron.neuron} (level {neuron.level}, {100 * neuron.share:.0f} %)"
            for neuron in budget.neurons
        )
        yield "Where", f"it first shows in level {budget.first_level}; neurons {named}"
    yield "Advice", budget.advice


def budget_table(found: Budget) -> Table:
    columns = [
        Column("name", "Effect", str),
        Column("share", "Share", "{:z.1%}".format),
        Column("deviation_rms", "RMS dev."),
        Column("deviation_max", "Max dev."),
        Column("output_error_rms", "RMS output error"),
        Column("labels_changed", "Labels changed", "{:z.2%}".format),
    ]
    title = f"Each effect alone ({UNKNOWN} does not apply)"
    return of_records("budget", title, columns, (*found.effects, found.interaction))
