"""Models and deployments from paths, torch modules and state dicts."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from hardware_profiles.corrections import outdated_figures
from mapper import Deployment
from snn_base.values import Floats
from snn_models.model import Model
from spikeport.access import PathLike, is_onnx, reading
from spikeport.arrays import Arrays, as_arrays, read_model_file
from spikeport.errors import InputError, warn
from spikeport.readers.author_style import (
    Bounds,
    Clamps,
    MissingClampsError,
    from_author_style,
    is_author_style,
)
from spikeport.store import nir_models, own_format
from spikeport.store.layered import from_layered, spiking_layers

Loaded = TypeVar("Loaded", bound=Model | Deployment)
Example = Callable[[], Floats] | None  # gives a few real samples, if they are needed

_NO_CLAMPS = Clamps()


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
        if ours := nir_models.read(path):
            return ours
        from spikeport.readers import nir_graphs

        with reading(path, "a NIR file"):
            return nir_graphs.read(path)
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
