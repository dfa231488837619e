import numpy as np
import onnx
import pytest

import spikeport
from tests.relu_networks import graph_of
from tests.support import changed, from_matrices, inputs, layered


def placed(network, profile, **options):
    x = inputs(30, features=network.n_features)
    deployment = spikeport.map(network, profile, x, plain=True, **options)
    return spikeport.inspect(deployment).deployment.placement


def uniform(*sizes, delays=None):
    weights = [np.ones(shape) for shape in zip(sizes[1:], sizes, strict=False)]
    return from_matrices(*weights, delays=delays)


@pytest.mark.parametrize(
    ("profile", "sizes", "limit", "words"),
    [
        ("xylo-audio2", lambda n: [n, 4, 2], 16, "Level 0.*17 input channels.*allows 16.*--inputs"),
        ("xylo-audio2", lambda n: [4, 4, n], 8, "Level 2 needs 9 output neurons.*allows 8"),
        ("xylo-audio2", lambda n: [4, 2, n, 2], 63, "Level 1 needs 65 targets.*allows 64"),
        ("xylo-audio2", lambda n: [1, n, 8], 1000, "Level 1 needs 1001 hidden.*allows 1000"),
        ("dynap-se2", lambda n: [n, 3], 64, "Level 1 needs 65 inputs per neuron.*allows 64"),
        ("dynap-se2", lambda n: [2, n], 1024, "Level 1 needs 1025 neurons.*allows 1024"),
        ("loihi1", lambda n: [n, 1], 4095, "4097 input axons.*allows 4096"),
    ],
)
def test_a_network_fits_at_a_limit_and_not_one_past_it(profile, sizes, limit, words):
    def network(n):
        own = sizes(n)
        weights = [np.ones(shape) for shape in zip(own[1:], own, strict=False)]
        ends = (np.ones((own[0], 1)), None), (np.ones((1, own[-1])), None)
        return spikeport.Network.from_layers(ends[0], weights, ends[1])

    assert placed(network(limit), profile, window=1.0).cores >= 1
    with pytest.raises(spikeport.DoesNotFitError, match=words):
        placed(network(limit + 1), profile, window=1.0)


@pytest.mark.parametrize(
    ("profile", "fan_in", "neurons"),
    [
        ("loihi1", 1, 1024),  # neurons
        ("loihi1", 784, 142),  # memory: 20 words for each source hold blocks of 64, 64 and 14
        ("brainscales2", 256, 512),
        ("brainscales2", 257, 256),  # two circuits a neuron
        ("brainscales2", 784, 128),
        ("spinnaker1", 3, 256),
        ("spinnaker2", 100, 148),  # 68 KiB / (101 × 32 + 512 bits)
    ],
)
def test_one_neuron_more_takes_another_core(profile, fan_in, neurons):
    counts = [placed(uniform(fan_in, n), profile, steps=40).cores for n in (neurons, neurons + 1)]
    assert counts == [1, 2]


@pytest.mark.parametrize(("delay_steps", "cores"), [(6, 1), (7, 2), (14, 2), (15, 4), (62, 8)])
def test_long_delays_take_neurons_from_a_loihi_core(delay_steps, cores):
    network = from_matrices(
        np.ones((1024, 2)), delays=[np.tile([[0, 1], [1, 0]], (512, 1)) * delay_steps]
    )
    assert placed(network, "loihi1", window=100.0, steps=100).cores == cores


def test_a_delay_one_past_the_longest_needs_a_relay():
    def relays(steps):
        network = from_matrices(np.ones((2, 2)), delays=[np.eye(2) * steps])
        deployment = spikeport.map(network, "loihi1", np.eye(2), window=100.0, steps=100)
        return len(deployment.program.relays)

    assert (relays(62), relays(63)) == (0, 2)


def test_a_core_holds_only_so_many_thresholds():
    # Each level of this chain has a scale of its own.
    def chain(length):
        return from_matrices(*([[2.0**k]] for k in range(length)))

    assert placed(chain(4), "dynap-se2").cores == 4
    with pytest.raises(spikeport.DoesNotFitError, match=r"Level 1 needs 5 cores.*allows 4"):
        placed(chain(5), "dynap-se2")
    assert [placed(chain(n), "loihi1").cores for n in (8, 9)] == [1, 2]


def test_output_axons():
    def profile(axons):
        return changed("loihi1", cores__neurons=1, cores__output_axons=axons)

    assert placed(uniform(1, 1, 5), profile(5), steps=40).cores == 6
    with pytest.raises(spikeport.DoesNotFitError, match=r"Level 1 needs 5 output axons.*allows 4"):
        placed(uniform(1, 1, 5), profile(4), steps=40)


def test_one_neurons_synapses_must_fit_a_core():
    assert placed(uniform(10, 1), changed("loihi1", cores__memory_bits=640), steps=40).cores == 1
    with pytest.raises(spikeport.DoesNotFitError, match="640 bits of memory"):
        placed(uniform(10, 1), changed("loihi1", cores__memory_bits=639), steps=40)


def test_limits_are_checked_before_any_slow_pass(run, monkeypatch):
    monkeypatch.setattr("mapper.affine.mapping.chip_levels", None)
    spikeport.save(layered([17, 4, 2]), "wide.npz")
    outcome = run("validate", "wide.npz", "never-read.npz", "--profile", "xylo-audio2")
    outcome.refused("Level 0", "17", "16", "--inputs", status=3)


@pytest.mark.parametrize(
    ("profile", "sizes", "words"),
    [
        ("xylo-audio2", (17, 4), "17 input channels"),
        ("xylo-audio2", (1, 1), "input channels.*reference spikes"),
        ("xylo-audio2", (4, 9), "9 output neurons"),
        ("dynap-se2", (65, 4), "a clocked chip"),
    ],
)
def test_a_relu_network_is_offered_a_way_out_that_works(tmp_path, profile, sizes, words):
    model = graph_of([("MatMul", "x w", {}), ("Relu", "", {})], sizes[:1], w=np.ones(sizes))
    onnx.save(model, tmp_path / "net.onnx")
    network = spikeport.load(tmp_path / "net.onnx")
    with pytest.raises(spikeport.DoesNotFitError, match=f"{words}.*spinnaker2") as refusal:
        placed(network, profile)
    assert "Train" not in str(refusal.value)
    assert placed(network, "spinnaker2").cores == 1
