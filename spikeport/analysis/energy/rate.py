"""The bill at the rate of the user's sensor, with whole chips powered between samples."""

import math

from spikeport.results.records.energy import Energy
from spikeport.results.records.timing import Timing
from spikeport.results.report import Report
from spikeport.results.topics.timing import late_answers, rate_warnings


def at_rate(report: Report, rate: float | None) -> Report:
    """A rate that the chip cannot reach has no energy."""
    if rate is None:
        return report
    timing = report.timing.model_copy(
        update={"rate": rate, "keeps_up": _keeps_up(report.timing, rate)}
    )
    energy, dynamic = report.energy, _dynamic_joules(report.energy, timing)
    if dynamic is not None and timing.keeps_up is not False:
        least = dynamic + (energy.whole_chip_static_watts or 0) / rate
        changes = {"at_rate_lower_bound_joules": least}
        if timing.keeps_up and energy.system_joules is not None:
            system = least + (energy.host_joules or 0)
            changes |= {"at_rate_joules": least, "at_rate_system_joules": system}
        energy = energy.model_copy(update=changes)
    too_fast = rate_warnings(timing, rate, report.mapping.can_be_streamed)
    warnings = (*report.warnings, *too_fast, *late_answers(energy, timing))
    return report.model_copy(update={"timing": timing, "energy": energy, "warnings": warnings})


def with_power(report: Report, sample_seconds: float | None) -> Report:
    """For a signal that goes on. A chip whose steps take longer than the data's has no figure."""
    energy, timing = report.energy, report.timing
    if not (sample_seconds and (report.signals or timing.carried_over)):
        return report
    timing = timing.model_copy(update={"signal_step_seconds": sample_seconds / report.window})
    report = report.model_copy(update={"timing": timing})
    # The steps of latency at the end of a run pass while the next inputs are coming in.
    own = timing.steps / timing.run_steps if timing.steps and timing.run_steps else 1.0
    busy = own * (timing.run_seconds or 0)
    known = (j for part, j in energy.parts.items() if part != "reset")
    if energy.lower_bound_joules is None or busy > sample_seconds * (1 + 1e-9):
        return report
    events = sum(j or 0 for j in known) - (energy.static_watts or 0) * busy / own
    least = max(events, 0) / sample_seconds + (energy.whole_chip_static_watts or 0)
    changes = {"lower_bound_watts": least, "watts": least if energy.joules and busy else None}
    return report.model_copy(update={"energy": energy.model_copy(update=changes)})


def break_even_rate(energy: Energy, timing: Timing, alone_joules: float | None) -> float | None:
    """The rate above which whole chips and their host beat the host alone, if they reach it."""
    dynamic, fastest = _dynamic_joules(energy, timing), timing.samples_per_second
    if energy.system_joules is None or dynamic is None or alone_joules is None or fastest is None:
        return None
    spare = alone_joules - dynamic - (energy.host_joules or 0)
    watts = energy.whole_chip_static_watts or 0
    return watts / spare if spare * fastest > watts else None


def _dynamic_joules(energy: Energy, timing: Timing) -> float | None:
    """The known parts that do not grow while the chip waits."""
    if energy.lower_bound_joules is None:
        return None
    static = (energy.static_watts or 0) * (timing.period_seconds or timing.run_seconds or 0)
    return max(energy.lower_bound_joules - static, 0.0)


def _keeps_up(timing: Timing, rate: float) -> bool | None:
    """If the run or the reset is unknown, only the other can settle it, by being too long."""
    if timing.samples_per_second is not None:
        most = timing.samples_per_second  # rounding may leave it a hair below the data's own rate
        return rate <= most or math.isclose(rate, most)
    known = timing.run_seconds or timing.reset_seconds or 0
    return False if rate * known > 1 and not timing.streamed else None
