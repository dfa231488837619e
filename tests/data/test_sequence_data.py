"""DATA for spike-train networks: arrays by step, and events in all their forms."""

from collections import Counter
from dataclasses import replace

import nir
import numpy as np
import pytest

from snn_base.rows import sample_hashes
from snn_base.sequences import Sequences
from spikeport import InputError
from spikeport.data.loading import load_data
from tests.spike_train_networks import network_of, random_cnn, random_network, random_spikes

CAMERA = np.dtype([("x", "u1"), ("y", "u1"), ("t", "u4"), ("p", "?")])


@pytest.fixture(scope="module")
def flat():
    return replace(random_network(), bin_s=1e-3)


@pytest.fixture(scope="module")
def camera():
    return replace(network_of(random_cnn()), bin_s=1e-3)


def camera_events(seed, count=400, start=0):
    rng, events = np.random.default_rng(seed), np.zeros(count, CAMERA)
    events["x"], events["y"] = rng.integers(8, size=(2, count))
    events["p"], events["t"] = rng.integers(2, size=count), start + rng.integers(20_000, size=count)
    events["t"][:2] = start, start + 19_999
    return events


def frames_of(recordings, start=lambda sample: 0):
    frames = np.zeros((len(recordings), 20, 2, 8, 8))
    for sample, events in enumerate(recordings):
        for x, y, t, p in events.tolist():
            frames[sample, (t - start(sample)) // 1000, int(p), y, x] += 1
    return frames


def dense(source, network, **how):
    return load_data(source, network=network, **how).test.rows().dense()


def test_every_form_of_camera_events_gives_the_same_frames(camera, tmp_path):
    recordings, labels = [camera_events(seed) for seed in range(3)], [3, 0, 1]
    frames, joined = frames_of(recordings), np.concatenate(recordings)
    columns = {key: joined[key] for key in CAMERA.names}
    columns["sample"] = np.repeat(np.arange(3, dtype="u1"), 400)
    np.savez(tmp_path / "a.npz", **columns, labels=labels)
    table = np.column_stack([*columns.values(), np.repeat(labels, 400)])
    np.savetxt(tmp_path / "a.csv", table, "%d", ",", header="x,y,t,p,sample,label", comments="")

    class DataSet:
        def __len__(self):
            return 3

        def __getitem__(self, index):
            return recordings[index], labels[index]

    signed = columns | {"p": 2 * joined["p"] - 1, "labels": labels}
    forms = [(recordings, labels), DataSet(), signed, (frames, labels)]
    forms += [(np.moveaxis(frames, 2, -1), labels), list(zip(frames, labels, strict=True))]
    for source in (tmp_path / "a.npz", tmp_path / "a.csv", *forms):
        samples = load_data(source, network=camera).test
        assert np.array_equal(samples.rows().dense(), frames.reshape(3, 20, -1))
        assert samples.targets.ravel().tolist() == labels
        assert not samples.warnings
    for one in (recordings[0], (recordings[0], 3)):
        assert np.array_equal(dense(one, camera), frames[:1].reshape(1, 20, -1))
    assert np.array_equal(camera(load_data(DataSet(), network=camera).test.rows()), camera(frames))


def test_events_keep_their_order_through_slicing(camera):
    recordings = [camera_events(seed) for seed in range(4)]
    rows = load_data(recordings, network=camera).test.subset(np.array([3, 1])).rows()
    rows = Sequences.stacked([rows[1:], rows[:1]])
    in_time = [
        event for k in (1, 3) for event in sorted(recordings[k].tolist(), key=lambda e: e[2])
    ]
    assert rows.arrivals.indices.tolist() == [64 * p + 8 * y + x for x, y, _, p in in_time]
    per_step = Counter(event[2] // 1000 for event in in_time[:400])
    assert np.diff(rows.arrivals.indptr)[:20].tolist() == [per_step[step] for step in range(20)]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_time_on_the_edge_of_a_step_opens_that_step(flat, dtype):
    events = {"neuron": np.zeros(3000, "u1"), "time": (np.arange(3000) / 1000).astype(dtype)}
    assert dense(events, flat)[0, :, 0].tolist() == [1] * 3000


def test_narrow_integers_do_not_wrap():
    wide = replace(network_of(random_cnn()), bin_s=1e-6)
    events = {"sample": [0, 200], "t": [255, 254], "x": [7, 7], "y": [7, 0], "p": [1, 1]}
    events = {key: np.array(values, "u1") for key, values in events.items()}
    rows = load_data(events | {"labels": np.zeros(201)}, network=wide).test.rows()
    assert np.array(rows.events()[:3]).T.tolist() == [[0, 255, 127], [200, 254, 71]]


def test_nir_event_data_keeps_its_length_and_its_silent_samples(flat, tmp_path):
    events = nir.EventData(
        np.array([[2, 5], [-1, -1]]), np.array([[0, 7e-3], [np.inf] * 2]), 8, 0.03
    )
    nir.write_data(
        tmp_path / "a.nir", nir.NIRGraphData({"in": nir.NIRNodeData({"spikes": events})})
    )
    found = dense(tmp_path / "a.nir", flat)
    assert found.shape == (2, 30, 8)
    assert np.argwhere(found).tolist() == [[0, 0, 2], [0, 7, 5]]


def test_splits_of_events_may_differ_in_steps(flat):
    events = {"sample": [0, 1], "neuron": [1, 2], "time_ms": [8, 19], "y": [1, 0]}
    data = load_data(events | {"neuron_train": [3], "t_train": [14_000]}, network=flat)
    assert (data.test.steps, data.train.steps, data.test.y.tolist()) == (20, 15, [1, 0])


def test_a_running_clock_is_refused_until_the_origin_is_named(camera):
    recordings = [camera_events(seed, start=4_000_000_000 + 20_000 * seed) for seed in range(3)]
    with pytest.raises(InputError, match="--time-origin"):
        dense(recordings, camera)
    wanted = frames_of(recordings, lambda sample: 4_000_000_000 + 20_000 * sample)
    found = dense(recordings, replace(camera, time_origin="first-event"))
    assert np.array_equal(found, wanted.reshape(3, 20, -1))
    as_tonic = dense(recordings, replace(camera, time_origin="tonic"))
    assert np.array_equal(as_tonic, found[:, :19])  # it drops the window that is not whole


def test_windows_of_one_clock_need_their_starts(flat):
    events = {"sample": [0, 1, 2], "neuron": [0, 1, 2], "time_ms": [3, 14, 25], "duration": 10}
    with pytest.raises(InputError, match="named start"):
        dense(events, flat)
    found = dense(events | {"start": [0, 10, 20]}, flat)
    assert (found.shape[1], np.argwhere(found).tolist()) == (10, [[0, 3, 0], [1, 4, 1], [2, 5, 2]])


def test_late_bursts_keep_their_onsets(flat):
    events = {"sample": [0, 0, 1, 1, 2, 2], "neuron": [0] * 6, "time_ms": [5, 8, 20, 23, 40, 43]}
    assert np.nonzero(dense(events, flat))[1].tolist() == events["time_ms"]


@pytest.mark.parametrize(
    "times",
    [
        {"time": [float(f"3600.{123 + k}") for k in range(10)]},
        {"time": np.float32([f"3600.{123 + k}" for k in range(10)])},
        {"time": [float(f"1700000000.{123 + k}456") for k in range(9)] + [1700000000.133455]},
        {"time_ns": 1_700_000_000_000_000_077 + np.append(np.arange(9) * 10**6, 10**7 - 1)},
    ],
)
def test_large_times_fall_into_their_own_steps(flat, times):
    found = dense(times | {"neuron": [0] * 10}, replace(flat, time_origin="first-event"))
    assert found[0, :, 0].tolist() == [1] * 10


def test_a_length_comes_from_the_flag_the_data_calibration_or_the_last_event(flat):
    def lengths(source, **flags):
        return load_data(source, network=replace(flat, **flags)).test.lengths.tolist()

    events = {"sample": [0, 1, 1, 2], "neuron": [0, 1, 2, 0], "time_ms": [4, 1, 19, np.inf]}
    training = {"neuron_train": [0], "time_ms_train": [11]}
    assert lengths(events) == [5, 20, 1]
    assert "for 1 to 20 steps" in load_data(events, network=flat).test.warnings[0]
    assert lengths(events | training) == [12, 20, 12]
    assert lengths(events | training | {"duration": [6, 30, 7]}) == [6, 30, 7]
    assert lengths(events | {"duration": [6, 30, 30, 7]}) == [6, 30, 7]
    assert lengths(events | {"duration": 10}, duration_s=0.025) == [25] * 3
    assert lengths([np.ones((3, 8)), np.ones((5, 8))]) == [3, 5]
    cut = load_data(events | {"duration": 10}, network=flat).test
    assert (cut.steps, cut.rows().totals().sum()) == (10, 2)
    assert "1 event(s)" in cut.warnings[0]
    with pytest.raises(InputError, match="--carry-over needs one length"):
        lengths(events, carry_over=True)


def test_a_row_without_a_time_is_a_silent_sample_or_a_lost_event(flat, tmp_path):
    (tmp_path / "a.csv").write_text("sample,neuron,time_ms\n0,0,inf\n1,2,9\n1,3,\n")
    samples = load_data(tmp_path / "a.csv", network=flat).test
    assert np.argwhere(samples.rows().dense()).tolist() == [[1, 9, 2]]
    assert "1 event(s)" in samples.warnings[0]


def test_steps_first_without_labels_are_doubted(flat):
    x = random_spikes()
    data = load_data({"x": x.swapaxes(0, 1), "x_train": x}, network=flat)
    assert "swapaxes" in data.test.warnings[0]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ((np.ones((30, 5, 8)), np.zeros(5)), "swapaxes"),
        (np.ones((5, 8, 30)), "moveaxis"),
        (np.ones((30, 8)), r"x\[None\]"),
        (np.full((2, 3, 8), np.nan), "must be finite"),
        ({"neuron": [0, 8], "t": [0, 9000]}, "neuron 8, but .* 0 to 7"),
        ({"neuron": [0, -1], "t": [0, 9000]}, "neuron -1"),
        ({"neuron": [0, 1], "t": [0, -9000]}, "time -9000"),
        ({"neuron": [0, 1], "time": [0, 300_000]}, "300,000,001 steps"),
        ({"neuron": [0, 1], "time": np.float32([1e5, 1e5 + 0.01])}, "too coarse"),
        ({"neuron": [0, 1], "t": [0, 9000], "duration": [1, 2, 3, 0]}, "duration 0"),
        ({"neuron": [0, 1], "t": [0, 9000], "start": [1, 2]}, "2 values of start"),
        ({"neuron": [0, 1], "t": [0.1, 0.3]}, "within 1 step"),
        ({"neuron": [0, 1], "t": [0, 9000, 1]}, "of one length"),
        ({"neuron": [0], "x": [0], "t": [9000]}, "either neuron or x"),
        ({"x": [0, 4], "y": [0, 4], "t": [0, 9000]}, "do not match"),
    ],
)
def test_bad_data_is_refused(flat, source, message):
    with pytest.raises(InputError, match=message):
        dense(source, flat)


def test_a_sample_has_one_hash_however_it_came(camera):
    recordings = [camera_events(seed) for seed in range(3)]
    hashes = [
        sample_hashes(load_data(source, network=camera).test.rows()).tolist()
        for source in (recordings, frames_of(recordings).astype("f4"))
    ]
    assert hashes[0] == hashes[1]
    assert len(set(hashes[0])) == 3
