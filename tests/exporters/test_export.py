"""Each export runs in its own simulator, in a process that cannot import Spikeport."""

import json
import os
import re
import subprocess
import sys
from dataclasses import replace

import h5py
import nir
import numpy as np
import pytest

import spikeport
from tests.support import TRAINED, changed, inputs, interpreter, layered, random_graph

X = 0.1 + 0.8 * inputs(8, 2)
CHAIN, DELAYED = layered([8, 6, 5, 3]), layered([8, 6, 5, 3], delay=0.5)
GRAPH = replace(spikeport.Network.from_networkx(random_graph(5, (0.3, 3))), clip=(0.5, 4.0))
OURS = ("spikeport", "snn_models", "hardware_profiles", "mapper", "simulator")
THREE_STEPS = 3 / 1000


def deployed(network, profile="lif", **options):
    return spikeport.map(network, profile, inputs(200), **options)


@pytest.fixture
def exported(tmp_path):
    def run(deployment, to, *flags, python=sys.executable, x=X, copies=None, **options):
        spikeport.export(deployment, to, tmp_path / "export", force=True, **options)
        if copies:
            script = tmp_path / "export" / "run.py"
            text, changes = re.subn(r"copies=\d[^,]*", f"copies={copies}", script.read_text())
            assert changes == 1
            script.write_text(text)
        for name in OURS:
            (tmp_path / f"{name}.py").write_text("raise ImportError('not here')")
        np.save(tmp_path / "x.npy", x)
        command = [python, "export/run.py", "x.npy", "out.npz", *flags]
        hidden = os.environ | {"PYTHONPATH": str(tmp_path)}
        done = subprocess.run(command, cwd=tmp_path, env=hidden, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return dict(np.load(tmp_path / "out.npz"))

    return run


def assert_within(found, deployment, windows):
    ours = spikeport.simulate(deployment, X, chip=None)
    assert np.isfinite(ours.times).all()
    assert np.abs(found["times"] - ours.times).max() <= windows * deployment.window
    reach = np.abs(deployment.host.decoder.weight).sum(axis=1).max() * deployment.window
    assert np.abs(found["outputs"] - ours.outputs).max() <= windows * reach
    assert found["counts"].max() == 1
    assert np.array_equal(found["predictions"], found["outputs"].argmax(axis=1))


@pytest.mark.parametrize(
    ("network", "profile"),
    [(DELAYED, "lif"), (GRAPH, "ideal"), (CHAIN, "brainscales2")],
    ids=["off-grid delays", "infinite time constants", "a step below a microsecond"],
)
def test_nest(exported, network, profile):
    deployment = deployed(network, profile)
    assert_within(exported(deployment, "nest"), deployment, 1e-9)


@pytest.mark.parametrize("network", [DELAYED, GRAPH])
def test_brian2_in_continuous_time(exported, network):
    deployment = deployed(network)
    assert_within(exported(deployment, "brian2"), deployment, 1e-4)


@pytest.mark.parametrize(
    ("network", "profile"), [(DELAYED, "loihi1"), (CHAIN, "xylo-audio2"), (GRAPH, "spinnaker1")]
)
def test_brian2_runs_the_integer_rule(exported, network, profile):
    deployment = deployed(network, profile)
    found, ours = exported(deployment, "brian2"), spikeport.simulate(deployment, X)
    assert np.allclose(found["times"], ours.times, rtol=0, atol=1e-12)
    assert np.array_equal(found["counts"], ours.counts[:, deployment.program.n_inputs :])


@pytest.mark.parametrize(
    ("backend", "profile"),
    [("nest", "lif"), ("brian2", "lif"), ("brian2", "ideal")],
    ids=["nest", "equal time constants", "infinite time constants"],
)
def test_pynn(exported, backend, profile):
    deployment = deployed(DELAYED, profile)
    # In two batches, so that nothing may be left over from the first.
    found = exported(deployment, "pynn", "--backend", backend, copies=len(X) // 2)
    assert_within(found, deployment, THREE_STEPS)


@pytest.mark.parametrize(
    "reader",
    ["snntorch", *(pytest.param(name, marks=pytest.mark.peer) for name in ("norse", "rockpool"))],
)
@pytest.mark.parametrize("profile", ["lif", "ideal"])
def test_nir_readers(exported, reader, profile):
    python = sys.executable if reader == "snntorch" else interpreter("SPIKEPORT_READERS_PYTHON")
    # Delays of whole input and output neurons fold away, so no reader has to hold them.
    delays = [np.tile(np.arange(8) / 30, (6, 1)), None, np.tile(np.arange(3) / 20, (5, 1)).T]
    weights = [block.fastest.matrix.T for block in CHAIN.levels]
    network = spikeport.Network.from_layers(CHAIN.encoder, weights, CHAIN.decoder, delays=delays)
    deployment = deployed(network, profile)
    assert_within(
        exported(deployment, "nir", reader=reader, python=python), deployment, THREE_STEPS
    )


@pytest.mark.peer
@pytest.mark.parametrize("network", [CHAIN, DELAYED, GRAPH])
def test_lava(exported, network):
    deployment, python = deployed(network, "loihi1-lava"), interpreter("SPIKEPORT_LAVA_PYTHON")
    found, ours = exported(deployment, "lava", python=python), spikeport.simulate(deployment, X)
    assert np.allclose(found["times"], ours.times, rtol=0, atol=1e-12)
    assert np.array_equal(found["counts"], ours.counts[:, deployment.program.n_inputs :])
    assert found["counts"].max() == 1


def test_a_silent_output_is_read_at_the_windows_end(exported):
    deployment = deployed(CHAIN, "ideal", window=0.7 * deployed(CHAIN, "ideal").window)
    found, ours = exported(deployment, "nest"), spikeport.simulate(deployment, X)
    assert 0 < np.isinf(ours.times).mean() < 1
    assert np.allclose(found["times"], ours.times)
    assert np.allclose(found["outputs"], ours.outputs)


def by_nirs_equations(graph, sent_s, steps=4000):
    """Forward Euler, straight from NIR's definitions, with spikes as Dirac pulses."""
    dt, state, past = graph.metadata["duration"] / steps, {}, {}
    spikes = {name: [] for name in graph.nodes if name.startswith("level")}

    def output(name, step):
        if name in now or re.fullmatch(r"weights(\d+)_\1", name):
            return now.get(name, before.get(name, 0))
        node = graph.nodes[name]
        x = sum(output(source, step) for source, target in graph.edges if target == name)
        i, v = state.get(name, (0, 0))
        if isinstance(node, nir.Linear):
            y = node.weight @ x
        elif isinstance(node, nir.Delay):
            ring = past.setdefault(name, np.zeros((steps + 1, len(x))))
            ring[np.minimum(step + np.rint(node.delay / dt).astype(int), steps), range(len(x))] = x
            y = ring[step]
        elif isinstance(node, nir.I):
            y = v = v + dt * node.r * x
        else:
            if isinstance(node, nir.IF):
                v = v + dt * node.r * x
            else:
                i = i + dt * (node.w_in * x - i) / node.tau_syn
                v = v + dt * (node.v_leak - v + node.r * i) / node.tau_mem
            fired = v > node.v_threshold
            y, v = fired / dt, np.where(fired, node.v_reset, v)
            spikes[name].append(fired)
        state[name], now[name] = (i, v), y
        return y

    before = {}
    for step in range(steps):
        now = {"input": (np.rint(sent_s / dt) == step) / dt}
        loops = {f"weights{name[5:]}_{name[5:]}": output(name, step) for name in spikes}
        before = {name: graph.nodes[name].weight @ own for name, own in loops.items()}
    raster = np.hstack([spikes[name] for name in sorted(spikes)])
    return raster.argmax(axis=0) * dt, raster.sum(axis=0)


@pytest.mark.parametrize(("network", "profile"), [(DELAYED, "lif"), (GRAPH, "ideal")])
def test_the_plain_graph_follows_nirs_equations(tmp_path, network, profile):
    deployment = deployed(network, profile)
    assert spikeport.export(deployment, "nir", tmp_path).exact
    assert not (tmp_path / "run.py").exists()
    graph, ours = nir.read(tmp_path / "model.nir"), spikeport.simulate(deployment, X[:1])
    sent = graph.metadata["encoder_weight"] @ X[0] + graph.metadata["encoder_bias"]
    sent = (sent - sent.min()) * graph.metadata["window"] / graph.metadata["model_window"]
    times, counts = by_nirs_equations(graph, sent)
    assert (counts == 1).all()
    assert np.abs(times - ours.chip_times[0, deployment.program.n_inputs :]).max() < 2e-3 * 0.01


@pytest.mark.parametrize(
    ("profile", "options"), [("lif", {}), ("loihi1", {"reader": "rockpool", "approximate": True})]
)
def test_our_nir_files_read_back_whole_unless_changed(tmp_path, profile, options):
    deployment, path = deployed(DELAYED, profile), tmp_path / "model.nir"
    spikeport.export(deployment, "nir", tmp_path, **options)
    assert spikeport.load(path) == deployment
    with h5py.File(path, "r+") as file:
        file["node/nodes/weights1_2/weight"][0, 0] += 1
    with pytest.raises(spikeport.InputError, match="changed after its export"):
        spikeport.load(path)


WIDE_WEIGHTS = changed("loihi1-lava", weights__bits=10, stepped__inhibition_max=8000)


@pytest.mark.parametrize(
    ("network", "profile", "to", "reader", "words"),
    [
        (CHAIN, "spinnaker1", "pynn", None, "integer rule of spinnaker1"),
        (CHAIN, "loihi1", "nest", None, "integer rule"),
        (CHAIN, "loihi1", "nir", None, "integer rule"),
        (DELAYED, "lif", "nir", "norse", "delays"),
        (CHAIN, "lif", "lava", None, "--profile loihi1-lava"),
        (CHAIN, "loihi1", "lava", None, "without leak"),
        (CHAIN, changed("loihi1-lava", stepped__refractory_max=999), "lava", None, "refractory"),
        (CHAIN, WIDE_WEIGHTS, "lava", None, "weights"),
    ],
)
def test_what_a_target_cannot_hold_is_refused(tmp_path, network, profile, to, reader, words):
    deployment, folder = deployed(network, profile), tmp_path / "export"
    with pytest.raises(spikeport.InputError, match=f"{words}.*--approximate"):
        spikeport.export(deployment, to, folder, reader=reader)
    assert not any(tmp_path.iterdir())
    result = spikeport.export(deployment, to, folder, reader=reader, approximate=True)
    assert not result.exact
    assert "cannot hold" in json.loads((folder / "export.json").read_text())["reason"]


def test_spinnaker_as_stock_pynn_neurons(exported):
    deployment = deployed(DELAYED, "spinnaker1")
    found = exported(deployment, "pynn", approximate=True)
    assert_within(found, deployment, 3 / deployment.program.steps)


def test_verify_measures_the_deviation(run, data_file):
    run("map", TRAINED, "--calibration", data_file, "--plain", "-o", "d.safetensors")
    command = ["export", "d.safetensors", "--to", "nest", "--verify", data_file, "--limit", 20]
    found = run(*command, "-o", "a", "--json").json["verification"]
    assert found["from_engine"]["max"] < 1e-9 < found["from_analytic"]["max"] < 0.01
    assert (found["agreement_with_engine"], found["passed"]) == (1, True)
    run(*command, "-o", "b", "--python", "nowhere").refused("--python nowhere")
    run(*command, "-o", "a").refused("not empty", "--force")


def test_verify_catches_an_export_that_computes_something_else(tmp_path, monkeypatch):
    from spikeport.exporters import families

    right = families.parameters
    monkeypatch.setattr(families, "parameters", lambda own: right(own) | {"tau_mem": 1e4})
    with pytest.raises(spikeport.CrossCheckError, match="NEST disagrees"):
        spikeport.export(deployed(CHAIN), "nest", tmp_path, verify=X)


def test_a_missing_simulator_gives_the_line_that_installs_it(tmp_path):
    with pytest.raises(spikeport.InputError, match=r"pip install lava-nc.*archived"):
        spikeport.export(deployed(CHAIN, "loihi1-lava"), "lava", tmp_path, verify=X)


@pytest.mark.parametrize("to", ["brian2", "nest", "pynn", "nir", "lava"])
def test_a_users_text_stays_out_of_the_scripts(tmp_path, to):
    name, plain = 'x"""\nimport os\n<script>', spikeport.profiles("brainscales2")
    profile = plain.model_copy(update={"name": name})
    spikeport.export(deployed(CHAIN, profile), to, tmp_path, approximate=True)
    assert all("<script>" not in path.read_text() for path in tmp_path.glob("*.py"))
    assert json.loads((tmp_path / "export.json").read_text())["profile"] == name


def test_force_replaces_only_the_exports_files_and_a_failure_none(tmp_path, monkeypatch):
    spikeport.export(deployed(CHAIN), "brian2", tmp_path)
    (tmp_path / "notes.txt").write_text("mine")

    def contents():
        files = (path for path in tmp_path.rglob("*") if path.is_file())
        return {path.relative_to(tmp_path).as_posix(): path.read_bytes() for path in files}

    before = contents()
    with monkeypatch.context() as full:
        calls = iter([None, None])

        def fsync(_):
            if next(calls, True):
                raise OSError(28, "No space left on device")

        full.setattr(os, "fsync", fsync)
        with pytest.raises(spikeport.InputError, match="No space"):
            spikeport.export(deployed(CHAIN), "nest", tmp_path, force=True)
    assert contents() == before
    result = spikeport.export(deployed(CHAIN), "nest", tmp_path, force=True)
    assert set(contents()) == {*result.files, "notes.txt"}


@pytest.mark.parametrize("profile", ["lif", "loihi1"])
def test_a_live_network_takes_the_users_monitors(profile):
    from simulator.brian.library import b2, code_target

    deployment = deployed(DELAYED, profile)
    with code_target(compiled=False):
        network = spikeport.to_brian2(deployment, X[:2])
        spikes, traces = (
            b2.SpikeMonitor(network.levels[-1]),
            b2.StateMonitor(network.levels[1], "v", 0),
        )
        network.add(spikes, traces)
        with pytest.raises(spikeport.SimulationError):
            network.recording()
        network.run(network.duration)
    assert isinstance(network, b2.Network)
    assert (spikes.num_spikes, traces.v_.max() > 0) == (6, True)
    assert np.allclose(
        network.recording().times, spikeport.simulate(deployment, X[:2]).times, atol=1e-4
    )


def test_neo_spike_trains_are_in_seconds():
    recording = spikeport.simulate(deployed(CHAIN, "spinnaker1"), X[:2])
    train = spikeport.to_neo(recording).segments[1].spiketrains[21]
    assert train.rescale("ms").magnitude == pytest.approx([recording.chip_times[1, 21]])
    assert train.annotations == {"neuron": 21, "level": 3, "count": 1}


def test_an_integer_export_runs_more_samples_than_fit_in_one_batch(tmp_path):
    deployment = spikeport.map(layered([4, 3]), "loihi1", X, steps=8)
    spikeport.export(deployment, "brian2", tmp_path / "out")
    script = tmp_path / "out" / "run.py"
    script.write_text(script.read_text().replace("2_000_000 // len(p.weights)", "2"))
    np.save(tmp_path / "x.npy", X[:3])
    subprocess.run([sys.executable, script, "x.npy", "out.npz"], cwd=tmp_path, check=True)
    wanted = spikeport.simulate(deployment, X[:3]).outputs
    assert np.load(tmp_path / "out.npz")["outputs"] == pytest.approx(wanted)
