"""A plan's weights and thresholds in the chip's units: rounded, fitted and pruned."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hardware_profiles import Neuron
from mapper.affine.neuron_fit import NeuronFit, fit_neuron
from mapper.affine.responses import in_time
from mapper.affine.scales import Candidates, ScaleRules, choose
from mapper.affine.timing import Plan
from mapper.deployment.deployment import uses_readouts
from mapper.fitting.factors import Factors
from mapper.pipeline import ChipLevel, needs_inhibition
from snn_base.compiled import in_threads
from snn_base.projections import Sparse
from snn_base.values import Floats, Ints

# Leak compensation moves a real weight by at most this factor.
_MAX_CORRECTION = 16.0


def chip_levels(
    plan: Plan,
    neuron: Neuron,
    times: Floats | None,
    advance: Callable[[int], None],
    factors: Factors | None,
) -> list[ChipLevel]:
    """With the model's `times` on calibration samples, fit the weights; without, round them."""
    fitter = None if times is None else _Fitter(plan, neuron, times, advance, factors)
    indices = list(range(len(plan.levels)))
    if neuron.profile.weights.bits is None:
        return [_real_level(plan, neuron, index, fitter) for index in indices]
    inhibited = needs_inhibition(neuron, plan.duration)
    if not uses_readouts(neuron, plan.n_inputs, plan.levels, plan.outputs):
        return _whole_levels(ScaleRules(neuron, plan, inhibited), indices, fitter)
    # Input, hidden and output weights have a shift each; self-synapses are hidden weights.
    middle = _whole_levels(ScaleRules(neuron, plan, inhibited), indices[1:-1], fitter)
    shift = int(np.log2(middle[0].weight_unit)) if middle else max(neuron.weight_shifts)
    first = _whole_levels(ScaleRules(neuron, plan, inhibited, shift), indices[:1], fitter)
    return first + middle + _whole_levels(ScaleRules(neuron, plan, False), indices[-1:], fitter)


class _Fitter:
    """Fits neurons to analytic times. Arrivals rounded to steps would only add noise."""

    def __init__(
        self,
        plan: Plan,
        neuron: Neuron,
        times: Floats,
        advance: Callable[[int], None],
        factors: Factors | None,
    ) -> None:
        self.plan, self.neuron, self.advance, window = plan, neuron, advance, plan.chip_window
        self.rates = (neuron.rate_mem * window, neuron.rate_syn * window)
        self.times, self.factors = times, factors

    def factor(self, index: int, j: int, fit: NeuronFit) -> Floats:
        if self.factors is None:
            return fit.factor()
        sums = np.concatenate([fit.order, fit.usage, fit.damping, fit.reached])
        return self.factors.of((index, j), sums, fit.factor)

    def _reported(self, neurons: Ints) -> Floats:
        reported = self.times.take(self.plan.origins[neurons], axis=1)
        reported *= self.plan.time_scale
        reported += self.plan.lags[neurons]
        return reported

    def _sent(self, neurons: Ints) -> Floats:
        times = self._reported(neurons)
        times += self.plan.transits[neurons]
        times /= self.plan.chip_window
        return times

    def each_neuron(self, index: int, use: Callable[[int, NeuronFit], None]) -> None:
        plan, block, window = self.plan, self.plan.levels[index], self.plan.chip_window
        delays, weights = block.all_delays / window, block.weights * window
        reported = self._reported(plan.level_slices[index + 1].start + np.arange(block.size))
        crossings = np.minimum(reported - plan.report_lag, plan.duration) / window
        used = np.bincount(block.sources) > 0
        sources = (used.cumsum() - 1)[block.sources]
        sent = in_time(self._sent(np.flatnonzero(used)), crossings.max(axis=1))

        def work(part: slice) -> None:
            for j in range(part.start, part.stop):
                row, spikes = block.row(j), crossings[:, j].copy()
                synapses = (sources[row], delays[row], weights[row])
                use(j, fit_neuron(sent, *synapses, spikes, self.rates))
            self.advance(part.stop - part.start)

        in_threads(work, block.size, 4)


def _real_level(plan: Plan, neuron: Neuron, index: int, fitter: _Fitter | None) -> ChipLevel:
    block = plan.levels[index]
    weights = block.weights * plan.chip_window

    def compensate(j: int, fit: NeuronFit) -> None:
        exact = weights[block.row(j)]
        weights[block.row(j)] = fit.real_weights(exact / _MAX_CORRECTION, exact * _MAX_CORRECTION)

    if fitter:
        fitter.each_neuron(index, compensate)
    unit, thresholds = neuron.chip_units(np.ones(block.size), 0, plan.chip_window)
    synapses = Sparse(block.starts, block.sources, weights * unit, block.delays)
    return ChipLevel(synapses, thresholds, 0.0)


def _whole_levels(rules: ScaleRules, indices: list[int], fitter: _Fitter | None) -> list[ChipLevel]:
    """Round levels that share one weight gain: try each scale, then choose among them."""
    if not indices:
        return []
    blocks = [rules.plan.levels[index] for index in indices]
    sizes = [block.size for block in blocks]
    candidates = rules.candidates(blocks, search=fitter is not None)
    firsts = np.cumsum([0, *sizes[:-1]])
    tables = [
        _Table(rules, index, candidates, first, fitter)
        for index, first in zip(indices, firsts, strict=True)
    ]
    choice = choose(np.concatenate([table.errors for table in tables]), sizes, candidates, rules)
    neurons = np.arange(len(choice))
    scales, shift = candidates.scales[neurons, choice], int(candidates.shifts[0, choice[0]])
    unit, thresholds = rules.neuron.chip_units(scales, shift, rules.plan.chip_window)
    inhibition = float(rules.inhibition(shift)) if rules.inhibited else 0.0
    levels = []
    for block, table, first in zip(blocks, tables, firsts, strict=True):
        part = slice(first, first + block.size)
        whole = table.chosen(choice[part])
        synapses = block.keeping(whole > 0, np.sign(block.weights) * whole * unit)
        levels.append(ChipLevel(synapses, thresholds[part], unit, inhibition))
    return levels


class _Table:
    """One level's whole weights at every candidate scale, and the error of each."""

    def __init__(
        self, rules: ScaleRules, index: int, offered: Candidates, first: int, fitter: _Fitter | None
    ) -> None:
        self.block = block = rules.plan.levels[index]
        self.index = index
        part = slice(first, first + block.size)
        self.scales, self.row_caps = offered.scales[part], offered.row_caps[part]
        self.largest = offered.largest[part]
        self.weights = block.weights * rules.plan.chip_window
        shape = (len(block.weights), self.scales.shape[1])
        self.whole = np.empty(shape, np.min_scalar_type(int(self.largest.max())))
        if fitter:
            self.fitter, self.units = fitter, 2.0 ** offered.shifts[part]
            self.errors = np.empty(self.scales.shape)
            fitter.each_neuron(index, self._fit)
            return
        # Without samples, the best scale is the largest that clips nothing.
        unclipped = np.maximum(rules.full_scales(block), rules.neuron.full_gain_scale)
        octaves = np.log2(self.scales / unclipped[:, None])
        self.errors = np.where(octaves > 1e-9, 1e3 * (1 + octaves), -octaves)
        for j in range(block.size):
            wanted = np.outer(np.abs(self.weights[block.row(j)]), self.scales[j])
            self._store(j, np.minimum(np.rint(wanted), self.largest[j]))

    def _fit(self, j: int, fit: NeuronFit) -> None:
        scales, units = self.scales[j], self.units[j]
        # The current is about half its final value, on average over the ramp.
        lost = self.fitter.neuron.rounding_loss(np.median(fit.slopes) * scales * units / 2)
        losses = lost * self.fitter.plan.chip_window / units
        factor = self.fitter.factor(self.index, j, fit)
        wanted = np.outer(fit.reaching(fit.goals, factor), scales)
        if losses.any():
            wanted += np.outer(fit.reaching(fit.deficits, factor), losses)
        cap = np.minimum(_water_level(np.maximum(wanted, 0), self.row_caps[j]), self.largest[j])
        limits = np.zeros(1), np.maximum(cap, 1)
        whole = self._store(j, fit.nearest(factor, wanted, *limits, whole=True))
        self.errors[j] = fit.timing_errors(whole / scales, losses / scales)

    def _store(self, j: int, whole: Floats) -> Floats:
        row = self.block.row(j)
        whole = np.minimum(whole, _water_level(whole, self.row_caps[j]))
        whole[np.abs(self.weights[row]).argmax(), ~whole.any(axis=0)] = (
            1  # a neuron keeps one synapse
        )
        self.whole[row] = whole
        return whole

    def chosen(self, choice: Ints) -> Any:
        return self.whole[np.arange(len(self.whole)), choice[self.block.targets]].astype(np.float64)


def _water_level(values: Floats, totals: Floats) -> Floats:
    """For each column, the highest whole cap on its values that keeps their sum within a total."""
    over, caps = values.sum(axis=0) > totals, np.full(len(totals), np.inf)
    if over.any():
        ordered = np.sort(values.T[over])
        below = np.cumsum(ordered, axis=1) - ordered
        levels = (totals[over, None] - below) / np.arange(len(values), 0, -1)
        caps[over] = np.floor(levels.max(axis=1))
    return caps
