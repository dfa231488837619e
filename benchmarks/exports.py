"""Every export of the three-level reference model, run in its own simulator."""

import os
import tempfile
from typing import Any

import spikeport
from benchmarks.common import header, parser, row, with_delays
from spikeport.results.wording import number, percent

READERS, LAVA = "SPIKEPORT_READERS_PYTHON", "SPIKEPORT_LAVA_PYTHON"
# The profile, whether it gets delays, the variable that names its Python, and the flags.
CASES: list[tuple[str, bool, str, dict[str, Any]]] = [
    ("lif", True, "", {"to": "nest"}),
    ("lif", True, "", {"to": "brian2"}),
    ("loihi1", True, "", {"to": "brian2"}),
    ("lif", True, "", {"to": "pynn", "backend": "nest"}),
    ("lif", True, "", {"to": "pynn", "backend": "brian2"}),
    ("spinnaker1", False, "", {"to": "pynn", "approximate": True}),
    ("lif", False, "", {"to": "nir", "reader": "snntorch"}),
    ("lif", False, READERS, {"to": "nir", "reader": "norse"}),
    ("lif", False, READERS, {"to": "nir", "reader": "rockpool"}),
    ("loihi1-lava", True, LAVA, {"to": "lava"}),
]


def main() -> None:
    network = spikeport.load(parser(__doc__).parse_args().models / "yin-yang-40-60-60-60.npz")
    header("Simulator", "Profile", "Delays", "Largest", "In steps", "RMS", "Labels", "Repeated")
    for profile, delays, variable, flags in CASES:
        if variable and variable not in os.environ:
            continue
        deployment = spikeport.map(with_delays(network) if delays else network, profile, "yin-yang")
        with tempfile.TemporaryDirectory() as folder:
            python = os.environ.get(variable)
            result = spikeport.export(
                deployment, output=folder, verify="yin-yang", python=python, **flags
            )
        found = result.verification
        gap = found.from_engine
        gaps = map(number, (gap.max, gap.max * deployment.program.steps, gap.rms))
        labels = percent(found.agreement_with_engine)
        row(
            [
                found.simulator,
                f"`{profile}`",
                "yes" if delays else "no",
                *gaps,
                labels,
                found.repeated_spikes,
            ]
        )


if __name__ == "__main__":
    main()
