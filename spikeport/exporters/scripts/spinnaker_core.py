"""sPyNNaker's compiled `IF_curr_exp`, in an ARM emulator.

The binary derives its constants from the neurons' parameters and does all of their arithmetic.
This file only carries spikes to its input buffer, as the chip's routers and synapse code would.
"""

import hashlib
import struct
import sys
from collections.abc import Iterator, Sequence
from importlib.metadata import distribution
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from unicorn import UC_ARCH_ARM, UC_MODE_ARM, Uc, arm_const as arm  # type: ignore[import-not-found]

BINARY = "spynnaker/pyNN/model_binaries/IF_curr_exp.aplx"
SHA256 = "acd257c9da6fa23c8995a080aeadd591182716cc0f8b6f2b26a1fbbdc15bc556"
# Three functions, and the static variables that they read, in that build.
SET_UP, TRANSFER, STEP, STATICS = 0x16B4, 0x2928, 0x220C, 0x400168
OFFSETS = {
    "trace_info": 0x00,
    "traces": 0x04,
    "trace_indices": 0x08,
    "spike_info": 0x0C,
    "spikes": 0x10,
    "spike_indices": 0x14,
    "neurons": 0x50,
    "synapses": 0x54,
    "thresholds": 0x58,
    "size": 0x5C,
    "buffer_size": 0x74,
    "synapse_types": 0x78,
    "weight_shifts": 0x80,
}
RETURN, STACK, HEAP = 0x7FFC, 0x410000, 0x60000000
LARGEST_SUM = 2**16 - 1
MOST_NEURONS = 2**16  # of a population with all its copies: the binary records by 16-bit indices


def read_binary() -> bytes:
    image = Path(str(distribution("sPyNNaker").locate_file(BINARY))).read_bytes()
    if hashlib.sha256(image).hexdigest() != SHA256:
        sys.exit("The emulator knows only one build; run: pip install 'sPyNNaker==1!7.4.1'")
    return image


def words(values: Any) -> Any:
    return np.asarray(values).astype("<u4")


class Core:
    """One processor. It has more memory than a real one, so that all samples run side by side."""

    def __init__(self, image: bytes) -> None:
        self.cpu, self.free = Uc(UC_ARCH_ARM, UC_MODE_ARM), HEAP
        self.cpu.ctl_set_cpu_model(arm.UC_CPU_ARM_946)  # the instruction set of the chip's ARM968
        for start, length in ((0, 0x8000), (0x400000, 0x10000), (HEAP, 2**29)):
            self.cpu.mem_map(start, length)
        # The file starts with two orders to copy, code and data, each with an offset from itself.
        for at in (0, 16):
            _, target, offset, length = struct.unpack_from("<4I", image, at)
            self.cpu.mem_write(target, image[at + offset :][:length])

    def store(self, array: Any) -> int:
        address = self.free
        self.cpu.mem_write(address, array.tobytes())
        self.free += array.nbytes + -array.nbytes % 8
        return address

    def reserve(self, count: int) -> int:
        return self.store(words(np.zeros(count)))

    def read(self, address: int, count: int) -> Any:
        return np.frombuffer(self.cpu.mem_read(address, 4 * count), "<i4")

    def assign(self, **statics: int) -> None:
        for name, value in statics.items():
            self.cpu.mem_write(STATICS + OFFSETS[name], struct.pack("<I", value))

    def call(self, function: int, *arguments: int) -> None:
        for index, value in enumerate(arguments):
            self.cpu.reg_write(arm.UC_ARM_REG_R0 + index, value)
        self.cpu.reg_write(arm.UC_ARM_REG_SP, STACK)
        self.cpu.reg_write(arm.UC_ARM_REG_LR, RETURN)
        self.cpu.emu_start(function, RETURN)


class Encoded(NamedTuple):
    """A population, as sPyNNaker writes it to a core."""

    neurons: Any  # their numbers among the spiking neurons
    structs: Sequence[Any]  # words: the updates per step, then each struct of all its neurons
    weight_shifts: Sequence[int]  # excitatory, inhibitory


class Population:
    """`copies` of a population side by side, at rest."""

    def __init__(self, core: Core, encoded: Encoded, copies: int) -> None:
        self.core, self.size = core, copies * len(encoded.neurons)
        assert self.size <= MOST_NEURONS
        self.buffer = core.reserve(self.size)
        self.statics = {
            "neurons": core.reserve(8 * self.size),
            "synapses": core.reserve(6 * self.size),
            "thresholds": core.reserve(self.size),
            "size": self.size,
            "buffer_size": self.size,
            "synapse_types": 2,
            "weight_shifts": core.store(words(encoded.weight_shifts)),
        }
        core.assign(**self.statics)
        shared, *own = encoded.structs
        block = np.concatenate([words(shared), *(np.tile(words(each), copies) for each in own)])
        core.call(SET_UP, core.store(block), self.size, 0)
        self._record()

    def _record(self) -> None:
        """Have each step set a bit for each spike. No count meets its rate, so nothing is sent."""
        core, count = self.core, self.size // 32 + 1
        indices, unread = core.store(np.arange(self.size, dtype="<u2")), core.reserve(self.size)
        stamped = core.reserve(1 + count)
        self.bits = (stamped + 4, count)
        tables = {
            "trace_info": [4, 0, 1, 0, 0, 0, 0] * 3,  # item size, rate, count, increment, ...
            "traces": [unread] * 3,
            "trace_indices": [indices] * 3,
            "spike_info": [0, 1, 0, 0, count, stamped],  # a count of 1 clears the bits each step
            "spikes": [stamped + 4],
            "spike_indices": [indices],
        }
        self.statics |= {name: core.store(words(table)) for name, table in tables.items()}

    def constants(self) -> Any:
        """What a step keeps of the current and the input, of 2**32, and the potential, of 2**15."""
        synapses = self.core.read(self.statics["synapses"], 6 * self.size).view("<u4")
        return np.array([synapses[::6], synapses[1::6], self._states()[3::8]])

    def potentials(self) -> Any:
        return self._states()[::8]

    def _states(self) -> Any:
        return self.core.read(self.statics["neurons"], 8 * self.size)

    def step(self, time: int, sums: Any) -> Any:
        """Takes the excitatory sums, then the inhibitory. Returns the spikes."""
        self.core.assign(**self.statics)
        self.core.cpu.mem_write(self.buffer, sums.astype("<u2").tobytes())
        self.core.call(TRANSFER, self.buffer)
        self.core.call(STEP, time)
        bits = self.core.read(*self.bits).view(np.uint8)
        return np.unpackbits(bits, bitorder="little")[: self.size]


class Machine:
    """`synapses` has rows of source, target, 1 if inhibitory, 16-bit weight, and delay from 1.

    Sources count the inputs first, and targets only the spiking neurons.
    """

    def __init__(self, encoded: Sequence[Encoded], synapses: Any, inputs: Any) -> None:
        core, self.inputs = Core(read_binary()), inputs
        self.populations = [Population(core, each, len(inputs)) for each in encoded]
        self.neurons = [each.neurons for each in encoded]
        self.size = sum(map(len, self.neurons))
        sources, targets, inhibitory, weights, delays = synapses.T
        self.slots = int(delays.max(initial=1))
        rows = ((delays - 1) * 2 + inhibitory) * self.size + targets
        shape = (inputs.shape[2] + self.size, self.slots * 2 * self.size)
        self.weights = csr_array((weights, (sources, rows)), shape)

    def steps(self, duration: int) -> Iterator[tuple[Any, Any]]:
        """For each step, [sample, neuron] the spikes, and whether an input sum saturated."""
        copies, given, first = self.inputs.shape
        ahead = np.zeros((copies, self.slots, 2, self.size), np.int64)
        for step in range(duration):
            # The chip sums a step's weights in 16 bits, which saturate.
            sums = np.minimum(ahead[:, 0], LARGEST_SUM).swapaxes(0, 1)
            spikes = np.zeros((copies, first + self.size), np.int64)
            spikes[:, :first] = self.inputs[:, step] if step < given else 0
            for population, own in zip(self.populations, self.neurons, strict=True):
                spikes[:, first + own] = population.step(step, sums[:, :, own]).reshape(copies, -1)
            yield spikes[:, first:], (ahead[:, 0] > LARGEST_SUM).any(axis=1)
            ahead[:, :-1], ahead[:, -1] = ahead[:, 1:], 0
            ahead += (csr_array(spikes) @ self.weights).toarray().reshape(ahead.shape)
