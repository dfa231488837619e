"""Set the shared checks up for a model or a deployment, and run them beside any answer."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from mapper import Deployment, Recording, Runner
from mapper.placement.real_time import CoreLoad, events_per_step, packets_per_step
from mapper.spike_trains.long_run import LongRun, runs_in_pieces
from simulator import Chip, Program, Trains
from snn_base.compiled import compiled
from snn_base.progress import progress
from snn_base.rows import summary
from snn_base.values import Floats, Ints
from snn_models.model import Model
from snn_models.origin import Task
from spikeport.data.samples import Samples
from spikeport.portable.checks import MANY_CLIPPED, Checks, Expected

# Other samples of the same kind now and then clip a little more than any in calibration did.
_CLIPPING_MARGIN = 1.5
_PIECES = 4  # of a chunk; the checks pass over one many times, so it should stay in the cache
_LOST_IN_A_STREAM = (
    " In this stream, a dropped spike would harm every later sample until the chip is reset."
)


def expected_of(given: Model | Deployment, task: Task) -> Expected:
    rule = given.rule if task == "classify" else None
    if isinstance(given, Model):
        return Expected(rule, **given.expectations)
    program, coding, source = given.program, given.coding, given.source
    # A chip's own output neurons cannot be stopped, and nothing listens to them.
    single = np.flatnonzero(~program.readouts[program.spiking])
    found = Expected(rule, single=single)
    found = found._replace(**coding.expectations(source.network if source else None))
    if source is None:
        return found
    # Older deployments hold the range of a clock that ran across their samples.
    usual_span = min(np.ptp(source.usual_input_range), coding.window if found.shifted else np.inf)
    low, high = np.subtract(source.input_range, source.input_range[0] * found.shifted)
    usual = max(_CLIPPING_MARGIN * source.most_clipped, MANY_CLIPPED * len(found.clippable), 2)
    return found._replace(
        input_range=np.array([low, high, usual_span or high - low]),
        feature_ranges=() if source.feature_ranges is None else source.feature_ranges,
        names=np.array(given.columns or (), str),
        most_clipped=usual,
    )


class AnswerChecks(Checks):
    """With what only our own engines and mapper know."""

    peak_core_events = peak_core_packets = 0
    core_budget = packet_budget = np.inf
    peak_input_spikes = 0
    host_limit = np.inf
    keeps_currents = False  # from one sample to the next
    needs_order = lacks_order = False  # of the events within a step

    def add_samples(self, numbers: Any, rows: Any) -> None:
        super().add_samples(numbers, summary(rows))
        self.lacks_order |= getattr(rows, "arrivals", None) is None

    def add_recording(self, numbers: Ints, recording: Recording, load: CoreLoad | None) -> None:
        program, coding = recording.deployment.program, recording.deployment.coding
        counts, times = recording.counts[:, program.spiking], recording.chip_times
        times_of, extremes = partial(_in_windows, recording.deployment, times), None
        if program.single_spikes:
            ends = [np.fmax.reduce(times)]  # faster than `max`, which watches for NaN
            if len(self.expected.clippable):
                ends.append(np.fmin.reduce(times))
            extremes = _in_windows(recording.deployment, np.array(ends), np.arange(counts.shape[1]))
        self.add_spikes(numbers, times_of, counts, recording.overflows, extremes)
        self.add_outputs(numbers, recording.outputs)
        if recording.uncleared is not None:
            self._mark("uncleared", numbers, recording.uncleared > 0)
        self.keeps_currents = bool(program.stream_period and not program.reset_offsets)
        self.needs_order = bool(program.profile.clockless)
        self.lacks_order |= bool(getattr(coding, "first_level", 0))  # the host gives counts
        self.add_peaks(program, recording.events, load)

    def add_peaks(self, program: Program, spikes: Floats | Trains, load: CoreLoad | None) -> None:
        if program.neuron.step:
            self.peak_input_spikes = max(self.peak_input_spikes, _peak_inputs(program, spikes))
            cores = program.profile.cores
            self.host_limit = (cores and cores.host_spikes_per_step) or np.inf
        if load:
            events, packets = load.peaks(spikes)
            self.peak_core_events = max(self.peak_core_events, events)
            self.peak_core_packets = max(self.peak_core_packets, packets)
            self.packet_budget = packets_per_step(program.profile) or np.inf
            self.core_budget = events_per_step(program.profile) or np.inf

    def __iadd__(self, other: Any) -> "AnswerChecks":
        super().__iadd__(other)
        self.peak_core_events = max(self.peak_core_events, other.peak_core_events)
        self.core_budget = min(self.core_budget, other.core_budget)
        self.peak_core_packets = max(self.peak_core_packets, other.peak_core_packets)
        self.packet_budget = min(self.packet_budget, other.packet_budget)
        self.peak_input_spikes = max(self.peak_input_spikes, other.peak_input_spikes)
        self.host_limit = min(self.host_limit, other.host_limit)
        self.keeps_currents |= other.keeps_currents
        self.needs_order |= other.needs_order
        self.lacks_order |= other.lacks_order
        return self

    def peaks(self, program: Program) -> dict[str, int | None]:
        """For the report's counts. A peak is `None` on a chip that it does not concern."""
        profile = program.profile
        return {
            "peak_core_events": self.peak_core_events if events_per_step(profile) else None,
            "peak_core_packets": self.peak_core_packets if packets_per_step(profile) else None,
            "peak_input_spikes": self.peak_input_spikes if program.neuron.step else None,
        }

    def warnings(self, noun: str = "samples") -> Iterator[str]:
        yield from super().warnings(noun)
        if self.needs_order and self.lacks_order:
            yield (
                "The chip takes one event at a time, but its input here is counts per step, which "
                "have no order. Each step's spikes were sent by the number of their input, with "
                "all of one input's together; another order gives other results. If you have the "
                "events with their times, give those."
            )
        if self.peak_input_spikes > self.host_limit:
            yield (
                f"The host sends up to {self.peak_input_spikes:,} input spikes in one step, but by "
                f"default the chip's software passes on {self.host_limit:,.0f} and drops the rest. "
                "Raise that limit there; in nengo-loihi it is snip_max_spikes_per_step, which "
                "counts a spike once for each axon that it takes."
                + (_LOST_IN_A_STREAM if self.keeps_currents else "")
            )
        if self.peak_core_events > self.core_budget:
            yield (
                f"One core gets up to {self.peak_core_events:,} synaptic events in a step, but can "
                f"process {self.core_budget:,.0f}, so the chip would lose spikes that we simulate. "
                "Map again with calibration samples like these, which lengthens the step."
            )
        if self.peak_core_packets > self.packet_budget:
            yield (
                f"One core gets up to {self.peak_core_packets:,} spike packets in a step, but the "
                f"largest buffer that it can be given holds {self.packet_budget:,}, so the chip "
                "may lose spikes that we simulate. Use narrower layers, or choose another chip."
            )


def _in_windows(deployment: Deployment, chip_times: Floats, neurons: Ints) -> Floats:
    """The times of these spiking neurons."""
    coding = deployment.coding
    times = coding.model_times(chip_times, neurons + deployment.program.n_inputs)
    return times if coding.window == 1 else np.divide(times, coding.window, out=times)


def _peak_inputs(program: Program, spikes: Floats | Trains) -> int:
    """The most spikes that the host sends in one step of one sample."""
    # In a stream, the samples before send the same reference spikes meanwhile.
    period = program.stream_period
    if isinstance(spikes, Trains):
        sent = spikes.neurons < program.n_inputs
        steps = spikes.steps[sent] % period if period else spikes.steps[sent]
        places = steps.astype(np.int64) * len(spikes) + spikes.samples[sent]
        return int(np.bincount(places, spikes.counts[sent]).max(initial=0))
    times = np.ascontiguousarray(spikes).view()
    times.flags.writeable = False  # so that the loop is compiled only once
    bins = np.empty(period or int(program.latency), np.int32)
    return _busiest_step(times, program.n_inputs, bins)


@compiled
def _busiest_step(times: Floats, n_inputs: int, bins: Ints) -> int:
    most, period = 0, len(bins)
    for sample in range(len(times)):
        for step in range(period):
            bins[step] = 0
        for k in range(n_inputs):
            if times[sample, k] < np.inf:
                step = int(times[sample, k])
                bins[step if np.uint64(step) < np.uint64(period) else step % period] += 1
        for step in range(period):
            most = max(most, bins[step])
    return most


def core_load(deployment: Deployment) -> CoreLoad | None:
    limited = events_per_step(deployment.profile) or packets_per_step(deployment.profile)
    return CoreLoad(deployment.program) if limited else None


def _chunk_size(deployment: Deployment, samples: Samples) -> int:
    return samples.chunk_size(deployment.coding, deployment.program.n_total)


def checked_outputs(
    given: Model | Deployment, samples: Samples, task: Task, chip: Chip | None, title: str
) -> tuple[Floats, AnswerChecks]:
    """A model's or a simulated chip's outputs, and every reason to doubt them."""
    checks, parts = AnswerChecks(expected_of(given, task)), []
    if isinstance(given, Deployment):
        given = given.suited_to(samples)
        runner, load = Runner(given), core_load(given)
        run = runner.in_chunks(samples, chip)
    size = samples.chunk_size(given) if isinstance(given, Model) else _chunk_size(given, samples)
    with progress(title, len(samples)) as advance:
        for part, rows in samples.chunks(size):
            checks.add_samples(numbers := samples.numbers_of(part), rows)
            if isinstance(given, Model):
                parts.append(given(rows))
                checks.add_outputs(numbers, parts[-1])
            else:
                if runs_in_pieces(runner, rows):
                    for piece in (long := LongRun(runner, rows, chip)):
                        checks.add_peaks(given.program, piece.trains, load)
                    recording = long.recording()
                else:
                    recording = run(rows, part.start)
                checks.add_recording(numbers, recording, load)
                parts.append(recording.outputs)
            advance(len(rows))
    return np.concatenate(parts), checks


def checked_recording(recording: Recording, samples: Samples, task: Task) -> AnswerChecks:
    """The same checks, of a simulation of all the `samples` that has already been run."""
    checks = AnswerChecks(expected_of(recording.deployment, task))
    load = core_load(recording.deployment)
    size = _chunk_size(recording.deployment, samples)
    if recording.trains is None:
        size = max(size // _PIECES, 16)
    for part, rows in samples.chunks(size):
        checks.add_samples(samples.numbers_of(part), rows)
        checks.add_recording(samples.numbers_of(part), recording.of_samples(part), load)
    return checks
