"""Small integer weights for networks of piecewise linear gates (Maass 1993, Theorem 2.1)."""

from snn_models.gates.network import (
    HEAVISIDE,
    LINEAR,
    RELU,
    SATURATED,
    Activation,
    Gate,
    GateNetwork,
)
from snn_models.gates.small_weights import IntegerWeights, integer_weights

__all__ = [
    "HEAVISIDE",
    "LINEAR",
    "RELU",
    "SATURATED",
    "Activation",
    "Gate",
    "GateNetwork",
    "IntegerWeights",
    "integer_weights",
]
