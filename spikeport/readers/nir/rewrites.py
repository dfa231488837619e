"""The graph that a framework ran, where its file draws another."""

from dataclasses import replace

import networkx as nx
import numpy as np

from snn_models.spike_trains.frameworks import named_by_spyx
from spikeport.readers.nir.graph import FlatGraph

_FIRING = {"LI": "LIF", "CubaLI": "CubaLIF", "I": "IF"}


def as_run(graph: FlatGraph, framework: str) -> FlatGraph:
    nodes = {name: dict(node) for name, node in graph.nodes.items()}
    graph = replace(graph, nodes=nodes, edges=graph.edges.copy())
    inner = set(nodes) - set(graph.named("Input", "Output"))
    if framework == "spyx" and all(map(named_by_spyx, inner)):
        _bypass_recurrent_weights(graph)
        _keep_channels_last(graph)
        _pad_pools_as_jax(graph)
    _join_thresholds(graph)
    return graph


def _join_thresholds(graph: FlatGraph) -> None:
    """An integrator that only a `Threshold` hears is one spiking level, which is never reset."""
    for name in graph.named("Threshold"):
        node, senders = graph.nodes[name], list(graph.edges.predecessors(name))
        node["resets"] = False
        alone = len(senders) == 1 and graph.edges.out_degree(senders[0]) == 1
        if alone and (kind := _FIRING.get(graph.kind(senders[0]))):
            firing = {"type": kind, "v_threshold": node.get("threshold"), "resets": False}
            graph.nodes[senders[0]] |= firing
            graph.nodes[name] = {"type": "Identity"}


def _bypass_recurrent_weights(graph: FlatGraph) -> None:
    """Spyx's file sends a layer's input through its recurrent weights, and Spyx does not."""
    for name in graph.named("Linear"):
        layer, _, part = name.rpartition(".")
        entry, neurons = f"{layer}.input", f"{layer}.lif"
        if part == "w_rec" and graph.edges.has_edge(entry, name) and neurons in graph.nodes:
            graph.edges.remove_edge(entry, name)
            graph.edges.add_edge(entry, neurons)


def _keep_channels_last(graph: FlatGraph) -> None:
    """The file turns Spyx's images to channels first, but not the dense weights that read them.

    Data that meets no convolution or pool is flattened as it is given.
    """
    spatial = set(graph.named("Conv2d", "SumPool2d"))
    for name in graph.named("Flatten"):
        graph.nodes[name]["channels_last"] = bool(spatial & nx.ancestors(graph.edges, name))


def _pad_pools_as_jax(graph: FlatGraph) -> None:
    """For "SAME", Spyx writes the padding of both sides together."""
    for name in graph.named("SumPool2d"):
        if np.any(graph.nodes[name].get("padding")):
            graph.nodes[name]["padding"] = "same"
