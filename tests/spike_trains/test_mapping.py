"""Spike-train networks on clocked chips. The reference is the model, or a figure by hand."""

from dataclasses import replace

import nir
import numpy as np
import pytest

import spikeport
from hardware_profiles import load_profile
from mapper import DoesNotFitError, Options, Runner
from mapper.spike_trains.mapping import TrainsMapper
from snn_base.convolution import Convolution
from snn_base.sequences import Sequences
from tests.spike_train_networks import (
    DT,
    chain,
    linear,
    network_of,
    random_cnn,
    random_graph,
    random_network,
    random_spikes,
)

pytestmark = pytest.mark.filterwarnings("ignore::spikeport.SpikeportWarning")
X, FRESH = random_spikes(samples=120), random_spikes(1, samples=60)
FEW = X[:10]  # too few for a fit


def mapped(network, profile, x=FEW, **options):
    return spikeport.map(network, profile, x, **options)


def wrong(deployment, x=FRESH):
    """The spikes that the chip adds or lacks, as a share of the model's."""
    rows, coding = Sequences.from_dense(x), deployment.coding
    found = coding.aligned(Runner(deployment).run(rows))
    wanted = coding.network.run(rows)[coding.first_level : coding.stop_level]
    assert all(level.matrix.nnz for level in wanted)
    misses = sum(abs(a.matrix - b.matrix).sum() for a, b in zip(found, wanted, strict=True))
    return misses / sum(level.matrix.sum() for level in wanted)


def warnings(deployment):
    return " ".join(deployment.source.warnings)


def one_level(weight, node, bias=None, **flags):
    synapses = nir.Linear(np.array(weight)) if bias is None else nir.Affine(np.array(weight), bias)
    graph = chain((len(weight[0]),), {"fc": synapses, "lif": node})
    graph.nodes["output"] = nir.Output(np.array([len(weight)]))
    return network_of(graph, **flags)


def with_edges(*edges, **nodes):
    graph = random_graph(2, (8, 8, 8, 4), recurrent=False)
    return nir.NIRGraph(graph.nodes | nodes, [*graph.edges, *edges], type_check=False)


@pytest.mark.parametrize("plain", [True, False])
@pytest.mark.parametrize(
    ("profile", "reset", "most"),
    [
        ("spinnaker2", "subtract", 0.002),
        ("spinnaker1", "zero", 0.02),
        ("loihi1", "zero", 0.1),
        ("loihi1-lava", "zero", 0.15),
        ("spinnaker2-8bit", "subtract", 0.2),
    ],
)
def test_a_chip_with_the_models_rule_loses_only_by_rounding(profile, reset, most, plain):
    deployment = mapped(random_network(reset=reset, alike=False), profile, plain=plain)
    assert wrong(deployment) < most
    assert not deployment.source.warnings


def test_spinnaker_2s_importer_truncates_with_one_scale_for_a_level():
    ones = np.ones(2)
    node = nir.CubaLIF(4 * DT * ones, 5 * DT * ones, 5 * ones, 0 * ones, ones, w_in=2 * ones)
    network = one_level([[2.0, -0.999], [0.5, 0.1]], node, np.array([0.1, -0.2]), reset="zero")
    deployment = mapped(network, "spinnaker2-8bit", FEW[:, :, :2], plain=True)
    program = deployment.program
    assert program.levels[0].weights.tolist() == [127, -63, 31, 6]
    assert program.thresholds[2:] == pytest.approx(63.5 / 0.5)  # the current's gain is 2/4
    assert program.populations[0].bias == pytest.approx(np.array([0.1, -0.2]) * 4 * 63.5)
    assert program.populations[0].reset == "zero"
    assert deployment.source.passes == ("the maker's importer",)


def test_xylos_importer_scales_each_neuron_and_drops_biases():
    ones = np.ones(2)
    node = nir.CubaLIF(2.8 * DT * ones, 10 * DT * ones, 10 * ones, 0 * ones, ones, w_in=2.8 * ones)
    network = one_level([[2.0, -0.9], [0.5, 0.1]], node, np.array([0.1, -0.2]))
    deployment = mapped(network, "xylo-audio2", FEW[:, :, :2], plain=True)
    program, population = deployment.program, deployment.program.populations[0]
    assert program.levels[0].weights.tolist() == [127, -57, 127, 25]
    assert program.thresholds[3] == 254
    # 0.357 lies nearer to 0.25, but its logarithm nearer to that of 0.5.
    assert (population.current_decay[0], population.potential_decay[0]) == (0.5, 0.125)
    assert "no bias" in warnings(deployment)
    assert "up to 31 times a step" in warnings(deployment)


@pytest.mark.parametrize("profile", ["loihi1", "spinnaker2", "spinnaker2-8bit"])
@pytest.mark.parametrize("fires", [">", ">="])
def test_a_potential_exactly_at_the_threshold_is_judged_as_in_the_model(profile, fires):
    node = nir.IF(np.ones(1), np.full(1, 2.0))
    network = one_level([[1.0]], node, reset="zero", convention={"fires": fires})
    assert wrong(mapped(network, profile, FEW[:, :, :1]), FRESH[:, :, :1]) == 0


def test_a_reset_potential_moves_the_threshold():
    ones = np.ones(3)
    node = nir.LIF(4 * DT * ones, 4 * ones, -0.5 * ones, ones, -0.5 * ones)
    weight = np.random.default_rng(0).random((3, 8))
    network = one_level(weight, node, reset="zero", convention={"start": "leak"})
    assert wrong(mapped(network, "spinnaker2")) == 0
    with pytest.raises(DoesNotFitError, match="above the potential after a reset, 2"):
        mapped(one_level(weight, replace(node, v_reset=2 * ones), reset="zero"), "loihi1")


def test_delays_keep_skips_and_delay_nodes_in_step_or_a_note_says_so():
    skip, wait = linear(np.random.default_rng(0), 4, 8), nir.Delay(np.arange(8) % 3 * DT)
    edges = ("input", "wait"), ("wait", "skip"), ("skip", "lif3")
    network = network_of(with_edges(*edges, skip=skip, wait=wait))
    deployment = mapped(network, "spinnaker2")
    assert (wrong(deployment), deployment.source.warnings) == (0, ())
    assert "In 'lif3', some spikes come up to 4 steps early" in warnings(
        mapped(network, "spinnaker2-8bit")
    )


def test_a_cycle_through_two_levels_is_late_unless_it_was_trained_so():
    back, wait = linear(np.random.default_rng(0), 8, 8), nir.Delay(np.full(8, DT))
    graph = with_edges(("lif2", "back"), ("back", "lif1"), back=back)
    assert "up to 1 step late" in warnings(mapped(network_of(graph), "spinnaker2"))
    graph = with_edges(("lif2", "wait"), ("wait", "back"), ("back", "lif1"), back=back, wait=wait)
    deployment = mapped(network_of(graph), "spinnaker2")
    assert (wrong(deployment), deployment.source.warnings) == (0, ())


def test_the_host_runs_real_valued_input_and_a_readout_that_never_fires():
    x = np.random.default_rng(0).normal(0.5, 1, (10, 30, 8))
    network = random_network(sizes=(8, 9, 7, 4), last="LI")
    deployment = mapped(network, "spinnaker2", x)
    assert (deployment.program.n_inputs, deployment.program.n_total) == (9, 16)
    assert np.allclose(spikeport.simulate(deployment, x).outputs, network(x))


def test_kernels_stay_shared_and_the_fit_makes_up_for_the_reset():
    network, x = network_of(random_cnn()), random_spikes(samples=40, steps=20, shape=(2, 8, 8))
    plain, fitted = (mapped(network, "loihi2", x, plain=plain) for plain in (True, False))
    assert all(isinstance(level, Convolution) for level in fitted.program.projections[:2])
    assert "weight fit" in fitted.source.passes
    wanted = network(x)
    errors = [
        np.abs(spikeport.simulate(each, x).outputs - wanted).mean() for each in (plain, fitted)
    ]
    assert errors[1] < 0.7 * errors[0]


def test_the_fit_makes_up_for_another_reset_within_a_cores_thresholds():
    plain, fitted = (mapped(random_network(), "loihi1", X, plain=plain) for plain in (True, False))
    assert wrong(fitted) < 0.8 * wrong(plain)
    assert fitted.program.cores.max() == 0
    assert "Train with the chip's reset" in warnings(fitted)


def test_a_start_spike_brings_biases_in_step_also_in_an_export(tmp_path):
    graph = random_graph(bias=True)
    graph.nodes["fc1"].bias *= 3
    plain, fitted = (mapped(network_of(graph), "spinnaker2", X, plain=p) for p in (True, False))
    assert "sooner than in the model" in warnings(plain)
    assert "start spike" in fitted.source.passes
    assert wrong(fitted) < 0.5 * wrong(plain)
    spikeport.save(fitted, tmp_path / "saved.safetensors")
    assert wrong(spikeport.load(tmp_path / "saved.safetensors")) == wrong(fitted)
    assert spikeport.export(fitted, "brian2", tmp_path / "out", verify=X[:2]).verification.passed


def test_pinned_thresholds_keep_xylo_to_one_spike_a_step():
    graph = random_graph(2)
    graph.nodes["fc1"].weight *= 1.5
    plain, own = (mapped(network_of(graph), "xylo-audio2", plain=p) for p in (True, False))
    rows = Sequences.from_dense(FRESH)
    assert [Runner(each).run(rows).trains.counts.max() > 1 for each in (plain, own)] == [1, 0]
    assert "saturate at two thresholds" in warnings(own)


def test_no_register_wraps_in_a_neuron_that_sums_for_long():
    node = nir.CubaLIF(*np.array([[1000 * DT], [4 * DT], [4], [0], [500]]), w_in=np.array([1000]))
    network, x = one_level([[1.0] * 8], node, reset="zero"), random_spikes(steps=300, rate=0.5)
    deployment = mapped(network, "loihi1", x[:10])
    assert not spikeport.simulate(deployment, x).overflows.any()


def test_a_mapper_keeps_the_makers_way_where_nothing_is_better():
    network = one_level([[1.0]], nir.IF(np.ones(1), np.full(1, 2.5)), reset="zero")
    mapper = TrainsMapper(network, load_profile("spinnaker2-8bit"), Options())
    found = mapper.calibrated(30, Sequences.from_dense(X[:, :, :1]))
    assert (found.passes, found.error) == (("the maker's importer",), 0)


def test_fewer_weight_bits():
    program = mapped(random_network(), "loihi1", X, weight_bits=3).program
    assert abs(program.levels[0].weights).max() == 7 * 64


@pytest.mark.parametrize("profile", ["lif", "brainscales2", "dynap-se2"])
def test_continuous_chips_refuse(profile):
    with pytest.raises(DoesNotFitError, match=r"continuous time.* Choose ideal, or a clocked chip"):
        mapped(random_network(), profile)


@pytest.mark.parametrize("option", ["window", "steps", "tau_ratio"])
def test_options_of_other_models_are_refused(option):
    with pytest.raises(ValueError, match=r"Leave the flag out|without --steps"):
        mapped(random_network(), "loihi1", **{option: 16})


def test_xylos_channels_limit_only_what_reaches_the_chip():
    network, x = random_network(sizes=(20, 9, 7, 4)), random_spikes(samples=5, shape=(20,))
    with pytest.raises(DoesNotFitError, match="20 input channels; xylo-audio2 allows 16"):
        mapped(network, "xylo-audio2", x)
    assert mapped(network, "xylo-audio2", 1.5 * x).program.n_inputs == 9
