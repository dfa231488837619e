"""The time of each step, against a count that walks through every spike and synapse."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch

import spikeport
from mapper.placement.load_counter import LoadCounter
from tests.relu_networks import images, small_cnn
from tests.spike_train_networks import DT, random_graph, random_network, random_spikes
from tests.support import changed, inputs, layered, warnings_about

# Active neurons cost nothing here, since no spike shows them.
CHIP = changed("loihi1", cores__neurons=12, step_time__active_update="0 s")
CASES = {
    "affine": lambda: (layered([8, 20, 16, 8]), inputs(5), {"steps": 24}),
    "relu": lambda: (small_cnn(), images(4), {"steps": 8}),
    "stream": lambda: (small_cnn(), images(4), {"steps": 8, "stream": True}),
    "trains": lambda: (random_network(), random_spikes(samples=4, steps=15), {}),
    "carried": lambda: (random_network(), random_spikes(samples=4, steps=15), {"carry_over": True}),
}


def walked(deployment, x, steps, overlap):
    """Nanoseconds as [sample, step, core, cause], and the host's messages."""
    program, recording = deployment.program, spikeport.simulate(deployment, x)
    pairs = [(neuron, neuron) for neuron in np.flatnonzero(program.inhibition)]
    for level, own in zip(program.projections, program.level_slices[1:], strict=True):
        for part in level.parts:  # two of them may join the same neurons
            pairs += zip(part.sparse.sources, part.sparse.targets + own.start, strict=True)
    sources, targets = np.array(pairs).T
    if trains := recording.trains:
        spikes = zip(trains.samples, trains.neurons, trains.steps, trains.counts, strict=True)
    else:
        times, counts = recording.chip_times, recording.counts
        spikes = ((k, n, int(times[k, n]), counts[k, n]) for k, n in np.argwhere(counts))
    busy, from_host = np.zeros((len(x) * steps, program.cores.max() + 1, 4)), 0
    busy[:, :, 0] = 6.0 * np.bincount(program.cores[program.n_inputs :])
    for sample, neuron, step, count in spikes:
        assert overlap or step < steps
        now = busy[(sample * steps + (step % steps if program.stream_period else step)) % len(busy)]
        reached = program.cores[targets[sources == neuron]]
        for core in reached:
            now[core, 3] += 3.8 * count
        now[np.unique(reached), 2] += 16 * count
        if neuron < program.n_inputs:
            from_host += count * len(set(reached))
        else:
            now[program.cores[neuron], 1] += (30 + 5.1 * len(set(reached))) * count
    return busy.reshape(len(x), steps, -1, 4), from_host / len(x)


@pytest.mark.parametrize("case", CASES)
def test_a_step_takes_as_long_as_its_busiest_core(case):
    model, x, options = CASES[case]()
    deployment = spikeport.map(model, CHIP, x, plain=True, **options)
    timing = spikeport.validate(deployment, x, cross_check=0).timing
    overlap, cores = case in ("stream", "carried"), deployment.cores.max() + 1
    busy, from_host = walked(deployment, x, timing.period_steps - (not overlap), overlap)
    barrier = 600 if cores <= 4 else 1000 if cores <= 12 else 1400
    steps = 1e-9 * (busy.sum(axis=3).max(axis=2) + barrier)
    period = steps.sum(axis=1).mean() + 0.55e-6 * from_host + (not overlap) * 155e-6 * cores
    assert cores > 1
    assert timing.step_seconds == pytest.approx(steps.mean(), rel=1e-9)
    assert timing.period_seconds == pytest.approx(period, rel=1e-9)
    assert timing.load.first_sample_seconds == pytest.approx(steps[0], rel=1e-9)
    by_cause = np.array([list(core.model_dump().values()) for core in timing.load.cores])
    assert 1e9 * by_cause[:, :4] == pytest.approx(busy.mean(axis=(0, 1)))
    tied = np.isclose(busy.sum(axis=3), busy.sum(axis=3).max(axis=2, keepdims=True))
    assert (by_cause[:, 4] <= tied.mean(axis=(0, 1)) + 1e-9).all()
    assert by_cause[:, 4].sum() == pytest.approx(1)
    recording = spikeport.simulate(deployment, x)
    assert LoadCounter(deployment.program).period_seconds(recording) == pytest.approx(period)


@pytest.mark.parametrize("profile", ["loihi1", "loihi2", "spinnaker2"])
def test_a_zero_in_a_kernel_causes_no_message_and_no_event(profile):
    torch.manual_seed(0)
    layers = [torch.nn.Conv2d(2, 6, 3), torch.nn.ReLU(), torch.nn.Flatten()]
    model, x = torch.nn.Sequential(*layers, torch.nn.LazyLinear(3)), images(4)
    model(torch.tensor(x))
    model[0].weight.data *= torch.rand(6, 2, 3, 3) < 0.4
    deployment = spikeport.map(model, changed(profile, cores__neurons=4), x, steps=8, plain=True)
    counts = spikeport.validate(deployment, x, cross_check=0).counts
    recording, (sources, targets, _, _) = (
        spikeport.simulate(deployment, x),
        deployment.program.synapses(),
    )
    reached, events = deployment.cores[targets], Counter()
    routes = set(zip(sources, reached, strict=True))
    assert counts.messages == pytest.approx(sum(recording.counts[:, n].mean() for n, _ in routes))
    for sample, times in enumerate(recording.chip_times[:, sources]):
        events.update((sample, *each) for each in zip(times, reached, strict=True))
    peak = max(count for (_, step, _), count in events.items() if step < np.inf)
    assert counts.peak_core_events == (peak if profile == "spinnaker2" else None)


def test_the_time_of_a_stream_does_not_depend_on_its_chunks(monkeypatch):
    x = images(9)
    deployment = spikeport.map(small_cnn(), "loihi1", x, steps=16, stream=True, cores=2)
    whole = spikeport.validate(deployment, x, cross_check=0).timing
    monkeypatch.setattr("spikeport.data.samples.chunk_size", lambda *_: 2)
    cut = spikeport.validate(deployment, x, cross_check=0).timing
    assert cut.period_seconds == pytest.approx(whole.period_seconds, rel=1e-12)
    assert cut.load.first_sample_seconds == pytest.approx(whole.load.first_sample_seconds)


def test_the_latency_is_that_of_the_steps_up_to_the_last_output_spike():
    x = inputs(1)
    deployment = spikeport.map(layered([8, 20, 4]), CHIP, inputs(50), steps=24, plain=True)
    timing = spikeport.validate(deployment, x, cross_check=0).timing
    times = spikeport.simulate(deployment, x).chip_times[0]
    steps = int(times[deployment.coding.outputs].max()) + 1
    assert steps < timing.run_steps
    share = (times[:8] < steps).sum() / np.isfinite(times[:8]).sum()  # each input goes to all cores
    wanted = sum(timing.load.first_sample_seconds[:steps]) + share * timing.host_seconds
    assert timing.latency_seconds == pytest.approx(wanted, rel=1e-9)


def test_a_run_that_cannot_stop_early_has_one_range_of_energy():
    report = spikeport.validate(small_cnn(), images(4), profile="loihi1", steps=8, cross_check=0)
    assert report.early_stop.time_saved == 0
    assert report.early_stop.energy.range_joules == pytest.approx(
        report.energy.range_joules, abs=0, rel=1e-9
    )


def test_active_updates_add_up_to_the_engines_count_and_follow_the_levels():
    chip, x = changed("loihi1", cores__neurons=12), images(2)
    deployment = spikeport.map(small_cnn(), chip, x, steps=8, plain=True)
    counter, recording = LoadCounter(deployment.program), spikeport.simulate(deployment, x)
    loads = counter.loads(counter.run_of(recording), 1)
    assert loads.active.sum() == pytest.approx(recording.active_updates[1])
    assert (loads.active <= loads.neurons + 1e-9).all()
    assert loads.active.sum(axis=1).max() > 2 * loads.active.sum(axis=1)[-1]


def test_without_data_only_the_reset_is_known():
    deployment = spikeport.map(layered([4, 3]), "loihi1", inputs(50))
    timing = spikeport.inspect(deployment).deployment.timing
    assert (timing.run_seconds, timing.reset_seconds) == (None, pytest.approx(155e-6))


def test_a_chip_without_prices_has_no_time():
    timing = spikeport.validate(layered([4, 3]), inputs(50), profile="loihi2", cross_check=0).timing
    assert timing.step_seconds is timing.samples_per_second is timing.load is None


def test_a_users_fixed_step_and_reset_are_kept(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text('extends = "loihi1"\n[stepped]\nstep = "13.3 us"\n[reset]\nsteps = 3')
    report = spikeport.validate(layered([4, 3]), inputs(50), profile=path, steps=20, cross_check=0)
    assert report.timing.period_seconds == pytest.approx((21 + 3) * 13.3e-6)
    assert not warnings_about("earlier version", report)


@pytest.mark.parametrize("own_host", [False, True])
@pytest.mark.parametrize("own_reset", [False, True])
def test_only_the_fitted_times_are_doubted(tmp_path, own_host, own_reset):
    host, reset = '[step_time]\nhost_message = "2 us"\n', '[reset]\nper_core = "10 us"\n'
    path = tmp_path / "mine.toml"
    path.write_text('extends = "loihi1"\n' + host * own_host + reset * own_reset)
    report = spikeport.validate(layered([4, 3]), inputs(50), profile=path, steps=20, cross_check=0)
    timing, said = report.timing, report.verdict
    steps_s = 21 * timing.step_seconds
    quickest_s = steps_s + own_host * timing.host_seconds
    quickest_s += 10e-6 if own_reset else timing.step_seconds
    slowest_s = steps_s + timing.host_seconds + 10e-6 if own_reset else 4.9e-3
    if own_host and own_reset:
        assert timing.range_samples_per_second is None
    else:
        assert timing.range_samples_per_second == pytest.approx((1 / slowest_s, 1 / quickest_s))
    assert ("messages (a fit" in said) != own_host
    assert ("fit; a chip was measured" in said.replace(" to measured runs", "")) != own_reset


def test_a_released_deployment_warns_of_its_fixed_step():
    with pytest.warns(spikeport.SpikeportWarning, match="every step as 13.3 µs"):
        spikeport.inspect(Path(__file__).parents[1] / "formats" / "v3-affine.safetensors")


@pytest.mark.parametrize(
    ("chip", "within"), [(CHIP, 1e-9), ("loihi1", 0.01)], ids=["idle", "active"]
)
def test_a_recording_in_pieces_takes_the_time_of_one_run(monkeypatch, chip, within):
    """Each piece spreads its own active updates, so only those may differ."""
    reading = {"framework": "nir", "dt": DT, "reset": "subtract", "readout": "steps"}
    x = random_spikes(samples=2, steps=60)
    deployment = spikeport.map(random_graph(), chip, x, plain=True, **reading)
    whole = spikeport.validate(deployment, x, cross_check=0).timing
    monkeypatch.setattr("snn_base.carry.PIECE_STEPS", 13)
    cut = spikeport.validate(deployment, x, cross_check=0)
    assert cut.example.steps == 13
    for key in ("period_seconds", "latency_seconds", "host_seconds"):
        assert cut.timing[key] == pytest.approx(whole[key], rel=within)
    steps = cut.timing.load.first_sample_seconds
    assert steps == pytest.approx(whole.load.first_sample_seconds, rel=5 * within)
