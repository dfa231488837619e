"""Fit the decoder to deployed spike times, aiming at the analytic outputs."""

import numpy as np

from affine_snn import Affine
from affine_snn.values import Floats

# Ridge strengths, as shares of the mean variance of the times.
_RIDGES = 10.0 ** np.arange(-8, 3)
# A fit must win by this factor on held-out samples, or the gain may be chance.
WORTHWHILE = 0.98


def fit_decoder(original: Affine, times: Floats, wanted: Floats, fitted: int) -> Affine:
    """Ridge regression towards `original` on the first `fitted` samples; the rest judge it.

    Returns `original` itself where no fit helps.
    """
    misses = wanted[:fitted] - original(times[:fitted])
    centre, mean_miss = times[:fitted].mean(axis=0), misses.mean(axis=0)
    left, singular, right = np.linalg.svd(times[:fitted] - centre, full_matrices=False)
    if not singular.any():
        return original
    projected = left.T @ (misses - mean_miss)
    best, least = original, WORTHWHILE * rms_error(original, times[fitted:], wanted[fitted:])
    for ridge in _RIDGES * np.mean(singular**2):
        change = (projected.T * (singular / (singular**2 + ridge))) @ right
        decoder = Affine(original.weight + change, original.bias + mean_miss - change @ centre)
        if (error := rms_error(decoder, times[fitted:], wanted[fitted:])) < least:
            best, least = decoder, error
    return best


def rms_error(decoder: Affine, times: Floats, wanted: Floats) -> float:
    return float(np.sqrt(np.mean((decoder(times) - wanted) ** 2)))
