"""Run the network in Brian2. Usage: python run.py x.npy out.npz [--codegen numpy|cython]

equations.py has the chip's rule, and parameters.npz each neuron's own settings. An integer rule's
state is held in doubles, which are exact here.
"""

import sys
from copy import deepcopy
from pathlib import Path
from typing import Any

if __name__ == "__main__":  # Brian2 would spend a third of its start on these, and needs neither
    sys.modules.update(pylab=None, pytest=None)  # type: ignore[call-overload]

import brian2 as b2
import numpy as np

sys.path.insert(0, str(Path(__file__).parent))
import equations
from host import N_INPUTS, N_NEURONS, by_turns, first_spikes, in_a_stream, main, p, synapses


def make_neurons(copies: int, duration: int) -> Any:
    """Brian2 acts on a spike in its next tick, so the neurons start a tick after the inputs."""
    # Brian2 adds to the events that it is given, so each batch needs a copy.
    neuron = deepcopy(equations.NEURON)
    # Brian2 takes a type's name only for NumPy code.
    neuron["dtype"] = {name: np.dtype(each).type for name, each in neuron.get("dtype", {}).items()}
    neurons = b2.NeuronGroup(copies * N_NEURONS, **neuron)
    neurons.run_regularly(equations.UPDATE, when="groups")
    for name, values in zip(p.setting_names.tolist(), p.settings, strict=True):
        setattr(neurons, name, np.tile(values, copies))
    neurons.opens, neurons.closes = 1, 1 + duration * p.ticks
    return neurons


def run(host: Any, neurons: Any, duration: int, *monitors: Any) -> None:
    """Connect and run. The `host` may have several neurons for an input, which count 1, 2, 4..."""
    copies, dt = len(neurons) // N_NEURONS, b2.defaultclock.dt
    network = b2.Network(host, neurons, *monitors)
    digits = np.arange(len(host) // copies // N_INPUTS)
    # Where sums saturate, the order matters: the inputs' spikes come first.
    for group, own, chosen, model, latency, order in (
        (host, digits, p.sources < N_INPUTS, equations.INPUT_SYNAPSE, p.input_ticks, -2),
        (neurons, digits[:1], p.sources >= N_INPUTS, equations.SYNAPSE, p.spike_ticks, -1),
    ):
        if chosen.any():
            wiring, made = synapses(chosen, copies), b2.Synapses(group, neurons, **model)
            senders = (wiring.pre[:, None] * len(own) + own).ravel()
            made.connect(i=senders, j=wiring.post.repeat(len(own)), namespace={})
            made.w = np.outer(wiring.weights, 2**own).ravel()
            ticks = np.minimum(wiring.delays, duration) * p.ticks + latency
            for pathway in model["on_pre"]:
                getattr(made, pathway).delay = ticks.repeat(len(own)) * dt
                getattr(made, pathway).order = order
            network.add(made)
    network.schedule = equations.SCHEDULE
    network.run((1 + duration * p.ticks) * dt, namespace={})


def simulate(inputs: Any, codegen: str) -> tuple[Any, Any]:
    """For a network whose neurons fire once."""
    b2.prefs.codegen.target = codegen
    b2.defaultclock.dt = dt = p.step_ms * b2.ms
    if p.period:
        senders, steps, duration = in_a_stream(inputs)
        host = b2.SpikeGeneratorGroup(N_INPUTS, senders, steps * dt)
        neurons = make_neurons(1, duration)
        run(host, neurons, duration, monitor := b2.SpikeMonitor(neurons))
        return by_turns(monitor.i[:], np.rint(monitor.t[:] / dt).astype(int) - 1, len(inputs))
    host = b2.NeuronGroup(inputs.size, **equations.INPUT)
    host.due = np.where(np.isfinite(inputs), inputs, -1).astype(int).ravel()
    run(host, neurons := make_neurons(len(inputs), p.duration), p.duration)
    fired = np.repeat(np.arange(len(neurons)), neurons.fired[:].astype(int))
    return first_spikes(fired, neurons.first[:][fired], len(inputs))


def simulate_trains(inputs: Any, duration: int, codegen: str) -> tuple[Any, Any]:
    b2.prefs.codegen.target = codegen
    b2.defaultclock.dt = dt = b2.ms  # only counts ticks, of which a step may have several
    copies, neurons = len(inputs), make_neurons(len(inputs), duration)
    # A generator's neuron fires once a step, so an input has one for each digit of its counts.
    digits = np.arange(max(int(inputs.max()).bit_length(), 1))
    copy, step, neuron, digit = np.nonzero((inputs[..., None] >> digits) & 1)
    sent = ((copy * N_INPUTS + neuron) * len(digits) + digit, step * p.ticks * dt)
    host = b2.SpikeGeneratorGroup(copies * N_INPUTS * len(digits), *sent)
    run(host, neurons, duration, monitor := b2.SpikeMonitor(neurons, "burst"))
    fired = np.zeros((copies, duration, N_NEURONS), np.int32)
    copy, neuron = np.divmod(monitor.i[:], N_NEURONS)
    step = (np.rint(monitor.t[:] / dt).astype(int) - 1) // p.ticks
    fired[copy, step, neuron] = monitor.burst[:]
    return fired, neurons.overflows[:].reshape(copies, -1).sum(axis=1)


if __name__ == "__main__":
    settings = {"copies": 2_000_000 // max(len(p.weights), 1), "codegen": ["numpy", "cython"]}
    if hasattr(p, "model_ends"):  # a spike-train network
        import trains  # type: ignore[import-not-found]

        b2.prefs.codegen.cpp.extra_compile_args_gcc += equations.COMPILE_ARGS
        trains.main(simulate_trains, **settings)
    else:
        main(simulate, **settings)
