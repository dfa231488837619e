"""Give up shared kernels where a range for each neuron is worth it.

Neurons that share a kernel share a range. That suits an image, but not a spectrogram, whose
coefficients differ in size. A level that is *listed* has a weight of its own for each synapse.
"""

import math
from dataclasses import replace

import numpy as np

from mapper.relu.ranges import Activations, Ranges
from mapper.survey import MOST_OUTSIDE
from snn_base.compiled import in_columns
from snn_base.convolution import Bundle, Convolution
from snn_base.projections import Part
from snn_base.values import Floats, Mask
from snn_models.relu.network import ReluNetwork

_MOST_LISTED = 5_000_000  # synapses; each takes memory, and room in the deployment's file
_TRIED_SAMPLES = 500
# Listing is tried if it leaves the features this share of their rounding error, at most. Each
# longer list is then taken if it leaves that share of the outputs' error.
_PROMISING, _WORTHWHILE = 0.7, 0.85


def with_listed(network: ReluNetwork, levels: list[int]) -> ReluNetwork:
    """The same function, in which the layers of these numbers share no kernel."""
    layers = list(network.layers)
    for k in levels:
        if any(map(_is_shared, parts := layers[k].synapses.parts)):
            parts = tuple(part.sparse if _is_shared(part) else part for part in parts)
            layers[k] = replace(layers[k], synapses=Bundle(parts))
    return replace(network, layers=tuple(layers)) if levels else network


def _is_shared(part: Part) -> bool:
    return isinstance(part, Convolution) and len(part.sources) > 1


def best_ranges(seen: Activations, steps: int, hidden: bool) -> tuple[Activations, Ranges]:
    """Choose between shared ranges, the features' own, and those of `hidden` levels too.

    The ranges are fitted to some samples and judged on others, so that what they clip counts.
    """
    best, shared = seen, seen.ranges(steps, plain=False)
    if not (choices := _choices(seen, shared, hidden)):
        return seen, shared
    count = min(len(seen.values), _TRIED_SAMPLES)
    fitted, held_out = slice(count - count // 4), seen.values[count - count // 4 : count]
    least = _output_error(seen.network, shared, steps, held_out)
    for levels in choices:
        listed = seen.within(with_listed(seen.network, levels))
        ranges = _own_ranges(listed.within(listed.network, fitted), shared, steps)
        if (error := _output_error(seen.network, ranges, steps, held_out)) < _WORTHWHILE * least:
            best, least = listed, error
    return best, shared if best is seen else _own_ranges(best, shared, steps)


def _choices(seen: Activations, shared: Ranges, hidden: bool) -> list[list[int]]:
    """The layers that read features, and then as many of the first layers as can be listed."""
    network, sizes = seen.network, shared.sizes[: seen.network.n_inputs]
    spans = np.where(_hardly_varied(seen.samples), sizes, np.ptp(seen.samples, axis=0))
    if np.sqrt(np.mean((spans / sizes) ** 2)) > _PROMISING:
        return []
    sharing = [k for k, level in enumerate(network.levels) if any(map(_is_shared, level.parts))]
    first = [k for k in sharing if (network.levels[k].fan_out(network.n_total)[: len(sizes)]).any()]
    order = first + [k for k in sharing if hidden and k not in first]
    counts = np.cumsum([network.levels[k].fan_in.sum() for k in order])
    most = int((counts <= _MOST_LISTED).sum())
    return [order[:count] for count in sorted({len(first), most}) if 0 < count <= most]


def _hardly_varied(values: Floats) -> Mask:
    """[neuron] like a pixel at an image's border, whose few other values tell little."""
    others = 2 * math.ceil(MOST_OUTSIDE * len(values))

    def work(columns: slice) -> Mask:
        tile = values[:, columns]
        # Quantiles are slow, and few neurons get past this: each other value makes two changes.
        found = (tile[1:] != tile[:-1]).sum(axis=0) <= 2 * others
        ends = np.quantile(np.sort(tile.T[found]), [MOST_OUTSIDE, 1 - MOST_OUTSIDE], axis=1)
        found[found] = ends[0] == ends[1]
        return found

    return np.concatenate(in_columns(work, values))


def _own_ranges(listed: Activations, shared: Ranges, steps: int) -> Ranges:
    """Neurons that hardly varied keep the range of their whole channel."""
    quiet = listed.per_channel(np.minimum, _hardly_varied(listed.values[:, :-1])) > 0
    return Ranges(*np.where(quiet, shared, listed.ranges(steps, plain=False)))


def _output_error(network: ReluNetwork, ranges: Ranges, steps: int, exact: Floats) -> float:
    """Of rounding and clipping, in closed form. The decoder's fit takes out the error's mean."""
    values, lows, grids = exact.copy(), ranges.lows, ranges.sizes / steps
    for layer, neurons in [(None, network.level_slices[0]), *network.spiking_layers]:
        found = values[:, neurons] if layer is None else layer(values)
        counts = np.rint((found - lows[neurons]) / grids[neurons]).clip(0, steps)
        values[:, neurons] = lows[neurons] + counts * grids[neurons]
    errors = (values - exact)[:, network.outputs] @ network.readout.matrix.T
    return float(np.sqrt(errors.var(axis=0).mean()))
