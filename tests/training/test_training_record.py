"""A trained model remembers its data, and reads new data in that light."""

from dataclasses import replace

import numpy as np
import pytest

import spikeport
from tests.support import TRAINED, inputs, layered, warnings_about, write_table

SPEED, LOAD = inputs(400, 5, features=2).T * [[100], [1]]
LABEL = 1.0 * (SPEED > 100 * LOAD)
FAST = {"cross_check": 0, "profile": "ideal"}
TINY = {"inputs": 4, "hidden": 4, "epochs": 1}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Trained on the first 200 rows, and read back from its file."""
    folder = tmp_path_factory.mktemp("record")
    table = write_table(folder / "a.csv", Speed=SPEED[:200], load=LOAD[:200], label=LABEL[:200])
    spikeport.train(table, folder / "model.safetensors", epochs=60)
    return spikeport.load(folder / "model.safetensors")


def scored(model, path, rows=slice(200, None), **columns):
    table = write_table(path / "data.csv", **{name: each[rows] for name, each in columns.items()})
    calibration = np.column_stack([SPEED, LOAD])[:200]
    return spikeport.validate(model, table, calibration=calibration, **FAST)


def test_samples_seen_in_training_are_counted_and_the_others_scored_apart(model, tmp_path):
    label = np.where(np.arange(400) < 360, LABEL, 1 - LABEL)
    report = scored(model, tmp_path, slice(150, None), speed=SPEED, load=LOAD, label=label)
    right = model(np.column_stack([SPEED, LOAD])).argmax(axis=1) == label
    assert (report.samples_seen_in_training, report.unseen.samples) == (50, 200)
    assert report.unseen.accuracy.analytic == pytest.approx(right[200:].mean())
    assert report.accuracy.analytic == pytest.approx(right[150:].mean())
    assert f"{100 * right[200:].mean():.1f} %" in warnings_about("seen in training", report)[0]


def test_a_deployment_and_a_fine_tuned_model_keep_the_record(model, tmp_path):
    x = np.column_stack([SPEED, LOAD])
    tuned = spikeport.train((x[200:300], LABEL[200:300]), init=model, epochs=1)
    spikeport.map(tuned, "ideal", x[:100], output=tmp_path / "d.safetensors")
    report = spikeport.validate(tmp_path / "d.safetensors", x.astype("f4"), cross_check=0)
    assert report.samples_seen_in_training == 300
    assert spikeport.inspect(tmp_path / "d.safetensors").training.columns == ("speed", "load")


def test_inspect_shows_the_settings_of_the_run(model):
    inspection = spikeport.inspect(model)
    assert inspection.training.settings["epochs"] == 60
    assert "epochs=60" in inspection.text(verbose=True)


def test_it_is_unknown_for_a_model_from_elsewhere_and_lost_with_a_warning(model, tmp_path):
    with pytest.warns(spikeport.SpikeportWarning, match="forgets"):
        spikeport.save(model, tmp_path / "plain.npz")
    report = scored(tmp_path / "plain.npz", tmp_path, speed=SPEED, load=LOAD, label=LABEL)
    assert report.samples_seen_in_training is report.unseen is None
    assert replace(model, encoder=layered([16, 2]).encoder).training is None


def test_train_warns_of_test_samples_that_it_trains_on():
    x = inputs(60)
    data = {"x_train": x[:50], "y_train": x[:50, 0], "x": x[40:], "y": x[40:, 0]}
    with pytest.warns(spikeport.SpikeportWarning, match="10 of the 20 samples"):
        spikeport.train(data, **TINY)


def test_columns_are_matched_by_name(model, tmp_path):
    right = scored(model, tmp_path, speed=SPEED, load=LOAD, label=LABEL)
    swapped = scored(model, tmp_path, label=LABEL, LOAD=LOAD, speed=SPEED)
    assert swapped.accuracy == right.accuracy
    assert right.accuracy.analytic > 0.9
    assert right.warnings == swapped.warnings == ()
    deployment = spikeport.map(model, "ideal", tmp_path / "data.csv")
    outputs = spikeport.simulate(deployment, tmp_path / "data.csv").outputs
    assert outputs == pytest.approx(model(np.column_stack([SPEED, LOAD])[200:]))


def test_columns_that_do_not_match_are_named(model, tmp_path):
    with pytest.raises(spikeport.InputError, match=r"lacks the column\(s\) load"):
        scored(model, tmp_path, speed=SPEED, weight=LOAD, label=LABEL)
    extra = scored(model, tmp_path, id=SPEED, speed=SPEED, load=LOAD, label=LABEL)
    assert warnings_about("column(s) id of", extra)
    assert warnings_about("taken in order", scored(model, tmp_path, a=SPEED, b=LOAD, label=LABEL))


def test_the_target_the_task_and_the_class_names_are_remembered(tmp_path):
    one_hot = {"cat": LABEL, "dog": 1 - LABEL}
    table = write_table(tmp_path / "a.csv", speed=SPEED, load=LOAD, **one_hot)
    turned = write_table(tmp_path / "b.csv", dog=1 - LABEL, load=LOAD, cat=LABEL, speed=SPEED)
    for task, names in (("classify", ("cat", "dog")), ("regress", None)):
        network = spikeport.train(table, target="cat,dog", task=task, **TINY)
        first, second = (spikeport.validate(network, data, **FAST) for data in (table, turned))
        assert (first.task, first.class_names) == (task, names)
        assert (first.accuracy, first.mse) == (second.accuracy, second.mse)
        assert (first.accuracy.analytic or first.mse.analytic) is not None


def test_a_numbered_target_is_remembered_only_where_there_is_a_column_for_it(tmp_path):
    np.savetxt(tmp_path / "a.csv", np.column_stack([LOAD, SPEED, LOAD**2]))
    np.savetxt(tmp_path / "b.csv", np.column_stack([SPEED, LOAD**2]))
    network = spikeport.train(tmp_path / "a.csv", target=1, **TINY)
    assert spikeport.validate(network, tmp_path / "a.csv", **FAST).mse.analytic > 0
    assert spikeport.validate(network, tmp_path / "b.csv", **FAST).mse.analytic is None


def test_whole_numbers_that_may_be_a_quantity_need_a_task(run):
    write_table("days.csv", speed=SPEED, load=LOAD, days=np.rint(SPEED + 50 * LOAD))
    command = ("train", "days.csv", "--target", "days", "--epochs", 1, "-o", "m.safetensors")
    run(*command).refused("distinct whole numbers", "--task regress")
    assert run(*command, "--task", "regress", "--json").json["task"] == "regress"
    write_table("days.csv", speed=SPEED, load=LOAD, days=np.rint(SPEED / 4))
    assert "taken as classes" in run(*command).err
    write_table("letters.csv", speed=SPEED, load=LOAD, label=np.arange(400) % 26)
    assert run("train", "letters.csv", *command[4:]).err == ""


def test_a_list_of_events_is_named_as_that(run):
    sample = np.arange(400) // 8
    events = {"sample": sample, "neuron": np.arange(400) % 8, "time": LOAD, "label": sample % 2}
    np.savez("events.npz", **events)
    for name in (write_table("events.csv", **events), "events.npz"):
        run("train", name, "-o", "m.safetensors").refused("list of spike events")
    write_table("other.csv", **dict(zip(("id", "ch", "ms", "label"), events.values(), strict=True)))
    assert "list of spike events" in run("train", "other.csv", "--epochs", 1, "-o", "m").err


def test_no_array_is_passed_over_in_silence(yin_yang):
    train = {key: yin_yang[key] for key in ("x_train", "y_train")}

    def report(**arrays):
        return spikeport.validate(TRAINED, train | arrays, **FAST)

    wanted = report(x=yin_yang["x"], y=yin_yang["y"])
    for x, y in (("test_x", "test_y"), ("Xtest", "y_test")):
        found = report(**{x: yin_yang["x"], y: yin_yang["y"]})
        assert (found.samples, found.accuracy, found.warnings) == (300, wanted.accuracy, ())
    assert warnings_about("array(s) labels of", report(x=yin_yang["x"], labels=yin_yang["y"]))
    assert warnings_about("array(s) test_x of", report(x=yin_yang["x"], test_x=yin_yang["x"]))
    assert warnings_about("no test split", report(x_val=yin_yang["x"]))


@pytest.mark.parametrize("features", [3, 70])
@pytest.mark.parametrize("constant", [0.1, [0.3, 0.1 + 0.2]], ids=["exactly", "but for rounding"])
def test_a_constant_column_has_no_effect(features, constant):
    x = inputs(300, features=features) * np.geomspace(1, 100, features)
    x[:, 1] = np.resize(constant, 300)
    network = spikeport.train((x, x[:, 0] > 0.5), **TINY)
    assert not network.encoder.weight[:, 1].any()
    assert np.abs(network.encoder.weight).max() < 100


def test_many_columns_of_different_units_are_each_scaled_on_their_own():
    x = np.random.default_rng(0).normal(size=(900, 64))
    y, units = x[:, 0] > 0, np.repeat([0.01, 1000], 32)
    network = spikeport.train((x[:700] * units, y[:700]), inputs=16, hidden=16, epochs=30)
    assert np.mean(network(x[700:] * units).argmax(axis=1) == y[700:]) > 0.85


def test_a_rarely_lit_pixel_is_not_blown_up():
    x = inputs(300, features=64)
    x[:, 0] = 0.004 * (np.arange(300) < 2)
    weights = np.abs(spikeport.train((x, x[:, 9] > 0.5), **TINY).encoder.weight)
    assert weights[:, 0].max() < 2 * weights[:, 1:].max()
