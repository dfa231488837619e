"""Run the network in Brian2. Usage: python run.py x.npy out.npz [--codegen numpy|cython]

equations.py has the chip's rule, and parameters.npz each neuron's own settings.
"""

import sys
from copy import deepcopy
from pathlib import Path
from typing import Any

import brian2 as b2
import numpy as np

sys.path.insert(0, str(Path(__file__).parent))
import equations
from host import N_INPUTS, N_NEURONS, p, synapses
from trains import main


def simulate(inputs: Any, duration: int, codegen: str) -> tuple[Any, Any]:
    """Brian2 acts on a spike in the next step, so the neurons start a step after the inputs."""
    b2.prefs.codegen.target = codegen
    b2.defaultclock.dt = dt = b2.ms  # only counts steps
    copies = len(inputs)
    # Brian2 adds to the events that it is given, so each batch needs a copy.
    neurons = b2.NeuronGroup(copies * N_NEURONS, **deepcopy(equations.NEURON))
    neurons.run_regularly(equations.UPDATE, when="groups")
    for name, values in zip(p.setting_names.tolist(), p.settings, strict=True):
        setattr(neurons, name, np.tile(values, copies))
    neurons.opens, neurons.closes = 1, 1 + duration
    network = b2.Network(neurons, monitor := b2.SpikeMonitor(neurons, "burst"))
    wired = [(neurons, 1, p.sources >= N_INPUTS, equations.SYNAPSE, p.latency - 1)]
    # A generator sends one spike a step, so there is one for each binary digit of the counts.
    for digit in range(int(inputs.max()).bit_length()):
        copy, step, neuron = np.nonzero((inputs >> digit) & 1)
        if len(step):
            group = b2.SpikeGeneratorGroup(copies * N_INPUTS, copy * N_INPUTS + neuron, step * dt)
            chosen = p.sources < N_INPUTS
            wired.append((group, 2**digit, chosen, equations.INPUT_SYNAPSE, p.input_latency))
            network.add(group)
    for group, spikes, chosen, model, latency in wired:
        if chosen.any():
            wiring, made = synapses(chosen, copies), b2.Synapses(group, neurons, **model)
            made.connect(i=wiring.pre, j=wiring.post, namespace={})
            made.w = wiring.weights * spikes
            for pathway in model["on_pre"]:
                getattr(made, pathway).delay = (np.minimum(wiring.delays, duration) + latency) * dt
            network.add(made)
    network.schedule = equations.SCHEDULE
    network.run((1 + duration) * dt, namespace={})
    fired = np.zeros((copies, 1 + duration, N_NEURONS), np.int32)
    copy, neuron = np.divmod(monitor.i[:], N_NEURONS)
    fired[copy, np.rint(monitor.t[:] / dt).astype(int), neuron] = monitor.burst[:]
    return fired[:, 1:], neurons.overflows[:].reshape(copies, -1).sum(axis=1)


if __name__ == "__main__":
    main(simulate, copies=2_000_000 // max(len(p.weights), 1), codegen=["numpy", "cython"])
