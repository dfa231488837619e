import itertools
import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

import spikeport
from spikeport import maass
from spikeport.maass import Activation, Gate, GateNetwork, integer_weights
from tests.support import TRAINED, layered

JUMPY = Activation((-1, 0.5), (0.5, -2, 1), (1, 0.25, -1))
KINDS = (maass.RELU, maass.HEAVISIDE, maass.SATURATED, maass.LINEAR, JUMPY)


def random_gate(random, n, depth, draw):
    children = [
        (draw(()).item(), random_gate(random, n, depth - 1, draw)) for _ in range(2 * bool(depth))
    ]
    kind = KINDS[random.integers(len(KINDS))] if depth < 2 else maass.LINEAR
    return Gate(kind, draw(n) * (random.random(n) < 0.8), draw(()).item(), children)


def output(gate, x, numerators, t):
    """A gate's output from the integers alone, which `numerators` yields in their stated order."""
    z = Fraction(next(numerators) + sum(next(numerators) * v for v in x), t)
    weights = [Fraction(next(numerators), t) for _ in gate.children]
    z += sum(
        w * output(own, x, numerators, t)
        for w, (_, own) in zip(weights, gate.children, strict=True)
    )
    piece = sum(z >= edge for edge in gate.activation.thresholds)
    return gate.activation.slopes[piece] * z + gate.activation.offsets[piece]


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("n", [2, 3, 5, 7, 10])
def test_theorem_2_1_keeps_every_decision(n, ties):
    random = np.random.default_rng(n)

    def draw(shape):  # halves put many inputs exactly on a threshold
        return np.round(2 * random.normal(size=shape)) / 2 if ties else random.normal(size=shape)

    root, rows = random_gate(random, n, 2, draw), list(itertools.product([0, 1], repeat=n))
    network = GateNetwork(root, sorted(root(x) for x in rows)[len(rows) // 2])
    found, wanted = integer_weights(network, rows), [network(x) for x in rows]
    outer, *rest = found.numerators
    t = found.denominator
    assert [output(root, x, iter(rest), t) >= Fraction(outer, t) for x in rows] == wanted
    assert len(set(wanted)) == 2
    w = sum(map(bool, network.parameters()))  # at most the theorem's w, and a is at least 1
    assert found.largest <= min(found.bound, math.factorial(2 * w + 1) * 4 ** (2 * w + 1))


def test_a_threshold_gate_with_wild_weights_gets_small_ones():
    majority = GateNetwork(Gate(maass.HEAVISIDE, [math.pi * 1e9, 3e9, 2.9e9], -5e9), 0.5)
    assert integer_weights(majority, list(itertools.product([0, 1], repeat=3))).largest <= 6


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: Activation((1, 0), (0, 0, 0), (0, 0, 0)), "must rise"),
        (lambda: Gate(maass.RELU, [math.nan]), "finite"),
        (lambda: integer_weights(GateNetwork(Gate(maass.RELU, [1])), [[1, 2]]), "2 inputs"),
        (lambda: integer_weights(GateNetwork(Gate(maass.RELU, [1])), []), "one input a row"),
    ],
)
def test_bad_gates(build, words):
    with pytest.raises(spikeport.NetworkError, match=words):
        build()


@pytest.mark.parametrize("profile", ["lif", "loihi1", "brainscales2"])
def test_an_integer_decoder_keeps_the_calibration_labels(profile, trained, yin_yang):
    deployment = spikeport.map(trained, profile, yin_yang)
    decoder = spikeport.integer_decoder(deployment, yin_yang)
    assert decoder.bits <= 7 and np.abs(decoder.weight).max() < 2 ** (decoder.bits - 1)
    for part, least in (("x_train", 1), ("x", 0.97)):
        recording = spikeport.simulate(deployment, yin_yang[part], chip=None)
        labels = decoder.labels(spikeport.decoder_ticks(recording))
        assert np.mean(labels == recording.outputs.argmax(axis=1)) >= least


def test_map_writes_a_decoder_that_needs_only_integers(run, data_file, yin_yang):
    flags = ("--profile", "loihi1", "--calibration", data_file, "-o", "d.safetensors")
    assert run("map", TRAINED, *flags, "--integer-decoder", "host.npz").status == 0
    stored, recording = (
        np.load("host.npz"),
        spikeport.simulate("d.safetensors", yin_yang["x_train"]),
    )
    steps = np.minimum(recording.chip_times[:, -30:], stored["silent_ticks"])
    ticks = np.column_stack([steps, np.rint(recording.shift / stored["tick"])]).astype(int)
    scores = ticks @ stored["weight"].T + stored["bias"]
    assert scores.dtype.kind == "i" and np.abs(scores).max() < 2 ** (stored["accumulator_bits"] - 1)
    assert np.array_equal(scores.argmax(axis=1), recording.outputs.argmax(axis=1))


def test_an_integer_decoder_is_refused_where_there_is_none(trained, yin_yang):
    with pytest.raises(spikeport.MappingError, match=r"2 bits .* Allow more bits"):
        spikeport.integer_decoder(spikeport.map(trained, "ideal", yin_yang), yin_yang, bits=2)
    for network in (layered([3, 2], outputs=1), replace(trained, clip=(0, 1))):
        with pytest.raises(spikeport.MappingError, match="keeps labels"):
            spikeport.integer_decoder(spikeport.map(network, "ideal", yin_yang), yin_yang)
