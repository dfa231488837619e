"""Runs a program under a clocked chip's integer rule, in the fastest loop that is exact for it.

A spike sent in step t through a delay d arrives in step t + latency + d. It raises the current,
and through it the potential, in the step of its arrival.
"""

from functools import cached_property
from typing import Any

import numpy as np

from simulator.chip import Batch
from simulator.clocked.delivery import OutgoingSynapses, send, wiring_of
from simulator.clocked.fast import level_ramp, ramp, ramp_tiles
from simulator.clocked.fast.spike_trains import TrainLoop
from simulator.clocked.integer_rule import (
    Rule,
    State,
    add_each,
    fire,
    integrate,
    reaches,
    rule_of,
    whole,
)
from simulator.program import Program
from simulator.spikes import SpikeArrays, Spikes
from simulator.trains import Trains
from simulator.vectors import WIDTH, entry
from snn_base.carry import Carry, exchange
from snn_base.compiled import compiled, inner
from snn_base.values import Floats, Ints

_FIRST_LOG = 1 << 22  # events; the part that stays empty takes no memory


class IntegerEngine:
    """A program laid out for the loop."""

    threaded = True

    def __init__(self, program: Program) -> None:
        assert program.profile.stepped is not None
        self.program, self.signs_apart = program, program.profile.stepped.signs_apart
        self.listed = _by_source(program) if program.saturates_each_sum else None
        self.ramp = ramp.ramp_of(program)
        self.plan = level_ramp.plan_of(program, self.ramp) if self.ramp else None
        self.train_loop = TrainLoop(program) if TrainLoop.suits(program) else None
        self.safe_repeats = ramp.safe_repeats(program) if self.ramp else np.inf

    @cached_property
    def tiles(self) -> ramp_tiles.Tiles | None:
        return ramp_tiles.tiles_of(self.program, self.ramp) if self.ramp else None

    @cached_property
    def prepared(self) -> tuple[Rule, OutgoingSynapses, Ints, Ints]:
        """For the full rule, which a chip with the short cut seldom needs."""
        program, found = self.program, self.program.settings
        wiring = wiring_of(program, self.signs_apart)
        neurons = (whole(found.thresholds), whole(found.spikes_per_step))
        return rule_of(program), wiring, *neurons

    def run(self, batch: Batch, spikes: Spikes) -> Trains | None:
        loop = None if batch.carry else self.train_loop
        if loop and loop.holds(inputs := batch.input_trains()):
            trains: Trains | None = loop.run(inputs, spikes, batch.steps_spared)
        else:
            untraced = np.zeros(0, np.int64), np.zeros((0, 0), np.int64)
            trains = self._simulate(batch, spikes, *untraced)
        batch.advance(len(batch.inputs))
        return trains if batch.record else None

    def traces(self, batch: Batch, neurons: Ints) -> tuple[Floats, Floats]:
        """The steps, and one sample's potentials there, [step, neuron], in units of threshold."""
        at: Floats = np.arange(self.program.latency, dtype=np.float64)
        traced, trace = neurons - self.program.n_inputs, np.zeros((len(at), len(neurons)), np.int64)
        self._simulate(batch, Spikes.blank(self.program, 1), traced, trace)
        return at, trace / self.program.thresholds[neurons]

    def _short_cut(self, inputs: Floats, plain: ramp.Ramp, spikes: Spikes, tracing: Any) -> None:
        parts = [slice(None)]
        if self.plan:
            level_ramp.run(inputs, plain, self.plan, spikes, tracing)
            parts = [slice(k, k + 1) for k in np.flatnonzero(spikes.overflows < 0)]
        for part in parts:
            if self.tiles:
                ramp_tiles.run(inputs[part], plain, self.tiles, spikes.of_samples(part), tracing)
            else:
                spikes.overflows[part] = -1

    def _simulate(self, batch: Batch, spikes: Spikes, traced: Ints, trace: Ints) -> Trains | None:
        inputs, first, left = batch.inputs, self.program.n_inputs, np.arange(len(batch.inputs))
        events: Any
        if isinstance(inputs, Trains) or batch.record or not batch.single_spikes:
            given = batch.input_trains()
            starts, events = given.starts, (given.neurons, given.steps, given.counts)
        else:
            if self.ramp is not None:
                self._short_cut(inputs, self.ramp, spikes, (traced, trace))
                again = spikes.overflows < 0
                if self.signs_apart:
                    again |= spikes.counts.max(axis=1) > self.safe_repeats
                left = np.flatnonzero(again)
                if not len(left):
                    return None
            starts, sources = np.arange(len(left) + 1) * first, np.tile(np.arange(first), len(left))
            events = (sources, inputs[left].ravel(), 1)
        longest, shape = int(np.diff(starts).max(initial=0)), (len(left), self.program.n_total)
        steps = int(self.program.latency) - batch.steps_spared
        task = ((starts, *events), longest, batch.single_spikes or None, *self.prepared, steps)
        log: Any = np.empty((_FIRST_LOG, 4), np.int32) if batch.record else None
        added = self.listed and np.empty(shape[1], np.int64)
        negative = State(*np.zeros((5, shape[1]), np.int64)) if self.signs_apart else None
        carry = batch.carry or Carry(state=np.zeros(0, np.int64))
        if carry.state is None:
            wiring = self.prepared[1]
            room = 2 * wiring.ring_steps * wiring.width + WIDTH + 6 * shape[1] + 1
            carry.state = np.zeros(room, np.int64)
        while True:
            resumed = carry.step, carry.state.copy()
            found = Spikes.blank(self.program, len(left)).silenced()
            logged = _run(*task, traced, trace, found, log, self.listed, added, negative, resumed)
            if log is None or logged <= len(log):
                break
            log = np.empty((logged, 4), np.int32)
        carry.step, carry.state = carry.step + steps, resumed[1]
        for name, values in found._asdict().items():
            getattr(spikes, name)[left] = values
        return Trains.from_log(shape, log[:logged]) if batch.record else None


def _by_source(program: Program) -> tuple[Ints, Ints, Ints]:
    """The starts, targets and weights of each neuron's synapses."""
    sources, targets, weights, _ = program.synapses()
    order = np.argsort(sources, kind="stable")
    starts = np.searchsorted(sources[order], np.arange(program.n_total + 1))
    return starts, targets[order] - program.n_inputs, whole(weights[order])


@inner
def _reached(rule: Rule, v: Ints, thresholds: Ints) -> int:
    count = 0
    for j in range(len(v)):
        count += reaches(rule, v[j], thresholds[j])
    return count


@inner
def _count_set(values: Ints) -> int:
    count = 0
    for j in range(len(values)):
        count += values[j] != 0
    return count


@inner
def note_trace(v: Ints, traced: Ints, first: int, stop: int, trace: Ints, step: int) -> None:
    for k in range(len(traced)):
        if first <= traced[k] < stop:
            trace[step, k] = v[traced[k]]


@inner
def take_input(early: Ints, late: Ints, arriving: Ints) -> None:
    """Take a step's input out of the two halves of the ring."""
    for j in range(len(arriving)):
        arriving[j], early[j], late[j] = early[j] + late[j], 0, 0


@inner
def _log(log: Ints, logged: int, sample: int, step: int, senders: Ints) -> int:
    """List the senders as events, and go on counting them once the log is full."""
    for k in range(min(len(senders), len(log) - logged)):
        event = log[logged + k]
        event[0], event[1], event[2], event[3] = sample, senders[k, 0], step, senders[k, 1]
    return logged + len(senders)


@inner
def _exchange(
    kept: Ints, ring: Ints, state: State, earlier: Ints, negative: Any, keep: bool
) -> None:
    """The last place of `kept` is left for the number of `earlier` senders."""
    at = exchange(kept, exchange(kept, 0, ring, keep), earlier[:, 0], keep)
    at = exchange(kept, at, earlier[:, 1], keep)
    at = exchange(kept, exchange(kept, at, state.u, keep), state.v, keep)
    at = exchange(kept, at, state.rest, keep)
    if negative is not None:
        exchange(kept, at, negative.u, keep)


@compiled
def _run(
    events: Any,
    longest: int,
    once: bool | None,
    rule: Rule,
    wiring: OutgoingSynapses,
    thresholds: Ints,
    most: Ints,
    steps: int,
    traced: Ints,
    trace: Ints,
    results: SpikeArrays,
    log: Ints | None,
    listed: Any,
    added: Any,
    negative: Any,
    resumed: tuple[int, Ints],
) -> int:
    """`events` are the arrays of `Trains`, at most `longest` per sample. `results` are still
    silent. Returns how many events there were to log."""
    (starts, sources, sent, repeats), logged, (begin, kept) = events, 0, resumed
    samples, first = len(starts) - 1, results.counts.shape[1] - len(thresholds)
    size, depth, groups = len(thresholds), wiring.ring_steps, wiring.groups
    times, counts, overflows, active = results
    # Twice as long as the longest delay, so that no slot wraps; a step's input is in either half.
    ring, arriving = np.empty(2 * depth * wiring.width + WIDTH, np.int64), np.empty(size, np.int64)
    u, v, rest = np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size, np.int64)
    heads, links = np.empty(steps, np.int64), np.empty(longest, np.int64)
    senders = np.empty((max(first, size), 2), np.int64)
    earlier = np.empty((size, 2), np.int64)
    # A group without current, input or leak is idle. `charged` then counts its potentials not at 0.
    awaited, charged = np.empty(len(groups), np.int64), np.empty(len(groups), np.int64)
    can_idle = rule.can_idle and len(groups) > 2
    for sample in range(samples):
        ring[:], u[:], v[:], rest[:], heads[:] = 0, 0, 0, 0, -1
        if negative is not None:
            negative.u[:] = 0
        awaited[:], charged[:] = 0, 0 if can_idle else -1
        fired, base, n_earlier = counts[sample, first:], starts[sample], 0
        state = State(arriving, u, v, rest, fired)
        if begin:
            _exchange(kept, ring, state, earlier, negative, False)
            awaited[:], charged[:], n_earlier = depth, -1, kept[-1]
        # Backwards, so that a neuron's earliest spike is written last.
        for event in range(starts[sample + 1] - 1, base - 1, -1):
            if sent[event] < steps:
                step, source = int(sent[event]), sources[event]
                links[event - base], heads[step] = heads[step], event
                times[sample, source] = step
                counts[sample, source] += entry(repeats, event)
        for step in range(steps):
            now, half = ring[(begin + step) % depth * wiring.width :], depth * wiring.width
            event, count = heads[step], 0
            while event >= 0:
                senders[count, 0], senders[count, 1] = sources[event], entry(repeats, event)
                event, count = links[event - base], count + 1
            send(wiring, senders[:count], now, awaited, step)
            if log is not None:
                logged = _log(log, logged, sample, step, senders[:count])
            if listed is not None:
                for j in range(size):
                    added[j] = u[j]
                add_each(listed, added, senders[:count], rule.current)
                add_each(listed, added, earlier[:n_earlier], rule.current)
            count = 0
            for group in range(len(groups) - 1):
                if step >= awaited[group] and charged[group] >= 0:
                    active[sample] += charged[group]
                    note_trace(v, traced, groups[group], groups[group + 1], trace, step)
                    continue
                a, b = groups[group], groups[group + 1]
                take_input(now[a:b], now[half + a : half + b], arriving[a:b])
                if negative is not None:
                    later = now[wiring.negative :]
                    take_input(later[a:b], later[half + a : half + b], negative.arriving[a:b])
                own = State(arriving[a:b], u[a:b], v[a:b], rest[a:b], fired[a:b])
                lost, updated = integrate(
                    rule, own, thresholds[a:b], a, once, added, negative, None
                )
                overflows[sample] += lost
                active[sample] += updated
                note_trace(v, traced, a, b, trace, step)
                for j in range(a, b if _reached(rule, v[a:b], thresholds[a:b]) else a):
                    if reaches(rule, v[j], thresholds[j]):
                        spikes = fire(rule, state, j, thresholds[j], most[j])
                        if fired[j] == 0:
                            times[sample, first + j] = step
                        fired[j] += spikes
                        senders[count, 0], senders[count, 1] = first + j, spikes
                        count += 1
                charged[group] = -1
                if can_idle and step + 1 >= awaited[group]:
                    moving = _count_set(u[a:b]) or _count_set(rest[a:b])
                    if negative is not None:
                        moving += _count_set(negative.u[a:b])
                    charged[group] = -1 if moving else _count_set(v[a:b])
            send(wiring, senders[:count], now, awaited, step)
            if log is not None:
                logged = _log(log, logged, sample, step, senders[:count])
            if listed is not None:
                for j in range(n_earlier := count):
                    earlier[j, 0], earlier[j, 1] = senders[j, 0], senders[j, 1]
        if len(kept):
            _exchange(kept, ring, state, earlier, negative, True)
            kept[-1] = n_earlier
    return logged
