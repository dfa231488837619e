"""The shape of a level's synapses, which a chip that is built of convolutions must know."""

from typing import NamedTuple

Pair = tuple[int, int]  # rows and columns


class Geometry(NamedTuple):
    """A level that hears only the one before it, through a pool and then one convolution.

    A dense layer is a convolution whose kernel covers its whole input.
    """

    source: tuple[int, int, int]  # channels, rows and columns, before the pool
    pool: Pair
    kernel: Pair
    stride: Pair = (1, 1)
    padding: Pair = (0, 0)

    @property
    def pooled(self) -> Pair:
        return self.source[1] // self.pool[0], self.source[2] // self.pool[1]

    @property
    def sides(self) -> Pair:
        """Of the level itself."""
        axes = zip(self.pooled, self.kernel, self.stride, self.padding, strict=True)
        rows, columns = ((n + 2 * pad - size) // stride + 1 for n, size, stride, pad in axes)
        return rows, columns
