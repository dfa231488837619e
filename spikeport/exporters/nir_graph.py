"""NIR graphs: one that follows NIR's equations, or one that a given reader really runs."""

import math
from collections.abc import Mapping
from typing import Any, cast

import nir
import numpy as np

from mapper.first_spikes import FirstSpikeCoding
from snn_base.projections import skips_a_level
from snn_base.values import Floats, Ints
from spikeport.exporters.draft import CannotHoldError, Draft
from spikeport.exporters.parameters import parameters
from spikeport.store import nir_models

# snnTorch fixes the step, and the other readers can take the same.
_READER_STEP_MS = 0.1
# CubaLIF divides by its time constants, so they must be finite.
_LONGEST_TAU_WINDOWS = 1e12
_ON_A_GRID = "a NIR reader's time grid can turn a near miss of the threshold into a spike"
_NO_REFRACTORY = "NIR has no refractory time to stop a ReLU neuron that its last kick keeps firing"
_MAX_ENTRIES = 100_000_000
_HOST = (
    *("encoder_bias", "unused_inputs"),
    *("decoder_weight", "decoder_bias", "clip", "outputs", "horizon"),
)


def to_nir(draft: Draft, reader: str | None) -> None:
    original = draft.deployment
    if original.coding.steep_pulses or reader:
        draft.need_positive_weights(_ON_A_GRID if reader else _NO_REFRACTORY)
    draft.need_continuous_time()
    draft.held = "The graph follows NIR's equations; self-inhibition lets each neuron fire once."
    if reader:
        _need_chain(draft)
        draft.need_no_delays()
        draft.differences.append(f"{draft.target} puts spikes on a grid, in single precision.")
        draft.extra_parameters = {"reader": reader, "step_ms": _READER_STEP_MS}
        draft.tolerance_steps = 1.0
        draft.runs("nir")
    arrays = parameters(draft.deployment) | draft.extra_parameters
    graph = _Builder(arrays, reader).graph()
    encoder = cast(FirstSpikeCoding, original.coding).encoder
    graph.metadata = _metadata(arrays, reader) | {"encoder_weight": encoder.weight}
    draft.files["model.nir"] = nir_models.to_bytes(graph, original)


def _need_chain(draft: Draft) -> None:
    if skips_a_level(draft.deployment.program.n_inputs, draft.deployment.levels):
        raise CannotHoldError(
            f"{draft.target} is only known to run a chain of layers, and this deployment has "
            "synapses that skip a level, or relay neurons."
        )


def _metadata(p: Mapping[str, Any], reader: str | None) -> dict[str, Any]:
    step_s = p["step_ms"] / 1000
    return {
        "units": "seconds, and potentials in units of the threshold",
        "spikes": f"1 for one step, as {reader} reads them" if reader else "Dirac pulses",
        "dt": step_s,
        "window": p["steps"] * step_s,
        "duration": p["duration"] * step_s,
        "model_window": p["window"],
        "lags": p["lags"] * step_s,
        **{name: p[name] for name in _HOST},
    }


class _Builder:
    """Node `levelK` holds the neurons of level K."""

    def __init__(self, p: Mapping[str, Any], reader: str | None) -> None:
        self.p, self.reader, self.step_s = p, reader, p["step_ms"] / 1000
        self.sizes, self.entries = np.bincount(p["levels"]), 0
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.weights = p["weights"] if reader else p["weights"] / self.step_s
        self.nodes: dict[str, Any] = {"input": nir.Input(self.sizes[:1])}
        # Norse and Rockpool take the wrong node for the output unless the loops come first.
        self.loops: list[tuple[str, str]] = []
        self.edges: list[tuple[str, str]] = []

    def graph(self) -> Any:
        p, last = self.p, len(self.sizes) - 1
        origins, ends = p["levels"][p["sources"]], p["levels"][p["targets"]]
        for level in range(1, last + 1):
            entry = self._neurons(level)
            for origin in np.unique(origins[ends == level]):
                self._synapses(origin, level, (origins == origin) & (ends == level), entry)
        # A level that nothing reads must still end somewhere.
        unread = np.setdiff1d(np.arange(1, last + 1), origins)
        for level in [last] if self.reader else np.union1d(p["levels"][p["outputs"]], unread):
            name = "output" if level == last else f"output{level}"
            self.nodes[name] = nir.Output(self.sizes[level : level + 1])
            self.edges.append((f"level{level}", name))
        return nir.NIRGraph(nodes=self.nodes, edges=self.loops + self.edges)

    def _neurons(self, level: int) -> str:
        """Add a level and its self-inhibition; returns the node that takes its input."""
        size, name = self.sizes[level], f"level{level}"
        totals = np.bincount(self.p["targets"], np.abs(self.weights))[self.starts[level] :][:size]
        loop = self._diagonal(-2.0 * totals)
        entry, ones = name, np.ones(size)
        if self.reader or not self.p["tau_mem"] == self.p["tau_syn"] == math.inf:
            self.nodes[name] = self._leaky(ones)
        else:
            entry = f"current{level}"
            self.nodes |= {entry: nir.I(r=ones), name: nir.IF(r=ones, v_threshold=ones)}
            self.edges.append((entry, name))
        if self.reader == "rockpool":  # it ignores a loop outside a subgraph
            self.nodes[name] = _recurrent(self.nodes[name], loop, size)
            return entry
        chain = {f"inhibition{level}": loop}
        if self.reader:  # snnTorch rewrites a loop of one Linear, and then fails on it
            chain[f"return{level}"] = self._diagonal(ones)
        self.nodes |= chain
        self.loops += zip([name, *chain], [*chain, entry], strict=True)
        return entry

    def _leaky(self, ones: Floats) -> Any:
        longest = _LONGEST_TAU_WINDOWS * self.p["steps"]
        mem, syn = (
            min(self.p[key], longest) * self.step_s * ones for key in ("tau_mem", "tau_syn")
        )
        unit_s = self.step_s if self.reader else 1.0
        values = {"tau_mem": mem, "tau_syn": syn, "r": mem / unit_s, "w_in": syn / unit_s}
        values |= {"v_leak": 0 * ones, "v_threshold": ones}
        return nir.CubaLIF(**{key: self._typed(value) for key, value in values.items()})

    def _synapses(self, origin: int, level: int, chosen: Any, entry: str) -> None:
        """NIR delays channels, so each distinct source and delay gets a channel of its own."""
        p, name = self.p, f"{origin}_{level}"
        columns, width = p["sources"][chosen] - self.starts[origin], self.sizes[origin]
        chain = {}
        if p["delays"][chosen].any():
            pairs, columns = np.unique([columns, p["delays"][chosen]], axis=1, return_inverse=True)
            shape, width = (pairs.shape[1], width), pairs.shape[1]
            chain[f"copies{name}"] = self._linear(shape, np.arange(width), pairs[0].astype(int), 1)
            chain[f"delays{name}"] = nir.Delay(pairs[1] * self.step_s)
        rows, shape = p["targets"][chosen] - self.starts[level], (self.sizes[level], width)
        chain[f"weights{name}"] = self._linear(shape, rows, columns, self.weights[chosen])
        self.nodes |= chain
        source = f"level{origin}" if origin else "input"
        self.edges += zip([source, *chain], [*chain, entry], strict=True)

    def _linear(self, shape: tuple[int, int], rows: Ints, columns: Ints, values: Any) -> Any:
        self.entries += math.prod(map(int, shape))
        if self.entries > _MAX_ENTRIES:
            raise CannotHoldError(
                f"NIR holds weights as dense matrices, with a column for each delay, and this "
                f"graph needs over {_MAX_ENTRIES:,} entries."
            )
        matrix = np.zeros(shape)
        matrix[rows, columns] = values
        return nir.Linear(self._typed(matrix))

    def _diagonal(self, values: Any) -> Any:
        each = np.arange(len(values))
        return self._linear((len(each), len(each)), each, each, values)

    def _typed(self, values: Floats) -> Any:
        return values.astype(np.float32) if self.reader else values


def _recurrent(neurons: Any, loop: Any, size: int) -> Any:
    ends = {"input": nir.Input(np.array([size])), "output": nir.Output(np.array([size]))}
    edges = [("neurons", "loop"), ("loop", "neurons"), ("input", "neurons"), ("neurons", "output")]
    return nir.NIRGraph(nodes=ends | {"neurons": neurons, "loop": loop}, edges=edges)
