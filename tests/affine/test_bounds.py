import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, strategies as st

import spikeport
from snn_models import Affine
from spikeport import Network, bounds
from tests.support import TRAINED, from_matrices, inputs, random_graph

SEEDS = st.integers(0, 2**31)


def random_network(seed):
    random, graph = np.random.default_rng(seed), random_graph(seed, (0.2, 3))
    outputs = len(Network.from_networkx(graph).outputs)
    ends = [(random.normal(size=s), random.normal(size=s[0])) for s in ((4, 4), (1, outputs))]
    return Network.from_networkx(graph, *ends)


def nudged(network, seed, size, host):
    """Every parameter moved by `size`; the spiking ones all the way that delays the spikes."""
    random = np.random.default_rng(seed)

    def moved(own):
        return Affine(
            *(a + host * size * random.choice([-1, 1], a.shape) for a in vars(own).values())
        )

    levels = [
        replace(b, weights=b.weights - size, delays=b.all_delays + size) for b in network.levels
    ]
    ends = {name: moved(getattr(network, name)) for name in ("encoder", "decoder")}
    return replace(network, levels=tuple(levels), **ends)


@given(SEEDS, st.floats(1e-4, 1))
def test_theorem_13(seed, size):
    network, x = random_network(seed), inputs(30, seed)
    step = size * np.random.default_rng(seed).choice([-1, 1], x.shape)
    assert np.abs(network(x + step) - network(x)).max() <= bounds.input_lipschitz(network) * size


@given(SEEDS, st.floats(1e-4, 0.1))
def test_proposition_14_and_theorem_18(seed, size):
    a, x = random_network(seed), inputs(30, seed)
    b = nudged(a, seed, size, host=0)
    assert np.abs(a.spike_times(x) - b.spike_times(x)).max() <= bounds.spike_distance(a, b)
    b = nudged(a, seed, size, host=1)
    constant = max(bounds.Family.around(own).lipschitz for own in (a, b))
    assert np.abs(a(x) - b(x)).max() <= min(bounds.output_distance(a, b, 1), constant * size)


@pytest.mark.parametrize(("nodes", "b"), [(2, 1.0), (6, 0.5), (12, 0.01)])
def test_the_chain_of_remark_15(nodes, b):
    fast = from_matrices(*[[[2 * b]]] * (nodes - 1))
    slow = from_matrices(*[[[b]]] * (nodes - 1), delays=[[[b]]] * (nodes - 1))
    gap = (slow([0.3]) - fast([0.3]))[0]
    assert gap == pytest.approx((nodes - 1) * (1 / (2 * b) + b))
    assert gap <= bounds.spike_distance(fast, slow) <= 2 * gap  # Proposition 14 is sharp


@pytest.fixture
def one_synapse():
    return replace(from_matrices([[0.5]]), clip=(0, 1))


def test_the_figures_of_one_synapse_by_hand(one_synapse):
    found = bounds.of(one_synapse, 10**6)
    # b = 0.5 and B = 1, so C* = (2 + 5 + 2 + 3) + 1; M = 2 + 2 + 2.
    assert (found.parameter_lipschitz.value, found.parameters) == (13, 6)
    assert found.log_covering_number.value == pytest.approx(6 * math.log(260))
    gap = math.sqrt(2 * (6 * math.log(1e6 * 208) + math.log(40)) / 1e6)
    assert found.generalisation_gap.value == pytest.approx(gap)
    risk = 4 * (108 * math.log(26e6) + 105) / 1e6 + math.sqrt(math.log(20) / 1e6)
    assert found.excess_risk.value == pytest.approx(risk)
    assert (found.rate_sobolev.value, found.rate_barron.value) == (0.8, 0.5)
    assert found.vc_threshold.value == pytest.approx(12 * math.log2(3 * math.e))
    assert found.vc_piecewise_linear.value == 8**2


def test_samples_needed_is_the_first_count_that_gives_the_gap(one_synapse):
    needed = int(bounds.of(one_synapse).samples_needed.value)
    before, at = (bounds.of(one_synapse, n).generalisation_gap.value for n in (needed - 1, needed))
    assert at <= 0.1 < before


def test_each_bound_says_what_it_is_worth(one_synapse):
    def status(network, samples):
        return bounds.of(network, samples).generalisation_gap.status

    assert [status(one_synapse, n) for n in (None, 10, 10**6)] == [None, "vacuous", "holds"]
    assert status(replace(one_synapse, clip=None), 10**6) == "does not apply"
    assert bounds.of(one_synapse).rate_barron.status == "up to a constant"
    overflowing = spikeport.inspect(from_matrices([[1e-200]]), samples=10).bounds.spike_lipschitz
    assert (overflowing.value, overflowing.status) == (None, "vacuous")


def test_inspect_shows_them(run):
    shown = " ".join(run("inspect", TRAINED, "--samples", 5000).out.split())
    assert all(words in shown for words in ("Theorem 13", "does not apply", "has 3 outputs"))
    assert run("inspect", TRAINED, "--json").json["bounds"]["generalisation_gap"]["value"] is None
    run("inspect", TRAINED, "--samples", 0).refused("--samples is 0")
