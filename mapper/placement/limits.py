"""Limits that can be checked on the graph alone, before any slow pass."""

from collections.abc import Sequence

import numpy as np

from hardware_profiles import Profile, neuron_of
from hardware_profiles.schema import Cores
from mapper.errors import DoesNotFitError
from snn_base.capacity import check_counts, check_memory
from snn_base.projections import Projection, fan_out, level_slices
from snn_base.values import Ints
from snn_models.model import Model

_FEW_CHANNELS = (
    "A ReLU network takes an input channel for each feature and for each of its reference spikes, "
    "and an output for each neuron that its last linear layer reads. Choose a chip without limits "
    "on those, such as loihi2 or spinnaker2."
)
HIDDEN = "hidden neurons, with the levels before it"
# The peak memory of mapping, fitted to the measurements of benchmarks/memory.py.
_NEURON_BYTES, _CLOCKED_NEURON_BYTES, _SOURCE_BYTES, _WEIGHT_BYTES = 450, 1200, 60, 35


def check_network(network: Model, profile: Profile) -> None:
    """Refuse a network of single spikes that cannot fit, whatever the window."""
    if reason := neuron_of(profile).why_no_ramp:
        raise DoesNotFitError(
            f"This network computes with the times of single spikes, which {profile.name} cannot: "
            f"{reason}. It takes only spike-train networks. Choose a chip with a synaptic current, "
            "such as loihi2."
        )
    check_size(network, profile)


def check_size(network: Model, profile: Profile) -> None:
    """Refuse a network that is too large for the chip or for this machine."""
    check_counts(network.n_total, network.n_synapses)
    outputs, relays = len(network.outputs), np.zeros(0, np.int64)
    check_graph(profile, network.n_inputs, network.levels, outputs, relays, network.fewer_inputs)
    needed = network.n_total * (_CLOCKED_NEURON_BYTES if neuron_of(profile).step else _NEURON_BYTES)
    for part in (part for level in network.levels for part in level.parts):
        needed += _SOURCE_BYTES * part.sources.size + _WEIGHT_BYTES * part.weights.size
    check_memory("Mapping the network", needed)


def refusal(profile: Profile, where: str, demand: str, limit: int, remedy: str) -> DoesNotFitError:
    return DoesNotFitError(f"{where} needs {demand}; {profile.name} allows {limit}. {remedy}")


def level_names(slices: Sequence[slice], relays: Ints) -> list[str]:
    """The model's own number for each level on the chip, where relay levels stand between."""
    names, level = ["Level 0 (the input neurons)"], 0
    for neurons in slices[1:]:
        if neurons.start in relays:
            names.append(f"The relay level that builds the delays of level {level + 1}")
        else:
            level += 1
            names.append(f"Level {level}")
    return names


def circuits(fan_in: Ints, cores: Cores) -> Ints:
    """How many of a core's neuron circuits must be joined to take each fan-in."""
    if cores.synapses_per_circuit is None:
        return np.ones_like(fan_in)
    return -(-fan_in // cores.synapses_per_circuit)


def check_graph(
    profile: Profile,
    n_inputs: int,
    levels: Sequence[Projection],
    n_outputs: int,
    relays: Ints,
    fewer_inputs: str | None = None,
) -> None:
    """`fewer_inputs` is the model's own way out, if it has one."""
    cores = profile.cores
    if cores is None:
        return
    slices = level_slices(n_inputs, levels)
    names = level_names(slices, relays)
    other = "or choose another chip"
    if len(relays):
        other = f"or without delays, which take {len(relays)} relay neurons here"

    def require(where: str, demand: int, noun: str, limit: int | None, remedy: str | None) -> None:
        if limit is not None and demand > limit:
            hopeless = fewer_inputs is None and (cores.inputs or cores.outputs)
            way_out = _FEW_CHANNELS if hopeless else f"Train {remedy}, {other}."
            raise refusal(profile, where, f"{demand} {noun}", limit, way_out)

    require(names[0], n_inputs, "input channels", cores.inputs, fewer_inputs)
    require(names[-1], n_outputs, "output neurons", cores.outputs, "a narrower last layer")
    targets = fan_out(n_inputs, levels)
    room = None if cores.chips is None else cores.chips * cores.per_chip * cores.neurons
    used = 0
    for name, block, neurons in zip(names[1:], levels, slices[1:], strict=True):
        fan_in, reach = int(block.fan_in.max()), int(targets[neurons].max())
        for limit in (cores.fan_in, cores.input_axons):
            require(name, fan_in, "inputs per neuron", limit, "a narrower layer before it")
        require(name, reach, "targets per neuron", cores.fan_out, "a narrower layer after it")
        used += int(circuits(block.fan_in, cores).sum())
        if neurons != slices[-1]:  # which may become the chip's own output neurons
            require(name, used, HIDDEN, cores.hidden_neurons, "a smaller network")
        require(name, used, "neurons, with the levels before it", room, "a smaller network")
