"""The plain layered form: `encoder.*`, `layers.K.*` and `decoder.*`, every matrix [out, in]."""

import re
from typing import Any

import numpy as np

from snn_base.projections import skips_a_level
from snn_base.values import real_array
from snn_models import Network, NetworkError
from snn_models.affine.signed_network import SignedNetwork
from snn_models.model import Model
from spikeport.arrays import Arrays
from spikeport.errors import GIVE_THE_MODULE, InputError, listed

_KEY = re.compile(r"(encoder|decoder)\.(weight|bias)|layers\.(0|[1-9]\d{0,5})\.(weight|delay)")
_KEYS = (
    "encoder.weight, encoder.bias, layers.K.weight, layers.K.delay, decoder.weight, decoder.bias"
)


def from_layered(arrays: Arrays, origin: str) -> Network:
    # An array that we skipped could be part of the model, and every result would then be wrong.
    if any(key.endswith("raw_weight") for key in arrays):
        raise InputError(
            f"{origin} is the state of an AffineSNN, which lacks its bounds and recipe. Load it "
            "into that module, and call spikeport.save(module, path)."
        )
    if {"x", "x_train"} & set(map(str.lower, arrays)):
        raise InputError(f"{origin} holds data, not a model. The model comes before the data.")
    if unknown := [key for key in arrays if not _KEY.fullmatch(key)]:
        raise InputError(
            f"{origin} has the key {unknown[0]!r}; a model has only {_KEYS}. "
            f"Export a ReLU network to ONNX, and give that. {GIVE_THE_MODULE}"
        )
    last = max((int(key.split(".")[1]) for key in arrays if key.startswith("layers.")), default=0)
    layers = [f"layers.{index}" for index in range(last + 1)]
    for part in ("encoder", *layers, "decoder"):
        if f"{part}.weight" not in arrays:
            raise InputError(f"{origin} has no {part}.weight; a model has {_KEYS}, K from 0.")
    try:
        signed = any((real_array(arrays[f"{k}.weight"], f"{k}.weight") < 0).any() for k in layers)
        return (SignedNetwork if signed else Network).from_layers(
            (arrays["encoder.weight"], arrays.get("encoder.bias")),
            [arrays[f"{layer}.weight"] for layer in layers],
            (arrays["decoder.weight"], arrays.get("decoder.bias")),
            delays=[arrays.get(f"{layer}.delay") for layer in layers],
        )
    except NetworkError as error:
        raise NetworkError(f"{origin}: {error}") from None


def spiking_layers(arrays: Arrays, origin: str) -> list[Any]:
    """The matrices of a file that has no encoder or decoder."""
    keys = [f"layers.{index}.weight" for index in range(len(arrays))]
    if not keys or set(keys) != set(arrays):
        raise InputError(
            f"{origin} has the keys {listed(list(arrays))}; with --chip-weights it needs "
            "layers.0.weight, layers.1.weight and so on, and nothing else."
        )
    return [arrays[key] for key in keys]


def to_layered(network: Model, *, whole: bool = True) -> Arrays:
    """The matrices of a chain of layers. If they must be the `whole` network, no more may exist."""
    if not isinstance(network, Network) or (
        whole and (network.horizon or network.last_spike is not None or network.takes_spikes)
    ):
        raise InputError(
            "The plain layered form cannot hold a ReLU or spike-train network, a horizon, "
            "--last-spike, or silent inputs. Use a .safetensors file."
        )
    if network.head.steps:
        raise InputError(
            f"This network ends in a {network.head.steps[0].function}, which plain layers cannot "
            "hold. Use a .safetensors file, or read the module without that last step."
        )
    slices = network.level_slices
    if (
        skips_a_level(network.n_inputs, network.levels)
        or (whole and network.clip)
        or list(network.outputs) != list(range(slices[-1].stop)[slices[-1]])
    ):
        raise InputError(
            "This network is not a plain chain of layers: it has skip edges, clipping, or outputs "
            "other than its last layer. Only our own .safetensors file holds that."
        )
    arrays = {"encoder.weight": network.encoder.weight, "encoder.bias": network.encoder.bias}
    for index, (block, before) in enumerate(zip(network.levels, slices, strict=False)):
        for name, values in (("weight", block.weights), ("delay", block.delays)):
            if values is not None:
                matrix = np.zeros((block.size, before.stop - before.start))
                matrix[block.targets, block.sources - before.start] = values
                arrays[f"layers.{index}.{name}"] = matrix
    return arrays | {"decoder.weight": network.decoder.weight, "decoder.bias": network.decoder.bias}
