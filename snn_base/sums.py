"""The base of figures that are gathered a chunk at a time, perhaps on different machines."""

from typing import ClassVar, Self

import numpy as np


class Sums:
    """Subclasses name the attributes that add up, and those of which the largest is kept."""

    ADDED: ClassVar[tuple[str, ...]] = ()
    LARGEST: ClassVar[tuple[str, ...]] = ()

    def __iadd__(self, other: Self) -> Self:
        for name in self.ADDED:
            total = getattr(self, name)
            total += getattr(other, name)
            setattr(self, name, total)
        for name in self.LARGEST:
            setattr(self, name, np.maximum(getattr(self, name), getattr(other, name)))
        return self
