"""Usage: python run_xylosim.py IN.npz OUT.npz. Writes a [sample, step, neuron] raster.

It also writes the seconds that the simulator itself took.
"""

import sys
import time

import numpy as np
from xylosim.v2 import XyloLayer, XyloSynapse

given = dict(np.load(sys.argv[1]))
inputs, steps = given["counts"], int(given["duration"])
first, size = inputs.shape[2], len(given["thresholds"])
last = size - int(given["readouts"].sum())
groups = np.where(given["sources"] < first, 0, np.where(given["targets"] < last, 1, 2))
# The synapses must outlive the layer, which only points to them.
tables, shifts = [[[] for _ in range(n)] for n in (first, last - first, last - first)], []
for group, table in enumerate(tables):
    own = {
        key: given[key][groups == group].astype(int) for key in ("sources", "targets", "weights")
    }
    shift = next(s for s in range(9) if all(-128 <= w >> s <= 127 for w in own["weights"]))
    assert not (own["weights"] % 2**shift).any(), "the weights do not fit 8 bits and a shift"
    shifts.append(shift)
    for i, j, w in zip(*own.values(), strict=True):
        target = j - (last if group == 2 else first)
        table[i - (first if group else 0)].append(XyloSynapse(target, 0, w >> shift))
thresholds = given["thresholds"].astype(int).tolist()


def hidden_and_output(values):
    return [part.astype(int).tolist() for part in np.split(values, [last - first])]


layer = XyloLayer(
    *tables,
    [[]] * (last - first),
    thresholds[first:last],
    thresholds[last:],
    True,
    *hidden_and_output(given["bias"]),
    *shifts,
    *hidden_and_output(-np.log2(given["potential_decay"])),
    *hidden_and_output(-np.log2(given["current_decay"])[:, None]),
    "test",
)
raster, seconds = np.zeros((len(inputs), steps, size), int), 0.0
for sample, row in enumerate(inputs.tolist()):
    start = time.process_time()
    layer.reset_all()
    outputs = layer.evolve(row)
    seconds += time.process_time() - start
    raster[sample, :, last:], raster[sample, :, first:last] = outputs, layer.rec_recurrent_spikes
np.savez(sys.argv[2], raster=raster, seconds=seconds)
