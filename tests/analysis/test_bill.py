"""The whole bill: chip, reset and host, beside a ReLU network on the host alone."""

import csv
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import spikeport
from tests.relu_networks import images, small_cnn
from tests.support import TRAINED, changed, inputs, layered, synapse_arrays


def report_on(profile, network=None, **options):
    network = network or layered([4, 3])
    return spikeport.validate(network, inputs(100), profile=profile, cross_check=0, **options)


def test_the_host_is_added_to_the_chip(tmp_path):
    (tmp_path / "mine.toml").write_text('multiply_add = "2 nJ"')
    for host, joules in (
        ("datapath-45nm", 4.6e-12),
        ("GPU", 3e-10),
        (tmp_path / "mine.toml", 2e-9),
    ):
        report = report_on("loihi1", host=host)
        energy = report.energy
        assert energy.host_joules == pytest.approx((4 * 4 + 3 * 3) * joules, abs=0)
        assert energy.system_joules == energy.joules + energy.host_joules
        assert report.baseline.break_even_macs == pytest.approx(energy.system_joules / joules)
        assert (report.baseline.macs, energy.host in str(report)) == (None, True)
    assert "--encoder direct" in report.baseline.verdict
    with pytest.raises(spikeport.ProfileError, match="cortex-a"):
        report_on("loihi1", host="arm")


def test_static_power_of_the_cores_in_use_and_of_whole_chips():
    report = report_on("loihi1", steps=20)
    # Each input spike is one message to the one core, which is then cleared.
    seconds = 21 * report.timing.step_seconds + report.counts.input_spikes * 0.55e-6 + 155e-6
    energy = report.energy
    assert (report.timing.reset_steps, report.timing.run_steps) == (1, 21)
    assert 0.6e-6 + 3 * 6e-9 < report.timing.step_seconds < 0.65e-6
    assert report.timing.samples_per_second == pytest.approx(1 / seconds)
    assert energy.whole_chip_joules - energy.joules == pytest.approx(127 * 0.82e-3 * seconds)
    energy = report_on("spinnaker1").energy
    assert energy.static_watts == pytest.approx(0.35 / 16, rel=0.01)
    assert energy.whole_chip_static_watts == pytest.approx(0.35, rel=0.01)


def test_an_unknown_reset_is_not_free():
    report = report_on("dynap-se2")
    assert report.energy.system_joules is report.timing.samples_per_second is None
    assert report.energy.system_lower_bound_joules > report.energy.joules
    assert "without the reset" in " ".join(str(report).split())


def back_to_back(deployment, x, pause, cleared):
    """First spikes on a Loihi-like chip whose state lives on; `cleared` is held at 0 in a pause."""
    synapses, size = synapse_arrays(deployment), deployment.program.n_total
    steps, sent = int(deployment.program.latency), deployment.encode(x)[1]
    state = {"u": np.zeros(size), "v": np.zeros(size), "buffer": np.zeros((64, size))}
    first = np.full((len(x), size), np.inf)
    for sample, step in np.ndindex(len(x), steps + pause):
        state["u"] += state["buffer"][0]
        state["buffer"] = np.vstack([state["buffer"][1:], np.zeros(size)])
        state["v"] += state["u"]
        for name in cleared if step >= steps else ():
            state[name][:] = 0
        fires = (state["v"] > deployment.thresholds) & np.isinf(first[sample])
        fires[: deployment.program.n_inputs] = sent[sample] == step
        first[sample, fires], state["v"][fires] = step, 0
        _, targets, weights, delays = (a[fires[synapses["sources"]]] for a in synapses.values())
        np.add.at(state["buffer"], (delays.astype(int), targets), weights)
    return first


@pytest.mark.parametrize(
    ("profile", "cleared"), [("loihi1", ["u", "v", "buffer"]), ("loihi2", ["u", "v"])]
)
def test_samples_run_back_to_back_on_one_chips_state(profile, cleared):
    x = inputs(20)
    deployment = spikeport.map(layered([5, 4, 3], delay=2.0), profile, x, steps=24, plain=True)
    pause = spikeport.inspect(deployment).deployment.timing.reset_steps
    apart = spikeport.simulate(deployment, x).chip_times
    assert np.array_equal(back_to_back(deployment, x, pause, cleared), apart)
    assert not np.array_equal(back_to_back(deployment, x, 1, ["u", "v"]), apart)


def test_an_analog_chip_waits_until_its_currents_have_faded():
    deployment = spikeport.map(layered([5, 4]), "brainscales2", inputs(100))
    wait_s = spikeport.inspect(deployment).deployment.timing.reset_seconds
    level, thresholds = deployment.levels[0], deployment.thresholds[5:]
    left = np.bincount(level.targets, level.weights) * np.exp(-wait_s / 30e-6)
    assert (left * deployment.program.latency / thresholds).max() == pytest.approx(0.01)
    with pytest.raises(spikeport.ProfileError, match="finite"):
        changed("ideal", reset__clears="potential")


def test_a_relu_network_is_its_own_baseline():
    macs = 6 * 5 * 4 * 18 + 3 * 2 * 4 * 36 + 24 * 12 + 12 * 3
    for host, winner in (("datapath-45nm", "alone needs less"), ("cpu", "lost with whole chips")):
        options = {"profile": "loihi1", "steps": 8, "host": host, "cross_check": 0}
        report = spikeport.validate(small_cnn(), images(100), **options)
        assert report.baseline.macs == macs
        assert report.baseline.joules == macs * report.energy.multiply_add_joules
        assert winner in report.verdict


def test_the_users_baseline_is_scored_on_the_same_samples(trained, yin_yang):
    torch.manual_seed(0)
    module = nn.Sequential(nn.Linear(4, 7), nn.ReLU(), nn.Linear(7, 3))
    labels = module(torch.tensor(yin_yang["x"]).float()).argmax(dim=1).numpy()
    baseline = spikeport.validate(trained, yin_yang, baseline=module, cross_check=0).baseline
    assert (baseline.macs, baseline.accuracy) == (49, np.mean(labels == yin_yang["y"]))
    with pytest.raises(spikeport.InputError, match="4 features and 3 outputs"):
        spikeport.validate(trained, yin_yang, baseline=module[:2])


def test_compare_tunes_each_chip_first(run, data_file):
    given = ("compare", TRAINED, data_file, "--profiles", "loihi1,ideal", "--json")
    default = run(*given).json["rows"][0]["report"]
    tuned, ideal = run(*given, "--min-agreement", 0.9, "--margin", 0.03, "--out", "out").json[
        "rows"
    ]
    assert tuned["chosen"]["steps"] == tuned["report"]["timing"]["steps"] < 64
    assert tuned["report"]["energy"]["system_joules"] < default["energy"]["system_joules"] / 2
    assert (tuned["meets"], ideal["chosen"]) == (True, None)
    row = next(csv.DictReader(Path("out/compare.csv").read_text().splitlines()))
    assert float(row["timing.samples_per_second"]) > 1000
    assert Path("out/tradeoff.pdf").exists()


def test_a_margin_makes_the_target_stricter_only_while_tuning(trained, yin_yang):
    options = {"profile": "loihi1", "plain": True}
    tuning = spikeport.tune(trained, yin_yang, min_agreement=0.8, margin=0.15, **options)
    assert all(trial.meets == (trial.agreement >= 0.95) for trial in tuning.trials)
    assert any(0.8 < trial.agreement < 0.95 for trial in tuning.trials)
    assert (tuning.target, tuning.confirmed) == ({"min_agreement": 0.8}, True)
    with pytest.raises(spikeport.MappingError, match="--margin"):
        spikeport.tune(trained, yin_yang, min_agreement=0.99, margin=0.5)
