"""Cutting the synaptic events of a spike-train network."""

from dataclasses import replace

import numpy as np
import pytest

import spikeport
from mapper import Runner
from mapper.deployment.finetuned import Checkpoint
from mapper.finetuning.choosing import is_better
from mapper.finetuning.tuner import Aims
from mapper.spike_trains.finetuning.splicing import spliced
from mapper.spike_trains.finetuning.tuner import TrainsTuner
from snn_base.sequences import Sequences
from tests.spike_train_networks import random_network, random_spikes

AIMS = Aims(fewer_events=True)


def test_a_spliced_sample_is_its_own_start_and_the_end_of_another():
    numbers, steps = np.arange(1, 41)[:, None], np.arange(1, 10)
    x = np.stack(np.broadcast_arrays(numbers, steps), axis=2)
    found = spliced(Sequences.from_dense(x), np.random.default_rng(0)).dense()
    own = found[..., 0] == numbers
    assert (found[..., 1] == steps).all()
    assert (own[:, 1:] <= own[:, :-1]).all()
    assert 0.2 < (own[:, 0] & ~own[:, -1]).mean() < 0.9
    ragged = Sequences.from_dense(x).lasting(1 + np.arange(40) % 9)
    assert spliced(ragged, np.random.default_rng(0)) is ragged


@pytest.mark.filterwarnings("ignore::spikeport.SpikeportWarning")
def test_pruning_halves_the_events_for_good_and_spares_the_weights_that_matter():
    x = random_spikes(samples=6, steps=16)
    start, rows = spikeport.map(random_network(), "loihi1", x), Sequences.from_dense(x)
    tuner, counts = TrainsTuner(start, AIMS, rows), Runner(start).run(rows).counts
    values = tuner.values
    matters = np.arange(len(values.weights)) % 5 == 0
    for _ in range(60):
        values.move(values.units * (values.weights == 0))  # as if a gradient brought them back
        tuner.penalty.prune(counts, np.where(matters, 1e12, 1.0), 0.7)
    before, after = (counts.sum(axis=0) @ each.fan_out for each in (start.program, values.program))
    assert 0.4 < after / before < 0.5
    assert values.weights[matters].all()


def test_once_the_events_are_halved_the_better_answers_win():
    figures = {"loss": 1.0, "agreement": 0.9, "accuracy": 0.9, "synaptic_events": 100}
    start = Checkpoint(update=0, training_loss=None, **figures)
    halved = replace(start, loss=2.0, synaptic_events=45)
    assert is_better(halved, replace(start, synaptic_events=60), start, AIMS)
    assert not is_better(replace(halved, loss=3.0, synaptic_events=40), halved, start, AIMS)
    assert is_better(replace(halved, loss=1.5, synaptic_events=47), halved, start, AIMS)
    unlucky = replace(halved, loss=1.5, accuracy=0.89)
    assert not is_better(unlucky, halved, start, AIMS)
    assert not is_better(unlucky, replace(start, loss=2.0, synaptic_events=60), start, AIMS)
