"""A streamed deployment in every command that runs it, and in the exports."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import spikeport
from mapper import Deployment
from spikeport.data.samples import Samples
from tests.relu_networks import images, small_cnn
from tests.support import changed, interpreter, warnings_about

X = images(14, 1)


@cache
def streamed(profile):
    return spikeport.map(small_cnn(), profile, images(120), steps=8, stream=True)


@pytest.fixture
def lossy(monkeypatch):
    """Sample 4's first feature never reaches the chip."""
    encode = Deployment.encode

    def losing(deployment, rows):
        shift, times = encode(deployment, rows)
        times[np.isclose(rows, X[4].ravel()).all(axis=1), 0] = np.inf
        return shift, times

    monkeypatch.setattr(Deployment, "encode", losing)


@pytest.mark.parametrize(("profile", "harmed"), [("loihi1", range(4, 14)), ("loihi1-lava", [4])])
def test_only_a_periodic_reset_forgets_a_lost_spike(request, profile, harmed):
    deployment = streamed(profile)
    healthy = spikeport.simulate(deployment, X).chip_times[:, deployment.program.spiking]
    request.getfixturevalue("lossy")
    found = spikeport.simulate(deployment, X)
    differs = (found.chip_times[:, deployment.program.spiking] != healthy).any(axis=1)
    assert list(np.flatnonzero(differs)) == list(harmed)
    assert list(np.flatnonzero(found.uncleared)) == list(harmed)[1:]


def test_harm_is_counted_and_named_whatever_the_chunks(lossy, monkeypatch):
    profile = changed("loihi1", cores__host_spikes_per_step=5)
    deployment = streamed("loihi1").changed(profile=profile)
    whole = spikeport.simulate(deployment, X)
    monkeypatch.setattr(Samples, "chunk_size", lambda *given: 3)
    report = spikeport.validate(deployment, X, cross_check=7)
    assert report.cross_check.verdict == "agrees"
    assert report.counts.uncleared == whole.uncleared.mean() > 0
    assert report.counts.active_updates == whole.active_updates.mean()
    (warning,) = warnings_about("trace of an earlier sample", report)
    assert warning.startswith("9 of the 14 scored samples (5, 6, 7")
    assert warnings_about("harm every later sample", report)
    answers = spikeport.predict(deployment, X)
    np.testing.assert_array_equal(answers.outputs, whole.outputs)
    assert ["uncleared" in doubt for doubt in answers.doubts] == [False] * 5 + [True] * 9


def test_it_is_stored_and_its_saved_spikes_score_as_a_recording(tmp_path):
    deployment, path = streamed("loihi1-lava"), tmp_path / "stream.safetensors"
    spikeport.save(deployment, path)
    ours = spikeport.validate(path, X, cross_check=0, save_spikes=True)
    assert spikeport.load(path).program == deployment.program
    theirs = spikeport.validate(deployment, X, recorded=ours.spikes, cross_check=0)
    assert (ours.counts.uncleared, theirs.counts.uncleared) == (0, None)
    assert (theirs.output_error, theirs.energy) == (ours.output_error, ours.energy)
    assert not theirs.recorded.spikes_outside_run


def restless(profile):
    """A period that is far too short, so that only a run with overlap gives our spikes."""
    deployment = streamed(profile)
    period = deployment.program.stream_period - 9
    offsets = tuple(offset % period for offset in deployment.program.reset_offsets)
    program = replace(deployment.program, stream_period=period, reset_offsets=offsets)
    # Reference spikes now meet, and Lava does not wrap their sum as the chip does.
    wide = changed(profile, stepped__input_sum=None)
    return deployment.changed(program=replace(program, profile=wide))


def test_the_brian2_export_streams(tmp_path):
    deployment = restless("loihi1-lava")
    assert (spikeport.simulate(deployment, X[:4]).counts != 1).any()
    assert spikeport.export(deployment, "brian2", tmp_path, verify=X[:4]).verification.passed


@pytest.mark.peer
def test_lava_streams_with_its_periodic_reset(tmp_path):
    python, deployment = interpreter("SPIKEPORT_LAVA_PYTHON"), restless("loihi1-lava")
    export = spikeport.export(deployment, "lava", tmp_path, verify=X[:5], python=python)
    assert export.verification.passed and "LIFReset" in export.reason


def test_what_cannot_stream_says_so(tmp_path):
    deployment = streamed("loihi1")
    for target in ("nest", "pynn", "nir", "spynnaker", "xylo"):
        with pytest.raises(spikeport.InputError, match=r"A stream clears.*Export to brian2"):
            spikeport.export(deployment, target, tmp_path, approximate=True)
    with pytest.raises(spikeport.InputError, match="does not take a stream"):
        spikeport.to_brian2(deployment, X)
    with pytest.raises(ValueError, match="Use --engine brian2"):
        spikeport.simulate(deployment, X, engine="brian2-standalone")
