"""The tuner of spike-train networks. The gradient's reference is torch's autograd."""

from dataclasses import replace

import nir
import numpy as np
import pytest

import spikeport
from mapper import Runner
from mapper.finetuning.tuner import Aims
from mapper.spike_trains.finetuning.tuner import TrainsTuner
from snn_base.convolution import Convolution
from snn_base.sequences import Sequences
from tests.spike_train_networks import (
    DT,
    chain,
    linear,
    network_of,
    neurons,
    random_cnn,
    random_graph,
    random_network,
    random_spikes,
)
from tests.spike_trains import torch_replay

pytestmark = pytest.mark.filterwarnings("ignore::spikeport.SpikeportWarning")
X, IMAGES = random_spikes(samples=64, steps=16), random_spikes(samples=8, steps=8, shape=(2, 8, 8))
FEW = 6  # samples, which are too few for a fit


def delayed():
    rng = np.random.default_rng(0)
    nodes = {"fc1": linear(rng, 6, 8, size=2, mean=0.5), "lif1": neurons("LIF", 6, rng)}
    nodes |= {"late": nir.Delay(np.arange(6) % 3 * DT), "fc2": linear(rng, 4, 6, size=2, mean=0.5)}
    graph = chain((8,), nodes | {"lif2": neurons("LIF", 4, rng)})
    graph.nodes["output"] = nir.Output(np.array([4]))
    return network_of(graph)


def with_potentials(readout, **flags):
    return replace(network_of(random_graph(last="CubaLI"), **flags), readout=readout)


def late_reset(reset):
    network = random_network(reset=reset)
    return replace(network, nodes=[replace(node, reset_delay=True) for node in network.nodes])


def saturating(deployment):
    """Xylo's registers, filled by weights that are far too large."""
    program = deployment.program
    factor = max(16_000 // program.thresholds.max(), 1)
    levels = [replace(level, weights=5 * factor * level.weights) for level in program.levels]
    return deployment.changed(projections=levels, thresholds=factor * program.thresholds)


def reference_loss(tuner, spikes, levels, by_read, activity):
    start, recipe, model = tuner.start, tuner.recipe, tuner.model
    program, steps = start.program, int(start.window)
    recorded = spikes.trains.to_counts(int(program.latency))
    found, loss = torch_replay.replayed(program, levels, recorded, recipe.damping), 0
    for level, index in zip(levels, start.levels_on_chip, strict=True):
        lag = int(start.coding.lags[level.neurons.start])
        last = found[:, lag : lag + steps, level.neurons]
        share = recipe.output_traces if level is levels[-1] else recipe.hidden_traces
        loss += share * torch_replay.trace_energy(
            last - torch_replay.tensor(activity[index].dense())
        )
    if not model.nodes[-1].spiking:
        last = torch_replay.potentials(model.nodes[-1], model.level_slices[-2].start, last)
    read = {"count": last.sum(1), "mean": last.mean(1), "max": last.max(1)[0], "last": last[:, -1]}
    read = read.get(model.readout, last / steps)
    return loss + (read * torch_replay.tensor(by_read)).sum()


@pytest.mark.parametrize(
    ("network", "profile", "x"),
    [
        (lambda: random_network(reset="zero", bias=True), "loihi1", X),
        (lambda: random_network(sizes=(8, 10, 6, 4)), "xylo-audio2", X),
        (delayed, "loihi2", X),
        (lambda: network_of(random_cnn()), "loihi2", IMAGES),
        (lambda: with_potentials("max"), "loihi1", X),
        (lambda: with_potentials("steps"), "ideal", X),
        (lambda: with_potentials("last"), "spinnaker2", X),
        (lambda: replace(random_network(sizes=(8, 9, 7, 4)), readout="mean"), "loihi1", X - 0.1),
        (lambda: late_reset("zero"), "ideal", X),
        (lambda: late_reset("subtract"), "ideal", X),
    ],
)
def test_the_gradient_is_that_of_autograd(network, profile, x):
    start, rows = spikeport.map(network(), profile, x[:FEW]), Sequences.from_dense(x[:FEW])
    start = saturating(start) if profile == "xylo-audio2" else start
    tuner, spikes = TrainsTuner(start, Aims(), rows), Runner(start).run(rows)
    by_read = np.random.default_rng(0).normal(size=spikes.decoder_inputs.shape)
    activity = tuner.model.run(rows)
    by_weight, by_bias, by_decay = tuner.gradient(spikes, by_read, activity)

    tuned = tuner.values.layout.tuned
    levels = [
        torch_replay.ChipLevel(start.program, k, [each.part for each in tuned if each.level == k])
        for k in range(len(start.levels_on_chip))
    ]
    reference_loss(tuner, spikes, levels, by_read, activity).backward()
    weights = [each for level in levels for each in level.weights]
    pairs = [(by_bias, np.concatenate([level.bias.grad for level in levels]))]
    if tuner.values.decay_steps.any():
        kept = [(level.keep_u.grad, level.keep_v.grad) for level in levels]
        pairs += zip(by_decay, -np.hstack(kept), strict=True)
    assert tuner.values.decay_steps.any() or profile != "loihi1"
    for each, reference in zip(tuned, weights, strict=True):
        pairs.append((by_weight[each.own], reference.grad.numpy().ravel()[each.order]))
    for found, wanted in pairs:
        assert wanted.any()
        np.testing.assert_allclose(found, wanted, rtol=1e-3, atol=1e-4 * np.abs(wanted).max())
    assert profile != "xylo-audio2" or any(level.saturations for level in levels)


def trained(start, rows, updates, targets=None, **aims):
    """The tuner, and its loss before and after."""
    tuner = TrainsTuner(start, Aims(**aims), rows)
    for update in range(updates):
        tuner.update(rows, targets, Runner(tuner.deployment()).run(rows), update / updates)
    ends = (Runner(each).run(rows) for each in (start, tuner.deployment()))
    return tuner, *(tuner.loss(rows, targets, spikes) for spikes in ends)


@pytest.mark.parametrize("profile", ["xylo-audio2", "loihi1", "spinnaker1", "spinnaker2-8bit"])
def test_updates_win_back_what_few_bits_lose_and_stay_within_the_chip(profile):
    start = spikeport.map(random_network(), profile, X[:FEW], weight_bits=2)
    tuner, before, after = trained(start, Sequences.from_dense(X[:16]), 50)
    assert after < 0.7 * before
    program = tuner.deployment().program
    for level, unit in zip(program.levels, program.weight_units, strict=True):
        assert set(np.abs(level.weights) / unit) <= {1, 2, 3}


def test_labels_train_real_weights_on_samples_of_several_lengths():
    rows = Sequences.from_dense(X[:16]).lasting(10 + np.arange(16) % 3 * 3)
    start = spikeport.map(with_potentials("steps"), "ideal", X[:FEW])
    labels = np.full((16, 16, 1), 2.0)
    _, before, after = trained(start, rows, 30, labels, labels=True)
    assert after < 0.9 * before


def test_kernels_and_their_biases_stay_shared():
    start = spikeport.map(network_of(random_cnn()), "loihi2", IMAGES[:FEW], weight_bits=3)
    program = trained(start, Sequences.from_dense(IMAGES), 30)[0].deployment().program
    before, after = start.program.projections[0], program.projections[0]
    assert isinstance(after, Convolution)
    assert (after.weights != before.weights).any()
    for values in (program.populations[0].bias, program.thresholds[program.level_slices[1]]):
        assert not np.ptp(values.reshape(-1, after.channels), axis=0).any()
