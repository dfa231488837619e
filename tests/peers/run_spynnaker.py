"""Usage: python run_spynnaker.py IN.npz OUT.npz. Writes a [sample, step, neuron] raster.

Runs sPyNNaker's compiled `IF_curr_exp` in an ARM emulator. The binary derives its constants from
`tau` and does all of the neurons' arithmetic; this script only carries spikes to its input buffer.
Also writes the potentials after each step, and the constants.
"""

import hashlib
import struct
import sys
from importlib.metadata import distribution

import numpy as np
from unicorn import UC_ARCH_ARM, UC_MODE_ARM, Uc, arm_const as arm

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
ONE = 2**15  # in fixed point; a step is one millisecond
WEIGHT_SHIFT, LARGEST_SUM = 15, 2**16 - 1


def read_binary():
    image = distribution("sPyNNaker").locate_file(BINARY).read_bytes()
    if hashlib.sha256(image).hexdigest() != SHA256:
        sys.exit("The addresses hold only for the IF_curr_exp.aplx of sPyNNaker 1!7.4.1.")
    return image


def words(values):
    return np.asarray(values).astype("<u4")


class Core:
    """One processor. It has more memory than a real one, so that all samples run side by side."""

    def __init__(self, image):
        self.cpu, self.free = Uc(UC_ARCH_ARM, UC_MODE_ARM), HEAP
        self.cpu.ctl_set_cpu_model(arm.UC_CPU_ARM_946)  # the instruction set of the chip's ARM968
        for start, length in ((0, 0x8000), (0x400000, 0x10000), (HEAP, 2**24)):
            self.cpu.mem_map(start, length)
        # The file starts with two orders to copy, code and data, each with an offset from itself.
        for at in (0, 16):
            _, target, offset, length = struct.unpack_from("<4I", image, at)
            self.cpu.mem_write(target, image[at + offset :][:length])

    def store(self, array):
        address = self.free
        self.cpu.mem_write(address, array.tobytes())
        self.free += array.nbytes + -array.nbytes % 8
        return address

    def reserve(self, count):
        return self.store(words(np.zeros(count)))

    def read(self, address, count):
        return np.frombuffer(self.cpu.mem_read(address, 4 * count), "<i4")

    def assign(self, **statics):
        for name, value in statics.items():
            self.cpu.mem_write(STATICS + OFFSETS[name], struct.pack("<I", value))

    def call(self, function, *arguments):
        for index, value in enumerate(arguments):
            self.cpu.reg_write(arm.UC_ARM_REG_R0 + index, value)
        self.cpu.reg_write(arm.UC_ARM_REG_SP, STACK)
        self.cpu.reg_write(arm.UC_ARM_REG_LR, RETURN)
        self.cpu.emu_start(function, RETURN)


class Population:
    """Neurons at rest, with a membrane resistance of 1 and `tau` for all time constants."""

    def __init__(self, core, thresholds, tau, refractory):
        self.core, self.size = core, len(thresholds)
        assert self.size <= 2**16, "the binary records by 16-bit indices"
        self.states, self.buffer = core.reserve(8 * self.size), core.reserve(self.size)
        self.synapses = core.reserve(6 * self.size)
        core.assign(neurons=self.states, size=self.size, buffer_size=self.size, synapse_types=2)
        core.assign(synapses=self.synapses, thresholds=core.reserve(self.size))
        core.assign(weight_shifts=core.store(words([WEIGHT_SHIFT] * 2)))
        self.set_up(thresholds, tau, refractory)
        self.record()

    def set_up(self, thresholds, tau, refractory):
        # v, v_rest, cm, tau_m, i_offset, v_reset, tau_refrac, the refractory counter, the step
        neuron = np.tile([0, 0, tau, tau, 0, 0, refractory, 0, 1], self.size) * ONE
        # tau_syn_E and its current, tau_syn_I and its current, the step
        synapse = np.tile([tau, 0, tau, 0, 1], self.size) * ONE
        updates_per_step = [1]
        block = words(np.concatenate([updates_per_step, neuron, thresholds, synapse]))
        self.core.call(SET_UP, self.core.store(block), self.size, 0)

    def constants(self):
        """What a step keeps of the current and the input, of 2**32, and the potential, of 2**15."""
        current, arriving = self.core.read(self.synapses, 2).view("<u4")
        return [current, arriving, self.core.read(self.states, 4)[3]]

    def record(self):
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
        core.assign(**{name: core.store(words(table)) for name, table in tables.items()})

    def step(self, time, sums):
        """Takes the excitatory sums, then the inhibitory. Returns spikes and potentials."""
        self.core.cpu.mem_write(self.buffer, sums.astype("<u2").tobytes())
        self.core.call(TRANSFER, self.buffer)
        self.core.call(STEP, time)
        spikes = np.unpackbits(self.core.read(*self.bits).view(np.uint8), bitorder="little")
        return spikes[: self.size], self.core.read(self.states, 8 * self.size)[::8]


def send(given, spikes, ahead):
    """Add the weights of [sample, neuron] spikes to the [step, type, sample, neuron] sums ahead."""
    used = np.flatnonzero(spikes.any(axis=0)[given["sources"]])
    places, samples = np.nonzero(np.ascontiguousarray(spikes.T > 0)[given["sources"][used]])
    synapses = used[places]
    weights, delays, targets = (given[key][synapses] for key in ("weights", "delays", "targets"))
    inhibitory = (weights < 0).astype(int)
    np.add.at(ahead, (delays, inhibitory, samples, targets), abs(weights) >> WEIGHT_SHIFT)


def simulate(given, inputs):
    (samples, first), steps = inputs.shape, int(given["duration"])
    thresholds = np.tile(given["thresholds"][first:], samples)
    population = Population(Core(read_binary()), thresholds, given["tau"], given["refractory"])
    raster, potentials = np.zeros((2, samples, steps, len(given["thresholds"])), np.int32)
    raster[:, :, :first] = np.arange(steps)[:, None] == inputs[:, None]
    sums = np.zeros((steps + 1 + given["delays"].max(), 2, samples, raster.shape[2]), int)
    for step in range(steps):
        # The chip sums a step's weights in 16 bits, which saturate.
        found = population.step(step, np.minimum(sums[step, :, :, first:], LARGEST_SUM))
        for array, values in zip((raster, potentials), found, strict=True):
            array[:, step, first:] = values.reshape(samples, -1)
        send(given, raster[:, step], sums[step + 1 :])
    return {"raster": raster, "potentials": potentials, "constants": population.constants()}


def main():
    given = dict(np.load(sys.argv[1]))
    inputs = given.pop("inputs")
    assert not (given["weights"] % 2**WEIGHT_SHIFT).any(), "the weights do not fit the shift"
    whole = {key: values.astype(np.int64) for key, values in given.items()}
    np.savez(sys.argv[2], **simulate(whole, inputs))


main()
