from dataclasses import replace
from itertools import pairwise

import nir
import numpy as np
import pytest

from hardware_profiles import ProfileError, load_profile, neuron_of
from mapper import Runner
from mapper.placement.cores import core_use, place
from mapper.placement.needs import RESOURCES
from mapper.placement.real_time import CoreLoad
from mapper.spike_trains.exact import exact
from simulator import Population, Program, SimulationError, Spikes, Trains
from simulator.chip import Batch, Circuits
from simulator.clocked import integer_engine
from simulator.engines import native_engine, prepare
from snn_base.projections import Sparse
from snn_base.values import NetworkError
from spikeport.store.programs import program_fields, program_parts
from tests.spike_train_networks import (
    DT,
    linear,
    network_of,
    random_cnn,
    random_graph,
    random_network,
    random_spikes,
)
from tests.support import STEPPED, changed


def program_of(profile, n_inputs, levels, thresholds, populations=(), steps=40):
    levels = [x if isinstance(x, Sparse) else Sparse.from_matrix(x) for x in levels]
    total = n_inputs + sum(level.size for level in levels)
    return Program(
        profile=load_profile(profile),
        n_inputs=n_inputs,
        projections=levels,
        steps=steps,
        latency=steps,
        weight_units=np.ones(len(levels)),
        thresholds=np.broadcast_to(thresholds, total),
        inhibition=np.zeros(total),
        relays=[],
        cores=np.zeros(total, int),
        uses_readouts=False,
        populations=populations,
    )


def run(program, inputs, engine="native"):
    spikes = Spikes.blank(program, len(inputs))
    trains = prepare(program, engine).run(Batch(inputs, Circuits(program), record=True), spikes)
    return spikes, trains


def random_program(profile, seed, sizes=(9, 7, 3)):
    """Every level hears every other. The last never fires, and neuron 0 of each has no input."""
    random, profile = np.random.default_rng(seed), load_profile(profile)
    neuron, rule, total = neuron_of(profile), profile.stepped, 5 + sum(sizes)
    scale, levels, populations = min(rule.current.largest, 2**23) // 8, [], []
    for level, size in enumerate(sizes):
        weights = np.rint(random.normal(0.05, 0.6, (size, total)) * scale)
        weights[random.random(weights.shape) < 0.5] = weights[0] = 0
        delays = random.integers(0, min(rule.delay_max, 5) + 1, weights.shape)
        levels.append(Sparse.from_matrix(weights, delays))
        wanted = {
            "current_decay": random.choice([0, 0.1, 0.3, 0.6, 1], size),
            "potential_decay": random.choice([0, 0.05, 0.3, 1], size),
            "bias": random.normal(0, 0.2, size) * scale,
            "refractory": random.integers(0, 3, size),
            "spikes_per_step": rule.spikes_per_step * (level < 2),
        }
        allowed = {name: neuron.nearest(name, value) for name, value in wanted.items()}
        populations.append(Population(**allowed, reset=neuron.resets[level % len(neuron.resets)]))
    thresholds = random.integers(scale // 4, scale, total)
    counts = random.poisson(0.4, (4, 40, 5)) * (np.arange(4) != 2)[:, None, None]
    return program_of(profile, 5, levels, thresholds, populations), Trains.from_counts(counts)


@pytest.mark.parametrize("profile", STEPPED)
def test_random_recurrent_programs_agree_spike_for_spike(profile):
    program, inputs = random_program(profile, STEPPED.index(profile))
    (spikes, trains), brian = run(program, inputs), run(program, inputs, "brian2")
    assert (spikes, trains) == brian
    dense = trains.to_counts(40)
    assert program.recurrent
    assert np.count_nonzero(spikes.counts[:, 5:] > 3) > 10
    assert not spikes.counts[:, -3:].any()
    assert np.array_equal(dense[:, :, :5], inputs.to_counts(40))
    assert np.array_equal(dense.sum(axis=1), spikes.counts)
    assert np.array_equal(np.where(dense.any(1), (dense > 0).argmax(1), np.inf), spikes.chip_times)


def test_a_neuron_that_excites_itself_follows_the_rule_by_hand(monkeypatch):
    monkeypatch.setattr(integer_engine, "_FIRST_LOG", 2)
    own = Population(current_decay=1, potential_decay=0.5, bias=-8, refractory=0)
    loop = Sparse.from_matrix([[64, 192]], [[0, 2]])
    program = program_of("loihi1", 1, [loop], 128, [own], steps=12)
    # Two inputs give -4 + 128 - 8, and one more 58 + 64 - 8. Only three at once exceed 128.
    inputs = Trains.from_events((2, 1), [0, 0, 1], 0, [0, 1, 0], [2, 1, 3])
    dense = run(program, inputs)[1].to_counts(12)[:, :, 1]
    assert [np.flatnonzero(row).tolist() for row in dense] == [[], [1, 4, 7, 10]]


@pytest.mark.parametrize("engine", ["native", "brian2"])
def test_overflows_count_after_the_first_spike(engine):
    program = program_of("loihi1", 1, [[[2**20]]], 64, [Population(current_decay=1)], steps=9)
    inputs = Trains.from_events((1, 1), 0, 0, [0, 3, 5], [1, 2, 2])  # 2^21 wraps the input sum
    spikes = run(program, inputs, engine)[0]
    assert (spikes.chip_times[0, 1], spikes.overflows[0]) == (1, 2)


def test_state_carries_over_in_joined_samples():
    program = program_of("loihi1", 1, [[[64]]], 128, [Population(current_decay=1)], steps=4)
    inputs = Trains.from_events((3, 1), [0, 1, 2], 0, 0)
    assert not run(program, inputs)[0].counts[:, 1].any()
    carried = run(replace(program, latency=12), inputs.joined(4))[1].split(4, 3)
    assert np.argwhere(carried.to_counts(4)[:, :, 1]).tolist() == [[2, 1]]


def test_trains_convert_slice_and_refuse_bad_events():
    counts = np.random.default_rng(0).poisson(0.3, (5, 6, 4))
    trains = Trains.from_counts(counts)
    for part in (slice(None), slice(1, 3), slice(None, None, -2), slice(2, 2)):
        assert np.array_equal(trains[part].to_counts(6), counts[part])
    assert Trains.concatenate([trains[:2], trains[2:]]) == trains
    assert Trains.from_events((1, 3), 0, [2, 0, 2], [1, 4, 1]).counts.tolist() == [2, 1]
    for bad in (counts / 2, -counts, counts[0]):
        with pytest.raises(NetworkError):
            Trains.from_counts(bad)
    with pytest.raises(NetworkError, match="from 0 to 2"):
        Trains.from_events((1, 3), 0, [3], [0])


@pytest.mark.parametrize(
    ("profile", "setting", "wanted", "nearest"),
    [
        ("loihi1", "current_decay", 0, 0),
        ("loihi1-lava", "current_decay", 0, 1 / 4096),
        ("loihi1-lava", "potential_decay", 1, 4095 / 4096),
        ("loihi1", "bias", -10001, -10000),
        ("loihi1", "refractory", 100, 62),
        ("xylo-audio2", "potential_decay", 0.11, 1 / 8),
        ("xylo-audio2", "spikes_per_step", 20, 31),
    ],
)
def test_a_program_takes_only_what_its_chip_allows(profile, setting, wanted, nearest):
    assert neuron_of(load_profile(profile)).nearest(setting, wanted) == nearest
    program_of(profile, 1, [[[64]]], 64, [Population(**{setting: nearest})])
    with pytest.raises(ProfileError, match=f"Level 1 has a {setting}.*nearest"):
        program_of(profile, 1, [[[64]]], 64, [Population(**{setting: nearest + 1e-9})])


def test_what_an_engine_cannot_run_is_refused():
    with pytest.raises(ProfileError, match="loihi1 allows: zero"):
        program_of("loihi1", 1, [[[64]]], 64, [Population(reset="subtract")])
    with pytest.raises(ProfileError, match="saturates_each_sum = false"):
        program_of(changed("xylo-audio2", stepped__delay_max=3), 1, [[[64]]], 64, [Population()])
    xylo = program_of("xylo-audio2", 1, [[[64]]], 64)
    for step, count, words in ((0, 16, "allows 15"), (40, 1, "up to step 39")):
        with pytest.raises(SimulationError, match=words):
            run(xylo, Trains.from_events((1, 1), [0], 0, step, count))
    forward = replace(xylo, profile=load_profile("ideal"), latency=1e-3)
    cyclic = replace(forward, projections=[Sparse.from_matrix([[1, 1]])])
    for engine in ("native", "brian2"):
        for program, x in ((cyclic, np.zeros((1, 1))), (forward, Trains.from_counts([[[2]]]))):
            with pytest.raises(SimulationError, match="choose a clocked chip"):
                prepare(program, engine).run(Batch(x, Circuits(program)), Spikes.blank(program, 1))


def test_cores_hold_the_axons_settings_and_load_of_a_recurrent_program():
    profile = changed("loihi1", cores__output_axons=24, cores__settings=4, cores__formats=None)
    program, inputs = random_program(profile, 0)
    program = replace(program, cores=place(program))
    sources, targets, _, _ = program.synapses()
    cores, found = program.cores, program.settings
    routes = np.unique([sources, cores[targets]], axis=1)
    axons = np.bincount(cores[routes[0, routes[0] >= 5]], minlength=cores.max() + 1)
    rows = np.column_stack([found.current_decay, found.potential_decay, found.refractory])
    on_cores = [rows[cores[5:] == core] for core in range(cores.max() + 1)]
    use = dict(zip(RESOURCES, core_use(program).T, strict=False))
    assert use["output_axons"].tolist() == axons.tolist()
    assert use["settings"].tolist() == [len(np.unique(held, axis=0)) for held in on_cores]
    assert axons.max() <= 24
    assert use["settings"].max() <= 4
    assert not any(
        np.any((held[:, :2] == 0).any(0) & (held[:, :2] == 1).any(0)) for held in on_cores
    )
    trains = run(program, inputs)[1]
    reached = np.zeros((program.n_total, cores.max() + 1))
    np.add.at(reached, (sources, cores[targets]), 1)
    assert CoreLoad(program).peak(trains) == (trains.to_counts(40) @ reached).max()


def test_populations_are_stored_and_the_period_includes_the_reset():
    program = random_program("spinnaker2", 0)[0]
    assert replace(program, **program_fields(*program_parts(program))) == program
    assert (program.period, random_program("loihi1", 0)[0].period) == (None, 41)


def test_single_precision_rounds_every_operation():
    kept, weight, bias = np.float32([0.9, 0.7]), np.float32(3), np.float32(0.1)
    counts, u, v, wanted = np.random.default_rng(0).poisson(1, 200), weight * 0, weight * 0, []
    for count in np.append(0, counts[:-1]).astype(np.float32):
        u = kept[0] * u + weight * count
        wanted.append(v := kept[1] * v + u + bias)
    own = Population(
        current_decay=1 - float(kept[0]), potential_decay=1 - float(kept[1]), bias=bias
    )
    inputs, highest = Trains.from_counts(counts[None, :, None]), max(wanted)
    # Only the very same rounding reaches the first threshold and misses the next one.
    thresholds = [0, highest, np.nextafter(highest, np.float32(np.inf))]
    program = program_of("spinnaker2-8bit", 1, [[[3], [3]]], thresholds, [own], steps=200)
    trace = native_engine(program).traces(Batch(inputs, Circuits(program)), np.array([2]))[1]
    assert np.array_equal(trace[:, 0], np.array(wanted, float) / float(thresholds[2]))
    for engine in ("native", "brian2"):
        assert run(program, inputs, engine)[0].chip_times[0, 1:].tolist() == [
            np.argmax(wanted),
            np.inf,
        ]


def tangled_graph():
    """A cycle through two levels, a delay, a skip, and every parameter that a neuron can have."""
    graph, random = random_graph(3, (8, 12, 9, 4), bias=True, alike=False), np.random.default_rng(0)
    graph.nodes |= {"back": linear(random, 12, 9, True, 0.4), "skip": linear(random, 4, 8)}
    graph.nodes["wait"] = nir.Delay(DT * (np.arange(8) % 3))
    graph.edges += [
        *pairwise(["lif2", "back", "lif1"]),
        *pairwise(["input", "wait", "skip", "lif3"]),
    ]
    for name in ("lif1", "lif2", "lif3"):
        node = graph.nodes[name]
        node.w_in = 0.7 * node.w_in  # or bursts would grow without bound
        node.v_leak, node.v_reset = random.normal(0, 0.2, (2, len(node.r)))
    return graph


def assert_ideal_is_the_model(network, x, engine="native", real_valued=False):
    rows = network.checked_inputs(x)
    deployment = exact(network, load_profile("ideal"), real_valued, rows.steps)
    found = deployment.coding.aligned(Runner(deployment, engine).run(rows))
    for ours, wanted in zip(found, network.run(rows)[real_valued:], strict=True):
        assert wanted.totals().sum() > 10
        assert np.array_equal(ours.dense(), wanted.dense()), str(network.convention)
    return deployment.program


@pytest.mark.parametrize("framework", ["nir", "snntorch", "sinabs"])
def test_ideal_is_the_model_under_every_convention(framework):
    network, x = network_of(tangled_graph(), framework), 2 * random_spikes(samples=3)
    for rules in (network.convention, *network.convention.others()):
        if rules.tau_unit == "seconds":
            assert_ideal_is_the_model(network.under(rules), x)
    assert_ideal_is_the_model(replace(network, carry_over=True), x)


@pytest.mark.parametrize(
    ("reset", "choices", "compiled"),
    [
        ("subtract", "second_reset=true,floor=all,start=leak,late_recurrent_bias=true", True),
        ("zero", "reset_delay=true,fires=>=,spikes_per_step=any", False),
    ],
)
def test_ideal_is_the_model_in_brian2(reset, choices, compiled, monkeypatch):
    if compiled:  # only the neurons' step
        monkeypatch.setattr("simulator.brian.runner.COMPILE_FROM_EVENTS", 1)
        monkeypatch.setattr("simulator.brian.runner.Model.event_cost", 0)
    network = network_of(tangled_graph(), reset=reset, convention=choices)
    program = assert_ideal_is_the_model(network, 2 * random_spikes(samples=2), "brian2")
    assert replace(program, **program_fields(*program_parts(program))) == program


def test_ideal_keeps_kernels_behind_a_layer_on_the_host():
    x = np.random.default_rng(0).random((2, 30, 2, 8, 8))
    assert_ideal_is_the_model(network_of(random_cnn(), "sinabs"), x, real_valued=True)


def test_carried_state_outlasts_any_number_of_samples():
    network = replace(random_network(), carry_over=True)
    assert_ideal_is_the_model(network, random_spikes(samples=400, steps=3))


@pytest.mark.parametrize("engine", ["native", "brian2"])
def test_xylo_saturates_after_each_weight_in_order(engine):
    own = Population(current_decay=0.5, bias=0)
    weights = [[30000, -30000], [-30000, 30000]]
    program = program_of("xylo-audio2", 2, [weights], 1000, [own], steps=2)
    # The currents are 32767 − 30000, which is halved to 1384, and −32768 + 30000.
    spikes, trains = run(program, Trains.from_counts([[[2, 1]]]), engine)
    assert (trains.to_counts(1)[0, 0, 2:].tolist(), spikes.overflows[0]) == ([1, 0], 2)
