"""NIR graphs that other tools could have written."""

from itertools import pairwise

import nir
import numpy as np
import pytest

import spikeport

W1, W2 = np.array([[2.0, -0.5], [1.0, 1.0]]), np.array([[1.0, 0.5]])


def ramps(size, **changes):
    ones, tau = np.ones(size), 1e6
    values = {"tau_mem": tau, "tau_syn": tau, "r": tau, "w_in": 2 * tau, "v_leak": 0.0}
    values |= {"v_threshold": 2.0} | changes
    return nir.CubaLIF(**{key: value * ones for key, value in values.items()})


def written(path, loop=None, **changes):
    nodes = {"in": nir.Input(np.array([2])), "w1": nir.Linear(W1), "hidden": ramps(2)}
    nodes |= {"wait": nir.Delay(np.array([0.25, 0.0])), "w2": nir.Linear(W2)}
    nodes |= {"current": nir.I(r=np.array([3.0])), "last": nir.IF(np.ones(1), np.array([3.0]))}
    nodes |= {"out": nir.Output(np.array([1]))} | changes
    edges = [*pairwise(nodes), ("hidden", "loop"), ("loop", "hidden")]
    nodes["loop"] = nir.Linear(-5 * np.eye(2) if loop is None else loop)
    nir.write(path, nir.NIRGraph(nodes, edges))
    return path


def test_spike_times_follow_from_the_equations_by_hand(tmp_path):
    network = spikeport.load(written(tmp_path / "graph.nir"))
    # Hidden: 2t − (t − 0.2)/2 = 1 and t + (t − 0.2) = 1. Last: (t − 0.85) + (t − 0.6)/2 = 1.
    assert network.spike_times([0, 0.2])[2:] == pytest.approx([0.6, 0.6, 2.15 / 1.5])
    assert network([0, 0.2]) == pytest.approx([-2.15 / 1.5])
    x = np.random.default_rng(0).random((200, 2))
    report = spikeport.validate(network, x, profile="ideal", cross_check=0)
    assert report.deviation.max < 1e-9
    assert "both signs" in report.no_proof
    assert any("time constants from 1e+06" in warning for warning in report.warnings)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"loop": -0.1 * np.eye(2)}, ["'hidden'", "many times"]),
        ({"loop": -5 * np.ones((2, 2))}, ["'hidden'", "recurrent"]),
        ({"hidden": ramps(2, tau_mem=1.0, r=1.0)}, ["'hidden'", "too fast"]),
        ({"w1": nir.Affine(W1, np.ones(2))}, ["'w1'", "bias"]),
        ({"current": nir.Scale(np.ones(1))}, ["'last'", "jump"]),
        ({"last": nir.LIF(*np.ones((4, 1)))}, ["9 nodes (3 Linear", "LIF node 'last'", "jump"]),
    ],
)
def test_a_graph_that_means_something_else_is_refused(run, tmp_path, changes, words):
    run("inspect", written(tmp_path / "graph.nir", **changes)).refused(*words)
