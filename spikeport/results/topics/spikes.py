"""Deviation, and the counts of spikes and events."""

from collections.abc import Iterator

from spikeport.results.measurements import Measurements
from spikeport.results.tables import Column, Table, of_records
from spikeport.results.wording import Line, errors, in_joules, number, percent


def spike_lines(report: Measurements) -> Iterator[Line]:
    yield "Deviation", f"{errors(report.deviation)} windows, over the output neurons"
    yield "Output error", errors(report.output_error)
    if report.step_error:
        yield "Error per step", f"{errors(report.step_error)}, before the readout pools the steps"
    counts, use = report.counts, report.window_use
    used = f"outputs need {100 * use.mean:.0f} % of it on average, {100 * use.max:.0f} % at most"
    outside = (
        f"; {percent(use.spikes_outside)} of spikes fall outside" if use.spikes_outside else ""
    )
    window = report.sample_steps or f"{report.window:.4g}"
    figures = {"window": window, "clipped": number(counts.clipped)}
    yield "Window", report.words.window.format(used=used, outside=outside, **figures)
    sent = f"{number(counts.input_spikes)} input and {number(counts.spikes)} neuron spikes"
    faults = report.words.spikes.format(
        silent=number(counts.silent), repeated=number(counts.repeated)
    )
    yield "Spikes", f"{sent} per sample; {faults}"
    work = f"{number(counts.synaptic_events)} synaptic events"
    if counts.neuron_updates is not None:
        work += f", {number(counts.neuron_updates)} neuron updates"
    if counts.peak_core_events is not None:
        work += f", at most {counts.peak_core_events:,} events per core and step"
    if counts.peak_core_packets is not None:
        work += f", at most {counts.peak_core_packets:,} packets per core and step"
    yield "Work", f"chip: {work}; host: {counts.host_macs:,} multiply-adds"


def level_table(report: Measurements) -> Table:
    columns = [
        Column("level", "Level"),
        Column("neurons", "Neurons"),
        Column("deviation.max", "Largest"),
        Column("deviation.rms", "RMS"),
        Column("deviation.bias", "Bias"),
        Column("silent", "Silent"),
    ]
    further = [
        Column("repeated", "Repeated"),
        Column("outside_window", "Past window", percent),
        Column("clipped", "Clipped"),
        Column("analytic_spikes", "Model's spikes"),
        Column("spikes", "Chip's spikes"),
    ]
    columns += [column for column in further if column.key in report.words.level_columns]
    if report.levels[0].name:
        columns[1:1] = [Column("name", "Layer", lambda name: name[-32:])]
    return of_records("levels", "Deviation by level, in windows", columns, report.levels)


def count_table(report: Measurements) -> Table:
    columns = [
        Column("level", "Level"),
        Column("spikes", "Spikes"),
        Column("synaptic_events", "Synaptic events"),
        Column("neuron_updates", "Neuron updates"),
        Column("messages", "Messages"),
        Column("hops", "Hops"),
        Column("latency", "Last spike (windows)"),
        Column("energy_lower_bound_joules", "Chip's event energy", in_joules),
    ]
    return of_records("counts", "Counts per sample, by level", columns, report.levels)
