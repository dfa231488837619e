"""Latency, resets and throughput."""

from collections.abc import Iterator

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
