"""The spikes that an engine gives back."""

from collections import namedtuple
from dataclasses import dataclass

import numpy as np

from simulator.program import Program
from snn_base.values import Floats, Ints, Value


@dataclass(frozen=True, eq=False)
class Spikes(Value):
    """An engine's answer for a batch of samples."""

    chip_times: Floats
    """[sample, neuron] first spikes in the chip's time, `inf` for none."""
    counts: Ints
    """[sample, neuron] the number of spikes."""
    overflows: Ints  # [sample] updates that a register's range changed; see `Batch.single_spikes`
    active_updates: Ints  # [sample] updates of neurons not at rest; 0 in continuous time

    @staticmethod
    def blank(program: Program, samples: int) -> "Spikes":
        shape, counters = (samples, program.n_total), np.zeros((2, samples), np.int64)
        return Spikes(np.empty(shape), np.empty(shape, program.count_type), *counters)

    def silenced(self) -> "SpikeArrays":
        """Its arrays, with no spike in them."""
        self.chip_times[:], self.counts[:] = np.inf, 0
        self.overflows[:] = self.active_updates[:] = 0
        return SpikeArrays(**vars(self))

    def fill(self, found: "Spikes") -> None:
        for name, array in vars(self).items():
            array[:] = getattr(found, name)

    def of_samples(self, part: slice) -> "Spikes":
        """A view, through which an engine can fill in its part."""
        return Spikes(*(array[part] for array in vars(self).values()))


SpikeArrays = namedtuple("SpikeArrays", "chip_times counts overflows active_updates")  # for loops
