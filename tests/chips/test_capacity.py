"""Networks past our limits, or past this machine's memory, are refused from their shapes."""

import numpy as np
import onnx
import pytest

import spikeport
from snn_base import capacity
from spikeport.readers.onnx import graph
from tests.relu_networks import graph_of, images, small_cnn
from tests.support import inputs, layered

RELU = ("Relu", "", {})


def convolution(shape, kernel):
    return graph_of([("Conv", "x w", {}), RELU], shape, w=np.ones(kernel))


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (convolution((1, 1000, 1000), (64, 1, 1, 1)), ["65,000,000 neurons", "50,000,000"]),
        (convolution((1, 1199, 1199), (1, 1, 200, 200)), ["40,000,000,000 synapses"]),
        (graph_of([("Pad", "x p", {})], (1,), p=np.array([0, 0, 0, 10**9])), ["1,000,000,001"]),
        (
            graph_of(
                [("ConstantOfShape", "s", {}), ("Add", "x x", {})], (1,), s=np.array([10**14])
            ),
            ["GiB of memory"],
        ),
    ],
    ids=["neurons", "synapses", "padding", "constant"],
)
def test_a_huge_graph_is_refused_before_anything_is_built(run, monkeypatch, model, words):
    monkeypatch.delattr(graph, "Builder")
    onnx.save(model, "net.onnx")
    run("inspect", "net.onnx").refused("net.onnx", *words)


def test_a_size_that_the_graph_computes_is_checked_once_it_is_known(run):
    nodes = [("Abs", "p", {}), ("Pad", "x t0", {}), RELU]
    onnx.save(graph_of(nodes, (1,), p=np.array([0, 0, 0, -(10**12)])), "net.onnx")
    run("inspect", "net.onnx").refused("1,000,000,000,002 neurons")


def test_a_job_that_outgrows_the_memory_is_refused(tmp_path, monkeypatch):
    onnx.save(convolution((1, 9, 9), (2, 1, 3, 3)), tmp_path / "net.onnx")
    relu = spikeport.load(tmp_path / "net.onnx")
    monkeypatch.setattr(capacity, "free_bytes", lambda: 1000)
    for model in (tmp_path / "net.onnx", small_cnn()):
        with pytest.raises(spikeport.InputError, match=r"Reading it needs about .* GiB"):
            spikeport.map(model, "ideal", images(4))
    for network in (relu, layered([5, 4])):
        with pytest.raises(spikeport.NetworkError, match="Mapping the network needs about"):
            spikeport.map(network, "ideal", inputs(9, features=network.n_features))


@pytest.mark.parametrize(
    ("line", "file"),
    [("0::/job/step", "job/memory.max"), ("4:memory:/job/step", "memory/memory.limit_in_bytes")],
)
def test_the_limit_of_a_control_group_counts(tmp_path, monkeypatch, line, file):
    monkeypatch.setattr(capacity, "_GROUPS", tmp_path)
    monkeypatch.setattr(capacity, "_OWN_GROUPS", tmp_path / "own")
    (tmp_path / "own").write_text(f"1:cpu:/\n{line}\n")
    (tmp_path / file).parent.mkdir()
    (tmp_path / file).write_text("max\n")
    assert capacity.free_bytes() > 0
    (tmp_path / file).write_text("1000\n")
    assert capacity.free_bytes() < 0
