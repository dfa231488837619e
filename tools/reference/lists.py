"""Tables of what is built in, and of the limits that the code holds."""

from importlib import import_module
from typing import Any

from hardware_profiles import Profile, host_profiles, loading, schema
from hardware_profiles.units import with_prefix
from simulator import chip
from simulator.clockless import engine
from snn_base import capacity, values
from snn_models.affine import constructions, mesh
from snn_models.relu import network
from snn_models.spike_trains import convention, neurons
from snn_models.spike_trains.frameworks import _DROPPED
from spikeport import access
from spikeport.commands import grid, options
from spikeport.data import sequences
from spikeport.exporters import targets
from spikeport.portable import checks, rows, tables
from spikeport.readers.modules.neurons import base
from spikeport.readers.nir import levels, linear
from spikeport.readers.onnx import dispatch, files, heads, inputs, kinks, operators, unrounding
from spikeport.training import outputs, settings
from tools.reference.markdown import code, codes, inline, table
from tools.reference.meanings import member_meaning


def chips() -> str:
    found = ((code(name), inline(one.description), one.evidence or "") for name, one in _chips())
    return table(("Profile", "What it is", "Evidence"), found)


def chip_limits() -> str:
    titles = ("Profile", "Time", "Weight bits", "Neurons per core", "Cores per chip")
    return table(titles, ((code(name), *_limits(one)) for name, one in _chips()))


def chip_checks() -> str:
    found = ((code(name), inline(one.checked_against)) for name, one in _chips())
    return table(("Profile", "Checked against"), found)


def _chips() -> list[tuple[str, Profile]]:
    return [(name, loading.load_profile(name)) for name in loading.builtin_names()]


def _limits(one: Profile) -> tuple[str, ...]:
    time = "continuous" if one.continuous else "steps" if one.stepped else "event by event"
    cores = (f"{one.cores.neurons:,}", f"{one.cores.per_chip:,}") if one.cores else ("–", "–")
    return time, str(one.weights.bits or "real weights"), *cores


def hosts() -> str:
    found = (
        (
            code(one.name),
            with_prefix(one.multiply_add, "J"),
            inline(one.description),
            inline("; ".join(one.sources.values())),
        )
        for one in host_profiles.builtin_hosts()
    )
    return table(("Host", "One multiply-add", "What it is", "Source"), found)


def onnx_operators() -> str:
    groups: dict[str, Any] = {
        "Layers, pools and rearrangements": [*operators.OPERATORS, "ReduceMin"],
        "Element by element": kinks.ELEMENTWISE,
        "Quantised files": unrounding.QUANTISED,
        "At the end only, where the host runs them": heads._STEPS.keys() - kinks.ELEMENTWISE.keys(),
        "Refused inside the network, since they are curved": dispatch._CURVED,
    }
    return table(("Kind", "Operators"), ((kind, codes(sorted(of))) for kind, of in groups.items()))


def nir_nodes() -> str:
    kinds = {"Neurons": levels.NEURONS, "Between them": (*linear.LINEAR, "Delay")}
    return table(("Kind", "Nodes"), ((kind, codes(nodes)) for kind, nodes in kinds.items()))


def conventions() -> str:
    found = (
        (code(key), _choices(key), inline(member_meaning(convention.Convention, key)))
        for key in convention._SETTABLE
    )
    return table(("Key", "Values", "Meaning"), found)


def _choices(key: str) -> str:
    text = codes(map(convention._word, convention._SETTABLE[key]))
    if further := convention._FURTHER.get(key):
        text += f", or {further[0]} to {further[-1]}"
    return text + (", or a number up to 0" if convention._is_floor(key, -1.0) else "")


def frameworks() -> str:
    def row(name: str, own: dict[str, Any]) -> tuple[str, str, str]:
        needed = [flag for key, flag in (("dt_s", "--dt"), ("reset", "--reset")) if key not in own]
        choices = [convention.spelled({k: v}) for k, v in own.items() if k != "dt_s"]
        step = [f"--dt {own['dt_s']:g}"] if "dt_s" in own else []
        return code(name), codes(needed), codes([*step, *choices])

    found = (row(*pair) for pair in convention.FRAMEWORKS.items())
    return table(("`--framework`", "Also give", "What it sets"), found)


def dropped_by_exporters() -> str:
    found = ((title, inline(dropped)) for title, dropped in _DROPPED.values())
    return table(("The exporter of", "Leaves out"), found)


def neuron_classes() -> str:
    found = (
        (title, codes(import_module(f"{base.__package__}.{package}").ADAPTERS))
        for package, title in base.FRAMEWORKS.items()
    )
    return table(("Framework", "Classes"), found)


def export_targets() -> str:
    flags = {name: f"--to {name}" for name in targets.TARGETS}
    flags |= {name: f"--to nir --reader {name}" for name in targets.READERS}
    found = (
        (code(flags[name]), title, code(install) if install else "")
        for name, (title, install) in targets.SIMULATORS.items()
    )
    return table(("Flags", "For", "Install it with"), found)


def doubts() -> str:
    blanks = {"where": "", "remedy": checks._OVERFLOW_REMEDIES[0]}
    found = ((code(word), inline(said.format(**blanks))) for word, said in checks.WARNINGS.items())
    return table(("Word", "The samples that it marks…"), found)


def size_limits() -> str:
    limits = {
        "A model, deployment, `.npz` or IDX file, unpacked": f"{access.MAX_BYTES >> 30} GiB",
        "An ONNX model with its side files": f"{files._MOST_BYTES / 2**30:.0f} GiB",
        "A CSV file": f"{tables.MAX_CSV_BYTES >> 30} GiB",
        "A profile's file": f"{loading.MAX_FILE_BYTES >> 20} MiB",
        "A value in the data": f"±{rows.MAX_VALUE:g}",
        "A parameter of a model": f"±{values.MAX_PARAMETER:g}",
    }
    counts = {
        "Neurons of a network": capacity.MAX_NEURONS,
        "Synapses, counting a shared weight for each neuron that uses it": capacity.MAX_SYNAPSES,
        "Features of one sample of an ONNX file": inputs.MAX_FEATURES,
        "Outputs × output neurons of a ReLU network that is mapped": network.MAX_READOUT,
        "`--steps`": schema.MAX_STEPS,
        "Steps of one sequence": sequences.MAX_STEPS,
        "Steps of all sequences in a split": sequences._MAX_SAMPLE_STEPS,
        "Steps of a delay in a NIR graph": neurons.MAX_DELAY_STEPS,
        "Spikes of one input in one sample": chip._MOST_SPIKES,
        "Events of one layer in one sample, on a chip without a clock": engine.MOST_EVENTS,
        "`--chips`": options.MAX_CHIPS,
        "Points of a sweep": grid.MAX_POINTS,
        "Parameters that `train` builds": settings.MAX_PARAMETERS,
        "Classes that `train` learns": outputs.MAX_CLASSES,
        "Inputs of the constructions `minimum` and `maximum`": constructions.MAX_OPERANDS,
        "Corners of the simplices of a construction's mesh": mesh.MAX_CORNERS,
    }
    limits |= {what: f"{count:,}" for what, count in counts.items()}
    return table(("What", "Limit"), limits.items())
