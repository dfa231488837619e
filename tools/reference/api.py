"""The functions, values and errors that `import spikeport` offers."""

import inspect
import re
import textwrap
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import spikeport
from snn_models.gates import network as gates
from spikeport.cli.commands import SUMMARIES
from spikeport.cli.shell import STATUSES
from spikeport.commands.declaring import meanings_of, options_of
from spikeport.commands.demo import Demo
from spikeport.results.predictions import Predictions
from tools.reference import options
from tools.reference.keys import RESULTS
from tools.reference.markdown import blocks, code, fenced, inline, link, prose, table, wrapped
from tools.reference.meanings import member_meaning, own_docstring, required

_MODEL = "__call__ n_features n_outputs n_neurons n_synapses size depth class_names"
# The members that users may rely on. The others serve the packages under `spikeport`.
OFFERED = {
    "Network": f"from_layers from_networkx to_networkx spike_times __add__ {_MODEL}",
    "SignedNetwork": "",
    "ReluNetwork": _MODEL,
    "SpikeTrainNetwork": _MODEL,
    "Deployment": "profile window levels thresholds cores encode",
    "Recording": "times outputs chip_times counts shift",
    "Enclosure": "lower_times upper_times lower_outputs upper_outputs proves",
    "IntegerDecoder": "labels weight bias bits accumulator_bits tick silent_ticks samples",
    "Predictions": "source sample prediction outputs output_names doubts warnings to_csv to_json",
    "Demo": "network report comparison cnn_report rnn_report snn_report text",
    "Report": "text to_dict to_json",
    "Profile": "",
    "AffineSNN": "times decode spiking project to_network from_network",
    "SpikingLayer": "weight delay project assign",
    "SignedSNN": "to_network",
    "Bound": "",
    "Bounds": "",
    "Family": "around parameters lipschitz log_covering_number gap samples_for excess_risk",
    "Activation": "",
    "Gate": "",
    "GateNetwork": "parameters",
    "IntegerWeights": "",
}
_BUILT_BY_USERS = ("AffineSNN", "SpikingLayer", "SignedSNN", "Activation", "Gate", "GateNetwork")
_KEYS = {
    "Report": "[its keys](report.md#keys-of-validate)",
    "Profile": "[the keys of its file](profiles.md#keys-of-a-chip), in SI units",
    "Bounds": "[its keys](report.md#bounds-of-inspect)",
    "Bound": "[its keys](report.md#boundsinput_lipschitz-of-inspect)",
}
_SPELLED = {"__call__": "network(x)", "__add__": "a + b"}


def commands() -> str:
    return blocks(*(_entry(name, getattr(spikeport, name)) for name in SUMMARIES))


def functions() -> str:
    found = _public(inspect.isfunction)
    return blocks(*(_entry(name, one) for name, one in found if name not in SUMMARIES))


def values() -> str:
    found = _public(lambda one: inspect.isclass(one) and not issubclass(one, Exception))
    returned = [(one.__name__, one) for one in (Predictions, Demo)]
    return blocks(*(_entry(name, one) for name, one in [*found, *returned]))


def errors() -> str:
    found = _public(lambda one: inspect.isclass(one) and issubclass(one, Exception))
    rows = (
        (code(name), str(STATUSES.get(name, 0)), inline(required(own_docstring(one), name)))
        for name, one in found
    )
    return table(("Name", "Exit status", "Meaning"), sorted(rows, key=lambda row: row[1]))


def modules() -> str:
    return blocks(*(_module(name, module) for name, module in _public(inspect.ismodule)))


def _public(wanted: Callable[[Any], bool]) -> Iterator[tuple[str, Any]]:
    return ((name, one) for name in dir(spikeport) if wanted(one := getattr(spikeport, name)))


def _module(name: str, module: ModuleType) -> str:
    entries = (_entry(f"{name}.{own}", getattr(module, own)) for own in module.__all__)
    return blocks(f"## `spikeport.{name}`", prose(required(module.__doc__, name)), *entries)


def _entry(name: str, thing: Any) -> str:
    heading = f"### {code(name)}"
    if inspect.isclass(thing):
        return blocks(heading, _class(name, thing))
    if not inspect.isfunction(thing):  # the only constants are the gates' activations
        return blocks(heading, prose(required(meanings_of(gates).get(name.split(".")[-1]), name)))
    parts = [heading, _signature(name, thing), prose(required(own_docstring(thing), name))]
    if command := RESULTS.get(inspect.signature(thing).return_annotation):
        parts.append(f"The result has {link('these keys', f'Keys of {command}', 'report.md')}.")
    if hasattr(thing, "options"):
        parts.append(options.described(options_of(thing).values(), in_python=True))
    return blocks(*parts)


def _class(name: str, kind: type) -> str:
    own = kind.__name__
    rows = (
        (code(_member(kind, member)), inline(member_meaning(kind, member)))
        for member in OFFERED[own].split()
    )
    parent = kind.__mro__[1].__name__
    return blocks(
        _signature(name, kind) if own in _BUILT_BY_USERS else "",
        prose(required(own_docstring(kind), name)),
        f"It offers all that {link(code(parent), parent)} does." if parent in OFFERED else "",
        wrapped(f"Its attributes are {_KEYS[own]}.") if own in _KEYS else "",
        table(("Member", "Meaning"), rows),
    )


def _member(kind: type, name: str) -> str:
    member = getattr(kind, name, None)
    if name in _SPELLED or not (inspect.isfunction(member) or inspect.ismethod(member)):
        return _SPELLED.get(name, name)
    owner = f"{kind.__name__}." if inspect.ismethod(member) else ""
    return f"{owner}{name}({_parameters(member)})"


def _signature(name: str, function: Any) -> str:
    text = f"spikeport.{name}({_parameters(function)})"
    if inspect.isfunction(function):
        text += f" -> {_type_name(inspect.signature(function).return_annotation)}"
    return fenced(
        textwrap.fill(text, 80, subsequent_indent="    ", break_on_hyphens=False), "python"
    )


def _parameters(function: Any) -> str:
    """Without their types, most of which say only that many forms are taken."""
    given = inspect.signature(function).parameters.values()
    bare = [one.replace(annotation=one.empty) for one in given if one.name != "self"]
    return str(inspect.Signature(bare))[1:-1]


def _type_name(kind: Any) -> str:
    text = kind if isinstance(kind, str) else inspect.formatannotation(kind)
    text = re.sub(r"\w+\.(?=\w)", "", text)
    return re.sub(r"(ndarray|NDArray)\[.*?(float64|integer(\[Any\])?)\]\]?", "ndarray", text)
