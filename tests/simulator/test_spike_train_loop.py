"""The loop for spike trains in narrow lanes gives all that the general integer loop gives."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array

import spikeport
from hardware_profiles import load_profile, neuron_of
from mapper import Runner
from mapper.errors import MappingError
from simulator import Population, Spikes, Trains
from simulator.chip import Batch, Circuits
from simulator.clocked.fast import spike_trains as integer_trains
from simulator.clocked.integer_engine import IntegerEngine
from snn_base.projections import Sparse
from snn_base.sequences import Sequences
from tests.simulator.test_spike_trains import program_of
from tests.spike_train_networks import network_of, random_cnn, random_graph, random_spikes


def both_ways(program, inputs):
    found = []
    for general in (False, True):
        engine, spikes = IntegerEngine(program), Spikes.blank(program, len(inputs))
        assert engine.train_loop
        engine.train_loop = None if general else engine.train_loop
        found.append((spikes, engine.run(Batch(inputs, Circuits(program), record=True), spikes)))
    return found


def random_case(seed):
    """Odd seeds leak. Weights range from small to those that overflow every register."""
    random, name = np.random.default_rng(seed), ("loihi1", "loihi2")[seed // 2 % 2]
    neuron, sizes = neuron_of(load_profile(name)), random.integers(1, (12, 40, 300)[seed % 3], 3)
    total, scale, levels, populations = 6 + sizes.sum(), 2 ** (8, 22, 16, 21, 20)[seed % 5], [], []
    longest = random.choice([1, 1, 4, 60])
    for size in sizes:
        weights = np.rint(random.normal(0, scale, (size, total)))
        weights[random.random(weights.shape) > 8 / total] = 0
        weights[0, :6] = scale
        delays = random.integers(0, longest, weights.shape)
        levels.append(Sparse.from_matrix(weights, delays))
        wanted = {"current_decay": 1, "potential_decay": 0, "bias": 0, "refractory": 0}
        if seed % 2:
            for key in ("current_decay", "potential_decay"):
                wanted[key] = random.uniform(-0.2, 1.2, size).clip(0, 1)
            wanted["bias"] = random.normal(0, scale / 8, size)
        populations.append(Population(**{k: neuron.nearest(k, v) for k, v in wanted.items()}))
    program = program_of(name, 6, levels, random.integers(1, 2 * scale, total), populations)
    counts = random.poisson(0.3, (4, 40, 6)) * (np.arange(4) != 2)[:, None, None]
    return program, Trains.from_counts(counts)


def test_random_programs_agree_in_spikes_overflows_and_updates(monkeypatch):
    monkeypatch.setattr(integer_trains, "_LOGGED_PER_INPUT", 0)  # so that runs are resumed
    overflows, small = set(), set()
    for seed in range(60):
        program, inputs = random_case(seed)
        assert IntegerEngine(program).train_loop.holds(inputs)
        fast, general = both_ways(program, inputs)
        assert fast == general, seed
        assert fast[0].counts[:, 6:].any()
        overflows |= {(seed % 4, bool(fast[0].overflows.any()))}
        if IntegerEngine(program).train_loop.small:
            small.add(seed % 2)
    assert (len(overflows), small) == (8, {0, 1})


@pytest.mark.parametrize("size", [5, 400, 20_000])
def test_a_burst_agrees_even_if_it_outgrows_the_queue(size):
    random, own = np.random.default_rng(size), Population(current_decay=1, refractory=0)
    weights = random.integers(-20, 40, (size, 60)).astype(float)
    inputs = Trains.from_counts(random.choice(3, (2, 5, 60), p=[0.1, 0.85, 0.05]))
    fast, general = both_ways(program_of("loihi2", 60, [weights], 640, [own]), inputs)
    assert fast == general
    assert len(np.unique(fast[0].counts[:, 60:])) > 1


def test_input_that_would_not_fit_a_lane_is_still_exact():
    own = Population(current_decay=1, refractory=0)
    program = program_of("loihi2", 1, [[[2**22]]], 64, [own])
    fast, general = both_ways(program, Trains.from_events((1, 1), 0, 0, [3], 2**10))
    assert fast == general
    assert fast[0].overflows[0] == 1  # in 32 bits, the sum would have been 0


def test_a_convolution_agrees_and_its_trains_can_be_pickled():
    x = random_spikes(samples=6, steps=12, shape=(2, 8, 8))
    deployment = spikeport.map(network_of(random_cnn()), "loihi2", x, plain=True)
    fast, general = both_ways(deployment.program, deployment.encode(Sequences.from_dense(x))[1])
    assert (fast[0], pickle.loads(pickle.dumps(fast[1]))) == general
    assert fast[0].counts[:, deployment.program.spiking].any()


@pytest.mark.parametrize("readout", ["count", "mean"])
@pytest.mark.parametrize("early", [False, True])
def test_outputs_are_those_of_the_listed_spikes(readout, early):
    x, network = random_spikes(), replace(network_of(random_graph()), readout=readout)
    deployment = spikeport.map(network, "loihi2", x, plain=True)
    if early:  # the outputs then fire before the sample reaches them, which must not count
        *hidden, last = deployment.program.populations
        program = replace(deployment.program, populations=(*hidden, replace(last, bias=2**18)))
        deployment = deployment.changed(program=program)
    run = Runner(deployment).run(Sequences.from_dense(x))
    outputs, lag = deployment.coding.outputs, int(deployment.coding.lags.max())
    counts = run.trains.to_counts(lag + x.shape[1])[:, :, outputs]
    assert counts[:, lag:].any()
    assert counts[:, :lag].any() == early
    wanted = counts[:, lag:].sum(axis=1) / (x.shape[1] if readout == "mean" else 1)
    assert np.array_equal(run.decoder_inputs, wanted)


@pytest.mark.parametrize(
    ("inputs", "values", "wanted"),
    [
        ([0, 2], [1, 3], [1, 0, 3]),
        ([2, 0], [3, 1], [1, 0, 3]),
        ([1, 1], [1, 3], [0, 4, 0]),
        ([0, 2], [0, 3], [0, 0, 3]),
        ([0, 2], [1, 1.5], None),
        ([0, 2], [-1, 1], None),
        ([0, 2], [np.nan, 1], None),
    ],
)
def test_the_host_tidies_counts_and_refuses_other_values(spike_coding, inputs, values, wanted):
    shape = (2, spike_coding.n_features)
    rows = Sequences(csr_array((np.array(values, float), inputs, [0, 0, 2]), shape), 2)
    if wanted is None:
        with pytest.raises(MappingError, match="real or negative"):
            spike_coding.encode(rows)
        return
    trains = spike_coding.encode(rows)[1]
    assert trains == Trains.from_counts(trains.to_counts(2))
    assert trains.to_counts(2)[0, 1, :3].tolist() == wanted


@pytest.fixture(scope="module")
def spike_coding():
    return spikeport.map(network_of(random_graph()), "loihi2", random_spikes(), plain=True).coding
