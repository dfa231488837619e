import networkx as nx
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, strategies as st

from spikeport import Network, NetworkError
from tests.support import bisected_times, from_matrices, inputs, layered, random_graph


def test_only_inputs_before_the_spike_count():
    network = from_matrices([[1.0, 2.0, 100.0]])
    # The third input arrives exactly at the spike, and then after it.
    assert network([[0, 0.5, 2 / 3], [0, 0.5, 5]]) == pytest.approx(np.full((2, 1), 2 / 3))


@given(st.integers(0, 10**6), st.booleans())
def test_times_equal_bisection_on_any_graph(seed, delays):
    graph = random_graph(seed, delays=delays)
    x = np.random.default_rng(seed).choice([0.0, 0.25, 0.5, 3.0], 4)
    expected = bisected_times(graph, x)
    sinks = [node for node in graph if graph.in_degree(node) and not graph.out_degree(node)]
    found = Network.from_networkx(graph)(x)
    assert found == pytest.approx([float(expected[node]) for node in sinks], rel=1e-12)


def test_dense_and_sparse_kernels_agree():
    weight = scipy.sparse.random(300, 200, 0.01, random_state=0) + scipy.sparse.eye(300, 200)
    weight = weight.tocsr()[:200]
    sparse = Network.from_layers((np.eye(200), None), [weight], (np.eye(200), None))
    dense = from_matrices(weight.toarray() + 1e-300)
    assert [type(n.levels[0].fastest).__name__ for n in (sparse, dense)] == ["Block", "Dense"]
    x = inputs(5, features=200)
    assert sparse(x) == pytest.approx(dense(x), rel=1e-12)


def test_threads_and_batches_do_not_change_the_result(monkeypatch):
    network, x = layered([30, 20, 5]), inputs(700)
    both = network(x)
    monkeypatch.setenv("SPIKEPORT_THREADS", "1")
    assert np.array_equal(network(x), both)
    assert network(x[333]) == pytest.approx(both[333], abs=1e-12)


def test_size_depth_and_clipping():
    graph = nx.DiGraph()
    graph.add_edge("a", "b", weight=1.0, delay=0.5)
    graph.add_edge("b", "c", weight=2.0)
    graph.add_edge("a", "c", weight=0.1)
    network = Network.from_networkx(graph, decoder=([[3.0]], [1.0]), clip=(0, 6))
    assert (network.depth, network.size) == (2, 3 + 1 + 1 + 2)
    assert network([[0.0], [-10.0], [-1.0]])[:, 0] == pytest.approx([6, 0, 3 * (4 / 2.1 - 1) + 1])


def test_networkx_round_trip():
    for network in (layered([5, 4, 3], delay=0.3), Network.from_networkx(random_graph(3))):
        assert Network.from_networkx(network.to_networkx()) == network
    assert layered([5, 4, 3]) != layered([5, 4, 3], seed=1)


def test_a_network_does_not_change_with_the_arrays_that_made_it():
    weight = np.ones((1, 2))
    network = Network.from_layers((np.eye(2), None), [weight], (weight[:, :1], None))
    weight *= 5
    assert network([0, 0]) == pytest.approx([0.5])
    with pytest.raises(ValueError, match="read-only"):
        network.levels[0].weights[0] = 2


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        (
            [(0, 1, {"weight": 1}), (1, 2, {"weight": 1}), (2, 1, {"weight": 1})],
            "cycle, 1 -> 2 -> 1",
        ),
        ([(0, 1, {"weight": -1})], "0 -> 1 has weight -1"),
        ([(0, 1, {"weight": 1, "delay": np.nan})], "delay nan"),
        ([(0, 1, {})], "no 'weight'"),
        ([], "no edge"),
    ],
)
def test_bad_graphs_are_refused(edges, message):
    with pytest.raises(NetworkError, match=message):
        Network.from_networkx(nx.DiGraph(edges))


@pytest.mark.parametrize(
    ("x", "message"), [([[1, 2, 3]], "takes 4 features"), ([0, 0, np.nan, 0], r"x\[0, 2\] is nan")]
)
def test_bad_inputs_are_refused(x, message):
    with pytest.raises(NetworkError, match=message):
        layered([3, 2])(x)
