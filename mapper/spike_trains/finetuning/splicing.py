"""New samples from old ones, for a tuning that aims at the model's answers."""

import numpy as np

from snn_base.sequences import Constant, Sequences

_SPLICED = 0.75  # the share of the samples


def spliced(rows: Sequences, rng: np.random.Generator) -> Sequences:
    """Most samples get the end of another, so that the model answers far more than the data."""
    if isinstance(rows, Constant) or rows.ends is not None:
        return rows
    own, steps = np.arange(len(rows)), np.arange(rows.steps)
    cuts = np.where(rng.random(len(own)) < _SPLICED, rng.choice(steps, len(own)), rows.steps)
    samples = np.where(steps < cuts[:, None], own[:, None], np.roll(own, 1)[:, None])
    return Sequences(rows.matrix[(samples * rows.steps + steps).ravel()], rows.steps)
