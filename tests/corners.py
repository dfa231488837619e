"""Random deployments, run with every fault pushed to an end of its range."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np

import spikeport
from tests.support import changed, inputs, layered, random_graph


def random_profile(seed):
    """Any rule that the schema allows, with small registers, so that they do overflow."""
    random = np.random.default_rng([seed, 1])

    def pick(*options):
        return options[random.integers(len(options))]

    def register():
        return {"bits": pick(10, 12, 16, 24), "overflow": pick("wrap", "saturate")}

    def decay(*numerators):
        rounding = pick("away-from-zero", "up", "down-at-least-one")
        return {"numerator": pick(*numerators), "bits": 10, "rounding": rounding}

    if seed % 5 == 0:
        noise = ("threshold_spread", "weight_spread", "tau_spread", "trial_threshold_spread")
        changes = {f"noise__{name}": pick(0.0, 0.01, 0.2) for name in noise}
        changes |= {f"continuous__tau_{name}": pick("5 us", "1 ms") for name in ("mem", "syn")}
        changes |= {"continuous__tick": pick(None, "8 ns", "1 us")}
        changes |= {"noise__jitter": pick("0 s", "10 ns", "1 us")}
        changes |= {"noise__threshold_bias": pick(-0.3, 0.0, 0.5)}
        changes |= {"noise__gain_spread": 0.35 * (seed % 2)}
        return changed("brainscales2", continuous__delays=pick(True, False), **changes)
    potential, membrane = register(), pick("sum", "sum", "relax")
    reset, largest = pick("zero", "subtract"), 2 ** (potential["bits"] - 1) - 1
    rule = {
        "steps": [pick(8, 32, 100)],
        "current": register(),
        "potential": potential,
        "input_sum": pick(None, register()),
        "current_decay": decay(0, 0, 1, 30),
        "potential_decay": decay(1, 30, 300) if membrane == "relax" else decay(0, 0, 1, 30),
        "input_loss": decay(0, 0, 100),
        "decay_order": pick("before-input", "after-input"),
        "membrane": membrane,
        "bias": pick(0, 1),
        "fires": pick(">", ">="),
        "reset": reset,
        "spikes_per_step": pick(1, 7) if reset == "subtract" else 1,
        "latency": pick(1, 1, 2, 8),
        "input_latency": pick(0, 1, 8),
        "threshold_min": 1,
        "threshold_max": pick(2, 30, largest // 2, largest),
        "threshold_unit": 1,
        "weight_shifts": [pick(0, 0, 3, 6)],
        "refractory_max": pick(0, 3, 1000),
        "inhibition_max": pick(100, 2**20),
        "delay_max": pick(0, 3, 62),
        "readout_neurons": pick(False, True),
    }
    changes = {f"stepped__{name}": value for name, value in rule.items()}
    return changed("loihi1", weights__bits=pick(2, 8), **changes)


def beyond_the_mapper(deployment, random):
    """The mapper avoids overflows and low thresholds; a deployment from a file need not."""
    if not deployment.profile.stepped:
        return deployment
    factor, thresholds = random.choice([1, 1, 64, 2**14]), deployment.thresholds
    levels = tuple(replace(block, weights=factor * block.weights) for block in deployment.levels)
    lowered = random.random(len(thresholds)) < random.choice([0, 0.3])
    return deployment.changed(projections=levels, thresholds=np.where(lowered, 2, thresholds))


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

    chip = deployment.changed(projections=tuple(map(pushed, deployment.levels)))
    with patch("simulator.chip._gaussian", lambda _, *shape: 4 * ends(*shape)):
        return spikeport.simulate(chip, x)


def trial(profile, seed, samples, change=lambda deployment, random: deployment):
    """Spikes, how many of them had two finite bounds, and how many results broke a bound."""
    random, deployment = np.random.default_rng(seed), random_deployment(profile, seed)
    if deployment is None:
        return np.zeros(3, int)
    deployment = change(deployment, random)
    tolerance, radius = random.choice([0, 0.01, 0.1]), random.choice([0, 0, 0.02])
    # Wider than in calibration, so that some spikes miss the window.
    x = 1.3 * inputs(samples, seed + 1)
    bounds = spikeport.enclose(deployment, x, weight_tolerance=tolerance, input_radius=radius)
    moved = x + radius * random.choice([-1, 1], x.shape)
    found = at_a_corner(deployment, moved, tolerance, random)
    offset = (found.shift - bounds.shift)[:, None] * deployment.coding.time_scale
    spiking = slice(deployment.program.n_inputs, None)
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
