"""A figure that pools steps or chip instances must not hide what it pooled."""

import csv

import numpy as np
import pytest

import spikeport
from spikeport.analysis.validation import deviation
from spikeport.reports.figures import figures
from spikeport.results.comparison import comparison_csv, comparison_tables
from spikeport.results.report import report_tables
from tests.spike_train_networks import DT, random_graph, random_spikes

CHIPS = 9  # more than one task takes


@pytest.mark.parametrize(("last", "readout"), [("LI", "mean"), (None, "count")])
def test_the_error_per_step_is_that_of_the_saved_steps(last, readout, monkeypatch):
    monkeypatch.setattr(deviation, "_VALUES_AT_ONCE", 40)
    reading = {"framework": "nir", "dt": DT, "reset": "subtract", "readout": readout}
    flags = {"profile": "loihi2", "weight_bits": 4, "plain": True, "cross_check": 0}
    x = random_spikes(1, 12)
    report = spikeport.validate(
        random_graph(last=last), x, calibration=x, save_spikes=True, **reading, **flags
    )
    errors = report.spikes["deployed/lif2"].astype(float) - report.spikes["analytic/lif2"]
    assert report.step_error.max == pytest.approx(np.abs(errors).max())
    assert report.step_error.rms == pytest.approx(np.sqrt((errors**2).mean()))
    assert report.step_error.bias == pytest.approx(errors.mean())
    assert f"error per step is at most {np.abs(errors).max():.3g}" in report.verdict


@pytest.fixture(scope="module")
def comparison(trained, yin_yang):
    return spikeport.compare(trained, yin_yang, profiles="brainscales2, ideal", chips=CHIPS)


def test_changed_labels_and_the_confusion_matrix_cover_every_instance(comparison):
    report = comparison.rows[0].report
    runs, labels = CHIPS * report.samples, report.labels
    changed = [round(report.samples * (1 - share)) for share in report.chips.agreement.values]
    assert labels.changed == sum(changed) > max(changed)
    assert np.bincount([each.chip for each in labels.changes], minlength=CHIPS).tolist() == changed
    assert np.sum(labels.confusion) == runs
    assert np.trace(labels.confusion) / runs == pytest.approx(report.accuracy.deployed)
    titles = {table.name: table.title for table in report_tables(report)}
    assert all("9 chip instances" in titles[name] for name in ("changed", "confusion"))
    assert "over 9 chip instances" in report.verdict
    assert report.step_error is None


def test_the_example_is_the_worst_of_every_instance_and_names_its_own(comparison):
    report = comparison.rows[0].report
    shown = report.example
    moved = np.minimum(shown.deployed, 1) - shown.analytic
    assert np.abs(moved[shown.outputs]).max() == pytest.approx(report.deviation.max)
    assert f"chip instance {shown.chip}" in figures(report)["raster"].axes[0].get_title("left")


def test_a_comparisons_tables_say_simulated_and_give_the_spread(comparison):
    kept, costs = (table.to_latex() for table in comparison_tables(comparison))
    values = comparison.rows[0].report.chips.agreement.values
    mean, std = 100 * np.mean(values), 100 * np.std(values, ddof=1)
    assert rf"{mean:.2f} $\pm$ {std:.2f} \%" in kept
    assert all(words in kept for words in ("simulated", "9 random chip instances"))
    assert "simulated" in costs
    analog, ideal = csv.DictReader(comparison_csv(comparison).splitlines())
    assert float(analog["chips.agreement.min"]) == min(values)
    assert (analog["instances"], analog["origin"]) == ("9", "simulated")
    assert ideal["chips.agreement.min"] == ""
