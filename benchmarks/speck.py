"""What calibration gains on Speck, for the NIR paper's CNN. The table is in `docs/results.md`.

Each half of the 100 samples is scored by a mapping that was calibrated on the other half.
"""

from argparse import ArgumentParser
from pathlib import Path

import numpy as np

from benchmarks.common import header, row
from benchmarks.recordings import digits, on_digits


def main() -> None:
    arguments = ArgumentParser(description=__doc__)
    arguments.add_argument("--nir", type=Path, required=True, help="the NIR paper's graphs")
    folder = arguments.parse_args().nir
    halves = [digits(folder, samples) for samples in np.split(np.arange(100), 2)]
    header("Mapping", "Agreement", "Accuracy", "RMS output error", "Synaptic events per sample")
    for name, plain in (("`--plain`", True), ("Calibrated", False)):
        reports = [on_digits(folder, "speck", *two, plain=plain) for two in (halves, halves[::-1])]
        figures = [
            (r.agreement, r.accuracy.deployed, r.output_error.rms**2, r.counts.synaptic_events)
            for r in reports
        ]
        agreement, accuracy, square, events = np.mean(figures, axis=0)
        shares = (f"{100 * share:.0f} %" for share in (agreement, accuracy))
        row([name, *shares, f"{square**0.5:.0f}", f"{events / 1e6:.1f} million"])


if __name__ == "__main__":
    main()
