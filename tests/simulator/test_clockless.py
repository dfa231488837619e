"""A chip without a clock: its rule, its limits, its calibration and its export."""

import math
from dataclasses import replace
from pathlib import Path

import nir
import numpy as np
import pytest

import spikeport
from mapper import DoesNotFitError, Runner
from mapper.spike_trains.layers import memory
from simulator import Population
from simulator.clockless import engine as clockless_engine
from simulator.engines import REFERENCE
from snn_base.sequences import Sequences
from snn_models.spike_trains.geometry import Geometry
from tests.relu_networks import images, small_cnn
from tests.spike_train_networks import chain, network_of, random_graph, random_spikes, written
from tests.support import changed, inputs, layered, warnings_about

SHAPE = (2, 8, 8)


def fire(*shape, threshold=1.0):
    return nir.IF(r=np.ones(shape), v_threshold=threshold * np.ones(shape))


def conv(n_in, n_out, side, kernel=3, stride=1, padding=1, dilation=1, size=0.25):
    weight = size * (np.random.default_rng(n_out).normal(size=(n_out, n_in, kernel, kernel)) + 0.1)
    return nir.Conv2d((side, side), weight, stride, padding, dilation, 1, np.zeros(n_out))


def pool(size, stride=None, kind=nir.SumPool2d):
    return kind(np.array([size] * 2), np.array([stride or size] * 2), np.zeros(2, int))


def dense(n_in, n_out, size=0.3):
    return nir.Linear(size * (np.random.default_rng(n_in).normal(size=(n_out, n_in)) + 0.1))


def graph_of(shape, *nodes, **more):
    graph = chain(shape, {f"n{k}": node for k, node in enumerate(nodes)}, **more)
    graph.nodes["output"] = nir.Output(np.array(nodes[-1].r.shape))
    return graph


def sinabs(graph, reset="subtract", **flags):
    return network_of(graph, "sinabs", reset, 1e-3, **flags)


def cnn():
    nodes = [conv(2, 3, 8), fire(3, 8, 8), pool(2), conv(3, 4, 4, stride=2), fire(4, 2, 2)]
    nodes += [nir.Flatten(np.array([4, 2, 2]), 0), dense(16, 12), fire(12), dense(12, 4), fire(4)]
    return graph_of(SHAPE, *nodes)


def events(seed, samples=6, steps=8):
    """In random order within each step. Each sample has rates of its own."""
    rng = np.random.default_rng(seed)
    sample, step, neuron = random_spikes(seed, samples, steps, (math.prod(SHAPE),), 0.3).nonzero()
    return {"sample": sample, "neuron": neuron, "time": 1e-3 * (step + rng.random(len(step)))}


def in_order(*steps, width=2):
    """One sample, from the inputs that fire in each step."""
    step = np.repeat(np.arange(len(steps)), list(map(len, steps)))
    return Sequences.from_arrivals((1, len(steps), width), 0 * step, step, np.concatenate(steps))


def one_neuron(weights, **flags):
    network = sinabs(graph_of((2,), nir.Linear(np.array([weights])), fire(1)), **flags)
    return spikeport.map(network, "speck", np.ones((2, 2, 2)), plain=True)


@pytest.mark.parametrize("engine", ["native", REFERENCE])
@pytest.mark.parametrize(
    ("weights", "reset", "order", "spikes"),
    [
        ([0.6, -1.0], "subtract", [0, 0, 1], 1),  # it fires before the negative event arrives
        ([0.6, -1.0], "subtract", [1, 0, 0], 0),
        ([0.6, -1.0], "subtract", [1, 1, 1, 0, 0, 0, 0], 1),  # the potential stops at −1
        ([0.7, -1.0], "subtract", [0, 0, 0], 2),
        ([0.7, -1.0], "zero", [0, 0, 0], 1),
        ([0.5, -1.0], "subtract", [0, 0], 1),  # exactly at the threshold
        ([3.5, -0.5], "subtract", [0], 1),  # once per event
        ([3.5, -0.5], "subtract", [0, 1], 2),  # what is left fires at the next
    ],
)
def test_the_rule_by_hand(engine, weights, reset, order, spikes):
    run = Runner(one_neuron(weights, reset=reset), engine).run(in_order(order, [1]))
    assert run.trains.to_counts(1)[0, 0, 2] == spikes


@pytest.mark.parametrize("engine", ["native", REFERENCE])
@pytest.mark.parametrize(("down", "up", "spikes"), [(3, 7, 0), (3, 8, 1), (300, 514, 1)])
def test_without_a_floor_the_potential_falls_as_far_as_its_bits_allow(engine, down, up, spikes):
    """The threshold is 128, so 16 bits end 256 thresholds below zero."""
    deployment = one_neuron([0.5, -1.0], convention="floor=none")
    run = Runner(deployment, engine).run(in_order([1] * down, [0] * up))
    assert run.counts[0, 2] == spikes
    assert not any("floor" in note for note in deployment.source.warnings)


@pytest.mark.parametrize("engine", ["native", REFERENCE])
def test_a_program_that_sets_no_floor_stops_at_minus_the_threshold(engine):
    """As do those that version 0.3 stored."""
    deployment = one_neuron([0.5, -1.0], convention="floor=none")
    stored = deployment.changed(populations=[Population(reset="subtract")])
    assert Runner(stored, engine).run(in_order([1] * 3, [0] * 4)).counts[0, 2] == 1


def test_the_importer_fills_eight_bits_with_one_scale():
    for weights, whole, threshold in ([0.3, -2], [19, -128], 64), ([0.5, -0.1], [127, -25], 254):
        deployment = one_neuron(weights)
        assert deployment.levels[0].weights.tolist() == whole
        assert deployment.thresholds[-1] == threshold
    assert one_neuron([1e-4, 0]).thresholds[-1] + 126 < 2**15


def test_state_carries_over_in_order():
    rows = Sequences.stacked([in_order([0], [0]), in_order([1, 0], [0])])
    for carry_over, steps in (False, [1, np.inf]), (True, [1, 1]):
        run = Runner(one_neuron([0.7, -0.5], carry_over=carry_over)).run(rows)
        assert run.chip_times[:, 2].tolist() == steps


@pytest.mark.parametrize("reset", ["subtract", "zero"])
def test_a_cnn_equals_the_reference_and_survives_saving(tmp_path, reset):
    deployment = spikeport.map(sinabs(cnn(), reset), "speck", events(0), plain=True)
    spikeport.save(deployment, path := tmp_path / "chip.safetensors")
    report = spikeport.validate(path, events(1), save_spikes=True)
    assert report.cross_check.verdict == "agrees"
    assert "plain event-by-event reference agrees" in " ".join(str(report).split())
    assert report.spikes["deployed/n9"].sum() > 20
    assert np.array_equal(
        report.spikes["deployed_outputs"], spikeport.simulate(deployment, events(1)).outputs
    )
    assert (report.energy.joules, report.counts.neuron_updates) == (None, None)
    assert report.energy.lower_bound_joules == pytest.approx(0.42e-3 * 8e-3)
    assert not warnings_about("no order", report)


def test_the_cross_check_notices_an_engine_that_loses_the_order(monkeypatch):
    fired = clockless_engine.Layer.fired
    monkeypatch.setattr(
        clockless_engine.Layer, "fired", lambda self, e: fired(self, e[np.lexsort(e.T)])
    )
    with pytest.raises(spikeport.CrossCheckError, match="reference disagrees"):
        spikeport.validate(sinabs(cnn()), events(1), profile="speck", calibration=events(0))


def test_counts_get_a_warning_on_their_order():
    x = random_spikes(0, 4, 5, SHAPE)
    report = spikeport.validate(sinabs(cnn()), x, profile="speck", calibration=x, cross_check=1)
    assert "by the number of their input" in warnings_about("no order", report)[0]


def test_calibration_helps_on_other_samples_and_the_order_is_the_cause():
    given = {
        "profile": "speck",
        "calibration": events(0, 40, 40),
        "cross_check": 0,
        "explain": True,
    }
    network = sinabs(graph_of((128,), dense(128, 16, 0.8), fire(16), dense(16, 4, 0.8), fire(4)))
    plain, own = (
        spikeport.validate(network, events(1, 20, 40), plain=plain, **given)
        for plain in (True, False)
    )
    assert plain.budget.largest == "order of events"
    assert own.output_error.rms < 0.7 * plain.output_error.rms
    assert own.agreement_plain == plain.agreement
    assert warnings_about("thresholds were moved", own)


def test_calibration_keeps_the_importer_where_order_cannot_matter():
    network = sinabs(graph_of((8,), nir.Linear(np.eye(8)[:3] / 2), fire(3)))
    deployment = spikeport.map(network, "speck", random_spikes(samples=40))
    assert deployment.source.passes == ("the maker's importer",)


def deep(layers):
    return graph_of((4,), *[node for _ in range(layers) for node in (dense(4, 4), fire(4))])


def wide(layers):
    """Each layer needs 32,768 weights or more, which four of the chip's hold."""
    return graph_of((150,), *[n for _ in range(layers) for n in (dense(150, 150), fire(150))])


def tail(width):
    return pool(4), dense(width, 2), fire(2)


REFUSED = {
    "leaks up to": lambda: random_graph(kind="LIF", recurrent=False),
    "synaptic current": lambda: random_graph(recurrent=False),
    "closes a cycle": lambda: random_graph(kind="IF"),
    "has a bias": lambda: random_graph(kind="IF", recurrent=False, bias=True),
    "no delays": lambda: graph_of((4,), nir.Delay(np.full(4, 1e-4)), dense(4, 4), fire(4)),
    "branches meet": lambda: graph_of(
        (4,), dense(4, 4), fire(4), dense(4, 4), fire(4), edges=[("input", "n2")]
    ),
    "10 spiking layers; speck has 9": lambda: deep(10),
    "others take all": lambda: wide(3),
    "131,072 weights.*none is so large": lambda: graph_of((256,), dense(256, 257), fire(257)),
    "81,920 neurons": lambda: graph_of(
        (1, 33, 33), conv(1, 20, 33, 1, 1, 0), fire(20, 33, 33), *tail(20 * 8 * 8)
    ),
    "1,025 channels": lambda: graph_of((1025,), dense(1025, 2), fire(2)),
    "image of 65 × 65": lambda: graph_of((1, 65, 65), conv(1, 1, 65), fire(1, 65, 65), *tail(256)),
    "input of 136": lambda: graph_of((1, 136, 136), conv(1, 1, 136, 1, 8, 0), fire(1, 17, 17)),
    "132 × 132.*before any pool": lambda: graph_of(
        (1, 132, 132), pool(4), conv(1, 1, 33, 1, 8, 0), fire(1, 5, 5)
    ),
    "17 × 17, its whole input": lambda: graph_of((1, 17, 17), dense(289, 2), fire(2)),
    "stride of 3": lambda: graph_of(SHAPE, conv(2, 1, 8, stride=3), fire(1, 3, 3)),
    "padding of 8": lambda: graph_of(SHAPE, conv(2, 1, 8, padding=8), fire(1, 22, 22)),
    "pool of 8": lambda: graph_of(SHAPE, pool(8), dense(2, 2), fire(2)),
    "pool on 3 input": lambda: graph_of((3, 2, 2), pool(2), dense(3, 2), fire(2)),
    "side by side": lambda: graph_of(SHAPE, pool(2, 1), dense(98, 2), fire(2)),
    "without dilation": lambda: graph_of(SHAPE, conv(2, 1, 8, dilation=2), fire(1, 6, 6)),
    "is not fed": lambda: graph_of(SHAPE, conv(2, 1, 8), pool(2), fire(1, 4, 4)),
    "several thresholds": lambda: graph_of(
        SHAPE, conv(2, 1, 8), fire(1, 8, 8, threshold=np.arange(1, 9))
    ),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_refusals_give_the_reason(reason):
    network = network_of(REFUSED[reason]())
    with pytest.raises(DoesNotFitError, match=reason):
        spikeport.map(network, "speck", np.ones((2, 2, network.n_features)))


@pytest.mark.parametrize("graph", [deep(9), wide(2)])
def test_what_just_fits(graph):
    network = sinabs(graph)
    spikeport.map(network, "speck", np.ones((2, 2, network.n_features)))


def test_memory_is_that_of_the_makers_example():
    assert memory(Geometry((16, 64, 64), (1, 1), (3, 3), (1, 1), (1, 1)), 32) == (8192, 131072)


def test_networks_of_single_spikes_are_refused():
    for network, x in (layered([4, 3]), inputs(30)), (small_cnn(), images(30)):
        with pytest.raises(DoesNotFitError, match="no ramp"):
            spikeport.map(network, "speck", x)


def test_the_command_line(run):
    np.savez("x.npz", **events(0, 10))
    written(cnn(), Path("cnn.nir"))
    written(REFUSED["leaks up to"](), Path("leaky.nir"))
    np.save("x.npy", random_spikes())
    flags = ("--framework", "sinabs", "--dt", "1e-3", "--profile", "speck")
    assert run("validate", "leaky.nir", "x.npy", *flags).status == 3
    assert (
        run("map", "cnn.nir", "--calibration", "x.npz", *flags, "-o", "d.safetensors").status == 0
    )
    assert "speck" in run("inspect", "d.safetensors").out
    assert run("predict", "d.safetensors", "x.npz", "-o", "y.csv").status == 0
    refused = run("validate", "d.safetensors", "x.npz", "--engine", "brian2")
    assert (refused.status, "has no clock" in refused.err) == (2, True)
    refused = run("export", "d.safetensors", "--to", "brian2", "-o", "out")
    assert (refused.status, "--to nir --reader sinabs" in refused.err) == (2, True)


def test_a_flood_of_events_is_refused(monkeypatch):
    monkeypatch.setattr(clockless_engine, "MOST_EVENTS", 1000)
    network = sinabs(graph_of((2,), nir.Linear(np.ones((50, 2))), fire(50)))
    with pytest.raises(ValueError, match="over 1,000 events"):
        spikeport.map(network, "speck", np.ones((1, 30, 2)), plain=True)


def test_a_profile_gives_both_memories_of_each_layer():
    with pytest.raises(ValueError, match="an entry for each layer"):
        changed("speck", layers__weights=[1])


def test_a_program_must_be_a_chain_with_one_threshold_a_level():
    program = spikeport.map(sinabs(deep(2)), "speck", np.ones((2, 2, 4))).program
    with pytest.raises(ValueError, match="one threshold"):
        replace(program, thresholds=np.arange(12.0))
    with pytest.raises(ValueError, match="one floor"):
        replace(program, populations=[Population(floor=-np.arange(4.0))] * 2)


def test_sinabs_runs_the_whole_weights(tmp_path):
    """With weights that are whole already, Sinabs must fire exactly as the model does."""
    torch, importer = pytest.importorskip("torch"), pytest.importorskip("sinabs.nir")
    graph, x = cnn(), random_spikes(0, 3, 6, SHAPE)
    for node in (node for node in graph.nodes.values() if hasattr(node, "weight")):
        node.weight = np.rint(128 * node.weight).clip(-128, 127) / 128
        node.weight.flat[0] = -1
    deployment = spikeport.map(network := sinabs(graph), "speck", x, plain=True)
    spikeport.export(deployment, "nir", tmp_path, reader="sinabs")
    exported = nir.read(tmp_path / "model.nir")
    assert np.array_equal(exported.nodes["weights2"].weight, 128 * graph.nodes["n3"].weight)
    found = importer.from_nir(exported, batch_size=3)(torch.tensor(x).float().flatten(0, 1))[0]
    assert found.sum() > 20
    assert np.array_equal(found.detach().reshape(3, 6, 4).sum(1), network(x))
