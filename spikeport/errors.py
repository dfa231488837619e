"""What Spikeport raises and warns of, beyond the errors of the packages under it."""

import sys
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from spikeport.portable.errors import (
    InputError as InputError,
    first_line as first_line,
    listed as listed,
)

T = TypeVar("T")
GIVE_THE_MODULE = (
    "A spiking network of snnTorch, SpikingJelly, Sinabs, Norse or Rockpool is best given as the "
    "torch module itself, in Python: spikeport.validate(net, (x, y)). For the command line, store "
    'it with spikeport.save(spikeport.load(net, example=x), "net.safetensors").'
)


class VerdictError(ValueError):
    """The run finished and failed a check. `report` holds all that it measured."""

    def __init__(self, message: str, report: Any = None) -> None:
        super().__init__(message)
        self.report = report


class ToleranceError(VerdictError):
    """A tolerance that the user gave is broken. Commands exit with status 1."""


class CrossCheckError(VerdictError):
    """Brian2, or an export, disagrees with the native engine. Commands exit with status 4."""


class SpikeportWarning(UserWarning):
    """A result may not mean what it seems to."""


def warn(messages: Iterable[str]) -> None:
    """Each warning points at the user's line: the first caller outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("spikeport."):
        frame, level = frame.f_back, level + 1
    for message in messages:
        warnings.warn(message, SpikeportWarning, stacklevel=level)


def one_of(flag: str, value: T, allowed: Sequence[Any]) -> T:
    if value not in allowed:
        names = " or ".join(name for name in allowed if name)
        raise InputError(f"{flag} is {value!r}; it must be {names}.")
    return value
