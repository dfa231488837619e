"""Our own model and deployment files: safetensors, with a versioned JSON header.

Every released version must stay readable; `tests/formats` keeps a file of each. Earlier versions
lack only entries that have a default, and keep a ReLU network's ranges with the model, so one
reader serves them all.
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, fields, replace
from typing import Any

import numpy as np
from pydantic import TypeAdapter
from safetensors.numpy import save

from hardware_profiles import neuron_of
from mapper import Deployment, Options, Source
from mapper.deployment.coding import Coding
from mapper.deployment.deployment import uses_readouts
from mapper.deployment.finetuned import Finetuned
from mapper.deployment.host import Host
from simulator import Program
from snn_base.head import Head
from snn_base.projections import Projection, Sparse
from snn_base.values import Floats, Ints
from snn_models import Affine, Network
from snn_models.affine.signed_network import LeakyNetwork, SignedNetwork
from snn_models.ends import check_head
from snn_models.model import Model
from snn_models.origin import Clamping, TrainingRecord
from snn_models.relu.network import Layer, MaxPool, ReluLayer, ReluNetwork
from snn_models.relu.quantised_file import QuantisedFile
from snn_models.spike_trains.network import SpikeTrainNetwork
from spikeport.arrays import Arrays
from spikeport.errors import InputError, first_line
from spikeport.store.programs import (
    affine_arrays,
    level_arrays,
    program_fields,
    program_parts,
    stored_affine,
    stored_level,
)
from spikeport.store.spike_trains import trains_network, trains_parts

VERSION = 4
_READABLE = ("1", "2", "3", "4")
_MODEL, _DEPLOYMENT = "spikeport-model", "spikeport-deployment"
_DAMAGE = (ValueError, KeyError, TypeError, AttributeError, OverflowError)
_NONE = np.zeros(0, np.int64)
_FITS = ("fit_samples", "weight_fit_samples")
_SEEN = ("task", "columns", "score", "scored_samples", "most_clipped")
_SOURCE = ("calibration", "input_range", "usual_input_range", "passes", *_FITS, *_SEEN)
_AS_WRITTEN = ("parameters", "channel_axis")
_QUANTISED = ("batch_shape", "input_units", "output_units")
_NOT_COMPUTED_WITH = (
    "training",
    "training.sample_hashes",
    "clamping",
    "model_notes",
    "model_checked",
    *_AS_WRITTEN,
)
_WITH_THE_MODEL = ("source.lows", "source.ranges")
_SOURCE_ARRAYS = ("sample_hashes", "samples_outside", "feature_ranges")


def is_ours(metadata: dict[str, str]) -> bool:
    return metadata.get("format", "").startswith("spikeport-")


def digest(network: Model) -> str:
    """A hash of the network itself, the same whatever file it came from."""
    arrays, header = _network_parts(network, "")
    arrays = {key: array for key, array in arrays.items() if key not in _NOT_COMPUTED_WITH}
    header = {key: entry for key, entry in header.items() if key not in _NOT_COMPUTED_WITH}
    return _sha256(header, arrays)


def checksum(arrays: Arrays, metadata: dict[str, str]) -> str:
    """Over all that a file holds, apart from the checksum itself."""
    entries = sorted(entry for entry in metadata.items() if entry[0] != "sha256")
    types = sorted((name, array.dtype.name) for name, array in arrays.items())
    return _sha256([entries, types], arrays)


def _sha256(plain: Any, arrays: Arrays) -> str:
    found = hashlib.sha256(json.dumps(plain).encode())
    for name, array in sorted(arrays.items()):
        found.update(f"{name}{array.shape}".encode())
        found.update(np.ascontiguousarray(array).data)
    return found.hexdigest()


def to_bytes(value: Model | Deployment) -> bytes:
    is_model = isinstance(value, Model)
    arrays, header = _network_parts(value, "") if isinstance(value, Model) else _parts(value)
    kind = _MODEL if is_model else _DEPLOYMENT
    metadata = {"format": kind, "version": str(VERSION), "header": json.dumps(header)}
    # safetensors copies an array's memory as it lies, whatever its strides.
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    try:
        _value(arrays, metadata)
    except _DAMAGE as error:
        raise InputError(
            f"This {kind.removeprefix('spikeport-')} was not saved, since its file would not open "
            f"({_reason(error)}). If you did not change it by hand, please report this."
        ) from None
    return save(arrays, metadata | {"sha256": checksum(arrays, metadata)})


def _parts(deployment: Deployment) -> tuple[Arrays, dict[str, Any]]:
    program, coding, source = deployment.program, deployment.coding, deployment.source
    arrays, header = _graph_parts(coding, deployment.host, program.projections, "")
    on_chip = program_parts(program)
    arrays |= on_chip[0] | affine_arrays(deployment.host.original_decoder, "original_decoder")
    header |= _head_parts(deployment.host.head, deployment.host.decoder)
    header |= on_chip[1] | {
        "coding": coding.name,
        "softmax": deployment.host.softmax,
        "source": None,
    }
    for name in _coding_fields(type(coding)):
        value = getattr(coding, name)
        if not isinstance(value, Model):
            (arrays if isinstance(value, np.ndarray) else header)[name] = value
        elif source and value == source.network:
            header[name] = None  # it is stored once, with the source
        else:
            own_arrays, header[name] = _network_parts(value, f"{name}.")
            arrays |= own_arrays
    if source:
        source_arrays, header["source"] = _network_parts(source.network, "source.")
        seen = {f"source.{name}": getattr(source, name) for name in _SOURCE_ARRAYS}
        arrays |= source_arrays | {key: array for key, array in seen.items() if array is not None}
        header["source"] |= {name: getattr(source, name) for name in _SOURCE}
        header["source"] |= {"notes": source.warnings, "options": asdict(source.options)}
        if source.finetuning:
            header["source"]["finetuning"] = list(map(asdict, source.finetuning))
    return arrays, header


def _coding_fields(kind: type[Coding]) -> list[str]:
    """Its arrays and plain values. The others are stored with the graph, or follow from it."""
    return [each.name for each in fields(kind) if each.name not in ("encoder", "outputs", "clock")]


def from_parts(arrays: Arrays, metadata: dict[str, str], origin: str) -> Model | Deployment:
    kind, version = metadata["format"], metadata.get("version")
    if kind == "spikeport-checkpoint":
        raise InputError(f"{origin} is an unfinished run; repeat its train command to finish it.")
    sealed = "sha256" in metadata or version == str(VERSION)
    if sealed and version in _READABLE and metadata.get("sha256") != checksum(arrays, metadata):
        raise InputError(
            f"{origin} is damaged (its contents do not match its checksum). Save or copy it again."
        )
    if version not in _READABLE or kind not in (_MODEL, _DEPLOYMENT):
        raise InputError(
            f"{origin} is a {kind} file of version {version}; this Spikeport reads models and "
            f"deployments up to version {VERSION}. Upgrade Spikeport."
        )
    try:
        return _value(arrays, metadata)
    except _DAMAGE as error:
        raise InputError(
            f"{origin} is damaged ({_reason(error)}). Save or copy it again."
        ) from None


def _value(arrays: Arrays, metadata: dict[str, str]) -> Model | Deployment:
    header = json.loads(metadata["header"])
    if metadata["format"] == _MODEL:
        return _network(arrays, header, "")
    return _deployment(arrays, header)


def _reason(error: Exception) -> str:
    return f"it lacks {error}" if isinstance(error, KeyError) else first_line(error)


def _graph_parts(
    coded: Any, decoded: Any, levels: Sequence[Projection], prefix: str
) -> tuple[Arrays, dict[str, Any]]:
    arrays = affine_arrays(decoded.decoder, "decoder") | {"outputs": coded.outputs}
    if hasattr(coded, "encoder"):  # spike trains go to the chip as they are
        arrays |= affine_arrays(coded.encoder, "encoder")
    for index, level in enumerate(levels):
        arrays |= level_arrays(level, f"levels.{index}")
    header = {"levels": len(levels), "clip": decoded.clip}
    return {prefix + key: array for key, array in arrays.items()}, header


def _graph(arrays: Arrays, header: dict[str, Any], prefix: str, form: type) -> dict[str, Any]:
    encoded = "network" not in header
    return ({"encoder": stored_affine(arrays, f"{prefix}encoder")} if encoded else {}) | {
        "levels": tuple(
            stored_level(arrays, f"{prefix}levels.{k}", form) for k in range(header["levels"])
        ),
        "outputs": arrays[f"{prefix}outputs"],
        "decoder": stored_affine(arrays, f"{prefix}decoder"),
        "clip": header["clip"],
    }


def _network_parts(network: Model, prefix: str) -> tuple[Arrays, dict[str, Any]]:
    if isinstance(network, SpikeTrainNetwork):
        arrays, header = trains_parts(network, prefix)
    elif isinstance(network, ReluNetwork):
        arrays, header = _relu_parts(network, prefix)
    else:
        arrays, header = _graph_parts(network, network, network.levels, prefix)
    if isinstance(network, SignedNetwork):
        header["signed"] = True
    if isinstance(network, LeakyNetwork):
        header["time_constants"] = {"tau_mem": network.tau_mem, "tau_syn": network.tau_syn}
    if isinstance(network, Network) and network.horizon:
        header["model_horizon"] = network.horizon
    if isinstance(network, Network) and network.last_spike is not None:
        header["model_last_spike"] = network.last_spike
    if isinstance(network, Network) and network.softmax:
        header["softmax"] = network.softmax
    if isinstance(network, Network) and network.checked:
        header["model_checked"] = network.checked
    if network.training:
        header["training"] = vars(network.training).copy()
        arrays[f"{prefix}training.sample_hashes"] = header["training"].pop("sample_hashes")
    if network.clamping:
        header["clamping"] = asdict(network.clamping)
    if network.warnings:
        header["model_notes"] = network.warnings
    return arrays, header | _head_parts(network.head, network.decoder)


def _head_parts(head: Head, decoder: Affine) -> dict[str, str]:
    """A plain softmax has an entry of its own, as in the earlier versions."""
    return {} if head == Head.of_softmax(head.softmax, decoder.n_out) else {"head": head.to_json()}


def _head(header: dict[str, Any], decoder: Affine) -> Head:
    if "head" not in header:
        return Head.of_softmax(header.get("softmax"), decoder.n_out)
    check_head(head := Head.from_json(header["head"]), decoder)
    return head


def _network(arrays: Arrays, header: dict[str, Any], prefix: str) -> Model:
    warnings = tuple(map(str, header.get("model_notes", ())))
    if "convention" in header:
        network = trains_network(arrays, header, prefix, warnings)
        return replace(network, head=_head(header, network.decoder))
    if "layers" in header:
        return _relu_network(arrays, header, prefix, warnings)
    kind: type[Network] = SignedNetwork if header.get("signed") else Network
    kind = LeakyNetwork if "time_constants" in header else kind
    parts = _graph(arrays, header, prefix, kind.LEVEL) | header.get("time_constants", {})
    if stored := header.get("training"):
        hashes = arrays[f"{prefix}training.sample_hashes"]
        parts["training"] = TrainingRecord(sample_hashes=hashes, **stored)
    if stored := header.get("clamping"):
        parts["clamping"] = Clamping(**stored)
    parts["head"] = _head(header, parts["decoder"])
    parts["checked"] = str(header.get("model_checked", "")) or None
    parts["last_spike"] = header.get("model_last_spike")
    return kind(**parts, horizon=header.get("model_horizon"), warnings=warnings)


def _relu_parts(network: ReluNetwork, prefix: str) -> tuple[Arrays, dict[str, Any]]:
    found: dict[str, Any] = {"outputs": network.outputs}
    found |= affine_arrays(network.readout, "readout")
    for index, layer in enumerate(network.layers):
        found |= level_arrays(layer.synapses, f"levels.{index}")
        found[f"biases.{index}"] = getattr(layer, "bias", None)  # a max-pool has none
    layers = [{"name": one.name, "cap": str(getattr(one, "cap", np.inf))} for one in network.layers]
    for entry, one in zip(layers, network.layers, strict=True):
        if floor := getattr(one, "floor", 0.0):
            entry["floor"] = str(floor)
    header: dict[str, Any] = {"layers": layers, "input_shape": network.input_shape}
    header["softmax"] = network.softmax
    if file := network.quantised:
        found["quantised.graph"] = np.frombuffer(file.graph, np.uint8)
        header["quantised"] = {name: getattr(file, name) for name in _QUANTISED}
    arrays = {prefix + key: array for key, array in found.items() if array is not None}
    return arrays, header | {name: getattr(network, name) for name in ("macs", *_AS_WRITTEN)}


def _relu_network(
    arrays: Arrays, header: dict[str, Any], prefix: str, warnings: tuple[str, ...]
) -> ReluNetwork:
    def layer(index: int, name: str, cap: str, floor: str = "0") -> Layer:
        synapses = stored_level(arrays, f"{prefix}levels.{index}")
        if (bias := arrays.get(f"{prefix}biases.{index}")) is None:
            return MaxPool(str(name), synapses)
        return ReluLayer(str(name), synapses, bias, float(cap), float(floor))

    if file := header.get("quantised"):
        graph = arrays[f"{prefix}quantised.graph"].tobytes()
        file = QuantisedFile(graph, *(file[name] for name in _QUANTISED))
    return ReluNetwork(
        quantised=file or None,
        input_shape=header["input_shape"],
        layers=tuple(layer(index, **entry) for index, entry in enumerate(header["layers"])),
        outputs=arrays[f"{prefix}outputs"],
        readout=(readout := stored_affine(arrays, f"{prefix}readout")),
        macs=int(header["macs"]),
        head=_head(header, readout),
        warnings=warnings,
        **{name: _whole(header.get(name)) for name in _AS_WRITTEN},
    )


def _whole(entry: Any) -> int | None:
    return None if entry is None else int(entry)


def _source(arrays: Arrays, stored: dict[str, Any]) -> Source:
    low, high = stored["input_range"]
    usual_low, usual_high = stored.get("usual_input_range", (low, high))
    found: dict[str, Any] = {name: _whole(stored.get(name)) for name in _FITS}
    found |= {name: stored[name] for name in _SEEN if name in stored}
    if runs := stored.get("finetuning"):
        found["finetuning"] = TypeAdapter(tuple[Finetuned, ...]).validate_python(runs)
    return Source(
        network=_network(arrays, stored, "source."),
        options=Options(**stored["options"]),
        calibration=str(stored["calibration"]),
        sample_hashes=arrays["source.sample_hashes"],
        input_range=(float(low), float(high)),
        usual_input_range=(float(usual_low), float(usual_high)),
        samples_outside=arrays.get("source.samples_outside", _NONE),
        feature_ranges=arrays.get("source.feature_ranges"),
        passes=tuple(map(str, stored["passes"])),
        warnings=tuple(map(str, stored.get("notes", ()))),
        **found,
    )


def _deployment(arrays: Arrays, header: dict[str, Any]) -> Deployment:
    parts = _graph(arrays, header, "", Sparse)
    levels, decoder, clip = (parts.pop(name) for name in ("levels", "decoder", "clip"))
    # Early files name no coding, and only those of ReLU networks had reference spikes.
    kind = Coding.KINDS[header.get("coding", "relu" if header.get("references") else "affine")]
    stored: dict[str, Any] = {
        key.removeprefix("source."): arrays[key] for key in _WITH_THE_MODEL if key in arrays
    }
    stored |= header | arrays
    coded = {name: stored[name] for name in _coding_fields(kind) if name in stored}
    source = _source(arrays, header["source"]) if header["source"] else None
    if "network" in coded:
        shared = source.network if source and not header["network"] else None
        coded["network"] = shared or _network(arrays, header["network"], "network.")
    program = _program(program_fields(arrays, header), levels, coded["lags"], parts["outputs"])
    host = Host(
        coding=kind(**parts | coded, clock=program.clock),
        decoder=decoder,
        original_decoder=stored_affine(arrays, "original_decoder"),
        clip=clip,
        head=_head(header, decoder),
    )
    return Deployment(program, host, source)


def _program(stored: dict[str, Any], levels: Any, lags: Floats, outputs: Ints) -> Program:
    """Files leave out what follows from the graph."""
    n_inputs = len(lags) - sum(level.size for level in levels)
    readouts = uses_readouts(neuron_of(stored["profile"]), n_inputs, levels, outputs)
    return Program(**stored, projections=levels, n_inputs=n_inputs, uses_readouts=readouts)
