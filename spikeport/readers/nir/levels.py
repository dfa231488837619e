"""Each neuron node becomes a level, which takes in all the linear nodes before it."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import networkx as nx
import numpy as np
from scipy import sparse

from snn_base.capacity import check_counts, check_memory
from snn_base.values import Floats, Ints, NetworkError, real_array
from snn_models.spike_trains.convention import FRAMEWORKS
from snn_models.spike_trains.neurons import NeuronNode
from spikeport.readers.linear.expression import Expression, stacked
from spikeport.readers.linear.taps import ends, joined, renumbered
from spikeport.readers.nir.geometry import geometry
from spikeport.readers.nir.graph import FlatGraph, Node
from spikeport.readers.nir.linear import LINEAR, numbers, per_element
from spikeport.readers.onnx.builder import synapses_of

_LEAKY = {"r": "r", "v_leak": "v_leak", "tau_mem_s": "tau"}
_WITH_CURRENT = _LEAKY | {"tau_mem_s": "tau_mem", "tau_syn_s": "tau_syn", "w_in": "w_in"}
_FIRING = {"threshold": "v_threshold", "v_reset": "v_reset"}
NEURONS = {
    "LIF": _LEAKY | _FIRING,
    "CubaLIF": _WITH_CURRENT | _FIRING,
    "IF": {"r": "r"} | _FIRING,
    "LI": _LEAKY,
    "CubaLI": _WITH_CURRENT,
    "I": {"r": "r"},
    "Threshold": {"threshold": "threshold"},
}
READ = (*NEURONS, *LINEAR, "Delay")
_IN_EARLY_RELEASES = {"w_in": 1.0, "v_reset": 0.0}
_NO_LEAK_S = 1e30
_BIAS = -1  # the source of a tap that is 1 from its delay on
_NEURON_BYTES = 300  # while its level is built


class Levels:
    """Expressions are over *taps*: a tap is a neuron in the file's order, or a delayed copy of one.

    Our own order of a level's neurons is known only once its input is, which in a cycle is late.
    """

    def __init__(self, graph: FlatGraph) -> None:
        self.graph, self.warnings = graph, list(graph.warnings)
        self.sources, self.delays = np.zeros(0, np.int64), np.zeros(0)  # of each tap
        self.n_total = 0
        self.values: dict[str, Expression] = {}  # what each node gives
        self.heard: dict[str, Expression] = {}  # what each level takes
        order = self._order()
        self.input_shape = self._inputs()
        self._spread(name for name in order if graph.kind(name) != "Input")
        self.forward_bias = {name: heard.constant for name, heard in self.heard.items()}
        if not nx.is_directed_acyclic_graph(graph.edges):
            self._close_cycles()

    @contextmanager
    def _naming(self, name: str) -> Iterator[None]:
        try:
            yield
        except (ValueError, TypeError) as error:
            raise NetworkError(f"in the {self.graph.kind(name)} node {name!r}, {error}") from None

    def _inputs(self) -> tuple[int, ...]:
        """The shape of a step of data, in which several inputs lie flat and side by side."""
        for name in self.graph.named("Input"):
            with self._naming(name):
                shape = tuple(int(n) for n in numbers(self.graph.nodes[name], "shape").ravel())
                self.values[name] = self._new_neurons(shape)
        for kind in ("Input", "Output"):
            if len(names := self.graph.named(kind)) > 1:
                self.warnings.append(
                    f"The file gives its {kind} nodes no order. They lie side by side in the "
                    f"order of their names: {', '.join(names)}."
                )
        return shape if len(self.values) == 1 else (self.n_total,)

    def _order(self) -> list[str]:
        """From the input on. The edges that run against this order are those that close cycles."""
        inputs, edges = self.graph.named("Input"), self.graph.edges
        if not inputs or not self.graph.named("Output") or not self.graph.named(*NEURONS):
            raise NetworkError("it must have an Input node, a neuron node and an Output node")
        by_name = nx.DiGraph(sorted(edges.edges))
        root = object()
        by_name.add_edges_from((root, name) for name in inputs)
        order = list(nx.dfs_postorder_nodes(by_name, root))[-2::-1]
        if entered := [name for name in inputs if edges.in_degree(name)]:
            raise NetworkError(f"an edge ends on the Input node {entered[0]!r}")
        if unreached := set(edges) - set(order):
            raise NetworkError(f"no path leads from the input to {min(unreached)!r}")
        for cycle in nx.strongly_connected_components(edges):
            entries = {target for source, target in edges.in_edges(cycle) if source not in cycle}
            if (
                len(entries) > 1
                and len(
                    levels := [n for n in order if n in cycle and self.graph.kind(n) in NEURONS]
                )
                > 1
            ):
                self.warnings.append(
                    "The file does not say which edge of a cycle takes a step. Within a step, its "
                    f"neurons were updated in this order: {', '.join(levels)}."
                )
        return order

    def _spread(self, names: Iterable[str]) -> None:
        for name in names:
            node, kind = self.graph.nodes[name], self.graph.kind(name)
            with self._naming(name):
                heard = self.input_of(name)
                if kind in NEURONS:
                    self.heard[name] = heard
                    self.values[name] = self._new_neurons(_shape(node, heard))
                elif kind == "Delay":
                    self.values[name] = self._delayed(name, heard)
                else:
                    self.values[name] = LINEAR[kind](node, heard) if kind in LINEAR else heard

    def _close_cycles(self) -> None:
        between = self.graph.edges.subgraph(
            set(self.values) - {*self.heard, *self.graph.named("Input")}
        )
        if not nx.is_directed_acyclic_graph(between):
            raise NetworkError(f"{nx.find_cycle(between)[0][0]!r} lies on a cycle without neurons")
        self._spread(nx.lexicographical_topological_sort(between))
        for name in self.heard:
            with self._naming(name):
                self.heard[name] = self.input_of(name)

    def input_of(self, name: str) -> Expression:
        senders = sorted(self.graph.edges.predecessors(name))
        first, *others = (self.values[sender] for sender in senders if sender in self.values)
        for other in others:
            if len(other.constant) != len(first.constant):
                raise NetworkError(f"inputs of shapes {first.shape} and {other.shape} are added")
            shape = max(first.shape, other.shape, key=len)
            first = replace(first, shape=shape) + replace(other, shape=shape)
        return first

    def _new_taps(self, sources: Ints, delays: Floats) -> Ints:
        self.sources, self.delays = np.append(self.sources, sources), np.append(self.delays, delays)
        return np.arange(len(self.sources) - len(sources), len(self.sources))

    def _new_neurons(self, shape: tuple[int, ...]) -> Expression:
        if min(shape, default=0) < 1:
            raise NetworkError(f"the shape {shape} holds no neuron")
        count = math.prod(shape)
        self.n_total += count
        check_counts(self.n_total, 0)
        check_memory("Reading the network", _NEURON_BYTES * count)
        taps = self._new_taps(np.arange(self.n_total - count, self.n_total), np.zeros(count))
        return Expression.of_neurons(taps.reshape(shape))

    def _delayed(self, name: str, values: Expression) -> Expression:
        delays = per_element(numbers(self.graph.nodes[name], "delay"), values.shape, "delay")
        if delays.min() < 0:
            raise NetworkError(f"a delay is {delays.min():g}; it must be at least 0")
        if (held := values.constant * (delays > 0)).any():
            one = Expression.of_neurons(self._new_taps(np.array([_BIAS]), np.zeros(1)))
            flat = replace(values, shape=held.shape, constant=values.constant - held)
            values = replace(flat + one * held, shape=values.shape)
        entries = values.expanded().listed.tocoo()
        sources, waits = self.sources[entries.col], self.delays[entries.col] + delays[entries.row]
        # Paths that meet again share a tap, or each fork in the graph would double their number.
        firsts, shared = joined(
            entries.row.astype(np.int64) * (self.n_total + 1) + (sources - _BIAS), waits
        )
        taps = self._new_taps(sources[firsts], waits[firsts])[shared]
        shape = (len(delays), len(self.sources))
        return Expression(
            values.shape,
            values.constant,
            sparse.csr_array((entries.data, (entries.row, taps)), shape),
        )

    def finished(self, readout: str | None) -> dict[str, Any]:
        """The network's nodes and ends."""
        result = stacked([self.values[name].expanded() for name in self.graph.named("Output")])
        taps = np.unique(result.listed.indices)
        direct = all(map(self._reads_neurons, self.graph.named("Output")))
        readout = readout or ("count" if direct and self._all_fire(taps) else "mean")
        # A readout that is linear in time may as well come before the last linear nodes.
        commutes = not result.constant.any() if readout == "count" else readout != "max"
        plain = len(taps) and not self.delays[taps].any() and taps[0] >= math.prod(self.input_shape)
        if not plain or not (commutes or direct):
            name = self.graph.named("Output")[0]
            self.heard[name], self.forward_bias[name] = result, result.constant
            result = self.values[name] = self._new_neurons(result.shape)
        nodes, self.ours = self._nodes()
        outputs, decoder = ends(result, self.ours)
        return {
            "input_shape": self.input_shape,
            "nodes": nodes,
            "outputs": outputs,
            "decoder": decoder,
            "readout": readout,
        }

    def _reads_neurons(self, name: str) -> bool:
        """Whether the node gives single neurons' activity, unchanged."""
        senders = list(self.graph.edges.predecessors(name))
        passes_on = self.graph.kind(name) in ("Output", "Identity", "Flatten") and len(senders) == 1
        return name in self.heard or (passes_on and self._reads_neurons(senders[0]))

    def _all_fire(self, taps: Ints) -> bool:
        silent = (
            self.values[name].listed.indices for name in self.graph.named("LI", "CubaLI", "I")
        )
        return not any(np.isin(taps, own).any() for own in silent)

    def _nodes(self) -> tuple[tuple[NeuronNode, ...], Ints]:
        """The levels, and our number of each tap's neuron."""
        built, delayed_biases = {}, {}
        for name, heard in self.heard.items():
            with self._naming(name):
                spikes, delayed_biases[name] = self._without_delayed_bias(heard)
            built[name] = synapses_of(spikes)
        ours = np.arange(self.n_total)
        for name, (order, _) in built.items():
            own = self.sources[self.values[name].listed.indices]
            ours[own[order]] = own
        ours, nodes = ours[self.sources], []
        shapes = {name: value.shape for name, value in self.values.items()}
        before = dict(zip(built, [self.graph.named("Input")[0], *built], strict=False))
        chained = len(self.graph.named("Input")) == 1
        for name, (order, parts) in built.items():
            shape, forward = self.values[name].shape, self.forward_bias[name]
            with self._naming(name):
                arrays = _parameters(self.graph.nodes[name], shape) | delayed_biases[name]
                arrays |= {"bias": forward, "recurrent_bias": self.heard[name].constant - forward}
                nodes.append(
                    NeuronNode(
                        name=name,
                        shape=shape,
                        order=np.argsort(order),
                        synapses=renumbered(parts, ours, self.delays),
                        stateless=self.graph.kind(name) in ("Output", "Threshold"),
                        resets=bool(self.graph.nodes[name].get("resets", True)),
                        geometry=geometry(self.graph, before[name], name, shapes)
                        if chained
                        else None,
                        **{key: array[order] for key, array in arrays.items()},
                    )
                )
        check_counts(self.n_total, sum(int(node.synapses.fan_in.sum()) for node in nodes))
        return tuple(nodes), ours

    def _without_delayed_bias(self, heard: Expression) -> tuple[Expression, dict[str, Floats]]:
        """What a level hears of neurons, and each neuron's delayed bias with its delay."""
        if not (self.sources == _BIAS).any():
            return heard, {}
        listed = heard.expanded().listed
        entries, size = listed.tocoo(), len(heard.constant)
        if not (biases := self.sources[entries.col] == _BIAS).any():
            return heard, {}
        targets, delays, onsets = (
            entries.row[biases],
            self.delays[entries.col[biases]],
            np.zeros(size),
        )
        onsets[targets] = delays
        if not np.allclose(delays, onsets[targets], 1e-6, 0):
            raise NetworkError(
                "biases reach one neuron by paths of different delays; put the bias after the "
                "Delay nodes, or give those paths one delay"
            )
        bias: Any = np.bincount(targets, entries.data[biases], size)
        listed.data[self.sources[listed.indices] == _BIAS] = 0
        listed.eliminate_zeros()
        return replace(heard, listed=listed, shared=()), {
            "delayed_bias": bias,
            "bias_delay_s": onsets,
        }


def _shape(node: Node, heard: Expression) -> tuple[int, ...]:
    """That of its parameters, unless neurons share them."""
    own = tuple(np.shape(node.get("r", 0)))
    return own if own and math.prod(own) == len(heard.constant) else heard.shape


def _parameters(node: Node, shape: tuple[int, ...]) -> dict[str, Any]:
    node = _IN_EARLY_RELEASES | node
    for tau, gain in ("tau", "r"), ("tau_mem", "r"), ("tau_syn", "w_in"):
        # For a neuron without a leak, snnTorch writes both as infinite.
        if node.get(tau) is not None and node.get(gain) is not None:
            taus, gains = real_array(node[tau], tau), real_array(node[gain], gain)
            node[tau] = np.where(taus == np.inf, _NO_LEAK_S, taus)
            if (endless := gains == np.inf).any() and (taus[endless] == np.inf).all():
                node[gain] = np.where(endless, _NO_LEAK_S / FRAMEWORKS["snntorch"]["dt_s"], gains)
    zeros = np.zeros(math.prod(shape))
    keys = NEURONS.get(node["type"], {})
    own = {ours: per_element(numbers(node, key), shape, key) for ours, key in keys.items()}
    return {"r": zeros + 1, "v_leak": zeros, "v_reset": zeros} | own
