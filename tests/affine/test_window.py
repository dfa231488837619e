"""A few odd samples, or an idle input neuron, must not set the window."""

import numpy as np
import pytest

import spikeport
from spikeport.store.layered import to_layered
from tests.support import warnings_about


def with_outliers(data, rows, factor=100):
    x = data["x_train"].copy()
    x[rows] *= np.reshape(factor, (-1, 1))
    return data | {"x_train": x}


def with_early_input(network, weight):
    """One more input neuron, which fires at −100."""
    arrays = to_layered(network)
    encoder = np.pad(arrays["encoder.weight"], ((0, 1), (0, 0)))
    layer = np.pad(arrays["layers.0.weight"], ((0, 0), (0, 1)), constant_values=weight)
    bias = np.append(arrays["encoder.bias"], -100)
    return spikeport.Network.from_layers((encoder, bias), [layer], network.decoder)


def scored(network, data, profile="loihi1", **flags):
    return spikeport.validate(network, data, profile=profile, **{"cross_check": 0} | flags)


@pytest.fixture(scope="module")
def clean(trained, yin_yang):
    return scored(trained, yin_yang)


@pytest.mark.parametrize(("rows", "factor"), [([17], 100), ([3, 17, 900], [1e6, 30, 1000])])
def test_outliers_are_left_outside_and_named(trained, yin_yang, clean, rows, factor, tmp_path):
    data, path = with_outliers(yin_yang, rows, factor), tmp_path / "d.safetensors"
    spikeport.map(trained, "loihi1", data, output=path)
    report = spikeport.validate(path, data, cross_check=0)
    assert report.window == clean.window
    assert report.output_error.rms < 1.2 * clean.output_error.rms
    assert report.mapping.samples_outside_window == tuple(rows)
    (warning,) = report.warnings
    assert f"Sample(s) {', '.join(map(str, rows))} of The data (training split)" in warning


def test_a_chip_that_loses_nothing_by_it_keeps_them(trained, yin_yang, clean):
    report = scored(trained, with_outliers(yin_yang, [17]), "ideal")
    assert report.window > 5 * clean.window
    assert (report.mapping.samples_outside_window, report.warnings) == ((), ())


def test_too_many_to_leave_out_are_blamed_on_the_calibration_data(trained, yin_yang):
    report = scored(trained, with_outliers(yin_yang, slice(None, None, 10), 10), plain=True)
    assert warnings_about("some samples of The data (training split) need far longer", report)


def test_they_bend_neither_a_fit_to_one_chip_nor_the_error_budget(trained, yin_yang):
    flags = {"calibrate_per_chip": True, "explain": True, "limit": 100}
    usual, odd = (
        scored(trained, data, "brainscales2", **flags)
        for data in (yin_yang, with_outliers(yin_yang, [17], 1e4))
    )
    assert odd.output_error.rms < 1.3 * usual.output_error.rms
    assert odd.budget.largest == usual.budget.largest


@pytest.mark.parametrize("profile", ["loihi1", "lif"])
def test_an_unconnected_input_changes_nothing(trained, yin_yang, profile, tmp_path):
    network, path = with_early_input(trained, 0), tmp_path / "d.safetensors"
    wanted = scored(trained, yin_yang, profile, input_radius=1e-3)
    found = scored(network, yin_yang, profile, input_radius=1e-3, cross_check=1, output=path)
    assert found.window == pytest.approx(wanted.window)
    assert found.deviation.rms == pytest.approx(wanted.deviation.rms)
    assert (found.proof.labels_safe, found.warnings) == (wanted.proof.labels_safe, ())
    if profile == "lif":
        assert spikeport.export(path, "nest", tmp_path / "e", verify=yin_yang, limit=3).exact


def test_a_deployment_that_sends_its_unconnected_input_is_still_scored_rightly(trained, yin_yang):
    mapped = spikeport.map(with_early_input(trained, 0), "ideal", yin_yang, window=120)
    report = spikeport.validate(mapped.changed(unused_inputs=[]), yin_yang, cross_check=0)
    assert report.deviation.max < 1e-12


def test_a_barely_connected_input_is_named(trained, yin_yang):
    report = scored(with_early_input(trained, 1e-6), yin_yang, plain=True)
    assert warnings_about("Input neuron(s) 16 fire long before", report)
