"""The integer engine's path for spike trains under Loihi's kind of rule, in 32-bit lanes.

Neurons are taken in *blocks* of one vector each. A spike adds a vector of weights to each block
that it reaches. Where no neuron changes without input, a step visits only the blocks so reached.
"""

from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from hardware_profiles.accepting import DECAYS, LIMITS, REGISTER, SETTINGS, free
from simulator.clocked.fast.lanes import at_least, at_most, bits_of, count_bits, load, store
from simulator.program import Program, SpikeArrays, Spikes
from simulator.trains import Trains
from simulator.vectors import WIDTH, entry
from snn_base.compiled import aligned, compiled, inner
from snn_base.values import Ints

# A decay is a whole number of 2^-15, so that its product with 15 bits of a value fits a lane.
_DECAY_BITS = 15
_FRACTION = 2**_DECAY_BITS - 1
_LARGEST = 2**29  # three values below this still add up within a lane
_MOST_SYNAPSES = 20_000_000  # all are listed for a moment, which a large convolution cannot be
_MOST_NEURONS = 2**15 * WIDTH  # a block's number and its bits share a lane
_FEW = 4  # blocks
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


class _Synapses(NamedTuple):
    """A *slot* is the steps of delay × the slots of one step + a block.

    Equal patterns and equal vectors are stored once, so that a shared kernel stays in the cache.
    """

    sources: Ints  # for each its first slot, and where its pattern starts and stops
    patterns: Ints  # for each vector its slot, counted from the first, and the place of its weights
    weights: Ints
    table: Ints  # [source, target] all weights, if the blocks are few and nothing is delayed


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
        places = late * self.width * WIDTH + targets
        self.synapses = _in_vectors(sources, places, weights.clip(-_LARGEST, _LARGEST), program)
        below = np.minimum(found.thresholds - (rule.fires == ">="), _LARGEST)
        self.thresholds = self._padded(below)
        decays = (found.current_decay * 2**_DECAY_BITS, found.potential_decay * 2**_DECAY_BITS)
        moves = np.any([found.current_decay < 1, found.potential_decay, found.bias])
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
        steps, spare = int(self.program.latency) - steps_spared, (self.blocks + 1) * WIDTH
        ring = (_lanes((), self.slots * WIDTH), np.zeros(self.slots, np.int8))
        state = (*ring, self._padded(), self._padded(), np.empty(self.blocks + 2 * WIDTH, np.int32))
        layout = (steps, self.width, self.program.n_inputs, _SET_BITS.astype(np.int8).ravel())
        events = (inputs.starts, inputs.neurons, inputs.steps, inputs.counts)
        rule, results = (self.thresholds, self.limits), spikes.silenced()
        log = np.empty(_LOGGED_PER_INPUT * len(inputs.steps) + spare, np.int32)
        ends = np.zeros(len(inputs) * steps + 1, int)
        task = (events, layout, self.synapses, rule, self.leaks, state, results, ends)
        place = np.zeros(3, np.int64)
        while not _run(*task, place, log):
            log = np.concatenate([log, np.empty_like(log)])
        merge = partial(_merged, inputs, log[: ends[-1]], ends, steps)
        return Trains.deferred(self.program.n_total, len(inputs), merge)


def _lanes(values: Any, size: int) -> Ints:
    found: Ints = aligned(size, np.int32)
    found[: len(values)], found[len(values) :] = values, 0
    return found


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
    pairs = np.column_stack([reached - firsts[sources], number * WIDTH]).astype(np.uint32)
    spans: dict[bytes, tuple[int, int]] = {}
    found, stop = [], 0
    for start, end in pairwise(starts.tolist()):
        if (pattern := pairs[start:end].tobytes()) not in spans:
            spans[pattern] = (stop, stop := stop + end - start)
        found.append(spans[pattern])
    table = np.zeros((program.n_total * (slots <= _FEW), _FEW, WIDTH), np.int32)
    if table.size:
        table[sources, reached] = rows.reshape(-1, WIDTH)
    return _Synapses(
        np.column_stack([firsts, found]).astype(np.uint32).ravel(),
        np.frombuffer(b"".join(spans), np.uint32).copy(),
        _lanes(distinct.view(np.int32), len(distinct) * WIDTH),
        _lanes(table.ravel(), table.size),
    )


def _merged(inputs: Trains, log: Ints, ends: Ints, steps: int) -> tuple[Ints, ...]:
    """The arrays of `Trains`. `ends` divide the log by sample and step."""
    rows, size = inputs.samples * steps + inputs.steps, len(log) + len(inputs.steps)
    neurons, counts, own = np.empty(size, np.int64), np.ones(size, np.int64), np.ones(size, bool)
    own[places := ends[rows] + np.arange(len(rows))] = False
    neurons[own], neurons[places], counts[places] = log, inputs.neurons, inputs.counts
    lengths = np.diff(ends) + np.bincount(rows, minlength=len(ends) - 1)
    sent = np.tile(np.arange(steps), len(inputs)).repeat(lengths)
    return ends[::steps] + inputs.starts, neurons, sent, counts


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
def _update(arrived: Any, at: int, u: Ints, v: Ints, rule: Any, leaks: Any) -> Any:
    """One step of the block from neuron `at`.

    Returns where it fires, where it overflows, and its potentials before and after.
    """
    thresholds, (sum_spare, current_spare, least, largest) = rule
    summed, old_v = arrived << sum_spare >> sum_spare, load(v, at)
    raw_u, kept_v = summed, old_v
    if leaks is not None:
        current_decay, potential_decay, bias = leaks
        raw_u = summed + _decayed(load(u, at), load(current_decay, at))
        kept_v = _decayed(old_v, load(potential_decay, at)) + load(bias, at)
    new_u = raw_u << current_spare >> current_spare
    if leaks is not None:
        store(u, at, new_u)
    raw_v, threshold = kept_v + new_u, load(thresholds, at)
    held_v = at_most(at_least(raw_v, least), largest)
    stays = held_v <= threshold
    store(v, at, held_v & stays)
    harmed = (arrived ^ summed) | (raw_u ^ new_u) | ((raw_v ^ held_v) & stays)
    return held_v > threshold, harmed, old_v, held_v & stays


@inner
def _visit_reached(state: Any, now: int, rule: Any, set_bits: Ints) -> tuple[int, int, int, int]:
    """A step of neurons that only add up their input. It leaves in `visits` the blocks that fire,
    each above its bits. Returns their number, the overflows, the neurons woken from rest, and the
    change in those that are not at rest."""
    ring, reached, u, v, visits = state
    blocks, visited, firing, lost, woken, gained = len(v) // WIDTH, 0, 0, 0, 0, 0
    for block in range(0, blocks, WIDTH):
        bits = bits_of(load(reached, now + block))
        visited = _listed(bits, block, set_bits, visits, visited)
        store(reached, now + block, 0)
    for k in range(visited):
        block = entry(visits, k)
        arrived = load(ring, (now + block) * WIDTH)
        store(ring, (now + block) * WIDTH, 0)
        fires, harmed, old_v, new_v = _update(arrived, block * WIDTH, u, v, rule, None)
        if bits_of(harmed):
            lost += count_bits(bits_of(harmed))
        woken += count_bits(bits_of(arrived) & ~bits_of(old_v))
        gained += count_bits(bits_of(new_v)) - count_bits(bits_of(old_v))
        visits[np.uint64(firing)] = block << WIDTH | bits_of(fires)
        firing += bits_of(fires) != 0
    return firing, lost, woken, gained


@inner
def _send(synapses: Any, source: int, spikes: int, state: Any, now: int, leaks: Any) -> None:
    (sources, patterns, weights, _), (ring, reached, _, _, _) = synapses, state
    wrap, first = len(ring) // WIDTH - 1, now + entry(sources, 3 * source)
    k, stop = np.int64(entry(sources, 3 * source + 1)), np.int64(entry(sources, 3 * source + 2))
    while k < stop:
        slot = (first + entry(patterns, 2 * k)) & wrap
        added = load(weights, entry(patterns, 2 * k + 1)) * spikes
        store(ring, slot * WIDTH, load(ring, slot * WIDTH) + added)
        if leaks is None:
            reached[np.uint64(slot)] = 1
        k += 1


@inner
def _send_few(table: Ints, heard: Any, event: int, fired: Any, tallies: Any, ring: Ints) -> int:
    """A step's spikes into four blocks, whose sums stay in registers. Returns the next event."""
    (sources, sent, repeats, last), (log, start, stop), (_, _, step) = heard, fired, tallies
    sums = _row(ring, 0)
    while event < last and entry(sent, event) == step:
        sums = _plus(sums, _row(table, entry(sources, event)), entry(repeats, event))
        _tally(tallies, entry(sources, event), entry(repeats, event))
        event += 1
    while start < stop:
        sums = _plus(sums, _row(table, entry(log, start)), 1)
        _tally(tallies, entry(log, start), 1)
        start += 1
    for block in range(_FEW):
        store(ring, block * WIDTH, sums[block])
    return event


@inner
def _row(table: Ints, row: int) -> Any:
    at = row * _FEW * WIDTH
    low = load(table, at), load(table, at + WIDTH)
    return (*low, load(table, at + 2 * WIDTH), load(table, at + 3 * WIDTH))


@inner
def _plus(a: Any, b: Any, times: int) -> Any:
    return a[0] + b[0] * times, a[1] + b[1] * times, a[2] + b[2] * times, a[3] + b[3] * times


@inner
def _tally(tallies: Any, neuron: int, spikes: int) -> None:
    (times, counts, step), place = tallies, np.uint64(neuron)
    times[place] = step if step < times[place] else times[place]
    counts[place] += spikes


@compiled
def _run(
    events: Any,
    layout: Any,
    synapses: _Synapses,
    rule: Any,
    leaks: Any,
    state: Any,
    results: SpikeArrays,
    ends: Ints,
    place: Ints,
    log: Ints,
) -> bool:
    """Returns whether it is done. If the log is full, `place` says where to go on."""
    (starts, sources, sent, repeats), (steps, width, first, set_bits) = events, layout
    (ring, reached, u, v, visits), (times, counts, overflows, active) = state, results
    wrap, table = len(ring) // WIDTH - 1, synapses.table
    row, event, charged = place[0], place[1], place[2]  # `charged` counts potentials not at 0
    for sample in range(row // steps, len(starts) - 1):
        if row == sample * steps:
            ring[:], reached[:], u[:], v[:], charged = 0, 0, 0, 0, 0
        own_times, own_counts, last = times[sample], counts[sample], starts[sample + 1]
        logged, lost, updated = ends[row], 0, 0
        for step in range(row - sample * steps, steps):
            if logged + len(v) + WIDTH > len(log):
                break
            now, before = step * width & wrap, logged
            if leaks is None:
                firing, harmed, woken, gained = _visit_reached(state, now, rule, set_bits)
                lost, updated, charged = lost + harmed, updated + charged + woken, charged + gained
                for k in range(firing):
                    at, bits = (entry(visits, k) >> WIDTH) * WIDTH, entry(visits, k) & 0xFFFF
                    logged = _listed(bits, first + at, set_bits, log, logged)
            else:
                for at in range(0, len(v), WIDTH):
                    arrived = load(ring, now * WIDTH + at)
                    store(ring, now * WIDTH + at, 0)
                    fires, harms, old_v, _ = _update(arrived, at, u, v, rule, leaks)
                    lost += count_bits(bits_of(harms))
                    updated += count_bits(bits_of(arrived | old_v))
                    logged = _listed(bits_of(fires), first + at, set_bits, log, logged)
            heard, tallies = (sources, sent, repeats, last), (own_times, own_counts, step)
            if leaks is not None and len(table):
                event = _send_few(table, heard, event, (log, before, logged), tallies, ring)
            else:
                while event < last and entry(sent, event) == step:
                    source, spikes = entry(sources, event), entry(repeats, event)
                    _send(synapses, source, spikes, state, now + width, leaks)
                    _tally(tallies, source, spikes)
                    event += 1
                for k in range(before, logged):
                    _send(synapses, entry(log, k), 1, state, now + width, leaks)
                    _tally(tallies, entry(log, k), 1)
            row += 1
            ends[row] = logged
        overflows[sample] += lost
        active[sample] += updated
        if row < (sample + 1) * steps:
            place[0], place[1], place[2] = row, event, charged
            return False
    return True
