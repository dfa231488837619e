import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch

import spikeport
from spikeport.store.own_format import checksum
from tests.support import HERE, PROFILES, inputs, layered, random_graph


@pytest.fixture
def arrays(tmp_path):
    spikeport.save(layered([5, 4, 3], delay=0.3), tmp_path / "model.npz")
    return dict(np.load(tmp_path / "model.npz"))


def test_every_kind_of_file_holds_the_same_model(arrays, tmp_path):
    tensors = {key: torch.tensor(value) for key, value in arrays.items()}
    safetensors.numpy.save_file(arrays, tmp_path / "plain.safetensors")
    torch.save(tensors, tmp_path / "plain.pt")
    torch.save(tensors, tmp_path / "old.ckpt", _use_new_zipfile_serialization=False)
    for name in ("model.npz", "plain.safetensors", "plain.pt", "old.ckpt"):
        assert spikeport.load(tmp_path / name) == layered([5, 4, 3], delay=0.3)


def test_any_graph_survives_our_own_file(tmp_path):
    network = spikeport.Network.from_networkx(random_graph(1), clip=(0, 3))
    spikeport.save(network, tmp_path / "graph.safetensors")
    assert spikeport.load(tmp_path / "graph.safetensors") == network
    with pytest.raises(spikeport.InputError, match="skip edges"):
        spikeport.save(network, tmp_path / "graph.npz")


@pytest.mark.parametrize("profile", PROFILES)
def test_a_deployment_survives_whole(tmp_path, profile):
    path = tmp_path / "deployment.safetensors"
    deployment = spikeport.map(layered([4, 3, 2], delay=0.3), profile, inputs(40), output=path)
    assert spikeport.load(path) == deployment


@pytest.mark.parametrize("name", ["model", "loihi1", "brainscales2"])
def test_files_of_version_1_still_give_their_results(name):
    value = spikeport.load(HERE / "formats" / f"v1-{name}.safetensors")
    known = np.load(HERE / "formats" / "v1-results.npz")
    found = value(known["x"]) if name == "model" else spikeport.simulate(value, known["x"]).outputs
    assert found == pytest.approx(known[name], abs=1e-9)


def test_files_of_version_2_keep_what_the_model_remembers():
    model, deployment = (
        spikeport.load(HERE / "formats" / f"v2-{name}.safetensors") for name in ("model", "loihi1")
    )
    known = np.load(HERE / "formats" / "v2-results.npz")
    assert model(known["x"]) == pytest.approx(known["model"], abs=1e-9)
    assert spikeport.simulate(deployment, known["x"]).outputs == pytest.approx(known["loihi1"])
    for value in (model, deployment):
        training = spikeport.inspect(value).training
        assert (training.columns, training.class_names) == (("speed", "load"), ("slow", "fast"))
    report = spikeport.validate(deployment, known["x"], cross_check=0)
    assert (report.samples_seen_in_training, report.mapping.samples_outside_window) == (3, (17,))
    assert (report.clamped.weights_changed, deployment.encode(known["x"])[1][0, 3]) == (
        0.25,
        np.inf,
    )


@pytest.mark.parametrize("name", ["relu", "signed", "direct", "spikes"])
def test_files_of_version_2_keep_every_kind_of_network(name):
    deployment = spikeport.load(HERE / "formats" / f"v2-{name}.safetensors")
    known = np.load(HERE / "formats" / "v2-kinds.npz")
    x = known[f"{name}_x"]
    assert deployment.source.network(x) == pytest.approx(known[f"{name}_model"], abs=1e-9)
    assert spikeport.simulate(deployment, x).outputs == pytest.approx(known[f"{name}_chip"])


@pytest.mark.parametrize(
    ("version", "name"),
    [
        *(("v3", name) for name in ("affine", "signed", "relu", "trains", "trains-ideal")),
        *(("v4", name) for name in ("affine", "relu", "trains", "module", "tuned")),
    ],
)
def test_files_since_version_3_keep_every_kind_of_model_and_deployment(tmp_path, version, name):
    kind, known = name.split("-")[0], np.load(HERE / "formats" / f"{version}-results.npz")
    model = spikeport.load(HERE / "formats" / f"{version}-{kind}-model.safetensors")
    deployment = spikeport.load(HERE / "formats" / f"{version}-{name}.safetensors")
    x = known[f"{kind}_x"]
    assert model == deployment.source.network
    assert model(x) == pytest.approx(known[f"{kind}_model"], abs=1e-9)
    assert spikeport.simulate(deployment, x).outputs == pytest.approx(known[f"{name}_chip"])
    for value in deployment, deployment.without_source():
        spikeport.save(value, tmp_path / "again.safetensors")
        assert spikeport.load(tmp_path / "again.safetensors") == value


def test_a_profile_of_version_1_still_opens():
    stored = spikeport.load(HERE / "formats" / "v1-loihi1.safetensors").profile
    assert spikeport.profiles(HERE / "formats" / "v1-profile.toml") == stored


def test_a_newer_version_asks_for_an_upgrade(run):
    safetensors.numpy.save_file(
        {}, "new.safetensors", {"format": "spikeport-model", "version": "99"}
    )
    run("inspect", "new.safetensors").refused("version 99", "Upgrade")


def edit(key, index, value):
    def apply(arrays):
        arrays[key][index] = value

    return apply


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (edit("layers.0.delay", (0, 0), -1), ["layers.0", "delay", "-1"]),
        (edit("layers.0.weight", (1, 2), np.nan), ["layers.0", "[1, 2] is nan"]),
        (edit("encoder.bias", 3, np.inf), ["encoder.bias[3] is inf"]),
        (edit("layers.0.weight", 3, 0), ["layers.0", "neuron 3 has no input"]),
        (lambda a: a.update({"layers.0.weight": a["layers.0.weight"].T}), ["(5, 4)", "[out, in]"]),
        (lambda a: a.update({"layers.0.bias": np.zeros(4)}), ["'layers.0.bias'"]),
        (lambda a: a.pop("layers.0.weight"), ["no layers.0.weight"]),
    ],
)
def test_a_bad_model_gets_one_line(run, arrays, change, words):
    change(arrays)
    np.savez("bad.npz", **arrays)
    run("validate", "bad.npz", "yin-yang").refused("bad.npz", *words)


def test_a_cycle_in_a_file_gets_one_line(run):
    spikeport.save(layered([2, 2]), "cycle.safetensors")
    with safetensors.safe_open("cycle.safetensors", "np") as file:
        metadata = file.metadata()
    arrays = safetensors.numpy.load_file("cycle.safetensors")
    arrays["levels.0.sources"] = np.array([0, 3, 0, 2], np.int32)
    metadata["sha256"] = checksum(arrays, metadata)
    safetensors.numpy.save_file(arrays, "cycle.safetensors", metadata)
    run("inspect", "cycle.safetensors").refused("cycle.safetensors", "no cycle")


@pytest.mark.parametrize("name", ["cut.npz", "cut.safetensors"])
@pytest.mark.parametrize("share", [0, 0.3, 0.99])
def test_a_truncated_file_gets_one_line(run, name, share):
    spikeport.save(layered([5, 4]), name)
    whole = Path(name).read_bytes()
    Path(name).write_bytes(whole[: int(share * len(whole))])
    run("inspect", name).refused(name, "truncated")


class Payload:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_loading_never_runs_code(run):
    torch.save({"encoder.weight": Payload()}, "a.pt")
    Path("b.pt").write_bytes(pickle.dumps(Payload(), 2))
    np.savez("c.npz", x=np.array([Payload()]))
    for name in ("a.pt", "b.pt", "c.npz"):
        run("inspect", name).refused(name)
    assert not Path("ran").exists()


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    spikeport.save(layered([3, 2]), tmp_path / "model.safetensors")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(spikeport.InputError, match="No space left"):
        spikeport.save(layered([5, 2]), tmp_path / "model.safetensors")
    assert [spikeport.load(path) for path in tmp_path.iterdir()] == [layered([3, 2])]


def test_map_does_not_overwrite_its_model(run):
    spikeport.save(layered([3, 2]), "model.safetensors")
    outcome = run(
        "map", "model.safetensors", "--calibration", "yin-yang", "-o", "model.safetensors"
    )
    outcome.refused("also an input")
