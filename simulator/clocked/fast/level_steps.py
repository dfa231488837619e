"""The steps of one tile of `level_ramp`, whose input is known for the whole run.

Between two steps with input, each potential is a straight line, so one division finds its spike.
"""

from typing import Any, NamedTuple

import numpy as np

from simulator.clocked.fast.lanes import (
    at_least,
    at_most,
    bits_of,
    equal,
    load,
    quotient,
    store,
    total,
)
from simulator.vectors import WIDTH, entry
from snn_base.compiled import inner
from snn_base.values import Ints

TILE = 256
ROW = TILE + WIDTH  # rows that are a power of 2 apart would crowd each other out of the cache
# Where the parts of a tile's state begin. `AFTER` is the step after a neuron's spike, or 0.
_U, _V, AFTER, LEVELS, INHIBITION, STATE = range(0, 6 * TILE, TILE)
_SHORTEST_LEAP = 5  # steps; fewer are faster one by one


class Rule(NamedTuple):
    largest_sum: int  # one less than a power of 2, since the loop tests a sum's high bits
    largest_current: int
    least_potential: int
    refractory: int
    latency: int
    steps: int


@inner
def run_tile(
    rule: Rule, table: Ints, state: Ints, size: int, next_fed: Ints, first: int, tracing: Any
) -> tuple[int, int]:
    """Returns its overflows, or −1 if it must be run again, and its active updates.

    `next_fed` gives for each step the first with input from there on. It leaves the table empty.
    Traced potentials are not yet held within their register.
    """
    (traced, trace), watched = tracing, False
    overflows = active = sums = currents = repeats = load(state, 0) & 0
    for at in range(0, size, WIDTH):
        store(state, _U + at, 0)
        store(state, _V + at, 0)
        store(state, AFTER + at, 0)
        sums = sums | _size(load(state, INHIBITION + at))
    for k in range(len(traced)):
        watched |= first <= entry(traced, k) < first + size
    step, inhibited = entry(next_fed, 0), bits_of(sums) != 0
    while step < rule.steps:
        stop = step if watched else entry(next_fed, step)
        if stop == rule.steps and not _moving(rule, state, size, step):
            break
        if inhibited:  # within a leap, no neuron may then wake whose inhibition arrives in it
            stop = min(stop, step + rule.refractory + 1 - rule.latency)
        if stop - step >= _SHORTEST_LEAP:
            for at in range(0, size, WIDTH):
                lost, updated, again, u = _leap(rule, state, at, step, stop)
                overflows, active, repeats = overflows + lost, active + updated, repeats | again
                currents = currents | _size(u)
            step = stop
            continue
        room, due = sums & 0, step + 1 - rule.latency  # negative where one fires or sinks
        for at in range(0, size, WIDTH):
            arrived, after = load(table, step * ROW + at), load(state, AFTER + at)
            store(table, step * ROW + at, 0)
            if inhibited and due > 0:
                arrived = arrived - (load(state, INHIBITION + at) & equal(after, due))
            u, v = load(state, _U + at) + arrived, load(state, _V + at)
            active = active + at_most(_size(v | arrived), 1)
            sums, currents = sums | _size(arrived), currents | _size(u)
            v = (v + u) & (after <= max(step - rule.refractory, 0))
            store(state, _U + at, u)
            store(state, _V + at, v)
            room = room | (load(state, LEVELS + at) - 1 - v) | (v - rule.least_potential)
        for k in range(len(traced) * watched):
            j = entry(traced, k) - first
            if 0 <= j < size:
                trace[np.uint64(step), np.uint64(k)] = entry(state, _V + j)
        for at in range(0, size if bits_of(room <= -1) else 0, WIDTH):
            lost, again = _fire(rule, state, at, step)
            overflows, repeats = overflows + lost, repeats | again
        step += 1
    for at in range(0, size, WIDTH):
        active = active + (_differs(load(state, _V + at), 0) & rule.steps - step)
    failed = bits_of(repeats | (sums > rule.largest_sum) | (currents > rule.largest_current))
    return -1 if failed else total(overflows), total(active)


@inner
def _size(values: Any) -> Any:
    return at_least(values, (values & 0) - values)


@inner
def _differs(values: Any, number: int) -> Any:
    return equal(values, number) ^ -1


@inner
def _where(holds: Any, values: Any, others: Any) -> Any:
    return (holds & values) | ((holds ^ -1) & others)


@inner
def _fire(rule: Rule, state: Ints, at: int, step: int) -> tuple[Any, Any]:
    """Returns the overflows, and where a spike is not the first.

    A potential above its register fires, which makes up for that.
    """
    v, after = load(state, _V + at), load(state, AFTER + at)
    fires = load(state, LEVELS + at) <= v
    store(state, _V + at, at_least(v, rule.least_potential) & (fires ^ -1))
    store(state, AFTER + at, after | (fires & step + 1))
    return (v <= rule.least_potential - 1) & (after <= 0) & 1, fires & after


@inner
def _leap(rule: Rule, state: Ints, at: int, step: int, stop: int) -> tuple[Any, Any, Any, Any]:
    """The steps before `stop`, which have no input.

    Returns the overflows, the active updates, where a spike is not the first, and the currents.
    """
    u, v, after = load(state, _U + at), load(state, _V + at), load(state, AFTER + at)
    wakes = at_most(at_least((after + rule.refractory) & (after > 0), step), stop)
    awake, rises, slope = (wakes & 0) + stop - wakes, u > 0, at_least(_size(u), 1)
    below = load(state, LEVELS + at) - 1
    room = _where(rises, below - v, v - rule.least_potential)
    free = at_most(quotient(room, slope), awake)  # the steps before it fires or saturates
    fires, sinks = (awake > free) & rises, (awake > free) & (u <= -1)
    # It is active until it fires, but for a step that it begins at exactly 0.
    active, zero = _where(fires, free + 1, awake), quotient(_size(v), slope)
    active = (active + (equal(v + zero * u, 0) & (active > zero))) & _differs(u | v, 0)
    v = _where(fires | sinks, sinks & rule.least_potential, v + free * u)
    lost, again = (awake - free) & sinks & (after <= 0), fires & after
    after = after | (fires & wakes + free + 1)
    if stop - step > rule.refractory + 1:  # those that fired wake, and rise again from 0
        left = at_least(awake - free - 1 - rule.refractory, 0) & fires
        v, active = v + left * u, active + at_least(left - 1, 0)
        again = again | (left > quotient(below, slope))
    store(state, _V + at, v)
    due = (after > max(step - rule.latency, 0)) & (after <= stop - rule.latency)
    inhibition = load(state, INHIBITION + at) & due
    store(state, AFTER + at, after)
    store(state, _U + at, u - inhibition)
    return lost, active - _differs(inhibition, 0), again, u - inhibition


@inner
def _moving(rule: Rule, state: Ints, size: int, step: int) -> bool:
    """Whether a potential can still change without input."""
    moving = 0
    for at in range(0, size, WIDTH):
        u, after = load(state, _U + at), load(state, AFTER + at)
        wakes = after <= max(rule.steps - rule.refractory - 1, 0)
        due = after > max(step - rule.latency, 0)
        moving |= bits_of((u & wakes) | (load(state, INHIBITION + at) & due))
    return moving != 0
