"""The integer engine's short cut for a chip on which nothing decays.

One loop makes a neuron's whole step, in 32 bits where they suffice. It only notices that a current
has left its register; such a sample is then run again by the full rule.
"""

from typing import Any, NamedTuple

import numpy as np

from hardware_profiles.accepting import LIMITS, REGISTER, free
from simulator.clocked.delivery import OutgoingSynapses, send
from simulator.program import Program, SpikeArrays, Spikes
from simulator.vectors import WIDTH
from snn_base.compiled import aligned, compiled, inner
from snn_base.values import Floats, Ints

_ACCEPTED = (
    LIMITS
    | free("signs_apart", "latency", "input_latency", "saturates_each_sum")
    | free("bias_is_current", "input_keeps_charge", "exp_series", "float_bits")  # of populations
    | dict.fromkeys(("current_decay", "potential_decay", "input_loss"), free("bits", "rounding"))
    | dict.fromkeys(("current", "input_sum"), REGISTER)
    | {"potential": REGISTER | {"overflow": ["saturate"]}}
    | {"fires": (">", ">="), "decay_order": ("before-input", "after-input")}
)


class Ramp(NamedTuple):
    levels: Any  # [neuron] the least potential that fires it, in the type of all state
    largest_sum: int
    largest_current: int
    least_potential: int
    largest_potential: int
    refractory: int
    steps: int


def safe_repeats(program: Program) -> float:
    """While no neuron fires more often, one current does exactly what one for each sign does."""
    rule, ones = program.profile.stepped, np.ones((1, program.n_total + 1))
    assert rule is not None
    if not rule.signs_apart:
        return np.inf
    ones[0, -1] = 0  # what a kernel's padding reads
    one_sign = max((p.total_sizes() + np.abs(p(ones)[0])).max() / 2 for p in program.projections)
    return min(rule.current.largest, rule.largest_sum) // (one_sign + program.inhibition.max() + 1)


def ramp_of(program: Program) -> Ramp | None:
    """`None` if the chip's rule is any other."""
    rule = program.profile.stepped
    assert rule is not None
    plain = program.single_spikes and program.within(_ACCEPTED) and rule.input_latency
    if not (plain and safe_repeats(program)):
        return None
    width = -(-(program.n_total - program.n_inputs) // WIDTH) * WIDTH
    arriving = max(level.total_sizes().max() for level in program.projections)
    reach = (
        arriving + program.inhibition.max() + 2 * (rule.current.largest + rule.potential.largest)
    )
    levels = aligned(width, np.int32 if reach < 2**31 else np.int64)
    levels[:] = 1
    levels[: program.n_total - program.n_inputs] = program.thresholds[program.spiking]
    levels += rule.fires == ">"
    return Ramp(
        levels,
        min(rule.largest_sum, int(reach)),
        rule.current.largest,
        rule.potential.least,
        rule.potential.largest,
        int(program.refractory),
        int(program.latency),
    )


@inner
def _step(
    ramp: Ramp, work: "_Work", arriving: Any, first: int, stop: int, step: int
) -> tuple[int, int, bool]:
    """Returns overflows of the potential, active updates, and whether a current left its range."""
    kind, levels = work.u.dtype.type, ramp.levels[first:stop]
    u, v, wakes = work.u[first:stop], work.v[first:stop], work.wakes[first:stop]
    arrivals, flags = arriving[first:stop], work.fires[first:stop]
    top, bottom = kind(ramp.largest_potential), kind(ramp.least_potential)
    now, zero = kind(step), kind(0)
    overflows = active = sums = currents = zero
    for j in range(len(u)):
        arrived, old_v, wake = arrivals[j], v[j], wakes[j]
        new_u = kind(u[j] + arrived)
        raw_v = kind(old_v + new_u)
        held_v = min(max(raw_v, bottom), top)
        harmed = (raw_v != held_v) & (held_v < levels[j]) & (wake == zero)
        overflows = kind(overflows + harmed)
        active = kind(active + (kind(arrived | old_v) != zero))
        sums, currents = kind(sums | abs(arrived)), kind(currents | abs(new_u))
        new_v = zero if now < wake else held_v
        arrivals[j], u[j], v[j], flags[j] = zero, new_u, new_v, new_v >= levels[j]
    return overflows, active, (sums > ramp.largest_sum) | (currents > ramp.largest_current)


@inner
def _charged(u: Any, v: Any) -> int:
    """The potentials that are not 0, or −1 if any of them can still change without input."""
    currents, count = 0, 0
    for j in range(len(u)):
        currents |= u[j]
        count += v[j] != 0
    return -1 if currents else count


class _Work(NamedTuple):
    ring: Any  # row 1 is the next step's input; the upper half moves down as the lower is used up
    u: Any
    v: Any
    wakes: Any  # [neuron] the step in which its rest ends
    fires: Any  # a byte per neuron
    words: Any  # the same, eight at a time
    heads: Ints  # [step] an input neuron that fires then, and [input neuron] the next one
    links: Ints
    senders: Ints
    awaited: Ints  # [group] the step from which nothing is on its way to it
    charged: Ints  # [group] its potentials that are not 0, if it is idle; else negative


def run(inputs: Floats, ramp: Ramp, wiring: OutgoingSynapses, spikes: Spikes, tracing: Any) -> None:
    """A sample that must be run again gets −1 overflows."""
    size, first, kind = len(ramp.levels), inputs.shape[1], ramp.levels.dtype
    words, groups = np.zeros(size // 8 + 1, np.uint64), np.empty((2, len(wiring.groups)), np.int64)
    u, v, wakes = aligned(3 * size, kind).reshape(3, size)
    work = _Work(
        aligned((2 * max(wiring.ring_steps - 1, 1) + 1) * size + WIDTH, kind),
        u,
        v,
        wakes,
        words.view(np.uint8),
        words,
        np.empty(ramp.steps, np.int64),
        np.empty(first, np.int64),
        np.ones((first + size + 1, 2), np.int64),
        *groups,
    )
    _samples(np.ascontiguousarray(inputs), ramp, wiring, work, spikes.silenced(), tracing)


@compiled
def _samples(
    inputs: Floats,
    ramp: Ramp,
    wiring: OutgoingSynapses,
    work: _Work,
    found: SpikeArrays,
    tracing: Any,
) -> None:
    for k in range(len(inputs)):
        times, counts = found.chip_times[k], found.counts[k]
        _load(inputs[k], work, times, counts)
        counters = _sample(ramp, wiring, work, times, counts, tracing)
        found.overflows[k], found.active_updates[k] = counters


@inner
def _load(inputs: Floats, work: _Work, times: Floats, counts: Ints) -> None:
    """Clear the chip, and list the inputs by their step. Slices would take long to compile."""
    for k in range(len(work.ring)):
        work.ring[k] = 0
    for j in range(len(work.u)):
        work.u[j] = work.v[j] = work.wakes[j] = work.fires[j] = 0
    for group in range(len(work.awaited)):
        work.awaited[group] = work.charged[group] = 0
    for step in range(len(work.heads)):
        work.heads[step] = -1
    for source in range(len(inputs)):
        if inputs[source] < len(work.heads):
            step = int(inputs[source])
            work.links[source], work.heads[step] = work.heads[step], source
            times[source], counts[source] = step, 1


@inner
def _sample(
    ramp: Ramp, wiring: OutgoingSynapses, work: _Work, times: Floats, counts: Ints, tracing: Any
) -> tuple[int, int]:
    """Returns its overflows and its active updates."""
    ring, u, v, wakes, fires, words, heads, links, senders, awaited, charged = work
    (traced, trace), groups, depth = tracing, wiring.groups, max(wiring.ring_steps - 1, 1)
    size, first, overflows, active, row = len(ramp.levels), len(links), 0, 0, 0
    for step in range(ramp.steps):
        count = 0
        for group in range(len(groups) - 1):
            if step >= awaited[group] and charged[group] >= 0:
                active += charged[group]
                continue
            a, b = groups[group], groups[group + 1] if group + 2 < len(groups) else size
            lost, updated, beyond = _step(ramp, work, ring[(1 + row) * size :], a, b, step)
            if beyond:
                return -1, 0
            overflows, active, before = overflows + lost, active + updated, count
            count = list_firing(words, fires, a, b, senders, count)
            quiet = len(groups) > 2 and step + 1 >= awaited[group] and count == before
            charged[group] = _charged(u[a:b], v[a:b]) if quiet else -1
        for k in range(len(traced)):
            trace[step, k] = v[traced[k]]
        for k in range(count):
            j = senders[k, 0]
            v[j], wakes[j], senders[k, 0] = 0, step + 1 + ramp.refractory, first + j
            times[first + j], counts[first + j] = min(times[first + j], step), counts[first + j] + 1
        source, row = heads[step], row + 1
        while source >= 0:
            senders[count, 0], source, count = source, links[source], count + 1
        if row == depth:
            row = 0
            _move_down(ring[size:], depth * size * (depth > 1))
        send(wiring, senders[:count], ring[row * size :], awaited, step)
    return overflows, active


@inner
def list_firing(words: Any, fires: Any, first: int, stop: int, senders: Ints, count: int) -> int:
    """List the neurons that fire, and clear their flags, which are read eight at a time."""
    for word in range(np.uint64(first // 8), np.uint64((stop + 7) // 8)):
        if words[word]:
            for j in range(np.uint64(8) * word, np.uint64(8) * word + np.uint64(8)):
                senders[np.uint64(count), 0] = j
                count += fires[j]
            words[word] = 0
    return count


@inner
def _move_down(ring: Any, half: int) -> None:
    lower, upper = ring[:half], ring[half:]
    for k in range(half):
        lower[k], upper[k] = upper[k], 0
