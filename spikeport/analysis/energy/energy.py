"""A sample's energy, from its events and the profile's figures."""

from hardware_profiles.host_profiles import HostProfile
from hardware_profiles.schema import Energy as Figures
from simulator import Program
from spikeport.analysis.energy.events import Events
from spikeport.analysis.energy.schedule import Schedule
from spikeport.results.records.energy import Energy

Parts = dict[str, float | None]


def seconds(program: Program, chip_time: float) -> float | None:
    unit_seconds = program.neuron.unit_seconds
    return None if unit_seconds is None else chip_time * unit_seconds


def chips_used(program: Program) -> int:
    cores = program.profile.cores
    return 1 if cores is None else int(program.cores.max()) // cores.per_chip + 1


def estimate(
    program: Program, events: Events, schedule: Schedule, host: HostProfile, host_macs: int
) -> Energy:
    """A reset that the profile does not describe is left out, and makes the system's unknown."""
    figures = program.profile.energy
    used_w, whole_w = _static_watts(program, figures)
    energy = Energy(
        static_watts=used_w,
        whole_chip_static_watts=whole_w,
        left_out=figures.left_out,
        host=host.name,
        multiply_add_joules=host.multiply_add,
        host_joules=host_macs * host.multiply_add,
    )
    energy = with_parts(energy, _parts(program, figures, events, schedule))
    if energy.joules is None:
        return energy
    idle = _cost(schedule.billed_s, (whole_w or 0) - (used_w or 0))
    changes = {"range_joules": _range(program, events, schedule)}
    return energy.model_copy(update={**changes, "whole_chip_joules": energy.joules + (idle or 0)})


def slow_reset_seconds(program: Program, schedule: Schedule) -> float:
    """What a sample would wait on top of its run and reset, by the profile's measured period."""
    measured_s, billed_s = program.profile.reset.measured_period, schedule.billed_s
    if not schedule.host_resets or measured_s is None or billed_s is None:
        return 0.0
    return max(measured_s - billed_s, 0.0)


def _range(program: Program, events: Events, schedule: Schedule) -> tuple[float, float] | None:
    """By each source's prices, with the reset as quick as it could be and as slow as measured."""
    totals, wait_s = [], slow_reset_seconds(program, schedule)
    quickest = schedule.quickest(program.profile)
    for figures in (program.profile.energy, *program.profile.energy_variants()):
        if total := known_sum(_parts(program, figures, events, schedule)):
            totals.append(total + wait_s * (_static_watts(program, figures)[0] or 0))
            totals.append(known_sum(_parts(program, figures, events, quickest)) or total)
    return (min(totals), max(totals)) if len(set(totals)) > 1 else None


def _parts(program: Program, figures: Figures, events: Events, schedule: Schedule) -> Parts:
    power_w = _static_watts(program, figures)[0]
    parts = event_parts(figures, events) | _io_parts(figures, events)
    name = "static" if figures.model == "events" else "power × time"
    parts[name] = _cost(schedule.run_s, power_w)
    if schedule.reset is not None:
        parts["reset"] = _reset_joules(program, figures, schedule, power_w)
    if events.chip_crossings and not _priced_as_packets(figures, events):
        parts["between chips"] = None  # no source gives a figure for the links
    return parts


def _priced_as_packets(figures: Figures, events: Events) -> bool:
    """Without a mesh in the profile, a figure for messages covers their whole way."""
    return figures.message is not None and events.hops is None


def with_parts(energy: Energy, parts: Parts) -> Energy:
    """One unknown part leaves the totals unknown."""
    known, complete = known_sum(parts), None not in parts.values()
    system = (known or 0) + (energy.host_joules or 0)
    totals = {"joules": known if complete else None, "lower_bound_joules": known}
    totals["system_joules"] = system if complete and "reset" in parts else None
    totals["system_lower_bound_joules"] = system
    unsettled = dict.fromkeys(("whole_chip_joules", "range_joules"))
    return energy.model_copy(update={"parts": parts, **unsettled, **totals})


def _static_watts(program: Program, figures: Figures) -> tuple[float | None, float | None]:
    """Of what is in use, and of every chip that is touched."""
    cores = program.profile.cores
    if figures.power is None:
        return None, None
    used, chips = max(program.n_cores, 1), chips_used(program)
    active = used * (figures.active_core_power or 0)
    if figures.power_per == "chip":
        return (figures.power * chips + active,) * 2
    whole = chips * (cores.per_chip if cores else 1)
    return figures.power * used + active, figures.power * whole + active


def _io_parts(figures: Figures, events: Events) -> Parts:
    if figures.io_spike is None or figures.model == "power":  # the other figures include them
        return {}
    counts = {"input spikes": events.input_spikes, "output spikes": events.output_spikes}
    return {name: count * figures.io_spike for name, count in counts.items()}


def _reset_joules(
    program: Program, figures: Figures, schedule: Schedule, power_w: float | None
) -> float | None:
    """Static power goes on, and on a clocked chip each step writes every neuron."""
    static = _cost(schedule.reset_s, power_w)
    updates = program.neuron.updates((schedule.reset or 0) * (program.n_total - program.n_inputs))
    if static is None or updates is None or figures.model == "power":
        return static
    return None if figures.neuron_update is None else static + updates * figures.neuron_update


def event_parts(figures: Figures, events: Events) -> Parts:
    if figures.model == "power":
        return {}
    parts = {
        "synaptic events": _cost(events.synaptic_events, figures.synaptic_event),
        "spikes": _cost(events.spikes, figures.spike),
    }
    if events.neuron_updates is not None:
        parts["neuron updates"] = _cost(events.neuron_updates, figures.neuron_update)
        if figures.active_update is not None:
            parts["active updates"] = _cost(events.active_updates, figures.active_update)
    if events.messages is not None:
        if figures.message is not None:  # without a figure of their own, spikes include them
            parts["messages"] = events.messages * figures.message
        if events.hops is not None:
            parts["hops east-west"] = _cost(events.hops[0], figures.hop_east_west)
            parts["hops north-south"] = _cost(events.hops[1], figures.hop_north_south)
        elif events.remote_messages and not _priced_as_packets(figures, events):
            parts["hops"] = None
    return parts


def known_sum(parts: Parts) -> float | None:
    known = [joules for joules in parts.values() if joules is not None]
    return sum(known) if any(known) or len(known) == len(parts) > 0 else None


def _cost(count: float | None, each: float | None) -> float | None:
    return None if count is None or each is None else count * each
