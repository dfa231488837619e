"""One long run that is taken a piece at a time, so that its memory stays flat."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from snn_base.compiled import inner

PIECE_STEPS = 10_000


@dataclass
class Carry:
    """What a loop keeps between the pieces of one sample. Only that loop can read the `state`."""

    step: int = 0  # with which the next piece begins
    state: Any = None


def pieces(steps: int) -> list[tuple[int, int]]:
    """Each piece's first step, and the one after its last. The last piece takes the remainder."""
    return list(pairwise([0, *range(PIECE_STEPS, steps - PIECE_STEPS + 1, PIECE_STEPS), steps]))


@inner
def exchange(kept: Any, at: int, values: Any, keep: bool) -> int:
    """Copy `values` into `kept` from `at` on, or else back. Returns the place after them."""
    for k in range(len(values)):
        if keep:
            kept[at + k] = values[k]
        else:
            values[k] = kept[at + k]
    return at + len(values)
