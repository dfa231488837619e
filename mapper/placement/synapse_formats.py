"""Cores that store synapses by axon, in formats of one sign and one exponent, as Loihi 1 does."""

from typing import Any, NamedTuple

import numpy as np

from hardware_profiles.schema import Cores
from simulator import Program
from snn_base.compiled import inner
from snn_base.convolution import Convolution
from snn_base.projections import Part
from snn_base.values import Floats, Ints


def exponents(weights: Floats, bits: int, most: int) -> Ints:
    """Write whole weights as mantissas of `bits` bits times 2^e, with few different e.

    None is above `most`. A weight that cannot be written so keeps a longer mantissa.
    """
    sizes = np.abs(weights).astype(np.int64)
    dividing = np.frexp((sizes | 1 << most) & -(sizes | 1 << most))[1] - 1
    fitting = np.minimum(np.frexp(sizes)[1] - bits, dividing)
    found, left = np.zeros(sizes.shape, np.int64), sizes > 0
    while left.any():  # the weight with the fewest trailing zeros decides, and others join it
        exponent = dividing[left].min()
        joins = left & (fitting <= exponent)
        found[joins], left = exponent, left & ~joins
    return found


def delayed_synapses(part: Part) -> tuple[Ints, Ints]:
    """The synapses of a part that have a delay, and the neuron of its level that each ends on."""
    if getattr(part, "delays", None) is None:
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    delayed = np.flatnonzero(part.sparse.all_delays)
    return delayed, part.sparse.targets[delayed]


class Formats(NamedTuple):
    """Each synapse's format. A kernel's are listed once."""

    codes: Any  # from 0, and −1 for no synapse
    offsets: Ints  # [neuron, part] plus
    taps: Any  # [entry of a list of sources] is a synapse's place in `codes`
    own: Ints  # [neuron] the code of its self-inhibition
    delayed: Ints  # [neuron] a bit for each code in which it has a synapse with a delay
    # [dense or indexed, count] the memory for so many synapses of an axon. If any synapse has a
    # delay, two more rows give the same with delay bits.
    block_bits: Ints
    distinct: int  # 0 on a chip without formats


class Axons(NamedTuple):
    """The input axons of the core that is being filled."""

    slots: Any  # [any neuron] the last core that heard it, and its row in `held` there
    held: Any  # [row, format] the synapses, and the first and last neuron that they reach
    bits: Ints  # [format] its memory by each row of `block_bits`
    state: Ints  # the core, its rows, and a bit for each format that has delays there
    opened: Ints  # the sources of the last neuron's new axons


def formats(program: Program, cores: Cores) -> Formats:
    size, levels = program.n_total - program.n_inputs, program.projections
    rule, bits = program.profile.stepped, program.profile.weights.bits
    if not (cores.formats and rule and bits) or cores.shared_kernels:  # kernels are not by axon
        empty, table = np.zeros(0, np.int64), np.zeros((0, 0), np.int64)
        return Formats(empty.astype(np.int8), table, empty.astype(np.int32), empty, empty, table, 0)

    def coded(weights: Floats) -> Any:
        found = exponents(weights, bits, max(rule.weight_shifts) + rule.weight_exponent_max)
        return np.where(weights == 0, -1, 2 * found + (weights < 0)).astype(np.int8)

    offsets = np.zeros((size, max(len(level.parts) for level in levels)), np.int64)
    codes, taps = [coded(-program.inhibition[program.spiking])], []
    for level, neurons in zip(levels, program.level_slices[1:], strict=True):
        rows = offsets[neurons.start - program.n_inputs : neurons.stop - program.n_inputs]
        for index, part in enumerate(level.parts):
            rows[:, index] = sum(map(len, codes))
            if isinstance(part, Convolution):
                width = part.weights.shape[1]
                rows[:, index] += np.arange(part.size) % part.channels * width
                used = (part.sources >= 0) & part.weights.any(axis=2)
                taps.append(np.broadcast_to(np.arange(width, dtype=np.int32), used.shape)[used])
                codes.append(coded(part.weights.transpose(0, 2, 1).ravel()))
            else:
                taps.append(np.arange(len(part.weights), dtype=np.int32))
                codes.append(coded(part.weights))
    every = np.concatenate(codes)
    present = np.bincount(every + 1)[1:] > 0
    every = np.append(np.cumsum(present) - 1, -1).astype(np.int8)[every]
    own, delayed = every[:size].astype(np.int64), _delayed_formats(program, every, offsets)
    blocks = _block_bits(cores, (offsets.shape[1] + 1) * size + 1, bool(delayed.any()))
    distinct = max(int(present.sum()), 1)
    return Formats(every, offsets, np.concatenate(taps), own, delayed, blocks, distinct)


def _delayed_formats(program: Program, codes: Any, offsets: Ints) -> Ints:
    found = np.zeros(len(offsets), np.int64)
    for level, neurons in zip(program.projections, program.level_slices[1:], strict=True):
        first = neurons.start - program.n_inputs
        for index, part in enumerate(level.parts):
            synapses, targets = delayed_synapses(part)
            own = codes[offsets[first, index] + synapses].astype(np.int64)
            np.bitwise_or.at(found, first + targets[own >= 0], 1 << own[own >= 0])
    return found


def _block_bits(cores: Cores, longest: int, delays: bool) -> Ints:
    each = cores.synapse_bits + np.array([[0], [cores.index_bits]])
    if delays:
        each = np.vstack([each, each + cores.delay_bits])

    def padded(synapses: Any) -> Any:
        words = -(-(synapses * each + cores.header_bits) // cores.word_bits)
        return words * cores.word_bits * (synapses > 0)

    block = cores.block_synapses or longest
    full, rest = np.divmod(np.arange(longest), block)
    return full * padded(block) + padded(rest)


def no_axons(found: Formats, n_total: int) -> Axons:
    """Only the rows that a core uses are ever touched, so the rest take no memory."""
    count, rows = found.distinct, n_total * bool(found.distinct)
    return Axons(
        np.full((rows, 2), -1, np.int32),
        np.empty((rows, count, 3), np.int32),
        np.zeros((count, len(found.block_bits)), np.int64),
        np.full(3, -1),
        np.empty(rows * count, np.int64),
    )


@inner
def add_synapses(needs: Any, axons: Axons, core: int, j: int, place: int) -> tuple[int, int]:
    """Put spiking neuron j at that place of the core.

    Returns how many axons are new, without and with that of its self-inhibition.
    """
    found, count = needs.formats, 0
    if axons.state[0] != core:
        axons.state[0], axons.state[1], axons.state[2] = core, 0, 0
        axons.bits[:] = 0
    axons.state[2] |= found.delayed[j]
    for part in range(needs.lists.shape[1]):
        row, offset = needs.lists[j, part], found.offsets[j, part]
        for k in range(needs.list_starts[row], needs.list_starts[row + 1]):
            code, source = found.codes[offset + found.taps[k]], needs.list_sources[k]
            if code >= 0 and _add(axons, found.block_bits, source, code, core, place):
                axons.opened[count] = source
                count += 1
    own, neuron = found.own[j], len(axons.slots) - len(found.own) + j
    if own >= 0 and _add(axons, found.block_bits, neuron, own, core, place):
        return count, count + 1
    return count, count


@inner
def _add(axons: Axons, blocks: Ints, source: int, code: int, core: int, place: int) -> Any:
    """One synapse. Returns whether it needs a new axon."""
    slots, held = axons.slots, axons.held
    if slots[source, 0] != core:
        slots[source, 0], slots[source, 1] = core, axons.state[1]
        held[axons.state[1], :, 0] = 0
        axons.state[1] += 1
    axon = held[slots[source, 1], code]
    synapses = axon[0]
    if synapses == 0:
        axon[1], axon[2] = place, place - 1
    span, before = place - axon[1] + 1, axon[2] - axon[1] + 1
    axons.bits[code, 0] += blocks[0, span] - blocks[0, before]
    axons.bits[code, 1] += blocks[1, synapses + 1] - blocks[1, synapses]
    if len(blocks) > 2:
        axons.bits[code, 2] += blocks[2, span] - blocks[2, before]
        axons.bits[code, 3] += blocks[3, synapses + 1] - blocks[3, synapses]
    axon[0], axon[2] = synapses + 1, place
    return synapses == 0


@inner
def memory_and_formats(axons: Axons) -> tuple[int, int]:
    """A format holds each axon's synapses as a dense run, zeros included, or each with an index.

    Delay bits belong to the format, so one delay on a core gives them to all of its synapses there.
    """
    memory = used = 0
    for code in range(len(axons.bits)):
        row = 2 * (axons.state[2] >> code & 1)
        memory += min(axons.bits[code, row], axons.bits[code, row + 1])
        used += axons.bits[code, 1] > 0
    return memory, used
