"""The `Geometry` of each neuron node, which is lost once its linear nodes are merged."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from snn_models.spike_trains.geometry import Geometry
from spikeport.readers.nir.graph import FlatGraph
from spikeport.readers.nir.linear import numbers, whole

_POOLS, _WEIGHTS = ("SumPool2d", "AvgPool2d"), ("Conv2d", "Linear", "Affine")


def geometry(
    graph: FlatGraph, before: str, name: str, shapes: Mapping[str, tuple[int, ...]]
) -> Geometry | None:
    """`None` unless only pools and then one layer of weights lead from `before` to `name`."""
    path: list[Any] = []
    while len(senders := list(graph.edges.predecessors(name))) == 1 and senders != [before]:
        node = graph.nodes[name := senders[0]]
        if node["type"] in (*_POOLS, *_WEIGHTS):
            path.insert(0, node)
        elif not _passes_on(node):
            return None
    return along(path, shapes[before]) if senders == [before] else None


def along(path: list[Any], shape: tuple[int, ...]) -> Geometry | None:
    """Of these nodes, the first of which takes that shape."""
    if not path or path[-1]["type"] not in _WEIGHTS:
        return None
    *pools, last = path
    if not all(map(_tiles, pools)):
        return None
    pool = np.prod([(1, 1), *(whole(node, "kernel_size", 2) for node in pools)], axis=0)
    source: Any = (math.prod(shape[:-2]), *shape[-2:]) if len(shape) > 2 else None
    dense = Geometry(source or (math.prod(shape), 1, 1), tuple(pool.tolist()), (1, 1))
    if source is None and (pools or last["type"] == "Conv2d"):
        return None
    if last["type"] == "Conv2d":
        return _convolution(last, dense)
    return dense._replace(kernel=dense.pooled)


def _passes_on(node: Any) -> bool:
    if node["type"] == "Scale":
        return not np.ptp(numbers(node, "scale"))
    return node["type"] in ("Flatten", "Identity")


def _tiles(node: Any) -> bool:
    """Whether it is a pool whose windows lie side by side."""
    if node["type"] not in _POOLS or isinstance(node["padding"], str | bytes):
        return False
    apart = whole(node, "kernel_size", 2) == whole(node, "stride", 2)
    return apart and not np.any(node["padding"])


def _convolution(node: Any, found: Geometry) -> Geometry | None:
    kernel, padding = np.shape(node["weight"])[2:], node["padding"]
    if isinstance(padding, str | bytes):
        same = padding in ("same", b"same")
        if same and whole(node, "stride", 2) != [1, 1]:
            return None
        padding = (np.array(kernel) - 1) / 2 * same
    if whole(node, "dilation", 2) != [1, 1] or np.any(np.mod(padding, 1)):
        return None
    sizes: Any = (kernel, whole(node, "stride", 2), whole({"padding": padding}, "padding", 2, 0))
    return Geometry(found.source, found.pool, *map(tuple, sizes))
