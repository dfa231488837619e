"""Which deployments Lava's stock neuron runs, and that it runs them spike for spike."""

import subprocess

import numpy as np
import pytest

import spikeport
from tests.relu_networks import images, small_cnn
from tests.spike_train_networks import random_network, random_spikes
from tests.support import changed, inputs, interpreter, layered, warnings_about

X = random_spikes(samples=6)


def trains(profile, x=X, **shape):
    return spikeport.map(random_network(reset="zero", **shape), profile, x, plain=True)


def relu(profile):
    return spikeport.map(small_cnn(), profile, images(30), steps=16, plain=True)


def test_the_stored_values_are_within_lavas_ranges_and_give_the_weights_back(tmp_path):
    spikeport.export(relu("loihi1-lava"), "lava", tmp_path)
    p = np.load(tmp_path / "parameters.npz")
    assert np.array_equal(p["mantissas"] * 64 * 2.0 ** p["exponents"], p["weights"])
    assert np.abs(p["mantissas"]).max() <= 255
    assert set(p["exponents"]) <= set(range(8))
    assert len(set(p["exponents"][p["weights"] < 0])) > 1


@pytest.mark.parametrize(
    ("deployed", "words"),
    [
        (lambda: relu("loihi1"), "current without leak"),
        (lambda: trains("loihi2", kind="IF", last="CubaLIF"), None),
        (lambda: trains(changed("loihi2", stepped__fires=">=")), "integer rule"),
        (lambda: trains(changed("loihi2", weights__bits=10, importer__scale_max=None)), "weights"),
    ],
)
def test_the_rule_decides_and_not_the_profiles_name(tmp_path, deployed, words):
    if words is None:
        assert spikeport.export(deployed(), "lava", tmp_path).exact
        return
    with pytest.raises(spikeport.InputError, match=f"{words}.*--profile loihi1-lava"):
        spikeport.export(deployed(), "lava", tmp_path, approximate=True)


def test_only_a_neuron_that_lava_lacks_is_said_to_need_microcode():
    def warned(deployment, x):
        return len(warnings_about("microcode", spikeport.validate(deployment, x, cross_check=0)))

    assert warned(trains("loihi2"), X) == 0
    assert warned(trains(changed("loihi2", stepped__fires=">=")), X) == 1
    assert warned(spikeport.map(layered([4, 3]), "loihi2", inputs(9), plain=True), inputs(5)) == 1


COUNTS = X * np.arange(1, 9, dtype=np.uint8) // 2
CASES = {
    "relu": lambda: (relu("loihi1-lava"), images(3, 1)),
    "own decays and biases": lambda: (trains("loihi1-lava", bias=True, alike=False), X),
    "counts above 1": lambda: (trains("loihi2", COUNTS), COUNTS),
    "a readout that never fires": lambda: (trains("loihi1", last="CubaLI"), X),
}


@pytest.mark.peer
@pytest.mark.parametrize("case", CASES)
def test_lava_gives_our_spikes_and_saves_them_for_scoring(tmp_path, case):
    python, (deployment, x) = interpreter("SPIKEPORT_LAVA_PYTHON"), CASES[case]()
    assert spikeport.export(
        deployment, "lava", tmp_path, verify=x, python=python
    ).verification.passed
    np.save(tmp_path / "x.npy", x)
    subprocess.run([python, "run.py", "x.npy", "out.npz"], cwd=tmp_path, check=True)
    ours = spikeport.validate(deployment, x, cross_check=0)
    theirs = spikeport.validate(deployment, x, recorded=tmp_path / "out.spikes.npz")
    assert theirs.counts.spikes == ours.counts.spikes > 0
    assert theirs.output_error == ours.output_error
