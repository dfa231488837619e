"""A chip that runs its synapses in software takes only so many events and packets in one step.

A spike reaches a SpiNNaker 1 core as a *packet*, and waits there in a buffer. A core gets all the
spikes of any core that it listens to, and the host's inputs count as one core. Holding a step's
packets against the buffer is cautious, since a core already empties it while they arrive.
"""

import math
from typing import Any

import numpy as np

from hardware_profiles import Profile, neuron_of
from mapper.placement.routes import synapses_by_core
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


def packet_buffer(program: Program) -> int | None:
    """The entries that each core's buffer for incoming spikes should get, if it has one.

    It holds one packet less than that. This size suffices for any sample, however the levels are
    split over cores, unless it is the largest that the chip allows; reports then count the packets.
    """
    cores = program.profile.cores
    if cores is None or cores.packet_buffer is None:
        return None
    most = 0
    for projection, own in zip(program.projections, program.level_slices[1:], strict=True):
        heard = projection.fan_out(program.n_total) > 0
        heard[own] |= program.inhibition[own] > 0
        most = max(
            most, sum(len(heard[each]) for each in program.level_slices if heard[each].any())
        )
    return min(
        max(1 << most.bit_length(), cores.packet_buffer), packets_per_step(program.profile) + 1
    )


def packets_per_step(profile: Profile) -> int:
    """What the largest buffer of a core holds, or 0 if it has none."""
    cores = profile.cores
    return (
        max(cores.packet_buffer_max or 0, cores.packet_buffer) - 1
        if cores and cores.packet_buffer
        else 0
    )


class CoreLoad:
    def __init__(self, program: Program) -> None:
        from scipy.sparse import csr_array

        self.last_step, self.period = program.span, program.stream_period
        self.synapses = synapses_by_core(program).astype(np.float64)
        # A route serves all neurons of its core, or all of the host's, whichever of them are heard.
        places = (np.arange(program.n_total), program.cores + 1)
        shape = (program.n_total, program.n_cores + 1)
        self.senders = csr_array((np.ones(program.n_total), places), shape)
        self.routes = (self.senders.T @ self.synapses > 0).astype(np.float64)

    def peak(self, spikes: Floats | Trains) -> int:
        """The most synaptic events that one core gets in one step, from trains or first spikes."""
        return int((self._by_step(spikes) @ self.synapses).max())

    def peaks(self, spikes: Floats | Trains) -> tuple[int, int]:
        """That, and the most packets: a spike is one packet for each core that it is routed to."""
        sent = self._by_step(spikes)
        return int((sent @ self.synapses).max()), int((sent @ self.senders @ self.routes).max())

    def _by_step(self, spikes: Floats | Trains) -> Any:
        """[step of a sample, neuron] the spikes."""
        from scipy.sparse import csr_array

        if isinstance(spikes, Trains):
            sample, neuron = spikes.samples, spikes.neurons
            steps, counts = spikes.steps, spikes.counts
        else:
            sample, neuron = np.nonzero(np.isfinite(spikes))
            steps = spikes[sample, neuron].clip(0, self.last_step).astype(np.int64)
            counts = np.ones(len(steps), np.int64)
        steps = steps % self.period if self.period else steps  # in a stream, the levels overlap
        rows = np.unique(steps * len(spikes) + sample, return_inverse=True)[1]
        shape = (rows.max(initial=0) + 1, self.synapses.shape[0])
        return csr_array((counts, (rows, neuron)), shape)
