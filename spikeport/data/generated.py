"""Data sets that need no download: Yin-Yang (Kriener, Göltz and Petrovici 2022), and shapes."""

import math

import numpy as np

from snn_base.values import Floats, Ints
from spikeport.errors import InputError, one_of

_SPLITS = {"train": (5000, 42), "validation": (1000, 41), "test": (1000, 40)}
_SHAPE_SPLITS = {"train": (4000, 0), "validation": (1000, 1), "test": (1000, 2)}  # samples and seed
_SIDE, _NOISE = 14, 0.15


def yin_yang(split: str = "train") -> tuple[Floats, Ints]:
    """Features (x, y, 1 − x, 1 − y) and labels of the published train, validation or test split."""
    if split not in _SPLITS:
        raise InputError(f"The split is {split!r}; it must be one of: {', '.join(_SPLITS)}.")
    return draw(*_SPLITS[split])


def draw(size: int, seed: int) -> tuple[Floats, Ints]:
    random = np.random.RandomState(seed)  # the published splits come from the legacy generator
    points, labels = np.empty((size, 2)), np.empty(size, dtype=np.int64)
    for index in range(size):
        labels[index] = random.randint(3)
        points[index] = random.rand(2)
        while _label(*points[index]) != labels[index]:
            points[index] = random.rand(2)
    return np.hstack([points, 1 - points]), labels


def _label(x: float, y: float) -> int | None:
    if math.hypot(x - 0.5, y - 0.5) > 0.5:
        return None
    left, right = math.hypot(x - 0.25, y - 0.5), math.hypot(x - 0.75, y - 0.5)
    if left < 0.1 or right < 0.1:
        return 2
    return int(right <= 0.1 or 0.1 < left <= 0.25 or (y > 0.5 and right > 0.25))


def shapes(split: str = "test") -> tuple[Floats, Ints]:
    """[sample, 1, 14, 14] noisy images in [0, 1]: a ring (0), a square (1) or a cross (2)."""
    count, seed = _SHAPE_SPLITS[one_of("split", split, tuple(_SHAPE_SPLITS))]
    random = np.random.default_rng(seed)
    labels, radii = random.integers(3, size=count), random.uniform(2.5, 4.5, (count, 1, 1))
    pixels = np.mgrid[:_SIDE, :_SIDE][:, None]
    offsets = np.abs(pixels - random.uniform(4.5, _SIDE - 5.5, (2, count, 1, 1)))
    far, near = offsets.max(axis=0), offsets.min(axis=0)
    outlines = [np.hypot(far, near) - radii, far - radii, np.maximum(near, far - radii)]
    distances = np.choose(labels[:, None, None], outlines)
    images = np.exp(-2 * distances**2) + random.normal(0, _NOISE, distances.shape)
    return images.clip(0, 1)[:, None], labels
