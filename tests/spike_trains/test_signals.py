"""--readout steps: signals that are scored in every step."""

import numpy as np
import pytest

import spikeport
from spikeport.errors import InputError
from tests.spike_train_networks import DT, random_graph, random_spikes

FLAGS = {"framework": "nir", "dt": DT, "reset": "subtract", "readout": "steps"}
X, TRAIN = random_spikes(1, 6), random_spikes(2, 8)


def validate(x, y=None, **flags):
    data = {"x": x, "x_train": TRAIN} | ({} if y is None else {"y": y})
    return spikeport.validate(random_graph(), data, **FLAGS | {"cross_check": 0} | flags)


def test_values_are_scored_in_every_step():
    y = np.random.default_rng(0).normal(0.2, [0.3, 0.5, 1, 2], (6, 30, 4))
    report = validate(X, y, profile="loihi1", plain=True, save_spikes=True)
    assert np.array_equal(report.spikes["analytic_outputs"], report.spikes["analytic/lif2"])
    assert report.r2.analytic != report.r2.deployed
    for side in ("analytic", "deployed"):
        squares = (report.spikes[f"{side}_outputs"] - y) ** 2
        assert report.mse[side] == pytest.approx(squares.mean())
        assert report.r2[side] == pytest.approx(np.mean(1 - squares.mean((0, 1)) / y.var((0, 1))))
    assert "signals" in spikeport.figures(report)


def test_labels_are_scored_in_every_step():
    y = np.random.default_rng(0).integers(4, size=(6, 30))
    report = validate(X, y, profile="loihi1", plain=True, save_spikes=True)
    model, chip = (report.spikes[f"{side}_outputs"].argmax(2) for side in ("analytic", "deployed"))
    assert report.agreement == pytest.approx(np.mean(model == chip))
    assert report.accuracy.deployed == pytest.approx(np.mean(chip == y))
    assert report.r2.deployed is None


def test_targets_and_expected_outputs_need_the_steps():
    with pytest.raises(InputError, match=r"y has shape \(6,\).*each of the 30 steps"):
        validate(X, np.arange(6) % 4)
    predicted = spikeport.predict(random_graph(), X, **FLAGS)
    assert predicted.prediction.shape == (6, 30)
    assert predicted.to_csv().splitlines()[32].startswith("1,1,")
    assert validate(X, expect=predicted.outputs).expect.matches
    with pytest.raises(InputError, match=r"must be \(6, 30, 4\)"):
        validate(X, expect=predicted.outputs.swapaxes(1, 2))


def test_power_is_the_events_over_the_signals_time_and_the_static_power():
    report = validate(X, profile="loihi1", plain=True)
    parts = report.energy.parts
    events = sum(joules for name, joules in parts.items() if name not in ("static", "reset"))
    static = report.energy.whole_chip_static_watts
    assert report.energy.watts == pytest.approx(events / (30 * DT) + static)


def test_a_lone_recording_says_that_it_was_calibrated_on():
    report = spikeport.validate(random_graph(), X[:1], profile="loihi1", cross_check=0, **FLAGS)
    assert any("also used in calibration" in warning for warning in report.warnings)


@pytest.mark.parametrize(
    ("profile", "framework", "last", "scale"),
    [
        ("ideal", "nir", "LI", 0.7),
        ("ideal", "spyx", None, 1),
        ("loihi2", "nir", "LI", 1),
        ("xylo-audio2", "nir", None, 1),
    ],
)
def test_a_recording_in_pieces_gives_the_report_of_one_run(
    monkeypatch, profile, framework, last, scale
):
    """Real inputs and a leaky readout put levels on the host, at either side of the chip."""
    graph = random_graph(sizes=(8, 12, 10, 4), bias=profile != "xylo-audio2", last=last)
    network = spikeport.load(graph, **FLAGS | {"framework": framework})
    deployment = spikeport.map(network, profile, scale * random_spikes(2, 24))
    x = scale * random_spikes(3, 2, 100, rate=0.4)
    data = x, np.random.default_rng(0).normal(size=(2, 100, 4))

    def results():
        report = spikeport.validate(deployment, data, cross_check=0)
        figures = report.model_dump(exclude={"provenance", "verdict", "warnings"})
        return (
            report,
            dict(leaves(figures)),
            spikeport.predict(deployment, x).outputs,
            network(x[:1]),
        )

    report, whole, *outputs = results()
    assert report.counts.spikes > 100
    monkeypatch.setattr("snn_base.carry.PIECE_STEPS", 13)
    cut, figures, *others = results()
    assert cut.example.steps == 13
    assert cut.provenance.samples_sha256 == report.provenance.samples_sha256
    assert figures == pytest.approx(whole)
    assert all(map(np.array_equal, outputs, others))


def leaves(value, path=""):
    if isinstance(value, dict | tuple):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(each, f"{path}.{key}")
    elif not isinstance(value, str):
        yield path, value
