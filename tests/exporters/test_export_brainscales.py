"""The export to BrainScaleS-2. The script for the chip runs on a stand-in, and never a machine."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import spikeport
from mapper import Runner
from tests.support import changed, inputs, interpreter, layered

X, TICK = inputs(6), 8e-9
MEASURED = r"from (\S+) to (\S+)\), and its latency is (\S+) us"
STAND_IN = Path(__file__).with_name("brainscales_stand_in.py")


def affine(profile="brainscales2", **options):
    return spikeport.map(layered([6, 5, 3]), profile, inputs(30), plain=True, **options)


def signed():
    rng = np.random.default_rng(0)
    layers = [rng.uniform(0.5, 2, (5, 6)) * [1, 1, -0.4, 1, -0.3, 1]]
    ends = ((rng.random((6, 4)), None), (rng.random((2, 5)), None))
    network = spikeport.SignedNetwork.from_layers(ends[0], layers, ends[1])
    return spikeport.map(network, "brainscales2", inputs(30), plain=True, tau_ratio=1)


def on_stand_in(deployment, folder, x=X, gain=1.0, inhibition=1.0, spread=0.1):
    spikeport.export(deployment, "brainscales", folder, force=True)
    np.save(folder / "x.npy", x)
    chip = json.dumps({"gain": gain, "inhibition": inhibition, "spread": spread, "latency_us": 0.7})
    command = [sys.executable, STAND_IN, chip, "run.py", "x.npy", "out.npz", "--machine", "board"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def nominal(deployment):
    return Runner(deployment).run(X)


def test_the_table_adds_up_to_the_weights(tmp_path):
    program = (deployment := signed()).program
    spikeport.export(deployment, "brainscales", tmp_path)
    table = np.genfromtxt(tmp_path / "synapses.csv", int, delimiter=",", names=True)
    assert (table["weight"].min(), table["weight"].max()) == (-63, 63)
    assert len(table) == program.level_fan_in(0).sum()
    for source, target, weight, _ in zip(*program.synapses(), strict=True):
        own = table["weight"][(table["source"] == source) & (table["target"] == target)]
        assert own.sum() / 63 * program.strongest_synapse(0) == pytest.approx(weight)
    assert "never run on the makers' software" in " ".join(
        (tmp_path / "README.md").read_text().split()
    )


@pytest.mark.parametrize(
    ("deployed", "chip"),
    [(lambda: affine(tau_ratio=1), {"gain": 1.6}), (signed, {"gain": 0.8, "inhibition": 1.3})],
)
def test_the_script_makes_up_for_the_gain_that_it_measures(tmp_path, deployed, chip):
    done = on_stand_in(deployment := deployed(), tmp_path, **chip)
    assert done.returncode == 0, done.stderr
    recording, ours = np.load(tmp_path / "out.spikes.npz"), nominal(deployment)
    expected = ours.chip_times[recording["sample"].astype(int), recording["neuron"].astype(int)]
    assert len(expected) == ours.counts[:, deployment.program.spiking].sum() > 20
    # Scaled weights are rounded again, which moves a spike near its potential's peak further.
    assert np.median(abs(recording["time"] - expected)) < 2 * TICK
    low, high, latency = map(float, re.search(MEASURED, done.stdout).groups())
    spread = 1 + 0.1 * np.sin(7 * np.arange(len(ours.counts[0, deployment.program.spiking])))
    truth = (chip["gain"] * spread.min(), chip["gain"] * spread.max(), 0.7)
    assert (low, high, latency) == pytest.approx(truth, rel=0.01)
    report = spikeport.validate(deployment, X, recorded=tmp_path / "out.spikes.npz", time_unit="s")
    alike = spikeport.validate(deployment, X, recorded=ours)
    assert report.deviation.rms == pytest.approx(alike.deviation.rms, abs=0.01)


def test_the_script_serves_finetune(tmp_path):
    def run_on(deployment, x):
        assert on_stand_in(deployment, tmp_path, x).returncode == 0
        played.append(len(x))
        return tmp_path / "out.spikes.npz"

    played, calibration = [], inputs(40)[10:]
    spikeport.finetune(affine(tau_ratio=1), X, calibration=calibration, run_on=run_on, updates=1)
    assert len(played) > 2


def test_a_chip_that_is_too_weak_gives_no_answers(tmp_path):
    done = on_stand_in(affine(tau_ratio=1), tmp_path, gain=0.05)
    assert "Raise SYNAPTIC_BIAS" in done.stderr
    assert not (tmp_path / "out.npz").exists()


@pytest.mark.parametrize(
    ("profile", "words"),
    [
        ("loihi1", "integer rule"),
        ("lif", "unlimited synapses"),
        (changed("brainscales2", weights__bits=8), "6 bits"),
    ],
)
def test_another_chip_is_refused_with_a_way_out(tmp_path, profile, words):
    with pytest.raises(spikeport.InputError, match=f"{words}.*--profile brainscales2"):
        spikeport.export(affine(profile), "brainscales", tmp_path)


def test_without_jaxsnn_brian2_runs_the_table(tmp_path):
    checked = spikeport.export(affine(), "brainscales", tmp_path, verify=X).verification
    assert (checked.simulator, checked.passed) == ("Brian2", True)


@pytest.mark.peer
@pytest.mark.parametrize("deployed", [affine, signed])
def test_jaxsnn_gives_our_spikes(tmp_path, deployed):
    python, deployment = interpreter("SPIKEPORT_JAXSNN_PYTHON"), deployed()
    export = spikeport.export(deployment, "brainscales", tmp_path, verify=X, python=python)
    checked = export.verification
    assert (checked.simulator, checked.same_spike_counts) == ("jaxsnn", True)
    assert checked.from_engine.max * deployment.program.clock.window <= TICK
