"""Unrounded and within its ranges, each coded level must compute the model's layer."""

import numpy as np

from mapper.errors import MappingError
from mapper.relu.ranges import Activations, Ranges
from snn_base.projections import Projection
from snn_base.values import Floats
from snn_models.relu.network import Layer, MaxPool, ReluLayer

# Two different linear maps differ on nearly every sample, so a few are enough for the sums.
_SAMPLES, _VALUES = 32, 2_000_000
_TOLERANCE = 1e-6  # of a range
_ROUNDING = 1e-12  # of the terms of a sum


class CodingCheck:
    """Each level gets the model's own inputs, so that a fault shows in the layer that has it."""

    def __init__(self, ranges: Ranges, seen: Activations) -> None:
        (self.lows, self.ranges), self.seen = ranges, seen
        self.values = seen.values[: min(_SAMPLES, 2 + _VALUES // len(self.lows))].astype(float)
        self.shares = self.values.copy()  # of each neuron's range
        self.shares[:, :-1] = self._as_shares(self.values[:, :-1], slice(None))
        terms = np.abs(self.shares).max() + np.abs(self.lows / self.ranges).max()
        self.rounding = _ROUNDING * (1 + terms)

    def pool(self, layer: MaxPool, neurons: slice) -> None:
        """The earliest spike must stand for the largest value."""
        wanted = self._as_shares(layer(self.values), neurons)
        self._require(layer, "largest values", layer(self.shares) - wanted, self.rounding)

    def sums(
        self, layer: ReluLayer, neurons: slice, weights: Projection, bias: Floats, kept: Floats
    ) -> None:
        """`weights` and `bias` are the level's. Leak leaves the share `kept` of each source."""
        found = weights(self.shares * np.append(kept, 0)) + bias
        wanted = self._as_shares(layer.synapses(self.values) + layer.bias, neurons)
        rounding = self.rounding * (weights.total_sizes() + np.abs(bias))
        self._require(layer, "weighted sums", found - wanted, rounding)

    def limits(self, layer: ReluLayer, neurons: slice, tops: Floats) -> None:
        """A neuron holds its sum between 0 and `tops` of its range.

        A wrong floor or cap shows most on its least or greatest sum over all the samples.
        """
        for what, sums in zip(("floor", "cap"), self.seen.extreme_sums[:, neurons], strict=True):
            wanted = self._as_shares(sums.clip(layer.floor, layer.cap), neurons)
            # A ReLU's range starts at its floor. Others may start above it, and clip the rest.
            wanted = wanted.clip(0 if layer.floor else None, 1)
            self._require(layer, what, self._as_shares(sums, neurons).clip(0, tops) - wanted, 0.0)

    def _as_shares(self, values: Floats, neurons: slice) -> Floats:
        return (values - self.lows[neurons]) / self.ranges[neurons]

    def _require(self, layer: Layer, what: str, errors: Floats, rounding: Floats | float) -> None:
        if (wrong := np.abs(errors) > _TOLERANCE + rounding).any():
            raise MappingError(
                f"The spike times of {layer.name} would not give the model's {what}: even without "
                f"rounding, they are off by {np.abs(errors[wrong]).max():.2g} of a neuron's range "
                f"on the calibration samples, and the limit is {_TOLERANCE:g}. This is a fault "
                "of Spikeport; please report it with the model."
            )
