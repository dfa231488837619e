"""What Lava's stock fixed-point neuron holds."""

import numpy as np

from affine_snn.values import Ints
from hardware_profiles import load_profile
from hardware_profiles.schema import Decay, Stepped
from mapper import Deployment, Options
from mapper.pipeline import map_plainly
from spikeport.exporters.draft import Draft
from spikeport.files.models import as_network

# The profile that describes the neuron; any other with the same arithmetic will do.
_STOCK = "loihi1-lava"
_ARITHMETIC = (
    *("current", "potential", "input_loss", "decay_order", "membrane", "bias", "fires", "reset"),
    *("latency", "input_latency", "input_sum"),
)
_DECAY_BITS, _STATE_SHIFT, _LARGEST_MANTISSA, _LONGEST_DELAY = 12, 6, 255, 63


def to_lava(draft: Draft) -> None:
    stock = load_profile(_STOCK)
    assert stock.stepped is not None
    if lacking := _lacking(draft.deployment, stock.stepped):
        own = draft.deployment
        draft.lacks(
            f"{lacking} of {own.profile.name}",
            f"Map the model with --profile {_STOCK}",
            f"the model mapped anew to {_STOCK}, as with --plain",
        )
        stock = Options(steps=own.steps if own.profile.stepped else None).applied_to(stock)
        draft.deployment = map_plainly(as_network(own), stock, own.window)
    rule = draft.deployment.profile.stepped
    assert rule is not None
    draft.extra_parameters = {
        "du": _twelve_bits(rule.current_decay) - 1,  # Lava adds 1 to it
        "dv": _twelve_bits(rule.potential_decay),
        "exponents": _exponents(draft.deployment),
    }
    draft.held = "Lava's fixed-point LIF has the same integer rule."
    draft.runs("lava")


def _lacking(deployment: Deployment, stock: Stepped) -> str | None:
    """Lava clips or saturates in silence, so everything is checked here."""
    rule = deployment.profile.stepped
    if rule is None:
        return "the continuous time"
    decays = (rule.current_decay, rule.potential_decay)
    odd = any(
        own.fraction * 2**_DECAY_BITS % 1 or own.rounding != Decay().rounding for own in decays
    )
    if odd or any(getattr(rule, name) != getattr(stock, name) for name in _ARITHMETIC):
        return "the integer rule"
    if not rule.current_decay.numerator:
        return "the current without leak"
    if deployment.refractory:
        return "the refractory time"
    _, _, weights, delays = deployment.synapses()
    if delays.max() > _LONGEST_DELAY:
        return "the delays"
    mantissas = np.abs(weights) / 2.0 ** (_STATE_SHIFT + _exponents(deployment))
    coarse = np.concatenate([mantissas, deployment.thresholds / 2**_STATE_SHIFT])
    if (coarse % 1).any() or mantissas.max() > _LARGEST_MANTISSA:
        return "the weights and thresholds"
    return None


def _exponents(deployment: Deployment) -> Ints:
    """For each synapse, the least exponent at which all weights of its sign fit in 8 bits."""
    weights = deployment.synapses()[2]
    largest = np.where(weights > 0, weights.max(), -weights.min())
    return np.ceil(np.log2(largest / _LARGEST_MANTISSA) - _STATE_SHIFT).clip(min=0).astype(int)


def _twelve_bits(decay: Decay) -> int:
    return int(decay.fraction * 2**_DECAY_BITS)
