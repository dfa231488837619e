"""ReLU networks whose levels clear themselves, so that samples overlap."""

from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import spikeport
from simulator.clocked.stream_engine import Stream, StreamEngine
from tests.relu_networks import images, outputs_of, random_module, small_cnn
from tests.support import changed

DATA = {"x_train": images(120), "x": images(30, 1)}
CHIPS = ("loihi1", "loihi1-lava", "loihi2")


@cache
def streamed(profile, steps=16):
    return spikeport.map(small_cnn(), profile, DATA, steps=steps, stream=True)


def dense(*widths):
    torch.manual_seed(0)
    pairs = pairwise(widths)
    return nn.Sequential(*[part for pair in pairs for part in (nn.Linear(*pair), nn.ReLU())][:-1])


def assert_samples_do_not_meet(deployment):
    forwards = spikeport.simulate(deployment, DATA)
    backwards = spikeport.simulate(deployment, DATA["x"][::-1])
    assert (forwards.counts == 1).all()
    assert not (forwards.uncleared.any() or forwards.overflows.any())
    np.testing.assert_array_equal(forwards.chip_times, backwards.chip_times[::-1])
    return forwards


@pytest.mark.parametrize("profile", CHIPS)
def test_samples_overlap_and_keep_their_outputs(profile):
    deployment, wanted = streamed(profile), outputs_of(small_cnn(), DATA["x"])
    recording = assert_samples_do_not_meet(deployment)
    assert deployment.program.period <= 48 < deployment.program.latency
    assert bool(deployment.program.reset_offsets) == (profile != "loihi1")
    assert np.std(recording.outputs - wanted) < 0.3 * wanted.std(axis=0).mean()


@pytest.mark.parametrize(("seed", "steps"), [(0, 2), (1, 5), (2, 9), (3, 70)])
def test_skip_edges_caps_and_any_window_clear_too(seed, steps):
    chip = CHIPS[seed == 2]
    assert_samples_do_not_meet(
        spikeport.map(random_module(seed), chip, DATA, steps=steps, stream=True)
    )


@pytest.mark.parametrize("wide", [False, True])
def test_each_weight_is_one_that_loihi_has_and_no_step_can_wrap(wide):
    deployment = streamed("loihi1")
    if wide:  # many weights near the largest, which alone would fill a step's 22 bits
        module = dense(600, 4, 2)
        module[0].weight.data = module[0].weight.data.sign()
        rows = np.random.default_rng(0).random((40, 600))
        deployment = spikeport.map(module, "loihi1", rows, steps=4, stream=True)
    program = deployment.program
    sources, targets, weights, _ = program.synapses()
    stored = [part.weights.ravel() for level in program.projections for part in level.parts]
    mantissas = np.abs(np.hstack([*stored, program.inhibition]))[:, None] / 2 ** np.arange(6, 14)
    assert ((mantissas % 1 == 0) & (mantissas <= 255)).any(axis=1).all()
    timed = (sources >= deployment.coding.n_features) & (sources < program.n_inputs)
    sums = np.zeros((program.n_total, program.stream_period))
    phases = deployment.coding.lags[sources[timed]].astype(int) % program.stream_period
    np.add.at(sums, (targets[timed], phases), weights[timed])
    for sign in (1, -1):
        at_any_time = np.bincount(targets, (sign * weights).clip(0) * ~timed)
        assert (sign * sums + at_any_time[:, None]).max() < 2**21


@pytest.mark.parametrize(("profile", "steps"), [("loihi1", 16), ("loihi1", 4), ("loihi2", 16)])
def test_spikes_too_few_and_too_many_die_out(profile, steps):
    deployment = streamed(profile, steps)
    inputs, runs = deployment.encode(DATA["x"].reshape(30, -1))[1], []
    for spoiled in (False, True):
        stream = Stream(StreamEngine(deployment.program))
        stream.send(inputs)
        stream.take(1)
        if spoiled:
            potentials = stream.work.state.v
            potentials[:] = np.random.default_rng(0).integers(1 - 2**23, 2**23, len(potentials))
        runs.append(stream.take(29))
    (healthy, _), (faulty, uncleared) = runs
    assert faulty.counts.min() == 0 and faulty.counts.max() > 1
    assert uncleared.any() or deployment.program.reset_offsets
    np.testing.assert_array_equal(faulty.chip_times[12:], healthy.chip_times[12:])
    assert (faulty.counts[12:] == 1).all() and not uncleared[12:].any()


def test_a_sum_far_below_any_in_calibration_is_counted_and_harms_few_samples():
    module = dense(40, 2, 2, 2)
    module[0].weight.data[0], module[0].bias.data[0] = torch.tensor([1.0, -1.0] * 20), 0.01
    random = np.random.default_rng(0)
    rows = (random.random((60, 1)) + random.normal(0, 0.02, (60, 40))).clip(0, 1)
    deployment = spikeport.map(module, "loihi1", rows, steps=128, stream=True)
    odd = rows[:10].copy()
    odd[2] = [0, 1] * 20
    usual, found = (spikeport.simulate(deployment, x) for x in (rows[:10], odd))
    assert list(found.counts[2:5, deployment.program.n_inputs]) == [0, 2, 1]
    np.testing.assert_array_equal(found.chip_times[5:], usual.chip_times[5:])
    report = spikeport.validate(deployment, odd, cross_check=0)
    assert report.counts.uncleared > 0


@pytest.mark.parametrize(
    ("profile", "reason"),
    [
        ("lif", "continuous time"),
        ("spinnaker2", "opposite sign never cancel"),
        (changed("loihi1-lava", reset__periodic=False), "neurons leak"),
        (changed("loihi1", stepped__potential={"bits": 24, "overflow": "wrap"}), "no lower limit"),
        (changed("loihi2", reset__periodic=False), "no self-synapse"),
    ],
)
def test_a_chip_that_cannot_clear_itself_is_refused(profile, reason):
    with pytest.raises(spikeport.DoesNotFitError, match=f"--stream.*{reason}.*Leave it out"):
        spikeport.map(dense(3, 4, 2), profile, np.eye(3), stream=True)


def test_another_kind_of_model_is_refused():
    network = spikeport.load(Path(__file__).parents[1] / "formats/v1-model.safetensors")
    with pytest.raises(ValueError, match="--stream applies to ReLU networks"):
        spikeport.map(network, "loihi1", np.eye(network.n_features), stream=True)


@pytest.mark.parametrize(
    ("depth", "per_core", "streams"), [(1, "0 s", False), (5, "0 s", True), (1, "155 us", True)]
)
def test_tune_and_compare_stream_only_where_that_is_cheaper(depth, per_core, streams):
    chip = changed("loihi1", reset__per_core=per_core)
    module, rows = dense(4, *[8] * depth, 2), np.random.default_rng(0).random((150, 4))
    data = {"x_train": rows[:120], "x": rows[120:]}
    tuning = spikeport.tune(module, data, profile=chip, min_agreement=0.7)
    assert tuning.chosen.get("stream", False) == tuning.report.timing.streamed == streams
    (chosen,) = filter(tuning.chose, tuning.trials)
    assert {trial.stream for trial in tuning.trials} == {False, True}
    assert chosen.energy.joules == min(t.energy.joules for t in tuning.trials if t.meets)
    assert ("--stream" in str(tuning)) == streams
    rows = spikeport.compare(module, data, profiles=[chip, "spinnaker2"], min_agreement=0.7).rows
    assert [row.report.timing.streamed for row in rows] == [streams, False]
