"""Spike-train networks, against their frameworks and against NIR's equations stepped in torch."""

from dataclasses import replace

import h5py
import nir
import numpy as np
import pytest
import torch
from torch.nn import functional

import spikeport
from snn_base.convolution import Convolution
from snn_base.sequences import Sequences
from tests.spike_train_networks import (
    DT,
    chain,
    linear,
    network_of,
    neurons,
    random_cnn,
    random_graph,
    random_network,
    random_spikes,
    written,
)

X = random_spikes(samples=6, steps=40)


def activity(network, x):
    """By node, as [sample, step, neuron] in the file's order."""
    levels = network.run(Sequences.from_dense(x))
    return {
        name: network.as_recorded(levels[k], k).dense()[:, :, network.neuron_order(k)]
        for k, name in enumerate(network.level_names)
    }


def through_linear(node, value):
    weight = torch.tensor(getattr(node, "weight", 0.0))
    bias = torch.tensor(node.bias) if hasattr(node, "bias") else None
    if isinstance(node, nir.Conv1d | nir.Conv2d):
        conv = functional.conv1d if weight.ndim == 3 else functional.conv2d
        return conv(value, weight, bias, node.stride, node.padding, node.dilation, node.groups)
    if isinstance(node, nir.SumPool2d | nir.AvgPool2d):
        sizes = [tuple(each) for each in (node.kernel_size, node.stride, node.padding)]
        divisor = 1 if isinstance(node, nir.SumPool2d) else None
        return functional.avg_pool2d(value, *sizes, divisor_override=divisor)
    if isinstance(node, nir.Scale):
        return value * torch.tensor(node.scale)
    if isinstance(node, nir.Flatten):
        return value.flatten(1)
    return functional.linear(value, weight, bias) if weight.ndim else value


def through_neurons(node, state, value, subtract):
    own = {key: torch.tensor(one) for key, one in vars(node).items() if isinstance(one, np.ndarray)}
    if "tau_syn" in own:
        value = state["i"] = state["i"] + DT / own["tau_syn"] * (own["w_in"] * value - state["i"])
    v, tau = state["v"], own.get("tau", own.get("tau_mem"))
    v = v + (own["r"] * value if tau is None else DT / tau * (own["v_leak"] - v + own["r"] * value))
    state["v"] = v
    if "v_threshold" not in own:
        return v
    fired = v > own["v_threshold"]
    state["v"] = torch.where(fired, v - own["v_threshold"] if subtract else own["v_reset"], v)
    return fired.double()


def stepped_by_hand(graph, x, reset):
    """Nodes are updated in their order; a node's sender that comes later gives its last value."""
    order = list(graph.nodes)
    states, seen = {name: {"i": 0, "v": 0} for name in order}, {name: [] for name in order}
    waiting = {name: [] for name in order}
    for step in torch.tensor(x).double().unbind(1):
        seen["input"].append(step)
        for name in order[1:]:
            node = graph.nodes[name]
            value = sum(seen[a][-1] for a, b in graph.edges if b == name and seen[a])
            if isinstance(node, nir.Delay):
                waiting[name].insert(0, value)
                waits = np.rint(node.delay / DT)
                value = sum(one * torch.tensor(waits == k) for k, one in enumerate(waiting[name]))
            elif hasattr(node, "r"):
                value = through_neurons(node, states[name], value, reset == "subtract")
            seen[name].append(through_linear(node, value))
    return {name: torch.stack(values, 1).flatten(2).numpy() for name, values in seen.items()}


def assert_steps_alike(graph, x, reset="subtract", **flags):
    network, wanted = network_of(graph, reset=reset, **flags), stepped_by_hand(graph, x, reset)
    for name, found in activity(network, x).items():
        assert np.count_nonzero(found) > 0
        np.testing.assert_allclose(found, wanted[name], atol=1e-9, err_msg=name)
    return network, wanted["output"]


@pytest.mark.parametrize("reset", ["zero", "subtract"])
@pytest.mark.parametrize(("kind", "last"), [("CubaLIF", "CubaLI"), ("LIF", "LI"), ("IF", "I")])
def test_every_neuron_follows_its_equations(kind, last, reset):
    graph = random_graph(1, (8, 12, 9, 3), kind, last=last, alike=False)
    graph.nodes["fc1"] = linear(np.random.default_rng(0), 12, 8, bias=True)
    graph.nodes["lif1"].v_reset = np.full(12, -0.2)
    graph.nodes["lif2"].v_leak = np.full(9, 0.3)
    network, potentials = assert_steps_alike(graph, X * 1.3, reset)
    assert network(X * 1.3) == pytest.approx(potentials.mean(axis=1))


def test_convolutions_pools_and_their_cycles_keep_their_kernels():
    rng, two = np.random.default_rng(0), np.array([2, 2])

    def conv(shape, *sizes):
        return nir.Conv2d(None, rng.normal(0.1, 0.3, shape), *sizes, rng.normal(0, 0.05, shape[0]))

    nodes = {
        "a": conv((4, 1, 3, 2), (2, 1), (1, 2), (1, 2), 2),
        "lif1": neurons("LIF", (4, 4, 10), rng),
    }
    nodes |= {"pool": nir.AvgPool2d(two, two, two // 2), "b": conv((3, 4, 3, 3), 1, "same", 1, 1)}
    nodes |= {
        "scale": nir.Scale(rng.uniform(1, 2, (3, 3, 6))),
        "lif2": neurons("IF", (3, 3, 6), rng),
    }
    loop = nir.Conv2d(None, rng.normal(0, 0.1, (4, 4, 3, 3)), 1, 1, 1, 1, np.zeros(4))
    graph = chain((2, 8, 8), nodes, [("lif1", "loop"), ("loop", "lif1")], {"loop": loop})
    x = random_spikes(samples=3, shape=(2, 8, 8))
    network, spikes = assert_steps_alike(graph, x)
    assert (network(x) == spikes.sum(axis=1)).all()
    assert [type(part) for part in network.levels[0].parts] == [Convolution] * 2
    assert_steps_alike(random_cnn(bias=True), x)
    line = nir.Conv1d(8, rng.normal(0.2, 0.4, (3, 2, 3)), 2, 1, 1, 1, np.zeros(3))
    assert_steps_alike(chain((2, 8), {"c": line, "lif": neurons("LIF", (3, 4), rng)}), x[..., 0])


def test_delays_skips_and_a_cycle_through_two_levels():
    rng = np.random.default_rng(2)
    nodes = {"w1": linear(rng, 6, 8, mean=0.6), "wait": nir.Delay(DT * rng.integers(0, 5, 6))}
    nodes |= {"one": neurons("CubaLIF", 6, rng), "w2": linear(rng, 5, 6)}
    nodes |= {"two": neurons("LIF", 5, rng)}
    beside = {"back": linear(rng, 6, 5), "late": nir.Delay(np.full(6, 2 * DT))}
    edges = [("two", "back"), ("back", "late"), ("late", "one")]
    network, _ = assert_steps_alike(chain((8,), nodes, edges, beside), X)
    x = Sequences.from_dense(X)
    whole = network.run(x)
    assert (network.run(x, stop=1)[0].dense() == whole[0].dense()).all()
    assert (network.run(x, given=whole[:1])[1].dense() == whole[1].dense()).all()
    assert ((network.potentials(x, whole, 0) > 1) == whole[0].dense()).all()
    graph = chain((8,), nodes, [("input", "skip"), ("skip", "two")], {"skip": linear(rng, 5, 8)})
    graph.nodes = {"input": graph.nodes["input"], "skip": None} | graph.nodes
    assert_steps_alike(graph, X)


@pytest.mark.parametrize("readout", ["count", "mean", "max", "last"])
@pytest.mark.parametrize("bias", [False, True])
def test_last_linear_nodes_are_read_out_step_by_step(readout, bias):
    rng = np.random.default_rng(0)
    nodes = {"w": linear(rng, 9, 8, mean=0.6), "lif": neurons("CubaLIF", 9, rng)}
    graph = chain((8,), nodes | {"head": linear(rng, 3, 9, bias)})
    network, steps = assert_steps_alike(graph, X, readout=readout)
    wanted = {
        "count": steps.sum(1),
        "mean": steps.mean(1),
        "max": steps.max(1),
        "last": steps[:, -1],
    }
    assert network(X) == pytest.approx(wanted[readout])
    assert len(network.levels) == 1 + (readout == "max" or (readout == "count" and bias))


def test_carried_state_makes_one_long_sample():
    graph = random_graph(bias=True)
    carried = activity(network_of(graph, "spyx", carry_over=True), X)["lif2"]
    long = activity(network_of(graph, "spyx"), X.reshape(1, -1, 8))["lif2"]
    assert (carried.ravel() == long.ravel()).all()
    assert (carried != activity(network_of(graph, "spyx"), X)["lif2"]).any()


@pytest.mark.parametrize("reset", ["zero", "subtract"])
@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("kind", ["LIF", "CubaLIF"])
def test_it_equals_snntorch(kind, late, reset):
    import snntorch

    graph = random_graph(3, (8, 16, 5), kind, bias=True, alike=False)
    x, found = 3.0 * X, []
    # RSynaptic ignores reset_delay=False, so there the cycle is closed by hand.
    looped = late or kind == "LIF"

    def layer(node, **more):
        taus = [node.tau] if kind == "LIF" else [node.tau_syn, node.tau_mem]
        name = "R" * bool(more) + ("Leaky" if kind == "LIF" else "Synaptic")
        decays = (torch.tensor(1 - DT / tau) for tau in taus)
        return getattr(snntorch, name)(
            *decays, reset_mechanism=reset, reset_delay=late, **more
        ).double()

    hidden = layer(graph.nodes["lif1"], **({"linear_features": 16} if looped else {}))
    last, spikes = layer(graph.nodes["lif2"]), torch.zeros(len(x), 16).double()
    if looped:
        hidden.recurrent.forward = lambda s: through_linear(graph.nodes["rec1"], s.double())
    for step in torch.tensor(x).unbind(1):
        current = through_linear(graph.nodes["fc1"], step)
        current += 0 if looped else through_linear(graph.nodes["rec1"], spikes)
        spikes = hidden(current)[0].double()
        found.append(torch.cat([spikes, last(through_linear(graph.nodes["fc2"], spikes))[0]], 1))
    network = network_of(graph, "snntorch", reset, None, convention={"reset_delay": late})
    ours = np.concatenate(list(activity(network, x).values()), axis=2)
    assert ours[:, :, 16:].any()
    assert (ours == torch.stack(found, 1).detach().numpy()).all()


def test_a_file_that_snntorch_exports_gives_its_outputs(tmp_path):
    import snntorch
    from snntorch.export_nir import export_to_nir

    torch.manual_seed(0)
    betas, ones = torch.tensor([0.5, 0.9, 1.0, 1.02]), torch.ones(4)
    model = torch.nn.Sequential(
        torch.nn.Linear(8, 4), snntorch.Leaky(betas, 0.4 * ones, init_hidden=True, output=True)
    )
    wanted = sum(model(step)[0] for step in torch.tensor(X).float().unbind(1)).detach().numpy()
    with np.errstate(divide="ignore"):
        path = written(export_to_nir(model, torch.zeros(8)), tmp_path / "leaky.nir")
    network = spikeport.load(path, framework="snntorch", reset="subtract")
    assert wanted.any()
    assert (network(X) == wanted).all()
    assert "reset_delay=false" in network.warnings[0]


@pytest.mark.parametrize("leaky", [False, True])
def test_it_equals_sinabs(leaky):
    """Sinabs cannot be a dependency, as it asks for its maker's driver and for an older NIR."""
    layers = pytest.importorskip("sinabs.layers")
    graph, x = random_graph(4, (8, 16, 5), "IF", recurrent=False, bias=True), 4.0 * X
    values = torch.tensor(x)
    for k, size in (1, 16), (2, 5):
        layer = layers.LIF(torch.tensor(3.0).double()) if leaky else layers.IAF(min_v_mem=-1.0)
        if leaky:
            graph.nodes[f"lif{k}"] = nir.LIF(*np.outer([3, 1, 0, 1], np.ones(size)))
        values = layer(2 * through_linear(graph.nodes[f"fc{k}"], values)).double().detach()
        graph.nodes[f"fc{k}"] = nir.Affine(
            2 * graph.nodes[f"fc{k}"].weight, 2 * graph.nodes[f"fc{k}"].bias
        )
    assert values.max() > 1
    assert (activity(network_of(graph, "sinabs"), x)["lif2"] == values.numpy()).all()


def one_neuron(kind, **values):
    node = getattr(nir, kind)(**{key: np.array([value], float) for key, value in values.items()})
    return chain((1,), {"cell": node})


INTEGRATOR = one_neuron("IF", r=1, v_threshold=1)
HALVING = DT / np.log(2)  # with an exponential decay, half is left after a step
BURSTER = one_neuron(
    "CubaLIF", tau_syn=HALVING, tau_mem=HALVING, r=HALVING / DT / 2, v_leak=0, v_threshold=1
)


@pytest.mark.parametrize(
    ("graph", "framework", "choices", "x", "spikes"),
    [
        (INTEGRATOR, "nir", "", [1, 2.5, 0, -9, 9], [0, 1, 1, 0, 1]),
        (INTEGRATOR, "nir", "fires=>=", [1, 0], [1, 0]),
        (INTEGRATOR, "nir", "spikes_per_step=any", [3, 0.5], [2, 1]),
        (INTEGRATOR, "sinabs", "", [1, 2.5, 0, -9, 9], [1, 2, 0, 0, 8]),
        (INTEGRATOR, "sinabs", "floor=none", [1, 2.5, 0, -9, 9], [1, 2, 0, 0, 0]),
        (INTEGRATOR, "spyx", "", [1.5, 0, 0.6, 0, 2], [0, 1, 0, 1, 0]),
        # The currents are 5, 2.5 and 1.25 and then 0.625; the rests are 0, 0.5 and 0.5.
        (BURSTER, "rockpool", "", [10.01, 0, 0, 0], [5, 2, 1, 0]),
        (BURSTER, "rockpool", "input_decays=false", [10.01, 0, 0, 0], [10, 5, 2, 1]),
    ],
)
def test_one_neuron_by_hand(graph, framework, choices, x, spikes):
    network = network_of(graph, framework, convention=choices)
    assert activity(network, np.reshape(x, (1, -1, 1)))["cell"].ravel().tolist() == spikes


def test_norse_starts_a_recurrent_bias_late_and_spyx_delays_each_level():
    graph = random_graph(bias=True)
    graph.nodes["rec1"].bias += 0.2
    wanted = stepped_by_hand(graph, X, "zero")  # whose cycle gives nothing in step 0
    assert (activity(network_of(graph, "norse", "zero"), X)["lif2"] == wanted["lif2"]).all()
    assert (activity(network_of(graph, "nir", "zero"), X)["lif1"] != wanted["lif1"]).any()
    plain, late = (activity(network_of(random_graph(), name), X) for name in ("nir", "spyx"))
    assert (late["lif1"][:, 1:] == plain["lif1"][:, :-1]).all()
    assert (late["lif2"][:, 2:] == plain["lif2"][:, :-2]).all()


def test_the_flags_of_a_rival_reading_select_it():
    graph = random_graph(bias=True)
    rivals = dict(network_of(graph).rival_readings())
    assert len({rival(X).tobytes() for rival in rivals.values()}) > 10
    for flags, rival in rivals.items():
        words = flags.replace("'", "").split()
        named = {flag[2:]: value for flag, value in zip(words[::2], words[1::2], strict=True)}
        assert spikeport.load(graph, **named).convention == rival.convention


def test_weight_noise_has_its_size_and_its_seed():
    network = random_network(sizes=(30, 40, 4))
    noisy = network.with_weight_noise(0.01, 0)
    assert np.std(noisy.levels[0].weights / network.levels[0].weights) == pytest.approx(0.01, 0.1)
    assert noisy == network.with_weight_noise(0.01, 0) != network.with_weight_noise(0.01, 1)


def test_nested_graphs_and_files_of_early_releases(tmp_path):
    graph = random_graph(bias=True)
    inner = {name: graph.nodes[name] for name in ("lif1", "rec1")}
    loop = chain((16,), {"lif1": inner.pop("lif1")}, graph.edges[-2:], inner)
    nodes = {"fc1": graph.nodes["fc1"], "rnn": loop} | {k: graph.nodes[k] for k in ("fc2", "lif2")}
    path = written(chain((8,), nodes), tmp_path / "old.nir")
    with h5py.File(path, "r+") as file:
        del file["node/nodes/lif2/v_reset"]
        file.move("node/nodes/rnn/nodes/lif1", "node/nodes/rnn/nodes/cell")
    network = network_of(path)
    assert network.level_names == ("rnn.cell", "lif2")
    assert "'rnn.lif1', which is no node" in network.warnings[0]
    assert (network(X) == network_of(graph)(X)).all()


def changed(**nodes):
    graph = random_graph()
    graph.nodes |= nodes
    return graph


NIR = {"framework": "nir", "dt": DT, "reset": "zero"}
RESTING = replace(neurons("LIF", 4, np.random.default_rng(0)), v_threshold=np.zeros(4))
LOOP = chain(
    (8,),
    {"s": nir.Scale(np.ones(8)), "n": neurons("IF", 8, np.random.default_rng(0))},
    [("s", "s")],
)
TWICE = chain((8,), {"d": nir.Delay(np.full(8, DT)), "n": LOOP.nodes["n"]}, [("input", "n")])


@pytest.mark.parametrize(
    ("graph", "flags", "words"),
    [
        (changed(), {}, ["--framework nir|snntorch", "--dt SECONDS", "--reset zero|subtract"]),
        (changed(), {"framework": "snntorch"}, ["give --reset zero|subtract."]),
        (changed(), {"framework": "norse"}, ["give --dt SECONDS"]),
        (changed(), {"framework": "lava"}, ["'lava'", "rockpool"]),
        (changed(), NIR | {"dt": "fast"}, ["--dt is fast"]),
        (changed(), NIR | {"dt": 1e-3}, ["'lif1'", "time constant", "--dt"]),
        (changed(), NIR | {"reset": "soft"}, ["--reset is 'soft'", "subtract"]),
        (changed(), NIR | {"readout": "sum"}, ["--readout is 'sum'", "count"]),
        (changed(), NIR | {"bin": -1}, ["--bin is -1"]),
        (changed(), NIR | {"convention": "delay=1"}, ["'delay'", "reset_delay"]),
        (changed(), NIR | {"convention": "decay=slow"}, ["decay is 'slow'", "exponential"]),
        (changed(), NIR | {"max_delay": 1}, ["--max-delay"]),
        (changed(lif2=nir.Threshold(np.ones(5))), NIR, ["'lif2'", "(5,)", "(4,)"]),
        (changed(fc2=nir.Linear(np.ones((4, 5)))), NIR, ["'fc2'", "(4, 5)", "(16,)"]),
        (changed(fc2=nir.Linear(np.full((4, 16), np.nan))), NIR, ["'fc2'", "nan"]),
        (changed(rec1=nir.Delay(np.full(16, DT / 2))), NIR, ["'lif1'", "0.5 steps"]),
        (changed(lif2=RESTING), NIR | {"reset": "subtract"}, ["'lif2'", "threshold of 0"]),
        (changed(input=nir.Input(np.array([10**5, 10**5]))), NIR, ["the limit is 50,000,000"]),
        (LOOP, NIR, ["'s'", "cycle without neurons"]),
        (TWICE, NIR, ["'n'", "different delays"]),
    ],
)
def test_what_is_unsettled_or_wrong_is_refused(tmp_path, graph, flags, words):
    with pytest.raises(spikeport.InputError) as refusal:
        spikeport.load(written(graph, tmp_path / "graph.nir"), **flags)
    assert all(word in str(refusal.value) for word in words), refusal.value


def test_a_step_that_the_parameters_contradict_is_warned_of():
    assert not network_of(random_graph()).warnings
    assert "tau / r is 0.0001" in network_of(random_graph(), dt=1e-5).warnings[0]


@pytest.mark.parametrize(
    "graph",
    [
        random_graph(bias=True, last="LI"),
        random_cnn(),
        chain((8,), {"d": TWICE.nodes["d"], "n": TWICE.nodes["n"]}),
    ],
)
def test_a_saved_network_keeps_its_convention(tmp_path, graph):
    network = network_of(graph, "sinabs", readout="max", bin=0.5, carry_over=True)
    spikeport.save(network, path := tmp_path / "model.safetensors")
    assert spikeport.load(path) == network
    assert spikeport.load(path, bin=2.0).bin_s == 2
    with pytest.raises(spikeport.InputError, match="Leave out --reset"):
        spikeport.load(path, reset="zero")
