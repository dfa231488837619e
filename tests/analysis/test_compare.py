import csv
import json
from pathlib import Path

import spikeport
from tests.support import ALL_PROFILES, TRAINED, figures_of


def test_each_row_is_what_validate_gives(trained, yin_yang):
    comparison = spikeport.compare(trained, yin_yang, profiles="loihi1, xylo-audio2")
    fits, refused = comparison.rows
    alone = spikeport.validate(trained, yin_yang, profile="loihi1", cross_check=0)
    assert figures_of(fits.report.to_dict()) == figures_of(alone.to_dict())
    assert (refused.fits, refused.report, "30 output neurons" in refused.reason) == (
        False,
        None,
        True,
    )


def test_a_users_name_stays_text(run, data_file):
    name = "=1+1 <script>x</script> $\\frac & 5%"
    Path("own.toml").write_text(f"extends = 'spinnaker2'\nname = '{name}'")
    assert run("compare", TRAINED, data_file, "--profiles", "own.toml", "--out", "out").status == 0
    (row,) = csv.DictReader(Path("out/compare.csv").read_text().splitlines())
    assert (row["profile"], row["energy.joules"]) == ("'" + name, "")
    assert float(row["energy.lower_bound_joules"]) > 0
    assert "<script>" not in Path("out/compare.html").read_text()
    assert r"\$\textbackslash{}frac \& 5\%" in Path("out/compare.tex").read_text()


def test_the_demo_trains_validates_and_compares(run):
    outcome = run("demo", "--out", "out", "--verbose")
    assert outcome.status == 0
    assert "Brian2 agrees" in outcome.out
    assert all(f"\n{name} " in outcome.out for name in ALL_PROFILES)
    assert spikeport.validate("out/model.safetensors", "yin-yang").accuracy.deployed > 0.98
    converted = spikeport.validate("out/cnn.onnx", "shapes", profile="loihi2", cross_check=0)
    assert min(converted.agreement, converted.accuracy.deployed) > 0.9
    flags = {"framework": "nir", "dt": 1e-3, "reset": "zero", "cross_check": 0}
    recurrent = spikeport.validate("out/rnn.nir", "out/rows.npz", **flags, limit=300)
    assert recurrent.accuracy.analytic > 0.85
    assert json.loads(Path("out/rnn/report.json").read_text())["agreement"] > 0.9
    module = spikeport.validate("out/snn.safetensors", "shapes", limit=300, cross_check=0)
    assert module.accuracy.analytic > 0.85
    assert json.loads(Path("out/snn/report.json").read_text())["agreement"] > 0.9
