"""Run the network on NEST's precise neuron. Usage: python run.py x.npy out.npz"""

import sys
from pathlib import Path
from typing import Any

import nest
import numpy as np

sys.path.insert(0, str(Path(__file__).parent))
from host import N_INPUTS, N_NEURONS, first_spikes, main, p, synapses

NO_LEAK_MS = 1e30  # NEST accepts an infinite time constant, and then never fires


def simulate(inputs: Any) -> tuple[Any, Any]:
    """NEST needs times and delays of at least a step, so level l runs l + 1 steps late."""
    copies, h = len(inputs), p.step_ms
    nest.ResetKernel()
    nest.verbosity = nest.VerbosityLevel.ERROR
    nest.resolution = h
    run_ms = (np.ceil(p.duration) + p.levels[-1] + 2) * h
    sources = nest.Create("spike_generator", inputs.size, {"precise_times": True})
    sources.set([{"spike_times": [(t + 1) * h] if t < np.inf else []} for t in inputs.flat])
    neuron = {"C_m": 1.0, "E_L": 0.0, "V_m": 0.0, "V_reset": 0.0, "t_ref": run_ms}
    neuron["V_th"] = p.threshold_mv
    taus = {"tau_m": min(p.tau_mem * h, NO_LEAK_MS), "tau_syn_ex": min(p.tau_syn * h, NO_LEAK_MS)}
    taus["tau_syn_in"] = taus["tau_syn_ex"]
    neurons = nest.Create("iaf_psc_exp_ps", copies * N_NEURONS, neuron | taus)
    connect(sources, neurons, copies)
    recorder = nest.Create("spike_recorder")
    nest.Connect(neurons, recorder)
    nest.Simulate(run_ms)
    senders = np.asarray(recorder.events["senders"], int) - neurons[0].global_id
    return first_spikes(senders, np.asarray(recorder.events["times"]) / h - 1, copies, lag=1)


def connect(sources: Any, neurons: Any, copies: int) -> None:
    wiring = synapses(slice(None), copies)
    first = np.where(p.sources < N_INPUTS, sources[0].global_id, neurons[0].global_id)
    pre, post = wiring.pre + np.tile(first, copies), wiring.post + neurons[0].global_id
    delays_ms = (wiring.delays + wiring.levels_crossed) * p.step_ms
    weights_pa = p.threshold_mv * wiring.weights / p.step_ms
    synapse = {"synapse_model": "cont_delay_synapse", "weight": weights_pa}
    nest.Connect(pre, post, "one_to_one", synapse | {"delay": delays_ms})
    if (wiring.delays % 1).any():  # Connect rounds delays to the grid; setting them again does not
        made = nest.GetConnections()  # with a filter, this takes minutes
        places = np.lexsort((np.atleast_1d(made.target), np.atleast_1d(made.source))).argsort()
        made.set(
            [{"delay": delay} for delay in delays_ms[np.lexsort((post, pre))][places].tolist()]
        )


if __name__ == "__main__":
    main(simulate, copies=200_000 // len(p.weights))
