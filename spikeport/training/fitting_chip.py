"""Keep a module within a chip's limits on fan-in, fan-out and delay."""

import math
from dataclasses import replace

import torch

from affine_snn import Network
from hardware_profiles import Profile
from mapper.limits import check_network
from mapper.timing import measure_window
from spikeport.files.samples import Samples
from spikeport.training.module import AffineSNN, SpikingLayer
from spikeport.validation.calibration import chunk_size

# Clamping delays shortens the window, and with it the longest delay that the chip has.
_DELAY_MARGIN = 0.9
_DELAY_ROUNDS = 8


@torch.no_grad()
def limit_wiring(module: AffineSNN, chip: Profile) -> None:
    """Keep the strongest synapses that the chip has room for; refuse what still cannot fit."""
    if cores := chip.cores:
        loop = int(chip.stepped is not None and chip.stepped.inhibition_max > 0)
        fan_in = min(cores.fan_in or math.inf, cores.input_axons or math.inf) - loop
        for index, layer in enumerate(module.spiking):
            _keep_strongest(layer, 1, fan_in)
            if index and cores.fan_out:
                _keep_strongest(layer, 0, cores.fan_out - loop)
    check_network(module.to_network(), chip)


def _keep_strongest(layer: SpikingLayer, dim: int, most: float) -> None:
    weight = layer.weight
    if weight.shape[dim] > most:
        # Each neuron's strongest input goes first, so that none is left without one.
        ranking = weight / weight.amax(dim=1, keepdim=True)
        kept = torch.zeros_like(layer.mask).scatter(dim, ranking.topk(int(most), dim).indices, True)
        layer.mask &= kept | (ranking == 1)


def limit_delays(network: Network, samples: Samples, most_windows: float) -> Network:
    """Clamp delays until they fit the window that these samples give."""
    for _ in range(_DELAY_ROUNDS):
        longest = max(block.all_delays.max() for block in network.levels)
        if not longest or most_windows == math.inf:
            break
        chunks = (rows for _, rows in samples.chunks(chunk_size(network)))
        allowed = most_windows * measure_window(network, chunks)
        if longest <= allowed:
            break
        limit = _DELAY_MARGIN * allowed
        levels = [replace(own, delays=own.all_delays.clip(max=limit)) for own in network.levels]
        network = replace(network, levels=tuple(levels))
    return network
