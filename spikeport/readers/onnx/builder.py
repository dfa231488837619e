"""Each ReLU and each max-pool turns an expression into a new level of neurons."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from snn_base.capacity import check_memory
from snn_base.convolution import MAX_LISTED, Bundle, Convolution
from snn_base.head import Head
from snn_base.projections import Part, Sparse
from snn_base.values import Floats, Ints, NetworkError
from snn_models.ends import decoder_of
from snn_models.relu.network import (
    MAX_READOUT,
    Layer,
    MaxPool,
    ReluLayer,
    ReluNetwork,
    check_readout,
)
from spikeport.readers.linear.expression import Expression, Shared
from spikeport.readers.onnx.folding import stays_apart

_READOUT_BYTES = 16  # for each entry, while it is built and checked


@dataclass(frozen=True)
class PendingPool:
    """A max-pool of values that may be negative. It is built once a ReLU follows."""

    name: str
    values: Expression
    windows: Ints  # the result's shape, and then each window's elements, with −1 for padding

    @property
    def shape(self) -> tuple[int, ...]:
        return self.windows.shape[:-1]


class Builder:
    def __init__(self, input_shape: tuple[int, ...]) -> None:
        self.input_shape, self.n_total = input_shape, math.prod(input_shape)
        self.layers: list[Layer] = []
        self.macs = 0
        self._apart: list[tuple[Expression, Expression]] = []  # each, and its level's neurons
        self.weights: dict[str, int] = {}  # the size of each trained tensor, by its name
        self.channel_axis: int | None = None
        self.signed = np.ones(self.n_total, bool)  # whether each neuron may be negative
        self.inputs = Expression.of_neurons(np.arange(self.n_total).reshape(input_shape))

    def find_channels(self, values: Expression) -> None:
        """`values` have their channels first, which shows where the features behind them do."""
        if self.layers or self.macs or self.channel_axis is not None or len(self.input_shape) < 2:
            return
        elements, features = values.listed.nonzero()
        channels = elements // math.prod(values.shape[1:])
        places = np.unravel_index(features, self.input_shape)
        ends = (0, len(places) - 1)
        self.channel_axis = next((k for k in ends if np.array_equal(places[k], channels)), None)

    def convolved(self, name: str, values: Expression, patches: Ints, kernel: Floats) -> Expression:
        dense = patches.shape[:2] == (1, 1)
        if stays_apart(values, patches, kernel.shape[2], merging=dense):
            values = self._set_apart(name, values)
        return values.convolved(patches, kernel)

    def averaged(self, name: str, values: Expression, windows: Ints, divisors: Any) -> Expression:
        patches = np.maximum(windows, -1).reshape(-1, 1, windows.shape[-1])
        if stays_apart(values, patches, 1, merging=True):
            values = self._set_apart(name, values)
        return values.averaged(windows, divisors)

    def _set_apart(self, reader: str, values: Expression) -> Expression:
        """Constant elements, such as padding, need no neuron."""
        varies = values.fan_in > 0
        neurons = self.kept(f"input of {reader}", values.take(np.flatnonzero(varies)))
        places = np.where(varies, np.cumsum(varies) - 1, -1).reshape(values.shape)
        constant = np.where(varies, 0, values.constant).reshape(values.shape)
        self._apart.append((values, neurons.take(places) + Expression.of_constant(constant)))
        return self._apart[-1][1]

    def latest(self, values: Any) -> Any:
        """Once a tensor is a level, its later readers, such as a skip edge, take it from there."""
        return next((level for folded, level in self._apart if folded is values), values)

    def kept(self, name: str, values: Expression) -> Expression:
        """The same values, as the neurons of a linear level."""
        return self.rectified(name, values, math.inf, -math.inf)

    def rectified(
        self, name: str, values: Expression | PendingPool, cap: float, floor: float = 0.0
    ) -> Expression:
        if isinstance(values, PendingPool):  # the largest of the ReLUs is the ReLU of the largest
            pooled = self.pooled(
                values.name, self.rectified(name, values.values, cap, floor), values.windows
            )
            assert isinstance(pooled, Expression)
            return pooled
        order, parts = synapses_of(values)
        layer = ReluLayer(name, Bundle(tuple(parts)), values.constant[order], cap, floor)
        first = self._add(layer)
        return Expression.of_neurons(first + np.argsort(order).reshape(values.shape))

    def pooled(self, name: str, values: Expression, windows: Ints) -> Expression | PendingPool:
        """The largest value is the earliest spike, if a window's neurons are all scaled alike."""
        if values.shared or (np.diff((listed := values.expanded().listed).indptr) > 1).any():
            return PendingPool(name, values, windows)
        rows = windows.reshape(-1, windows.shape[-1])
        # Zeros that were padded on beforehand cannot exceed a ReLU's output.
        blank = np.append((np.diff(listed.indptr) == 0) & (values.constant == 0), True)[rows]
        alive = np.append(np.diff(listed.indptr) == 1, False)[rows]
        if not ((alive | blank).all() and alive.any(axis=1).all()):
            return PendingPool(name, values, windows)
        filled = np.where(alive, rows, np.take_along_axis(rows, alive.argmax(axis=1)[:, None], 1))
        entries = listed.indptr[filled]
        sources, scales, offsets = (
            listed.indices[entries],
            listed.data[entries],
            values.constant[filled],
        )
        may_be_negative = offsets.min() < 0 or self.signed[sources].any()
        alike = scales.min() > 0 and not (
            np.ptp(scales, axis=1).any() or np.ptp(offsets, axis=1).any()
        )
        if not alike or (may_be_negative and (blank & (rows >= 0)).any()):
            return PendingPool(name, values, windows)
        neurons, shape = self._add_pools(name, sources), windows.shape[:-1]
        largest = Expression.of_neurons(neurons.reshape(shape)) * scales[:, 0].reshape(shape)
        return largest + Expression.of_constant(offsets[:, 0].reshape(shape))

    def _add_pools(self, name: str, sources: Ints) -> Ints:
        """A neuron for each row of sources. They lie in the order of those, to stay near them."""
        order = np.argsort(sources.max(axis=1), kind="stable")
        sources = np.sort(sources[order], axis=1)
        new = np.diff(sources, axis=1, prepend=-1) > 0
        pool = Sparse(np.append(0, np.cumsum(new.sum(axis=1))), sources[new], np.ones(new.sum()))
        return self._add(MaxPool(name, pool)) + np.argsort(order)

    def _add(self, layer: Layer) -> int:
        self.layers.append(layer)
        if isinstance(layer, MaxPool):
            signed = self.signed[layer.pools].any(axis=0)
        else:
            signed = np.array(layer.floor < 0)
        self.signed = np.append(self.signed, np.broadcast_to(signed, layer.synapses.size))
        self.n_total += layer.synapses.size
        return self.n_total - layer.synapses.size

    def _folded_back(self, read: Ints, weights: Any, bias: Floats) -> tuple[Ints, Any, Floats]:
        """Linear levels at the very end belong to the decoder, as far as it can hold them."""
        while self.layers and isinstance(last := self.layers[-1], ReluLayer):
            first, heard = self.n_total - len(last.bias), last.synapses.fan_out(self.n_total) > 0
            own, linear = read >= first, (last.floor, last.cap) == (-math.inf, math.inf)
            heard[read[~own]] = True
            small = heard.sum() * len(bias) <= MAX_READOUT
            if not (linear and small and last.synapses.fan_in.sum() <= MAX_LISTED):
                break
            check_memory("Its last linear map", _READOUT_BYTES * int(heard.sum()) * len(bias))
            weights = weights.toarray() if sparse.issparse(weights) else weights
            sources, neurons = np.flatnonzero(heard), read[own] - first
            folded = weights[:, own] @ last.synapses.sparse.matrix(first)[neurons][:, sources]
            folded[:, np.searchsorted(sources, read[~own])] += weights[:, ~own]
            bias, used = bias + weights[:, own] @ last.bias[neurons], folded.any(axis=0)
            read, weights, self.n_total = sources[used], folded[:, used], first
            self.layers.pop()
        return read, weights, bias

    def finish(self, result: Expression, head: Head) -> ReluNetwork:
        read, weights, bias = self._folded_back(*_readout(result), result.constant)
        features = read[read < math.prod(self.input_shape)]
        readout = decoder_of(weights, bias)
        if len(features):  # the decoder reads spiking neurons alone, so these are passed on
            read[: len(features)] = self._add_pools("inputs passed on", features[:, None])
        layers, shape = tuple(self.layers), self.input_shape
        return ReluNetwork(
            input_shape=shape,
            layers=layers,
            outputs=read,
            readout=readout,
            macs=self.macs,
            parameters=sum(self.weights.values()),
            channel_axis=self.channel_axis,
            head=head,
        )


def _readout(result: Expression) -> tuple[Ints, Any]:
    """The neurons that the outputs depend on, and their [output, neuron] weights."""
    # After a global average, a dense layer has too many synapses to be listed one by one.
    dense = tuple(term for term in result.shared if term.convolution.sources.shape[:2] == (1, 1))
    listed = result.expanded(keep=dense).listed
    sources = [term.convolution.sources[0, 0] for term in dense]
    read = np.unique(np.concatenate([listed.indices, *sources])).astype(np.int64)
    listed.resize(listed.shape[0], read.max(initial=0) + 1)
    if listed.nnz and not dense:
        return read, listed[:, read]
    check_readout(entries := len(read) * listed.shape[0])
    check_memory("Its last linear map", _READOUT_BYTES * entries)
    weights = listed[:, read].toarray()
    for term, neurons in zip(dense, sources, strict=True):
        columns = np.searchsorted(read, neurons)
        for row in np.flatnonzero(term.places >= 0):
            kernel = term.convolution.weights[0, :, term.places[row]]
            weights[row, columns] += term.scales[row] * kernel
    if not (used := weights.any(axis=0)).any():
        raise NetworkError("Its output does not depend on its input. Give a trained network.")
    return read[used], weights[:, used]


def synapses_of(values: Expression) -> tuple[Ints, list[Part]]:
    """The element of each neuron of a level that takes these values, and its synapses."""
    order, kept = _shared_order(values)
    listed = values.expanded(keep=kept).listed
    parts: list[Part] = [_folded(term, order) for term in kept]
    if listed.nnz or not parts:
        parts.append(Sparse.from_scipy(listed[order]))
    return order, parts


def _shared_order(values: Expression) -> tuple[Ints, tuple[Shared, ...]]:
    """The element of each new neuron, and the terms whose kernels stay shared in that order."""
    size = len(values.constant)
    for first in values.shared:
        order = np.argsort(first.places)
        kept = tuple(
            term
            for term in values.shared
            if term.convolution.size == size
            and np.array_equal(term.places[order], np.arange(size))
            and not np.ptp(term.scales[order].reshape(-1, term.convolution.channels), axis=0).any()
        )
        if kept:
            return order, kept
    return np.arange(size), ()


def _folded(term: Shared, order: Ints) -> Convolution:
    convolution = term.convolution
    return convolution.scaled(np.ones(convolution.sources.max(initial=0) + 1), term.scales[order])
