"""Spiking networks whose weights may have either sign: the paper's, and one of leaky neurons."""

import math
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from snn_base.compiled import compiled, inner
from snn_base.projections import Sparse, check_fed
from snn_base.values import Floats, Ints, NetworkError
from snn_models.affine.network import Network

_HALVINGS = 60
_FADED = 50  # time constants, after which nothing is left of an input


@dataclass(frozen=True, eq=False, repr=False)
class SignedNetwork(Network):
    """An affine spiking network with weights of both signs, so a neuron may never reach 1 and
    fire."""

    LEVEL: ClassVar[type[Sparse]] = Sparse
    no_proof = "its weights have both signs, so its spike times can jump at the least change"
    may_stay_silent = signed = True

    def __post_init__(self) -> None:
        super().__post_init__()
        for level in self.levels:
            check_fed(level)

    def _level_times(self, block: Sparse, times: Floats) -> Floats:
        return _first_crossings(times, block.starts, block.sources, block.weights, block.all_delays)


@compiled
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


@dataclass(frozen=True, eq=False, repr=False)
class LeakyNetwork(SignedNetwork):
    """dv/dt = −v/τ_mem + I and dI/dt = −I/τ_syn. Its times are absolute: they have no shift."""

    tau_mem: float = field(kw_only=True)
    tau_syn: float = field(kw_only=True)

    absolute_times = True
    no_proof = "it is defined by leaky neurons, whose spikes can vanish at the least change"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not all(0 < tau < math.inf for tau in (self.tau_mem, self.tau_syn)):
            raise NetworkError("Both time constants must be positive and finite.")

    def _level_times(self, block: Sparse, times: Floats) -> Floats:
        synapses = (block.starts, block.sources, block.weights, block.all_delays)
        return _leaky_crossings(times, *synapses, (self.tau_mem, self.tau_syn))


@compiled
def _leaky_crossings(
    times: Floats,
    starts: Ints,
    sources: Ints,
    weights: Floats,
    delays: Floats,
    taus: tuple[float, float],
) -> Floats:
    spikes = np.full((len(times), len(starts) - 1), np.inf)
    for sample in range(len(times)):
        for j in range(len(starts) - 1):
            row = slice(starts[j], starts[j + 1])
            arrivals = times[sample][sources[row]] + delays[row]
            order, v, current = np.argsort(arrivals), 0.0, 0.0
            for place in range(np.count_nonzero(arrivals < np.inf)):
                now, current = arrivals[order[place]], current + weights[starts[j] + order[place]]
                following = arrivals[order[place + 1]] if place + 1 < len(order) else np.inf
                gap = min(following - now, _FADED * max(taus[0], taus[1]))
                wait = _crossing(v, current, gap, taus)
                if wait < np.inf:
                    spikes[sample, j] = now + wait
                    break
                v, current = _after(v, current, gap, taus)
    return spikes


@inner
def _after(v: float, current: float, wait: float, taus: tuple[float, float]) -> tuple[float, float]:
    gap = abs(1 / taus[0] - 1 / taus[1])
    response = (-math.expm1(-gap * wait) / gap if gap else wait) * math.exp(
        -wait / max(taus[0], taus[1])
    )
    return v * math.exp(-wait / taus[0]) + current * response, current * math.exp(-wait / taus[1])


@inner
def _crossing(v: float, current: float, limit: float, taus: tuple[float, float]) -> float:
    """Without input the potential has at most one peak, so bisection finds the end of its rise."""
    low, high = 0.0, limit
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        then_v, then_current = _after(v, current, middle, taus)
        rises = then_v < 1 and then_current > then_v / taus[0]
        low, high = (middle, high) if rises else (low, middle)
    return high if _after(v, current, high, taus)[0] >= 1 else np.inf
