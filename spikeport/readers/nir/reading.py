"""A NIR graph and the user's flags, as a spike-train network."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from snn_base.values import NetworkError
from snn_models.spike_trains.convention import FRAMEWORKS, parsed, seconds
from snn_models.spike_trains.frameworks import convention_for, exported_step
from snn_models.spike_trains.network import SpikeTrainNetwork
from snn_models.spike_trains.nir_graph import NirGraph
from spikeport.errors import GIVE_THE_MODULE, InputError
from spikeport.readers.author_style import MissingFlagsError
from spikeport.readers.nir.graph import FlatGraph
from spikeport.readers.nir.levels import READ, Levels
from spikeport.readers.nir.rewrites import as_run
from spikeport.readers.nir.written import written

_ASK = {
    "framework": f"--framework {'|'.join(FRAMEWORKS)}",
    "dt_s": "--dt SECONDS, the time step of training",
    "reset": "--reset zero|subtract",
}
_NO_FRAMEWORK = (
    "No framework was named, so the graph was run by the convention nir. Give --framework to name "
    "the one that trained it."
)
_MEAN_POTENTIAL = (
    "The output is the mean potential over the steps. If that is wrong, give --readout."
)


def checked_graph(graph: Any, origin: str) -> FlatGraph:
    described = "a NIR graph"
    try:
        described = str(flat := FlatGraph.of(graph))
        for name in sorted(set(flat.nodes) - {*flat.named(*READ, "Input", "Output", "Identity")}):
            raise NetworkError(
                f"the {flat.kind(name)} node {name!r} is of a type that is not read. Build the "
                f"network from these: {', '.join(READ)}"
            )
        return flat
    except NetworkError as error:
        raise _refusal(origin, described, error) from None


def _refusal(origin: str, described: object, fault: Exception) -> InputError:
    return InputError(
        f"{origin} is {described}, which Spikeport cannot run: {str(fault).rstrip('.')}. "
        + GIVE_THE_MODULE
    )


def network_of(
    graph: FlatGraph, origin: str, flags: Mapping[str, Any], why: str = ""
) -> SpikeTrainNetwork:
    """`flags` are those that the user gave. `why` says why the graph needs them."""
    name = str(flags.get("framework", "nir")).lower()
    try:
        levels = _levels_of(as_run(graph, name))
        parts = levels.finished(flags.get("readout"))
    except NetworkError as error:
        raise _refusal(origin, graph, error) from None
    try:
        nodes, chosen = parts.pop("nodes"), parsed(flags.get("convention", ""))
        if "reset" in flags and "reset" in chosen:
            raise InputError("--reset and --convention both set the reset; give one of them.")
        chosen = _settled(nodes, name, flags) | chosen
        if name not in FRAMEWORKS:
            raise InputError(f"--framework is {name!r}; give one of {', '.join(FRAMEWORKS)}.")
        missing = [key for key in ("dt_s", "reset") if key not in FRAMEWORKS[name] | chosen]
        if missing:
            keys = missing if "framework" in flags else ["framework", *missing]
            asked = [_ASK[key] for key in keys]
            raise MissingFlagsError(
                f"{origin} is {graph}. A NIR file does not say how its spike trains "
                f"were computed, so give {'; '.join(asked)}.{why}"
            )
        rules, warnings = convention_for(nodes, name, **chosen)
        warnings += [] if "framework" in flags else [_NO_FRAMEWORK]
        read = NirGraph(math.prod(parts["input_shape"]), nodes, rules)
        if "readout" not in flags and any(level.output != "spikes" for level in read.levels):
            parts["readout"] = "mean"
            warnings.append(_MEAN_POTENTIAL)
        return SpikeTrainNetwork(
            **parts,
            nodes=read.levels,
            graph=read,
            written=written(levels, rules.dt_s),
            dt_s=rules.dt_s,
            bin_s=flags.get("bin", rules.dt_s),
            carry_over=flags.get("carry_over", False),
            warnings=tuple(dict.fromkeys([*levels.warnings, *warnings])),
        )
    except NetworkError as error:
        raise InputError(str(error)) from None


def _levels_of(graph: FlatGraph) -> Levels:
    """Exporters copy the shape of their example into the input, with its samples and steps.

    So where the nodes cannot take the whole shape, the fewest leading axes are dropped.
    """
    try:
        return Levels(graph)
    except NetworkError:
        shapes = {
            name: np.ravel(graph.nodes[name].get("shape", ())) for name in graph.named("Input")
        }
        for axes in range(1, min(map(len, shapes.values()), default=0)):
            cut = {name: graph.nodes[name] | {"shape": own[axes:]} for name, own in shapes.items()}
            with suppress(NetworkError):
                levels = Levels(replace(graph, nodes=graph.nodes | cut))
                levels.warnings += [
                    f"The Input node {name!r} has shape {own.tolist()}, but the network takes "
                    f"{own[axes:].tolist()} in a step. The axes before those were taken as the "
                    "samples and steps of the exporter's example, and dropped."
                    for name, own in shapes.items()
                ]
                return levels
        raise


def _settled(nodes: Any, framework: str, flags: Mapping[str, Any]) -> dict[str, Any]:
    """The time step and the reset, where the flags or the graph itself settle them."""
    found: dict[str, Any] = {}
    timeless = all(
        node.tau_mem_s is None and getattr(node.synapses, "delays", None) is None for node in nodes
    )
    if "dt" in flags:
        found["dt_s"] = flags["dt"]
    elif framework == "spikingjelly" and (step_s := exported_step(nodes)):
        found["dt_s"] = step_s
    elif timeless and "bin" in flags:
        found["dt_s"] = seconds("--bin", flags["bin"])
    own = FRAMEWORKS.get(framework, {})
    firing = [node for node in nodes if node.threshold is not None and node.resets]
    if "reset" in flags:
        found["reset"] = flags["reset"]
    elif "reset" not in own and (not firing or any(node.v_reset.any() for node in firing)):
        found["reset"] = "zero"
    return found
