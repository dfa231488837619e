"""Run the network in PyNN. Usage: python run.py x.npy out.npz [--backend nest|brian2]"""

import sys
from functools import lru_cache
from importlib import import_module
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

sys.path.insert(0, str(Path(__file__).parent))
from host import N_INPUTS, N_NEURONS, first_spikes, main, p, synapses

SIGNED = bool((p.weights < 0).any())
# Far beyond 1e5, the Brian2 back end never fires. It runs no signed network.
LONGEST_TAU_WINDOWS = 1e25 if SIGNED else 1e5
START = 2  # steps; NEST sends no earlier spike
RUN_MS = (np.ceil(p.duration) + 2 * p.levels[-1] + START) * p.step_ms
# A delay is at least a step. Brian2 also stamps a spike half a step early, on average, and acts on
# it a step later.
EARLY = {"nest": 0.0, "brian2": 0.5}


@lru_cache(maxsize=1)  # `sim.setup` ends the network before
def build(backend: str, copies: int) -> tuple[Any, Any, Any]:
    sim, h, early = import_module(f"pyNN.{backend}"), p.step_ms, EARLY[backend]
    tau_mem, tau_syn = np.minimum([p.tau_mem, p.tau_syn], LONGEST_TAU_WINDOWS * p.steps) * h
    if backend == "brian2":
        brian2 = import_module("brian2")
        brian2.prefs.codegen.target = "numpy"
        brian2.defaultclock.dt = h * brian2.ms  # or spike sources keep a clock of 0.1 ms
        if abs(tau_mem / tau_syn - 1) < 0.01:  # its solution divides by their difference
            tau_mem, tau_syn = tau_mem / 0.99, tau_syn / 1.01
    sim.setup(timestep=h, min_delay=h, max_delay=(np.ceil(p.delays.max()) + 2 * p.levels[-1]) * h)
    sources = sim.Population(copies * N_INPUTS, sim.SpikeSourceArray())
    taus = {"tau_m": tau_mem, "tau_syn_E": tau_syn, "tau_syn_I": tau_syn, "tau_refrac": RUN_MS}
    neuron = sim.IF_curr_exp(cm=1, v_rest=0, v_reset=0, v_thresh=p.threshold_mv, **taus)
    neurons = sim.Population(copies * N_NEURONS, neuron, initial_values={"v": 0})
    groups = ((sources, p.sources < N_INPUTS), (neurons, p.sources >= N_INPUTS))
    signs = (("excitatory", p.weights >= 0), ("inhibitory", p.weights < 0))
    for (group, from_group), (receptor, of_sign) in product(groups, signs):
        if (chosen := from_group & of_sign).any():
            wiring = synapses(chosen, copies)
            delays_ms = np.rint(wiring.delays + (1 + early) * wiring.levels_crossed - early) * h
            weights_na = p.threshold_mv * wiring.weights / h
            listed = np.column_stack([wiring.pre, wiring.post, weights_na, delays_ms])
            connector = sim.FromListConnector(listed)
            sim.Projection(group, neurons, connector, sim.StaticSynapse(), receptor_type=receptor)
    neurons.record("spikes")
    return sim, sources, neurons


def simulate(inputs: Any, backend: str) -> tuple[Any, Any]:
    if SIGNED and backend != "nest":
        sys.exit(
            "Error: This network's weights have both signs, and the time grid of the Brian2 back "
            "end can move its spikes without limit. Use --backend nest."
        )
    copies, h, early = len(inputs), p.step_ms, EARLY[backend]
    sim, sources, neurons = build(backend, copies)
    sources.set(spike_times=[[(t + START) * h] if t < np.inf else [] for t in inputs.flat])
    sim.run(RUN_MS)
    trains = neurons.get_data(clear=True).segments[-1].spiketrains
    fired = np.array([train.annotations["source_index"] for train in trains for _ in train], int)
    times_ms = np.concatenate([train.magnitude for train in trains])
    # The Brian2 back end connects slowly, so its network is kept. NEST cannot be rewound.
    if backend == "brian2":
        sim.reset()
    else:
        build.cache_clear()
    return first_spikes(fired, times_ms / h - START + early, copies, lag=1 + early)


if __name__ == "__main__":
    main(simulate, copies=30_000 // len(p.weights), backend=["nest", "brian2"])
