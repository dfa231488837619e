"""Usage: python run_lava.py IN.npz OUT.npz. Writes a [sample, step, neuron] raster."""

import sys

import numpy as np
from lava.magma.core.run_conditions import RunSteps
from lava.magma.core.run_configs import Loihi1SimCfg
from lava.proc.dense.process import DelayDense, Dense
from lava.proc.io import sink, source
from lava.proc.lif.process import LIF


def main():
    given = dict(np.load(sys.argv[1]))
    inputs, steps = given["inputs"], int(given["duration"])
    (copies, first), size = inputs.shape, len(given["thresholds"])
    weights, delays = np.zeros((2, size, size), int)
    weights[given["targets"], given["sources"]] = given["weights"]
    delays[given["targets"], given["sources"]] = given["delays"]

    def tiled(matrix):
        return np.kron(np.eye(copies, dtype=int), matrix)

    feed = source.RingBuffer(data=(inputs.reshape(-1, 1) == np.arange(steps)).astype(int))
    count = copies * (size - first)
    neurons = LIF(shape=(count,), du=0, dv=0, vth=1)
    # The constructor takes one threshold; the model's arithmetic takes an array as well.
    neurons.vth.shape = (count,)
    neurons.vth.init = np.tile(given["thresholds"][first:] // 64, copies).astype(int)
    for port, part in ((feed.s_out, slice(first)), (neurons.s_out, slice(first, None))):
        own = tiled(np.maximum(weights[first:, part], 0) // 2**9)
        dense = DelayDense(
            weights=own, delays=tiled(delays[first:, part]), max_delay=62, weight_exp=3
        )
        port.connect(dense.s_in)
        dense.a_out.connect(neurons.a_in)
    loops = Dense(weights=tiled(np.minimum(weights[first:, first:], 0) // 2**13), weight_exp=7)
    neurons.s_out.connect(loops.s_in)
    loops.a_out.connect(neurons.a_in)
    record = sink.RingBuffer(shape=(count,), buffer=steps)
    neurons.s_out.connect(record.a_in)
    neurons.run(RunSteps(steps), Loihi1SimCfg(select_tag="fixed_pt"))
    spikes = record.data.get().reshape(copies, size - first, steps).transpose(0, 2, 1)
    neurons.stop()
    np.savez(sys.argv[2], raster=np.pad(spikes.astype(int), [(0, 0), (0, 0), (first, 0)]))


if __name__ == "__main__":
    main()
