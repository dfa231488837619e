import mpmath
import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.optimize import brentq

import spikeport
from mapper import Runner
from simulator import Chip
from simulator.chip import Batch, Circuits
from simulator.continuous.event_engine import EventEngine
from tests.support import (
    bisected_times,
    changed,
    from_matrices,
    inputs,
    layered,
    leaky_response,
    random_graph,
)

WINDOW_S = 0.01


def with_taus(network, x, tau_mem, tau_syn, **options):
    """Time constants are in windows."""
    profile = changed(
        "lif",
        continuous__tau_mem=f"{tau_mem * WINDOW_S} s",
        continuous__tau_syn=f"{tau_syn * WINDOW_S} s",
    )
    return spikeport.map(network, profile, x, plain=True, **options)


@given(st.integers(0, 10**6), st.booleans(), st.sampled_from([0.0, 1e6, -1e6]))
def test_ideal_equals_bisection(seed, delays, offset):
    graph = random_graph(seed, delays=delays)
    network = spikeport.Network.from_networkx(graph)
    x = offset + np.random.default_rng(seed).choice([0.0, 0.25, 0.5, 1.1, 3.0], (3, 4))
    deployment = spikeport.map(network, "ideal", x)
    recording = spikeport.simulate(deployment, x)
    found = deployment.coding.model_times(recording.chip_times, deployment.coding.outputs)
    sinks = [node for node in graph if graph.in_degree(node) and not graph.out_degree(node)]
    for row, shift, times in zip(x, recording.shift, found, strict=True):
        expected = bisected_times(graph, row)
        errors = np.array([expected[node] for node in sinks]) - shift - times
        assert np.abs(errors).max() < 1e-9 * deployment.window


@pytest.mark.parametrize("delay", [0.0, 0.125], ids=["together", "one-by-one"])
@pytest.mark.parametrize("taus", [(0.2, 0.1), (0.1, 0.1), (0.06, 0.3)])
@pytest.mark.parametrize("excess", [sign * 10.0**-k for k in (2, 4, 6, 8) for sign in (1, -1)])
def test_grazing_crossings(excess, taus, delay):
    """The peak lies `excess` above threshold, between two events far from it."""
    with mpmath.workdps(50):

        def shape(t):
            return leaky_response(t, *taus) + leaky_response(t - mpmath.mpf(0.015625), *taus)

        peak = mpmath.findroot(lambda t: mpmath.diff(shape, t), (0.05, 0.3), solver="anderson")
        weight = float((1 + mpmath.mpf(excess)) / shape(peak))
        network = from_matrices([[weight, weight, 1e-6]], delays=[np.full((1, 3), delay)])
        x = np.array([[0, 0.015625, 0.75]])
        found = spikeport.simulate(with_taus(network, x, *taus, window=1.0), x).times[0, 0]
        if excess < 0:
            assert found == np.inf
            return
        root = mpmath.findroot(lambda t: weight * shape(t) - 1, (0.016, peak), solver="bisect")
    assert found == pytest.approx(float(root) + delay, abs=1e-9)


@pytest.mark.parametrize("width", [1, 4, 5, 23])
@pytest.mark.parametrize("taus", [(100, 50), (3, 7), (0.2, 0.1), (0.051, 0.06)])
def test_first_crossings_equal_a_scan_of_the_closed_form(taus, width):
    """Neurons fire early, late or never; with a fast leak they also fall back and try again."""
    random, (mem, syn) = np.random.default_rng(width), taus
    gains = np.geomspace(0.5, 30, 12)[:, None] / min(mem, 1)
    weights = gains * random.lognormal(size=(12, width)) / width
    x = np.round(random.random((4, width)) * 1.2, 2)
    x[:, 0] = 0

    def excess(t, j, row):
        age = np.maximum(np.asarray(t)[..., None] - row, 0)
        return (np.exp(-age / mem) - np.exp(-age / syn)) @ weights[j] / (1 / syn - 1 / mem) - 1

    deployment = with_taus(from_matrices(weights), x, *taus, window=1.0)
    found, expected = spikeport.simulate(deployment, x).times, np.full((4, 12), np.inf)
    for (sample, j), _ in np.ndenumerate(expected):
        row = x[sample]
        grid = np.union1d(np.linspace(0, 1, 2001), row[:, None] + np.linspace(0, 5 * mem, 200))
        grid = grid[grid <= 1]
        for k in np.flatnonzero(excess(grid, j, row) >= 0)[:1]:
            expected[sample, j] = brentq(excess, grid[k - 1], grid[k], (j, row), xtol=1e-14)
    assert 0 < np.isfinite(expected).sum() < expected.size
    assert found == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("tau", [1e12, 1e30, 1e300, np.inf])
def test_huge_time_constants_give_the_ramp(tau):
    network, x = layered([6, 5, 3]), inputs(20)
    for tau_syn in (tau, np.inf):
        recording = spikeport.simulate(with_taus(network, x, tau, tau_syn), x)
        assert recording.outputs == pytest.approx(network(x), abs=1e-10)


def test_nearly_equal_time_constants_do_not_cancel():
    network, x = layered([6, 5, 3]), inputs(20)
    times = [spikeport.simulate(with_taus(network, x, 5, t), x).times for t in (5, 5 + 1e-12)]
    assert times[0] == pytest.approx(times[1], abs=1e-11)


def test_a_neuron_that_misses_the_window_is_silent_and_read_at_its_end():
    deployment = spikeport.map(from_matrices([[2.0], [0.5]]), "ideal", [[0.0]], window=1.0)
    recording = spikeport.simulate(deployment, [[7.0]])
    assert recording.times[0] == pytest.approx([7.5, np.inf])
    assert recording.outputs[0] == pytest.approx([7.5, 8.0])


def test_traces_reach_threshold_at_the_spike():
    network, x = layered([6, 5, 3], delay=0.2), inputs(20)
    deployment = with_taus(network, x, 5, 3, window=8.0)
    batch = Batch(deployment.encode(x[:1])[1], Circuits(deployment.program))
    at, potentials = EventEngine(deployment.program).traces(batch, deployment.coding.outputs)
    spikes = spikeport.simulate(deployment, x[:1]).chip_times[0]
    for neuron, trace in zip(deployment.coding.outputs, potentials.T, strict=True):
        assert trace[at == spikes[neuron]] == pytest.approx([1.0])
        assert trace.max() == pytest.approx(1.0)


def test_instances_have_the_profiles_spread_and_keep_it_between_trials():
    profile = changed("ideal", noise__threshold_spread=0.08, noise__trial_threshold_spread=0.04)
    # A lone ramp's time is proportional to its threshold.
    network, x = from_matrices(np.ones((400, 1))), np.zeros((300, 1))
    deployment = spikeport.map(network, profile, x, plain=True, window=3.0)
    times = spikeport.simulate(deployment, x, chip=3).times
    assert times.mean(axis=0).std() == pytest.approx(0.08, rel=0.1)
    assert times.std(axis=0).mean() == pytest.approx(0.04, rel=0.05)
    later = Runner(deployment).run(x[200:], Chip(0, 3), first_trial=200)
    assert np.array_equal(later.times, times[200:])
    other = spikeport.simulate(deployment, x, chip=4).times
    assert abs(np.corrcoef(other.mean(axis=0), times.mean(axis=0))[0, 1]) < 0.2


def test_a_known_threshold_bias_is_made_up_for():
    network, x = layered([6, 5, 3]), inputs(20)
    biased = spikeport.map(network, changed("ideal", noise__threshold_bias=0.13), x, plain=True)
    assert spikeport.simulate(biased, x).outputs == pytest.approx(network(x))
    unbiased = biased.changed(profile=spikeport.profiles("ideal"))
    assert (spikeport.simulate(unbiased, x).times < spikeport.simulate(biased, x).times).all()


def test_a_level_that_is_cut_into_panels_gives_the_same_times(monkeypatch):
    random = np.random.default_rng(0)
    network, x = from_matrices(random.lognormal(size=(11, 6))), random.random((20, 6))
    deployment = with_taus(network, x, 5, 3)
    whole = network.spike_times(x), spikeport.simulate(deployment, x).chip_times
    monkeypatch.setattr("snn_base.projections._CACHE_BYTES", 0)
    monkeypatch.setattr("snn_base.projections._PANEL_NEURONS", 4)
    assert np.allclose(network.spike_times(x), whole[0], rtol=1e-14)
    assert np.allclose(spikeport.simulate(deployment, x).chip_times, whole[1], rtol=1e-14, atol=0)
