"""Which levels of a spike-train network the chip runs, and which the host does."""

from mapper.errors import DoesNotFitError
from snn_models.spike_trains.network import SpikeTrainNetwork


def chip_offset(network: SpikeTrainNetwork, on_chip: range) -> int:
    """The model's number of the chip's neuron 0."""
    return network.level_slices[first_sent(network)].stop if on_chip.start else 0


def first_sent(network: SpikeTrainNetwork) -> int:
    """The first of the host's levels that has spikes to send."""
    return [node.spiking for node in network.nodes].index(True)


def leading_host_levels(network: SpikeTrainNetwork, real_valued: bool) -> int:
    """How many levels hear `real_valued` input, or real values that follow from it."""
    heard = heard_levels(network)
    first, real = 0, {-1} if real_valued else set()
    # A cycle stays whole, so the host also runs all that its levels hear.
    while needed := [
        k for k in range(first, len(heard)) if heard[k] & real or any(k in h for h in heard[:first])
    ]:
        first = max(needed) + 1
        real |= {k for k in range(first) if not network.nodes[k].spiking}
    return first


def heard_levels(network: SpikeTrainNetwork) -> list[set[int]]:
    """For each level, those that it hears, with −1 for the input."""
    sent = (level.fan_out(network.n_total) for level in network.levels)
    slices = list(enumerate(network.level_slices, -1))
    return [{k for k, own in slices if each[own].any()} for each in sent]


def on_chip_levels(network: SpikeTrainNetwork, real_valued: bool) -> range:
    """Those that fire, without the ones that hear `real_valued` input."""
    fires = [node.spiking for node in network.nodes]
    first = leading_host_levels(network, real_valued)
    stop = max((level + 1 for level, firing in enumerate(fires) if firing), default=0)
    if stop <= first:
        raise DoesNotFitError(
            "No level is left for a chip: the host runs the levels that hear real-valued input, "
            "and those that give potentials. Give spikes as input, or add a spiking level."
        )
    heard = set[int]().union(*heard_levels(network)[:stop])
    for index, own in enumerate(network.level_slices[1:]):
        read = ((network.outputs >= own.start) & (network.outputs < own.stop)).any()
        if not fires[index] and (read if index < first else index < stop or index in heard):
            raise DoesNotFitError(
                f"{network.level_names[index]} passes its potential on to spiking neurons or past "
                "them, but a chip passes on only spikes. Train the network with spiking neurons "
                "there."
            )
    return range(first, stop)
