"""The model's short cuts: whole rows of weights, and levels that nobody reads."""

import numpy as np
import pytest

from snn_base.convolution import Bundle, Convolution
from snn_base.projections import Sparse
from snn_base.values import NetworkError
from snn_models.spike_trains.level import LeakyLevel
from tests.spike_trains.test_max_pools import SPIKES, chain, largest, level, lif, pool

RNG = np.random.default_rng(1)


def test_a_kernel_beside_a_skip_is_never_listed(monkeypatch):
    patches, kernel = np.arange(6).reshape(2, 1, 3), RNG.normal(0.3, 0.4, (1, 3, 8))
    skip = RNG.normal(0, 0.4, (16, 6)) * (RNG.random((16, 6)) < 0.2)
    synapses = Bundle((Convolution(patches, kernel), Sparse.from_matrix(skip)))
    monkeypatch.delattr(Convolution, "listed")
    network = chain(LeakyLevel(name="a", synapses=synapses, potential_decay=0.5, threshold=1.0))
    sums = np.concatenate([SPIKES[..., :3] @ kernel[0], SPIKES[..., 3:] @ kernel[0]], axis=-1)
    assert np.array_equal(network(SPIKES), lif(sums + SPIKES @ skip.T).sum(axis=1))


def test_a_pool_forgets_the_inputs_of_the_step_before():
    network = chain(pool(0), n_inputs=8)
    x = RNG.normal(size=(3, 9, 8)) * (RNG.random((3, 9, 8)) < 0.4)
    assert np.array_equal(network.run(network.checked_inputs(x))[0].dense(), largest(x))


def test_a_level_that_is_not_read_may_not_grow_without_bound():
    looped = level("loop", np.full((1, 7), 1e30), 0)
    with pytest.raises(NetworkError, match="without bound"):
        chain(looped, level("out", np.ones((2, 1)), 6, threshold=1.0))(SPIKES)
