"""What a framework does differently for some graphs, and what it leaves out of its files."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from snn_base.values import NetworkError
from snn_models.spike_trains.convention import FRAMEWORKS, Convention, spelled
from snn_models.spike_trains.level import RESETS
from snn_models.spike_trains.neurons import NeuronNode

# Choices that a file calls for, each with its reason. Some exporters write parameters that NIR's
# equations would read in another way.
Assumptions = Iterable[tuple[dict[str, Any], str]]

_LONG_STEPS = 5_000  # no sample is long enough for such a leak to be meant
_LARGE_R = 10  # from here on, one r for all IF neurons looks like one over a time step
# Sinabs's time constants, as numbers: with these as steps, a neuron keeps next to nothing.
_SURELY_SECONDS, _SURELY_STEPS = 0.01, 0.1
_LATE_RESET = (
    "The file does not say when snnTorch reset its neurons, so its default was taken: one step "
    "late. For reset_delay=False, which snnTorch's NIR importer also uses, give --convention "
    "reset_delay=false. In snnTorch 1.0, RSynaptic resets late whatever it is told."
)
_FLOOR = (
    "The potential of IF neurons stops at minus the threshold, as in Sinabs's importer and "
    "converter. If you built the layers without min_v_mem, give --convention floor=none. "
    "With another min_v_mem, give that number, as floor=-1 or for one node as NODE.floor=-1."
)
_IN_STEPS = (
    "The time constants were read in steps, as Sinabs writes them, and with its norm_input=True. "
    "For norm_input=False, give --convention potential_gain=unit."
)
_IN_SECONDS = (
    "Sinabs writes time constants in steps, but these are too short for that, and were read in "
    "seconds."
)
_EXP_LEAK = (
    "Input was added to LI nodes unscaled, as Sinabs's ExpLeak does by default. For "
    "norm_input=True, give --convention li_gain=exponential."
)
_UNSCALED_CURRENT = (
    "Input was added to the current unscaled, as in Norse's LIFCell. For a graph that Norse "
    "imported, give --convention current_gain=euler."
)
_UNSCALED = "{} wrote this file, so input was added unscaled."
_EXP_SYN = "The input of LI nodes decays in the step of its arrival, as in Rockpool's ExpSynTorch."
_PER_SECOND = "The r of IF nodes is one over the time step, so it was multiplied by that step."
# What each exporter is known to leave out without an error. No trace of it stays in the file.
_DROPPED = {
    "snntorch": (
        "snnTorch",
        "graded spikes, inhibition, the padding of pools, and layers that it does not know, such "
        "as batch normalisation. It also drops each layer's reset_mechanism, and whether you read "
        "potentials; for a last layer, --convention NODE.reset=none,NODE.output=potential says so",
    ),
    "norse": (
        "Norse",
        "v_reset, the reset method, and layers that it does not know, such as recurrent cells",
    ),
    "sinabs": (
        "Sinabs",
        "a synaptic current (tau_syn), min_v_mem, and any spike_fn or reset_fn but the default",
    ),
    "spyx": (
        "Spyx",
        "the dilation of convolutions, and layers that it does not know, such as an LI readout",
    ),
    "rockpool": (
        "Rockpool",
        "recurrent weights (w_rec), the neurons' own biases, max_spikes_per_dt (give it as "
        "--convention NODE.spikes_per_step=N), and modules that it does not know",
    ),
}
_MAY_LACK = (
    "The NIR exporter of {} leaves out {}. If the network had any of these, the file is another "
    "network, so check the outputs with --expect."
)


def convention_for(
    nodes: Sequence[NeuronNode], framework: str, **chosen: Any
) -> tuple[Convention, list[str]]:
    """The framework's convention with the user's choices, and warnings of what was assumed."""
    rules = Convention.of(framework, **chosen)
    warnings = []
    assumptions = _ASSUMPTIONS.get(framework, lambda *_: ())(nodes, rules, chosen)
    for choices, reason in (*assumptions, *_integrators(nodes, rules, chosen)):
        if unset := {key: value for key, value in choices.items() if key not in chosen}:
            rules = replace(rules, **unset)
            warnings.append(f"{reason} Giving --convention {spelled(unset)} ends this warning.")
    warnings += _warnings(nodes, rules)
    if framework in _DROPPED:
        warnings.append(_MAY_LACK.format(*_DROPPED[framework]))
    return rules, warnings


def known_conventions(nodes: Sequence[NeuronNode], dt_s: float) -> Iterator[Convention]:
    for name, own in FRAMEWORKS.items():
        for reset in [own["reset"]] if "reset" in own else RESETS:
            with suppress(NetworkError):  # the file contradicts this framework
                rules = convention_for(nodes, name, dt_s=own.get("dt_s", dt_s), reset=reset)[0]
                yield rules
                if own.get("reset_delay"):
                    yield replace(rules, reset_delay=False)


def exported_step(nodes: Sequence[Any]) -> float | None:
    """The time step in which all nodes add their input unscaled, if there is one.

    A leaky node whose r is 1 is NIR's plain neuron, and says nothing of the step.
    """
    steps = [
        (1 if node.tau_mem_s is None else node.tau_mem_s) / node.r
        for node in nodes
        if not node.stateless and node.r.all() and (node.tau_mem_s is None or (node.r != 1).any())
    ]
    return _shared(steps)


def _shared(arrays: Sequence[Any]) -> float | None:
    """The one positive value that they all hold, to the precision of a file."""
    values = np.concatenate([[], *arrays])
    if len(values) and values[0] > 0 and np.allclose(values, values[0], 1e-4, 0):
        return float(f"{values[0]:.6g}")
    return None


def _integrators(nodes: Sequence[Any], rules: Convention, chosen: Any) -> Assumptions:
    """Most exporters write the r of an IF node per step, and NIR's equation has it per second."""
    r = _shared([node.r for node in nodes if node.tau_mem_s is None and not node.stateless])
    if r is None or r == 1 or rules.if_gain == "euler" or "if_gain" in chosen:
        return
    if np.isclose(r * rules.dt_s, 1, 1e-3):
        yield {"if_gain": "euler"}, _PER_SECOND
    elif r >= _LARGE_R:
        raise NetworkError(
            f"Every neuron without a leak has an r of {r:g}, which may be one over the time step "
            f"of the export, as SpikingJelly writes it. If so, give --dt {1 / r:g}, and the data's "
            f"own time per step as --bin. If the input is to be multiplied by {r:g}, give "
            "--convention if_gain=r."
        )


def _snntorch(nodes: Sequence[Any], rules: Convention, chosen: Any) -> Assumptions:
    if any(node.threshold is not None for node in nodes):
        yield {"reset_delay": True}, _LATE_RESET


def _norse(nodes: Sequence[Any], rules: Convention, chosen: Any) -> Assumptions:
    currents = [node for node in nodes if node.tau_syn_s is not None]
    if currents and all((node.w_in == 1).all() for node in currents):
        yield {"current_gain": "unit"}, _UNSCALED_CURRENT


def _sinabs(nodes: Sequence[Any], rules: Convention, chosen: Any) -> Assumptions:
    if any(node.tau_mem_s is None and node.threshold is not None for node in nodes):
        yield {"floor": "if"}, _FLOOR
    if not (leaky := _leaky(nodes)):
        return
    taus = np.concatenate([node.tau_mem_s for node in leaky])
    own = all(node.tau_syn_s is None and (node.r == 1).all() for node in leaky)
    unit = chosen.get("tau_unit")
    if unit == "steps" or (not unit and (taus.min() >= 1 or (own and taus.max() > _SURELY_STEPS))):
        yield {"tau_unit": "steps", "potential_gain": "exponential"}, _IN_STEPS
        if any(node.threshold is None for node in leaky):
            yield {"li_gain": "unit"}, _EXP_LEAK
    elif own and not unit and taus.max() >= _SURELY_SECONDS:
        raise NetworkError(
            f"The longest time constant is {taus.max():g}. Sinabs writes them in steps, but these "
            "look like seconds. Give --convention tau_unit=steps if Sinabs wrote the file, and "
            "--convention tau_unit=seconds if not."
        )
    elif own:
        yield {"tau_unit": "seconds"}, _IN_SECONDS


def _spyx(nodes: Sequence[Any], rules: Convention, chosen: Any) -> Assumptions:
    plain = {node.tau_syn_s is None for node in nodes if node.threshold is not None and node.resets}
    if True in plain:
        late = True if len(plain) == 1 else "no-current"
        yield {"reset_delay": late}, "Spyx's LIF and IF neurons are reset one step late."
    leaky = _leaky(nodes)
    if not leaky or not all(named_by_spyx(node.name) for node in leaky):
        return
    choices = {"current_gain": "unit", "potential_gain": "unit", "clamp_decays": True}
    # It writes r = β and τ = dt / (1 − β), with a dt of 1 unless it is told otherwise.
    steps = np.concatenate([[], *((n.tau_mem_s * (1 - n.r))[n.r < 0.999] for n in leaky)])
    step = _shared([steps])
    if not len(steps) and min(node.tau_mem_s.min() for node in leaky) >= 1:
        step = 1.0
    if step == 1 != rules.dt_s:
        yield {"tau_unit": "steps"}, "The file was exported with dt=1, so its times are in steps."
    elif step and "tau_unit" not in chosen:
        _check_step(step, rules)
    yield choices, _UNSCALED.format("Spyx")


def named_by_spyx(name: str) -> bool:
    """Its exporter numbers the layers, and nests the recurrent ones."""
    return bool(re.fullmatch(r"layer_\d+(_threshold|\.layer_\d+\.\w+)?", name))


def _rockpool(nodes: Sequence[Any], rules: Convention, chosen: Any) -> Assumptions:
    from scipy.special import lambertw

    leaky = _leaky(nodes)
    if not leaky or min(node.r.min() for node in leaky) <= 0:
        return
    # It writes r = exp(−dt / τ) τ / dt, from which dt follows.
    step = _shared([node.tau_mem_s * lambertw(1 / node.r).real for node in leaky])
    if step and "potential_gain" not in chosen and _like_rockpool(leaky, rules.dt_s):
        _check_step(step, rules)
    if step and np.isclose(step, rules.dt_s, 1e-3, 0):
        yield {"current_gain": "unit", "potential_gain": "unit"}, _UNSCALED.format("Rockpool")
        if any(node.threshold is None for node in leaky):
            yield {"li_gain": "euler"}, _EXP_SYN  # as r dt / τ is exp(−dt / τ) there


def _like_rockpool(leaky: Sequence[Any], dt_s: float) -> bool:
    """Its exporter sets no w_in. Other writers set r to 1, or to about τ in steps."""
    plain = all(node.w_in is None or (node.w_in == 1).all() for node in leaky)
    return plain and not any(
        np.allclose(node.r, r, 1e-4)
        for node in leaky
        for r in (1, node.tau_mem_s / dt_s, node.tau_mem_s / dt_s - 1)
    )


def _spikingjelly(nodes: Sequence[Any], rules: Convention, chosen: Any) -> Assumptions:
    if "if_gain" not in chosen and (step := exported_step(nodes)):
        _check_step(step, rules)
    return ()


_ASSUMPTIONS = {
    "snntorch": _snntorch,
    "norse": _norse,
    "sinabs": _sinabs,
    "spyx": _spyx,
    "rockpool": _rockpool,
    "spikingjelly": _spikingjelly,
}


def _leaky(nodes: Sequence[Any]) -> list[Any]:
    return [node for node in nodes if node.tau_mem_s is not None]


def _check_step(exported_s: float, rules: Convention) -> None:
    if not np.isclose(exported_s, rules.dt_s, 1e-3, 0):
        raise NetworkError(
            f"The file was exported with a time step of {exported_s:g}, but --dt is "
            f"{rules.dt_s:g}. Give --dt {exported_s:g}, and the data's own time per step as --bin."
        )


def _warnings(nodes: Sequence[Any], rules: Convention) -> Iterator[str]:
    leaky, step = _leaky(nodes), rules.step
    ratios = np.concatenate([[], *(node.tau_mem_s / node.r for node in leaky if node.r.all())])
    usual = float(np.median(ratios)) if len(ratios) else step
    made_for = all((node.r != 1).any() for node in leaky) and np.allclose(ratios, usual, 1e-4, 0)
    if made_for and rules.potential_gain == "euler" and not np.isclose(usual, step, 1e-3, 0):
        yield (
            f"Every neuron's tau / r is {usual:g}, which exporters set to their time step, but "
            f"the step here is {step:g}. Check --dt; the data's own time per step is --bin."
        )
    elif leaky and _LONG_STEPS < (least := min(n.tau_mem_s.min() for n in leaky) / step) < 1e20:
        yield f"The shortest membrane time constant is {least:,.0f} steps. Check --dt."
    if any(rules.at(node.name).reset == "subtract" and node.v_reset.any() for node in nodes):
        yield "The file sets v_reset, which a reset by subtraction ignores. Check --reset."
