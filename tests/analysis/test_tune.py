import numpy as np
import pytest

import spikeport
from spikeport.analysis.tuning.knobs import Knob, best, search
from spikeport.results.tuning import Trial
from tests.support import TRAINED, from_matrices, inputs, layered

DATA = {"x": 0.1 + 0.8 * inputs(200, 2), "x_train": inputs(600)}


def test_it_saves_the_cheapest_deployment_that_meets_the_target(run, data_file, tmp_path):
    flags = ["--profile", "loihi2", "--min-agreement", 0.95, "-o", "tuned.safetensors"]
    outcome = run("tune", TRAINED, data_file, *flags, "--json", "--out", "out")
    assert outcome.status == 0, outcome.err
    steps = outcome.json["chosen"]["steps"]
    assert [t["meets"] for t in outcome.json["trials"] if t["value"] < steps].count(True) == 0
    assert max(t["value"] for t in outcome.json["trials"] if t["value"] < steps) > 0.8 * steps
    assert spikeport.load("tuned.safetensors").program.steps == steps
    again = run("validate", "tuned.safetensors", data_file, "--json", "--cross-check", 0)
    assert again.json["agreement"] == outcome.json["report"]["agreement"]
    written = {path.name for path in (tmp_path / "out").iterdir()}
    assert written == {"tune.csv", "tune.html", "tune.json", "tune.pdf"}


def test_the_scored_samples_do_not_steer_the_choice():
    settings = {"profile": "lif", "max_deviation": 1e-3, "plain": True}
    first = spikeport.tune(layered([8, 6]), DATA, **settings)
    second = spikeport.tune(layered([8, 6]), DATA | {"x": DATA["x"][:9]}, **settings)
    assert first.trials == second.trials
    assert first.confirmed
    assert 2e-4 < first.report.deviation.max <= 1e-3


def test_a_target_out_of_reach_names_what_blocks_it(tmp_path):
    settings = {"profile": "ideal", "weight_bits": 2, "vary": "tau-ratio", "max_deviation": 1e-5}
    with pytest.raises(spikeport.ToleranceError, match="weight rounding blocks") as caught:
        spikeport.tune(layered([8, 6]), DATA, **settings, output=tmp_path / "d", out=tmp_path)
    assert caught.value.report.chosen is None
    assert not (tmp_path / "d").exists()


def test_it_finds_a_dip_between_two_rungs():
    def attempt(values):
        for value in values:
            error = 0.9 + abs(np.log(value / 90))
            errors = {"max": error, "rms": error, "bias": 0}
            yield Trial(setting="steps", value=value, meets=error < 1, miss=error, deviation=errors)

    found = best(search(Knob("steps", (16, 32, 64, 128, 256, 512), True), attempt))
    assert found.meets


def test_it_needs_a_target(run, data_file):
    run("tune", TRAINED, data_file).refused("--min-agreement")
    run("tune", TRAINED, data_file, "--min-agreement", 0.9, "--vary", "steps").refused("--vary")


def test_it_climbs_on_past_rungs_that_are_no_better():
    def attempt(values):
        for value in values:
            error = 0.5 if value >= 512 else 9 + value / 1000
            errors = {"max": error, "rms": error, "bias": 0}
            yield Trial(setting="steps", value=value, meets=error < 1, miss=error, deviation=errors)

    ladder = tuple(2**k for k in range(2, 13))
    assert best(search(Knob("steps", ladder, True), attempt)).value == 512


def test_a_chain_of_50_levels_gets_the_steps_that_it_needs():
    chain = from_matrices(*([[1 + level / 7]] for level in range(50)))
    x = inputs(200, features=1)
    tuning = spikeport.tune(chain, x, profile="loihi2", max_deviation=0.01, plain=True)
    assert tuning.confirmed
    assert tuning.chosen["steps"] > 64


def test_a_deployment_that_missed_its_target_says_so_ever_after(run):
    np.savez("data.npz", x=3 * inputs(50, 2), x_train=DATA["x_train"])
    spikeport.save(layered([8, 6]), "m.safetensors")
    flags = ("--max-deviation", 1e-3, "--plain", "-o", "d.safetensors")
    outcome = run("tune", "m.safetensors", "data.npz", *flags)
    assert outcome.status == 1
    assert "saved to d.safetensors although it misses the target" in outcome.err
    later = run("validate", "d.safetensors", "data.npz", "--cross-check", 0)
    assert "missed the target that it was tuned for" in later.err
