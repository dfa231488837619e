"""Latency, resets and throughput."""

import math
from collections.abc import Iterator

from spikeport.results.records.energy import Energy
from spikeport.results.records.timing import Timing
from spikeport.results.wording import counted, number, quantity


def reset_length(timing: Timing) -> str | None:
    if timing.reset_steps:
        return counted(timing.reset_steps, "step")
    return None if timing.reset_seconds is None else quantity(timing.reset_seconds, "s")


def speed(timing: Timing) -> str:
    parts = []
    if timing.latency_seconds is not None:
        parts.append(f"the last output spike comes after {quantity(timing.latency_seconds, 's')}")
    if timing.streamed:
        parts.append(f"samples stream, one every {timing.period_steps:,} steps")
    elif timing.carried_over:
        parts.append("the state carries over, so there is no reset")
    elif reset := reset_length(timing):
        parts.append(f"a reset takes {reset}")
    else:
        parts.append("the time of a reset is unknown")
    if timing.samples_per_second:
        parts.append(f"{number(timing.samples_per_second)} samples per second")
    if slow := timing.range_samples_per_second:
        parts.append(f"{number(slow[0])} with the slow reset that was measured")
    return "; ".join(parts)


def assumed_times(timing: Timing) -> Iterator[str]:
    if timing.run_steps and timing.run_seconds:
        yield f"a step of {quantity(timing.run_seconds / timing.run_steps, 's')}"
    elif timing.run_seconds:
        yield f"a run of {quantity(timing.run_seconds, 's')}"
    elif timing.run_steps:
        yield "no step time (none is known)"
    if timing.streamed:
        yield f"a sample every {timing.period_steps:,} steps with no reset by the host"
    elif timing.carried_over:
        yield "no reset (the state carries over)"
    elif reset := reset_length(timing):
        text = f"a reset of {reset}"
        if slow := timing.range_samples_per_second:
            text += f" (a chip was measured to need {quantity(1 / slow[0], 's')} per sample)"
        yield text
    else:
        yield "no reset (its length is unknown)"


def rate_warnings(timing: Timing, rate: float) -> list[str]:
    asked = f"{number(rate)} samples per second"
    if timing.keeps_up is False:
        most = timing.samples_per_second or 1 / (timing.run_seconds or 1)
        return [
            f"The chip cannot keep up with {asked}: it handles at most {number(most)}, so there is "
            "no energy at that rate. Lower --rate, or shorten the run."
        ]
    if timing.range_samples_per_second and rate > timing.range_samples_per_second[0]:
        return [
            f"The chip keeps up with {asked} only if its reset is as quick as we assume. With the "
            f"reset that was measured, it handles {number(timing.range_samples_per_second[0])}."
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
