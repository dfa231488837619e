"""What it takes to reproduce a report."""

import hashlib
import inspect
import os
import platform
import shlex
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from hardware_profiles import Profile
from mapper.options import flag
from snn_models.model import Model
from spikeport.results.measurements import Provenance
from spikeport.results.report import Report
from spikeport.store.own_format import digest

_PACKAGES = ("spikeport", "numpy", "scipy", "numba", "brian2")
_POSITIONAL = ("model", "data")
_READ = (*_POSITIONAL, "calibration", "profile", "expect", "recorded", "host", "baseline")


@cache
def _versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}


def provenance(network: Model, samples_sha256: str) -> Provenance:
    return Provenance(
        versions=_versions(), network_sha256=digest(network), samples_sha256=samples_sha256
    )


def with_command(report: Report, function: Callable[..., Any], *values: Any, **more: Any) -> Report:
    """Add the command line that equals a call, and the hashes of the files that it read.

    `values` are the call's option values, whose fields are named as its keywords.
    """
    given = more | {name: field for value in values for name, field in vars(value).items()}
    words = ["spikeport", function.__name__]
    for name, parameter in inspect.signature(function).parameters.items():
        value = given.get(name, parameter.default)
        unchanged = isinstance(value, type(parameter.default)) and value == parameter.default
        if name in _POSITIONAL:
            words.append(_word(name, value))
        elif not unchanged:
            words += [flag(name)] if value is True else [flag(name), _word(name, value)]
    paths = [Path(given[name]) for name in _READ if isinstance(given.get(name), str | os.PathLike)]
    files = {str(path): _sha256(path) for path in paths if path.is_file()}
    changed = report.provenance.model_copy(update={"command": shlex.join(words), "files": files})
    return report.model_copy(update={"provenance": changed})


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
