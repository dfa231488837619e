"""What it takes to reproduce a report."""

import hashlib
import inspect
import os
import platform
import shlex
from collections.abc import Callable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from affine_snn import Network
from hardware_profiles import Profile
from spikeport.files.own_format import digest
from spikeport.validation.report import Provenance, Report

_PACKAGES = ("spikeport", "numpy", "scipy", "numba", "brian2")
_POSITIONAL = ("model", "data")
_READ = (*_POSITIONAL, "calibration", "profile", "expect", "recorded")
# These change where a result goes or is computed, and not the result.
_NO_EFFECT = ("out", "output", "save_spikes", "executor", "scheduler")


def provenance(network: Network, samples_sha256: str) -> Provenance:
    versions = {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}
    return Provenance(
        versions=versions, network_sha256=digest(network), samples_sha256=samples_sha256
    )


def with_command(report: Report, function: Callable[..., Any], given: Mapping[str, Any]) -> Report:
    """Add the command line that equals a call, and the hashes of the files that it read."""
    words = ["spikeport", function.__name__]
    for name, parameter in inspect.signature(function).parameters.items():
        value = given[name]
        unchanged = isinstance(value, type(parameter.default)) and value == parameter.default
        if name in _POSITIONAL:
            words.append(_word(name, value))
        elif name not in _NO_EFFECT and not unchanged:
            words += [
                "--" + name.replace("_", "-"),
                *([] if value is True else [_word(name, value)]),
            ]
    paths = [Path(own) for name in _READ if isinstance(own := given.get(name), str | os.PathLike)]
    files = {str(path): _sha256(path) for path in paths if path.is_file()}
    own = report.provenance.model_copy(update={"command": shlex.join(words), "files": files})
    return report.model_copy(update={"provenance": own})


def _word(name: str, value: Any) -> str:
    """A value that was given in memory appears as its name in capitals."""
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    if name in _READ:
        return value.name if isinstance(value, Profile) else name.upper()
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
