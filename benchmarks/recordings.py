"""Our spikes against those that the NIR paper recorded on digital chips.

Each network goes through `validate --plain`, so both the chip's rule and its importer are checked.
The folder has the paper's graphs, and `recordings.npz` with the arrays that are named here.
"""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

import spikeport

_BRAILLE, _HIDDEN = "braille_noDelay_noBias_subtract.nir", "lif1.lif"


def spinnaker2(folder: Path, profile: str) -> tuple[Any, Any]:
    """Ours and the chip's, as [step, neuron]."""
    with np.load(folder / "recordings.npz") as arrays:
        x, theirs = arrays["braille_sample0"], arrays["braille_noBias_subtract_spinnaker2"]
    return _spikes(folder / _BRAILLE, _HIDDEN, [x], profile, "subtract"), theirs


def xylo(folder: Path, profile: str) -> tuple[Any, Any]:
    """The chip ran the sample twice without being cleared, and the second run was recorded."""
    with np.load(folder / "recordings.npz") as arrays:
        x, theirs = arrays["braille_sample65"], arrays["braille_noBias_subtract_xylo"]
    return _spikes(folder / _BRAILLE, _HIDDEN, [x, x], profile, "subtract"), theirs


def loihi2(folder: Path, profile: str) -> tuple[Any, Any]:
    with np.load(folder / "recordings.npz") as arrays:
        x, _, theirs = np.hsplit(arrays["lif_lava_loihi_fixed"], 3)
    return _spikes(folder / "lif_norse.nir", "1", [x], profile, "zero"), theirs


def _spikes(graph: Path, node: str, samples: list[Any], profile: str, reset: str) -> Any:
    """Those of the last sample, in the chip's own steps: with the latency of its input."""
    x, reading = np.stack(samples), {"framework": "nir", "dt": 1e-4, "reset": reset}
    flags: dict[str, Any] = reading | {"carry_over": len(x) > 1, "calibration": x}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", spikeport.SpikeportWarning)
        report = spikeport.validate(
            graph, x, profile=profile, plain=True, save_spikes=True, **flags
        )
    spikes = report.spikes[f"deployed/{node}"][-1]
    late = spikeport.profiles(profile).stepped.input_latency
    return np.pad(spikes, ((late, 0), (0, 0)))[: len(spikes)]
