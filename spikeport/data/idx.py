"""A folder of IDX files, as MNIST and its relatives are published."""

import gzip
import math
import re
import struct
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikeport.access import check_size, reading
from spikeport.data.samples import Data, Samples
from spikeport.errors import InputError

_NAME = re.compile(r"(.*?)(train|t10k|test)[-_.](images|labels)[-_.]idx\d[-_.]ubyte(\.gz)?")


def read_idx_folder(folder: Path, name: str | None = None, test_only: bool = False) -> Data:
    """Pixels are flattened and divided by 255."""
    files = _find(folder)

    def split(key: str, title: str) -> Samples | None:
        if (key, "images") not in files:
            return None
        labels = _read(files[key, "labels"]) if (key, "labels") in files else None
        images = _read(files[key, "images"])
        return Samples(f"{name or folder} ({title})", images, labels, divisor=255.0)

    test = split("test", "test split")
    train = None if test_only and test else split("train", "training split")
    if test is not None:
        return Data(test, train)
    if train is not None:
        return Data(replace(train, training_split=True))
    raise InputError(
        f"{folder} holds no IDX images; it needs t10k-images-idx3-ubyte or "
        "train-images-idx3-ubyte, plain or as .gz."
    )


def _find(folder: Path) -> dict[tuple[str, str], Path]:
    files, prefixes = {}, set()
    for path in sorted(folder.iterdir()):
        match = _NAME.fullmatch(path.name.lower())
        if match and path.is_file() and not path.name.startswith("."):
            prefixes.add(match[1])
            files["train" if match[2] == "train" else "test", match[3]] = path
    if len(prefixes) > 1:
        raise InputError(
            f"{folder} holds several data sets ({', '.join(map(repr, sorted(prefixes)))}); "
            "put one in a folder of its own."
        )
    return files


def _read(path: Path) -> NDArray[Any]:
    packed = path.suffix.lower() == ".gz"
    opener, kind = (gzip.open, "a gzip file of IDX bytes") if packed else (open, "an IDX file")
    with reading(path, kind), opener(path, "rb") as file:
        magic = file.read(4)
        if magic[:3] != b"\0\0\x08":
            raise ValueError(f"it starts with {magic!r}")
        shape = struct.unpack(f">{magic[3]}I", file.read(4 * magic[3]))
        check_size(path, size := math.prod(shape))
        content = bytearray()
        # A piece at a time, so that a false header reserves no memory.
        while len(content) <= size and (piece := file.read(1 << 22)):
            content += piece
        if len(content) != size:
            raise ValueError(f"its header promises {size} bytes")
        return np.frombuffer(content, np.uint8).reshape(shape)
