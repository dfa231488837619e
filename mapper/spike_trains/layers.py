"""Whether a chip of convolution layers without a clock holds a spike-train network."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from hardware_profiles import Profile
from hardware_profiles.schema import Layers
from mapper.errors import DoesNotFitError
from snn_base.projections import latest_source
from snn_models.spike_trains.geometry import Geometry
from snn_models.spike_trains.network import SpikeTrainNetwork

_NO_DECAY = 1e-12  # per step; frameworks write "no leak" as a huge time constant
_OTHER_CHIP = "or choose a clocked chip such as loihi2"


def check_layers(network: SpikeTrainNetwork, on_chip: range, profile: Profile) -> None:
    layers, chip = profile.layers, profile.name
    assert layers is not None
    if len(on_chip) > len(layers.weights):
        raise DoesNotFitError(
            f"The network has {len(on_chip)} spiking layers; {chip} has {len(layers.weights)}. "
            f"Train a shallower network, {_OTHER_CHIP}."
        )
    needs = {}
    for index in on_chip:
        node = network.nodes[index]
        for fault, remedy in _of_neurons(network, index, chip):
            raise DoesNotFitError(f"{node.name!r} {fault}. Train {remedy}, {_OTHER_CHIP}.")
        assert node.geometry is not None
        channels = node.synapses.size // math.prod(node.geometry.sides)
        for found, allowed in _of_shape(node.geometry, channels, layers, index == on_chip.start):
            raise DoesNotFitError(
                f"{node.name!r} has {found}; {chip} allows {allowed}. Train it so, {_OTHER_CHIP}."
            )
        needs[node.name] = memory(node.geometry, channels)
    _check_memories(needs, layers, chip)


def memory(shape: Geometry, channels: int) -> tuple[int, int]:
    """The entries that its weights and its neurons take, whose addresses are whole bits."""

    def padded(*counts: int) -> int:
        return math.prod(1 << (count - 1).bit_length() for count in counts)

    weights = shape.source[0] * padded(math.prod(shape.kernel), channels)
    return weights, channels * padded(*shape.sides)


def _of_neurons(network: SpikeTrainNetwork, index: int, chip: str) -> Iterator[tuple[str, str]]:
    model = network.nodes[index]
    level, shape = model.synapses, model.geometry
    plain = "with IF neurons"
    if (model.current_decay < 1).any():
        yield f"has a synaptic current, but on {chip} an event moves the potential at once", plain
    if model.potential_decay.max() > _NO_DECAY:
        lost = f"{model.potential_decay.max():.3g} of its potential per step"
        yield f"leaks up to {lost}, but no potential decays on {chip}", plain
    if latest_source(level) >= network.level_slices[index + 1].start:
        yield f"closes a cycle, which takes a step, but {chip} has no clock", "without cycles"
    if any(getattr(part, "delays", None) is not None for part in level.parts):
        yield f"hears delayed spikes, but {chip} has no delays", "without them"
    if np.any([model.input_bias, model.cycle_bias]) or np.abs(model.bias).max() > _NO_DECAY:
        yield f"has a bias, which {chip} adds on a slow clock that we do not simulate", "without it"
    if model.threshold.min() <= 0 or model.origin.any():
        yield f"does not reset to 0 from a positive threshold, as {chip} does", "with such a reset"
    if np.delete(level.fan_out(network.n_total), network.level_slices[index]).any():
        unknown = f"the order in which branches meet on {chip} is unknown"
        yield f"hears another layer than the one before it, and {unknown}", "a plain chain"
    if shape is None:
        yield (
            f"is not fed as a layer of {chip} is: by pools whose windows lie side by side, and "
            "then one Conv2d without dilation or one dense layer (a model that an earlier version "
            "saved does not say, so give its NIR file)",
            "with such layers",
        )
        return
    gains = (model.current_gain * model.potential_gain / model.threshold)[
        network.neuron_order(index)
    ]
    if np.ptp(gains.reshape(-1, math.prod(shape.sides)), axis=1).any():
        yield f"has several thresholds or gains in a channel, which {chip} cannot set", "with one"


def _of_shape(
    shape: Geometry, channels: int, layers: Layers, first: bool
) -> Iterator[tuple[str, str]]:
    def among(values: tuple[int, ...]) -> str:
        return " or ".join(map(str, values))

    def sized(pair: tuple[int, int]) -> str:
        return f"{pair[0]} × {pair[1]}"

    if (most := max(channels, shape.source[0])) > layers.channels:
        yield f"{most:,} channels or flat neurons, in it or before it", f"{layers.channels:,}"
    if max(sides := shape.source[1:]) > layers.input_side:
        yield f"an input of {sized(sides)}", f"sides up to {layers.input_side}, before any pool"
    if max(shape.sides) > layers.output_side:
        yield f"an image of {sized(shape.sides)}", f"sides up to {layers.output_side}"
    if max(shape.kernel) > layers.kernel_side or np.ptp(shape.kernel):
        dense = ", its whole input" if shape.kernel == shape.pooled else ""
        yield f"a kernel of {sized(shape.kernel)}{dense}", f"square ones up to {layers.kernel_side}"
    if not set(shape.stride) <= set(layers.strides):
        yield f"a stride of {sized(shape.stride)}", among(layers.strides)
    if max(shape.padding) > layers.padding:
        yield f"a padding of {sized(shape.padding)}", f"up to {layers.padding}"
    if shape.pool[0] not in layers.pools or np.ptp(shape.pool):
        yield f"a pool of {sized(shape.pool)} before it", f"square ones of {among(layers.pools)}"
    if first and shape.pool[0] > 1 and shape.source[0] > layers.pooled_input_channels:
        yield f"a pool on {shape.source[0]} input channels", str(layers.pooled_input_channels)


def _check_memories(needs: dict[str, tuple[int, int]], layers: Layers, chip: str) -> None:
    """Any of the chip's layers can take any place in the chain."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import maximum_bipartite_matching

    held = np.column_stack([layers.weights, layers.neurons])
    fits: Any = (np.array(list(needs.values()))[:, None] <= held).all(axis=2)
    places = maximum_bipartite_matching(csr_array(fits), perm_type="column")
    for (name, (weights, neurons)), place, row in zip(needs.items(), places, fits, strict=True):
        if place < 0:
            sizes, counts = np.unique(held, axis=0, return_counts=True)
            kinds = (f"{k} of {w:,} and {n:,}" for (w, n), k in zip(sizes, counts, strict=True))
            why = "others take all that are so large" if row.any() else "none is so large"
            raise DoesNotFitError(
                f"{name!r} needs memory for {weights:,} weights and {neurons:,} neurons, with its "
                f"sizes rounded up to powers of two. Of the layers of {chip}, {why}: it has "
                f"{'; '.join(kinds)}. Train with fewer channels or more pooling, {_OTHER_CHIP}."
            )
