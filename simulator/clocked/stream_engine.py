"""The integer engine for samples that follow each other, with nothing cleared between them.

A level's *turn* on sample k is the period that begins k periods after the level's start. All that
it does in that turn counts for that sample.
"""

from typing import Any, NamedTuple

import numpy as np

from simulator.chip import Batch
from simulator.clocked.delivery import OutgoingSynapses, send, wiring_of
from simulator.clocked.fast.ramp import list_firing, ramp_of
from simulator.clocked.integer_engine import note_trace, take_input
from simulator.clocked.integer_rule import Rule, integrate, rule_of
from simulator.program import Program, Spikes
from simulator.vectors import WIDTH
from snn_base.compiled import aligned, compiled, inner
from snn_base.values import Floats, Ints


class _Plan(NamedTuple):
    period: int
    span: int
    levels: Ints  # [level] its first and last neuron + 1, start, and reset offset or −1
    unit: int  # of the thresholds
    thresholds: Any  # in the type of all state


class _State(NamedTuple):
    ring: Any  # as in the integer engine
    neurons: Any  # [5, neuron] input, current, potential, overflows in this turn, and zeros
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
        kind, self.registers = _short_cut(program, self.rule)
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
        self.held = self._silent(0)
        size, kind = len(plan.thresholds), plan.thresholds.dtype
        inputs, words = (self.ahead + 1) * program.n_inputs, np.zeros(size // 8 + 1, np.uint64)
        ring = aligned(2 * wiring.ring_steps * wiring.width + WIDTH, kind)
        ring[:] = 0
        self.state = _State(
            ring,
            np.zeros((5, size), kind),
            words.view(np.uint8),
            words,
            np.empty(plan.period, np.int64),
            np.empty(inputs, np.int64),
            np.ones((max(inputs, size) + 1, 2), np.int64),
            np.empty(len(wiring.groups), np.int64),
        )

    def _silent(self, count: int) -> list[Any]:
        """The arrays of `Spikes`, and the neurons that were not at rest."""
        shape = (count, self.engine.program.n_total)
        return [np.full(shape, np.inf), np.zeros(shape, np.int32), *np.zeros((3, count), np.int64)]

    def send(self, inputs: Floats) -> None:
        """Queue more samples. `inputs` are [sample, input neuron] steps, `inf` for none."""
        more, sent = self._silent(len(inputs)), inputs < self.engine.plan.span
        more[0][:, : inputs.shape[1]] = np.where(sent, inputs, np.inf)
        more[1][:, : inputs.shape[1]] = sent
        self.held = [np.concatenate(pair) for pair in zip(self.held, more, strict=True)]

    def take(self, count: int) -> tuple[Spikes, Ints]:
        """The next samples' spikes, and how many neurons were not at rest as each turn began.

        The `ahead` samples after them must have been sent, unless the stream ends sooner.
        """
        engine, stop = self.engine, self.taken + count + self.ahead
        fixed = (engine.plan, engine.rule, engine.registers, engine.wiring)
        _run(self.periods, stop, self.taken, *fixed, self.state, tuple(self.held), self.tracing)
        *spikes, uncleared = (array[:count] for array in self.held)
        self.held = [array[count:] for array in self.held]
        self.periods, self.taken = stop, self.taken + count
        return Spikes(*spikes), uncleared


def _short_cut(program: Program, rule: Rule) -> tuple[Any, tuple[int, ...] | None]:
    """The state's type. If nothing decays and currents wrap, also what `_ramp` needs."""
    ramp, (largest_sum, sum_wraps, _) = ramp_of(program), rule.input_sum
    if ramp is None or not rule.current[1]:
        return np.int64, None
    unreached = ramp.largest_sum < largest_sum  # then a sum is left as it is
    if not (unreached or sum_wraps):
        return np.int64, None
    sums = (0, -1) if unreached else (largest_sum + 1, 2 * largest_sum + 1)
    potentials = (ramp.least_potential, ramp.largest_potential)
    return ramp.levels.dtype, (*sums, ramp.largest_current, *potentials, rule.margin)


@inner
def _ramp(registers: Any, state: Any, thresholds: Any, fires: Any) -> int:
    """`integrate` and the threshold test in one loop, in as few bits as suffice."""
    arriving, u, v, harms, _ = state
    kind = u.dtype.type
    sum_half, sum_mask, margin = kind(registers[0]), kind(registers[1]), kind(registers[5])
    half, mask = kind(registers[2] + 1), kind(2 * registers[2] + 1)
    bottom, top, active = kind(registers[3]), kind(registers[4]), kind(0)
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
def _update(rule: Rule, registers: Any, state: Any, thresholds: Any, fires: Any) -> int:
    """One step of a level. Returns its active updates."""
    if registers is not None:
        return _ramp(registers, state, thresholds, fires)
    arriving, u, v, harms, zeros = state
    own = (arriving, u, v, zeros, zeros, thresholds)
    active = integrate(rule, own, 0, True, None, None, harms)[1]
    for j in range(len(v)):
        fires[j] = v[j] >= thresholds[j] + rule.margin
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
def _list_inputs(plan: _Plan, state: _State, times: Floats, latest: int, n_inputs: int) -> None:
    """By their step, the input spikes of the period in which row `latest` begins."""
    for step in range(plan.period):
        state.heads[step] = -1
    for age in range(len(state.links) // n_inputs):
        for source in range(n_inputs if 0 <= latest - age < len(times) else 0):
            due, spike = times[latest - age, source] - age * plan.period, age * n_inputs + source
            if 0 <= due < plan.period:
                state.links[spike], state.heads[int(due)] = state.heads[int(due)], spike


@compiled
def _run(
    begin: int,
    end: int,
    taken: int,
    plan: _Plan,
    rule: Rule,
    registers: Any,
    wiring: OutgoingSynapses,
    state: _State,
    held: Any,
    tracing: Any,
) -> None:
    """The periods from `begin` to before `end`. The first row of `held` is sample `taken`."""
    ring, neurons, fires, words, heads, links, senders, awaited = state
    (times, counts, overflows, active, uncleared), (traced, trace) = held, tracing
    period, thresholds, half = plan.period, plan.thresholds, wiring.ring_steps * wiring.width
    arriving, u, v, harms, zeros = neurons[0], neurons[1], neurons[2], neurons[3], neurons[4]
    n_inputs, floor = times.shape[1] - len(thresholds), rule.potential[2]
    for step in range(begin * period, end * period):
        if step % period == 0:
            _list_inputs(plan, state, times, step // period - taken, n_inputs)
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
            own = (arriving[a:b], u[a:b], v[a:b], harms[a:b], zeros[a:b])
            updated = _update(rule, registers, own, thresholds[a:b], fires[a:b])
            if counted:
                active[row] += updated
            if step < len(trace):
                note_trace(v, traced, a, b, trace, step)
            count = list_firing(words, fires, a, b, senders, count)
            for k in range(before, count):
                j, neuron = senders[k, 0], n_inputs + senders[k, 0]
                v[j], senders[k, 0] = 0, neuron
                # Only overflows before a spike count: clearing overflows on purpose.
                if counted and counts[row, neuron] == 0:
                    times[row, neuron] = step - sample * period
                    overflows[row] += harms[j]
                if counted:
                    counts[row, neuron] += 1
        send(wiring, senders[:count], now, awaited, step)
