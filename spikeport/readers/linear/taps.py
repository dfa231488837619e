"""From expressions over *taps*, which are neurons or delayed copies of them, to a network's parts.

`ours` has the network's number of each tap's neuron.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from snn_base.convolution import Bundle, Convolution
from snn_base.projections import Part, Projection, Sparse
from snn_base.values import Floats, Ints, NetworkError
from snn_models.ends import Affine, decoder_of
from spikeport.readers.linear.expression import Expression


def renumbered(parts: list[Part], ours: Ints, delays: Floats) -> Projection:
    """A level's synapses. Kernels stay shared unless a tap is delayed."""
    if any(delays[part.sources[part.sources >= 0]].any() for part in parts):
        return _listed(Bundle(tuple(parts)).sparse, ours, delays)
    found = [
        replace(part, sources=np.where(part.sources < 0, -1, ours[part.sources]))
        if isinstance(part, Convolution)
        else _listed(part.sparse, ours, delays)
        for part in parts
    ]
    return found[0] if len(found) == 1 else Bundle(tuple(found))


def _listed(taps: Sparse, ours: Ints, delays: Floats) -> Sparse:
    """Paths that join the same two neurons become one synapse."""
    delays, count = delays[taps.sources], int(ours.max()) + 1
    if not delays.any():
        parts = (taps.weights, ours[taps.sources], taps.starts)
        return Sparse.from_scipy(sparse.csr_array(parts, (taps.size, count)))
    pairs = taps.targets * count + ours[taps.sources]
    firsts, synapse = joined(pairs, delays)
    weights = np.bincount(synapse, taps.weights, len(firsts))
    return Sparse.from_edges(taps.size, *np.divmod(pairs[firsts], count), weights, delays[firsts])


def joined(pairs: Ints, delays: Floats) -> tuple[Ints, Ints]:
    """The first of the paths that join each pair, and the number of each path's pair."""
    _, firsts, pair = np.unique(pairs, return_index=True, return_inverse=True)
    if not np.allclose(delays, delays[firsts][pair], 1e-6, 0):
        raise NetworkError(
            "one neuron reaches another by paths of different delays, or a bias does; give each "
            "pair of neurons one delay"
        )
    return firsts, pair


def ends(result: Expression, ours: Ints) -> tuple[Ints, Affine]:
    """The neurons that are read, in the order of their first use, and the map from them."""
    entries = result.listed.tocoo()
    read, firsts, columns = np.unique(ours[entries.col], return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    shape = (len(result.constant), len(read))
    weight = sparse.csr_array((entries.data, (entries.row, columns)), shape)
    return read[order], decoder_of(weight[:, order], result.constant)
