"""Whether a linear layer folds into the next one, or stays a level of its own."""

import numpy as np

from snn_base.values import Ints
from spikeport.readers.linear.expression import Expression

# A level costs neurons, a window of time and one more rounding, so it must save much. On a core
# of Loihi's kind, a neuron takes about as large a share as this many synapses.
_NEURON_SYNAPSES, _LEAST_GAIN, _LEAST_SAVED = 64, 1.5, 100_000
# The fewest input axons of a built-in chip that runs ReLU networks, less some for the references.
_MOST_INPUTS = 4000


def stays_apart(values: Expression, patches: Ints, channels: int, merging: bool) -> bool:
    """For a layer whose `channels` in each group read [position, group, tap] elements of `values`.

    With `merging`, all paths from one neuron become one synapse. A shared kernel cannot merge those
    that pass through different positions, since its padding cuts off some of them.
    """
    own = values.fan_in
    if own.max() <= 1:
        return False
    # The largest patch, in the group that hears most, stands for all.
    paths = np.append(own, 0)[patches].sum(axis=2)
    taps = patches[np.unravel_index(paths.argmax(), paths.shape)]
    taps = taps[taps >= 0]
    fan_in = _folded_fan_in(values, taps, merging)
    if fan_in > _MOST_INPUTS >= own.max(initial=len(taps)):
        return True
    folded = channels * fan_in * paths.sum() / max(paths.max(), 1)
    apart = own.sum() + _NEURON_SYNAPSES * np.count_nonzero(own) + channels * (patches >= 0).sum()
    return bool(folded > max(_LEAST_GAIN * apart, apart + _LEAST_SAVED))


def _folded_fan_in(values: Expression, elements: Ints, merging: bool) -> int:
    """Of a neuron that reads these elements. Nothing is listed, since that may not be possible."""
    heard = [np.unique(values.listed[elements].indices)]
    for convolution, places, _ in values.shared:
        patches = convolution.sources.reshape(-1, convolution.sources.shape[2])
        places = places[elements]
        sources = patches[np.unique(places[places >= 0] // convolution.weights.shape[2])]
        heard.append(sources[sources >= 0])
    every = np.concatenate(heard)
    return len(np.unique(every) if merging else every)
