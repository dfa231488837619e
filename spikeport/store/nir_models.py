"""Our NIR files. The graph cannot hold a whole deployment, so its metadata carries our own file."""

import hashlib
import io
import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load

from mapper import Deployment
from snn_models.model import Model
from spikeport.access import reading
from spikeport.arrays import check_hdf5
from spikeport.errors import InputError
from spikeport.store import own_format

_KEY = "spikeport"


def is_hdf5(path: Path) -> bool:
    with reading(path, "a model or deployment"), path.open("rb") as file:
        return file.read(4) == b"\x89HDF"


def to_bytes(graph: Any, deployment: Deployment) -> bytes:
    import h5py
    import nir

    buffer = io.BytesIO()
    nir.write(buffer, graph)
    with h5py.File(buffer, "r+") as file:
        stored = file["node/metadata"].create_group(_KEY)
        stored["graph_sha256"] = _digest(file)
        stored["deployment"] = np.frombuffer(own_format.to_bytes(deployment), np.uint8)
    return buffer.getvalue()


def read(path: Path) -> Model | Deployment | None:
    """`None` for a graph from another tool."""
    import h5py

    with reading(path, "a NIR file"):
        check_hdf5(path)
        with h5py.File(path, "r") as file:
            if (stored := file.get(f"node/metadata/{_KEY}")) is None:
                return None
            if stored["graph_sha256"].asstr()[()] != _digest(file):
                raise InputError(
                    f"{path} was changed after its export, and no longer matches the deployment "
                    "in it. Export it again, or run it and give its spikes with --recorded."
                )
            content = stored["deployment"][()].tobytes()
        arrays = load(content)
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    return own_format.from_parts(arrays, header.get("__metadata__", {"format": ""}), str(path))


def _digest(file: Any) -> str:
    """Of the graph's nodes, edges and metadata, but for our own entry."""
    digest = hashlib.sha256()

    def add(name: str, node: Any) -> None:
        if hasattr(node, "shape") and not name.startswith(f"metadata/{_KEY}"):
            values = np.asarray(node[()])
            digest.update(f"{name}{values.shape}".encode())
            digest.update(values.astype(bytes if values.dtype.kind in "OS" else "<f8").tobytes())

    file["node"].visititems(add)
    return digest.hexdigest()
