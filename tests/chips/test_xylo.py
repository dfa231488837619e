"""What is peculiar to Xylo: its importer, its saturation, and how to train for it."""

from dataclasses import replace

import nir
import numpy as np
import pytest

import spikeport
from mapper.effects import BURSTS, OVERFLOW
from mapper.spike_trains.effects import TrainsEffects
from snn_base.projections import Sparse
from snn_models import Affine
from tests.peers.launch import first_steps, run_peer
from tests.spike_train_networks import DT, chain, network_of, random_graph, random_spikes
from tests.support import changed, inputs, interpreter, layered

pytestmark = pytest.mark.filterwarnings("ignore::spikeport.SpikeportWarning")
XYLO = "xylo-audio2"
LESSON = "let hidden neurons fire up to 31 spikes per step, and output neurons only one"


@pytest.mark.parametrize("framework", ["rockpool", "nir"])
def test_plain_has_the_files_thresholds_and_the_shifts_of_its_time_constants(framework):
    ones, steps = np.ones(2), np.array([2.6, 1.45])
    r = steps * np.exp(-1 / steps)  # as Rockpool writes it
    node = nir.CubaLIF(steps * DT, steps * DT, r, 0 * ones, ones, w_in=ones)
    graph = chain((2,), {"fc": nir.Linear(np.array([[0.25, -0.1], [0.5, 0.1]])), "lif": node})
    graph.nodes["output"] = nir.Output(np.array([2]))
    network = network_of(graph, framework=framework, reset="subtract")
    program = spikeport.map(network, XYLO, random_spikes()[:5, :, :2], plain=True).program
    assert program.levels[0].weights.tolist() == [127, -51, 127, 25]
    assert program.thresholds[2:].tolist() == [508, 254]
    # log₂ 2.6 rounds to 1, although Rockpool's own neuron loses 0.32 per step, nearer to 1/4.
    assert program.populations[0].current_decay.tolist() == [0.5, 0.5]
    assert program.populations[0].potential_decay.tolist() == [0.5, 0.5]


def saturating(x):
    """An affine network's deployment, with weights of both signs that overfill the currents."""
    deployment = spikeport.map(layered([12, 10, 4]), XYLO, x, plain=True)
    first, last = deployment.program.levels
    weights = np.random.default_rng(0).choice([-127, 127, 127], len(first.weights)) * 128.0
    return deployment.changed(projections=(replace(first, weights=weights), last))


def test_an_affine_network_saturates_after_each_weight():
    x = inputs(4)
    deployment = spikeport.map(layered([5, 2]), XYLO, x, plain=True)
    # Both sum to 16256. In the first, the current stops at 32767 and ends at 255 instead.
    weights = 16256 * np.array([[1, 1, 1, -1, -1], [-1, 1, -1, 1, 1]])
    deployment = deployment.changed(
        projections=(Sparse.from_matrix(weights),),
        thresholds=np.full(7, 16000.0),
        inhibition=np.zeros(7),
    )
    encoder = deployment.coding.encoder
    together = Affine(0 * encoder.weight, np.zeros(5))
    deployment = deployment.changed(encoder=together)
    native, brian = (spikeport.simulate(deployment, x, engine=e) for e in ("native", "brian2"))
    assert native.chip_times[0, 6] == native.chip_times[0, 0]
    assert native.chip_times[0, 5] == np.inf
    assert native == brian


@pytest.mark.peer
def test_a_saturating_affine_network_matches_xylosim():
    python, x = interpreter("SPIKEPORT_XYLOSIM_PYTHON"), inputs(200)
    deployment = saturating(x)
    ours, raster = spikeport.simulate(deployment, x), run_peer("xylosim", deployment, x, python)
    assert ours.overflows.any()
    assert np.array_equal(first_steps(raster["raster"])[:, 12:], ours.chip_times[:, 12:])
    assert np.array_equal(raster["raster"].sum(axis=1)[:, 12:], ours.counts[:, 12:])


def test_a_last_level_that_cannot_be_the_chips_outputs_counts_as_hidden():
    profile = changed(XYLO, cores__hidden_neurons=6, stepped__readout_neurons=False)
    with pytest.raises(spikeport.DoesNotFitError, match=r"Level 2 needs 7 hidden.*allows 6"):
        spikeport.map(layered([3, 4, 3]), profile, inputs(10), plain=True)


@pytest.mark.parametrize("plain", [True, False])
def test_the_advice_and_the_warnings_teach_the_same_firing(plain):
    graph = random_graph()
    graph.nodes["fc1"].weight *= 6
    x = random_spikes(samples=40)
    deployment = spikeport.map(network_of(graph, reset="subtract"), XYLO, x, plain=plain)
    assert ("one spike a step" in deployment.source.passes) != plain
    assert LESSON in " ".join(deployment.source.warnings)
    advice = TrainsEffects(deployment, None, 1.0).advice([BURSTS, OVERFLOW])
    assert advice.count(LESSON) == 1
    assert ("clamp" in advice) == plain


def test_the_budget_blames_output_neurons_that_fire_once():
    graph = random_graph()
    graph.nodes["fc2"].weight *= 6
    network, x = network_of(graph, convention="spikes_per_step=31"), random_spikes(samples=10)
    deployment = spikeport.map(network, XYLO, x, plain=True)
    assert LESSON in " ".join(deployment.source.warnings)
    variant = TrainsEffects(deployment, None, 1.0).makers()[BURSTS]()
    capped, free = variant.deployment, variant.reference
    most = [
        spikeport.simulate(each, x).trains.to_counts(31)[:, :, -4:].max() for each in (capped, free)
    ]
    assert most[0] == 1 < most[1]
