"""The rules of the verdict's wording, on reports whose figures are made up."""

import re
import warnings
from types import SimpleNamespace

import pytest

import spikeport
from spikeport.analysis.tuning import probe
from spikeport.reports.figures import figures
from spikeport.results.comparison import Row, comparison_verdict
from spikeport.results.records.answers import Accuracy, Mse
from spikeport.results.records.energy import ITSELF, Baseline, Energy, FewerSteps, OnHost
from spikeport.results.verdict import verdict
from tests.relu_networks import images, small_cnn

PRICES = {"paper": 1e-12, "small": 1e-11, "middle": 1e-9, "large": 1e-7}
HOSTS = tuple(
    OnHost(name=name, real=name != "paper", multiply_add_joules=price, joules=1, system_joules=None)
    for name, price in PRICES.items()
)
MODEL = Baseline(
    name=ITSELF, macs=11_000, joules=11e-6, accuracy=0.95, hosts=HOSTS, break_even_rate=40
)


def bill(chip, known=True, **more):
    totals = {"joules": chip, "system_joules": chip + 1e-6} if known else {}
    bounds = {"lower_bound_joules": chip, "system_lower_bound_joules": chip + 1e-6}
    return Energy(host="middle", host_joules=1e-6, **totals, **bounds, **more)


@pytest.fixture(scope="module")
def made_up(trained, yin_yang):
    """A chip of 2 µJ and its host's 1 µJ, against 11 µJ, and 5 points lost."""
    real = spikeport.validate(trained, yin_yang, profile="loihi1", limit=20, cross_check=0)

    def report(timing=(), **changes):
        usual = {"energy": bill(2e-6), "baseline": MODEL, "agreement": 0.93}
        usual["accuracy"] = Accuracy(analytic=0.95, deployed=0.9)
        usual["counts"] = real.counts.model_copy(update={"host_macs": 1000})
        usual["timing"] = real.timing.model_copy(update=dict(timing))
        return real.model_copy(update=usual | changes)

    return report


def sentences(report):
    found = re.split(r"(?<=\.) (?=[A-Z])", verdict(report))
    assert 3 <= len(found) <= 4
    return found


def test_cheaper_comes_with_its_accuracy_its_rate_and_its_assumptions(made_up):
    kept, cost, even, assumed = sentences(made_up())
    assert "loses 5 points of accuracy (90.00 % against 95.00 %)" in kept
    assert "3 µJ per sample, against 11 µJ" in cost
    assert "cheaper above 40 samples per second, which costs 5 points of accuracy" in cost
    assert "200 pJ per multiply-add on the host: small lies below" in even
    assert "middle and large lie above" in even
    assert "paper" not in even
    for part in ("busiest core", "155 µs (from the same fit", "4.9 ms", "maker's simulation"):
        assert part in assumed
    left_out = sentences(made_up(energy=bill(2e-6, left_out="the fan")))[3]
    assert "it leaves out the fan" in left_out


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"energy": bill(2e-6, known=False)}, "at least 3 µJ"),
        ({"energy": bill(2e-6, known=False)}, "settles nothing"),
        ({"energy": bill(2e-6, known=False)}, "middle and large lie on an unknown side"),
        ({"energy": bill(2e-5, known=False)}, "the host alone needs less"),
        (
            {"energy": bill(2e-5, range_joules=(9e-6, 3e-5))},
            "except at the bottom of the estimate's range",
        ),
        ({"energy": bill(2e-6, whole_chip_joules=2e-5)}, "is lost with whole chips powered"),
        ({"energy": bill(2e-6, whole_chip_joules=2e-5)}, "it is 2 nJ, and large lies above"),
        ({"energy": bill(2e-6, range_joules=(1e-6, 3e-5))}, "range (31 µJ)"),
        (
            {"energy": bill(2e-6, at_rate_lower_bound_joules=9.9e-5), "timing": {"rate": 10}},
            "is lost at 10 samples per second",
        ),
        ({"timing": {"rate": 9000, "keeps_up": False}}, "cannot keep up with 9,000"),
        ({"baseline": MODEL.model_copy(update={"break_even_rate": 400})}, "reset allows 204"),
        ({"baseline": Baseline(joules=1e-3, measured=True)}, "accuracy that was not compared"),
        ({"baseline": Baseline(name="b", macs=900, joules=9e-7)}, "No host's price"),
        ({"baseline": Baseline()}, "--baseline net.onnx, or a measured energy"),
        ({"baseline": Baseline(accepted=False)}, "give a measured energy"),
        ({"energy": Energy(host_joules=1e-6)}, "The chip's energy is unknown"),
    ],
)
def test_anything_that_speaks_against_the_chip_is_said_in_place_of_cheaper(
    made_up, changes, reason
):
    text = " ".join(sentences(made_up(**changes)))
    assert reason in text
    assert "cheaper" not in text


def test_the_price_is_taken_against_the_baseline_or_in_labels_or_in_error(made_up):
    other = MODEL.model_copy(update={"name": "other.onnx", "accuracy": 0.98})
    assert "which costs 8 points" in verdict(made_up(baseline=other))
    unscored = {"accuracy": Accuracy(), "baseline": MODEL.model_copy(update={"accuracy": None})}
    assert "which costs 7.00 % of the labels" in verdict(made_up(**unscored))
    unscored["baseline"] = unscored["baseline"].model_copy(update={"mse": 0.1})
    regression = made_up(**unscored, agreement=None, mse=Mse(analytic=0.1, deployed=0.3))
    assert "which costs a mean squared error of 0.3 against 0.1" in verdict(regression)


def test_a_stream_assumes_no_reset(made_up):
    assumed = sentences(made_up(timing={"streamed": True, "period_steps": 48}))[-1]
    assert "every 48 steps with no reset" in assumed
    assert "4.9 ms" not in assumed


def test_tune_is_advised_only_if_a_trial_saved_much_and_lost_little(made_up):
    def advised(trial, agreement, **changes):
        tried = FewerSteps(steps=32, samples=500, agreement=agreement, energy=trial)
        return "tune can cut" in verdict(made_up(fewer_steps=tried, **changes))

    assert " tune " not in verdict(made_up())
    assert advised(bill(4e-7), 0.92)
    assert not advised(bill(4e-7), 0.9)
    assert not advised(bill(6e-7), 0.93)
    leaking = {"energy": bill(2e-6, at_rate_lower_bound_joules=1e-3), "timing": {"rate": 10}}
    assert not advised(bill(4e-7, at_rate_lower_bound_joules=9.9e-4), 0.93, **leaking)


@pytest.mark.parametrize(("chip_joules", "tried"), [(1.9e-6, False), (2.1e-6, True)])
def test_fewer_steps_are_tried_only_if_they_could_halve_the_bill(chip_joules, tried):
    energy = SimpleNamespace(
        lower_bound_joules=chip_joules, system_lower_bound_joules=chip_joules + 1e-6
    )
    assert probe._promising(SimpleNamespace(energy=energy, agreement=1, samples=500)) == tried


def test_the_trial_equals_a_run_at_those_steps(trained, yin_yang, monkeypatch):
    monkeypatch.setattr(probe, "_LEAST_SAMPLES", 100)
    options = {"profile": "loihi1", "limit": 100, "cross_check": 0}
    report = spikeport.validate(trained, yin_yang, **options)
    short = spikeport.validate(trained, yin_yang, steps=32, **options)
    assert report.fewer_steps.agreement == short.agreement
    assert report.fewer_steps.energy == short.energy
    assert short.fewer_steps is None
    assert " ".join(str(report).split()).startswith(report.to_dict()["verdict"])


def test_a_comparison_ranks_neither_a_lower_bound_nor_a_chip_that_loses_labels(made_up):
    def row(name, energy, agreement, meets=None):
        report = made_up(profile=name, energy=energy, agreement=agreement)
        return Row(profile=name, fits=True, report=report, meets=meets)

    rows = [row("bound", bill(1e-9, known=False), 1.0), row("sloppy", bill(1e-8), 0.8)]
    rows += [row("good", bill(2e-6), 0.985), row("dear", bill(9e-6), 0.99, meets=True)]
    assert "dear costs least among those that meet the target" in comparison_verdict(rows)
    rows[-1] = row("dear", bill(9e-6), 0.99)
    assert "of the 3 with a complete bill, good costs least" in comparison_verdict(rows)
    rows = [row("cores", bill(1e-6, whole_chip_joules=1e-4), 1.0)]
    rows.append(row("whole", bill(5e-6, whole_chip_joules=5e-6), 1.0))
    assert "with whole chips powered, whole does" in comparison_verdict(rows)
    assert "misses the target" in comparison_verdict([row("only", bill(1e-6), 0.8, meets=False)])
    assert "fits no listed profile" in comparison_verdict([Row(profile="none", fits=False)])


def test_tune_draws_each_host_at_the_work_that_it_is_spared():
    options = {"profile": "loihi1", "steps": 8, "vary": "weight-bits", "max_output_error": 1e9}
    with warnings.catch_warnings(action="ignore"):
        tuning = spikeport.tune(
            small_cnn(), images(150), **options, baseline_energy="1 mJ", limit=2
        )
    macs = 6 * 5 * 4 * 18 + 3 * 2 * 4 * 36 + 24 * 12 + 12 * 3 - tuning.report.counts.host_macs
    (axes,) = figures(tuning)["tune-energy"].axes
    heights = {text.get_text(): text.xy[1] for text in axes.texts}
    assert heights["cortex-m33"] == pytest.approx(macs * 247e-12)
    assert heights["your measurement"] == pytest.approx(1e-3, rel=1e-5)
    assert list(axes.lines[0].get_ydata()) == [
        t.energy.joules for t in tuning.trials if t.meets and not t.stream
    ]
