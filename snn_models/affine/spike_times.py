"""Analytic spike times and their gradients.

With arrivals a, a neuron fires at t = (1 + Σ w·a) / Σ w over the inputs before t (equation 31
of the paper). An input that arrives exactly at t is not among them. Every loop measures time
from the earliest arrival, so that a large common offset does not cancel. `thresholds`, where
given as [sample, neuron], take the place of the 1.
"""

import numpy as np

from snn_base.compiled import compiled, inner
from snn_base.event_queue import Queue, enqueue, new_queue
from snn_base.projections import Dense, Projection, panels
from snn_base.values import Floats, Ints

_NEVER = 1e300  # stands in for an infinite arrival, whose product with 0 would be NaN


def level_times(
    projection: Projection, times: Floats, thresholds: Floats | None = None
) -> tuple[Floats, Floats]:
    """[sample, neuron] spike times and final slopes of a level, from the times before it."""
    if isinstance(dense := projection.fastest, Dense):
        return dense_times(times.take(dense.sources, axis=1), dense.matrix, thresholds)
    level = projection.sparse
    return sparse_times(times, level.starts, level.sources, level.weights, level.delays, thresholds)


def dense_times(
    arrivals: Floats, matrix: Floats, thresholds: Floats | None
) -> tuple[Floats, Floats]:
    """Spike times and final slopes, for a [source, neuron] matrix without delays."""
    shape = (len(arrivals), matrix.shape[1])
    # The threshold is carried with Σ w·a, in the place where the spike's time then goes.
    spikes, slopes = np.ones(shape) if thresholds is None else thresholds.copy(), np.zeros(shape)
    for part, panel in panels(matrix, len(arrivals)):
        _dense(arrivals, panel, new_queue(len(matrix)), part.start, spikes, slopes)
    return spikes, slopes


@compiled
def _dense(
    arrivals: Floats, matrix: Floats, queue: Queue, first: int, spikes: Floats, slopes: Floats
) -> None:
    """`matrix` holds the neurons from number `first` on."""
    stop = first + matrix.shape[1]
    for sample in range(len(arrivals)):
        count = enqueue(queue, arrivals[sample], np.inf)
        moment, slope = spikes[sample, first:stop], slopes[sample, first:stop]
        earliest = queue.times[0] if count else 0.0
        _add(matrix, queue, count, slope, moment)
        for j in range(len(slope)):
            moment[j] = earliest + moment[j] / slope[j]


@inner
def _add(matrix: Floats, queue: Queue, count: int, slope: Floats, moment: Floats) -> None:
    """Add each input to the neurons still below threshold, along the vector lanes."""
    times, sources = queue.times, queue.items
    for k in range(count):
        now, source, waiting = times[k] - times[0], sources[k], 0
        for j in range(len(slope)):
            below = slope[j] * now < moment[j]
            offered = matrix[source, j]
            weight = offered if below else 0.0
            slope[j] += weight
            moment[j] += weight * now
            waiting += below
        if not waiting:
            return


@compiled
def sparse_times(
    times: Floats,
    starts: Ints,
    sources: Ints,
    weights: Floats,
    delays: Floats | None,
    thresholds: Floats | None,
) -> tuple[Floats, Floats]:
    """Spike times and final slopes, for synapses in the layout of `Sparse`."""
    size = len(starts) - 1
    spikes = np.empty((len(times), size))
    slopes = np.empty((len(times), size))
    arrivals = np.empty(np.max(starts[1:] - starts[:-1]))
    for j in range(size):
        first, last = starts[j], starts[j + 1]
        its_sources, its_weights = sources[first:last], weights[first:last]
        for sample in range(len(times)):
            earliest = np.inf
            for k in range(last - first):
                arrival = times[sample, np.uint64(its_sources[k])]
                if delays is not None:
                    arrival += delays[np.uint64(first + k)]
                arrivals[k] = arrival
                earliest = min(earliest, arrival)
            threshold = 1.0 if thresholds is None else thresholds[sample, j]
            found = _newton(arrivals, its_weights, earliest, threshold)
            spikes[sample, j], slopes[sample, j] = found
    return spikes, slopes


@inner
def _newton(
    arrivals: Floats, weights: Floats, earliest: float, threshold: float
) -> tuple[float, float]:
    """Newton's method from above. The potential is convex, so each round sheds inputs."""
    elapsed, final_slope = np.inf, 0.0
    while True:
        slope, moment = 0.0, 0.0
        for k in range(len(weights)):
            # A product, where a branch would keep the sums from the vector lanes.
            arrival = arrivals[k] - earliest
            weight = weights[k] * np.float64(arrival < elapsed)
            slope += weight
            moment += weight * min(arrival, _NEVER)
        estimate = (threshold + moment) / slope
        if estimate <= elapsed:
            final_slope = slope
        if not estimate < elapsed:
            return earliest + elapsed, final_slope
        elapsed = estimate


@compiled
def gradients(
    times: Floats, matrix: Floats, delays: Floats | None, spikes: Floats, pull: Floats
) -> tuple[Floats, Floats, Floats]:
    """Gradients for `times` [sample, source], and `matrix` and `delays` [source, neuron].

    `pull` is the spikes' gradient over their slopes W. Inside the causal set ∂t/∂a = w/W and
    ∂t/∂w = (a − t)/W; outside it both are 0.
    """
    for_times = np.zeros(times.shape)
    for_matrix = np.zeros(matrix.shape)
    for_delays = np.zeros(matrix.shape if delays is not None else (0, 0))
    for sample in range(len(times)):
        spike, sample_pull = spikes[sample], pull[sample]
        latest = spike.max()
        for source in range(len(matrix)):
            sent = times[sample, source]
            if sent >= latest:
                continue
            row, for_row = matrix[source], for_matrix[source]
            total = 0.0
            for j in range(len(row)):
                lead = sent - spike[j]
                if delays is not None:
                    lead += delays[source, j]
                offered = sample_pull[j]
                share = offered if lead < 0.0 else 0.0
                for_row[j] += share * lead
                total += share * row[j]
                if delays is not None:
                    for_delays[source, j] += share * row[j]
            for_times[sample, source] = total
    return for_times, for_matrix, for_delays
