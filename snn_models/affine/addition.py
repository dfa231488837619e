"""The sum of two networks (Definition 11)."""

import numpy as np

from snn_base.projections import Sparse
from snn_base.values import Ints, NetworkError
from snn_models.affine.structure import Block, Structure
from snn_models.ends import Affine


def side_by_side(a: Structure, b: Structure) -> Structure:
    """A network that runs both on one input, and adds their outputs."""
    _check(a, b)
    numbers = _new_numbers(a, b)
    levels = []
    for index in range(max(len(a.levels), len(b.levels))):
        pairs = zip((a, b), numbers, strict=True)
        levels.append(
            _joined([(term.levels[index], n) for term, n in pairs if term.levels[index:]])
        )
    encoder = Affine(
        np.vstack([a.encoder.weight, b.encoder.weight]),
        np.concatenate([a.encoder.bias, b.encoder.bias]),
    )
    decoder = Affine(
        np.hstack([a.decoder.weight, b.decoder.weight]), a.decoder.bias + b.decoder.bias
    )
    outputs = np.concatenate([numbers[0][a.outputs], numbers[1][b.outputs]])
    return Structure(encoder, tuple(levels), outputs, decoder)


def _check(a: Structure, b: Structure) -> None:
    if (a.n_features, a.decoder.n_out) != (b.n_features, b.decoder.n_out):
        raise NetworkError(f"{a} and {b} cannot be added; they need the same features and outputs.")
    if a.clip or b.clip:
        raise NetworkError(
            f"A network clipped to {a.clip or b.clip} cannot be added, since clipping is not "
            "affine. Add first, then clip the sum with dataclasses.replace(network, clip=...)."
        )


def _new_numbers(a: Structure, b: Structure) -> list[Ints]:
    """Each level of the sum holds the neurons of `a`, then those of `b`."""
    levels = [
        np.repeat(np.arange(len(term.level_slices)), [s.stop - s.start for s in term.level_slices])
        for term in (a, b)
    ]
    numbers = np.argsort(np.argsort(np.concatenate(levels), kind="stable"))
    return np.split(numbers, [len(levels[0])])


def _joined(parts: list[tuple[Sparse, Ints]]) -> Block:
    fan_in = np.concatenate([block.fan_in for block, _ in parts])
    return Block(
        np.concatenate([[0], np.cumsum(fan_in)]),
        np.concatenate([numbers[block.sources] for block, numbers in parts]),
        np.concatenate([block.weights for block, _ in parts]),
        np.concatenate([block.all_delays for block, _ in parts]),
    )
