"""Spike-train networks as named arrays, for our own files."""

from dataclasses import asdict
from typing import Any

from snn_models.spike_trains.convention import Convention
from snn_models.spike_trains.network import SpikeTrainNetwork
from snn_models.spike_trains.neurons import ALWAYS, OPTIONAL, NeuronNode
from spikeport.arrays import Arrays
from spikeport.store.programs import affine_arrays, level_arrays, stored_affine, stored_level

_PLAIN = ("input_shape", "readout", "bin_s", "carry_over")
_SINCE_FORMAT_4 = ("duration_s", "time_origin", "input")
_NODE_PLAIN = ("name", "shape", "stateless", "resets", "geometry")
_NODE_ARRAYS = ("order", *ALWAYS, *OPTIONAL)


def trains_parts(network: SpikeTrainNetwork, prefix: str) -> tuple[Arrays, dict[str, Any]]:
    found: dict[str, Any] = {"outputs": network.outputs}
    found |= affine_arrays(network.decoder, "decoder")
    for index, node in enumerate(network.nodes):
        found |= level_arrays(node.synapses, f"levels.{index}")
        found |= {f"nodes.{index}.{name}": getattr(node, name) for name in _NODE_ARRAYS}
    header = {name: getattr(network, name) for name in _PLAIN + _SINCE_FORMAT_4}
    header["nodes"] = [
        {name: getattr(node, name) for name in _NODE_PLAIN} for node in network.nodes
    ]
    header["convention"] = asdict(network.convention)
    return {prefix + key: array for key, array in found.items() if array is not None}, header


def trains_network(
    arrays: Arrays, header: dict[str, Any], prefix: str, warnings: tuple[str, ...]
) -> SpikeTrainNetwork:
    def node(index: int, plain: dict[str, Any]) -> NeuronNode:
        own: Any = {name: arrays.get(f"{prefix}nodes.{index}.{name}") for name in _NODE_ARRAYS}
        return NeuronNode(synapses=stored_level(arrays, f"{prefix}levels.{index}"), **own, **plain)

    return SpikeTrainNetwork(
        nodes=tuple(node(*entry) for entry in enumerate(header["nodes"])),
        convention=Convention(**header["convention"]),
        outputs=arrays[f"{prefix}outputs"],
        decoder=stored_affine(arrays, f"{prefix}decoder"),
        warnings=warnings,
        **{name: header[name] for name in _PLAIN},
        **{name: header[name] for name in _SINCE_FORMAT_4 if name in header},
    )
