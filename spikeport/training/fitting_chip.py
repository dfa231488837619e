"""Bring a module within a chip's limits on fan-in, fan-out, weights and delay."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from hardware_profiles import Profile, neuron_of
from mapper import Options, Runner
from mapper.affine.spans import spans
from mapper.affine.window import WINDOW_MARGIN
from mapper.errors import MappingError
from mapper.fitting.decoder import ridge_decoders
from mapper.placement.limits import check_network
from snn_base.rows import chunk_size
from snn_models import Affine, Network
from spikeport.data.samples import Samples
from spikeport.data.tasks import calibrated
from spikeport.errors import InputError
from spikeport.training.chip_model import ChipModel
from spikeport.training.module import AffineSNN, SpikingLayer
from spikeport.training.problem import Problem

# Clamping delays shortens the window, and with it the longest delay that the chip has.
_DELAY_MARGIN = 0.9
_DELAY_ROUNDS = 8
_WEIGHT_CAPS = 2.0 ** (-np.arange(14) / 2)
_RIDGE = 1e-3
_JUDGED_SAMPLES, _JUDGED_INSTANCES = 5000, 8


@torch.no_grad()
def limit_wiring(module: AffineSNN, chip: Profile) -> None:
    """Keep the strongest synapses that the chip has room for; refuse what still cannot fit."""
    if cores := chip.cores:
        loop = int(neuron_of(chip).inhibition_max > 0)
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


@torch.no_grad()
def adapt(module: AffineSNN, chip: ChipModel, x: Tensor) -> None:
    """Before fine-tuning, do what the mapper would: clip the largest weights, refit the decoder.

    Otherwise the chip rounds most weights to 0 and the decoder amplifies its noise, and the
    first gradients wreck the network.
    """
    module.eval()
    wanted = module(x)
    goals = wanted.double().cpu().numpy()

    def refitted() -> float:
        times = chip.times(module, module.times(x))[-1].double()
        if module.centre:
            times = times - times.mean(dim=1, keepdim=True)
        read = times.cpu().numpy()
        mean = Affine(np.zeros((goals.shape[1], read.shape[1])), goals.mean(axis=0))
        # A share of the variance per neuron, even where there are fewer samples than neurons.
        ridge = _RIDGE * min(read.shape) / read.shape[1]
        weight = torch.tensor(next(ridge_decoders(mean, read, goals, [ridge]), mean).weight)
        module.decoder.weight.copy_(weight)
        module.decoder.bias.copy_(wanted.mean(dim=0) - weight.to(times) @ times.mean(dim=0))
        return (module.decoder(times.to(x)) - wanted).square().mean().item()

    for layer in module.spiking:
        weight, errors = layer.weight, {}
        for cap in weight.max().item() * _WEIGHT_CAPS:
            layer.assign_weight(weight.clamp(max=cap))
            errors[cap] = refitted()
        layer.assign_weight(weight.clamp(max=min(errors, key=errors.__getitem__)))
    refitted()


def limit_delays(network: Network, samples: Samples, most_windows: float) -> Network:
    """Clamp delays until they fit the window that these samples give."""
    for _ in range(_DELAY_ROUNDS):
        longest = max(block.all_delays.max() for block in network.levels)
        if not longest or most_windows == math.inf:
            break
        span = max(spans(network, rows).max() for _, rows in samples.chunks(chunk_size(network)))
        allowed = most_windows * (WINDOW_MARGIN * span)
        if longest <= allowed:
            break
        limit = _DELAY_MARGIN * allowed
        levels = [replace(b, delays=b.all_delays.clip(max=limit)) for b in network.levels]
        network = replace(network, levels=tuple(levels))
    return network


def error_on_chip(network: Network, problem: Problem, chip: Profile, options: Options) -> float:
    """As `validate` would map and run it, on the validation samples or else on training samples."""
    try:
        calibration = calibrated(network, problem.train, options, problem.task)
        runner = Runner(deployment := calibration.deploy(chip, options))
    except (MappingError, InputError):  # it does not fit, or cannot be calibrated
        return math.inf
    samples = problem.validation or problem.train
    samples = samples.subset(slice(None, None, math.ceil(len(samples) / _JUDGED_SAMPLES)))
    count = _JUDGED_INSTANCES if chip.noise.random else 1
    instances = (deployment.instance(options.seed, number) for number in range(count))
    return sum(problem.error(runner.run(samples, one).outputs, samples) for one in instances)
