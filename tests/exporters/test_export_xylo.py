"""The specification for Rockpool: its contents, its refusals, and its spikes on xylosim."""

import numpy as np
import pytest

import spikeport
from tests.spike_train_networks import random_network, random_spikes
from tests.support import changed, inputs, interpreter, layered

XYLO = "xylo-audio2"


def affine(profile=XYLO, sizes=(6, 8, 5), **options):
    return spikeport.map(layered(sizes, **options), profile, inputs(100), plain=True)


def test_the_specification_has_rockpools_names_and_the_chips_numbers(tmp_path):
    deployment = spikeport.map(random_network(), XYLO, random_spikes(), plain=True)
    assert spikeport.export(deployment, "xylo", tmp_path).exact
    spec = dict(np.load(tmp_path / "specification.npz"))
    shapes = {"weights_in": (8, 16), "weights_rec": (16, 16), "weights_out": (16, 4)}
    shapes |= dict.fromkeys(["dash_mem", "dash_syn", "threshold", "bias_hidden"], (16,))
    shapes |= dict.fromkeys(["dash_mem_out", "dash_syn_out", "threshold_out", "bias_out"], (4,))
    shapes |= dict.fromkeys(["weight_shift_in", "weight_shift_rec", "weight_shift_out"], ())
    assert {name: values.shape for name, values in spec.items()} == shapes
    assert {values.dtype.kind for values in spec.values()} == {"i"}
    sources, targets, weights, _ = deployment.program.synapses()
    loop = (sources >= 8) & (targets < 24)
    held = spec["weights_rec"][sources[loop] - 8, targets[loop] - 8]
    assert np.array_equal(held * 2.0 ** spec["weight_shift_rec"], weights[loop])


@pytest.mark.parametrize(
    ("profile", "sizes", "words"),
    [
        ("lif", (6, 8, 5), "continuous time"),
        ("loihi1", (6, 8, 5), "integer rule"),
        (changed(XYLO, stepped__weight_shifts=[8]), (6, 8, 5), "range of the weights"),
        (changed(XYLO, cores__inputs=20), (17, 8, 5), "17 input channels"),
    ],
)
def test_what_rockpool_would_cast_or_refuse_is_refused(tmp_path, profile, sizes, words):
    with pytest.raises(spikeport.InputError, match=words):
        spikeport.export(affine(profile, sizes), "xylo", tmp_path)


@pytest.mark.peer
@pytest.mark.parametrize("case", ["chain", "one level", "three levels", "delays", "zero", "bias"])
def test_every_spike_equals_xylosims(tmp_path, case):
    python, x = interpreter("SPIKEPORT_XYLOSIM_PYTHON"), inputs(100)
    if case in ("zero", "bias"):
        x = random_spikes(samples=200)
        network = random_network(reset="zero") if case == "zero" else random_network(bias=True)
    else:
        sizes = {"one level": (6, 5), "three levels": (6, 8, 7, 5)}.get(case, (6, 8, 5))
        network = layered(sizes, delay=0.3 * (case == "delays"))
    deployment = spikeport.map(network, XYLO, x)
    program = deployment.program
    assert spikeport.simulate(deployment, x[:20]).counts[:, program.n_inputs :].mean() > 0.5
    result = spikeport.export(deployment, "xylo", tmp_path, verify=x[:20], python=python)
    assert (result.verification.passed, result.verification.from_engine.max) == (True, 0)


@pytest.mark.peer
@pytest.mark.parametrize(("reset", "bits"), [("zero", None), ("subtract", 4)])
def test_every_spike_of_a_tuned_deployment_equals_xylosims(tmp_path, reset, bits):
    python, x = interpreter("SPIKEPORT_XYLOSIM_PYTHON"), random_spikes(samples=400)
    start = spikeport.map(random_network(1, reset), XYLO, x[:20], plain=True, weight_bits=bits)
    tuned = spikeport.finetune(start, x, updates=100, cross_check=0)
    before, after = (spikeport.simulate(each, x[:20]).counts for each in (start, tuned))
    assert (before != after).any()
    result = spikeport.export(tuned, "xylo", tmp_path, verify=x[:20], python=python)
    assert (result.verification.passed, result.verification.from_engine.max) == (True, 0)
