"""Exact spike times in continuous time, from one event to the next."""

import numpy as np

from mapper import Block, Deployment, Floats, Ints, heapify, kernel, pop
from simulator.chip import Circuits
from simulator.membrane import crossing, propagators
from simulator.recording import Spikes


def run(deployment: Deployment, inputs: Floats, circuits: Circuits) -> Spikes:
    """Levels only feed later ones, so each runs to the end before the next starts.

    The refractory time covers the run, so no neuron fires twice.
    """
    times = np.empty((len(inputs), deployment.n_total))
    times[:, : deployment.n_inputs] = inputs
    for block, own in zip(circuits.levels, deployment.level_slices[1:], strict=True):
        thresholds = np.array(circuits.thresholds[:, own], order="C")
        rates = (circuits.rates_mem[own], circuits.rates_syn[own])
        times[:, own] = _level(block, times, thresholds, *rates, deployment.duration)
        if circuits.jitter is not None:
            times[:, own] += circuits.jitter[:, own]
    return Spikes.continuous(times, np.isfinite(times).astype(np.int32))


def _level(
    block: Block, times: Floats, thresholds: Floats, mem: Floats, syn: Floats, end: float
) -> Floats:
    if block.dense is not None and not (np.ptp(mem) or np.ptp(syn)):
        return _together(times, *block.dense, thresholds, mem[0], syn[0], end)
    synapses = (block.starts, block.sources, block.weights, block.all_delays)
    return _one_by_one(times, *synapses, thresholds, mem, syn, end)


@kernel
def _together(
    times: Floats,
    sources: Ints,
    matrix: Floats,
    thresholds: Floats,
    rate_mem: float,
    rate_syn: float,
    end: float,
) -> Floats:
    """All neurons see the same events and decay alike, so they advance along the vector lanes."""
    size = matrix.shape[1]
    spikes = np.full((len(times), size), np.inf)
    v, current, threshold = np.empty(size), np.empty(size), np.empty(size)
    flags = np.zeros(-(-size // 8) * 8, np.uint8)
    words = flags.view(np.uint64)
    queue, rows = np.empty(len(sources)), np.empty(len(sources), np.int64)
    for sample in range(len(times)):
        v[:], current[:], threshold[:] = 0.0, 0.0, thresholds[sample]
        queued = 0
        for row in range(len(sources)):
            queue[queued], rows[queued] = times[sample, sources[row]], row
            queued += queue[queued] < end
        heapify(queue, rows, queued)
        waiting, last, elapsed = size, queue[0], 0.0
        while queued and waiting:
            now, row = pop(queue, rows, queued)
            queued -= 1
            keep_v, keep_i, gain = propagators(rate_mem, rate_syn, now - last)
            last, elapsed = now, (queue[0] if queued else end) - now
            weights = matrix[row]
            for j in range(size):
                new_v = v[j] * keep_v + current[j] * gain
                new_current = current[j] * keep_i + weights[j]
                v[j], current[j] = new_v, new_current
                # The tangent lies above a rising potential, so this misses no crossing.
                rise = max(new_current - rate_mem * new_v, 0.0) * elapsed
                flags[j] = new_v + rise >= threshold[j]
            for word in range(len(words)):
                if words[word] == 0:
                    continue
                for j in range(8 * word, 8 * word + 8):
                    if flags[j]:
                        wait = crossing(v[j], current[j], threshold[j], rate_mem, rate_syn, elapsed)
                        if wait < np.inf:
                            spikes[sample, j], threshold[j] = now + wait, np.inf
                            waiting -= 1
    return spikes


@kernel
def _one_by_one(
    times: Floats,
    starts: Ints,
    sources: Ints,
    weights: Floats,
    delays: Floats,
    thresholds: Floats,
    rates_mem: Floats,
    rates_syn: Floats,
    end: float,
) -> Floats:
    """With delays, sparse wiring or mismatch, each neuron has a queue of its own."""
    spikes = np.full(thresholds.shape, np.inf)
    widest = np.max(starts[1:] - starts[:-1])
    queue, synapses = np.empty(widest), np.empty(widest, np.int64)
    for j in range(len(starts) - 1):
        rate_mem, rate_syn = rates_mem[j], rates_syn[j]
        for sample in range(len(times)):
            queued = 0
            for k in range(starts[j], starts[j + 1]):
                queue[queued], synapses[queued] = times[sample, sources[k]] + delays[k], k
                queued += queue[queued] < end
            heapify(queue, synapses, queued)
            v, current, last, threshold = 0.0, 0.0, queue[0], thresholds[sample, j]
            for left in range(queued, 0, -1):
                now, k = pop(queue, synapses, left)
                keep_v, keep_i, gain = propagators(rate_mem, rate_syn, now - last)
                v, current = v * keep_v + current * gain, current * keep_i + weights[k]
                last, elapsed = now, (queue[0] if left > 1 else end) - now
                if v + current * elapsed >= threshold:
                    wait = crossing(v, current, threshold, rate_mem, rate_syn, elapsed)
                    if wait < np.inf:
                        spikes[sample, j] = now + wait
                        break
    return spikes


def potentials(circuits: Circuits, deployment: Deployment, times: Floats, at: Floats) -> Floats:
    """[time, neuron] one sample's potentials, from the spikes that reach each neuron."""
    result = np.zeros((len(at), deployment.n_total))
    for block, own in zip(circuits.levels, deployment.level_slices[1:], strict=True):
        arrivals = times[block.sources] + block.all_delays
        rates = (circuits.rates_mem[own], circuits.rates_syn[own])
        result[:, own] = _potentials(block.starts, arrivals, block.weights, *rates, at)
    return np.where(at[:, None] > times, 0.0, result)


@kernel
def _potentials(
    starts: Ints, arrivals: Floats, weights: Floats, mem: Floats, syn: Floats, at: Floats
) -> Floats:
    result = np.zeros((len(at), len(mem)))
    for j in range(len(mem)):
        own = starts[j] + np.argsort(arrivals[starts[j] : starts[j + 1]])
        v, current, last, seen = 0.0, 0.0, min(arrivals[own[0]], 0.0), 0
        for point in range(len(at)):
            while seen < len(own) and arrivals[own[seen]] < at[point]:
                keep_v, keep_i, gain = propagators(mem[j], syn[j], arrivals[own[seen]] - last)
                v, current = v * keep_v + current * gain, current * keep_i + weights[own[seen]]
                last, seen = arrivals[own[seen]], seen + 1
            keep_v, _, gain = propagators(mem[j], syn[j], at[point] - last)
            result[point, j] = v * keep_v + current * gain
    return result
