"""`spikeport.save`."""

from pathlib import Path

from hardware_profiles import Profile
from hardware_profiles.loading import from_tree, to_toml
from mapper import Deployment, Recording
from mapper.affine.integer_decoder import IntegerDecoder
from snn_models.model import Model
from spikeport.access import PathLike, is_onnx, write, write_npz
from spikeport.data.spike_lists import SpikeList, write_spikes
from spikeport.errors import InputError, warn
from spikeport.readers.models import as_model
from spikeport.store import own_format
from spikeport.store.layered import from_layered, to_layered

_RECORD_LOST = (
    "{} holds the matrices alone, so the model forgets its column names and training samples, and "
    "cannot warn you about them. Name the file .safetensors to keep them."
)


def save(value: Model | Deployment | Profile | Recording | IntegerDecoder, path: PathLike) -> None:
    """Store a model, deployment, profile, recording or integer decoder.

        spikeport.save(deployment, "net.safetensors")

    Name a model or a deployment *.safetensors, and `load` opens it again. A model named *.npz gets
    the plain layered form. A profile is *.toml, a decoder *.npz, and a recording *.csv, *.npz or
    *.nir. A failure leaves any earlier file as it was.
    """
    if isinstance(value, Recording):
        write_spikes(path, SpikeList.of(value), value.deployment.program)
        return
    if isinstance(value, IntegerDecoder):
        write_npz(path, vars(value))
        return
    if isinstance(value, Profile):
        from_tree(value.tree, f"{path} was not saved, since it would not open")
        write(path, to_toml(value))
        return
    value = as_model(value)
    (check_deployment_path if isinstance(value, Deployment) else check_model_path)(path)
    if isinstance(value, Model) and Path(path).suffix.lower() == ".npz":
        from_layered(arrays := to_layered(value), f"{path} was not saved, since it would not open")
        write_npz(path, arrays)
        if value.head.classifies:
            warn([f"{path} cannot hold classes or a threshold. Name it .safetensors to keep them."])
        if value.training:
            warn([_RECORD_LOST.format(path)])
    else:
        write(path, own_format.to_bytes(value))


def check_model_path(path: PathLike | None) -> None:
    if path is not None and is_onnx(Path(path)):
        raise InputError(f"{path}: Spikeport does not write ONNX files; name it .safetensors.")


def check_deployment_path(path: PathLike | None) -> None:
    check_model_path(path)
    if path is not None and Path(path).suffix.lower() == ".npz":
        raise InputError(f"{path}: an .npz file cannot hold a deployment; name it .safetensors.")
