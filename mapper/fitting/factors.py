"""Keep Cholesky factors for later fits of the same problem, as at another number of steps."""

from collections.abc import Callable, Hashable

import numpy as np

from snn_base.values import Floats

_MOST_BYTES = 320 << 20
_SAME = 1e-12  # as much as the order of a sum can change


class Factors:
    def __init__(self) -> None:
        self.kept: dict[Hashable, tuple[Floats, Floats]] = {}

    def of(self, name: Hashable, sums: Floats, factor: Callable[[], Floats]) -> Floats:
        """`sums` tell one problem from another. Each `name` keeps only its last."""
        old = self.kept.get(name)
        if old and old[0].shape == sums.shape and np.allclose(old[0], sums, _SAME, 0):
            return old[1]
        found = factor()
        if old or sum(each[1].nbytes for each in list(self.kept.values())) < _MOST_BYTES:
            self.kept[name] = (sums, found)
        return found
