"""Usage: python run_spynnaker.py IN.npz OUT.npz. Writes a [sample, step, neuron] raster.

Runs sPyNNaker's compiled `IF_curr_exp` in the export's emulator, with `tau` for all time constants
and a membrane resistance of 1. Also writes the potentials after each step, and the constants.
"""

import sys
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[2] / "spikeport/exporters/scripts"))
from spinnaker_core import Encoded, Machine

ONE = 2**15  # in fixed point; a step is one millisecond
WEIGHT_SHIFT = 15


def encoded(thresholds, tau, refractory):
    size, updates_per_step = len(thresholds), [1]
    # v, v_rest, cm, tau_m, i_offset, v_reset, tau_refrac, the refractory counter, the step
    neuron = np.tile([0, 0, tau, tau, 0, 0, refractory, 0, 1], size) * ONE
    # tau_syn_E and its current, tau_syn_I and its current, the step
    synapse = np.tile([tau, 0, tau, 0, 1], size) * ONE
    structs = (updates_per_step, neuron, thresholds, synapse)
    return Encoded(np.arange(size), structs, [WEIGHT_SHIFT] * 2)


def simulate(given, inputs):
    (samples, first), steps, weights = inputs.shape, int(given["duration"]), given["weights"]
    cells = encoded(given["thresholds"][first:], given["tau"], given["refractory"])
    ends = (given["sources"], given["targets"] - first)
    rows = np.column_stack([*ends, weights < 0, abs(weights) >> WEIGHT_SHIFT, given["delays"] + 1])
    raster, potentials = np.zeros((2, samples, steps, len(given["thresholds"])), np.int32)
    raster[:, :, :first] = np.arange(steps)[:, None] == inputs[:, None]
    machine = Machine([cells], rows, raster[:, :, :first])
    (population,) = machine.populations
    for step, (spikes, _) in enumerate(machine.steps(steps)):
        raster[:, step, first:] = spikes
        potentials[:, step, first:] = population.potentials().reshape(samples, -1)
    return {"raster": raster, "potentials": potentials, "constants": population.constants()[:, 0]}


def main():
    given = dict(np.load(sys.argv[1]))
    inputs = given.pop("inputs")
    assert not (given["weights"] % 2**WEIGHT_SHIFT).any(), "the weights do not fit the shift"
    whole = {key: values.astype(np.int64) for key, values in given.items()}
    np.savez(sys.argv[2], **simulate(whole, inputs))


main()
