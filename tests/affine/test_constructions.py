import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st
from scipy.interpolate import LinearNDInterpolator
from scipy.spatial import Delaunay
from torch import nn

import spikeport
from snn_models.affine.mesh import box_mesh
from spikeport import Network, NetworkError
from spikeport.constructions import (
    finite_element,
    from_shallow_relu,
    interpolate,
    maximum,
    minimum,
    relu,
)
from tests.support import inputs, layered, random_graph

SEEDS = st.integers(0, 2**31)
EPS = st.floats(-6, 1).map(lambda power: 10**power)
ROUNDING = 1e-11
SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1.0]])


def crowded(random, shape, eps):
    """Inputs at every distance from a tie, where the errors are largest."""
    return random.normal(size=shape) * eps * 10 ** random.uniform(-3, 3, (shape[0], 1))


@given(SEEDS, st.integers(1, 30), EPS)
def test_minimum_and_maximum(seed, d, eps):
    x = crowded(np.random.default_rng(seed), (60, d), eps)
    for gap in (minimum(d, eps)(x)[:, 0] - x.min(1), x.max(1) - maximum(d, eps)(x)[:, 0]):
        assert gap.min() > 0 and gap.max() <= eps + ROUNDING
    assert minimum(d, eps).size == maximum(d, eps).size == 2 * d + 1


@given(SEEDS, st.integers(1, 8), EPS)
def test_relu(seed, n, eps):
    random = np.random.default_rng(seed)
    a, (b, c, d) = random.normal(size=n), 5 * random.normal(size=3)
    x = crowded(random, (60, n), eps) - a * b / (a @ a)
    network = relu(a, b, c, d, eps)
    assert np.abs(network(x)[:, 0] - c * np.maximum(x @ a + b, 0) - d).max() <= eps + 1e-9
    assert network.size <= n + 5


def test_the_bound_of_relu_is_reached_at_the_kink_and_far_from_it_there_is_no_error():
    assert relu(eps=0.1)([[-3], [0], [2]])[:, 0] == pytest.approx([0, 0.1, 2])


@given(SEEDS, st.integers(1, 12), st.integers(1, 4), EPS)
def test_shallow_relu(seed, hidden, outputs, eps):
    torch.manual_seed(seed)
    module = nn.Sequential(nn.Linear(3, hidden, bias=False), nn.ReLU(), nn.Linear(hidden, outputs))
    x = crowded(np.random.default_rng(seed), (60, 3), eps)  # all units near their kinks at once
    network = from_shallow_relu(module.double(), eps)
    assert np.abs(network(x) - module(torch.tensor(x)).detach().numpy()).max() <= eps + ROUNDING
    assert network.size <= hidden * (3 + 3 + outputs) + outputs


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


@pytest.mark.parametrize(
    "module",
    [
        nn.Sequential(nn.Linear(2, 2), nn.Tanh(), nn.Linear(2, 2)),
        nn.Sequential(nn.Linear(2, 2), nn.ReLU(), nn.Linear(2, 2), nn.Softmax(1)),
        Residual(nn.Linear(2, 2), nn.ReLU(), nn.Linear(2, 2)),
    ],
)
def test_a_module_that_computes_something_else_is_refused(module):
    with pytest.raises(NetworkError, match=r"only nn\.Sequential\(Linear, ReLU, Linear\)"):
        from_shallow_relu(module, 0.1)


@given(SEEDS)
def test_a_sum_adds_outputs_and_at_most_adds_sizes(seed):
    a, shape = layered([5, 4, 3], seed, delay=0.4), random_graph(seed, (0.1, 10))
    b = Network.from_networkx(shape)
    b = Network.from_networkx(shape, decoder=(inputs(3, seed, len(b.outputs)), np.ones(3)))
    x = inputs(20, seed)
    np.testing.assert_allclose((a + b)(x), a(x) + b(x), atol=1e-9)
    np.testing.assert_allclose(sum([b, a, b])(x), a(x) + 2 * b(x), atol=1e-9)
    assert (a + b).size <= a.size + b.size
    assert (a + b).depth == max(a.depth, b.depth)


def test_what_cannot_be_added():
    with pytest.raises(NetworkError, match="same features"):
        minimum(2, 1) + minimum(3, 1)
    with pytest.raises(NetworkError, match="clipped"):
        minimum(2, 1) + replace(minimum(2, 1), clip=(0, 1))


def barycentric(points, simplices, values, random):
    """Points in each simplex, many of them near its faces, and the interpolant there."""
    shares = random.dirichlet([0.3] * simplices.shape[1], (len(simplices), 5))
    return (np.concatenate(shares @ array[simplices]) for array in (points, values))


@given(SEEDS, st.integers(1, 3), EPS)
def test_finite_elements_on_a_sheared_grid(seed, d, eps):
    random = np.random.default_rng(seed)
    points, simplices = box_mesh(0, np.ones(d), random.integers(1, 4, d))
    points = points @ (np.eye(d) + random.uniform(-0.3, 0.3, (d, d))) + random.normal(size=d)
    values = random.normal(size=(len(points), 1))
    x, wanted = barycentric(points, simplices, values, random)
    network = finite_element(points, random.permuted(simplices, axis=1), values, eps)
    assert np.abs(network(x) - wanted).max() <= eps + ROUNDING
    assert network.size <= (d + 2) * simplices.size + 6 * len(points)  # Lemma 41, for each node


@given(SEEDS)
def test_any_hat_of_a_delaunay_mesh_is_right_or_refused_for_its_shape(seed):
    random = np.random.default_rng(seed)
    mesh = Delaunay(np.vstack([SQUARE, random.random((8, 2))]))
    node, x = random.integers(12), random.random((300, 2))
    patch = mesh.points[mesh.simplices[(mesh.simplices == node).any(axis=1)]]
    hull = Delaunay(patch.reshape(-1, 2))
    areas = [
        abs(np.linalg.det(np.diff(t, axis=1))).sum() for t in (patch, hull.points[hull.simplices])
    ]
    if areas[0] < areas[1] - 1e-12:
        with pytest.raises(NetworkError, match=f"around node {node},.* not convex"):
            finite_element(mesh.points, mesh.simplices, np.eye(12)[node], 1e-6)
    else:
        found = finite_element(mesh.points, mesh.simplices, np.eye(12)[node], 1e-6)(x)[:, 0]
        assert np.abs(found - LinearNDInterpolator(mesh, np.eye(12)[node])(x)).max() <= 1.001e-6


def test_a_mesh_that_is_not_convex_needs_zeros_on_that_part_of_its_rim():
    points, simplices = box_mesh([0, 0], [4, 4], 4)
    simplices = simplices[~(points[simplices].mean(axis=1) > 2).all(axis=1)]  # an L
    inner = ((points > 0) & (points < 4)).all(axis=1) & (points < 2).any(axis=1)
    x, wanted = barycentric(points, simplices, inner[:, None] * 1.0, np.random.default_rng(0))
    assert np.abs(finite_element(points, simplices, inner, 1e-6)(x) - wanted).max() < 1.001e-6
    with pytest.raises(NetworkError, match="part of the mesh beyond it"):
        finite_element(points, simplices, (points == [3, 2]).all(axis=1), 1e-6)


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: minimum(0, 1), "d is 0"),
        (lambda: maximum(2, 0), "eps is 0"),
        (lambda: relu(eps=float("nan")), "eps is nan"),
        (lambda: finite_element(SQUARE, [[1, 2, 4]], np.ones(4), 1), "Count from 0"),
        (lambda: finite_element(SQUARE, [[0, 1, 1]], np.ones(4), 1), "no volume"),
        (lambda: finite_element(SQUARE, [[0, 1]], np.ones(4), 1), "3 node numbers"),
        (lambda: finite_element(SQUARE, [[0, 1, 2]], np.ones(3), 1), "each of 4 nodes"),
        (lambda: finite_element(SQUARE, [[0, 1, 2]] * 2, np.ones(4), 1), "overlap"),
        (lambda: interpolate(np.sin, 1, 0, 4, 1), "low below high"),
        (lambda: interpolate(np.sin, 0, 1, 2.5, 1), "whole number of cells"),
        (lambda: interpolate(np.sin, [0] * 9, 1, 100, 1), "Use fewer simplices"),
    ],
)
def test_bad_arguments(build, words):
    with pytest.raises(NetworkError, match=words):
        build()


def test_interpolation_in_two_dimensions_has_the_rate_of_theorem_31():
    def smooth(x):
        return np.sin(3 * x[:, 0]) * np.cos(2 * x[:, 1])

    x = inputs(2000, features=2)
    networks = [interpolate(smooth, [0, 0], [1, 1], cells, 1e-7) for cells in (8, 16, 32)]
    errors = [np.abs(own(x)[:, 0] - smooth(x)).max() for own in networks]
    slope = np.polyfit(np.log([own.size for own in networks]), np.log(errors), 1)[0]
    assert slope == pytest.approx(-2 / 2, abs=0.08)  # −s/d


BUILT = {
    "minimum": lambda: minimum(2, 0.05),
    "sum": lambda: maximum(2, 0.05) + relu([1, -1], 0.1, 2, 0, 0.05),
    "mesh": lambda: interpolate(lambda x: x[:, 0] * x[:, 1], [0, 0], 1, 2, 0.05),
}


@pytest.mark.parametrize(("name", "profile"), list(itertools.product(BUILT, ["lif", "loihi1"])))
def test_constructions_map_validate_and_export(name, profile, tmp_path):
    data = {"x": inputs(50, 1, 2), "x_train": inputs(400, 2, 2)}
    deployment = spikeport.map(BUILT[name](), profile, data)
    report = spikeport.validate(deployment, data)
    assert report.deviation.max < (1 / 100 if profile == "lif" else 4 / 128)  # leak; steps
    to = "nest" if profile == "lif" else "brian2"
    exported = spikeport.export(deployment, to=to, output=tmp_path / "out", verify=data, limit=5)
    assert exported.verification.from_engine.max < 1e-9


def test_a_trained_relu_classifier_keeps_its_labels_on_lif(yin_yang):
    torch.manual_seed(0)
    module = nn.Sequential(nn.Linear(4, 30), nn.ReLU(), nn.Linear(30, 3)).double()
    x, y = torch.tensor(yin_yang["x_train"]), torch.tensor(yin_yang["y_train"])
    optimiser = torch.optim.Adam(module.parameters(), 0.05)
    for _ in range(500):
        optimiser.zero_grad()
        nn.functional.cross_entropy(module(x), y).backward()
        optimiser.step()
    x, y = spikeport.yin_yang("test")
    labels = module(torch.tensor(x)).argmax(dim=1).numpy()
    deployment = spikeport.map(from_shallow_relu(module, 0.1), "lif", yin_yang)
    assert np.mean(labels == y) > 0.9
    assert np.mean(spikeport.simulate(deployment, x).outputs.argmax(axis=1) == labels) >= 0.995
