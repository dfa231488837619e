"""Some consecutive levels of a spike-train network, run step by step in double precision."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from snn_base.capacity import check_memory
from snn_base.compiled import compiled, inner
from snn_base.projections import Projection
from snn_base.sequences import Sequences
from snn_base.values import Floats, NetworkError
from snn_models.spike_trains.convention import Convention
from snn_models.spike_trains.neurons import SteppedLevel

_NUMBERS = (
    *("current_decay", "current_gain", "potential_decay", "potential_gain", "drive"),
    *("bias", "recurrent_bias", "threshold", "reset_potential", "floor", "start", "bias_onset"),
)
_AT_ONCE, _LATE, _NEVER = range(3)  # when a level is reset


class Stepper:
    """`first` is the network's number of the levels' first neuron.

    A neuron's output is added to a ring of pending input, which has a stretch for each step ahead.
    """

    def __init__(
        self,
        levels: Sequence[Projection],
        stepped: Sequence[SteppedLevel],
        rules: Convention,
        first: int,
        n_total: int,
    ) -> None:
        from scipy.sparse import coo_array

        self.bounds = np.cumsum([0, *(level.size for level in levels)])
        self.first, self.size = first, int(self.bounds[-1])
        check_memory("Running the model", 60 * sum(int(level.fan_in.sum()) for level in levels))
        listed = [level.sparse for level in levels]
        places = np.concatenate(
            [
                (level.all_delays.astype(np.int64) + (level.sources >= first + start)) * self.size
                + (start + level.targets)
                for level, start in zip(listed, self.bounds, strict=False)
            ]
        )
        self.ring = (int(places.max(initial=0)) // self.size + 1) * self.size
        check_memory("The model's delays", 16 * self.ring)
        sources = np.concatenate([level.sources for level in listed])
        weights = np.concatenate([level.weights for level in listed])
        self.outgoing = _parts(coo_array((weights, (sources, places)), (n_total, self.ring)))
        self.numbers = np.hstack([[getattr(one, key) for key in _NUMBERS] for one in stepped])
        self.resets = np.array([_reset_time(level) for level in stepped])
        self.rules = (
            rules.reset == "subtract",
            rules.fires == ">=",
            float(rules.spikes_per_step or np.inf),
            bool(rules.second_reset and rules.reset == "subtract"),
        )

    def activity(self, known: Sequences, carry_over: bool) -> Sequences:
        """`known` is the activity of all neurons before `first`."""
        from scipy.sparse import csr_array

        starts, neurons, values = self._run(known, carry_over, np.zeros((0, self.size)))
        if not np.isfinite(values).all():
            raise NetworkError("The network's activity grows without bound. Check its convention.")
        starts = starts.astype(np.int32) if len(values) < 2**31 else starts
        return Sequences(
            csr_array((values, neurons, starts), (len(starts) - 1, self.size)), known.steps
        )

    def potentials(self, known: Sequences, carry_over: bool) -> Floats:
        """Before each reset. `known` is the activity of all neurons, these levels' too."""
        found = np.zeros((len(known) * known.steps, self.size))
        self._run(known, carry_over, found)
        return found.reshape(len(known), known.steps, self.size)

    def _run(self, known: Sequences, carry_over: bool, potentials: Floats) -> Any:
        period = max(len(known), 1) * known.steps if carry_over else known.steps
        layout = (self.bounds, self.resets, self.first, self.ring)
        return _steps(
            _parts(known.matrix),
            period,
            self.outgoing,
            layout,
            self.numbers,
            self.rules,
            potentials,
        )


def _reset_time(level: SteppedLevel) -> int:
    return _LATE if level.reset_delay else _AT_ONCE if level.resets else _NEVER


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
    starts, places, weights = outgoing
    # Unsigned indices spare Numba its test for negative ones.
    for k in range(np.uint64(starts[source]), np.uint64(starts[source + 1])):
        place = now + places[k]
        place -= len(pending) * (place >= len(pending))
        pending[np.uint64(place)] += value * weights[k]


@inner
def _integrate(state: Any, arrived: Floats, numbers: Any, step: int, start: int) -> None:
    """The currents and potentials of the neurons from `start`, in a loop that vectorises."""
    for k in range(len(arrived)):
        j = np.uint64(start + k)
        late_bias = numbers[6, j] * (step >= numbers[11, j])
        heard, arrived[k] = arrived[k] + numbers[5, j] + late_bias, 0.0
        state[0, j] = i = (1 - numbers[0, j]) * state[0, j] + numbers[1, j] * heard
        state[1, j] = (1 - numbers[2, j]) * state[1, j] + numbers[3, j] * i + numbers[4, j]


@inner
def _eventful(state: Any, numbers: Any, start: int, stop: int, found: Any) -> int:
    """List the neurons that may be active or be reset, and hold the others above their floor."""
    count = 0
    for j in range(np.uint64(start), np.uint64(stop)):
        v, threshold, found[np.uint64(count)] = state[1, j], numbers[7, j], j
        quiet = (v < threshold) & (threshold < np.inf) & (state[2, j] == 0)
        state[1, j] = max(v, numbers[9, j] if quiet else v)
        count += not quiet
    return count


@inner
def _fired(v: float, threshold: float, at_threshold: bool, most: float) -> float:
    if v < threshold or (v == threshold and not at_threshold):
        return 0.0
    if most == 1:
        return 1.0
    held = np.floor(v / threshold) if at_threshold else np.ceil(v / threshold) - 1
    return min(max(held, 1.0), most)


@inner
def _fire(state: Any, j: int, numbers: Any, rules: Any, reset: int) -> tuple[float, float]:
    """The rest of one neuron's step. Gives its activity, and its potential before the reset."""
    subtract, at_threshold, most, second_reset = rules
    v, threshold, owed = state[1, j], numbers[7, j], state[2, j]
    if threshold == np.inf:
        return v, v
    if reset == _NEVER:
        return _fired(v, threshold, at_threshold, 1.0), v
    if owed:
        v = v - owed * threshold if subtract else numbers[8, j]
    spikes, before = _fired(v, threshold, at_threshold, most), v
    if reset == _LATE:
        state[2, j] = spikes
    elif spikes or owed:
        v = v - (spikes - owed) * threshold if subtract else numbers[8, j]
        state[2, j] = second_reset and v > threshold
    state[1, j] = max(v, numbers[9, j])
    return spikes, before


@compiled
def _steps(
    known: Any, period: int, outgoing: Any, layout: Any, numbers: Any, rules: Any, potentials: Any
) -> Any:
    """The state is cleared every `period` rows. If `potentials` has rows, nothing is sent on."""
    (bounds, resets, first, ring), rows = layout, len(known[0]) - 1
    size, count, watching = bounds[-1], 0, len(potentials) > 0
    pending, state = np.zeros(ring), np.zeros((3, size))  # current, potential, resets owed
    starts, neurons, values = np.zeros(rows + 1, np.int64), np.zeros(0, np.int32), np.zeros(0)
    listed = np.empty(size, np.int64)
    for row in range(rows):
        step = row % period
        if step == 0:
            pending[:], state[:] = 0.0, 0.0
            for j in range(size):
                state[1, j] = numbers[10, j]
        if count + size > len(values):
            neurons = np.concatenate((neurons, np.empty(count + size, np.int32)))
            values = np.concatenate((values, np.empty(count + size)))
        now = step * size % ring
        for k in range(known[0][row], known[0][row + 1]):
            _send(outgoing, known[1][k], known[2][k], pending, now)
        for level in range(len(resets)):
            before, start, stop = count, bounds[level], bounds[level + 1]
            _integrate(state, pending[now + start : now + stop], numbers, step, start)
            for j in range(start, stop if watching else start):
                potentials[row, j] = state[1, j]
            for k in range(_eventful(state, numbers, start, stop, listed)):
                j = listed[k]
                value, potential = _fire(state, j, numbers, rules, resets[level])
                if watching:
                    potentials[row, j] = potential
                elif value:
                    neurons[count], values[count] = j, value
                    count += 1
            for k in range(before, count):
                _send(outgoing, first + neurons[k], values[k], pending, now)
        starts[row + 1] = count
    return starts, neurons[:count], values[:count]
