"""A deployment as the replay sees it: leaky neurons, and one flat array of weights."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from hardware_profiles.neurons.stepped import SteppedNeuron
from mapper.deployment.deployment import Deployment
from mapper.spike_trains.division import chip_offset
from mapper.spike_trains.finetuning.replay import Circuit
from simulator import Program
from snn_base.convolution import Convolution
from snn_base.leaky import SPIKES, Firing, Terms
from snn_base.projections import Part, Sparse
from snn_base.values import Floats, Ints
from snn_models.spike_trains.stepping import FIRING_RECORD


class Synapses:
    """One part of a level, whose weights lie in the flat array from `first`, run after run.

    `waits` are the steps that a spike of each source takes, before any delay.
    """

    def __init__(self, part: Any, level: int, neurons: slice, first: int, waits: Ints) -> None:
        self.part, self.level, self.own = part, level, slice(first, first + part.weights.size)
        listed = self._of_kernel(waits) if isinstance(part, Convolution) else self._of_list(waits)
        self.sources, self.runs = listed[0], np.column_stack(listed[1:])
        self.runs[:, 1:3] += neurons.start, first
        self.targets += neurons.start  # [weight] its neuron, or the first that shares it

    def _of_list(self, waits: Ints) -> tuple[Any, ...]:
        steps = waits[self.part.sources] + self.part.all_delays.astype(np.int64)
        self.order = np.lexsort((self.part.targets, steps, self.part.sources))
        sources, steps = self.part.sources[self.order], steps[self.order]
        self.targets = self.part.targets[self.order]
        places = np.array([sources, steps, self.targets - np.arange(len(steps))])
        starts = np.flatnonzero(np.diff(places, prepend=-1).any(axis=0))
        lengths = np.diff(starts, append=len(steps))
        return sources[starts], steps[starts], self.targets[starts], starts, lengths

    def _of_kernel(self, waits: Ints) -> tuple[Any, ...]:
        groups, taps, channels = self.part.weights.shape
        self.order = np.arange(self.part.weights.size)
        self.targets = self.order // (taps * channels) * channels + self.order % channels
        position, group, tap = np.nonzero(self.part.sources >= 0)
        sources = self.part.sources[position, group, tap].astype(np.int64)
        neurons, weights = (position * groups + group) * channels, (group * taps + tap) * channels
        return sources, waits[sources], neurons, weights, np.full(len(tap), channels)

    @property
    def weights(self) -> Floats:
        return self.part.weights.ravel()[self.order]

    def heard(self, spikes: Floats) -> Floats:
        """[weight] the events that it carries, if each source has these spikes."""
        if isinstance(self.part, Sparse):
            return spikes[self.part.sources[self.order]]
        taps = np.append(spikes, 0)[self.part.sources].sum(axis=0)
        return np.repeat(taps, self.part.weights.shape[2])

    def holding(self, flat: Floats) -> Part:
        """The part with these weights, and without the synapses whose weight is 0."""
        weights = np.empty(len(self.order))
        weights[self.order] = flat[self.own]
        if isinstance(self.part, Sparse):
            return self.part.keeping(weights != 0, weights)
        return replace(self.part, weights=weights.reshape(self.part.weights.shape))


class Layout:
    """The chip's levels with these `parts`, and then the host's levels that hear them."""

    def __init__(self, deployment: Deployment, parts: list[tuple[Part, ...]]) -> None:
        program, coding = deployment.program, deployment.coding
        self._describe(program, coding)
        self.synapses: list[Synapses] = []
        for level, own in enumerate(parts):
            self._add(level, own, self._chip_waits(program, level))
        self.tuned = list(self.synapses)
        for level, node in enumerate(self.hosted, len(parts)):
            closes = np.arange(len(self.lags)) >= program.n_inputs + self.bounds[level]
            waits = self.lags.max() - self.lags + closes
            self._add(level, tuple(map(self._renumbered, node.synapses.parts)), waits)
        sources = np.concatenate([each.sources for each in self.synapses])
        order = np.argsort(sources, kind="stable")
        self.runs = np.concatenate([each.runs for each in self.synapses])[order].astype(np.uint32)
        self.run_starts = np.searchsorted(sources[order], np.arange(len(self.lags) + 1))
        fixed = [each.weights for each in self.synapses[len(self.tuned) :]]
        self.host_weights = np.concatenate([np.zeros(0), *fixed])

    def _describe(self, program: Program, coding: Any) -> None:
        network, on_chip = coding.network, range(coding.first_level, coding.stop_level)
        self.hosted = network.nodes[on_chip.stop :]
        levels = (*program.projections, *network.levels[on_chip.stop :])
        self.bounds = np.cumsum([0, *(level.size for level in levels)])
        extra = program.n_inputs + self.bounds[-1] - program.n_total
        self.lags = np.pad(coding.lags, (0, extra), constant_values=coding.lags.max()).astype(int)
        # Our number of each of the model's neurons, or −1 as for a kernel's padding.
        neurons, first = np.arange(network.n_total), network.level_slices[on_chip.start].stop
        numbers = neurons - chip_offset(network, on_chip) + coding.references * (neurons >= first)
        self.numbers = np.append(numbers.clip(-1), -1)

    def _add(self, level: int, parts: tuple[Part, ...], waits: Ints) -> None:
        for part in parts:
            first = self.synapses[-1].own.stop if self.synapses else 0
            neurons = slice(*self.bounds[level : level + 2])
            self.synapses.append(Synapses(part, level, neurons, first, waits))

    def _chip_waits(self, program: Program, level: int) -> Ints:
        rule: Any = program.profile.stepped
        sources = np.arange(program.n_total)
        hops = np.where(sources < program.n_inputs, rule.input_latency, rule.latency)
        return np.maximum(hops, sources >= program.level_slices[level + 1].start)

    def _renumbered(self, part: Any) -> Part:
        sources = self.numbers[part.sources]
        if isinstance(part, Convolution):
            return replace(part, sources=sources)
        edges = (part.targets, sources, part.weights, part.all_delays)
        return Sparse.from_edges(part.size, *(each[sources >= 0] for each in edges))

    def circuit(self, program: Program) -> Circuit:
        """With this program's thresholds and biases."""
        terms, limits = chip_terms(program)
        rules = [_firing(program, level) for level in range(len(program.projections))]
        first_steps = np.repeat([0, self.lags.max()], [len(rules), len(self.hosted)])
        terms = Terms(*np.hstack([terms, *(node.terms for node in self.hosted)]))
        hosted = ((0, 0), (0, len(terms.bias) - limits.shape[1]))
        return Circuit(
            n_inputs=program.n_inputs,
            n_recorded=limits.shape[1],
            bounds=self.bounds,
            first_steps=first_steps,
            rules=np.array([*rules, *(node.firing for node in self.hosted)], FIRING_RECORD),
            terms=terms,
            spans=spans(terms),
            limits=np.pad(limits, hosted, constant_values=np.inf),
            run_starts=self.run_starts,
            runs=self.runs,
        )


def chip_terms(program: Program) -> tuple[Terms, Floats]:
    """The leaky neuron that is most like each of the chip's, and where its states saturate."""
    neuron = cast(SteppedNeuron, program.neuron)
    found, rule = program.settings, neuron.rule
    decays = found.current_decay, found.potential_decay
    gain = neuron.arrival_gain(*decays)
    own = program.terms | {"current_decay": decays[0], "potential_decay": decays[1]}
    own["bias"] = found.bias * bias_gain(program)
    own["current_gain"], own["threshold"] = own["current_gain"] * gain, found.thresholds
    current, potential = (
        register.largest if register.overflow == "saturate" and not rule.float_bits else np.inf
        for register in (rule.current, rule.potential)
    )
    terms = Terms(*(own[name] for name in Terms._fields))
    return terms, np.array([current * gain, np.full(len(gain), potential)])


def bias_gain(program: Program) -> Any:
    """What a bias of 1 adds to the potential in a step."""
    return program.settings.potential_decay if program.neuron.bias_relaxes else 1.0


def spans(terms: Terms) -> Floats:
    found = np.abs(terms.threshold - terms.reset_potential)
    return np.where((found > 0) & (found < np.inf), found, 1.0)


def _firing(program: Program, level: int) -> Firing:
    population, first = program.populations[level], program.level_slices[level + 1].start
    own = slice(first - program.n_inputs, program.level_slices[level + 1].stop - program.n_inputs)
    return Firing(
        never=False,
        at_threshold=True,  # a replayed potential never lies exactly there
        most_spikes=max(float(program.settings.spikes_per_step[own].max()), 1.0),
        subtracts=bool(program.settings.subtracts[own].all()),
        no_reset=bool(np.any(population.no_reset)),
        reset_delay=bool(np.any(population.reset_delay)),
        second_reset=bool(np.any(population.second_reset)),
        output=SPIKES,
    )
