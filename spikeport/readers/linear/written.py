"""A dense or convolutional layer, as NeuroBench's metrics count it."""

from typing import Any

import numpy as np

from snn_base.projections import Sparse
from snn_base.values import Floats, Ints
from snn_models.spike_trains.written import WrittenLayer
from spikeport.readers.linear.expression import Expression


def written_layer(
    heard: Expression, taps: Ints, weight: Floats, neurons: Ints, delays: Any
) -> WrittenLayer:
    """`taps` is [channel, place, tap] elements of `heard`, or −1 for padding.

    `weight` is [out, channel of its group, *tap]. `neurons` and `delays` give the source and the
    steps behind each column of `heard`; the source −1 is the constant 1.
    """
    groups, size = len(taps) // weight.shape[1], len(heard.constant)
    by_group = weight.reshape(groups, len(weight) // groups, weight.shape[1], -1)
    per_tap = np.count_nonzero(by_group, axis=1).reshape(len(taps), 1, -1)
    inside = taps >= 0
    fan_out: Any = np.bincount(taps[inside], np.broadcast_to(per_tap, taps.shape)[inside], size)
    entries = heard.expanded().listed.tocoo()
    fixed = neurons[entries.col] < 0
    waits = np.where(fixed, -1, delays[entries.col]).astype(int)
    steps = np.unique(waits[~fixed]).tolist()
    edges = entries.row, neurons[entries.col], entries.data
    return WrittenLayer(
        reads=tuple(Sparse.from_edges(size, *(one[waits == k] for one in edges)) for k in steps),
        delays=tuple(steps),
        constant=heard.constant + np.bincount(entries.row[fixed], entries.data[fixed], size),
        fan_out=fan_out,
        products=int(inside.sum()) * by_group.shape[1],
    )
