"""One manufactured analog chip: fixed mismatch, and noise that changes from trial to trial."""

from dataclasses import dataclass, replace

import numpy as np

from mapper import Block, Deployment, Floats

# Faults are Gaussian, cut off here so that no threshold or weight changes sign.
CUTOFF_SIGMAS = 4.0
SMALLEST_FACTOR = 0.05


@dataclass(frozen=True)
class Chip:
    """Names a chip instance. Instances of different `stream`s never coincide."""

    seed: int = 0
    index: int = 0
    stream: int = 0

    def random(self, *key: int) -> np.random.Generator:
        sequence = np.random.SeedSequence(self.seed, spawn_key=(self.stream, self.index, *key))
        return np.random.default_rng(sequence)


@dataclass(frozen=True)
class Circuits:
    """The values that a continuous chip really has, for one batch of samples."""

    levels: tuple[Block, ...]
    rates_mem: Floats  # [neuron] 1/τ_mem
    rates_syn: Floats
    thresholds: Floats  # [sample, neuron]
    jitter: Floats | None  # [sample, neuron] added to each spike

    def of_samples(self, part: slice) -> "Circuits":
        jitter = None if self.jitter is None else self.jitter[part]
        return replace(self, thresholds=self.thresholds[part], jitter=jitter)


def circuits(deployment: Deployment, chip: Chip | None, trials: range) -> Circuits:
    """`chip=None` is the nominal chip. A trial's noise depends on its number, not its batch."""
    neuron, noise = deployment.profile.continuous, deployment.profile.noise
    assert neuron is not None
    size = deployment.n_total
    thresholds = deployment.thresholds * (1 + noise.threshold_bias)
    rates = np.outer([1 / neuron.tau_mem, 1 / neuron.tau_syn], np.ones(size))
    levels, jitter = deployment.levels, None
    if chip is not None and noise.random:
        fixed = chip.random(0)
        thresholds = thresholds * _factors(
            fixed, noise.threshold_spread, noise.threshold_bias, size
        )
        rates = rates / (1 + noise.tau_spread * _gaussian(fixed, 2, size))
        if noise.weight_spread:
            levels = tuple(_mismatched(block, fixed, noise.weight_spread) for block in levels)
        thresholds, jitter = _trial_noise(deployment, chip, trials, thresholds)
    return Circuits(levels, *rates, np.broadcast_to(thresholds, (len(trials), size)), jitter)  # type: ignore[call-arg]


def jitter_spreads(deployment: Deployment) -> Floats:
    """[neuron] the standard deviation of each spike's jitter, in seconds."""
    noise = deployment.profile.noise
    spreads = np.full(deployment.n_total, noise.jitter)
    spreads[: deployment.n_inputs] = 0.0
    spreads[deployment.relays] = np.hypot(noise.jitter, noise.relay_jitter)
    return spreads


def _trial_noise(
    deployment: Deployment, chip: Chip, trials: range, thresholds: Floats
) -> tuple[Floats, Floats | None]:
    noise, spreads = deployment.profile.noise, jitter_spreads(deployment)
    if not (noise.trial_threshold_spread or spreads.any()):
        return thresholds, None
    first = deployment.n_inputs
    draws = np.zeros((2, len(trials), deployment.n_total))
    for row, trial in enumerate(trials):
        draws[:, row, first:] = _gaussian(chip.random(1, trial), 2, deployment.n_total - first)
    noisy = thresholds * (1 + noise.trial_threshold_spread / (1 + noise.threshold_bias) * draws[0])
    jitter = draws[1] * spreads if spreads.any() else None
    return np.maximum(noisy, SMALLEST_FACTOR * thresholds), jitter


def _factors(random: np.random.Generator, spread: float, bias: float, size: int) -> Floats:
    # The spread is a share of the setting, not of the biased mean.
    return np.maximum(1 + spread / (1 + bias) * _gaussian(random, size), SMALLEST_FACTOR)


def _mismatched(block: Block, random: np.random.Generator, spread: float) -> Block:
    return replace(block, weights=block.weights * _factors(random, spread, 0, len(block.weights)))


def _gaussian(random: np.random.Generator, *shape: int) -> Floats:
    from scipy.special import ndtr, ndtri  # slow to import, and most chips have no noise

    return ndtri(random.uniform(ndtr(-CUTOFF_SIGMAS), ndtr(CUTOFF_SIGMAS), shape))
