"""The loop and the command that all kinds of model share."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from torch import nn

import spikeport
from mapper.deployment.finetuned import Checkpoint
from mapper.finetuning.choosing import is_better
from mapper.finetuning.tuner import Aims
from spikeport.data.spike_lists import SpikeList
from tests.spike_train_networks import random_network, random_spikes
from tests.support import HERE, inputs, interpreter, layered

QUICK = {"updates": 24, "cross_check": 0}
TRAIN, TEST = inputs(200), inputs(60, seed=2)


@pytest.fixture(scope="module")
def analog():
    return spikeport.map(layered([6, 8, 5]), "dynap-se2", TRAIN)


def tuned_and_report(start, data=TEST, **more):
    reports = []
    more = QUICK | {"calibration": TRAIN} | more
    return spikeport.finetune(start, data, on_report=reports.append, **more), reports[0]


def on_instance(deployment, x):
    return spikeport.simulate(deployment.without_source(), x, seed=7)


def test_a_saved_result_is_scored_on_its_instance_and_says_what_was_done(analog, tmp_path):
    path = tmp_path / "tuned.safetensors"
    tuned, report = tuned_and_report(analog, seed=3, output=path, updates=80, out=tmp_path / "r")
    assert spikeport.load(path) == tuned
    (run,) = tuned.source.finetuning
    before = spikeport.validate(analog, TEST, seed=3, cross_check=0)
    assert run.before.output_error_rms == before.output_error.rms > report.output_error.rms
    later = spikeport.validate(path, TEST, cross_check=0)
    assert later.output_error.rms == run.after.output_error_rms == report.output_error.rms
    assert "for one chip instance" in later.verdict
    assert "80 updates on 160 samples" in str(later)
    assert any("--seed 3" in warning for warning in later.warnings)
    on_it = spikeport.simulate(tuned.without_source(), TEST, seed=3).outputs
    assert np.array_equal(spikeport.predict(path, TEST).outputs, on_it)
    stored = json.loads((tmp_path / "r" / "report.json").read_text())
    assert stored["mapping"]["finetuning"][0]["instance_seed"] == 3
    assert (tmp_path / "r" / "finetuning.pdf").exists()


def test_a_chip_records_afresh_and_sees_the_test_split_only_at_the_end(analog):
    played, other = [], inputs(200, seed=5)

    def chip(deployment, x):
        played.append(x)
        return on_instance(deployment, x)

    tuned, report = tuned_and_report(analog, run_on=chip, calibration=other)
    tested = [np.isin(x, TEST).any() for x in played]
    assert tested == sorted(tested)
    held_out = played[0]
    trained = [x for x in played[: tested.index(True)] if not np.array_equal(x, held_out)]
    assert len(trained) == 24 // 2
    assert not np.isin(np.concatenate(trained), held_out).any()
    assert report.engine == "recorded"
    assert spikeport.validate(tuned, other[:30], cross_check=0).samples_seen_in_calibration == 30


def test_a_recording_of_the_outputs_alone_is_refused(analog):
    def outputs_alone(deployment, x):
        spikes = SpikeList.of(on_instance(deployment, x))
        kept = np.isin(spikes.neuron, deployment.coding.outputs)
        columns = {key: getattr(spikes, key)[kept] for key in ("sample", "neuron", "time")}
        return columns | {"unit": "s"}

    with pytest.raises(spikeport.InputError, match="lacks hidden neurons"):
        tuned_and_report(analog, run_on=outputs_alone)


def test_ctrl_c_keeps_the_best_so_far(analog):
    calls = []

    def chip(deployment, x):
        calls.append(1)
        if len(calls) == 110:
            raise KeyboardInterrupt
        return on_instance(deployment, x)

    tuned, report = tuned_and_report(analog, run_on=chip, updates=400)
    (run,) = tuned.source.finetuning
    assert run.interrupted
    assert 0 < run.kept_update <= run.updates < 400
    assert run.after.output_error_rms < run.before.output_error_rms
    assert "stopped early" in " ".join(str(report).split())


def test_a_faultless_start_is_kept():
    start = spikeport.map(layered([6, 8, 5]), "ideal", TRAIN)
    tuned, report = tuned_and_report(start)
    assert tuned.without_source() == start.without_source()
    assert "the start was kept" in " ".join(str(report).split())


def test_labels_stand_beside_the_model_trained_as_long(analog):
    y, y_test = ((x[:, 0] > np.median(TRAIN[:, 0])).astype(int) for x in (TRAIN, TEST))
    tuned, report = tuned_and_report(analog, (TEST, y_test), calibration=(TRAIN, y), labels=True)
    assert tuned.source.finetuning[0].model_trained_as_long.accuracy > report.accuracy.analytic
    with pytest.raises(spikeport.InputError, match="--labels needs targets"):
        tuned_and_report(analog, labels=True)


def test_fewer_events_may_cost_half_a_point():
    figures = {"loss": 1.0, "agreement": 0.9, "accuracy": 0.9, "synaptic_events": 100}
    start, aims = Checkpoint(update=0, training_loss=None, **figures), Aims(fewer_events=True)
    fewer = replace(start, loss=2.0, agreement=0.8, accuracy=0.895, synaptic_events=50)
    assert is_better(fewer, start, start, aims)
    assert not is_better(replace(fewer, accuracy=0.894), start, start, aims)
    assert not is_better(replace(fewer, loss=0.5), start, start, Aims())


def test_a_lower_loss_outweighs_only_the_labels_that_chance_may_cost():
    figures = {"loss": 1.0, "agreement": 0.96, "accuracy": None, "synaptic_events": 100}
    start = Checkpoint(update=0, training_loss=None, **figures)
    closer = replace(start, loss=0.6, agreement=0.95)
    assert is_better(closer, start, start, Aims(), chance=0.016)
    assert not is_better(replace(closer, agreement=0.94), start, start, Aims(), chance=0.016)
    assert not is_better(replace(closer, loss=1.1), start, start, Aims(), chance=0.016)


def test_what_cannot_be_tuned_is_refused(analog):
    relu = nn.Sequential(nn.Linear(4, 5), nn.ReLU(), nn.Linear(5, 3))
    with pytest.raises(spikeport.InputError, match="ReLU network"):
        spikeport.finetune(relu, TRAIN, profile="loihi1")
    with pytest.raises(spikeport.InputError, match="never trains on what it scores"):
        spikeport.finetune(random_network(), random_spikes(samples=1), profile="loihi1")
    with pytest.raises(spikeport.InputError, match="one fixed recording"):
        tuned_and_report(analog, run_on={})


@pytest.mark.peer
def test_the_manuals_function_trains_through_an_export(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = random_spikes(samples=500)
    start = spikeport.map(random_network(1, "zero"), "xylo-audio2", data[:20], plain=True)
    found = {"python": interpreter("SPIKEPORT_XYLOSIM_PYTHON"), "deployment": start}
    found |= {"data": data, "updates": 64}
    page = (HERE.parent / "docs" / "improving.md").read_text()
    exec(re.search(r"```python\n(import subprocess.*?)```", page, re.S)[1], found)
    (run,) = found["tuned"].source.finetuning
    assert run.after.output_error_rms < run.before.output_error_rms
    scored = np.sort(np.random.default_rng(0).permutation(500)[100:])
    simulated = spikeport.validate(found["tuned"], data[scored], cross_check=0)
    assert simulated.output_error.rms == run.after.output_error_rms
