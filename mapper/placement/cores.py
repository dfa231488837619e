"""Which core holds each neuron, and how full each core is."""

from typing import Any

import numpy as np

from hardware_profiles.schema import Cores
from mapper.errors import DoesNotFitError
from mapper.placement.limits import HIDDEN, level_names, refusal
from mapper.placement.needs import RESOURCES, Needs, filling_order, needs_of
from mapper.placement.synapse_formats import add_synapses, memory_and_formats, no_axons
from simulator import Program
from snn_base.compiled import compiled
from snn_base.values import Floats, Ints

_CIRCUITS, _SLOTS, _FORMATS = map(list(RESOURCES).index, ("neurons", "delay_slots", "formats"))
_SENT = list(RESOURCES).index("output_axons")
_NO_LIMIT = 2**62
_REMEDY = "Train narrower layers, or choose another chip."


def place(program: Program) -> Ints:
    """Fill cores one after another, from the last level back.

    A neuron takes an output axon for each core that it reaches, so its targets go first. In a
    cycle they cannot, so the cores are filled again until every neuron has the axons it needs.
    """
    cores = program.profile.cores
    if cores is None:
        return np.full(program.n_total, -1)
    names, needs = level_names(program.level_slices, program.relays), needs_of(program, cores)
    hidden = int(needs.circuits[~program.readouts[program.spiking]].sum())
    if cores.hidden_neurons and hidden > cores.hidden_neurons:
        name, demand = names[-1 - program.uses_readouts], f"{hidden} {HIDDEN}"
        raise refusal(program.profile, name, demand, cores.hidden_neurons, _REMEDY)
    limits, order, again = _limits(cores), filling_order(program, needs), True
    while again:
        placed, known = np.full(program.n_total, -1), needs.axons.sum()
        use, count = _fill(needs, order, placed, limits)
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


def core_use(program: Program) -> Ints:
    """[core, resource] of a program that is placed, and last each core's synapses."""
    assert program.profile.cores is not None
    return _use(program, needs_of(program, program.profile.cores), program.cores)


def fullness(program: Program, needs: Needs, placed: Ints) -> Floats:
    """[core] the largest share of any limit that it would use, if the neurons lay so."""
    assert program.profile.cores is not None
    return (_use(program, needs, placed)[:, :-1] / _limits(program.profile.cores)).max(axis=1)


def _use(program: Program, needs: Needs, placed: Ints) -> Ints:
    order = filling_order(program, needs)
    order = order[np.argsort(placed[order], kind="stable")]
    needs = needs._replace(axons=np.zeros_like(needs.axons))
    use = _fill(needs, order, placed.copy(), np.full(len(RESOURCES), _NO_LIMIT), True)[0]
    # Only now is every axon known, since a neuron's targets may come after it.
    sent = needs.axons[program.spiking] + needs.inhibited
    use[:, _SENT] = np.bincount(placed[program.spiking], sent)
    return use


def _fill(
    needs: Needs, order: Ints, placed: Ints, limits: Ints, given: bool = False
) -> tuple[Ints, int]:
    """Put the neurons on cores in this order, or if those are `given`, on the ones that they have.

    Returns the cores' use, and how many neurons fit (the last core then has the next).
    `needs.axons` grows to what the neurons turn out to need.
    """
    size, n_total = len(order), len(placed)
    # Each of these holds the last core that had the item: list, source, threshold, kernel, setting.
    last_cores = tuple(
        np.full(count, -1) for count in (len(needs.list_starts), n_total, size, size, size)
    )
    counters = (np.zeros(n_total, np.int64), np.empty(n_total + 1, np.int64))
    use = np.zeros((max(size, placed.max() + 1), len(RESOURCES) + 1), np.int64)
    work = (*last_cores, *counters, use)
    inputs = no_axons(needs.formats, n_total)
    core, done = _fill_cores(needs, order, placed, limits, given, work, inputs)
    np.maximum(needs.axons, counters[0], out=needs.axons)
    return use[: core + 1], done


@compiled
def _fill_cores(
    needs: Needs, order: Ints, placed: Ints, limits: Ints, given: bool, work: Any, inputs: Any
) -> tuple[int, int]:
    has_list, has_source, has_threshold, has_kernel, has_setting, axons, fresh, use = work
    size, first = len(order), len(placed) - len(order)
    core, done, buffer, stored = 0, 0, 0, 0
    while done < size:
        neuron = order[done]
        j = neuron - first
        if given and placed[neuron] != core:
            core, buffer = placed[neuron], 0
        if needs.formats.distinct:  # a list also has the taps that are zero in this channel
            reached, opened = add_synapses(needs, inputs, core, j, use[core, _CIRCUITS])
        else:
            reached = 0
            for part in range(needs.lists.shape[1]):
                row = needs.lists[j, part]
                if has_list[row] != core:
                    has_list[row] = core
                    for k in range(needs.list_starts[row], needs.list_starts[row + 1]):
                        source = needs.list_sources[k]
                        if has_source[source] != core:
                            has_source[source], fresh[reached], reached = core, source, reached + 1
            opened = reached
            if needs.inhibited[j] and has_source[neuron] != core:
                has_source[neuron], opened = core, reached + 1
        held, buffer = use[core], max(buffer, needs.delay_buffer[j])
        slots = (held[_CIRCUITS] + needs.circuits[j]) * buffer
        bits = needs.memory_bits[j] + needs.kernel_bits[j] * (has_kernel[needs.kernel[j]] != core)
        senders, new_formats = fresh, 0
        if needs.formats.distinct:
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
    return core, done


def _check_synapses(
    program: Program, cores: Cores, needs: Needs, neurons: slice, name: str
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
