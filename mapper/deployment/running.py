"""Samples through a deployment: the host encodes them, and an engine runs the spikes."""

from collections.abc import Callable
from dataclasses import InitVar, dataclass, replace
from functools import cached_property
from typing import Any, Protocol, cast

import numpy as np

from mapper.deployment.deployment import Deployment
from simulator import Chip, SimulationError, Spikes, Trains
from simulator.chip import Batch, Circuits
from simulator.clocked.stream_engine import Stream, StreamEngine
from simulator.engines import prepare
from snn_base.compiled import in_threads
from snn_base.values import Floats, Ints

# The encoder's product is faster on more samples at once, but many cores need many tasks.
_TASKS, _FEWEST_SAMPLES, _MOST_SAMPLES = 32, 128, 512
_LANES = 64  # the samples that the event engine takes side by side
_TASKS_OF_TRAINS = 4  # a sample of many steps is work enough for a task
_FEWEST_UPDATES = 2_000_000  # of one neuron in one step; less work does not pay for a thread
_MOST_SPIKES = 500_000  # per task, so that a large network's chunk is still several tasks


class Rows(Protocol):
    """[sample, feature] floats, or anything that yields them a slice at a time."""

    def __len__(self) -> int: ...

    def __getitem__(self, part: slice, /) -> Any: ...


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Recording(Spikes):
    """Spikes of a batch of samples. Neurons are numbered as in the deployment, inputs first."""

    deployment: Deployment
    shift: Floats
    """[sample] the model time that the host took off the inputs."""
    trains: Trains | None = None  # of all neurons, where more than their first spikes matter
    uncleared: Ints | None = None  # [sample] in a stream, neurons that did not start it at rest
    ends: Ints | None = None  # [sample] its steps, if some have fewer than the window
    doubted: InitVar[int | None] = None  # only so many first neurons can have a time that is NaN

    def __post_init__(self, doubted: int | None) -> None:
        shape = (len(self.shift), self.deployment.program.n_total)
        if self.chip_times.shape != shape or self.counts.shape != shape:
            raise SimulationError(f"A recording of this deployment has shape {shape}.")
        if np.isnan(self.chip_times[:, :doubted].min(initial=0)):
            raise SimulationError("A spike time is NaN. Check the scale of the inputs.")
        for array in (
            self.shift,
            self.chip_times,
            self.counts,
            self.overflows,
            self.active_updates,
        ):
            array.flags.writeable = False

    @staticmethod
    def of_trains(
        deployment: Deployment, trains: Trains, overflows: Ints, active_updates: Ints
    ) -> "Recording":
        shape, places = (len(trains), trains.n_neurons), (trains.samples, trains.neurons)
        times, counts = np.full(shape, np.inf), np.zeros(shape, np.int64)
        np.minimum.at(times, places, trains.steps)
        np.add.at(counts, places, trains.counts)
        spikes = Spikes(times, counts, overflows, active_updates)
        return Recording(
            deployment=deployment, shift=np.zeros(shape[0]), trains=trains, **vars(spikes)
        )

    @property
    def lengths(self) -> Any:
        """[sample] the window that it was run for."""
        return np.full(len(self.shift), self.deployment.window) if self.ends is None else self.ends

    @property
    def times(self) -> Floats:
        """[sample, output neuron] spikes in the model's own time, `inf` for silence."""
        coding = self.deployment.coding
        return coding.model_times(self.chip_times, coding.outputs) + self.shift[:, None]

    @property
    def events(self) -> Floats | Trains:
        """All that is known of its spikes: the trains, or else the first times."""
        return self.chip_times if self.trains is None else self.trains

    @cached_property
    def decoder_inputs(self) -> Floats:
        return self.deployment.host.decoder_inputs(self.shift, self)

    @property
    def outputs(self) -> Floats:
        """What the host's decoder makes of the spikes."""
        return self.deployment.host.decode(self.decoder_inputs)

    def of_samples(self, part: slice) -> "Recording":
        held = {k: v for k, v in vars(self).items() if k not in ("deployment", "decoder_inputs")}
        arrays = {name: value[part] for name, value in held.items() if value is not None}
        return Recording(deployment=self.deployment, doubted=0, **arrays)

    def __repr__(self) -> str:
        return f"Recording({len(self.shift)} samples of {self.deployment!r})"


class Runner:
    """A deployment whose engine is prepared. `steps` are Brian2's, in continuous time."""

    def __init__(self, deployment: Deployment, engine: str = "native", steps: int | None = None):
        self.deployment, self.engine = deployment, prepare(deployment.program, engine, steps)
        self.engine_name = engine

    def run(
        self,
        rows: Rows,
        chip: Chip | None = None,
        first_trial: int = 0,
        advance: Callable[[int], None] = lambda samples: None,
        encoded: tuple[Floats, Any] | None = None,
    ) -> Recording:
        """Run `rows` on `chip`, or on the nominal chip. Row k is the trial `first_trial + k`.

        `encoded` is `deployment.encode(rows)`, for callers who have it already. A streamed
        deployment takes `rows` as one stream, from rest; `in_chunks` gives that a chunk at a time.
        """
        deployment, count = self.deployment, len(rows)
        if deployment.program.stream_period:
            return Streamed(self, rows, advance).take(count)
        if deployment.coding.carry_over:
            return self._as_one_run(encoded or deployment.encode(rows[:count]), advance)
        record = not deployment.program.single_spikes
        if record and (cast(Any, rows).lengths != deployment.window).any():
            return self._by_length(rows[:count], chip, advance, encoded)
        shift, spikes = np.empty(count), Spikes.blank(deployment.program, count)
        circuits = Circuits(deployment.program, chip)

        def work(part: slice) -> Trains | None:
            shift[part], inputs = (
                (array[part] for array in encoded) if encoded else deployment.encode(rows[part])
            )
            batch = Batch(inputs, circuits, first_trial + part.start, advance, record)
            return self.engine.run(batch, spikes.of_samples(part))

        grain = min(max(-(-count // _TASKS), _FEWEST_SAMPLES), _MOST_SAMPLES)
        fitting = _MOST_SPIKES // deployment.program.n_total
        grain = min(grain, max(1 + fitting, min(_LANES, 8 * fitting)))
        if record:
            fewest = int(_FEWEST_UPDATES // (deployment.program.n_total * deployment.window))
            grain = max(min(grain, -(-count // _TASKS_OF_TRAINS)), fewest)
        parts: Any = in_threads(work, count, grain if self.engine.threaded else max(count, 1))
        trains = Trains.concatenate(parts) if record else None
        # A clocked engine counts its neurons' steps, but may copy the times of the inputs.
        doubted = deployment.program.n_inputs if deployment.profile.stepped else None
        found: Any = vars(spikes) | {"shift": shift, "trains": trains}
        return Recording(deployment=deployment, doubted=doubted, **found)

    def in_chunks(self, rows: Rows, chip: Chip | None = None) -> Callable[[Any, int], Recording]:
        """What runs the next chunk of `rows`, given that chunk and the number of its first row."""
        if not self.deployment.program.stream_period:
            return lambda chunk, first: self.run(chunk, chip, first)
        stream = Streamed(self, rows)
        return lambda chunk, first: stream.take(len(chunk))

    def _by_length(
        self, rows: Any, chip: Chip | None, advance: Callable[[int], None], encoded: Any
    ) -> Recording:
        """Samples of one length run together, and stop at their own end."""
        lengths, inputs = rows.lengths, (encoded or self.deployment.encode(rows))[1]
        runner = self._suited_to(rows) if lengths.max() > self.deployment.window else self
        order = np.argsort(lengths, kind="stable")
        cuts = np.flatnonzero(np.diff(lengths[order])) + 1
        groups = np.split(order, np.union1d(cuts, np.arange(0, len(order), _FEWEST_SAMPLES)[1:]))
        spikes = Spikes.blank(runner.deployment.program, len(rows))
        circuits = Circuits(runner.deployment.program, chip)

        def work(part: slice) -> Any:
            group = groups[part.start]
            # Brian2 builds its network for one length.
            own = runner if self.engine.threaded else self._suited_to(rows[group])
            program, spared = own.deployment.program, own.deployment.window - lengths[group[0]]
            values = circuits if own is runner else Circuits(program, chip)
            batch = Batch(inputs[group], values, 0, advance, True, int(spared))
            trains = own.engine.run(batch, found := Spikes.blank(program, len(group)))
            for name, values in vars(found).items():
                getattr(spikes, name)[group] = values
            return trains

        if self.engine.threaded:
            parts = in_threads(work, len(groups), 1)
        else:
            parts = [work(slice(k, k + 1)) for k in range(len(groups))]
        trains: Any = Trains.concatenate(parts)
        return Recording(
            deployment=runner.deployment,
            shift=np.zeros(len(rows)),
            trains=trains[np.argsort(order)],
            ends=lengths,
            doubted=0,
            **vars(spikes),
        )

    def _suited_to(self, rows: Any) -> "Runner":
        return Runner(self.deployment.suited_to(rows), self.engine_name)

    def _as_one_run(
        self, encoded: tuple[Floats, Trains], advance: Callable[[int], None]
    ) -> Recording:
        """Each sample's inputs follow those of the one before, and nothing is cleared."""
        inputs, coding, count = encoded[1], self.deployment.coding, len(encoded[0])
        steps, lags = int(coding.window), coding.lags.astype(np.int64)
        program = replace(self.deployment.program, latency=count * steps + int(lags.max()))
        batch = Batch(inputs.joined(steps), Circuits(program), record=True)
        run = prepare(program, self.engine_name).run(batch, whole := Spikes.blank(program, 1))
        assert run is not None
        advance(count)
        samples = ((run.steps - lags[run.neurons]) // steps).clip(0, count - 1)
        events = (samples, run.neurons, run.steps - samples * steps, run.counts)
        # The engine counts for the whole run, so each sample gets an even share.
        shares = [
            np.diff(n[0] * np.arange(count + 1) // count)
            for n in (whole.overflows, whole.active_updates)
        ]
        trains = Trains.from_events((count, program.n_total), *events)
        return Recording.of_trains(self.deployment, trains, *shares)


class Streamed:
    """Samples back to back. However they are taken, the chip's run is the same one."""

    def __init__(
        self,
        runner: Runner,
        rows: Rows,
        advance: Callable[[int], None] = lambda samples: None,
    ) -> None:
        self.deployment, self.rows, self.count = runner.deployment, rows, len(rows)
        self.advance, self.taken, self.sent, self.shift = advance, 0, 0, np.zeros(len(rows))
        self.stream = Stream(runner.engine) if isinstance(runner.engine, StreamEngine) else None

    def take(self, count: int) -> Recording:
        """The next samples. Those after them are read too, since they overlap on the chip."""
        part = slice(self.taken, self.taken + count)
        if self.stream is None:
            self.taken += count
            return self._in_brian2.of_samples(part)
        spikes, uncleared = Spikes.blank(self.deployment.program, count), np.empty(count, np.int64)
        grain = 1 + _MOST_SPIKES // self.deployment.program.n_total
        for start in range(0, count, grain):
            piece = slice(start, start + (size := min(grain, count - start)))
            self.taken += size
            if self.sent < (stop := min(self.taken + self.stream.ahead, self.count)):
                self.stream.send(self._inputs(stop))
            found, uncleared[piece] = self.stream.take(size)
            spikes.of_samples(piece).fill(found)
            self.advance(size)
        return self._recording(part, spikes, uncleared)

    def _inputs(self, stop: int) -> Any:
        part, self.sent = slice(self.sent, stop), stop
        self.shift[part], inputs = self.deployment.encode(self.rows[part])
        return inputs

    @cached_property
    def _in_brian2(self) -> Recording:
        from simulator.brian.stream import BrianStream

        whole = BrianStream(self.deployment.program, self._inputs(self.count), self.advance)
        return self._recording(slice(None), *whole.run())

    def _recording(self, part: slice, spikes: Spikes, uncleared: Ints) -> Recording:
        shift = self.shift[part].copy()
        return Recording(
            deployment=self.deployment, shift=shift, uncleared=uncleared, **vars(spikes)
        )
