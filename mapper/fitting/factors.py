"""Keep Cholesky factors for later fits of the same problem, as at another number of steps."""

from collections.abc import Callable, Hashable

import numpy as np
from scipy.linalg import lapack

from snn_base.values import Floats

_MOST_BYTES = 160 << 20
_SAME = 1e-12  # as much as the order of a sum can change


class Factors:
    """Only the upper triangle of each is kept, which in LAPACK's order is the lower."""

    def __init__(self) -> None:
        self.kept: dict[Hashable, tuple[Floats, int, Floats]] = {}

    def of(self, name: Hashable, sums: Floats, factor: Callable[[], Floats]) -> Floats:
        """`sums` tell one problem from another. Each `name` keeps only its last."""
        old = self.kept.get(name)
        if old and old[0].shape == sums.shape and np.allclose(old[0], sums, _SAME, 0):
            return lapack.dtpttr(old[1], old[2], "L")[0].T
        found = factor()
        room = old or sum(each[2].nbytes for each in list(self.kept.values())) < _MOST_BYTES
        if room and len(found):
            self.kept[name] = (sums, len(found), lapack.dtrttp(found.T, "L")[0])
        return found
