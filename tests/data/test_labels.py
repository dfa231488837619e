from pathlib import Path

import numpy as np
import pytest

import spikeport
from spikeport.data.loading import load_data
from tests.support import inputs

X = inputs(60)


def table(labels):
    rows = (
        f"{a},{b},{c},{d},{y}" for (a, b, c, d), y in zip(X, np.resize(labels, 60), strict=True)
    )
    Path("d.csv").write_text("\n".join(["a,b,c,d,label", *rows]))
    return "d.csv"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("missing", ["", None, np.nan, "NA", "?"])
def test_a_missing_label_is_not_a_class(missing):
    with pytest.raises(spikeport.InputError, match=r"missing value .* in row 1\."):
        load_data((X, np.array(["up", missing, "down"] * 20, object)))
    for labels in (["up", missing or "", "down"], [0, missing or "", 1]):
        with pytest.raises(spikeport.InputError, match="line 3 has no label"):
            load_data(table(labels))


@pytest.mark.parametrize("label", ["up", "1"])
def test_an_empty_label_in_a_list_of_events_is_not_silence(label):
    Path("e.csv").write_text(f"sample,neuron,time,label\n0,0,0.5,{label}\n1,1,0.7,\n")
    with pytest.raises(spikeport.InputError, match="line 3 has no label"):
        load_data("e.csv", spike_inputs=0)


@pytest.mark.parametrize("labels", [[""], ["", "up", "3"], ["up", ""]])
def test_predict_needs_no_labels(trained, labels):
    assert np.array_equal(spikeport.predict(trained, table(labels)).outputs, trained(X))


def test_numbers_held_as_objects_stay_numbers():
    samples = load_data((X, X[:, 0].astype(object))).test
    assert samples.class_names is None
    assert np.array_equal(samples.y, X[:, 0])


def test_bytes_are_read_as_text():
    assert load_data((X, np.array(["ä".encode(), b"b"] * 30))).test.class_names == ("b", "ä")


def test_classes_that_are_merged_by_letter_case_are_named():
    with pytest.warns(spikeport.SpikeportWarning, match="'a' as 'A'"):
        network = spikeport.train(table(["a", "A", "b"]), epochs=1)
    assert network.training.class_names == ("A", "b")


def test_a_number_means_the_class_of_that_name():
    with pytest.raises(spikeport.InputError, match="move that line to the top"):
        load_data(table(["2", "10", "x"]))
    network = spikeport.train(table(["x", "2", "10"]), epochs=1)
    assert network.training.class_names == ("10", "2", "x")
    assert load_data(table(["2"]), network=network).test.y.tolist() == [1] * 60


def test_a_column_of_names_is_not_taken_for_classes():
    with pytest.raises(spikeport.InputError, match="60 distinct label"):
        spikeport.train(table([f"patient {k}" for k in range(60)]), epochs=1)


@pytest.mark.parametrize("classes", [(-1, 0, 1), (-1, 1), (-2, -1)])
def test_negative_labels_are_classes_under_their_own_names(classes):
    x = np.random.default_rng(0).random((90, 4))
    y = np.array(classes)[(len(classes) * x[:, 0]).astype(int)]
    network = spikeport.train((x, y), epochs=1)
    found = spikeport.predict(network, x)
    report = spikeport.validate(network, (x, y), calibration=x, cross_check=0)
    assert found.output_names == tuple(map(str, classes))
    assert np.mean(found.prediction == y.astype(str)) == report.accuracy.analytic
    assert "'" not in found.to_csv()
