"""Which scales a chip offers its neurons; `Neuron` defines a scale."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hardware_profiles import Neuron
from mapper.affine.timing import Plan
from snn_base.projections import Sparse
from snn_base.values import Floats, Ints, Mask

# Larger scales clip the largest weights but resolve the small ones, which usually matter more.
_SEARCH = 2.0 ** (np.arange(-1, 21) / 3)
_MAX_SHARED = 48
_SHARED_RATIO = 2**0.25
# Making up for leak may lift a weight this far above the neuron's largest, on further synapses.
_MOST_GROWTH = 2.0


@dataclass(frozen=True)
class Candidates:
    """The scales to try; each array is [neuron, candidate], for the levels side by side."""

    scales: Floats
    shifts: Ints  # weights are shifted left by this many bits
    largest: Floats  # the largest whole weight, over all the synapses that carry it
    row_caps: Floats  # the largest sum of a neuron's weights
    shared: bool  # all neurons have the same candidates


@dataclass(frozen=True)
class ScaleRules:
    """A profile's limits on scales, for one plan."""

    neuron: Neuron
    plan: Plan
    inhibited: bool  # whether a self-synapse must cancel the whole current
    inhibition_shift: int | None = None  # if it is not that of these levels' weights

    @property
    def distinct(self) -> int | None:
        return self.neuron.profile.cores.thresholds if self.neuron.profile.cores else None

    def candidates(self, levels: list[Sparse], search: bool) -> Candidates:
        """Around the scale at which each neuron's weights just fit; `search` looks higher."""
        full = np.concatenate([self.full_scales(block) for block in levels])
        factors = _SEARCH if search else np.ones(1)
        shared = bool(self.distinct or self.neuron.gain_ratio or self.neuron.weight_shifts[1:])
        scales = self._grid(full, factors)[None, :] if shared else np.outer(full, factors)
        scales, shifts = self._settable(scales)
        shape = (len(full), scales.shape[1])
        scales, shifts = np.broadcast_to(scales, shape), np.broadcast_to(shifts, shape)
        largest = self._largest(scales, full[:, None])
        return Candidates(scales, shifts, largest, self._row_caps(shifts), shared)

    def _largest(self, scales: Floats, full: Floats) -> Floats:
        """A weight may take several synapses, but only where the gain cannot make one do."""
        spread = scales <= self.neuron.full_gain_scale * (1 + 1e-9)
        synapses = np.where(spread, np.ceil(_MOST_GROWTH * scales / full), 1)
        return synapses * self.neuron.profile.weights.largest

    def full_scales(self, block: Sparse) -> Floats:
        """The largest scale at which one synapse holds each weight."""
        weights = np.abs(block.weights) * self.plan.chip_window
        scales = self.neuron.profile.weights.largest / block.per_neuron(np.maximum, weights)
        caps = self._row_caps(self._settable(scales)[1])
        return np.minimum(scales, caps / block.per_neuron(np.add, weights))

    def bands(self, scales: Floats, shifts: Ints) -> list[Mask]:
        """The sets of shared candidates that one setting of the chip's weight gain can serve."""
        if (ratio := self.neuron.gain_ratio) is None:
            return [shifts == shift for shift in np.unique(shifts)]
        return [(scales <= top) & (scales * ratio >= top) for top in scales]

    def _grid(self, full: Floats, factors: Floats) -> Floats:
        ends = np.array([full.min() * factors[0], full.max() * factors[-1]])
        ends[1] = max(ends[1], self.neuron.full_gain_scale)
        low, high = self._settable(ends)[0]
        count = int(np.ceil(np.log(high / low) / np.log(_SHARED_RATIO))) + 1
        return np.geomspace(low, high, min(count, _MAX_SHARED))

    def _settable(self, scales: Floats) -> tuple[Floats, Ints]:
        return self.neuron.settable(scales, self.plan.chip_window)

    def _row_caps(self, shifts: Ints) -> Floats:
        """All inputs together must not outweigh the self-synapse, either."""
        caps = self.neuron.row_caps(shifts)
        return np.minimum(caps, self.inhibition(shifts) >> shifts) if self.inhibited else caps

    def inhibition(self, shifts: Any) -> Any:
        shift = shifts if self.inhibition_shift is None else self.inhibition_shift
        return self.neuron.inhibition(shift)


def choose(errors: Floats, sizes: list[int], candidates: Candidates, rules: ScaleRules) -> Ints:
    """Each neuron's candidate, for the least summed error that the chip's sharing allows."""
    if not candidates.shared:
        return errors.argmin(axis=1)
    levels = np.split(errors, np.cumsum(sizes)[:-1])
    choices = [
        np.concatenate([_few(level, np.flatnonzero(band), rules.distinct) for level in levels])
        for band in rules.bands(candidates.scales[0], candidates.shifts[0])
    ]
    return min(choices, key=lambda choice: errors[np.arange(len(errors)), choice].sum())


def _few(errors: Floats, allowed: Ints, most: int | None) -> Ints:
    """Each neuron's best of at most `most` candidates, picked greedily."""
    if most is not None and most < len(allowed):
        picked, best = [], np.full(len(errors), np.inf)
        for _ in range(most):
            totals = np.minimum(errors[:, allowed], best[:, None]).sum(axis=0)
            picked.append(allowed[totals.argmin()])
            best = np.minimum(best, errors[:, picked[-1]])
        allowed = np.array(picked)
    return allowed[errors[:, allowed].argmin(axis=1)]
