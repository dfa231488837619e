"""Spikes from a chip or another simulator, in the place of our engine's."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from mapper import Deployment, Recording, Runner, calibration_for
from mapper.fitting.decoder import AnalyticTargets
from mapper.options import in_range
from mapper.pipeline import FIT_SAMPLES, MIN_FIT_SAMPLES
from simulator import Spikes, Trains
from snn_base.rows import sample_hashes
from snn_base.sequences import Sequences
from snn_base.values import Floats, Ints, Mask
from spikeport.analysis.energy.energy import with_parts
from spikeport.analysis.energy.events import Activity
from spikeport.analysis.validation.alignment import best_offset, correlated
from spikeport.data.samples import Samples
from spikeport.data.spike_lists import read_spikes, spikes_name
from spikeport.errors import InputError, listed
from spikeport.results.measurements import Energy, Errors, RecordingFaults
from spikeport.results.report import Report

# Output spikes this many times earlier or later than simulated are in another unit.
_UNIT_FACTOR = 3.0
_PROBE_SAMPLES = 64
_COARSE_WINDOWS = 0.005
_COUNTS = (
    "spikes",
    "repeated",
    "synaptic_events",
    "active_updates",
    "messages",
    "hops",
    "peak_core_events",
    "peak_core_packets",
)
_LEVEL_COUNTS = ("synaptic_events", "messages", "hops", "energy_lower_bound_joules")


class Recorded:
    """A recording, checked against the deployment and the data that it is said to be of."""

    def __init__(
        self, source: Any, unit: str | None, deployment: Deployment, samples: Samples
    ) -> None:
        deployment = deployment.suited_to(samples)
        self.deployment, self.name = deployment, spikes_name(source)
        self.whole_trains = deployment.coding.whole_trains
        self.program, self.outputs = deployment.program, deployment.coding.outputs
        self.list = read_spikes(source, unit, deployment)
        self.counters = self._counters(len(samples.x))
        # A simulator that states its counters has left out no level, however silent.
        complete = self.whole_trains and self.counters is not None
        self._check_numbers(samples, complete)
        self.fired = np.bincount(self.list.neuron, minlength=self.program.n_total) > 0
        self.neurons = np.zeros(self.program.n_total, dtype=bool)  # those that it covers
        for level in self.program.level_slices[1:]:
            self.neurons[level] = np.delete(self.fired[level], self._outputs_in(level)).any()
        self.neurons[self.program.spiking if complete else self.outputs] = True
        self.expected, self.follows_the_data = self._probe(samples)
        self.empty_samples = self.wrong_inputs = self.outside_run = 0

    def _outputs_in(self, level: slice) -> Ints:
        outputs = self.outputs
        return outputs[(outputs >= level.start) & (outputs < level.stop)] - level.start

    def _check_numbers(self, samples: Samples, complete: bool) -> None:
        program, outputs = self.program, self.outputs
        numbering = (
            f"Neurons are numbered from 0, level by level: the inputs are 0 to "
            f"{program.n_inputs - 1}, and the outputs lie from {outputs.min()} to {outputs.max()}."
        )
        if len(unknown := np.unique(self.list.neuron[self.list.neuron >= program.n_total])):
            raise InputError(f"{self.name} has unknown neuron(s) {listed(unknown)}. {numbering}")
        if not (complete or np.isin(outputs, self.list.neuron).any()):
            raise InputError(f"{self.name} has no spike of an output neuron. {numbering}")
        if (last := self.list.sample[-1]) >= len(samples.x):
            shifted = bool(last == len(samples.x) and self.list.sample[0] > 0)
            raise InputError(
                f"{self.name} has sample {last}, but {samples.name} has samples 0 to "
                f"{len(samples.x) - 1}.{' It looks shifted, as if it counted from 1.' * shifted} "
                "Give the data that was played, and number it from 0."
            )

    def _probe(self, samples: Samples) -> tuple[Mask, bool | None]:
        """Compare the first samples with a simulation, and refuse what cannot be right.

        Returns the neurons that usually fire, and whether the recording follows the data.
        """
        runner, outputs = Runner(self.deployment), self.outputs
        telling = np.flatnonzero(self.neurons) if self.whole_trains else outputs
        most = min(_PROBE_SAMPLES, samples.chunk_size(samples, self.program.n_total))
        indices = np.unique(self.list.sample[np.isin(self.list.neuron, telling)])[:most]
        simulated = {}
        for offset in (0, 1, -1, 2):  # 2 is the row of a spreadsheet with a header
            rows = replace(samples, chosen=(indices - offset) % len(samples.x)).rows()
            simulated[offset] = runner.run(rows)
        times, counts = self._times(indices)
        if trains := simulated[0].trains:  # a first spike says little about a whole train
            recorded = counts[:, telling].astype(float)
            rivals = {k: found.counts[:, telling].astype(float) for k, found in simulated.items()}
            both = (trains.steps[self.neurons[trains.neurons]], self._events(indices)[2])
            if len(both[0]):
                self._check_unit(*(np.array([np.quantile(each, 0.9)]) for each in both))
        else:
            self._check_unit(simulated[0].chip_times[:, outputs], times[:, outputs])
            recorded = np.minimum(times[:, outputs], end := self.program.latency)
            rivals = {k: np.minimum(f.chip_times[:, outputs], end) for k, f in simulated.items()}
        if offset := best_offset(recorded, rivals):
            raise InputError(
                f"{self.name} looks shifted: its sample n matches row n {'−+'[offset < 0]} "
                f"{abs(offset)} of {samples.name}, as if it counted from {offset}. Number the "
                "samples from 0."
            )
        usual = np.isfinite(simulated[0].chip_times).mean(axis=0) > 0.5
        return usual, correlated(recorded, rivals[0])

    def _check_unit(self, simulated: Floats, recorded: Floats) -> None:
        both = np.isfinite(simulated) & np.isfinite(recorded)
        if not both.any():
            return
        # A step on top keeps early spikes on a coarse grid from looking far apart.
        floor = self.program.clock.tick or 0.0
        mine, given = (np.abs(times[both]).mean() for times in (simulated, recorded))
        if given > _UNIT_FACTOR * (mine + floor) or mine > _UNIT_FACTOR * given + floor:
            raise InputError(
                f"{self.name}: its output spikes come at {given / max(mine, 1e-300):.3g} times "
                "the simulated time. Check --time-unit, and count each sample's times from "
                "its own start."
            )

    def _counters(self, count: int) -> Ints | None:
        """[2, sample] overflows and active updates, if the recording states them."""
        known = self.list.per_sample
        arrays = list(known.values())
        if len(arrays) < 3 or any(array.shape != arrays[0].shape for array in arrays):
            return None
        indices, counters = known["sample_indices"], np.zeros((2, count), np.int64)
        if (
            any(array.dtype.kind != "i" for array in arrays)
            or not np.isin(indices, range(count)).all()
        ):
            return None
        counters[:, indices] = known["overflows"], known["active_updates"]
        return counters

    def _events(self, indices: Ints) -> tuple[Ints, Ints, Floats, Ints]:
        """The place among `indices`, the neuron, the time and the count of those samples' rows."""
        spikes = self.list
        starts, stops = np.searchsorted(spikes.sample, [indices, indices + 1])
        rows = np.repeat(np.arange(len(indices)), stops - starts)
        chosen = np.concatenate(list(map(np.arange, starts, stops)))
        return rows, spikes.neuron[chosen], spikes.time[chosen], spikes.count[chosen]

    def _times(self, indices: Ints) -> tuple[Floats, Ints]:
        """First times and counts, [sample, neuron]."""
        rows, neurons, time, count = self._events(indices)
        shape = (len(indices), self.program.n_total)
        times, counts = np.full(shape, np.inf), np.zeros(shape, np.int64)
        np.minimum.at(times, (rows, neurons), time)
        np.add.at(counts, (rows, neurons), count)
        return times, counts

    def spikes(self, rows: Any, indices: Ints) -> Spikes:
        """What an engine would return for these samples. Notes what is amiss in them.

        For whole trains, that is a `Recording`.
        """
        known = self.counters
        counters = np.zeros((2, len(rows)), np.int64) if known is None else known[:, indices]
        if self.whole_trains:
            found = Recording.of_trains(self.deployment, self._trains(rows, indices), *counters)
            return replace(found, ends=rows.lengths)
        program, (times, counts) = self.program, self._times(indices)
        inputs, sent = program.level_slices[0], self.deployment.encode(rows)[1]
        heard, blur = counts[:, inputs] > 0, (program.clock.tick or 0) + 1e-3 * program.clock.window
        blur += self.list.resolution
        self.wrong_inputs += int((np.abs(times[:, inputs][heard] - sent[heard]) > blur).sum())
        times[:, inputs], counts[:, inputs] = sent, np.isfinite(sent)
        later = times[:, program.n_inputs :]
        self.empty_samples += int(np.isinf(later).all(axis=1).sum())
        self.outside_run += int(((later < -blur) | (later > 1.1 * program.span)).sum())
        self.outside_run -= int(np.isinf(later).sum())
        return Spikes(times, counts, *counters)

    def _trains(self, rows: Any, indices: Ints) -> Trains:
        """The recorded spikes within each run, beside the inputs that the host sends."""
        program, events = self.program, np.array(self._events(indices))
        sent: Any = self.deployment.encode(rows)[1]
        inputs = np.array([sent.samples, sent.neurons, sent.steps, sent.counts])
        heard, steps = events[1] < program.n_inputs, events[2]
        ends = program.latency - self.deployment.window + rows.lengths
        inside = (steps >= 0) & (steps < ends[events[0].astype(np.int64)])
        shape = (len(rows), int(program.latency), program.n_inputs)
        given, due = (
            Sequences.from_events(shape, *each[[0, 2, 1, 3]].astype(np.int64)).matrix
            for each in (events[:, heard & inside], inputs)
        )
        self.wrong_inputs += int((given - due).maximum(0).sum() + events[3, heard & ~inside].sum())
        self.outside_run += int(events[3, ~heard & ~inside].sum())
        self.empty_samples += len(rows) - len(np.unique(events[0, ~heard]))
        kept = np.hstack([inputs, events[:, ~heard & inside].astype(np.int64)])
        return Trains.from_events((len(rows), program.n_total), *kept)

    def with_fitted_decoder(
        self, samples: Samples, share: float, seed: int
    ) -> tuple[Deployment, Samples]:
        """Fit the decoder to a seeded share of the samples; the others are left to score."""
        if self.whole_trains:
            raise InputError(
                "A spike-train network is read out as in its framework, and has no decoder to "
                "fit. Leave out --fit-decoder."
            )
        deployment, host, source = (
            self.deployment,
            self.deployment.host,
            self.deployment.known_source,
        )
        count = int(in_range("--fit-decoder", share, float, 0, 0.99) * len(samples))
        if count < MIN_FIT_SAMPLES:
            raise InputError(
                f"--fit-decoder {share:g} gives {count} sample(s) to fit; it needs at least "
                f"{MIN_FIT_SAMPLES}. Raise it, or record more."
            )
        order = np.random.default_rng(seed).permutation(len(samples))
        fitted = samples.subset(order[: min(count, FIT_SAMPLES)])
        fitted = fitted.subset(
            np.flatnonzero(calibration_for(source.network).to_fit(deployment, fitted.rows()))
        )
        rows = fitted.rows()
        counters = np.zeros((2, len(rows)), np.int64)
        spikes = Spikes(*self._times(fitted.indices), *counters)
        times = host.decoder_inputs(deployment.encode(rows)[0], spikes)
        best = AnalyticTargets(source.network, host, rows).with_best_decoder(deployment, times)
        passes = [name for name in source.passes if not name.startswith("decoder fit")]
        passes += [f"decoder fit to {len(rows):,} recorded samples"] * bool(best.passes)
        hashes = np.union1d(source.sample_hashes, sample_hashes(rows))
        source = replace(source, passes=tuple(passes), sample_hashes=hashes)
        return replace(best.deployment, source=source), samples.subset(np.sort(order[count:]))

    def completed(self, report: Report, activity: Activity) -> Report:
        """Say what is amiss in the recording, and leave unknown what it does not show."""
        program = self.program
        missing = np.flatnonzero(self.neurons & self.expected & ~self.fired)
        repeated = np.flatnonzero(activity.spikes > activity.first_spikes)
        faults = RecordingFaults(
            missing_neurons=tuple(missing.tolist()),
            repeated_neurons=() if self.whole_trains else tuple(repeated.tolist()),
            unrecorded_neurons=int((~self.neurons[program.n_inputs :]).sum()),
            empty_samples=self.empty_samples,
            wrong_input_spikes=self.wrong_inputs,
            spikes_outside_run=self.outside_run,
            resolution=self.list.resolution / program.clock.window,
            follows_the_data=self.follows_the_data,
        )
        if self.counters is None:
            report = _without_counters(report)
        if faults.unrecorded_neurons:
            report = _without_counts(
                report, self.neurons[program.model_neurons[program.n_inputs :]]
            )
        return report.model_copy(update={"recorded": faults, "warnings": tuple(_warnings(faults))})


def _without_counters(report: Report) -> Report:
    def unknown(energy: Energy) -> Energy:
        if "active updates" not in energy.parts:
            return energy
        return with_parts(energy, energy.parts | {"active updates": None})

    early = report.early_stop
    return report.model_copy(
        update={
            "counts": report.counts.model_copy(update={"overflows": None, "active_updates": None}),
            "energy": unknown(report.energy),
            "early_stop": early and early.model_copy(update={"energy": unknown(early.energy)}),
        }
    )


def _without_counts(report: Report, heard: Mask) -> Report:
    """Counts of a part of the network would pass for the whole."""
    levels, first = [], 0
    for level in report.levels:
        unknown: dict[str, Any] = dict.fromkeys(_LEVEL_COUNTS)
        if not heard[first : first + level.neurons].all():
            unknown |= dict.fromkeys(("spikes", "silent", "repeated", "latency"))
            unknown["deviation"] = Errors()
        levels.append(level.model_copy(update=unknown))
        first += level.neurons
    changes = {
        "levels": tuple(levels),
        "counts": report.counts.model_copy(update=dict.fromkeys(_COUNTS)),
    }
    if "power × time" not in report.energy.parts:
        changes["energy"] = with_parts(report.energy, dict.fromkeys(report.energy.parts))
    if report.placement:
        changes["placement"] = report.placement.model_copy(update={"traffic": ()})
    return report.model_copy(update=changes | {"early_stop": None})


def _warnings(faults: RecordingFaults) -> Iterator[str]:
    if faults.follows_the_data is False:
        yield (
            "The recorded output spikes do not vary with the samples as the simulated ones do. "
            "Check that this is the data that was played, in the same order."
        )
    if faults.resolution > _COARSE_WINDOWS:
        yield (
            f"The recording gives times only to {faults.resolution:.2g} windows, and the deviation "
            "includes that rounding. Save it with more digits, or in a smaller unit."
        )
    if faults.missing_neurons:
        yield (
            f"Neuron(s) {listed(faults.missing_neurons)} fire in simulation but never in the "
            "recording, and count as silent. Check that they were recorded, and their numbers."
        )
    if faults.repeated_neurons:
        yield (
            f"Neuron(s) {listed(faults.repeated_neurons)} fired more than once in a sample; "
            "their first spikes were used."
        )
    if faults.unrecorded_neurons:
        yield (
            f"{faults.unrecorded_neurons} hidden neuron(s) are not in the recording, so their "
            "deviation and the counts that need them are unknown."
        )
    if faults.empty_samples:
        yield (
            f"{faults.empty_samples} scored sample(s) have no spike in the recording, and count "
            "as silent. If only the first N were played, pass --limit N."
        )
    if faults.wrong_input_spikes:
        yield (
            f"{faults.wrong_input_spikes} recorded input spike(s) are not those that this data "
            "encodes to. Check the data, its order, and the neurons' numbers."
        )
    if faults.spikes_outside_run:
        yield f"{faults.spikes_outside_run} recorded spike(s) lie before or well after their run."
