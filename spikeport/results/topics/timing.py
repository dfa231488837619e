"""Latency, resets and throughput."""

import math
from collections.abc import Iterator

from spikeport.results.records.energy import Energy
from spikeport.results.records.timing import Timing
from spikeport.results.wording import counted, number, quantity

_NOTABLE_RESET = 0.2  # of the period


def reset_length(timing: Timing) -> str | None:
    if timing.reset_steps and not timing.reset_by_core:
        return counted(timing.reset_steps, "step")
    return None if timing.reset_seconds is None else quantity(timing.reset_seconds, "s")


def speed(timing: Timing) -> str:
    parts = []
    if timing.latency_seconds is not None:
        parts.append(f"the last output spike comes after {quantity(timing.latency_seconds, 's')}")
    if timing.load:
        parts.append(f"a mean step takes {quantity(timing.step_seconds, 's')}")
    elif timing.by_load:
        parts.append("a step's time depends on all neurons' spikes, which validate simulates")
    if timing.host_seconds:
        parts.append(f"the host's messages add {quantity(timing.host_seconds, 's')} per sample")
    if timing.streamed:
        parts.append(f"samples stream, one every {timing.period_steps:,} steps")
    elif timing.carried_over:
        parts.append("the state carries over, so there is no reset")
    elif reset := reset_length(timing):
        parts.append(f"a reset takes {reset}")
    else:
        parts.append("the time of a reset is unknown")
    if timing.samples_per_second:
        limits = " to ".join(map(number, timing.range_samples_per_second or ()))
        limits = limits and f" (the range is {limits})"
        parts.append(f"{number(timing.samples_per_second)} samples per second{limits}")
    return "; ".join(parts)


def assumed_times(timing: Timing) -> Iterator[str]:
    fit = "a fit to measured runs"
    if timing.load:
        mean = quantity(timing.step_seconds, "s")
        yield f"steps as long as their busiest core ({mean} on average)"
    elif timing.step_seconds:
        yield f"a step of {quantity(timing.step_seconds, 's')}"
    elif timing.run_seconds:
        yield f"a run of {quantity(timing.run_seconds, 's')}"
    elif timing.run_steps:
        yield "no step time (none is known)"
    if timing.host_seconds:
        notes = [fit] * timing.host_fitted
        yield f"{quantity(timing.host_seconds, 's')} for the host's messages{_noted(notes)}"
    if timing.streamed:
        yield f"a sample every {timing.period_steps:,} steps with no reset by the host"
    elif timing.carried_over:
        yield "no reset (the state carries over)"
    elif reset := reset_length(timing):
        notes = ["from the same fit" if timing.host_fitted else fit] * timing.reset_fitted
        if slow := slower_if_measured(timing):
            notes.append(f"a chip was measured to need {quantity(1 / slow, 's')} per sample")
        yield f"a reset of {reset}{_noted(notes)}"
    else:
        yield "no reset (its length is unknown)"


def _noted(notes: list[str]) -> str:
    return f" ({'; '.join(notes)})" if notes else ""


def slower_if_measured(timing: Timing) -> float | None:
    """The samples per second of the quickest measured run with a reset, if ours are more."""
    slow = timing.range_samples_per_second
    return slow[0] if slow and slow[0] < (timing.samples_per_second or 0) else None


def streaming_hint(timing: Timing, can_be_streamed: bool) -> str:
    share = (timing.reset_seconds or 0) / (timing.period_seconds or math.inf)
    if share < _NOTABLE_RESET or not can_be_streamed:
        return ""
    return f"the reset takes {100 * share:.0f} % of the time, and --stream avoids it"


def rate_warnings(timing: Timing, rate: float, can_be_streamed: bool) -> list[str]:
    asked = f"{number(rate)} samples per second"
    if timing.keeps_up is False:
        most = timing.samples_per_second or 1 / (timing.run_seconds or timing.reset_seconds or 1)
        hint = streaming_hint(timing, can_be_streamed)
        return [
            f"The chip cannot keep up with {asked}: it handles at most {number(most)}, so there is "
            f"no energy at that rate. Lower --rate, or shorten the run{hint and f'; {hint}'}."
        ]
    if (slow := slower_if_measured(timing)) and rate > slow:
        return [
            f"The chip keeps up with {asked} only if its reset is as quick as we assume. With the "
            f"reset that was measured, it handles {number(slow)}."
        ]
    return []


def late_answers(energy: Energy, timing: Timing) -> list[str]:
    """A stream that pauses after each period moves only when the next sample comes."""
    period, run, updates = timing.period_steps, timing.run_steps, energy.parts.get("neuron updates")
    if not (timing.streamed and period and run and timing.rate and timing.samples_per_second):
        return []
    if not period < run <= period * timing.samples_per_second / timing.rate:
        return []
    more = "" if updates is None else f", about {quantity(updates * (run / period - 1), 'J')}"
    return [
        f"At your rate the chip is billed for {period} steps per sample and then pauses, so each "
        f"answer waits for {counted(math.ceil(run / period) - 1, 'later sample')}. Running all "
        f"{run} steps at once takes more neuron updates{more}."
    ]
