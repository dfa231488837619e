"""Spike trains that leave Spikeport and come back: recordings, inputs to play, and the export."""

import runpy
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import spikeport
from snn_base import leaky
from snn_base.sequences import Sequences
from spikeport import InputError
from spikeport.exporters.draft import SCRIPTS
from spikeport.exporters.spike_trains import host_parameters
from tests.spike_train_networks import network_of, random_graph, random_network, random_spikes

X = random_spikes(1, samples=40)


def mapped(network, profile="loihi1", x=X):
    return spikeport.map(network, profile=profile, calibration=x, plain=True)


@pytest.fixture(scope="module")
def deployment():
    return mapped(random_network(bias=True))


@pytest.fixture(scope="module")
def played(deployment):
    """Longer than the calibration samples."""
    x = random_spikes(2, samples=40, steps=36)
    return x, spikeport.validate(deployment, x, save_spikes=True, cross_check=0)


def rescored(deployment, x, spikes, **how):
    return spikeport.validate(deployment, x, recorded=spikes, cross_check=0, **how)


def listed(report, **changes):
    keys = ("sample", "neuron", "time", "count", "unit")
    return {key: report.spikes[key] for key in keys} | changes


def test_saved_spikes_score_the_same(deployment, played):
    x, report = played
    again = rescored(deployment, x, report.spikes, save_spikes=True)
    assert report.spikes["count"].sum() > 20 * len(x)
    for key in ("agreement", "deviation", "output_error", "counts", "energy"):
        assert getattr(again, key) == getattr(report, key)
    assert np.array_equal(again.spikes["deployed/lif1"], report.spikes["deployed/lif1"])
    assert not again.recorded.repeated_neurons


def test_a_recording_is_scored_and_not_the_simulation(deployment, played):
    x, report = played
    kept = report.spikes["neuron"] != deployment.coding.outputs[0]
    spikes = {key: each[kept] for key, each in listed(report).items() if key != "unit"}
    found = rescored(deployment, x, spikes, time_unit="steps", save_spikes=True).spikes
    wanted = report.spikes["deployed_outputs"]
    assert wanted[:, 0].any()
    assert np.array_equal(found["deployed_outputs"], wanted * [0, 1, 1, 1])


def test_a_recording_of_the_outputs_leaves_the_counts_unknown(deployment, played):
    x, report = played
    kept = np.isin(report.spikes["neuron"], deployment.coding.outputs)
    spikes = {key: each[kept] for key, each in listed(report).items() if key != "unit"}
    again = rescored(deployment, x, spikes, time_unit="steps")
    assert (again.agreement, again.counts.spikes) == (report.agreement, None)


def test_a_recording_that_cannot_be_right_is_refused(deployment, played):
    x, report = played
    with pytest.raises(InputError, match="Check --time-unit"):
        rescored(deployment, x, listed(report, time=1000 * report.spikes["time"]))
    with pytest.raises(InputError, match="shifted"):
        rescored(deployment, np.roll(x, -1, axis=0), listed(report))


def test_the_inputs_to_play_are_the_whole_trains(deployment, tmp_path):
    x, path = 2 * X[:5, :20], tmp_path / "inputs.csv"
    how = {"calibration": X, "input_data": x, "input_spikes": path, "plain": True}
    spikeport.map(random_network(), profile="xylo-audio2", **how)
    sample, neuron, step, count = np.loadtxt(path, int, delimiter=",", skiprows=1).T
    sent = np.zeros_like(x)
    sent[sample, step, neuron] = count
    assert np.array_equal(sent, x)


@pytest.mark.parametrize("framework", ["snntorch", "sinabs"])
def test_an_exports_host_runs_levels_as_the_model_does(framework, monkeypatch):
    x = np.random.default_rng(0).normal(0.3, 1, (4, 25, 8))
    monkeypatch.syspath_prepend(SCRIPTS.parents[1])  # for its copy of `portable`
    host = SimpleNamespace(N_INPUTS=0, N_NEURONS=0, p=SimpleNamespace())
    monkeypatch.setitem(sys.modules, "host", host)
    monkeypatch.setitem(sys.modules, "leaky", leaky)
    run_levels = runpy.run_path(str(SCRIPTS / "trains.py"))["run_levels"]
    first = network_of(random_graph(3, (8, 9, 7, 4), bias=True, last="LI"), framework)
    for flags, network in first.rival_readings():
        coding = SimpleNamespace(network=network, first_level=3, stop_level=3, references=0)
        vars(host.p).update(host_parameters(SimpleNamespace(coding=coding)))
        activity = np.pad(x, ((0, 0), (0, 0), (0, 20)))
        run_levels(activity, range(3))
        wanted = np.dstack([level.dense() for level in network.run(Sequences.from_dense(x))])
        assert np.allclose(activity[:, :, 8:], wanted, rtol=0, atol=1e-9), flags


def test_the_export_with_levels_on_the_host_and_state_carried_over(tmp_path):
    x = np.random.default_rng(0).normal(0.3, 1, (12, 20, 8))
    graph = random_graph(3, (8, 9, 7, 4), bias=True, last="LI")
    deployment = mapped(network_of(graph, carry_over=True), "spinnaker2-8bit", x)
    assert spikeport.export(deployment, "brian2", tmp_path, verify=x[:4, :15]).verification.passed


def test_the_export_runs_bursts_without_spikeport(tmp_path):
    deployment, x = mapped(random_network(bias=True), "xylo-audio2"), 3 * X[:4, :20]
    spikeport.export(deployment, "brian2", tmp_path / "export")
    np.save(tmp_path / "x.npy", x)
    script = (
        "import runpy, sys; sys.modules.update(dict.fromkeys(('spikeport', 'simulator')));"
        "sys.argv[1:] = 'x.npy', 'out.npz'; runpy.run_path('export/run.py', run_name='__main__')"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    found, ours = np.load(tmp_path / "out.npz"), spikeport.simulate(deployment, x)
    assert found["spikes"][:, 3].max() > 1
    assert np.array_equal(found["outputs"], ours.outputs)
    assert np.array_equal(found["counts"], ours.counts[:, 8:])
    assert np.array_equal(found["predictions"], ours.outputs.argmax(axis=1))


@pytest.mark.parametrize("to", ["nest", "pynn"])
def test_other_targets_refuse(deployment, to, tmp_path):
    with pytest.raises(InputError, match=r"spike-train network cannot .* Export to brian2 or lava"):
        spikeport.export(deployment, to, tmp_path, approximate=True)
