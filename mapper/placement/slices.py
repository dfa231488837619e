"""Placements in which each core takes a slice of every level in a group of neighbouring ones.

Levels fire in turn, so such cores share each level's burst of spikes. They also even out levels
that have many neurons against those that need much memory.
A slice of a convolution holds neighbouring positions, or whole channels if those do not mix. Mixing
levels shortens the steps, but the host must then send each input spike to more cores.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from mapper.placement.cores import fullness
from mapper.placement.needs import Needs
from simulator import Program
from snn_base.values import Floats, Ints

# The neurons that share some cores, in the order in which they are cut into equal slices.
Groups = list[Ints]
_MOST_ROUNDS = 6


def positions(program: Program, needs: Needs) -> Floats:
    """[spiking neuron] its place in its level, from 0 to 1. Near ones have much in common.

    Convolutions are numbered by position, which suits all but those whose channels stay apart.
    """
    found = []
    for level in program.level_slices[1:]:
        own = slice(level.start - program.n_inputs, level.stop - program.n_inputs)
        sharing = _families(needs, main_lists(needs, own), program.n_total)
        order = np.lexsort((sharing, needs.setting[own], needs.threshold[own]))
        found.append((np.argsort(order) + 0.5) / len(order))
    return np.concatenate(found)


def main_lists(needs: Needs, neurons: slice) -> Ints:
    """[neuron of a level] its list of sources in the part that has the most synapses."""
    lists = needs.lists[neurons]
    lengths = needs.list_starts[lists + 1] - needs.list_starts[lists]
    return lists[:, lengths.sum(axis=0).argmax()]


def _families(needs: Needs, lists: Ints, n_total: int) -> Ints:
    """[neuron] the same number for those that are linked through common sources."""
    starts = needs.list_starts[lists.min() : lists.max() + 2]
    sources, rows = needs.list_sources[starts[0] : starts[-1]], len(starts) - 1
    if np.bincount(sources, minlength=1).max() == rows:  # one source reaches all
        return np.zeros(len(lists), np.int64)
    from scipy.sparse import csgraph, csr_array

    starts = np.append(starts, np.full(n_total, starts[-1])) - starts[0]
    graph = csr_array((np.ones(len(sources)), sources + rows, starts), (rows + n_total,) * 2)
    return csgraph.connected_components(graph, directed=False)[1][lists - lists.min()]


def groupings(program: Program, needs: Needs, places: Floats) -> Iterator[Groups]:
    """Levels apart, then 2, 4, 8 and more together, counted from the last."""
    sizes = [level.size for level in program.projections]
    depths, before = np.repeat(np.arange(len(sizes))[::-1], sizes), 0
    for power in range((len(sizes) - 1).bit_length() + 1):
        keys = (depths >> power) * (needs.population.max() + 1) + needs.population
        order = np.lexsort((places, keys))
        groups = np.split(order + program.n_inputs, np.flatnonzero(np.diff(keys[order])) + 1)
        if len(groups) != before:
            yield groups
        before = len(groups)


def by_core(program: Program, placed: Ints, places: Floats) -> Groups:
    """Each core of a placement as a group, so that it can be split."""
    homes = placed[program.spiking]
    order = np.lexsort((places, homes)) + program.n_inputs
    return np.split(order, np.cumsum(np.bincount(homes))[:-1])


def sliced(program: Program, needs: Needs, groups: Groups, least: int, most: int) -> Ints | None:
    """A placement on `least` to `most` cores, if one is found. Overfull groups get more cores."""
    assert program.profile.cores is not None
    sizes = np.array([len(group) for group in groups])
    circuits = np.array([needs.circuits[group - program.n_inputs].sum() for group in groups])
    needed, excess = -(-circuits // program.profile.cores.neurons), np.inf
    for _ in range(_MOST_ROUNDS):
        if needed.sum() > most or (needed > sizes).any():
            return None
        counts, placed = _shared_out(least, needed, sizes), np.full(program.n_total, -1)
        firsts = np.append(0, np.cumsum(counts))
        for group, (first, stop) in zip(groups, pairwise(firsts), strict=True):
            placed[group] = first + np.arange(len(group)) * (stop - first) // len(group)
        full = np.maximum.reduceat(fullness(program, needs, placed), firsts[:-1])
        if full.max() <= 1:
            return placed
        excess, before = np.maximum(full - 1, 0).sum(), excess
        if excess == before:  # more cores do not help, as with too many thresholds
            return None
        needed = np.where(full > 1, np.ceil(counts * full), needed).astype(np.int64)
    return None


def _shared_out(total: int, needed: Ints, sizes: Ints) -> Ints:
    """[group] its cores. Each spare one goes to the group that has the most neurons on a core."""
    counts = needed.copy()
    for _ in range(total - needed.sum()):
        counts[np.argmax(sizes / counts)] += 1
    return counts
