"""The check of a placement, on assignments that the packing would never make."""

from collections import defaultdict
from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import pytest

import spikeport
from mapper.placement.cores import core_use
from mapper.placement.needs import RESOURCES
from mapper.placement.occupancy import excesses, occupancy
from snn_base.convolution import Convolution
from snn_base.projections import Sparse
from tests.relu_networks import images, small_cnn
from tests.spike_train_networks import random_network, random_spikes
from tests.support import from_matrices, inputs, layered


def placed(program, homes):
    return replace(program, cores=np.concatenate([np.full(program.n_inputs, -1), homes]))


def two_levels(hidden, last, homes):
    """One input excites all of the first level, and `last` holds the second one's mantissas."""
    network = from_matrices(np.ones((hidden, 1)), np.ones(last.shape))
    program = spikeport.map(network, "loihi1", np.eye(3)[:, :1], plain=True, steps=8).program
    levels = (np.ones((hidden, 1)), last)
    levels = tuple(Sparse.from_matrix(64 * w, first_source=k) for k, w in enumerate(levels))
    alike = {"inhibition": 0 * program.inhibition, "thresholds": 0 * program.thresholds + 64}
    return placed(replace(program, projections=levels, **alike), homes)


@cache
def mapped(kind, profile):
    if kind == "cycles":
        return spikeport.map(random_network(alike=False), profile, random_spikes(), plain=True)
    if kind == "delays":
        return spikeport.map(layered([8, 9, 7, 3], delay=0.5), profile, inputs(20), plain=True)
    return spikeport.map(small_cnn(), profile, images(20), steps=16, plain=True)


def test_a_mixed_placement_by_hand():
    # The neurons a, b and c feed x and y. Core 0 has a, b and x, core 1 nothing, core 2 c and y.
    program = two_levels(3, np.array([[1, -1, 1], [1, 0, -1]]), [0, 0, 2, 0, 2])
    used = occupancy(program, program.profile.cores)
    assert {key: counts.tolist() for key, counts in used.items()} == {
        "neurons": [3, 0, 2],
        "input_axons": [4, 0, 3],
        "output_axons": [3, 0, 2],
        "thresholds": [1, 0, 1],
        "memory_bits": [4 * 64, 0, 3 * 64],  # a word for each axon
        "delay_slots": [3 * 8, 0, 2 * 8],
        "settings": [1, 0, 1],
        "formats": [2, 0, 2],
        "populations": [1, 0, 1],
    }
    cores = program.profile.cores
    assert excesses(program, cores.model_copy(update={"neurons": 3, "chips": 1})) == []
    tight = {"neurons": 2, "one_population": True, "chips": 1, "per_chip": 2}
    assert excesses(program, cores.model_copy(update=tight)) == [
        "3 neuron circuits of 2",
        "2 separate populations of 1",
        "3 places in the system of 2",
    ]


@pytest.mark.parametrize(("hidden", "wanted"), [(819, []), (833, ["4,165 output axons of 4,096"])])
def test_output_axons_are_counted_by_format_where_levels_are_mixed(hidden, wanted):
    """Each neuron takes one axon to its own core, and one for each sign to two later cores."""
    last = np.array([[1], [1], [-1], [1], [-1]]) * np.ones(hidden)
    program = two_levels(hidden, last, [0] * hidden + [0, 1, 1, 2, 2])
    assert excesses(program, program.profile.cores) == wanted
    assert core_use(program)[0, list(RESOURCES).index("output_axons")] == 5 * hidden


def test_random_placements_against_sets_of_axons():
    random = np.random.default_rng(0)
    last = random.choice([0, 1, -1, 255 * 128, -255 * 128], (30, 40))
    program = two_levels(40, last, [0] * 70)
    synapses = [(0, 1 + j, 1) for j in range(40)]
    synapses += [(1 + i, 41 + j, weight) for (j, i), weight in np.ndenumerate(last) if weight]
    for count in (2, 5, 9):
        program = placed(program, random.permutation(70) % count)
        heard, sent = defaultdict(set), defaultdict(set)
        for source, target, weight in synapses:  # each of these weights is a format of its own
            heard[program.cores[target]].add((source, weight))
            sent[program.cores[source]].add((source, weight, program.cores[target]))
        used = occupancy(program, program.profile.cores)
        for core in range(count):
            assert used["input_axons"][core] == len(heard[core])
            assert used["output_axons"][core] == len(sent[core])
            assert used["formats"][core] == len({weight for _, weight in heard[core]})


def test_each_core_stores_a_shared_kernel_once():
    program = mapped("convolutions", "loihi2").program
    cores, first = program.profile.cores, program.projections[0]
    (kernel,) = (part for part in first.parts if isinstance(part, Convolution))
    homes = np.zeros(program.n_total - program.n_inputs, int)
    together = occupancy(placed(program, homes), cores)["memory_bits"].sum()
    homes[[0, kernel.channels]] = 1  # the first channel, at two positions
    apart = occupancy(placed(program, homes), cores)["memory_bits"].sum()
    assert apart - together == kernel.weights.shape[1] * cores.synapse_bits


@pytest.mark.parametrize(
    ("kind", "profile"),
    list(product(["convolutions", "cycles", "delays"], ["loihi1", "loihi2", "spinnaker2"])),
)
def test_the_packing_counts_the_same(kind, profile):
    program = mapped(kind, profile).program
    cores, size = program.profile.cores, program.n_total - program.n_inputs
    assert excesses(program, cores) == []
    for each in (program, placed(program, np.random.default_rng(1).permutation(size) % 5)):
        used, packed = (
            occupancy(each, cores),
            dict(zip(RESOURCES, core_use(each).T, strict=False)),
        )
        # The packing keeps an axon for each self-inhibition, which may turn out to share one.
        spare = packed.pop("output_axons") - used["output_axons"]
        inhibited = np.bincount(each.cores[each.inhibition > 0], minlength=len(spare))
        assert ((spare >= 0) & (spare <= inhibited)).all()
        assert {key: used[key].tolist() for key in packed} == {
            key: counts.tolist() for key, counts in packed.items()
        }
