"""Follow recorded numbers back to the inputs, spikes and potentials that they were made of."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from snn_base.values import Ints
from spikeport.readers.linear.expression import Expression, stacked
from spikeport.readers.modules.calls import MixingError
from spikeport.readers.modules.operations import RULES, NotModelledError, refusal
from spikeport.readers.modules.recording import Operation
from spikeport.readers.modules.running import Layer, Run


@dataclass(eq=False)
class Source:
    """The input or a level: a layer's spikes or potentials, a max-pool, or plain sums."""

    name: str
    shape: tuple[int, ...]
    layer: Layer | None = None
    kind: str = "spikes"
    heard: "Heard | None" = None
    windows: Ints | None = None  # of a max-pool: [neuron, tap] taps, or −1 for padding

    @property
    def size(self) -> int:
        return math.prod(self.shape)


Block = tuple[Source, int]  # and how many steps ago it gave its values


@dataclass(frozen=True)
class Heard:
    values: Expression
    blocks: tuple[Block, ...]
    path: list[dict[str, Any]] = field(default_factory=list)  # pools, weights and sums on the way


class Pullback:
    """Expressions are over *taps*: the neurons of a block, in the framework's order.

    One sample stands for all. It is the last, which a wrong guess of the axes seldom hits.
    """

    def __init__(self, run: Run) -> None:
        assert run.recording is not None
        self.run, self.sample = run, len(run.x) - 1
        self.operations = run.recording.operations
        self.input = Source("input", run.style.shape)
        self.taps: dict[Block, Ints] = {}
        self.path: list[dict[str, Any]] = []
        self._firsts = np.array([operation.first for operation in self.operations])
        self._sources: dict[Any, Source] = {}
        self._blocks: dict[Block, None] = {}
        self._now = self.n_taps = 0

    def heard(self, ids: Ints, step: int) -> Heard:
        """These numbers, as seen from that step."""
        outer = self._now, self._blocks, self.path
        self._now, self._blocks, self.path = step, {}, []
        try:
            return Heard(self.pull(ids), tuple(self._blocks), self.path)
        finally:
            self._now, self._blocks, self.path = outer

    def pull(self, ids: Ints) -> Expression:
        parts, positions = [], []
        for operation, places, where in self.origins(ids.ravel()):
            parts.append(self._made_by(operation, places))
            positions.append(where)
        if len(parts) == 1:
            return replace(parts[0], shape=ids.shape)
        self.path.append({"type": "Sum"})
        return stacked(parts).take(np.argsort(np.concatenate(positions)).reshape(ids.shape))

    def _made_by(self, operation: Operation, places: Ints) -> Expression:
        if operation.name in ("input", "neurons"):
            return self._given(operation, places)
        if operation.name not in RULES:
            raise refusal(operation)
        return RULES[operation.name](self, operation, places)

    def origins(self, ids: Ints) -> Iterator[tuple[Operation, Ints, Ints]]:
        """Each operation that gave some of the ids, their places in its result, and in `ids`."""
        numbers = np.searchsorted(self._firsts, ids, "right") - 1
        for number, where in _groups(numbers):
            yield self.operations[number], ids[where] - self._firsts[number], where

    def of(self, layer: Layer, kind: str) -> Source:
        if (layer, kind) not in self._sources:
            self._sources[layer, kind] = Source(layer.name, layer.shape, layer, kind)
        return self._sources[layer, kind]

    def block(self, source: Source, lag: int) -> Ints:
        if (source, lag) not in self.taps:
            self.taps[source, lag] = self.n_taps + np.arange(source.size)
            self.n_taps += source.size
        self._blocks[source, lag] = None
        return self.taps[source, lag]

    def bounds(self, values: Expression) -> tuple[float, float]:
        """No element is ever outside these. Only spikes are known to have any."""
        values, most = values.expanded(), np.zeros(self.n_taps)
        for (source, _), taps in self.taps.items():
            if np.isin(taps, values.listed.indices).any():
                low, most[taps] = self._range(source)
                if low < 0:
                    return -np.inf, np.inf
        most = most[: values.listed.shape[1]]
        low, high = (part(0) @ most for part in (values.listed.minimum, values.listed.maximum))
        return (values.constant + low).min(), (values.constant + high).max()

    def _range(self, source: Source) -> tuple[float, float]:
        if source.layer and source.kind == "spikes":
            return 0, source.layer.adapter.terms().get("spikes_per_step", 1) or np.inf
        if source.heard and not source.layer:
            return self.bounds(source.heard.values)
        return -np.inf, np.inf

    def _given(self, operation: Operation, places: Ints) -> Expression:
        source, steps, samples, neurons = self._located(operation, places)
        if (samples != self.sample).any():
            raise MixingError("it mixed the samples")
        if steps.max() > self._now:
            raise MixingError("one of its steps used a later one")
        taps = np.empty(len(places), np.int64)
        for step, where in _groups(steps):
            taps[where] = self.block(source, self._now - step)[neurons[where]]
        return Expression.of_neurons(taps)

    def _located(self, operation: Operation, places: Ints) -> tuple[Source, Ints, Ints, Ints]:
        """The source, and the step, sample and neuron of each of these places."""
        if operation.name == "input":
            samples, steps, neurons = np.unravel_index(places, self.run.x.shape)
            steps = np.full_like(steps, self._now) if self.run.style.constant else steps
            return self.input, steps, samples, neurons
        call = operation.arguments["call"]
        source = self.of(call.layer, operation.arguments["kind"])
        if "last" in operation.arguments:
            samples, neurons = np.divmod(places, source.size)
            return (
                source,
                np.full_like(places, call.first_step + call.shape[0] - 1),
                samples,
                neurons,
            )
        own = torch.arange(math.prod(operation.shape))
        ranks = torch.empty_like(own)
        ranks[call.layer.adapter.steps(own.view(operation.shape)).flatten()] = own
        steps, samples, neurons = np.unravel_index(
            ranks.numpy()[places], (*call.shape[:2], source.size)
        )
        return source, call.first_step + steps, samples, neurons

    def max_pool(self, name: str, ids: Ints, windows: Ints) -> Expression:
        """A pool is known by what it hears, or each step would make another."""
        heard = self.heard(ids, self._now)
        if not heard.blocks:
            raise NotModelledError("a max-pool that does not hear the data")
        if lag := min(lag for _, lag in heard.blocks):
            heard = self.heard(ids, self._now - lag)
        key = (windows.shape, windows.tobytes(), *_signature(heard.values))
        if key not in self._sources:
            self._sources[key] = self._new_pool(name or "max-pool", heard, windows)
        pool = self._sources[key]
        return Expression.of_neurons(self.block(pool, lag).reshape(pool.shape))

    def _new_pool(self, name: str, heard: Heard, windows: Ints) -> Source:
        if not is_direct(heard):
            sums = Source(f"{name}.input", heard.values.shape, heard=heard)
            outer = dict(self._blocks)
            heard = Heard(Expression.of_neurons(self.block(sums, 0)), ((sums, 0),))
            self._blocks = outer
        taps = np.append(heard.values.listed.indices, -1)[windows]
        return Source(name, taps.shape[:-1], heard=heard, windows=taps.reshape(-1, taps.shape[-1]))


def is_direct(heard: Heard) -> bool:
    """Whether each element is one neuron's value in this step, unchanged."""
    values = heard.values
    if values.shared or values.constant.any() or any(lag for _, lag in heard.blocks):
        return False
    return bool((values.fan_in == 1).all() and np.allclose(values.listed.data, 1, 1e-12, 0))


def _groups(keys: Ints) -> Iterator[tuple[int, Ints]]:
    order = np.argsort(keys, kind="stable")
    for where in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
        yield int(keys[where[0]]), where


def _signature(values: Expression) -> Iterator[bytes]:
    arrays = [values.constant, values.listed.indptr, values.listed.indices, values.listed.data]
    for term in values.shared:
        arrays += [term.convolution.sources, term.convolution.weights, term.places, term.scales]
    return (array.tobytes() for array in arrays)
