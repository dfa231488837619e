"""Exact spike times in continuous time, from one event to the next."""

import numpy as np

from mapper import Block, Deployment, Floats, Ints, enqueue, kernel, new_queue
from simulator import lockstep
from simulator.chip import Circuits
from simulator.membrane import first_spike, propagators


def run(deployment: Deployment, inputs: Floats, circuits: Circuits, times: Floats) -> None:
    """Fill `times`, [sample, neuron]. The refractory time covers the run, so none fires twice.

    Levels only feed later ones, so each runs to the end before the next starts.
    """
    times[:, : deployment.n_inputs] = inputs
    for block, own in zip(circuits.levels, deployment.level_slices[1:], strict=True):
        thresholds = np.array(circuits.thresholds[:, own], order="C")
        rates = (circuits.rates_mem[own], circuits.rates_syn[own])
        times[:, own] = _level(block, times, thresholds, *rates, deployment.duration)
        if circuits.jitter is not None:
            times[:, own] += circuits.jitter[:, own]


def _level(
    block: Block, times: Floats, thresholds: Floats, mem: Floats, syn: Floats, end: float
) -> Floats:
    if block.dense is not None and not (np.ptp(mem) or np.ptp(syn)):
        return lockstep.level(times, *block.dense, thresholds, (mem[0], syn[0]), end)
    synapses = (block.starts, block.sources, block.weights, block.all_delays)
    return _one_by_one(times, *synapses, thresholds, mem, syn, end)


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
    queue, arrivals = new_queue(widest), np.empty(widest)
    for j in range(len(starts) - 1):
        own, rates = slice(starts[j], starts[j + 1]), (rates_mem[j], rates_syn[j])
        own_sources, own_weights, own_delays = sources[own], weights[own], delays[own]
        own_arrivals = arrivals[: len(own_sources)]
        for sample in range(len(times)):
            for k in range(len(own_sources)):
                own_arrivals[k] = times[sample, np.uint64(own_sources[k])] + own_delays[k]
            count = enqueue(queue, own_arrivals, end)
            state = (0.0, 0.0, thresholds[sample, j])
            spikes[sample, j] = first_spike(queue, 0, count, own_weights, state, rates, end)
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
