"""What `--vary` asks for. The keys and their types come from the declarations of the flags."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import product
from typing import Any, get_args

from mapper import Options
from mapper.options import flag
from spikeport.commands.calls import Call
from spikeport.commands.declaring import Option, options_of
from spikeport.commands.keywords import MappingKeywords
from spikeport.errors import InputError

Vary = str | Sequence[str] | Mapping[str, Any] | None
MAX_POINTS = 10_000
_SWITCH = dict.fromkeys(("true", "yes", "on", "1"), True)
_SWITCH |= dict.fromkeys(("false", "no", "off", "0"), False)


def varied_values(call: Call) -> dict[str, list[Any]]:
    """Each key's values, checked."""
    keys = ["profile", *options_of(MappingKeywords), "seed"]
    found: dict[str, list[Any]] = {}
    for written, given in _pairs(call.values["vary"]):
        if (key := written.strip().lstrip("-").replace("-", "_")) not in keys:
            names = ", ".join(flag(one)[2:] for one in keys)
            raise InputError(f"--vary cannot vary {written!r}; choose from {names}.")
        if key in found or call.values[key] != call.options[key].default:
            raise InputError(f"{flag(key)} is given twice; list all its values in one --vary.")
        found[key] = [_value(call.options[key], one) for one in as_list(given)]
        if not found[key]:
            raise InputError(f"--vary {written} has no values; list them as {written}=A,B,C.")
    return found


def combinations(varied: Mapping[str, list[Any]], models: int) -> list[dict[str, Any]]:
    if (count := models * math.prod(map(len, varied.values()))) > MAX_POINTS:
        raise InputError(
            f"This sweep has {count:,} points; the limit is {MAX_POINTS:,}. Give --vary fewer "
            "values, or split the sweep."
        )
    return [dict(zip(varied, values, strict=True)) for values in product(*varied.values())]


def _pairs(vary: Vary) -> Iterable[tuple[str, Any]]:
    if isinstance(vary, Mapping):
        return vary.items()
    return [text.partition("=")[::2] for text in ([vary] if isinstance(vary, str) else vary or ())]


def as_list(given: Any) -> list[Any]:
    if isinstance(given, str):
        return [part.strip() for part in given.split(",") if part.strip()]
    several = isinstance(given, Collection) and getattr(given, "ndim", 1) > 0
    return list(given) if several else [given]


def _value(option: Option, given: Any) -> Any:
    if option.name == "profile":
        return given
    if given is None or given == "default":
        return option.default
    kind = (get_args(option.type) or [option.type])[0]
    try:
        if kind is bool:
            return _SWITCH[str(given).lower()]
        value = kind(given) if isinstance(given, str) else given
    except (KeyError, ValueError):
        noun = {bool: "yes or no", int: "a whole number"}.get(kind, "a number")
        raise InputError(
            f"--vary gives {flag(option.name)} the value {given!r}; it must be {noun}, or default."
        ) from None
    return getattr(Options(**{option.name: value}), option.name)
