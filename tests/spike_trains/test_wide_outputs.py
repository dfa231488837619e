"""Reading a small file takes little memory and time, however wide or forked its graph is."""

import tracemalloc
from itertools import pairwise

import nir
import numpy as np
import onnx
import pytest
from scipy.ndimage import correlate

import spikeport
from spikeport.errors import InputError
from tests.relu_networks import graph_of
from tests.spike_train_networks import DT, chain, network_of, random_spikes

SIDE = 64
SQUARE_BYTES = 8 * SIDE**4  # of a matrix from each output neuron to each output


def counters(shape):
    """With a reset by subtraction, each passes on its input of 0 or 1."""
    return nir.IF(np.ones(shape), np.full(shape, 1 - 1e-6))


def wide_graph():
    passing = nir.Conv2d((SIDE, SIDE), np.ones((1, 1, 1, 1)), 1, 0, 1, 1, np.zeros(1))
    return chain((1, SIDE, SIDE), {"conv": passing, "if": counters((1, SIDE, SIDE))})


def with_peak_bytes(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_wide_spiking_level_is_read_out_without_a_square_matrix(tmp_path):
    network, peak = with_peak_bytes(lambda: network_of(wide_graph(), "sinabs"))
    assert peak < SQUARE_BYTES / 8
    x = random_spikes(0, 2, 3, (1, SIDE, SIDE))
    spikeport.save(network, tmp_path / "wide.safetensors")
    assert np.array_equal(
        spikeport.load(tmp_path / "wide.safetensors")(x), x.sum(axis=1).reshape(2, -1)
    )


def test_a_wide_relu_layer_is_read_out_without_a_square_matrix(tmp_path):
    rng = np.random.default_rng(0)
    kernel, x = rng.normal(size=(1, 1, 3, 3)), rng.random((1, 1, SIDE, SIDE))
    nodes = [("Conv", "x w", {"pads": [1] * 4}), ("Relu", "", {})]
    onnx.save(graph_of(nodes, (1, SIDE, SIDE), w=kernel), path := tmp_path / "wide.onnx")
    network = spikeport.load(path)
    assert with_peak_bytes(lambda: spikeport.inspect(path))[1] < SQUARE_BYTES / 8
    wanted = correlate(x[0, 0], kernel[0, 0], mode="constant").clip(0)
    spikeport.save(network, tmp_path / "wide.safetensors")
    found = spikeport.load(tmp_path / "wide.safetensors")(x)
    assert found.ravel() == pytest.approx(wanted.ravel(), abs=1e-5)


def diamonds(delays):
    """For each pair of delays in steps, the path forks into two halves that meet again."""
    nodes, edges = {"input": nir.Input(np.array([2]))}, []
    joins = ["input", *(f"join{k}" for k in range(len(delays)))]
    for (before, join), pair in zip(pairwise(joins), delays, strict=True):
        nodes[join] = nir.Scale(np.full(2, 0.5))
        for side, steps in enumerate(pair):
            nodes[f"{join}_{side}"] = nir.Delay(np.full(2, steps * DT))
            edges += [(before, f"{join}_{side}"), (f"{join}_{side}", join)]
    nodes |= {"if": counters(2), "output": nir.Output(np.array([2]))}
    return nir.NIRGraph(nodes, [*edges, (joins[-1], "if"), ("if", "output")], type_check=False)


def test_paths_that_fork_and_meet_again_are_not_followed_one_by_one():
    network = network_of(diamonds([(1, 1)] * 40), "sinabs")
    x = np.zeros((1, 45, 2))
    x[0, 4, 0] = x[0, 5, 1] = 1  # the second arrives too late
    assert network(x).tolist() == [[1, 0]]


def test_forks_of_different_delays_are_refused_at_the_first():
    with pytest.raises(InputError, match=r"'join1_.*paths of different delays"):
        network_of(diamonds([(0, 2**k) for k in range(40)]), "sinabs")
