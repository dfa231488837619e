"""Each level has its own rule: set per node for a NIR graph, or directly with no graph."""

import nir
import numpy as np
import pytest

import spikeport
from mapper.effects import RESET
from snn_base.projections import Sparse
from snn_models.ends import Affine
from snn_models.spike_trains.level import LeakyLevel
from snn_models.spike_trains.network import SpikeTrainNetwork
from tests.spike_train_networks import chain, network_of, random_spikes

X = random_spikes(samples=12, steps=20, rate=0.4)
# Quarters add up exactly, so that potentials often rest on the threshold.
W1, W2 = (
    np.random.default_rng(k).integers(-4, 8, (n, m)) / 4 for k, n, m in [(0, 6, 8), (1, 3, 6)]
)


def layer(x, weight, most=1, floor=-np.inf, reset="subtract", at_threshold=False):
    """The spikes and potentials of IF neurons with a threshold of 1, a spike at a time."""
    v, spikes, potentials = np.zeros((len(x), len(weight))), [], []
    for sent in x.swapaxes(0, 1):
        v, fired = v + sent @ weight.T, 0
        for _ in range(most):
            now = v >= 1 if at_threshold else v > 1
            fired += now
            v = {"subtract": v - now, "zero": v * ~now, "none": v}[reset]
        spikes.append(fired)
        potentials.append(v := np.maximum(v, floor))
    return np.stack(spikes, 1), np.stack(potentials, 1)


def from_nir(convention):
    one, two = (nir.IF(np.ones(size), np.ones(size)) for size in (6, 3))
    nodes = {"fc1": nir.Linear(W1), "a.b": one, "fc2": nir.Linear(W2), "out": two}
    return network_of(chain((8,), nodes), convention=convention)


def from_levels():
    def synapses(weight, first):
        targets, sources = np.nonzero(weight)
        return Sparse.from_edges(len(weight), targets, first + sources, weight[targets, sources])

    nodes = (
        LeakyLevel(name="a", synapses=synapses(W1, 0), threshold=1, reset="subtract", fires=">="),
        LeakyLevel(name="b", synapses=synapses(W2, 8), threshold=1),
    )
    ends = {"outputs": np.arange(14, 17), "decoder": Affine(np.eye(3), np.zeros(3))}
    return SpikeTrainNetwork(
        input_shape=(8,), nodes=nodes, readout="count", dt_s=1e-3, bin_s=1e-3, **ends
    )


STATED = {
    "out.reset=none,out.output=potential": layer(layer(X, W1)[0], W2, reset="none")[1].mean(1),
    "floor=-0.25": layer(layer(X, W1, floor=-0.25)[0], W2, floor=-0.25)[0].sum(1),
    "spikes_per_step=3,out.spikes_per_step=1": layer(layer(X, W1, most=3)[0], W2)[0].sum(1),
    "a.b.fires=>=,a.b.reset=zero": (
        layer(layer(X, W1, reset="zero", at_threshold=True)[0], W2)[0].sum(1)
    ),
}


@pytest.mark.parametrize("convention", STATED)
def test_a_convention_per_node_holds_in_the_model_its_file_and_on_ideal(convention, tmp_path):
    wanted = STATED[convention]
    assert not np.allclose(from_nir("")(X), wanted)
    spikeport.save(from_nir(convention), tmp_path / "model.safetensors")
    network = spikeport.load(tmp_path / "model.safetensors")
    assert network(X) == pytest.approx(wanted)
    on_ideal = spikeport.simulate(spikeport.map(network, "ideal", X), X)
    assert on_ideal.outputs == pytest.approx(wanted)


def test_xylo_finds_no_fault_with_a_network_that_has_its_two_caps():
    def warned(convention):
        flags = {"profile": "xylo-audio2", "cross_check": 0, "plain": True}
        report = spikeport.validate(from_nir(convention), X, **flags)
        return [each for each in report.warnings if "xylo-audio2 fires" in each]

    assert warned("spikes_per_step=31")
    assert not warned("spikes_per_step=31,out.spikes_per_step=1")


@pytest.mark.parametrize(
    ("convention", "words"),
    [
        ("fc1.reset=zero", "neuron nodes are 'a.b', 'out'"),
        ("a.b.output=potential", "for a last node only"),
        ("out.floor=2", "a number up to 0"),
        ("out.fires=>,out.fires=>=", "at most once"),
    ],
)
def test_a_wrong_convention_per_node_is_refused(convention, words):
    with pytest.raises(spikeport.InputError, match=words):
        from_nir(convention)


def test_levels_without_a_graph_are_mapped_validated_and_saved(tmp_path):
    network = from_levels()
    wanted = layer(layer(X, W1, at_threshold=True)[0], W2, reset="zero")[0].sum(1)
    assert np.array_equal(network(X), wanted)
    spikeport.save(network, tmp_path / "model.safetensors")
    assert spikeport.load(tmp_path / "model.safetensors") == network
    spikeport.save(spikeport.map(network, "ideal", X), tmp_path / "ideal.safetensors")
    assert np.array_equal(spikeport.simulate(tmp_path / "ideal.safetensors", X).outputs, wanted)
    report = spikeport.validate(network, X, profile="loihi2", cross_check=0, plain=True)
    assert "each level's own rule" in report.convention


def test_levels_without_a_graph_are_exported(tmp_path):
    network = from_levels()  # only one of its levels fires at the threshold
    export = spikeport.export(spikeport.map(network, "ideal", X), "brian2", tmp_path, verify=X[:2])
    assert export.verification.passed


def test_explain_does_not_blame_the_chip_for_the_reset_of_a_level_on_the_host():
    """The first level subtracts, which Loihi cannot, but it hears currents and so stays off it."""
    report = spikeport.validate(
        from_levels(), 0.9 * X, calibration=0.9 * X, profile="loihi1", explain=True, cross_check=0
    )
    (effect,) = (effect for effect in report.budget.effects if effect.name == RESET)
    assert not effect.share
