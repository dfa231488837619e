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
from lava.proc.lif.process import LIF, LIFReset
from lava.proc.sparse.process import DelaySparse, Sparse
from scipy.sparse import csr_matrix

sys.path.insert(0, str(Path(__file__).parent))
from host import N_INPUTS, N_NEURONS, main_in_steps, p

COUNT_BITS = 24  # of a graded spike, which carries an input's count where that can be above 1
SETTINGS = ("bias_mant", "bias_exp", "du", "dv", "vth")
# In a stream, each level is cleared once a period. A process has one offset for all its neurons.
RESETS = hasattr(p, "reset_offset")
OFFSETS = p.reset_offset if RESETS else np.zeros(N_NEURONS, int)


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


def make_neurons(own: Any, copies: int) -> Any:
    """One process for the neurons `own`."""
    values = {name: np.tile(getattr(p, name)[own], copies) for name in SETTINGS}
    given = {"shape": (copies * len(own),), **{name: values.pop(name) for name in SETTINGS[:2]}}
    if RESETS:
        neurons = LIFReset(reset_interval=p.period, reset_offset=int(OFFSETS[own[0]]), **given)
    else:
        neurons = LIF(**given)
    # The constructor takes one of each of these; the model's arithmetic takes an array as well.
    for name, value in values.items():
        setting = getattr(neurons, name)
        setting.shape, setting.init = neurons.s_out.shape, value
    return neurons


def connect(processes: list[Any], members: list[Any], copies: int, graded: bool) -> None:
    """A connection has one sign and one exponent, so that no weight loses a bit.

    `members` are each process's neurons. The first process feeds the inputs.
    """
    process, place = np.zeros((2, N_INPUTS + N_NEURONS), int)
    for index, own in enumerate(members):
        process[own], place[own] = index, np.arange(len(own))
    kinds = np.column_stack([process[p.sources], process[p.targets], p.mantissas > 0, p.exponents])
    for kind in np.unique(kinds, axis=0):
        chosen, copy = (kinds == kind).all(axis=1), np.arange(copies)[:, None]
        port, neurons = processes[kind[0]].s_out, processes[kind[1]]
        places = tuple(
            (copy * len(members[index]) + place[ends[chosen]]).ravel()
            for index, ends in ((kind[1], p.targets), (kind[0], p.sources))
        )
        shape, delays = (*neurons.a_in.shape, *port.shape), np.tile(p.delays[chosen], copies)
        given = {
            "weights": csr_matrix((np.tile(p.mantissas[chosen], copies), places), shape),
            "weight_exp": int(kind[3]),
            "num_message_bits": COUNT_BITS if graded and not kind[0] else 0,
        }
        if delays.any():
            made = DelaySparse(delays=csr_matrix((delays.astype(int), places), shape), **given)
        else:
            made = Sparse(**given)
        port.connect(made.s_in)
        made.a_out.connect(neurons.a_in)


def simulate(inputs: Any, duration: int) -> tuple[Any, int]:
    copies = len(inputs)
    sent = np.pad(inputs, ((0, 0), (0, duration - inputs.shape[1]), (0, 0)))
    feed = source.RingBuffer(data=sent.transpose(0, 2, 1).reshape(-1, duration))
    groups = [np.flatnonzero(offset == OFFSETS) for offset in np.unique(OFFSETS)]
    made = [make_neurons(own, copies) for own in groups]
    members = [np.arange(N_INPUTS), *(N_INPUTS + own for own in groups)]
    connect([feed, *made], members, copies, graded=inputs.max() > 1)
    fired = np.empty((duration, copies, N_NEURONS), np.uint8)
    with tempfile.TemporaryDirectory() as scratch:
        paths = [Path(scratch, f"spikes{index}") for index in range(len(made))]
        for neurons, path in zip(made, paths, strict=True):
            neurons.s_out.connect(Recorder(neurons.s_out.shape, path).s_in)
        try:
            made[0].run(RunSteps(duration), Loihi1SimCfg(select_tag="fixed_pt"))
        finally:
            made[0].stop()
        for own, path in zip(groups, paths, strict=True):
            fired[:, :, own] = np.fromfile(path, np.uint8).reshape(duration, copies, -1)
    return fired.swapaxes(0, 1), 0


if __name__ == "__main__":
    main_in_steps(simulate, copies=2_000_000 // max(len(p.weights), 1))
