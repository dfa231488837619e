"""Where a chip cannot follow a spike-train network, however fine its weights."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mapper.deployment.deployment import Deployment
from mapper.spike_trains.wiring import ChipWiring
from simulator import Program
from snn_base.projections import latest_source
from snn_models.spike_trains.network import SpikeTrainNetwork

_RESETS = {"zero": "sets the potential back", "subtract": "subtracts the threshold"}
_NEVER_RESET = (
    "{chip} resets a neuron that fires, and the model does not. Train with neurons that reset."
)
_FAR = 0.05  # the share by which a decay must be off to be worth a note


def differences(network: SpikeTrainNetwork, deployment: Deployment) -> Iterator[str]:
    """Each once, with the levels that it concerns."""
    rule, on_chip = deployment.profile.stepped, deployment.coding.levels_on_chip(0)
    if deployment.profile.clockless:
        yield from _of_the_gain(deployment)
    elif rule is None or rule.exact:
        return
    wiring, found = rule and ChipWiring(network, on_chip, rule), dict[str, list[str]]()
    for index in on_chip:
        for warning in (
            (*_of_neurons(network, deployment, index), *_of_timing(wiring, index))
            if wiring
            else _without_a_clock(network, index)
        ):
            found.setdefault(warning, []).append(str(network.level_names[index]))
    for warning, names in found.items():
        yield f"In {', '.join(map(repr, names))}, " + warning.format(chip=deployment.profile.name)


def firing_lesson(program: Program) -> str:
    """How a network should fire to suit the chip, for the warnings and the advice alike."""
    if (most := int(program.settings.spikes_per_step.max())) <= 1:
        return "let a neuron fire one spike per step"
    if program.uses_readouts:
        return f"let hidden neurons fire up to {most} spikes per step, and output neurons only one"
    return f"let a neuron fire up to {most} spikes per step"


def _of_the_gain(deployment: Deployment) -> Iterator[str]:
    host = deployment.host
    if host.decoder != host.original_decoder:
        gain = abs(host.decoder.matrix).max() / abs(host.original_decoder.matrix).max()
        yield (
            "The thresholds were moved so that the order of events matters less, and the host "
            f"multiplies what it reads by {gain:.3g}. The spikes therefore differ from the model's "
            "on purpose: judge by the outputs and labels, not by the deviation."
        )


def _without_a_clock(network: SpikeTrainNetwork, index: int) -> Iterator[str]:
    model = network.nodes[index]
    if model.no_reset:
        yield _NEVER_RESET
    if model.reset_delay:
        yield "{chip} resets at once, and the model a step later. Train without that delay."
    if model.spikes_per_step or model.reset == "zero":
        yield (
            "{chip} can fire and reset at every event, and so more often in a step than the model "
            "does. Train with any number of spikes a step, and a reset by subtraction."
        )
    floors = model.floor / model.threshold
    if not np.allclose(floors, floors.min()):
        yield (
            "the floors lie at different multiples of the thresholds, and on {chip} all get the "
            "lowest. Train with one threshold for the layer."
        )


def _of_neurons(network: SpikeTrainNetwork, deployment: Deployment, index: int) -> Iterator[str]:
    program, model = deployment.program, network.nodes[index]
    level = index - deployment.coding.levels_on_chip(0).start
    neurons, rule = program.level_slices[level + 1], program.profile.stepped
    chip: Any = program.populations[level]
    assert rule is not None
    if model.no_reset:
        if model.potential_decay.min() < 1:
            yield _NEVER_RESET
    elif chip.reset != model.reset:
        yield (
            f"a spike {_RESETS[chip.reset]} on {{chip}}, and {_RESETS[model.reset]} in the "
            "model. Train with the chip's reset."
        )
    elif model.reset_delay:
        yield "{chip} resets at once, and the model a step later. Train without that delay."
    most = program.settings.spikes_per_step[neurons.start - program.n_inputs :][: len(model.bias)]
    held = rule.potential.largest // program.thresholds[neurons]
    bursts, allowed = int(np.minimum(most, held).max()), model.spikes_per_step
    lesson = f"In training, {firing_lesson(program)}."
    if allowed == 1 and bursts > 1:
        yield (
            f"{{chip}} fires up to {most.max():g} times a step, and the model once. The extra "
            f"spikes can ruin a recurrent network. {lesson}"
        )
    elif allowed == 1 and most.max() > 1:
        yield (
            f"{{chip}} would fire up to {most.max():g} times a step, and the model fires once. "
            "The thresholds fill half of the registers to prevent that, so currents and "
            f"potentials saturate at two thresholds. {lesson}"
        )
    elif bursts == 1 and allowed != 1:
        yield f"{{chip}} fires once a step, and the model several times. {lesson}"
    elif allowed not in (1, None, bursts):
        yield f"{{chip}} fires up to {bursts} times a step, and the model up to {allowed} times."
    for name in ("current_decay", "potential_decay"):
        wanted, found = getattr(model, name), getattr(chip, name)
        misses = np.abs(found - wanted) / np.maximum(wanted, 1 / deployment.window)
        if misses[worst := misses.argmax()] > _FAR:
            yield (
                f"the {name.removesuffix('_decay')} loses {found[worst]:.3g} of itself per step on "
                f"{{chip}}, and {wanted[worst]:.3g} in the model. Train with the chip's decay."
            )
    if (model.floor > -np.inf).any():
        yield "the model's potential has a floor, which {chip} lacks. Train without one."
    if (model.start != model.origin).any():
        yield "a sample starts from another potential on {chip}, where it starts as after a reset."
    fed = (model.input_bias + model.cycle_bias).any()
    early = deployment.coding.lags[neurons.start] or (fed and model.current_decay.min() < 1)
    start_spike = deployment.coding.references > 0
    if (fed or model.bias.any()) and not chip.bias.any():
        yield "this mapping leaves {chip} no bias. Leave out --plain, or train without biases."
    elif (fed or model.bias.any()) and early and not start_spike:
        yield (
            "a bias acts in full from the first step of {chip}, which is sooner than in the "
            "model. Train without biases to avoid that."
        )
    closes_a_cycle = latest_source(model.synapses) >= network.level_slices[index + 1].start
    if (model.cycle_bias_from[model.cycle_bias != 0] > closes_a_cycle).any():
        yield "{chip} cannot delay a bias, as the model does. Put the bias after the Delay node."


def _of_timing(wiring: ChipWiring, index: int) -> Iterator[str]:
    late, early = wiring.missed_steps(index)
    if late:
        yield (
            f"spikes that close a cycle come up to {late} step{'s' if late > 1 else ''} late on "
            "{chip}, where every hop takes time. Keep cycles within one level, or train with that "
            "delay."
        )
    if early:
        yield (
            f"some spikes come up to {early} step{'s' if early > 1 else ''} early on {{chip}}, "
            f"which delays by at most {wiring.rule.delay_max}. Train without long delays and "
            "without edges that skip a level, or choose a chip with longer delays."
        )
