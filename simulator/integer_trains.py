"""The integer engine's path for spike trains under Loihi's kind of rule, in 32-bit lanes.

Neurons are taken in *blocks* of one vector each. A spike adds a vector of weights to each block
that it reaches. Where no neuron changes without input, a step visits only the blocks so reached.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from simulator.lanes import at_least, at_most, bits_of, count_bits, load, store
from simulator.program import Program, Spikes
from simulator.trains import Trains
from simulator.vectors import WIDTH, entry
from snn_base.compiled import aligned, compiled, inner
from snn_base.values import Ints

# A decay is a whole number of 2^-15, so that its product with 15 bits of a value fits a lane.
_DECAY_BITS = 15
_FRACTION = 2**_DECAY_BITS - 1
_LARGEST = 2**29  # three values below this still add up within a lane
_MOST_SYNAPSES = 20_000_000  # all are listed for a moment, which a large convolution cannot be
_FIRST_LOG = 1 << 20  # spikes; the part that stays empty takes no memory
# [byte, k] the place of that byte's k-th set bit
_SET_BITS = np.argsort(~np.arange(256)[:, None] >> np.arange(WIDTH) & 1, kind="stable")


class _Synapses(NamedTuple):
    """A *slot* is the steps of delay × the slots of one step + a block."""

    starts: Ints  # [source] of its vectors
    vectors: Ints  # for each its slot, and then the number of its weights
    weights: Ints  # equal vectors are stored once, so a shared kernel stays in the cache


class TrainLoop:
    """A program that `suits` this loop, laid out for it."""

    def __init__(self, program: Program) -> None:
        rule, found = program.profile.stepped, program.settings
        assert rule is not None
        self.program, self.blocks = program, -(-len(found.thresholds) // WIDTH)
        # Both sizes are powers of two, so that a mask wraps a slot around the ring.
        self.width = 1 << (self.blocks - 1).bit_length()
        sources, targets, weights, delays = program.synapses()
        neuron, targets = program.neuron, targets - program.n_inputs
        late = np.where(sources < program.n_inputs, neuron.input_transit, neuron.transit) + delays
        late = np.minimum(late, program.latency).astype(np.int64)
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
        kinds = (rule.current.overflow, rule.potential.overflow, rule.membrane, rule.decay_order)
        return bool(
            kinds == ("wrap", "saturate", "sum", "before-input")
            and rule.current_decay.rounding == rule.potential_decay.rounding == "away-from-zero"
            and (rule.input_sum is None or rule.input_sum.overflow == "wrap")
            and not (rule.signs_apart or rule.saturates_each_sum or (decays % 1).any())
            and not np.any([found.input_loss, found.refractory, found.subtracts])
            and max(rule.current.largest, rule.potential.largest, abs(found.bias).max()) < _LARGEST
            and min(program.neuron.transit, program.neuron.input_transit) >= 0
            and program.fan_out.sum() <= _MOST_SYNAPSES
        )

    def _padded(self, values: Any = ()) -> Ints:
        """The lanes after the last neuron stay at 0, which is not above their threshold of 0."""
        return _lanes(values, self.blocks * WIDTH)

    def holds(self, inputs: Trains) -> bool:
        """Whether a step's input fits a lane, even if all synapses of a neuron bring spikes."""
        return bool(self.heaviest * inputs.counts.max(initial=1) < _LARGEST)

    def run(self, inputs: Trains, spikes: Spikes) -> Trains:
        steps, spare = int(self.program.latency), (self.blocks + 1) * WIDTH
        spikes.chip_times[:], spikes.counts[:] = np.inf, 0
        spikes.overflows[:] = spikes.active_updates[:] = 0
        ring = (_lanes((), self.slots * WIDTH), np.zeros(self.slots + WIDTH, np.int8))
        state = (*ring, self._padded(), self._padded(), np.empty(self.blocks + 2 * WIDTH, np.int32))
        layout = (steps, self.width, self.program.n_inputs, _SET_BITS.astype(np.int8).ravel())
        events = (inputs.starts, inputs.neurons, inputs.steps, inputs.counts)
        rule, results = (self.thresholds, self.limits), tuple(vars(spikes).values())
        log, ends = np.empty(_FIRST_LOG + spare, np.int32), np.zeros(len(inputs) * steps + 1, int)
        task: Any = (events, layout, self.synapses, rule, self.leaks, state, results, ends)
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
    vectors = np.column_stack([keys % slots, number]).astype(np.uint32).ravel()
    starts = np.searchsorted(keys // slots, np.arange(program.n_total + 1)).astype(np.uint32)
    return _Synapses(starts, vectors, _lanes(distinct.view(np.int32), len(distinct) * WIDTH))


def _merged(inputs: Trains, log: Ints, ends: Ints, steps: int) -> tuple[Ints, ...]:
    """The arrays of `Trains`. `ends` divide the log by sample and step."""
    merged = (
        np.empty(len(log) + len(inputs.steps), np.int64),
        np.ones(len(log) + len(inputs.steps), np.int64),
    )
    rows = inputs.samples * steps + inputs.steps
    places, own = ends[rows] + np.arange(len(rows)), np.ones(len(merged[0]), bool)
    own[places] = False
    neurons, counts = merged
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
    return count + count_bits(bits)  # type: ignore[no-any-return]


@inner
def _update(arrived: Any, at: int, u: Ints, v: Ints, rule: Any, leaks: Any) -> Any:
    """One step of the block from neuron `at`. Returns bits for the neurons that fire, overflow,
    have input, had a potential, and have one now."""
    thresholds, (sum_spare, current_spare, least, largest) = rule
    summed, old_v = arrived << sum_spare >> sum_spare, load(v, at)
    raw_u, kept_v = summed, old_v
    if leaks is not None:
        raw_u = summed + _decayed(load(u, at), load(leaks[0], at))
        kept_v = _decayed(old_v, load(leaks[1], at)) + load(leaks[2], at)
    new_u = raw_u << current_spare >> current_spare
    if leaks is not None:
        store(u, at, new_u)
    raw_v, threshold = kept_v + new_u, load(thresholds, at)
    held_v = at_most(at_least(raw_v, least), largest)
    stays = held_v <= threshold
    new_v = held_v & stays
    store(v, at, new_v)
    harmed = (arrived ^ summed) | (raw_u ^ new_u) | ((raw_v ^ held_v) & stays)
    return (
        bits_of(held_v > threshold),
        bits_of(harmed),
        bits_of(arrived),
        bits_of(old_v),
        bits_of(new_v),
    )


@inner
def _send(synapses: Any, source: int, spikes: int, state: Any, now: int, leaks: Any) -> None:
    (starts, vectors, weights), ring, reached = synapses, state[0], state[1]
    wrap = len(ring) // WIDTH - 1
    for k in range(np.int64(entry(starts, source)), np.int64(entry(starts, source + 1))):
        slot = (now + entry(vectors, 2 * k)) & wrap
        added = load(weights, entry(vectors, 2 * k + 1) * WIDTH) * spikes
        store(ring, slot * WIDTH, load(ring, slot * WIDTH) + added)
        if leaks is None:
            reached[np.uint64(slot)] = 1


@inner
def _tally(times: Any, counts: Ints, neuron: int, spikes: int, step: int) -> None:
    place = np.uint64(neuron)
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
    results: Any,
    ends: Ints,
    place: Ints,
    log: Ints,
) -> bool:
    """Returns whether it is done. If the log is full, `place` says where to go on."""
    (starts, sources, sent, repeats), (steps, width, first, set_bits) = events, layout
    (ring, reached, u, v, visits), (times, counts, overflows, active) = state, results
    blocks, wrap = len(v) // WIDTH, len(ring) // WIDTH - 1
    row, event, charged = place[0], place[1], place[2]  # `charged` counts potentials not at 0
    for sample in range(row // steps, len(starts) - 1):
        if row == sample * steps:
            ring[:], reached[:], u[:], v[:], charged = 0, 0, 0, 0, 0
        own_times, own_counts, last = times[sample], counts[sample], starts[sample + 1]
        logged, lost, updated = ends[row], 0, 0
        for step in range(row - sample * steps, steps):
            if logged + len(v) + WIDTH > len(log):
                break
            now, visited, before = step * width & wrap, blocks, logged
            if leaks is None:
                visited = 0
                for block in range(0, blocks, WIDTH):
                    bits = bits_of(load(reached, now + block))
                    bits &= (1 << min(blocks - block, WIDTH)) - 1
                    visited = _listed(bits, block, set_bits, visits, visited)
            updated += charged
            for k in range(visited):
                block = k
                if leaks is None:
                    block = entry(visits, k)
                    reached[np.uint64(now + block)] = 0
                arrived, at = load(ring, (now + block) * WIDTH), block * WIDTH
                store(ring, (now + block) * WIDTH, 0)
                fired, harmed, heard, old, new = _update(arrived, at, u, v, rule, leaks)
                lost += count_bits(harmed)
                updated += count_bits(heard & ~old)
                charged += count_bits(new) - count_bits(old)
                logged = _listed(fired, first + at, set_bits, log, logged)
            while event < last and entry(sent, event) == step:
                source, spikes = entry(sources, event), entry(repeats, event)
                _send(synapses, source, spikes, state, now + width, leaks)
                _tally(own_times, own_counts, source, spikes, step)
                event += 1
            for k in range(before, logged):
                _send(synapses, entry(log, k), 1, state, now + width, leaks)
                _tally(own_times, own_counts, entry(log, k), 1, step)
            row += 1
            ends[row] = logged
        overflows[sample] += lost
        active[sample] += updated
        if row < (sample + 1) * steps:
            place[0], place[1], place[2] = row, event, charged
            return False
    return True
