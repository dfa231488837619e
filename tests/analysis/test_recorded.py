import numpy as np
import pytest

import spikeport
from spikeport.data.spike_lists import read_spikes
from tests.support import TRAINED, changed, inputs, layered

X = 0.1 + 0.8 * inputs(60, 2)
SAME = ("agreement", "deviation", "output_error", "window_use", "proof", "timing")


def deployed(profile):
    return spikeport.map(layered([6, 5, 4], seed=3), profile, inputs(200))  # several classes


@pytest.fixture(scope="module")
def lif():
    return deployed("lif")


def with_a_fixed_step(profile):
    return changed(profile, stepped__step="13.3 us") if profile == "loihi1" else profile


def listed(deployment, keep=lambda sample, neuron: neuron >= 0):
    times = spikeport.simulate(deployment, X).chip_times
    sample, neuron = np.nonzero(np.isfinite(times))
    sample, neuron = (own[keep(sample, neuron)] for own in (sample, neuron))
    return {"sample": sample, "neuron": neuron, "time_ms": 1e3 * times[sample, neuron]}


@pytest.mark.parametrize("profile", ["lif", "loihi1", "brainscales2"])
@pytest.mark.parametrize("suffix", ["csv", "npz", "nir"])
def test_our_own_spikes_give_the_same_figures(profile, suffix, tmp_path):
    deployment, path = deployed(profile), tmp_path / f"spikes.{suffix}"
    spikeport.save(spikeport.simulate(deployment, X), path)
    simulated = spikeport.validate(deployment, X, cross_check=0)
    recorded = spikeport.validate(deployment, X, recorded=path)
    # Only an .npz file says how many neurons were active, which the length of a step depends on.
    estimated = ["timing"] if profile == "loihi1" and suffix != "npz" else []
    for key in SAME:
        assert key in estimated or recorded[key] == simulated[key]
    assert recorded.timing.run_seconds == pytest.approx(simulated.timing.run_seconds, rel=0.01)
    assert recorded.counts.synaptic_events == simulated.counts.synaptic_events
    assert recorded.warnings == ()
    if suffix == "npz":
        assert recorded.energy == simulated.energy


def test_the_command_line_plays_in_and_reads_back(run, data_file, yin_yang):
    flags = ["--calibration", data_file, "--profile", "loihi1", "--input-spikes", "in.csv"]
    assert run("map", TRAINED, *flags, "-o", "d.safetensors").status == 0
    deployment = spikeport.load("d.safetensors")
    sent = read_spikes("in.csv", None, deployment)
    assert np.array_equal(sent.time, deployment.encode(yin_yang["x"])[1][sent.sample, sent.neuron])
    common = ["validate", "d.safetensors", data_file, "--json"]
    first = run(*common, "--cross-check", 0, "--save-spikes", "--out", "a").json
    second = run(*common, "--recorded", "a/spikes.npz", "--out", "b").json
    assert all(first[key] == second[key] for key in (*SAME, "accuracy", "counts", "energy"))


def test_missing_and_repeated_neurons_are_reported(lif):
    spikes = listed(lif, lambda sample, neuron: (neuron != 12) & (sample != 59))
    again = {"sample": 3, "neuron": 13, "time_ms": 9.9}
    spikes = {key: np.append(own, again[key]) for key, own in spikes.items()}
    report = spikeport.validate(lif, X, recorded=spikes)
    faults = report.recorded
    assert (faults.missing_neurons, faults.repeated_neurons) == ((12,), (13,))
    assert faults.empty_samples == 1
    assert all(word in " ".join(report.warnings) for word in ("12 fire", "13 fired", "--limit"))


def test_counts_are_unknown_without_the_hidden_neurons(tmp_path):
    deployment = deployed("loihi1")
    spikes = listed(deployment, lambda sample, neuron: neuron >= 11)
    spikes["time_steps"] = np.rint(spikes.pop("time_ms") / 1e3)
    report = spikeport.validate(deployment, X, recorded=spikes, out=tmp_path)
    assert report.deviation == spikeport.validate(deployment, X, cross_check=0).deviation
    assert report.counts.spikes is report.energy.joules is report.levels[0].deviation.max is None
    assert "lacks neurons" in str(report)


@pytest.mark.parametrize(
    ("change", "unit", "words"),
    [
        (lambda s: s | {"neuron": s["neuron"] + 1}, None, r"unknown neuron\(s\) 15"),
        (lambda s: s | {"sample": s["sample"] + 1}, None, "has sample 60.*looks shifted"),
        (
            lambda s: {k: v[s["sample"] < 40] + (k == "sample") for k, v in s.items()},
            None,
            "shifted",
        ),
        (lambda s: s | {"time_ms": s["time_ms"] * 1e3}, None, "Check --time-unit"),
        (lambda s: s | {"time_ms": s["time_ms"] / 1e3}, None, "Check --time-unit"),
        (lambda s: s | {"time": s["time_ms"]}, None, "one each of"),
        (lambda s: {"time": s.pop("time_ms")} | s, None, "no time unit"),
        (lambda s: s, "us", "says ms"),
    ],
)
def test_a_recording_that_cannot_be_right_is_refused(lif, change, unit, words):
    with pytest.raises(spikeport.InputError, match=words):
        spikeport.validate(lif, X, recorded=change(listed(lif)), time_unit=unit)


def test_a_decoder_fitted_to_part_of_a_recording_is_scored_on_the_rest(lif):
    x = 0.1 + 0.8 * inputs(400, 3)
    chip = spikeport.simulate(lif.changed(thresholds=lif.thresholds * 1.1), x)
    before = spikeport.validate(lif, x, recorded=chip)
    after = spikeport.validate(lif, x, recorded=chip, fit_decoder=0.25)
    assert (after.samples, after.samples_seen_in_calibration) == (300, 0)
    assert after.output_error.rms < before.output_error.rms / 3
    assert "outside their proven bounds" in before.warnings[-1]


@pytest.mark.parametrize("profile", ["loihi1", "ideal", "brainscales2"])
@pytest.mark.parametrize(
    "stored",
    [
        lambda seconds: {"time_s": seconds.astype(np.float32)},
        lambda seconds: {"time_s": [float(str(t)) for t in seconds.astype(np.float32)]},
        lambda seconds: {"time_s": [float(f"{t:.5g}") for t in seconds]},
        lambda seconds: {"time_ns": np.floor(1e9 * seconds + 1e-6).astype(int)},
        lambda seconds: {"time_us": np.rint(1e6 * seconds)},
    ],
    ids=["single", "single as text", "five digits", "whole ns", "whole us"],
)
def test_the_resolution_of_a_file_does_not_void_the_proof(profile, stored):
    deployment = deployed(with_a_fixed_step(profile))
    spikes = listed(deployment)
    seconds = spikes.pop("time_ms") / 1e3 * (13.3e-6 if profile == "loihi1" else 1)
    report = spikeport.validate(deployment, X, recorded=spikes | stored(seconds))
    assert report.proof.spikes_outside == 0
    coarse = profile == "brainscales2" and "time_us" in stored(seconds)  # its window is 6 µs
    assert [("times only to" in warning) for warning in report.warnings] == [True] * coarse
    if profile == "loihi1":
        assert report.deviation == spikeport.validate(deployment, X, cross_check=0).deviation


@pytest.mark.parametrize("profile", ["loihi1", "lif"])
def test_rounded_milliseconds_in_single_precision_do_not_void_the_proof(profile):
    deployment = deployed(with_a_fixed_step(profile))
    spikes = listed(deployment)
    milliseconds = spikes["time_ms"] * (13.3e-6 if profile == "loihi1" else 1)
    spikes["time_ms"] = milliseconds.round(3).astype(np.float32)
    report = spikeport.validate(deployment, X, recorded=spikes)
    assert (report.proof.spikes_outside, report.warnings) == (0, ())
    if profile == "loihi1":
        assert report.deviation == spikeport.validate(deployment, X, cross_check=0).deviation


def test_a_spike_that_is_a_step_late_voids_it_even_in_whole_microseconds():
    deployment = deployed(with_a_fixed_step("loihi1"))
    spikes = listed(deployment)
    steps = spikes.pop("time_ms") / 1e3
    steps[-1] += 1
    report = spikeport.validate(deployment, X, recorded=spikes | {"time_us": np.rint(13.3 * steps)})
    assert report.proof.spikes_outside == 1


def test_steps_of_no_fixed_length_are_not_guessed_from_seconds_or_from_some_neurons():
    deployment = deployed("loihi1")
    spikes = listed(deployment, lambda sample, neuron: np.isin(neuron, deployment.coding.outputs))
    with pytest.raises(spikeport.InputError, match="no fixed step time"):
        spikeport.validate(deployment, X, recorded=spikes)
    spikes["time_steps"] = spikes.pop("time_ms") / 1e3
    timing = spikeport.validate(deployment, X, recorded=spikes).timing
    assert timing.run_seconds is timing.samples_per_second is timing.load is None


def test_samples_in_another_order_are_noticed(lif):
    spikes = listed(lif, lambda sample, neuron: neuron >= 6)
    report = spikeport.validate(lif, X[::-1], recorded=spikes)
    assert "same order" in report.warnings[0]
