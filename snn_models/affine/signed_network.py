"""The paper's general spiking network, whose weights may have either sign."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from snn_base.compiled import kernel
from snn_base.projections import Sparse, check_fed
from snn_base.values import Floats, Ints
from snn_models.affine.network import Network


@dataclass(frozen=True, eq=False, repr=False)
class SignedNetwork(Network):
    """A neuron fires when its potential first reaches 1, which it may never do."""

    LEVEL: ClassVar[type[Sparse]] = Sparse
    no_proof = "its weights have both signs, so its spike times can jump at the least change"
    may_stay_silent = signed = True

    def __post_init__(self) -> None:
        super().__post_init__()
        for level in self.levels:
            check_fed(level)

    def _level_times(self, block: Sparse, times: Floats) -> Floats:
        return _first_crossings(times, block.starts, block.sources, block.weights, block.all_delays)


@kernel
def _first_crossings(
    times: Floats, starts: Ints, sources: Ints, weights: Floats, delays: Floats
) -> Floats:
    spikes = np.full((len(times), len(starts) - 1), np.inf)
    for sample in range(len(times)):
        for j in range(len(starts) - 1):
            row = slice(starts[j], starts[j + 1])
            arrivals = times[sample][sources[row]] + delays[row]
            order, slope, moment = np.argsort(arrivals), 0.0, 1.0
            for place in range(len(order)):
                since = arrivals[order[place]] - arrivals[order[0]]
                if not since < np.inf:
                    break
                weight = weights[starts[j] + order[place]]
                slope, moment = slope + weight, moment + weight * since
                following = arrivals[order[place + 1]] if place + 1 < len(order) else np.inf
                if slope > 0.0 and arrivals[order[0]] + moment / slope <= following:
                    spikes[sample, j] = arrivals[order[0]] + moment / slope
                    break
    return spikes
