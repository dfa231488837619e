"""Which of a report's lines the short form shows.

A line shows unless it is named here, so that a new qualification cannot get lost.
"""

from collections.abc import Iterable

from spikeport.results.measurements import Measurements
from spikeport.results.records.energy import ITSELF
from spikeport.results.wording import Line

_DETAILS = {"Spikes", "Work", "NeuroBench", "Both together", "Host alone", "Early stop", "Mapping"}


def brief(report: Measurements, facts: Iterable[Line]) -> list[Line]:
    """The main figures, what qualifies them, and what the user asked for."""
    timing = report.timing
    cut_off = report.window_use.spikes_outside or report.counts.clipped
    matters = {
        "Window": cut_off or report.sample_steps or report.mapping.options.get("window"),
        "Baseline": report.baseline.name != ITSELF,
        "Speed": timing.rate or timing.streamed or timing.carried_over,
        "Calibration": report.samples_seen_in_calibration,
        "Chip": report.placement or timing.steps,
    }
    return [(label, text) for label, text in facts if matters.get(label, label not in _DETAILS)]
