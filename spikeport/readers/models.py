"""`load` and `save`."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from hardware_profiles import Profile
from hardware_profiles.corrections import outdated_figures
from hardware_profiles.loading import to_toml
from mapper import Deployment, Recording
from mapper.affine.integer_decoder import IntegerDecoder
from snn_base.values import Floats
from snn_models.model import Model
from spikeport.access import PathLike, is_onnx, write, write_npz
from spikeport.arrays import Arrays, as_arrays, read_model_file
from spikeport.data.spike_lists import SpikeList, write_spikes
from spikeport.errors import InputError, warn
from spikeport.readers.author_style import (
    Bounds,
    Clamps,
    MissingClampsError,
    from_author_style,
    is_author_style,
)
from spikeport.store import nir_models, own_format
from spikeport.store.layered import from_layered, spiking_layers, to_layered

Loaded = TypeVar("Loaded", bound=Model | Deployment)
Example = Callable[[], Floats] | None  # gives a few real samples, if they are needed

_NO_CLAMPS = Clamps()
_RECORD_LOST = (
    "{} holds the matrices alone, so the model forgets its column names and training samples, and "
    "cannot warn you about them. Name the file .safetensors to keep them."
)


def load(
    path: PathLike, *, weight_bounds: Bounds = None, max_delay: float | None = None
) -> Model | Deployment:
    """Open a model or a deployment. Loading never runs code from the file.

    A checkpoint in the style of the paper's authors needs the bounds that its code clamps to.
    """
    return warned_if_outdated(_from_file(Path(path), Clamps(weight_bounds, max_delay)))


def warned_if_outdated(model: Loaded) -> Loaded:
    """For callers that write no report, in whose warnings this would otherwise stand."""
    if isinstance(model, Deployment):
        warn(outdated_figures(model.profile))
    return model


def _from_file(path: Path, clamps: Clamps, example: Example = None) -> Model | Deployment:
    if is_onnx(path):
        from spikeport.readers.relu.reading import from_onnx

        clamps.refuse_if_given(str(path))
        return from_onnx(path, example() if example else None)
    if nir_models.is_hdf5(path):
        clamps.refuse_if_given(str(path))
        return nir_models.read(path)
    arrays, metadata = read_model_file(path)
    if metadata and own_format.is_ours(metadata):
        clamps.refuse_if_given(str(path))
        return own_format.from_parts(arrays, metadata, str(path))
    return _from_arrays(arrays, str(path), clamps, ordered=metadata is None)


def _from_arrays(arrays: Arrays, origin: str, clamps: Clamps, ordered: bool) -> Model:
    # Wrappers for several GPUs, or for compiling, put their own name before every key.
    for prefix in ("module.", "_orig_mod."):
        if all(key.startswith(prefix) for key in arrays):
            arrays = {key.removeprefix(prefix): value for key, value in arrays.items()}
    if is_author_style(arrays):
        return from_author_style(arrays, origin, clamps, ordered)
    clamps.refuse_if_given(origin)
    return from_layered(arrays, origin)


def save(value: Model | Deployment | Profile | Recording | IntegerDecoder, path: PathLike) -> None:
    """Store a model, deployment, profile, recording or integer decoder.

    A model named *.npz gets the plain layered form. A recording is *.csv, *.npz or *.nir.
    """
    if isinstance(value, Recording):
        write_spikes(path, SpikeList.of(value), value.deployment.program)
        return
    if isinstance(value, IntegerDecoder):
        write_npz(path, vars(value))
        return
    if isinstance(value, Profile):
        write(path, to_toml(value))
        return
    value = as_model(value)
    if isinstance(value, Deployment):
        check_deployment_path(path)
    if isinstance(value, Model) and Path(path).suffix.lower() == ".npz":
        write_npz(path, to_layered(value))
        if value.training:
            warn([_RECORD_LOST.format(path)])
    else:
        write(path, own_format.to_bytes(value))


def check_deployment_path(path: PathLike | None) -> None:
    if path is not None and Path(path).suffix.lower() == ".npz":
        raise InputError(f"{path}: an .npz file cannot hold a deployment; name it .safetensors.")


def as_model(
    source: Any, clamps: Clamps = _NO_CLAMPS, example: Example = None
) -> Model | Deployment:
    """From a path, a value, a torch module, or a state dict."""
    if isinstance(source, Model | Deployment):
        return source
    if isinstance(source, str | os.PathLike):
        return _from_file(Path(source), clamps, example)
    if hasattr(source, "to_network"):
        return source.to_network()
    if hasattr(source, "named_modules"):
        from spikeport.readers.relu.reading import from_module

        clamps.refuse_if_given("A torch module")
        return from_module(source, example() if example else None)
    if isinstance(source, Mapping):
        return _from_arrays(as_arrays(source, "The state dict"), "The state dict", clamps, True)
    raise InputError(
        f"The model is a {type(source).__name__}; give a path, a Network, a Deployment, a torch "
        "module or a state dict."
    )


def as_layers(source: Any) -> list[Any]:
    """Weight matrices from a file, a state dict or a list."""
    if isinstance(source, str | os.PathLike):
        return spiking_layers(read_model_file(Path(source))[0], str(source))
    if isinstance(source, Mapping):
        return spiking_layers(as_arrays(source, "The state dict"), "The state dict")
    if not isinstance(source, list | tuple) or not source:
        raise InputError("With chip_weights, give a file, a state dict or a list of matrices.")
    return list(source)


def as_network(source: Any, clamps: Clamps = _NO_CLAMPS, example: Example = None) -> Model:
    """The model itself, or the one that a deployment was mapped from."""
    value = as_model(source, clamps, example)
    if isinstance(value, Model):
        return value
    if value.source is None:
        raise InputError("This deployment does not hold its source network; map the model again.")
    return value.source.network


def as_deployment(source: Any, command: str) -> Deployment:
    try:
        value = None if hasattr(source, "named_modules") else as_model(source)
    except MissingClampsError:  # so it is a model, and this command has no flags for its bounds
        value = None
    if not isinstance(value, Deployment):
        raise InputError(
            f"{command} takes a deployment, and this is a model. "
            "Run map on it first, and give the file that it writes."
        )
    return value
