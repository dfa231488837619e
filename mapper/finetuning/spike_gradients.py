"""The gradients of first spikes, taken at the times that a chip recorded.

Among the inputs that came before a spike at t, ∂t/∂a = w/W and ∂t/∂w = (a − t)/W, where W is the
sum of their weights. Neither holds the threshold or the gain, so both suit any instance of a chip.
A leak, which is small within a window, is left out.
"""

import numpy as np

from snn_base.compiled import compiled
from snn_base.projections import Sparse
from snn_base.values import Floats, Ints


def pull_back(
    level: Sparse, first: int, sent: Floats, fired: Floats, least_slopes: Floats, pulls: Floats
) -> Floats:
    """The gradient for the weights of a level whose first neuron is number `first`.

    All times are [neuron, sample]. `sent` says when each spike starts its ramps, or is `inf`, and
    `fired` when its neuron reached the threshold. `pulls` holds the gradient for each spike time;
    what this level passes to its sources is added there.
    """
    synapses = (level.starts, level.sources, level.weights, level.all_delays)
    return _pull_back(*synapses, first, np.minimum(sent, 1e300), fired, least_slopes, pulls)


@compiled
def _pull_back(
    starts: Ints,
    sources: Ints,
    weights: Floats,
    delays: Floats,
    first: int,
    sent: Floats,
    fired: Floats,
    least_slopes: Floats,
    pulls: Floats,
) -> Floats:
    for_weights, count = np.empty(len(weights)), sent.shape[1]
    for j in range(len(starts) - 1):
        spikes, slopes = fired[first + j], np.zeros(count)
        for k in range(starts[j], starts[j + 1]):
            times, weight, delay = sent[sources[k]], weights[k], delays[k]
            for sample in range(count):
                slopes[sample] += weight * np.float64(times[sample] + delay < spikes[sample])
        # A silent neuron, or one that barely crosses, would have a gradient without bound.
        shares = pulls[first + j] / np.maximum(slopes, least_slopes[first + j])
        for k in range(starts[j], starts[j + 1]):
            times, weight, delay = sent[sources[k]], weights[k], delays[k]
            passed, total = pulls[sources[k]], 0.0
            for sample in range(count):
                lead = times[sample] + delay - spikes[sample]
                share = shares[sample] * np.float64(lead < 0.0)
                total += share * lead
                passed[sample] += share * weight
            for_weights[k] = total
    return for_weights
