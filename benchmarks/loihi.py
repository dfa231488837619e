"""Loihi's own software: our spikes in Lava, and our cores in nengo-loihi's validator.

It needs SPIKEPORT_LAVA_PYTHON and SPIKEPORT_NENGO_PYTHON.
"""

import os
import tempfile
from pathlib import Path
from typing import Any

import spikeport
from benchmarks.common import header, parser, row
from tests.peers.nengo_cores import judged_by_nengo

LAVA, NENGO = "SPIKEPORT_LAVA_PYTHON", "SPIKEPORT_NENGO_PYTHON"


def in_lava(given: Any) -> None:
    header("Network", "Profile", "Samples", "Every spike is equal")
    cases = [(given.lenet, "loihi1-lava", given.mnist, 5, {"steps": 16})]
    for reset in ("zero", "subtract"):
        path, reading = given.nir / f"rows-{reset}.nir", {"framework": "nir", "dt": 1e-4}
        for profile in ("loihi1-lava", "loihi1", "loihi2"):
            cases += [
                (path, profile, given.nir / "rows-digits.npz", 20, reading | {"reset": reset})
            ]
    for model, profile, data, limit, flags in cases:
        deployment, python = spikeport.map(model, profile, data, **flags), os.environ[LAVA]
        with tempfile.TemporaryDirectory() as folder:
            found = spikeport.export(
                deployment, "lava", folder, verify=data, limit=limit, python=python
            ).verification
        row([model.stem, f"`{profile}`", found.samples, found.passed])


def in_nengo(given: Any) -> None:
    most = ("Input axons", "Output axons", "Bits", "Formats")
    header("Network", "Cores", "Refused", *most, "Peak of input spikes")
    for model, data, cores in (
        (given.lenet, given.mnist, None),
        (given.lenet, given.mnist, 8),
        (given.spotter, given.keywords, None),
        (given.resnet8, given.cifar, None),
    ):
        deployment = spikeport.map(model, "loihi1", data, steps=16, cores=cores)
        use, faults = judged_by_nengo(deployment.program, os.environ[NENGO])
        peak = spikeport.validate(
            deployment, data, limit=100, cross_check=0
        ).counts.peak_input_spikes
        row([model.stem, len(use), len(faults), *use.max(axis=0), peak])


def main() -> None:
    arguments = parser(__doc__)
    for name in ("lenet", "spotter", "keywords", "resnet8", "cifar"):
        arguments.add_argument(f"--{name}", type=Path, required=True)
    arguments.add_argument("--nir", type=Path, required=True, help="the folder with rows-*.nir")
    given = arguments.parse_args()
    in_nengo(given)
    in_lava(given)


if __name__ == "__main__":
    main()
