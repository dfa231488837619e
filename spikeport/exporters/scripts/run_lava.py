"""Run the network on Lava's fixed-point model. Usage: python run.py x.npy out.npz

Intel has archived Lava. Install it with: python3.10 -m pip install lava-nc==0.10.0
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from lava.magma.core.decorator import implements, requires
from lava.magma.core.model.py.model import PyLoihiProcessModel
from lava.magma.core.model.py.ports import PyInPort
from lava.magma.core.model.py.type import LavaPyType
from lava.magma.core.process.ports.ports import InPort
from lava.magma.core.process.process import AbstractProcess
from lava.magma.core.process.variable import Var
from lava.magma.core.resources import CPU
from lava.magma.core.run_conditions import RunSteps
from lava.magma.core.run_configs import Loihi1SimCfg
from lava.magma.core.sync.protocols.loihi_protocol import LoihiProtocol
from lava.proc.io import source
from lava.proc.lif.process import LIF
from lava.proc.sparse.process import DelaySparse, Sparse
from scipy.sparse import csr_matrix

sys.path.insert(0, str(Path(__file__).parent))
from host import N_INPUTS, N_NEURONS, main, p, synapses

STATE_SHIFT = 6  # Lava multiplies weights and thresholds by 2^6 itself


class Recorder(AbstractProcess):  # type: ignore[misc]
    """Each neuron's first spike and count. Lava would hand a raster back a number at a time."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.s_in = InPort(shape)
        self.first, self.counts = Var(shape, init=0), Var(shape, init=0)


@implements(proc=Recorder, protocol=LoihiProtocol)
@requires(CPU)
class RecorderModel(PyLoihiProcessModel):  # type: ignore[misc]
    s_in = LavaPyType(PyInPort.VEC_DENSE, np.int32)
    first = LavaPyType(np.ndarray, np.int32)
    counts = LavaPyType(np.ndarray, np.int32)

    def run_spk(self) -> None:
        self.counts += self.s_in.recv()
        self.first += self.counts == 0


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
        wiring = synapses((kinds == kind).all(axis=1), copies)
        made = connection(wiring, (copies * N_NEURONS, *port.shape), int(kind[2]))
        port.connect(made.s_in)
        made.a_out.connect(neurons.a_in)
    record = Recorder(neurons.s_out.shape)
    neurons.s_out.connect(record.s_in)
    try:
        neurons.run(RunSteps(steps), Loihi1SimCfg(select_tag="fixed_pt"))
        first, counts = (var.get().reshape(copies, -1) for var in (record.first, record.counts))
        return np.where(counts > 0, first, np.inf), counts.astype(int)
    finally:
        neurons.stop()


def connection(wiring: Any, shape: tuple[int, ...], exponent: int) -> Any:
    mantissas = wiring.weights.astype(int) >> (STATE_SHIFT + exponent)
    weights = csr_matrix((mantissas, (wiring.post, wiring.pre)), shape)
    if not wiring.delays.any():
        return Sparse(weights=weights, weight_exp=exponent)
    delays = csr_matrix((wiring.delays.astype(int), (wiring.post, wiring.pre)), shape)
    return DelaySparse(weights=weights, delays=delays, weight_exp=exponent)


if __name__ == "__main__":
    main(
        simulate,
        copies=min(1_000_000 // len(p.weights), 20_000_000 // int(p.duration) // len(p.levels)),
    )
