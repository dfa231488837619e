"""What Lava's stock fixed-point neuron holds."""

import numpy as np

from hardware_profiles import load_profile
from hardware_profiles.schema import Decay
from simulator import Program
from snn_base.values import Ints
from spikeport.exporters.draft import CannotHoldError, Draft

# The profile that describes the neuron; any other with the same arithmetic will do.
STOCK = "loihi1-lava"
# Every other key of the rule must equal the stock neuron's.
_FREE = {
    *("steps", "step", "current_decay", "potential_decay", "spikes_per_step", "weight_shifts"),
    *("threshold_min", "threshold_max", "threshold_unit", "readout_neurons"),
    *("refractory_max", "inhibition_max", "delay_max", "weight_exponent_max"),
    *("current_decays", "potential_decays", "biases", "spike_caps", "resets"),
}
_DECAY_BITS, _STATE_SHIFT, _LARGEST_MANTISSA, _LONGEST_DELAY = 12, 6, 255, 63


def to_lava(draft: Draft) -> None:
    draft.need_positive_weights("the Lava export gives all of one sign a single exponent")
    if lacking := _lacking(draft.deployment.program):
        reason = f"{draft.target} cannot hold {lacking} of {draft.deployment.profile.name}."
        raise CannotHoldError(reason, f"the model mapped anew to {STOCK}, as with --plain", STOCK)
    rule = draft.deployment.profile.stepped
    assert rule is not None
    draft.extra_parameters = {
        "du": _twelve_bits(rule.current_decay) - 1,  # Lava adds 1 to it
        "dv": _twelve_bits(rule.potential_decay),
        "exponents": _exponents(draft.deployment.program),
    }
    draft.held = "Lava's fixed-point LIF has the same integer rule."
    draft.runs("lava")


def _lacking(program: Program) -> str | None:
    """Lava clips or saturates in silence, so everything is checked here."""
    rule, stock = program.profile.stepped, load_profile(STOCK).stepped
    assert stock is not None
    if rule is None:
        return "the continuous time"
    decays = (rule.current_decay, rule.potential_decay)
    odd = any(d.fraction * 2**_DECAY_BITS % 1 or d.rounding != Decay().rounding for d in decays)
    if odd or rule.model_dump(exclude=_FREE) != stock.model_dump(exclude=_FREE):
        return "the integer rule"
    if not rule.current_decay.numerator:
        return "the current without leak"
    if program.refractory:
        return "the refractory time"
    _, _, weights, delays = program.synapses()
    if delays.max() > _LONGEST_DELAY:
        return "the delays"
    mantissas = np.abs(weights) / 2.0 ** (_STATE_SHIFT + _exponents(program))
    coarse = np.concatenate([mantissas, program.thresholds / 2**_STATE_SHIFT])
    if (coarse % 1).any() or mantissas.max() > _LARGEST_MANTISSA:
        return "the weights and thresholds"
    return None


def _exponents(program: Program) -> Ints:
    """For each synapse, the least exponent at which all weights of its sign fit in 8 bits."""
    weights = program.synapses()[2]
    largest = np.where(weights > 0, weights.max(), -weights.min())
    return np.ceil(np.log2(largest / _LARGEST_MANTISSA) - _STATE_SHIFT).clip(min=0).astype(int)


def _twelve_bits(decay: Decay) -> int:
    return int(decay.fraction * 2**_DECAY_BITS)
