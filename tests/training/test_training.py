import os
from pathlib import Path

import numpy as np
import pytest
import torch

import spikeport
from spikeport import AffineSNN
from spikeport.training import loop
from tests.support import TRAINED, changed, inputs, layered

SMALL = ("--inputs", 6, "--hidden", "8,5", "--epochs", 4)


def train(data, **settings):
    reports = []
    return spikeport.train(data, on_report=reports.append, **settings), reports[0]


@pytest.mark.parametrize("recipe", ["log", "clamp"])
@pytest.mark.parametrize("delays", [None, "synapse", "neuron"])
def test_a_module_converts_to_a_network_and_back(recipe, delays):
    torch.manual_seed(0)
    module = AffineSNN(4, 6, [7, 5], 3, recipe=recipe, delays=delays, clip=(-0.2, 0.4)).double()
    network, x = module.to_network(), torch.tensor(inputs(20))
    assert network(x) == pytest.approx(module(x).detach().numpy(), abs=1e-12)
    again = AffineSNN.from_network(network, recipe=recipe, dtype=torch.float64)
    assert again(x).detach().numpy() == pytest.approx(network(x), abs=1e-12)


def test_absent_synapses_and_extreme_weights_survive_the_module():
    ends = (np.eye(2), None)
    network = spikeport.Network.from_layers(ends, [[[1e-7, 0], [500, 1]]], ends)
    again = AffineSNN.from_network(network, dtype=torch.float64).to_network()
    assert again.levels[0].weights == pytest.approx([1e-7, 500, 1])


def test_the_penalties_by_hand():
    times = [torch.tensor([[1.0, 100.0]]), torch.tensor([[2.0, 4.0, 5.0]])]
    assert spikeport.window_penalty(times, 2.0) == pytest.approx(0.5**2 + 1.0**2)
    assert spikeport.event_penalty(times, 2.0) == pytest.approx(0.5, abs=1e-3)


@pytest.mark.parametrize("recipe", ["log", "clamp"])
def test_it_learns_within_its_bounds(yin_yang, recipe):
    bounds = {"weight_bounds": "0.02,0.5", "delays": "neuron", "max_delay": 0.3}
    network, report = train(yin_yang, epochs=40, recipe=recipe, **bounds)
    (block,) = network.levels
    assert (block.weights.min(), block.weights.max()) == pytest.approx((0.02, 0.5))
    assert 0.1 < block.delays.max() < 0.3 + 1e-6
    assert report.test.accuracy == np.mean(network(yin_yang["x"]).argmax(axis=1) == yin_yang["y"])
    assert report.test.accuracy > 0.9


def test_regression_in_the_users_own_units():
    x = 1000 + 500 * inputs(600, features=1)
    y = 1e4 * ((x - 1250) / 250) ** 2 + 0.5
    network, report = train((x, y), epochs=100)
    assert (report.task, report.test) == ("regress", None)
    assert np.mean((network(x) - y) ** 2) < 0.01 * y.var()
    assert report.validation.mse == pytest.approx(
        report.history[report.kept_epoch - 1]["validation_error"], rel=0.01
    )


def test_seeds_decide_everything_and_the_test_split_nothing(yin_yang):
    state = torch.get_rng_state()
    first = spikeport.train(yin_yang, epochs=2)
    assert torch.equal(state, torch.get_rng_state())
    assert spikeport.train(yin_yang | {"x": -yin_yang["x"]}, epochs=2) == first
    assert spikeport.train(yin_yang, epochs=2, seed=1) != first


def test_the_window_term_holds_spikes_in_and_the_event_term_saves_events(yin_yang):
    def report(**settings):
        network = spikeport.train(yin_yang, epochs=25, **settings)
        return spikeport.validate(network, yin_yang, profile="ideal", window=1.5, cross_check=0)

    free, held, frugal = report(), report(window=1.5), report(window=1.5, event_weight=1.0)
    assert held.window_use.spikes_outside < free.window_use.spikes_outside / 3
    assert frugal.counts.synaptic_events < 0.8 * held.counts.synaptic_events


def test_shifted_images_teach_what_unshifted_ones_cannot():
    def bars(places):
        images = np.zeros((2, len(places), 8, 8))
        for index, place in enumerate(places):
            images[0, index, place, :] = images[1, index, :, place] = 1
        return images.reshape(-1, 8, 8), np.repeat([0, 1], len(places))

    (x, y), (x_train, y_train) = bars([2, 3, 5, 6]), bars([4] * 100)
    data = {"x": x, "y": y, "x_train": x_train, "y_train": y_train}
    sizes = {"inputs": 32, "hidden": 32, "epochs": 150, "validation_share": 0}
    assert (
        train(data, shift=2, **sizes)[1].test.accuracy == 1 > train(data, **sizes)[1].test.accuracy
    )


def test_fine_tuning_for_a_chip_beats_mapping_alone(trained, yin_yang):
    tuned = spikeport.train(yin_yang, init=trained, profile="dynap-se2", epochs=150)
    before, after = (
        spikeport.validate(own, yin_yang, profile="dynap-se2", chips=20, cross_check=0, seed=5)
        for own in (trained, tuned)
    )
    assert after.accuracy.deployed > before.accuracy.deployed + 0.03


RUINOUS = {"profile": "loihi1", "epochs": 1, "learning_rate": 3.0}


@pytest.mark.parametrize(("share", "judged"), [(0.2, "validation"), (0, "training")])
def test_a_start_that_does_better_on_the_chip_is_kept(trained, yin_yang, share, judged):
    # On these test labels the start is always wrong, so they cannot be what chose it.
    data = yin_yang | {"y": (trained(yin_yang["x"]).argmax(axis=1) + 1) % 3}
    with pytest.warns(spikeport.SpikeportWarning, match=f"worse on loihi1.* {judged} samples"):
        network, report = train(data, init=trained, validation_share=share, **RUINOUS)
    assert network == trained
    assert (report.kept_epoch, report.test.accuracy) == (0, 0)
    assert "kept the start" in str(report)


@pytest.mark.parametrize("wish", [{"window": 1.0}, {"weight_bounds": (0.2, 0.5)}])
def test_a_start_is_not_kept_against_other_wishes(trained, yin_yang, wish):
    network, report = train(yin_yang, init=trained, **RUINOUS, **wish)
    assert report.kept_epoch == 1
    assert network != trained


@pytest.mark.parametrize(
    ("profile", "settings"),
    [
        ("xylo-audio2", {}),
        ("xylo-audio2", {"hidden": [10, 80, 8]}),  # past the fan-out
        ("dynap-se2", {"inputs": 80}),  # past the fan-in
        ("spinnaker2", {"delays": "synapse", "max_delay": 5.0}),
        ("brainscales2", {"init": layered([6, 5], delay=0.5)}),
        (changed("loihi1-lava", weights__bits=3), {"steps": 16}),
    ],
)
def test_what_is_trained_for_a_chip_fits_it(yin_yang, profile, settings):
    network = spikeport.train(yin_yang, profile=profile, epochs=2, **settings)
    deployment = spikeport.map(network, profile, yin_yang, plain=True)
    assert len(deployment.program.relays) == 0


def test_sizes_that_cannot_fit_are_refused_before_training(run, data_file, monkeypatch):
    monkeypatch.setattr(loop.Trainer, "run", None)
    outcome = run("train", data_file, "-o", "m.npz", "--for", "xylo-audio2", "--inputs", 17)
    outcome.refused("17 input channels", status=3)


def fail_in_epoch(monkeypatch, epoch, fault):
    real = loop.Trainer._epoch

    def faulty(self, advance):
        if len(self.history) + 1 == epoch:
            fault(self)
        real(self, advance)

    monkeypatch.setattr(loop.Trainer, "_epoch", faulty)


def press_ctrl_c(trainer):
    raise KeyboardInterrupt


def test_ctrl_c_then_resuming_equals_an_unbroken_run(run, data_file, monkeypatch):
    command = ("train", data_file, *SMALL, "--dropout", 0.1, "--for", "loihi1", "-o")
    run(*command, "unbroken.safetensors")
    with monkeypatch.context() as patch:
        fail_in_epoch(patch, 3, press_ctrl_c)
        stopped = run(*command, "model.safetensors")
    assert (stopped.status, "holds epoch 2" in stopped.err) == (130, True)
    run(*command, "model.safetensors", "--seed", 1).refused("differs in: seed", "--restart")
    assert "Resuming after epoch 2" in run(*command, "model.safetensors").err
    assert spikeport.load("model.safetensors") == spikeport.load("unbroken.safetensors")
    assert not Path("model.safetensors.checkpoint").exists()


def test_divergence_leaves_the_last_good_checkpoint(run, data_file, monkeypatch):
    command = ("train", data_file, *SMALL, "-o", "model.npz")
    with monkeypatch.context() as patch:
        fail_in_epoch(patch, 3, lambda own: own.module.encoder.weight.data.mul_(np.inf))
        run(*command).refused("diverged in epoch 3", "holds epoch 2", "--learning-rate")
    assert not Path("model.npz").exists()
    assert "Resuming after epoch 2" in run(*command).err
    run(*command, "--learning-rate", 1e9).refused("diverged in epoch 1")


def test_a_full_disk_leaves_the_last_good_checkpoint(run, data_file, monkeypatch):
    def no_space(descriptor):
        raise OSError(28, "No space left on device")

    command = ("train", data_file, *SMALL, "-o", "model.npz")
    with monkeypatch.context() as patch:
        patch.setattr(loop, "_SAVE_EVERY_S", -1)
        fail_in_epoch(patch, 3, lambda own: patch.setattr(os, "fsync", no_space))
        run(*command).refused("model.npz.checkpoint", "No space left", "untouched")
    assert "Resuming after epoch 2" in run(*command).err


@pytest.mark.parametrize(
    ("y", "flags", "words"),
    [
        (np.arange(40) % 2 * 10**6, [], ["up to 1000000", "--task regress"]),
        (np.arange(40) % 4, ["--init", TRAINED], ["labels from 0 to 3", "0 to 2"]),
        (None, [], ["no targets"]),
        (np.arange(40) % 3, ["--hidden", "5,x"], ["--hidden", "'x'"]),
        (np.arange(40) % 3, ["--weight-bounds", "2,1"], ["0 < b ≤ B"]),
        (np.arange(40) % 3, ["--steps", 8], ["--for"]),
        (
            np.arange(40) % 3,
            ["--for", "brainscales2", "--delays", "neuron"],
            ["no synaptic delays"],
        ),
        (np.arange(40) % 3, ["--device", "abacus"], ["--device abacus"]),
        (np.arange(40) % 3, ["--shift", 1], ["not a square image"]),
    ],
)
def test_bad_input_gets_one_line(run, y, flags, words):
    np.savez("bad.npz", x=inputs(40), **({} if y is None else {"y": y}))
    run("train", "bad.npz", "-o", "model.npz", *flags).refused(*words)
