"""One manufactured analog chip: fixed mismatch, and noise that changes from trial to trial."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from hardware_profiles.schema import CUTOFF_SIGMAS, SMALLEST_FACTOR
from simulator.program import Program, SimulationError
from simulator.trains import Trains
from snn_base.carry import Carry
from snn_base.projections import Projection, Sparse
from snn_base.values import Floats

_MOST_SPIKES = 2**31 - 1  # of one input in one sample, since the engines count in 32 bits


@dataclass(frozen=True)
class Chip:
    """Names a chip instance. Instances of different `stream`s never coincide."""

    seed: int = 0
    index: int = 0
    stream: int = 0
    # For a caller who runs the same trials many times: it keeps their draws.
    drawn: dict[Any, Floats] | None = field(default=None, compare=False, repr=False)

    def random(self, *key: int) -> np.random.Generator:
        sequence = np.random.SeedSequence(self.seed, spawn_key=(self.stream, self.index, *key))
        return np.random.default_rng(sequence)

    def trial_draws(self, trials: range, size: int) -> Floats:
        """[trial, 2, neuron] Gaussian numbers, for the thresholds and for the jitter."""
        kept = {} if self.drawn is None else self.drawn
        key = (self.seed, self.index, self.stream, trials, size)
        if key not in kept:
            draws = [_gaussian(self.random(1, trial), 2, size) for trial in trials]
            kept[key] = np.reshape(draws, (len(trials), 2, size))
        return kept[key]


class Circuits:
    """The values that one chip really has. `chip=None` is the nominal chip."""

    def __init__(self, program: Program, chip: Chip | None = None) -> None:
        neuron, noise, size = program.neuron, program.profile.noise, program.n_total
        self.program, self.chip = program, chip if noise.random else None
        self.projections: tuple[Projection, ...] = program.projections
        self.thresholds = program.thresholds * (1 + noise.threshold_bias)
        rates = np.outer([neuron.rate_mem, neuron.rate_syn], np.ones(size))
        if self.chip is not None:
            fixed = self.chip.random(0)
            self.thresholds *= _factors(fixed, noise.threshold_spread, noise.threshold_bias, size)
            if noise.gain_spread:  # a linear neuron with twice the gain has half the threshold
                self.thresholds /= np.exp(noise.gain_spread * _gaussian(self.chip.random(2), size))
            if noise.tau_spread or noise.weight_spread:  # whose draws follow these
                rates = rates / (1 + noise.tau_spread * _gaussian(fixed, 2, size))
            if spread := noise.weight_spread:
                self.projections = tuple(_mismatched(s, fixed, spread) for s in program.levels)
        self.rates_mem, self.rates_syn = rates
        self.prepared: list[Any] = []  # what an engine has laid out for these values

    def in_trials(self, trials: range) -> tuple[Floats, Floats | None]:
        """[sample, neuron] thresholds and jitter. They follow a trial's number, not its batch."""
        program, noise = self.program, self.program.profile.noise
        spreads, shape = jitter_spreads(program), (len(trials), program.n_total)
        if self.chip is None or not (noise.trial_threshold_spread or spreads.any()):
            return np.broadcast_to(self.thresholds, shape), None
        draws, size = np.zeros((2, *shape)), program.n_total - program.n_inputs
        draws[:, :, program.spiking] = self.chip.trial_draws(trials, size).swapaxes(0, 1)
        factors = 1 + noise.trial_threshold_spread / (1 + noise.threshold_bias) * draws[0]
        jitter = draws[1] * spreads if spreads.any() else None
        return self.thresholds * np.maximum(factors, SMALLEST_FACTOR), jitter


class Batch(NamedTuple):
    """All that an engine is given, beside its program."""

    inputs: Floats | Trains  # or of single spikes, [sample, input neuron] times, `inf` for none
    circuits: Circuits
    first_trial: int = 0
    advance: Callable[[int], None] = lambda samples: None  # hears how many more are done
    record: bool = False  # whether the run returns the spike trains of all neurons
    steps_spared: int = 0  # by which a clocked run ends before the program's latency
    carry: Carry | None = None  # our own clocked engines go on with it; steps still count from 0

    @property
    def single_spikes(self) -> bool:
        """Whether only first spikes matter, so that an overflow after one is not counted."""
        return self.circuits.program.single_spikes and not isinstance(self.inputs, Trains)

    def input_times(self) -> Floats:
        """For a continuous engine, which takes one level after another, and one spike of each."""
        if isinstance(self.inputs, Trains) or self.record or not self.single_spikes:
            raise SimulationError(
                f"On {self.circuits.program.profile.name}, each neuron fires once, and hears only "
                "earlier levels. For spike trains or cycles, choose a clocked chip such as loihi1."
            )
        return self.inputs

    def first_spike_times(self) -> Floats:
        """For a stream, in which each input neuron fires at most once per sample."""
        if isinstance(self.inputs, Trains) or self.record:
            raise SimulationError("A streamed program has no spike trains; map without --stream.")
        return self.inputs

    def input_trains(self) -> Trains:
        """For a clocked engine, once they are known to suit its program."""
        program, trains = self.circuits.program, self.inputs
        if not isinstance(trains, Trains):
            return Trains.from_times(np.where(trains < program.latency, trains, np.inf))
        if trains.n_neurons != program.n_inputs or trains.steps.max(initial=0) >= program.latency:
            raise SimulationError(
                f"The trains have {trains.n_neurons} neurons, and end in step "
                f"{trains.steps.max(initial=0)}. The program takes {program.n_inputs}, up to step "
                f"{program.latency - 1:g}; give it a longer latency, or other trains."
            )
        rule, most = program.profile.stepped, trains.counts.max(initial=0)
        if rule and most > (rule.input_spikes_per_step or most):
            raise SimulationError(
                f"An input neuron has {most} spikes in one step; {program.profile.name} allows "
                f"{rule.input_spikes_per_step}. Spread them over more steps, as a shorter --bin "
                "does for events, or map the model with --input currents."
            )
        if int(most) * len(trains.counts) > _MOST_SPIKES:
            _check_totals(trains)
        return trains

    def trial_noise(self) -> tuple[Floats, Floats | None]:
        return self.circuits.in_trials(range(self.first_trial, self.first_trial + len(self.inputs)))


def _check_totals(trains: Trains) -> None:
    most = np.bincount(trains.samples * trains.n_neurons + trains.neurons, trains.counts).max()
    if most > _MOST_SPIKES:
        raise SimulationError(
            f"An input neuron has {most:,.0f} spikes in one sample; the limit is {_MOST_SPIKES:,}. "
            "If the values are not counts of spikes, map the model with --input currents."
        )


def jitter_spreads(program: Program) -> Floats:
    """[neuron] the standard deviation of each spike's jitter, in seconds."""
    noise = program.profile.noise
    spreads = np.full(program.n_total, noise.jitter)
    spreads[: program.n_inputs] = 0.0
    spreads[program.relays] = np.hypot(noise.jitter, noise.relay_jitter)
    return spreads


def _factors(random: np.random.Generator, spread: float, bias: float, size: int) -> Floats:
    # The spread is a share of the setting, not of the biased mean.
    return np.maximum(1 + spread / (1 + bias) * _gaussian(random, size), SMALLEST_FACTOR)


def _mismatched(level: Sparse, random: np.random.Generator, spread: float) -> Projection:
    factors = _factors(random, spread, 0, len(level.weights))
    return replace(level, weights=level.weights * factors).fastest


def _gaussian(random: np.random.Generator, *shape: int) -> Floats:
    from scipy.special import ndtr, ndtri  # slow to import, and most chips have no noise

    return ndtri(random.uniform(ndtr(-CUTOFF_SIGMAS), ndtr(CUTOFF_SIGMAS), shape))
