"""Cutting the synaptic events of a spike-train network."""

from dataclasses import replace

import numpy as np
import pytest

import spikeport
from mapper import Runner
from mapper.deployment.finetuned import Checkpoint
from mapper.finetuning.choosing import is_better
from mapper.finetuning.tuner import Aims
from mapper.spike_trains.finetuning.events import spliced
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
def test_the_price_eases_only_once_the_events_are_halved():
    x = random_spikes(samples=6, steps=16)
    start, rows = spikeport.map(random_network(), "loihi1", x), Sequences.from_dense(x)
    penalty, counts = TrainsTuner(start, AIMS, rows).penalty, Runner(start).run(rows).counts
    shares = {0.5: 1.0, 0.6: 0.6, 0.7: 0.4}
    whole, above, below = (
        penalty.by_spike(start.program, share * counts, progress).sum()
        for progress, share in shares.items()
    )
    assert whole == above > 1.5 * below > 0


def test_once_the_events_are_halved_the_better_answers_win():
    figures = {"loss": 1.0, "agreement": 0.9, "accuracy": 0.9, "synaptic_events": 100}
    start = Checkpoint(update=0, training_loss=None, **figures)
    halved = replace(start, loss=2.0, synaptic_events=45)
    assert is_better(halved, replace(start, synaptic_events=60), start, AIMS)
    assert not is_better(replace(halved, loss=3.0, synaptic_events=40), halved, start, AIMS)
    assert is_better(replace(halved, loss=1.5, synaptic_events=47), halved, start, AIMS)
