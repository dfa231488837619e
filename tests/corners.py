"""Random deployments, run with every fault pushed to an end of its range."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np

import simulator
import spikeport
from tests.support import inputs, layered, random_graph


def random_deployment(profile, seed):
    """A graph with skip edges, or a chain; `None` if the chip cannot hold it."""
    delays = seed % 3 == 0
    network = layered([6, 7, 5, 3], seed, delay=0.3 * delays)
    if seed % 2:
        network = spikeport.Network.from_networkx(random_graph(seed, (0.1, 5), delays))
    try:
        return spikeport.map(network, profile, inputs(120, seed), plain=seed % 4 < 2)
    except spikeport.DoesNotFitError:
        return None


def at_a_corner(deployment, x, tolerance, random):
    """A recording. Faults are all early, all late, or each at a random end."""
    lean = random.choice([0, 0.5, 1])

    def ends(*shape):
        return np.where(random.random(shape) < lean, 1.0, -1.0)

    def pushed(block):
        change = block.weights * tolerance * -ends(len(block.weights))
        whole = deployment.profile.stepped is not None
        return replace(block, weights=block.weights + (np.trunc(change) if whole else change))

    chip = replace(deployment, levels=tuple(map(pushed, deployment.levels)))
    with patch("simulator.chip._gaussian", lambda _, *shape: 4 * ends(*shape)):
        return simulator.simulate(chip, x, chip=simulator.Chip())


def trial(profile, seed, samples):
    """Spikes, how many of them had two finite bounds, and how many results broke a bound."""
    random, deployment = np.random.default_rng(seed), random_deployment(profile, seed)
    if deployment is None:
        return np.zeros(3, int)
    tolerance, radius = random.choice([0, 0.01, 0.1]), random.choice([0, 0, 0.02])
    # Wider than in calibration, so that some spikes miss the window.
    x = 1.3 * inputs(samples, seed + 1)
    bounds = spikeport.enclose(deployment, x, weight_tolerance=tolerance, input_radius=radius)
    moved = x + radius * random.choice([-1, 1], x.shape)
    found = at_a_corner(deployment, moved, tolerance, random)
    offset = (found.shift - bounds.shift)[:, None] * deployment.time_scale
    spiking = slice(deployment.n_inputs, None)
    times = (found.chip_times + offset)[:, spiking]
    lower, upper = bounds.lower_chip_times[:, spiking], bounds.upper_chip_times[:, spiking]
    labels = bounds.lower_outputs.argmax(axis=1)
    broken = [
        (times < lower) | (times > upper),
        (found.times < bounds.lower_times) | (found.times > bounds.upper_times),
        (found.outputs < bounds.lower_outputs) | (found.outputs > bounds.upper_outputs),
        bounds.proves(labels) & (found.outputs.argmax(axis=1) != labels),
    ]
    return np.array([np.isfinite(times).sum(), np.isfinite(upper).sum(), sum(map(np.sum, broken))])
