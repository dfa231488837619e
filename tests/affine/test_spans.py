"""Skipping the samples that are surely short changes none of the long ones."""

import numpy as np
import pytest

from mapper.affine.spans import Spans
from snn_models import Network
from spikeport.data.samples import Samples


def seen(network, x):
    spans = Spans(network, samples := Samples("rows", x, None))
    for _, rows in samples.chunks(3000):
        spans.add(rows)
    times = network.spike_times(x)
    return spans, times[:, network.outputs].max(axis=1) - times[:, : network.n_inputs].min(axis=1)


def network_of(random, sizes):
    layers = [random.uniform(0.05, 1, shape) for shape in zip(sizes[1:], sizes, strict=False)]
    encoder = (random.normal(size=(sizes[0], 6)), random.normal(size=sizes[0]))
    return Network.from_layers(encoder, layers, (np.ones((1, sizes[-1])), None))


@pytest.mark.parametrize("sizes", [(8, 5), (8, 6, 3)])
def test_the_longest_spans_are_exact_though_most_are_skipped(sizes):
    random = np.random.default_rng(0)
    spans, exact = seen(network_of(random, sizes), random.normal(size=(10_000, 6)))
    np.testing.assert_allclose(spans.longest(), np.sort(exact)[::-1][:501], rtol=1e-12)
    assert np.mean(np.concatenate(spans.found) == 0) > 0.85
    for window in np.quantile(exact, [0.97, 0.5]):
        assert np.array_equal(spans.beyond(window), exact > window)


@pytest.mark.parametrize("offset", [1e5, 1e7])
def test_an_offset_that_single_precision_cannot_resolve_hides_no_span(offset):
    random = np.random.default_rng(0)
    layer, decoder = random.uniform(0.05, 1, (5, 6)), (np.ones((1, 5)), None)
    network = Network.from_layers((np.eye(6), None), [layer], decoder)
    spans, exact = seen(network, offset + random.normal(size=(10_000, 6)))
    np.testing.assert_allclose(spans.longest(), np.sort(exact)[::-1][:501], rtol=1e-7)
