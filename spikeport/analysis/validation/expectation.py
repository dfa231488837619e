"""`--expect`: do our analytic outputs equal those of the user's own code?"""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from mapper import Deployment
from mapper.deployment.coding import Analytic
from snn_base.progress import progress
from snn_base.rows import Sums
from snn_base.values import Floats, Ints
from snn_models.model import Model
from spikeport.arrays import read_npy
from spikeport.data.containers import as_array
from spikeport.data.samples import Samples
from spikeport.errors import InputError
from spikeport.results.records.checks import Expectation

# The user's code probably ran in single precision: allow a hundred of its roundings in the
# terms that the decoder adds up.
_TOLERANCE = 100 * float(np.finfo(np.float32).eps)
# What single precision typically does to a potential. Far more noise moves many spikes, and would
# hide a wrong convention among them.
_TYPICAL = 8 * float(np.finfo(np.float32).eps)
_DRAWS, _FIRST_LOOK = 12, 8
_RIVAL_SAMPLES, _NEARLY_ALL = 200, 0.9


def expected_outputs(source: Any, scored: Samples, network: Model) -> Samples:
    """A row for each scored sample."""
    is_path = isinstance(source, str | os.PathLike)
    given = read_npy(Path(source)) if is_path else as_array(source)
    outputs = Samples("--expect", network.in_real_units(given))
    shape = (*scored.answers_shape, network.n_outputs)
    # Where each step has outputs, only the shape shows that steps and outputs were not swapped.
    ordered = len(shape) == 1 or outputs.x.shape[1:2] == shape[:1]
    if (
        not ordered
        or outputs.n_features != math.prod(shape)
        or len(outputs) not in (len(scored.x), len(scored))
    ):
        raise InputError(
            f"--expect has shape {outputs.x.shape}; it must be {(len(scored.x), *shape)}, "
            f"with a row for each sample of {scored.name}."
        )
    return outputs.subset(scored.indices) if len(outputs) == len(scored.x) else outputs


class Mismatches(Sums):
    ADDED, LARGEST = ("differing", "unstable"), ("largest",)

    def __init__(self) -> None:
        self.largest, self.differing, self.unstable = 0.0, 0, 0

    def add(self, expected: Floats, analytic: Analytic, deployment: Deployment, rows: Any) -> None:
        # A potential that passes through 0 still carries the rounding of its larger values.
        sizes = _largest(analytic.read) + np.abs(analytic.shift)[:, None]
        decoder = deployment.host.original_decoder
        terms = sizes @ abs(decoder.matrix).T + np.abs(decoder.bias)
        if deployment.head.steps:  # it mixes and moves the decoder's values
            terms = np.maximum(terms.max(axis=1, keepdims=True), _largest(analytic.outputs))
        differences = np.abs(expected - _flat(analytic.outputs))
        margins = _TOLERANCE * np.tile(terms, expected.shape[1] // terms.shape[1])
        differing = np.flatnonzero((differences > margins).any(axis=1))
        self.largest = max(self.largest, differences.max())
        parts = np.split(differing, [_FIRST_LOOK])
        if all(_by_rounding(deployment, rows, k, expected[k], margins[k]) for k in parts if len(k)):
            self.unstable += len(differing)
        else:
            self.differing += len(differing)

    def result(self, matching: tuple[str, ...] = ()) -> Expectation:
        return Expectation(
            matches=not self.differing,
            max_difference=self.largest,
            samples_differing=self.differing,
            samples_unstable=self.unstable,
            matching=matching,
        )


def _largest(values: Floats) -> Floats:
    """[sample, column] the sizes, and of several steps the largest."""
    return np.abs(values).reshape(len(values), -1, values.shape[-1]).max(axis=1)


def _flat(outputs: Floats) -> Floats:
    return outputs.reshape(len(outputs), -1)


def _by_rounding(
    deployment: Deployment, rows: Any, some: Ints, expected: Floats, margins: Floats
) -> bool:
    """Whether rounding explains the `expected` outputs of each of these samples.

    A potential that ends within rounding of its threshold fires in one precision only. So typical
    noise must change the sample about as much, or larger noise must give exactly those outputs.
    """
    network, coding = deployment.known_source.network, deployment.coding
    rows, kept = (rows, some) if coding.carry_over else (rows[some], slice(None))
    noisy = [
        coding.noisy(network, _TYPICAL, seed) or network.rounded_otherwise(_TOLERANCE, seed)
        for seed in range(_DRAWS)
    ]
    if noisy[0] is None:
        return False
    outputs = np.array([_flat(each(rows))[kept] for each in (network, *noisy) if each])
    # One moved spike must not excuse a difference in all the steps of a recording.
    size: Any = np.mean if expected.shape[1] > network.n_outputs else np.max
    explained = 2 * size(np.ptp(outputs, axis=0), 1) >= size(np.abs(expected - outputs[0]), 1)
    for seed, share in enumerate(np.geomspace(_TYPICAL, _TOLERANCE, 2 * _DRAWS), _DRAWS):
        if explained.all() or not (other := coding.noisy(network, share, seed)):
            break
        explained |= (np.abs(_flat(other(rows))[kept] - expected) <= margins).all(axis=1)
    return bool(explained.all())


def matching_readings(network: Model, samples: Samples, expected: Samples) -> tuple[str, ...]:
    """The flags of each other way to read the model that gives nearly all expected outputs."""
    some = slice(min(_RIVAL_SAMPLES, samples.chunk_size(network)))
    rows, wanted = samples.rows(some), expected.rows(some)
    margin = _TOLERANCE * np.abs(wanted).max()
    readings = [("", network), *network.rival_readings()]
    shares = {}
    with progress("Trying other conventions", len(readings)) as advance:
        for flags, reading in readings:
            shares[flags] = (np.abs(_flat(reading(rows)) - wanted) <= margin).all(axis=1).mean()
            advance(1)
    own, best = shares.pop(""), max(shares.values(), default=0)
    return tuple(flags for flags, share in shares.items() if share == best > max(own, _NEARLY_ALL))
