"""`--expect`: do our analytic outputs equal those of the user's own code?"""

import os
from pathlib import Path
from typing import Any

import numpy as np

from affine_snn import Network
from affine_snn.values import Floats
from spikeport.errors import InputError
from spikeport.files.arrays import read_npy
from spikeport.files.data import as_array
from spikeport.files.samples import Samples
from spikeport.validation.report import Expectation

# The user's code probably ran in single precision: allow a hundred of its roundings in the
# terms that the decoder adds up.
_TOLERANCE = 100 * float(np.finfo(np.float32).eps)


class Expected:
    def __init__(self, source: Any, scored: Samples, network: Network) -> None:
        is_path = isinstance(source, str | os.PathLike)
        outputs = Samples("--expect", read_npy(Path(source)) if is_path else as_array(source))
        width = network.decoder.n_out
        if outputs.n_features != width or len(outputs) not in (len(scored.x), len(scored)):
            raise InputError(
                f"--expect has shape {outputs.x.shape}; it must be ({len(scored.x)}, {width}), "
                f"with a row for each sample of {scored.name}."
            )
        self.outputs = outputs.subset(scored.indices) if len(outputs) == len(scored.x) else outputs
        self.decoder = network.decoder
        self.largest, self.differing = 0.0, 0

    def add(self, part: slice, analytic: Floats, shift: Floats, times: Floats) -> None:
        """`times` are the output neurons', measured from `shift`."""
        sizes = times + np.abs(shift)[:, None]
        terms = sizes @ np.abs(self.decoder.weight).T + np.abs(self.decoder.bias)
        differences = np.abs(self.outputs.rows(part) - analytic)
        self.largest = max(self.largest, differences.max())
        self.differing += int((differences > _TOLERANCE * terms).any(axis=1).sum())

    def result(self) -> Expectation:
        return Expectation(
            matches=not self.differing,
            max_difference=self.largest,
            samples_differing=self.differing,
        )
