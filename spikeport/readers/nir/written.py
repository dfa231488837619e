"""The graph's own layers of weights, for NeuroBench's metrics."""

import networkx as nx
import numpy as np

from snn_models.spike_trains.written import Written, WrittenLayer
from spikeport.readers.linear.written import written_layer
from spikeport.readers.nir.levels import NEURONS, Levels
from spikeport.readers.nir.linear import node_windows, numbers

_LAYERS = ("Linear", "Affine", "Conv1d", "Conv2d")
_PARAMETERS = {"weight", "bias", "scale", "delay"}.union(*map(dict.values, NEURONS.values()))


def written(levels: Levels, dt_s: float) -> Written:
    """Of `levels` that are finished."""
    graph = levels.graph
    weights = [numbers(graph.nodes[name], "weight") for name in graph.named(*_LAYERS)]
    stored = (node.get(key) for node in graph.nodes.values() for key in _PARAMETERS)
    return Written(
        layers=tuple(_layer(levels, name, dt_s) for name in graph.named(*_LAYERS)),
        footprint_bytes=sum(np.asarray(each).nbytes for each in stored if each is not None),
        weights=sum(weight.size for weight in weights),
        zero_weights=sum(int(np.sum(weight == 0)) for weight in weights),
    )


def _layer(levels: Levels, name: str, dt_s: float) -> WrittenLayer:
    node, heard = levels.graph.nodes[name], levels.input_of(name)
    weight = numbers(node, "weight")
    if node["type"] in ("Linear", "Affine"):
        weight, taps = weight.reshape(weight.shape[-2:]), heard.elements.reshape(-1, 1, 1)
    else:
        taps = node_windows(node, heard, list(weight.shape[2:]))
        taps = taps.reshape(len(taps), -1, taps.shape[-1])
    delays = np.rint(levels.delays / dt_s) + (levels.sources >= _first_neuron_fed(levels, name))
    neurons = np.where(levels.sources < 0, -1, levels.ours)
    return written_layer(heard, taps, weight, neurons, delays)


def _first_neuron_fed(levels: Levels, name: str) -> int:
    """The node hears this neuron and all later ones a step late, since they close a cycle."""
    edges = nx.subgraph_view(levels.graph.edges, filter_edge=lambda a, b: a not in levels.heard)
    fed = nx.descendants(edges, name) & set(levels.heard)
    firsts = (levels.sources[levels.values[other].listed.indices].min() for other in fed)
    return min(firsts, default=levels.n_total)
