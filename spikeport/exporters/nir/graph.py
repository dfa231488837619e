"""NIR graphs: one that follows NIR's equations, or one that a given reader really runs."""

import math
from collections.abc import Mapping
from typing import Any, cast

import nir
import numpy as np

from mapper import Deployment
from mapper.deployment.first_spikes import FirstSpikeCoding
from snn_base.projections import skips_a_level
from snn_base.values import Floats, Ints
from spikeport.exporters.draft import CannotHoldError, Draft
from spikeport.exporters.nir.layers import READER, layers_graph
from spikeport.exporters.nir.spike_trains import READER_STEP_S
from spikeport.exporters.nir.wiring import GraphEdges
from spikeport.store import nir_models

# CubaLIF divides by its time constants, so they must be finite.
_LONGEST_TAU_WINDOWS = 1e12
_ON_A_GRID = "a NIR reader's time grid can turn a near miss of the threshold into a spike"
_PLACEMENT = (
    "A NIR graph has no field for the placement of neurons on cores, so its readers get none. "
    "Spikeport finds its own again when it opens `model.nir`."
)
_HOST = (
    *("encoder_bias", "unused_inputs", "references", "input_limits", "absolute"),
    *("decoder_weight", "decoder_bias", "clip", "outputs", "horizon", "softmax", "head"),
    "last_spike",
)


def to_nir(draft: Draft, reader: str | None) -> None:
    original = draft.deployment
    if reader == READER and not original.profile.clockless:
        raise CannotHoldError(
            f"{draft.target} imports no neuron with a synaptic current, as {original.profile.name} "
            "has; it reads deployments on a chip without a clock, such as speck."
        )
    graph = layers_graph(draft, reader) if original.profile.clockless else draft.nir_graph(reader)
    draft.files["model.nir"] = nir_models.to_bytes(graph, original)
    draft.placement = _PLACEMENT
    if reader:
        draft.extra_parameters |= {"reader": reader, "step_ms": 1000 * READER_STEP_S}
        draft.runs("nir")


def first_spikes_graph(draft: Draft, reader: str | None, neurons: type["_Levels"]) -> Any:
    encoder = cast(FirstSpikeCoding, draft.deployment.coding).encoder
    if reader:
        draft.need_positive_weights(_ON_A_GRID)
    draft.need_continuous_time()
    draft.held = f"The graph follows NIR's equations; {neurons.means} lets each neuron fire once."
    if reader:
        _need_chain(draft)
        draft.need_no_delays()
        draft.differences.append(f"{draft.target} puts spikes on a grid, in single precision.")
        draft.tolerance_steps = 1.0
    p = draft.parameters()
    step_s = READER_STEP_S if reader else p["step_ms"] / 1000
    levels = neurons(draft.deployment, p, step_s, reader)
    graph = levels.wiring.graph(levels)
    graph.metadata = _metadata(p, step_s, reader) | levels.wiring.numbers
    graph.metadata["encoder_weight"] = encoder.weight
    return graph


def _need_chain(draft: Draft) -> None:
    if skips_a_level(draft.deployment.program.n_inputs, draft.deployment.levels):
        raise CannotHoldError(
            f"{draft.target} is only known to run a chain of layers, and this deployment has "
            "synapses that skip a level, or relay neurons."
        )


def _metadata(p: Mapping[str, Any], step_s: float, reader: str | None) -> dict[str, Any]:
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


class _Levels:
    """NIR has no refractory time, so a neuron needs other `means` to fire only once."""

    means: str

    def __init__(
        self, deployment: Deployment, p: Mapping[str, Any], step_s: float, reader: str | None
    ) -> None:
        self.p, self.step_s, self.reader = p, step_s, reader
        weights, count = p["weights"] if reader else p["weights"] / step_s, len(p["levels"])
        synapses = {"weights": weights, "delays": p["delays"] * step_s}
        synapses |= {"sources": p["sources"], "targets": p["targets"]}
        self.resets = np.zeros(count)
        self._fire_once(synapses, np.bincount(p["targets"], np.abs(weights), count))
        self.wiring = GraphEdges(deployment, {**p, **synapses}, reader)

    def _fire_once(self, synapses: dict[str, Any], totals: Any) -> None:
        raise NotImplementedError

    def __call__(self, level: int, neurons: Ints) -> dict[str, Any]:
        ones, reset = np.ones(neurons.shape), self.resets[neurons]
        if self.reader or not self.p["tau_mem"] == self.p["tau_syn"] == math.inf:
            return {f"level{level}": self._leaky(ones, reset)}
        firing = nir.IF(r=ones, v_threshold=ones, v_reset=reset)
        return {f"current{level}": nir.I(r=ones), f"level{level}": firing}

    def _leaky(self, ones: Floats, reset: Floats) -> Any:
        longest = _LONGEST_TAU_WINDOWS * self.p["steps"]
        mem, syn = (
            min(self.p[key], longest) * self.step_s * ones for key in ("tau_mem", "tau_syn")
        )
        unit_s = self.step_s if self.reader else 1.0
        values = {"tau_mem": mem, "tau_syn": syn, "r": mem / unit_s, "w_in": syn / unit_s}
        values |= {"v_leak": 0 * ones, "v_threshold": ones, "v_reset": reset}
        return nir.CubaLIF(**{key: self.wiring.typed(value) for key, value in values.items()})


class SelfInhibited(_Levels):
    means = "self-inhibition"

    def _fire_once(self, synapses: dict[str, Any], totals: Any) -> None:
        own = np.flatnonzero(self.p["levels"])
        loops = {"sources": own, "targets": own, "weights": -2 * totals[own], "delays": 0 * own}
        synapses |= {key: np.append(values, loops[key]) for key, values in synapses.items()}


class DeeplyReset(_Levels):
    """Too far to climb back within a run. Images are too large for a dense matrix of loops."""

    means = "a deep reset"

    def _fire_once(self, synapses: dict[str, Any], totals: Any) -> None:
        duration = self.p["duration"]
        lost = math.exp(min(duration / self.p["tau_mem"], 500))  # the reset leaks away too
        self.resets = -2 * totals * duration * self.step_s * lost
