"""Max-pools as spiking neurons, since a chip's neuron can only add up what it hears.

A pool of single spikes is an OR neuron. For a pool before a neuron, each value in the window gets
a copy of that neuron, and an OR neuron fires when any copy does.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from mapper.errors import DoesNotFitError
from mapper.spike_trains.division import heard_levels, leading_host_levels
from mapper.spike_trains.wiring import bundled
from snn_base.convolution import Convolution
from snn_base.leaky import Terms
from snn_base.projections import Sparse
from snn_base.values import Floats, Ints
from snn_models.spike_trains.level import LeakyLevel
from snn_models.spike_trains.network import SpikeTrainNetwork

# Below the spikes that an OR neuron needs, yet so near that one spike cannot fire it twice.
_MARGIN = 0.4


def with_pools_joined(network: SpikeTrainNetwork) -> SpikeTrainNetwork:
    """The same model, in which a neuron behind a pool of values takes the maximum itself."""
    for index in reversed(range(len(network.nodes))):
        node = network.nodes[index]
        if node.max_pool and _keeps_nothing(node) and _pooled_values(network, index) is not None:
            network = _joined(network, index)
    return network


def _joined(network: SpikeTrainNetwork, index: int) -> SpikeTrainNetwork:
    """Unchanged, unless the neurons of one level hear one pool neuron each, and nothing else."""
    pool, own, hearers = network.nodes[index], _neurons(network, index), _hearers(network, index)
    if len(hearers) != 1 or hearers[0] < index or np.isin(network.outputs, own).any():
        return network
    node = network.nodes[hearers[0]]
    if node.max_pool or not node.spiking or (node.synapses.fan_in != 1).any():
        return network
    links, (gain, bias) = node.synapses.sparse, _as_affine(pool)
    if links.delays is not None or not np.array_equal(np.sort(links.sources), own):
        return network
    picked = links.sources - own[0]
    gain, bias = links.weights * gain[picked], links.weights * bias[picked]
    node = replace(
        node,
        synapses=Sparse.from_scipy(pool.synapses.sparse.matrix(network.n_total)[picked]),
        max_pool=True,
        current_gain=node.current_gain * gain,
        input_bias=(node.input_bias + bias) / gain,
        cycle_bias=node.cycle_bias / gain,
    )

    nodes = [node if k == hearers[0] else each for k, each in enumerate(network.nodes)]
    return _without(replace(network, nodes=tuple(nodes)), index) or network


def _without(network: SpikeTrainNetwork, index: int) -> SpikeTrainNetwork | None:
    """Without a level that no other hears. `None` if a layer, as its author wrote it, reads it."""
    own, written = _neurons(network, index), network.written

    def moved(part: Any) -> Any:
        return replace(part, sources=part.sources - len(own) * (part.sources > own[-1]))

    if written:
        if any(np.isin(part.sources, own).any() for one in written.layers for part in one.reads):
            return None
        layers = (replace(one, reads=tuple(map(moved, one.reads))) for one in written.layers)
        written = replace(written, layers=tuple(layers))
    kept = network.nodes[:index] + network.nodes[index + 1 :]
    nodes = tuple(replace(n, synapses=bundled(map(moved, n.synapses.parts))) for n in kept)
    outputs = network.outputs - len(own) * (network.outputs > own[-1])
    return replace(network, nodes=nodes, outputs=outputs, written=written)


def stand_in(network: SpikeTrainNetwork, real_valued: bool) -> SpikeTrainNetwork:
    """With spiking neurons for the pools that a chip gets. The host keeps its own exact.

    Levels keep their sizes, so the chip's neurons have the same numbers as the model's.
    """
    stop = max((k + 1 for k, node in enumerate(network.nodes) if node.spiking), default=0)
    for index in range(leading_host_levels(network, real_valued), stop):
        if network.nodes[index].max_pool:
            changed = _in_spikes(network, index)
            nodes = tuple(changed.get(k, node) for k, node in enumerate(network.nodes))
            network = replace(network, nodes=nodes)
    return network


def approximated(network: SpikeTrainNetwork, spiking: SpikeTrainNetwork) -> list[int]:
    """The levels of `network` whose maximum its stand-in can miss."""
    return [
        index
        for index in _replaced(network, spiking)
        if network.nodes[index].spiking or spiking.nodes[index].spikes_per_step != 1
    ]


def window_levels(network: SpikeTrainNetwork, spiking: SpikeTrainNetwork) -> tuple[int, ...]:
    """The levels of values that became copies of a neuron."""
    pools = (index for index in _replaced(network, spiking) if network.nodes[index].spiking)
    return tuple(level for index in pools for level in heard_levels(network)[index])


def pool_warnings(network: SpikeTrainNetwork, spiking: SpikeTrainNetwork) -> Iterator[str]:
    for index in approximated(network, spiking):
        node = network.nodes[index]
        if node.spiking:
            values = network.nodes[min(heard_levels(network)[index])]
            yield (
                f"The max-pool before {node.name!r} is approximated, since a chip compares no "
                f"values: each of the {values.synapses.size:,} values of {values.name!r} feeds a "
                "copy of the neuron, and further neurons pool the copies' spikes. A max-pool of "
                "single spikes, after the neurons, suits a chip better."
            )
        else:
            yield (
                f"The max-pool {node.name!r} is exact on a chip only while no source has several "
                "spikes in a step. Otherwise it gives their mean, rounded up."
            )


def refuse_without_a_clock(
    network: SpikeTrainNetwork, spiking: SpikeTrainNetwork, chip: str
) -> None:
    for index in _replaced(network, spiking):
        raise DoesNotFitError(
            f"{network.level_names[index]!r} takes a maximum in each step, but {chip} has no "
            "clock. Train with sum pools or average pools, or choose a clocked chip such as loihi2."
        )


def _replaced(network: SpikeTrainNetwork, spiking: SpikeTrainNetwork) -> list[int]:
    pairs = enumerate(zip(network.nodes, spiking.nodes, strict=True))
    return [index for index, (node, other) in pairs if node.max_pool and not other.max_pool]


def _in_spikes(network: SpikeTrainNetwork, index: int) -> dict[int, LeakyLevel]:
    """The levels that take the place of a pool, and of the values that it compares."""
    node, windows = network.nodes[index], network.nodes[index].synapses.sparse
    gain, bias = _as_affine(node)
    plain = _keeps_nothing(node) and (gain == 1).all() and not bias.any()
    if plain and all(_fires(network, k) for k in heard_levels(network)[index]):
        return {index: _any_of(node, windows.fan_in if _hears_counts(network, index) else None)}
    values = _pooled_values(network, index)
    if not node.spiking or values is None:
        raise DoesNotFitError(
            f"The max-pool {node.name!r} compares real values, but a chip passes on only spikes. "
            "We can approximate one that lies between a linear layer and its spiking neurons, if "
            "nothing else hears either and the neurons hear nothing else. Train the network with "
            "the pool after the neurons, or with an average pool."
        )
    taps = windows.sources - _neurons(network, values)[0]
    copies = _copies(network.nodes[values], node, taps)
    pooled = _any_of(node, None if node.spikes_per_step == 1 else windows.fan_in)
    if node.spikes_per_step == 1:  # a negative gain makes it the least value, so all must fire
        pooled = replace(pooled, threshold=np.where(gain < 0, windows.fan_in, 1) - _MARGIN)
    return {values: copies, index: pooled}


def _any_of(node: LeakyLevel, taps: Ints | None) -> LeakyLevel:
    """An OR neuron. For counts from so many `taps`, it gives their mean, rounded up."""
    layout = {key: getattr(node, key) for key in ("name", "synapses", "shape", "order")}
    level = LeakyLevel(
        **layout, potential_decay=1, threshold=1 - _MARGIN, recorded_late=node.recorded_late
    )
    if taps is None:
        return level
    return replace(
        level, threshold=taps, input_bias=taps - 0.5, spikes_per_step=None, reset="subtract"
    )


def _copies(values: LeakyLevel, node: LeakyLevel, taps: Ints) -> LeakyLevel:
    """Each of the `values` feeds a copy of the neuron in whose window it lies."""
    size, parts = values.synapses.size, values.synapses.parts
    channels = math.gcd(size, *(p.channels for p in parts if isinstance(p, Convolution)))
    # One that lies in no window follows its channel, so that the kernel stays shared.
    owners, targets = np.zeros(channels, np.int64), node.synapses.sparse.targets
    owners[taps % channels] = targets
    owners = np.resize(owners, size)
    owners[taps] = targets
    own = {key: getattr(node, key)[owners] for key in Terms._fields}
    gain, bias = _as_affine(values)
    own["current_gain"], own["cycle_bias"] = own["current_gain"] * gain, own["cycle_bias"] / gain
    own["input_bias"] = (own["input_bias"] + bias) / gain
    layout = {key: getattr(values, key) for key in ("name", "synapses", "shape", "order")}
    rates = None if node.leak_rates is None else node.leak_rates[:, owners]
    return replace(node, **own, **layout, leak_rates=rates, max_pool=False, recorded_late=False)


def _pooled_values(network: SpikeTrainNetwork, index: int) -> int | None:
    """The level of plain weighted sums that this pool compares, if nothing else hears it."""
    level, *others = heard_levels(network)[index]
    if others or level < 0 or _hearers(network, level) != [index]:
        return None
    node, read = network.nodes[level], np.isin(network.outputs, _neurons(network, level)).any()
    return level if _keeps_nothing(node) and not (node.max_pool or read) else None


def _keeps_nothing(node: LeakyLevel) -> bool:
    """Whether it passes on a multiple of what it hears, plus a constant."""
    forgets = (node.current_decay == 1).all() and (node.potential_decay == 1).all()
    plain = np.isinf(node.floor).all() and not node.cycle_bias.any()
    return bool(node.firing.never and forgets and plain and _as_affine(node)[0].all())


def _as_affine(node: LeakyLevel) -> tuple[Floats, Floats]:
    gain = node.current_gain * node.potential_gain
    return gain, gain * node.input_bias + node.bias


def _fires(network: SpikeTrainNetwork, level: int) -> bool:
    return level < 0 or network.nodes[level].spiking


def _hears_counts(network: SpikeTrainNetwork, index: int) -> bool:
    """The input may hold any number of spikes in a step."""
    return any(k < 0 or network.nodes[k].spikes_per_step != 1 for k in heard_levels(network)[index])


def _neurons(network: SpikeTrainNetwork, index: int) -> Ints:
    return np.arange(network.n_total)[network.level_slices[index + 1]]


def _hearers(network: SpikeTrainNetwork, index: int) -> list[int]:
    return [k for k, heard in enumerate(heard_levels(network)) if index in heard]
