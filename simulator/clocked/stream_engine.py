"""The integer engine for samples that follow each other, with nothing cleared between them.

A level's *turn* on sample k is the period that begins k periods after the level's start. All that
it does in that turn counts for that sample.
"""

from typing import Any, NamedTuple

import numpy as np

from simulator.chip import Batch
from simulator.clocked.delivery import OutgoingSynapses, send, wiring_of
from simulator.clocked.fast.ramp import ramp_of
from simulator.clocked.integer_engine import note_trace, take_input
from simulator.clocked.integer_rule import Rule, State, fire, integrate, reaches, rule_of
from simulator.program import Program
from simulator.spikes import SpikeArrays, Spikes
from simulator.vectors import WIDTH
from snn_base.compiled import aligned, compiled, inner
from snn_base.values import Floats, Ints


class _Plan(NamedTuple):
    period: int
    span: int
    levels: Ints  # [level] its first and last neuron + 1, start, and reset offset or −1
    unit: int  # of the thresholds
    thresholds: Any  # in the type of all state


class _Work(NamedTuple):
    ring: Any  # as in the integer engine
    state: State  # no neuron rests, and none counts as having fired
    harms: Any  # [neuron] overflows in this turn
    fires: Any  # a byte per neuron
    words: Any  # the same, eight at a time
    heads: Ints  # [step of a period] an input spike that is due then, and [spike] the next one
    links: Ints
    senders: Ints
    awaited: Ints


class StreamEngine:
    """A streamed program laid out for the loop. Each batch is one stream, which starts at rest."""

    threaded = False

    def __init__(self, program: Program) -> None:
        rule = program.profile.stepped
        assert program.stream_period and rule
        self.program, self.wiring, self.rule = program, wiring_of(program), rule_of(program)
        kind, self.sum_mask = _short_cut(program, self.rule)
        bounds = np.array([level.stop for level in program.level_slices]) - program.n_inputs
        resets = program.reset_offsets or -1
        columns = np.broadcast_arrays(bounds[:-1], bounds[1:], program.stream_starts, resets)
        self.plan = _Plan(
            program.stream_period,
            int(program.span),
            np.column_stack(columns).astype(np.int64),
            int(rule.threshold_unit),
            program.thresholds[program.spiking].astype(kind),
        )

    def run(self, batch: Batch, spikes: Spikes) -> None:
        stream = Stream(self)
        stream.send(batch.first_spike_times())
        spikes.fill(stream.take(len(batch.inputs))[0])
        batch.advance(len(batch.inputs))

    def traces(self, batch: Batch, neurons: Ints) -> tuple[Floats, Floats]:
        """The steps, and one sample's potentials there, [step, neuron], in units of threshold."""
        at: Floats = np.arange(self.program.latency, dtype=np.float64)
        trace = np.zeros((len(at), len(neurons)), np.int64)
        stream = Stream(self, (neurons - self.program.n_inputs, trace))
        stream.send(batch.first_spike_times())
        stream.take(1)
        return at, trace / self.program.thresholds[neurons]


class Stream:
    """A chip that keeps running. It holds only the samples that were sent and not yet taken."""

    def __init__(self, engine: StreamEngine, tracing: tuple[Ints, Ints] | None = None) -> None:
        self.engine, program, plan, wiring = engine, engine.program, engine.plan, engine.wiring
        self.tracing = tracing or (np.zeros(0, np.int64), np.zeros((0, 0), np.int64))
        # So many later samples have begun by the time that a sample's last turn ends.
        self.ahead = (plan.span - 1) // plan.period
        self.taken = self.periods = 0
        self.held, self.uncleared = Spikes.blank(program, 0).silenced(), np.zeros(0, np.int64)
        size, kind = len(plan.thresholds), plan.thresholds.dtype
        inputs, words = (self.ahead + 1) * program.n_inputs, np.zeros(size // 8 + 1, np.uint64)
        ring = aligned(2 * wiring.ring_steps * wiring.width + WIDTH, kind)
        ring[:] = 0
        self.work = _Work(
            ring,
            State(*np.zeros((5, size), kind)),
            np.zeros(size, kind),
            words.view(np.uint8),
            words,
            np.empty(plan.period, np.int64),
            np.empty(inputs, np.int64),
            np.ones((max(inputs, size) + 1, 2), np.int64),
            np.empty(len(wiring.groups), np.int64),
        )

    def send(self, inputs: Floats) -> None:
        """Queue more samples. `inputs` are [sample, input neuron] steps, `inf` for none."""
        more = Spikes.blank(self.engine.program, len(inputs)).silenced()
        more.counts[:, : inputs.shape[1]] = sent = inputs < self.engine.plan.span
        more.chip_times[:, : inputs.shape[1]] = np.where(sent, inputs, np.inf)
        self.held = SpikeArrays(*map(np.concatenate, zip(self.held, more, strict=True)))
        self.uncleared = np.append(self.uncleared, np.zeros(len(inputs), np.int64))

    def take(self, count: int) -> tuple[Spikes, Ints]:
        """The next samples' spikes, and how many neurons were not at rest as each turn began.

        The `ahead` samples after them must have been sent, unless the stream ends sooner.
        """
        engine, stop = self.engine, self.taken + count + self.ahead
        fixed = (engine.plan, engine.rule, engine.sum_mask, engine.wiring, self.work)
        _run(self.periods, stop, self.taken, *fixed, self.held, self.uncleared, self.tracing)
        spikes = Spikes(*(array[:count] for array in self.held))
        self.held = SpikeArrays(*(array[count:] for array in self.held))
        uncleared, self.uncleared = np.split(self.uncleared, [count])
        self.periods, self.taken = stop, self.taken + count
        return spikes, uncleared


def _short_cut(program: Program, rule: Rule) -> tuple[Any, int | None]:
    """The state's type. If `_ramp` accepts the rule, also the mask that wraps a step's input."""
    ramp, sums = ramp_of(program), rule.input_sum
    if ramp and rule.current.wraps and ramp.largest_sum < sums.largest:
        return ramp.levels.dtype, -1  # no sum reaches its limit
    if ramp and rule.current.wraps and sums.wraps:
        return ramp.levels.dtype, 2 * sums.largest + 1
    return np.int64, None


@inner
def _list_firing(words: Any, fires: Any, first: int, stop: int, senders: Ints, count: int) -> int:
    """List the neurons that fire, and clear their flags, which are read eight at a time."""
    for word in range(np.uint64(first // 8), np.uint64((stop + 7) // 8)):
        if words[word]:
            for j in range(np.uint64(8) * word, np.uint64(8) * word + np.uint64(8)):
                senders[np.uint64(count), 0] = j
                count += fires[j]
            words[word] = 0
    return count


@inner
def _ramp(rule: Rule, wrap: int, state: State, thresholds: Any, harms: Any, fires: Any) -> Any:
    """`integrate` and the threshold test in one loop, in as few bits as suffice."""
    arriving, u, v, kind = state.arriving, state.u, state.v, state.u.dtype.type
    sum_half, sum_mask, margin = kind((wrap + 1) >> 1), kind(wrap), kind(rule.margin)
    half, mask = kind(rule.current.largest + 1), kind(2 * rule.current.largest + 1)
    bottom, top, active = kind(rule.potential.least), kind(rule.potential.largest), kind(0)
    for j in range(len(u)):
        arrived, old_v, level = arriving[j], v[j], kind(thresholds[j] + margin)
        summed = kind(kind(kind(arrived + sum_half) & sum_mask) - sum_half)
        raw_u = kind(u[j] + summed)
        new_u = kind(kind(kind(raw_u + half) & mask) - half)
        raw_v = kind(old_v + new_u)
        new_v = min(max(raw_v, bottom), top)
        harmed = (summed != arrived) | (new_u != raw_u) | ((raw_v != new_v) & (new_v < level))
        active = kind(active + (kind(arrived | old_v) != 0))
        u[j], v[j], harms[j], fires[j] = new_u, new_v, kind(harms[j] + harmed), new_v >= level
    return active


@inner
def _update(rule: Rule, wrap: Any, state: State, thresholds: Any, harms: Any, fires: Any) -> Any:
    """One step of a level. Returns its active updates."""
    if wrap is not None:
        return _ramp(rule, wrap, state, thresholds, harms, fires)
    _, active = integrate(rule, state, thresholds, 0, True, None, None, harms)
    for j in range(len(thresholds)):
        fires[j] = reaches(rule, state.v[j], thresholds[j])
    return active


@inner
def _begin_turn(u: Any, v: Any, harms: Any, unit: int, floor: int) -> int:
    """Returns the neurons that are not at rest: without a current, and at 0 or at the floor.

    Less than a `unit` below 0 moves no spike.
    """
    count = 0
    for j in range(len(u)):
        at_rest = (u[j] == 0) & (((v[j] <= 0) & (v[j] > -unit)) | (v[j] == floor))
        count, harms[j] = count + (not at_rest), 0
    return count


@inner
def _list_inputs(plan: _Plan, work: _Work, times: Floats, latest: int, n_inputs: int) -> None:
    """By their step, the input spikes of the period in which row `latest` begins."""
    for step in range(plan.period):
        work.heads[step] = -1
    for age in range(len(work.links) // n_inputs):
        for source in range(n_inputs if 0 <= latest - age < len(times) else 0):
            due, spike = times[latest - age, source] - age * plan.period, age * n_inputs + source
            if 0 <= due < plan.period:
                work.links[spike], work.heads[int(due)] = work.heads[int(due)], spike


@compiled
def _run(
    begin: int,
    end: int,
    taken: int,
    plan: _Plan,
    rule: Rule,
    sum_mask: Any,
    wiring: OutgoingSynapses,
    work: _Work,
    held: SpikeArrays,
    uncleared: Ints,
    tracing: Any,
) -> None:
    """The periods from `begin` to before `end`. The first row of `held` is sample `taken`."""
    ring, state, harms, fires, words, heads, links, senders, awaited = work
    (times, counts, overflows, active), (traced, trace) = held, tracing
    period, thresholds, half = plan.period, plan.thresholds, wiring.ring_steps * wiring.width
    arriving, u, v, rest, fired = state
    n_inputs, floor = times.shape[1] - len(thresholds), rule.potential.least
    for step in range(begin * period, end * period):
        if step % period == 0:
            _list_inputs(plan, work, times, step // period - taken, n_inputs)
        now, spike, count = ring[step % wiring.ring_steps * wiring.width :], heads[step % period], 0
        while spike >= 0:
            senders[count, 0], spike, count = spike % n_inputs, links[spike], count + 1
        send(wiring, senders[:count], now, awaited, step)
        count = 0
        for level in plan.levels:
            a, b, start, reset = level[0], level[1], level[2], level[3]
            sample, before = max(step - start, 0) // period, count
            row, counted = sample - taken, sample - taken < len(times)
            for j in range(a, b if step % period == reset else a):
                u[j] = v[j] = 0
            if sample and (step - start) % period == 0 and counted:
                uncleared[row] += _begin_turn(u[a:b], v[a:b], harms[a:b], plan.unit, floor)
            take_input(now[a:b], now[half + a : half + b], arriving[a:b])
            own = State(arriving[a:b], u[a:b], v[a:b], rest[a:b], fired[a:b])
            updated = _update(rule, sum_mask, own, thresholds[a:b], harms[a:b], fires[a:b])
            if counted:
                active[row] += updated
            if step < len(trace):
                note_trace(v, traced, a, b, trace, step)
            count = _list_firing(words, fires, a, b, senders, count)
            for k in range(before, count):
                j, neuron = senders[k, 0], n_inputs + senders[k, 0]
                senders[k, 0] = neuron
                fire(rule, state, j, thresholds[j], 1)
                # Only overflows before a spike count: clearing overflows on purpose.
                if counted and counts[row, neuron] == 0:
                    times[row, neuron] = step - sample * period
                    overflows[row] += harms[j]
                if counted:
                    counts[row, neuron] += 1
        send(wiring, senders[:count], now, awaited, step)
