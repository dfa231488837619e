"""Run the network in Brian2. Usage: python run.py x.npy out.npz [--codegen numpy|cython]

Each spike carries the phase of the step at which it happened; equations.py has the model.
"""

import sys
from pathlib import Path
from typing import Any

if __name__ == "__main__":  # Brian2 would spend a third of its start on these, and needs neither
    sys.modules.update(pylab=None, pytest=None)  # type: ignore[call-overload]

import brian2 as b2
import numpy as np

sys.path.insert(0, str(Path(__file__).parent))
import equations
from host import N_INPUTS, N_NEURONS, first_spikes, main, p, synapses


def simulate(inputs: Any, codegen: str) -> tuple[Any, Any]:
    """Level l runs l + 1 steps late, so that each input is applied in the step of its arrival."""
    b2.prefs.codegen.target = codegen
    b2.defaultclock.dt = dt = p.step_ms * b2.ms
    copies, steps = len(inputs), np.ceil(p.duration) + p.levels[-1] + 2
    sources = b2.NeuronGroup(inputs.size, **equations.INPUT)
    sent = np.where(np.isfinite(inputs), inputs + 1, -1).ravel()
    sources.due, sources.phase = np.floor(sent).astype(int), sent % 1
    neurons = b2.NeuronGroup(copies * N_NEURONS, **equations.NEURON)
    neurons.run_regularly(equations.BEFORE_STEP, when="before_groups")
    neurons.rate_mem, neurons.rate_syn = 1 / p.tau_mem / dt, 1 / p.tau_syn / dt
    neurons.theta, neurons.rest, neurons.closes = 1 * b2.volt, steps * dt, int(steps)
    network = b2.Network(sources, neurons)
    for group, chosen in ((sources, p.sources < N_INPUTS), (neurons, p.sources >= N_INPUTS)):
        if chosen.any():
            wiring, made = (
                synapses(chosen, copies),
                b2.Synapses(group, neurons, **equations.SYNAPSE),
            )
            made.connect(i=wiring.pre, j=wiring.post, namespace={})
            made.w, made.fraction = wiring.weights * b2.volt / dt, wiring.delays % 1
            whole = np.floor(wiring.delays) + wiring.levels_crossed
            made.pre.delay, made.late.delay = (whole - 1) * dt, whole * dt
            network.add(made)
    network.schedule = equations.SCHEDULE
    network.run(steps * dt, namespace={})
    fired = np.repeat(np.arange(len(neurons)), neurons.fired[:])
    return first_spikes(fired, neurons.stamp[:][fired] - 1, copies, lag=1)


if __name__ == "__main__":
    main(simulate, copies=2_000_000 // len(p.weights), codegen=["numpy", "cython"])
