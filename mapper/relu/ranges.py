"""The range of values that each neuron's window stands for."""

from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mapper.survey import MOST_OUTSIDE
from snn_base.compiled import in_columns
from snn_base.convolution import Bundle, Convolution
from snn_base.projections import Part
from snn_base.values import Floats, Ints, Mask
from snn_models.ends import Affine, SparseAffine
from snn_models.relu.network import MaxPool, ReluLayer, ReluNetwork, check_readout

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
        check_readout(network.readout.n_out * network.readout.n_in)  # its fit fills the zeros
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
        self.extreme_sums = np.zeros((2, network.n_total))
        for layer, neurons in network.spiking_layers:
            if isinstance(layer, MaxPool):
                self.values[:, neurons] = layer(self.values)
                continue
            sums = layer.synapses(self.values)
            sums += layer.bias.astype(np.float32)
            self.extreme_sums[:, neurons] = sums.min(axis=0), sums.max(axis=0)
            sums.clip(layer.floor, layer.cap, out=self.values[:, neurons])
        self.samples = samples

    def within(self, network: ReluNetwork, rows: slice = slice(None)) -> "Activations":
        """Those of some samples, in a network of the same function that shares other weights."""
        other = copy(self)
        other.values, other.samples = self.values[rows], self.samples[rows]
        if network is not self.network:
            other.network, other.channels = network, tied_neurons(network)
        return other

    def per_channel(
        self, extreme: np.ufunc, values: Floats | Mask, neurons: slice = slice(None)
    ) -> Floats:
        """For each of the `neurons`, the most extreme of their values in its channel."""
        channels, found = self.channels[neurons], np.zeros(self.channels.max() + 1)
        found[channels] = values
        extreme.at(found, channels, values)
        return found[channels]

    def depths(self, neurons: slice, lows: Floats) -> Floats:
        """How far the sums in each neuron's channel fall below its low."""
        below = np.maximum(lows - self.extreme_sums[0, neurons], 0)
        return self.per_channel(np.maximum, below, neurons)

    def ranges(self, steps: int | None, plain: bool) -> Ranges:
        """Those for a window of `steps`, or for continuous time."""
        network, inputs = self.network, self.network.level_slices[0]
        floors, caps, pooled = self._limits()
        lows, highs = self._extremes(floors)
        sizes = highs - lows
        if steps is None:
            lows, sizes = _widened(lows, sizes, sizes * (1 + _SPARE_RANGE), floors)
        # A feature that never varied is coded by the same share of its size as any other.
        sizes[inputs] = np.where(sizes[inputs] > 0, sizes[inputs], np.abs(lows[inputs]) + 1e-9)
        settled = np.zeros((2, self.channels.max() + 1))
        settled[:, self.channels[inputs]] = lows[inputs], sizes[inputs]
        for layer, neurons in network.spiking_layers:
            channels, floor = self.channels[neurons], floors[neurons]
            if isinstance(layer, ReluLayer):
                low, size = lows[neurons], sizes[neurons]
                if steps and not plain:
                    fitted = self._least_error(layer, neurons, low, size, steps)
                    low, size = np.where(pooled[neurons], (low, size), fitted)
                if steps:  # so that the last step, which also stands for all below it, is rare
                    spare = np.minimum(size / steps / 2, low - floor)
                    low, size = low - spare, size + spare
                wanted = np.maximum(size, self._least_size(layer, neurons, low, sizes))
                low, size = _widened(low, size, np.where(wanted > 0, wanted, 1.0), floor)
                found = low, np.minimum(size, caps[neurons] - low)
                settled[:, channels] = np.where(settled[1, channels], settled[:, channels], found)
            lows[neurons], sizes[neurons] = settled[:, channels]
        return Ranges(lows, sizes)

    def _limits(self) -> tuple[Floats, Floats, Mask]:
        """[neuron] its channel's highest floor and cap, and whether pools join layers in it."""
        floors, caps = np.full((2, self.channels.max() + 1), -np.inf)
        layers = np.zeros(len(caps))
        for layer, neurons in self.network.relu_layers:
            channels = self.channels[neurons]
            floors[channels] = np.maximum(floors[channels], layer.floor)
            caps[channels] = np.maximum(caps[channels], layer.cap)
            layers[channels] += 1
        return floors[self.channels], caps[self.channels], layers[self.channels] > 1

    def _extremes(self, floors: Floats) -> tuple[Floats, Floats]:
        """[neuron] those of its channel. A ReLU's low is always 0, which is then coded exactly."""
        values, inputs = self.values[:, :-1], self.network.level_slices[0]
        lows, highs = values.min(axis=0).astype(float), values.max(axis=0).astype(float)
        lows[inputs] = self.samples.min(axis=0)
        lows = np.where(floors == 0, 0, np.maximum(self.per_channel(np.minimum, lows), floors))
        return lows, np.maximum(self.per_channel(np.maximum, highs), lows)

    def _least_size(self, layer: ReluLayer, neurons: slice, lows: Floats, sizes: Floats) -> Floats:
        ones = np.ones(layer.synapses.size)
        weights = np.max([p.scaled(sizes, ones).largest() for p in layer.synapses.parts], axis=0)
        largest = self.per_channel(np.maximum, np.maximum(weights / _LARGEST_WEIGHT, 0), neurons)
        return np.maximum(largest, self.depths(neurons, lows) / _DEEPEST_SUM)

    def _least_error(
        self, layer: ReluLayer, neurons: slice, lows: Floats, sizes: Floats, steps: int
    ) -> tuple[Floats, Floats]:
        """A shorter range clips the few most extreme values, and rounds all others more finely."""
        values = self.values[:, neurons]
        channels = np.unique(self.channels[neurons], return_inverse=True)[1]
        sizes = _best_sizes(values, lows, sizes, channels, steps)
        if layer.floor == 0:
            return lows, sizes
        highs = lows + sizes
        sizes = _best_sizes(-values, -highs, sizes, channels, steps)
        return np.maximum(highs - sizes, lows), sizes


def _best_sizes(values: Floats, lows: Floats, sizes: Floats, channels: Ints, steps: int) -> Floats:
    """[neuron] how far its range should reach above its low."""
    starts, scales = np.array([lows, _BINS / np.maximum(sizes, 1e-30)], np.float32)

    def histograms(part: slice) -> tuple[Ints, Ints]:
        present, own = np.unique(channels[part], return_inverse=True)
        bins = np.ceil((values[:, part] - starts[part]) * scales[part]).clip(0, _BINS)
        places = (bins.astype(np.int64) + own * (_BINS + 1)).ravel()
        return present, np.bincount(places, minlength=len(present) * (_BINS + 1))

    counts = np.zeros((channels.max() + 1, _BINS + 1), np.int64)
    for present, found in in_columns(histograms, values):
        counts[present] += found.reshape(len(present), -1)
    ends = np.arange(1, _BINS + 1)[:, None]  # of the bins, which are also the sizes to try
    errors = np.where(ends > ends.T, (ends - 0.5 - ends.T) ** 2, (ends.T / steps) ** 2 / 12)
    costs = counts[:, 1:] @ errors
    return sizes * ends[costs.argmin(axis=1), 0][channels] / _BINS


def _widened(lows: Floats, sizes: Floats, wanted: Floats, floors: Floats) -> tuple[Floats, Floats]:
    """To both sides, as far as the floors allow."""
    return np.maximum(lows - (wanted - sizes) / 2, floors), wanted
