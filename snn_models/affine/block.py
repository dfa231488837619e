"""One level of an affine spiking network."""

import numpy as np

from snn_base.projections import Sparse, check_fed
from snn_base.values import NetworkError


class Block(Sparse):
    """Listed synapses, all of whose weights are positive."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_fed(self)
        if self.weights[worst := int(np.argmin(self.weights))] <= 0:
            raise NetworkError(
                f"a weight into neuron {self.targets[worst]} is {self.weights[worst]:g}; weights "
                "must be positive. Store the effective weights, after any clamp or exp. If they "
                "really have both signs, build a SignedNetwork."
            )
