"""A clocked chip's synapses, laid out by source, and the delivery of spikes through them."""

from itertools import product
from typing import Any, NamedTuple

import numpy as np

from simulator.program import Program
from simulator.vectors import WIDTH, add_vector
from snn_base.compiled import aligned, inner
from snn_base.convolution import Convolution
from snn_base.values import Ints, Mask

# Smaller levels are updated together with their neighbours, which saves a loop for each.
_GROUP_NEURONS = 256
_FEWEST_PER_VECTOR = 1.6


class OutgoingSynapses(NamedTuple):
    """A *slot* is a delivery time × `width` + a target, counted from the present step."""

    starts: Ints  # [source] of its single synapses
    slots: Ints
    weights: Ints
    vector_starts: Ints  # [source] of its vectors, each of which reaches consecutive slots
    vectors: Ints  # [vector] the first slot, and the place of its weights
    vector_weights: Ints  # a row of a shared kernel is stored once
    groups: Ints  # the bounds of groups of spiking neurons, which are updated together
    reach: Ints  # [source] the first group that it reaches, and the one after the last
    ring_steps: int
    width: int  # the slots of one step: the neurons, filled up to whole vectors
    negative: int  # how many slots later the negative weights arrive, if they are kept apart


class _Vectors(NamedTuple):
    sources: Ints
    slots: Ints
    places: Ints
    weights: Ints


def wiring_of(program: Program, signs_apart: bool = False) -> OutgoingSynapses:
    first, n_total = program.n_inputs, program.n_total
    width, groups = -(-(n_total - first) // WIDTH) * WIDTH, _groups(program)
    negative, width = width * signs_apart, width * (1 + signs_apart)
    latencies = program.transits + 1
    sources, targets, weights, delays = program.synapses(kernels=False)
    # Whatever takes longer than the run never arrives.
    steps = np.minimum(delays + latencies[sources], program.latency).astype(np.int64)
    slots = steps * width + targets - first + negative * (weights < 0)
    order = np.lexsort((slots, sources))
    is_single, listed = _packed(sources[order], slots[order], weights[order].astype(np.int64))
    shared, single = _kernel_rows(program, len(listed.weights), negative), order[is_single]
    reached = shared.slots % negative if negative else shared.slots
    reach = _reach(groups, n_total, (sources, targets - first), (shared.sources, reached))
    row_steps = latencies.astype(np.int32)[shared.sources]
    shared.slots[:] += row_steps * np.int64(width)
    joined = _Vectors(*map(np.concatenate, zip(listed, shared, strict=True)))
    order = np.argsort(joined.sources, kind="stable")
    vector_weights = aligned(len(joined.weights), _narrow(joined.weights).dtype)
    vector_weights[:] = joined.weights
    return OutgoingSynapses(
        _starts(sources[single], n_total),
        _narrow(slots[single]),
        _narrow(weights[single].astype(np.int64)),
        _starts(joined.sources, n_total),
        np.column_stack([_narrow(joined.slots)[order], _narrow(joined.places)[order]]),
        vector_weights,
        groups,
        reach,
        max(int(steps.max(initial=0)), int(row_steps.max(initial=0))) + 1,
        width,
        negative,
    )


def _starts(sources: Ints, n_total: int) -> Ints:
    return np.concatenate([[0], np.cumsum(np.bincount(sources, minlength=n_total))])


def _packed(sources: Ints, slots: Ints, weights: Ints) -> tuple[Mask, _Vectors]:
    """Of synapses in order: those that stay single, and vectors that hold the others."""
    opens = (np.diff(sources, prepend=-1) != 0) | (np.diff(slots // WIDTH, prepend=-1) != 0)
    # A source takes one way for all its synapses, since each loop costs a mispredicted branch.
    packed = (np.bincount(sources) >= _FEWEST_PER_VECTOR * np.bincount(sources, opens))[sources]
    opens &= packed
    places = np.arange(opens.sum()) * WIDTH
    stored = np.zeros(len(places) * WIDTH, np.int64)
    np.add.at(stored, ((np.cumsum(opens) - 1) * WIDTH + slots % WIDTH)[packed], weights[packed])
    return ~packed, _Vectors(
        sources[opens].astype(np.int32), slots[opens] // WIDTH * WIDTH, places, stored
    )


def _kernel_rows(program: Program, first_place: int, negative: int) -> _Vectors:
    """Their slots are only the targets."""
    signs = [(0, np.inf, 0), (-np.inf, 0, negative)] if negative else [(-np.inf, np.inf, 0)]
    found = [_Vectors(np.zeros(0, np.int32), *np.zeros((3, 0), np.int64))]
    for projection, neurons in zip(program.projections, program.level_slices[1:], strict=True):
        kernels = (part for part in projection.parts if isinstance(part, Convolution))
        for part, (low, high, offset) in product(kernels, signs):
            groups, taps, channels = part.weights.shape
            weights = part.weights.clip(low, high)
            stored = np.pad(weights, ((0, 0), (0, 0), (0, -channels % WIDTH))).astype(np.int64)
            used = stored.reshape(groups, taps, -1, WIDTH).any(axis=3)
            position, group, tap, piece = np.nonzero((part.sources >= 0)[..., None] & used)
            slots = neurons.start - program.n_inputs + (position * groups + group) * channels
            places = first_place + (group * taps + tap) * stored.shape[2] + piece * WIDTH
            sources = part.sources[position, group, tap]
            found.append(_Vectors(sources, offset + slots + piece * WIDTH, places, stored.ravel()))
            first_place += stored.size
    return _Vectors(*map(np.concatenate, zip(*found, strict=True)))


def _groups(program: Program) -> Ints:
    bounds, ends = [0], [level.stop - program.n_inputs for level in program.level_slices[1:]]
    for end in ends:
        if end - bounds[-1] >= _GROUP_NEURONS or end == ends[-1]:
            bounds.append(end)
    return np.array(bounds)


def _reach(groups: Ints, n_total: int, *edges: tuple[Ints, Ints]) -> Ints:
    first, stop = np.full(n_total, len(groups)), np.zeros(n_total, np.int64)
    for sources, targets in edges:
        after = np.searchsorted(groups, targets, side="right")
        np.minimum.at(first, sources, after - 1)
        np.maximum.at(stop, sources, after)
    return np.column_stack([first, stop])


def _narrow(values: Ints) -> Any:
    """Half the bytes for delivery to read, where they fit."""
    return values.astype(np.int32) if np.abs(values).max(initial=0) < 2**31 else values


@inner
def send(wiring: OutgoingSynapses, senders: Ints, ring: Ints, awaited: Ints, step: int) -> None:
    """`senders` has rows of (source, spikes), and `ring` starts at the present step and has one
    vector to spare at its end.

    `awaited` gets, for each group, the step from which nothing is on its way to it.
    """
    starts, slots, weights, vector_starts, vectors, vector_weights, _, reach, depth, _, _ = wiring
    for sender in range(len(senders)):
        # Unsigned indices spare Numba its test for negative ones.
        source, spikes = np.uint64(senders[sender, 0]), senders[sender, 1]
        following = source + np.uint64(1)
        for k in range(np.uint64(starts[source]), np.uint64(starts[following])):
            ring[np.uint64(slots[k])] += spikes * weights[k]
        first, stop = np.uint64(vector_starts[source]), np.uint64(vector_starts[following])
        if spikes > WIDTH:  # a product for each lane is then less work than a vector for each spike
            for k in range(first, stop):
                for lane in range(WIDTH):
                    ring[vectors[k, 0] + lane] += spikes * vector_weights[vectors[k, 1] + lane]
        else:
            for _ in range(spikes):
                for k in range(first, stop):
                    add_vector(ring, vectors[k, 0], vector_weights, vectors[k, 1])
        for group in range(reach[source, 0], reach[source, 1]):
            awaited[group] = step + depth
