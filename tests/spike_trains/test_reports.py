"""Spike-train networks through the commands."""

import nir
import numpy as np
import pytest

import spikeport
from mapper.spike_trains.coding import displacement
from snn_base.sequences import Sequences
from tests.spike_train_networks import (
    DT,
    chain,
    network_of,
    neurons,
    random_graph,
    random_spikes,
    written,
)

FLAGS = {"framework": "nir", "dt": DT, "reset": "subtract"}
DATA = {"x": random_spikes(1, 60), "x_train": random_spikes(2, 120)}


def validate(graph, data=DATA, **flags):
    return spikeport.validate(graph, data, **FLAGS | {"cross_check": 0} | flags)


def test_the_default_profile_is_the_model_itself(run):
    np.savez("data.npz", **DATA)
    flags = ("--framework", "nir", "--dt", DT, "--reset", "subtract", "--out", "out")
    graph = written(random_graph(bias=True), "net.nir")
    report = run("validate", graph, "data.npz", *flags, "--save-spikes", "--json").json
    assert (report["profile"], report["agreement"], report["deviation"]["max"]) == ("ideal", 1, 0)
    assert report["counts"]["input_spikes"] == pytest.approx(DATA["x"].sum() / 60)
    assert report["counts"]["repeated"] is report["early_stop"] is None
    assert "--framework nir --dt 0.0001 --reset subtract" in report["provenance"]["command"]
    spikes = np.load("out/spikes.npz")
    assert spikes["analytic/lif1"].shape == (60, 30, 16)
    assert np.array_equal(spikes["analytic/lif1"], spikes["deployed/lif1"])
    assert np.array_equal(spikes["deployed/lif2"].sum(axis=1), spikes["deployed_outputs"])


def test_the_bill_counts_every_spike():
    report = validate(random_graph(), profile="loihi2", plain=True, save_spikes=True)
    level = report.levels[0]
    assert level.analytic_spikes == pytest.approx(report.spikes["analytic/lif1"].sum() / 60)
    assert level.spikes >= report.spikes["deployed/lif1"].sum() / 60 > 16
    # Dense layers, of which rounding prunes a few synapses.
    events = 16 * report.counts.input_spikes + (16 + 4) * level.spikes
    assert 0.95 * events < report.counts.synaptic_events <= events + 1e-9


def test_the_agreement_stands_beside_the_importer_and_the_noise_floor():
    graph = random_graph(bias=True)
    fitted, plain = (validate(graph, profile="xylo-audio2", plain=p) for p in (False, True))
    assert fitted.agreement_plain == plain.agreement == plain.agreement_plain < 1
    assert fitted.agreement_weight_noise > 0.9
    assert "--plain keeps" in str(fitted)


def test_real_input_and_a_potential_as_output_are_the_hosts_work():
    graph = random_graph(sizes=(8, 12, 10, 3), recurrent=False, last="LI")
    data = {key: 0.7 * x for key, x in DATA.items()}
    report = validate(graph, data, profile="spinnaker2-8bit", explain=True)
    assert [level.spikes is None for level in report.levels] == [True, False, True]
    assert report.counts.host_macs >= 30 * (8 * 12 + 10 * 3)
    assert report.agreement > 0.9
    assert report.deviation.max > 0


def test_a_deployment_takes_samples_of_another_length(tmp_path):
    deployment = spikeport.map(random_graph(), calibration=DATA, **FLAGS)
    longer = random_spikes(3, 5, steps=45)
    wanted = network_of(random_graph())(longer)
    assert np.array_equal(spikeport.predict(deployment, longer).outputs, wanted)
    assert np.array_equal(spikeport.simulate(deployment, longer).outputs, wanted)
    assert spikeport.validate(deployment, longer, cross_check=0).window == 45


def test_a_failed_expectation_names_the_convention_that_matches():
    graph = random_graph()
    theirs = network_of(graph, convention="reset_delay=true")(DATA["x"])
    with pytest.raises(spikeport.ToleranceError, match=r"match with.*reset_delay=true"):
        validate(graph, expect=theirs)
    with pytest.raises(spikeport.ToleranceError, match="No other known convention"):
        validate(graph, expect=theirs + 1)


def test_an_output_that_hangs_on_rounding_does_not_fail_the_expectation():
    """Ten inputs of 0.1 exceed 1 in single precision, and stay below it in double."""
    nodes = {"fc": nir.Linear(np.array([[0.1, 0], [0, 0.3]])), "if": neurons("IF", 2, np.random)}
    graph, x = chain((2,), nodes), np.ones((3, 10, 2))
    graph.nodes["output"], x[1:, 0] = nir.Output(np.array([2])), 0
    theirs = np.array([[1, 2], [0, 2], [0, 2]])
    report = validate(graph, x, calibration=x, expect=theirs, reset="zero")
    assert (report.expect.matches, report.expect.samples_unstable) == (True, 1)
    theirs[1, 0] = 1
    with pytest.raises(spikeport.ToleranceError):
        validate(graph, x, calibration=x, expect=theirs, reset="zero")


@pytest.mark.parametrize(
    ("profile", "reset", "bias", "cause", "lesson"),
    [
        ("loihi2", "subtract", False, "reset rule", "reset to zero"),
        ("spinnaker2-8bit", "zero", False, "weight rounding", "up to ±127"),
    ],
)
def test_explain_names_the_cause_and_how_to_train(profile, reset, bias, cause, lesson):
    report = validate(
        random_graph(bias=bias), profile=profile, reset=reset, plain=True, explain=True
    )
    effects = {effect.name: effect for effect in report.budget.effects}
    assert report.budget.largest == cause
    assert lesson in report.budget.advice
    assert effects["delay"].share is effects["bias"].share is None
    assert sum(
        e.share or 0 for e in (*effects.values(), report.budget.interaction)
    ) == pytest.approx(1)


def test_explain_names_several_spikes_in_a_step():
    graph = random_graph()
    graph.nodes["fc1"].weight *= 6
    report = validate(graph, profile="xylo-audio2", plain=True, explain=True)
    assert report.budget.largest == "spikes per step"


def test_compare_says_why_analog_chips_refuse():
    rows = spikeport.compare(
        random_graph(), DATA, **FLAGS, profiles="loihi1,brainscales2", plain=True
    ).rows
    assert rows[0].report.energy.system_joules > 0
    assert "continuous time" in rows[1].reason


def test_the_deviation_is_how_far_the_spikes_move():
    wanted, found = np.zeros((2, 1, 10, 3))
    wanted[0, [1, 5], 0], found[0, [2, 8], 0] = 1, 1
    wanted[0, 6, 1], found[0, 4, 1] = 2, 2
    wanted[0, 7, 2] = 1
    moved = displacement(*map(Sequences.from_dense, (wanted, found)))
    assert moved.tolist() == [[1 + 3, -2 * 2, 10 - 7]]


@pytest.mark.parametrize(("samples", "carry_over"), [(1, False), (5, True)])
def test_no_sample_is_held_out_of_a_lone_run(samples, carry_over):
    x = DATA["x"][:samples]
    report = validate(
        random_graph(), x, carry_over=carry_over, profile="loihi1", plain=True, save_spikes=True
    )
    wanted = network_of(random_graph(), carry_over=carry_over)(x)
    assert np.array_equal(report.spikes["analytic_outputs"], wanted)
    assert not any("alibration" in warning for warning in report.warnings)
