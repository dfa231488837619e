"""The optimiser that all tuners use."""

import numpy as np

from snn_base.values import Floats


class Adam:
    """Turns gradients into steps of a size near 1."""

    def __init__(self) -> None:
        self.mean, self.square, self.count = np.zeros(()), np.zeros(()), 0

    def __call__(self, gradient: Floats) -> Floats:
        self.count += 1
        self.mean = 0.9 * self.mean + 0.1 * gradient
        self.square = 0.99 * self.square + 0.01 * gradient**2
        size = np.sqrt(self.square / (1 - 0.99**self.count))
        return -self.mean / (1 - 0.9**self.count) / (size + 1e-300)
