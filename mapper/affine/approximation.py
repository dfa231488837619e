"""Deployments that act nearly like a given one, for where its own neuron cannot be run."""

from dataclasses import replace

import numpy as np

from hardware_profiles import Profile
from hardware_profiles.neurons.continuous import ideal_profile
from mapper.affine.timing import shared_input_delays
from mapper.deployment.deployment import Deployment
from simulator import Program

# Delays below this share of a window are what rounding leaves of equal ones.
_NO_DELAY = 1e-12


def leak_only(program: Program) -> Profile:
    typical = float(np.median(program.thresholds[program.spiking]))
    return program.neuron.leak_only(typical, program.steps)


def in_continuous_time(deployment: Deployment, step: float = 1.0, **tau_steps: float) -> Deployment:
    """A deployment without the chip's steps: each spike is half a step late, as on average.

    A step becomes `step` long. There is no leak, unless `tau_mem` and `tau_syn` are given.
    """
    program, neuron = deployment.program, deployment.program.neuron
    if not neuron.step:
        return deployment
    is_input = np.arange(program.n_total) < program.n_inputs
    # A ramp starts a step before its arrival, which for an input with no latency would be a
    # negative delay. So all neurons run one step later than on the chip.
    waits = np.where(is_input, neuron.input_transit + 1, neuron.transit + 0.5)
    levels = []
    for level in program.levels:
        delays = (level.all_delays + waits[level.sources]) * step
        levels.append(replace(level, weights=level.weights * neuron.gain / step, delays=delays))
    taus = {name: tau * step for name, tau in tau_steps.items()}
    return deployment.changed(
        profile=ideal_profile(program.steps * step, **taus),
        projections=levels,
        lags=(deployment.coding.lags + np.where(is_input, 0, 0.5)) * step,
        latency=(program.latency + 1) * step,
        inhibition=np.zeros(program.n_total),
        uses_readouts=False,
    )


def with_folded_delays(deployment: Deployment, mean: bool = False) -> Deployment:
    """Each neuron reports early by the delay that its inputs share, and the host allows for it.

    With `mean`, that is their weighted mean delay, and the rest is dropped.
    """
    program = deployment.program
    early, levels = np.zeros(program.n_total), []
    if program.clock.tick is None:  # off a grid, the host can also send each input late
        early[: program.n_inputs] = -shared_input_delays(program.n_inputs, program.levels)
    for level, neurons in program.spiking_levels:
        delays = level.all_delays + early[level.sources]
        early[neurons] = level.per_neuron(np.minimum, delays)
        if mean:
            totals = (level.per_neuron(np.add, v) for v in (level.weights * delays, level.weights))
            early[neurons] = np.divide(*totals)
        left = delays - early[neurons][level.targets]
        dropped = mean or left.max() < _NO_DELAY * program.clock.window
        levels.append(replace(level, delays=None if dropped else left))
    return deployment.changed(projections=levels, lags=deployment.coding.lags - early)
