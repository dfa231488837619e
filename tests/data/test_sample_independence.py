"""A sample's answer and cost depend on that sample alone, and its values on no guess."""

from dataclasses import replace

import nir
import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import spikeport
from spikeport import InputError
from tests.spike_train_networks import network_of, random_graph, random_spikes

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

STEP_US, LENGTHS = 100, (9, 14, 14, 20, 55, 1)
FRAMES = [random_spikes(seed, 1, steps, rate=0.4)[0] for seed, steps in enumerate(LENGTHS)]
for sample in FRAMES[:-1]:
    sample[-1, 0] = 1
FRAMES[-1][:] = 0
X = random_spikes(9, samples=8, steps=14)
# Biases move the state in silence too, so any step too many shows.
GRAPH = random_graph(bias=True, last="CubaLI")
NETWORK = network_of(GRAPH)


def events_of(frames):
    step, neuron = np.nonzero(frames)
    return np.rec.fromarrays([step * STEP_US + 7 * neuron, neuron], names="t,neuron")


def columns_of(chosen):
    events = [events_of(FRAMES[k]) for k in chosen]
    sample = np.repeat(np.arange(len(chosen)), [len(each) + 1 for each in events])
    time = np.concatenate([[*each.t, np.inf] for each in events])
    neuron = np.concatenate([[*each.neuron, 0] for each in events])
    return {"sample": sample, "t": time, "neuron": neuron}


def on_one_clock(chosen, folder):
    columns, start = columns_of(chosen), 10**9 + 10**5 * np.arange(len(chosen))
    duration = np.take(LENGTHS, chosen) * STEP_US
    time = columns["t"] + start[columns["sample"]]
    np.savez(folder / "a.npz", **columns | {"t": time}, start=start, duration=duration)
    return folder / "a.npz"


def as_csv(chosen, folder):
    table = np.column_stack(list(columns_of(chosen).values()))
    np.savetxt(folder / "a.csv", table, "%g", ",", header="sample,t,neuron", comments="")
    return folder / "a.csv"


def as_nir(chosen, folder):
    neurons, times = np.full((len(chosen), 440), -1), np.full((len(chosen), 440), np.inf)
    for row, events in enumerate(events_of(FRAMES[k]) for k in chosen):
        neurons[row, : len(events)], times[row, : len(events)] = events.neuron, events.t * 1e-6
    spikes = nir.NIRNodeData({"spikes": nir.EventData(neurons, times, 8, 55e-4)})
    nir.write_data(folder / "a.nir", nir.NIRGraphData({"input": spikes}))
    return folder / "a.nir"


def padded(frames, steps):
    return np.pad(frames, ((0, max(steps - len(frames), 0)), (0, 0)))


# Each form, and the least steps of a sample in it: without calibration, and after one on `X`.
FORMS = {
    "frames": (lambda chosen, _: [FRAMES[k] for k in chosen], 0, 0),
    "array": (lambda chosen, _: np.stack([padded(FRAMES[k], 55) for k in chosen]), 55, 55),
    "records": (lambda chosen, _: [events_of(FRAMES[k]) for k in chosen], 0, 14),
    "columns": (lambda chosen, _: columns_of(chosen), 0, 14),
    "csv": (as_csv, 0, 14),
    "npz": (on_one_clock, 0, 0),
    "nir": (as_nir, 55, 55),
}


@pytest.fixture(scope="module")
def deployment():
    return spikeport.map(NETWORK, "loihi1", X, plain=True)


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=5, deadline=None, derandomize=True, database=None)
@given(
    chosen=st.lists(st.integers(0, len(FRAMES) - 1), min_size=2, max_size=7),
    readout=st.sampled_from(["mean", "last", "max", "count"]),
)
def test_no_answer_depends_on_the_other_samples(
    deployment, tmp_path_factory, form, chosen, readout
):
    make, *least = FORMS[form]
    data = make(chosen, tmp_path_factory.mktemp("data"))
    for model, steps in zip((replace(NETWORK, readout=readout), deployment), least, strict=True):
        alone = {k: spikeport.predict(model, padded(FRAMES[k], steps)[None]) for k in set(chosen)}
        wanted = np.concatenate([alone[k].outputs for k in chosen])
        assert np.allclose(spikeport.predict(model, data).outputs, wanted, rtol=1e-12, atol=0)


@pytest.mark.parametrize("profile", ["loihi1", "ideal"])
def test_samples_of_several_lengths_cost_what_each_costs_alone(profile):
    network = network_of(random_graph(bias=True), readout="mean")
    mapped = spikeport.map(network, profile, X, plain=True)
    whole, *alone = (
        spikeport.validate(mapped, data, cross_check=0, save_spikes=True)
        for data in (FRAMES[2:5], *(each[None] for each in FRAMES[2:5]))
    )
    assert whole.sample_steps.model_dump() == {"min": 14, "mean": pytest.approx(89 / 3), "max": 55}
    assert "14 to 55 (on average 29.7) steps" in str(whole)
    for figure in (
        lambda report: report.energy.joules or 0,
        lambda report: report.counts.spikes,
        lambda report: report.counts.neuron_updates,
        lambda report: report.counts.active_updates,
        lambda report: report.timing.run_seconds or 0,
    ):
        assert figure(whole) == pytest.approx(np.mean([figure(each) for each in alone]))
    assert whole.deviation.max == pytest.approx(max(each.deviation.max for each in alone))
    outputs = [each.spikes["deployed_outputs"][0] for each in alone]
    assert np.array_equal(whole.spikes["deployed_outputs"], outputs)
    replayed = spikeport.validate(mapped, FRAMES[2:5], recorded=whole.spikes)
    assert replayed.output_error == whole.output_error


def test_a_deployment_remembers_only_a_length_that_calibration_shares(tmp_path):
    def lengths(mapped, data=None, **flags):
        spikeport.save(mapped, tmp_path / "d.safetensors")
        data = data or columns_of([0, 3])
        return spikeport.simulate(tmp_path / "d.safetensors", data, **flags).lengths.tolist()

    events = columns_of([0, 1, 3])
    assert lengths(spikeport.map(NETWORK, "ideal", events)) == [9, 20]
    fixed = spikeport.map(NETWORK, "ideal", events, duration=15e-4)
    assert lengths(fixed) == [15, 20]
    assert lengths(fixed, columns_of([0, 3]) | {"duration": 2500}) == [25, 25]
    assert lengths(fixed, duration=3e-3) == [30, 30]


def test_intensities_are_currents_and_small_counts_are_spikes():
    network = network_of(random_graph())
    pixels = np.random.default_rng(0).integers(256, size=X.shape)

    def taken(x, profile="loihi1", **flags):
        return spikeport.map(network, profile, x, plain=True, **flags).coding.input

    assert taken(pixels) == taken(16 * X, "xylo-audio2") == taken(X, input="currents") == "currents"
    assert taken(3 * X) == taken(pixels, "ideal") == taken(pixels, input="spikes") == "spikes"
    with pytest.raises(ValueError, match="Leave out --input spikes"):
        taken(X / 2, input="spikes")
    with pytest.raises(InputError, match="spikes, currents"):
        taken(X, input="pixels")
    # The scored samples look like spikes, but calibration has decided, for the baseline too.
    report = spikeport.validate(network, X, calibration=pixels, profile="loihi1", cross_check=0)
    real = spikeport.validate(
        network, X, calibration=pixels + 1e-9, profile="loihi1", cross_check=0
    )
    assert report.input == "currents"
    assert "input as currents" in str(report)
    assert any("taken as currents" in warning for warning in report.warnings)
    assert (report.agreement, report.energy.joules) == (real.agreement, real.energy.joules)
