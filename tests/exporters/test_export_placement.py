"""What each export does with a placement, whose cores may hold any neurons of any levels."""

import numpy as np
import pytest
import torch

import spikeport
from tests.relu_networks import images, small_cnn
from tests.spike_train_networks import random_network, random_spikes
from tests.support import inputs, layered, scattered


def affine(profile):
    return spikeport.map(layered([8, 12, 6]), profile, inputs(30), plain=True)


@pytest.mark.parametrize(
    ("target", "profile", "words"),
    [
        ("sanafe", "loihi1", "on the core that Spikeport chose"),
        ("spynnaker", "spinnaker1", "keeps each on one core"),
        ("lava", "loihi1-lava", "placement is not passed on"),
        ("xylo", "xylo-audio2", "has a single core"),
        ("brainscales", "brainscales2", "no placement to pass on"),
        ("nir", "lif", "no field for the placement"),
        ("nest", "lif", "NEST takes no placement"),
    ],
)
def test_the_read_me_says_what_becomes_of_it(tmp_path, target, profile, words):
    spikeport.export(affine(profile), target, tmp_path)
    text = " ".join((tmp_path / "README.md").read_text().split())
    assert words in text
    assert ("takes no placement" in text) == (target == "nest")


def test_sanafe_counts_our_messages_and_hops_where_levels_are_mixed(tmp_path):
    together, counts = affine("loihi1"), []
    for deployment in (together, scattered(together, 9)):
        export = spikeport.export(deployment, "sanafe", tmp_path, force=True, verify=inputs(2))
        assert export.verification.passed
        counts.append(export.verification.counts)
    assert counts[1]["messages"].theirs > counts[0]["messages"].theirs
    assert counts[1]["hops"].theirs > counts[0]["hops"].theirs


def test_no_message_goes_to_a_core_whose_channels_have_a_weight_of_zero(tmp_path):
    module = small_cnn()
    with torch.no_grad():
        next(module.parameters())[0, :, 1] = 0
    deployment = spikeport.map(module, "loihi1", images(30), steps=16, plain=True)
    export = spikeport.export(scattered(deployment, 40), "sanafe", tmp_path, verify=images(1, 1))
    assert (
        export.verification.counts["messages"].theirs == export.verification.counts["messages"].ours
    )


def test_a_nir_file_keeps_it_for_spikeport(tmp_path):
    deployment = spikeport.map(random_network(), "loihi1", random_spikes(), plain=True)
    spikeport.export(mixed := scattered(deployment, 3), "nir", tmp_path)
    assert np.array_equal(spikeport.load(tmp_path / "model.nir").cores, mixed.cores)
