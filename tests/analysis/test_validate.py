import json
import re
import subprocess
import sys
from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np
import pytest
import scipy.stats

import spikeport
from simulator.continuous import lockstep
from tests.support import TRAINED, changed, figures_of, from_matrices, inputs, layered

QUICK = ("--cross-check", 0, "--json")
CONTRACT = """samples window agreement agreement_original_decoder accuracy.analytic
accuracy.deployed deviation.max deviation.rms output_error.max output_error.rms mse.analytic
mse.deployed counts.spikes counts.silent counts.synaptic_events counts.neuron_updates
counts.host_macs energy.joules energy.lower_bound_joules"""


def test_the_report_follows_from_the_saved_spikes(run, data_file, yin_yang):
    outcome = run(
        "validate", TRAINED, data_file, "--weight-bits", 3, "--save-spikes", "--out", "out"
    )
    report, saved = json.loads(Path("out/report.json").read_text()), np.load("out/spikes.npz")
    figures = {key: reduce(dict.get, key.split("."), report) for key in CONTRACT.split()}
    assert (outcome.status, report["cross_check"]["verdict"]) == (0, "agrees")
    deviations = (saved["deployed_times"] - saved["analytic_times"]) / report["window"]
    errors = saved["deployed_outputs"] - saved["analytic_outputs"]
    labels = saved["analytic_outputs"].argmax(axis=1), saved["deployed_outputs"].argmax(axis=1)
    expected = {
        "samples": 300,
        "agreement": np.mean(labels[0] == labels[1]),
        "accuracy.analytic": np.mean(labels[0] == yin_yang["y"]),
        "accuracy.deployed": np.mean(labels[1] == yin_yang["y"]),
        "deviation.max": np.abs(deviations).max(),
        "deviation.rms": np.sqrt(np.mean(deviations**2)),
        "output_error.max": np.abs(errors).max(),
        "output_error.rms": np.sqrt(np.mean(errors**2)),
        "counts.spikes": 30,
        "counts.host_macs": 4 * 16 + 30 * 3,
    }
    assert {key: figures[key] for key in expected} == pytest.approx(expected)
    unknown = (
        "mse.deployed",
        "counts.neuron_updates",
        "energy.joules",
        "energy.lower_bound_joules",
    )
    assert [figures[key] for key in unknown] == [None] * 4
    test = scipy.stats.binomtest(int(np.sum(labels[1] == yin_yang["y"])), 300)
    interval = test.proportion_ci(method="wilson")
    assert report["accuracy"]["deployed_interval"] == pytest.approx(list(interval))
    page = Path("out/report.html").read_text()
    assert page.count("data:image/png") == 3
    assert not re.search(r'(src|href)="(?!data:)', page)
    assert {"raster.pdf", "traces.pdf", "deviation.pdf", "levels.csv"} <= {
        p.name for p in Path("out").iterdir()
    }
    run("validate", TRAINED, data_file, *QUICK, "--out", "out")
    assert not Path("out/spikes.npz").exists()  # it would pass for the new run's


def test_counts_and_energy_by_hand():
    # In steps: inputs at 0 and 4, and one too late to send; the neurons cross at 7 and 12.
    network = from_matrices([[0.1, 0.1, 0.1], [0.05, 0.05, 0.05]])
    profile = changed("loihi1", stepped__step="1 us", energy__power="1 mW", reset__per_core="0 s")
    settings = {"window": 20.0, "steps": 20, "plain": True, "calibration": np.eye(3)}
    report = spikeport.validate(network, [[0, 4.2, 50]], profile=profile, **settings)
    counts = report.counts
    assert (counts.input_spikes, counts.spikes, counts.synaptic_events) == (2, 2, 4)
    assert (counts.neuron_updates, counts.messages, counts.hops) == (2 * 21, 2, 0)
    picojoules = 4 * 23.6 + 42 * 52 + counts.active_updates * 29 + 2 * 1.7 + 21 * 1000
    picojoules += (2 + 2) * 1.7 + (2 * 52 + 1000)  # input and output spikes; the reset
    assert report.energy.joules == pytest.approx(picojoules * 1e-12, abs=0)
    assert report.early_stop.neuron_updates in (2 * 13, 2 * 14)  # the threshold is rounded
    assert report.early_stop.energy.joules < report.energy.joules


def test_an_unknown_part_leaves_the_total_unknown():
    def energy(profile):
        return spikeport.validate(
            layered([3, 2]), inputs(50), profile=profile, cross_check=0
        ).energy

    partial = energy("spinnaker2")
    assert (partial.joules, partial.parts["spikes"]) == (None, None)
    assert partial.lower_bound_joules == pytest.approx(0.129 * 0.235 + 258 * 2.19e-9, rel=1e-6)
    assert energy("loihi2").lower_bound_joules is None
    assert energy("brainscales2").parts["power × time"] == pytest.approx(0.2 * 6e-6)


def test_a_silent_output_counts_at_the_windows_end_and_a_late_hidden_spike_does_not():
    network = from_matrices([[4.0], [0.1]], [[4.0, 1.0], [0.5, 0.1]])
    report = spikeport.validate(network, np.zeros((10, 1)), profile="ideal", window=1.0)
    assert (report.counts.silent, report.levels[0].silent) == (1, 1)
    assert report.deviation.max == pytest.approx(1.25)
    assert report.levels[0].deviation.max < 1e-12
    assert any("silent" in warning for warning in report.warnings)


def test_ties_are_counted():
    network = replace(layered([3, 2]), clip=(100, 101))
    with pytest.warns(spikeport.SpikeportWarning) as caught:
        report = spikeport.validate(network, inputs(50), cross_check=0)
    assert (report.ties.analytic, report.ties.deployed) == (40, 40)
    assert any("tie" in str(warning.message) for warning in caught)


def test_regression(run):
    network, x = layered([5, 4], outputs=1), inputs(200)
    spikeport.save(network, "model.npz")
    rows = np.hstack([x, network(x) + 0.5])
    np.savetxt("data.csv", rows, delimiter=",", header="a,b,c,d,height", comments="")
    report = run("validate", "model.npz", "data.csv", "--target", "height", *QUICK).json
    assert report["mse"] == pytest.approx({"analytic": 0.25, "deployed": 0.25}, abs=1e-3)
    assert (report["agreement"], report["accuracy"]["deployed"]) == (None, None)
    run("validate", "model.npz", "data.csv").refused("height", "--target")
    outcome = run("validate", "model.npz", "data.csv", "--target", "height", "--min-agreement", 0.9)
    outcome.refused("regression")


def test_which_samples_calibrate(trained, yin_yang):
    x = yin_yang["x"]
    fifth = spikeport.validate(trained, x, cross_check=0, seed=3)
    assert (fifth.samples, fifth.samples_seen_in_calibration) == (240, 0)
    assert "held-out fifth" in fifth.mapping.calibration
    seen = spikeport.validate(trained, x, calibration=x[:120].astype(np.float32), cross_check=0)
    assert (seen.samples, seen.samples_seen_in_calibration) == (300, 120)
    assert any("120 of the 300" in warning for warning in seen.warnings)
    assert spikeport.validate(trained, yin_yang, limit=7, cross_check=0).samples == 7


def test_inputs_on_another_scale_are_warned_of(trained, yin_yang):
    report = spikeport.validate(trained, yin_yang | {"x": 255 * yin_yang["x"]}, cross_check=0)
    assert any("calibration saw" in warning for warning in report.warnings)


def test_chunks_do_not_change_the_report(trained, yin_yang, monkeypatch):
    deployment = spikeport.map(trained, "brainscales2", yin_yang, plain=True)
    whole = spikeport.validate(deployment, yin_yang, chips=2, cross_check=0)
    monkeypatch.setattr("snn_base.rows._CHUNK_VALUES", 1000)
    pieces = spikeport.validate(deployment, yin_yang, chips=2, cross_check=0)
    assert pieces.agreement == whole.agreement
    for key in ("deviation", "output_error", "counts"):
        assert pieces[key].to_dict() == pytest.approx(whole[key].to_dict())


def test_a_saved_deployment_validates_alone(run, data_file):
    mapped = run(
        "map", TRAINED, "--profile", "loihi1", "--calibration", data_file, "-o", "d.safetensors"
    )
    assert (mapped.status, "128 steps" in mapped.out) == (0, True)
    direct = run("validate", TRAINED, data_file, "--profile", "loihi1", *QUICK).json
    assert figures_of(run("validate", "d.safetensors", data_file, *QUICK).json) == figures_of(
        direct
    )
    assert (
        run("inspect", "d.safetensors", "--json").json["deployment"]["window"] == direct["window"]
    )
    for flag in (["--steps", 64], ["--plain"], ["--profile", "lif"]):
        run("validate", "d.safetensors", data_file, *flag).refused(flag[0], "deployment")


@pytest.mark.parametrize(
    ("flag", "loose", "tight"),
    [("--min-agreement", 0.1, 1), ("--max-deviation", 9, 1e-6), ("--max-output-error", 1e9, 1e-6)],
)
def test_tolerances(run, data_file, flag, loose, tight):
    command = ("validate", TRAINED, data_file, "--weight-bits", 2, "--plain", *QUICK, flag)
    assert run(*command, loose).status == 0
    outcome = run(*command, tight)
    assert (outcome.status, flag in outcome.json["failures"][0]) == (1, True)


def test_expect_catches_a_misread_model(run, trained, yin_yang):
    np.save("x.npy", yin_yang["x"])
    outputs = trained(yin_yang["x"]).astype(np.float32)
    np.save("right.npy", outputs)
    np.save("wrong.npy", outputs * 1.01)
    np.save("short.npy", outputs[:5])
    command = ("validate", TRAINED, "x.npy", *QUICK, "--expect")
    assert run(*command, "right.npy").json["expect"]["matches"]
    assert run(*command, "wrong.npy").status == 1
    run(*command, "short.npy").refused("(300, 3)")


def test_a_corrupt_native_engine_is_caught_by_brian2(run, data_file, monkeypatch):
    real = lockstep.level
    monkeypatch.setattr(
        lockstep, "level", lambda t, b, theta, *rest: real(t, b, 1.003 * theta, *rest)
    )
    outcome = run("validate", TRAINED, data_file, "--json")
    assert (outcome.status, outcome.json["cross_check"]["verdict"]) == (4, "disagrees")


def test_crowded_arrivals_do_not_fail_the_cross_check():
    # Many strong inputs share the step of the crossing, where a stamp is at its worst.
    network, x = from_matrices([np.geomspace(1e2, 1e7, 40)]), np.linspace(0, 4e-3, 40)[None, :]
    report = spikeport.validate(network, x, calibration=x, profile="ideal", window=4.0)
    assert (report.cross_check.verdict, report.cross_check.steps) == ("agrees", 10_000)


def test_the_brian2_engine_gives_the_same_report(run, data_file):
    command = ("validate", TRAINED, data_file, "--limit", 20, "--plain", *QUICK)
    native, brian = run(*command).json, run(*command, "--engine", "brian2").json
    assert brian["deviation"] == pytest.approx(native["deviation"], abs=1e-5)
    assert brian["counts"] == native["counts"]


@pytest.mark.parametrize(
    ("arrays", "flags", "words"),
    [
        ({"x": np.zeros((0, 4))}, [], ["empty"]),
        ({"x": np.zeros((9, 5))}, [], ["5 features", "takes 4"]),
        ({"x": np.full((9, 4), np.nan)}, [], ["is nan"]),
        ({"x": np.zeros((9, 4)), "y": np.arange(9)}, [], ["labels from 0 to 8", "0 to 2"]),
        ({"x": np.zeros((9, 4)), "y": np.zeros(8)}, [], ["9 samples but 8 targets"]),
        ({"images": np.zeros((9, 4))}, [], ["images", "needs x"]),
        ({"x": np.zeros((9, 4))}, ["--profile", "lfi"], ["'lfi'", "lif"]),
        ({"x": np.zeros((9, 4))}, ["--window", "nan"], ["--window is nan"]),
        ({"x": np.zeros((9, 4))}, ["--limit", 0], ["--limit is 0"]),
        ({"x": np.zeros((9, 4))}, ["--engine", "nest"], ["--engine", "brian2"]),
        ({"x": np.zeros((9, 4))}, ["--profile", "loihi1", "--weight-bits", 9], ["9", "has 8"]),
        ({"x": np.zeros((9, 4))}, ["--out", "bad.npz"], ["is a file"]),
    ],
)
def test_bad_input_gets_one_line(run, arrays, flags, words):
    np.savez("bad.npz", **arrays)
    run("validate", TRAINED, "bad.npz", *flags).refused(*words)


def python(code, folder):
    return subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)


def test_a_native_run_imports_nothing_heavy(tmp_path):
    code = f"""
import sys, spikeport.cli
assert "numpy" not in sys.modules
spikeport.validate({str(TRAINED)!r}, "yin-yang", cross_check=0)
print([name for name in ("torch", "brian2", "matplotlib", "networkx") if name in sys.modules])
"""
    assert python(code, tmp_path).stdout == "[]\n"


def test_a_users_own_simulator_module_is_named(tmp_path):
    (tmp_path / "simulator.py").touch()
    assert (
        "simulator.py hides Spikeport's own package" in python("import spikeport", tmp_path).stderr
    )
