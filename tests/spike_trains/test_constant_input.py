"""An input that is the same in every step is given once, weighted once and billed once."""

from dataclasses import replace

import nir
import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset

import spikeport
from snn_base.projections import Sparse
from snn_base.sequences import Constant
from snn_models.ends import Affine
from snn_models.spike_trains.level import LeakyLevel
from snn_models.spike_trains.network import SpikeTrainNetwork
from snn_models.spike_trains.pools import max_pool_level
from spikeport.data.loading import example_samples
from tests.spike_train_networks import DT, chain, linear, network_of, neurons, random_network

STEPS = 12
X = np.random.default_rng(0).integers(0, 256, (20, 8)).astype(np.uint8)
Y = np.arange(20) % 4
REAL, REPEATED = X / 255, np.repeat(X[:, None] / 255, STEPS, axis=1)


def delayed(**flags):
    rng = np.random.default_rng(1)
    nodes = {"fc1": linear(rng, 6, 8), "late": nir.Delay(np.arange(6) % 3 * DT)}
    nodes |= {"lif1": neurons("LIF", 6, rng), "fc2": linear(rng, 4, 6, mean=1)}
    return network_of(chain((8,), nodes | {"lif2": neurons("LIF", 4, rng)}), **flags)


def pooled():
    """Sums, their max-pool, and two layers of neurons."""
    rng = np.random.default_rng(2)

    def level(name, size, first, heard, **rule):
        targets, sources = np.nonzero(weight := rng.normal(0.1, 0.3, (size, heard)))
        synapses = Sparse.from_edges(size, targets, first + sources, weight.ravel())
        return LeakyLevel(name=name, synapses=synapses, **rule)

    nodes = (
        level("sums", 10, 0, 8, potential_decay=1.0),
        max_pool_level("pool", 8 + np.arange(10).reshape(5, 2)),
        level("a", 6, 18, 5, threshold=1),
        level("b", 4, 23, 6, threshold=0.3),
    )
    ends = {"outputs": np.arange(29, 33), "decoder": Affine(np.eye(4), np.zeros(4))}
    return SpikeTrainNetwork(
        input_shape=(8,), nodes=nodes, readout="count", dt_s=DT, bin_s=DT, **ends
    )


@pytest.mark.parametrize(
    "make", [random_network, delayed, lambda: delayed(carry_over=True), pooled]
)
def test_it_equals_the_input_repeated_by_hand(make, monkeypatch):
    wanted = make()(REPEATED)
    monkeypatch.setattr(Constant, "matrix", None)  # nothing may repeat it
    assert wanted.std(axis=0).any()
    assert spikeport.load(make(), steps=STEPS)(REAL).tolist() == wanted.tolist()


def test_each_kind_of_data_gives_the_same_answers(tmp_path):
    network, pair = random_network(), (torch.tensor(REAL), torch.tensor(Y))
    names = ",".join([*(f"f{k}" for k in range(8)), "label"])
    np.savetxt(tmp_path / "x.csv", np.c_[REAL, Y], delimiter=",", header=names, comments="")
    header = b"\0\0\x08\x03" + np.array([20, 2, 4], ">u4").tobytes()
    (tmp_path / "t10k-images-idx3-ubyte").write_bytes(header + X.tobytes())
    items, wanted = TensorDataset(*pair), network(REPEATED).tolist()
    loader = DataLoader(items, 7, shuffle=True)
    for data in (pair, items, list(items), loader, tmp_path / "x.csv", tmp_path):
        assert spikeport.predict(network, data, steps=STEPS).outputs.tolist() == wanted


def test_the_host_is_billed_once_and_a_saved_deployment_remembers(tmp_path):
    network, how = random_network(recurrent=False), {"profile": "loihi1", "cross_check": 0}
    by_hand = spikeport.validate(network, (REPEATED, Y), **how)
    report = spikeport.validate(network, (torch.tensor(REAL), torch.tensor(Y)), steps=STEPS, **how)
    assert by_hand.counts.host_macs - report.counts.host_macs == (STEPS - 1) * 8 * 16
    assert report.output_error == by_hand.output_error
    assert report.counts.spikes == by_hand.counts.spikes > 0
    assert "4 of its 20 neurons on the chip" in " ".join(str(report).split())
    file = tmp_path / "net.safetensors"
    spikeport.map(network, "ideal", REAL, steps=STEPS, output=file)
    assert spikeport.predict(file, REAL).outputs.tolist() == network(REPEATED).tolist()
    with pytest.raises(spikeport.InputError, match="already mapped"):
        spikeport.predict(file, REAL, steps=3)


def test_one_step_is_enough():
    assert spikeport.map(random_network(recurrent=False), "ideal", REAL, steps=1).window == 1
    assert spikeport.validate(pooled(), REAL, steps=1, cross_check=0).window == 1


def test_stateless_layers_are_constant_too():
    network = replace(pooled(), constant_steps=STEPS)
    assert (network.constant_levels, network.neurons_by_level) == (2, [0, 0, 6, 4])


@pytest.mark.parametrize(
    ("x", "steps", "words"),
    [
        (REAL, None, "give --steps N"),
        (REAL.reshape(20, 1, 2, 4), None, "give --steps N"),
        (REPEATED, STEPS, "without --steps"),
        (REAL, 0, "--steps is 0"),
    ],
)
def test_shapes_that_leave_the_steps_open_are_refused(x, steps, words):
    with pytest.raises(spikeport.InputError, match=words):
        spikeport.predict(random_network(), x, steps=steps)


def test_a_module_gets_its_example_in_the_shape_of_the_data():
    images = torch.rand(20, 1, 2, 4)
    items = TensorDataset(images, torch.tensor(Y))
    for data in ((images, Y), items, DataLoader(items, 3)):
        assert np.array_equal(example_samples(data, None, False, False), images[:8])
    ragged = [(np.ones((5 + k, 8)), k) for k in range(3)]
    assert example_samples(ragged, None, False, False).shape == (3, 5, 8)
    with pytest.raises(spikeport.InputError, match="example=frames"):
        example_samples([np.zeros(3, [("t", int), ("x", int)])], None, False, False)
