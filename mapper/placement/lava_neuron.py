"""Whether Lava's stock fixed-point neuron runs a program, whatever its profile is called."""

import numpy as np

from hardware_profiles import load_profile, neuron_of
from hardware_profiles.accepting import DECAYS, LIMITS, SETTINGS, free
from hardware_profiles.schema import Stepped
from mapper.placement.synapse_formats import exponents
from simulator import Program
from snn_base.values import Floats, Ints

STOCK = "loihi1-lava"  # the profile that describes the neuron
DECAY_BITS, STATE_SHIFT = 12, 6  # Lava multiplies weights and thresholds by 2^6 itself
_WEIGHT_BITS, _LARGEST_EXPONENT, _LONGEST_DELAY = 8, 7, 63
# What a profile allows, or lets each neuron set, is judged by the program's own values. Every other
# key must equal the stock neuron's. Lava sums its inputs without wrapping, so `input_sum` may be
# absent, and earlier releases had the potential's floor one lower.
_ACCEPTED = LIMITS | DECAYS | free("spikes_per_step", "reset", "bias")
_ACCEPTED |= {"input_sum": {}, "potential": free("symmetric")}


def lacking(program: Program) -> str | None:
    """What Lava cannot hold of it. Lava clips or saturates in silence, so all is checked here."""
    rule, stock = program.profile.stepped, load_profile(STOCK)
    assert stock.stepped is not None
    if rule is None:
        return "the continuous time"
    if not program.within(_ACCEPTED, SETTINGS, like=stock.stepped):
        return "the integer rule"
    found, neuron = program.settings, neuron_of(stock)
    if np.any(found.subtracts):
        return "the reset by subtraction"
    if np.any(found.current_decay == 0):
        return "the current without leak"
    if np.any(found.potential_decay == 1):
        return "the potential that is lost whole in each step"
    if np.any(found.refractory):
        return "the refractory time"
    if (found.spikes_per_step != 1).any():
        return "the neurons that never fire"
    for name in ("current_decay", "potential_decay", "bias"):
        if (neuron.nearest(name, values := np.atleast_1d(getattr(found, name))) != values).any():
            return f"the values of {name}"
    return _lacking_synapses(program, stock.stepped)


def _lacking_synapses(program: Program, stock: Stepped) -> str | None:
    parts = [part for level in program.projections for part in level.parts]
    if any(np.max(getattr(part, "all_delays", 0), initial=0) > _LONGEST_DELAY for part in parts):
        return "the delays"
    thresholds = program.thresholds[program.spiking]
    coarse = (thresholds % stock.threshold_unit).any() or thresholds.max() > stock.threshold_max
    if coarse or not all(map(holds, [program.inhibition, *(part.weights for part in parts)])):
        return "the weights and thresholds"
    return None


def weight_exponents(weights: Floats) -> Ints:
    return exponents(weights / 2**STATE_SHIFT, _WEIGHT_BITS, _LARGEST_EXPONENT)


def holds(weights: Floats) -> bool:
    mantissas = np.abs(weights) / 2.0 ** (STATE_SHIFT + weight_exponents(weights))
    return not (mantissas % 1).any() and mantissas.max(initial=0) < 2**_WEIGHT_BITS
