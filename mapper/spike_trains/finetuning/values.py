"""Real copies of what a chip holds, and the steps of Adam that move them."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from hardware_profiles.neurons.stepped import SteppedNeuron
from mapper.deployment.deployment import Deployment
from mapper.errors import DoesNotFitError
from mapper.placement.cores import place
from mapper.spike_trains.finetuning.circuit import Layout, bias_gain, chip_terms, spans
from mapper.spike_trains.wiring import ChipWiring, bundled
from simulator import Program
from snn_base.convolution import Convolution
from snn_base.projections import Part, Sparse
from snn_base.values import Floats, Ints

_OFFSET = 0.49  # in units, by which a real weight may start away from the whole one
# The rates suit weights of this size in thresholds, and potentials that last so many steps.
_USUAL_WEIGHT, _USUAL_MEMORY, _PACES = 0.15, 10, (0.05, 3.0)
_DECAYS, _FINE = ("current_decay", "potential_decay"), 0.02
_FEW_BITS = 5  # with so few, a neuron's scale matters as much as its weights


class Values:
    """Weights, biases and decays in the chip's units, and thresholds as their logarithms' change.

    Neurons that share a kernel move together, and so do a level's decays, and thresholds that a
    core must share.
    """

    def __init__(self, start: Deployment, seed: int) -> None:
        self.start, program = start, start.program
        parts = _with_lost_synapses(start)
        self.layout = layout = Layout(start, parts)
        self.targets = np.concatenate([each.targets for each in layout.tuned])
        self.weights = np.concatenate([each.weights for each in layout.tuned])
        self.units = np.concatenate(
            [np.full(len(each.order), program.weight_units[each.level]) for each in layout.tuned]
        )
        # Otherwise coarse weights would all cross to their next value in the same update.
        offsets = np.random.default_rng(seed).uniform(-_OFFSET, _OFFSET, len(self.units))
        self.weights += offsets * self.units
        self.channels = _channels(parts)
        self.biases = program.settings.bias.copy()
        self.growth, self.threshold_groups = np.zeros(len(self.biases)), self._threshold_groups()
        terms, _ = chip_terms(program)
        gains = np.abs(terms.current_gain * terms.potential_gain)
        fires = program.settings.spikes_per_step > 0
        span = np.where(fires, spans(terms), 0)
        # The weight and the bias that raise a neuron's potential by one threshold in a step.
        self.weight_scales = (span / np.where(gains > 0, gains, np.inf))[self.targets]
        self.bias_scales = span / bias_gain(program)
        # A bias adds up for as long as the potential remembers it.
        memory = 1 / np.maximum(terms.potential_decay, 1 / start.window)
        self.bias_scales *= np.minimum(_USUAL_MEMORY / memory, 1)
        self.decays = np.array([terms.current_decay, terms.potential_decay])
        self.levels = np.repeat(np.arange(len(parts)), np.diff(layout.bounds[: len(parts) + 1]))
        self.decay_steps = self._decay_steps()
        self.weight_steps = self.weight_scales * self._paces()

    def _decay_steps(self) -> Floats:
        """[2, neuron] 0 unless a decay is finely settable, and leaves the input's gain alone."""
        neuron = cast(SteppedNeuron, self.start.program.neuron)
        wanted = self.decays * (1 - _FINE)
        found = np.array(list(map(neuron.nearest, _DECAYS, wanted)))
        fine = (np.abs(found - wanted) < _FINE / 2 * wanted) & (self.decays < 1)
        free = not neuron.rule.exact and (neuron.arrival_gain(*found) == 1).all()
        return free * fine * self.decays

    def _paces(self) -> Floats:
        """[weight] a level whose weights are small, as those of a wide one are, moves less."""
        levels = self.levels[self.targets]
        sizes = self.weights / np.where(self.weight_scales > 0, self.weight_scales, np.inf)
        usual = np.sqrt(np.bincount(levels, sizes**2) / np.bincount(levels).clip(1))
        return (usual / _USUAL_WEIGHT).clip(*_PACES)[levels]

    def _threshold_groups(self) -> Ints:
        """[neuron] which thresholds move together, with −1 for those that stay."""
        program = self.start.program
        rule: Any = program.profile.stepped
        thresholds, cores = program.thresholds[program.spiking], program.profile.cores
        if (program.profile.weights.bits or math.inf) > _FEW_BITS or rule.exact:
            return np.full(len(thresholds), -1)
        shared = cores and cores.thresholds
        groups = np.unique(thresholds, return_inverse=True)[1] if shared else self.channels
        pinned = (rule.potential.overflow == "saturate") & (2 * thresholds > rule.potential.largest)
        return np.where(pinned, -1, groups)

    @property
    def rounded_weights(self) -> Floats:
        units = np.where(self.units > 0, self.units, 1)
        return np.where(self.units > 0, np.rint(self.weights / units) * units, self.weights)

    def move(
        self, weights: Floats, biases: Any = 0.0, growth: Any = 0.0, decays: Any = 0.0
    ) -> None:
        """Add these, within the chip's ranges."""
        profile, neuron = self.start.profile, self.start.program.neuron
        largest = np.where(self.units > 0, self.units * profile.weights.largest, np.inf)
        self.weights = (self.weights + weights).clip(-largest, largest)
        self.biases = (self.biases + biases).clip(*neuron.nearest("bias", [-(2.0**48), 2.0**48]))
        self.growth += growth
        self.decays = (self.decays + decays).clip(0, 1)
        vars(self).pop("program", None)

    @cached_property
    def program(self) -> Program:
        start, weights = self.start.program, self.rounded_weights
        parts: list[list[Part]] = [[] for _ in start.projections]
        for each in self.layout.tuned:
            parts[each.level].append(each.holding(weights))
        real = {"bias": self.biases}
        real |= dict(zip(_DECAYS, self.decays, strict=True)) if self.decay_steps.any() else {}
        held = {name: start.neuron.nearest(name, values) for name, values in real.items()}
        return replace(
            start,
            projections=tuple(map(bundled, parts)),
            thresholds=self._thresholds(),
            populations=tuple(
                replace(own, **{name: values[self.levels == k] for name, values in held.items()})
                for k, own in enumerate(start.populations)
            ),
        )

    def _thresholds(self) -> Floats:
        start = self.start.program
        rule: Any = start.profile.stepped
        thresholds = start.thresholds.copy()
        moved = start.n_inputs + np.flatnonzero(self.growth)
        wanted = thresholds[moved] * np.exp(self.growth[moved - start.n_inputs])
        if not rule.float_bits:
            wanted = np.rint(wanted / rule.threshold_unit).clip(1) * rule.threshold_unit
        thresholds[moved] = wanted.clip(max=rule.threshold_max)
        return thresholds


def _channels(parts: list[tuple[Part, ...]]) -> Ints:
    """[neuron] the first one that shares its kernel."""
    found: list[Ints] = []
    for own in parts:
        kernels = (part.channels for part in own if isinstance(part, Convolution))
        found.append(
            sum(map(len, found)) + np.arange(own[0].size) % math.gcd(own[0].size, *kernels)
        )
    return np.concatenate(found)


def _with_lost_synapses(deployment: Deployment) -> list[tuple[Part, ...]]:
    """Each level's parts. Synapses that were rounded to 0 are back, if the chip has room."""
    program, coding = deployment.program, deployment.coding
    own = [level.parts for level in program.projections]
    if program.exact:
        return own
    whole: list[Any] = list(map(_joined, own, _as_in_the_model(program, coding)))
    ones = ([replace(p, weights=np.ones(p.weights.shape)) for p in parts] for parts in whole)
    with suppress(DoesNotFitError):
        place(replace(program, projections=tuple(map(bundled, ones))))
        return whole
    return own


def _as_in_the_model(program: Program, coding: Any) -> list[tuple[Part, ...]]:
    on_chip, rule = range(coding.first_level, coding.stop_level), program.profile.stepped
    assert rule is not None
    wiring = ChipWiring(coding.network, on_chip, rule, coding.references)
    return [wiring.on_the_chip(index, coding.network.levels[index]).parts for index in on_chip]


def _joined(own: tuple[Any, ...], model: tuple[Any, ...]) -> tuple[Part, ...]:
    if len(own) > 1 or not all(isinstance(part, Sparse) for part in (*own, *model)):
        return own
    edges = [
        (part.targets, part.sources, part.weights * (part is own[0]), part.all_delays)
        for part in (*own, *model)
    ]
    targets, sources, weights, delays = map(np.concatenate, zip(*edges, strict=True))
    _, first = np.unique(targets * (sources.max(initial=0) + 1) + sources, return_index=True)
    kept = (each[first] for each in (targets, sources, weights, delays))
    return (Sparse.from_edges(own[0].size, *kept),)
