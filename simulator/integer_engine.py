"""A clocked chip's integer rule, bit for bit, as its profile states it.

A spike sent in step t through a delay d arrives in step t + latency + d. It raises the current,
and through it the potential, in the step of its arrival.
"""

from typing import Any, NamedTuple

import numpy as np

from hardware_profiles.schema import Decay, Register, Stepped
from simulator import integer_ramp
from simulator.chip import Batch
from simulator.delivery import Wiring, send, wiring_of
from simulator.program import Program, Spikes
from simulator.vectors import WIDTH
from snn_base.compiled import inner, kernel
from snn_base.values import Floats, Ints

_ROUNDINGS = ("away-from-zero", "up", "down-at-least-one")
_AWAY, _UP, _AT_LEAST_ONE = range(3)
_WIDE = Register(bits=48, overflow="saturate")


class _Rule(NamedTuple):
    """`Stepped` as plain integers. A decay is (numerator, bits, rounding), a register (largest,
    wraps)."""

    current_decay: tuple[int, int, int]
    potential_decay: tuple[int, int, int]
    input_loss: tuple[int, int, int]
    current: tuple[int, bool]
    potential: tuple[int, bool]
    input_sum: tuple[int, bool]
    decay_first: bool
    relax: bool
    bias: int
    margin: int  # 1 where the potential must exceed the threshold
    subtract: bool
    refractory: int


class IntegerEngine:
    """A program laid out for the kernel."""

    threaded = True

    def __init__(self, program: Program) -> None:
        stepped = program.profile.stepped
        assert stepped is not None
        self.program = program
        self.thresholds = program.thresholds[program.spiking].astype(np.int64)
        most = np.where(program.readouts[program.spiking], 1, stepped.spikes_per_step)
        rule, wiring = _rule(stepped, int(program.refractory)), wiring_of(program)
        self.prepared = (rule, wiring, self.thresholds, most, int(program.latency))
        self.ramp, self.wiring = integer_ramp.ramp_of(program, wiring.width), wiring

    def run(self, batch: Batch, spikes: Spikes) -> None:
        self._simulate(batch.inputs, spikes, np.zeros(0, np.int64), np.zeros((0, 0), np.int64))
        batch.advance(len(batch.inputs))

    def traces(self, batch: Batch, neurons: Ints) -> tuple[Floats, Floats]:
        """The steps, and one sample's potentials there, [step, neuron], in units of threshold."""
        at: Floats = np.arange(self.program.latency, dtype=np.float64)
        traced, trace = neurons - self.program.n_inputs, np.zeros((len(at), len(neurons)), np.int64)
        self._simulate(batch.inputs, Spikes.blank(self.program, 1), traced, trace)
        return at, trace / self.thresholds[traced]

    def _simulate(self, inputs: Floats, spikes: Spikes, traced: Ints, trace: Ints) -> None:
        results, left = tuple(vars(spikes).values()), np.arange(len(inputs))
        if self.ramp is not None:
            integer_ramp.run(inputs, self.ramp, self.wiring, results, (traced, trace))
            left = np.flatnonzero(spikes.overflows < 0)
        if len(left):
            found = _run(inputs[left], *self.prepared, traced, trace)
            for array, values in zip(results, found, strict=True):
                array[left] = values


def _rule(stepped: Stepped, refractory: int) -> _Rule:
    def decay(loss: Decay) -> tuple[int, int, int]:
        return loss.numerator, loss.bits, _ROUNDINGS.index(loss.rounding)

    def register(width: Register) -> tuple[int, bool]:
        return width.largest, width.overflow == "wrap"

    return _Rule(
        current_decay=decay(stepped.current_decay),
        potential_decay=decay(stepped.potential_decay),
        input_loss=decay(stepped.input_loss),
        current=register(stepped.current),
        potential=register(stepped.potential),
        input_sum=register(stepped.input_sum or _WIDE),
        decay_first=stepped.decay_order == "before-input",
        relax=stepped.membrane == "relax",
        bias=stepped.bias,
        margin=int(stepped.fires == ">"),
        subtract=stepped.reset == "subtract",
        refractory=refractory,
    )


@inner
def _loss(x: int, decay: tuple[int, int, int]) -> int:
    numerator, bits, rounding = decay
    product = x * numerator
    down, up = product >> bits, -(-product >> bits)
    if rounding == _AT_LEAST_ONE:
        return max(down, 1) if product > 0 else down
    return up if rounding == _UP or x > 0 else down


@inner
def _held(x: int, register: tuple[int, bool]) -> int:
    largest, wraps = register
    wrapped = ((x + largest + 1) & (2 * largest + 1)) - largest - 1
    return wrapped if wraps else min(max(x, -largest - 1), largest)


@inner
def _harmed(raw: int, held: int, register: tuple[int, bool], fires: bool) -> bool:
    """Saturating in the step of the spike changes nothing."""
    return (raw != held) & (register[1] | (not fires))


@inner
def _integrate(
    rule: _Rule, arriving: Ints, u: Ints, v: Ints, rest: Ints, fired: Ints, thresholds: Ints
) -> tuple[int, int]:
    """One step of every neuron, up to the threshold test. Returns overflows and active updates."""
    overflows, active = 0, 0
    for j in range(len(u)):
        old_u, old_v, arrived = u[j], v[j], arriving[j]
        summed = _held(arrived, rule.input_sum)
        raw_u = old_u + summed - _loss(summed, rule.input_loss)
        raw_u -= _loss(old_u, rule.current_decay) if rule.decay_first else 0
        held_u = _held(raw_u, rule.current)
        new_u = held_u - (0 if rule.decay_first else _loss(held_u, rule.current_decay))
        if rule.relax:
            raw_v = old_v + _loss(new_u - old_v, rule.potential_decay) + rule.bias
        else:
            raw_v = old_v - _loss(old_v, rule.potential_decay) + new_u + rule.bias
        held_v = _held(raw_v, rule.potential)
        fires = held_v >= thresholds[j] + rule.margin
        harmed = _harmed(arrived, summed, rule.input_sum, fires)
        harmed |= _harmed(raw_u, held_u, rule.current, fires)
        harmed |= _harmed(raw_v, held_v, rule.potential, fires)
        overflows += harmed & (fired[j] == 0)
        active += (arrived != 0) | (old_v != 0)
        resting = rest[j] > 0
        u[j], v[j], rest[j] = new_u, 0 if resting else held_v, rest[j] - resting
    return overflows, active


@inner
def _reached(v: Ints, thresholds: Ints, margin: int) -> int:
    count = 0
    for j in range(len(v)):
        count += v[j] >= thresholds[j] + margin
    return count


@inner
def _count_set(values: Ints) -> int:
    count = 0
    for j in range(len(values)):
        count += values[j] != 0
    return count


@inner
def _trace(v: Ints, traced: Ints, first: int, stop: int, trace: Ints, step: int) -> None:
    for k in range(len(traced)):
        if first <= traced[k] < stop:
            trace[step, k] = v[traced[k]]


@inner
def _collect(early: Ints, late: Ints, arriving: Ints) -> None:
    """Take a step's input out of the two halves of the ring."""
    for j in range(len(arriving)):
        arriving[j], early[j], late[j] = early[j] + late[j], 0, 0


@kernel
def _run(
    inputs: Floats,
    rule: _Rule,
    wiring: Wiring,
    thresholds: Ints,
    most: Ints,
    steps: int,
    traced: Ints,
    trace: Ints,
) -> Any:
    samples, first = inputs.shape
    size, depth, groups = len(thresholds), wiring.ring_steps, wiring.groups
    times = np.full((samples, first + size), np.inf)
    counts = np.zeros((samples, first + size), np.int32)
    overflows, active = np.zeros(samples, np.int64), np.zeros(samples, np.int64)
    # Twice as long as the longest delay, so that no slot wraps; a step's input is in either half.
    ring, arriving = np.empty(2 * depth * wiring.width + WIDTH, np.int64), np.empty(size, np.int64)
    u, v, rest = np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size, np.int64)
    heads, links = np.empty(steps, np.int64), np.empty(first, np.int64)
    senders = np.empty((max(first, size), 2), np.int64)
    # A group without current, input or leak is idle. `charged` then counts its potentials not at 0.
    awaited, charged = np.empty(len(groups), np.int64), np.empty(len(groups), np.int64)
    can_idle = not (rule.bias or rule.potential_decay[0] or rule.subtract) and len(groups) > 2
    for sample in range(samples):
        ring[:], u[:], v[:], rest[:], heads[:] = 0, 0, 0, 0, -1
        awaited[:], charged[:] = 0, 0 if can_idle else -1
        fired = counts[sample, first:]
        for source in range(first):
            if inputs[sample, source] < steps:
                step = int(inputs[sample, source])
                links[source], heads[step] = heads[step], source
                times[sample, source], counts[sample, source] = step, 1
        for step in range(steps):
            now, half = ring[step % depth * wiring.width :], depth * wiring.width
            source, count = heads[step], 0
            while source >= 0:
                senders[count, 0], senders[count, 1] = source, 1
                source, count = links[source], count + 1
            send(wiring, senders[:count], now, awaited, step)
            count = 0
            for group in range(len(groups) - 1):
                if step >= awaited[group] and charged[group] >= 0:
                    active[sample] += charged[group]
                    _trace(v, traced, groups[group], groups[group + 1], trace, step)
                    continue
                a, b = groups[group], groups[group + 1]
                _collect(now[a:b], now[half + a : half + b], arriving[a:b])
                state = (arriving[a:b], u[a:b], v[a:b], rest[a:b], fired[a:b], thresholds[a:b])
                lost, updated = _integrate(rule, *state)
                overflows[sample] += lost
                active[sample] += updated
                _trace(v, traced, a, b, trace, step)
                for j in range(a, b if _reached(v[a:b], thresholds[a:b], rule.margin) else a):
                    if v[j] >= thresholds[j] + rule.margin:
                        spikes = 1
                        if rule.subtract:
                            spikes = min((v[j] - rule.margin) // thresholds[j], most[j])
                        v[j] = v[j] - spikes * thresholds[j] if rule.subtract else 0
                        rest[j] = rule.refractory
                        if fired[j] == 0:
                            times[sample, first + j] = step
                        fired[j] += spikes
                        senders[count, 0], senders[count, 1] = first + j, spikes
                        count += 1
                charged[group] = -1
                if can_idle and step + 1 >= awaited[group]:
                    moving = _count_set(u[a:b]) or _count_set(rest[a:b])
                    charged[group] = -1 if moving else _count_set(v[a:b])
            send(wiring, senders[:count], now, awaited, step)
    return times, counts, overflows, active
