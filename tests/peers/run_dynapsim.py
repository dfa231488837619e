"""Usage: python run_dynapsim.py IN.npz OUT.npz. Writes [run, sample, neuron] first spike times.

A run is one layer of Rockpool's `DynapSim`. IN.npz holds `inputs` [sample, input], `duration` and
`step`, in seconds; `weights` [run, input, neuron] and any of its bias currents [run, neuron], in
amperes; and `spreads` [run], the standard deviation of Rockpool's own mismatch.
"""

import sys

# Rockpool looks for the chip's driver, which a simulation does not need. This hides it.
sys.modules["samna"] = None

import jax  # noqa: E402
import numpy as np  # noqa: E402
from rockpool.devices.dynapse import DynapSim  # noqa: E402

BATCH = 100  # samples whose rasters are held at once

given = dict(np.load(sys.argv[1]))
step, steps = float(given["step"]), round(float(given["duration"] / given["step"]))
biases = [name for name in given if name.startswith("I")]
sent = np.rint(given["inputs"] / step).astype(np.float32)


@jax.disable_jit()  # drawing the mismatch would compile anew for each parameter of each run
def layer(run):
    return DynapSim(
        given["weights"].shape[2],
        dt=step,
        Iscale=1.0,
        percent_mismatch=3 * float(given["spreads"][run]) or None,  # it takes three sigmas
        rng_key=jax.random.PRNGKey(run),
        **{name: given[name][run] for name in biases},
    )


def first_spikes(values, weights, sent):
    neurons = template.set_attributes(values)  # a new module would be compiled anew
    raster = sent[:, None, :] == np.arange(steps)[:, None]
    fired = neurons.evolve(raster @ weights)[0] > 0
    # A crossing lies somewhere in its step, so the middle is the unbiased stamp.
    return jax.numpy.where(fired.any(axis=1), (fired.argmax(axis=1) + 0.5) * step, np.inf)


template, compiled, times = layer(0), jax.jit(first_spikes), []
for run, weights in enumerate(given["weights"]):
    neurons, starts = layer(run), range(0, len(sent), BATCH)
    values = neurons.simulation_parameters() | neurons.state()
    times.append(np.concatenate([compiled(values, weights, sent[s : s + BATCH]) for s in starts]))
np.savez(sys.argv[2], times=np.array(times, float))
