import numpy as np
import pytest

import spikeport
from tests.support import TRAINED, changed, inputs, layered

WIDE = {"bits": 48, "overflow": "saturate"}
EXACT_STEPS = {
    "weights__bits": 20,
    "stepped__current": WIDE,
    "stepped__potential": WIDE,
    "stepped__threshold_max": 2**40,
    "stepped__refractory_max": 10**6,
}
NETWORK, DELAYED = layered([8, 6, 5]), layered([8, 6], delay=0.5)
DATA = {"x": inputs(200, 2), "x_train": inputs(400)}
# Scored samples lie within the calibrated window, unless the case shortens it.
DATA["x"] = 0.1 + 0.8 * DATA["x"]


def explained(model, **settings):
    return spikeport.validate(model, DATA, explain=True, cross_check=0, **settings)


@pytest.mark.parametrize(
    ("effect", "network", "settings", "flag"),
    [
        ("leak", NETWORK, {"profile": "lif"}, "--tau-ratio"),
        ("leak", NETWORK, {"profile": "lif", "plain": True}, "--plain"),
        ("weight rounding", NETWORK, {"profile": "ideal", "weight_bits": 4}, "--weight-bits 5"),
        ("delay rounding", DELAYED, {"profile": changed("ideal", continuous__delays=False)}, "--"),
        ("time grid", NETWORK, {"profile": changed("ideal", continuous__tick="0.2 ms")}, "--"),
        ("time grid", NETWORK, {"profile": changed("loihi2", **EXACT_STEPS)}, "--steps 256"),
        (
            "mismatch",
            NETWORK,
            {"profile": changed("ideal", noise__weight_spread=0.05), "chips": 3},
            "--calibrate-per-chip",
        ),
        ("window's end", NETWORK, {"profile": "ideal", "window": 1.5}, "--window"),
    ],
)
def test_a_lone_fault_gets_the_whole_error(effect, network, settings, flag):
    budget = explained(network, **settings).budget
    shares = {own.name: own.share for own in budget.effects}
    assert budget.largest == effect
    assert 0.95 <= shares.pop(effect) <= 1.05
    assert sum(filter(None, shares.values())) < 0.05
    assert flag in budget.advice


def test_overflow_alone_gets_the_whole_error():
    deployment = spikeport.map(NETWORK, changed("loihi2", **EXACT_STEPS), DATA, steps=2000)
    # The mapper avoids overflow, so the register is narrowed behind its back.
    bits = int(np.log2(deployment.levels[0].weights.max())) + 1
    narrow = {"stepped__current": {"bits": bits, "overflow": "saturate"}, "stepped__steps": [2000]}
    report = explained(deployment.changed(profile=changed("loihi2", **EXACT_STEPS | narrow)))
    assert report.budget.largest == "overflow"
    assert report.budget.effects[-1].share >= 0.95


def test_a_damaged_neuron_is_named():
    deployment = spikeport.map(NETWORK, "ideal", DATA)
    thresholds = deployment.thresholds.copy()
    thresholds[10] *= 1.3
    budget = explained(deployment.changed(thresholds=thresholds)).budget
    assert (budget.largest, budget.first_level, budget.neurons[0].neuron) == ("interaction", 1, 10)


@pytest.mark.parametrize("profile", ["loihi1-lava", "spinnaker1", "xylo-audio2", "brainscales2"])
def test_on_real_chips_the_effects_add_up_to_about_the_whole(profile):
    assert abs(explained(NETWORK, profile=profile, chips=3).budget.interaction.share) < 0.6


def test_the_page_runs_from_the_verdict_to_the_command(run, data_file, tmp_path):
    flags = ["--profile", "loihi1", "--explain", "--cross-check", 0]
    outcome = run("validate", TRAINED, data_file, *flags, "--out", "out")
    assert "time grid" in outcome.out
    page = (tmp_path / "out" / "report.html").read_text()
    parts = ['"verdict"', "Error budget", ">Spikes</h2", "Proven bounds", "Placement", "Counts and"]
    places = [page.index(part) for part in [*parts, "To reproduce", "--explain"]]
    assert places == sorted(places)
    assert "http" not in page.replace("base64", "").split("<img")[0]
    run("validate", TRAINED, data_file, "--cross-check", 0, "--out", "out")
    assert not (tmp_path / "out" / "budget.csv").exists()
