"""The short cut of `ramp` for programs with shared kernels, one level after another.

Without a cycle, and while no neuron fires twice, a level depends only on when its sources fired.
So a *tile* of its neurons gathers its input by step, and is then stepped in registers, from its
first input until it is at rest. Most sources of a kernel fire in the same step. All weights count
for that step from the start, and only those of the other sources are moved to their own.

A sample in which a neuron fires twice, or a current leaves its register, is left to other loops.
"""

from typing import Any, NamedTuple

import numpy as np

from simulator.clocked.fast.lanes import at_least, at_most, bits_of, count_bits, equal, load, store
from simulator.clocked.fast.ramp import Ramp
from simulator.program import Program, SpikeArrays, Spikes
from simulator.vectors import WIDTH, entry
from snn_base.compiled import aligned, compiled, inner
from snn_base.convolution import Convolution
from snn_base.projections import Part
from snn_base.values import Floats, Ints

_TILE = 256
_ROW = _TILE + 2 * WIDTH  # a vector may reach past either end of a tile
_SILENT = -1  # the step of a spike that is not sent
_LOST = 0  # the arrival of that, or of one after the run; no spike arrives in step 0
_POLLED = 31  # sources that vote on the usual step
_DENSE_FILL = 0.1  # from here on, a list of synapses is faster as a kernel of one position
_LISTED_PER_NEURON = 10
# A part of a level. `sources`, `weights` and `per_neuron` are where its entries of those begin.
# It hears neurons from `low` to before `high`. A kernel's taps come in runs of length `run`, and
# a list of synapses has no `taps`.
_FIELDS = ("sources", "weights", "per_neuron", "low", "high", "groups", "taps", "channels", "run")
_PART = np.dtype([(name, np.int64) for name in _FIELDS])


class Plan(NamedTuple):
    bounds: Ints  # [level] its first neuron and its first part, and last the ends of both
    parts: Any
    sources: Ints  # a kernel's padding reads the neuron after the last; a list has targets between
    weights: Ints  # of a kernel, [group, vector of channels, tap, lane]
    per_neuron: Ints  # of a kernel, the sum of each neuron's weights; of a list, their starts
    levels: Ints  # [neuron] the least potential that fires it, with room for two vectors more
    inhibition: Ints
    input_latency: int
    latency: int


def plan_of(program: Program, ramp: Ramp) -> Plan | None:
    """`None` if it has delays, or mostly synapses that are better delivered by their source."""
    given = [part for level in program.projections for part in level.parts]
    shared = sum(p.sources.size * p.weights.shape[2] for p in given if isinstance(p, Convolution))
    delayed = any(getattr(part, "delays", None) is not None for part in given)
    narrow = ramp.levels.dtype == np.int32 and ramp.levels.max() <= ramp.largest_potential
    if not shared or delayed or not narrow:
        return None
    listed = sum(len(part.weights) for part in given if not _is_kernel(part))
    if listed > _LISTED_PER_NEURON * program.n_total + shared / WIDTH:
        return None
    kind, neuron = ramp.levels.dtype, program.neuron
    arrays, shapes = zip(*(_laid_out(part, program.n_total, kind) for part in given), strict=True)
    starts = np.cumsum([(0, 0, 0), *(tuple(map(len, each)) for each in arrays[:-1])], axis=0)
    sources, weights, per_neuron = zip(*arrays, strict=True)
    parts = np.cumsum([0, *(len(level.parts) for level in program.projections)])
    return Plan(
        np.column_stack([[level.stop for level in program.level_slices], parts]),
        np.column_stack([starts, shapes]).view(_PART).ravel(),
        np.concatenate(sources),
        np.concatenate(weights, out=aligned(sum(map(len, weights)), kind)),
        np.concatenate(per_neuron),
        np.pad(ramp.levels, (0, 2 * WIDTH), constant_values=1),
        np.pad(program.inhibition[program.spiking].astype(kind), (0, 2 * WIDTH)),
        int(neuron.input_transit) + 1,
        int(neuron.transit) + 1,
    )


def _is_kernel(part: Part) -> bool:
    if isinstance(part, Convolution):
        return True
    heard = int(np.count_nonzero(np.bincount(part.sources)))
    return len(part.weights) > _DENSE_FILL * part.size * heard


def _laid_out(part: Part, n_total: int, kind: Any) -> tuple[tuple[Any, ...], tuple[int, ...]]:
    """Its arrays of a `Plan`, and the rest of its fields."""
    high = int(part.sources.max(initial=-1)) + 1
    low = int(part.sources.min(initial=high, where=part.sources >= 0))
    if not _is_kernel(part):
        weights = np.pad(part.weights, (0, -len(part.weights) % WIDTH)).astype(kind)
        ends = np.column_stack([part.sources, part.sparse.targets % _TILE]).astype(np.uint32)
        return (ends.ravel(), weights, part.sparse.starts.astype(kind)), (low, high, 0, 0, 0, 0)
    totals = part(np.append(np.ones(high), 0)[None])[0].astype(kind)
    if isinstance(part, Convolution):
        order = part.sources[(part.sources >= 0).sum(axis=(1, 2)).argmax(), 0].argsort()
        sources = np.where(part.sources < 0, n_total, part.sources)[..., order]
        kernel = part.weights[:, order]
    else:
        sources = np.flatnonzero(np.bincount(part.sources))
        kernel = np.zeros((1, len(sources), part.size), kind)
        kernel[0, np.searchsorted(sources, part.sources), part.sparse.targets] = part.weights
    groups, taps, channels = kernel.shape
    padded = np.pad(kernel.astype(kind), ((0, 0), (0, 0), (0, -channels % WIDTH)))
    weights = padded.reshape(groups, taps, -1, WIDTH).swapaxes(1, 2).ravel()
    shape = (low, high, groups, taps, channels, _run_length(sources.reshape(-1, taps), n_total))
    return (sources.astype(np.uint32).ravel(), weights, totals), shape


def _run_length(sources: Ints, padding: int) -> int:
    """[patch, tap] come in runs of this length, each of adjacent neurons or all padding."""
    before, after = sources[:, :-1], sources[:, 1:]
    joined = np.where(before == padding, after == padding, after == before + 1).all(axis=0)
    longest = np.gcd.reduce(np.flatnonzero(np.append(~joined, True)) + 1)
    return max(length for length in range(1, WIDTH + 1) if longest % length == 0)


class _Work(NamedTuple):
    arrivals: Ints  # [neuron] the step in which its spike arrives
    usual: Ints  # [part] the step in which most of its spikes do
    fed: Ints  # [step] the last level that gets a spike then
    table: Ints  # [step, `_ROW`] a tile's input
    fired: Ints  # the step in which each neuron of a tile did
    votes: Ints


class _Neurons(NamedTuple):  # each is one vector
    u: Any
    v: Any
    after: Any  # the step after its spike, or 0
    levels: Any
    inhibition: Any


def run(inputs: Floats, ramp: Ramp, plan: Plan, spikes: Spikes, tracing: Any) -> None:
    """A sample that must be run again gets −1 overflows."""
    work = _Work(
        np.empty(plan.bounds[-1, 0] + WIDTH, np.uint32),
        np.empty(len(plan.parts), np.int64),
        np.full(ramp.steps, -1),
        aligned(ramp.steps * _ROW, ramp.levels.dtype),
        aligned(_TILE, ramp.levels.dtype),
        np.zeros(ramp.steps, np.uint8),
    )
    work.table.fill(0)
    # The loop tests a sum's high bits, so its limit must be one less than a power of 2.
    ramp = ramp._replace(largest_sum=(1 << (ramp.largest_sum + 1).bit_length() - 1) - 1)
    _samples(np.ascontiguousarray(inputs), ramp, plan, work, SpikeArrays(**vars(spikes)), tracing)


@compiled
def _samples(
    inputs: Floats, ramp: Ramp, plan: Plan, work: _Work, results: SpikeArrays, tracing: Any
) -> None:
    for sample in range(len(inputs)):
        times, counts = results.chip_times[sample], results.counts[sample]
        for k in range(inputs.shape[1]):
            step = int(inputs[sample, k]) if inputs[sample, k] < ramp.steps else _SILENT
            times[k], counts[k], work.arrivals[k] = _spike(step, plan.input_latency, ramp.steps)
        found = _sample(ramp, plan, work, times, counts, tracing, sample * len(plan.bounds))
        results.overflows[sample], results.active_updates[sample] = found


@inner
def _spike(step: int, latency: int, steps: int) -> tuple[float, bool, int]:
    """Its time, its count and its arrival."""
    sent = step >= 0
    arrival = step + latency if sent & (step + latency < steps) else _LOST
    return step if sent else np.inf, sent, arrival


@inner
def _sample(
    ramp: Ramp, plan: Plan, work: _Work, times: Floats, counts: Ints, tracing: Any, before: int
) -> tuple[int, int]:
    """Returns its overflows and its active updates. Levels are marked from `before` on."""
    bounds, overflows, active = plan.bounds, 0, 0
    for level in range(len(bounds) - 1):
        start, last = ramp.steps, 0
        for k in range(bounds[level, 1], bounds[level + 1, 1]):
            heard = work.arrivals[plan.parts[k].low : plan.parts[k].high]
            earliest, latest, work.usual[k] = _survey(heard, work, before + level)
            start, last = min(start, earliest), max(last, latest)
        for first in range(bounds[level, 0], bounds[level + 1, 0], _TILE):
            size, offset = min(_TILE, bounds[level + 1, 0] - first), first - bounds[level, 0]
            for k in range(bounds[level, 1], bounds[level + 1, 1]):
                if plan.parts[k].taps:
                    _add_kernel(plan, work, plan.parts[k], work.usual[k], offset, size)
                else:
                    _add_list(plan, work, plan.parts[k], offset, size)
            tile = (first - bounds[0, 0], size, (start, last, before + level))
            lost, updated = _run_tile(ramp, plan, work, tile, tracing)
            if lost < 0:
                return -1, 0
            overflows, active = overflows + lost, active + updated
            own_times, own_counts, arrivals = times[first:], counts[first:], work.arrivals[first:]
            for j in range(size):
                spike = _spike(work.fired[j], plan.latency, ramp.steps)
                own_times[j], own_counts[j], arrivals[j] = spike
    return overflows, active


@inner
def _survey(arrivals: Ints, work: _Work, mark: int) -> tuple[Any, Any, Any]:
    """The earliest, the latest and the usual one. A wrong guess of that only costs time."""
    earlier, latest, usual, votes = np.uint32(2**31), np.uint32(0), np.uint32(_LOST), work.votes
    for k in range(len(arrivals)):
        # Less 1, a lost spike wraps round to the largest number.
        earlier, latest = min(earlier, np.uint32(arrivals[k] - 1)), max(latest, arrivals[k])
    for k in range(len(arrivals)):
        work.fed[arrivals[k]] = mark
    stride = len(arrivals) // _POLLED | 1
    for k in range(0, len(arrivals), stride):
        votes[arrivals[k]] += 1
        usual = arrivals[k] if votes[arrivals[k]] > votes[usual] else usual
    for k in range(0, len(arrivals), stride):
        votes[arrivals[k]] = 0
    return np.int64(earlier) + 1, np.int64(latest), np.int64(usual)


@inner
def _add_list(plan: Plan, work: _Work, part: Any, offset: int, size: int) -> None:
    starts = plan.per_neuron[part.per_neuron + offset :]
    first, stop = starts[0], starts[size]
    ends, weights = plan.sources[part.sources + 2 * first :], plan.weights[part.weights + first :]
    for k in range(stop - first):
        # Unsigned indices spare Numba its test for negative ones.
        place = np.uint64(work.arrivals[ends[2 * k]] * _ROW + WIDTH + ends[2 * k + 1])
        work.table[place] += weights[k]


@inner
def _add_kernel(plan: Plan, work: _Work, part: Any, usual: int, offset: int, size: int) -> None:
    """A *patch* is one group at one position."""
    arrivals, taps, channels = work.arrivals, part.taps, part.channels
    store(arrivals, len(arrivals) - WIDTH, usual)
    vectors = -(-channels // WIDTH)
    row, totals = work.table[usual * _ROW + WIDTH :], plan.per_neuron[part.per_neuron + offset :]
    for j in range(size):
        row[j] += totals[j]
    group, word = offset // channels % part.groups, 63 // part.run * part.run
    for patch in range(offset // channels, (offset + size - 1) // channels + 1):
        first, tap = patch * channels - offset, 0
        stop = min(vectors, -((first - size) // WIDTH))
        while tap < taps:
            sources = part.sources + patch * taps + tap
            bits = _unusual(plan, work, sources, min(word, taps - tap), part.run, usual)
            for vector in range(max(-first, 0) // WIDTH, stop if bits else 0):
                weights = part.weights + ((group * vectors + vector) * taps + tap) * WIDTH
                _move(plan, work, (sources, weights), bits, first + (vector + 1) * WIDTH, usual)
            tap += word
        group = 0 if group + 1 == part.groups else group + 1


@inner
def _unusual(plan: Plan, work: _Work, first: int, taps: int, run: int, usual: int) -> int:
    """A bit for each tap that does not arrive in the `usual` step."""
    bits, tap = 0, 0
    while tap < taps:
        heard = load(work.arrivals, entry(plan.sources, first + tap))
        bits, tap = bits | (bits_of(heard ^ usual) & (1 << run) - 1) << tap, tap + run
    return bits


@inner
def _move(plan: Plan, work: _Work, firsts: Any, bits: int, column: int, usual: int) -> None:
    """Move these taps' vectors of weights from the `usual` row to those of their arrivals."""
    table, left = work.table, load(work.table, usual * _ROW + column)
    while bits:
        tap, bits = count_bits(~bits & bits - 1), bits & bits - 1
        arrival = entry(work.arrivals, np.int64(entry(plan.sources, firsts[0] + tap)))
        place, moved = arrival * _ROW + column, load(plan.weights, firsts[1] + tap * WIDTH)
        store(table, place, load(table, place) + moved)
        left = left - moved
    store(table, usual * _ROW + column, left)


@inner
def _run_tile(ramp: Ramp, plan: Plan, work: _Work, tile: Any, tracing: Any) -> tuple[int, int]:
    """Returns its overflows, or −1, and its active updates. It leaves the table empty."""
    (first, size, span), overflows, active, failed = tile, 0, 0, False
    for at in range(0, size, 2 * WIDTH):
        lost, updated = _run_pair(ramp, plan, work, first + at, at, span, tracing)
        overflows, active, failed = overflows + lost, active + updated, failed | (lost < 0)
    return -1 if failed else overflows, active


@inner
def _run_pair(
    ramp: Ramp, plan: Plan, work: _Work, first: int, at: int, span: Any, tracing: Any
) -> tuple[int, int]:
    """Two vectors of neurons stay in registers for all steps. One would wait on its own results."""
    (start, last, mark), (traced, trace), latency = span, tracing, plan.latency
    low, high = _at_rest(plan, first), _at_rest(plan, first + WIDTH)
    inhibited, watched = bits_of(low.inhibition | high.inhibition) != 0, False
    for k in range(len(traced)):
        watched |= first <= traced[k] < first + 2 * WIDTH
    start, low, high, totals = _calm(ramp, work.table, at, low, high, start, last * (not watched))
    for step in range(start, ramp.steps):
        place, now = step * _ROW + WIDTH + at, (step, latency, inhibited)
        # With a constant for `fed`, each call is compiled into code of its own.
        if inhibited or work.fed[step] == mark:
            low, totals, shown = _step(ramp, low, totals, work.table, place, now, True)
            high, totals, also = _step(ramp, high, totals, work.table, place + WIDTH, now, True)
        else:
            low, totals, shown = _step(ramp, low, totals, work.table, place, now, False)
            high, totals, also = _step(ramp, high, totals, work.table, place, now, False)
        if watched:
            store(work.fired, at, shown)
            store(work.fired, at + WIDTH, also)
            for k in range(len(traced)):
                if first <= traced[k] < first + 2 * WIDTH:
                    trace[step, k] = min(work.fired[at + traced[k] - first], ramp.largest_potential)
        elif step >= last and not _moving(ramp, low, now) | _moving(ramp, high, now):
            break
    charged = count_bits(bits_of(low.v)) + count_bits(bits_of(high.v))
    store(work.fired, at, low.after - 1)
    store(work.fired, at + WIDTH, high.after - 1)
    overflows, active, spikes, sums, currents = totals
    failed = bits_of((sums > ramp.largest_sum) | (currents > ramp.largest_current)) != 0
    failed |= spikes > count_bits(bits_of(low.after)) + count_bits(bits_of(high.after))
    return -1 if failed else overflows, active + (charged and charged * (ramp.steps - 1 - step))


@inner
def _at_rest(plan: Plan, first: int) -> _Neurons:
    levels = load(plan.levels, first)
    return _Neurons(levels & 0, levels & 0, levels & 0, levels, load(plan.inhibition, first))


@inner
def _calm(ramp: Ramp, table: Ints, at: int, low: Any, high: Any, step: int, stop: int) -> Any:
    """The steps before any neuron fires or saturates, in which they only add up their input."""
    u, v, high_u, high_v, sums, currents, active = low.u, low.v, high.u, high.v, low.u, low.u, 0
    while step < stop:
        place = step * _ROW + WIDTH + at
        arrived, also = load(table, place), load(table, place + WIDTH)
        new_v, new_high_v = v + (u + arrived), high_v + (high_u + also)
        sinks = at_most(new_v, new_high_v) <= ramp.least_potential - 1
        if bits_of((low.levels <= new_v) | (high.levels <= new_high_v) | sinks):
            break
        store(table, place, 0)
        store(table, place + WIDTH, 0)
        active += count_bits(bits_of(v | arrived) | bits_of(high_v | also) << WIDTH)
        u, v, high_u, high_v, step = u + arrived, new_v, high_u + also, new_high_v, step + 1
        sums, currents = sums | _size(arrived) | _size(also), currents | _size(u) | _size(high_u)
    low = _Neurons(u, v, low.after, low.levels, low.inhibition)
    high = _Neurons(high_u, high_v, high.after, high.levels, high.inhibition)
    return step, low, high, (0, active, 0, sums, currents)


@inner
def _step(
    ramp: Ramp, neurons: Any, totals: Any, table: Ints, place: int, now: Any, fed: bool
) -> Any:
    """Returns the new `neurons` and `totals`, and the potentials before their reset."""
    (u, v, after, levels, inhibition), (step, latency, inhibited) = neurons, now
    (overflows, active, spikes, sums, currents), touched = totals, v
    if fed:
        arrived = load(table, place)
        store(table, place, 0)
        if inhibited and step >= latency:
            arrived = arrived - (inhibition & equal(after, step - latency + 1))
        u, touched = u + arrived, v | arrived
        sums, currents = sums | _size(arrived), currents | _size(u)
    v = (v + u) & (after <= max(step - ramp.refractory, 0))
    # A potential above its register fires, which makes up for that.
    if bits_of(v <= ramp.least_potential - 1):
        overflows += count_bits(bits_of((v <= ramp.least_potential - 1) & (after <= 0)))
        v = at_least(v, ramp.least_potential)
    fires = levels <= v
    active, spikes = active + count_bits(bits_of(touched)), spikes + count_bits(bits_of(fires))
    neurons = _Neurons(u, v & (levels > v), after | (fires & step + 1), levels, inhibition)
    return neurons, (overflows, active, spikes, sums, currents), v


@inner
def _size(values: Any) -> Any:
    return at_least(values, (values & 0) - values)


@inner
def _moving(ramp: Ramp, neurons: Any, now: Any) -> int:
    """The bits of those whose potential can still change without input."""
    (u, _, after, _, inhibition), (step, latency, _) = neurons, now
    wakes = after <= max(ramp.steps - ramp.refractory - 1, 0)
    return bits_of((u & wakes) | (inhibition & (after > max(step - latency + 1, 0))))
