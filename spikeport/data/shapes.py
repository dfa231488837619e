"""Small generated images, on which a convolutional network can be trained without a download."""

import numpy as np

from snn_base.values import Floats, Ints
from spikeport.errors import one_of

_SPLITS = {"train": (4000, 0), "validation": (1000, 1), "test": (1000, 2)}  # samples and seed
_SIDE, _NOISE = 14, 0.15


def shapes(split: str = "test") -> tuple[Floats, Ints]:
    """[sample, 1, 14, 14] noisy images in [0, 1]: a ring (0), a square (1) or a cross (2)."""
    count, seed = _SPLITS[one_of("split", split, tuple(_SPLITS))]
    random = np.random.default_rng(seed)
    labels, radii = random.integers(3, size=count), random.uniform(2.5, 4.5, (count, 1, 1))
    pixels = np.mgrid[:_SIDE, :_SIDE][:, None]
    offsets = np.abs(pixels - random.uniform(4.5, _SIDE - 5.5, (2, count, 1, 1)))
    far, near = offsets.max(axis=0), offsets.min(axis=0)
    outlines = [np.hypot(far, near) - radii, far - radii, np.maximum(near, far - radii)]
    distances = np.choose(labels[:, None, None], outlines)
    images = np.exp(-2 * distances**2) + random.normal(0, _NOISE, distances.shape)
    return images.clip(0, 1)[:, None], labels
