"""Run the network on Lava's fixed-point model. Usage: python run.py x.npy out.npz

Intel has archived Lava. Install it with: python3.10 -m pip install lava-nc==0.10.0
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from lava.magma.core.decorator import implements, requires
from lava.magma.core.model.py.model import PyLoihiProcessModel
from lava.magma.core.model.py.ports import PyInPort
from lava.magma.core.model.py.type import LavaPyType
from lava.magma.core.process.ports.ports import InPort
from lava.magma.core.process.process import AbstractProcess
from lava.magma.core.resources import CPU
from lava.magma.core.run_conditions import RunSteps
from lava.magma.core.run_configs import Loihi1SimCfg
from lava.magma.core.sync.protocols.loihi_protocol import LoihiProtocol
from lava.proc.io import source
from lava.proc.lif.process import LIF
from lava.proc.sparse.process import DelaySparse, Sparse
from scipy.sparse import csr_matrix

sys.path.insert(0, str(Path(__file__).parent))
from host import N_INPUTS, N_NEURONS, main_in_steps, p, synapses

COUNT_BITS = 24  # of a graded spike, which carries an input's count where that can be above 1


class Recorder(AbstractProcess):  # type: ignore[misc]
    """Writes each step's spikes to a file. Lava would hand a raster back a number at a time."""

    def __init__(self, shape: tuple[int, ...], path: Path) -> None:
        super().__init__(path=path)
        self.s_in = InPort(shape)


@implements(proc=Recorder, protocol=LoihiProtocol)
@requires(CPU)
class RecorderModel(PyLoihiProcessModel):  # type: ignore[misc]
    s_in = LavaPyType(PyInPort.VEC_DENSE, np.int32)

    def run_spk(self) -> None:
        with self.proc_params["path"].open("ab") as file:
            file.write(self.s_in.recv().astype(np.uint8).tobytes())


def make_neurons(copies: int) -> Any:
    biases = {name: np.tile(getattr(p, name), copies) for name in ("bias_mant", "bias_exp")}
    neurons = LIF(shape=(copies * N_NEURONS,), **biases)
    # The constructor takes one of each of these; the model's arithmetic takes an array as well.
    for name in ("du", "dv", "vth"):
        setting = getattr(neurons, name)
        setting.shape, setting.init = neurons.s_out.shape, np.tile(getattr(p, name), copies)
    return neurons


def connect(feed: Any, neurons: Any, copies: int, graded: bool) -> None:
    """A connection has one sign and one exponent, so that no weight loses a bit."""
    kinds = np.column_stack([p.sources < N_INPUTS, p.mantissas > 0, p.exponents])
    for kind in np.unique(kinds, axis=0):
        port, chosen = feed.s_out if kind[0] else neurons.s_out, (kinds == kind).all(axis=1)
        wiring, shape = synapses(chosen, copies), (copies * N_NEURONS, *port.shape)
        places, delays = (wiring.post, wiring.pre), wiring.delays.astype(int)
        given = {
            "weights": csr_matrix((np.tile(p.mantissas[chosen], copies), places), shape),
            "weight_exp": int(kind[2]),
            "num_message_bits": COUNT_BITS if graded and kind[0] else 0,
        }
        if delays.any():
            made = DelaySparse(delays=csr_matrix((delays, places), shape), **given)
        else:
            made = Sparse(**given)
        port.connect(made.s_in)
        made.a_out.connect(neurons.a_in)


def simulate(inputs: Any, duration: int) -> tuple[Any, int]:
    copies = len(inputs)
    sent = np.pad(inputs, ((0, 0), (0, duration - inputs.shape[1]), (0, 0)))
    feed = source.RingBuffer(data=sent.transpose(0, 2, 1).reshape(-1, duration))
    neurons = make_neurons(copies)
    connect(feed, neurons, copies, graded=inputs.max() > 1)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "spikes")
        neurons.s_out.connect(Recorder(neurons.s_out.shape, path).s_in)
        try:
            neurons.run(RunSteps(duration), Loihi1SimCfg(select_tag="fixed_pt"))
        finally:
            neurons.stop()
        return np.fromfile(path, np.uint8).reshape(duration, copies, -1).swapaxes(0, 1), 0


if __name__ == "__main__":
    main_in_steps(simulate, copies=2_000_000 // max(len(p.weights), 1))
