"""ReLU networks and spike-train deployments as NIR graphs, and signed networks in PyNN."""

import sys

import nir
import numpy as np
import pytest
import torch
from torch import nn

import spikeport
from tests import nir_runs
from tests.relu_networks import SHAPE, images, small_cnn
from tests.spike_train_networks import (
    network_of as trains_of,
    random_cnn,
    random_network,
    random_spikes,
)
from tests.support import inputs, interpreter


def strided_cnn():
    """Groups, a kernel that is not square, strides, dilation and an average."""
    torch.manual_seed(0)
    first = nn.Conv2d(SHAPE[0], 4, (3, 2), stride=(2, 1), padding=(1, 0), groups=2)
    second = nn.Conv2d(4, 3, 2, dilation=2, padding=1)
    layers = [first, nn.ReLU(), second, nn.ReLU(), nn.AvgPool2d(2), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(18, 5), nn.ReLU(), nn.Linear(5, 3)).eval()


def kernels(graph):
    found = (name for name, node in graph.nodes.items() if isinstance(node, nir.Conv2d))
    return sorted(name for name in found if "references" not in name)


@pytest.mark.parametrize(("module", "count"), [(small_cnn, 3), (strided_cnn, 2)])
def test_a_relu_network_keeps_its_kernels_and_its_spikes(tmp_path, module, count):
    deployment = spikeport.map(module(), "ideal", images(50))
    assert spikeport.export(deployment, "nir", tmp_path).exact
    graph = nir.read(tmp_path / "model.nir", type_check=True)
    assert len(kernels(graph)) == count
    assert nir_runs.gap_to_equations(graph, deployment, images(1, seed=1)) < 1e-6


@pytest.mark.parametrize(
    ("profile", "reset"), [("spinnaker2-8bit", "subtract"), ("loihi2", "zero")]
)
def test_the_importer_finds_our_weights_and_spikes_again(tmp_path, profile, reset):
    x = random_spikes(samples=200)
    deployment = spikeport.map(random_network(reset=reset), profile, x)
    result = spikeport.export(deployment, "nir", tmp_path)
    sent, spikes = nir_runs.chip_spikes(deployment, x[:20])
    again = nir_runs.reimported(tmp_path / "model.nir", profile, sent)
    assert np.array_equal(nir_runs.whole_weights(again), nir_runs.whole_weights(deployment))
    assert spikes.sum() > 1000
    same = np.array_equal(nir_runs.chip_spikes(again, sent)[1], spikes)
    assert same != ("The importer" in result.reason)


def test_an_importer_that_would_round_again_is_named(tmp_path):
    deployment = spikeport.map(random_network(bias=True), "xylo-audio2", random_spikes(samples=200))
    assert "drops the biases" in spikeport.export(deployment, "nir", tmp_path).reason


def test_a_spiking_cnn_keeps_its_kernels(tmp_path):
    x, profile = random_spikes(shape=(2, 8, 8), steps=10), "spinnaker2-8bit"
    deployment = spikeport.map(trains_of(random_cnn()), profile, x, plain=True)
    spikeport.export(deployment, "nir", tmp_path)
    assert kernels(nir.read(tmp_path / "model.nir")) == ["weights0_1", "weights1_2"]
    again = nir_runs.reimported(tmp_path / "model.nir", profile, x)
    ours, theirs = (spikeport.simulate(each, x).counts for each in (deployment, again))
    assert ours[:, -4:].any()
    assert np.array_equal(ours, theirs)


@pytest.mark.parametrize(
    ("reader", "reset"),
    [
        ("snntorch", "zero"),
        pytest.param("norse", "subtract", marks=pytest.mark.peer),
        pytest.param("rockpool", "subtract", marks=pytest.mark.peer),
    ],
)
def test_a_reader_runs_the_chips_neurons(tmp_path, reader, reset):
    """This chip's state is in floats too, so nearly every spike must be the same."""
    python = sys.executable if reader == "snntorch" else interpreter("SPIKEPORT_READERS_PYTHON")
    x = random_spikes()
    deployment = spikeport.map(random_network(reset=reset), "spinnaker2-8bit", x, plain=True)
    with pytest.raises(spikeport.InputError, match="--approximate"):
        spikeport.export(deployment, "nir", tmp_path, reader=reader)
    flags = {"reader": reader, "approximate": True, "verify": x, "python": python}
    found = spikeport.export(deployment, "nir", tmp_path, **flags).verification
    assert found.passed is None
    assert found.from_engine.rms < 0.01


@pytest.mark.parametrize("kind", ["signed", "relu"])
def test_pynn_runs_signed_networks_on_nest(tmp_path, kind):
    torch.manual_seed(0)
    module = spikeport.SignedSNN(4, 8, 6, 3, horizon=3.0).double()
    if kind == "relu":
        module = nn.Sequential(nn.Linear(4, 6), nn.ReLU(), nn.Linear(6, 3))
    deployment = spikeport.map(module, "lif", inputs(50))
    result = spikeport.export(deployment, "pynn", tmp_path, verify=inputs(3))
    assert (result.exact, result.verification.passed) == (True, True)
    assert result.verification.from_engine.max < 1e-6
    if kind == "relu":
        with pytest.raises(spikeport.InputError, match="Use --backend nest"):
            spikeport.export(
                deployment, "pynn", tmp_path, force=True, verify=inputs(3), backend="brian2"
            )
