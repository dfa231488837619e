"""Usage: python run_lava.py IN.npz OUT.npz. Writes a [sample, step, neuron] raster."""

import sys

import numpy as np
from lava.magma.core.run_conditions import RunSteps
from lava.magma.core.run_configs import Loihi1SimCfg
from lava.proc.dense.process import DelayDense
from lava.proc.io import sink, source
from lava.proc.lif.process import LIF


def exponents_of(values, largest):
    """The least exponent with which each value has a mantissa of at most `largest`."""
    exponents = np.ceil(np.log2(np.maximum(np.abs(values) / largest, 1))).astype(int)
    assert exponents.max() <= 7, "a value is too large for Lava"
    assert not (values % 2**exponents).any(), "a value has too many digits for Lava"
    return exponents


def main():
    given = dict(np.load(sys.argv[1]))
    (copies, steps, first), size = given["counts"].shape, len(given["thresholds"])
    weights, delays = np.zeros((2, size, size), int)
    weights[given["targets"], given["sources"]] = given["weights"] // 64
    delays[given["targets"], given["sources"]] = given["delays"]
    assert given["counts"].max() == 1, "Lava's spikes are binary"

    def tiled(matrix):
        return np.kron(np.eye(copies, dtype=int), matrix)

    feed = source.RingBuffer(data=given["counts"].transpose(0, 2, 1).reshape(-1, steps))
    count, bias_exp = copies * (size - first), exponents_of(given["bias"], 4095)
    neurons = LIF(shape=(count,), du=0, dv=0, vth=1)
    own = {
        "vth": given["thresholds"][first:] // 64,
        "du": given["current_decay"] * 4096 - 1,
        "dv": given["potential_decay"] * 4096,
        "bias_mant": given["bias"] / 2**bias_exp,
        "bias_exp": bias_exp,
    }
    # The constructor takes one threshold and decay; the model's arithmetic takes arrays as well.
    for name, values in own.items():
        variable = getattr(neurons, name)
        variable.shape, variable.init = (count,), np.tile(values, copies).astype(int)
    for port, part in ((feed.s_out, slice(first)), (neurons.s_out, slice(first, None))):
        # A group of synapses has one exponent, and all 8 bits only if it has one sign.
        block, late = weights[first:, part], tiled(delays[first:, part])
        groups = np.sign(block) * (1 + exponents_of(block, 255))
        for group in np.unique(groups[groups != 0]):
            exponent = int(abs(group)) - 1
            mantissas = tiled((groups == group) * block >> exponent)
            dense = DelayDense(weights=mantissas, delays=late, max_delay=62, weight_exp=exponent)
            port.connect(dense.s_in)
            dense.a_out.connect(neurons.a_in)
    record = sink.RingBuffer(shape=(count,), buffer=steps)
    neurons.s_out.connect(record.a_in)
    neurons.run(RunSteps(steps), Loihi1SimCfg(select_tag="fixed_pt"))
    spikes = record.data.get().reshape(copies, size - first, steps).transpose(0, 2, 1)
    neurons.stop()
    np.savez(sys.argv[2], raster=np.pad(spikes.astype(int), [(0, 0), (0, 0), (first, 0)]))


if __name__ == "__main__":
    main()
