"""What a report says is amiss in a recording, and leaves unknown because of it."""

from collections.abc import Iterator
from typing import Any

from snn_base.values import Mask
from spikeport.analysis.energy.energy import with_parts
from spikeport.errors import listed
from spikeport.results.records.checks import RecordingFaults
from spikeport.results.records.energy import Energy
from spikeport.results.records.spikes import Errors
from spikeport.results.report import Report

_COARSE_WINDOWS = 0.005
_COUNTS = (
    "spikes",
    "repeated",
    "synaptic_events",
    "active_updates",
    "messages",
    "hops",
    "peak_core_events",
    "peak_core_packets",
)
_LEVEL_COUNTS = ("synaptic_events", "messages", "hops", "energy_lower_bound_joules")


def without_counters(report: Report) -> Report:
    def unknown(energy: Energy) -> Energy:
        if "active updates" not in energy.parts:
            return energy
        return with_parts(energy, energy.parts | {"active updates": None})

    early = report.early_stop
    return report.model_copy(
        update={
            "counts": report.counts.model_copy(update={"overflows": None, "active_updates": None}),
            "energy": unknown(report.energy),
            "early_stop": early and early.model_copy(update={"energy": unknown(early.energy)}),
        }
    )


def without_counts(report: Report, heard: list[Mask]) -> Report:
    """Counts of a part of the network would pass for the whole. `heard` is by level."""
    levels = []
    for level, own in zip(report.levels, heard, strict=True):
        unknown: dict[str, Any] = dict.fromkeys(_LEVEL_COUNTS)
        if not own.all():
            unknown |= dict.fromkeys(("spikes", "silent", "repeated", "latency"))
            unknown["deviation"] = Errors()
        levels.append(level.model_copy(update=unknown))
    changes = {
        "levels": tuple(levels),
        "counts": report.counts.model_copy(update=dict.fromkeys(_COUNTS)),
    }
    if "power × time" not in report.energy.parts:
        changes["energy"] = with_parts(report.energy, dict.fromkeys(report.energy.parts))
    if report.placement:
        changes["placement"] = report.placement.model_copy(update={"traffic": ()})
    return report.model_copy(update=changes | {"early_stop": None})


def fault_warnings(faults: RecordingFaults) -> Iterator[str]:
    if faults.follows_the_data is False:
        yield (
            "The recorded output spikes do not vary with the samples as the simulated ones do. "
            "Check that this is the data that was played, in the same order."
        )
    if faults.resolution > _COARSE_WINDOWS:
        yield (
            f"The recording gives times only to {faults.resolution:.2g} windows, and the deviation "
            "includes that rounding. Save it with more digits, or in a smaller unit."
        )
    if faults.missing_neurons:
        yield (
            f"Neuron(s) {listed(faults.missing_neurons)} fire in simulation but never in the "
            "recording, and count as silent. Check that they were recorded, and their numbers."
        )
    if faults.repeated_neurons:
        yield (
            f"Neuron(s) {listed(faults.repeated_neurons)} fired more than once in a sample; "
            "their first spikes were used."
        )
    if faults.unrecorded_neurons:
        yield (
            f"{faults.unrecorded_neurons} hidden neuron(s) are not in the recording, so their "
            "deviation and the counts that need them are unknown."
        )
    if faults.empty_samples:
        yield (
            f"{faults.empty_samples} scored sample(s) have no spike in the recording, and count "
            "as silent. If only the first N were played, pass --limit N."
        )
    if faults.wrong_input_spikes:
        yield (
            f"{faults.wrong_input_spikes} recorded input spike(s) are not those that this data "
            "encodes to. Check the data, its order, and the neurons' numbers."
        )
    if faults.spikes_outside_run:
        yield f"{faults.spikes_outside_run} recorded spike(s) lie before or well after their run."
