"""Max-pools: exact in the model, and made of spiking neurons on a chip."""

import numpy as np
import pytest

import spikeport
from snn_base.projections import Sparse
from snn_base.values import NetworkError
from snn_models.ends import decoder_of
from snn_models.spike_trains.level import LeakyLevel
from snn_models.spike_trains.network import SpikeTrainNetwork
from snn_models.spike_trains.pools import max_pool_level

WINDOWS = np.array([[0, 1, 2], [2, 3, 3], [-1, 5, 4], [6, -1, 7]])  # they overlap, and are padded
RNG = np.random.default_rng(0)
W1, W2 = RNG.normal(0.05, 0.4, (8, 6)), RNG.normal(0.3, 0.4, (3, 4))
SPIKES = (RNG.random((24, 20, 6)) < 0.4).astype(float)


def chain(*nodes, n_inputs=6):
    end, size = n_inputs + sum(node.synapses.size for node in nodes), nodes[-1].synapses.size
    return SpikeTrainNetwork(
        input_shape=(n_inputs,),
        nodes=nodes,
        outputs=np.arange(end - size, end),
        decoder=decoder_of(np.eye(size), np.zeros(size)),
        readout="count",
        dt_s=1e-3,
        bin_s=1e-3,
    )


def level(name, weights, first, **values):
    synapses = Sparse.from_matrix(weights, first_source=first)
    return LeakyLevel(name=name, synapses=synapses, **{"potential_decay": 0.5} | values)


def pool(first, windows=WINDOWS):
    return max_pool_level("pool", np.where(windows < 0, -1, windows + first))


def before_a_neuron():
    return chain(
        level("conv", W1, 0, potential_decay=1, input_bias=-0.1),
        pool(6),
        level("lif", np.eye(4), 14, threshold=1.0),
        level("out", W2, 18, threshold=1.0),
    )


def largest(values):
    return np.where(WINDOWS >= 0, values[..., WINDOWS], -np.inf).max(axis=-1)


def test_a_pool_gives_the_largest_value_even_if_all_are_negative(tmp_path):
    spikeport.save(before_a_neuron(), tmp_path / "net.spikeport")
    network = spikeport.load(tmp_path / "net.spikeport")
    wanted = largest(SPIKES @ W1.T - 0.1)
    assert wanted.min() < 0
    x = network.checked_inputs(SPIKES)
    whole = network.run(x)
    for found in whole, network.run(x, given=whole[:1]):
        np.testing.assert_allclose(found[1].dense(), wanted, atol=1e-12)


def test_a_pool_refuses_empty_windows_and_later_levels():
    with pytest.raises(NetworkError, match="at least one neuron"):
        max_pool_level("pool", [[0, 1], [-1, -1]])
    with pytest.raises(NetworkError, match="earlier levels"):
        chain(pool(0))
