"""The mismatch of each neuron's gain, which is the largest on dynap-se2."""

import numpy as np
import pytest

import spikeport
from hardware_profiles.corrections import outdated_figures
from hardware_profiles.loading import from_tree
from tests.support import changed, inputs, layered, warnings_about


def test_the_spreads_follow_from_ten_percent_in_each_parameter():
    """The formulas are those of the circuit in Rockpool's `DynapSim`."""
    random = np.random.default_rng(0)

    def varied():
        return random.normal(1, 0.1, 100_000)

    kappa, thermal = (0.75 * varied() + 0.66 * varied()) / 1.41, varied()
    pulse = varied() * varied() / varied()
    current = pulse * kappa * varied() / (thermal * varied())
    slope, tau = current * kappa / (thermal * varied()), thermal * varied() / (kappa * varied())
    threshold = 1 + np.log(varied() / varied()) / (0.1 * 0.705 / 0.025)
    noise = spikeport.profiles("dynap-se2").noise
    found = [np.log(slope).std(), np.log(tau).std(), threshold.std()]
    assert [noise.gain_spread, noise.tau_spread, noise.threshold_spread] == pytest.approx(
        found, rel=0.03
    )


def test_a_gain_scales_a_ramps_time_and_changes_no_other_draw():
    network, x = layered([1, 1000]), inputs(2)
    others = {"noise__threshold_spread": 0.05, "noise__weight_spread": 0.1}
    rises = []
    for gain in (0.0, 0.35):
        profile = changed("ideal", noise__gain_spread=gain, **others)
        deployment = spikeport.map(network, profile, x, plain=True, window=1e4)
        rises.append(spikeport.simulate(deployment, x, chip=3).chip_times[0, 1:])
    logs = np.log(rises[1] / rises[0])
    assert (logs.mean(), logs.std()) == pytest.approx((0, 0.35), abs=0.03)


def test_slow_neurons_fire_within_the_window():
    network, x = layered([8, 30]), inputs(60)
    report = spikeport.validate(
        network, inputs(20, 2), profile="dynap-se2", calibration=x, chips=5, cross_check=0
    )
    assert not warnings_about("stayed silent", report)
    assert not warnings_about("optimistic", report)


def test_the_released_profile_is_outdated():
    profile = spikeport.profiles("dynap-se2")
    assert not list(outdated_figures(profile))
    tree = profile.tree
    del tree["noise"]["gain_spread"]
    tree["noise"]["tau_spread"]["value"] = 0.1
    assert "neuron's gain" in next(outdated_figures(from_tree(tree, "a copy")))
