"""Fit the decoder to deployed spike times, aiming at the analytic outputs."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from mapper.deployment.coding import Analytic
from mapper.deployment.deployment import Deployment
from mapper.deployment.host import Host
from snn_base.values import Floats
from snn_models import Affine
from snn_models.model import Model

# Ridge strengths, as shares of the mean variance of the times.
_RIDGES = 10.0 ** np.arange(-8, 3)
# A fit must win by this factor on held-out samples, or the gain may be chance.
WORTHWHILE = 0.98


@dataclass(frozen=True)
class Mapping:
    deployment: Deployment
    passes: tuple[str, ...] = ()  # the calibrated passes that were kept
    error: float = np.inf  # RMS output error on the held-out calibration samples
    fit_samples: int = 0  # what the fits were made and judged on
    weight_fit_samples: int = 0


class AnalyticTargets:
    """What the model does on some calibration samples, of which the last fifth is held out."""

    def __init__(
        self, network: Model, host: Host, samples: Floats, analytic: Analytic | None = None
    ) -> None:
        self.fitted = len(samples) - len(samples) // 5
        self.analytic = analytic = analytic or host.coding.analytic(network, samples)
        self.outputs = host.original_decoder(analytic.read + analytic.shift[:, None])
        # A fit would give each output its own offset, and a share of the others' neurons.
        self.ties = host.coding.can_tie(network, analytic)

    def with_best_decoder(
        self, deployment: Deployment, read: Floats, passes: tuple[str, ...] = ()
    ) -> Mapping:
        """`read` is what the deployment's decoder gets for these samples."""
        original = deployment.host.original_decoder
        decoder = original if self.ties else _fit_decoder(original, read, self.outputs, self.fitted)
        passes += () if decoder is original else ("decoder fit",)
        error = _rms_error(decoder, read[self.fitted :], self.outputs[self.fitted :])
        return Mapping(deployment.changed(decoder=decoder), passes, error, len(read))


def _fit_decoder(original: Affine, times: Floats, wanted: Floats, fitted: int) -> Affine:
    """Ridge regression towards `original` on the first `fitted` samples; the rest judge it.

    Returns `original` itself where no fit helps.
    """
    best, least = original, WORTHWHILE * _rms_error(original, times[fitted:], wanted[fitted:])
    for decoder in ridge_decoders(original, times[:fitted], wanted[:fitted], _RIDGES):
        if (error := _rms_error(decoder, times[fitted:], wanted[fitted:])) < least:
            best, least = decoder, error
    return best


def ridge_decoders(
    original: Affine, times: Floats, wanted: Floats, ridges: Iterable[float]
) -> Iterator[Affine]:
    """One for each strength, by which it is held to `original`; none if no time ever varies."""
    misses = wanted - original(times)
    centre, mean_miss = times.mean(axis=0), misses.mean(axis=0)
    left, singular, right = np.linalg.svd(times - centre, full_matrices=False)
    if not singular.any():
        return
    projected, variance = left.T @ (misses - mean_miss), np.mean(singular**2)
    for ridge in ridges:
        change = (projected.T * (singular / (singular**2 + ridge * variance))) @ right
        yield Affine(original.weight + change, original.bias + mean_miss - change @ centre)


def _rms_error(decoder: Affine, times: Floats, wanted: Floats) -> float:
    return float(np.sqrt(np.mean((decoder(times) - wanted) ** 2)))
