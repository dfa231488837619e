"""The labels that each chip keeps of a spike-train network: plainly mapped, and by default.

Beside them stands the floor: what the model itself keeps with 0.1 % of noise on its weights.
"""

import time
from pathlib import Path

import numpy as np

import spikeport
from benchmarks.common import header, parser, row
from hardware_profiles import load_profile
from mapper import Options, Runner, calibration_for
from snn_base.sequences import Sequences
from spikeport.data.loading import load_data

PROFILES = (
    "spinnaker2",
    "spinnaker2-8bit",
    "spinnaker1",
    "loihi1",
    "loihi1-lava",
    "loihi2",
    "xylo-audio2",
)
RESETS = {"rows-subtract.nir": "subtract", "rows-zero.nir": "zero"}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument(
        "nir", type=Path, help="the folder with rows-digits.npz and its networks"
    )
    arguments.add_argument("--profiles", nargs="+", default=PROFILES)
    given = arguments.parse_args()
    header("Network", "Profile", "`--plain`", "Default", "Floor", "Passes", "Seconds to map")
    for name, reset in RESETS.items():
        network = spikeport.load(given.nir / name, framework="nir", dt=1e-4, reset=reset)
        data = load_data(given.nir / "rows-digits.npz", network=network)
        rows: Sequences = data.test.rows()
        labels = network(rows).argmax(axis=1)
        calibration = calibration_for(network)(network, data.train, Options(), "classify")
        for profile in given.profiles:
            plain = calibration.deploy(load_profile(profile), Options(plain=True))
            start = time.perf_counter()
            default = calibration.deploy(load_profile(profile), Options())
            seconds = f"{time.perf_counter() - start:.1f}"
            outputs = [Runner(each).run(rows).outputs for each in (plain, default)]
            outputs.append(network.with_weight_noise(0.001, 0)(rows))
            kept = (f"{100 * np.mean(each.argmax(axis=1) == labels):.1f} %" for each in outputs)
            row([name, f"`{profile}`", *kept, ", ".join(default.known_source.passes), seconds])


if __name__ == "__main__":
    main()
