"""Max-pools: exact in the model, and made of spiking neurons on a chip."""

from dataclasses import replace

import numpy as np
import pytest

import spikeport
from mapper import DoesNotFitError, Runner
from snn_base.projections import Sparse
from snn_base.values import NetworkError
from snn_models.ends import decoder_of
from snn_models.spike_trains.level import LeakyLevel
from snn_models.spike_trains.network import SpikeTrainNetwork
from snn_models.spike_trains.pools import max_pool_level
from snn_models.spike_trains.written import Written, WrittenLayer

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


def test_a_pool_and_the_sums_before_it_are_not_counted_as_neurons():
    found = spikeport.inspect(before_a_neuron())
    report = spikeport.validate(before_a_neuron(), SPIKES, profile="ideal", cross_check=0)
    assert found.neurons == 7
    assert [one.neurons for one in found.levels] == [0, 0, 4, 3]
    assert [one.neurons for one in report.levels] == [0, 4, 3]  # the pool is joined to `lif`


def test_a_pool_refuses_empty_windows_and_later_levels():
    with pytest.raises(NetworkError, match="at least one neuron"):
        max_pool_level("pool", [[0, 1], [-1, -1]])
    with pytest.raises(NetworkError, match="earlier levels"):
        chain(pool(0))


def lif(currents):
    """The spikes of `level`'s neurons with a threshold of 1."""
    v, spikes = 0, np.zeros(currents.shape)
    for step in range(currents.shape[1]):
        v = 0.5 * v + currents[:, step]
        spikes[:, step] = v > 1
        v = v * (v <= 1)
    return spikes


def deployed(network, x=SPIKES, profile="ideal"):
    """The deployment, the spikes of its levels on the chip, and its outputs."""
    deployment = spikeport.map(network, profile, x)
    run = Runner(deployment).run(network.checked_inputs(x))
    return deployment, [each.dense() for each in deployment.coding.aligned(run)], run.outputs


@pytest.mark.parametrize("profile", ["ideal", "loihi2"])
def test_a_chip_pools_single_spikes_exactly(profile):
    after = level("lif", W1, 0, threshold=1.0), pool(6), level("out", W2, 14, threshold=1.0)
    deployment, (spikes, pooled, _), _ = deployed(chain(*after), profile=profile)
    assert 0.1 < pooled.mean() < 0.9
    assert np.array_equal(pooled, largest(spikes))
    assert not any("max-pool" in warning for warning in deployment.source.warnings)


def test_a_pool_of_counts_becomes_their_mean_rounded_up():
    counts = RNG.integers(0, 4, (24, 20, 8))
    network = chain(pool(0), level("out", W2, 8, threshold=1.0), n_inputs=8)
    deployment, (pooled, _), _ = deployed(network, counts)
    means = [counts[..., np.unique(taps[taps >= 0])].mean(axis=-1) for taps in WINDOWS]
    assert np.array_equal(pooled, np.ceil(np.stack(means, axis=-1)))
    assert any("mean, rounded up" in warning for warning in deployment.source.warnings)


@pytest.mark.parametrize("gain", [1.5, -1.5])
def test_a_pool_before_a_neuron_becomes_copies_and_an_or(gain, tmp_path):
    """A batch norm may lie between them, and a negative factor asks for all copies' spikes."""
    conv, pooled, _, out = before_a_neuron().nodes
    neuron = level("lif", gain * np.eye(4), 14, threshold=1.0, input_bias=0.3)
    deployment, (copies, spikes, _), _ = deployed(chain(conv, pooled, neuron, out))
    values = SPIKES @ W1.T - 0.1
    assert np.array_equal(copies, lif(gain * values + 0.3))
    assert np.array_equal(spikes, largest(copies) if gain > 0 else -largest(-copies))
    exact = lif(lif(gain * largest(values) + 0.3) @ W2.T).sum(axis=1)
    assert np.array_equal(deployment.source.network(SPIKES), exact)
    spikeport.save(deployment, tmp_path / "chip.spikeport")
    assert spikeport.load(tmp_path / "chip.spikeport") == deployment


def test_the_report_says_what_the_approximation_alone_costs():
    network, values = before_a_neuron(), SPIKES @ W1.T - 0.1
    both = lif(largest(values)), largest(lif(values))
    exact, approximate = (lif(each @ W2.T).sum(axis=1) for each in both)
    labels = exact.argmax(axis=1)
    report = spikeport.validate(
        network, (SPIKES, labels), profile="loihi2", calibration=SPIKES, cross_check=0, explain=True
    )
    kept = np.mean(approximate.argmax(axis=1) == labels)
    assert kept < 1 and report.agreement_max_pools == pytest.approx(kept)
    effect = report.budget.effects[0]
    assert effect.name == "max-pools"
    assert effect.output_error_rms == pytest.approx(np.sqrt(np.mean((approximate - exact) ** 2)))
    assert [each.deviation.rms is None for each in report.levels] == [True, False, False]


def test_the_host_runs_the_pool_of_a_constant_input_exactly():
    network, x = replace(before_a_neuron(), constant_steps=20), 2 * RNG.random((24, 6))
    deployment, _, outputs = deployed(network, x)
    currents = np.repeat(largest(x @ W1.T - 0.1)[:, None], 20, axis=1)
    assert outputs.any() and np.array_equal(outputs, lif(lif(currents) @ W2.T).sum(axis=1))
    assert deployment.program.n_inputs == 4


def test_operations_are_still_counted_at_the_neurons_behind_a_pool():
    reads = (Sparse.from_matrix(np.eye(4), first_source=18),)
    layer = WrittenLayer(reads=reads, delays=(0,), constant=[0] * 4, fan_out=[3] * 4, products=12)
    written = Written(layers=(layer,), footprint_bytes=48, weights=12, zero_weights=0)
    network, data = replace(before_a_neuron(), written=written), (SPIKES, np.arange(24) % 3)
    report = spikeport.validate(network, data, calibration=SPIKES, cross_check=0)
    spikes = lif(largest(SPIKES @ W1.T - 0.1)).sum() / len(SPIKES)
    assert report.neurobench.effective_acs == pytest.approx(3 * spikes)


def test_pools_that_no_chip_can_stand_in_for_are_refused():
    conv, pooled, *_ = before_a_neuron().nodes
    with pytest.raises(DoesNotFitError, match="'pool' compares real values"):
        deployed(chain(conv, pooled, level("out", W2, 14, threshold=1.0)))
    with pytest.raises(DoesNotFitError, match="takes a maximum in each step"):
        deployed(before_a_neuron(), profile="speck")


def test_an_exported_host_pools_as_the_model_does(tmp_path):
    network, x = replace(before_a_neuron(), constant_steps=20), 2 * RNG.random((24, 6))
    deployment = spikeport.map(network, "ideal", x)
    result = spikeport.export(deployment, to="brian2", output=tmp_path / "out", verify=x[:3])
    assert network(x[:3]).any() and result.verification.passed
