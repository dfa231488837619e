"""How finely a file stored its numbers, judged from the numbers themselves."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# Text with no more digits than this may have been printed from single precision.
_SINGLE_DIGITS = 9
_DIGITS_IN_SINGLE = 6  # so many always survive single precision
_MOST_DIGITS = 12
_EXAMINED = 100_000


def resolution(values: NDArray[Any]) -> float:
    """The most by which storing may have moved a value; 0 for full double precision."""
    stride = 1 + len(values) // _EXAMINED
    sizes, largest = np.abs(values[::stride].astype(np.float64)), float(np.abs(values).max())
    sizes = sizes[sizes > 0]
    if not len(sizes) or not 1e-30 < largest < 1e30:
        return 0.0
    if values.dtype == np.float16:
        return float(np.spacing(np.float16(largest)))
    single = np.array_equal(sizes.astype(np.float32), sizes)
    digits, found = _significant_digits(sizes, _MOST_DIGITS, 1e-15), 0.0
    if single:  # it may have been rounded to a few digits first
        digits = _significant_digits(sizes, _DIGITS_IN_SINGLE, 2.0**-23) or digits
    if digits is not None:  # whole numbers that end in 0 are still whole numbers
        found = min(10.0 ** (np.floor(np.log10(largest)) + 1 - digits), 1.0)
    if single or (digits or np.inf) <= _SINGLE_DIGITS:
        # Converting a unit in single precision rounds twice.
        found = max(found, 2 * float(np.spacing(np.float32(largest))))
    return float(found)


def _significant_digits(sizes: NDArray[Any], most: int, tolerance: float) -> int | None:
    mantissas = sizes / 10.0 ** np.floor(np.log10(sizes))
    for digits in range(1, most + 1):
        scaled = mantissas * 10.0 ** (digits - 1)
        if (np.abs(scaled - np.rint(scaled)) <= tolerance * scaled).all():
            return digits
    return None
