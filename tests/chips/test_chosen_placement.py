from dataclasses import replace

import numpy as np
import pytest

import spikeport
from mapper import Runner
from mapper.finetuning.playing import placed_again
from mapper.placement import choosing
from mapper.placement.cores import place
from mapper.placement.load_counter import LoadCounter
from mapper.placement.occupancy import excesses
from mapper.placement.slices import sliced
from simulator import Chip
from snn_base.sequences import Sequences
from tests.spike_train_networks import random_network, random_spikes
from tests.support import changed, from_matrices, inputs, layered

X = inputs(30)
SMALL_CORES = changed("loihi1", cores__neurons=16)


def mapped(network, profile=SMALL_CORES, **options):
    x = inputs(30, features=network.n_features)
    return spikeport.map(network, profile, x, plain=True, steps=32, **options)


def in_order(deployment):
    return deployment.changed(cores=place(deployment.program))


def count(deployment):
    assert not excesses(deployment.program, deployment.profile.cores)
    return len(np.unique(deployment.cores[deployment.program.spiking]))


def period(deployment):
    return LoadCounter(deployment.program).period_seconds(Runner(deployment).run(X))


def test_mixing_levels_evens_out_neurons_against_memory():
    # The 8 last neurons have 5 synapses each, of a word of memory, and the 40 before them one.
    network = from_matrices(np.ones((40, 1)), np.eye(8).repeat(5, axis=1))
    deployment = mapped(network, changed(SMALL_CORES, cores__memory_bits=20 * 64))
    assert (count(in_order(deployment)), count(deployment)) == (5, 3)


def test_on_as_many_cores_the_period_is_shorter():
    deployment = mapped(
        layered([4, 16, 16, 16]), changed(SMALL_CORES, step_time__host_message="0.001 ns")
    )
    assert count(deployment) == count(in_order(deployment)) == 3
    assert period(deployment) < period(in_order(deployment))


def test_a_slow_host_keeps_the_first_level_on_one_core():
    slow = changed(SMALL_CORES, step_time__host_message="1 ms")
    deployment = mapped(layered([4, 16, 16, 16]), slow)
    assert len(set(deployment.cores[deployment.program.level_slices[1]])) == 1


def test_without_prices_cores_are_filled_in_order():
    deployment = mapped(layered([4, 16, 16, 16]), changed("spinnaker2", cores__neurons=16))
    assert np.array_equal(deployment.cores, in_order(deployment).cores)


@pytest.mark.parametrize("profile", ["loihi1", "spinnaker1", "brainscales2", "dynap-se2"])
def test_more_cores_change_no_spike(profile, tmp_path):
    chip, network = changed(profile, cores__chips=4), layered([4, 9, 7])
    few = spikeport.map(network, chip, X, plain=True)
    spikeport.map(network, chip, X, plain=True, cores=4, output=tmp_path / "d.safetensors")
    many = spikeport.load(tmp_path / "d.safetensors")
    assert count(few) < count(many) == many.source.options.cores == 4
    spikes = [Runner(each).run(X, Chip(3)).chip_times for each in (few, many)]
    assert np.array_equal(*spikes)


def test_a_chip_in_real_time_is_spread_once(monkeypatch):
    calls = []
    monkeypatch.setattr(choosing, "sliced", lambda *given: calls.append(1) or sliced(*given))
    assert count(mapped(layered([4, 9, 7]), "spinnaker1", cores=4)) == 4
    in_real_time, calls[:] = len(calls), []
    unhurried = changed("spinnaker1", cores__events_per_second=None)
    assert count(mapped(layered([4, 9, 7]), unhurried, cores=4)) == 4
    assert in_real_time == len(calls) > 0


def test_spike_trains_are_spread_too():
    x = random_spikes()
    few, many = (
        spikeport.map(random_network(), "loihi1", x, plain=True, cores=n) for n in (None, 5)
    )
    assert count(few) < count(many) == 5
    spikes = [Runner(each).run(Sequences.from_dense(x)).counts for each in (few, many)]
    assert np.array_equal(*spikes)


def test_mixed_levels_keep_to_eight_thresholds_a_core():
    chain = from_matrices(*(2.0**k * np.eye(2) for k in range(9)))
    assert count(mapped(chain, "loihi1", cores=2)) == 2


def test_scattered_wiring_is_partitioned_alike_whatever_the_threads(monkeypatch):
    # Each neuron hears 4 neighbours on a ring, but the neurons are numbered at random.
    ring = sum(np.roll(np.eye(48), k, axis=1) for k in range(4))
    network = from_matrices(ring[np.random.default_rng(0).permutation(48)])
    chip = changed("loihi1", cores__input_axons=12)
    filled = mapped(network, chip)
    monkeypatch.setenv("SPIKEPORT_THREADS", "1")
    first = mapped(network, chip, cores=count(filled))
    monkeypatch.setenv("SPIKEPORT_THREADS", "3")
    second = mapped(network, chip, cores=count(filled))
    assert count(first) == count(filled)
    assert input_axons(first) < 0.7 * input_axons(filled)
    assert np.array_equal(first.cores, second.cores)


def input_axons(deployment):
    level = deployment.levels[0]
    return len(set(zip(level.sources, deployment.cores[48:][level.targets], strict=True)))


@pytest.mark.parametrize(
    ("profile", "cores", "words"),
    [
        (SMALL_CORES, 2, "needs at least 3 .* Give --cores 3 or more"),
        (SMALL_CORES, 49, "has 48 neurons. Give from 3 to 48"),
        (changed(SMALL_CORES, cores__chips=1, cores__per_chip=8), 9, "has 8. Give from 3 to 8"),
        (changed(SMALL_CORES, cores__output_axons=15), 48, "the least that works is"),
        (SMALL_CORES, 0, "at least 1"),
        ("ideal", 2, "no cores"),
    ],
)
def test_a_number_of_cores_that_cannot_work_is_refused(profile, cores, words):
    with pytest.raises(spikeport.MappingError, match=words):
        mapped(layered([4, 16, 16, 16]), profile, cores=cores)


def test_after_new_weights_a_placement_stays_while_it_fits():
    deployment = mapped(layered([4, 16, 16, 16]), cores=5)
    assert placed_again(deployment) is deployment
    crowded = replace(deployment.program, cores=deployment.cores.clip(max=0))
    assert count(placed_again(deployment.changed(program=crowded))) == 5


def test_tune_finds_the_fewest_cores_that_keep_up_and_sweep_varies_them():
    network, data = layered([4, 16, 16, 16]), {"x": X, "x_train": inputs(60)}
    chip = changed(SMALL_CORES, reset__per_core="1 ns", step_time__neuron_update="1 us")
    shared = {"profile": chip, "plain": True, "steps": 32}
    swept = spikeport.sweep(network, data, vary={"cores": [2, 3, 6]}, **shared)
    assert [row["fits"] for row in swept.rows] == [False, True, True]
    assert f"{1 / period(mapped(network, chip, cores=6)):,.0f}" in swept.text()
    goal = {"vary": "cores", "max_output_error": 1e9, **shared}
    assert spikeport.tune(network, data, **goal).chosen == {"cores": 3}
    rate = 1.1 / period(mapped(network, chip, cores=4))
    assert spikeport.tune(network, data, rate=rate, **goal).chosen == {"cores": 5}
    with pytest.raises(spikeport.ToleranceError, match=r"from 3 to 48.*less than --rate"):
        spikeport.tune(network, data, rate=1e9, **goal)
