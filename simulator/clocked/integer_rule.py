"""One step of a clocked chip's integer neuron, bit for bit, as its profile states it."""

from typing import Any, NamedTuple

import numpy as np

from hardware_profiles.schema import Decay, Register
from simulator.program import Program
from simulator.vectors import entry
from snn_base.compiled import inner
from snn_base.values import Ints

_ROUNDINGS = ("away-from-zero", "up", "down-at-least-one")
_AWAY, _UP, _AT_LEAST_ONE = range(3)


class _Register(NamedTuple):
    largest: int
    wraps: bool
    least: int


class State(NamedTuple):
    """Of some neurons."""

    arriving: Ints  # this step's input
    u: Ints
    v: Ints
    rest: Ints  # the refractory steps that are left
    fired: Ints  # spikes so far


class Rule(NamedTuple):
    """`Stepped` as plain integers. A decay is (numerator, bits, rounding). What populations set is
    an array if there are any, for which the loop is compiled apart."""

    current_decay: tuple[Any, Any, int]
    potential_decay: tuple[Any, Any, int]
    input_loss: tuple[Any, Any, int]
    current: _Register
    potential: _Register
    input_sum: _Register
    widest: _Register
    decay_first: bool
    relax: bool
    bias: Any
    bias_current: Any
    margin: int  # 1 where the potential must exceed the threshold
    subtract: Any
    refractory: Any
    can_idle: bool  # whether a neuron without current or input stays as it is


def whole(values: Any) -> Any:
    return values.astype(np.int64) if np.ndim(values) else int(values)


def rule_of(program: Program) -> Rule:
    stepped, found = program.profile.stepped, program.settings
    assert stepped is not None

    def decay(shares: Any, usual: Decay) -> tuple[Any, Any, int]:
        rounding = _ROUNDINGS.index(usual.rounding)
        if not np.ndim(shares):
            return usual.numerator, usual.bits, rounding
        # In lowest terms, so that the products stay small.
        common = np.gcd(numerators := whole(shares * 2**32), 2**32)
        return numerators // common, 32 - whole(np.log2(common)), rounding

    def register(width: Register) -> _Register:
        return _Register(width.largest, width.overflow == "wrap", width.least)

    sums = register(stepped.input_sum or Register(bits=48, overflow="saturate"))
    as_current = program.neuron.bias_relaxes
    return Rule(
        current_decay=decay(found.current_decay, stepped.current_decay),
        potential_decay=decay(found.potential_decay, stepped.potential_decay),
        input_loss=decay(found.input_loss, stepped.input_loss),
        current=register(stepped.current),
        potential=register(stepped.potential),
        input_sum=sums._replace(largest=stepped.largest_sum),
        widest=register(stepped.widest),
        decay_first=stepped.decay_order == "before-input",
        relax=stepped.membrane == "relax",
        bias=whole(found.bias * (not as_current)),
        bias_current=whole(found.bias * as_current),
        margin=int(stepped.fires == ">"),
        subtract=whole(found.subtracts),
        refractory=whole(found.refractory),
        can_idle=not np.any([found.bias, found.potential_decay, found.subtracts]),
    )


@inner
def _loss(x: int, decay: tuple[Any, Any, int], neuron: int) -> int:
    numerators, all_bits, rounding = decay
    product, bits = x * entry(numerators, neuron), entry(all_bits, neuron)
    down, up = product >> bits, -(-product >> bits)
    if rounding == _AT_LEAST_ONE:
        return max(down, 1) if product > 0 else down
    return up if rounding == _UP or x > 0 else down


@inner
def _held(x: int, register: _Register) -> int:
    largest, wraps, least = register
    wrapped = ((x + largest + 1) & (2 * largest + 1)) - largest - 1
    return wrapped if wraps else min(max(x, least), largest)


@inner
def _harmed(raw: int, held: int, register: _Register, spent: bool) -> bool:
    """Saturating changes nothing if the value is `spent` on a spike in this step."""
    return (raw != held) & (register.wraps | (not spent))


@inner
def add_each(listed: Any, currents: Ints, senders: Ints, register: _Register) -> None:
    starts, targets, weights = listed
    for sender in range(len(senders)):
        source, spikes = senders[sender, 0], senders[sender, 1]
        for k in range(starts[source], starts[source + 1]):
            currents[targets[k]] = _held(currents[targets[k]] + spikes * weights[k], register)


@inner
def _current(rule: Rule, old: int, summed: int, neuron: int) -> tuple[int, int, int]:
    """With its input; within its register; and as the potential gets it."""
    raw = old + summed - _loss(summed, rule.input_loss, neuron)
    raw -= _loss(old, rule.current_decay, neuron) if rule.decay_first else 0
    held = _held(raw, rule.current)
    return raw, held, held - (0 if rule.decay_first else _loss(held, rule.current_decay, neuron))


@inner
def integrate(
    rule: Rule,
    state: State,
    thresholds: Ints,
    start: int,
    once: Any,
    added: Any,
    negative: Any,
    harms: Any,
) -> tuple[int, int]:
    """One step of the neurons from `start`, up to the threshold test.

    Returns overflows and active updates. With `once`, only first spikes matter. Where each sum
    saturates, `added` has the currents with their input. `negative` is the `State` of the negative
    weights' current, where that is kept apart. `harms` counts each neuron's overflows.
    """
    arriving, u, v, rest, fired = state
    overflows, active, single = 0, 0, once is not None
    for j in range(len(u)):
        old_u, old_v, arrived, k = u[j], v[j], arriving[j], start + j
        summed = _held(arrived, rule.input_sum)
        if added is not None:
            summed = added[k] - old_u
        raw_u, held_u, new_u = _current(rule, old_u, summed, k)
        u[j], taken, taken_sum, raw_i, held_i = new_u, 0, 0, 0, 0
        if negative is not None:
            taken = -negative.arriving[k]
            taken_sum = _held(taken, rule.input_sum)
            raw_i, held_i, new_i = _current(rule, negative.u[k], taken_sum, k)
            negative.u[k], new_u = new_i, new_u - new_i
        distance = held_distance = new_u + entry(rule.bias_current, k) - old_v
        if negative is not None:
            held_distance = _held(distance, rule.widest) if rule.relax else distance
        raw_v = old_v + entry(rule.bias, k)
        if rule.relax:
            raw_v += _loss(held_distance, rule.potential_decay, k)
        else:
            raw_v += new_u - _loss(old_v, rule.potential_decay, k)
        held_v = _held(raw_v, rule.potential)
        if added is not None:
            change = _held(new_u - _loss(old_v, rule.potential_decay, k), rule.potential)
            change = _held(change + entry(rule.bias, k), rule.potential)
            held_v = _held(old_v + change, rule.potential)
        fires = reaches(rule, held_v, thresholds[j])
        spent = fires & (single | (entry(rule.subtract, k) == 0))
        harmed = _harmed(arrived, summed, rule.input_sum, fires & single)
        harmed |= _harmed(raw_u, held_u, rule.current, fires & single)
        harmed |= _harmed(raw_v, held_v, rule.potential, spent)
        if negative is not None:
            # Inhibition that is lost can cause a spike, so a spike does not excuse it.
            harmed |= (taken != taken_sum) | (raw_i != held_i) | (distance != held_distance)
        if harms is not None:
            harms[j] += harmed
        overflows += harmed & ((fired[j] == 0) | (not single))
        active += (arrived != taken) | (old_v != 0)
        resting = rest[j] > 0
        v[j], rest[j] = 0 if resting else held_v, rest[j] - resting
    return overflows, active


@inner
def reaches(rule: Rule, v: int, threshold: int) -> bool:
    return v >= threshold + rule.margin


@inner
def fire(rule: Rule, state: State, j: int, threshold: int, most: int) -> int:
    """Reset a neuron that `reaches` its threshold. Returns its spikes."""
    v, subtract = state.v, entry(rule.subtract, j)
    spikes = min((v[j] - rule.margin) // threshold, most) if subtract else 1
    v[j], state.rest[j] = v[j] - spikes * threshold if subtract else 0, entry(rule.refractory, j)
    return spikes
