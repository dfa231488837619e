"""The limits of real chips, their own weights, and their own mismatch."""

from pathlib import Path

import numpy as np
import pytest
from scipy.special import lambertw

import spikeport
from tests.support import changed, from_matrices, inputs, layered, warnings_about

LAB = 'extends = "brainscales2"\n[continuous]\ntau_mem = "6 us"\ntau_syn = "6 us"'


def test_a_chips_own_weights_are_kept_and_compared_with_its_nominal_equations(run):
    Path("lab.toml").write_text(LAB)
    weights = np.array([[63] * 5 + [-20], [60] * 5 + [0], [10] * 6], np.int8)
    np.savez("weights.npz", **{"layers.0.weight": weights})
    x = np.random.default_rng(0).uniform(1, 5, (40, 1)) + np.zeros(6)
    np.save("x.npy", x)
    flags = (
        "--profile",
        "lab.toml",
        "--chip-weights",
        "--calibration",
        "x.npy",
        "--time-unit",
        "us",
    )
    assert run("map", "weights.npz", *flags, "-o", "chip.safetensors").status == 0
    deployment = spikeport.load("chip.safetensors")
    level = deployment.levels[0]
    program = deployment.program
    assert level.weights / program.weight_units[0] == pytest.approx(weights[weights != 0])
    # Simultaneous inputs reach the threshold where (Σw/30)·s·exp(−s) = 2.6, with s = t/6 µs.
    waits = -6 * lambertw(-2.6 * 30 / weights.sum(axis=1)[:2]).real
    assert -deployment.analytic(x).outputs[:, :2] == pytest.approx(x[:, :2] + waits, rel=1e-4)
    # The simulated threshold is 5 % too high, and the inputs wait 20 ns for their turns.
    waits = -6 * lambertw(-1.05 * 2.6 * 30 / weights.sum(axis=1)[:2]).real
    recording = spikeport.simulate(deployment, x, chip=None)
    assert recording.times[:, :2] == pytest.approx(x[:, :2] + waits + 0.02, abs=0.012)
    assert np.isinf(recording.times[:, 2]).all()
    spikeport.save(recording, "spikes.csv")
    given = ("validate", "chip.safetensors", "x.npy", "--json")
    report = run(*given, "--recorded", "spikes.csv", "--profile", "lab.toml").json
    assert 0 < report["deviation"]["bias"] < 0.03
    assert run(*given, "--cross-check", 2).json["cross_check"]["verdict"] == "agrees"
    run("compare", "chip.safetensors", "x.npy").refused("cannot be mapped anew")


@pytest.mark.parametrize(
    ("weight", "profile", "words"),
    [(64, "brainscales2", "−63 to 63"), (0.5, "brainscales2", "whole"), (1, "loihi1", "analog")],
)
def test_weights_that_are_not_the_chips_are_refused(weight, profile, words):
    with pytest.raises(spikeport.MappingError, match=words):
        spikeport.map([[[weight]]], profile, [[1.0]], chip_weights=True, time_unit="us")


def test_a_weight_above_the_strongest_synapse_takes_several():
    # It must reach the highest threshold in half of 6 µs. The strongest synapse takes 7.43 µs to
    # reach the lowest, which is half as high, so with the 5 % bias it takes 5.2 of them.
    options = {"window": 2.0, "plain": True, "cross_check": 0, "profile": "brainscales2"}
    report = spikeport.validate(from_matrices([[1.0]]), inputs(20, features=1), **options)
    assert (report.mapping.repeated_synapses, report.counts.synaptic_events) == (5, 6)


def test_each_synapse_of_a_strong_weight_has_its_own_bits():
    # The strongest synapse is 6 µs / 7.4286 µs / 2 / 1.05 of a weight of 1, and has 63 steps.
    weights, step = np.array([10.0, 0.05, 1.234]), 6 / 7.4286 / 2 / 1.05 / 63
    options = {"window": 1.0, "plain": True}
    program = spikeport.map(from_matrices([weights]), "brainscales2", np.eye(3), **options).program
    assert program.levels[0].weights / program.weight_units[0] == pytest.approx(
        np.rint(weights / step)
    )
    assert program.strongest_synapse(0) / program.weight_units[0] == pytest.approx(63)
    assert program.level_fan_in(0) == [26 + 1 + 4]


def test_small_weights_give_way_where_they_would_not_fit():
    network, chip = from_matrices([[1.0, *[0.005] * 9]]), changed("brainscales2", cores__fan_in=11)
    deployment = spikeport.map(network, chip, np.eye(10), window=2.0, plain=True)
    assert deployment.source.passes == ("coarser weights to save room",)
    assert deployment.program.level_fan_in(0) == [6]


def test_a_longer_window_is_tried_before_a_network_is_refused():
    network, x = from_matrices([[1.0]]), inputs(20, features=1)
    chip = changed("brainscales2", cores__fan_in=3)
    deployment = spikeport.map(network, chip, x, window=2.0, plain=True)
    program = deployment.program
    assert (program.clock.window, deployment.source.passes) == (12e-6, ("a longer window",))
    with pytest.raises(spikeport.DoesNotFitError, match="inputs"):
        spikeport.map(network, changed("brainscales2", cores__fan_in=1), x, window=2.0)


def test_the_host_sends_one_spike_per_8_ns(tmp_path):
    network, x = from_matrices([[0.3] * 4]), np.array([[0, 0.5, 0, 0], [0, 0, 0.001, 0.5]])
    deployment = spikeport.map(network, "brainscales2", x, window=6.0, plain=True)
    wanted_ns = [[0, 496, 8, 16], [0, 8, 16, 496]]
    assert deployment.encode(x)[1] * 1e9 == pytest.approx(np.array(wanted_ns), abs=8.1)
    assert (np.diff(np.sort(deployment.encode(x)[1])) >= 7.99e-9).all()
    exported = spikeport.export(deployment, "nest", tmp_path / "out", verify=x)
    assert exported.verification.from_engine.max < 1e-9


def test_the_step_is_lengthened_to_what_a_core_can_process():
    network, together = from_matrices(np.full((200, 150), 0.01)), np.zeros((30, 150))
    report = spikeport.validate(network, together, profile="spinnaker1", plain=True, cross_check=0)
    assert report.counts.peak_core_events == 30_000
    assert report.timing.run_seconds == pytest.approx(4e-3 * report.timing.run_steps)
    assert not warnings_about("lose spikes", report)
    spread = np.tile(np.linspace(0, 1, 150), (30, 1))
    deployment = spikeport.map(network, "spinnaker1", spread, plain=True)
    report = spikeport.validate(deployment, together, cross_check=0)
    assert "30,000 synaptic events" in warnings_about("lose spikes", report)[0]


@pytest.mark.parametrize(
    ("profile", "cores"), [("brainscales2", 1), ("loihi2", 3), ("spinnaker2", 4)]
)
def test_some_chips_hold_one_population_per_core(profile, cores):
    deployment = spikeport.map(layered([2, 260, 2, 1]), profile, inputs(30), plain=True)
    assert deployment.cores.max() + 1 == cores


def test_a_dense_layer_takes_as_many_loihi2_cores_as_with_intels_compiler():
    network = from_matrices(np.full((100, 2560), 1e-3))
    x = inputs(2, features=2560)
    assert spikeport.map(network, "loihi2", x, plain=True, steps=4).cores.max() + 1 == 12


def test_sources_that_disagree_give_a_range(tmp_path):
    def energy(profile):
        return spikeport.validate(
            layered([4, 3]), inputs(100), profile=profile, cross_check=0
        ).energy

    found = energy("spinnaker1")
    assert found.range_joules[0] <= found.joules < found.range_joules[1]
    # By another source, the core draws 34 mW more through the run's 129 steps of 1 ms.
    assert found.range_joules[1] - found.joules == pytest.approx(0.034 * 0.129, rel=0.01)
    (tmp_path / "mine.toml").write_text('extends = "spinnaker1"\n[energy]\nspike = "1 nJ"')
    assert energy(tmp_path / "mine.toml").range_joules is None


def test_every_report_says_what_stands_behind_its_profile():
    profiles = ["brainscales2", "spinnaker1", "loihi2", "dynap-se2"]
    comparison = spikeport.compare(layered([4, 3]), inputs(100), profiles=profiles, plain=True)
    wanted = ["silicon", "maker's code", "description", "description"]
    assert [row.report.evidence for row in comparison.rows] == wanted
    assert all(word in str(comparison) for word in wanted)
    assert warnings_about("Intel's software", comparison.rows[2].report)


def test_mapping_again_makes_up_for_one_chips_thresholds(trained, yin_yang):
    profile, x = changed("brainscales2", noise__threshold_spread=0.093), yin_yang["x"]
    nominal, played = spikeport.map(trained, profile, yin_yang), yin_yang["x_train"][:500]
    recording = spikeport.simulate(nominal, played, chip=3)
    again = spikeport.map(nominal, calibration=yin_yang, recorded=recording, input_data=played)
    errors = [
        np.std(spikeport.simulate(d, x, chip=3).outputs - trained(x)) for d in (nominal, again)
    ]
    assert errors[1] < errors[0] / 2
    assert warnings_about("one recorded chip", spikeport.validate(again, x, cross_check=0))


def test_threshold_errors_are_those_that_were_put_in():
    deployment, x = spikeport.map(layered([6, 5, 3]), "lif", inputs(200), tau_ratio=2), inputs(50)
    wanted = np.append(np.zeros(6), np.linspace(-0.1, 0.05, 8))
    faulty = deployment.changed(thresholds=deployment.thresholds * (1 + wanted))
    found = spikeport.threshold_errors(deployment, x, spikeport.simulate(faulty, x))
    assert np.isnan(found[:6]).all()
    assert found[6:] == pytest.approx(wanted[6:], abs=1e-9)
