"""The module's own layers of weights, for NeuroBench's metrics."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from torch import nn

from snn_base.values import Floats, Ints
from snn_models.spike_trains.written import Written, WrittenLayer
from spikeport.readers.linear.expression import Expression
from spikeport.readers.linear.written import written_layer
from spikeport.readers.modules.calls import WrongCallError
from spikeport.readers.modules.neurons.base import floats
from spikeport.readers.modules.operations import NotModelledError
from spikeport.readers.modules.pullback import Heard, Pullback, Source
from spikeport.readers.modules.recording import Operation, Traced
from spikeport.readers.nir.linear import node_windows

_WEIGHTED = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d)
_MOST_USES = 8  # of one layer on a whole sequence; more calls than these are single steps
_WINDOW = ("stride", "padding", "dilation")


def written(module: Any, back: Pullback, numbers: Mapping[Source, Ints]) -> Written:
    """`numbers` has our number of each neuron, for the sources that the network holds."""
    parts = dict(nn.Module.named_modules(module))
    weights = [floats(part.weight) for part in parts.values() if isinstance(part, _WEIGHTED)]
    counter = _Counter(back, numbers)
    products, cycles = _products(back.operations), list(counter.cycles())
    # NeuroBench sees only torch's own layers. Rockpool and Norse multiply by themselves.
    weights += [w for w, calls in products if not isinstance(parts[calls[0].scope], _WEIGHTED)]
    weights += [weight for _, weight, part in cycles if part is None]
    try:
        layers = [layer for one in products for layer in counter.of_calls(*one, parts)]
        layers += [counter.of_cycle(*one) for one in cycles]
    except (NotModelledError, WrongCallError):
        layers = []  # one of them takes something that the network does not compute
    stored = (*nn.Module.parameters(module), *nn.Module.buffers(module))
    return Written(
        layers=tuple(layers),
        footprint_bytes=sum(each.numel() * each.element_size() for each in stored),
        weights=sum(weight.size for weight in weights),
        zero_weights=sum(int(np.sum(weight == 0)) for weight in weights),
    )


def _operands(operation: Operation) -> tuple[Traced, Any, bool] | None:
    """The input, the weights as [out, in, …], and whether the input has its rows last."""
    given = operation.arguments
    if operation.name == "convolution" and not given["transposed"]:  # which NeuroBench skips
        found = given["input"], given["weight"], False
    elif operation.name in ("mm", "addmm", "bmm"):
        left, right = given["mat1" if operation.name == "addmm" else "self"], given["mat2"]
        found = (left, right, False) if isinstance(left, Traced) else (right, left, True)
    else:
        return None
    heard, weight, flipped = found
    if not isinstance(heard, Traced) or isinstance(weight, Traced):
        return None
    if operation.name != "convolution":
        weight = weight[-1] if weight.ndim == 3 else weight
        weight = weight if flipped else weight.T
    return heard, weight, flipped


def _products(operations: list[Operation]) -> list[tuple[Floats, list[Operation]]]:
    """The weights of each layer, and all its calls."""
    found: dict[Any, tuple[Floats, list[Operation]]] = {}
    for operation in operations:
        if operands := _operands(operation):
            weight = operands[1].detach().float().numpy()
            key = operation.scope, weight.shape, weight.tobytes()
            found.setdefault(key, (weight, []))[1].append(operation)
    return list(found.values())


class _Counter:
    def __init__(self, back: Pullback, numbers: Mapping[Source, Ints]) -> None:
        self.back, self.numbers, self.steps = back, numbers, back.run.steps

    def of_calls(
        self, weight: Floats, calls: list[Operation], parts: Mapping[str, Any]
    ) -> Iterator[WrittenLayer]:
        """The last sample's last step has the last rows of a call, however time is folded."""
        # The first calls of a delayed path hear no data yet, so they were not recorded.
        stepwise = len(calls) > min(self.steps / 2, _MOST_USES)
        for call in calls[-math.ceil(len(calls) / self.steps) :] if stepwise else calls:
            heard, _, flipped = _operands(call)  # type: ignore[misc]
            ids = heard.ids.swapaxes(-1, -2) if flipped else heard.ids
            ids = ids if weight.ndim > 2 else ids.reshape(-1, ids.shape[-1])
            rows = len(ids) // len(self.back.run.x)
            once = not stepwise and rows % self.steps > 0
            ids = ids[-(rows if stepwise or once else rows // self.steps) :]
            if weight.ndim == 2:
                taps = np.arange(ids.size).reshape(ids.shape).T[:, :, None]
            else:
                taps = _taps(call.arguments, ids.shape, weight)
                if getattr(parts[call.scope], "padding", None) == "same":
                    taps = np.where(ids.flat[taps] == 0, -1, taps)  # torch pads even kernels first
            layer = self._layer(self.back.heard(ids, self.steps - 1), taps, weight)
            yield self._run_once(layer) if once else layer

    def _run_once(self, layer: WrittenLayer) -> WrittenLayer:
        """Before the steps it takes a constant, and after them the last step, a sum or a mean."""
        if not any(layer.delays):
            return replace(layer, once="last")
        newest = layer.reads[0]
        mean = np.abs(newest.weights).max() * self.steps <= 1 + 1e-6
        newest = replace(newest, weights=newest.weights * (self.steps if mean else 1))
        return replace(layer, reads=(newest,), delays=(0,), once="mean" if mean else "count")

    def cycles(self) -> Iterator[tuple[Source, Floats, Any]]:
        """Neurons with recurrent weights of their own, those weights, and their torch layer."""
        for source in self.numbers:
            if not source.layer or source.kind != "spikes":
                continue
            adapter = source.layer.adapter
            inner = [one for one in nn.Module.modules(adapter.module) if isinstance(one, _WEIGHTED)]
            yield from ((source, floats(part.weight), part) for part in inner)
            matrix = None if inner else adapter.recurrent(source.shape)
            if matrix is not None and matrix.nnz > np.count_nonzero(matrix.diagonal()):
                yield source, matrix.toarray(), None

    def of_cycle(self, source: Source, weight: Floats, part: Any) -> WrittenLayer:
        assert source.layer is not None
        lag = source.layer.adapter.feedback_lag
        spikes = Expression.of_neurons(self.back.block(source, lag))
        if weight.ndim == 2:
            taps = spikes.elements.reshape(-1, weight.shape[1]).T[:, :, None]
        else:
            taps = _taps(vars(part), (1, *source.shape), weight)
        return self._layer(Heard(spikes, ((source, lag),)), taps, weight)

    def _layer(self, heard: Heard, taps: Ints, weight: Floats) -> WrittenLayer:
        neurons, lags = np.zeros((2, self.back.n_taps), np.int64)
        for source, lag in heard.blocks:
            if source not in self.numbers:
                raise NotModelledError(source.name)
            own = self.back.taps[source, lag]
            neurons[own], lags[own] = self.numbers[source], lag
        return written_layer(heard.values, taps, weight, neurons, lags)


def _taps(given: Mapping[str, Any], shape: tuple[int, ...], weight: Floats) -> Ints:
    """[channel, place, tap] elements of several images of a convolution."""
    image = Expression.of_constant(np.zeros(shape[1:]))
    one = node_windows({key: given[key] for key in _WINDOW}, image, list(weight.shape[2:]))
    one = one.reshape(len(one), -1, one.shape[-1])
    starts = np.arange(shape[0]) * math.prod(shape[1:])
    return np.concatenate([np.where(one < 0, -1, one + start) for start in starts], axis=1)
