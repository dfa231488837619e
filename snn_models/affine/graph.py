"""Networks from and to networkx graphs."""

from typing import Any

import networkx as nx
import numpy as np

from snn_base.values import NetworkError, real_array
from snn_models.affine.structure import Block, Structure
from snn_models.ends import Affine, SparseAffine


def from_graph(graph: Any, given: dict[str, Any]) -> Structure:
    """Sort the nodes into levels by their longest path from an input (Lemma 38)."""
    _check(graph)
    parts = {key: graph.graph.get(key) if value is None else value for key, value in given.items()}
    rank = {node: index for index, node in enumerate(graph)}
    roots, *levels = (sorted(nodes, key=rank.__getitem__) for nodes in _generations(graph))
    inputs = roots if parts["inputs"] is None else _checked_inputs(list(parts["inputs"]), roots)
    order = [*inputs, *(node for nodes in levels for node in nodes)]
    number = {node: index for index, node in enumerate(order)}
    outputs = parts["outputs"]
    if outputs is None:
        outputs = [node for node in graph if graph.in_degree(node) and not graph.out_degree(node)]
    if unknown := [node for node in outputs if node not in number]:
        raise NetworkError(f"Output {unknown[0]!r} is not a node of the graph.")
    encoder = parts["encoder"]
    if not isinstance(encoder, SparseAffine):
        encoder = _affine(encoder, "encoder", len(inputs))
    if encoder.n_out != len(inputs):
        raise NetworkError(
            f"encoder.weight has {encoder.n_out} rows, but the graph has {len(inputs)} input nodes."
        )
    return Structure(
        encoder,
        tuple(_block(graph, nodes, number) for nodes in levels),
        np.array([number[node] for node in outputs]),
        _affine(parts["decoder"], "decoder", len(outputs)),
        parts["clip"],
    )


def to_graph(network: Structure) -> Any:
    graph = nx.DiGraph(
        encoder=network.encoder,
        decoder=network.decoder,
        inputs=list(range(network.n_inputs)),
        outputs=network.outputs.tolist(),
        clip=network.clip,
    )
    for level, neurons in enumerate(network.level_slices):
        graph.add_nodes_from(range(neurons.start, neurons.stop), level=level)
    for block, neurons in network.spiking_levels:
        columns = (block.sources, block.targets + neurons.start, block.weights, block.all_delays)
        for source, target, weight, delay in zip(*(c.tolist() for c in columns), strict=True):
            graph.add_edge(source, target, weight=weight, delay=delay)
    return graph


def _check(graph: Any) -> None:
    if not isinstance(graph, nx.DiGraph) or graph.is_multigraph():
        raise NetworkError(f"The graph is a {type(graph).__name__}; give a networkx.DiGraph.")
    if not graph.number_of_edges():
        raise NetworkError("The graph has no edge; it needs at least one.")
    for source, target, data in graph.edges(data=True):
        edge = f"Edge {source!r} -> {target!r}"
        if "weight" not in data:
            raise NetworkError(f"{edge} has no 'weight' attribute; give it a positive one.")
        weight, delay = real_array([data["weight"], data.get("delay", 0.0)], edge)
        if not (0 < weight < np.inf and 0 <= delay < np.inf):
            raise NetworkError(
                f"{edge} has weight {weight:g} and delay {delay:g}; a weight must be positive, "
                "a delay at least 0, and both finite."
            )


def _generations(graph: Any) -> list[list[Any]]:
    try:
        return list(nx.topological_generations(graph))
    except nx.NetworkXUnfeasible:
        cycle = [edge[0] for edge in nx.find_cycle(graph)]
        path = " -> ".join(repr(node) for node in [*cycle, cycle[0]])
        raise NetworkError(f"The graph has a cycle, {path}; remove one of its edges.") from None


def _checked_inputs(inputs: list[Any], roots: list[Any]) -> list[Any]:
    listed = set(inputs)
    if orphans := [node for node in roots if node not in listed]:
        raise NetworkError(
            f"Node {orphans[0]!r} has no input, so it can never fire. "
            "List it in `inputs` or give it an incoming edge."
        )
    if len(inputs) != len(roots):
        raise NetworkError("`inputs` must list each node without incoming edges exactly once.")
    return inputs


def _affine(source: Any, name: str, size: int) -> Affine:
    return Affine.identity(size) if source is None else Affine.of(source, name)


def _block(graph: Any, nodes: list[Any], number: dict[Any, int]) -> Block:
    edges = [
        (target, number[source], data["weight"], data.get("delay", 0.0))
        for target, node in enumerate(nodes)
        for source, data in graph.pred[node].items()
    ]
    return Block.from_edges(len(nodes), *zip(*edges, strict=True))
