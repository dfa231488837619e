"""The paper's Lipschitz bounds (Theorem 13, Proposition 14 and Theorem 18), in the maximum norm."""

import math

import numpy as np

from snn_base.values import Floats, NetworkError
from snn_models.affine.network import Network


def input_lipschitz(network: Network) -> float:
    """Theorem 13: outputs move by at most this times the largest change of an input."""
    encoder, decoder = network.encoder, network.decoder
    return math.sqrt(encoder.n_in) * _frobenius(encoder.weight) * decoder_gain(decoder.weight)


def decoder_gain(weight: Floats) -> float:
    """√d_out · ‖W_out‖_F, by which the paper carries a bound on spike times to the outputs."""
    return math.sqrt(weight.shape[1]) * _frobenius(weight)


def parameter_lipschitz(depth: int, least_weight: float) -> float:
    """Proposition 14: spikes move by at most this times the largest change of a weight or delay."""
    return depth * (1 + 1 / least_weight / least_weight)


def spike_distance(a: Network, b: Network) -> float:
    """Proposition 14's bound on the output spikes of two networks on one graph."""
    _check_same_graph(a, b)
    change = max(
        max(_largest(p.weights - q.weights), _largest(p.all_delays - q.all_delays))
        for p, q in zip(a.levels, b.levels, strict=True)
    )
    return parameter_lipschitz(a.depth, least_weight(a, b)) * change


def output_distance(a: Network, b: Network, largest_input: float) -> float:
    """Theorem 18's bound on the outputs of two networks on one graph, where |x| ≤ largest_input."""
    spikes = spike_distance(a, b)
    reach = math.sqrt(a.n_features) * largest_input
    moved = reach * _frobenius(a.encoder.weight - b.encoder.weight)
    moved += spikes + _largest(a.encoder.bias - b.encoder.bias)
    longest_delay = max(block.all_delays.max() for network in (a, b) for block in network.levels)
    latest = reach * max(_frobenius(network.encoder.weight) for network in (a, b))
    latest += max(_largest(network.encoder.bias) for network in (a, b))
    latest += a.depth * (1 / least_weight(a, b) + longest_delay)
    first = max(decoder_gain(network.decoder.weight) for network in (a, b)) * moved
    second = decoder_gain(a.decoder.weight - b.decoder.weight) * latest
    return float(first + second + _largest(a.decoder.bias - b.decoder.bias))


def least_weight(*networks: Network) -> float:
    return float(min(block.weights.min() for network in networks for block in network.levels))


def _check_same_graph(a: Network, b: Network) -> None:
    def graph(network: Network) -> list[object]:
        wiring = [(block.starts.tobytes(), block.sources.tobytes()) for block in network.levels]
        return [
            network.encoder.weight.shape,
            network.decoder.weight.shape,
            network.outputs.tobytes(),
            wiring,
        ]

    if graph(a) != graph(b):
        raise NetworkError(f"{a} and {b} differ in their synapses; the bound needs one graph.")


def _frobenius(matrix: Floats) -> float:
    return float(np.linalg.norm(matrix))


def _largest(values: Floats) -> float:
    return float(np.abs(values).max())
