"""The computer beside the chip, which runs the encoder and decoder."""

import os
from functools import cache
from pathlib import Path

from pydantic import Field, ValidationError

from hardware_profiles.loading import explained, figure_of, read_toml
from hardware_profiles.schema import ProfileError, Section
from hardware_profiles.units import Joules

DEFAULT_HOST = "datapath-45nm"
_HOSTS = Path(__file__).parent / "hosts"


class HostProfile(Section):
    name: str = Field(min_length=1, max_length=200)
    """The name that reports show."""
    description: str = ""
    """One sentence about the host."""
    sources: dict[str, str] = Field(default={})
    """The publications or files that its price comes from, each under a short name."""
    multiply_add: Joules = Field(gt=0)
    """The energy of one multiply-add."""
    real: bool = Field(default=True, strict=True)
    """Whether that is the price of a whole processor, and not of its arithmetic alone."""


def host_names() -> list[str]:
    return sorted(path.stem for path in _HOSTS.glob("*.toml"))


@cache
def builtin_hosts() -> tuple[HostProfile, ...]:
    """The cheapest first."""
    return tuple(sorted(map(load_host, host_names()), key=lambda host: host.multiply_add))


def load_host(source: str | os.PathLike[str] = DEFAULT_HOST) -> HostProfile:
    """A built-in host by name, or the user's by the path of its TOML file."""
    name = os.fspath(source).strip().lower()
    path = _HOSTS / f"{name}.toml" if name in host_names() else Path(source)
    if not path.is_file():
        raise ProfileError(
            f"There is no host or file {os.fspath(source)!r}. Give one of {', '.join(host_names())}"
            ', or a TOML file with a line such as: multiply_add = "4.6 pJ"'
        )
    tree = {"name": path.stem} | read_toml(path)
    if "multiply_add" in tree:
        tree["multiply_add"] = figure_of(tree["multiply_add"], str(path), "multiply_add").value
    try:
        return HostProfile.model_validate(tree)
    except ValidationError as error:
        raise ProfileError(f"{path}: {explained(error, HostProfile)}") from None
