"""Limits that can be checked on the graph alone, before any slow pass."""

from collections.abc import Sequence

import numpy as np

from affine_snn.model import FEWER_FEATURES, Model
from affine_snn.relu_network import ReluNetwork
from hardware_profiles import Profile, neuron_of
from hardware_profiles.schema import Cores
from mapper.errors import DoesNotFitError, MappingError
from mapper.timing import Plan
from snn_base.capacity import check_counts, check_memory
from snn_base.projections import Projection, fan_out, level_slices
from snn_base.values import Ints

# The peak memory of mapping, fitted to the measurements of benchmarks/memory.py.
_NEURON_BYTES, _STORED_BYTES = 500, 40


def check_network(network: Model, profile: Profile) -> None:
    """Refuse a network that is too large for the chip or for this machine, whatever the window."""
    if isinstance(network, ReluNetwork):
        _check_lowerable(network, profile)
    check_counts(network.n_total, network.n_synapses)
    remedies = (network.fewer_inputs, network.fewer_outputs)
    no_relays = np.zeros(0, np.int64)
    check_graph(
        profile, network.n_inputs, network.levels, len(network.outputs), no_relays, *remedies
    )
    parts = [part for level in network.levels for part in level.parts]
    stored = sum(max(part.sources.size, part.weights.size) for part in parts)
    check_memory("Mapping the network", _NEURON_BYTES * network.n_total + _STORED_BYTES * stored)


def _check_lowerable(network: ReluNetwork, profile: Profile) -> None:
    """These come first, since a smaller network would not get past them."""
    if network.is_linear:
        raise MappingError(
            "No ReLU or max-pool lies between the network's input and its output, so a chip would "
            "have nothing to compute. Give a network with at least one."
        )
    if profile.cores and profile.weights.bits and not neuron_of(profile).step:
        raise DoesNotFitError(
            f"A ReLU network needs reference currents far above the largest weight of "
            f"{profile.name}. Choose a clocked chip, such as loihi1 or spinnaker2."
        )


def check_plan(plan: Plan, profile: Profile) -> None:
    """The same, with the relay neurons that the delays need."""
    if len(plan.relays):
        check_graph(profile, plan.n_inputs, plan.levels, len(plan.outputs), plan.relays)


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
    fewer_inputs: str = f"{FEWER_FEATURES}, or with fewer layers, whose reference spikes count too",
    fewer_outputs: str = Model.fewer_outputs,
) -> None:
    """The remedies follow the word "Train". By default, the model's own ends are known to fit."""
    cores = profile.cores
    if cores is None:
        return
    slices = level_slices(n_inputs, levels)
    names = level_names(slices, relays)
    other = "or choose another chip"
    if len(relays):
        other = f"or without delays, which take {len(relays)} relay neurons here"

    def require(where: str, demand: int, noun: str, limit: int | None, remedy: str) -> None:
        if limit is not None and demand > limit:
            raise refusal(profile, where, f"{demand} {noun}", limit, f"Train {remedy}, {other}.")

    require(names[0], n_inputs, "input channels", cores.inputs, fewer_inputs)
    require(names[-1], n_outputs, "output neurons", cores.outputs, fewer_outputs)
    targets = fan_out(n_inputs, levels)
    room = None if cores.chips is None else cores.chips * cores.per_chip * cores.neurons
    used = 0
    for name, block, neurons in zip(names[1:], levels, slices[1:], strict=True):
        fan_in, reach = int(block.fan_in.max()), int(targets[neurons].max())
        for limit in (cores.fan_in, cores.input_axons):
            require(name, fan_in, "inputs per neuron", limit, "a narrower layer before it")
        require(name, reach, "targets per neuron", cores.fan_out, "a narrower layer after it")
        used += int(circuits(block.fan_in, cores).sum())
        require(name, used, "neurons, with the levels before it", room, "a smaller network")
