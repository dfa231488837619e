"""Quantities that a profile writes with their unit, such as "30 us"."""

import re
from decimal import Decimal
from functools import partial
from typing import Annotated

from pydantic import BeforeValidator, Field

_PREFIXES = {"f": -15, "p": -12, "n": -9, "u": -6, "µ": -6, "μ": -6, "m": -3, "": 0}
_NUMBER = r"[-+]?(?:inf|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?)"


def in_base_units(unit: str, text: object) -> float:
    """The value of a quantity in `unit` itself, without a prefix."""
    pattern = rf"\s*({_NUMBER})\s*([{''.join(_PREFIXES)}]?){unit}\s*"
    match = re.fullmatch(pattern, text) if isinstance(text, str) else None
    if match is None:
        raise ValueError(f'it must be a number and a unit of {unit}, such as "1.5 m{unit}"')
    return float(Decimal(match[1]).scaleb(_PREFIXES[match[2]]))


def with_prefix(value: float, unit: str) -> str:
    """A quantity as people write it: 3.2e-6 J is "3.2 µJ"."""
    for prefix in ("", "m", "µ", "n", "p", "f"):
        scaled = value / 10.0 ** _PREFIXES[prefix]
        if abs(scaled) >= 0.9995:
            return f"{float(f'{scaled:.3g}'):g} {prefix}{unit}"
    return f"{value:.3g} {unit}"


def _unit(symbol: str) -> BeforeValidator:
    return BeforeValidator(partial(in_base_units, symbol))


Seconds = Annotated[float, Field(ge=1e-12, le=1e6), _unit("s")]
SecondsOrZero = Annotated[float, Field(ge=0, le=1e6), _unit("s")]
TimeConstant = Annotated[float, Field(ge=1e-12), _unit("s")]  # "inf s" is no decay
Volts = Annotated[float, Field(ge=1e-9, le=1e6), _unit("V")]
Joules = Annotated[float, Field(ge=0, le=1), _unit("J")]
Watts = Annotated[float, Field(ge=0, le=1e6), _unit("W")]
