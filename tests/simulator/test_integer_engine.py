import numpy as np
import pytest

import spikeport
from snn_models import Block
from tests.support import changed, from_matrices, inputs, layered


def one_synapse(profile, weight, threshold, steps=1300, inhibition=0):
    """A neuron whose registers are set by hand, fed one spike in step 0."""
    mapped = spikeport.map(from_matrices([[1.0]]), profile, [[0.0]], plain=True, steps=steps)
    return mapped.changed(
        projections=(Block.from_matrix([[weight]]),),
        thresholds=np.array([0, threshold]),
        inhibition=np.array([0, inhibition]),
    )


def steps_to_fire(deployment):
    """The step of arrival counts as 1."""
    fired = spikeport.simulate(deployment, [[0.0]]).chip_times[0, 1]
    return fired - deployment.profile.stepped.input_latency + 1


@pytest.mark.parametrize(
    ("profile", "expected"), [("loihi1", [128, 256, 1024]), ("loihi1-lava", [130, 265, 1199])]
)
def test_loihi_vectors(profile, expected):
    neurons = [one_synapse(profile, 64 * weight, 64 * 131000) for weight in (1024, 512, 128)]
    assert list(map(steps_to_fire, neurons)) == expected


@pytest.mark.parametrize(
    ("decays", "expected"),
    [
        ({}, [33, 69, 145, np.inf]),
        ({"stepped__current_decay": None, "stepped__potential_decay": None}, [32, 64, 110, 128]),
    ],
)
def test_xylo_vectors(decays, expected):
    profile = changed("xylo-audio2", stepped__bias=0, **decays)
    neurons = [one_synapse(profile, weight, 32767, steps=400) for weight in (1024, 512, 300, 256)]
    assert list(map(steps_to_fire, neurons)) == expected


@pytest.mark.parametrize(("fires", "expected"), [(">", 11), (">=", 10)])
def test_exactly_at_threshold(fires, expected):
    assert steps_to_fire(one_synapse(changed("loihi1", stepped__fires=fires), 64, 640)) == expected


def test_spinnaker1_follows_the_fixed_point_formula_of_its_c_code():
    weight, threshold = 300 << 15, 40_000
    alpha, beta, scale = 2**15 - 2, 2**32 - 136317, 2**32 - 59084  # at 31,507 steps
    u, v, step = weight * scale >> 32, 0, 0
    while v < threshold:
        v, u, step = u - (alpha * (u - v) >> 15), u * beta >> 32, step + 1
    assert steps_to_fire(one_synapse("spinnaker1", weight, threshold, steps=200)) == step


@pytest.mark.parametrize("engine", ["native", "brian2"])
def test_an_overflow_wraps_and_is_counted(engine):
    recording = spikeport.simulate(one_synapse("loihi1", 2**21, 640, 10), [[0.0]], engine=engine)
    assert (recording.overflows[0] > 0, recording.counts[0, 1]) == (True, 0)
    recording = spikeport.simulate(
        one_synapse("loihi1", 2**21 - 64, 640, 10), [[0.0]], engine=engine
    )
    assert (recording.overflows[0], recording.counts[0, 1]) == (0, 1)


@pytest.mark.parametrize("overflow", ["wrap", "saturate"])
@pytest.mark.parametrize("register", ["input_sum", "current", "potential"])
def test_ramps_that_overflow_now_and_then_equal_brian2(register, overflow):
    x = inputs(6)
    mapped = spikeport.map(layered([6, 5, 3]), "loihi1", x, plain=True)
    bits = {"input_sum": 14, "current": 15, "potential": 18}[register]
    narrow = {f"stepped__{register}": {"bits": bits, "overflow": overflow}}
    profile = changed("loihi1", stepped__threshold_max=2**17 - 64, **narrow)
    # No potential of 18 bits can exceed the largest of these thresholds.
    thresholds = np.resize([2**16, 2**17 - 64, 2**17 - 1], mapped.program.n_total)
    tight = mapped.changed(profile=profile, thresholds=thresholds)
    native, brian = (spikeport.simulate(tight, x, engine=e) for e in ("native", "brian2"))
    assert native.overflows.any()
    assert native == brian


@pytest.mark.parametrize("profile", ["loihi1-lava", "xylo-audio2", "spinnaker2"])
def test_without_self_inhibition_repeated_spikes_travel_on(profile):
    x = inputs(200)
    deployment = spikeport.map(layered([6, 7, 5, 4]), profile, x, plain=True)
    loose = deployment.changed(inhibition=0 * deployment.program.inhibition)
    once, again = (spikeport.validate(own, inputs(30, 2)) for own in (deployment, loose))
    assert (once.levels[0].repeated, once.levels[1].repeated) == (0, 0)
    assert again.levels[0].repeated > 7
    assert again.deviation.bias < once.deviation.bias - 1e-3
    assert again.cross_check.verdict == "agrees"
    assert any("repeated spikes" in warning for warning in again.warnings)


def test_known_latency_is_taken_out():
    network, x = layered([6, 7, 5, 4], delay=0.2), inputs(300)
    slow = changed("spinnaker2", stepped__latency=3, stepped__input_latency=2)
    slow = changed(slow, stepped__refractory_max=1000, stepped__delay_max=63)
    report = spikeport.validate(network, x, profile=slow, plain=True)
    assert abs(report.deviation.bias) < 0.2 / 128
    assert report.cross_check.verdict == "agrees"


def test_several_spikes_a_step_travel_through_delays():
    profile = changed("xylo-audio2", stepped__delay_max=9, stepped__readout_neurons=False)
    x = inputs(8)
    mapped = spikeport.map(layered([5, 4, 3], delay=0.5), profile, x, plain=True)
    eager = mapped.changed(
        thresholds=mapped.thresholds // 40, inhibition=0 * mapped.program.inhibition
    )
    native, brian = (spikeport.simulate(eager, x, engine=e) for e in ("native", "brian2"))
    assert native.counts[:, 5:9].max() > mapped.program.latency
    assert native == brian
