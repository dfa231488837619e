"""A count of spikes is one number, and no list of that many events."""

import nir
import numpy as np
import pytest

import spikeport
from mapper import Runner
from simulator import Chip, SimulationError, Spikes, Trains
from simulator.chip import Batch, Circuits
from simulator.clocked.integer_engine import IntegerEngine
from snn_base.sequences import Sequences
from tests.spike_train_networks import chain, network_of, random_network, random_spikes

MANY = 2_000_000_000


def counter(weight=1.0):
    neurons = nir.IF(np.ones(2), np.ones(2))
    return network_of(chain((2,), {"fc": nir.Linear(weight * np.eye(2)), "if": neurons}), "sinabs")


def test_a_list_of_events_keeps_its_counts_and_their_order():
    rows = Sequences.from_arrivals(
        (1, 2, 2), *np.array([[0] * 3, [1, 1, 1], [1, 0, 1], [MANY, 2, 3]])
    )
    assert rows.dense().tolist() == [[[0, 0], [2, MANY + 3]]]
    assert rows.arrivals.data.tolist() == [MANY, 2, 3]


def test_a_column_of_counts_is_not_spelled_out(tmp_path):
    (path := tmp_path / "events.csv").write_text(f"t,neuron,count\n0,0,1\n50,0,0\n900,1,{MANY}\n")
    report = spikeport.validate(counter(), path, cross_check=0)
    assert report.counts.input_spikes == MANY + 1


def test_more_spikes_than_an_engine_can_count_are_refused():
    with pytest.raises(SimulationError, match="4,000,000,000 spikes in one sample"):
        spikeport.validate(counter(), np.full((1, 2, 2), MANY), cross_check=0)


def test_a_neuron_on_the_ideal_chip_counts_past_32_bits():
    network, x = counter(weight=60_000.5), np.zeros((1, 40_000, 2), np.uint8)
    x[0, :, 0] = 1
    deployment = spikeport.map(network, "ideal", x)
    counts = Runner(deployment).run(Sequences.from_dense(x)).counts[0, -2:]
    assert counts.tolist() == [2_400_020_000, 0]


def test_a_chip_that_takes_events_one_by_one_refuses_too_many():
    with pytest.raises(SimulationError, match="4,000,000,000 input events"):
        spikeport.validate(counter(), np.full((1, 1, 2), MANY), profile="speck", plain=True)


def test_both_integer_loops_give_the_same_spikes_for_large_counts():
    x = random_spikes(0, 3).astype(int)
    program = spikeport.map(random_network(), profile="loihi1", calibration=x, plain=True).program
    batch = Batch(Trains.from_counts(40 * x), Circuits(program, Chip()), record=True)
    fast, general = IntegerEngine(program), IntegerEngine(program)
    assert fast.train_loop.holds(batch.inputs)
    general.train_loop = None
    first, second = (engine.run(batch, Spikes.blank(program, 3)) for engine in (fast, general))
    assert first == second
