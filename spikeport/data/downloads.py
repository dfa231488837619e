"""Public data sets by name, downloaded once."""

import gzip
import hashlib
import logging
import os
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from spikeport.access import reading
from spikeport.errors import InputError, first_line

_TIMEOUT_S = 20
FILES = (
    "t10k-images-idx3-ubyte.gz",
    "t10k-labels-idx1-ubyte.gz",
    "train-images-idx3-ubyte.gz",
    "train-labels-idx1-ubyte.gz",
)


@dataclass(frozen=True)
class DataSet:
    url: str
    # Of the unpacked `FILES`: distributions compress them anew, and those copies are as good.
    sha256: tuple[str, ...]


DATA_SETS = {
    "mnist": DataSet(
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        (
            "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
            "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
            "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
            "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
        ),
    ),
    "fashion-mnist": DataSet(
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        (
            "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
            "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
            "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
            "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
        ),
    ),
}


def cache_folder() -> Path:
    import pooch

    return Path(os.environ.get("SPIKEPORT_DATA") or pooch.os_cache("spikeport"))


def fetch(name: str) -> Path:
    """The folder that holds the data set, under `SPIKEPORT_DATA` or the user's cache."""
    import pooch

    pooch.get_logger().setLevel(logging.WARNING)
    data_set, folder = DATA_SETS[name], cache_folder() / name
    for file, sha256 in zip(FILES, data_set.sha256, strict=True):
        if (folder / file).exists():
            _verify(folder / file, sha256, f"{folder / file}", "Delete it, and run again.")
            continue
        try:
            download = partial(_download, sha256)
            pooch.retrieve(data_set.url + file, None, file, folder, downloader=download)
        except OSError as error:
            raise InputError(
                f"{name} could not be downloaded ({first_line(error)[:80]}). Get "
                f"{', '.join(FILES)} from {data_set.url} and put them in {folder}, or give the "
                "folder that holds them as DATA."
            ) from None
    return folder


def _download(sha256: str, url: str, draft: str, owner: Any) -> None:
    import pooch

    pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), timeout=_TIMEOUT_S)(url, draft, owner)
    _verify(Path(draft), sha256, url, "Try again later, or give a folder with the files as DATA.")


def _verify(path: Path, sha256: str, name: str, remedy: str) -> None:
    with reading(path, "a gzip file"), gzip.open(path) as file:
        found = hashlib.file_digest(file, "sha256").hexdigest()
    if found != sha256:
        raise InputError(f"{name} unpacks to checksum {found[:12]}…, not {sha256[:12]}…. {remedy}")
