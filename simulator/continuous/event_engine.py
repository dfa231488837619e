"""Exact spike times in continuous time, from one event to the next."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hardware_profiles.accepting import free, unaccepted
from hardware_profiles.neurons.base import response
from simulator.chip import Batch, Circuits
from simulator.continuous import lockstep
from simulator.continuous.membrane import first_spike
from simulator.continuous.sample_lanes import SampleLanes
from simulator.program import Program
from simulator.spikes import Spikes
from snn_base.compiled import compiled
from snn_base.event_queue import Queue, enqueue, new_queue
from snn_base.projections import Dense, Projection
from snn_base.values import Floats, Ints

_TRACE_POINTS = 600
_ACCEPTED = (  # by the two fast paths, `lockstep` and `SampleLanes`
    free("window", "tau_mem", "tau_syn", "tau_mem_min", "tau_mem_max", "tau_syn_min", "tau_syn_max")
    | free("threshold", "threshold_ratio", "refractory_max", "tick", "fastest_rise", "delays")
    | free("input_interval")
)
_Level = Callable[[Floats, Floats], Floats]  # from all times so far and thresholds, to its spikes


@dataclass
class EventEngine:
    """The refractory time covers the run, so no neuron fires twice."""

    program: Program
    threaded = True

    def run(self, batch: Batch, spikes: Spikes) -> None:
        """Levels only feed later ones, so each runs to the end before the next starts."""
        program, circuits, times = self.program, batch.circuits, spikes.chip_times
        thresholds, jitter = batch.trial_noise()
        times[:, : program.n_inputs] = batch.input_times()
        for level, neurons in zip(self._levels(circuits), program.level_slices[1:], strict=True):
            times[:, neurons] = level(times, np.array(thresholds[:, neurons], order="C"))
            if jitter is not None:
                times[:, neurons] += jitter[:, neurons]
        np.isfinite(times, out=spikes.counts)
        batch.advance(len(times))

    def _levels(self, circuits: Circuits) -> list[_Level]:
        """They are laid out once for each instance, which all threads then share."""
        if not circuits.prepared:
            pairs = zip(circuits.projections, self.program.level_slices[1:], strict=True)
            mem, syn, end = circuits.rates_mem, circuits.rates_syn, self.program.latency
            fast = not unaccepted(self.program.profile.continuous, _ACCEPTED)
            circuits.prepared = [_level(p, mem[own], syn[own], end, fast) for p, own in pairs]
        return circuits.prepared

    def traces(self, batch: Batch, neurons: Ints) -> tuple[Floats, Floats]:
        """Chip times, and one sample's potentials there, [time, neuron], in units of threshold."""
        program, circuits = self.program, batch.circuits
        self.run(batch, spikes := Spikes.blank(program, 1))
        times, ends = spikes.chip_times[0], [level.stop for level in program.level_slices]
        # The neurons' spikes are among the points, so that their traces end at threshold.
        marks = times[neurons][np.isfinite(times[neurons])]
        at, found = np.union1d(np.linspace(0, program.latency, _TRACE_POINTS), marks), []
        for neuron, level in zip(neurons, np.searchsorted(ends, neurons, "right"), strict=True):
            synapses = circuits.projections[level - 1].sparse
            row = synapses.row(neuron - ends[level - 1])
            arrivals = times[synapses.sources[row]] + synapses.all_delays[row]
            rates = (circuits.rates_mem[neuron], circuits.rates_syn[neuron])
            ages = np.maximum(at[:, None] - arrivals, 0)
            found.append(response(ages, *rates) @ synapses.weights[row])
        potentials = np.transpose(found) / batch.trial_noise()[0][0, neurons]
        return at, np.where(at[:, None] > times[neurons], 0.0, potentials)


def _level(projection: Projection, mem: Floats, syn: Floats, end: float, fast: bool) -> _Level:
    if fast and isinstance(projection, Dense) and not (np.ptp(mem) or np.ptp(syn)):
        dense, rates = projection, (mem[0], syn[0])
        return lambda times, thresholds: lockstep.level(times, dense, thresholds, rates, end)
    level = projection.sparse
    synapses = (level.starts, level.sources, level.weights, level.all_delays)
    lanes, widest = SampleLanes(level, mem, syn, end), int(level.fan_in.max())

    def spikes_of(times: Floats, thresholds: Floats) -> Floats:
        spikes = lanes.crossings(times, thresholds) if fast else np.full(thresholds.shape, np.nan)
        if np.isnan(spikes.min()):
            work = (new_queue(widest), np.empty(widest))
            _one_by_one(times, *synapses, thresholds, (mem, syn), end, work, spikes)
        return spikes

    return spikes_of


@compiled
def _one_by_one(
    times: Floats,
    starts: Ints,
    sources: Ints,
    weights: Floats,
    delays: Floats,
    thresholds: Floats,
    all_rates: tuple[Floats, Floats],
    end: float,
    work: tuple[Queue, Floats],
    spikes: Floats,
) -> None:
    """Settle the `spikes` that are NaN, each with a queue of its own. This serves any level."""
    queue, arrivals = work
    for j in range(len(starts) - 1):
        row, rates = slice(starts[j], starts[j + 1]), (all_rates[0][j], all_rates[1][j])
        its_sources, its_weights, its_delays = sources[row], weights[row], delays[row]
        its_arrivals = arrivals[: len(its_sources)]
        for sample in range(len(times)):
            if not np.isnan(spikes[sample, j]):
                continue
            for k in range(len(its_sources)):
                its_arrivals[k] = times[sample, np.uint64(its_sources[k])] + its_delays[k]
            count = enqueue(queue, its_arrivals, end)
            state = (0.0, 0.0, thresholds[sample, j])
            spikes[sample, j] = first_spike(queue, 0, count, its_weights, state, rates, end)
