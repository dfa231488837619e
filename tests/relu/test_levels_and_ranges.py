"""Linear layers that stay levels, and features that get ranges of their own."""

import math

import numpy as np
import pytest
import torch
from torch import nn

import spikeport
from snn_base.convolution import Convolution
from spikeport.readers.onnx.reading import from_module
from tests.relu_networks import Composed, outputs_of


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def linear_levels(network):
    return [len(layer.bias) for layer, _ in network.relu_layers if layer.floor == -math.inf]


def bottlenecks(wide):
    """The first narrow tensor also feeds a skip edge, and the second is padded."""

    def forward(x, first, narrow, widen, narrow_again, last):
        x = narrow(first(x).relu())
        x = x + narrow_again(widen(x).relu())
        return last(nn.functional.pad(x, (1, 0, 1, 0), value=0.5)).relu().mean((2, 3))

    torch.manual_seed(0)
    sizes = [(2, wide, 1), (wide, 4, 1), (4, wide, 1), (wide, 4, 1), (4, wide, 2)]
    return Composed(forward, *(nn.Conv2d(*size) for size in sizes)).eval()


def test_a_bottleneck_stays_a_level_only_where_that_saves_much():
    x = normal(2, 2, 6, 6)
    assert linear_levels(from_module(bottlenecks(8), x)) == []
    network = from_module(bottlenecks(64), x)
    assert linear_levels(network) == [4 * 36, 4 * 36]  # the padding takes no neuron
    assert network.levels[3].fan_in.max() == 64 + 1  # the skip edge starts at the first of them
    assert network.n_synapses <= network.macs + 4 * 36
    assert network(x.reshape(2, -1)) == pytest.approx(outputs_of(bottlenecks(64), x), abs=1e-5)


@pytest.mark.parametrize(("profile", "error"), [("ideal", 1e-3), ("loihi1", 0.15)])
def test_a_linear_level_carries_both_signs(profile, error):
    module, x = bottlenecks(64), normal(60, 2, 6, 6)
    deployment = spikeport.map(module, profile, x, steps=None if profile == "ideal" else 64)
    recording, wanted = spikeport.simulate(deployment, x[:5]), outputs_of(module, x)
    assert recording.counts.max() == 1
    assert np.std(recording.outputs - wanted[:5]) < error * wanted.std(axis=0).mean()


def test_a_pool_stays_a_level_to_fit_a_fan_in_but_not_before_the_decoder():
    torch.manual_seed(0)
    front = [nn.Conv2d(1, 5, 1), nn.ReLU(), nn.AvgPool2d(2), nn.Flatten(), nn.Linear(1125, 2)]
    x = normal(2, 1, 30, 30)
    network = from_module(nn.Sequential(*front, nn.ReLU()), x)
    assert [level.fan_in.max() for level in network.levels] == [1, 4, 1125]
    network = from_module(nn.Sequential(*front), x)
    assert len(network.levels) == 1
    assert network(x.reshape(2, -1)) == pytest.approx(
        outputs_of(nn.Sequential(*front), x), abs=1e-5
    )


def test_paths_from_one_neuron_fold_into_one_synapse():
    module = nn.Sequential(nn.Conv2d(2, 6, 3), nn.Conv2d(6, 3, 1), nn.ReLU())
    assert from_module(module, normal(2, 2, 5, 5)).levels[0].fan_in.max() == 2 * 3 * 3


@pytest.mark.parametrize("offset", [0, 30])
def test_features_get_their_own_ranges_if_they_differ(offset):
    """A shared range of 60 would put all that a feature does into one or two of the 16 steps."""
    torch.manual_seed(0)
    module = nn.Sequential(nn.Conv1d(1, 4, 2, 2), nn.Flatten(), nn.ReLU(), nn.Linear(12, 3))
    module[0].weight.data[:, :, 1] = -module[0].weight.data[:, :, 0]  # the offsets cancel
    x = np.random.default_rng(0).random((300, 1, 6), np.float32)
    x += offset * np.array([-1, -1, 0, 0, 1, 1], np.float32)
    deployment = spikeport.map(module, "loihi1", x[:200], steps=16)
    assert isinstance(deployment.program.projections[0].parts[0], Convolution) == (offset == 0)
    wanted = outputs_of(module, x[200:])
    error = spikeport.simulate(deployment, x[200:]).outputs - wanted
    assert error.std() < 0.15 * wanted.std(axis=0).mean()


def test_a_linear_level_that_falls_below_its_range_is_reported():
    """The features stay within their ranges, but their difference does not."""
    module = nn.Sequential(nn.Linear(2, 1), nn.MaxPool1d(1), nn.Linear(1, 1))
    module[0].weight.data[:], module[0].bias.data[:] = torch.tensor([1.0, -1.0]), 0
    x = np.linspace(0, 1, 100)[:, None, None] + 0.01 * normal(100, 1, 2)
    deployment = spikeport.map(module, "loihi1", x, steps=16)
    with pytest.warns(spikeport.SpikeportWarning, match="clipped"):
        report = spikeport.validate(deployment, [[[0.4, 0.6]]] * 4, cross_check=0)
    assert report.levels[0].clipped == 1
