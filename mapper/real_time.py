"""A chip that runs its synapses in software gets through only so many events in one step."""

import math

import numpy as np

from hardware_profiles import Profile, neuron_of
from simulator import Program, Trains
from snn_base.values import Floats

_MARGIN = 1.25  # for samples that are busier than any in calibration


def events_per_step(profile: Profile) -> float | None:
    """A core's budget, if it has one."""
    rate = profile.cores.events_per_second if profile.cores else None
    step_s = neuron_of(profile).counted(neuron_of(profile).unit_seconds)
    return rate * step_s if rate and step_s else None


def slowed_down(profile: Profile, peak_events: float) -> Profile:
    """Each step takes a whole multiple of its usual time, which changes no spike."""
    factor = math.ceil(_MARGIN * peak_events / (events_per_step(profile) or math.inf))
    step_s = factor * (neuron_of(profile).unit_seconds or 0)
    return profile.adapted("stepped.step", step_s) if factor > 1 else profile


class CoreLoad:
    def __init__(self, program: Program) -> None:
        from scipy.sparse import csr_array

        self.last_step = program.latency
        shape, loops = (
            (program.n_total, program.cores.max() + 1),
            np.flatnonzero(program.inhibition),
        )
        self.synapses = csr_array((np.ones(len(loops)), (loops, program.cores[loops])), shape)
        for projection, neurons in zip(program.projections, program.level_slices[1:], strict=True):
            for starts, sources, rows in (part.rows() for part in projection.parts):
                count, users = len(starts) - 1, (rows, program.cores[neurons])
                lists = csr_array((np.ones(len(sources)), sources, starts), (count, shape[0]))
                self.synapses += lists.T @ csr_array((np.ones(len(rows)), users), (count, shape[1]))

    def peak(self, spikes: Floats | Trains) -> int:
        """The most synaptic events that one core gets in one step, from trains or first spikes."""
        from scipy.sparse import csr_array

        if isinstance(spikes, Trains):
            sample, neuron = spikes.samples, spikes.neurons
            steps, counts = spikes.steps, spikes.counts
        else:
            sample, neuron = np.nonzero(np.isfinite(spikes))
            steps = spikes[sample, neuron].clip(0, self.last_step).astype(np.int64)
            counts = np.ones(len(steps), np.int64)
        rows = np.unique(steps * len(spikes) + sample, return_inverse=True)[1]
        shape = (rows.max(initial=0) + 1, self.synapses.shape[0])
        return int((csr_array((counts, (rows, neuron)), shape) @ self.synapses).max())
