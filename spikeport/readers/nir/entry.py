"""NIR graphs from other tools. Feed-forward ones whose neurons ramp and fire once are read here.

For them we follow NIR's own equations: spikes are Dirac pulses, and times are in the graph's unit.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
from scipy import sparse

from snn_base.projections import Sparse
from snn_base.values import Floats, Ints
from snn_models import Affine, Block, Network, NetworkError
from snn_models.affine.signed_network import SignedNetwork
from snn_models.ends import SparseAffine
from snn_models.model import Model
from spikeport.errors import InputError, first_line
from spikeport.readers.nir.graph import FlatGraph, as_numbered, stored_graph
from spikeport.readers.nir.reading import checked_graph, network_of

_SPIKING = ("IF", "CubaLIF")
_LINEAR = ("Linear", "Affine", "Scale")
# A neuron counts as a ramp if its time constants are this many times as long as its rise.
_SLOW_DECAY = 10
_DEEP_RESET = 100  # thresholds below rest, from where a neuron does not climb back in one run
_LEAK_IGNORED = (
    "{} has time constants from {:.3g}. The analytic network takes them as infinite, so it is "
    "the graph without its leak. Check that they are far longer than the report's window."
)
_NO_RAMP = {
    "LIF": "has no synaptic current, so a spike makes its potential jump instead of ramp",
    "LI": "is a leaky readout, which sums spikes over time instead of firing",
    "CubaLI": "is a leaky readout, which sums spikes over time instead of firing",
}


class _NodeError(ValueError):
    """The message follows the node's name."""


@dataclass(frozen=True)
class _Signal:
    """Channel c carries Σ_k matrix[c, k] · (the spike of `sources[k]`, `delays[k]` late)."""

    matrix: Any
    sources: Ints
    delays: Floats
    integrated: bool = False  # each spike has become a lasting step

    @classmethod
    def of_neurons(cls, first: int, count: int) -> "_Signal":
        return cls(sparse.eye_array(count).tocsr(), first + np.arange(count), np.zeros(count))

    def delayed(self, delays: Floats) -> "_Signal":
        entries = self.matrix.tocoo()
        matrix = sparse.csr_array((entries.data, (entries.row, np.arange(entries.nnz))))
        matrix.resize(entries.shape[0], entries.nnz)
        waits = self.delays[entries.col] + delays.ravel()[entries.row]
        return replace(self, matrix=matrix, sources=self.sources[entries.col], delays=waits)

    def __add__(self, other: "_Signal") -> "_Signal":
        if self.integrated != other.integrated:
            raise _NodeError("adds spikes to a current")
        taps = np.append(self.sources, other.sources), np.append(self.delays, other.delays)
        return _Signal(sparse.hstack([self.matrix, other.matrix]).tocsr(), *taps, self.integrated)


def from_nir(source: Any, origin: str, flags: Mapping[str, Any]) -> Model:
    """From a path or a `nir.NIRGraph`. With any of `flags`, it is a spike-train network."""
    graph = stored_graph(source) if isinstance(source, Path) else source
    if graph is None:
        raise InputError(
            f"{origin} is an HDF5 file without a NIR graph; give it as DATA if it is spikes."
        )
    flat, why = checked_graph(graph, origin), ""
    if not flags:
        try:
            return _single_spikes(source, flat, origin)
        except NetworkError as error:
            why = f" (It is not a network of single spikes, as {str(error).rstrip('.')}.)"
    return network_of(flat, origin, flags, why)


def _single_spikes(source: Any, flat: FlatGraph, origin: str) -> Network:
    """Features are the input spike times. Outputs are minus the output spike times."""
    import nir

    _check_kinds({name: flat.kind(name) for name in flat.nodes})
    try:
        graph = nir.read(source, type_check=False) if isinstance(source, Path) else source
    except (TypeError, ValueError, KeyError, AssertionError) as error:
        raise NetworkError(f"this version of NIR does not read it ({first_line(error)})") from None
    reader = _Reader(graph)
    try:
        network = reader.network()
    except _NodeError as error:
        raise NetworkError(f"the {reader.kind(reader.name)} node {reader.name!r} {error}") from None
    tau = reader.shortest_tau
    return replace(network, warnings=(_LEAK_IGNORED.format(origin, tau),) if tau < np.inf else ())


def _check_kinds(kinds: dict[str, str]) -> None:
    """A neuron that cannot ramp is the deeper reason, so it is named before any other node."""
    ramps = "I" in kinds.values()
    reasons = _NO_RAMP | ({} if ramps else {"IF": _NO_RAMP["LIF"]})
    known = {*_SPIKING, *_LINEAR, "I", "Delay", "Input", "Output"}
    for name, kind in sorted(kinds.items(), key=lambda node: node[1] not in reasons):
        if kind == "Identity":
            raise NetworkError("it has nested graphs")
        if kind in reasons or kind not in known:
            raise NetworkError(
                f"the {kind} node {name!r} {reasons.get(kind, 'is not read for one')}"
            )


class _Reader:
    def __init__(self, graph: Any) -> None:
        self.nodes, self.graph = graph.nodes, nx.DiGraph(list(map(tuple, graph.edges)))
        self.name, self.shortest_tau = "", np.inf
        self.loops: dict[str, Floats] = {}  # each neuron's self-synapse
        self.levels: list[Sparse] = []
        self.n_inputs = self.n_total = 0
        self.outputs: dict[str, Ints] = {}

    def kind(self, name: str) -> str:
        return type(self.nodes[name]).__name__

    def network(self) -> Network:
        while not nx.is_directed_acyclic_graph(self.graph):
            self._take_out_loop([edge[0] for edge in nx.find_cycle(self.graph)])
        signals: dict[str, Any] = {}
        inputs = sorted(
            (name for name in self.graph if self.kind(name) == "Input"), key=as_numbered
        )
        for name in dict.fromkeys([*inputs, *nx.topological_sort(self.graph)]):
            self.name, heard = name, [signals[other] for other in self.graph.predecessors(name)]
            signals[self.name] = self._apply(sum(heard[1:], heard[0]) if heard else None)
        if not self.outputs:
            raise NetworkError("it has no Output node")
        signed = any((level.weights < 0).any() for level in self.levels)
        levels = self.levels if signed else [Block(**vars(level)) for level in self.levels]
        outputs = np.concatenate(
            [self.outputs[name] for name in sorted(self.outputs, key=as_numbered)]
        )
        decoder = Affine(-np.eye(len(outputs)), np.zeros(len(outputs)))
        parts = (SparseAffine.of_spikes(self.n_inputs), tuple(levels), outputs, decoder)
        return SignedNetwork(*parts) if signed else Network(*parts)

    def _take_out_loop(self, cycle: list[str]) -> None:
        neurons = [name for name in cycle if self.kind(name) in _SPIKING]
        self.name = (neurons or cycle)[0]
        place = cycle.index(self.name)
        way_back = [name for name in cycle[place + 1 :] + cycle[:place] if self.kind(name) != "I"]
        private = all(self.kind(n) in _LINEAR and self.graph.degree(n) == 2 for n in way_back)
        if len(neurons) != 1 or not (way_back and private):
            raise _NodeError("lies on a recurrent loop")
        loop = _matrix(self.nodes[way_back[0]])
        for name in way_back[1:]:
            loop = _matrix(self.nodes[name]) @ loop
        if (loop - sparse.diags_array(loop.diagonal())).count_nonzero():
            raise _NodeError("has recurrent synapses between its neurons")
        self.loops[self.name] = self.loops.get(self.name, 0) + loop.diagonal()
        self.graph.remove_nodes_from(way_back)

    def _apply(self, signal: _Signal | None) -> _Signal | None:
        node, kind = self.nodes[self.name], self.kind(self.name)
        if (kind == "Input") != (signal is None):
            raise _NodeError("has no input" if signal is None else "has an edge that ends on it")
        if signal is None:
            count = int(np.prod(node.input_type["input"]))
            self.n_inputs = self.n_total = self.n_inputs + count
            return _Signal.of_neurons(self.n_inputs - count, count)
        if kind in _LINEAR:
            return replace(signal, matrix=_matrix(node) @ signal.matrix)
        if kind == "Delay":
            return signal.delayed(np.asarray(node.delay, float))
        if kind == "I" and not signal.integrated:
            return replace(signal, matrix=_diagonal(node.r) @ signal.matrix, integrated=True)
        if signal.integrated != (kind == "IF"):
            raise _NodeError(_NO_RAMP["LIF"] if kind == "IF" else "takes a current, not spikes")
        if kind in _SPIKING:
            return self._add_level(node, signal)
        if {self.kind(name) for name in self.graph.predecessors(self.name)} - {*_SPIKING}:
            raise _NodeError("does not read spiking neurons directly")
        self.outputs[self.name] = signal.sources
        return None

    def _add_level(self, node: Any, signal: _Signal) -> _Signal:
        gains = np.ravel(node.r / node.v_threshold).astype(float)
        if self.kind(self.name) == "CubaLIF":
            gains = gains * np.ravel(node.w_in / node.tau_syn / node.tau_mem)
        taps, columns = np.unique([signal.sources, signal.delays], axis=1, return_inverse=True)
        merging = sparse.csr_array((np.ones(len(columns)), (np.arange(len(columns)), columns)))
        entries = Sparse.from_scipy(_diagonal(gains) @ signal.matrix @ merging)
        sources, delays = taps[0, entries.sources].astype(int), taps[1, entries.sources]
        level = Sparse(entries.starts, sources, entries.weights, delays)
        slopes: Any = np.bincount(level.targets, np.maximum(level.weights, 0), level.size)
        self._check_ramp(node, slopes)
        self._check_one_spike(node, slopes, gains)
        self.levels.append(level)
        self.n_total += level.size
        return _Signal.of_neurons(self.n_total - level.size, level.size)

    def _check_ramp(self, node: Any, slopes: Floats) -> None:
        if np.min(node.v_threshold) <= 0 or np.any(getattr(node, "v_leak", 0)):
            raise _NodeError("needs a positive threshold, and a resting potential of 0")
        if self.kind(self.name) == "CubaLIF":
            taus = np.minimum(node.tau_mem, node.tau_syn).ravel()
            self.shortest_tau = min(self.shortest_tau, float(taus.min()))
            if np.median(taus * slopes) < _SLOW_DECAY:
                raise _NodeError(f"decays within {taus.min():.3g}, too fast for a ramp")

    def _check_one_spike(self, node: Any, slopes: Floats, gains: Floats) -> None:
        """Only first spikes are read, so an output neuron may go on firing."""
        for name in self.graph.predecessors(self.name):
            gains = gains * np.ravel(self.nodes[name].r) if self.kind(name) == "I" else gains
        loops = self.loops.get(self.name, np.zeros(1)) * gains
        once = (-loops >= slopes * (1 - 1e-6)) | np.ravel(
            node.v_reset <= -_DEEP_RESET * node.v_threshold
        )
        heard = {self.kind(name) for name in self.graph.successors(self.name)} - {"Output"}
        if heard and not once.all():
            raise _NodeError(
                "can fire many times, since neither a self-synapse nor its reset stops it"
            )


def _diagonal(values: Any) -> Any:
    return sparse.diags_array(np.ravel(values).astype(float))


def _matrix(node: Any) -> Any:
    if np.any(getattr(node, "bias", 0)):
        raise _NodeError("has a bias, which is a current that flows without any spike")
    if hasattr(node, "scale"):
        return _diagonal(node.scale)
    return sparse.csr_array(np.asarray(node.weight, float))
