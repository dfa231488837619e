"""Run the network in Brian2. Usage: python run.py x.npy out.npz [--codegen numpy|cython]

equations.py has the chip's integer rule. Its state is held in doubles, which are exact here.
"""

import sys
from copy import deepcopy
from pathlib import Path
from typing import Any

import brian2 as b2
import numpy as np

sys.path.insert(0, str(Path(__file__).parent))
import equations
from host import N_INPUTS, N_NEURONS, by_turns, first_spikes, in_a_stream, main, p, synapses


def simulate(inputs: Any, codegen: str) -> tuple[Any, Any]:
    """Brian2 acts on a spike in the next step, so the neurons start a step after the inputs."""
    b2.prefs.codegen.target = codegen
    b2.defaultclock.dt = dt = p.step_ms * b2.ms
    if p.period:
        copies, (senders, steps, duration) = 1, in_a_stream(inputs)
        sources = b2.SpikeGeneratorGroup(N_INPUTS, senders, steps * dt)
    else:
        copies, duration = len(inputs), p.duration
        sources = b2.NeuronGroup(inputs.size, **equations.INPUT)
        sources.due = np.where(np.isfinite(inputs), inputs, -1).astype(int).ravel()
    # Brian2 adds to the events that it is given, so each batch needs a copy.
    neurons = b2.NeuronGroup(copies * N_NEURONS, **deepcopy(equations.NEURON))
    neurons.run_regularly(equations.UPDATE, when="groups")
    for name, values in zip(p.setting_names.tolist(), p.settings, strict=True):
        setattr(neurons, name, np.tile(values, copies))
    neurons.opens, neurons.closes = 1, 1 + duration
    network = b2.Network(sources, neurons)
    if p.period:
        network.add(monitor := b2.SpikeMonitor(neurons))
    for group, chosen, model, latency in (
        (sources, p.sources < N_INPUTS, equations.INPUT_SYNAPSE, p.input_latency),
        (neurons, p.sources >= N_INPUTS, equations.SYNAPSE, p.latency - 1),
    ):
        if chosen.any():
            wiring, made = synapses(chosen, copies), b2.Synapses(group, neurons, **model)
            made.connect(i=wiring.pre, j=wiring.post, namespace={})
            made.w = wiring.weights
            for pathway in model["on_pre"]:
                getattr(made, pathway).delay = (wiring.delays + latency) * dt
            network.add(made)
    network.schedule = equations.SCHEDULE
    network.run((1 + duration) * dt, namespace={})
    if p.period:
        return by_turns(monitor.i[:], np.rint(monitor.t[:] / dt).astype(int) - 1, len(inputs))
    fired = np.repeat(np.arange(len(neurons)), neurons.fired[:].astype(int))
    return first_spikes(fired, neurons.first[:][fired], copies)


if __name__ == "__main__":
    main(simulate, copies=2_000_000 // len(p.weights), codegen=["numpy", "cython"])
