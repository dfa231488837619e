"""The range of values that each neuron's window stands for."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mapper.survey import MOST_OUTSIDE
from snn_base.convolution import Bundle, Convolution
from snn_base.projections import Part
from snn_base.values import Floats, Ints, Mask
from snn_models.ends import Affine, SparseAffine
from snn_models.relu.network import MaxPool, ReluLayer, ReluNetwork

# Without a time grid, a wider range costs nothing, and spares other samples from being clipped.
_SPARE_RANGE = 0.5
_BINS = 64
# A channel that is rarely on would get a range so small that its weights, or its most negative
# sums, dwarf it, and the chip's integers could not hold both.
_LARGEST_WEIGHT, _DEEPEST_SUM = 16, 8
# A sample is odd if it lies this many times as far out as all but the most extreme samples do.
_ODD_DISTANCE = 5


class Ranges(NamedTuple):
    """[neuron] A value y is one spike at the time 1 − (y − low)/size, in its level's window."""

    lows: Floats
    sizes: Floats

    def times(self, values: Floats) -> Floats:
        return (self.lows + self.sizes - values) / self.sizes

    def encoder(self, network: ReluNetwork) -> SparseAffine:
        lows, sizes = (array[: network.n_inputs] for array in self)
        return SparseAffine.scaling(-1 / sizes, 1 + lows / sizes)

    def decoder(self, network: ReluNetwork) -> Affine:
        lows, sizes = (array[network.outputs] for array in self)
        return Affine(-network.readout.weight * sizes, network.readout((lows + sizes)[None])[0])


def oddness(network: ReluNetwork, samples: Floats) -> Floats:
    """[sample] above 1 if it alone would stretch the ranges, and make them coarse for the rest.

    It is judged by the sums that its features give, so that each counts by its weights.
    """
    values: Any = np.zeros((len(samples), network.n_total + 1), np.float32)
    distances = []
    values[:, : network.n_inputs] = samples - np.median(samples, axis=0)
    for level in network.levels:
        if level.fan_out(network.n_total)[: network.n_inputs].any():
            distances.append(np.abs(level(values)).max(axis=1))
    distance = np.max(distances or [np.zeros(len(samples))], axis=0)
    usual = np.quantile(distance, 1 - MOST_OUTSIDE, method="higher")
    return distance / (_ODD_DISTANCE * usual) if usual else np.zeros(len(samples))


def with_kernels_apart(network: ReluNetwork) -> ReluNetwork:
    """The same function, in which no shared weight serves neurons of different layers.

    Tensors that are joined along a convolved axis differ in their floors, caps, sizes and times.
    So each gets its own copy of the kernel, which can then be scaled for it alone.
    """
    origins, layers = np.zeros(network.n_total, np.int64), []
    for layer, neurons in network.spiking_layers:
        origins[neurons] = neurons.start
        if isinstance(layer, MaxPool):  # one pool may serve several layers, side by side
            heard = np.sort(origins[layer.pools], axis=0)[[0, -1]]
            origins[neurons] += np.unique(heard[0] * len(origins) + heard[1], return_inverse=True)[
                1
            ]
        parts = [piece for part in layer.synapses.parts for piece in _by_origin(part, origins)]
        whole = len(parts) == len(layer.synapses.parts)
        layers.append(layer if whole else replace(layer, synapses=Bundle(tuple(parts))))
    return replace(network, layers=tuple(layers))


def _by_origin(part: Part, origins: Ints) -> list[Part]:
    if not isinstance(part, Convolution):
        return [part]
    heard, present = origins[part.sources], part.sources >= 0
    if not (present & (heard != origins[part.sources.max(axis=0)])).any():
        return [part]
    return [
        replace(part, sources=np.where(present & (heard == origin), part.sources, -1))
        for origin in np.unique(heard[present])
    ]


def tied_neurons(network: ReluNetwork) -> Ints:
    """[neuron] its *channel*: the neurons that must share a range, as they share a weight."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    labels, pairs = np.arange(network.n_total), [np.zeros((2, 0), np.int64)]
    for layer, neurons in network.spiking_layers:
        if isinstance(layer, MaxPool):
            pairs += [np.array([labels[neurons], labels[sources]]) for sources in layer.pools]
        for part in (part for part in layer.synapses.parts if isinstance(part, Convolution)):
            channels = neurons.start + np.arange(part.size) % part.channels
            if (labels[neurons] != np.arange(neurons.start, neurons.stop)).any():
                pairs.append(np.array([labels[neurons], channels]))  # an earlier kernel's ties hold
            labels[neurons] = channels
            sharing = np.broadcast_to(labels[part.sources.max(axis=0)], part.sources.shape)
            differs = (part.sources >= 0) & (labels[part.sources] != sharing)
            pairs.append(np.array([labels[part.sources[differs]], sharing[differs]]))
    ends = np.concatenate(pairs, axis=1)
    graph = coo_array((np.ones(ends.shape[1], bool), tuple(ends)), (len(labels), len(labels)))
    components = connected_components(graph, directed=False)[1]
    return np.unique(components[labels], return_inverse=True)[1]


class Activations:
    """A network's values on calibration samples, and their extremes in each channel."""

    def __init__(self, network: ReluNetwork, samples: Floats) -> None:
        self.network, self.channels = network, tied_neurons(network)
        self.values: Any = np.zeros((len(samples), network.n_total + 1), np.float32)
        self.values[:, : network.n_inputs] = samples
        self.extreme_sums, inputs = np.zeros((2, network.n_total)), network.level_slices[0]
        for layer, neurons in network.spiking_layers:
            if isinstance(layer, MaxPool):
                self.values[:, neurons] = layer(self.values)
                continue
            sums = layer.synapses(self.values) + layer.bias.astype(np.float32)
            self.extreme_sums[:, neurons] = sums.min(axis=0), sums.max(axis=0)
            self.values[:, neurons] = sums.clip(0, layer.cap)
        self.deepest = self.per_channel(np.maximum, np.maximum(-self.extreme_sums[0], 0))
        self.highest = self.per_channel(np.maximum, self.values[:, :-1].max(axis=0))
        self.lows = np.where(np.isin(self.channels, self.channels[inputs]), np.inf, 0.0)
        self.lows[inputs] = samples.min(axis=0)
        self.lows = self.per_channel(np.minimum, self.lows)

    def per_channel(
        self, extreme: np.ufunc, values: Floats, neurons: slice = slice(None)
    ) -> Floats:
        """For each of the `neurons`, the most extreme of their values in its channel."""
        channels, found = self.channels[neurons], np.zeros(self.channels.max() + 1)
        found[channels] = values
        extreme.at(found, channels, values)
        return found[channels]

    def ranges(self, steps: int | None, plain: bool) -> Ranges:
        """Those for a window of `steps`, or for continuous time."""
        network, inputs = self.network, self.network.level_slices[0]
        lows, ranges = self.lows.copy(), self.highest - self.lows
        if steps is None:
            is_input = np.isin(self.channels, self.channels[inputs])
            lows -= is_input * _SPARE_RANGE / 2 * ranges
            ranges *= 1 + _SPARE_RANGE
        # A feature that never varied is coded by the same share of its size as any other.
        ranges[inputs] = np.where(ranges[inputs] > 0, ranges[inputs], np.abs(lows[inputs]) + 1e-9)
        settled = np.zeros(self.channels.max() + 1)
        settled[self.channels[inputs]] = ranges[inputs]
        caps, pooled = self._caps_and_pooled()
        for layer, neurons in network.spiking_layers:
            channels = self.channels[neurons]
            if isinstance(layer, ReluLayer):
                lows[neurons] = 0
                if steps and not plain:
                    fitted = self._least_error(neurons, steps)
                    ranges[neurons] = np.where(pooled[channels], ranges[neurons], fitted)
                wanted = np.maximum(ranges[neurons], self._least_range(layer, neurons, ranges))
                wanted = np.minimum(np.where(wanted > 0, wanted, 1.0), caps[channels])
                settled[channels] = np.where(settled[channels] > 0, settled[channels], wanted)
            ranges[neurons] = settled[channels]
        return Ranges(lows, ranges)

    def _caps_and_pooled(self) -> tuple[Floats, Mask]:
        """[channel] its highest cap, and whether a pool makes several ReLU layers share it."""
        caps, layers = np.zeros((2, self.channels.max() + 1))
        for layer, neurons in self.network.relu_layers:
            channels = self.channels[neurons]
            caps[channels] = np.maximum(caps[channels], layer.cap)
            layers[channels] += 1
        return caps, layers > 1

    def _least_range(self, layer: ReluLayer, neurons: slice, ranges: Floats) -> Floats:
        ones = np.ones(layer.synapses.size)
        weights = np.max([p.scaled(ranges, ones).largest() for p in layer.synapses.parts], axis=0)
        largest = self.per_channel(np.maximum, np.maximum(weights / _LARGEST_WEIGHT, 0), neurons)
        return np.maximum(largest, self.deepest[neurons] / _DEEPEST_SUM)

    def _least_error(self, neurons: slice, steps: int) -> Floats:
        """A shorter range clips the few largest values, and rounds all others more finely."""
        values, highest = self.values[:, neurons], self.highest[neurons]
        channels = np.unique(self.channels[neurons], return_inverse=True)[1]
        bins = np.ceil(values * (_BINS / np.maximum(highest, 1e-30)).astype(np.float32))
        places = channels * (_BINS + 1) + np.minimum(bins, _BINS).astype(np.int64)
        counts = np.bincount(places.ravel(), minlength=(channels.max() + 1) * (_BINS + 1))
        ends = np.arange(1, _BINS + 1)[:, None]  # of the bins, which are also the ranges to try
        errors = np.where(ends > ends.T, (ends - 0.5 - ends.T) ** 2, (ends.T / steps) ** 2 / 12)
        costs = counts.reshape(-1, _BINS + 1)[:, 1:] @ errors
        return highest * ends[costs.argmin(axis=1), 0][channels] / _BINS
