"""`--expect`: do our analytic outputs equal those of the user's own code?"""

import os
from pathlib import Path
from typing import Any

import numpy as np

from snn_base.rows import Sums
from snn_base.values import Floats
from snn_models import Affine
from snn_models.model import Model
from spikeport.arrays import read_npy
from spikeport.data.containers import as_array
from spikeport.data.samples import Samples
from spikeport.errors import InputError
from spikeport.results.measurements import Expectation

# The user's code probably ran in single precision: allow a hundred of its roundings in the
# terms that the decoder adds up.
_TOLERANCE = 100 * float(np.finfo(np.float32).eps)


def expected_outputs(source: Any, scored: Samples, network: Model) -> Samples:
    """A row for each scored sample."""
    is_path = isinstance(source, str | os.PathLike)
    outputs = Samples("--expect", read_npy(Path(source)) if is_path else as_array(source))
    width = network.decoder.n_out
    if outputs.n_features != width or len(outputs) not in (len(scored.x), len(scored)):
        raise InputError(
            f"--expect has shape {outputs.x.shape}; it must be ({len(scored.x)}, {width}), "
            f"with a row for each sample of {scored.name}."
        )
    return outputs.subset(scored.indices) if len(outputs) == len(scored.x) else outputs


class Mismatches(Sums):
    ADDED, LARGEST = ("differing",), ("largest",)

    def __init__(self) -> None:
        self.largest, self.differing = 0.0, 0

    def add(self, expected: Floats, analytic: Floats, decoder: Affine, sizes: Floats) -> None:
        """`sizes` bound the output neurons' times, from which the decoder's terms are made."""
        terms = sizes @ np.abs(decoder.weight).T + np.abs(decoder.bias)
        differences = np.abs(expected - analytic)
        self.largest = max(self.largest, differences.max())
        self.differing += int((differences > _TOLERANCE * terms).any(axis=1).sum())

    def result(self) -> Expectation:
        return Expectation(
            matches=not self.differing,
            max_difference=self.largest,
            samples_differing=self.differing,
        )
