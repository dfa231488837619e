"""Named arrays from .npy, .npz, safetensors and torch files. None of them may run code."""

import pickle
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

from spikeport.access import check_size, reading
from spikeport.errors import GIVE_THE_MODULE, InputError

Arrays = dict[str, NDArray[Any]]


def read_npy(path: Path) -> NDArray[Any]:
    with reading(path, "a NumPy .npy file of numbers"):
        return np.lib.format.open_memmap(path, mode="r")


def read_npz(path: Path) -> Arrays:
    with reading(path, "a NumPy .npz file of numbers"):
        _check_unpacked_size(path)
        with np.load(path, allow_pickle=False) as archive:
            return {key: np.asarray(archive[key]) for key in archive.files}


def read_model_file(path: Path) -> tuple[Arrays, dict[str, str] | None]:
    """Arrays, and metadata if it is safetensors. The content decides, not the extension."""
    with reading(path, "a model or deployment (.safetensors, .npz or a torch state dict)"):
        check_size(path, path.stat().st_size)
        with path.open("rb") as file:
            start = file.read(9)
        if start.startswith(b"PK"):
            names = _check_unpacked_size(path)
            if any(name.endswith("data.pkl") for name in names):
                return _read_torch(path), None
            if not any(name.endswith(".npy") for name in names):
                raise ValueError("it holds no arrays")
            return read_npz(path), None
        if start.startswith(b"\x80") and start[8:] != b"{":
            return _read_torch(path), None
        if start[8:] != b"{":
            raise ValueError("it does not begin as such files do")
        return _read_safetensors(path)


def as_arrays(tensors: Mapping[Any, Any], origin: str) -> Arrays:
    """A state dict's tensors as NumPy arrays, which have no bfloat16."""
    for key in ("state_dict", "model_state_dict", "model"):
        if isinstance(tensors.get(key), Mapping):
            return as_arrays(tensors[key], origin)
    arrays = {}
    for key, value in tensors.items():
        if hasattr(value, "detach"):
            value = value.detach().cpu().to_dense()
            value = (value.double() if value.is_floating_point() else value).numpy()
        if not isinstance(value, np.ndarray | list):
            raise InputError(
                f"{origin}: {key!r} is a {type(value).__name__}, not a tensor. "
                "Save the module's state_dict()."
            )
        arrays[str(key)] = value
    return arrays  # type: ignore[return-value]


def check_hdf5(path: Path) -> None:
    """Refuse a file that unpacks past the limit, or that would have other files read."""
    import h5py

    total, seen = 0, set()
    with h5py.File(path, "r") as file:
        groups = [file["/"]]
        for group in groups:
            for name in group:
                is_hard = isinstance(group.get(name, getlink=True), h5py.HardLink)
                if not is_hard or (node := group[name]) in seen:
                    raise ValueError(f"{name} is a link")
                seen.add(node)
                if isinstance(node, h5py.Group):
                    groups.append(node)
                elif node.external is not None or node.is_virtual:
                    raise ValueError(f"{name} is a link")
                else:
                    total += node.nbytes
    check_size(path, total)


def _check_unpacked_size(path: Path) -> list[str]:
    with zipfile.ZipFile(path) as archive:
        check_size(path, sum(entry.file_size for entry in archive.infolist()))
        return archive.namelist()


def _read_safetensors(path: Path) -> tuple[Arrays, dict[str, str]]:
    with safe_open(path, "np") as file:
        keys, metadata = file.keys(), file.metadata() or {}
        if all(file.get_slice(key).get_dtype() != "BF16" for key in keys):
            return {key: file.get_tensor(key) for key in keys}, metadata
    from safetensors.torch import load_file

    return as_arrays(load_file(path), str(path)), metadata


def _read_torch(path: Path) -> Arrays:
    import torch

    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise InputError(
            f"{path} holds Python objects besides tensors, and loading those could run code. "
            "Save an affine network with torch.save(module.state_dict(), path), and export a ReLU "
            f"network to ONNX. {GIVE_THE_MODULE}"
        ) from None
    if not isinstance(content, Mapping):
        raise InputError(f"{path} holds a {type(content).__name__}; save a state dict instead.")
    return as_arrays(content, str(path))
