"""What a framework does differently for some graphs, and what it leaves out of its files."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from snn_models.trains.convention import FRAMEWORKS, RESETS, Convention, spelled
from snn_models.trains.neurons import NeuronNode

_LONG_STEPS = 5_000  # no sample is long enough for such a leak to be meant
_LATE_RESET = (
    "The file does not say when snnTorch reset its neurons, so its default was taken: one step "
    "late. For reset_delay=False, which snnTorch's NIR importer also uses, give --convention "
    "reset_delay=false. In snnTorch 1.0, RSynaptic resets late whatever it is told."
)
_FLOOR = (
    "The potential of IF neurons stops at minus the threshold, as in Sinabs's importer and "
    "converter. If you built the layers without min_v_mem, give --convention floor=none."
)
_IN_STEPS = (
    "The time constants were read in steps, as Sinabs writes them, and with its norm_input=True. "
    "For norm_input=False, give --convention potential_gain=unit."
)
_UNSCALED_CURRENT = (
    "Input was added to the current unscaled, as in Norse's LIFCell. For a graph that Norse "
    "imported, give --convention current_gain=euler."
)
_UNSCALED = (
    "Rockpool wrote this file, so input was added unscaled. Its exporter leaves out the neurons' "
    "own biases, so check the outputs with --expect."
)


def convention_for(
    nodes: Sequence[NeuronNode], framework: str, **chosen: Any
) -> tuple[Convention, list[str]]:
    """The framework's convention with the user's choices, and warnings of what was assumed."""
    rules = Convention.of(framework, **chosen)
    notes = []
    for choices, reason in _assumptions(nodes, rules):
        if unset := {key: value for key, value in choices.items() if key not in chosen}:
            rules = replace(rules, **unset)
            notes.append(f"{reason} Giving --convention {spelled(unset)} ends this warning.")
    return rules, notes + list(_doubts(nodes, rules))


def known_conventions(nodes: Sequence[NeuronNode], dt_s: float) -> Iterator[Convention]:
    for name, own in FRAMEWORKS.items():
        for reset in [own["reset"]] if "reset" in own else RESETS:
            rules = convention_for(nodes, name, dt_s=own.get("dt_s", dt_s), reset=reset)[0]
            yield rules
            if own.get("reset_delay"):
                yield replace(rules, reset_delay=False)


def _assumptions(nodes: Sequence[Any], rules: Convention) -> Iterator[tuple[dict[str, Any], str]]:
    """Some exporters write parameters that NIR's equations would read in another way."""
    leaky = [node for node in nodes if node.tau_mem_s is not None]
    firing = [node for node in nodes if node.threshold is not None]
    currents = [node for node in nodes if node.tau_syn_s is not None]
    if rules.name == "snntorch" and firing:
        yield {"reset_delay": True}, _LATE_RESET
    if rules.name == "sinabs" and any(node.tau_mem_s is None for node in firing):
        yield {"floor": "if"}, _FLOOR
    if rules.name == "sinabs" and leaky and all(node.tau_mem_s.min() >= 1 for node in leaky):
        yield {"tau_unit": "steps", "potential_gain": "exponential"}, _IN_STEPS
    if rules.name == "spyx" and firing and not currents:
        yield {"reset_delay": True}, "Spyx's LIF and IF neurons are reset one step late."
    if rules.name == "norse" and currents and all((node.w_in == 1).all() for node in currents):
        yield {"current_gain": "unit"}, _UNSCALED_CURRENT
    if rules.name == "rockpool" and leaky and all(_from_rockpool(n, rules.dt_s) for n in leaky):
        yield {"current_gain": "unit", "potential_gain": "unit"}, _UNSCALED


def _from_rockpool(node: Any, dt_s: float) -> bool:
    steps = np.abs(node.tau_mem_s) / dt_s + 1e-30
    return np.allclose(node.r, steps * np.exp(-1 / steps), rtol=1e-5)


def _doubts(nodes: Sequence[Any], rules: Convention) -> Iterator[str]:
    leaky = [node for node in nodes if node.tau_mem_s is not None]
    step = rules.dt_s if rules.tau_unit == "seconds" else 1.0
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
    if rules.reset == "subtract" and any(node.v_reset.any() for node in nodes):
        yield "The file sets v_reset, which a reset by subtraction ignores. Check --reset."
    currents = {node.tau_syn_s is None for node in nodes if node.threshold is not None}
    if rules.name == "spyx" and len(currents) > 1:
        yield (
            "Spyx resets LIF and IF neurons one step later than CuBaLIF neurons, but here all "
            "follow one rule. Check the outputs with --expect."
        )
