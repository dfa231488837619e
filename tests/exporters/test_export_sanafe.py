"""SANA-FE runs the placed network, and judges our counts."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn

import spikeport
from spikeport.errors import CrossCheckError
from spikeport.exporters import verification
from tests.relu_networks import images, small_cnn
from tests.spike_train_networks import random_network, random_spikes
from tests.support import changed, inputs, layered


def affine(profile="loihi1", sizes=(8, 20, 16, 8), **shape):
    return spikeport.map(layered(list(sizes), **shape), profile, inputs(50), steps=40, plain=True)


def test_sanafe_gives_our_spikes_and_counts_over_many_tiles(tmp_path):
    # The run outlasts the refractory time, so the neurons inhibit themselves.
    profile, x = changed("loihi1", cores__neurons=2), inputs(3, seed=2)
    deployment = spikeport.map(layered([8, 20, 16, 8]), profile, inputs(100), steps=128)
    checked = spikeport.export(deployment, "sanafe", tmp_path, verify=x).verification
    ours = spikeport.validate(deployment, x, cross_check=0).counts
    assert checked.passed
    assert checked.from_engine.max < 1e-12
    assert ours.hops > 0
    for name in ("messages", "hops", "synaptic_events"):
        assert checked.counts[name].theirs == pytest.approx(getattr(ours, name))
    assert checked.our_step_seconds == pytest.approx(checked.step_seconds, rel=0.1)
    assert "never fires twice" in " ".join((tmp_path / "README.md").read_text().split())


def test_the_script_times_each_step_of_a_relu_network(tmp_path):
    deployment = spikeport.map(small_cnn(), "loihi1", images(30), steps=16, plain=True)
    spikeport.export(deployment, "sanafe", tmp_path)
    np.save(tmp_path / "x.npy", x := images(2, 1))
    found = {}
    for storage in ("dense", "sparse"):
        command = [sys.executable, "run.py", "x.npy", "out.npz", "--synapses", storage]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
        found[storage] = dict(np.load(tmp_path / "out.npz"))
    ours, seconds = spikeport.validate(deployment, x, cross_check=0), found["dense"]["step_seconds"]
    assert found["dense"]["synaptic_events"].mean() == ours.counts.synaptic_events
    assert seconds.shape == (2, ours.timing.run_steps)
    assert seconds.max() > seconds.min() > 0.6e-6  # the barrier of one tile
    assert found["sparse"]["step_seconds"].sum() > seconds.sum()


def test_taps_that_read_the_same_neuron_stay_apart(tmp_path):
    torch.manual_seed(0)
    mirrored = nn.Conv2d(2, 1, 3, stride=2, padding=1, padding_mode="reflect")
    module = nn.Sequential(mirrored, nn.ReLU(), nn.Upsample(scale_factor=2), nn.Conv2d(1, 1, 3))
    deployment = spikeport.map(module.append(nn.ReLU()), "loihi1", images(30), steps=16, plain=True)
    assert len(deployment.program.synapses()[0]) < deployment.program.fan_out.sum()
    checked = spikeport.export(deployment, "sanafe", tmp_path, verify=images(1, 1)).verification
    assert checked.counts["synaptic_events"].theirs == checked.counts["synaptic_events"].ours


def test_one_message_too_many_fails_the_verification(tmp_path, monkeypatch):
    read = verification.read_npz
    monkeypatch.setattr(
        verification,
        "read_npz",
        lambda path: (got := read(path)) | {"messages": got["messages"] + 1},
    )
    with pytest.raises(CrossCheckError, match="spikes or events"):
        spikeport.export(affine(), "sanafe", tmp_path, verify=inputs(1))


def trains():
    return spikeport.map(random_network(reset="zero"), "loihi1", random_spikes(6), plain=True)


REFUSED = {
    "continuous time": lambda: affine("ideal"),
    "rounded leak": lambda: affine("loihi1-lava"),
    "integer rule": lambda: affine(changed("loihi1", stepped__fires=">=")),
    "mesh of cores": lambda: affine(changed("loihi1", cores__mesh_height=8)),
    "synaptic delays": lambda: affine(delay=0.5),
    "takes 140 cores": lambda: affine(changed("loihi1", cores__neurons=1), (8, 70, 70)),
    "no spike-train network": trains,
}


@pytest.mark.parametrize("reason", REFUSED)
def test_what_sanafe_cannot_hold_is_refused(tmp_path, reason):
    with pytest.raises(spikeport.InputError, match=f"{reason}.*Export to brian2"):
        spikeport.export(REFUSED[reason](), "sanafe", tmp_path)


def test_the_stand_in_for_the_host_does_not_hold_up_a_burst_of_inputs(tmp_path):
    torch.manual_seed(0)
    module = nn.Sequential(nn.Conv2d(1, 6, 5), nn.ReLU(), nn.Flatten(), nn.Linear(6 * 20 * 20, 2))
    x = np.random.default_rng(0).random((20, 1, 24, 24))
    deployment = spikeport.map(module, "loihi1", x, steps=8, plain=True, cores=16)
    dark = np.zeros_like(x[:1])  # all its pixels fire in one step
    checked = spikeport.export(deployment, "sanafe", tmp_path, verify=dark).verification
    assert checked.our_step_seconds == pytest.approx(checked.step_seconds, rel=0.2)
