"""What it takes to reproduce a report."""

import hashlib
import os
import platform
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path

from snn_models.model import Model
from spikeport.access import PathLike
from spikeport.results.records.checks import Provenance
from spikeport.results.report import Report
from spikeport.store.own_format import digest

_PACKAGES = ("spikeport", "numpy", "scipy", "numba", "brian2")


@cache
def _versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}


def provenance(network: Model, samples_sha256: str) -> Provenance:
    return Provenance(
        versions=_versions(), network_sha256=digest(network), samples_sha256=samples_sha256
    )


def with_command(report: Report, command: str, read: Iterable[PathLike]) -> Report:
    """Add the command line that repeats a run, and the hashes of those inputs that are files."""
    paths = dict.fromkeys(Path(path) for path in read if os.path.isfile(path))  # noqa: PTH113 (it may be too long)
    files = {str(path): _sha256(path) for path in paths}
    changed = report.provenance.model_copy(update={"command": command, "files": files})
    return report.model_copy(update={"provenance": changed})


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
