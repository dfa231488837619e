"""One step of a leaky neuron in floats: `integrate`, and then `fire`.

Exports carry a copy of this file, so it imports only NumPy. The model compiles the two functions
and calls them with `j` as one neuron's number. Uncompiled, `j` is a slice and the state holds
arrays, with any leading axes. That is why they branch only on what a whole level shares.
"""

from typing import Any, NamedTuple

import numpy as np

# What a level passes on: its spikes, or its potentials at the step's end or before their reset.
OUTPUTS = ("spikes", "potential", "reached")
SPIKES, POTENTIAL, REACHED = range(3)


class Terms(NamedTuple):
    """Each is an array over neurons. `LeakyLevel` says what they mean."""

    current_decay: Any
    potential_decay: Any
    current_gain: Any
    potential_gain: Any
    input_bias: Any
    cycle_bias: Any
    cycle_bias_from: Any
    bias: Any
    threshold: Any
    reset_potential: Any
    floor: Any
    start: Any


class Firing(NamedTuple):
    """How all neurons of a level fire and reset."""

    never: bool
    at_threshold: bool
    most_spikes: float
    subtracts: bool
    no_reset: bool
    reset_delay: bool
    second_reset: bool
    output: int  # its place in `OUTPUTS`


class State(NamedTuple):
    current: Any
    potential: Any
    owed: Any  # the resets that this step leaves to the next


def integrate(own: Terms, j: Any, state: State, arrived: Any, step: int) -> State:
    """`arrived` is the sum of the weights of the spikes that arrive in this step."""
    heard = arrived + own.input_bias[j] + own.cycle_bias[j] * (step >= own.cycle_bias_from[j])
    current = (1 - own.current_decay[j]) * state.current + own.current_gain[j] * heard
    kept = (1 - own.potential_decay[j]) * state.potential
    return State(current, kept + own.potential_gain[j] * current + own.bias[j], state.owed)


def fire(own: Terms, j: Any, state: State, rule: Firing) -> tuple[Any, Any, State]:
    """What the neuron passes on, the potential that it reached, and its next state."""
    v, owed, threshold = state.potential, state.owed, own.threshold[j]
    if rule.never:
        v = np.maximum(v, own.floor[j])
        return v, v, State(state.current, v, owed)
    if rule.subtracts:
        reached = v - owed * threshold
    else:
        reached = v * (owed == 0) + own.reset_potential[j] * (owed != 0)
    v = reached
    spikes = 1.0 * (v >= threshold if rule.at_threshold else v > threshold)
    if rule.most_spikes > 1:
        held = np.floor(v / threshold) if rule.at_threshold else np.ceil(v / threshold) - 1
        spikes = spikes * np.minimum(np.maximum(held, 1.0), rule.most_spikes)
    if rule.reset_delay:
        owed = spikes
    elif not rule.no_reset:
        due = spikes + owed
        if rule.subtracts:
            v = v - (spikes - owed) * threshold
        else:
            v = v * (due == 0) + own.reset_potential[j] * (due != 0)
        owed = 1.0 * ((due != 0) & (v > threshold) & rule.second_reset)
    v = np.maximum(v, own.floor[j])
    output = spikes if rule.output == SPIKES else v if rule.output == POTENTIAL else reached
    return output, reached, State(state.current, v, owed)
