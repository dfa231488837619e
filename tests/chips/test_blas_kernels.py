"""BLAS kernels differ in the order of a sum, so no fit may depend on that order."""

from types import SimpleNamespace

import numpy as np

from mapper.affine.neuron_fit import fit_neuron
from mapper.affine.responses import in_time
from mapper.spike_trains.fit import Fit
from snn_base.convolution import Convolution


def test_a_kernels_sums_do_not_depend_on_the_order_of_its_taps():
    random = np.random.default_rng(0)
    values, weights = random.random((20, 301), np.float32), random.normal(size=(1, 300, 8))
    taps = np.arange(300)[None, None]
    forward = Convolution(taps, weights)(values)
    assert np.array_equal(forward, Convolution(taps[..., ::-1], weights[:, ::-1])(values))


def test_an_affine_fit_does_not_depend_on_the_order_of_the_samples():
    random = np.random.default_rng(0)
    times, spikes = random.random((500, 40)), random.uniform(0.5, 0.9, 500)
    synapses = (np.arange(40), np.zeros(40), weights := random.uniform(0.1, 0.3, 40))
    found = []
    for order in (np.arange(500), random.permutation(500)):
        sent = in_time(times[order], spikes[order])
        fit = fit_neuron(sent, *synapses, spikes[order], (0.1, 0.1))
        errors = fit.timing_errors(weights[:, None], np.zeros(1))
        found.append([*fit.real_weights(np.zeros(40), np.ones(40)), *errors])
    np.testing.assert_allclose(*found, rtol=1e-11)


def test_a_spike_train_fit_does_not_depend_on_the_order_of_the_samples():
    random, one = np.random.default_rng(0), np.ones(1)
    sent, spikes, goals = (
        (random.random((50, 30, 6)) < 0.3).astype(np.float32),
        np.zeros((50, 30), np.float32),
        random.random((50, 30), np.float32),
    )
    decays = {"current_decay": one / 2, "potential_decay": one / 4, "gain": one}
    level = SimpleNamespace(index=0, bias=0 * one, thresholds=one, reset="zero", **decays)
    level.bursts = level.pinned = False
    seen = SimpleNamespace(network=SimpleNamespace(level_slices=[None, slice(0, 1)]))
    fit, found = Fit(seen, SimpleNamespace(lags=[0]), 0.6), []
    for order in (np.arange(50), random.permutation(50)):
        inputs = (sent[order], np.arange(6), np.zeros(6, np.int64))
        given = (np.zeros(50, int), inputs, spikes, goals[order], np.full(7, 0.05))
        found.append(fit._solved(level, *given)[0])
    np.testing.assert_allclose(*found, rtol=1e-11)
