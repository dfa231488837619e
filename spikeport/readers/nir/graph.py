"""A NIR graph as plain values, without nesting. Files of every NIR release have this form."""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import networkx as nx

from snn_base.values import NetworkError

Node = dict[str, Any]


@dataclass
class FlatGraph:
    """A node of a nested graph is named `outer.inner`; those graphs' ends are `Identity` nodes."""

    nodes: dict[str, Node] = field(default_factory=dict)
    edges: Any = field(default_factory=nx.DiGraph)
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, graph: Any) -> "FlatGraph":
        """From a `nir.NIRGraph`, or the dict that `stored_graph` gives."""
        flat = cls()
        flat._add(_plain(graph), "")
        return flat

    def kind(self, name: str) -> str:
        return self.nodes[name]["type"]

    def named(self, *kinds: str) -> list[str]:
        return sorted((name for name in self.nodes if self.kind(name) in kinds), key=as_numbered)

    def __str__(self) -> str:
        kinds = Counter(node["type"] for node in self.nodes.values() if node["type"] != "Identity")
        held = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common())
        return f"a NIR graph of {kinds.total()} nodes ({held})"

    def _add(self, graph: Node, prefix: str) -> dict[str, list[str]]:
        """Gives the names of the graph's Input nodes and of its Output nodes."""
        nodes = {str(name): _plain(node) for name, node in graph["nodes"].items()}
        ends: dict[str, list[str]] = {"Input": [], "Output": []}
        nested = {}
        for name, node in nodes.items():
            if node["type"] == "NIRGraph":
                nested[name] = self._add(node, f"{prefix}{name}.")
            elif prefix + name in self.nodes:
                raise NetworkError(f"two of its nodes are named {prefix + name!r}")
            else:
                ends.get(node["type"], []).append(prefix + name)
                inner_end = prefix and node["type"] in ends
                self.nodes[prefix + name] = {"type": "Identity"} if inner_end else node
                self.edges.add_node(prefix + name)

        def end(name: str, side: str) -> str:
            found = nested[name][side] if name in nested else [prefix + name]
            if len(found) != 1 or found[0] not in self.nodes:
                raise NetworkError(
                    f"an edge names {prefix + name!r}, which is neither a node nor a nested graph "
                    f"with one {side}"
                )
            return found[0]

        for source, target in self._mended(graph["edges"], set(nodes), prefix):
            self.edges.add_edge(end(source, "Output"), end(target, "Input"))
        return ends

    def _mended(self, stored: Any, names: set[str], prefix: str) -> list[list[str]]:
        """Early exporters could give a nested node one name, and its edges another."""
        edges = [[_text(name) for name in edge] for edge in stored]
        used = {name for edge in edges for name in edge}
        missing = {name for name in used - names if prefix + name not in self.nodes}
        if not prefix or len(missing) != 1 or len(names - used) != 1:
            return edges
        (wrong,), (right,) = missing, names - used
        self.warnings.append(
            f"Edges name {prefix + wrong!r}, which is no node. They were joined to "
            f"{prefix + right!r}, the only node there without an edge."
        )
        return [[right if name == wrong else name for name in edge] for edge in edges]


def as_numbered(name: str) -> tuple[list[Any], str]:
    """A key that sorts `out2` before `out10`. A file keeps no order of its nodes."""
    parts = re.split("([0-9]+)", name)
    return [float(part) if k % 2 else part for k, part in enumerate(parts)], name


def stored_graph(path: Path) -> Node | None:
    """NIR's own reader refuses files of its earlier releases. `None` if there is no graph."""
    import h5py

    def read(group: Any) -> Node:
        return {
            key: read(item) if isinstance(item, h5py.Group) else item[()]
            for key, item in group.items()
        }

    with h5py.File(path, "r") as file:
        return read(file["node"]) if "node/nodes" in file else None


def _plain(node: Any) -> Node:
    if isinstance(node, dict):
        return node | {"type": _text(node["type"])}
    found = vars(node) | {"type": type(node).__name__}
    return found | {"shape": node.input_type["input"]} if found["type"] == "Input" else found


def _text(name: Any) -> str:
    return name.decode() if isinstance(name, bytes) else str(name)
