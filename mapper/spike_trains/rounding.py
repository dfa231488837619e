"""From real levels to the chip's registers: a scale for each neuron, and whole weights."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hardware_profiles.neurons.stepped import SteppedNeuron
from hardware_profiles.schema import Importer
from mapper.fitting.rounding import with_free_bias
from mapper.pipeline import ChipLevel
from mapper.spike_trains.activity import Activity
from mapper.spike_trains.levels import RealLevel, scaled
from mapper.spike_trains.wiring import ChipWiring
from simulator import Population
from snn_base.projections import Projection, Sparse
from snn_base.values import Floats

# Registers hold this many times the largest value of calibration, for samples that are busier.
_MARGIN = 2.0
# Each fitted neuron tries these changes of its scale, and takes the one that rounds best.
_CHANGES = 1 + np.r_[0:16, -16:0] / 128


@dataclass(frozen=True)
class Rounding:
    """A *scale* is the register value that a real level's weight of 1 becomes."""

    neuron: SteppedNeuron
    wiring: ChipWiring
    seen: Activity

    def imported(self, level: RealLevel) -> ChipLevel:
        """Where we know of no importer, the registers get room as well."""
        maker, rule = self.neuron.profile.importer, self.neuron.rule
        importer, unit = maker or Importer(), 2.0 ** min(rule.weight_shifts)
        scales = np.minimum(self._filling(level), importer.scale_max or np.inf) * unit
        scales = np.minimum(scales, self._settable(level) if maker else self._room(level))
        scales = _least_of_each(scales, level.groups if importer.scale == "neuron" else 1)
        whole: Any = np.rint if importer.rounding == "nearest" else _truncated
        thresholds = level.thresholds * scales
        if not rule.float_bits:
            thresholds = whole(thresholds / rule.threshold_unit).clip(1) * rule.threshold_unit
        # Importers multiply in single precision, which decides whether 127 is truncated to 126.
        synapses = self._whole(level, (scales / unit).astype(np.float32), whole)
        return self._chip_level(level, synapses, unit, thresholds, level.bias * scales)

    def finest(self, levels: list[RealLevel], readouts: bool) -> list[ChipLevel]:
        """One shift serves all weights, but those of the chip's own output neurons."""
        rooms = [self._room(level) for level in levels]
        units = np.array(list(map(self._unit, levels, rooms)))
        hidden = slice(len(levels) - readouts)
        units[hidden] = units[hidden].max() if levels[0].pinned else units[hidden].min()
        return list(map(self._finest, levels, rooms, units))

    def _finest(self, level: RealLevel, room: Floats, unit: float) -> ChipLevel:
        scales = room if level.pinned else np.minimum(self._filling(level) * unit, room)
        cores = self.neuron.profile.cores
        free = level.factors and not (level.pinned or (cores and cores.thresholds))
        tried = [np.minimum(scales * change, room) for change in (_CHANGES if free else [1])]
        tried = [self._with_whole_thresholds(level, each) for each in tried]
        if level.factors is None:
            scales = tried[0]
            synapses, bias = self._whole(level, scales / unit, np.rint), level.bias
        else:
            synapses, bias, factors = self._with_feedback(level, np.array(tried) / unit)
            scales = factors * unit
        thresholds = self._thresholds(level, scales)
        return self._chip_level(level, synapses, unit, thresholds, bias * scales)

    def _filling(self, level: RealLevel) -> Floats:
        """[neuron] the factor with which its largest weight is the chip's."""
        largest, limit = level.synapses.largest(), self.neuron.profile.weights.largest
        return limit / np.where(largest > 0, largest, largest.max() or 1)

    def _settable(self, level: RealLevel) -> Floats:
        return self.neuron.threshold_max / np.where(
            level.thresholds < np.inf, level.thresholds, 1e-30
        )

    def _room(self, level: RealLevel) -> Floats:
        """[neuron] the largest scale that the registers hold."""
        rule, settable = self.neuron.rule, self._settable(level)
        if level.pinned:
            return settable * (rule.potential.largest + 1) / 2 / rule.threshold_max
        registers = (rule.input_sum or rule.current, rule.current, rule.potential)
        limits = np.array([register.largest / _MARGIN for register in registers])
        biases = np.abs(self.neuron.nearest("bias", np.copysign(2.0**48, level.bias)))
        peaks, bias = (
            self.seen.peaks(level, rule.spikes_per_step),
            np.abs(self._bias(level, level.bias)),
        )
        if rule.signs_apart and rule.membrane == "relax":
            peaks[1] += peaks[2] + bias  # the distance from the potential to its goal must fit too
        with np.errstate(divide="ignore"):
            held = (limits[:, None] / peaks).min(axis=0)
            biased = np.where(biases > 1, biases, np.inf) / bias
        return np.minimum.reduce([settable, held, biased])

    def _unit(self, level: RealLevel, room: Floats) -> float:
        """The largest with room for full weights, or the least that reaches a pinned scale."""
        units, best = 2.0 ** np.sort(self.neuron.weight_shifts), room / self._filling(level)
        if level.pinned:
            return units[min(np.searchsorted(units, np.median(best)), len(units) - 1)]
        return units[max(np.searchsorted(units, best.min(), "right") - 1, 0)]

    def _with_whole_thresholds(self, level: RealLevel, scales: Floats) -> Floats:
        """Lower each scale until its threshold can be set, and a core need not hold too many."""
        scales = _least_of_each(scales, level.groups)
        if self.neuron.rule.float_bits:
            return scales
        unit, cores = self.neuron.rule.threshold_unit, self.neuron.profile.cores
        wanted = (np.nan_to_num(level.thresholds, posinf=0) * scales).reshape(-1, level.groups)
        wanted = wanted.max(axis=0).clip(1e-30)
        held = np.floor(wanted / unit + 1e-9).clip(1) * unit
        if cores and cores.thresholds:
            kinds = max(cores.thresholds // len(self.wiring.on_chip), 2)
            floors = np.sort(held)[np.arange(kinds) * len(held) // kinds]
            held = floors[np.searchsorted(floors, held, "right") - 1]
        return scales * np.resize(np.where(wanted > 1e-30, held / wanted, 1), len(scales))

    def _thresholds(self, level: RealLevel, scales: Floats) -> Floats:
        """A potential that can rest exactly at the threshold must be judged as in the model."""
        rule, thresholds = self.neuron.rule, level.thresholds * scales
        higher = (self.wiring.network.nodes[level.index].fires == ">") - (rule.fires == ">")
        if rule.float_bits:
            return thresholds * (1 + higher * 2.0**-22)
        unit = rule.threshold_unit
        nudged = (unit == 1 and not level.pinned) | (level.potential_decay == 0)
        return (np.rint(thresholds / unit) + higher * nudged).clip(1) * unit

    def _whole(self, level: RealLevel, factors: Floats, rounding: Any) -> Projection:
        limit = self.neuron.profile.weights.largest

        def whole(weights: Floats) -> Floats:
            return rounding(weights).clip(-limit, limit)

        return scaled(level.synapses, factors, self.wiring.network.n_total, whole)

    def _with_feedback(self, level: RealLevel, tried: Floats) -> tuple[Sparse, Floats, Floats]:
        """Whole weights, the real bias, and each neuron's best factor.

        `tried` has [choice, neuron] factors on the weights.
        """
        synapses, bias, factors = level.synapses.sparse, level.bias.copy(), tried[0].copy()
        limit = self.neuron.profile.weights.largest
        weights = np.rint(synapses.weights * factors[synapses.targets]).clip(-limit, limit)
        for j, root in (level.factors or {}).items():
            wanted = np.outer(np.append(bias[j], synapses.weights[synapses.row(j)]), tried[:, j])
            rounded = with_free_bias(root, wanted, limit)
            best = (np.linalg.norm(root @ (wanted - rounded), axis=0) / tried[:, j]).argmin()
            found, factors[j] = rounded[:, best], tried[best, j]
            bias[j], weights[synapses.row(j)] = found[0] / factors[j], found[1:]
        return synapses.keeping(weights != 0, weights), bias, factors

    def _bias(self, level: RealLevel, per_step: Floats) -> Floats:
        return per_step / level.potential_decay if self.neuron.bias_relaxes else per_step

    def _chip_level(
        self, level: RealLevel, synapses: Projection, unit: float, thresholds: Floats, bias: Floats
    ) -> ChipLevel:
        neuron, fires = self.neuron, level.thresholds < np.inf
        most = neuron.nearest(
            "spikes_per_step", self.wiring.network.nodes[level.index].spikes_per_step or 255
        )
        population = Population(
            current_decay=level.current_decay,
            potential_decay=level.potential_decay,
            bias=neuron.nearest("bias", self._bias(level, bias)),
            refractory=0,
            spikes_per_step=fires * (most or neuron.rule.spikes_per_step),
            reset=level.reset,
        )
        parts: Any = self.wiring.on_the_chip(level.index, synapses)
        synapses = scaled(parts, np.full(parts.size, unit), self.wiring.network.n_total)
        thresholds = np.minimum(thresholds, neuron.threshold_max)
        return ChipLevel(synapses, thresholds, unit, population=population)


def _least_of_each(scales: Floats, groups: int) -> Floats:
    return np.resize(scales.reshape(-1, groups).min(axis=0), len(scales))


def _truncated(values: Floats) -> Floats:
    return np.trunc(values.astype(np.float32)).astype(np.float64)
