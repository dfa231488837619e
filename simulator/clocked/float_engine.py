"""A clocked chip whose state is in floating point. Each operation is rounded as the chip does it.

Levels take their turns within a step, so a spike without latency reaches a later level in the same
step, and any other level in the next one.
"""

from typing import Any

import numpy as np

from hardware_profiles.accepting import SETTINGS
from simulator.chip import Batch
from simulator.program import Program, SimulationError
from simulator.spikes import Spikes
from simulator.trains import Trains
from snn_base.capacity import check_memory
from snn_base.carry import Carry
from snn_base.compiled import compiled, inner, strict
from snn_base.values import Floats, Ints

_ACCEPTED = (
    f"{SETTINGS} current_gain potential_gain input_bias cycle_bias cycle_bias_from start floor "
    "reset_potential reset_delay second_reset no_reset at_threshold"
)
# `negative` is the current of the negative weights, where the signs are kept apart.
_STATE = np.dtype([(name, float) for name in ("current", "negative", "potential", "owed", "rest")])


class FloatEngine:
    """A program laid out for the loop."""

    threaded = True

    def __init__(self, program: Program) -> None:
        rule = program.profile.stepped
        assert rule is not None
        if others := program.settings_beyond(_ACCEPTED):
            raise SimulationError(f"The float engine cannot run a level that sets {others[0]}.")
        self.program, self.neurons = program, _neurons(program)
        self.rule = (rule.float_bits == 32, rule.fires == ">=", rule.exact, rule.signs_apart)
        self.wiring, self.ring = _wiring(program)

    def run(self, batch: Batch, spikes: Spikes) -> Trains | None:
        trains = self._simulate(batch, spikes, np.zeros(0, np.int64), np.zeros((0, 0)))
        batch.advance(len(batch.inputs))
        return trains if batch.record else None

    def traces(self, batch: Batch, neurons: Ints) -> tuple[Floats, Floats]:
        """The steps, and one sample's potentials there, [step, neuron], in units of threshold."""
        at: Floats = np.arange(self.program.latency, dtype=np.float64)
        traced, trace = neurons - self.program.n_inputs, np.zeros((len(at), len(neurons)))
        self._simulate(batch, Spikes.blank(self.program, 1), traced, trace)
        sizes = np.abs(self.program.thresholds[neurons])
        return at, trace / np.where(sizes, sizes, 1)

    def _simulate(self, batch: Batch, spikes: Spikes, traced: Ints, trace: Floats) -> Trains:
        given, results = batch.input_trains(), spikes.silenced()
        events = (given.starts, given.neurons, given.steps, given.counts)
        carry, steps = batch.carry or Carry(), int(self.program.latency) - batch.steps_spared
        if carry.state is None:
            ring = np.empty(self.ring, self.wiring[2].dtype)
            carry.state = ring, np.empty(len(self.neurons), _STATE)
        layout, carry.step = (*carry.state, carry.step, steps), carry.step + steps
        log = _run(events, layout, self.wiring, self.neurons, self.rule, (traced, trace), results)
        return Trains.from_log(spikes.counts.shape, log.reshape(-1, 4))


def _neurons(program: Program) -> Any:
    """A record of settings for each spiking neuron."""
    found = program.settings._asdict() | program.terms
    held = {
        "current_kept": 1 - found.pop("current_decay"),
        "potential_kept": 1 - found.pop("potential_decay"),
        "threshold": found.pop("thresholds"),
    }
    found |= {name: values.astype(f"float{program.float_bits}") for name, values in held.items()}
    table = np.column_stack(list(found.values())).astype(np.float64)
    return table.view([(name, np.float64) for name in found]).ravel()


def _wiring(program: Program) -> tuple[tuple[Ints, Ints, Any], int]:
    """By source, each synapse's place in a ring of input to come, and the length of that ring.

    Where the signs are kept apart, negative weights are imaginary, so that one sum holds both.
    """
    bounds = np.array([level.stop - program.n_inputs for level in program.level_slices])
    rule, first, size = program.profile.stepped, program.n_inputs, int(bounds[-1])
    assert rule is not None
    check_memory("Running the chip", 100 * int(program.fan_out.sum()))
    sources, targets, weights, delays = program.synapses()
    passed = sources - first >= np.repeat(bounds[:-1], np.diff(bounds))[targets - first]
    latencies = np.maximum(np.where(sources < first, rule.input_latency, rule.latency), passed)
    # Whatever takes longer than the run never arrives.
    steps = np.minimum(delays + latencies, program.latency).astype(np.int64)
    order, places = np.argsort(sources, kind="stable"), steps * size + targets - first
    starts = np.searchsorted(sources[order], np.arange(program.n_total + 1))
    ring = 1 << int(places.max(initial=size)).bit_length()
    check_memory("The chip's delays", 8 * ring * (1 + rule.signs_apart))
    sent = np.where(weights < 0, 1j * weights, weights) if rule.signs_apart else weights
    return (starts, places[order], sent[order]), ring


@strict
def _rounded(x: float, single: bool) -> Any:
    return np.float64(np.float32(x)) if single else x


@strict
def _update(
    own: Any, state: Any, arrived: complex, step: int, rule: Any
) -> tuple[float, float, bool]:
    """One neuron's step: its spikes, its potential before the reset, and whether it overflowed."""
    (single, all_at_threshold, exact, signs_apart), threshold = rule, own.threshold
    at_threshold = all_at_threshold or own.at_threshold != 0
    u, v, owed, rest = state.current, state.potential, state.owed, state.rest
    heard = arrived.real + own.input_bias + (own.cycle_bias if step >= own.cycle_bias_from else 0.0)
    u = _rounded(_rounded(own.current_kept * u, single) + own.current_gain * heard, single)
    net = u
    if signs_apart:
        kept = _rounded(own.current_kept * state.negative, single)
        state.negative = _rounded(kept + arrived.imag, single)
        net = _rounded(u + state.negative, single)
    v = _rounded(_rounded(own.potential_kept * v, single) + own.potential_gain * net, single)
    v = 0.0 if rest else _rounded(v + own.bias, single)
    if owed:
        v = v - owed * threshold if own.subtracts else own.reset_potential
    reached, spikes, overflowed = v, 0.0, False
    if v > threshold or (at_threshold and v == threshold):
        spikes = 1.0
        if own.spikes_per_step > 1:
            whole = np.floor(v / threshold) if at_threshold else np.ceil(v / threshold) - 1
            spikes = min(max(whole, 1.0), own.spikes_per_step)
            overflowed = exact and whole > spikes
    if own.reset_delay:
        owed = spikes
    elif (spikes or owed) and not own.no_reset:
        left = _rounded(v - (spikes - owed) * threshold, single)
        v = left if own.subtracts else own.reset_potential
        owed = own.second_reset if v > threshold else 0.0
    state.current, state.potential, state.owed = u, max(v, own.floor), owed
    state.rest = own.refractory if spikes else max(rest - 1, 0.0)
    return spikes, reached, overflowed


@strict
def _send(wiring: Any, source: int, spikes: int, ring: Floats, now: int) -> None:
    starts, places, weights = wiring
    for k in range(starts[source], starts[source + 1]):
        ring[(now + places[k]) & (len(ring) - 1)] += spikes * weights[k]


@inner
def _log(log: Any, end: int, results: Any, sample: int, neuron: int, step: int, spikes: int) -> int:
    log[end], log[end + 1], log[end + 2], log[end + 3] = sample, neuron, step, spikes
    results.chip_times[sample, neuron] = min(results.chip_times[sample, neuron], step)
    results.counts[sample, neuron] += spikes
    return end + 4


@compiled
def _run(
    events: Any, layout: Any, wiring: Any, neurons: Any, rule: Any, tracing: Any, results: Any
) -> Any:
    """Fills in the arrays of `Spikes`. Returns sample, neuron, step and count of each event."""
    (starts, sources, sent, repeats), (ring, state, begin, steps) = events, layout
    size, (samples, total), (traced, trace) = len(neurons), results[0].shape, tracing
    ring_size, reached = len(ring), np.empty(size)
    log, end = np.empty(0, np.int32), 0
    for sample in range(samples):
        event = starts[sample]
        if begin == 0:
            ring[:] = 0.0
            for j in range(size):
                own = state[j]
                own.current = own.negative = own.owed = own.rest = 0.0
                own.potential = neurons[j].start
        for step in range(steps):
            since = begin + step
            now = since * size
            if end + 4 * total > len(log):
                log = np.concatenate((log, np.empty(end + 4 * total, np.int32)))
            while event < starts[sample + 1] and sent[event] == step:
                end = _log(log, end, results, sample, sources[event], step, repeats[event])
                _send(wiring, sources[event], repeats[event], ring, now)
                event += 1
            for j in range(size):
                place, source = (now + j) & (ring_size - 1), total - size + j
                arrived, ring[place] = ring[place], 0.0
                results[3][sample] += arrived.real != -arrived.imag or state[j].potential != 0
                spikes, reached[j], overflowed = _update(neurons[j], state[j], arrived, since, rule)
                results.overflows[sample] += overflowed
                if spikes:
                    end = _log(log, end, results, sample, source, step, int(spikes))
                    _send(wiring, source, int(spikes), ring, now)
            for k in range(len(traced)):
                trace[step, k] = reached[traced[k]]
    return log[:end]
