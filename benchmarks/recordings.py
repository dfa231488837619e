"""Our spikes against those that the NIR paper recorded on digital chips.

Each network goes through `validate --plain`, so both the chip's rule and its importer are checked.
The folder has the paper's graphs, and `recordings.npz` with the arrays that are named here.
For Speck it also has `nmnist-100.npz`, the events of N-MNIST's first 100 test samples.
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


def speck(folder: Path, profile: str) -> tuple[Any, Any]:
    """The first layer's counts, as [sample, channel, row, column]."""
    with np.load(folder / "recordings.npz") as arrays:
        samples, theirs = arrays["cnn_speck_samples"], arrays["cnn_speck_counts"]
    events = digits(folder, samples)
    spikes = on_digits(folder, profile, events, events, plain=True, save_spikes=True).spikes
    return spikes["deployed/1"].sum(axis=1), theirs


def digits(folder: Path, samples: Any) -> dict[str, Any]:
    """The events of these N-MNIST samples, which are numbered anew from 0."""
    with np.load(folder / "nmnist-100.npz") as arrays:
        rows = [np.flatnonzero(arrays["sample"] == sample) for sample in samples]
        events = {key: arrays[key][np.concatenate(rows)] for key in "xypt"}
        numbers = np.repeat(np.arange(len(rows)), list(map(len, rows)))
        return events | {"sample": numbers, "labels": arrays["labels"][samples]}


def on_digits(folder: Path, profile: str, scored: Any, calibration: Any, **flags: Any) -> Any:
    flags |= {"framework": "sinabs", "dt": 1e-3, "calibration": calibration, "cross_check": 0}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", spikeport.SpikeportWarning)
        return spikeport.validate(folder / "cnn_sinabs.nir", scored, profile=profile, **flags)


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
