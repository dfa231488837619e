"""Outputs that tie because all their neurons are at 0 must tie on the chip too.

The lowest class wins a tie, so the slightest difference between them would change the label.
"""

from dataclasses import replace

import numpy as np

from affine_snn import Affine
from affine_snn.relu_network import ReluNetwork
from mapper.host import Host
from snn_base.values import Floats, Mask

# Times and weights with this many bits give sums that are exact, in whatever order they are added.
_TIME_BITS, _WEIGHT_BITS = 20, 30
# In windows. A spike that comes earlier than this is no 0 with noise on it, but a small value.
_MOST_NOISE = 2.0**-12


def can_tie(network: ReluNetwork, at_zero: Mask) -> bool:
    """Whether two outputs have the same bias, and nothing but that on some sample each.

    `at_zero` is [sample, output neuron].
    """
    heard = (~at_zero).astype(np.float32) @ (network.readout.weight != 0).T.astype(np.float32)
    biases = network.readout.bias[(heard == 0).any(axis=0)]
    return len(np.unique(biases)) < len(biases)


def horizon_for(zero_times: Floats, pulse: float) -> float:
    """The time from which a spike reads as 0, in continuous time, given some that stand for 0.

    The last pulse fires a neuron the sooner, the less negative its sum is. Where the sum is 0
    itself, the neuron also inherits that lead from its sources.
    """
    leads = 1 - zero_times
    lead = max(pulse, 2 * leads[leads < _MOST_NOISE].max(initial=0))
    return float(1 - np.ceil(lead * 2**_TIME_BITS) / 2**_TIME_BITS)


def keeping_ties(host: Host, network: ReluNetwork, horizon: float | None) -> Host:
    """With a decoder that gives exactly the bias of an output whose neurons are all at 0."""
    end, lows = horizon or 1.0, network.coding[0][network.outputs]
    weight, rest = network.decoder.weight / end, network.readout(lows[None])[0]
    sizes = np.abs(weight).sum(axis=1) + np.abs(rest)
    grid = np.ldexp(1.0, np.frexp(sizes)[1] - _WEIGHT_BITS)[:, None]
    weight = np.rint(weight / grid) * grid
    decoder = Affine(weight, rest - end * weight.sum(axis=1))
    return replace(host, decoder=decoder, original_decoder=decoder, horizon=horizon)
