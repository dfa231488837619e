"""A day's work from the user's own table, as `docs/tutorial.md` describes it."""

import csv
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset

import spikeport
from tests.manual.test_examples import DOCS, run_page
from tests.support import inputs, write_table

QUICK = {"hidden": 8, "epochs": 20}


def rows_of(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def test_the_tutorial_runs_from_a_table_with_text_labels_to_an_export(run, monkeypatch):
    said = {}

    def listening(command, *arguments):
        said[command] = (outcome := run(command, *arguments)).err
        return outcome

    run_page(DOCS / "tutorial.md", listening, monkeypatch)
    assert {"train", "compare", "tune", "predict", "export"} <= said.keys()
    assert "scored samples were" not in "".join(said.values())
    truth, found = (
        [r[k] for r in rows_of(f)]
        for f, k in (("test.csv", "state"), ("answers.csv", "prediction"))
    )
    assert np.mean(np.array(truth) == found) > 0.9
    assert np.load("spikes.npz")["predictions"].tolist() == found
    for row in rows_of("report/confusion.csv"):
        pairs = [b for a, b in zip(truth, found, strict=True) if a == row["label"]]
        assert all(int(row[f"deployed_{name}"]) == pairs.count(name) for name in set(truth))
    model = spikeport.predict("model.safetensors", "test.csv").prediction
    changed = [(int(row["sample"]), row["analytic"]) for row in rows_of("report/changed.csv")]
    assert changed == [(k, model[k]) for k in np.flatnonzero(model != found)]
    assert b"/Type3" not in Path("comparison/compare.pdf").read_bytes()


def test_an_export_finds_its_columns_behind_an_unnamed_index(run):
    frame = pd.DataFrame(inputs(100), columns=[*"abcd"])
    network = spikeport.train(frame.assign(label=frame.a > 0.5), epochs=1)
    deployment = spikeport.map(network, "loihi1", frame, steps=16)
    spikeport.export(deployment, "brian2", "out")
    frame[:3].to_csv("x.tsv", sep="\t")
    subprocess.run([sys.executable, "out/run.py", "x.tsv", "out.npz"], check=True)
    assert np.allclose(
        np.load("out.npz")["outputs"], spikeport.predict(deployment, frame[:3]).outputs
    )


def test_labels_that_count_from_one_keep_their_names():
    x = inputs(300)
    y = 1 + (3 * x[:, 0]).astype(int)
    network = spikeport.train((x, y), **QUICK)
    found, report = (
        spikeport.predict(network, x),
        spikeport.validate(network, (x, y), calibration=x),
    )
    assert found.output_names == report.class_names == ("1", "2", "3")
    assert np.mean(found.prediction == y.astype(str)) == report.accuracy.analytic > 0.7
    with pytest.raises(spikeport.InputError, match="'0'"):
        spikeport.validate(network, (x, y - 1))


def test_regression_is_predicted_in_the_targets_unit(run):
    x = inputs(300)
    write_table("d.csv", a=x[:, 0], b=x[:, 1], kelvin=300.5 + 20 * x[:, 0])
    spikeport.train("d.csv", "m.safetensors", target="kelvin", **QUICK)
    assert run("predict", "m.safetensors", "d.csv", "-o", "out.csv").status == 0
    rows = rows_of("out.csv")
    assert list(rows[0]) == ["sample", "prediction", "output_kelvin"]
    assert np.std([float(row["prediction"]) for row in rows] - 20 * x[:, 0]) < 2


def test_frames_and_torch_data_give_the_same_answers(trained, yin_yang):
    x, y = yin_yang["x"], yin_yang["y"]
    pairs, frame = (
        TensorDataset(torch.tensor(x), torch.tensor(y)),
        pd.DataFrame(x, columns=[*"abcd"]),
    )
    wanted = spikeport.validate(trained, (x, y), cross_check=0).accuracy
    for data in (pairs, DataLoader(pairs, 7), frame.assign(label=y), (frame, pd.Series(y))):
        assert spikeport.validate(trained, data, cross_check=0).accuracy == wanted
    shuffled = DataLoader(pairs, 7, shuffle=True, drop_last=True)
    assert np.array_equal(spikeport.predict(trained, shuffled).outputs, trained(x))
    frame["kind"] = np.array(["=yin", "yang", "dot"])[y]
    network = spikeport.train(frame, target="kind", **QUICK)
    found = spikeport.predict(network, frame[["d", "c", "b", "a"]])
    assert np.array_equal(found.outputs, network(x))
    assert "'=yin" in found.to_csv()
    with pytest.warns(spikeport.SpikeportWarning, match="who of The data hold text"):
        assert np.array_equal(
            spikeport.predict(network, frame.assign(who="me")).outputs, network(x)
        )
    with pytest.raises(spikeport.InputError, match="number of its output"):
        spikeport.validate(trained, frame, target="kind")


def test_the_advice_of_each_error_works(run, data_file):
    linear = {"a.weight": np.eye(4), "a.bias": np.zeros(4), "s.w.weight": np.ones((4, 3))}
    np.savez("theirs.npz", **linear, **{"z.weight": np.eye(3), "z.bias": np.zeros(3)})
    Path("table.csv").write_text("a,b,c,d,kind\n" + "0,0,0,1,up\n1,0,0,0,down\n" * 5)
    mapping = f"map theirs.npz --calibration {data_file} -o chip.safetensors --plain"
    bounded = f"{mapping} --weight-bounds 0.1,2 --profile loihi1"
    training = "train table.csv -o m.safetensors --epochs 1"
    for wrong, advice, right in [
        ("export theirs.npz --to nir -o out", "Run map", bounded),
        (mapping, "--weight-bounds", bounded),
        ("export chip.safetensors --to nir -o out", "--approximate", "{} --approximate"),
        ("export chip.safetensors --to brian2 -o out", "--force", "{} --force"),
        (training, "--target", "{} --target kind"),
        (
            "predict table.csv m.safetensors -o p.csv",
            "text file",
            "predict m.safetensors table.csv -o p.csv",
        ),
        (f"inspect {data_file}", "holds data", "inspect m.safetensors"),
        (f"{training} --target kind --steps 8", "--for", "{} --for loihi1"),
    ]:
        run(*wrong.split()).refused(advice)
        assert (outcome := run(*right.format(wrong).split())).status == 0, outcome.err
