"""Chips with an input sum and a current for each sign of weight, and their packet buffers."""

from dataclasses import replace

import numpy as np
import pytest

import spikeport
from hardware_profiles.neurons.time_constants import time_constants
from mapper.placement.real_time import packet_buffer
from simulator import Trains
from snn_base.projections import Sparse
from tests.corners import beyond_the_mapper, random_profile, trial
from tests.relu_networks import images, random_module, small_cnn
from tests.simulator.test_spike_trains import program_of, run
from tests.support import changed, from_matrices, synapse_arrays, warnings_about


@pytest.mark.parametrize("engine", ["native", "brian2"])
def test_each_sum_saturates_and_each_current_wraps_on_its_own(engine):
    weights = np.array([[40_000, 40_000, -65_535]]) * 2**15
    program = program_of("spinnaker1", 3, [weights], 20_000, steps=5)
    # Together, 80,000 is cut to 65,535 and cancelled. One after the other, the current wraps.
    sent = Trains.from_times(np.array([[0, 0, 0], [0, 1, 0], [0, np.inf, 0]]))
    spikes = run(program, sent, engine)[0]
    assert (spikes.overflows > 0).tolist() == [True, True, False]
    # The difference of the two currents wraps as well, back to 14,465, so that neuron fires.
    assert spikes.counts[:, 3].tolist() == [0, 1, 0]
    one = changed("spinnaker1", stepped__signs_apart=False)
    assert run(replace(program, profile=one), sent)[0].counts[0, 3] == 1


@pytest.mark.parametrize("inhibited", [True, False])
def test_the_short_cut_gives_way_where_one_sign_can_overflow(inhibited):
    """Repeated spikes fill both currents of the last neuron, though they cancel."""
    mapped = spikeport.map(from_matrices([[1.0], [1.0]], [[1.0, 1.0]]), "spinnaker2", [[0.0]])
    levels = (Sparse.from_matrix([[9], [9]]), Sparse.from_matrix([[5e5, -5e5]], first_source=1))
    own = {"thresholds": [0, 1, 1, 9], "inhibition": np.array([0, 9, 9, 0]) * inhibited}
    deployment = mapped.changed(projections=levels, **own)
    native, brian = (
        spikeport.simulate(deployment, [[0.0]], engine=e) for e in ("native", "brian2")
    )
    assert native == brian
    assert bool(native.overflows[0]) != inhibited


def test_kernels_that_overflow_equal_brian2():
    deployment = spikeport.map(small_cnn(), "spinnaker1", images(30), steps=8, plain=True)
    narrow = {"stepped__input_sum": {"bits": 29, "overflow": "saturate"}}
    narrow["stepped__current"] = {"bits": 31, "overflow": "wrap"}
    tight = deployment.changed(profile=changed("spinnaker1", **narrow))
    native, brian = (spikeport.simulate(tight, images(2), engine=e) for e in ("native", "brian2"))
    assert native.overflows.all()
    assert native == brian


@pytest.mark.parametrize(("seed", "steps"), [(0, 4), (1, 16), (2, 64), (3, 16), (4, 256), (5, 32)])
def test_all_the_weights_of_one_sign_fit_its_current(seed, steps):
    deployment = spikeport.map(random_module(seed), "spinnaker1", images(40), steps=steps)
    synapses = synapse_arrays(deployment)
    for sign in (1, -1):
        sums = np.bincount(synapses["targets"], (sign * synapses["weights"]).clip(0)) / 2**15
        assert 30_000 < sums.max() <= 65_535
    assert not spikeport.simulate(deployment, 5 * images(10, 1) - 2).overflows.any()


def test_the_proof_holds_on_random_profiles_with_the_signs_apart():
    profiles = {
        s: changed(random_profile(s), stepped__signs_apart=True) for s in range(50) if s % 5
    }
    trials = (trial(profile, seed, 40, beyond_the_mapper) for seed, profile in profiles.items())
    spikes, bounded, broken = sum(trials)
    assert broken == 0
    assert bounded > spikes / 10 > 500


def test_derived_decays_are_near_the_exponential_and_hold_the_stock_one():
    rule = spikeport.profiles("spinnaker1").stepped
    table = time_constants(rule.exp_series)
    rates = np.arange(1, len(table.decays) + 1)
    assert np.abs(table.decays + np.expm1(-rates / 2**15)).max() < 1.3e-6
    assert table.decays[0] == rule.current_decay.fraction
    assert np.array_equal(table.index(table.decays), rates - 1)


def test_packets_are_counted_for_each_core_against_its_largest_buffer():
    network, together = from_matrices(np.full((300, 270), 0.01)), np.zeros((3, 270))
    flags = {"plain": True, "cross_check": 0}
    report = spikeport.validate(network, together, profile="spinnaker1", **flags)
    assert report.counts.peak_core_packets == 270
    assert not warnings_about("packets", report)
    small = changed("spinnaker1", cores__packet_buffer_max=256)
    report = spikeport.validate(network, together, profile=small, **flags)
    assert "270 spike packets" in warnings_about("packets", report)[0]


@pytest.mark.parametrize(
    ("profile", "width", "size"),
    [
        ("spinnaker1", 255, 256),
        ("spinnaker1", 256, 512),
        ("spinnaker1", 5000, 4096),
        ("lif", 9, None),
    ],
)
def test_a_buffer_holds_all_that_a_level_hears(profile, width, size):
    network = from_matrices(np.full((2, width), 0.01))
    deployment = spikeport.map(network, profile, np.zeros((2, width)), plain=True)
    assert packet_buffer(deployment.program) == size
