"""The integer engine against SpiNNaker 1's compiled neuron, which runs in an ARM emulator.

SPIKEPORT_SPYNNAKER_PYTHON names an interpreter with the packages in peers/requirements.
"""

from dataclasses import replace

import numpy as np
import pytest

import spikeport
from simulator.chip import Batch, Circuits
from simulator.clocked.integer_engine import IntegerEngine
from tests.peers.launch import SPYNNAKER_TAU, run_peer, same_spikes
from tests.relu_networks import images, small_cnn
from tests.support import inputs, interpreter, layered, synapse_arrays

pytestmark = pytest.mark.peer


@pytest.fixture
def binary():
    python = interpreter("SPIKEPORT_SPYNNAKER_PYTHON")

    def run(deployment, x, tau=SPYNNAKER_TAU):
        return run_peer("spynnaker", deployment, x, python, tau=tau)

    return run


@pytest.fixture
def delayed():
    deployment = spikeport.map(layered([8, 12, 10, 6], delay=0.5), "spinnaker1", inputs(100))
    assert [block.all_delays.any() for block in deployment.levels] == [True] * 3
    return deployment


def test_three_levels_with_delays_match_spike_for_spike(binary, delayed):
    x = inputs(100, seed=2)
    assert same_spikes(binary(delayed, x)["raster"], delayed, x).all()


def test_potentials_match_bit_for_bit(binary, delayed):
    """A wrong rounding seldom moves a spike, but it shows here."""
    x, neurons = inputs(1, seed=2), np.arange(delayed.program.n_inputs, len(delayed.thresholds))
    batch = Batch(delayed.encode(x)[1], Circuits(delayed.program))
    shares = IntegerEngine(delayed.program).traces(batch, neurons)[1]
    # Our trace is taken before the reset, and theirs after it.
    ours = np.where(shares < 1, np.rint(shares * delayed.thresholds[neurons]), 0)
    assert ours.any(axis=0).all()
    assert np.array_equal(binary(delayed, x)["potentials"][0][:, neurons], ours)


def test_the_profile_has_the_constants_that_the_binary_derives(binary, delayed):
    rule = spikeport.profiles("spinnaker1").stepped
    losses = (rule.current_decay, rule.input_loss, rule.potential_decay)
    kept = [2**loss.bits - loss.numerator for loss in losses]
    assert binary(delayed, inputs(1))["constants"].tolist() == kept


def test_a_time_constant_of_32768_steps_gives_other_spikes(binary, delayed):
    """The binary's set-up code overflows there, which is why the profile stays below it."""
    x = inputs(10, seed=2)
    assert not same_spikes(binary(delayed, x, tau=32_768)["raster"], delayed, x).any()


def test_a_small_signed_convolutional_network_matches_spike_for_spike(binary):
    deployment, x = spikeport.map(small_cnn(), "spinnaker1", images(100), steps=128), images(20, 1)
    assert (synapse_arrays(deployment)["weights"] < 0).any()
    assert same_spikes(binary(deployment, x)["raster"], deployment, x).all()


def test_sums_that_saturate_and_currents_that_wrap_match_bit_for_bit(binary, delayed):
    random, x = np.random.default_rng(0), inputs(1, seed=2)
    levels = [
        replace(block, weights=2.0**15 * random.integers(-65_535, 65_536, len(block.weights)))
        for block in delayed.levels
    ]
    program = delayed.program
    # Inputs that come together fill a sum; the last level never fires, so its trace is whole.
    x[:, :5], neurons = x[0, 0], np.arange(program.n_total)[program.level_slices[-1]]
    thresholds = np.where(np.arange(program.n_total) < neurons[0], delayed.thresholds, 2**31 - 1)
    loud = delayed.changed(projections=tuple(levels), thresholds=thresholds)
    batch = Batch(loud.encode(x)[1], Circuits(loud.program))
    ours = np.rint(IntegerEngine(loud.program).traces(batch, neurons)[1] * thresholds[neurons])
    assert spikeport.simulate(loud, x).overflows[0] > 5
    assert np.array_equal(binary(loud, x)["potentials"][0][:, neurons], ours)
