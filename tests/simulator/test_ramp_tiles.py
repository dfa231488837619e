"""The loop for listed synapses, against the chip's full rule."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import spikeport
from simulator import Spikes
from simulator.clocked.fast import ramp_tiles
from snn_base.projections import Sparse
from tests.simulator.test_level_ramp import INPUTS, checked_against_the_full_rule, random_case


def with_lists(seed):
    """Sparse and full levels of several tiles, with and without delays and negative weights."""
    (program, inputs), random = random_case(seed), np.random.default_rng([seed, 1])
    levels, total, least = [], INPUTS, random.choice([-4, 1])
    for _ in program.projections:
        size, fan_in = random.choice([1, 9, 64, 65, 150]), random.choice([1, 3, 12])
        heard = np.tile(np.arange(random.integers(total - fan_in), total), (size, 1))
        sources = np.sort(random.permuted(heard, axis=1)[:, :fan_in]).ravel()
        weights = random.choice(np.setdiff1d(range(least, 6), 0), len(sources))
        delays = random.integers(0, random.choice([1, 1, 3, 50]), len(sources))
        levels.append(Sparse(np.arange(size + 1) * fan_in, sources, weights, delays))
        total += size
    spiking = np.arange(total) >= INPUTS
    neurons = {
        "thresholds": random.integers(1, 100, total),
        "inhibition": random.integers(*[(0, 1), (0, 12), (70, 90)][seed % 3], total) * spiking,
        "cores": np.zeros(total, int),
    }
    return replace(program, projections=levels, **neurons), inputs


def test_random_programs_give_the_spikes_counts_and_traces_of_the_full_rule():
    seen = Counter()
    for seed in range(120):
        program, inputs = with_lists(seed)
        fast, wanted = checked_against_the_full_rule(program, inputs, seed)
        alone, untraced = Spikes.blank(program, len(inputs)), np.zeros((0, 0), np.int64)
        ramp_tiles.run(inputs, fast.ramp, fast.tiles, alone, (untraced.ravel(), untraced))
        kept, hidden = alone.overflows >= 0, wanted.counts[:, : program.level_slices[-1].start]
        seen.update(
            once=int((kept & (wanted.counts[:, INPUTS:].max(axis=1) == 1)).sum()),
            saturated=int((kept & (wanted.overflows > 0)).sum()),
            repeated=int((kept & (hidden.max(axis=1) > 1)).sum()),
            unchecked=int(kept.sum() * fast.tiles.roomy),
            left=int((~kept).sum()),
        )
    assert min(seen.values()) >= 20, seen


@pytest.mark.parametrize(
    ("weights", "delay"),
    [((64, -64 * 32767), 0), ((1, 32768), 0), ((1, 2**23), 0), ((3, 5), 1023), ((3, 5), 1024)],
)
def test_weights_and_delays_at_the_limits_of_their_bits(weights, delay):
    (program, inputs), size = random_case(0), 70
    given = np.resize(np.repeat(weights, [2, 1]), 2 * size)
    delays = delay * (np.arange(2 * size) % 37 == 0)
    level = Sparse(np.arange(size + 1) * 2, np.tile([0, 1], size), given, delays)
    program = replace(
        program,
        profile=spikeport.profiles("loihi1"),
        projections=[level],
        steps=1100,
        latency=1100,
        weight_units=np.ones(1),
        thresholds=np.full(INPUTS + size, 150),
        inhibition=np.zeros(INPUTS + size),
        cores=np.zeros(INPUTS + size, int),
    )
    checked_against_the_full_rule(program, inputs, weights)
