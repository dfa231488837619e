"""Loihi 1's cores, counted by axon and format as nengo-loihi counts them."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import spikeport
from mapper.placement.cores import core_use, place
from mapper.placement.needs import RESOURCES
from mapper.placement.occupancy import occupancy
from snn_base.projections import Sparse
from tests.peers.nengo_cores import COUNTED, judged_by_nengo
from tests.relu_networks import images, small_cnn
from tests.spike_train_networks import random_network, random_spikes
from tests.support import (
    changed,
    from_matrices,
    inputs,
    interpreter,
    layered,
    scattered,
    warnings_about,
)

EARLIER = ("formats", "block_synapses", "header_bits", "word_bits", "delay_bits")


def counted(program):
    return core_use(program)[:, [list(RESOURCES).index(key) for key in COUNTED]]


def uniform(n_in, n_out, profile="loihi1"):
    network, x = from_matrices(np.ones((n_out, n_in))), np.eye(n_in)[:3]
    return spikeport.map(network, profile, x, plain=True, steps=40), x


def earlier_loihi():
    return changed("loihi1", cores__synapse_bits=14, **{f"cores__{key}": None for key in EARLIER})


@pytest.mark.parametrize(
    ("delayed", "run_bits"),
    [([], 576 + 64), ([(0, 1), (1, 1)], 960 + 128), ([(1, 1), (70, 0)], 576 + 64)],
)
def test_each_sign_and_exponent_takes_an_axon_and_a_padded_block(delayed, run_bits):
    weights, delays = np.zeros((2, 71, 2))
    for synapse in delayed:
        delays[synapse] = 3
    weights[:70, 0], weights[70], weights[:3, 1] = 255, -1, (1, 255 * 128, -1)
    program = uniform(2, 71)[0].program
    levels = (Sparse.from_matrix(64 * weights, delays),)
    program = replace(program, projections=levels, inhibition=0 * program.inhibition)
    # A run of 70 takes 10 + 64 × 8 and 10 + 6 × 8 bits, or 14 for 8 with a delay in its format.
    # The other four axons take a word each, the two distant synapses with their indices.
    assert counted(program).tolist() == [[5, 0, run_bits + 4 * 64, 3]]
    assert occupancy(program, program.profile.cores)["memory_bits"] == run_bits + 4 * 64


@pytest.mark.parametrize(
    ("keys", "bits"),
    [
        ("header_bits = 0\nword_bits = 1", [80 * 14, 80 * 8]),
        ("header_bits = 0\nword_bits = 1\nsynapse_bits = 12", [80 * 12, 80 * 12]),
        ("shared_kernels = true", [40 * 14 + 40 * 8, 80 * 8]),
    ],
)
def test_one_delay_costs_bits_only_on_its_own_core(keys, bits, tmp_path):
    (tmp_path / "own.toml").write_text(f'extends = "loihi1"\n[cores]\n{keys}')
    program, delays = uniform(40, 4, tmp_path / "own.toml")[0].program, np.zeros((4, 40))
    delays[1, 7] = 3
    program = replace(
        program,
        projections=(Sparse.from_matrix(np.full((4, 40), 64), delays),),
        inhibition=0 * program.inhibition,
        cores=np.array([-1] * 40 + [0, 0, 1, 1]),
    )
    assert counted(program)[:, 2].tolist() == bits
    assert occupancy(program, program.profile.cores)["memory_bits"].tolist() == bits


def test_an_earlier_copy_of_the_profile_keeps_its_cores(tmp_path):
    source = Path(spikeport.__file__).parents[1].joinpath("hardware_profiles/chips/loihi1.toml")
    kept = [line for line in source.read_text("utf-8").splitlines() if "delay_bits" not in line]
    text = "\n".join(kept).replace("synapse_bits = { value = 8", "synapse_bits = { value = 14")
    (tmp_path / "copy.toml").write_text(text, "utf-8")
    earlier, today = (uniform(784, 87, chip)[0] for chip in (tmp_path / "copy.toml", "loihi1"))
    assert (earlier.cores.max() + 1, today.cores.max() + 1) == (2, 1)


def test_an_earlier_placement_warns_only_if_it_does_not_fit(tmp_path):
    for neurons, delay, warnings in ((86, 1, 0), (87, 1, 1), (87, 0, 0)):
        deployment, x = uniform(784, neurons, earlier_loihi())
        (level,) = deployment.program.projections
        level = replace(level.sparse, delays=level.sparse.all_delays + delay)
        deployment = replace(deployment, program=replace(deployment.program, projections=(level,)))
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


@pytest.mark.peer
@pytest.mark.parametrize("delayed_levels", [0, 1, 3])
def test_nengo_loihi_counts_the_same_where_levels_are_mixed(delayed_levels):
    python = interpreter("SPIKEPORT_NENGO_PYTHON")
    deployment = spikeport.map(layered([8, 90, 70, 3], delay=0.5), "loihi1", inputs(20), plain=True)
    program = scattered(deployment, 5).program
    levels = [level.sparse for level in program.projections]
    assert all(level.all_delays.any() for level in levels)
    levels[: 3 - delayed_levels] = [
        replace(level, delays=None) for level in levels[: 3 - delayed_levels]
    ]
    program = replace(program, projections=tuple(levels))
    use, faults = judged_by_nengo(program, python)
    ours = occupancy(program, program.profile.cores)
    assert (use.T.tolist(), faults) == ([ours[key].tolist() for key in COUNTED], [])
    assert counted(program)[:, 2].tolist() == use[:, 2].tolist()
