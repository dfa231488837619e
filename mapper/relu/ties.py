"""Outputs that tie because all their neurons are at 0 must tie on the chip too.

The lowest class wins a tie, so the slightest difference between them would change the label.
So the decoder is then not fitted, and no correction makes a neuron without input fire early. A sum
within the chip's rounding or leak of 0 can still fall on either side. With `--plain`, so can an
exact 0 in Lava's Loihi 1 and on SpiNNaker 1.
"""

from collections.abc import Callable

import numpy as np

from mapper.deployment.deployment import Deployment
from mapper.deployment.running import Runner
from mapper.relu.ranges import Ranges
from snn_base.values import Floats
from snn_models import Affine
from snn_models.relu.network import MaxPool, ReluNetwork

# Times and weights with this many bits give sums that are exact, in whatever order they are added.
_TIME_BITS, _WEIGHT_BITS = 20, 30
# In windows. A spike that comes earlier than this is no 0 with noise on it, but a small value.
_MOST_NOISE = 2.0**-12
_SAMPLES = 200


def keeping_ties(
    lowered: Callable[[Floats], Deployment],
    network: ReluNetwork,
    ranges: Ranges,
    samples: Floats,
    fit: bool,
) -> Deployment:
    """`lowered` gives the deployment in which each neuron is delayed by so much chip time."""
    delays, samples, horizon = np.zeros(network.n_total), samples[:_SAMPLES], None
    deployment = lowered(delays)
    neuron, window = deployment.program.neuron, deployment.coding.clock.window
    if not neuron.step:
        at_zero = deployment.coding.analytic(network, samples).read == 1
        times = Runner(deployment).run(samples).decoder_inputs
        horizon = _horizon(times[at_zero], neuron.pulse(window) / window)
    elif fit and neuron.leaks:
        for _ in network.layers:  # a level is without input only once those before it are mended
            if not (leads := _leads_without_input(deployment, network, ranges, samples)).any():
                break
            delays += leads
            deployment = lowered(delays)
    decoder = _exact_decoder(network, ranges, horizon or 1.0)
    return deployment.changed(
        decoder=decoder, original_decoder=decoder, horizon=horizon, clip=_common_cap(network)
    )


def _leads_without_input(
    deployment: Deployment, network: ReluNetwork, ranges: Ranges, samples: Floats
) -> Floats:
    """[neuron] the steps by which the chip's rounding of its leak makes a 0 fire early."""
    program, coding = deployment.program, deployment.coding
    fired = Runner(deployment).run(samples).chip_times
    times = coding.model_times(fired, program.model_neurons[program.n_inputs :])
    leads = np.rint((1 - times.clip(max=1)) * coding.clock.window)
    leads, found = np.pad(leads, ((0, 0), (network.n_inputs, 0))), np.zeros(network.n_total)
    values = np.pad(ranges.lows + ranges.sizes * leads / coding.clock.window, ((0, 0), (0, 1)))
    values[:, : network.n_inputs] = samples
    for layer, neurons in network.relu_layers:
        idle = (layer.synapses(values) == 0) & (layer.bias <= layer.floor)
        found[neurons] = (leads[:, neurons] * idle).max(axis=0)
    return found


def _horizon(zero_times: Floats, pulse: float) -> float:
    """The time from which a spike reads as 0, in continuous time, given some that stand for 0.

    The last pulse fires a neuron the sooner, the less negative its sum is. Where the sum is 0
    itself, the neuron also inherits that lead from its sources.
    """
    leads = 1 - zero_times
    lead = max(pulse, 2 * leads[leads < _MOST_NOISE].max(initial=0))
    return float(1 - np.ceil(lead * 2**_TIME_BITS) / 2**_TIME_BITS)


def _exact_decoder(network: ReluNetwork, ranges: Ranges, end: float) -> Affine:
    """It gives exactly the bias of an output whose neurons are all read at the time `end`."""
    lows = ranges.lows[network.outputs]
    weight, rest = ranges.decoder(network).weight / end, network.readout(lows[None])[0]
    sizes = np.abs(weight).sum(axis=1) + np.abs(rest)
    grid = np.ldexp(1.0, np.frexp(sizes)[1] - _WEIGHT_BITS)[:, None]
    weight = np.rint(weight / grid) * grid
    return Affine(weight, rest - end * weight.sum(axis=1))


def _common_cap(network: ReluNetwork) -> tuple[float, float] | None:
    """The bounds of the outputs, if caps give all the same highest one, at which they tie too."""
    limits = np.full((2, network.n_total), [[-np.inf], [np.inf]], np.float64)
    for layer, neurons in network.spiking_layers:
        if isinstance(layer, MaxPool):
            limits[:, neurons] = layer(limits)
        else:
            limits[:, neurons] = [[layer.floor], [layer.cap]]
    if np.isinf(limits := limits[:, network.outputs]).any():
        return None
    ends = network.readout.weight * limits[:, None]
    lowest, highest = np.sort(ends, axis=0).sum(axis=2) + network.readout.bias
    return None if np.ptp(highest) else (float(lowest.min()), float(highest[0]))
