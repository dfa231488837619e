"""What the mapper did, and the use of the cores."""

from spikeport.results.records.bottleneck import Bottleneck
from spikeport.results.records.mapping import MappingSummary, Placement
from spikeport.results.records.timing import Timing
from spikeport.results.tables import Column, Table, of_records
from spikeport.results.topics.bottleneck import bottleneck_lines
from spikeport.results.topics.finetuning import finetuning_lines
from spikeport.results.topics.timing import speed
from spikeport.results.wording import Line, counted, quantity


def mapping_lines(
    mapping: MappingSummary,
    timing: Timing,
    placement: Placement | None,
    bottleneck: Bottleneck | None = None,
) -> list[Line]:
    run = f"{quantity(timing.run_seconds, 's')} per sample" if timing.run_seconds else ""
    if timing.steps:
        run = f"{timing.steps} steps per window, {timing.run_steps} per run" + (run and f", {run}")
    if placement:
        run += f", on {counted(placement.cores, 'core')} of {counted(placement.chips, 'chip')}"
        if placement.shared_kernels is not None:
            run += (
                ", with kernels shared" if placement.shared_kernels else ", counting every synapse"
            )
    done = list(mapping.passes) or ["plain"]
    done += [f"{mapping.pruned_synapses:,} synapses pruned"] if mapping.pruned_synapses else []
    if mapping.repeated_synapses:
        done.append(f"{mapping.repeated_synapses:,} more synapses to make up strong weights")
    done += [f"{mapping.relays:,} relay neurons"] if mapping.relays else []
    if mapping.reference_spikes:
        done.append(f"{mapping.reference_spikes:,} reference spikes")
    used = f"; the fits used {mapping.fit_samples:,}" if mapping.fit_samples else ""
    if (mapping.fit_samples or 0) > mapping.calibration_samples:
        used += " stretches of them"
    if mapping.weight_fit_samples:
        used += f", and that of the weights {mapping.weight_fit_samples:,} of them"
    once = f"; a second spike is prevented by {mapping.firing_once}" if mapping.firing_once else ""
    return [
        ("Chip", run),
        ("Speed", speed(timing)),
        *bottleneck_lines(bottleneck),
        ("Mapping", ", ".join(done) + once),
        ("Calibration", f"{mapping.calibration_samples:,} samples of {mapping.calibration}{used}"),
        *(line for each in mapping.finetuning for line in finetuning_lines(each)),
    ]


def core_table(placement: Placement) -> Table:
    columns = [Column("core", "Core"), Column("synapses", "Synapses")]
    for key, limit in placement.limits.items():
        columns.append(Column(key, f"{key.replace('_', ' ').capitalize()} (of {limit:,})"))
    rows = [[k, *(use[c.key] for c in columns[1:])] for k, use in enumerate(placement.use)]
    return Table("cores", "Use of each core", columns, rows)


def traffic_table(placement: Placement) -> Table:
    columns = [
        Column("source", "From", str, lambda pair: "host" if pair.source is None else pair.source),
        Column("target", "To"),
        Column("messages", "Messages"),
    ]
    title = "Messages between cores, per sample"
    if placement.traffic_left_out:
        title += f", without the {placement.traffic_left_out:,} least busy pairs"
    return of_records("traffic", title, columns, placement.traffic)
