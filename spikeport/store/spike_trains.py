"""Spike-train networks as named arrays, for our own files.

One that came from NIR is stored as its graph and convention, so that it can be read in other ways.
"""

import math
from dataclasses import asdict, fields
from typing import Any

import numpy as np

from snn_models.spike_trains.convention import Convention
from snn_models.spike_trains.level import LeakyLevel
from snn_models.spike_trains.network import SpikeTrainNetwork
from snn_models.spike_trains.neurons import NeuronNode
from snn_models.spike_trains.nir_graph import NirGraph
from snn_models.spike_trains.written import Written, WrittenLayer
from spikeport.arrays import Arrays
from spikeport.store.programs import affine_arrays, level_arrays, stored_affine, stored_level

_PLAIN = ("input_shape", "readout", "bin_s", "carry_over")
_PER_ELEMENT = ("constant", "fan_out")
_SINCE_FORMAT_4 = ("duration_s", "time_origin", "input", "dt_s", "constant_steps", "checked")


def trains_parts(network: SpikeTrainNetwork, prefix: str) -> tuple[Arrays, dict[str, Any]]:
    found: dict[str, Any] = {"outputs": network.outputs}
    found |= affine_arrays(network.decoder, "decoder")
    header = {name: getattr(network, name) for name in _PLAIN + _SINCE_FORMAT_4}
    header |= {"nodes": [], "convention": network.convention and asdict(network.convention)}
    header |= {"softmax": network.head.softmax} if network.head.softmax else {}
    for index, node in enumerate((network.graph or network).nodes):
        own = {field.name: getattr(node, field.name) for field in fields(node)}
        found |= level_arrays(own.pop("synapses"), f"levels.{index}")
        for name in [name for name in own if isinstance(own[name], np.ndarray)]:
            found[f"nodes.{index}.{name}"] = own.pop(name)
        header["nodes"].append(own)
    if network.written:
        header["written"] = _written_header(network.written, found)
    return {prefix + key: array for key, array in found.items()}, header


def _written_header(written: Written, arrays: Arrays) -> dict[str, Any]:
    """Its arrays are added to `arrays`."""
    layers = [dict(vars(layer)) for layer in written.layers]
    for index, own in enumerate(layers):
        arrays |= {f"written.{index}.{key}": own.pop(key) for key in _PER_ELEMENT}
        for part, reads in enumerate(own.pop("reads")):
            arrays |= level_arrays(reads, f"written.{index}.{part}")
    return vars(written) | {"layers": layers}


def _stored_written(arrays: Arrays, header: dict[str, Any], prefix: str) -> Written:
    def layer(index: int, plain: dict[str, Any]) -> WrittenLayer:
        name = f"{prefix}written.{index}"
        reads = tuple(stored_level(arrays, f"{name}.{k}") for k in range(len(plain["delays"])))
        own: Any = {key: arrays[f"{name}.{key}"] for key in _PER_ELEMENT}
        return WrittenLayer(reads=reads, **own, **plain)

    counts = {key: value for key, value in header.items() if key != "layers"}
    return Written(layers=tuple(layer(*one) for one in enumerate(header["layers"])), **counts)


def trains_network(
    arrays: Arrays, header: dict[str, Any], prefix: str, warnings: tuple[str, ...]
) -> SpikeTrainNetwork:
    kind: Any = NeuronNode if header["convention"] else LeakyLevel

    def node(index: int, plain: dict[str, Any]) -> Any:
        keys = {field.name: f"{prefix}nodes.{index}.{field.name}" for field in fields(kind)}
        own = {name: arrays[key] for name, key in keys.items() if key in arrays}
        return kind(synapses=stored_level(arrays, f"{prefix}levels.{index}"), **own, **plain)

    parts = {name: header[name] for name in _PLAIN}
    parts |= {name: header[name] for name in _SINCE_FORMAT_4 if name in header}
    parts["nodes"] = tuple(node(*entry) for entry in enumerate(header["nodes"]))
    if header["convention"]:
        rules = Convention(**header["convention"])
        graph = NirGraph(math.prod(header["input_shape"]), parts["nodes"], rules)
        parts |= {"nodes": graph.levels, "graph": graph, "dt_s": rules.dt_s}
    if "written" in header:
        parts["written"] = _stored_written(arrays, header["written"], prefix)
    return SpikeTrainNetwork(
        outputs=arrays[f"{prefix}outputs"],
        decoder=stored_affine(arrays, f"{prefix}decoder"),
        warnings=warnings,
        **parts,
    )
