"""Every command that gives an answer runs the same checks."""

import subprocess
import sys
import warnings

import numpy as np
import pytest
import torch
from torch import nn

import spikeport
from spikeport import SpikeportWarning
from tests.support import inputs, layered, write_table

NAMES = "abcd"


def said(function, *arguments, **keywords):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", SpikeportWarning)
        function(*arguments, **keywords)
    return " ".join(str(each.message) for each in caught if each.category is SpikeportWarning)


def everywhere(deployment, x):
    """What each command says of the same samples."""
    yield said(spikeport.predict, deployment, x)
    yield said(spikeport.simulate, deployment, x)
    yield said(spikeport.validate, deployment, x, cross_check=0)


@pytest.fixture(scope="module")
def module():
    """Its label is the largest of the first three features."""
    torch.manual_seed(0)
    layers = nn.Linear(4, 12), nn.Linear(12, 3, bias=False)
    with torch.no_grad():
        layers[0].weight[:3], layers[0].bias[:3] = torch.eye(4)[:3], 0.1
        layers[1].weight[:] = torch.eye(12)[:3] + 0.01 * layers[1].weight
    return nn.Sequential(layers[0], nn.ReLU(), layers[1])


@pytest.fixture(scope="module")
def deployment(module):
    return spikeport.map(module, "loihi1", inputs(600), steps=64)


def test_samples_like_the_calibrations_raise_no_doubt(deployment):
    x = inputs(300, 2)
    x = x[np.diff(np.sort(x[:, :3]))[:, -1] > 0.05]  # no near tie
    assert not any(everywhere(deployment, x))
    assert "doubts" not in spikeport.predict(deployment, x).to_csv()


def test_one_sample_in_another_unit_is_marked(deployment, tmp_path):
    x = inputs(50, 2)
    x[7, 1] *= 100
    assert all("1 of the 50" in text and "clipped" in text for text in everywhere(deployment, x))
    result = spikeport.predict(deployment, x, tmp_path / "out.csv")
    assert np.flatnonzero(np.char.find(result.doubts, "clipped") >= 0).tolist() == [7]
    lines = (tmp_path / "out.csv").read_text().splitlines()
    assert lines[0].endswith(",doubts")
    assert lines[8].endswith(",unusual clipped")


def test_map_checks_the_samples_that_it_encodes(module, tmp_path):
    played = {"input_spikes": tmp_path / "in.csv", "input_data": 3 * inputs(30, 2)}
    assert "samples to play" in said(spikeport.map, module, "loihi1", inputs(200), **played)


@pytest.mark.parametrize(("factor", "words"), [(50, "feature(s) 3"), (1e-3, "vary far less")])
def test_a_column_in_another_unit_of_an_affine_network(factor, words):
    sizes = np.array([1000, 1, 1, 1])
    mapped = spikeport.map(layered([6, 5]), "ideal", inputs(200) * sizes)
    assert all(
        words in text for text in everywhere(mapped, inputs(40, 2) * sizes * [1, 1, 1, factor])
    )


def test_silent_outputs():
    mapped = spikeport.map(layered([6, 5]), "ideal", inputs(200), window=0.1)
    assert all("stayed silent" in text for text in everywhere(mapped, inputs(30, 2)))


def test_late_neurons():
    torch.manual_seed(0)
    stuck = nn.Sequential(nn.Linear(4, 6), nn.ReLU(), nn.Linear(6, 6), nn.ReLU(), nn.Linear(6, 2))
    mapped = spikeport.map(stuck, "ideal", inputs(200))
    thresholds = mapped.thresholds.copy()
    thresholds[mapped.program.n_inputs] *= 1e9
    texts = everywhere(mapped.changed(thresholds=thresholds), inputs(30, 2))
    assert all("missed their window" in text for text in texts)


def test_ties_in_a_models_own_answers():
    ends = (np.eye(4), None), (np.ones((2, 4)), None)
    network = spikeport.Network.from_layers(ends[0], [np.eye(4)], ends[1])
    assert set(spikeport.predict(network, inputs(5)).doubts) == {"tied"}


def test_spike_times_are_judged_by_each_samples_own_span():
    network = spikeport.Network.from_layers(
        None, [np.ones((3, 4)) + np.eye(4)[:3]], (np.eye(3), None)
    )
    clock = 100.0 * np.arange(200)[:, None]
    mapped = spikeport.map(network, "ideal", inputs(200) + clock, last_spike=3)
    x = inputs(40, 2)
    assert not any("range" in text for text in everywhere(mapped, x + 1e7))
    assert all("unit" in text for text in everywhere(mapped, (x + clock[:40]) / 1000))
    x[3] = np.inf
    assert all("no input spike" in text for text in everywhere(mapped, x))


def test_calibration_that_lacks_variety(module):
    x = inputs(900)
    one_class = x[x[:, 0] > x[:, 1:3].max(axis=1) + 0.05]
    for rows, words in ((one_class, "only one class"), (np.ones((200, 4)), "all the same")):
        assert words in said(spikeport.map, module, "ideal", rows)
        mapped = spikeport.map(module, "ideal", rows)
        assert all(words in text for text in everywhere(mapped, rows[:5]))


def test_columns_and_task_of_calibration_are_remembered(module, tmp_path):
    x, fresh, saved = inputs(200), inputs(30, 2), tmp_path / "d.safetensors"
    calibration = write_table(tmp_path / "cal.csv", **dict(zip(NAMES, x.T, strict=True)))
    swapped = write_table(tmp_path / "new.csv", **{k: fresh[:, NAMES.index(k)] for k in "cabd"})
    spikeport.map(module, "ideal", calibration, task="regress", output=saved)
    wanted = module(torch.tensor(fresh).float()).detach().numpy()
    assert spikeport.predict(saved, swapped).prediction == pytest.approx(wanted[:, 0], abs=1e-4)
    assert spikeport.validate(saved, swapped, cross_check=0).task == "regress"
    options = {"profile": "ideal", "cross_check": 0, "expect": wanted}
    assert spikeport.validate(module, swapped, calibration=calibration, **options).expect.matches


def test_accuracy_far_below_that_of_calibration(module):
    x, fresh = inputs(300), inputs(300, 2)
    data = {"x_train": x, "y_train": x[:, :3].argmax(axis=1), "x": fresh}
    for order, warned in (([0, 1, 2], False), ([0, 1, 3], True)):
        labelled = data | {"y": fresh[:, order].argmax(axis=1)}
        text = said(spikeport.validate, module, labelled, profile="ideal", cross_check=0)
        assert ("on the calibration samples" in text) == warned


def test_images_that_would_score_far_better_transposed():
    torch.manual_seed(0)
    network = nn.Sequential(nn.Flatten(), nn.Linear(9, 20), nn.ReLU(), nn.Linear(20, 3, bias=False))
    x = 8 * inputs(400, features=9).reshape(-1, 3, 3) - 4
    y = network(torch.tensor(x).float()).argmax(axis=1).numpy()
    data = {"x": x[:200].swapaxes(1, 2), "y": y[:200], "x_train": x[200:]}
    assert "swapped" in said(spikeport.validate, network, data, profile="ideal", cross_check=0)


def test_the_layout_of_a_cube_is_said_and_can_be_given():
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(3, 2, 2), nn.ReLU(), nn.Flatten(), nn.Linear(8, 1))
    x = inputs(120, features=27).reshape(-1, 3, 3, 3)
    last, wanted = np.moveaxis(x, 1, -1), network(torch.tensor(x).float()).detach().numpy()
    assert "--layout" in said(spikeport.predict, network, last)
    mapped = spikeport.map(network, "ideal", last, layout="channels-last")
    for rows in (last, last.reshape(120, -1)):
        assert not said(spikeport.predict, mapped, rows, layout="channels-last")
        found = spikeport.predict(mapped, rows, layout="channels-last").outputs
        assert found == pytest.approx(wanted, abs=1e-4)


def test_an_exports_script_warns_and_marks_as_predict_does(module, tmp_path):
    x = inputs(12, 2)
    x[7, 1] *= 100
    np.save(tmp_path / "x.npy", x)
    mapped = spikeport.map(module, "loihi1", inputs(50), steps=16)
    spikeport.export(mapped, "brian2", tmp_path / "export")
    command = [sys.executable, "export/run.py", "x.npy", "out.npz"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    ours = spikeport.predict(mapped, x)
    assert len(ours.warnings) > 1
    assert all(f"Warning: {warning}" in done.stderr for warning in ours.warnings)
    assert np.load(tmp_path / "out.npz")["doubts"].tolist() == ours.doubts.tolist()
