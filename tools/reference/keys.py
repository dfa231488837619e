"""The keys of results and of profiles, with a section for each record inside another."""

import dataclasses
import json
from collections.abc import Iterator
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel, BeforeValidator

from hardware_profiles.host_profiles import HostProfile
from hardware_profiles.schema import Figure, Profile, Section
from spikeport.exporters.result import Export
from spikeport.results.comparison import Comparison
from spikeport.results.inspection import Inspection
from spikeport.results.report import Report
from spikeport.results.sweep import Sweep
from spikeport.results.tuning import Tuning
from spikeport.training.result import TrainingReport
from tools.reference.markdown import blocks, code, codes, inline, link, prose, table, wrapped
from tools.reference.meanings import member_meaning, own_docstring

RESULTS: dict[type, str] = {
    Report: "validate",
    Comparison: "compare",
    Tuning: "tune",
    Sweep: "sweep",
    TrainingReport: "train",
    Inspection: "inspect",
    Export: "export",
}
_WORDS = {bool: "true or false", int: "whole number", float: "number", str: "text", Any: "any"}
_UNITS = {"s": "time in s", "V": "voltage in V", "J": "energy in J", "W": "power in W"}


def results() -> str:
    page = _Page({record: f"Keys of `{command}`" for record, command in RESULTS.items()})
    for record, command in RESULTS.items():
        page.add(record, suffix="" if record is Report else f" of `{command}`")
    return page.text()


def profiles() -> str:
    page = _Page({Profile: "Keys of a chip", Figure: "A figure", HostProfile: "Keys of a host"})
    for record in (Profile, Figure, HostProfile):
        page.add(record)
    return page.text()


@dataclasses.dataclass
class _Page:
    roots: dict[type, str]
    # Each record's places, as a path of keys and what follows it in a heading, in order.
    places: dict[type, list[tuple[str, str]]] = dataclasses.field(default_factory=dict)
    leads: dict[type, str] = dataclasses.field(default_factory=dict)

    def add(self, record: type, path: str = "", suffix: str = "") -> None:
        seen = record in self.places
        self.places.setdefault(record, []).append((path, suffix))
        for name, kind in () if seen else _fields(record).items():
            for inner in _records_in(kind):
                if inner not in self.roots:
                    self.leads.setdefault(inner, member_meaning(record, name))
                    self.add(inner, f"{path}.{name}".lstrip("."), suffix)

    def text(self) -> str:
        return blocks(*map(self._section, self.places))

    def _heading(self, record: type) -> str:
        if record in self.roots:
            return self.roots[record]
        path, suffix = self.places[record][0]
        return code(path) + suffix

    def _section(self, record: type) -> str:
        others = [code(path) + suffix for path, suffix in self.places[record][1:]]
        lead = " ".join([self.leads.get(record, ""), own_docstring(record)])
        rows = (
            (code(name), self._value(record, name, kind), inline(member_meaning(record, name)))
            for name, kind in _fields(record).items()
        )
        return blocks(
            f"{'##' if record in self.roots else '###'} {self._heading(record)}",
            prose(lead.strip()),
            wrapped(f"The same keys are in {', '.join(others)}.") if others else "",
            table(("Key", "Value", "Meaning"), rows),
        )

    def _value(self, record: type, name: str, kind: Any) -> str:
        words = self._words(kind)
        if not issubclass(record, Section):
            return words
        field, unit = record.model_fields[name], _unit(kind)
        limits = {k: getattr(m, k) for m in field.metadata for k in ("ge", "le") if hasattr(m, k)}
        if len(limits) == 2 and limits["le"] < 1000 and not unit:
            words += f" from {limits['ge']} to {limits['le']}"
        if field.is_required() and name != "name":  # a profile goes by its file's name
            return f"{words}; required"
        if not isinstance(field.default, int | float | str | tuple) or field.default in ("", ()):
            return words
        default = f"{field.default:g} {unit}" if unit else field.default
        return f"{words}; default {code(json.dumps(default))}"

    def _words(self, kind: Any) -> str:
        origin, inner = get_origin(kind), get_args(kind)
        if origin is Annotated:
            return _UNITS.get(_unit(kind)) or self._words(inner[0])
        if origin in (Union, UnionType):
            kinds = [one for one in inner if one is not NoneType]
            return self._words(kinds[0]) if len(kinds) == 1 else "any"
        if origin is Literal:
            return codes(map(json.dumps, inner))
        if origin is dict:
            names = self._words(inner[0]) if get_origin(inner[0]) else "name"
            return f"{names} → {self._words(inner[1])}"
        if origin is tuple and inner[1] is Ellipsis:
            return f"list ({self._words(inner[0])})"
        if origin is tuple:
            return f"\\[{', '.join(map(self._words, inner))}\\]"
        return _WORDS.get(kind) or link("see its keys", self._heading(kind))


def _fields(record: type) -> dict[str, Any]:
    """The type of each key that is written to a file."""
    kinds = get_type_hints(record, include_extras=True)
    if issubclass(record, BaseModel):
        return {name: kinds[name] for name, one in record.model_fields.items() if not one.exclude}
    return kinds


def _records_in(kind: Any) -> Iterator[type]:
    if isinstance(kind, type) and (issubclass(kind, BaseModel) or dataclasses.is_dataclass(kind)):
        yield kind
    for inner in get_args(kind):
        yield from _records_in(inner)


def _unit(kind: Any) -> str:
    """`hardware_profiles.units` gives the unit to the function that reads a quantity."""
    readers: list[Any] = [one.func for one in get_args(kind) if isinstance(one, BeforeValidator)]
    return readers[0].args[0] if readers else ""
