"""How single figures are written, the same in the terminal and on the page."""

from collections.abc import Sequence

from hardware_profiles.units import with_prefix
from spikeport.results.records.energy import Energy
from spikeport.results.records.spikes import Errors

Line = tuple[str, str]
UNKNOWN = "–"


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
    return f"{count:,} {noun}{'s' if count != 1 else ''}"


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def quantity(value: float | None, unit: str) -> str:
    return "unknown" if value is None else with_prefix(value, unit)


def in_joules(value: float) -> str:
    return quantity(value, "J")


def points(lost: float) -> str:
    text = f"{100 * lost:.3g}"
    return f"{text} point{'' if text == '1' else 's'} of accuracy" if lost > 0 else "no accuracy"


def errors(found: Errors) -> str:
    return f"largest {number(found.max)}, RMS {number(found.rms)}, bias {number(found.bias)}"


def _total(joules: float | None, least: float | None) -> str:
    if joules is None and least is not None:
        return f"unknown (≥ {quantity(least, 'J')})"
    return quantity(joules, "J")


def energy(found: Energy) -> str:
    return _total(found.joules, found.lower_bound_joules)


def system_energy(found: Energy) -> str:
    priced = found.lower_bound_joules is not None
    return _total(found.system_joules, found.system_lower_bound_joules if priced else None)


def energy_at_rate(found: Energy) -> str:
    chip = found.at_rate_lower_bound_joules
    least = None if chip is None else chip + (found.host_joules or 0)
    return _total(found.at_rate_system_joules, least)
