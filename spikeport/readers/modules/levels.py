"""The levels that the module's result depends on, in the order in which they act."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from snn_base.capacity import check_counts
from snn_base.convolution import Convolution
from snn_base.values import Ints, NetworkError
from snn_models.spike_trains.geometry import Geometry
from snn_models.spike_trains.level import LeakyLevel
from snn_models.spike_trains.pools import max_pool_level
from spikeport.readers.linear.expression import Expression
from spikeport.readers.linear.taps import ends, renumbered
from spikeport.readers.modules.operations import NotModelledError, refusal
from spikeport.readers.modules.pullback import Heard, Pullback, Source, is_direct
from spikeport.readers.modules.readout import Readout
from spikeport.readers.modules.running import naming
from spikeport.readers.nir.geometry import along
from spikeport.readers.onnx.builder import synapses_of


class Levels:
    """`sources` has what each level stands for. `kind` is the readout that the network gets."""

    def __init__(self, back: Pullback, readout: Readout, kind: str, origin: str) -> None:
        self.back, self.origin = back, origin
        self.result = self._result(readout, {kind, readout.kind})
        self.sources = self._in_order(self._reached())
        self._names: Counter[str] = Counter()

    def parts(self) -> dict[str, Any]:
        """The network's nodes and ends."""
        built = {
            one: synapses_of(_heard(one).values) for one in self.sources if one.windows is None
        }
        numbers, count = {self.back.input: np.arange(self.back.input.size)}, self.back.input.size
        for source in self.sources:
            order = np.argsort(built[source][0]) if source in built else np.arange(source.size)
            numbers[source], count = count + order, count + source.size
        self.numbers = numbers  # ours, of each source's neurons
        ours, lags = np.zeros((2, self.back.n_taps), np.int64)
        for (source, lag), taps in self.back.taps.items():
            ours[taps], lags[taps] = numbers.get(source, 0), lag
        nodes = []
        for source in self.sources:
            if source.windows is not None:
                windows = np.append(ours, -1)[source.windows]
                nodes.append(max_pool_level(self._name(source), windows, shape=source.shape))
            else:
                # A source that is not in an earlier level acts a step later by itself.
                delays = 1.0 * np.maximum(lags - (ours >= numbers[source].min()), 0)
                nodes.append(self._level(source, *built[source], ours, delays))
        check_counts(count, sum(int(node.synapses.fan_in.sum()) for node in nodes))
        outputs, decoder = ends(self.result.values.expanded(), ours)
        return {"nodes": tuple(nodes), "outputs": outputs, "decoder": decoder}

    def _result(self, readout: Readout, kinds: set[str]) -> Heard:
        """What the decoder computes. A readout that is linear in time may come before it."""
        heard = readout.each_step
        plain = all(source is not self.back.input and not lag for source, lag in heard.blocks)
        commutes = "max" not in kinds and not ("count" in kinds and heard.values.constant.any())
        if not plain or not (commutes or is_direct(heard)):
            sums = Source("output", heard.values.shape, heard=heard)
            heard = Heard(Expression.of_neurons(self.back.block(sums, 0)), ((sums, 0),))
        return replace(heard, values=heard.values + Expression.of_constant(readout.offset))

    def _reached(self) -> list[Source]:
        found, waiting = {self.back.input: None}, [self.result]
        while waiting:
            for source, _ in waiting.pop().blocks:
                if source not in found:
                    found[source], source.heard = None, source.heard or self._input_of(source)
                    waiting.append(source.heard)
        return list(found)[1:]

    def _input_of(self, source: Source) -> Heard:
        """As it is in the last step, by which every delayed path has been taken."""
        layer, back = source.layer, self.back
        assert layer is not None
        call = layer.calls[-1]
        assert call.heard is not None
        ids = layer.adapter.steps(torch.from_numpy(call.heard.ids))[-1].numpy()
        ids = np.broadcast_to(ids, call.shape[1:])[back.sample]
        # The samples of the check may never set off a change, such as a clamp.
        for operation, *_ in (one for own in call.state for one in back.origins(own.ids.ravel())):
            if operation.name not in ("neurons", "constant", "to_copy"):
                raise refusal(operation, f"which changes the state of {layer.name!r}")
        heard = back.heard(ids.ravel(), back.run.steps - 1)
        with naming(self.origin, layer.name):
            weights = layer.adapter.recurrent(layer.shape)
        if weights is None:
            return heard
        spikes = back.of(layer, "spikes")
        listed = weights @ Expression.of_neurons(back.block(spikes, 1)).listed
        values = heard.values + Expression((source.size,), np.zeros(source.size), listed)
        return Heard(values, (*heard.blocks, (spikes, 1)))

    def _in_order(self, reached: list[Source]) -> list[Source]:
        """Layers keep the order of their calls. A pool comes just before whatever needs it."""
        placed = {self.back.input: None}

        def place(source: Source) -> None:
            if source not in placed:
                for before in (one for one, lag in _heard(source).blocks if not lag):
                    place(before)
                placed[source] = None

        def rank(source: Source) -> tuple[float, bool]:
            return source.layer.calls[0].number if source.layer else np.inf, source.kind != "spikes"

        for source in sorted(reached, key=rank):
            place(source)
        return list(placed)[1:]

    def _name(self, source: Source) -> str:
        """A layer whose spikes and potentials are both used is two levels."""
        twin = source.layer and source.kind != "spikes" and self._names[source.name]
        name = f"{source.name}.potential" if twin else source.name
        self._names[name] += 1
        return name if self._names[name] == 1 else f"{name}#{self._names[name]}"

    def _level(self, source: Source, order: Ints, parts: Any, ours: Ints, delays: Any) -> Any:
        heard, own = _heard(source), {"potential_decay": 1.0}
        values: dict[str, Any] = own
        if layer := source.layer:
            with naming(self.origin, layer.name):
                values = layer.adapter.values(layer.shape) | {"output": source.kind}
        values["input_bias"] = heard.values.constant + values.get("input_bias", 0)
        values = {key: one[..., order] if np.ndim(one) else one for key, one in values.items()}
        try:
            synapses = renumbered(parts, ours, delays)
        except NetworkError:
            raise NotModelledError(
                f"a path by which {source.name!r} hears one neuron at several steps, as from a "
                "filter or a trace of its own; use one of the framework's neurons for that"
            ) from None
        values |= {"shape": source.shape or None, "order": np.argsort(order)}
        geometry = _geometry(heard, source, isinstance(synapses, Convolution))
        return LeakyLevel(name=self._name(source), synapses=synapses, geometry=geometry, **values)


def _heard(source: Source) -> Heard:
    assert source.heard is not None
    return source.heard


def _geometry(heard: Heard, source: Source, shared: bool) -> Geometry | None:
    """`None` unless only pools and then one layer of weights lead to it from a single level."""
    path = heard.path
    if len(heard.blocks) != 1 or not path or shared != (path[-1]["type"] == "Conv2d"):
        return None
    (before, _), image = heard.blocks[0], path[0].get("given", ())
    found = along(path, image if len(image) == 3 else before.shape)
    if found is None or np.prod(found.source) != before.size:
        return None
    whole = np.prod(path[-1]["given"]) == found.source[0] * np.prod(found.pooled)
    return (
        found if whole and source.size == len(path[-1]["weight"]) * np.prod(found.sides) else None
    )
