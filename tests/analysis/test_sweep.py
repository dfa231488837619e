"""A sweep gives the figures of `validate`, pools only seeds, and resumes from no stale point."""

import csv
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import spikeport
from mapper.calibration import Calibration
from spikeport.commands import sweep as command
from spikeport.reports import folder
from tests.spike_train_networks import random_network, random_spikes
from tests.support import TRAINED, inputs, layered

pytestmark = pytest.mark.filterwarnings("ignore::spikeport.SpikeportWarning")
DATA = {"x": inputs(20), "y": np.arange(20) % 3, "x_train": inputs(30, seed=2)}
SMALL = layered([4, 5])


@pytest.fixture
def undrawn(monkeypatch):
    monkeypatch.setattr(folder, "figures", lambda result: {})


def test_the_command_shows_deviation_falling_as_one_over_tau(run):
    vary = ("--vary", "profile=lif,loihi1", "--vary", "tau-ratio=100,1000")
    done = run("sweep", TRAINED, "yin-yang", *vary, "--plain", "--limit", 50, "--out", "out")
    assert done.status == 0
    rows = list(csv.DictReader(Path("out/sweep.csv").read_text().splitlines()))
    assert [(row["profile"], float(row["tau_ratio"]), row["fits"]) for row in rows] == [
        *(("lif", 100, "True"), ("lif", 1000, "True")),
        *(("loihi1", 100, "False"), ("loihi1", 1000, "False")),
    ]
    short, long = (float(row["deviation.rms"]) for row in rows[:2])
    assert short / long == pytest.approx(10, rel=0.03)
    assert "integer rule" in rows[2]["reason"]
    assert rows[0]["energy.joules"] == rows[2]["deviation.rms"] == ""
    assert Path("out/sweep-tau-ratio.pdf").read_bytes().startswith(b"%PDF")
    again = run("sweep", TRAINED, "yin-yang", *vary[2:], "--plain", "--limit", 50, "--out", "out")
    assert "had finished 2" in again.out
    assert [path.name for path in Path("out").glob("*.pdf")] == ["sweep-tau-ratio.pdf"]


def test_each_point_is_what_validate_gives(monkeypatch):
    calibrations, original = [], Calibration.__init__
    monkeypatch.setattr(Calibration, "__init__", lambda *a: calibrations.append(original(*a)))
    vary = {"window": [None, 3.0], "steps": [8, 16]}
    with ThreadPoolExecutor(2) as pool:
        result = spikeport.sweep(SMALL, DATA, profile="loihi1", vary=vary, executor=pool)
    assert len(calibrations) == 2
    for row in result.rows:
        report = spikeport.validate(SMALL, DATA, profile="loihi1", cross_check=0, **row.setting)
        assert row["deviation.rms"] == report.deviation.rms
        assert row["energy.joules"] == report.energy.joules


def test_error_bars_cover_the_chip_instances():
    flags = {"profile": "brainscales2", "tau_ratio": 1, "plain": True}
    (row,) = (result := spikeport.sweep(SMALL, DATA, chips=2, **flags)).rows
    first, both = (spikeport.validate(SMALL, DATA, chips=n, cross_check=0, **flags) for n in (1, 2))
    second = np.sqrt(2 * both.deviation.rms**2 - first.deviation.rms**2)
    assert row.instances["deviation.rms"] == pytest.approx([first.deviation.rms, second])
    assert np.mean(row.instances["energy.joules"]) == pytest.approx(both.energy.joules, abs=1e-15)
    bar = spikeport.figures(result)["sweep-model"].axes[0].containers[0].lines[2][0]
    length = np.ptp(bar.get_segments()[0][:, 1])
    assert length == pytest.approx(2 * np.std([first.deviation.rms, second], ddof=1))


def test_only_models_that_differ_in_their_seed_are_pooled(tmp_path):
    x, y, models = inputs(60), np.arange(60) % 3, []
    for seed, window, labels in ((0, None, y), (1, None, y), (0, 2, y), (1, 2, y), (2, 2, y[::-1])):
        models.append(tmp_path / f"{len(models)}.safetensors")
        sizes = {"inputs": 4, "hidden": 3, "epochs": 1}
        spikeport.train((x, labels), models[-1], seed=seed, window=window, **sizes)
    unknown = [replace(spikeport.load(path), training=None) for path in models[:2]]
    result = spikeport.sweep([*models, *unknown], DATA, plain=True)
    assert result.axes == ("train.window", "train.data", "model")
    assert [len(pool.points) for pool in result.pools] == [2, 2, 1, 1, 1]
    copies = spikeport.sweep([models[0], spikeport.load(models[0])], DATA, plain=True)
    assert len(copies.pools) == 2


def test_it_resumes_only_what_has_not_changed(tmp_path, monkeypatch, undrawn):
    def swept(model=SMALL, data=DATA, **flags):
        return spikeport.sweep(model, data, vary="tau-ratio=5,50", out=tmp_path, **flags)

    def interrupted(*arguments, run=command.run_point):
        if arguments[2].tau_ratio == 50:
            raise KeyboardInterrupt
        return run(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(command, "run_point", interrupted)
        with pytest.raises(KeyboardInterrupt):
            swept()
    assert (resumed := swept()).resumed == 1
    assert resumed.rows == spikeport.sweep(SMALL, DATA, vary="tau-ratio=5,50").rows
    assert swept().resumed == 2
    assert swept(layered([4, 5], seed=1)).resumed == 0
    for key in DATA:
        assert swept(data=DATA | {key: DATA[key][::-1]}).resumed == 0
    for flags in ({"plain": True}, {"seed": 1}, {"host": "npu"}, {"profile": "ideal"}):
        assert swept(**flags).resumed == 0


def test_a_spike_train_network_gets_a_reason_for_a_flag_that_it_cannot_take():
    vary = {"tau_ratio": [5, None]}
    refused, ran = spikeport.sweep(random_network(), random_spikes(), vary=vary).rows
    assert "does not apply" in refused.reason
    assert ran["agreement"] == 1


@pytest.mark.parametrize(
    ("vary", "words"),
    [
        ("tau=1", ["'tau'", "tau-ratio"]),
        ("steps=8,many", ["--steps", "'many'", "whole number"]),
        ("steps=1", ["--steps is 1"]),
        ("steps", ["no values"]),
        ("tau-ratio=1,1.0", ["twice"]),
        ("weight-bits=4,6", ["--weight-bits", "twice"]),
    ],
)
def test_bad_values_are_refused(run, vary, words):
    run("sweep", TRAINED, "yin-yang", "--vary", vary, "--weight-bits", 4).refused(*words)
