"""A network of leaky neurons that fire many times, as its framework computes it."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from snn_base.carry import pieces
from snn_base.compiled import in_threads
from snn_base.convolution import Bundle
from snn_base.head import Head
from snn_base.projections import Projection, latest_source, level_slices
from snn_base.sequences import Constant, Sequences, changing_and_constant
from snn_base.values import Floats, Ints, NetworkError, frozen_ints, real_array, require_finite
from snn_models.ends import Affine, check_outputs
from snn_models.model import Model
from snn_models.spike_trains.convention import Convention, seconds
from snn_models.spike_trains.level import LeakyLevel
from snn_models.spike_trains.nir_graph import NirGraph
from snn_models.spike_trains.stepping import Stepper
from snn_models.spike_trains.written import Written

READOUTS = ("count", "mean", "max", "last", "steps")
_CHOICES = {"time_origin": ("zero", "first-event", "tonic"), "input": ("spikes", "currents")}
_MOST_CONSTANT_STEPS = 100_000
_UPDATES_PER_TASK = 4_000_000


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SpikeTrainNetwork(Model):
    """A network of leaky neurons that may fire many times, from a NIR file or a spiking module.

    Each of its `nodes` is a level, whose activity is what it passes on: spikes or potentials.
    A source in an earlier level acts in the same step, and any other one step later. The delays of
    `levels`, in steps, add to that.
    """

    input_shape: tuple[int, ...]
    nodes: tuple[LeakyLevel, ...]
    outputs: Ints
    decoder: Affine
    readout: str
    dt_s: float  # the model's time per step
    bin_s: float  # the data's
    graph: NirGraph | None = None  # what gave the nodes, if anything; other nodes drop it
    written: Written | None = field(default=None, compare=False)  # for NeuroBench's metrics
    carry_over: bool = False
    constant_steps: int | None = None  # if a sample is one input, which is shown for so many steps
    # What the user said of the data. `None` leaves it to the data, and to calibration.
    duration_s: float | None = None
    time_origin: str | None = None
    input: str | None = None
    checked: str | None = None  # how it was compared with the module that it was read from
    head: Head = field(default_factory=Head)
    warnings: tuple[str, ...] = ()

    signed = True
    default_profile = "ideal"
    no_proof = "its neurons fire many times, so a spike does not move one way with each weight"
    fewer_inputs = "on fewer input channels"

    def __post_init__(self) -> None:
        shape = tuple(frozen_ints(self.input_shape, "input_shape").tolist())
        self._set(input_shape=shape, outputs=frozen_ints(self.outputs, "outputs"))
        self._set(nodes=tuple(self.nodes), carry_over=bool(self.carry_over))
        if self.readout not in READOUTS:
            raise NetworkError(f"--readout is {self.readout!r}; give one of {', '.join(READOUTS)}.")
        self._set(dt_s=seconds("--dt", self.dt_s), bin_s=seconds("--bin", self.bin_s))
        self._check_data_flags()
        sources = [latest_source(node.synapses) for node in self.nodes]
        if not self.nodes or max(sources) >= self.level_slices[-1].stop:
            raise NetworkError("The network needs neurons, and synapses that start at them.")
        for node, latest, own in zip(self.nodes, sources, self.level_slices[1:], strict=True):
            if node.max_pool and (latest >= own.start or node.synapses.sparse.delays is not None):
                raise NetworkError(f"The max-pool {node.name!r} must hear earlier levels at once.")
        check_outputs(self.outputs, self.decoder, self.n_inputs, self.n_total)
        if self.graph and self.graph.levels != self.nodes:
            self._set(graph=None)

    def _check_data_flags(self) -> None:
        if self.duration_s is not None:
            self._set(duration_s=seconds("--duration", self.duration_s))
        if (shown := self.constant_steps) is not None:
            if not isinstance(shown, Integral) or not 1 <= shown <= _MOST_CONSTANT_STEPS:
                raise NetworkError(
                    f"--steps is {shown}; give a whole number from 1 to {_MOST_CONSTANT_STEPS:,}."
                )
            self._set(constant_steps=int(shown))
        for name, allowed in _CHOICES.items():
            if (value := getattr(self, name)) not in (None, *allowed):
                flag = "--" + name.replace("_", "-")
                raise NetworkError(f"{flag} is {value!r}; give one of {', '.join(allowed)}.")

    @property
    def n_inputs(self) -> int:
        return math.prod(self.input_shape)

    @cached_property
    def level_slices(self) -> tuple[slice, ...]:
        return level_slices(self.n_inputs, [node.synapses for node in self.nodes])

    @cached_property
    def levels(self) -> tuple[Projection, ...]:  # type: ignore[override]
        return tuple(node.synapses for node in self.nodes)

    @property
    def convention(self) -> Convention | None:
        return self.graph.convention if self.graph else None

    @property
    def level_names(self) -> tuple[str, ...]:
        return tuple(node.name for node in self.nodes)

    @property
    def neurons_by_level(self) -> list[int]:
        """Max-pools, and the sums that they compare, have neither state nor spikes."""
        return [node.synapses.size * (not _passes_through(node)) for node in self.nodes]

    @property
    def level_shapes(self) -> tuple[tuple[int, ...], ...]:
        return tuple(node.shape for node in self.nodes)

    def neuron_order(self, level: int) -> Ints:
        """Our number, within the level, of each neuron in the file's order."""
        return self.nodes[level].order

    @property
    def size(self) -> int:
        """The number of non-zero parameters. A weight or bias that is shared counts once."""
        written = self.graph.nodes if self.graph else self.nodes  # delays may unfold a kernel
        weighted = [node for node in written if not getattr(node, "max_pool", False)]
        arrays = [part.weights for node in weighted for part in node.synapses.parts]
        arrays += [np.unique(node.input_bias + node.cycle_bias) for node in self.nodes]
        return int(sum(map(np.count_nonzero, arrays)))

    @property
    def depth(self) -> int:
        """The length of the longest path, without the edges that close a cycle."""
        depths = [0]
        for level in self.levels:
            heard = level.fan_out(self.n_total)
            earlier = zip(depths, self.level_slices, strict=False)
            depths.append(1 + max((d for d, one in earlier if heard[one].any()), default=0))
        return max(depths)

    @cached_property
    def constant_levels(self) -> int:
        """How many of the first levels keep no state, so that a constant input leaves them so."""
        for index, (node, own) in enumerate(zip(self.nodes, self.level_slices[1:], strict=True)):
            if not _passes_through(node) or node.cycle_bias.any():
                return index
            delayed = any(getattr(part, "delays", None) is not None for part in node.synapses.parts)
            if latest_source(node.synapses) >= own.start or delayed:
                return index
        return len(self.nodes)

    @property
    def constant_neurons(self) -> int:
        """How many of the first neurons, inputs included, pass on the same in every step."""
        return self.level_slices[self.constant_levels].stop if self.constant_steps else 0

    def run(
        self,
        x: Sequences,
        given: Sequence[Sequences] = (),
        stop: int | None = None,
        unread: int = 0,
    ) -> list[Sequences]:
        """The activity of the levels before `stop`. That of the first ones may be `given`.

        The levels before `unread` may come back silent, which spares the time to list them.
        """
        first, stop = len(given), len(self.nodes) if stop is None else stop
        if first >= stop:
            return list(given[:stop])
        if isinstance(x, Constant) and not given and (same := min(self.constant_levels, stop)):
            once = self.run(x.once, stop=same)
            return self.run(x, [Constant(level, x.steps) for level in once], stop, unread)
        last = stop
        while max(map(latest_source, self.levels[first:last])) >= self.level_slices[last].stop:
            last += 1  # a cycle runs whole
        stepper = self._stepper(first, last)
        known, held = changing_and_constant([self._checked(x), *given])

        def work(part: slice) -> list[Sequences]:
            found = stepper.activity(known[part], held[part], self.carry_over, unread - first)
            return found[: stop - first]

        grain = len(x) if self.carry_over else 1 + _UPDATES_PER_TASK // (stepper.size * x.steps)
        parts = in_threads(work, len(x), max(grain, 1)) or [work(slice(0))]
        levels = (Sequences.stacked(list(level)) for level in zip(*parts, strict=True))
        return [*given, *(level.as_long_as(x) for level in levels)]

    def potentials(self, x: Sequences, activity: Sequence[Sequences], level: int) -> Floats:
        """[sample, step, neuron] before each reset, when the level hears this `activity`."""
        known, held = changing_and_constant([self._checked(x), *activity])
        return self._stepper(level, level + 1).potentials(known, held, self.carry_over)

    @cached_property
    def _steppers(self) -> dict[tuple[int, int], Stepper]:
        return {}

    def _stepper(self, first: int, last: int) -> Stepper:
        if (first, last) not in self._steppers:
            start = self.level_slices[first].stop
            self._steppers[first, last] = Stepper(self.nodes[first:last], start, self.n_total)
        return self._steppers[first, last]

    def as_recorded(self, activity: Sequences, level: int) -> Sequences:
        """A level's activity at the steps at which the framework shows it."""
        if not self.nodes[level].recorded_late:
            return activity
        samples, steps, neurons, counts = activity.events()
        steps = steps + 1
        if self.carry_over:
            samples, steps = np.divmod(samples * activity.steps + steps, activity.steps)
            steps[samples == len(activity)] = -1
        shown = Sequences.from_events(activity.shape, samples, steps, neurons, counts)
        return shown.as_long_as(activity)

    @property
    def expectations(self) -> dict[str, Any]:
        return {"rates": True}

    def read_out(self, activity: Sequence[Sequences]) -> Floats:
        """What the decoder reads: [sample, output neuron], or [sample, step, output neuron]."""
        found = np.empty((*self._answers_shape(activity[0]), len(self.outputs)))
        for level, neurons in enumerate(self.level_slices[1:]):
            if (own := (self.outputs >= neurons.start) & (self.outputs < neurons.stop)).any():
                read = activity[level].channels(self.outputs[own] - neurons.start)
                found[..., own] = over_steps(self.as_recorded(read, level), self.readout)
        return found

    def read(self, rows: Sequences) -> Floats:
        """`read_out` of a run, whose other activity is not needed."""
        unread = sum(level.stop <= self.outputs.min() for level in self.level_slices[1:])
        return self.read_out(self.run(rows, unread=int(unread)))

    def _answers_shape(self, rows: Sequences) -> tuple[int, ...]:
        return rows.shape[: 2 if self.readout == "steps" else 1]

    def _outputs(self, rows: Any) -> Floats:
        if is_long(self, rows):
            resumed, parts = Resumed(self), (rows.between(*span) for span in pieces(rows.steps))
            return self.decode(np.hstack([resumed.read_out(resumed.run(part)) for part in parts]))
        return self.decode(self.read(rows))

    def __call__(self, x: Any) -> Floats:
        """The outputs for [sample, step, ...] values, or for one sample as [step, input].

        With `constant_steps`, neither has the axis of the steps.
        """
        rows = self.checked_inputs(x)
        grain = len(rows) if self.carry_over else _UPDATES_PER_TASK // (self.n_total * rows.steps)
        parts = in_threads(lambda part: self._outputs(rows[part]), len(rows), grain + 1)
        outputs = np.concatenate(parts or [np.zeros((*self._answers_shape(rows), self.n_outputs))])
        alone = not isinstance(x, Sequences) and np.ndim(x) == (1 if self.constant_steps else 2)
        return outputs[0] if alone else outputs

    def checked_inputs(self, x: Any) -> Any:
        """`x` as finite `Sequences`."""
        if not isinstance(x, Sequences):
            # Whole numbers stay as they are, since doubles may take eight times the memory.
            array = x if isinstance(x, np.ndarray) and x.dtype.kind in "biu" else real_array(x, "x")
            shape = array.shape
            array = np.atleast_2d(array)[:, None] if self.constant_steps else array
            array = array[None] if array.ndim == 2 else array
            given, own = ([n for n in one if n != 1] for one in (array.shape[2:], self.input_shape))
            if math.prod(given) != self.n_inputs or (
                min(len(given), len(own)) > 1 and given != own
            ):
                raise self._wrong_shape(shape)
            if array.dtype.kind == "f":
                require_finite(array, "x")
            x = Sequences.from_dense(array)
            x = Constant(x, self.constant_steps) if self.constant_steps else x
        return self._checked(x)

    def _checked(self, x: Sequences) -> Sequences:
        if x.shape[2] != self.n_inputs:
            raise self._wrong_shape(x.shape)
        return x

    def _wrong_shape(self, shape: tuple[int, ...]) -> NetworkError:
        wanted = ", ".join(map(str, self.input_shape))
        axes = "samples" if self.constant_steps else "samples, steps"
        return NetworkError(f"x has shape {shape}; the network takes [{axes}, {wanted}].")

    def with_weight_noise(self, share: float, seed: int) -> "SpikeTrainNetwork":
        """Each weight is off by a normal error, whose standard deviation is this share of it."""
        rng = np.random.default_rng(seed)

        def noisy(synapses: Any) -> Any:
            if isinstance(synapses, Bundle):
                return Bundle(tuple(map(noisy, synapses.parts)))
            errors = rng.normal(1, share, synapses.weights.shape)
            return replace(synapses, weights=synapses.weights * errors)

        written: Any = self.graph or self
        nodes = tuple(replace(node, synapses=noisy(node.synapses)) for node in written.nodes)
        return self._read_from(nodes=nodes) if self.graph else replace(self, nodes=nodes)

    def under(self, convention: Convention) -> "SpikeTrainNetwork":
        """Its NIR graph, read by another convention."""
        return replace(self._read_from(convention=convention), dt_s=convention.dt_s, warnings=())

    def _read_from(self, **changes: Any) -> "SpikeTrainNetwork":
        assert self.graph is not None
        graph = replace(self.graph, **changes)
        return replace(self, nodes=graph.levels, graph=graph)

    def rival_readings(self) -> Iterator[tuple[str, Model]]:
        for rules in dict.fromkeys(self.graph.rivals() if self.graph else ()):
            with suppress(NetworkError):  # this convention cannot run the graph
                if rules != self.convention:
                    yield rules.flags, (rival := self.under(rules))
                    if self.readout != "steps" and any(n.output != "spikes" for n in rival.nodes):
                        for other in (
                            one for one in READOUTS if one not in (self.readout, "steps")
                        ):
                            yield f"{rules.flags} --readout {other}", replace(rival, readout=other)


def _passes_through(node: LeakyLevel) -> bool:
    forgets = (node.current_decay == 1).all() and (node.potential_decay == 1).all()
    return bool(forgets and node.firing.never)


def over_steps(values: Sequences, readout: str) -> Floats:
    if readout == "steps":
        return values.dense()
    if readout == "max":
        own = np.arange(values.steps)[:, None] < values.lengths[:, None, None]
        return values.dense().max(axis=1, where=own, initial=-np.inf)
    if readout == "last":
        return values.matrix[np.arange(len(values)) * values.steps + values.lengths - 1].toarray()
    return values.totals() / (values.lengths[:, None] if readout == "mean" else 1)


def is_long(network: SpikeTrainNetwork, rows: Sequences) -> bool:
    """Whether `rows` are one recording that is scored by step, and worth cutting into pieces."""
    by_step = network.readout == "steps" and not (network.carry_over or network.constant_steps)
    return by_step and len(rows) == 1 and len(pieces(rows.steps)) > 1


class Resumed(SpikeTrainNetwork):
    """Each call goes on where the same call ended before, so make it once for each piece."""

    _carrying: dict[tuple[int, int], Stepper]
    _last_steps: dict[int, Any]  # by level, the spikes that are recorded in the next piece

    def __init__(self, network: SpikeTrainNetwork) -> None:
        vars(self).update(vars(network), _carrying={}, _last_steps={})

    def _stepper(self, first: int, last: int) -> Stepper:
        if (first, last) not in self._carrying:
            self._carrying[first, last] = stepper = copy(super()._stepper(first, last))
            stepper.carries = {}
        return self._carrying[first, last]

    def as_recorded(self, activity: Sequences, level: int) -> Sequences:
        shown = super().as_recorded(activity, level)
        if not self.nodes[level].recorded_late:
            return shown
        before = self._last_steps.get(level)
        self._last_steps[level] = activity.between(activity.steps - 1, activity.steps)
        if before is None:
            return shown
        return Sequences(shown.matrix + before.lasting(shown.steps).matrix, shown.steps)
