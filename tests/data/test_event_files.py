"""Other tools' files of events: the Heidelberg layout, NIR's data, and cameras through Tonic."""

import sys
from dataclasses import replace
from types import SimpleNamespace

import h5py
import nir
import numpy as np
import pytest

import spikeport
from spikeport import InputError
from spikeport.data.loading import load_data
from tests.data.test_sequence_data import CAMERA, camera_events, dense, frames_of
from tests.spike_train_networks import network_of, random_cnn

FLAGS = {"framework": "nir", "dt": 1e-3, "reset": "zero"}


def graph_of(shape):
    ones = np.ones(2)
    nodes = {
        "input": nir.Input(np.array(shape)),
        "fc": nir.Linear(np.array([[900.0, 0, 400], [0, 700, 700]])),
        "if": nir.IF(r=ones, v_threshold=ones),
        "output": nir.Output(np.array([2])),
    }
    edges = [("input", "fc"), ("fc", "if"), ("if", "output")]
    return nir.NIRGraph(nodes, edges, type_check=False)


@pytest.fixture(scope="module")
def network():
    return spikeport.load(graph_of([3]), **FLAGS)


def nir_file(folder, data):
    nodes = {"input": nir.NIRNodeData({"spikes": data})}
    nir.write_data(str(folder / "x.nir"), nir.NIRGraphData(nodes))
    return folder / "x.nir"


def test_heidelberg_file_keeps_its_half_precision_times_and_silent_samples(network, tmp_path):
    rows = {"times": ([0.0005, 1.25, 1.25], [], [0.0025]), "units": ([0, 2, 2], [], [1])}
    with h5py.File(tmp_path / "shd.h5", "w") as file:
        for (key, values), kind in zip(rows.items(), (np.float16, np.uint16), strict=True):
            stored = file.create_dataset(f"spikes/{key}", (3,), h5py.vlen_dtype(kind))
            for sample, row in enumerate(values):
                stored[sample] = np.array(row, kind)
        file["labels"] = [1, 0, 1]
    samples = load_data(tmp_path / "shd.h5", network=network).test
    wanted = np.zeros((3, 1251, 3))
    wanted[0, 0, 0], wanted[0, 1250, 2], wanted[2, 2, 1] = 1, 2, 1
    assert np.array_equal(samples.rows().dense(), wanted)
    assert samples.y.tolist() == [1, 0, 1]
    first = load_data(tmp_path / "shd.h5", spike_inputs=3).test
    times = np.full((3, 3), np.inf)
    times[0, 0], times[0, 2], times[2, 1] = 0.0005, 1.25, 0.0025
    assert np.allclose(first.x, times, atol=1e-6) and first.y.tolist() == [1, 0, 1]


@pytest.mark.parametrize("kind", [bool, float])
def test_gridded_data_is_read_step_by_step_in_its_own_steps(network, tmp_path, kind):
    x = np.random.default_rng(0).normal(size=(2, 9, 3)).clip(0).astype(kind)
    path = nir_file(tmp_path, nir.TimeGriddedData(x, 4e-3))
    with pytest.raises(InputError, match=r"--bin 0\.004"):
        dense(path, network)
    assert np.array_equal(dense(path, replace(network, bin_s=4e-3)), x)


def test_valued_events_equal_nirs_own_grid(network, tmp_path):
    inputs = np.array([[0, 2, 2, 1], [1, -1, -1, -1]])
    times = np.array([[0.5, 3.2, 3.7, 6.5], [1.5, np.inf, np.inf, np.inf]]) * 1e-3
    values = np.array([[0.25, 5, -1.5, 2], [3, 0, 0, 0]])
    data = nir.ValuedEventData(inputs, times, 3, 8e-3, values)
    samples = load_data(nir_file(tmp_path, data), network=network).test
    assert np.array_equal(samples.rows().dense(), data.to_time_gridded(1e-3).data)
    assert "1 value(s)" in samples.warnings[0]


def test_camera_files_go_to_tonic_or_name_it(tmp_path, monkeypatch):
    camera = replace(network_of(random_cnn()), bin_s=1e-3)
    (path := tmp_path / "00001.bin").write_bytes(bytes(5))
    monkeypatch.setitem(sys.modules, "tonic", None)
    with pytest.raises(InputError, match="pip install tonic"):
        dense(path, camera)
    events = camera_events(0)
    io = SimpleNamespace(events_struct=CAMERA, read_mnist_file=lambda name, dtype: events)
    monkeypatch.setitem(sys.modules, "tonic", SimpleNamespace(io=io))
    assert np.array_equal(dense(path, camera), frames_of([events]).reshape(1, 20, -1))


def test_an_input_with_batch_axes_opens(network):
    x = np.random.default_rng(0).integers(2, size=(4, 9, 3))
    batched = spikeport.load(graph_of([5, 30, 3]), **FLAGS)
    assert "samples and steps" in batched.warnings[0]
    assert batched.input_shape == (3,)
    assert np.array_equal(batched(x), network(x))
    with pytest.raises(InputError, match=r"its input has \(5, 4\)"):
        spikeport.load(graph_of([5, 4]), **FLAGS)
