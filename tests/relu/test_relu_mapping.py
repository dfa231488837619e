"""ReLU networks on chips, through the same commands as any other model."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import spikeport
from tests.relu_networks import images, outputs_of, small_cnn
from tests.support import changed

DATA = {"x_train": images(300), "x": images(100, 1)}


@pytest.fixture(scope="module")
def on_loihi():
    return spikeport.map(small_cnn(), "loihi1", DATA, steps=32)


@pytest.mark.parametrize(
    "profile", ["lif", "loihi1", "loihi1-lava", "loihi2", "spinnaker1", "spinnaker2"]
)
def test_each_neuron_fires_once_and_the_outputs_are_kept(profile):
    module = small_cnn()
    deployment = spikeport.map(module, profile, DATA, steps=None if profile == "lif" else 32)
    recording, wanted = spikeport.simulate(deployment, DATA), outputs_of(module, DATA["x"])
    assert recording.counts.max() == 1
    # A silent output is 0.
    assert np.delete(recording.counts, deployment.coding.outputs, axis=1).all()
    assert not recording.overflows.any()
    assert np.std(recording.outputs - wanted) < 0.15 * wanted.std(axis=0).mean()


def test_twice_the_steps_about_halve_the_error():
    reports = [
        spikeport.validate(small_cnn(), DATA, profile="spinnaker2", steps=steps, cross_check=0)
        for steps in (8, 16)
    ]
    assert 1.6 < reports[0].output_error.rms / reports[1].output_error.rms < 2.5


def test_the_report_names_the_layers_and_counts_all_work(on_loihi):
    report = spikeport.validate(on_loihi, DATA, cross_check=2)
    assert report.cross_check.verdict == "agrees"
    assert [level.name for level in report.levels] == ["Relu", "MaxPool", "Relu_1", "Relu_2"]
    assert [level.neurons for level in report.levels] == [4 * 6 * 5, 4 * 3 * 2, 4 * 3 * 2, 12]
    assert report.counts.host_macs == 2 * 8 * 7 + 12 * 3
    assert report.counts.input_spikes == 2 * 8 * 7 + report.mapping.reference_spikes > 2 * 8 * 7
    loops = np.count_nonzero(on_loihi.program.inhibition)
    assert report.counts.synaptic_events == report.mapping.synapses + loops
    assert (report.proof, report.counts.silent, report.warnings) == (None, 0, ())


def test_activations_past_their_range_are_counted():
    module = nn.Sequential(nn.Linear(1, 1), nn.ReLU(), nn.Linear(1, 1))
    for layer in module[::2]:
        layer.weight.data[:], layer.bias.data[:] = 1, 0
    deployment = spikeport.map(module, "loihi1", np.linspace(0, 1, 100)[:, None], plain=True)
    report = spikeport.validate(deployment, [[0.305], [0.605], [0.905], [1.5]], cross_check=0)
    assert (report.levels[0].clipped, report.counts.clipped) == (0.25, 0.5)  # and the input
    assert report.output_error.max == pytest.approx(0.5, abs=0.01)
    assert any("clipped" in warning for warning in report.warnings)


def dense_module():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(6, 20), nn.ReLU(), nn.Linear(20, 1))


def test_one_odd_sample_does_not_set_the_ranges():
    x = np.random.default_rng(0).normal(size=(700, 6))
    data, reports = {"x": x[600:], "x_train": x[:600]}, []
    for value in (0, 1e4):
        x[17, 3] = value
        reports.append(spikeport.validate(dense_module(), data, profile="loihi1", cross_check=0))
    clean, odd = reports
    assert (clean.warnings, odd.mapping.samples_outside_window) == ((), (17,))
    assert "Sample(s) 17 " in odd.warnings[0]
    assert odd.output_error.rms < 1.2 * clean.output_error.rms
    kept = spikeport.map(dense_module(), "loihi1", data, plain=True)
    assert not len(kept.source.samples_outside)


def test_a_feature_that_never_varied_in_calibration_gives_a_warning():
    x = np.random.default_rng(0).normal(size=(700, 6))
    x[:600, 2] = 0
    data = {"x": x[600:], "x_train": x[:600]}
    report = spikeport.validate(dense_module(), data, profile="ideal", cross_check=0)
    assert any("of the 6 features per sample lie outside" in text for text in report.warnings)


def test_a_kernel_is_stored_once_and_shared_only_where_the_profile_says_so(tmp_path):
    torch.manual_seed(0)
    module = nn.Sequential(nn.Conv2d(8, 8, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1))
    x, found = np.random.default_rng(0).random((20, 8, 14, 14)), []
    for shared in (False, True):
        profile = changed("loihi1", cores__shared_kernels=shared)
        spikeport.map(module, profile, x, steps=8, output=tmp_path / "net.safetensors")
        found.append(spikeport.inspect(tmp_path / "net.safetensors").deployment)
        assert ("counting every synapse", "kernels shared")[shared] in " ".join(
            str(found[-1]).split()
        )
    memory = [sum(core["memory_bits"] for core in each.placement.use) for each in found]
    assert memory[1] < memory[0] / 4
    assert (tmp_path / "net.safetensors").stat().st_size < 8 * found[0].mapping.synapses


def test_a_deployment_survives_its_file(on_loihi, tmp_path):
    spikeport.save(on_loihi, tmp_path / "net.safetensors")
    assert spikeport.load(tmp_path / "net.safetensors") == on_loihi


def test_the_other_commands_take_it(run):
    torch.onnx.export(small_cnn(), (torch.zeros(1, 2, 8, 7),), "net.onnx", dynamo=False)
    np.savez("data.npz", **DATA)
    given = ("net.onnx", "data.npz", "--json", "--profile")
    rows = run("compare", *given[:3], "--profiles", "loihi1,brainscales2,xylo-audio2").json["rows"]
    assert [row["fits"] for row in rows] == [True, False, False]
    assert (
        4 <= run("tune", *given, "loihi1", "--max-output-error", 0.02).json["chosen"]["steps"] < 64
    )
    flags = ("--steps", 8, "--explain", "--cross-check", 0, "--out", "report")
    assert run("validate", *given, "loihi1", *flags).json["budget"]["largest"] == "time grid"
    assert "Relu_2" in Path("report/report.html").read_text()
    run("validate", *given, "loihi1", "--window", 2).refused("--window", "--steps")


@pytest.mark.parametrize(("profile", "to"), [("loihi1", "brian2"), ("lif", "nest")])
def test_exports_run_it(on_loihi, tmp_path, profile, to):
    deployment = on_loihi if profile == "loihi1" else spikeport.map(small_cnn(), profile, DATA)
    result = spikeport.export(deployment, to, tmp_path / "out", verify=DATA, limit=3)
    assert (result.exact, result.verification.passed) == (True, True)


@pytest.mark.parametrize("to", ["nest", "pynn", "nir", "lava"])
def test_other_exports_say_why_they_cannot(on_loihi, tmp_path, to):
    with pytest.raises(spikeport.InputError, match="Export to brian2"):
        spikeport.export(on_loihi, to, tmp_path / "out", approximate=True)
