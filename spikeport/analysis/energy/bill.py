"""The parts of a report that say what a deployment takes: counts, time, energy and cores."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict
from itertools import pairwise
from typing import Any

import numpy as np

from hardware_profiles.host_profiles import HostProfile
from mapper import Deployment, calibration_for
from mapper.placement.cores import core_use
from mapper.placement.needs import RESOURCES
from mapper.placement.step_time import barrier_seconds, timed_by_load
from simulator import Program
from snn_base.convolution import Convolution
from spikeport.analysis.energy.bottleneck import bottleneck
from spikeport.analysis.energy.energy import (
    chips_used,
    estimate,
    event_parts,
    known_sum,
    slow_reset_seconds,
)
from spikeport.analysis.energy.events import Activity, EventCounter
from spikeport.analysis.energy.schedule import CLEARING_TIME, HOST_TIME, Schedule, is_fitted
from spikeport.results.records.energy import EarlyStop, Energy
from spikeport.results.records.mapping import MappingSummary, Placement, Traffic
from spikeport.results.records.spikes import Counts, Level
from spikeport.results.records.timing import CoreTime, StepLoad, Timing

_NO_PRICES = ("energy.model", "energy.power_per", "energy.left_out")
_MOST_PAIRS = 100_000  # of cores, in the list of traffic; a large network has millions


def _host_macs(deployment: Deployment, spared: float) -> int:
    return deployment.host.macs - round(deployment.coding.macs * spared / deployment.window)


def _schedule(deployment: Deployment, activity: Activity) -> Schedule:
    return Schedule.of(deployment, activity.steps_spared / activity.samples, activity.step_times)


def spikes_and_energy(
    deployment: Deployment, activity: Activity, host: HostProfile
) -> tuple[float, Energy]:
    """Per sample, without the rest of the bill."""
    program, spared = deployment.program, activity.steps_spared / activity.samples
    macs, schedule = _host_macs(deployment, spared), _schedule(deployment, activity)
    events = EventCounter(program, activity, schedule).events()
    return events.spikes, estimate(program, events, schedule, host, macs)


def cost_fields(
    deployment: Deployment,
    activity: Activity,
    host: HostProfile,
    compared: dict[str, Any],
    levels: Iterable[dict[str, Any]],
    routes: Any = None,
) -> dict[str, Any]:
    """`compared` and `levels` are what validation adds to the counts, and to each level."""
    program, once = deployment.program, deployment.program.single_spikes
    samples, spared = activity.samples, activity.steps_spared / activity.samples
    macs, schedule = _host_macs(deployment, spared), _schedule(deployment, activity)
    counter = EventCounter(program, activity, schedule, routes)
    stopped = _stopped_early(schedule, activity)
    events, early = counter.events(), counter.events(early=True)
    counts = Counts(
        input_spikes=activity.spikes[: program.n_inputs].sum() / samples,
        spikes=events.spikes,
        repeated=(activity.spikes - activity.first_spikes).sum() / samples if once else None,
        synaptic_events=events.synaptic_events,
        neuron_updates=events.neuron_updates,
        active_updates=events.active_updates,
        messages=events.messages,
        hops=events.total_hops,
        uncleared=activity.uncleared / samples if activity.uncleared >= 0 else None,
        overflows=program.neuron.counted(activity.overflows / samples),
        host_macs=macs,
        **compared,
    )
    saved = 1 - (stopped.run_s or stopped.run) / (schedule.run_s or schedule.run)
    early_stop = EarlyStop(
        time_saved=max(round(saved, 12), 0),  # the two times are summed in different orders
        synaptic_events=early.synaptic_events,
        neuron_updates=early.neuron_updates,
        energy=estimate(program, early, stopped, host, macs),
    )
    on_chip, billed = deployment.levels_on_chip, _levels(counter, once)
    times = timing(deployment, activity)
    return {
        "counts": counts,
        "timing": times,
        "bottleneck": bottleneck(deployment, times),
        "energy": estimate(program, events, schedule, host, macs),
        "price_bases": _price_bases(program),
        "early_stop": early_stop if once and not program.stream_period else None,
        "levels": tuple(
            Level(**figures, **(next(billed) if level in on_chip else {}))
            for level, figures in enumerate(levels)
        ),
        "placement": placement(program, counter),
        "mapping": mapping_summary(deployment),
    }


def _price_bases(program: Program) -> tuple[str, ...]:
    """How the profile came by its energies and powers."""
    figures = program.profile.figures.items()
    prices = (f for key, f in figures if key.startswith("energy.") and key not in _NO_PRICES)
    return tuple(sorted({figure.basis for figure in prices}))


def _stopped_early(schedule: Schedule, activity: Activity) -> Schedule:
    """Up to the last output spike."""
    run = activity.early_time / activity.samples
    steps_s, host_s = (activity.step_times.early / activity.samples).tolist()
    if not steps_s:
        return schedule._replace(run=run)
    if not schedule.host_resets:  # other samples share these steps, so each is a mean one
        return schedule.lasting(run)
    return schedule._replace(run=run, unit_s=steps_s / run, host_s=host_s)


def timing(deployment: Deployment, activity: Activity | None = None) -> Timing:
    """Without an `activity`, times that depend on the spikes are unknown."""
    program = deployment.program
    schedule = _schedule(deployment, activity) if activity else Schedule.of(deployment)
    reset, period, period_s = schedule.reset, schedule.period, schedule.period_s
    run = schedule.lasting(program.latency) if program.stream_period else schedule
    rates, quickest_s = None, schedule.quickest(program.profile).period_s
    if period_s and quickest_s:
        slowest_s = period_s + slow_reset_seconds(program, schedule)
        rates = (1 / slowest_s, 1 / quickest_s) if slowest_s > quickest_s else None
    load = _load(program, activity) if activity and activity.step_times.samples else None
    return Timing(
        streamed=bool(program.stream_period),
        carried_over=deployment.coding.carry_over,
        by_load=timed_by_load(program.profile),
        step_seconds=program.neuron.counted(schedule.unit_s),
        host_seconds=schedule.host_s if load else None,
        load=load,
        period_steps=None if period is None else program.neuron.counted(round(period)),
        period_seconds=period_s,
        range_samples_per_second=rates,
        reset_steps=None if reset is None else program.neuron.counted(int(reset)),
        reset_seconds=schedule.reset_s,
        reset_by_core=bool(schedule.clearing_s),
        reset_fitted=bool(schedule.clearing_s) and is_fitted(program.profile, CLEARING_TIME),
        host_fitted=bool(schedule.host_s) and is_fitted(program.profile, HOST_TIME),
        samples_per_second=period_s and 1 / period_s,
        steps=program.neuron.counted(program.steps),
        run_steps=program.neuron.counted(round(run.run)),
        run_seconds=run.run_s,
        latency_seconds=_stopped_early(schedule, activity).run_s if activity else None,
    )


def _load(program: Program, activity: Activity) -> StepLoad:
    counted = activity.step_times
    cores = np.vstack([counted.busy, counted.busiest]).T / counted.steps
    return StepLoad(
        cores=tuple(
            CoreTime(**dict(zip(CoreTime.model_fields, core, strict=True)))
            for core in cores.tolist()
        ),
        barrier_seconds=barrier_seconds(program.profile, len(cores)),
        first_sample_seconds=tuple(activity.first_steps),
    )


def placement(program: Program, counter: EventCounter | None = None) -> Placement | None:
    cores = program.profile.cores
    if cores is None:
        return None
    found = core_use(program)
    use = [dict(zip((*RESOURCES, "synapses"), core, strict=True)) for core in found.tolist()]
    limits = {key: getattr(cores, key) for key in RESOURCES if getattr(cores, key) is not None}
    pairs, left_out = counter.between_cores(_MOST_PAIRS) if counter else ([], 0)
    return Placement(
        cores=len(use),
        chips=chips_used(program),
        cores_per_chip=cores.per_chip,
        cores_per_tile=cores.per_tile,
        mesh_height=cores.mesh_height,
        limits=limits,
        shared_kernels=cores.shared_kernels if _has_kernels(program) else None,
        use=tuple({key: core[key] for key in (*limits, "synapses")} for core in use),
        traffic=tuple(
            Traffic(source=None if source < 0 else source, target=target, messages=messages)
            for source, target, messages in pairs
        ),
        traffic_left_out=left_out,
    )


def _has_kernels(program: Program) -> bool:
    parts = (part for level in program.projections for part in level.parts)
    return any(isinstance(part, Convolution) and len(part.sources) > 1 for part in parts)


def mapping_summary(deployment: Deployment) -> MappingSummary:
    program, source = deployment.program, deployment.known_source
    synapses = sum(int(level.fan_in.sum()) for level in program.projections)
    physical = sum(int(program.level_fan_in(k).sum()) for k in range(len(program.projections)))
    references = slice(program.n_inputs - deployment.coding.references, program.n_inputs)
    reference_synapses = int(program.fan_out[references].sum())
    wanted = sum(int(source.network.levels[k].fan_in.sum()) for k in deployment.levels_on_chip)
    wanted += len(program.relays) + reference_synapses
    return MappingSummary(
        options=asdict(source.options),
        passes=source.passes,
        calibration=source.calibration,
        calibration_samples=len(source.sample_hashes),
        fit_samples=source.fit_samples,
        weight_fit_samples=source.weight_fit_samples,
        samples_outside_window=tuple(source.samples_outside.tolist()),
        neurons=program.n_total - program.n_inputs,
        relays=len(program.relays),
        model_neurons=sum(neurons := source.network.neurons_by_level),
        model_neurons_on_chip=sum(neurons[k] for k in deployment.levels_on_chip),
        synapses=synapses,
        pruned_synapses=max(wanted - synapses, 0),
        repeated_synapses=physical - synapses,
        reference_spikes=deployment.coding.references,
        reference_synapses=reference_synapses,
        firing_once=_firing_once(deployment),
        finetuning=source.finetuning,
        can_be_finetuned=not calibration_for(source.network).why_not_finetuned(program.profile),
        can_be_streamed=not calibration_for(source.network).why_not_streamed(program.profile),
    )


def _firing_once(deployment: Deployment) -> str | None:
    means = "self-inhibition" if deployment.program.inhibition.any() else "refractory time"
    return (words := deployment.coding.words.firing_once) and words.format(means=means)


def _levels(counter: EventCounter, once: bool) -> Iterator[dict[str, Any]]:
    """Of the model's levels; each takes in the relay level that builds its delays."""
    program, activity, samples = counter.program, counter.activity, counter.activity.samples
    slices, repeats = program.level_slices, activity.spikes - activity.first_spikes
    ends = [index for index, span in enumerate(slices) if span.start not in program.relays]
    for before, last in pairwise(ends):
        events = counter.events(range(before + 1, last + 1))
        repeated = repeats[slices[before + 1].start : slices[last].stop].sum() / samples
        yield {
            "spikes": events.spikes,
            "repeated": repeated if once else None,
            "synaptic_events": events.synaptic_events,
            "neuron_updates": events.neuron_updates,
            "messages": events.messages,
            "hops": events.total_hops,
            "latency": activity.last_spikes[last]
            / (samples * program.clock.window - activity.steps_spared),
            "energy_lower_bound_joules": known_sum(event_parts(program.profile.energy, events)),
        }
