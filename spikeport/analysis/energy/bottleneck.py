"""Decide what bounds a deployment's speed, and which flags would raise it."""

from mapper import Deployment, calibration_for
from mapper.placement.step_time import barrier_seconds
from simulator import Program
from spikeport.results.records.bottleneck import Bottleneck, Part, Remedy, Work
from spikeport.results.records.timing import StepLoad, Timing

_LEAST_SHARE = 0.2  # of the period, for a flag that shortens only that part to be advised
_LEAST_GAIN = 0.1  # of the period, for more cores to be advised
_SPREAD = 0.8  # of the saving that an even spread over more cores would give
_FEWEST_STEPS = 4


def bottleneck(deployment: Deployment, timing: Timing) -> Bottleneck | None:
    """`None` for a chip without steps, or whose steps take an unknown time."""
    if not (deployment.profile.stepped and timing.step_seconds and timing.run_seconds):
        return None
    reset_s, host_s, load = timing.reset_seconds or 0.0, timing.host_seconds or 0.0, timing.load
    steps_s = (timing.period_seconds or timing.run_seconds) - reset_s - host_s
    parts: dict[Part, float] = {"reset": reset_s, "host messages": host_s}
    work: dict[Work, float] = {}
    if load:
        parts["barrier"] = steps_s * load.barrier_seconds / timing.step_seconds
        parts["busiest core"] = steps_s - parts["barrier"]
        work = awaited_work(load, timing.step_seconds)
        # Each neuron fires once however many steps there are, so fewer steps save no events.
        by_step_s = parts["barrier"] + steps_s * work["neuron updates"] / timing.step_seconds
    else:
        parts["fixed step"] = by_step_s = steps_s
    more_cores = _more_cores(deployment.program, parts) if load else None
    return Bottleneck(
        cause=max(parts, key=parts.__getitem__),
        seconds={name: seconds for name, seconds in parts.items() if seconds},
        core_work=max(work, key=work.__getitem__, default=None),
        advice=_advice(deployment, parts, by_step_s, more_cores),
        more_cores=more_cores,
    )


def awaited_work(load: StepLoad, step_s: float) -> dict[Work, float]:
    """An estimate of the seconds that the busiest core of a mean step spends on each kind of work.

    A core's updates take much the same time in every step. Its spikes come in bursts, which are
    what makes it the busiest, so they get the rest of the step, in their usual proportion.
    """
    updates = sum(core.busiest_share * core.update_seconds for core in load.cores)
    synapses = sum(core.busiest_share * core.synapse_seconds for core in load.cores)
    messages = sum(core.busiest_share * core.message_seconds for core in load.cores)
    rest = max(step_s - load.barrier_seconds - updates, 0) / (synapses + messages or 1)
    return {
        "neuron updates": updates,
        "synaptic events": rest * synapses,
        "messages": rest * messages,
    }


def _more_cores(program: Program, parts: dict[Part, float]) -> int | None:
    """Twice the cores, or all of the chips in use, if that saves more than it costs.

    The reset grows with the cores, and the host's messages at most as fast.
    """
    profile, cores = program.profile, program.n_cores
    if profile.cores is None:
        return None
    room = -(-cores // profile.cores.per_chip) * profile.cores.per_chip
    more = min(2 * cores, room, program.n_total - program.n_inputs)
    saved_s = _SPREAD * parts["busiest core"] * (1 - cores / more)
    lost_s = (parts["reset"] + parts["host messages"]) * (more / cores - 1)
    slower_barrier = barrier_seconds(profile, more) / barrier_seconds(profile, cores)
    lost_s += parts["barrier"] * (slower_barrier - 1)
    return more if saved_s - lost_s > _LEAST_GAIN * sum(parts.values()) else None


def _advice(
    deployment: Deployment, parts: dict[Part, float], by_step_s: float, more_cores: int | None
) -> tuple[Remedy, ...]:
    """`by_step_s` is the time that grows with the number of steps."""
    program, source = deployment.program, deployment.known_source
    kind, least_s = calibration_for(source.network), _LEAST_SHARE * sum(parts.values())
    free_steps = "steps" not in kind.fixed_options and program.steps > _FEWEST_STEPS
    # Half the cores at least halve the reset, and at most double the busiest core's time.
    too_many = parts["reset"] / 2 > parts.get("busiest core", float("inf"))
    # A stream has no reset, and the period of about two levels, however deep the network is.
    overlaps = len(program.projections) > 2 and by_step_s > least_s and not program.stream_period
    can_stream = not kind.why_not_streamed(program.profile)
    helps: dict[Remedy, bool] = {
        "stream": can_stream and (overlaps or parts["reset"] > least_s),
        "more cores": more_cores is not None,
        "fewer cores": too_many and (source.options.cores or 1) > 1,
        "fewer steps": by_step_s > least_s and free_steps,
    }
    return tuple(remedy for remedy, helpful in helps.items() if helpful)
