"""Who wins on energy, as values. `topics/bill.py` puts them into words.

The chip wins outright only if no figure in the report says otherwise.
"""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from spikeport.results.measurements import Measurements

LEAST_CUT, _MOST_LABELS_LOST = 0.5, 0.02  # for fewer steps to be worth a mention


class Reckoning(NamedTuple):
    """A way to count the chip's energy that is harsher than the headline's, or kinder."""

    way: Literal["whole chips", "rate", "too slow", "top prices", "slow reset", "lowest prices"]
    chip_joules: float = 0.0


class Outcome(NamedTuple):
    winner: Literal["chip", "host"] | None  # `None` if an unknown part of the bill could decide it
    unless: Sequence[Reckoning]  # those by which the host wins after all, or by which it loses


def outcome(report: Measurements, alone_joules: float) -> Outcome:
    energy, timing, limits = report.energy, report.timing, report.energy.range_joules
    spared = alone_joules - (energy.host_joules or 0)
    if spared <= (energy.lower_bound_joules or 0):
        close = limits and limits[0] < spared
        return Outcome("host", [Reckoning("lowest prices")] if close else [])
    unless = [each for each in harsher(report) if each.chip_joules >= spared]
    if energy.system_joules is None:
        return Outcome(None, unless)
    if timing.keeps_up is False:
        unless.append(Reckoning("too slow"))
    slow = timing.range_samples_per_second
    if limits and limits[1] >= spared:
        unless.append(Reckoning("top prices", limits[1]))
    elif slow and (report.baseline.break_even_rate or 0) > slow[0]:
        unless.append(Reckoning("slow reset"))
    return Outcome("chip", unless)


def harsher(report: Measurements) -> Iterator[Reckoning]:
    """The ways of counting that a user may have to pay, the mildest first."""
    energy = report.energy
    if (energy.whole_chip_joules or 0) > (energy.lower_bound_joules or 0):
        yield Reckoning("whole chips", energy.whole_chip_joules or 0)
    if energy.at_rate_lower_bound_joules is not None:
        yield Reckoning("rate", energy.at_rate_lower_bound_joules)


def worth_tuning(report: Measurements) -> float | None:
    """The chip's energy in the trial at fewer steps, if that saved much and lost little."""
    tried = report.fewer_steps
    if tried is None or tried.agreement < (report.agreement or 0) - _MOST_LABELS_LOST:
        return None
    at_rate = report.energy.at_rate_lower_bound_joules is not None
    key = "at_rate_lower_bound_joules" if at_rate else "lower_bound_joules"
    before, after, host = report.energy[key], tried.energy[key], report.energy.host_joules or 0
    return None if after is None or before - after < LEAST_CUT * (before + host) else after
