"""Samples back to back: the engines against a plain loop, on programs that never come to rest."""

from dataclasses import replace

import numpy as np
import pytest

from hardware_profiles import load_profile
from simulator import Program, SimulationError, Spikes
from simulator.brian.stream import BrianStream
from simulator.chip import Batch, Circuits
from simulator.clocked.stream_engine import Stream, StreamEngine
from simulator.engines import prepare
from snn_base.projections import Sparse

SIZES, PERIOD, STARTS, FLOOR = (6, 9, 7, 4), 11, (1, 9, 24), -(2**23) + 1
CASES = [("loihi1", ()), ("loihi1-lava", (1, 5, 2))]


def restless(profile, resets):
    """Random weights, so large that potentials reach the floor and currents wrap."""
    random, total = np.random.default_rng(0), sum(SIZES)
    levels = [
        Sparse.from_matrix(4096.0 * random.integers(-255, 256, (size, sum(SIZES[:k]))))
        for k, size in enumerate(SIZES[1:], start=1)
    ]
    spiking = np.arange(total) >= SIZES[0]
    program = Program(
        profile=load_profile(profile),
        n_inputs=SIZES[0],
        projections=tuple(levels),
        steps=8,
        latency=30,
        weight_units=np.full(3, 512.0),
        thresholds=np.full(total, 64.0 * 20_000),
        inhibition=512.0 * 100 * spiking,
        relays=[],
        cores=spiking - 1,
        uses_readouts=False,
        stream_period=PERIOD,
        stream_starts=STARTS,
        reset_offsets=resets,
    )
    inputs = random.integers(0, PERIOD, (12, SIZES[0])) + 5.0 * np.arange(SIZES[0])
    return program, np.where(random.random(inputs.shape) < 0.1, np.inf, inputs)


def plain_loop(program, inputs):
    """Loihi's rule as Lava's source has it. Returns first spikes, counts, and floor hits."""
    first, count = SIZES[0], len(inputs)
    sources, targets, weights, _ = program.synapses()
    matrix = np.zeros((program.n_total, program.n_total), np.int64)
    np.add.at(matrix, (targets, sources), weights.astype(np.int64))
    starts, resets = (
        np.repeat(each, SIZES[1:]) for each in (STARTS, program.reset_offsets or [-1] * 3)
    )
    u, v, arriving = np.zeros((3, len(starts)), np.int64)
    times, counts, floors = np.full((count, len(u)), np.inf), np.zeros((count, len(u))), 0
    for step in range((count - 1) * PERIOD + 35):
        u, v = (np.where(step % PERIOD == resets, 0, each) for each in (u, v))
        if program.profile.name == "loihi1-lava":
            u = np.sign(u) * (np.abs(u) * 4095 >> 12)
        u = (u + (arriving + 2**21) % 2**22 - 2**21 + 2**23) % 2**24 - 2**23
        v = (v + u).clip(FLOOR, -FLOOR)
        fired, floors = v > program.thresholds[first:], floors + (v == FLOOR).sum()
        v[fired] = 0
        for neuron in np.flatnonzero(fired):
            if (sample := max(step - starts[neuron], 0) // PERIOD) < count:
                times[sample, neuron] = min(times[sample, neuron], step - sample * PERIOD)
                counts[sample, neuron] += 1
        sent = (inputs + PERIOD * np.arange(count)[:, None] == step).sum(axis=0)
        arriving = matrix[first:] @ np.concatenate([sent, fired])
    return times, counts, floors


def native(program, inputs, size=None):
    stream, parts, size = Stream(StreamEngine(program)), [], size or len(inputs)
    stream.send(inputs[: stream.ahead])
    for start in range(0, len(inputs), size):
        stream.send(inputs[start + stream.ahead :][:size])
        spikes, uncleared = stream.take(len(inputs[start:][:size]))
        parts.append([*vars(spikes).values(), uncleared])
    return [np.concatenate(each) for each in zip(*parts, strict=True)]


@pytest.mark.parametrize("profile, resets", CASES)
def test_the_state_carries_over_as_in_a_plain_loop_however_the_samples_are_cut(profile, resets):
    program, inputs = restless(profile, resets)
    times, counts, floors = plain_loop(program, inputs)
    assert counts.max() > 1 and not counts.all() and (floors or resets)
    whole = native(program, inputs)
    np.testing.assert_array_equal(whole[0][:, SIZES[0] :], times)
    np.testing.assert_array_equal(whole[1][:, SIZES[0] :], counts)
    for size in (1, 5):
        np.testing.assert_equal(native(program, inputs, size), whole)


@pytest.mark.parametrize("profile, resets", CASES)
def test_brian2_has_the_same_spikes_and_counters(profile, resets):
    program, inputs = restless(profile, resets)
    spikes, uncleared = BrianStream(program, inputs, lambda samples: None).run()
    assert uncleared.any() and (spikes.overflows.any() or resets)
    np.testing.assert_equal([*vars(spikes).values(), uncleared], native(program, inputs))


@pytest.mark.parametrize("engine", ["native", "brian2"])
def test_the_floor_is_where_lava_and_nengo_have_it(engine):
    """One input drives it far below the floor. From there, 8 steps of 2^20 + 64 give 513."""
    program = restless("loihi1", ())[0]
    weights = np.array([[-(2**20), 2**20, 2**20 + 64]], float)
    single = {name: getattr(program, name)[3:7] for name in ("cores", "thresholds")}
    single |= {"thresholds": np.full(4, 512.0), "inhibition": np.zeros(4), "weight_units": [64]}
    program = replace(
        program,
        n_inputs=3,
        projections=(Sparse.from_matrix(weights),),
        stream_period=30,
        stream_starts=(1,),
        **single,
    )
    spikes, batch = Spikes.blank(program, 1), Batch(np.array([[0.0, 11, 12]]), Circuits(program))
    prepare(program, engine).run(batch, spikes)
    assert spikes.chip_times[0, 3] == 20


@pytest.mark.parametrize(
    "changes, words",
    [
        ({"stream_starts": ()}, "the step at which each level starts"),
        ({"stream_starts": (1, 2)}, "each of 3 levels"),
        ({"reset_offsets": (1, 2, PERIOD)}, "reset within the period"),
        ({"stream_period": 2.5}, "whole number"),
        ({"profile": load_profile("spinnaker1")}, "one current"),
    ],
)
def test_a_stream_that_makes_no_sense_is_refused(changes, words):
    with pytest.raises(SimulationError, match=words):
        replace(restless("loihi1", ())[0], **changes)
