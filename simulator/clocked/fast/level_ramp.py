"""The short cut of `ramp` for programs with shared kernels, one level after another.

Without a cycle, and while no neuron fires twice, a level depends only on when its sources fired.
So a *tile* of its neurons gathers its input by step, and is then stepped by `level_steps`, from its
first input until it is at rest. Most sources of a kernel fire in the same step. All weights count
for that step from the start, and only those of the other sources are moved to their own.

A sample in which a neuron fires twice, or a current leaves its register, is left to other loops.
"""

from math import gcd
from typing import Any, NamedTuple

import numpy as np

from simulator.clocked.fast.lanes import bits_of, count_bits, load, store
from simulator.clocked.fast.level_steps import (
    AFTER,
    INHIBITION,
    LEVELS,
    ROW,
    STATE,
    TILE,
    Rule,
    run_tile,
)
from simulator.clocked.fast.ramp import Ramp
from simulator.program import Program
from simulator.spikes import SpikeArrays, Spikes
from simulator.vectors import WIDTH, entry
from snn_base.compiled import aligned, compiled, inner
from snn_base.convolution import Convolution
from snn_base.projections import Part
from snn_base.values import Floats, Ints

_SILENT = -1  # the step of a spike that is not sent
_LOST = 0  # the arrival of that, or of one after the run; no spike arrives in step 0
_POLLED = 31  # sources that vote on the usual step
_DENSE_FILL = 0.1  # from here on, a list of synapses is faster as a kernel of one position
_LISTED_PER_NEURON = 10
_TAPS_PER_PATCH = 40  # that take as long as it does to begin and end one
# A part of a level. `sources`, `weights` and `per_neuron` are where its entries of those begin.
# It hears neurons from `low` to before `high`. A kernel's taps come in runs of length `run`, and
# a list of synapses has no `taps`.
_FIELDS = (
    "sources",
    "weights",
    "per_neuron",
    "low",
    "high",
    "groups",
    "taps",
    "channels",
    "pitch",
    "run",
)
_PART = np.dtype([(name, np.int64) for name in _FIELDS])


class Plan(NamedTuple):
    bounds: Ints  # [level] its first neuron and its first part, and last the ends of both
    parts: Any
    sources: Ints  # a kernel's padding reads the neuron after the last; a list has targets between
    weights: Ints  # of a kernel, [group, tap, `pitch`], which ends in the channels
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
        # A tile's neurons take turns, since two sums in a row to one place wait for each other.
        starts, targets = part.sparse.starts, part.sparse.targets
        order = np.lexsort((np.arange(len(targets)) - starts[targets], targets // TILE))
        weights = np.pad(part.weights[order], (0, -len(order) % WIDTH)).astype(kind)
        ends = np.column_stack([part.sources, targets % TILE])[order].astype(np.uint32)
        return (ends.ravel(), weights, starts.astype(kind)), (low, high, 0, 0, 0, 0, 0)
    totals = np.pad(part(np.append(np.ones(high), 0)[None])[0].astype(kind), (0, WIDTH))
    if isinstance(part, Convolution):
        sources, kernel = _widened(part.sources, part.weights)
        order = sources[(sources >= 0).sum(axis=(1, 2)).argmax(), 0].argsort()
        sources, kernel = np.where(sources < 0, n_total, sources)[..., order], kernel[:, order]
    else:
        sources = np.flatnonzero(np.bincount(part.sources))
        kernel = np.zeros((1, len(sources), part.size), kind)
        kernel[0, np.searchsorted(sources, part.sources), part.sparse.targets] = part.weights
    groups, taps, channels = kernel.shape
    # A patch may begin and end within a vector, whose other lanes then read zeros.
    gap = WIDTH * (channels % WIDTH > 0)
    weights = np.pad(kernel.astype(kind), ((0, 0), (0, 0), (gap, 0))).ravel()
    weights = np.pad(weights, (0, gap + -len(weights) % WIDTH))
    run = _run_length(sources.reshape(-1, taps), n_total)
    shape = (low, high, groups, taps, channels, gap + channels, run)
    return (sources.astype(np.uint32).ravel(), weights, totals), shape


def _widened(sources: Ints, kernel: Any) -> tuple[Ints, Any]:
    """The same synapses, with adjacent patches joined where that fills the vectors better."""
    (positions, groups, _), channels = sources.shape, kernel.shape[2]
    joinable = gcd(positions if groups == 1 else groups, WIDTH // gcd(channels, WIDTH))
    options = [(sources, kernel)]
    for _ in range(joinable.bit_length() - 1):
        options.append(_in_pairs(*options[-1]))

    def cost(option: tuple[Ints, Any]) -> float:
        _, taps, width = option[1].shape
        vectors = (width + WIDTH - gcd(width, WIDTH)) / WIDTH  # that a patch touches on average
        return float((taps * vectors + _TAPS_PER_PATCH) / width)

    return min(options, key=cost)


def _in_pairs(sources: Ints, kernel: Any) -> tuple[Ints, Any]:
    """Two patches as one, which has a single tap for two that always hear the same source."""
    groups, taps, channels = kernel.shape
    pairs, groups = sources.reshape(-1, 2 * taps), max(groups // 2, 1)
    places: dict[bytes, int] = {}
    tap = np.array([places.setdefault(column.tobytes(), len(places)) for column in pairs.T.copy()])
    joined = np.zeros((groups, len(places), 2, channels), kernel.dtype)
    halves = np.resize(kernel, (groups, 2 * taps, channels))
    np.add.at(np.moveaxis(joined, 0, 2), (tap, np.arange(2 * taps) // taps), halves.swapaxes(0, 1))
    heard = pairs[:, np.unique(tap, return_index=True)[1]]
    return heard.reshape(-1, groups, len(places)), joined.reshape(groups, len(places), -1)


def _run_length(sources: Ints, padding: int) -> int:
    """[patch, tap] come in runs of this length, each of adjacent neurons or all padding."""
    before, after = sources[:, :-1], sources[:, 1:]
    joined = np.where(before == padding, after == padding, after == before + 1).all(axis=0)
    longest = np.gcd.reduce(np.flatnonzero(np.append(~joined, True)) + 1)
    return max(length for length in range(1, WIDTH + 1) if longest % length == 0)


class _Work(NamedTuple):
    arrivals: Ints  # [neuron] the step in which its spike arrives
    usual: Ints  # [part] the step in which most of its spikes do
    next_fed: Ints  # [step] the first from there on in which a spike reaches the level
    table: Ints  # [step, `ROW`] a tile's input
    state: Ints
    votes: Ints


def run(inputs: Floats, ramp: Ramp, plan: Plan, spikes: Spikes, tracing: Any) -> None:
    """A sample that must be run again gets −1 overflows."""
    work = _Work(
        np.empty(plan.bounds[-1, 0] + WIDTH, np.int32),
        np.empty(len(plan.parts), np.int64),
        np.empty(ramp.steps + 1, np.int64),
        aligned(ramp.steps * ROW, np.int32),
        aligned(STATE, np.int32),
        np.zeros(ramp.steps, np.uint8),
    )
    work.table.fill(0)
    rule = Rule(
        (1 << (ramp.largest_sum + 1).bit_length() - 1) - 1,
        ramp.largest_current,
        ramp.least_potential,
        min(ramp.refractory, ramp.steps),
        plan.latency,
        ramp.steps,
    )
    _samples(np.ascontiguousarray(inputs), rule, plan, work, SpikeArrays(**vars(spikes)), tracing)
    tracing[1].clip(ramp.least_potential, ramp.largest_potential, out=tracing[1])


@compiled
def _samples(
    inputs: Floats, rule: Rule, plan: Plan, work: _Work, results: SpikeArrays, tracing: Any
) -> None:
    bounds, (arrivals, usual, next_fed, table, state, votes) = plan.bounds, work
    for sample in range(len(inputs)):
        times, counts, overflows, active = results.chip_times[sample], results.counts[sample], 0, 0
        for k in range(inputs.shape[1]):
            step = int(inputs[sample, k]) if inputs[sample, k] < rule.steps else _SILENT
            times[k], counts[k], arrivals[k] = _spike(step, plan.input_latency, rule.steps)
        for level in range(len(bounds) - 1):
            for step in range(rule.steps + 1):
                next_fed[step] = rule.steps
            for k in range(bounds[level, 1], bounds[level + 1, 1]):
                usual[k] = _survey(arrivals, plan.parts[k].low, plan.parts[k].high, next_fed, votes)
            next_fed[_LOST] = rule.steps
            fed = rule.steps
            for step in range(rule.steps - 1, -1, -1):
                next_fed[np.uint64(step)] = fed = min(entry(next_fed, step), fed)
            for first in range(bounds[level, 0], bounds[level + 1, 0], TILE):
                size, offset = min(TILE, bounds[level + 1, 0] - first), first - bounds[level, 0]
                for k in range(bounds[level, 1], bounds[level + 1, 1]):
                    if plan.parts[k].taps:
                        _add_kernel(plan, arrivals, table, plan.parts[k], usual[k], offset, size)
                    else:
                        _add_list(plan, arrivals, table, plan.parts[k], offset, size)
                own = first - bounds[0, 0]
                for at in range(0, size, WIDTH):
                    store(state, LEVELS + at, load(plan.levels, own + at))
                    store(state, INHIBITION + at, load(plan.inhibition, own + at))
                lost, updated = run_tile(rule, table, state, size, next_fed, own, tracing)
                overflows = -1 if min(overflows, lost) < 0 else overflows + lost
                active += updated
                # Unsigned indices spare Numba its test for negative ones.
                for j in range(np.uint64(first), np.uint64(first + size)):
                    step = entry(state, AFTER + np.int64(j) - first) - 1
                    times[j], counts[j], arrivals[j] = _spike(step, rule.latency, rule.steps)
        results.overflows[sample], results.active_updates[sample] = overflows, active


@inner
def _spike(step: int, latency: int, steps: int) -> tuple[float, bool, int]:
    """Its time, its count and its arrival."""
    sent = step >= 0
    arrival = step + latency if sent & (step + latency < steps) else _LOST
    return step if sent else np.inf, sent, arrival


@inner
def _survey(arrivals: Ints, low: int, high: int, fed: Ints, votes: Ints) -> int:
    """Mark the steps of these arrivals, and guess the usual one. A wrong guess only costs time."""
    for k in range(low, high):
        fed[np.uint32(entry(arrivals, k))] = entry(arrivals, k)
    usual, stride = _LOST, (high - low) // _POLLED | 1
    for k in range(low, high, stride):
        arrival = entry(arrivals, k)
        votes[np.uint32(arrival)] += 1
        usual = arrival if entry(votes, arrival) > entry(votes, usual) else usual
    for k in range(low, high, stride):
        votes[np.uint32(entry(arrivals, k))] = 0
    return usual


@inner
def _add_list(plan: Plan, arrivals: Ints, table: Ints, part: Any, offset: int, size: int) -> None:
    starts = part.per_neuron + offset
    for k in range(entry(plan.per_neuron, starts), entry(plan.per_neuron, starts + size)):
        source, target = (
            entry(plan.sources, part.sources + 2 * k),
            entry(plan.sources, part.sources + 2 * k + 1),
        )
        table[np.uint64(entry(arrivals, source) * ROW + target)] += entry(
            plan.weights, part.weights + k
        )


@inner
def _add_kernel(
    plan: Plan, arrivals: Ints, table: Ints, part: Any, usual: int, offset: int, size: int
) -> None:
    """A *patch* is one group at one position."""
    sources, taps, channels, pitch, run = (
        plan.sources,
        part.taps,
        part.channels,
        part.pitch,
        part.run,
    )
    store(arrivals, len(arrivals) - WIDTH, usual)
    row, totals = usual * ROW, part.per_neuron + offset
    for at in range(0, size, WIDTH):
        store(table, row + at, load(table, row + at) + load(plan.per_neuron, totals + at))
    group, word = offset // channels % part.groups, 63 // run * run
    heard, first = part.sources + offset // channels * taps, -(offset % channels)
    kernel, groups = part.weights + pitch - channels, part.groups
    while first < size:
        tap = 0
        while tap < taps:
            bits = _unusual(sources, arrivals, heard + tap, min(word, taps - tap), run, usual)
            column, weights = max(first, 0) & -WIDTH, kernel + (group * taps + tap) * pitch - first
            while bits and column < min(first + channels, size):
                left, rest = load(table, row + column), bits
                while rest:
                    k, rest = count_bits(~rest & rest - 1), rest & rest - 1
                    place = (
                        entry(arrivals, np.int64(entry(sources, heard + tap + k))) * ROW + column
                    )
                    moved = load(plan.weights, weights + k * pitch + column)
                    store(table, place, load(table, place) + moved)
                    left = left - moved
                store(table, row + column, left)
                column += WIDTH
            tap += word
        heard, first, group = (
            heard + taps,
            first + channels,
            0 if group + 1 == groups else group + 1,
        )


@inner
def _unusual(sources: Ints, arrivals: Ints, first: int, taps: int, run: int, usual: int) -> int:
    """A bit for each tap that does not arrive in the `usual` step."""
    bits, tap = 0, 0
    while tap < taps:
        heard = load(arrivals, entry(sources, first + tap))
        bits, tap = bits | (bits_of(heard ^ usual) & (1 << run) - 1) << tap, tap + run
    return bits
