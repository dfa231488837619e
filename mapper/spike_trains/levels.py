"""A level of a spike-train network as the chip's own neurons, before any weight is rounded."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hardware_profiles.neurons.stepped import SteppedNeuron
from hardware_profiles.schema import Importer
from mapper.errors import DoesNotFitError
from mapper.placement.time_constants import check_decays
from mapper.spike_trains.wiring import ChipWiring, bundled
from snn_base.convolution import Convolution
from snn_base.projections import Projection
from snn_base.values import Floats
from snn_models.spike_trains.level import LeakyLevel

_LONGEST_RESPONSE = 500  # steps over which two neurons' responses are compared


@dataclass(frozen=True, eq=False, kw_only=True)
class RealLevel:
    """u = (1 − current_decay) u + gain · W s, and v = (1 − potential_decay) v + u + bias.

    A neuron's weights, bias and threshold can be scaled together. Arrays are over its neurons.
    """

    index: int  # in the model, whose numbers the sources have
    synapses: Projection
    thresholds: Floats  # `inf` for one that never fires
    bias: Floats
    current_decay: Floats
    potential_decay: Floats
    gain: Floats
    reset: str
    bursts: bool = False  # it can fire several times in a step, where the model fires once
    # The threshold lies at half of a saturating potential's range, so no step holds two spikes.
    pinned: bool = False
    # Of each fitted neuron, a root of the cost of changing its bias and each of its weights.
    factors: dict[int, Floats] | None = None

    @cached_property
    def groups(self) -> int:
        """Neuron j shares its kernel, and so its scale, with all others of its j % groups."""
        kernels = (part for part in self.synapses.parts if isinstance(part, Convolution))
        return math.gcd(self.synapses.size, *(part.channels for part in kernels))


def converted(wiring: ChipWiring, index: int, neuron: SteppedNeuron, steps: int) -> RealLevel:
    """With the chip's nearest decays, and thresholds that make up for its other response."""
    model = wiring.network.nodes[index]
    decays = _decays(neuron, model, neuron.nearest, steps)
    gain = neuron.arrival_gain(*decays)
    closest = overlap((model.current_decay, model.potential_decay), decays, steps)
    return _level(wiring, index, neuron, decays, gain, closest / gain, steps)


def imported(wiring: ChipWiring, index: int, neuron: SteppedNeuron, steps: int) -> RealLevel:
    """As the maker's importer has it. Where we know of none, the chip's gain is made up for."""
    importer, model = neuron.profile.importer, wiring.network.nodes[index]
    decays = _decays(neuron, model, neuron.imported_decay, steps)
    if importer and importer.decays == "nearest-shift" and model.leak_rates is not None:
        current, potential = model.leak_rates
        # Rockpool refuses a time constant of one step or less, so there is nothing to copy.
        decays = (
            np.where(current < 1, neuron.imported_decay("current_decay", current), decays[0]),
            neuron.imported_decay("potential_decay", potential),
        )
    gain = neuron.arrival_gain(*decays)
    factor = imported_factor(model, importer) if importer else 1 / gain
    return _level(wiring, index, neuron, decays, gain, factor, steps, importer or Importer())


def imported_factor(model: LeakyLevel, importer: Importer) -> Floats:
    """By how much the importer changes the effect of each neuron's weights."""
    gains = model.current_gain * model.potential_gain
    # Rockpool maps only neurons with both leaks. Of any other, we keep the model's own values.
    if importer.gains == "ignored" and model.leak_rates is not None:
        return 1 / np.where(gains != 0, gains, 1)
    return np.ones_like(gains)


def _level(
    wiring: ChipWiring,
    index: int,
    neuron: SteppedNeuron,
    decays: tuple[Floats, Floats],
    gain: Floats,
    factor: Floats,
    steps: int,
    importer: Importer | None = None,
) -> RealLevel:
    """`factor` multiplies the model's weights."""
    network = wiring.network
    model = network.nodes[index]
    synapses, reset, origin = model.synapses, model.reset, model.origin
    if (thresholds := model.threshold - origin).min() <= 0:
        raise DoesNotFitError(
            f"{network.level_names[index]} has a threshold of "
            f"{model.threshold[thresholds.argmin()]:g}, but a chip needs one above the potential "
            f"after a reset, {origin[thresholds.argmin()]:g}. Train with higher thresholds."
        )
    gains = model.current_gain * model.potential_gain
    bias = steady_bias(model, steps) - model.potential_decay * origin
    factor = factor * gains
    if (factor <= 0).any() or (importer and importer.gains != "threshold"):
        synapses, factor = _times(synapses, factor, network.n_total), np.ones_like(factor)
    return RealLevel(
        index=index,
        synapses=synapses,
        thresholds=thresholds / factor,
        bias=bias / factor * (not importer or importer.bias != "dropped"),
        current_decay=decays[0],
        potential_decay=decays[1],
        gain=gain,
        reset=reset if reset in neuron.resets else neuron.resets[0],
    )


def steady_bias(model: LeakyLevel, steps: int) -> Floats:
    """No current of a chip's is fed by a bias. Its potential gets the one that settles."""
    fed = model.input_bias + model.cycle_bias
    current = fed / np.maximum(model.current_decay, 2 / (steps + 1))
    return model.current_gain * model.potential_gain * current + model.bias


def scaled(synapses: Projection, factors: Floats, n_total: int, rounding: Any = None) -> Projection:
    """`factors` are per neuron, and alike for those that share a kernel."""
    return bundled(part.scaled(np.ones(n_total + 1), factors, rounding) for part in synapses.parts)


def _times(synapses: Projection, factors: Floats, n_total: int) -> Projection:
    kernels = (part for part in synapses.parts if isinstance(part, Convolution))
    shared = not any(np.ptp(factors.reshape(-1, part.channels), axis=0).any() for part in kernels)
    return scaled(synapses if shared else synapses.sparse, factors, n_total)


def _decays(neuron: SteppedNeuron, model: Any, choose: Any, steps: int) -> tuple[Floats, Floats]:
    check_decays(neuron, model, steps)
    current = choose("current_decay", model.current_decay)
    if neuron.rule.decay_order == "after-input":  # a whole decay would leave nothing of the input
        current = np.where(current == 1, neuron.nearest("current_decay", 0.5), current)
    return current, choose("potential_decay", model.potential_decay)


def overlap(wanted: tuple[Floats, Floats], found: tuple[Floats, Floats], steps: int) -> Floats:
    """The factor that brings the response to a spike with the `found` decays closest."""
    kinds, kind = np.unique(np.array([*wanted, *found]), axis=1, return_inverse=True)
    currents, potentials = np.ones((2, kinds.shape[1])), np.zeros((2, kinds.shape[1]))
    products = np.zeros_like(currents)
    for _ in range(min(steps, _LONGEST_RESPONSE)):
        potentials = (1 - kinds[1::2]) * potentials + currents
        currents = (1 - kinds[::2]) * currents
        products += potentials * potentials[1]
    return (products[0] / products[1])[kind.ravel()]
