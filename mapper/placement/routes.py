"""Which cores each neuron's spike reaches, and how many synapses it has there."""

from typing import Any

import numpy as np

from simulator import Program
from snn_base.compiled import compiled
from snn_base.convolution import Convolution
from snn_base.projections import Part
from snn_base.values import Ints


def synapses_by_core(program: Program) -> Any:
    """[neuron, core] as a sparse matrix, each of whose entries is a message for every spike.

    A zero in a kernel is no synapse, so a core where a neuron has only zeros gets no message.
    """
    from scipy.sparse import csr_array

    loops = np.flatnonzero(program.inhibition)
    found = [np.array([np.ones(len(loops)), loops, program.cores[loops]], np.int32)]
    for projection, neurons in zip(program.projections, program.level_slices[1:], strict=True):
        cores = program.cores[neurons]
        order = np.argsort(cores, kind="stable")
        for part in projection.parts:
            counts, heard = np.zeros((2, program.n_total), np.int32)
            given = (*_taps(part), order, cores[order], counts, heard)
            size = _list_routes(*given, np.empty((3, 0), np.int32))
            found.append(np.empty((3, size), np.int32))
            _list_routes(*given, found[-1])
    counts, sources, targets = np.hstack(found)
    return csr_array((counts, (sources, targets)), (program.n_total, program.n_cores))


def _taps(part: Part) -> tuple[Any, Any, Ints]:
    """Sources; whether each weight is a synapse; and [neuron] its start in both, and its length."""
    if isinstance(part, Convolution):
        neurons, (_, taps, channels) = np.arange(part.size), part.weights.shape
        sources, present = part.sources, part.weights.transpose(0, 2, 1) != 0
        spans = taps * np.array([neurons // channels, neurons % part.channels, neurons >= 0])
    else:
        starts, sources, _ = part.rows()
        present = np.ones(len(sources), bool)
        spans = np.array([starts[:-1], starts[:-1], np.diff(starts)], np.int64)
    return sources.astype(np.int32).ravel(), present.ravel(), spans


@compiled
def _list_routes(
    sources: Any,
    present: Any,
    spans: Ints,
    order: Ints,
    cores: Ints,
    counts: Any,
    heard: Any,
    found: Any,
) -> int:
    """Returns how many routes there are. `found` gets their synapses, source and core, if it has
    room. The neurons in `order` lie on `cores`, which rise."""
    routes = fresh = 0
    for k, neuron in enumerate(order):
        first, own, length = spans[0, neuron], spans[1, neuron], spans[2, neuron]
        patch, kernel = sources[first : first + length], present[own : own + length]
        for tap in range(length):
            if patch[tap] >= 0 and kernel[tap]:
                source = np.uint32(patch[tap])  # an unsigned index needs no check of its sign
                if counts[source] == 0:
                    heard[fresh], fresh = source, fresh + 1
                counts[source] += 1
        if k + 1 == len(order) or cores[k + 1] != cores[k]:
            for source in heard[:fresh]:
                if routes < found.shape[1]:
                    found[0, routes], found[1, routes] = counts[source], source
                    found[2, routes] = cores[k]
                counts[source], routes = 0, routes + 1
            fresh = 0
    return routes
