"""Encoders that cost the host next to nothing, and spike times as the input."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import nir
import numpy as np
import pytest
import torch

import spikeport
from tests.support import inputs, warnings_about

INF = np.inf
QUICK = {"hidden": 12, "epochs": 15, "batch_size": 30}


def spikes(count, seed=0):
    """Times in milliseconds. The label says which of the first two neurons fires first."""
    random = np.random.default_rng(seed)
    x = np.where(
        random.random((count, 5)) < 0.3, INF, random.uniform(100, 140, (count, 5)).round(1)
    )
    x[0], x[1, -1] = INF, 120
    return x, 1 * (x[:, 1] < x[:, 0])


DATA = dict(zip(("x_train", "y_train", "x", "y"), (*spikes(600), *spikes(60, 1)), strict=True))


@pytest.fixture(scope="module")
def network():
    return spikeport.train(DATA, encoder="none", **QUICK)


@pytest.mark.parametrize("per_feature", [1, 2])
def test_a_direct_encoder_sends_each_feature_at_1_minus_x_and_x(per_feature, tmp_path):
    x = inputs(300) * [1, 10, 100, 5] + 3
    data, path = (x, x[:, 0] > 3.5), tmp_path / "direct.safetensors"
    spikeport.train(
        data, path, encoder="direct", inputs=4 * per_feature, validation_share=0, **QUICK
    )
    network, unit = spikeport.load(path), (x - x.min(axis=0)) / np.ptp(x, axis=0)
    wanted = np.hstack([1 - unit, unit][:per_feature])
    assert network.spike_times(x)[:, : network.n_inputs] == pytest.approx(wanted)
    report = spikeport.validate(network, data, profile="loihi1", cross_check=0)
    assert report.counts.host_macs == 4 * per_feature + 12 * 2
    assert report.accuracy.deployed > 0.8
    assert spikeport.train(data, init=network, epochs=1).encoder == network.encoder


def test_a_users_diagonal_encoder_is_stored_and_counted_as_that(tmp_path):
    scales, x = np.linspace(1, 2, 300), inputs(30, features=300)
    ends = {"encoder.weight": np.diag(scales), "decoder.weight": np.ones((2, 1))}
    np.savez(tmp_path / "model.npz", **ends, **{"layers.0.weight": np.ones((1, 300))})
    deployment = spikeport.map(
        tmp_path / "model.npz", "ideal", x, output=tmp_path / "d.safetensors"
    )
    assert deployment.source.network.spike_times(x)[:, :300] == pytest.approx(x * scales)
    assert spikeport.validate(deployment, x, cross_check=0).counts.host_macs == 302
    assert (tmp_path / "d.safetensors").stat().st_size < 300**2


def test_silence_by_hand():
    layers = [[[1.0, 1.0, 0], [0, 0, 2.0]]]
    network = spikeport.Network.from_layers(None, layers, (np.eye(2), None))
    x = np.array([[5, 5.5, 6], [INF, 5, INF], [INF] * 3])
    with pytest.raises(spikeport.NetworkError, match="horizon"):
        network(x)
    wanted = np.array([[5.75, 6.5], [6, 5 + 3], [3, 3]])
    assert replace(network, horizon=3.0)(x) == pytest.approx(wanted)
    deployment = spikeport.map(replace(network, horizon=3.0), "ideal", x)
    for engine in ("native", "brian2"):
        found = spikeport.simulate(deployment, x, engine=engine).outputs
        assert found == pytest.approx(wanted, abs=1e-3)
    deployment = spikeport.map(network, "ideal", x, last_spike=20)
    wanted = np.array([[5.75, 6.5], [6, 20], [20, 20]])
    assert spikeport.simulate(deployment, x).outputs == pytest.approx(wanted)


def test_training_keeps_the_unit_of_the_data(network):
    assert np.array_equal(network.spike_times(DATA["x"])[:, :5], DATA["x"])
    assert np.mean(network(DATA["x"]).argmax(axis=1) == DATA["y"]) > 0.85
    module = spikeport.AffineSNN.from_network(network, dtype=torch.float64)
    assert module(torch.tensor(DATA["x"])).detach().numpy() == pytest.approx(network(DATA["x"]))


@pytest.mark.parametrize("profile", ["lif", "loihi1", "brainscales2"])
def test_silent_inputs_are_not_sent_and_the_proof_holds(network, profile):
    report = spikeport.validate(network, DATA, profile=profile, cross_check=2, save_spikes=True)
    assert (report.cross_check.verdict, report.proof.spikes_outside) == ("agrees", 0)
    assert report.counts.input_spikes <= np.isfinite(DATA["x"]).sum(axis=1).mean()
    assert report.agreement > 0.9
    low, found, high = (report.spikes[f"{key}_outputs"] for key in ("lower", "deployed", "upper"))
    assert ((low <= found) & (found <= high)).all()
    assert warnings_about("no input spike", report)[0].startswith("1 of the 60 scored")


def test_the_proof_covers_moved_inputs(network):
    deployment, x = spikeport.map(network, "loihi1", DATA), DATA["x"]
    bounds = spikeport.enclose(deployment, x, input_radius=0.5)
    moved = x + np.random.default_rng(0).choice([-0.5, 0.5], x.shape)
    found = spikeport.simulate(deployment, moved).outputs
    assert ((bounds.lower_outputs <= found) & (found <= bounds.upper_outputs)).all()


@pytest.mark.parametrize(("profile", "to"), [("loihi1", "brian2"), ("lif", "nest")])
def test_exports_take_silence(network, tmp_path, profile, to):
    deployment = spikeport.map(network, profile, DATA)
    checked = spikeport.export(deployment, to, tmp_path / "out", verify=DATA, limit=5).verification
    assert (checked.passed, checked.agreement_with_engine) == (True, 1)


def write_events(path, x, y):
    """Shuffled, and with a second spike that must not count."""
    rows = [f"{s},{n},{t},{y[s]}" for (s, n), t in np.ndenumerate(x) if t < INF]
    rows += [f"1,4,999,{y[1]}", f"0,,,{y[0]}"]
    Path(path).write_text("\n".join(["Sample,Neuron,Time,Label", *rows[::-1]]))


def test_every_kind_of_file_gives_the_same_result(network, run):
    x, y = DATA["x"], DATA["y"]
    spikeport.map(network, "loihi1", DATA, output="chip.safetensors")
    write_events("events.csv", x, y)
    cells = np.where(np.isinf(x), "", x.astype(str))
    rows = (";".join([str(label), *row]) for label, row in zip(y, cells, strict=True))
    Path("table.csv").write_text("\n".join(["label;a;b;c;d;e", *rows]))
    sample, neuron = np.indices(x.shape).reshape(2, -1)
    np.savez("events.npz", sample=sample, neuron=neuron, time=x.ravel(), label=y)
    events = nir.EventData(np.where(x < INF, np.arange(5), -1), x, 5, 200.0)
    nir.write_data("events.nir", nir.NIRGraphData({"sensor": nir.NIRNodeData({"spikes": events})}))
    wanted = spikeport.validate("chip.safetensors", (x, y), cross_check=0)
    for name in ("events.csv", "table.csv", "events.npz", "events.nir"):
        found = run("validate", "chip.safetensors", name, "--cross-check", 0, "--json").json
        assert found["provenance"]["samples_sha256"] == wanted.provenance.samples_sha256
        assert found["accuracy"]["deployed"] == (
            None if "nir" in name else wanted.accuracy.deployed
        )
    given = ("train", "events.csv", "--epochs", 1, "-o", "model.safetensors")
    run(*given).refused("--encoder none")
    run(given[0], "events.npz", *given[2:]).refused("spike events", "--encoder none")
    assert run(*given, "--encoder", "none").status == 0


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("sample,neuron,time,label\n0,1,5,0\n0,2,6,1", ["sample 0", "more than one label"]),
        ("sample,neuron,time\n0,,5", ["neuron inf"]),
        ("a,b,c,d,e\n1,,3,,\n,,,,\n2,1,,,4", ["line 3", "without spikes"]),
        ("a,b,c,d,e\n1,nan,3,,", ["line 2", "'nan'"]),
    ],
)
def test_unclear_spike_files_are_refused(network, run, text, words):
    spikeport.map(network, "ideal", DATA, output="chip.safetensors")
    Path("x.csv").write_text(text)
    run("validate", "chip.safetensors", "x.csv").refused(*words)


def test_a_clock_that_runs_on_across_samples_trains_as_well(network):
    def later(x, start):
        return x + start + 1000.0 * np.arange(len(x))[:, None]

    data = DATA | {"x_train": later(DATA["x_train"], 1.7e12), "x": later(DATA["x"], 1.8e12)}
    running = spikeport.train(data, encoder="none", **QUICK)
    found, wanted = (
        spikeport.validate(model, given, cross_check=0)
        for model, given in ((running, data), (network, DATA))
    )
    assert found.accuracy.deployed > wanted.accuracy.deployed - 0.05 > 0.7
    assert found.samples_seen_in_training == wanted.samples_seen_in_training


def test_an_export_and_predict_read_the_same_list_of_events(network, run):
    x, numbers = DATA["x"][1:6], [1, 2, 3, 7, 9]
    rows = [f"{numbers[s]},{n},{t}" for (s, n), t in np.ndenumerate(x) if t < INF]
    Path("e.csv").write_text("\n".join(["Sample,Neuron,Time", *rows[::-1], "4,,"]))
    deployment = spikeport.map(network, "loihi1", DATA, steps=16)
    with pytest.warns(spikeport.SpikeportWarning, match="do not occur"):
        found = spikeport.predict(deployment, "e.csv")
    assert found.sample.tolist() == [1, 2, 3, 4, 7, 9]
    spikeport.export(deployment, "brian2", "out")
    subprocess.run([sys.executable, "out/run.py", "e.csv", "out.npz"], check=True)
    assert np.allclose(np.load("out.npz")["outputs"], found.outputs)
    wanted = spikeport.simulate(deployment, np.insert(x, 3, INF, axis=0)).outputs
    assert np.allclose(found.outputs, wanted)


def test_a_graph_keeps_the_horizon_and_the_silence(network):
    again = spikeport.Network.from_networkx(network.to_networkx())
    assert np.array_equal(again(DATA["x"]), network(DATA["x"]))


def test_other_models_refuse_silence(trained):
    with pytest.raises(spikeport.InputError, match="--encoder none"):
        spikeport.validate(trained, np.full((30, 4), INF))


def test_the_event_penalty_counts_only_the_synapses_that_would_survive_rounding():
    times = [torch.zeros(1, 2), torch.full((1, 2), 0.5)]
    weights = [torch.tensor([[1.0, 1e-9], [1.0, 1.0]])]
    assert spikeport.event_penalty(times, 1.0).item() == pytest.approx(1, abs=0.01)
    assert spikeport.event_penalty(times, 1.0, weights).item() == pytest.approx(0.75, abs=0.01)
