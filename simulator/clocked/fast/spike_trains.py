"""The integer engine's path for spike trains under Loihi's kind of rule, in 32-bit lanes.

Neurons are taken in *blocks* of one vector each. A spike adds a vector of weights to each block
that it reaches. Where no neuron changes without input, a step visits only the blocks so reached.
A network that fits one tile, and has no delay, stays in registers instead.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from hardware_profiles.accepting import DECAYS, LIMITS, REGISTER, SETTINGS, free
from simulator.clocked.fast.lanes import (
    TILE,
    at_least,
    at_most,
    bits_of,
    count_bits,
    equal,
    load,
    load_tile,
    store,
    total,
)
from simulator.program import Program
from simulator.spikes import SpikeArrays, Spikes
from simulator.trains import Trains
from simulator.vectors import WIDTH, entry
from snn_base.compiled import aligned, compiled, inner
from snn_base.values import Floats, Ints

# A decay is a whole number of 2^-15, so that its product with 15 bits of a value fits a lane.
_DECAY_BITS = 15
_FRACTION = 2**_DECAY_BITS - 1
_LARGEST = 2**29  # three values below this still add up within a lane
_MOST_SYNAPSES = 20_000_000  # all are listed for a moment, which a large convolution cannot be
_MOST_NEURONS = 2**15 * WIDTH  # a block's number and its bits share a lane
_QUEUED = 1024  # vectors, before they are delivered
_GROUP = 6  # neurons; the tables of more would leave the cache
_TABLE = (2**_GROUP + 1) * TILE  # tables a power of 2 apart would crowd each other out of it
_LOGGED_PER_INPUT = 6  # spikes, before the log must grow
# [byte, k] the place of that byte's k-th set bit
_SET_BITS = np.argsort(~np.arange(256)[:, None] >> np.arange(WIDTH) & 1, kind="stable")
_ACCEPTED = (
    LIMITS
    | DECAYS
    | free("latency", "input_latency", "bias", "bias_is_current", "spikes_per_step")
    | free("input_keeps_charge")  # `suits` checks what this and the next line come to
    | {"reset": ("zero", "subtract"), "input_loss": free("numerator", "bits", "rounding")}
    | dict.fromkeys(("current", "input_sum"), REGISTER | {"overflow": ["wrap"]})
    | {"potential": REGISTER | {"overflow": ["saturate"]}, "fires": (">", ">=")}
)


# Gives the neurons that fired, and the ends that divide them by sample and step.
_Log = Callable[[], Any]


class _Synapses(NamedTuple):
    """A *slot* is the steps of delay × the slots of one step + a block.

    A *pattern* is a source's run of `slots` and `places`. Equal patterns and equal vectors are
    stored once, so that a shared kernel stays in the cache.
    """

    sources: Ints  # for each its first slot, and its pattern's start and length
    slots: Ints  # of each vector, counted from the first
    places: Ints  # of its weights
    weights: Ints


class TrainLoop:
    """A program that `suits` this loop, laid out for it."""

    def __init__(self, program: Program) -> None:
        rule, found = program.profile.stepped, program.settings
        assert rule is not None
        self.program, self.blocks = program, -(-len(found.thresholds) // WIDTH)
        # Both sizes are powers of two, so that a mask wraps a slot around the ring.
        self.width = 1 << (max(self.blocks, WIDTH) - 1).bit_length()
        sources, targets, weights, delays = program.synapses()
        targets = targets - program.n_inputs
        late = np.minimum(program.transits[sources] + delays, program.latency).astype(np.int64)
        self.slots = self.width << int(late.max(initial=0)).bit_length()
        self.heaviest = np.bincount(targets, np.abs(weights)).max(initial=0)
        places, weights = late * self.width * WIDTH + targets, weights.clip(-_LARGEST, _LARGEST)
        self.synapses: Any
        self.small = self.blocks * WIDTH <= TILE and not late.any()
        if self.small:
            self.blocks, size = TILE // WIDTH, program.n_total * TILE
            table = np.bincount(sources * np.int64(TILE) + targets, weights, size)
            self.synapses = _in_tables(table.clip(-_LARGEST, _LARGEST), program.n_inputs)
        else:
            self.synapses = _in_vectors(sources, places, weights, program)
        below = np.minimum(found.thresholds - (rule.fires == ">="), _LARGEST)
        self.thresholds = self._padded(below)
        decays = (found.current_decay * 2**_DECAY_BITS, found.potential_decay * 2**_DECAY_BITS)
        moves = np.any([found.current_decay < 1, found.potential_decay, found.bias]) or self.small
        self.leaks = tuple(map(self._padded, (*decays, found.bias))) if moves else None
        spare_bits = (max(32 - r.bits, 0) if r else 0 for r in (rule.input_sum, rule.current))
        self.limits = (*spare_bits, rule.potential.least, rule.potential.largest)

    @staticmethod
    def suits(program: Program) -> bool:
        """Whether it has the one rule that this loop spells out, within the range of a lane."""
        if not (program.populations and (rule := program.profile.stepped)):
            return False
        found = program.settings
        decays = np.append(found.current_decay, found.potential_decay) * 2**_DECAY_BITS
        return bool(
            program.within(_ACCEPTED, SETTINGS)
            and not (decays % 1).any()
            and not np.any([found.input_loss, found.refractory, found.subtracts])
            and max(rule.current.largest, rule.potential.largest, abs(found.bias).max()) < _LARGEST
            and min(program.neuron.transit, program.neuron.input_transit) >= 0
            and program.fan_out.sum() <= _MOST_SYNAPSES
            and len(found.thresholds) <= _MOST_NEURONS
        )

    def _padded(self, values: Any = ()) -> Ints:
        """The lanes after the last neuron stay at 0, which is not above their threshold of 0."""
        return _lanes(values, self.blocks * WIDTH)

    def holds(self, inputs: Trains) -> bool:
        """Whether a step's input fits a lane, even if all synapses of a neuron bring spikes."""
        return bool(self.heaviest * inputs.counts.max(initial=1) < _LARGEST)

    def run(self, inputs: Trains, spikes: Spikes, steps_spared: int = 0) -> Trains:
        steps, first = int(self.program.latency) - steps_spared, self.program.n_inputs
        events = (inputs.starts, inputs.neurons, inputs.steps, inputs.counts)
        task = (
            events,
            self.synapses,
            (self.thresholds, self.limits),
            self.leaks,
            spikes.silenced(),
        )
        if self.small:
            fired = np.empty((len(inputs), steps), np.int64)
            _run_small(*task, first, fired, aligned(2 * TILE, np.int32))
            own: _Log = partial(_unpacked, fired.ravel(), first, spikes.counts[:, first:].sum())
        else:
            own = self._run_in_blocks(task, steps, len(inputs), len(inputs.steps))
        # Most callers never read the trains, so what is kept for them should be small.
        bounds = (first, steps + steps_spared, inputs.counts.max(initial=0))
        kept = [a.astype(np.min_scalar_type(b)) for a, b in zip(events[1:], bounds, strict=True)]
        merge = partial(_merged, inputs.starts, kept, own, steps)
        return Trains.deferred(self.program.n_total, len(inputs), merge)

    def _run_in_blocks(self, task: Any, steps: int, samples: int, events: int) -> _Log:
        ring = (_lanes((), self.slots * WIDTH), np.zeros(self.slots, np.int8))
        queue = np.empty((2, _QUEUED + self.slots + WIDTH), np.int32)
        visits = np.empty(self.blocks + 2 * WIDTH, np.int32)
        state = (*ring, self._padded(), self._padded(), visits, *queue)
        layout = (steps, self.width, self.program.n_inputs, _SET_BITS.astype(np.int8).ravel())
        log = np.empty(_LOGGED_PER_INPUT * events + (self.blocks + 1) * WIDTH, np.int32)
        ends, place = np.zeros(samples * steps + 1, int), np.zeros(3, np.int64)
        while not _run(layout, state, ends, place, log, *task):
            log = np.concatenate([log, np.empty_like(log)])
        return partial(tuple, (log[: ends[-1]], ends))


def _lanes(values: Any, size: int, kind: Any = np.int32) -> Ints:
    found: Ints = aligned(size, kind)
    found[: len(values)], found[len(values) :] = values, 0
    return found


def _in_tables(weights: Floats, first: int) -> tuple[Ints, Ints]:
    """[input, `TILE`] weights, and for each group of neurons a table of what they send together,
    by the bits of those that fire. A loop over a step's spikes would be mispredicted at its end."""
    heard, own = weights[: first * TILE], np.trim_zeros(weights[first * TILE :], "b")
    groups = _lanes(own, len(own) + -len(own) % (_GROUP * TILE)).reshape(-1, _GROUP, TILE)
    sums = _lanes((), len(groups) * _TABLE).reshape(-1, _TABLE // TILE, TILE)
    for bit in range(_GROUP):
        sums[:, 1 << bit : 2 << bit] = sums[:, : 1 << bit] + groups[:, bit, None]
    return _lanes(heard, len(heard)), sums.ravel()


def _in_vectors(sources: Ints, places: Ints, weights: Any, program: Program) -> _Synapses:
    """`places` are slots × `WIDTH` + lanes."""
    slots = int(places.max(initial=0)) // WIDTH + 1
    keys, vector = np.unique(sources * np.int64(slots) + places // WIDTH, return_inverse=True)
    rows = np.zeros(len(keys) * WIDTH, np.int32)
    np.add.at(rows, vector * WIDTH + places % WIDTH, weights.astype(np.int32))
    distinct, number = np.unique(rows.view(f"V{4 * WIDTH}"), return_inverse=True)
    sources, reached = np.divmod(keys, slots)
    starts = np.searchsorted(sources, np.arange(program.n_total + 1))
    firsts = np.append(reached, 0)[starts[:-1]]
    pairs = np.column_stack([reached - firsts[sources], number * WIDTH]).astype(np.int32)
    kind = np.int16 if np.abs(rows).max(initial=0) < 2**15 else np.int32  # to spare the cache
    offsets: dict[bytes, int] = {}
    found, stop = [], 0
    for start, end in pairwise(starts.tolist()):
        if (pattern := pairs[start:end].tobytes()) not in offsets:
            offsets[pattern], stop = stop, stop + end - start
        found.append(offsets[pattern])
    patterns = np.frombuffer(b"".join(offsets), np.int32).reshape(-1, 2).T
    return _Synapses(
        np.column_stack([firsts, found, np.diff(starts)]).astype(np.uint32).ravel(),
        _lanes(patterns[0], stop + WIDTH),
        _lanes(patterns[1], stop + WIDTH),
        _lanes(distinct.view(np.int32), len(distinct) * WIDTH, kind),
    )


def _merged(starts: Ints, inputs: list[Ints], logged: _Log, steps: int) -> tuple[Ints, ...]:
    """The arrays of `Trains`, from the columns of the input trains and the chip's own spikes."""
    (sources, sent, repeats), (log, ends), samples = inputs, logged(), len(starts) - 1
    rows, size = (np.arange(samples) * steps).repeat(np.diff(starts)), len(log) + len(sent)
    rows += sent.astype(np.int64)
    neurons, counts, own = np.empty(size, np.int64), np.ones(size, np.int64), np.ones(size, bool)
    own[places := ends[rows] + np.arange(len(rows))] = False
    neurons[own], neurons[places], counts[places] = log, sources, repeats
    lengths = np.diff(ends) + np.bincount(rows, minlength=len(ends) - 1)
    return (
        ends[::steps] + starts,
        neurons,
        np.tile(np.arange(steps), samples).repeat(lengths),
        counts,
    )


def _unpacked(fired: Ints, first: int, spikes: int) -> tuple[Ints, Ints]:
    """The log of a small network, whose neuron `first` + k has bit k in each step."""
    log, ends = np.empty(spikes, np.int32), np.zeros(len(fired) + 1, np.int64)
    _unpack(fired, first, log, ends)
    return log, ends


@compiled
def _unpack(fired: Ints, first: int, log: Ints, ends: Ints) -> None:
    for row in range(len(fired)):
        bits = fired[row]
        ends[row + 1] = ends[row] + count_bits(bits)
        for k in range(ends[row], ends[row + 1]):
            log[k], bits = first + count_bits(~bits & bits - 1), bits & bits - 1


@inner
def _decayed(x: Any, share: Any) -> Any:
    """The loss is rounded away from zero. Its product is taken in two halves."""
    low = (x & _FRACTION) * share + ((x > 0) & _FRACTION)
    return x - (x >> _DECAY_BITS) * share - (low >> _DECAY_BITS)


@inner
def _listed(bits: int, first: int, set_bits: Ints, into: Ints, count: int) -> int:
    """Append `first` plus the place of each set bit, with no branch. Returns the new count."""
    low, high = bits & 255, bits >> 8
    store(into, count, load(set_bits, low * WIDTH) + first)
    store(into, count + count_bits(low), load(set_bits, high * WIDTH) + (first + 8))
    return count + count_bits(bits)


@inner
def _update(arrived: Any, kept_u: Any, kept_v: Any, threshold: Any, limits: Any) -> Any:
    """One step of some neurons, given what is left of their state after the leaks and the bias.

    Returns where they fire, where they overflow, and their new currents and potentials.
    """
    sum_spare, current_spare, least, largest = limits
    summed = arrived << sum_spare >> sum_spare
    raw_u = summed + kept_u
    new_u = raw_u << current_spare >> current_spare
    raw_v = kept_v + new_u
    held_v = at_most(at_least(raw_v, least), largest)
    stays = held_v <= threshold
    harmed = (arrived ^ summed) | (raw_u ^ new_u) | ((raw_v ^ held_v) & stays)
    return held_v > threshold, harmed, new_u, held_v & stays


@inner
def _visit_reached(state: Any, now: int, rule: Any, set_bits: Ints) -> tuple[int, int, int, int]:
    """A step of neurons that only add up their input. It leaves in `visits` the blocks that fire,
    each above its bits. Returns their number, the overflows, the neurons woken from rest, and the
    change in those that are not at rest."""
    (ring, reached, _, v, visits, _, _), (thresholds, limits) = state, rule
    blocks, visited, firing = len(v) // WIDTH, 0, 0
    lost = woken = gained = zero = load(v, 0) & 0
    for block in range(0, blocks, WIDTH):
        bits = bits_of(load(reached, now + block))
        visited = _listed(bits, block, set_bits, visits, visited)
        store(reached, now + block, 0)
    for k in range(visited):
        at = entry(visits, k) * WIDTH
        arrived, old_v = load(ring, now * WIDTH + at), load(v, at)
        fires, harmed, _, new_v = _update(arrived, zero, old_v, load(thresholds, at), limits)
        store(ring, now * WIDTH + at, 0)
        store(v, at, new_v)
        lost = lost + (equal(harmed, 0) + 1)
        woken = woken - (equal(old_v, 0) & (equal(arrived, 0) ^ -1))
        gained = gained + equal(new_v, 0) - equal(old_v, 0)
        visits[np.uint64(firing)] = at // WIDTH << WIDTH | bits_of(fires)
        firing += bits_of(fires) != 0
    return firing, total(lost), total(woken), total(gained)


@inner
def _send(synapses: Any, source: int, spikes: int, state: Any, now: int, queued: int) -> int:
    """Append a spike's vectors to the queue, and return its new length.

    A loop over each spike's few vectors would be mispredicted at its end, so many share one.
    """
    (sources, slots, places, _), (_, _, _, _, _, queued_slots, queued_places) = synapses, state
    first, k = now + entry(sources, 3 * source), np.int64(entry(sources, 3 * source + 1))
    end, stop = queued, queued + entry(sources, 3 * source + 2)
    while end < stop:
        store(queued_slots, end, load(slots, k) + first)
        store(queued_places, end, load(places, k))
        end, k = end + WIDTH, k + WIDTH
    if spikes > 1:
        return _deliver(synapses, state, queued, stop, spikes)
    return stop if stop < _QUEUED else _deliver(synapses, state, 0, stop, 1)


@inner
def _deliver(synapses: Any, state: Any, start: int, stop: int, spikes: int) -> int:
    """Take the end of the queue off it, and add that to the ring. Returns the length left."""
    ring, reached, _, _, _, slots, places = state
    for k in range(start, stop):
        slot = entry(slots, k) & len(reached) - 1
        added = load(synapses.weights, entry(places, k)) * spikes
        store(ring, slot * WIDTH, load(ring, slot * WIDTH) + added)
        reached[np.uint64(slot)] = 1
    return start


@inner
def _tally(times: Floats, counts: Ints, neuron: int, step: int, spikes: int) -> None:
    place = np.uint64(neuron)
    times[place] = step if step < times[place] else times[place]
    counts[place] += spikes


@compiled
def _run_small(
    events: Any,
    synapses: tuple[Ints, Ints],
    rule: Any,
    leaks: Any,
    results: SpikeArrays,
    first: int,
    fired: Ints,
    lanes: Ints,
) -> None:
    """`fired` gets, by sample and step, a bit for each neuron."""
    (starts, sources, sent, repeats), (thresholds, limits), (weights, sums) = events, rule, synapses
    (current_decay, potential_decay, bias), (times, counts, overflows, active) = leaks, results
    for sample in range(len(fired)):
        arrived = u = v = spikes = silent = load_tile(thresholds, 0) & 0
        own_times, own_counts, own_fired = times[sample], counts[sample], fired[sample]
        event, last, lost, updated = starts[sample], starts[sample + 1], 0, 0
        for step in range(len(own_fired)):
            updated += count_bits(bits_of(arrived | v))
            u = _decayed(u, load_tile(current_decay, 0))
            v = _decayed(v, load_tile(potential_decay, 0)) + load_tile(bias, 0)
            fires, harmed, u, v = _update(arrived, u, v, load_tile(thresholds, 0), limits)
            lost, spikes = lost + count_bits(bits_of(harmed)), spikes - fires
            silent, arrived = silent - equal(spikes, 0), arrived & 0
            own_fired[step] = bits = bits_of(fires)
            while event < last and entry(sent, event) == step:
                source, count = entry(sources, event), entry(repeats, event)
                arrived, event = arrived + load_tile(weights, source * TILE) * count, event + 1
                _tally(own_times, own_counts, source, step, count)
            for place in range(0, len(sums), _TABLE):
                row, bits = bits & (1 << _GROUP) - 1, bits >> _GROUP
                arrived = arrived + load_tile(sums, place + row * TILE)
        store(lanes, 0, spikes)
        store(lanes, TILE, silent)
        own_times, own_counts = own_times[first:], own_counts[first:]
        for j in range(len(own_counts)):
            own_times[j], own_counts[j] = lanes[TILE + j] if lanes[j] else np.inf, lanes[j]
        overflows[sample], active[sample] = lost, updated


@compiled
def _run(
    layout: Any,
    state: Any,
    ends: Ints,
    place: Ints,
    log: Ints,
    events: Any,
    synapses: _Synapses,
    rule: Any,
    leaks: Any,
    results: SpikeArrays,
) -> bool:
    """Returns whether it is done. If the log is full, `place` says where to go on."""
    (starts, sources, sent, repeats), (steps, width, first, set_bits) = events, layout
    (ring, reached, u, v, visits, _, _), (times, counts, overflows, active) = state, results
    wrap, (thresholds, limits) = len(ring) // WIDTH - 1, rule
    row, event, charged = place[0], place[1], place[2]  # `charged` counts potentials not at 0
    for sample in range(row // steps, len(starts) - 1):
        if row == sample * steps:
            ring[:], reached[:], u[:], v[:], charged = 0, 0, 0, 0, 0
        own_times, own_counts, last = times[sample], counts[sample], starts[sample + 1]
        logged, lost, updated = ends[row], 0, 0
        for step in range(row - sample * steps, steps):
            if logged + len(v) + WIDTH > len(log):
                break
            now, before, queued = step * width & wrap, logged, 0
            if leaks is None:
                firing, harmed, woken, gained = _visit_reached(state, now, rule, set_bits)
                lost, updated, charged = lost + harmed, updated + charged + woken, charged + gained
                for k in range(firing):
                    at, bits = (entry(visits, k) >> WIDTH) * WIDTH, entry(visits, k) & 0xFFFF
                    logged = _listed(bits, first + at, set_bits, log, logged)
            else:
                current_decay, potential_decay, bias = leaks
                for at in range(0, len(v), WIDTH):
                    arrived, old_v = load(ring, now * WIDTH + at), load(v, at)
                    kept_u = _decayed(load(u, at), load(current_decay, at))
                    kept_v = _decayed(old_v, load(potential_decay, at)) + load(bias, at)
                    found = _update(arrived, kept_u, kept_v, load(thresholds, at), limits)
                    fires, harms, new_u, new_v = found
                    store(ring, now * WIDTH + at, 0)
                    store(u, at, new_u)
                    store(v, at, new_v)
                    lost += count_bits(bits_of(harms))
                    updated += count_bits(bits_of(arrived | old_v))
                    logged = _listed(bits_of(fires), first + at, set_bits, log, logged)
            while event < last and entry(sent, event) == step:
                source, spikes = entry(sources, event), entry(repeats, event)
                queued = _send(synapses, source, spikes, state, now + width, queued)
                event += 1
            # Neighbours add to the same blocks and would wait for each other, so halves alternate.
            half = (logged - before + 1) >> 1
            for k in range(logged - before):
                source = entry(log, before + (k >> 1) + (k & 1) * half)
                queued = _send(synapses, source, 1, state, now + width, queued)
            _deliver(synapses, state, 0, queued, 1)
            row += 1
            ends[row] = logged
        overflows[sample] += lost
        active[sample] += updated
        if row < (sample + 1) * steps:
            place[0], place[1], place[2] = row, event, charged
            return False
        # These arrays would crowd the cache during the run.
        for k in range(starts[sample], last):
            _tally(own_times, own_counts, entry(sources, k), entry(sent, k), entry(repeats, k))
        for step in range(steps):
            for k in range(ends[row - steps + step], ends[row - steps + step + 1]):
                _tally(own_times, own_counts, entry(log, k), step, 1)
    return True
