"""Loihi 1's cores, counted by axon and format as nengo-loihi counts them."""

from dataclasses import replace

import numpy as np
import pytest

import spikeport
from mapper.placement.cores import layout, place
from mapper.placement.needs import RESOURCES
from snn_base.projections import Sparse
from tests.peers.nengo_cores import COUNTED, judged_by_nengo
from tests.relu_networks import images, small_cnn
from tests.spike_train_networks import random_network, random_spikes
from tests.support import changed, from_matrices, interpreter, warnings_about

EARLIER = ("formats", "block_synapses", "header_bits", "word_bits", "host_spikes_per_step")


def counted(program):
    return layout(program).use[:, [list(RESOURCES).index(key) for key in COUNTED]]


def uniform(n_in, n_out, profile="loihi1"):
    network, x = from_matrices(np.ones((n_out, n_in))), np.eye(n_in)[:3]
    return spikeport.map(network, profile, x, plain=True, steps=40), x


def earlier_loihi():
    return changed("loihi1", **{f"cores__{key}": None for key in EARLIER})


def test_each_sign_and_exponent_takes_an_axon_and_a_padded_block():
    weights = np.zeros((71, 2))
    weights[:70, 0], weights[70], weights[:3, 1] = 255, -1, (1, 255 * 128, -1)
    program = uniform(2, 71)[0].program
    levels = (Sparse.from_matrix(64 * weights),)
    program = replace(program, projections=levels, inhibition=0 * program.inhibition)
    # A run of 70 takes 10 + 64 × 14 and 10 + 6 × 14 bits. The other four axons take a word each,
    # the two distant synapses with their indices.
    assert counted(program).tolist() == [[5, 0, 960 + 128 + 4 * 64, 3]]


def test_an_earlier_placement_warns_only_if_it_does_not_fit(tmp_path):
    for neurons, warnings in ((86, 0), (87, 1)):
        deployment, x = uniform(784, neurons, earlier_loihi())
        spikeport.save(deployment, tmp_path / "old.safetensors")
        report = spikeport.validate(tmp_path / "old.safetensors", x, cross_check=0)
        assert (report.placement.cores, len(warnings_about("bits of", report))) == (1, warnings)


@pytest.mark.parametrize(
    ("profile", "n_in", "peak", "warnings"),
    [("loihi1", 51, 50, 0), ("loihi1", 52, 51, 1), ("loihi2", 52, 51, 0), ("lif", 52, None, 0)],
)
def test_the_peak_of_input_spikes(profile, n_in, peak, warnings):
    x = np.eye(n_in)[:3]  # all inputs but one fire together
    deployment = spikeport.map(
        from_matrices(np.ones((2, n_in))), profile, x, plain=True, window=4.0
    )
    report = spikeport.validate(deployment, x, cross_check=0)
    assert report.counts.peak_input_spikes == peak
    assert len(warnings_about("drops the rest", report)) == warnings


def test_the_peak_of_spike_trains_adds_their_counts():
    x = 3 * random_spikes(samples=4)
    report = spikeport.validate(random_network(), x, profile="loihi2", plain=True, cross_check=0)
    assert report.counts.peak_input_spikes == x.sum(axis=2).max()


@pytest.mark.peer
@pytest.mark.parametrize("kind", ["convolutions", "cycles"])
def test_nengo_loihi_counts_the_same_and_refuses_the_earlier_placement(kind):
    python = interpreter("SPIKEPORT_NENGO_PYTHON")
    if kind == "cycles":
        network = random_network(sizes=(8, 400, 4))
        program = spikeport.map(network, "loihi1", random_spikes(), plain=True).program
    else:
        program = spikeport.map(small_cnn(64), "loihi1", images(30), steps=16, plain=True).program
    use, faults = judged_by_nengo(program, python)
    assert (use.tolist(), faults) == (counted(program).tolist(), [])
    earlier = replace(program, profile=earlier_loihi())
    assert judged_by_nengo(replace(earlier, cores=place(earlier)), python)[1]
