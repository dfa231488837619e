"""Past the range of a chip's time constants, a network does not fit."""

import nir
import numpy as np
import pytest

import spikeport
from hardware_profiles.corrections import outdated_figures
from hardware_profiles.loading import overridden
from tests.support import inputs, layered

NETWORK, X = layered([4, 3]), inputs(40)


@pytest.mark.parametrize(
    ("profile", "ratio", "limit"),
    [
        ("brainscales2", 1000, "0.06 ms"),
        ("brainscales2", 0.06, "0.0005 ms"),
        ("dynap-se2", 11, "210 ms"),
    ],
)
def test_a_ratio_past_the_range_does_not_fit(run, profile, ratio, limit):
    spikeport.save(NETWORK, "m.safetensors")
    np.save("x.npy", X)
    outcome = run("validate", "m.safetensors", "x.npy", "--profile", profile, "--tau-ratio", ratio)
    outcome.refused("tau_mem", limit, "--tau-ratio from", status=3)


def test_the_ends_of_the_offered_range_fit():
    with pytest.raises(spikeport.DoesNotFitError, match=r"from 0\.084 to 5\."):
        spikeport.map(NETWORK, "brainscales2", X, tau_ratio=5.01)
    for ratio in (0.084, 5):
        spikeport.map(NETWORK, "brainscales2", X, tau_ratio=ratio, plain=True)


def test_a_profile_of_ones_own_must_state_its_longer_range():
    chip = overridden(spikeport.profiles("brainscales2"), {"continuous.tau_syn": "90 us"}, "test")
    with pytest.raises(spikeport.DoesNotFitError, match="tau_syn_max"):
        spikeport.map(NETWORK, chip, X)
    assert "cannot be set to the tau_syn" in next(outdated_figures(chip))
    chip = overridden(chip, {"continuous.tau_syn_max": "100 us"}, "test")
    spikeport.map(NETWORK, chip, X, plain=True)
    assert not list(outdated_figures(chip))


def test_a_chips_own_weights_open_with_any_window(tmp_path):
    x, path = np.linspace(0, 9, 80).reshape(20, 4), tmp_path / "own.safetensors"
    own = {"chip_weights": True, "time_unit": "us", "output": path}
    assert spikeport.map([np.full((2, 4), 63)], "brainscales2", x, **own) == spikeport.load(path)


def test_a_leak_that_the_chip_cannot_slow_down_matters_for_longer_samples():
    neurons = nir.IF(r=np.full(2, 1000.0), v_threshold=np.ones(2))
    graph = nir.NIRGraph.from_list(nir.Linear(0.3 * np.eye(2)), neurons)
    leaky = {"stepped.potential_decays": {"least": 1, "most": 16, "exponents": [-4]}}
    leaky["stepped.potential_decay"] = {"numerator": 1, "bits": 4}
    chip = overridden(spikeport.profiles("loihi1"), leaky, "test")
    flags = {"framework": "nir", "dt": 1e-3, "reset": "zero", "plain": True}
    with pytest.raises(spikeport.DoesNotFitError, match=r"longest on loihi1 is 16 steps"):
        spikeport.map(graph, chip, np.ones((3, 17, 2)), **flags)
    spikeport.map(graph, chip, np.ones((3, 16, 2)), **flags)


def _taus_us(deployment):
    rule = deployment.profile.continuous
    return pytest.approx([1e6 * rule.tau_mem, 1e6 * rule.tau_syn])


def test_the_shortest_that_keep_the_labels_are_chosen(trained, yin_yang, tmp_path):
    x, y = spikeport.yin_yang("train")
    data = yin_yang | {"x_train": x[:2000], "y_train": y[:2000]}
    quiet = dict.fromkeys(["noise.threshold_spread", "noise.trial_threshold_spread"], 0.001)
    chip = overridden(spikeport.profiles("brainscales2"), quiet, "test")
    chosen = spikeport.map(trained, chip, data, output=tmp_path / "d.safetensors")
    assert _taus_us(chosen) == [6, 6]
    report = spikeport.validate(tmp_path / "d.safetensors", data, profile=chip, cross_check=0)
    assert "time constants of 6 µs" in report.mapping.passes
    assert report.agreement >= 0.98 and report.energy.joules < 16e-6
    assert _taus_us(spikeport.map(trained, chip, data, tau_ratio=3)) == [18, 18]


def test_long_ones_stay_where_leak_matters_or_the_user_typed_them():
    quiet = {"noise.threshold_spread": None, "noise.trial_threshold_spread": None}
    chip = overridden(spikeport.profiles("brainscales2"), quiet, "test")
    found = spikeport.map(NETWORK, chip, inputs(200))
    assert _taus_us(found) == [60, 30]
    assert "time constants of 60 and 30 µs" in found.source.passes
    typed = spikeport.map(NETWORK, overridden(chip, {"continuous.tau_syn": "20 us"}, "test"), X)
    assert _taus_us(typed) == [60, 20]
    assert not any("time constants" in each for each in typed.source.passes)
