from dataclasses import replace

import numpy as np
import pytest

import spikeport
from tests.corners import beyond_the_mapper, random_profile, trial
from tests.support import PROFILES, TRAINED, changed, from_matrices, inputs, layered


@pytest.mark.parametrize("profile", PROFILES)
def test_no_spike_output_or_label_leaves_its_enclosure(profile):
    spikes, bounded, broken = sum(trial(profile, seed, 200) for seed in range(12))
    assert broken == 0
    assert spikes > 5000
    assert bounded > spikes / 20


def test_none_does_on_random_profiles_with_registers_that_overflow():
    # In 292 and 338, drift alone fires a neuron in step 0; in 2542, one fires thrice in a step.
    seeds = [*range(100), 292, 338, 2542]
    trials = (trial(random_profile(seed), seed, 40, beyond_the_mapper) for seed in seeds)
    spikes, bounded, broken = sum(trials)
    assert broken == 0
    assert bounded > spikes / 10 > 2000


def test_drift_can_fire_a_neuron_before_the_input_that_overflows_it():
    rule = {"bias": 1, "input_latency": 8, "threshold_min": 1, "threshold_unit": 1}
    profile = changed("loihi1", **{f"stepped__{name}": value for name, value in rule.items()})
    mapped = spikeport.map(from_matrices([[1.0]]), profile, [[0.0]])
    levels = (replace(mapped.levels[0], weights=[2.0**22]),)
    deployment = mapped.changed(projections=levels, thresholds=[0.0, 2.0])
    assert spikeport.simulate(deployment, [[0.0]]).chip_times[0, 1] == 2  # 1, 2, 3 > 2
    assert spikeport.enclose(deployment, [[0.0]]).lower_chip_times[0, 1] <= 2


@pytest.mark.parametrize(
    ("profile", "target", "value"),
    [
        ("ideal", "spikeport.analysis.proof.enclosure.PADDING", -1e-5),
        ("lif", "spikeport.analysis.proof.enclosure._allow_for_losses", lambda *_: None),
        ("loihi1-lava", "spikeport.analysis.proof.enclosure._allow_for_losses", lambda *_: None),
        ("brainscales2", "hardware_profiles.neurons.continuous.CUTOFF_SIGMAS", 3.5),
    ],
)
def test_a_narrowed_enclosure_fails(monkeypatch, profile, target, value):
    monkeypatch.setattr(target, value)
    assert sum(trial(profile, seed, 200)[2] for seed in range(12)) > 0


def test_the_bounds_of_one_synapse_are_the_closed_form():
    deployment = spikeport.map(from_matrices([[2.0]]), "ideal", [[0.0]], window=2.0)
    bounds = spikeport.enclose(deployment, [[3.0]], weight_tolerance=0.2, input_radius=0.1)
    assert bounds.lower_times == pytest.approx(2.9 + 1 / 2.4)
    assert bounds.upper_times == pytest.approx(3.1 + 1 / 1.6)


def test_the_report_sets_our_bounds_beside_the_papers(run, data_file):
    flags = ["--profile", "ideal", "--cross-check", 0, "--json", "--save-spikes", "--out", "out"]
    tight, loose = (
        run("validate", TRAINED, data_file, *flags, "--weight-tolerance", share).json["proof"]
        for share in (0.0001, 0.01)
    )
    assert tight["labels_safe"] > 0.97 > loose["labels_safe"]
    assert loose["paper"]["weight_error"] == pytest.approx(0.01)
    assert loose["paper"]["proposition_14_windows"] > 100 * loose["width_max"]
    saved = np.load("out/spikes.npz")
    assert (saved["lower_times"] < saved["deployed_times"]).all()
    assert (saved["deployed_times"] < saved["upper_times"]).all()


def test_nothing_is_proven_where_a_register_can_overflow():
    profile = changed("loihi1", stepped__potential={"bits": 24, "overflow": "wrap"})
    deployment = spikeport.map(layered([6, 5]), profile, inputs(100), plain=True)
    brim = np.where(deployment.thresholds > 0, 2.0**23 - 64, 0)
    deployment = deployment.changed(thresholds=brim)
    report = spikeport.validate(deployment, inputs(20, 2), cross_check=0)
    assert report.proof.spikes_bounded == 0
    assert "Nothing is proven" in report.proof.gaps[0]
    assert "nothing" in report.text(verbose=True)


def test_spikes_that_a_grid_moves_out_of_bounds_are_not_blamed_on_the_chip():
    flags = {"profile": "ideal", "calibration": inputs(200), "engine": "brian2-grid"}
    report = spikeport.validate(layered([6, 5]), inputs(4, 2), **flags)
    assert report.proof.spikes_outside > 0
    assert any("Brian2's own time steps" in warning for warning in report.warnings)
