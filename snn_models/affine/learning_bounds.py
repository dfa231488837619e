"""How many samples learning takes (Theorems 21, 22 and 34), and Maass's bounds for comparison."""

import math
from dataclasses import dataclass

import numpy as np

from snn_models.affine.bounds import least_weight
from snn_models.affine.network import Network


@dataclass(frozen=True)
class Family:
    """All networks on one graph with weights in [b, B] and other parameters within ±B.

    The theorems hold for one output, clipped to [0, 1], and inputs in [0, 1].
    """

    features: int  # d_0
    inputs: int  # d_in
    synapses: int
    output_neurons: int  # d_out
    outputs: int  # d_1
    depth: int  # L
    least_weight: float  # b
    largest_parameter: float  # B

    @classmethod
    def around(cls, network: Network) -> "Family":
        """The smallest family that holds `network`."""
        arrays = [
            a for affine in (network.encoder, network.decoder) for a in (affine.weight, affine.bias)
        ]
        arrays += [a for block in network.levels for a in (block.weights, block.all_delays)]
        return cls(
            network.n_features,
            network.n_inputs,
            network.n_synapses,
            len(network.outputs),
            network.decoder.n_out,
            network.depth,
            min(1.0, least_weight(network)),
            max(1.0, *(float(np.abs(array).max()) for array in arrays)),
        )

    @property
    def parameters(self) -> int:
        """M, with the biases, which the paper leaves out."""
        host = self.inputs * (self.features + 1) + self.outputs * (self.output_neurons + 1)
        return host + 2 * self.synapses

    @property
    def lipschitz(self) -> float:
        """C*: outputs move by at most this times the largest change of any parameter."""
        b, big, depth = self.least_weight, self.largest_parameter, self.depth
        encoder = 2 * math.sqrt(self.inputs) * self.features * big + 2 * big
        spiking = big * depth * (1 + 1 / b / b) + depth * (1 / b + big)
        return self.output_neurons * (encoder + spiking) + 1

    def log_covering_number(self, radius: float) -> float:
        """The natural logarithm of how many balls of `radius` cover the family's functions."""
        return self.parameters * _log_ceil(2 * self.largest_parameter * self.lipschitz / radius)

    def gap(self, samples: float, delta: float) -> float:
        """Theorem 21: true less training risk, but for a chance of `delta`. Above 1 it is void."""
        grid = math.log(samples) + _log_ceil(16 * self.largest_parameter * self.lipschitz)
        return math.sqrt(2 * (self.parameters * grid + math.log(2 / delta)) / samples)

    def samples_for(self, gap: float, delta: float) -> float:
        """The fewest samples at which Theorem 21 gives `gap`, which is at most 1."""
        samples = 3.0
        # The need grows with the logarithm of the count, so this rises to it in a few rounds.
        while samples < math.inf and (found := self.gap(samples, delta)) > gap:
            samples = float(np.ceil(samples * max((found / gap) ** 2, 1 + 1e-15)))
        return samples

    def excess_risk(self, samples: float, delta: float) -> float:
        """Theorem 22 at ε = 1/samples: a best fit's risk, less 4 times the family's least."""
        entropy = 18 * self.log_covering_number(1 / samples)
        return 4 * (entropy + 73 + 32) / samples + math.sqrt(math.log(1 / delta) / samples)


def _log_ceil(value: float) -> float:
    return float(np.log(np.ceil(value)))


def rate_exponent(kappa: float) -> float:
    """Theorem 34: if error ε takes ε^−kappa parameters, the risk falls as m^−exponent · log m.

    `kappa` is features/s for functions with s = 1 or 2 bounded derivatives, and 2 for Barron's.
    """
    return 2 / (kappa + 2)


def vc_piecewise_linear(weights: int, pieces: int = 2) -> float:
    """Maass, Remark 3.3: w² log₂ p, up to a constant, for piecewise linear gates of fan-out 1."""
    return weights**2 * math.log2(pieces)


def vc_threshold(weights: int, gates: int) -> float:
    """Maass, Remark 4.2: 2w log₂(eN), Baum and Haussler's bound for threshold gates."""
    return 2 * weights * math.log2(math.e * gates)
