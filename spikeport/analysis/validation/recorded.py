"""Spikes from a chip or another simulator, in the place of our engine's."""

from dataclasses import replace
from typing import Any

import numpy as np

from mapper import Deployment, Recording, Runner, calibration_for
from mapper.deployment.first_spikes import FirstSpikeCoding
from mapper.fitting.decoder import AnalyticTargets
from mapper.options import in_range
from mapper.pipeline import FIT_SAMPLES, MIN_FIT_SAMPLES
from simulator import Chip, Spikes, Trains
from simulator.chip import Batch, Circuits
from simulator.engines import native_engine
from snn_base.rows import sample_hashes
from snn_base.sequences import Sequences
from snn_base.values import Floats, Ints, Mask
from spikeport.analysis.energy.events import Activity
from spikeport.analysis.validation.alignment import best_offset, correlated
from spikeport.analysis.validation.recording_faults import (
    fault_warnings,
    without_counters,
    without_counts,
)
from spikeport.analysis.validation.tally import Worst
from spikeport.data.samples import Samples
from spikeport.data.spike_lists import read_spikes, spikes_name
from spikeport.errors import InputError, listed
from spikeport.results.records.checks import RecordingFaults
from spikeport.results.records.examples import Example, TrainsExample
from spikeport.results.report import Report

# Output spikes this many times earlier or later than simulated are in another unit.
_UNIT_FACTOR = 3.0
_PROBE_SAMPLES = 64
_MOST_SHOWN_STEPS = 2000
_TRACES = 5
Rivals = tuple[Floats, dict[int, Floats]]


class Recorded:
    """A recording, checked against the deployment and the data that it is said to be of."""

    def __new__(cls, source: Any = None, unit: Any = None, deployment: Any = None, *_: Any) -> Any:
        """The class is that of the deployment's family; a copy keeps its own."""
        return super().__new__(cls if deployment is None else family_of(deployment))

    def __init__(
        self,
        source: Any,
        unit: str | None,
        deployment: Deployment,
        samples: Samples,
        probed: bool = True,
    ) -> None:
        """Only a recording that is `probed` is held against a simulation."""
        deployment = deployment.suited_to(samples)
        self.deployment, self.name = deployment, spikes_name(source)
        self.program, self.outputs = deployment.program, deployment.coding.outputs
        self.list = read_spikes(source, unit, deployment)
        self.counters = self._counters(len(samples.x))
        self.neurons = self._covered()
        self._check_numbers(samples, complete=bool(self.neurons.any()))
        self.fired = np.bincount(self.list.neuron, minlength=self.program.n_total) > 0
        for level in self.program.level_slices[1:]:
            self.neurons[level] |= np.delete(self.fired[level], self._outputs_in(level)).any()
        self.neurons[self.outputs] = True
        found = self._probe(samples) if probed else (np.zeros_like(self.fired), None)
        self.expected: Mask = found[0]
        self.follows_the_data: bool | None = found[1]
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
            hint = " It looks shifted, as if it counted from 1." if shifted else ""
            raise InputError(
                f"{self.name} has sample {last}, but {samples.name} has samples 0 to "
                f"{len(samples.x) - 1}.{hint} Give the data that was played, and number it "
                "from 0."
            )

    def _probe(self, samples: Samples) -> tuple[Mask, bool | None]:
        """Compare the first samples with a simulation, and refuse what cannot be right.

        Returns the neurons that usually fire, and whether the recording follows the data.
        """
        runner, telling = Runner(self.deployment), self._telling()
        most = min(_PROBE_SAMPLES, samples.chunk_size(samples, self.program.n_total))
        indices = np.unique(self.list.sample[np.isin(self.list.neuron, telling)])[:most]
        simulated = {}
        for offset in (0, 1, -1, 2):  # 2 is the row of a spreadsheet with a header
            rows = replace(samples, chosen=(indices - offset) % len(samples.x)).rows()
            simulated[offset] = runner.run(rows)
        recorded, rivals = self._probed(indices, simulated)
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
        """What an engine would return for these samples. Notes what is amiss in them."""
        known = self.counters
        counters = np.zeros((2, len(rows)), np.int64) if known is None else known[:, indices]
        return self._spikes(rows, indices, counters)

    def _spikes(self, rows: Any, indices: Ints, counters: Ints) -> Spikes:
        raise NotImplementedError

    def _probed(self, indices: Ints, simulated: dict[int, Recording]) -> Rivals:
        """What tells the samples apart, in the recording and in each simulation."""
        raise NotImplementedError

    def with_fitted_decoder(
        self, samples: Samples, share: float, seed: int
    ) -> tuple[Deployment, Samples]:
        """Fit the decoder to a seeded share of the samples; the others are left to score."""
        raise NotImplementedError

    def _covered(self) -> Mask:
        """The neurons that it is known to cover, even if it has no spike of them."""
        return np.zeros(self.program.n_total, dtype=bool)

    def _telling(self) -> Ints:
        return self.outputs

    def _repeated(self, activity: Activity) -> tuple[int, ...]:
        return ()

    def completed(self, report: Report, activity: Activity) -> Report:
        """Say what is amiss in the recording, and leave unknown what it does not show."""
        program = self.program
        missing = np.flatnonzero(self.neurons & self.expected & ~self.fired)
        faults = RecordingFaults(
            missing_neurons=tuple(missing.tolist()),
            repeated_neurons=self._repeated(activity),
            unrecorded_neurons=int((~self.neurons[program.n_inputs :]).sum()),
            empty_samples=self.empty_samples,
            wrong_input_spikes=self.wrong_inputs,
            spikes_outside_run=self.outside_run,
            resolution=self.list.resolution / program.clock.window,
            follows_the_data=self.follows_the_data,
        )
        if self.counters is None:
            report = without_counters(report)
        if faults.unrecorded_neurons:
            heard = self.neurons[program.model_neurons]
            spans = self.deployment.known_source.network.level_slices[1:]
            report = without_counts(report, [heard[span] for span in spans])
        return report.model_copy(
            update={"recorded": faults, "warnings": tuple(fault_warnings(faults))}
        )


class FirstSpikes(Recorded):
    def _probed(self, indices: Ints, simulated: dict[int, Recording]) -> Rivals:
        outputs, end = self.outputs, self.program.latency
        times = self._times(indices)[0][:, outputs]
        self._check_unit(simulated[0].chip_times[:, outputs], times)
        rivals = {k: np.minimum(each.chip_times[:, outputs], end) for k, each in simulated.items()}
        return np.minimum(times, end), rivals

    def _repeated(self, activity: Activity) -> tuple[int, ...]:
        return tuple(np.flatnonzero(activity.spikes > activity.first_spikes).tolist())

    def _spikes(self, rows: Any, indices: Ints, counters: Ints) -> Spikes:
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

    def with_fitted_decoder(
        self, samples: Samples, share: float, seed: int
    ) -> tuple[Deployment, Samples]:
        deployment = self.deployment
        host, source = deployment.host, deployment.known_source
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
        passes += [f"decoder fit to {len(rows):,} recorded samples"] if best.passes else []
        hashes = np.union1d(source.sample_hashes, sample_hashes(rows))
        source = replace(source, passes=tuple(passes), sample_hashes=hashes)
        return replace(best.deployment, source=source), samples.subset(np.sort(order[count:]))

    @staticmethod
    def example(
        deployment: Deployment, samples: Samples, worst: Worst, outputs: Ints, chip: Chip
    ) -> Example:
        """The sample with the largest deviation of its `outputs`."""
        program, coding = deployment.program, deployment.coding
        inputs = coding.encode(samples.rows(slice(worst.position, worst.position + 1)))[1]
        by_time = outputs[np.argsort(worst.analytic[0, outputs])]
        shown = by_time[np.unique(np.linspace(0, len(by_time) - 1, _TRACES).astype(int))]
        neurons = program.model_neurons[program.n_inputs + shown]
        batch = Batch(inputs, Circuits(program, chip), worst.position)
        at, potentials = native_engine(program).traces(batch, neurons)
        return Example(
            sample=int(samples.numbers_of()[worst.position]),
            chip=worst.chip,
            first_neuron=program.n_inputs,
            analytic=worst.analytic[0],
            deployed=worst.deployed[0],
            outputs=outputs,
            bounds=worst.bounds,
            level_ends=_level_ends(deployment),
            trace_neurons=shown,
            trace_times=(at[:, None] - coding.lags[neurons]) / coding.clock.window,
            potentials=potentials,
        )


class SpikeTrains(Recorded):
    def _covered(self) -> Mask:
        """A simulator that states its counters has left out no level, however silent."""
        covered = super()._covered()
        covered[self.program.spiking] = self.counters is not None
        return covered

    def _telling(self) -> Ints:
        return np.flatnonzero(self.neurons)

    def _probed(self, indices: Ints, simulated: dict[int, Recording]) -> Rivals:
        """A first spike says little about a whole train, so the counts are compared."""
        trains: Any = simulated[0].trains
        both = (trains.steps[self.neurons[trains.neurons]], self._events(indices)[2])
        if len(both[0]):
            self._check_unit(*(np.array([np.quantile(each, 0.9)]) for each in both))
        rivals = {k: each.counts[:, self.neurons].astype(float) for k, each in simulated.items()}
        return self._times(indices)[1][:, self.neurons].astype(float), rivals

    def _spikes(self, rows: Any, indices: Ints, counters: Ints) -> Recording:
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
        trains = Trains.from_events((len(rows), program.n_total), *kept)
        return replace(Recording.of_trains(self.deployment, trains, *counters), ends=rows.lengths)

    def with_fitted_decoder(self, samples: Samples, share: float, seed: int) -> Any:
        raise InputError(
            "A spike-train network is read out as in its framework, and has no decoder to "
            "fit. Leave out --fit-decoder."
        )

    @staticmethod
    def example(
        deployment: Deployment, samples: Samples, worst: Worst, outputs: Ints, chip: Chip
    ) -> TrainsExample:
        sample = int(samples.numbers_of()[worst.position])
        steps = min(length := int(worst.analytic.lengths[0]), _MOST_SHOWN_STEPS)
        both = (worst.analytic.lasting(steps), worst.deployed.lasting(steps))
        analytic, deployed = (np.array(each.events()[1:3]) for each in both)
        levels = _level_ends(deployment), deployment.known_source.network.level_names
        return TrainsExample(
            sample, worst.chip, steps, *levels, analytic, deployed, steps == length
        )


def _level_ends(deployment: Deployment) -> tuple[int, ...]:
    network = deployment.known_source.network
    return tuple(level.stop - network.n_inputs for level in network.level_slices[1:])


def family_of(deployment: Deployment) -> type[FirstSpikes | SpikeTrains]:
    """Validation's one fork."""
    return FirstSpikes if isinstance(deployment.coding, FirstSpikeCoding) else SpikeTrains
