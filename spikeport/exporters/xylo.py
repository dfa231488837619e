"""The arguments of Rockpool's `syns61201.config_from_specification`, for Xylo Audio 2.

That function casts to 8 bits in silence, so every range is checked here.
"""

from typing import Any

import numpy as np

from hardware_profiles import load_profile
from hardware_profiles.accepting import DECAYS, SETTINGS, free
from hardware_profiles.schema import Stepped
from simulator import Program
from snn_base.values import Floats, Ints
from spikeport.access import npz_bytes
from spikeport.exporters.draft import CannotHoldError, Draft

# The profile that describes the chip; any other with the same arithmetic will do.
STOCK = "xylo-audio2"
# Every other key of the rule must equal the chip's. What these allow is checked value by value.
_ACCEPTED = DECAYS | free("steps", "step", "bias", "weight_shifts", "delay_max", "inhibition_max")
_ACCEPTED |= free("threshold_min", "threshold_max", "current_decays", "potential_decays", "biases")
_STEPS = (
    "On the computer with the Xylo Audio 2 board, install Rockpool with its Xylo extra.",
    "Build the configuration: `config, valid, message = rockpool.devices.xylo.syns61201."
    'config_from_specification(**numpy.load("specification.npz"))`. Go on only if `valid` is '
    "true. That check is made by SynSense's `samna`, which we have not run.",
    "Open the board as `chip = XyloSamna(device, config)`. In run.py, make `evolve` call "
    "`chip.reset_state()` and `outputs, _, record = chip(raster, record=True)`, and return "
    '`record["Spikes"]` and `outputs`. Then run it as before.',
)


def to_xylo(draft: Draft) -> None:
    try:
        arguments = specification(draft.deployment.program)
    except CannotHoldError as lacking:
        raise draft.refusal(str(lacking), STOCK) from None
    draft.files["specification.npz"] = npz_bytes(arguments)
    draft.held = "The specification has the deployment's own whole numbers."
    draft.checked = "xylosim, SynSense's emulator of the chip, loaded from specification.npz"
    draft.steps += _STEPS
    draft.placement = "Xylo has a single core, so there is no placement to pass on."
    draft.runs("xylo")


def specification(program: Program) -> dict[str, Any]:
    """Hidden neurons keep their order, and use the first of their two currents."""
    stock = load_profile(STOCK)
    rule, chip = program.profile.stepped, stock.stepped
    assert chip is not None
    if rule is None:
        raise CannotHoldError("the continuous time")
    if not program.within(_ACCEPTED, SETTINGS, like=chip):
        raise CannotHoldError("the integer rule")
    arguments = _neurons(program, chip) | _weights(program, chip)
    _check_size(arguments, stock.cores)
    return arguments


def _neurons(program: Program, chip: Stepped) -> dict[str, Any]:
    settings, readouts = program.settings, program.readouts[program.spiking]
    if np.min(settings.spikes_per_step) == 0:
        raise CannotHoldError("the neurons that never fire")
    with np.errstate(divide="ignore"):
        mem, syn = -np.log2(settings.potential_decay), -np.log2(settings.current_decay)
    slowest, largest = chip.current_decay.bits, chip.potential.largest
    values = {
        ("dash_mem", "dash_mem_out"): _whole(mem, 0, slowest, "the decays"),
        ("dash_syn", "dash_syn_out"): _whole(syn, 0, slowest, "the decays"),
        ("threshold", "threshold_out"): _whole(settings.thresholds, 1, largest, "the thresholds"),
        ("bias_hidden", "bias_out"): _whole(settings.bias, -largest - 1, largest, "the biases"),
    }
    found: dict[str, Any] = {}
    for (hidden, output), each in values.items():
        each = np.broadcast_to(each, readouts.shape)
        # The chip needs an output neuron. If the answer is in hidden spikes, it gets an idle one.
        idle = [largest * (hidden == "threshold")]
        found |= {hidden: each[~readouts], output: each[readouts] if readouts.any() else idle}
    return {name: np.array(each) for name, each in found.items()}


def _whole(values: Any, least: int, most: int, what: str) -> Ints:
    if not np.array_equal(values, np.rint(values).clip(least, most)):
        raise CannotHoldError(what)
    return np.asarray(values, np.int64)


def _weights(program: Program, chip: Stepped) -> dict[str, Any]:
    sources, targets, weights, delays = program.synapses()
    if delays.any():
        raise CannotHoldError("the delays")
    first, readouts = program.n_inputs, int(program.readouts.sum())
    last = program.n_total - readouts
    cores: Any = load_profile(STOCK).cores
    if last - first > cores.hidden_neurons:
        raise CannotHoldError("the number of hidden neurons")
    matrix = np.zeros((program.n_total, last + max(readouts, 1)))
    np.add.at(matrix, (sources, targets), weights)
    if matrix[:first, last:].any() or matrix[last:].any():
        raise CannotHoldError("the synapses of the output neurons")
    blocks = {
        "in": matrix[:first, first:last],
        "rec": matrix[first:last, first:last],
        "out": matrix[first:last, last:],
    }
    found: dict[str, Any] = {}
    for name, block in blocks.items():
        found[f"weights_{name}"], found[f"weight_shift_{name}"] = _shifted(block, chip)
    return found


def _shifted(weights: Floats, chip: Stepped) -> tuple[Any, int]:
    """8-bit weights, and the one left shift that makes them the given ones."""
    for shift in sorted(chip.weight_shifts):
        held = (weights / 2**shift).clip(-128, 127).astype(np.int8)
        if np.array_equal(held * 2.0**shift, weights):
            return held, shift
    raise CannotHoldError("the range of the weights")


def _check_size(arguments: dict[str, Any], cores: Any) -> None:
    reached = np.count_nonzero(arguments["weights_rec"], axis=1)
    for what, count, limit in (
        ("input channels", len(arguments["weights_in"]), cores.inputs),
        ("output neurons", len(arguments["threshold_out"]), cores.outputs),
        ("targets of one neuron", reached.max(), cores.fan_out),
        ("hidden synapses", reached.sum(), cores.memory_bits // cores.synapse_bits),
    ):
        if count > limit:
            raise CannotHoldError(f"the {count:,} {what} (its limit is {limit:,})")
