"""Figures that are right, but would mislead without a warning."""

import numpy as np
import pytest

import spikeport
from spikeport.analysis.validation.baselines import Moments
from spikeport.constructions import maximum, minimum, relu
from tests.support import inputs, warnings_about

FAST = {"cross_check": 0, "profile": "ideal"}


def test_a_sound_model_gets_no_warning(trained, yin_yang):
    report = spikeport.validate(trained, yin_yang, profile="loihi1", cross_check=0)
    assert report.warnings == ()
    assert report.guessing.accuracy == pytest.approx(1 / 3, abs=0.02)
    one_class = {key: yin_yang[key][yin_yang["y"] == 1] for key in "xy"}
    assert spikeport.validate(trained, yin_yang | one_class, **FAST).warnings == ()


def test_accuracy_near_chance(trained, yin_yang):
    report = spikeport.validate(trained, yin_yang | {"x": yin_yang["x"][::-1]}, **FAST)
    assert report.agreement == 1
    assert "--expect" in warnings_about("near chance", report)[0]


def test_an_error_like_that_of_answering_the_mean():
    x = inputs(200)
    report = spikeport.validate(
        relu([1, 0, 0, 0]), (x, x[:, 1]), calibration=inputs(100, 2), **FAST
    )
    assert report.guessing.mse == pytest.approx(x[:, 1].var())
    assert warnings_about("always answering the mean", report)


@pytest.mark.parametrize("task", ["classify", "regress"])
def test_a_score_far_below_that_of_training(task):
    x, fresh = inputs(1000, features=2), inputs(400, 2, features=2)

    def targets(rows):
        return rows[:, 0] > 0.5 if task == "classify" else rows[:, 0]

    network = spikeport.train((x, targets(x)), inputs=4, hidden=6, epochs=40)
    sound, moved = (
        spikeport.validate(network, (fresh + offset, targets(fresh)), calibration=x, **FAST)
        for offset in (0, 0.22)
    )
    assert not warnings_about("scored in training", sound)
    assert warnings_about("scored in training", moved)


@pytest.mark.parametrize(("lowest", "warned"), [(-1.0, True), (0.05, False)])
def test_what_a_clamp_changed_is_reported_and_kept(lowest, warned, tmp_path):
    weights = np.linspace(lowest, 1, 20).reshape(4, 5)
    ends = {"a.weight": np.eye(4), "b.weight": np.eye(5)[:3]}
    np.savez(tmp_path / "m.npz", **ends, **{"snn.w.weight": weights})
    path, x = tmp_path / "d.safetensors", inputs(10, 2)
    spikeport.map(tmp_path / "m.npz", "ideal", inputs(100), weight_bounds="0.12,9", output=path)
    report = spikeport.validate(path, x, cross_check=0)
    assert report.clamped.weights_changed == np.mean(weights < 0.12)
    assert "Clamped" in str(report)
    assert bool(warnings_about("--weight-bounds changed", report)) == warned
    outputs = spikeport.load(tmp_path / "m.npz", weight_bounds="0.12,9")(x)
    confirmed = spikeport.validate(path, x, expect=outputs, cross_check=0)
    assert not warnings_about("--weight-bounds", confirmed)


@pytest.mark.parametrize("profile", ["ideal", "loihi1"])
@pytest.mark.parametrize("network", [minimum(20, 0.01), maximum(20, 0.01), relu([1, -1] * 10)])
def test_the_host_alone_can_be_the_answer(network, profile):
    x = inputs(600, features=20)
    report = spikeport.validate(network, x, profile=profile, cross_check=0)
    assert warnings_about("never fired", report)


def test_the_silent_chip_is_what_a_chip_without_spikes_gives(trained, yin_yang):
    deployment = spikeport.map(trained, "lif", yin_yang)
    dead = deployment.changed(thresholds=1e9 * deployment.thresholds)
    alive, silent = (spikeport.validate(d, yin_yang, cross_check=0) for d in (deployment, dead))
    assert alive.silent_chip.agreement == silent.agreement
    assert alive.silent_chip.output_error_rms == pytest.approx(silent.output_error.rms)
    assert warnings_about("never fired", silent)


def test_moments_merge_without_cancelling():
    values, merged = 1e9 + inputs(100), Moments()
    for part in np.split(values, [7, 60]):
        merged += Moments(part)
    assert merged.variance == pytest.approx(inputs(100).var(axis=0).mean(), rel=1e-5)
