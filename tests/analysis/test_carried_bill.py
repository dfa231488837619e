"""Samples that share one run are billed for neither resets nor lags."""

import pytest

import spikeport
from tests.spike_train_networks import DT, random_graph, random_spikes

X = random_spikes(1, 12, steps=20)


def validate(x, profile, **flags):
    reading = {"framework": "nir", "dt": DT, "reset": "subtract", "calibration": X}
    graph = random_graph(sizes=(8, 16, 12, 4))
    return spikeport.validate(
        graph, x, profile=profile, plain=True, cross_check=0, **reading, **flags
    )


def test_a_chip_in_real_time_keeps_up_with_its_sensor():
    carried = validate(X, "xylo-audio2", carry_over=True, rate=50)
    timing = carried.timing
    assert (timing.period_steps, timing.run_steps, timing.reset_steps) == (20, 20, 0)
    assert timing.samples_per_second == pytest.approx(50)
    assert timing.keeps_up
    assert carried.counts.neuron_updates == 20 * carried.mapping.neurons
    assert "no reset (the state carries over)" in carried.verdict
    assert validate(X, "xylo-audio2", rate=50).timing.keeps_up is False


def test_cutting_a_recording_into_samples_does_not_change_its_energy():
    cut = validate(X, "loihi1", carry_over=True)
    whole = validate(X.reshape(1, -1, 8), "loihi1", carry_over=True)
    assert cut.energy.parts["reset"] == 0
    assert cut.timing.range_samples_per_second[0] == cut.timing.samples_per_second
    assert len(X) * cut.energy.joules == pytest.approx(whole.energy.joules)
    assert len(X) * cut.energy.whole_chip_joules == pytest.approx(whole.energy.whole_chip_joules)
