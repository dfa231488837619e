"""Max-pools, as levels that pass on the largest value in each window."""

from typing import Any

import numpy as np

from snn_base.projections import Sparse
from snn_base.values import NetworkError, frozen_ints
from snn_models.spike_trains.level import LeakyLevel


def max_pool_level(name: str, windows: Any, **layout: Any) -> LeakyLevel:
    """`windows` is [pool neuron, tap] the numbers of neurons in earlier levels, or −1 for padding.

    It is exact for spikes, counts and real values. `layout` may give a `shape` and an `order`.
    """
    taps = np.asarray(windows)
    if taps.ndim != 2 or not taps.size or taps.min() < -1 or taps.max(axis=1).min() < 0:
        raise NetworkError(
            f"The windows of {name!r} must be [pool neuron, tap] numbers of neurons, with −1 for "
            "padding and at least one neuron in each window."
        )
    taps = np.sort(frozen_ints(taps.ravel(), "windows").reshape(taps.shape), axis=1)
    targets, places = np.nonzero(np.diff(taps, axis=1, prepend=-1))  # each neuron once
    synapses = Sparse.from_edges(len(taps), targets, taps[targets, places], np.ones(len(targets)))
    return LeakyLevel(name=name, synapses=synapses, potential_decay=1.0, max_pool=True, **layout)
