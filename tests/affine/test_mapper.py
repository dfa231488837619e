from dataclasses import replace
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest

import spikeport
from hardware_profiles import load_profile
from mapper import Options
from mapper.affine.neuron_fit import NeuronFit, fit_neuron
from mapper.affine.responses import in_time
from mapper.fitting.factors import Factors
from snn_base.spike_times import sent
from spikeport.analysis.validation.scoring import Remembered, Scoring, score
from spikeport.data.samples import Samples
from spikeport.data.tasks import calibrated
from tests.support import PROFILES, changed, from_matrices, inputs, layered, random_graph


def scored(network, data, **options):
    return spikeport.validate(network, data, cross_check=0, **options)


def test_the_window_is_the_longest_span_plus_a_tenth():
    # The spans from the earliest input are 0.5 and 1.
    deployment = spikeport.map(from_matrices([[1.0, 1.0]]), "ideal", [[100, 100], [-7, -4]])
    assert deployment.window == pytest.approx(1.1)


def test_ten_times_the_time_constants_give_a_tenth_of_the_deviation(trained, yin_yang):
    reports = [scored(trained, yin_yang, plain=True, tau_ratio=ratio) for ratio in (100, 1e3, 1e4)]
    for short, long in pairwise(reports):
        assert short.deviation.max / long.deviation.max == pytest.approx(10, rel=0.02)
        assert short.deviation.rms / long.deviation.rms == pytest.approx(10, rel=0.02)
    assert reports[0].deviation.bias > 0  # leak only ever delays


def test_leak_compensation_helps(trained, yin_yang):
    plain, fitted = (scored(trained, yin_yang, plain=p, tau_ratio=10) for p in (True, False))
    assert fitted.deviation.rms < plain.deviation.rms / 3


@pytest.mark.parametrize(("latest", "rates"), [(0.25, (0.0, 0.0)), (0.25, (3, 9)), (0.9, (1, 4))])
def test_a_fit_has_the_sums_of_its_whole_matrix(latest, rates):
    """Whether few inputs come in time or most, and however strong the leak."""
    random = np.random.default_rng(0)
    times, spikes = random.random((301, 90)), random.uniform(0.1, latest, 301)
    sources, delays = np.arange(3, 90, 2), random.uniform(0, 0.05, 44)
    weights, tried, losses = random.uniform(1, 3, 44), random.uniform(1, 3, (44, 5)), np.arange(5)
    fit = fit_neuron(in_time(times, spikes + 0.1), sources, delays, weights, spikes, rates)
    ages, (mem, syn) = np.maximum(spikes[:, None] - times[:, sources] - delays, 0), rates
    responses = (np.exp(-mem * ages) - np.exp(-syn * ages)) / (syn - mem) if syn else ages
    slopes = np.maximum((ages > 0) @ weights, 1)
    rows, factor = (responses / slopes[:, None])[:, fit.order], np.triu(fit.factor())
    np.testing.assert_allclose(factor.T @ factor, rows.T @ rows + np.diag(fit.damping), 1e-6, 1e-12)
    lost = np.outer(ages.max(axis=1) ** 2 / 2, losses)
    late = (responses @ tried - (ages @ weights)[:, None] - lost) / np.maximum(
        (ages > 0) @ tried, 1
    )
    np.testing.assert_allclose(fit.timing_errors(tried, losses), (late**2).mean(axis=0), 1e-5)


def test_a_wide_neuron_gets_the_least_squares_weights():
    random, rate = np.random.default_rng(0), 0.1
    times, weights = random.random((200, 600)), random.uniform(0.02, 0.1, 600)
    spikes = random.uniform(0.3, 0.9, 200)
    early = in_time(times, spikes)
    fit = fit_neuron(early, np.arange(600), np.zeros(600), weights, spikes, (rate, rate))
    ages = np.maximum(spikes[:, None] - times, 0)
    slopes = (ages > 0) @ weights
    rows, goals = ages * np.exp(-rate * ages) / slopes[:, None], ages @ weights / slopes
    scaled = weights * np.linalg.lstsq((rows @ weights)[:, None], goals)[0]
    held = 0.02 * (rows**2).sum(axis=0) + np.median(slopes) ** -4.0
    move = np.linalg.solve(rows.T @ rows + np.diag(held), rows.T @ (goals - rows @ scaled))
    found = fit.real_weights(np.zeros(600), np.ones(600))
    assert len(fit.order) > 512
    assert np.linalg.norm(rows @ (found - scaled - move)) < 0.02 * np.linalg.norm(rows @ move)


def test_calibrated_rounding_helps(trained, yin_yang):
    plain, fitted = (scored(trained, yin_yang, plain=p, weight_bits=4) for p in (True, False))
    assert "calibrated rounding" in fitted.mapping.passes
    assert fitted.deviation.rms < plain.deviation.rms / 2
    assert plain.mapping.passes == ()
    assert plain.agreement == plain.agreement_original_decoder


def test_plain_is_nearest_rounding_with_a_scale_a_neuron():
    network = from_matrices([[7.0, 2.4, 0.4], [0.07, 0.026, 0.01]])
    deployment = spikeport.map(network, "ideal", np.eye(3), weight_bits=3, plain=True)
    whole = deployment.levels[0].weights / deployment.program.weight_units[0]
    assert whole == pytest.approx([7, 2, 7, 3, 1])  # the 0.4 is pruned


@pytest.mark.parametrize("name", PROFILES)
def test_the_default_is_no_worse_than_plain_and_within_the_chips_ranges(name):
    network, data = layered([10, 12, 6]), {"x": inputs(400, 2), "x_train": inputs(1000)}
    profile, errors = spikeport.profiles(name), []
    for plain in (True, False):
        deployment = spikeport.map(network, name, data, plain=plain)
        report = scored(deployment, data, chips=10)
        errors.append(report.output_error.rms)
        assert not report.counts.overflows and report.levels[0].repeated == 0
        thresholds = deployment.thresholds[deployment.program.n_inputs :]
        if rule := profile.stepped:
            assert rule.threshold_min <= thresholds.min() <= thresholds.max() <= rule.threshold_max
            assert not (thresholds % rule.threshold_unit).any()
        elif ratio := profile.continuous.threshold_ratio:
            assert thresholds.max() <= ratio * thresholds.min()
        program = deployment.program
        for k, (block, unit) in enumerate(zip(program.levels, program.weight_units, strict=True)):
            if profile.weights.bits:
                whole = block.weights / unit
                assert whole == pytest.approx(np.rint(whole))
                held = np.add.reduceat(whole, block.starts[:-1]) / program.level_fan_in(k)
                strongest = min(whole.max(), program.strongest_synapse(k) / unit)
                assert max(held.max(), strongest) < 2**profile.weights.bits - 0.5
    assert errors[1] <= errors[0]


def test_mapping_never_sees_the_labels(trained, yin_yang):
    wrong = yin_yang | {"y_train": (yin_yang["y_train"] + 1) % 3}
    assert spikeport.map(trained, "loihi1", wrong) == spikeport.map(trained, "loihi1", yin_yang)


def test_delays_of_whole_neurons_fold_away():
    random, plain = np.random.default_rng(0), layered([5, 4])
    delay = random.random((4, 1)) + random.random((1, 5))
    weight = plain.levels[0].weights.reshape(4, 5)
    network = spikeport.Network.from_layers(plain.encoder, [weight], plain.decoder, delays=[delay])
    report = scored(network, inputs(200), profile=changed("ideal", continuous__delays=False))
    assert report.mapping.relays == 0
    assert report.deviation.max < 1e-12


@pytest.mark.parametrize("seed", range(4))
def test_other_delays_become_relays(seed):
    network = spikeport.Network.from_networkx(random_graph(seed, (0.5, 3)))
    data = {"x": inputs(100), "x_train": inputs(100)}
    continuous = scored(network, data, profile=changed("ideal", continuous__delays=False))
    assert continuous.mapping.relays > 0
    assert continuous.deviation.max < network.depth / 128
    stepped = scored(network, data, profile="spinnaker2", plain=True)
    assert stepped.mapping.relays > 0
    # Half a step for the inputs, and for each level's delays and spikes.
    assert stepped.deviation.max <= (network.depth + 0.5) / 128
    assert stepped.counts.repeated == 0


def test_a_chip_that_cannot_stop_a_second_spike_is_refused():
    profile = changed("loihi1", stepped__inhibition_max=0)
    assert spikeport.map(layered([3, 2]), profile, inputs(9), steps=62).program.refractory == 62
    with pytest.raises(spikeport.DoesNotFitError, match="fewer --steps"):
        spikeport.map(layered([3, 2]), profile, inputs(9), steps=63)


def test_corrupt_weights_raise_the_deviation(trained, yin_yang):
    deployment = spikeport.map(trained, "lif", yin_yang)
    (block,) = deployment.levels
    corrupt = deployment.changed(projections=(replace(block, weights=0.9 * block.weights),))
    assert scored(corrupt, yin_yang).deviation.rms > 50 * scored(deployment, yin_yang).deviation.rms


def test_fitting_the_decoder_to_each_chip_helps_and_is_declared(trained, yin_yang):
    deployment = spikeport.map(trained, "brainscales2", yin_yang)
    blind, fitted = (
        scored(deployment, yin_yang, chips=4, calibrate_per_chip=p) for p in (False, True)
    )
    assert fitted.output_error.rms < blind.output_error.rms
    assert (blind.chips.calibrated_per_chip, fitted.chips.calibrated_per_chip) == (False, True)
    assert len(set(blind.chips.output_error_rms.values)) == 4
    assert blind.agreement == pytest.approx(np.mean(blind.chips.agreement.values))


@pytest.mark.parametrize("tick", [1.0, 1e-4, None])
def test_crowded_inputs_are_sent_in_their_order(tick):
    times = np.random.default_rng(0).integers(0, 20, (5, 40)).astype(float)
    times[:, 0], times[:, 7] = 0, np.inf
    clock = SimpleNamespace(tick=tick, input_interval=1.0, latency=1e9)
    coding = SimpleNamespace(clock=clock, absolute=False, time_scale=1.0, lags=np.zeros(40))
    for due, found in zip(times, sent(coding, times.copy())[1], strict=True):
        last = -1.0
        for neuron in sorted(range(40), key=due.tolist().__getitem__):
            last = max(due[neuron], last + 1)
            assert found[neuron] == pytest.approx(last)


def test_a_mapping_does_not_depend_on_those_before_it(trained, yin_yang):
    samples, chip = Samples("rows", yin_yang["x"][:200], None), load_profile("brainscales2")
    used, fresh = (calibrated(trained, samples, Options(), None) for _ in range(2))
    used.deploy(chip, Options(seed=1, tau_ratio=1))
    again, first = (each.deploy(chip, Options(tau_ratio=2)) for each in (used, fresh))
    assert np.array_equal(again.levels[0].weights, first.levels[0].weights)
    assert np.array_equal(again.host.decoder.weight, first.host.decoder.weight)
    rows = samples.rows()
    reused = first.coding.encode_all(rows, trained, first.analytic(rows))
    for found, wanted in zip(reused, first.encode(rows), strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-12)


def test_a_factor_is_reused_only_for_the_same_problem(trained, yin_yang, monkeypatch):
    samples, chip = Samples("rows", yin_yang["x"][:200], None), load_profile("loihi1")
    keeping, fresh = (calibrated(trained, samples, Options(), None) for _ in range(2))
    keeping.memory.factors, made, factor = Factors(), [], NeuronFit.factor
    keeping.deploy(chip, Options(steps=20))
    monkeypatch.setattr(NeuronFit, "factor", lambda fit: made.append(fit) or factor(fit))
    for profile, steps, reused in ((chip, 50, True), (load_profile("brainscales2"), None, False)):
        made.clear()
        found = keeping.deploy(profile, Options(steps=steps))
        assert (len(made) < 5) == reused
        wanted = fresh.deploy(profile, Options(steps=steps))
        assert np.array_equal(found.levels[0].weights, wanted.levels[0].weights)


def test_remembered_times_serve_only_their_own_samples(trained, yin_yang):
    own, other = (Samples("rows", yin_yang["x"][k : k + 50], None) for k in (0, 50))
    calibration, plainly = calibrated(trained, own, Options(), None), Scoring("classify", 0, 1)
    scoring = replace(plainly, remembered=Remembered(trained, own))
    for steps, samples in ((16, own), (64, own), (64, other)):
        deployment = calibration.deploy(load_profile("loihi1"), Options(steps=steps, plain=True))
        found, wanted = (score(deployment, samples, each) for each in (scoring, plainly))
        assert (found.deviation, found.provenance) == (wanted.deviation, wanted.provenance)
    assert len(scoring.remembered.chunks[0, 50]) == 2
