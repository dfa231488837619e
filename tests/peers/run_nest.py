"""Usage: python run_nest.py IN.npz OUT.npz. Times are in ms."""

import sys

import nest
import numpy as np

given = dict(np.load(sys.argv[1]))
first, size, step = given["inputs"].shape[1], len(given["thresholds"]), 0.01
levels = given["levels"]
# NEST's delays are at least a step, so level l runs l steps late.
delays = given["delays"] + step * (levels[given["targets"]] - levels[given["sources"]])
times = np.full((len(given["inputs"]), size), np.inf)
for sample, row in enumerate(given["inputs"]):
    nest.ResetKernel()
    nest.verbosity = nest.VerbosityLevel.ERROR
    nest.resolution = step
    sources = nest.Create("spike_generator", first, {"precise_times": True})
    for source, time in zip(sources, row, strict=True):
        source.spike_times = [time + 1] if np.isfinite(time) else []
    settings = {"C_m": 1.0, "E_L": 0.0, "V_m": 0.0, "V_reset": 0.0, "V_th": 1.0, "t_ref": 1000.0}
    settings |= {"tau_m": float(given["tau_mem"]), "tau_syn_ex": float(given["tau_syn"])}
    neurons = nest.Create("iaf_psc_exp_ps", size - first, settings)
    neurons.V_th = given["thresholds"][first:]
    nodes = [*sources, *neurons]
    for i, j, w, d in zip(
        given["sources"], given["targets"], given["weights"], delays, strict=True
    ):
        nest.Connect(
            nodes[i], nodes[j], syn_spec={"synapse_model": "cont_delay_synapse", "weight": w}
        )
        # `Connect` would round the delay to the grid.
        nest.GetConnections(nodes[i], nodes[j]).delay = d
    recorder = nest.Create("spike_recorder")
    nest.Connect(neurons, recorder)
    nest.Simulate(np.ceil(given["duration"]) + 2)
    fired = recorder.events["senders"].astype(int) - 1
    times[sample, fired] = recorder.events["times"] - 1 - step * levels[fired]
np.savez(sys.argv[2], times=times)
