"""The tuner of affine networks: its gradient, its gain on one instance, and the chip's limits."""

from dataclasses import replace

import numpy as np
import pytest

import spikeport
from mapper import Options
from mapper.affine.calibration import AffineCalibration
from mapper.deployment.running import Runner
from mapper.errors import MappingError
from mapper.finetuning.spike_gradients import pull_back
from mapper.finetuning.tuner import Aims
from mapper.placement.cores import place
from simulator import Chip
from snn_base.projections import Sparse
from snn_models.affine.signed_network import SignedNetwork
from spikeport.data.loading import load_data

CHIP = Chip(3)


@pytest.fixture(scope="module")
def samples():
    return load_data("yin-yang").train.subset(np.arange(1000))


def tuned(network, samples, profile, aims, task="classify", **options):
    """The start and the result, from the first 600 samples."""
    calibration = AffineCalibration(network, samples.subset(np.arange(200)), Options(), task)
    chip = spikeport.profiles(profile) if isinstance(profile, str) else profile
    start = calibration.deploy(chip, Options(**options))
    tuner, targets = calibration.tuner(start, aims), samples.targets[:600] if aims.labels else None
    batches = tuner.batches(samples.rows()[:600], targets, np.random.default_rng(0))
    for update in range(tuner.updates):
        rows, wanted = next(batches)
        spikes = Runner(tuner.deployment()).run(rows, CHIP)
        tuner.update(rows, wanted, spikes, update / tuner.updates)
    return start, tuner.deployment()


def error(deployment, network, samples):
    rows = samples.rows()[600:]
    return np.sqrt(np.mean((Runner(deployment).run(rows, CHIP).outputs - network(rows)) ** 2))


def test_the_gradient_is_that_of_the_crossing_at_any_gain():
    weights, delays = np.array([2.0, -0.5, 1.0, 3.0]), np.array([0.0, 0.1, 0.2, 0.0])
    sent = np.array([0.0, 0.1, 0.1, 5.0])

    def crossing(weights, sent):  # at a threshold of 1.7, which the gradient is not told
        grid = np.linspace(0.5, 2, 11)
        return np.interp(1.7, (grid[:, None] - sent - delays).clip(min=0) @ weights, grid)

    at, moves = crossing(weights, sent), 1e-6 * np.eye(4)
    times, pulls = np.append(sent, at)[:, None], np.eye(5)[:, 4:].copy()
    level = Sparse(np.array([0, 4]), np.arange(4), weights, delays)
    found = pull_back(level, 4, times, times, np.full(5, 0.1), pulls)
    by_weight = [(crossing(weights + move, sent) - at) / 1e-6 for move in moves]
    by_time = [(crossing(weights, sent + move) - at) / 1e-6 for move in moves]
    np.testing.assert_allclose([found, pulls[:4, 0]], [by_weight, by_time], atol=1e-5)


@pytest.mark.parametrize("signed", [False, True])
def test_tuned_weights_beat_a_decoder_fitted_to_the_instance(trained, samples, signed):
    if signed:
        level = trained.levels[0]
        signs = np.where(np.arange(len(level.weights)) % 7, 1, -0.3)
        levels = (Sparse(level.starts, level.sources, level.weights * signs), *trained.levels[1:])
        trained = SignedNetwork(
            trained.encoder, levels, trained.outputs, trained.decoder, horizon=9
        )
    # With 4 bits, too few synapses of this small network are left for its weights to gain.
    chip = spikeport.profiles("dynap-se2").adapted("weights.bits", 8)
    start, result = tuned(trained, samples, chip, Aims(updates=300), "regress")
    refitted = start.changed(decoder=AffineCalibration.for_chip(start, samples.rows()[:600], CHIP))
    assert error(result, trained, samples) < 0.8 * error(refitted, trained, samples)


@pytest.mark.parametrize("profile", ["dynap-se2", "brainscales2", "loihi1"])
def test_the_result_keeps_its_synapses_and_the_chips_limits(trained, samples, profile):
    start, result = tuned(trained, samples, profile, Aims(updates=30), plain=True)
    program = result.program
    place(program)
    for k, (old, (new, neurons)) in enumerate(
        zip(start.levels, program.spiking_levels, strict=True)
    ):
        whole = new.weights / program.weight_units[k]
        synapses = np.ceil(new.weights / program.strongest_synapse(k) - 1e-9).clip(min=1)
        largest = synapses * program.profile.weights.largest
        np.testing.assert_allclose(whole, np.rint(whole).clip(1, largest))
        assert np.array_equal(old.sources, new.sources)
        assert not np.allclose(old.weights, new.weights)
        assert (program.level_fan_in(k) <= start.program.level_fan_in(k)).all()
        stop = program.inhibition[neurons]
        assert ((stop == 0) | (new.total_sizes() <= stop)).all()


def test_labels_are_learned_where_the_model_disagrees(trained, samples):
    swapped = replace(trained.decoder, bias=trained.decoder.bias + np.array([15.0, 0, 0]))
    aims = Aims(labels=True, updates=200)
    pair = tuned(replace(trained, decoder=swapped), samples, "ideal", aims)
    rows, labels = samples.rows()[600:], samples.targets[600:].ravel()
    before, after = (np.mean(Runner(d).run(rows).outputs.argmax(axis=1) == labels) for d in pair)
    assert after > before + 0.1


def test_fewer_events_are_refused_with_the_reason(trained, samples):
    with pytest.raises(MappingError, match="fires only once"):
        tuned(trained, samples, "ideal", Aims(fewer_events=True))


def test_a_decoder_per_chip_gets_the_weights_that_suit_it(trained, yin_yang):
    """Nearest rounding is the better one under a shared decoder, but keeps 91 % here."""
    asked = {"profile": "dynap-se2", "chips": 4, "calibrate_per_chip": True, "cross_check": 0}
    assert spikeport.validate(trained, yin_yang, **asked).agreement > 0.945
