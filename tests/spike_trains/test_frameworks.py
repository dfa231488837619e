"""Files as each framework's exporter writes them, against that framework's update written out."""

import h5py
import nir
import numpy as np
import pytest
import torch
from torch.nn import functional

import spikeport
from tests.spike_train_networks import chain, network_of, random_spikes, written

STEP = 1e-3
X = random_spikes(samples=5, steps=25).astype(float)
RANDOM = np.random.default_rng(0)
W, W2 = RANDOM.normal(0.25, 0.4, (2, 8, 8))
ONES = np.ones(8)


def stepped(update, x, v=0.0):
    """`update(v, input)` gives the output and the next state."""
    found = []
    for now in x.swapaxes(0, 1):
        output, v = update(v, now)
        found.append(output + 0 * now)
    return np.stack(found, 1)


def loaded(nodes, framework, shape=(8,), dt=STEP, **flags):
    return spikeport.load(chain(shape, nodes), framework=framework, dt=dt, **flags)


def assert_counts(network, x, spikes):
    assert 0 < spikes.mean() < 0.9
    assert np.array_equal(network(x), spikes.sum(axis=1))


def spikingjelly(kept, rest):
    def update(v, x):
        v = rest + kept * (v - rest) + x
        return v >= 1, np.where(v >= 1, rest, v)

    return update


def test_spikingjelly_starts_at_its_reset_and_has_r_per_second():
    halves = np.rint(2 * W) / 2  # so that potentials meet the threshold exactly
    nodes = {"w": nir.Linear(halves), "n": nir.IF(ONES / 0.0625, ONES, -ONES)}
    wanted = stepped(spikingjelly(1, -1), X @ halves.T, -1)
    assert_counts(loaded(nodes, "spikingjelly", dt=None), X, wanted)
    nodes = {"w": nir.Linear(W), "n": nir.LIF(4 * STEP * ONES, 4 * ONES, -ONES, ONES, -ONES)}
    wanted = stepped(spikingjelly(0.75, -1), X @ W.T, -1)
    assert_counts(loaded(nodes, "spikingjelly"), X, wanted)


def test_an_r_per_second_is_right_or_refused():
    nodes = {"w": nir.Linear(W), "n": nir.IF(ONES / STEP, ONES)}
    assert_counts(loaded(nodes, "nir", reset="zero"), X, stepped(spikingjelly(1, 0), X @ W.T))
    for framework in ("nir", "spikingjelly"):
        with pytest.raises(spikeport.InputError, match=r"--dt 0\.001"):
            loaded(nodes, framework, dt=1e-4, reset="zero")
    assert loaded(nodes, "nir", reset="zero", convention="if_gain=r").nodes[0].potential_gain[0] > 9


def spyx_lif(beta, w_rec=0 * W):
    def update(v, x):
        spikes = 1.0 * (v + 0 * x > 1)
        return spikes, beta * v + x + spikes @ w_rec.T - spikes

    return update


def spyx_cuba(state, x):
    v, i = state
    i = 0.5 * i + x
    return v > 1, (0.8 * (v - (v > 1)) + i, i)


def spyx_psu(v, x):
    return 0.7 * v + x > 1, 0.7 * v + x


@pytest.mark.parametrize("exported", [STEP, 1.0])
def test_spyx_with_each_of_its_neurons(exported):
    def tau(beta):
        return ONES * exported / (1 - beta)

    nodes = {
        "layer_0": nir.Linear(W),
        "layer_1": nir.LIF(tau(0.9), 0.9 * ONES, 0 * ONES, ONES),
        "layer_2": nir.Linear(W2 / 2),
        "layer_3": nir.LI(tau(0.7), ONES, 0 * ONES),
        "layer_3_threshold": nir.Threshold(ONES),
        "layer_4": nir.Linear(W / 4),
        "layer_5": nir.CubaLIF(tau(0.5), tau(0.8), 0.8 * ONES, 0 * ONES, ONES),
    }
    middle = stepped(spyx_psu, stepped(spyx_lif(0.9), X @ W.T) @ W2.T / 2)
    assert_counts(loaded(nodes, "spyx"), X, stepped(spyx_cuba, middle @ W.T / 4, (0, 0)))
    shorter = loaded(dict(list(nodes.items())[:5]), "spyx")
    assert_counts(shorter, X, middle)
    assert spikeport.validate(shorter, X, calibration=X, cross_check=0).output_error.max == 0


def test_spyx_adds_its_input_beside_the_recurrent_weights():
    inner = {"input": nir.Input(np.array([8])), "output": nir.Output(np.array([8]))}
    inner |= {"w_rec": nir.Linear(-W2 / 4), "lif": nir.IF(ONES, ONES)}
    edges = [("input", "w_rec"), ("w_rec", "lif"), ("lif", "w_rec"), ("lif", "output")]
    layer = nir.NIRGraph(
        {f"layer_1.{name}": node for name, node in inner.items()},
        [(f"layer_1.{a}", f"layer_1.{b}") for a, b in edges],
        type_check=False,
    )
    network = loaded({"layer_0": nir.Linear(W), "layer_1": layer}, "spyx")
    assert_counts(network, X, stepped(spyx_lif(1, -W2 / 4), X @ W.T))


def test_spyx_flattens_with_the_channels_last_and_pads_pools_at_the_end():
    x, two = random_spikes(samples=3, shape=(2, 3, 3)).astype(float), np.array([2, 2])
    nodes = {"layer_0": nir.SumPool2d(two, two, two // 2)}
    nodes |= {"layer_1": nir.Flatten(np.array([2, 2, 2]), 0), "layer_2": nir.Linear(W / 2)}
    pooled = functional.avg_pool2d(torch.tensor(x).flatten(0, 1), 2, 2, 0, True, True, 1)
    flat = pooled.permute(0, 2, 3, 1).reshape(3, -1, 8).numpy()
    network = loaded(nodes | {"layer_3": nir.IF(ONES, ONES)}, "spyx", (2, 3, 3))
    assert_counts(network, x, stepped(spyx_lif(1), flat @ W.T / 2))


def test_a_threshold_after_weights_has_no_memory_and_fires_once():
    nodes = {"w": nir.Linear(4 * W), "n": nir.Threshold(ONES)}
    assert_counts(loaded(nodes, "nir", convention="spikes_per_step=any"), X, 4 * X @ W.T > 1)


def test_sinabs_writes_steps_however_short_and_its_exp_leak_is_unscaled():
    taus = np.linspace(0.5, 3, 8)
    kept = np.exp(-1 / taus)

    def lif(v, x):
        v = kept * v + (1 - kept) * x
        return (spikes := np.floor(v).clip(0)), v - spikes

    nodes = {"w": nir.Linear(3 * W), "n": nir.LIF(taus, ONES, 0 * ONES, ONES)}
    network = loaded(nodes | {"leak": nir.LI(taus, ONES, 0 * ONES)}, "sinabs")
    wanted = stepped(lambda v, x: (kept * v + x,) * 2, stepped(lif, 3 * X @ W.T))
    assert wanted.any()
    assert network(X) == pytest.approx(wanted.mean(axis=1))
    with pytest.raises(spikeport.InputError, match="tau_unit=steps"):
        loaded({"n": nir.LIF(0.02 * ONES, ONES, 0 * ONES, ONES)}, "sinabs")


def test_rockpools_exp_syn_decays_after_its_input_and_tells_its_step():
    kept = np.exp(-1 / 3)
    nodes = {"w": nir.Linear(W), "n": nir.LI(3 * STEP * ONES, 3 * kept * ONES, 0 * ONES)}
    wanted = stepped(lambda v, x: (kept * (v + x),) * 2, X @ W.T)
    assert loaded(nodes, "rockpool")(X) == pytest.approx(wanted.mean(axis=1))
    with pytest.raises(spikeport.InputError, match=r"--dt 0\.001,"):
        loaded(nodes, "rockpool", dt=1.1e-3)


@pytest.mark.parametrize(
    ("framework", "lost"),
    [("sinabs", "tau_syn"), ("rockpool", "w_rec"), ("norse", "v_reset"), ("spyx", "LI readout")],
)
def test_what_an_exporter_drops_is_said_whatever_the_choices(framework, lost):
    network = loaded({"n": nir.IF(ONES, ONES)}, framework, convention="floor=none")
    assert any(lost in note for note in network.warnings)


def test_inputs_and_outputs_are_in_the_order_of_their_numbers():
    nodes, edges, one = {}, [], np.ones(1)
    for k in range(12):
        nodes |= {f"in{k}": nir.Input(np.array([1])), f"out{k}": nir.Output(np.array([1]))}
        nodes |= {f"sum{k}": nir.I(one * (k + 1)), f"if{k}": nir.IF(one, one)}
        edges += [(f"in{k}", f"sum{k}"), (f"sum{k}", f"out{k}")]
    sums = nir.NIRGraph({k: v for k, v in nodes.items() if k[:2] != "if"}, edges, type_check=False)
    x = np.arange(12.0)
    assert network_of(sums)(x[None]).tolist() == (x * (x + 1)).tolist()
    edges = [*edges[::2], *((f"sum{k}", f"if{k}") for k in range(12))]
    edges += [(f"if{k}", f"out{k}") for k in range(12)]
    single_spikes = spikeport.load(nir.NIRGraph(nodes, sorted(edges), type_check=False))
    assert -single_spikes(x) == pytest.approx(x + 1 / (x + 1))


def test_a_delay_holds_back_a_bias(tmp_path):
    waits, bias = np.arange(8) % 4, np.linspace(0.1, 0.6, 8)
    nodes = {"w": nir.Affine(W / 2, bias), "wait": nir.Delay(waits * STEP), "n": nir.IF(ONES, ONES)}
    sent = np.pad(X @ W.T / 2 + bias, ((0, 0), (3, 0), (0, 0)))
    heard = np.stack([sent[:, 3 - wait :, k][:, :25] for k, wait in enumerate(waits)], 2)
    spikeport.save(loaded(nodes, "nir", reset="zero"), path := tmp_path / "model.safetensors")
    assert_counts(network := spikeport.load(path), X, stepped(spikingjelly(1, 0), heard))
    assert spikeport.validate(network, X, calibration=X, cross_check=0).output_error.max == 0
    mixed = {"w": nodes["w"], "wait": nodes["wait"], "w2": nir.Linear(np.eye(8)), "n": nodes["n"]}
    mixed |= {"w": nir.Affine(np.eye(8), bias), "w2": nir.Linear(W)}
    with pytest.raises(spikeport.InputError, match="biases reach one neuron by paths of different"):
        loaded(mixed, "nir", reset="zero")


def test_a_node_of_an_unknown_type_is_refused(tmp_path):
    path = written(chain((8,), {"n": nir.IF(ONES, ONES)}), tmp_path / "graph.nir")
    with h5py.File(path, "r+") as file:
        del file["node/nodes/n/type"]
        file["node/nodes/n/type"] = "Izhikevich"
    with pytest.raises(spikeport.InputError, match=r"Izhikevich node 'n'.*CubaLIF"):
        spikeport.load(path)


def test_a_cap_on_spikes_is_not_excused_as_rounding():
    """The second neuron ends 5e-6 below its threshold, which single precision can tell."""
    nodes = {"w": nir.Linear(np.diag([32.5, 1 - 5e-6])), "n": nir.IF(ONES[:2], ONES[:2])}
    network, x = loaded(nodes, "rockpool", (2,)), np.array([[[0, 0], [1, 1]]] * 3)
    with pytest.raises(spikeport.ToleranceError, match="spikes_per_step=31"):
        spikeport.validate(network, x, calibration=x, expect=[[31, 0]] * 3, cross_check=0)


def test_a_chip_says_that_it_resets_and_cannot_delay_a_bias():
    nodes = {"w": nir.Affine(W, ONES / 4), "wait": nir.Delay(STEP * ONES), "sum": nir.I(ONES)}
    network = loaded(nodes | {"n": nir.Threshold(ONES)}, "nir")
    report = spikeport.validate(
        network, X, profile="spinnaker2", calibration=X, plain=True, cross_check=0
    )
    assert "and the model does not" in (said := " ".join(report.warnings))
    assert "cannot delay a bias" in said
