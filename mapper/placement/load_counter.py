"""The load of every core in every step, counted from a recording's spikes, and the time it takes.

A spike, its messages and their synaptic events count in the step in which it is sent. Engines say
only how many updates of a whole sample were of active neurons, so that number is spread: a neuron
that fires once is active from its level's first input, except while it rests after its spike.
In spike trains and streams it is spread evenly. A recording without it has all those steps active.
"""

from typing import Any, NamedTuple

import numpy as np

from hardware_profiles.schema import StepTime
from mapper.deployment.running import Recording
from mapper.placement.routes import synapses_by_core
from mapper.placement.step_time import CAUSES, Loads, barrier_seconds, busy_seconds, reset_seconds
from simulator import Program, Trains
from snn_base.compiled import compiled
from snn_base.rows import Sums
from snn_base.values import Floats, Ints

_PRICES = (  # of each of the `Loads`
    *("neuron_update", "active_update", "spike"),
    *("message_sent", "message_received", "synaptic_event"),
)


class StepTimes(Sums):
    """Summed over samples. Where these overlap, each has the steps of one period."""

    ADDED = ("samples", "steps", "seconds", "host_seconds", "early", "busy", "busiest")

    def __init__(self, cores: int) -> None:
        self.samples = self.steps = 0
        self.seconds = self.host_seconds = 0.0  # of the steps with their barriers, and of the host
        self.early = np.zeros(2)  # those two, up to each sample's `early` steps
        self.busy = np.zeros((len(CAUSES), cores))  # seconds
        self.busiest = np.zeros(cores)  # the steps in which no core took longer


class Run(NamedTuple):
    """Samples as the loop takes them. Without `neurons`, each has an event for every neuron."""

    starts: Ints
    neurons: Ints
    steps: Floats
    counts: Any
    lengths: Ints  # [sample] its steps
    turns: int  # the periods over which a sample's spikes lie, if its state carries over, or else 1
    streamed: bool
    active: Floats  # [sample] its updates of active neurons, or −1 if that is unknown
    wakes: Floats  # [sample, level] the step of its first input; empty unless neurons fire once


class _Costs(NamedTuple):
    """In seconds. The host is the core after the last."""

    starts: Any  # [neuron] its routes
    targets: Any
    received: Floats  # [route] what a spike costs the core that it reaches
    cores: Any  # [neuron]
    sent: Floats  # [neuron] what a spike costs its own core
    held: Floats  # [level, core] neurons
    update: float
    active_update: float
    rest: int  # steps


class LoadCounter:
    """For a placed program whose profile is `timed_by_load`. A recording may come from the same
    program on other cores, since placement changes no spike."""

    def __init__(self, program: Program) -> None:
        assert program.profile.step_time is not None
        self.program, self.prices = program, program.profile.step_time
        self.n_cores, self.routes = program.n_cores, synapses_by_core(program)
        self.barrier = barrier_seconds(program.profile, self.n_cores)
        own = (program.cores[level] for level in program.level_slices[1:])
        self.held = np.array([np.bincount(each, minlength=self.n_cores) for each in own], float)
        self.heard = [np.flatnonzero(p.fan_out(program.n_total)) for p in program.projections]
        self.costs = self._costs(self.prices)

    def period_seconds(self, recording: Recording) -> float:
        """From one sample's start to the next one's: the steps, the host's messages, the reset."""
        found, cleared = self.count(self.run_of(recording)), not _overlap(recording)
        reset = reset_seconds(self.program.profile, self.n_cores) * cleared
        return (found.seconds + found.host_seconds) / found.samples + reset

    def run_of(self, recording: Recording) -> Run:
        deployment, times = recording.deployment, recording.chip_times
        program, period = deployment.program, _overlap(recording)
        lengths = program.latency - (deployment.window - recording.lengths)
        lengths = np.full(len(times), period) if period else np.rint(lengths).astype(np.int64)
        turns = -(-int(program.span) // period) if deployment.coding.carry_over else 1
        # No neuron fires without an active update, so such a recording has not counted them.
        active = recording.active_updates.astype(np.float64)
        quiet = np.flatnonzero(active == 0)
        active[quiet] -= recording.counts[quiet, program.n_inputs :].any(axis=1)
        if recording.trains is not None:
            return run_of_trains(recording.trains, lengths, active)._replace(turns=turns)
        levels = [] if period else self.heard
        wakes = np.empty((len(times), len(levels)))
        for level, heard in enumerate(levels):
            wakes[:, level] = times.take(heard, axis=1).min(axis=1, initial=np.inf) + 1
        starts, every = np.arange(len(times) + 1) * program.n_total, np.zeros(0, np.int64)
        events = _events(starts, every, times, recording.counts)
        return Run(*events, lengths, turns, bool(program.stream_period), active, wakes)

    def count(self, run: Run, early: Any = 0) -> StepTimes:
        """`early` is the steps of each sample up to its answer."""
        found, samples = StepTimes(self.n_cores), len(run.lengths)
        early = np.minimum(early, run.lengths).astype(np.int64)
        _, seconds, spikes, active, found.busiest = self._add_up(run, self.costs, 0, samples, early)
        found.samples, found.steps = samples, int(run.lengths.sum())
        found.seconds, found.host_seconds = seconds[0] + self.barrier * found.steps, seconds[1]
        found.early = np.array([seconds[2] + self.barrier * early.sum(), seconds[3]])
        routes, fan = self.routes, np.diff(self.routes.indptr)
        own = (self.costs.cores, self.n_cores + 1)
        fired, sent = (np.bincount(own[0], each, own[1])[:-1] for each in (spikes, spikes * fan))
        received = np.bincount(routes.indices, np.repeat(spikes, fan), self.n_cores)
        updates, events = self.held.sum(axis=0) * found.steps, spikes @ routes
        loads = Loads(updates, active, fired, sent, received, events)
        found.busy = np.array(busy_seconds(self.prices, loads))
        return found

    def step_seconds(self, run: Run, sample: int = 0) -> Floats:
        """[step] of one sample, with the barrier and without the host's messages."""
        return self._busy(run, self.costs, sample).max(axis=1) + self.barrier

    def loads(self, run: Run, sample: int = 0) -> Loads:
        """[step, core] of one sample. Each is what the cores would take if it alone cost 1."""
        free = dict.fromkeys((*_PRICES, "host_message"), 0.0)
        prices = (self.prices.model_copy(update=free | {key: 1.0}) for key in _PRICES)
        return Loads(*(self._busy(run, self._costs(each), sample) for each in prices))

    def _costs(self, prices: StepTime) -> _Costs:
        routes, fan, cores = self.routes, np.diff(self.routes.indptr), self.program.cores
        received = sum(busy_seconds(prices, Loads(0, 0, 0, 0, 1, routes.data.astype(float))))
        sent = sum(busy_seconds(prices, Loads(0, 0, 1, fan, 0, 0)))
        return _Costs(
            routes.indptr.astype(np.uint64),
            routes.indices.astype(np.uint32),
            np.asarray(received),
            np.where(cores < 0, self.n_cores, cores).astype(np.uint32),
            np.where(cores < 0, fan * prices.host_message, sent),
            self.held,
            prices.neuron_update,
            prices.active_update,
            int(self.program.refractory),
        )

    def _busy(self, run: Run, costs: _Costs, sample: int) -> Floats:
        busy = self._add_up(run, costs, sample, sample + 1, np.zeros_like(run.lengths))[0]
        return busy[: run.lengths[sample], :-1]

    def _add_up(self, run: Run, costs: _Costs, first: int, stop: int, early: Ints) -> Any:
        shape = (int(run.lengths[first:stop].max(initial=0)) + 1, self.n_cores + 1)
        sums = tuple(map(np.zeros, (4, self.program.n_total, self.n_cores, self.n_cores)))
        busy, awake = np.empty(shape), np.empty(shape)
        _add_up(run, costs, self.held.sum(axis=0), first, stop, early, busy, awake, sums)
        return busy, *sums


def run_of_trains(trains: Trains, lengths: Ints, active: Floats) -> Run:
    """Spikes after a sample's length are left out."""
    events = _events(trains.starts, trains.neurons, trains.steps, trains.counts)
    return Run(*events, np.array(lengths, np.int64), 1, False, active, np.empty((len(trains), 0)))


def _events(*arrays: Any) -> tuple[Any, Any, Any, Any]:
    """Always in the same types, so that the loop is compiled once."""
    kinds = (np.int64, np.int64, np.float64, np.int32)
    found = [np.ascontiguousarray(*each).reshape(-1) for each in zip(arrays, kinds, strict=True)]
    for array in found:
        array.flags.writeable = False
    return found[0], found[1], found[2], found[3]


def _overlap(recording: Recording) -> int:
    """The steps from one sample to the next if nothing is cleared between them, or else 0."""
    program, coding = recording.deployment.program, recording.deployment.coding
    return program.stream_period or int(coding.window) * coding.carry_over


@compiled
def _add_up(
    run: Run,
    costs: _Costs,
    neurons: Floats,
    first: int,
    stop: int,
    early: Ints,
    busy: Floats,
    awake: Floats,
    sums: Any,
) -> None:
    """Leaves the last sample's seconds in `busy`, as [step, core].

    In a stream, a sample's own late spikes stand for those of the samples before it, so that its
    time is the same in any chunk. Samples that carry their state over form a ring.
    """
    (seconds, spikes, actives, busiest), host, once = sums, len(neurons), run.wakes.shape[1] > 0
    starts, senders, steps, counts = run.starts, run.neurons, run.steps, run.counts
    routes, targets, received, cores, sent = costs[:5]
    for row in range(first, stop):
        length, estimate = run.lengths[row], 0.0
        for step in range(length + 1):
            for core in range(host + 1):
                busy[step, core] = awake[step, core] = 0.0
        for level in range(run.wakes.shape[1]):
            step = int(min(max(run.wakes[row, level], 0), length))
            for core in range(host):
                awake[step, core] += costs.held[level, core]
                estimate += costs.held[level, core] * (length - step)
        for turn in range(run.turns):
            sample = (row - turn) % len(run.lengths)
            begin = np.uint64(starts[sample])  # an unsigned index needs no check of its sign
            for event in range(begin, np.uint64(starts[sample + 1])):
                time = steps[event] - turn * length
                if run.streamed and length <= time < np.inf:
                    time -= length * np.floor(time / length)
                if not 0 <= time < length:
                    continue
                neuron = np.uint64(senders[event]) if len(senders) else event - begin
                now, count, own = np.uint32(time), counts[event], cores[neuron]
                spikes[neuron] += count
                busy[now, own] += count * sent[neuron]
                for route in range(routes[neuron], routes[neuron + np.uint64(1)]):
                    busy[now, targets[route]] += count * received[route]
                if once and own < host:
                    end = min(now + 1 + costs.rest, length)
                    awake[now + 1, own] -= 1
                    awake[end, own] += 1
                    estimate -= end - now - 1
        # The estimate is scaled down to the engine's count, or filled up from all other updates.
        most, active = 0.0, run.active[row]
        for core in range(host):
            most += neurons[core] * length
        active = min(active, most) if active >= 0 else estimate if once else most
        filled = (active - estimate) / (most - estimate) if active > estimate else 0.0
        kept = active / estimate if active < estimate else 1 - filled
        for step in range(length):
            slowest, longest = 0, -1.0
            for core in range(host):
                awake[step + 1, core] += awake[step, core]
                updated = kept * awake[step, core] + filled * neurons[core]
                actives[core] += updated
                busy[step, core] += costs.update * neurons[core] + costs.active_update * updated
                if busy[step, core] > longest:
                    slowest, longest = core, busy[step, core]
            busiest[slowest] += 1
            seconds[0] += longest
            seconds[1] += busy[step, host]
            seconds[2] += longest * (step < early[row])
            seconds[3] += busy[step, host] * (step < early[row])
