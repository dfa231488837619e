"""Training sees its values centred and scaled; the encoder and decoder absorb that afterwards."""

import math
from dataclasses import dataclass

import numpy as np

from snn_base.values import Floats, Mask
from snn_models.ends import Affine, Encoder, SparseAffine
from spikeport.training.settings import MANY_FEATURES

# A column whose range is below this share of its size varies only by rounding.
_ROUNDING = 1e-12
# In an image, a pixel that never spans this share of the grey values is almost always blank.
_NARROW, _RARELY = 0.25, 0.01
# No column's range may scale to more than this. Among many columns some are rarely set, and one
# such value must not drown the rest.
_WIDEST, _WIDEST_OF_MANY = 1000, 10


@dataclass(frozen=True)
class Scaling:
    """(values − centre) / scale. A scale of `inf` takes a column out."""

    centre: Floats
    scale: Floats

    @classmethod
    def none(cls, size: int) -> "Scaling":
        return cls(np.zeros(size), np.ones(size))

    @classmethod
    def of_features(cls, sample: Floats, low: Floats, high: Floats) -> "Scaling":
        """From a sample of the rows, and each column's range over all of them."""
        spread, many = sample.std(axis=0), sample.shape[1] >= MANY_FEATURES
        if many and _share_a_unit(sample, low, high):
            return cls(sample.mean(axis=0), np.full(len(spread), math.sqrt(np.mean(spread**2))))
        spread = np.maximum(spread, (high - low) / (_WIDEST_OF_MANY if many else _WIDEST))
        # Training can learn nothing about a constant column, so it must not matter later either.
        return cls(sample.mean(axis=0), np.where(_varies(low, high), spread, np.inf))

    @classmethod
    def to_unit_range(cls, sample: Floats, low: Floats, high: Floats) -> "Scaling":
        """For a direct encoder, each column's range becomes [0, 1]."""
        if sample.shape[1] >= MANY_FEATURES and _share_a_unit(sample, low, high):
            return cls.of_times(low, high)
        return cls(low, np.where(_varies(low, high), high - low, np.inf))

    @classmethod
    def of_times(cls, low: Floats, high: Floats) -> "Scaling":
        """The range of all columns together becomes [0, 1]."""
        span = (high.max() - low.min()) or 1.0
        return cls(np.full(len(low), low.min()), np.full(len(low), span))

    @classmethod
    def of_targets(cls, targets: Floats) -> "Scaling":
        varies = _varies(targets.min(axis=0), targets.max(axis=0))
        spread = targets.std(axis=0)
        return cls(targets.mean(axis=0), np.where(varies & (spread > 0), spread, 1.0))

    def before(self, encoder: Encoder) -> Encoder:
        """The encoder that scales its features first."""
        bias = encoder(-(self.centre / self.scale)[None])[0]
        if isinstance(encoder, Affine):
            return Affine(encoder.weight / self.scale, bias)
        entries = encoder.entries.scaled(1 / self.scale, np.ones(encoder.n_out))
        return SparseAffine(entries, bias, encoder.n_in)

    def __call__(self, values: Floats) -> Floats:
        return (values - self.centre) / self.scale


def _varies(low: Floats, high: Floats) -> Mask:
    return high - low > _ROUNDING * np.maximum(np.abs(low), np.abs(high))


def _share_a_unit(sample: Floats, low: Floats, high: Floats) -> bool:
    """Whether the columns are like pixels, of which a rarely lit one must not be blown up."""
    narrow = high - low < _NARROW * (high.max() - low.min())
    if narrow.mean() > 0.5 or not (_varies(low, high).any() and sample.std(axis=0).any()):
        return False
    lit = sample[:, narrow] != np.median(sample[:, narrow], axis=0)
    return bool((lit.mean(axis=0) < _RARELY).all())
