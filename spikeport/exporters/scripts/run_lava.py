"""Run the network on Lava's fixed-point model. Usage: python run.py x.npy out.npz"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from lava.magma.core.run_conditions import RunSteps
from lava.magma.core.run_configs import Loihi1SimCfg
from lava.proc.io import sink, source
from lava.proc.lif.process import LIF
from lava.proc.sparse.process import DelaySparse, Sparse
from scipy.sparse import csr_matrix

sys.path.insert(0, str(Path(__file__).parent))
from host import N_INPUTS, N_NEURONS, first_spikes, main, p, synapses

STATE_SHIFT = 6  # Lava multiplies weights and thresholds by 2^6 itself


def simulate(inputs: Any) -> tuple[Any, Any]:
    copies, steps = len(inputs), int(p.duration)
    feed = source.RingBuffer(data=(inputs.reshape(-1, 1) == np.arange(steps)).astype(int))
    neurons = LIF(shape=(copies * N_NEURONS,), du=p.du, dv=p.dv, vth=1)
    # The constructor takes one threshold; the model's arithmetic takes an array as well.
    neurons.vth.shape = neurons.s_out.shape
    neurons.vth.init = np.tile(p.thresholds, copies).astype(int) >> STATE_SHIFT
    # A connection has one sign and one exponent, so that no weight loses a bit.
    kinds = np.column_stack([p.sources < N_INPUTS, p.weights > 0, p.exponents])
    for kind in np.unique(kinds, axis=0):
        port = feed.s_out if kind[0] else neurons.s_out
        own = synapses((kinds == kind).all(axis=1), copies)
        made = connection(own, (copies * N_NEURONS, *port.shape), int(kind[2]))
        port.connect(made.s_in)
        made.a_out.connect(neurons.a_in)
    record = sink.RingBuffer(shape=neurons.s_out.shape, buffer=steps)
    neurons.s_out.connect(record.a_in)
    try:
        neurons.run(RunSteps(steps), Loihi1SimCfg(select_tag="fixed_pt"))
        return first_spikes(*np.nonzero(record.data.get()), copies)
    finally:
        neurons.stop()


def connection(own: Any, shape: tuple[int, ...], exponent: int) -> Any:
    mantissas = own.weights.astype(int) >> (STATE_SHIFT + exponent)
    weights = csr_matrix((mantissas, (own.post, own.pre)), shape)
    if not own.delays.any():
        return Sparse(weights=weights, weight_exp=exponent)
    delays = csr_matrix((own.delays.astype(int), (own.post, own.pre)), shape)
    return DelaySparse(weights=weights, delays=delays, weight_exp=exponent)


if __name__ == "__main__":
    main(
        simulate,
        copies=min(1_000_000 // len(p.weights), 20_000_000 // int(p.duration) // len(p.levels)),
    )
