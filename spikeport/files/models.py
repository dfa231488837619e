"""`load` and `save`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from affine_snn import Network
from hardware_profiles import Profile, to_toml
from mapper import Deployment
from spikeport.errors import InputError
from spikeport.files import own_format
from spikeport.files.access import PathLike, write, write_npz
from spikeport.files.arrays import as_arrays, read_model_file
from spikeport.files.layered import from_layered, to_layered


def load(path: PathLike) -> Network | Deployment:
    """Open a model or a deployment. Loading never runs code from the file."""
    arrays, metadata = read_model_file(Path(path))
    if own_format.is_ours(metadata):
        return own_format.from_parts(arrays, metadata, str(path))
    return from_layered(arrays, str(path))


def save(value: Network | Deployment | Profile, path: PathLike) -> None:
    """Store a model, deployment or profile. A model named *.npz gets the plain layered form."""
    if isinstance(value, Profile):
        write(path, to_toml(value))
        return
    value = as_model(value)
    if isinstance(value, Deployment):
        check_deployment_path(path)
    if isinstance(value, Network) and Path(path).suffix.lower() == ".npz":
        write_npz(path, to_layered(value))
    else:
        write(path, own_format.to_bytes(value))


def check_deployment_path(path: PathLike) -> None:
    if Path(path).suffix.lower() == ".npz":
        raise InputError(f"{path}: an .npz file cannot hold a deployment; name it .safetensors.")


def as_model(source: Any) -> Network | Deployment:
    """From a path, a value, one of our torch modules, or a state dict."""
    if isinstance(source, Network | Deployment):
        return source
    if isinstance(source, str | os.PathLike):
        return load(source)
    if hasattr(source, "to_network"):
        return source.to_network()
    if isinstance(source, Mapping):
        return from_layered(as_arrays(source, "The state dict"), "The state dict")
    raise InputError(
        f"The model is a {type(source).__name__}; give a path, a Network, a Deployment or a "
        "state dict."
    )


def as_network(source: Any) -> Network:
    """The model itself, or the one that a deployment was mapped from."""
    value = as_model(source)
    if isinstance(value, Network):
        return value
    if value.source is None:
        raise InputError("This deployment does not hold its source network; map the model again.")
    return value.source.network
