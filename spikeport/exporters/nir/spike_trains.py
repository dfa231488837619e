"""The chip's share of a spike-train deployment as a NIR graph, with its whole weights."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import nir
import numpy as np

from hardware_profiles.schema import Importer
from simulator import Program
from snn_base.values import Floats, Ints
from snn_models.spike_trains.convention import Convention
from spikeport.exporters.draft import CannotHoldError, Draft
from spikeport.exporters.nir.wiring import GraphEdges
from spikeport.exporters.parameters import parameters

# snnTorch fixes the step, and the other readers can take the same.
READER_STEP_S = 1e-4
_LEAST_DECAY = 1e-12  # time constants must be finite
_RESETS = {"snntorch": "zero", "rockpool": "subtract"}  # of the readers that have only one
_DECAYS = ("current_decay", "potential_decay")
_NUDGE = 1.0003  # lifts a 12-bit decay to where an importer that truncates arrives at it


@dataclass(frozen=True)
class _Neurons:
    """u = (1 − current_decay) u + gain · W s, and v = (1 − potential_decay) v + u + bias.

    Arrays are over all neurons. A register's value times its `scale` is the graph's.
    """

    current_decay: Floats
    potential_decay: Floats
    gain: Floats
    bias: Floats
    threshold: Floats
    scale: Floats


def trains_graph(draft: Draft, reader: str | None) -> Any:
    deployment, program = draft.deployment, draft.deployment.program
    if program.exact:
        raise CannotHoldError(
            f"On {program.profile.name}, a spike-train network has no chip's numbers to write, "
            "so map it to a chip such as loihi2 first."
        )
    p, rules = parameters(deployment), _convention(draft)
    delays = _delays(draft, p)
    neurons, step_s = _of_chip(program), READER_STEP_S if reader else rules.dt_s
    if reader:
        _check_reader(draft, reader, rules, p, delays)
        draft.extra_parameters |= {"chip_subtracts": rules.reset == "subtract"}
        draft.extra_parameters |= {"chip_bursts": _most_spikes(program)}
    else:
        _describe(draft, rules)
    if reader == "snntorch":  # it needs one threshold and one gain for a level
        neurons = replace(neurons, scale=neurons.gain / neurons.threshold)
    values, biases = _cuba_lif(neurons, step_s, reader)
    p |= {"weights": p["weights"] * neurons.scale[p["targets"]], "delays": delays * step_s}
    if biases is not None and p["references"]:
        # A chip's bias acts in full from step 0, so the start spike fills the current at once.
        own = np.arange(program.n_inputs, program.n_total)
        filled = (biases / neurons.current_decay.clip(_LEAST_DECAY) - biases)[own]
        added = {"sources": 0 * own + own[0] - 1, "targets": own, "weights": filled}
        p |= {key: np.append(p[key], new) for key, new in (added | {"delays": 0 * own}).items()}
    wiring = GraphEdges(deployment, p, reader)

    def level(number: int, own: Ints) -> dict[str, Any]:
        return {f"level{number}": nir.CubaLIF(**{k: wiring.typed(v[own]) for k, v in values})}

    graph = wiring.graph(level, biases)
    graph.metadata = wiring.numbers | {"dt": step_s, "reset": rules.reset}
    graph.metadata |= {key: p[key] for key in ("references", "outputs")}
    graph.metadata |= {"lags": p["lags"] * step_s} | ({} if reader else {"flags": rules.flags})
    return graph


def _convention(draft: Draft) -> Convention:
    """How to step through the graph, which a NIR file does not say."""
    program, coding = draft.deployment.program, draft.deployment.coding
    assert program.profile.stepped is not None
    most = int(np.clip(program.settings.spikes_per_step.max(), 1, 255))
    caps = (max(int(np.max(each.spikes_per_step)), 1) for each in program.populations)
    lower = ((f"level{k}", "spikes_per_step", cap) for k, cap in enumerate(caps, 1) if cap < most)
    return Convention(
        dt_s=coding.network.dt_s,  # type: ignore[attr-defined]
        reset=one_reset(program),
        fires=program.profile.stepped.fires,
        spikes_per_step=most,
        per_node=tuple(lower),
    )


def one_reset(program: Program) -> str:
    reset, *others = {each.reset or program.neuron.resets[0] for each in program.populations}
    if others:
        raise CannotHoldError(
            "Some levels reset to zero and others by subtraction, but those who read a NIR graph "
            "take one reset for all of it. Train with one kind of reset."
        )
    return reset


def _most_spikes(program: Program) -> list[int]:
    """[level] of one neuron in one step. A potential that saturates holds only so many."""
    settings, rule = program.settings, program.profile.stepped
    assert rule is not None
    held = np.inf if program.float_bits else rule.potential.largest // settings.thresholds
    most = np.pad(np.minimum(settings.spikes_per_step, held), (program.n_inputs, 0))
    return [max(int(most[own].max()), 1) for own in program.level_slices[1:]]


def _delays(draft: Draft, p: dict[str, Any]) -> Floats:
    """In a graph's steps, where no level runs late and only closing a cycle takes a step."""
    sources, targets, levels = p["sources"], p["targets"], p["levels"]
    hops = np.where(levels[sources] == 0, p["input_latency"], p["latency"])
    waits = p["delays"] + hops - (levels[sources] >= levels[targets])
    delays = np.rint(waits + p["lags"][sources] - p["lags"][targets])
    if early := np.count_nonzero(delays < 0):
        draft.differences.append(
            f"On the chip, {early:,} synapses act up to {-delays.min():g} step(s) before their "
            "level's own time, which a graph cannot say."
        )
    return delays.clip(0)


def _of_chip(program: Program) -> _Neurons:
    """Weights become the chip's whole numbers, over the factor that its importer applies."""
    neuron: Any = program.neuron
    settings, sizes = program.settings, [level.size for level in program.projections]
    decays = [_imported_as(neuron, key, getattr(settings, key)) for key in _DECAYS]
    importer = program.profile.importer or Importer()
    values = (
        *decays,
        neuron.arrival_gain(settings.current_decay, settings.potential_decay),
        settings.bias * (settings.potential_decay if neuron.bias_relaxes else 1),
        settings.thresholds,
        1 / np.repeat(program.weight_units, sizes) / (importer.scale_max or 1),
    )
    inputs = np.ones(program.n_inputs)
    return _Neurons(*(np.append(inputs, np.broadcast_to(v, sum(sizes))) for v in values))


def _imported_as(neuron: Any, setting: str, decays: Floats) -> Floats:
    """The decays from which the maker's importer arrives at the chip's."""
    nudged = np.minimum(decays * _NUDGE, 1)
    return np.where(neuron.imported_decay(setting, decays) == decays, decays, nudged)


def _cuba_lif(n: _Neurons, step_s: float, reader: str | None) -> tuple[Any, Floats | None]:
    """The node's parameters, and the biases of its input. Readers take them each in their way."""
    decays = np.array([n.current_decay, n.potential_decay]).clip(_LEAST_DECAY)
    gain, scale, biases = n.gain, n.scale, None
    if reader == "rockpool":  # it decays exponentially, input too, and finds its step from r
        decays = decays.clip(max=1 - 2**-20)
        (syn, mem), scale = -1 / np.log1p(-decays), scale * (1 - decays[0]) / gain
        values = {"r": mem - 1, "w_in": 0 * syn + 1, "v_leak": n.bias * scale}
    else:
        if reader == "snntorch":
            gain, scale = 1.0, 1 / n.threshold  # type: ignore[assignment]
        syn, mem = 1 / decays
        values = {"r": mem, "w_in": gain * syn, "v_leak": n.bias * scale * mem * (not reader)}
        if reader:  # snnTorch refuses a v_leak, and Norse adds it twice
            biases = n.bias * scale * decays[0] / gain
    values |= {"tau_syn": syn * step_s, "tau_mem": mem * step_s, "v_threshold": n.threshold * scale}
    return values.items(), biases


def _check_reader(
    draft: Draft, reader: str, rules: Convention, p: dict[str, Any], delays: Floats
) -> None:
    name = draft.deployment.profile.name
    if _RESETS.get(reader, rules.reset) != rules.reset:
        way = "subtracts the threshold" if rules.reset == "subtract" else "resets to zero"
        raise CannotHoldError(f"{draft.target} cannot import a neuron that {way}, as on {name}.")
    if delays.any() or (p["levels"][p["sources"]] > p["levels"][p["targets"]]).any():
        raise CannotHoldError(
            f"{draft.target} is not known to run delays, or synapses back to an earlier level, "
            f"which this network has on {name}."
        )
    draft.lacks(
        f"the arithmetic of {name}",
        "the same neurons in single precision, with all levels starting at once",
    )


def _describe(draft: Draft, rules: Convention) -> None:
    program, coding = draft.deployment.program, draft.deployment.coding
    draft.differences.append(
        f"The graph has the chip's weights, thresholds and decays, for {rules.flags}. NIR's "
        "equations do not round or saturate as the chip does, and start all levels at once, so "
        "they can give other spikes."
    )
    draft.differences += _importer_changes(program, references := coding.references)
    start = " The last input is a start spike; send it once, in step 0."
    draft.steps += [
        "Give model.nir to the importer of the chip's software, with the `dt` and the `reset` that "
        "the graph's metadata names. Do not quantise it again.",
        "The graph holds only the levels that the chip runs. The host runs the others, and the "
        "readout, as trains.py does." + (start if references else ""),
    ]


def _importer_changes(program: Program, references: int) -> Iterator[str]:
    """Where the rules of the maker's importer do not lead back to the deployment."""
    importer, rule, name = program.profile.importer, program.profile.stepped, program.profile.name
    assert rule is not None
    if importer is None:
        yield f"We know of no importer for {name}; one that scales the weights rounds them again."
        return
    neurons, faults = _of_chip(program), []
    _, targets, weights, _ = program.synapses()
    largest = np.zeros(program.n_total)
    np.maximum.at(largest, targets, np.abs(weights))
    full, again = program.profile.weights.largest, 0
    for own, unit in zip(program.level_slices[1:], program.weight_units, strict=True):
        tops = largest[own] if importer.scale == "neuron" else largest[own].max()
        again += int(np.count_nonzero((tops != full * unit) & (largest[own] > 0)))
    if again and not importer.scale_max:
        faults.append(f"scales up the weights of {again:,} neurons and rounds them again")
    if (program.weight_units != 2 ** min(rule.weight_shifts)).any():
        faults.append("leaves out the weights' shifts, so the state is rounded more coarsely")
    if importer.bias == "dropped" and program.settings.bias.any():
        faults.append("drops the biases")
    if (neurons.gain != 1).any():
        faults.append("may not allow for the share of an input that the chip loses")
    if references and rule.delay_max:
        faults.append("delays the start spike like any other input")
    if faults:
        yield f"The importer for {name} gives other spikes, since it {'; it '.join(faults)}."
