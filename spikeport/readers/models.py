"""Models and deployments from paths, torch modules and state dicts."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from hardware_profiles.corrections import outdated_figures
from mapper import Deployment, Options
from snn_base.values import Floats, NetworkError
from snn_models.model import Model
from snn_models.spike_trains.network import SpikeTrainNetwork
from spikeport.access import is_onnx, reading
from spikeport.arrays import Arrays, as_arrays, read_model_file
from spikeport.errors import InputError, warn
from spikeport.readers.author_style import (
    Clamps,
    MissingFlagsError,
    from_author_style,
    is_author_style,
)
from spikeport.readers.labelling import Classes, relabelled
from spikeport.readers.silence import with_last_spike
from spikeport.store import nir_models, own_format
from spikeport.store.layered import from_layered, spiking_layers

Loaded = TypeVar("Loaded", bound=Model | Deployment)
Example = Callable[[], Floats] | None  # gives a few real samples, if they are needed
Choices = str | Mapping[str, Any] | None  # of a convention, as "key=value,key=value" or a dict

# The flags on how data is fed, with their fields in a spike-train network.
_ON_EVENTS = {"duration": "duration_s", "time_origin": "time_origin"}
_ON_DATA = {"bin": "bin_s", "carry_over": "carry_over", "input": "input"} | _ON_EVENTS
_FOR_TRAINS = ("framework", "dt", "reset", "convention", "readout", *_ON_DATA)


@dataclass(frozen=True)
class Reading(Clamps):
    """The user's flags that say what a model's file leaves out."""

    framework: str | None = None
    dt: float | None = None
    reset: str | None = None
    convention: Choices = None
    readout: str | None = None
    bin: float | None = None
    carry_over: bool | None = False
    duration: float | None = None
    time_origin: str | None = None
    input: str | None = None
    steps: int | None = None  # of a constant input; other kinds of model leave it to the mapper
    output_name: str | None = None
    classes: Classes = None
    threshold: float | None = None

    @property
    def for_trains(self) -> dict[str, Any]:
        """Those that were given, of the flags for spike-train networks."""
        flags = {name: getattr(self, name) for name in _FOR_TRAINS}
        return {name: one for name, one in flags.items() if one is not None and one is not False}

    def for_mapping(self, options: Options, given: Model | Deployment) -> Options:
        """With --steps, unless that went into the model."""
        return replace(options, steps=self._steps_left(given))

    def _steps_left(self, given: Model | Deployment) -> int | None:
        return None if isinstance(given, SpikeTrainNetwork) else self.steps

    def without_mapping(self, given: Loaded) -> Loaded:
        """For commands that map nothing, where --steps has no other meaning."""
        if self._steps_left(given) is not None:
            raise InputError(
                "Here --steps says how long a spike-train network sees a constant input. This "
                "model is none, or was already mapped. Leave it out."
            )
        return given

    def task(self, task: str | None) -> str | None:
        """The user's task, which these flags may imply."""
        if self.classes is None and self.threshold is None:
            return task
        if task == "regress":
            raise InputError("--classes and --threshold are for labels; drop --task regress.")
        return task or "classify"

    def applied(self, value: Loaded) -> Loaded:
        """For all but NIR graphs. How data is fed may change for a model; nothing else may.

        A deployment can still be told where samples of events begin and end.
        """
        flags, source = self.for_trains, getattr(value, "source", None)
        found: Any = value
        if isinstance(value, SpikeTrainNetwork):
            found = _fed(value, flags, _ON_DATA)
        elif flags and source and isinstance(source.network, SpikeTrainNetwork):
            network = _fed(source.network, flags, _ON_EVENTS)
            found = found.changed(source=replace(source, network=network))
        if flags:
            raise InputError(
                f"Leave out {', '.join('--' + name.replace('_', '-') for name in flags)}: such "
                "flags say how to run a NIR graph from another tool. This model is none, or was "
                "already read and holds its settings."
            )
        return found


def _fed(network: Any, flags: dict[str, Any], names: Mapping[str, str]) -> Any:
    """The network with those of the flags that `names` has, which are taken out of `flags`."""
    given = {field: flags.pop(name) for name, field in names.items() if name in flags}
    if all(getattr(network, field) == value for field, value in given.items()):
        return network
    try:
        return replace(network, **given)
    except NetworkError as error:
        raise InputError(str(error)) from None


_NO_FLAGS = Reading()


def warned_if_outdated(model: Loaded) -> Loaded:
    """For callers that write no report, in whose warnings this would otherwise stand."""
    if isinstance(model, Deployment):
        warn(outdated_figures(model.profile))
    return model


def _from_arrays(arrays: Arrays, origin: str, flags: Reading, ordered: bool) -> Model:
    # Wrappers for several GPUs, or for compiling, put their own name before every key.
    for prefix in ("module.", "_orig_mod."):
        if all(key.startswith(prefix) for key in arrays):
            arrays = {key.removeprefix(prefix): value for key, value in arrays.items()}
    if is_author_style(arrays):
        return flags.applied(from_author_style(arrays, origin, flags, ordered))
    flags.refuse_bounds(origin)
    return flags.applied(from_layered(arrays, origin))


def as_model(
    source: Any, flags: Reading = _NO_FLAGS, example: Example = None
) -> Model | Deployment:
    """From a path, a value, a NIR graph, a torch module, or a state dict."""
    is_file = isinstance(source, str | os.PathLike)
    if flags.output_name is not None and not (is_file and is_onnx(Path(source))):
        raise InputError(
            "--output-name picks an output of an .onnx file. This model is none, or was already "
            "read with one output. Leave it out."
        )
    given = with_last_spike(_read(source, flags, example), flags.last_spike)
    if isinstance(given, SpikeTrainNetwork) and flags.steps is not None:
        given = _fed(given, {"steps": flags.steps}, {"steps": "constant_steps"})
    return relabelled(given, flags.classes, flags.threshold)


def _read(source: Any, flags: Reading, example: Example) -> Model | Deployment:
    if isinstance(source, Model | Deployment):
        return flags.applied(source)
    if isinstance(source, str | os.PathLike):
        return _from_file(Path(source), flags, example)
    if any(kind.__name__ == "NIRGraph" for kind in type(source).__mro__):
        flags.refuse_bounds("The graph")
        return _from_nir(source, "The graph", flags)
    if _converts_itself(source):
        return flags.applied(source.to_network())
    if hasattr(source, "named_modules"):
        flags.refuse_bounds("A torch module")
        return _from_module(source, flags, example() if example else None)
    if isinstance(source, Mapping):
        return _from_arrays(as_arrays(source, "The state dict"), "The state dict", flags, True)
    raise InputError(
        f"The model is a {type(source).__name__}; give a path, a Network, a Deployment, a NIR "
        "graph, a torch module or a state dict."
    )


def _from_file(path: Path, flags: Reading, example: Example) -> Model | Deployment:
    if is_onnx(path):
        from spikeport.readers.onnx.reading import from_onnx

        flags.refuse_bounds(path)
        return flags.applied(from_onnx(path, example() if example else None, flags.output_name))
    if nir_models.is_hdf5(path):
        flags.refuse_bounds(path)
        if ours := nir_models.read(path):
            return flags.applied(ours)
        with reading(path, "a NIR file"):
            return _from_nir(path, str(path), flags)
    arrays, metadata = read_model_file(path)
    if metadata and own_format.is_ours(metadata):
        flags.refuse_bounds(path)
        return flags.applied(own_format.from_parts(arrays, metadata, str(path)))
    return _from_arrays(arrays, str(path), flags, ordered=metadata is None)


def _converts_itself(module: Any) -> bool:
    """An inherited `to_network` knows nothing of the methods that a subclass has replaced."""
    own: set[str] = set()
    for kind in type(module).__mro__:
        if "to_network" in vars(kind):
            return not own & {name for name in vars(kind) if not name.startswith("__")}
        own |= vars(kind).keys()
    return hasattr(module, "to_network")


def _from_module(module: Any, flags: Reading, samples: Floats | None) -> Model:
    from spikeport.readers.modules.running import has_neurons

    if not has_neurons(module, origin := f"The {type(module).__name__}"):
        from spikeport.readers.modules.affine.reading import from_affine_module

        if affine := from_affine_module(module, samples, origin):
            return flags.applied(affine)
        from spikeport.readers.onnx.reading import from_module

        return flags.applied(from_module(module, samples))
    from spikeport.readers.modules.reading import from_spiking_module

    given = flags.for_trains | ({} if flags.steps is None else {"steps": flags.steps})
    return _fed(from_spiking_module(module, samples, given, origin), given, _ON_DATA)


def _from_nir(source: Any, origin: str, flags: Reading) -> Model:
    from spikeport.readers.nir.entry import from_nir

    network = from_nir(source, origin, flags.for_trains)
    return _fed(network, flags.for_trains, _ON_DATA)


def as_layers(source: Any) -> list[Any]:
    """Weight matrices from a file, a state dict or a list."""
    if isinstance(source, str | os.PathLike):
        return spiking_layers(read_model_file(Path(source))[0], str(source))
    if isinstance(source, Mapping):
        return spiking_layers(as_arrays(source, "The state dict"), "The state dict")
    if not isinstance(source, list | tuple) or not source:
        raise InputError("With chip_weights, give a file, a state dict or a list of matrices.")
    return list(source)


def as_network(source: Any, flags: Reading = _NO_FLAGS, example: Example = None) -> Model:
    """The model itself, or the one that a deployment was mapped from."""
    value = as_model(source, flags, example)
    if isinstance(value, Model):
        return value
    if value.source is None:
        raise InputError("This deployment does not hold its source network; map the model again.")
    return value.source.network


def as_deployment(source: Any, command: str) -> Deployment:
    try:
        value = None if hasattr(source, "named_modules") else as_model(source)
    except MissingFlagsError:  # so it is a model, and this command has no flags for reading it
        value = None
    if not isinstance(value, Deployment):
        raise InputError(
            f"{command} takes a deployment, and this is a model. "
            "Run map on it first, and give the file that it writes."
        )
    return value
