"""The loop that takes one level after another, against the chip's full rule."""

from collections import Counter

import numpy as np
import pytest

import spikeport
from simulator import Program, Spikes
from simulator.chip import Batch, Circuits
from simulator.clocked.fast import level_ramp
from simulator.clocked.integer_engine import IntegerEngine
from snn_base.convolution import Bundle, Convolution
from snn_base.projections import Sparse
from tests.support import changed

SAMPLES, INPUTS = 6, 40


def random_chip(random):
    """Narrow registers, so that some potentials saturate and some currents wrap."""
    rule = {
        "potential": {"bits": int(random.choice([8, 12])), "overflow": "saturate"},
        "current": {"bits": int(random.choice([5, 12, 12, 12])), "overflow": "wrap"},
        "input_sum": {"bits": int(random.choice([4, 12, 12, 12])), "overflow": "wrap"},
        "refractory_max": int(random.choice([0, 3, 25, 99, 99, 99])),
        "latency": int(random.integers(1, 4)),
        "input_latency": int(random.integers(1, 3)),
        "fires": str(random.choice([">", ">="])),
        "threshold_max": 64,
    }
    return changed("loihi1", **{f"stepped__{key}": value for key, value in rule.items()})


def random_level(random, earlier):
    """Kernels with padding and a list of synapses, all of which may hear any earlier neuron."""
    positions, groups = random.integers(1, 9), random.integers(1, 3)
    channels = random.choice([1, 3, 16, 21, 70])
    size = positions * groups * channels

    def kernel():
        taps, low = random.integers(1, 7), random.integers(earlier)
        sources = random.integers(low, earlier, (positions, groups, taps))
        # As in an image, taps may come in runs of adjacent neurons.
        run, padded = random.choice([1, 1, 5, 32]), random.random(sources.shape) < 0.2
        sources = np.minimum(sources, earlier - run)[..., None] + np.arange(run)
        sources[padded] = -1
        weights = random.integers(-4, 6, (groups, taps * run, channels))
        weights *= random.random(weights.shape) < 2 / run
        return Convolution(sources.reshape(positions, groups, -1), weights)

    sources = random.integers(0, random.choice([3, earlier]), size)
    listed = Sparse(np.arange(size + 1), sources, random.choice([-2, 1, 3], size))
    return Bundle((*(kernel() for _ in range(random.integers(1, 3))), listed))


def random_case(seed):
    random, levels, total = np.random.default_rng(seed), [], INPUTS
    for _ in range(random.integers(1, 4)):
        levels.append(random_level(random, total))
        total += levels[-1].size
    program = Program(
        profile=random_chip(random),
        n_inputs=INPUTS,
        projections=levels,
        steps=16,
        latency=int(random.integers(8, 45)),
        weight_units=np.ones(len(levels)),
        thresholds=random.integers(1, 100, total),
        inhibition=random.integers(0, 12, total) * (np.arange(total) >= INPUTS) * (seed % 2),
        relays=np.zeros(0, int),
        cores=np.zeros(total, int),
        uses_readouts=False,
    )
    inputs = random.integers(0, 12, (SAMPLES, INPUTS)).astype(float)
    for row in inputs:  # none, some or all are silent, late, or in one step
        row[random.random(INPUTS) < random.choice([0, 0.7, 1])] = random.choice([np.inf, 7, 30])
    return program, inputs


def run(engine, inputs):
    spikes = Spikes.blank(engine.program, len(inputs))
    engine.run(Batch(inputs, Circuits(engine.program)), spikes)
    return spikes


def by_levels_alone(engine, inputs):
    spikes, untraced = Spikes.blank(engine.program, len(inputs)), np.zeros((0, 0), np.int64)
    level_ramp.run(inputs, engine.ramp, engine.plan, spikes, (untraced.ravel(), untraced))
    return spikes


def checked_against_the_full_rule(program, inputs, seed):
    """The engine, and the spikes that both give."""
    fast, full = IntegerEngine(program), IntegerEngine(program)
    full.ramp = None
    wanted = run(full, inputs)
    assert run(fast, inputs) == wanted, seed
    one, traced = Batch(inputs[:1], Circuits(program)), np.r_[program.n_inputs, program.n_total - 1]
    assert np.array_equal(fast.traces(one, traced)[1], full.traces(one, traced)[1]), seed
    return fast, wanted


def test_random_programs_give_the_spikes_counts_and_traces_of_the_full_rule():
    seen = Counter()
    for seed in range(150):
        program, inputs = random_case(seed)
        fast, wanted = checked_against_the_full_rule(program, inputs, seed)
        kept = by_levels_alone(fast, inputs).overflows >= 0
        repeated = wanted.counts.max(axis=1) > 1
        seen.update(
            fired=int((kept & wanted.counts[:, INPUTS:].any(axis=1)).sum()),
            saturated=int((kept & (wanted.overflows > 0)).sum()),
            repeated=int((~kept & repeated).sum()),
            wrapped=int((~kept & ~repeated).sum()),
        )
    assert min(seen.values()) >= 20, seen


@pytest.mark.parametrize("refractory", [0, 3])
def test_a_neuron_that_wakes_within_a_leap_rises_again_until_its_second_spike(refractory):
    program = Program(
        profile=changed("loihi1", stepped__refractory_max=refractory),
        n_inputs=1,
        projections=[Convolution(np.zeros((1, 1, 1), int), np.r_[-1, 1:10].reshape(1, 1, -1))],
        steps=16,
        latency=60,
        weight_units=np.ones(1),
        thresholds=np.full(11, 128),
        inhibition=np.zeros(11, int),
        relays=np.zeros(0, int),
        cores=np.zeros(11, int),
        uses_readouts=False,
    )
    inputs = np.arange(50.0)[:, None]
    fast, wanted = checked_against_the_full_rule(program, inputs, refractory)
    most = wanted.counts[:, 1:].max(axis=1)
    assert {0, 1, 2} <= set(most)
    assert np.array_equal(by_levels_alone(fast, inputs).overflows < 0, most > 1)


@pytest.mark.parametrize("profile", ["loihi1", "loihi2", "spinnaker2"])
def test_a_relu_network_with_a_pool_and_a_skip_needs_no_other_loop(profile):
    torch = pytest.importorskip("torch")

    class Network(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = (torch.nn.Conv2d(n, 5, 3, padding=1) for n in (1, 5))
            self.last = torch.nn.Linear(80, 3)

        def forward(self, x):
            x = torch.max_pool2d(self.first(x).relu(), 2)
            return self.last((x + self.second(x)).relu().flatten(1))

    torch.manual_seed(0)
    x = np.random.default_rng(0).random((30, 1, 8, 8))
    deployment = spikeport.map(Network(), profile, x, steps=16)
    inputs = deployment.encode(x.reshape(len(x), -1))[1]
    fast, full = IntegerEngine(deployment.program), IntegerEngine(deployment.program)
    full.ramp = None
    assert by_levels_alone(fast, inputs) == run(full, inputs)
