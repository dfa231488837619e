"""What happens on the chip in a mean sample: spikes, synaptic events, updates and traffic."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from mapper import Recording
from mapper.placement.load_counter import LoadCounter, Run, StepTimes
from mapper.placement.routes import synapses_by_core
from simulator import Program
from snn_base.rows import Sums
from snn_base.values import Floats, Ints
from spikeport.analysis.energy.schedule import Schedule

_MOST_TRACED_STEPS = 10_000


@dataclass(frozen=True)
class Events:
    """Averages per sample, for some levels. What the chip has no notion of is `None`."""

    spikes: float
    synaptic_events: float
    neuron_updates: float | None
    active_updates: float | None
    messages: float | None
    hops: tuple[float, float] | None  # east-west and north-south
    remote_messages: float  # those that leave their core, or come from the host
    chip_crossings: float
    input_spikes: float = 0.0
    output_spikes: float = 0.0

    @property
    def total_hops(self) -> float | None:
        return None if self.hops is None else sum(self.hops)


class Activity(Sums):
    """Spikes per neuron, summed over samples: in whole runs, and up to the last output spike."""

    ADDED = (
        *("spikes", "first_spikes", "early_spikes", "last_spikes"),
        *("samples", "early_time", "overflows", "active_updates", "output_spikes"),
        *("uncleared", "steps_spared", "step_times", "first_steps"),
    )

    def __init__(self, program: Program) -> None:
        self.traced = False  # whether the sample that comes next is the first of all
        self.spikes, self.first_spikes, self.early_spikes = np.zeros((3, program.n_total))
        self.last_spikes = np.zeros(len(program.level_slices))
        self.steps_spared = 0.0  # by samples that are shorter than the window
        self.uncleared = 0.0  # NaN unless a simulated stream says
        self.samples = 0
        self.step_times = StepTimes(program.n_cores)  # empty unless they are counted
        self.first_steps: list[float] = []  # the seconds of each step of the first sample
        self.early_time = self.overflows = self.active_updates = self.output_spikes = 0.0

    def add(self, recording: Recording, counter: LoadCounter | None = None) -> None:
        program, times = recording.deployment.program, recording.chip_times
        outputs = recording.deployment.coding.outputs
        last, sent = times[:, outputs].max(axis=1), recording.counts[:, outputs].clip(max=1)
        if (trains := recording.trains) is not None:  # any spike may matter, up to the last step
            last, sent = np.full(len(last), np.inf), recording.counts[:, outputs]
            times = np.zeros(times.shape)
            times[trains.samples, trains.neurons] = trains.steps
        # Step k ends at time k + 1.
        spared = recording.deployment.window - recording.lengths
        ends = np.minimum(last + program.neuron.step, program.latency - spared)
        self.steps_spared += spared.sum()
        fired = recording.counts > 0
        self.samples += len(times)
        self.spikes += recording.counts.sum(axis=0)
        self.first_spikes += fired.sum(axis=0)
        self.early_spikes += (recording.counts * (times <= last[:, None])).sum(axis=0)
        for level, neurons in enumerate(program.level_slices):
            self.last_spikes[level] += (
                times[:, neurons].max(axis=1, where=fired[:, neurons], initial=0).sum()
            )
        self.output_spikes += sent.sum()
        self.early_time += ends.sum()
        self.uncleared += np.nan if recording.uncleared is None else recording.uncleared.sum()
        self.overflows += recording.overflows.sum()
        self.active_updates += recording.active_updates.sum()
        if counter:
            self.add_loads(counter, counter.run_of(recording), ends)

    def add_loads(self, counter: LoadCounter, run: Run, early: Any) -> None:
        if self.traced:
            room = _MOST_TRACED_STEPS - len(self.first_steps)
            self.first_steps += counter.step_seconds(run)[:room].tolist() if room else []
        self.step_times += counter.count(run, early)


class _Links(NamedTuple):
    """The messages per sample from one level's neurons on one core to another core."""

    level: Ints
    source: Ints  # −1 for the host
    target: Ints
    messages: Floats
    early_messages: Floats  # up to the last output spike


class EventCounter:
    """What a program's activity makes its chip do."""

    def __init__(
        self, program: Program, activity: Activity, schedule: Schedule, routes: Any = None
    ) -> None:
        """`routes` are the program's `synapses_by_core`, for callers who have them already."""
        self.program, self.activity, self.schedule = program, activity, schedule
        self._routes = routes

    def time(self, early: bool = False) -> float:
        """The chip time that a mean sample is billed for, apart from a reset by the host."""
        if early:
            return self.activity.early_time / self.activity.samples
        return self.schedule.run

    def events(self, levels: range | None = None, early: bool = False) -> Events:
        """Of the chip's `levels`, or all. Events belong to the level that sends a spike, but
        synaptic events to the level that receives it."""
        program = self.program
        everything = levels is None
        levels = range(len(program.level_slices)) if levels is None else levels
        spikes = self.activity.early_spikes if early else self.activity.spikes
        rates = spikes / self.activity.samples
        first = program.level_slices[levels[0]].start
        stop = program.level_slices[levels[-1]].stop
        spiking = slice(max(first, program.n_inputs), stop)
        reached = sum(self._fan_outs[level - 1] for level in levels if level)
        loops = rates[spiking] @ (program.inhibition[spiking] > 0)
        updates, active = len(rates[spiking]) * self.time(early), self.activity.active_updates
        # The engine counts active updates for the whole run; parts get their share.
        share = updates / ((program.n_total - program.n_inputs) * self.time())
        active = active / self.activity.samples * (1 if everything and not early else share)
        active = min(active, updates)  # the engine also counts the lag that ends a carried run
        return Events(
            rates[spiking].sum(),
            float(rates @ reached + loops),
            program.neuron.updates(updates),
            program.neuron.updates(active),
            *self._traffic(levels, early),
            input_spikes=rates[: program.n_inputs].sum(),
            output_spikes=self.activity.output_spikes / self.activity.samples,
        )

    @cached_property
    def _fan_outs(self) -> list[Ints]:
        levels = range(len(self.program.projections))
        return [self.program.level_fan_out(index).astype(np.int32) for index in levels]

    @cached_property
    def _links(self) -> _Links:
        """A large network has far fewer of them than routes, which are taken a core at a time."""
        program, activity = self.program, self.activity
        routes = (synapses_by_core(program) if self._routes is None else self._routes).tocsc()
        sizes = [level.stop - level.start for level in program.level_slices]
        keys = (program.cores + 1) * len(sizes) + np.repeat(np.arange(len(sizes)), sizes)
        keys, senders = np.unique(keys, return_inverse=True)
        found = []
        for core, (start, stop) in enumerate(pairwise(routes.indptr)):
            heard = routes.indices[start:stop].astype(np.intp)
            used, groups = np.unique(senders[heard], return_inverse=True)
            spikes = (activity.spikes[heard], activity.early_spikes[heard])
            totals = [np.bincount(groups, each) / activity.samples for each in spikes]
            found.append((keys[used], np.full(len(used), core), *totals))
        keys, target, messages, early = map(np.concatenate, zip(*found, strict=True))
        return _Links(keys % len(sizes), keys // len(sizes) - 1, target, messages, early)

    def _traffic(
        self, levels: range, early: bool
    ) -> tuple[float | None, tuple[float, float] | None, float, float]:
        cores = self.program.profile.cores
        if cores is None:
            return None, None, 0.0, 0.0
        links = self._links
        sent = (links.level >= levels[0]) & (links.level <= levels[-1])
        source, target = links.source[sent], links.target[sent]
        messages = (links.early_messages if early else links.messages)[sent]
        crossing = (source >= 0) & (source // cores.per_chip != target // cores.per_chip)
        hops = None
        if cores.mesh_height is not None:
            # The host's spikes, and another chip's, enter a chip at its first tile.
            start = np.where((source < 0) | crossing, 0, source % cores.per_chip)
            ends = np.array([start, target % cores.per_chip]) // cores.per_tile
            east, north = (np.ptp(axis, axis=0) for axis in np.divmod(ends, cores.mesh_height))
            hops = (float(messages @ east), float(messages @ north))
        return messages.sum(), hops, messages[source != target].sum(), messages[crossing].sum()

    def between_cores(self, most: int) -> tuple[list[tuple[int, int, float]], int]:
        """(source core, or −1 for the host; target core; messages per sample) for the `most`
        busiest pairs, and how many more pairs there are."""
        links, width = self._links, self.program.n_cores
        pairs, index = np.unique(links.source * width + links.target, return_inverse=True)
        totals = np.bincount(index, links.messages)
        kept = np.sort(np.argsort(-totals, kind="stable")[:most])
        ends = np.array(np.divmod(pairs[kept], width)).tolist()
        return list(zip(*ends, totals[kept].tolist(), strict=True)), len(pairs) - len(kept)
