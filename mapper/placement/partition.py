"""An order for irregular levels, from the hypergraph partitioner Mt-KaHyPar."""

from functools import cache
from typing import Any

import numpy as np

from mapper.placement.needs import Needs
from mapper.placement.slices import main_lists
from simulator import Program
from snn_base.progress import progress
from snn_base.values import Floats, Ints

MOST_SYNAPSES = 3_000_000  # it takes some seconds for each million
_IMBALANCE = 0.001


def partitioned(program: Program, needs: Needs, places: Floats, parts: int, seed: int) -> Floats:
    """Other `places`, under which each of so many slices of a level hears few sources."""
    found = []
    with progress("Partitioning the levels", len(program.projections)) as advance:
        for level in program.level_slices[1:]:
            own = slice(level.start - program.n_inputs, level.stop - program.n_inputs)
            blocks = _blocks(needs, main_lists(needs, own), parts, seed)
            # Blocks keep their rough place, so that they lie near the blocks that they hear.
            middles = np.bincount(blocks, places[own]) / np.maximum(np.bincount(blocks), 1)
            order = np.lexsort((places[own], blocks, middles[blocks]))
            found.append((np.argsort(order) + 0.5) / len(order))
            advance(1)
    return np.concatenate(found)


def _blocks(needs: Needs, lists: Ints, parts: int, seed: int) -> Ints:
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
        return np.zeros(len(lists), np.int64)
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
