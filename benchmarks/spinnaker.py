"""Our spikes against sPyNNaker's virtual board and compiled neuron, through the export.

It needs SPIKEPORT_SPYNNAKER_PYTHON.
"""

import os
import tempfile
from pathlib import Path

import spikeport
from benchmarks.common import header, parser, row


def main() -> None:
    arguments = parser(__doc__)
    for name in ("lenet", "yin-yang"):
        arguments.add_argument(f"--{name}", type=Path, required=True)
    arguments.add_argument("--nir", type=Path, required=True, help="the folder with rows-zero.nir")
    given, python = arguments.parse_args(), os.environ["SPIKEPORT_SPYNNAKER_PYTHON"]
    reading = {"framework": "nir", "dt": 1e-4, "reset": "zero"}
    header("Network", "Cores", "Samples", "Every spike is equal")
    for model, data, limit, flags in (
        (given.yin_yang, "yin-yang", 200, {}),
        (given.nir / "rows-zero.nir", given.nir / "rows-digits.npz", 200, reading),
        (given.lenet, given.mnist, 20, {"steps": 16}),
    ):
        deployment = spikeport.map(model, "spinnaker1", data, **flags)
        with tempfile.TemporaryDirectory() as folder:
            found = spikeport.export(
                deployment, "spynnaker", folder, verify=data, limit=limit, python=python
            ).verification
        row([model.stem, deployment.program.cores.max() + 1, found.samples, found.passed])


if __name__ == "__main__":
    main()
