"""Find the convolution that a list of synapses is, since a program keeps no image's shape.

A *layout* holds a level's neuron numbers, from 0, in the shape of its NIR node. NIR's type check
knows only square kernels, and no groups, so kernels are filled up with zeros.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import nir
import numpy as np

from snn_base.values import Floats, Ints

_STRIDES, _TRIED_SYNAPSES = range(1, 9), 2000


class Listed(NamedTuple):
    """Synapses between two levels, each of which numbers its neurons from 0."""

    sources: Ints
    targets: Ints
    weights: Floats


def places(layout: Ints) -> Ints:
    """[neuron] its place in the flattened layout."""
    return layout.ravel().argsort()


def likeliest_layout(synapses: Listed, source: Ints, size: int, channels: int) -> Ints:
    """Of those with the channels last, the layout in which the synapses span the least."""
    count = size // channels
    widths = [width for width in range(1, count + 1) if count % width == 0]
    layouts = [np.arange(size).reshape(-1, width, channels).transpose(2, 0, 1) for width in widths]
    return min(layouts, key=lambda layout: min(_spans(synapses, source, layout))[0])


def _spans(synapses: Listed, source: Ints, target: Ints) -> Iterator[tuple[int, Any]]:
    some = np.random.default_rng(0).integers(len(synapses.weights), size=_TRIED_SYNAPSES)
    tried = Listed._make(array[some] for array in synapses)
    heard, hearing = _coordinates(tried, source, target)
    for strides in product(_STRIDES, repeat=2):
        offsets = heard[1:] - np.array(strides)[:, None] * hearing[1:]
        yield int(np.prod(np.ptp(offsets, axis=1) + 1)), strides


def _coordinates(synapses: Listed, source: Ints, target: Ints) -> list[Ints]:
    """[channel, row or column; synapse] of the sources, and of the targets."""
    ends = ((synapses.sources, source), (synapses.targets, target))
    return [np.array(np.unravel_index(places(layout)[own], layout.shape)) for own, layout in ends]


def convolution(synapses: Listed, source: Ints, target: Ints) -> Any:
    """The `Conv2d` that has exactly these synapses, or `None`."""
    strides = np.array(min(_spans(synapses, source, target))[1])
    heard, hearing = _coordinates(synapses, source, target)
    offsets = heard[1:] - strides[:, None] * hearing[1:]
    sides, wanted = np.array(source.shape[1:]), np.array(target.shape[1:])
    # The smallest square kernel with which some padding gives the target's shape.
    for size in range(np.ptp(offsets, axis=1).max() + 1, 2 * sides.max() + 2):
        least = -((sides - size - strides * (wanted - 1)) // 2)
        padding = np.maximum(least, -offsets.min(axis=1)).clip(0)
        taps = offsets + padding[:, None]
        if taps.max() < size and ((sides + 2 * padding - size) // strides + 1 == wanted).all():
            break
    else:
        return None
    kernel = np.zeros((len(target), len(source), size, size))
    kernel[hearing[0], heard[0], *taps] = synapses.weights
    # The places at which each tap lies within the image count the synapses that the kernel makes.
    inside = []
    for stride, pad, side, count in zip(strides, padding, sides, wanted, strict=True):
        reads = np.add.outer(np.arange(size) - pad, stride * np.arange(count))
        inside.append(((reads >= 0) & (reads < side)).sum(axis=1))
    made = ((kernel != 0) * np.outer(*inside)).sum()
    same = np.array_equal(kernel[hearing[0], heard[0], *taps], synapses.weights)
    if not same or made != np.count_nonzero(synapses.weights):
        return None
    return _node(kernel, sides, strides, padding)


def spread(synapses: Listed, count: int, target: Ints) -> Any:
    """Any synapses from [count, 1, 1] neurons to an image, for NIR has no node that unflattens.

    Each place of the image reads its own tap. A stride of 2 lets a square kernel give any shape.
    """
    channel, *place = np.unravel_index(places(target)[synapses.targets], target.shape)
    longest = max(target.shape[1:])
    padding = np.array(target.shape[1:]) + longest - 2
    kernel = np.zeros((len(target), count, 2 * longest - 1, 2 * longest - 1))
    kernel[channel, synapses.sources, *(padding[:, None] - 2 * np.array(place))] = synapses.weights
    return _node(kernel, (1, 1), (2, 2), padding)


def _node(kernel: Floats, *pairs: Any) -> Any:
    sides, strides, padding = (tuple(map(int, pair)) for pair in pairs)
    return nir.Conv2d(sides, kernel, strides, padding, 1, 1, np.zeros(len(kernel)))
