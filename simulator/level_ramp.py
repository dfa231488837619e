"""The short cut of `integer_ramp` for programs with shared kernels, one level after another.

Without a cycle, and while no neuron fires twice, a level depends only on when its sources fired.
So a *tile* of its neurons gathers its input by step, and is then stepped in the cache, from its
first input until it is at rest. Most sources of a kernel fire in the same step. All weights count
for that step from the start, and only those of the other sources are moved to their own.

A sample in which a neuron fires twice, or a current leaves its register, is left to other loops.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from simulator.integer_ramp import Ramp
from simulator.program import Program
from simulator.vectors import WIDTH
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
# Where each array of a tile's state begins.
_U, _V, _FIRED, _LEVEL, _INHIBITION = range(0, 5 * _TILE, _TILE)
# A part of a level. `sources`, `weights` and `per_neuron` are where its entries of those begin.
# It hears neurons from `low` to before `high`. A list of synapses has no `taps`.
_FIELDS = ("sources", "weights", "per_neuron", "low", "high", "groups", "taps", "channels")
_PART = np.dtype([(name, np.int64) for name in _FIELDS])


class Plan(NamedTuple):
    bounds: Ints  # [level] its first neuron and its first part, and last the ends of both
    parts: Any
    sources: Ints  # a kernel's padding reads the neuron after the last; a list has targets between
    weights: Ints  # of a kernel, [group, vector of channels, tap, lane]
    per_neuron: Ints  # of a kernel, the sum of each neuron's weights; of a list, their starts
    inhibition: Ints
    latencies: tuple[int, int]  # of an input neuron's spike, and of any other


def plan_of(program: Program, ramp: Ramp) -> Plan | None:
    """`None` if it has delays, or mostly synapses that are better delivered by their source."""
    given = [part for level in program.projections for part in level.parts]
    shared = sum(p.sources.size * p.weights.shape[2] for p in given if isinstance(p, Convolution))
    delayed = any(getattr(part, "delays", None) is not None for part in given)
    if not shared or delayed or ramp.levels.max() > ramp.largest_potential:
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
        program.inhibition.astype(kind),
        (int(neuron.input_transit) + 1, int(neuron.transit) + 1),
    )


def _is_kernel(part: Part) -> bool:
    if isinstance(part, Convolution):
        return True
    return len(part.weights) > _DENSE_FILL * part.size * np.count_nonzero(np.bincount(part.sources))


def _laid_out(part: Part, n_total: int, kind: Any) -> tuple[tuple[Any, ...], tuple[int, ...]]:
    """Its arrays of a `Plan`, and the rest of its fields."""
    high = int(part.sources.max(initial=-1)) + 1
    low = int(part.sources.min(initial=high, where=part.sources >= 0))
    if not _is_kernel(part):
        weights = np.pad(part.weights, (0, -len(part.weights) % WIDTH)).astype(kind)
        ends = np.column_stack([part.sources, part.sparse.targets % _TILE]).astype(np.uint32)
        return (ends.ravel(), weights, part.sparse.starts.astype(kind)), (low, high, 0, 0, 0)
    totals = part(np.append(np.ones(high), 0)[None])[0].astype(kind)
    if isinstance(part, Convolution):
        sources, kernel = np.where(part.sources < 0, n_total, part.sources), part.weights
    else:
        sources = np.flatnonzero(np.bincount(part.sources))
        kernel = np.zeros((1, len(sources), part.size), kind)
        kernel[0, np.searchsorted(sources, part.sources), part.sparse.targets] = part.weights
    groups, taps, channels = kernel.shape
    padded = np.pad(kernel.astype(kind), ((0, 0), (0, 0), (0, -channels % WIDTH)))
    weights = padded.reshape(groups, taps, -1, WIDTH).swapaxes(1, 2).ravel()
    return (sources.astype(np.uint32).ravel(), weights, totals), (low, high, groups, taps, channels)


class _Work(NamedTuple):
    arrivals: Ints  # [neuron] the step in which its spike arrives
    usual: Ints  # [part] the step in which most of its spikes do
    fed: Ints  # [step] the last level that gets a spike then
    table: Ints  # [step, `_ROW`] a tile's input
    moves: Ints  # pairs of an arrival and a tap
    state: Ints
    votes: Ints


def run(inputs: Floats, ramp: Ramp, plan: Plan, results: Any, tracing: Any) -> None:
    """`results` are the arrays of `Spikes`. A sample that must be run again gets −1 overflows."""
    work = _Work(
        np.empty(plan.bounds[-1, 0] + 1, np.uint32),
        np.empty(len(plan.parts), np.int64),
        np.full(ramp.steps, -1),
        aligned(ramp.steps * _ROW, ramp.levels.dtype),
        np.empty(2 * plan.parts["taps"].max() + 2, np.uint32),
        aligned(5 * _TILE, ramp.levels.dtype),
        np.zeros(ramp.steps, np.uint8),
    )
    work.table.fill(0)
    # The loop tests a sum's high bits, so its limit must be one less than a power of 2.
    ramp = ramp._replace(largest_sum=(1 << (ramp.largest_sum + 1).bit_length() - 1) - 1)
    _samples(np.ascontiguousarray(inputs), ramp, plan, work, results, tracing)


@compiled
def _samples(
    inputs: Floats, ramp: Ramp, plan: Plan, work: _Work, results: Any, tracing: Any
) -> None:
    for sample in range(len(inputs)):
        times, counts = results[0][sample], results[1][sample]
        for k in range(inputs.shape[1]):
            step = int(inputs[sample, k]) if inputs[sample, k] < ramp.steps else _SILENT
            times[k], counts[k], work.arrivals[k] = _spike(step, plan.latencies[0], ramp.steps)
        found = _sample(ramp, plan, work, times, counts, tracing, sample * len(plan.bounds))
        results[2][sample], results[3][sample] = found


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
    bounds, state, overflows, active = plan.bounds, work.state, 0, 0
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
            tile = (first - bounds[0, 0], size, start, last, before + level, plan.latencies[1])
            lost, updated = _run_tile(ramp, work, plan.inhibition[first:], tile, tracing)
            if lost < 0:
                return -1, 0
            overflows, active = overflows + lost, active + updated
            own_times, own_counts, arrivals = times[first:], counts[first:], work.arrivals[first:]
            for j in range(size):
                spike = _spike(state[_FIRED + j], plan.latencies[1], ramp.steps)
                own_times[j], own_counts[j], arrivals[j] = spike
    return overflows, active


@inner
def _survey(arrivals: Ints, work: _Work, mark: int) -> tuple[int, int, int]:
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
    arrivals, moves, taps, channels = work.arrivals, work.moves, part.taps, part.channels
    arrivals[len(arrivals) - 1], vectors = usual, -(-channels // WIDTH)
    row, totals = work.table[usual * _ROW + WIDTH :], plan.per_neuron[part.per_neuron + offset :]
    for j in range(size):
        row[j] += totals[j]
    group = offset // channels % part.groups
    for patch in range(offset // channels, (offset + size - 1) // channels + 1):
        sources, count = plan.sources[part.sources + patch * taps :], np.uint64(0)
        for tap in range(taps):
            arrival = arrivals[sources[tap]]
            moves[np.uint64(2) * count], moves[np.uint64(2) * count + np.uint64(1)] = arrival, tap
            count += np.uint64(arrival != usual)
        first = patch * channels - offset
        stop = min(vectors, -((first - size) // WIDTH)) if count else 0
        for vector in range(max(-first, 0) // WIDTH, stop):
            weights = part.weights + (group * vectors + vector) * taps * WIDTH
            column = first + (vector + 1) * WIDTH
            _move(work.table, plan.weights, moves, np.int64(count), column, usual, weights)
        group = 0 if group + 1 == part.groups else group + 1


@intrinsic  # type: ignore[untyped-decorator]
def _move(
    typing: Any,
    table: Any,
    weights: Any,
    moves: Any,
    count: Any,
    column: Any,
    usual: Any,
    base: Any,
) -> Any:
    """For each move, add its tap's vector of weights, from `base` on, to its arrival's row.

    Their sum, which stays in a register, is then taken off the `usual` row.
    """

    def build(context: Any, builder: Any, signature: Any, given: Any) -> None:
        arrays = zip(signature.args[:3], given, strict=False)
        sums, terms, pairs = (context.make_array(t)(context, builder, a).data for t, a in arrays)
        count, column, usual, base = given[3:]
        kind, whole = ir.VectorType(context.get_data_type(table.dtype), WIDTH), count.type

        def load(data: Any, first: Any, row: Any, width: int) -> tuple[Any, Any]:
            place = builder.gep(builder.gep(data, [first]), [builder.mul(row, whole(width))])
            address = builder.bitcast(place, kind.as_pointer())
            return address, builder.load(address, typ=kind, align=4)

        moved = cgutils.alloca_once_value(builder, ir.Constant(kind, None))
        with cgutils.for_range(builder, count) as loop:
            pair = builder.gep(pairs, [builder.mul(loop.index, whole(2))])
            arrival, tap = (
                builder.zext(builder.load(builder.gep(pair, [whole(k)])), whole) for k in range(2)
            )
            (address, old), new = (
                load(sums, column, arrival, _ROW),
                load(terms, base, tap, WIDTH)[1],
            )
            builder.store(builder.add(old, new), address, align=4)
            builder.store(builder.add(builder.load(moved), new), moved)
        address, old = load(sums, column, usual, _ROW)
        builder.store(builder.sub(old, builder.load(moved)), address, align=4)

    return types.void(table, weights, moves, *[types.int64] * 4), build


@inner
def _clear(state: Ints, levels: Ints, inhibition: Ints, size: int) -> bool:
    """Returns whether any neuron inhibits itself."""
    inhibited = 0
    for j in range(_TILE):
        state[_U + j] = state[_V + j] = state[_INHIBITION + j] = 0
        state[_FIRED + j], state[_LEVEL + j] = _SILENT, 1
    for j in range(size):
        state[_LEVEL + j], state[_INHIBITION + j] = levels[j], inhibition[j]
        inhibited |= inhibition[j]
    return inhibited != 0


@inner
def _run_tile(
    ramp: Ramp, work: _Work, inhibition: Ints, tile: Any, tracing: Any
) -> tuple[int, int]:
    """Returns its overflows, or −1, and its active updates. It leaves the table empty."""
    (first, size, start, last, mark, latency), (traced, trace), state = tile, tracing, work.state
    inhibited = _clear(state, ramp.levels[first:], inhibition, size)
    overflows, active, failed, watched, calm = 0, 0, False, False, True
    for k in range(len(traced)):
        watched |= first <= traced[k] < first + size
    for step in range(start, ramp.steps):
        row = work.table[step * _ROW + WIDTH :]
        # With constants for its last two arguments, each call is compiled into a shorter loop.
        if work.fed[step] != mark and (calm or not inhibited):
            updated, lowest, fires, beyond = _step(ramp, state, row, step, latency, False, False)
        elif calm:
            updated, lowest, fires, beyond = _step(ramp, state, row, step, latency, True, True)
        else:
            updated, lowest, fires, beyond = _step(ramp, state, row, step, latency, True, False)
        active, failed, calm = active + updated, failed | beyond, calm & (not fires)
        if lowest < ramp.least_potential:
            overflows += _saturate(state, ramp.least_potential)
        if watched:
            for k in range(len(traced)):
                if first <= traced[k] < first + size:
                    trace[step, k] = min(state[_V + traced[k] - first], ramp.largest_potential)
        elif step >= last:
            charged = _charged(ramp, state, step, latency)
            if charged >= 0:
                active += charged * (ramp.steps - 1 - step)
                break
    return -1 if failed else overflows, active


@inner
def _step(
    ramp: Ramp, state: Ints, row: Ints, step: int, latency: int, fed: bool, calm: bool
) -> tuple[int, int, bool, bool]:
    """Returns active updates, the lowest potential, whether any fires, and whether the loop fails.

    There is no input unless it is `fed`, and nothing has fired while it is `calm`. A potential
    that fires is zeroed as the next step reads it, so that a trace can show it.
    """
    kind = state.dtype.type
    now, zero = kind(step), kind(0)
    # A spike from step `recent` on keeps its neuron at rest. One of step `echo` comes back to it.
    recent = kind(max(step - ramp.refractory, 0))
    echo = kind(step - latency if step >= latency else _SILENT - 1)
    sum_bits, current_bits = kind(~ramp.largest_sum), kind(~ramp.largest_current)
    active = lowest = failed = repeats = zero
    latest = kind(_SILENT)
    for j in range(_TILE):
        fired, level, old_v = state[_FIRED + j], state[_LEVEL + j], state[_V + j]
        u, arrived, inhibition = state[_U + j], zero, state[_INHIBITION + j]
        if fed:
            arrived = kind(row[j] - (inhibition if (fired == echo) & (not calm) else zero))
            u = kind(u + arrived)
            row[j], state[_U + j] = zero, u
            failed = kind(failed | (kind(abs(arrived)) & sum_bits) | (kind(abs(u)) & current_bits))
        old_v = old_v if calm | (old_v < level) else zero
        active = kind(active + (kind(arrived | old_v) != zero))
        v = kind(old_v + u) if calm | (fired < recent) else zero
        state[_V + j], lowest = v, min(lowest, v)
        if not calm:
            repeats = kind(repeats + ((v >= level) & (fired >= zero)))
        fired = now if v >= level else fired
        state[_FIRED + j], latest = fired, max(latest, fired)
    return active, lowest, latest >= zero, (failed | repeats) != zero


@inner
def _saturate(state: Ints, least: int) -> int:
    """Returns the overflows. A potential above its register fires, which makes up for that."""
    overflows = 0
    for j in range(_TILE):
        overflows += (state[_V + j] < least) & (state[_FIRED + j] < 0)
        state[_V + j] = max(state[_V + j], least)
    return overflows


@inner
def _charged(ramp: Ramp, state: Ints, step: int, latency: int) -> int:
    """The potentials that are not 0, or −1 if any of them can still change without input."""
    moving, count = 0, 0
    for j in range(_TILE):
        fired, v = state[_FIRED + j], state[_V + j]
        rests = (fired >= 0) & (fired + ramp.refractory + 1 >= ramp.steps)
        awaited = (fired >= 0) & (fired + latency > step) & (state[_INHIBITION + j] != 0)
        moving += ((state[_U + j] != 0) & (not rests)) | awaited
        count += (v != 0) & (v < state[_LEVEL + j])
    return -1 if moving else count
