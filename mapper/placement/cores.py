"""Which core holds each neuron, and how full each core is."""

from typing import Any, NamedTuple

import numpy as np

from hardware_profiles.schema import Cores
from mapper.errors import DoesNotFitError
from mapper.placement.limits import HIDDEN, circuits, level_names, refusal
from mapper.placement.synapse_formats import (
    Formats,
    add_synapses,
    formats,
    memory_and_formats,
    no_axons,
)
from simulator import Program
from snn_base.compiled import compiled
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
_CIRCUITS, _SLOTS, _FORMATS = map(list(RESOURCES).index, ("neurons", "delay_slots", "formats"))
_SMALLEST_DELAY_BUFFER = 8
_NO_LIMIT = 2**62
_REMEDY = "Train narrower layers, or choose another chip."


class _Needs(NamedTuple):
    """What each spiking neuron asks of its core. Those with the same sources share one list."""

    list_starts: Ints
    list_sources: Ints
    lists: Ints  # [neuron, part] its lists; list 0 is empty
    circuits: Ints
    synapses: Ints
    memory_bits: Ints
    kernel: Ints  # which shared kernel it uses, which a core stores once
    kernel_bits: Ints
    delay_buffer: Ints
    threshold: Ints  # numbered among the distinct ones
    setting: Ints  # its decays and refractory time, numbered likewise
    axons: Ints  # [any neuron] the output axons that it is known to need
    inhibited: Ints
    population: Ints  # neurons of different ones never share a core
    formats: Formats


class Layout(NamedTuple):
    use: Ints  # [core, resource], and last its synapses
    routes: tuple[Ints, Ints]  # the distinct (neuron, core that it reaches), in the cores' order


def place(program: Program) -> Ints:
    """Fill cores one after another, from the last level back.

    A neuron takes an output axon for each core that it reaches, so its targets go first. In a
    cycle they cannot, so the cores are filled again until every neuron has the axons it needs.
    """
    cores = program.profile.cores
    if cores is None:
        return np.full(program.n_total, -1)
    names, needs = level_names(program.level_slices, program.relays), _needs(program, cores)
    hidden = int(needs.circuits[~program.readouts[program.spiking]].sum())
    if cores.hidden_neurons and hidden > cores.hidden_neurons:
        name, demand = names[-1 - program.uses_readouts], f"{hidden} {HIDDEN}"
        raise refusal(program.profile, name, demand, cores.hidden_neurons, _REMEDY)
    limits, order, again = _limits(cores), _filling_order(program, needs), True
    while again:
        placed, known = np.full(program.n_total, -1), needs.axons.sum()
        use, _, count, _ = _fill(needs, order, placed, limits)
        again = program.recurrent and count == len(order) and bool(needs.axons.sum() > known)
    for level in range(len(program.projections), 0, -1):
        neurons, name = program.level_slices[level], names[level]
        _check_synapses(program, cores, needs, neurons, name)
        if count < len(order) and neurons.start <= order[count] < neurons.stop:
            index = int(np.argmax(use[-1, :-1] > limits))
            demand = f"{use[-1, index]} {list(RESOURCES.values())[index]} for one neuron"
            raise refusal(program.profile, name, demand, limits[index], _REMEDY)
        _check_system(program, cores, int(placed[neurons].max()) + 1, name)
    return placed


def _limits(cores: Cores) -> Ints:
    return np.array([getattr(cores, key) or _NO_LIMIT for key in RESOURCES])


def excesses(program: Program, cores: Cores) -> list[str]:
    """In words, the limits that a placed program breaks on such cores."""
    most = layout(program, cores).use.max(axis=0)
    found = zip(RESOURCES.values(), most, _limits(cores), strict=False)
    return [f"{used:,} {name} of {limit:,}" for name, used, limit in found if used > limit]


def layout(program: Program, cores: Cores | None = None) -> Layout:
    """Of a program that is placed, on its profile's cores or on others."""
    cores = cores or program.profile.cores
    assert cores is not None
    needs, limits = _needs(program, cores), np.full(len(RESOURCES), _NO_LIMIT)
    order = _filling_order(program, needs)
    order = order[np.argsort(program.cores[order], kind="stable")]
    # Counting the routes needs no formats, but finding the axons of a cycle does.
    quick = needs._replace(formats=needs.formats._replace(distinct=0))
    count = _fill(needs if program.recurrent else quick, order, program.cores.copy(), limits, 0)[3]
    use, routes, _, _ = _fill(needs, order, program.cores.copy(), limits, count)
    return Layout(use, (routes[0], routes[1]))


def _filling_order(program: Program, needs: _Needs) -> Ints:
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


def _needs(program: Program, cores: Cores) -> _Needs:
    sizes, size = [level.size for level in program.projections], program.n_total - program.n_inputs
    inhibited = 1 * (program.inhibition[program.spiking] > 0)
    lists = np.zeros((size, max(len(level.parts) for level in program.projections)), np.int64)
    lengths, sources = [np.zeros(2, np.int64)], []
    by_axon = formats(program, cores)
    by_neuron = not by_axon.distinct  # memory that is counted by axon depends on the neighbours
    memory = by_neuron * inhibited * (cores.synapse_bits + cores.index_bits) + cores.neuron_bits
    kernels, kernel_bits, delays = np.zeros((3, size), np.int64)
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
    return _Needs(*wiring, *demands, thresholds, settings, axons, inhibited, populations, by_axon)


def _memory_bits(part: Part, starts: Ints, entries: Ints, rows: Ints, cores: Cores) -> Ints:
    """Synapses are stored as a dense run, zeros included, or each with an index."""
    used, runs = np.diff(starts) > 0, np.zeros(len(starts) - 1, np.int64)
    if used.any():
        last, first = (end.reduceat(entries, starts[:-1][used]) for end in (np.maximum, np.minimum))
        runs[used] = last - first + 1
    indexed = cores.synapse_bits + cores.index_bits
    return np.minimum(runs[rows] * cores.synapse_bits, part.fan_in * indexed)


def _fill(
    needs: _Needs, order: Ints, placed: Ints, limits: Ints, routes: int | None = None
) -> tuple[Ints, Ints, int, int]:
    """Put the neurons on cores in this order, or with `routes` on the cores that they have.

    Returns the cores' use, as many routes as asked for, how many neurons fit (the last core then
    has the next), and how many routes there are. `needs.axons` grows to what the neurons turn out
    to need.
    """
    size, n_total = len(order), len(placed)
    # Each of these holds the last core that had the item: list, source, threshold, kernel, setting.
    last_cores = tuple(
        np.full(count, -1) for count in (len(needs.list_starts), n_total, size, size, size)
    )
    counters = (np.zeros(n_total, np.int64), np.empty(n_total + 1, np.int64))
    use = np.zeros((max(size, placed.max() + 1), len(RESOURCES) + 1), np.int64)
    found = np.empty((2, routes or 0), np.int32)
    work = (*last_cores, *counters, use, found)
    inputs = no_axons(needs.formats, n_total)
    core, done, count = _fill_cores(needs, order, placed, limits, routes is not None, work, inputs)
    np.maximum(needs.axons, counters[0], out=needs.axons)
    return use[: core + 1], found, done, count


@compiled
def _fill_cores(
    needs: _Needs, order: Ints, placed: Ints, limits: Ints, given: bool, work: Any, inputs: Any
) -> tuple[int, int, int]:
    has_list, has_source, has_threshold, has_kernel, has_setting, axons, fresh, use, found = work
    size, first = len(order), len(placed) - len(order)
    core, done, buffer, routes, stored = 0, 0, 0, 0, 0
    while done < size:
        neuron = order[done]
        j = neuron - first
        if given and placed[neuron] != core:
            core, buffer = placed[neuron], 0
        count = 0
        for part in range(needs.lists.shape[1]):
            row = needs.lists[j, part]
            if has_list[row] != core:
                has_list[row] = core
                for k in range(needs.list_starts[row], needs.list_starts[row + 1]):
                    source = needs.list_sources[k]
                    if has_source[source] != core:
                        has_source[source], fresh[count], count = core, source, count + 1
        reached = count
        if needs.inhibited[j] and has_source[neuron] != core:
            has_source[neuron], fresh[count], count = core, neuron, count + 1
        held, buffer = use[core], max(buffer, needs.delay_buffer[j])
        slots = (held[_CIRCUITS] + needs.circuits[j]) * buffer
        bits = needs.memory_bits[j] + needs.kernel_bits[j] * (has_kernel[needs.kernel[j]] != core)
        senders, opened, new_formats = fresh, count, 0
        if needs.formats.distinct:
            reached, opened = add_synapses(needs, inputs, core, j, held[_CIRCUITS])
            memory, used = memory_and_formats(inputs)
            bits += memory - stored * (held[_CIRCUITS] > 0)
            senders, stored, new_formats = inputs.opened, memory, used - held[_FORMATS]
        # The self-synapse is given an axon of its own, whichever core the neuron lands on.
        sent = max(axons[neuron], needs.axons[neuron]) + needs.inhibited[j]
        added = (
            needs.circuits[j],
            opened,
            sent,
            np.int64(has_threshold[needs.threshold[j]] != core),
            bits,
            slots - held[_SLOTS],
            np.int64(has_setting[needs.setting[j]] != core),
            new_formats,
        )
        full, alone = False, held[_CIRCUITS] == 0
        if not (given or alone):
            full = needs.population[j] != needs.population[order[done - 1] - first]
        for resource in range(len(added)):
            full |= held[resource] + added[resource] > limits[resource]
        if full and not alone:
            core, buffer = core + 1, 0
            continue
        for resource in range(len(added)):
            held[resource] += added[resource]
        if full:
            break
        held[len(added)] += needs.synapses[j]
        has_threshold[needs.threshold[j]], has_kernel[needs.kernel[j]] = core, core
        has_setting[needs.setting[j]], placed[neuron], done = core, core, done + 1
        for k in range(reached):
            axons[senders[k]] += 1
        for k in range(count):
            if routes < found.shape[1]:
                found[0, routes], found[1, routes] = fresh[k], core
            routes += 1
    return core, done, routes


def _check_synapses(
    program: Program, cores: Cores, needs: _Needs, neurons: slice, name: str
) -> None:
    first = program.n_inputs
    fan_in = int(needs.synapses[neurons.start - first : neurons.stop - first].max())
    for count, noun, limit in (
        (int(program.fan_out[neurons].max()), "targets", cores.fan_out),
        (fan_in, "inputs", cores.fan_in),
    ):
        if limit is not None and count > limit:
            demand = f"{count} {noun} per neuron, with its self-inhibition"
            raise refusal(program.profile, name, demand, limit, _REMEDY)


def _check_system(program: Program, cores: Cores, used: int, name: str) -> None:
    if cores.chips is not None and used > cores.chips * cores.per_chip:
        raise DoesNotFitError(
            f"{name} needs {used} cores, with the levels after it; {program.profile.name} "
            f"allows {cores.chips * cores.per_chip}. Train a smaller or shallower network, or "
            "choose another chip."
        )
