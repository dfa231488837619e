"""Check a placement against the cores' limits, by counting that shares nothing with the packing.

It holds for any assignment of neurons to cores. Synapses are listed for one core at a time, so a
large convolution is never expanded whole.
"""

import numpy as np

from hardware_profiles.schema import Cores
from mapper.placement.needs import RESOURCES, Needs, filling_order, needs_of
from simulator import Program
from snn_base.values import Ints

_NAMES = RESOURCES | {"populations": "separate populations"}


def excesses(program: Program, cores: Cores) -> list[str]:
    """In words, the limits that a placed program breaks on such cores."""
    limits = {key: getattr(cores, key) for key in RESOURCES} | {"populations": 1}
    used = occupancy(program, cores)
    found = [(used[key].max(), name, limits[key]) for key, name in _NAMES.items()]
    if cores.chips:
        found.append((program.n_cores, "places in the system", cores.chips * cores.per_chip))
    return [
        f"{most:,} {name} of {limit:,}" for most, name, limit in found if limit and most > limit
    ]


def occupancy(program: Program, cores: Cores) -> dict[str, Ints]:
    """[core] the use of each resource, and how many populations it has that must lie apart."""
    needs, homes = needs_of(program, cores), program.cores[program.spiking]
    order = filling_order(program, needs) - program.n_inputs
    order = order[np.argsort(homes[order], kind="stable")]
    used = {key: np.zeros(homes.max() + 1, np.int64) for key in _NAMES}
    sent = np.zeros(program.n_total, np.int64)
    for members in np.split(order, _run_starts(homes[order])[1:]):
        count = _by_format if needs.formats.distinct else _by_source
        senders, memory_bits, formats = count(needs, members, program.n_inputs)
        np.add.at(sent, senders, 1)
        own = _of_neurons(needs, members) | {"input_axons": len(senders), "formats": formats}
        own["memory_bits"] += memory_bits
        for key, value in own.items():
            used[key][homes[members[0]]] = value
    # Only now is every axon known, since a neuron's targets may lie on any core.
    np.add.at(used["output_axons"], homes, sent[program.spiking])
    return used


def _of_neurons(needs: Needs, members: Ints) -> dict[str, int]:
    """What a core's neurons take, apart from their axons."""
    circuits, sharing = needs.circuits[members].sum(), members[needs.kernel_bits[members] > 0]
    one_per_kernel = sharing[np.unique(needs.kernel[sharing], return_index=True)[1]]
    return {
        "neurons": circuits,
        "thresholds": len(np.unique(needs.threshold[members])),
        "memory_bits": needs.memory_bits[members].sum() + needs.kernel_bits[one_per_kernel].sum(),
        "delay_slots": circuits * needs.delay_buffer[members].max(),
        "settings": len(np.unique(needs.setting[members])),
        "populations": len(np.unique(needs.population[members])),
    }


def _by_source(needs: Needs, members: Ints, n_inputs: int) -> tuple[Ints, int, int]:
    """Without formats, a core has one axon for each source, and its memory is the neurons' own."""
    entries, _ = _entries(needs, np.unique(needs.lists[members]))
    inhibited = n_inputs + members[needs.inhibited[members] > 0]
    return np.union1d(needs.list_sources[entries], inhibited), 0, 0


def _by_format(needs: Needs, members: Ints, n_inputs: int) -> tuple[Ints, int, int]:
    """The source of each of a core's axons, their memory in bits, and how many formats they use."""
    found, circuits = needs.formats, needs.circuits[members]
    places, shift = np.cumsum(circuits) - circuits, int(circuits.sum()).bit_length()
    entries, lengths = _entries(needs, needs.lists[members].ravel())
    codes = found.codes[np.repeat(found.offsets[members].ravel(), lengths) + found.taps[entries]]
    # Each neuron's self-inhibition follows, as one more synapse.
    codes = np.append(codes, found.own[members])
    sources = np.append(needs.list_sources[entries], n_inputs + members)
    places = np.append(np.repeat(places, lengths.reshape(len(members), -1).sum(axis=1)), places)
    # Sorted by source, format and place, the synapses of an axon lie side by side.
    synapses = np.sort(((sources * found.distinct + codes) << shift | places)[codes >= 0])
    starts = _run_starts(synapses >> shift)
    counts = np.diff(starts, append=len(synapses))
    spans = synapses[starts + counts - 1] - synapses[starts] + 1
    senders, formats = np.divmod(synapses[starts] >> shift, found.distinct)
    rows = 2 * (np.bitwise_or.reduce(found.delayed[members]) >> formats & 1)
    dense = np.bincount(formats, found.block_bits[rows, spans])
    indexed = np.bincount(formats, found.block_bits[rows + 1, counts])
    return senders, int(np.minimum(dense, indexed).sum()), int(np.count_nonzero(indexed))


def _entries(needs: Needs, lists: Ints) -> tuple[Ints, Ints]:
    """Where the sources of these lists lie, one list after another, and the length of each."""
    starts = needs.list_starts[lists]
    lengths = needs.list_starts[lists + 1] - starts
    skipped = np.repeat(starts - np.cumsum(lengths) + lengths, lengths)
    return np.arange(len(skipped)) + skipped, lengths


def _run_starts(ordered: Ints) -> Ints:
    return np.flatnonzero(np.diff(ordered, prepend=-1))
