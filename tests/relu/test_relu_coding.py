"""The coding of a ReLU network keeps its floors, its caps and its ties."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import max_pool1d, relu6

import spikeport
from mapper import Options
from mapper.errors import MappingError
from mapper.relu.mapping import ReluMapper
from mapper.relu.ranges import Ranges
from tests.relu_networks import Composed, images, outputs_of, random_front

X = np.random.default_rng(0).uniform(-2, 2, (400, 4)).astype(np.float32)
DATA = {"x_train": X[:300], "x": X[300:]}


def joined(*tensors):
    return torch.cat(tensors, 1)[:, None]


JOINS = {
    "inputs and a ReLU": lambda x, a, b: joined(x, a(x).relu()),
    "ReLU6 and ReLU": lambda x, a, b: joined(relu6(10 * a(x)), (10 * b(x)).relu()),
    "ReLU and ReLU6": lambda x, a, b: joined((10 * b(x)).relu(), relu6(10 * a(x))),
    "small and large": lambda x, a, b: joined(a(x).relu(), (30 * b(x)).relu()),
    "pooled side by side": lambda x, a, b: max_pool1d(joined(x, a(x).relu()), 2),
    "ReLU6 pooled with ReLU": lambda x, a, b: max_pool1d(
        joined(relu6(10 * a(x)), (10 * b(x)).relu()), 2, 1
    ),
    "small pooled with large": lambda x, a, b: max_pool1d(
        joined(a(x).relu(), (30 * b(x)).relu()), 2, 1
    ),
}


def convolved(join):
    def forward(x, a, b, convolution):
        return convolution(JOINS[join](x, a, b)).relu()

    torch.manual_seed(0)
    return Composed(forward, nn.Linear(4, 4), nn.Linear(4, 4), nn.Conv1d(1, 3, 3))


def error_of(module, profile, **options):
    """The RMS error, as a share of the outputs' spread."""
    deployment = spikeport.map(module, profile, DATA, **options)
    wanted = outputs_of(module, DATA["x"])
    found = spikeport.simulate(deployment, DATA).outputs
    return np.sqrt(np.mean((found - wanted) ** 2)) / wanted.std()


@pytest.mark.parametrize("join", JOINS)
def test_joined_tensors_keep_their_floors_and_caps(join):
    assert error_of(convolved(join), "ideal") < 1e-4
    assert error_of(convolved(join), "loihi1", steps=64) < 0.05


def test_a_convolution_plus_a_dense_layer_keeps_one_range_per_channel():
    def forward(x, convolution, dense):
        return (convolution(x[:, None]) + dense(x)[:, None]).relu()

    torch.manual_seed(0)
    assert (
        error_of(Composed(forward, nn.Conv1d(1, 1, 3, padding=1), nn.Linear(4, 4)), "ideal") < 1e-4
    )


@pytest.mark.parametrize("seed", range(6))
def test_random_joins_of_signed_inputs_are_exact(seed):
    module, x = random_front(seed), 4 * images(30) - 3
    found = spikeport.simulate(spikeport.map(module, "ideal", x), x).outputs
    assert np.abs(found - outputs_of(module, x)).max() < 1e-3


def with_ranges(join, change, profile="ideal", plain=False):
    """Map it again, with its ranges changed."""
    mapped, rows = spikeport.map(convolved(join), "ideal", DATA), X.reshape(len(X), -1)
    lows, sizes = (array.copy() for array in mapped.coding.known_ranges)
    change(network := mapped.source.network, lows, sizes)
    chip, options = spikeport.profiles(profile), Options(plain=plain)
    ReluMapper(network, chip, options, ranges=Ranges(lows, sizes)).calibrated(1.0, rows)


@pytest.mark.parametrize(("profile", "plain"), [("ideal", False), ("lif", True), ("loihi1", True)])
def test_a_coding_that_loses_a_floor_is_refused(profile, plain):
    def lose_floor(network, lows, sizes):
        lows[network.level_slices[1]] = lows[0]

    with pytest.raises(MappingError, match="times of Relu would not give the model's floor"):
        with_ranges("inputs and a ReLU", lose_floor, profile, plain)


@pytest.mark.parametrize(
    ("join", "message"),
    [("small and large", "Relu_2 .* weighted sums"), ("pooled side by side", "MaxPool .* largest")],
)
def test_a_coding_that_breaks_a_shared_range_is_refused(join, message):
    def widen(network, lows, sizes):
        sizes[network.n_inputs] *= 1.01

    with pytest.raises(MappingError, match=message):
        with_ranges(join, widen)


def test_features_far_from_0_or_constant_are_not_refused():
    torch.manual_seed(0)
    module = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2)).double()
    x = X[:100] * [1e-9, 1, 0, 1e6] + [0, 1e5, 0.1, 0]
    found = spikeport.simulate(spikeport.map(module, "ideal", x), x).outputs
    assert np.abs(found - outputs_of(module, x)).max() < 1e-3 * np.abs(found).max()


def often_at_zero(last):
    """On many samples its first layer is all 0, and so the sums of the next are exactly 0."""
    torch.manual_seed(1)
    layers = [nn.Linear(4, 6), nn.Linear(6, 6, bias=False), nn.Linear(6, 4, bias=False)]
    layers[0].bias.data[:] = -0.8
    return nn.Sequential(layers[0], nn.ReLU(), layers[1], nn.ReLU(), layers[2], last)


@pytest.mark.parametrize("last", [nn.ReLU(), nn.Identity()], ids=["relu", "linear"])
@pytest.mark.parametrize("profile", ["ideal", "lif", "loihi1", "loihi1-lava"])
def test_outputs_that_tie_at_0_tie_on_the_chip(profile, last):
    module = often_at_zero(last)
    tied = (module[0](torch.tensor(DATA["x"])) < -0.1).all(dim=1).numpy()
    outputs = spikeport.simulate(spikeport.map(module, profile, DATA), DATA).outputs
    assert tied.sum() > 10
    assert not outputs[tied].any()
    wanted = outputs_of(module, DATA["x"])
    assert np.std(outputs - wanted) < 0.2 * wanted.std()


@pytest.mark.parametrize("profile", ["ideal", "loihi1"])
def test_outputs_that_tie_at_their_cap_tie_on_the_chip(profile):
    torch.manual_seed(0)
    module = Composed(lambda x, a: relu6(20 * a(x)), nn.Linear(4, 5))
    capped = 20 * outputs_of(module.layers[0], DATA["x"]) > 7
    outputs = spikeport.simulate(spikeport.map(module, profile, DATA), DATA).outputs
    assert (capped.sum(axis=1) > 1).sum() > 10
    assert (outputs[capped] == 6).all()
