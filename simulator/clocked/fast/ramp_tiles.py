"""The short cut of `ramp` for listed synapses, with or without delays.

Without a cycle, a level depends only on when its sources fired. So a *tile* of its neurons adds up
its input in a table with a row for each step, and is then stepped in registers, from its first
input until the rest of the run is plain to see.

A sample in which a current leaves its register is left to the full rule.
"""

from typing import Any, NamedTuple

import numpy as np

from simulator.clocked.fast.lanes import (
    TILE,
    at_least,
    bits_of,
    count_bits,
    equal,
    load_tile,
    store,
)
from simulator.clocked.fast.ramp import Ramp
from simulator.program import Program
from simulator.spikes import SpikeArrays, Spikes
from simulator.vectors import entry
from snn_base.compiled import aligned, compiled, inner
from snn_base.convolution import Convolution
from snn_base.projections import Sparse
from snn_base.values import Floats, Ints

_FEWEST_PER_ROW = 6  # a source's synapses into a tile with one delay; fewer are faster one by one
_MOST_UNSHARED = 1 << 23  # synapses, up to which kernels are worth the memory of listing them
_MOST_STEPS = 1 << 22  # so that a place in the table has 32 bits
# A single synapse is one 64-bit word, since its loop is bound by its loads: weight, source, place.
_FIELD_BITS, _PLACE_BITS = 24, 16
_MOST_REPEATS = 1 << 22  # spikes in one sample; the part that stays empty takes no memory


class Tiles(NamedTuple):
    """A *place* is a step × `TILE` + a lane. A synapse's counts from its spike's arrival."""

    levels: Ints  # [level] its first tile, its first of `heard`, its longest delay, its `_shift`
    heard: Ints  # the sources of each level
    bounds: Ints  # [tile] its first neuron, row and single synapse, and last the ends of all
    rows: Ints  # [row] the source and the place of weights for a whole tile
    row_weights: Ints  # shifted down to 16 bits, which halves the bytes to read
    singles: Ints  # [synapse] its word
    firing: Ints  # [tile × lane] the least potential that fires it
    inhibition: Ints
    input_latency: int
    latency: int
    roomy: bool  # whether single spikes stay within the registers, until a neuron has fired


def tiles_of(program: Program, ramp: Ramp) -> Tiles | None:
    """`None` if its numbers need more bits than they get here, or its kernels too much memory."""
    narrow = ramp.levels.dtype == np.int32 and ramp.levels.max() <= ramp.largest_potential
    if not narrow or ramp.steps > _MOST_STEPS or program.n_total >> _FIELD_BITS:
        return None
    shared = any(isinstance(p, Convolution) for level in program.projections for p in level.parts)
    if shared and program.fan_out.sum() > _MOST_UNSHARED:
        return None
    levels = program.levels
    if not all(_fits(level, ramp.steps) for level in levels):
        return None
    firsts = [np.arange(level.start, level.stop, TILE) for level in program.level_slices[1:]]
    heard = [np.flatnonzero(np.bincount(level.sources)) for level in levels]
    delays = [min(level.all_delays.max(initial=0), ramp.steps) for level in levels]
    counts = np.cumsum([(0, 0), *((len(a), len(b)) for a, b in zip(firsts, heard, strict=True))], 0)
    laid_out = [_laid_out(level, ramp.steps, program.n_total) for level in levels]
    per_tile, rows, weights, singles = map(np.concatenate, zip(*laid_out, strict=True))
    starts = np.concatenate([*firsts, [program.n_total]])
    lanes = (np.arange(TILE) < np.diff(starts)[:, None]).ravel()
    firing, inhibition = np.zeros((2, len(lanes)), np.int32)
    firing[:], firing[lanes] = 1, ramp.levels[: program.n_total - program.n_inputs]
    inhibition[lanes] = program.inhibition[program.spiking]
    most = max(inhibition.max(), *(level.total_sizes().max() for level in program.projections))
    return Tiles(
        np.column_stack([counts, [*delays, 0], [*map(_shift, levels), 0]]).astype(np.int64),
        np.concatenate(heard).astype(np.uint32),
        np.column_stack([starts, np.cumsum(np.vstack([(0, 0), per_tile]), axis=0)]),
        rows,
        np.concatenate([weights], out=aligned(len(weights), np.int16)),
        singles,
        firing,
        inhibition,
        int(program.neuron.input_transit) + 1,
        int(program.neuron.transit) + 1,
        bool(most <= min(ramp.largest_sum, ramp.largest_current) and not program.signed),
    )


def _fits(level: Sparse, steps: int) -> bool:
    """Whether each of its synapses fits a word."""
    weight, delay = np.abs(level.weights).max(initial=0), level.all_delays.max(initial=0)
    return bool(weight < 1 << _FIELD_BITS - 1 and min(delay, steps) * TILE < 1 << _PLACE_BITS)


def _shift(level: Sparse) -> int:
    """The low bits that are 0 in all its weights."""
    bits = int(np.bitwise_or.reduce(level.weights.astype(np.int64), initial=1 << _FIELD_BITS))
    return (bits & -bits).bit_length() - 1


def _laid_out(level: Sparse, steps: int, n_total: int) -> tuple[Ints, Ints, Ints, Ints]:
    """[tile] its numbers of rows and of single synapses; the rows; their weights; the singles."""
    # Whatever takes longer than the run never arrives.
    delays = np.minimum(level.all_delays, steps).astype(np.int64)
    keys = (level.targets // TILE * np.int64(n_total) + level.sources) * (steps + 1) + delays
    order, short = np.argsort(keys), level.weights / (1 << _shift(level))
    opens = np.diff(keys[order], prepend=-1) != 0
    groups, fits = np.cumsum(opens) - 1, np.abs(short[order]) <= np.iinfo(np.int16).max
    in_row = (np.bincount(groups, np.where(fits, 1, -TILE)) >= _FEWEST_PER_ROW)[groups]
    heads, members, alone = order[opens & in_row], order[in_row], order[~in_row]
    places = (np.cumsum(opens[in_row]) - 1) * TILE + level.targets[members] % TILE
    weights = np.bincount(places, short[members], len(heads) * TILE).astype(np.int16)
    rows = np.column_stack([level.sources[heads], delays[heads] * TILE]).astype(np.uint32)
    singles = level.weights[alone].astype(np.int64) << _FIELD_BITS | level.sources[alone]
    singles = singles << _PLACE_BITS | delays[alone] * TILE + level.targets[alone] % TILE
    count = -(-level.size // TILE)
    per_tile = [
        np.bincount(level.targets[each] // TILE, minlength=count) for each in (heads, alone)
    ]
    return np.column_stack(per_tile), rows.ravel(), weights, singles


class _Work(NamedTuple):
    table: Ints  # [place] a tile's input; what arrives after the run is never read
    arrivals: Ints  # [neuron] the place at which its last spike arrives
    fired: Ints  # [step] a bit for each neuron of the tile that fired then
    lanes: Ints  # two values for each neuron of the tile
    links: Ints  # [neuron] if it fired more than once, the entry before its `earlier` spikes
    earlier: Ints  # [spike] the place at which it arrives
    watched: Ints  # [tile] its first row of `potentials`, or −1 if none of its neurons is traced
    potentials: Ints


def run(inputs: Floats, ramp: Ramp, tiles: Tiles, spikes: Spikes, tracing: Any) -> None:
    """A sample that must be run again gets −1 overflows."""
    (traced, trace), n_total, firsts = tracing, spikes.counts.shape[1], tiles.bounds[:, 0]
    own = np.searchsorted(firsts - firsts[0], traced, side="right") - 1
    watched = np.full(len(firsts), -1)
    watched[own] = np.arange(len(own)) * ramp.steps
    work = _Work(
        aligned((ramp.steps + tiles.levels[:, 2].max() + 1) * TILE, np.int32),
        np.empty(n_total, np.uint32),
        np.empty(ramp.steps, np.int64),
        aligned(2 * TILE, np.int32),
        np.empty(n_total, np.int64),
        np.empty(min(n_total * ramp.steps, _MOST_REPEATS), np.uint32),
        watched,
        np.zeros(len(own) * ramp.steps * TILE, np.int32),
    )
    work.table.fill(0)
    _samples(np.ascontiguousarray(inputs), ramp, tiles, work, SpikeArrays(**vars(spikes)))
    if len(own):
        places = (watched[own] + np.arange(ramp.steps)[:, None]) * TILE
        lanes = traced + firsts[0] - firsts[own]
        trace[:] = np.minimum(work.potentials[places + lanes], ramp.largest_potential)


@compiled
def _samples(inputs: Floats, ramp: Ramp, tiles: Tiles, work: _Work, found: SpikeArrays) -> None:
    """Its loops stand together, since each call around them would compile their parts again."""
    levels, bounds = tiles.levels, tiles.bounds
    for sample in range(len(inputs)):
        times, counts = found.chip_times[sample], found.counts[sample]
        _note_inputs(tiles, work, inputs[sample], times, counts)
        overflows = active = 0
        repeats: Any = np.int64(0)  # negative once the sample is given up
        for level in range(len(levels) - 1):
            start, last = _span(tiles, work, level, ramp.steps)
            start, last = (0, ramp.steps) if repeats else (start, last + levels[level, 2])
            for tile in range(levels[level, 0], levels[level + 1, 0]):
                if repeats < 0:
                    break
                _deliver(tiles, work, tile, levels[level, 3], counts, repeats > 0)
                span = (start, last, repeats > 0 or not tiles.roomy)
                lost, updated, again, stop = _run_tile(ramp, tiles, work, tile, span)
                first, after = bounds[tile, 0], bounds[tile + 1, 0]
                updated += _note_spikes(tiles, work, first, times[first:after], counts[first:])
                overflows, active = overflows + lost, active + updated
                repeats = -1 if lost < 0 else repeats
                for k in range(first, after if again else first):
                    if again >> k - first & 1 and repeats >= 0:
                        spikes = _list_repeats(tiles, work, k - first, (start, stop), repeats)
                        (times[k], counts[k]), work.links[k] = spikes, repeats
                        repeats = repeats + counts[k] - 1 if counts[k] else -1
        found.overflows[sample] = -1 if repeats < 0 else overflows
        found.active_updates[sample] = active


@inner
def _note_inputs(tiles: Tiles, work: _Work, sent: Floats, times: Floats, counts: Ints) -> None:
    steps = len(work.fired)
    for k in range(len(sent)):
        heard = sent[k] < steps
        step: Any = np.int64(sent[k] if heard else steps)
        times[k], counts[k] = step if heard else np.inf, heard
        work.arrivals[k] = min(step + tiles.input_latency, steps) * TILE


@inner
def _note_spikes(tiles: Tiles, work: _Work, first: int, times: Floats, counts: Ints) -> int:
    """Each neuron's last spike, as if it were its only one. Returns their last active updates."""
    arrivals, steps, active = work.arrivals[first:], len(work.fired), 0
    for j in range(len(times)):
        step, active = work.lanes[j] - 1, active + work.lanes[TILE + j]
        times[j], counts[j] = step if step >= 0 else np.inf, step >= 0
        arrivals[j] = (min(step + tiles.latency, steps) if step >= 0 else steps) * TILE
    return active


@inner
def _span(tiles: Tiles, work: _Work, level: int, steps: int) -> tuple[Any, Any]:
    """The first and the last step in which a spike arrives at this level, before its delay."""
    never = np.uint32(steps * TILE)
    first, last = never, np.uint32(0)
    for k in range(tiles.levels[level, 1], tiles.levels[level + 1, 1]):
        arrival = work.arrivals[entry(tiles.heard, k)]
        first, last = min(first, arrival), max(last, arrival if arrival < never else np.uint32(0))
    return np.int64(first) // TILE, np.int64(last) // TILE


@inner
def _deliver(
    tiles: Tiles, work: _Work, tile: int, shift: int, counts: Ints, repeated: bool
) -> None:
    rows, singles, bounds, table = tiles.rows, tiles.singles, tiles.bounds, work.table
    for k in range(bounds[tile, 1], bounds[tile + 1, 1]):
        source, weights = np.int64(entry(rows, 2 * k)), load_tile(tiles.row_weights, k * TILE)
        arrival, more = entry(work.arrivals, source), entry(counts, source) if repeated else 0
        while True:
            place = np.int64(arrival + entry(rows, 2 * k + 1))
            store(table, place, load_tile(table, place) + (weights << shift))
            if (more := more - 1) <= 0:
                break
            arrival = entry(work.earlier, entry(work.links, source) + more)
    for k in range(bounds[tile, 2], bounds[tile + 1, 2]):
        weight, source, offset = _unpacked(entry(singles, k))
        table[work.arrivals[source] + offset] += weight
    for k in range(bounds[tile, 2], bounds[tile + 1, 2] * repeated):
        weight, source, offset = _unpacked(entry(singles, k))
        more = counts[source]
        while (more := more - 1) > 0:
            table[entry(work.earlier, work.links[source] + more) + offset] += weight


@inner
def _unpacked(word: Any) -> tuple[Any, Any, Any]:
    """Unsigned indices spare Numba its test for negative ones."""
    source = np.uint64(word >> _PLACE_BITS & (1 << _FIELD_BITS) - 1)
    return word >> _FIELD_BITS + _PLACE_BITS, source, np.uint64(word & (1 << _PLACE_BITS) - 1)


@inner
def _run_tile(
    ramp: Ramp, tiles: Tiles, work: _Work, tile: int, span: Any
) -> tuple[int, int, int, int]:
    """Returns its overflows, or −1; its active updates; a bit for each neuron that fired again; and
    the step at which it stopped. It leaves the table empty.

    `work.lanes` get the step after each one's last spike, or 0, and its active updates from there.
    """
    (start, last, risky), watched, table = span, entry(work.watched, tile), work.table
    firing = load_tile(tiles.firing, tile * TILE)
    inhibition = load_tile(tiles.inhibition, tile * TILE)
    u = v = after = rest = firing & 0
    overflows = active = seen = again = beyond = 0
    step = start
    # Until one fires, they only add up their input.
    while step < ramp.steps and not risky and watched < 0:
        arrived = load_tile(table, step * TILE)
        if step > last or bits_of(firing <= v + (u + arrived)):
            break
        store(table, step * TILE, rest)
        u, active, work.fired[step] = u + arrived, active + count_bits(bits_of(v | arrived)), 0
        v, step = v + u, step + 1
    while step < ramp.steps:
        inhibited = step + 1 - tiles.latency
        arrived = load_tile(table, step * TILE)
        arrived = arrived - (inhibition & equal(after, inhibited if inhibited else -1))
        store(table, step * TILE, rest)
        u, active = u + arrived, active + count_bits(bits_of(v | arrived))
        v = (v + u) & (after <= max(step - ramp.refractory, 0))
        if risky:
            # A potential above its register fires, which makes up for that.
            overflows += count_bits(bits_of((v <= ramp.least_potential - 1) & (after <= 0)))
            large = at_least(arrived, rest - arrived) > ramp.largest_sum
            beyond |= bits_of(large | (at_least(u, rest - u) > ramp.largest_current))
        fires, v = firing <= v, at_least(v, ramp.least_potential)
        if watched >= 0:
            store(work.potentials, (watched + step) * TILE, v)
        work.fired[np.uint64(step)] = bits = bits_of(fires)
        again, seen, step = again | seen & bits, seen | bits, step + 1
        v, after = v & (fires ^ -1), (fires & step) | (after & (fires ^ -1))
        if step > last and step % 4 == 0 and watched < 0:
            pending = inhibition & (after > max(inhibited, 0))
            if not bits_of(pending | _may_fire(ramp, u, v, after)):
                break
    store(work.lanes, 0, after)
    store(work.lanes, TILE, _active_from(ramp, u, v, after, step))
    return -1 if beyond else overflows, active, again, step


@inner
def _may_fire(ramp: Ramp, u: Any, v: Any, after: Any) -> Any:
    """Not 0 in the lanes that can still fire or overflow without input."""
    sinks_after_spike = (u <= 0) & (v <= 0) & (after > 0)
    wakes = after <= max(ramp.steps - ramp.refractory - 1, 0)
    return u & wakes & (sinks_after_spike ^ -1)


@inner
def _active_from(ramp: Ramp, u: Any, v: Any, after: Any, step: int) -> Any:
    """The active updates that are left for neurons which get no input and fire no more."""
    charged, driven = equal(v, 0) ^ -1, equal(u, 0) ^ -1
    awake = (v & 0) + (ramp.steps - 1) - at_least(after + ramp.refractory, step)
    return at_least(charged & ramp.steps - step, driven & awake)


@inner
def _list_repeats(tiles: Tiles, work: _Work, lane: int, span: Any, listed: int) -> tuple[int, int]:
    """Add a neuron's spikes to the `listed` earlier ones, and return its first step and its count.

    That is 0 if there is no room, or if it fired while its last self-inhibition was on its way.
    """
    (start, stop), first, before, count = span, 0, 0, 0
    if listed + stop - start >= len(work.earlier):
        return 0, 0
    for step in range(start, stop):
        if entry(work.fired, step) >> lane & 1:
            if count and step - before < tiles.latency:
                return 0, 0
            first, before, count = first if count else step, step, count + 1
            work.earlier[listed + count] = min(step + tiles.latency, len(work.fired)) * TILE
    return first, count
