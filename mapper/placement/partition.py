"""Levels cut into blocks that hear few sources, by the hypergraph partitioner Mt-KaHyPar."""

from functools import cache
from typing import Any

import numpy as np

from mapper.placement.needs import Needs
from mapper.placement.slices import main_lists
from simulator import Program
from snn_base.progress import progress
from snn_base.values import Floats, Ints

_MOST_SYNAPSES = 3_000_000  # it takes some seconds for each million
_IMBALANCE = 0.001


def partitioned(
    program: Program, needs: Needs, places: Floats, parts: int, levels: int, seed: int
) -> Ints | None:
    """Each of `parts` cores takes a block of the first `levels`, and a slice of all others."""
    first, homes = program.n_inputs, (places * parts).astype(np.int64)
    if needs.synapses[: program.level_slices[levels].stop - first].sum() > _MOST_SYNAPSES:
        return None
    with progress("Partitioning the levels", levels) as advance:
        for level in program.level_slices[1 : levels + 1]:
            own = slice(level.start - first, level.stop - first)
            if (blocks := _blocks(needs, main_lists(needs, own), parts, seed)) is not None:
                # Blocks keep their rough place, so that they lie near the neurons that they hear.
                sizes = np.bincount(blocks, minlength=parts).clip(min=1)
                middles = np.bincount(blocks, places[own], parts) / sizes
                homes[own] = np.argsort(np.argsort(middles, kind="stable"))[blocks]
            advance(1)
    return np.append(np.full(first, -1), homes) if len(np.unique(homes)) == parts else None


def _blocks(needs: Needs, lists: Ints, parts: int, seed: int) -> Ints | None:
    """[neuron] its block. Each source is a hyperedge, so the cut counts the messages."""
    import mtkahypar
    from scipy.sparse import csr_array

    heard = csr_array(
        (np.ones(len(needs.list_sources), bool), needs.list_sources, needs.list_starts)
    )
    reached = heard[lists].tocsc()
    edges = np.split(reached.indices, reached.indptr[1:-1])
    edges = [edge.tolist() for edge in edges if 1 < len(edge) < len(lists)]
    if not edges or not 1 < parts < len(lists):
        return None
    context = _library().context_from_preset(mtkahypar.PresetType.DETERMINISTIC)
    context.set_partitioning_parameters(parts, _IMBALANCE, mtkahypar.Objective.KM1)
    context.logging = False
    mtkahypar.set_seed(seed % 2**31)
    graph = _library().create_hypergraph(context, len(lists), len(edges), edges)
    return np.array(graph.partition(context).get_partition())


@cache
def _library() -> Any:
    """It may be started only once."""
    import mtkahypar

    return mtkahypar.initialize(1, False)
