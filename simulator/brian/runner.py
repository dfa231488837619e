"""Many samples in one Brian2 run: copies of the network side by side, and slots in time."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from simulator.brian.library import VectorisedCode, b2, code_target, has_compiler, preferring
from simulator.program import Program
from simulator.spikes import Spikes
from snn_base.values import Floats, Ints

# The copies together have at most this many synapses and neurons, which bounds the memory.
_SYNAPSES = 3_000_000
_NEURONS = 30_000
# Each piece of code takes two seconds to compile, which is what NumPy needs for about this many
# steps of a neuron, or synaptic events. Thresholds and resets are as fast in NumPy.
COMPILE_FROM_EVENTS = 100_000_000

# Unlike a `SpikeGeneratorGroup`, it takes new spikes during a run, and they have a phase.
INPUT = {"model": "due : integer\nphase : 1", "threshold": "t_in_timesteps == due", "reset": ""}
_one_at_a_time = threading.Lock()  # Brian2's preferences and device belong to the process


class Wires(NamedTuple):
    """Synapses of one copy, in the order of their sources, so that a spike's lie together."""

    sources: Ints
    targets: Ints
    weights: Floats
    delays: Floats


class Model(ABC):
    """A program as two Brian2 groups, the input neurons and all others.

    All networks so share the same compiled code. A group holds its levels one after another, and
    a level its copies.
    """

    schedule: tuple[str, ...]
    dt_s: float
    compile_args: Sequence[str] = ()
    event_cost = 1  # of a synaptic event in NumPy, in steps of a neuron
    period: int  # steps per slot, by the end of which no spike is in flight

    def __init__(self, program: Program) -> None:
        self.program, self.copies = program, 0
        self.groups: list[Any] = []
        self.staged: dict[tuple[int, str], Any] | None = None  # in standalone mode, the state
        self.sizes = np.array([level.stop - level.start for level in program.level_slices])
        self.level_of = np.repeat(np.arange(len(self.sizes)), self.sizes)

    @abstractmethod
    def build(self, clock: Any) -> list[Any]:
        """Make `groups`, and return the synapses."""

    @abstractmethod
    def start(self, step: int, samples: Ints, inputs: Floats) -> None:
        """Put every neuron at rest, and load the input spikes of a slot that begins at `step`."""

    @abstractmethod
    def finish(self, step: int, samples: Ints, spikes: Spikes) -> None:
        """Write the results of the slot that began at `step`."""

    @contextmanager
    def building(self, target: Any) -> Iterator[Any]:
        """A clock to build with. `target` is the context that says where the network will run."""
        flags = "codegen.cpp.extra_compile_args_gcc"
        with _one_at_a_time, target, preferring(flags, [*b2.prefs[flags], *self.compile_args]):
            yield b2.Clock(self.dt_s * b2.second, name="spikeport_clock")

    def compile_busiest(self, synapses: list[Any], steps: int, samples: int) -> None:
        """Choose Cython for the code that a run repeats often enough to pay for compiling it."""
        neurons, busy = self.groups[1], []
        if len(neurons) * steps >= COMPILE_FROM_EVENTS:
            busy += [code for code in neurons.contained_objects if code.when.endswith("groups")]
        for each in synapses:
            events = len(each) * samples / self.copies if isinstance(each, b2.Synapses) else 0
            if events and events * self.event_cost >= COMPILE_FROM_EVENTS:
                busy += each.contained_objects
        if busy and has_compiler():
            for code in busy:
                code.codeobj_class = VectorisedCode

    def run(self, steps: int, *others: Any) -> None:
        network = b2.Network(*self.groups, *others, name="spikeport_network")
        network.schedule = list(self.schedule)
        network.run(steps * self.dt_s * b2.second, namespace={})

    def make_groups(self, neuron: dict[str, Any], kind: str, clock: Any) -> Any:
        first, size = self.program.n_inputs, self.program.n_total - self.program.n_inputs
        # Exports need a type's name, which Brian2 takes only for NumPy code.
        types = {name: np.dtype(each).type for name, each in neuron.get("dtype", {}).items()}
        neuron = neuron | {"dtype": types}
        self.groups = [
            b2.NeuronGroup(self.copies * first, **INPUT, clock=clock, name="spikeport_inputs"),
            b2.NeuronGroup(self.copies * size, **neuron, clock=clock, name=f"spikeport_{kind}"),
        ]
        return self.groups[1]

    def span(self, level: int) -> slice:
        """Where a level lies in its group."""
        first = self.sizes[1:level].sum()
        return slice(int(self.copies * first), int(self.copies * (first + self.sizes[level])))

    def state(self, level: int, name: str) -> Any:
        """A level's variable as a writable [copy, neuron] array."""
        variable = self.groups[min(level, 1)].variables[name]
        if self.staged is None:
            values = variable.get_value()
        else:
            blank = np.zeros(variable.size, variable.dtype)
            values = self.staged.setdefault((min(level, 1), name), blank)
        return values[self.span(level)].reshape(self.copies, -1)

    def by_origin(self, *columns: Any) -> Iterator[tuple[int, Wires]]:
        """The synapses that leave each group."""
        order = np.argsort(columns[0], kind="stable")
        from_inputs = np.count_nonzero(columns[0] < self.program.n_inputs)
        for origin, chosen in enumerate(np.split(order, [from_inputs])):
            if len(chosen):
                yield origin, Wires(*(column[chosen] for column in columns))

    def connect(
        self, origin: int, wires: Wires, clock: Any, senders: Any = None, **model: Any
    ) -> Any:
        """Wire every copy alike. `senders` are the sources' places, if their group has others."""
        source, target = self.groups[origin], self.groups[1]
        name = f"{target.name}_from_{source.name}"
        synapses = b2.Synapses(source, target, **model, clock=clock, name=name)
        # Without a namespace, Brian2 warns that our locals have the names of its own.
        senders = self._places(wires.sources) if senders is None else senders
        synapses.connect(i=senders, j=self._places(wires.targets), namespace={})
        return synapses

    def _places(self, neurons: Ints) -> Ints:
        levels, every = self.level_of, np.arange(len(self.level_of))
        firsts = np.array([self.span(level).start for level in range(len(self.sizes))])
        places = firsts[levels] + every - (np.cumsum(self.sizes) - self.sizes)[levels]
        by_copy = places + np.arange(self.copies)[:, None] * self.sizes[levels]
        return by_copy.astype(np.int32).take(neurons, axis=1).ravel()

    def per_synapse(self, values: Any) -> Any:
        """From one value per synapse, or a [copy, synapse] array, in the order of `connect`."""
        return np.broadcast_to(values, (self.copies, np.shape(values)[-1])).ravel()


def copies_for(program: Program, samples: int) -> int:
    synapses = int(program.fan_out.sum())
    return max(1, min(samples, _SYNAPSES // max(synapses, 1), _NEURONS // program.n_total))


def note_inputs(inputs: Floats, spikes: Spikes) -> None:
    spikes.chip_times[:, : inputs.shape[1]] = inputs
    spikes.counts[:, : inputs.shape[1]] = np.isfinite(inputs)


def batches_for(model: Model, count: int) -> Ints:
    """[slot, copy] the samples; spare copies in the last slot repeat the last one."""
    slots = -(-count // copies_for(model.program, count))
    model.copies = -(-count // slots)
    return np.minimum(np.arange(slots * model.copies), count - 1).reshape(slots, -1)


def run_in_slots(
    model: Model, inputs: Floats, spikes: Spikes, advance: Callable[[int], None]
) -> None:
    batches = batches_for(model, len(inputs))
    slots = len(batches)
    note_inputs(inputs, spikes)
    done = 0

    def next_slot() -> None:
        nonlocal done
        if done:
            model.finish((done - 1) * model.period, batches[done - 1], spikes)
            advance(len(np.unique(batches[done - 1])))
        if done < slots:
            model.start(done * model.period, batches[done], inputs[batches[done]])
        done += 1

    with model.building(code_target(compiled=False)) as clock:
        synapses = model.build(clock)
        model.compile_busiest(synapses, slots * model.period, len(inputs))
        steps = cycle(range(model.period))  # reading Brian2's clock would take a tenth of the run

        def each_step() -> None:
            if next(steps) == 0:
                next_slot()

        changeover = b2.NetworkOperation(each_step, clock=clock, when="start")
        model.run(slots * model.period, *synapses, changeover)
        next_slot()
