"""What each neuron asks of a core, whichever core that is."""

from typing import NamedTuple

import numpy as np

from hardware_profiles.schema import Cores
from mapper.placement.limits import circuits
from mapper.placement.synapse_formats import Formats, delayed_synapses, formats
from simulator import Program
from snn_base.convolution import Convolution
from snn_base.projections import Part
from snn_base.values import Ints

# What a core can run out of: the profile's key, and its name in messages.
RESOURCES = {
    "neurons": "neuron circuits",
    "input_axons": "input axons",
    "output_axons": "output axons",
    "thresholds": "distinct thresholds",
    "memory_bits": "bits of memory",
    "delay_slots": "delay slots",
    "settings": "distinct sets of decays and refractory time",
    "formats": "synapse formats",
}
_SMALLEST_DELAY_BUFFER = 8


class Needs(NamedTuple):
    """What each spiking neuron asks of its core. Those with the same sources share one list."""

    list_starts: Ints
    list_sources: Ints
    lists: Ints  # [neuron, part] its lists; list 0 is empty
    circuits: Ints
    synapses: Ints
    memory_bits: Ints
    kernel: Ints  # the first neuron with its kernel, which a core stores once; itself without one
    kernel_bits: Ints
    delay_buffer: Ints
    threshold: Ints  # numbered among the distinct ones
    setting: Ints  # its decays and refractory time, numbered likewise
    axons: Ints  # [any neuron] the output axons that it is known to need
    inhibited: Ints
    population: Ints  # neurons of different ones never share a core
    formats: Formats


def filling_order(program: Program, needs: Needs) -> Ints:
    """Later levels first, and like neurons together. They lie in this order within a core."""
    sizes = [level.size for level in program.projections]
    levels = np.repeat(np.arange(len(sizes)), sizes)
    keys = (needs.setting, needs.threshold, needs.population, -levels)
    return program.n_inputs + np.lexsort(keys)


def _settings(program: Program, cores: Cores) -> tuple[Ints, Ints]:
    """Each neuron's number among the distinct settings, and the offsets that its decays need."""
    if not program.populations:
        same = np.zeros(program.n_total - program.n_inputs, np.int64)
        return same, same
    found = program.settings
    rows = np.column_stack([found.current_decay, found.potential_decay, found.refractory])
    offsets = (rows[:, :2] == 1) @ np.array([1, 2]) * cores.shared_decay_offset
    return np.unique(rows, axis=0, return_inverse=True)[1].ravel(), offsets


def needs_of(program: Program, cores: Cores) -> Needs:
    sizes, size = [level.size for level in program.projections], program.n_total - program.n_inputs
    inhibited = 1 * (program.inhibition[program.spiking] > 0)
    lists = np.zeros((size, max(len(level.parts) for level in program.projections)), np.int64)
    lengths, sources = [np.zeros(2, np.int64)], []
    by_axon = formats(program, cores)
    by_neuron = not by_axon.distinct  # memory that is counted by axon depends on the neighbours
    memory = by_neuron * inhibited * (cores.synapse_bits + cores.index_bits) + cores.neuron_bits
    kernels, (kernel_bits, delays) = np.arange(size), np.zeros((2, size), np.int64)
    for projection, level in zip(program.projections, program.level_slices[1:], strict=True):
        neurons = slice(level.start - program.n_inputs, level.stop - program.n_inputs)
        for index, part in enumerate(projection.parts):
            starts, entries, rows = part.rows()
            lists[neurons, index] = sum(map(len, lengths)) - 1 + rows
            lengths.append(np.diff(starts))
            sources.append(entries.astype(np.int32))
            if by_neuron and cores.shared_kernels and isinstance(part, Convolution):
                kernels[neurons] = neurons.start + np.arange(part.size) % part.channels
                kernel_bits[neurons] += part.weights.shape[1] * cores.synapse_bits
            elif by_neuron:
                memory[neurons] += _memory_bits(part, starts, entries, rows, cores)
            if getattr(part, "delays", None) is not None:
                steps = (part.sparse.all_delays * program.neuron.step).astype(np.int64)
                np.maximum.at(delays[neurons], part.sparse.targets, steps)
    synapses = np.concatenate([program.level_fan_in(k) for k in range(len(sizes))]) + inhibited
    # A ring buffer of 2^k steps holds delays up to 2^k − 2.
    buffers = np.maximum(_SMALLEST_DELAY_BUFFER, 2 ** np.frexp(delays + 1)[1].astype(np.int64))
    thresholds = np.unique(program.thresholds[program.spiking], return_inverse=True)[1]
    wiring = (np.cumsum(np.concatenate(lengths)), np.concatenate(sources), lists)
    demands = (circuits(synapses, cores), synapses, memory, kernels, kernel_bits, buffers)
    (settings, offsets), axons = _settings(program, cores), np.zeros(program.n_total, np.int64)
    populations = 4 * np.repeat(np.arange(len(sizes)) * cores.one_population, sizes) + offsets
    return Needs(*wiring, *demands, thresholds, settings, axons, inhibited, populations, by_axon)


def _memory_bits(part: Part, starts: Ints, entries: Ints, rows: Ints, cores: Cores) -> Ints:
    """Synapses are stored as a dense run, zeros included, or each with an index."""
    used, runs = np.diff(starts) > 0, np.zeros(len(starts) - 1, np.int64)
    if used.any():
        last, first = (end.reduceat(entries, starts[:-1][used]) for end in (np.maximum, np.minimum))
        runs[used] = last - first + 1
    each = np.full(part.size, cores.synapse_bits)
    each[delayed_synapses(part)[1]] += cores.delay_bits
    return np.minimum(runs[rows] * each, part.fan_in * (each + cores.index_bits))
