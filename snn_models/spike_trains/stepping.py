"""Some consecutive levels of a spike-train network, run step by step in double precision."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from snn_base import leaky
from snn_base.capacity import check_memory
from snn_base.carry import Carry, exchange
from snn_base.compiled import compiled, inner
from snn_base.convolution import Convolution, as_kernel
from snn_base.leaky import Firing, State, Terms
from snn_base.sequences import Sequences
from snn_base.values import Floats, Ints, NetworkError
from snn_models.spike_trains.level import LeakyLevel

_integrate, _fire = inner(leaky.integrate), inner(leaky.fire)
FIRING_RECORD = np.dtype(list(Firing.__annotations__.items()), align=True)
_WIDE = 8  # channels of a group, from which a kernel stays shared and its synapses are not listed
_FIRST_ROOM = 1 << 22  # values of activity; pages that stay unused cost nothing


class Stepper:
    """`first` is the network's number of the levels' first neuron.

    A neuron's output is added to a ring of pending input, which has a stretch for each step ahead.
    A max-pool instead looks up what the neurons in its `windows` sent in the same step.
    """

    carries: dict[bool, Carry] | None = None  # to go on with: for the activity, and the potentials

    def __init__(self, nodes: Sequence[LeakyLevel], first: int, n_total: int) -> None:
        self.bounds = np.cumsum([0, *(node.synapses.size for node in nodes)])
        self.first, self.size, self.n_total = first, int(self.bounds[-1]), n_total
        listed, pools, shared = (list[tuple[Any, int]]() for _ in range(3))
        for node, start in zip(nodes, self.bounds, strict=False):
            parts = node.synapses.parts
            for part in (
                parts if node.max_pool or node.synapses.size < _WIDE else map(as_kernel, parts)
            ):
                wide = isinstance(part, Convolution) and part.weights.shape[2] >= _WIDE
                (pools if node.max_pool else shared if wide else listed).append((part, start))
        count = sum(int(level.fan_in.sum()) for level, _ in listed + pools)
        check_memory("Running the model", 60 * (count + sum(one.sources.size for one, _ in shared)))
        sources, places, weights = self._synapses(pools)
        self.windows = _grouped(places, self.size, sources, weights)
        sources, places, weights = self._synapses(listed)
        synapses, kernels = _grouped(sources, n_total, places, weights), self._kernels(shared)
        self.outgoing = (*synapses, *kernels)
        furthest = max(places.max(initial=0), kernels[1][:, 0].max(initial=0))
        self.ring = (int(furthest) // self.size + 1) * self.size
        check_memory("The model's delays", 16 * self.ring)
        self.terms = Terms(*np.hstack([node.terms for node in nodes]))
        self.rules = np.array([node.firing for node in nodes], FIRING_RECORD)

    def _places(self, sources: Ints, targets: Ints, start: int) -> Ints:
        """In the ring, of the level from `start`. Only earlier levels act in the same step."""
        return (sources >= self.first + start) * self.size + (start + targets)

    def _synapses(self, levels: list[Any]) -> tuple[Ints, Ints, Floats]:
        """The source, place and weight of each."""
        found: list[Any] = [(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))]
        for level, start in levels:
            places = self._places((level := level.sparse).sources, level.targets, start)
            if level.delays is not None:
                places += level.delays.astype(np.int64) * self.size
            found.append((level.sources, places, level.weights))
        sources, places, weights = map(np.concatenate, zip(*found, strict=True))
        return sources, places, weights

    def _kernels(self, levels: list[Any]) -> tuple[Ints, Ints, Floats]:
        """A tap reaches a run of channels. By source: its first place, first weight and length."""
        found, weights = [np.zeros((0, 4), np.int64)], np.zeros(0)
        for level, start in levels:
            groups, taps, width = level.weights.shape
            position, group, tap = np.nonzero((level.sources >= 0) & level.weights.any(axis=2))
            sources = level.sources[position, group, tap]
            places = self._places(sources, (position * groups + group) * width, start)
            firsts = len(weights) + (group * taps + tap) * width
            found.append(np.column_stack([sources, places, firsts, np.full_like(tap, width)]))
            weights = np.append(weights, level.weights)
        runs = np.concatenate(found)
        runs = runs[np.argsort(runs[:, 0], kind="stable")]
        starts = np.searchsorted(runs[:, 0], np.arange(self.n_total + 1))
        return starts, np.ascontiguousarray(runs[:, 1:]), weights

    def activity(
        self, known: Sequences, held: Sequences, carry_over: bool, unread: int = 0
    ) -> list[Sequences]:
        """Of each level, of which the first `unread` come back silent.

        `known` is the activity of all neurons before `first`. The one step of `held` adds to it in
        every step, and is weighted only once.
        """
        from scipy.sparse import csr_array

        found, finite = self._run(known, held, carry_over, np.zeros((0, self.size)), unread)
        if not finite:
            raise NetworkError("The network's activity grows without bound. Check its convention.")
        levels = []
        for level, size in enumerate(np.diff(self.bounds).tolist()):
            starts, neurons, values = _of_level(found, level, self.bounds)
            starts = starts.astype(np.int32) if len(values) < 2**31 else starts
            matrix = csr_array((values, neurons, starts), (len(starts) - 1, size))
            levels.append(Sequences(matrix, known.steps))
        return levels

    def potentials(self, known: Sequences, held: Sequences, carry_over: bool) -> Floats:
        """Before each reset. `known` is the activity of all neurons, these levels' too."""
        found = np.zeros((len(known) * known.steps, self.size))
        self._run(known, held, carry_over, found, 0)
        return found.reshape(len(known), known.steps, self.size)

    def _run(
        self, known: Sequences, held: Sequences, carry_over: bool, potentials: Floats, unread: int
    ) -> Any:
        period = max(len(known), 1) * known.steps if carry_over else known.steps
        layout, neurons = (self.bounds, self.first, self.ring, unread), (self.terms, self.rules)
        synapses = (self.outgoing, self.windows)
        given = _parts(known.matrix), _parts(held.matrix), known.steps
        begin, kept = 0, np.zeros(0)
        if self.carries is not None:
            carry = self.carries.setdefault(
                len(potentials) > 0, Carry(0, np.zeros(self.ring + 3 * self.size))
            )
            begin, kept, carry.step = carry.step, carry.state, carry.step + known.steps
        return _steps(given, (period, begin, kept), synapses, layout, neurons, potentials)


def _grouped(rows: Ints, n_rows: int, columns: Ints, values: Floats) -> tuple[Any, Any, Any]:
    from scipy.sparse import coo_array

    return _parts(coo_array((values, (rows, columns)), (n_rows, int(columns.max(initial=0)) + 1)))


def _parts(matrix: Any) -> tuple[Any, Any, Any]:
    """Always of the same types, so that the loop is compiled once."""
    matrix = matrix.tocsr()
    return (
        matrix.indptr.astype(np.int64),
        matrix.indices.astype(np.int64),
        matrix.data.astype(float),
    )


@inner
def _send(outgoing: Any, source: int, value: float, pending: Any, now: int) -> None:
    starts, places, weights, run_starts, runs, kernels = outgoing
    # Unsigned indices spare Numba its test for negative ones.
    for k in range(np.uint64(starts[source]), np.uint64(starts[source + 1])):
        place = now + places[k]
        place -= len(pending) * (place >= len(pending))
        pending[np.uint64(place)] += value * weights[k]
    for k in range(np.uint64(run_starts[source]), np.uint64(run_starts[source + 1])):
        place, first = now + runs[k, 0], runs[k, 1]
        place -= len(pending) * (place >= len(pending))
        for channel in range(runs[k, 2]):
            pending[np.uint64(place + channel)] += value * kernels[np.uint64(first + channel)]


@inner
def _pool(windows: Any, sent: Floats, arrived: Floats, start: int) -> None:
    """The neurons from `start` hear the largest value in their windows."""
    starts, sources, _ = windows
    for j in range(len(arrived)):
        largest = -np.inf
        for k in range(np.uint64(starts[start + j]), np.uint64(starts[start + j + 1])):
            largest = max(largest, sent[np.uint64(sources[k])])
        arrived[j] = largest


@inner
def _hold(
    outgoing: Any, held: Any, sample: int, anew: bool, steady: Floats, pending: Floats, now: int
) -> None:
    """Send a sample's constant input, whose weighted sums stay in `steady`."""
    if anew:
        steady[:] = 0.0
        for k in range(held[0][sample], held[0][sample + 1]):
            _send(outgoing, held[1][k], held[2][k], steady, 0)
    wrapped = len(steady) - now
    for k in range(wrapped):
        pending[np.uint64(now + k)] += steady[np.uint64(k)]
    for k in range(now):
        pending[np.uint64(k)] += steady[np.uint64(wrapped + k)]


@inner
def _state_of(states: State, j: Any) -> State:
    return State(states.current[j], states.potential[j], states.owed[j])


@inner
def _integrate_all(terms: Terms, states: State, arrived: Floats, step: int, start: int) -> None:
    """The neurons from `start`, in a loop that vectorises."""
    for k in range(len(arrived)):
        j = np.uint64(start + k)
        new, arrived[k] = _integrate(terms, j, _state_of(states, j), arrived[k], step), 0.0
        states.current[j], states.potential[j] = new.current, new.potential


@inner
def _eventful(terms: Terms, states: State, start: int, stop: int, every: bool, found: Any) -> int:
    """List the neurons that may be active or be reset, and hold the others above their floor."""
    count = 0
    for j in range(np.uint64(start), np.uint64(stop)):
        v, found[np.uint64(count)] = states.potential[j], j
        quiet = (v < terms.threshold[j]) & (states.owed[j] == 0) & (not every)
        states.potential[j] = max(v, terms.floor[j] if quiet else v)
        count += not quiet
    return count


@inner
def _pass_on(terms: Terms, states: State, start: int, stop: int, neurons: Any, values: Any) -> int:
    """List the potentials of neurons that never fire. Most of a network that pools are such."""
    count = 0
    for j in range(np.uint64(start), np.uint64(stop)):
        states.potential[j] = v = np.maximum(states.potential[j], terms.floor[j])
        neurons[np.uint64(count)], values[np.uint64(count)] = j, v
        count += v != 0
    return count


@inner
def _has_synapses(outgoing: Any, start: int, stop: int) -> bool:
    return outgoing[0][stop] > outgoing[0][start] or outgoing[3][stop] > outgoing[3][start]


@inner
def _exchange(kept: Floats, pending: Floats, states: State, keep: bool) -> None:
    at = exchange(kept, exchange(kept, 0, pending, keep), states.current, keep)
    exchange(kept, exchange(kept, at, states.potential, keep), states.owed, keep)


@compiled
def _steps(
    given: Any, timing: Any, synapses: Any, layout: Any, levels: Any, potentials: Any
) -> Any:
    """The state is cleared every `period` rows. If `potentials` has rows, nothing is sent on.

    A run that does not `begin` with step 0 goes on from the state that was `kept`. It returns a
    start for each row and level, the active neurons, their values, and whether all are finite.
    """
    period, begin, kept = timing
    (known, held, steps), steady = given, np.zeros(layout[2])
    (bounds, first, ring, unread), (terms, rules), rows = layout, levels, len(known[0]) - 1
    size, count, watching, finite = bounds[-1], 0, len(potentials) > 0, True
    pending, states = np.zeros(ring), State(np.zeros(size), np.zeros(size), np.zeros(size))
    starts, room = np.zeros(rows * len(rules) + 1, np.int64), min(rows * size, _FIRST_ROOM)
    neurons, values = np.empty(room, np.int32), np.empty(room)
    listed, (outgoing, windows) = np.empty(size, np.int64), synapses
    pools = len(windows[1]) > 0
    sent = np.zeros((len(outgoing[0]) - 1) * pools)  # by each neuron, in this step
    if begin:
        _exchange(kept, pending, states, False)
    for row in range(rows):
        step = begin + row % period
        if step == 0:
            pending[:], states.current[:], states.owed[:] = 0.0, 0.0, 0.0
            for j in range(size):
                states.potential[j] = terms.start[j]
        if count + size > len(values):
            neurons = np.concatenate((neurons, np.empty(count + size, np.int32)))
            values = np.concatenate((values, np.empty(count + size)))
        now, sample = step * size % ring, row // steps
        if row % steps:
            sent[first : first + size] = 0.0
            for k in range(known[0][row - 1], known[0][row] * pools):
                sent[np.uint64(known[1][k])] = 0.0
        else:
            sent[:] = 0.0
            for k in range(held[0][sample], held[0][sample + 1] * pools):
                sent[held[1][k]] = held[2][k]
        if len(held[1]):
            _hold(outgoing, held, sample, row % steps == 0, steady, pending, now)
        for k in range(known[0][row], known[0][row + 1]):
            _send(outgoing, known[1][k], known[2][k], pending, now)
            if pools:
                sent[known[1][k]] = known[2][k]
        for level in range(len(rules)):
            before, start, stop, rule = count, bounds[level], bounds[level + 1], rules[level]
            arrived = pending[now + start : now + stop]
            if windows[0][stop] > windows[0][start]:
                _pool(windows, sent, arrived, start)
            _integrate_all(terms, states, arrived, step, start)
            for j in range(start, stop if watching else start):
                potentials[row, j] = states.potential[j]
            eventful, every = 0, rule.never or rule.output != leaky.SPIKES
            if rule.never and not watching:
                count += _pass_on(terms, states, start, stop, neurons[count:], values[count:])
            else:
                eventful = _eventful(terms, states, start, stop, every, listed)
            for k in range(eventful):
                at = np.uint64(listed[k])
                value, reached, new = _fire(terms, at, _state_of(states, at), rule)
                states.potential[at], states.owed[at] = new.potential, new.owed
                if watching:
                    potentials[row, at] = reached
                elif value:
                    neurons[count], values[count] = at, value
                    count += 1
            sends = _has_synapses(outgoing, first + start, first + stop)
            for k in range(np.uint64(before), np.uint64(count)):
                finite &= abs(values[k]) < np.inf
                if sends:
                    _send(outgoing, first + neurons[k], values[k], pending, now)
                if pools:
                    sent[np.uint64(first + neurons[k])] = values[k]
            count = before if level < unread else count
            starts[row * len(rules) + level + 1] = count
    if len(kept):
        _exchange(kept, pending, states, True)
    return (starts, neurons, values), finite


@compiled
def _of_level(found: Any, level: int, bounds: Ints) -> Any:
    """One level's part of what `_steps` returns. SciPy would look at every level's entries."""
    starts, neurons, values = found
    firsts, stops = starts[level : -1 : len(bounds) - 1], starts[level + 1 :: len(bounds) - 1]
    own = np.zeros(len(firsts) + 1, np.int64)
    for row in range(len(firsts)):
        own[row + 1] = own[row] + stops[row] - firsts[row]
    own_neurons, own_values, first = np.empty(own[-1], np.int32), np.empty(own[-1]), bounds[level]
    for row in range(len(firsts)):
        here, there = own[row], firsts[row]
        for k in range(stops[row] - there):
            own_neurons[np.uint64(here + k)] = neurons[np.uint64(there + k)] - first
            own_values[np.uint64(here + k)] = values[np.uint64(there + k)]
    return own, own_neurons, own_values
