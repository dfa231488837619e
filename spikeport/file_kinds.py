"""What a file is, by its content, for messages about one that was given in the wrong place."""

import codecs
import gzip
import math
import pickletools
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np


class Kind(NamedTuple):
    what: str
    advice: str
    mark: str = ""  # a word by which readers of this kind name what they read


_AS_MODEL = "Give it as the model, which comes before the data"
_AS_DATA = "Give it as the data, which comes after the model"
_NOT_READ = "Spikeport does not read those"
_TEXT = Kind(
    "a text file", "A table is given as the data, named *.csv, and a profile with --profile", "CSV"
)
_PICTURE = Kind("a picture", "Save your pictures together as one .npy array, and give that as data")
_SIGNATURES = {
    b"\x89PNG": _PICTURE,
    b"\xff\xd8\xff": _PICTURE,
    b"%PDF": Kind("a PDF document", _NOT_READ),
    b"PAR1": Kind("a Parquet table", "Save it as CSV, and give that as the data"),
    b"MATLAB": Kind("a MATLAB file", "Save its arrays with numpy.savez"),
    b"RIFF": Kind("a sound or video file", "Save its features as .npy, and give that as the data"),
}


def kind_of(path: Path) -> Kind | None:
    """`None` for a file that is damaged, or that we do not know."""
    with suppress(Exception), path.open("rb") as file:
        start = file.read(4096)
        for signature, kind in _SIGNATURES.items():
            if start.startswith(signature):
                return kind
        for signature, identify in _CONTAINERS.items():
            if start.startswith(signature) and start[8:9] != b"{":
                return identify(path)
        text = codecs.getincrementaldecoder("utf-8-sig")("replace").decode(start)
        if len(start) > 8 and "".join(text.split()).isprintable() and "\ufffd" not in text:
            return _TEXT
        return _safetensors(path)
    return None


def _npy(path: Path) -> Kind:
    np.lib.format.open_memmap(path, mode="r")
    return Kind("a single NumPy array", f"{_AS_DATA}, named *.npy", ".npy")


def _zip(path: Path) -> Kind:
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
    if any(name.endswith("data.pkl") for name in names):
        advice = "A state dict is given as the model, named *.pt; save data with numpy.savez"
        return Kind("a file from torch.save", advice, "torch")
    if all(name.endswith(".npy") for name in names):
        advice = "Name it *.npz. Weights are given as the model, and samples as the data after it"
        return Kind("a NumPy .npz archive", advice, ".npz")
    if "xl/workbook.xml" in names:
        return Kind("an Excel workbook", "Save its sheet as CSV, and give that as the data")
    if "model.weights.h5" in names:
        return Kind("a Keras model", "Export it as ONNX, and give that as the model")
    return Kind("a zip archive", "Unpack it, and give the file that it holds")


def _hdf5(path: Path) -> Kind:
    import h5py

    with h5py.File(path, "r") as file:
        names = set(file)
    if "node" in names:
        return Kind("a NIR graph", f"{_AS_MODEL}, named *.nir", "a NIR file")
    if "nodes" in names:
        return Kind("NIR data", f"{_AS_DATA}, named *.nir, or with --recorded", "NIR event")
    if "spikes" in names:
        return Kind("an HDF5 file of spikes", f"{_AS_DATA}, named *.h5", "HDF5")
    if "model_weights" in names:
        return Kind("a Keras model", "Export it as ONNX, and give that as the model")
    return Kind("an HDF5 file that is not NIR", "Save its arrays with numpy.savez", "HDF5")


def _gzip(path: Path) -> Kind:
    with gzip.open(path) as file:
        file.seek(1 << 28)  # which fails if the file is cut short before that
    return Kind("compressed with gzip", "Unpack it, and give the file that it holds", "gzip")


def _pickle(path: Path) -> Kind:
    with path.open("rb") as file:
        for _ in pickletools.genops(file):  # this only parses, and fails if the end is missing
            pass
    return Kind("a Python pickle", "Save its arrays with numpy.savez", "torch")


def _onnx(path: Path) -> Kind | None:
    import onnx

    graph = onnx.load(path, format="protobuf", load_external_data=False).graph
    return Kind("an ONNX model", f"{_AS_MODEL}, named *.onnx", "ONNX") if graph.node else None


def _idx(path: Path) -> Kind | None:
    shape = np.fromfile(path, ">u4", np.fromfile(path, np.uint8, 4)[3], offset=4).tolist()
    whole = path.stat().st_size == 4 + 4 * len(shape) + math.prod(shape)
    return (
        Kind("an IDX file", "Give the folder that holds it as the data", "IDX") if whole else None
    )


def _safetensors(path: Path) -> Kind:
    from safetensors import safe_open

    with safe_open(path, "np") as file:
        form = (file.metadata() or {}).get("format", "")
    if form == "spikeport-checkpoint":
        return Kind("an unfinished training run", "Repeat its train command", "checkpoint")
    ours = {"spikeport-model": "a Spikeport model", "spikeport-deployment": "a deployment"}
    what = ours.get(form, "a safetensors file")
    return Kind(what, f"{_AS_MODEL}, named *.safetensors", ".safetensors")


_CONTAINERS = {
    b"\x93NUMPY": _npy,
    b"PK\x03\x04": _zip,
    b"\x89HDF": _hdf5,
    b"\x1f\x8b": _gzip,
    b"\x00\x00\x08": _idx,
    b"\x80": _pickle,
    b"\x08": _onnx,
}
