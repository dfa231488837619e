"""Time and peak memory of whole commands, each in a process of its own. Needs Linux."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import spikeport
from benchmarks.common import FASHION, header, parser, row
from spikeport.files.data import load_data

MESH = """
import numpy as np, spikeport
def f(x): return np.sin(3 * x[:, 0]) * np.cos(2 * x[:, 1])
x = np.random.default_rng(0).random((1000, 2))
assert abs(spikeport.constructions.interpolate(f, [0, 0], 1, 99, 1e-6)(x)[:, 0] - f(x)).max() < 1e-3
"""
# A child's peak starts at its parent's, so a small process launches it and reports.
LAUNCH = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def measure(title: str, *arguments: Any, runs: int = 2, module: bool = True) -> None:
    """The last of `runs`, so that kernels are compiled. Memory counts mapped pages of data."""
    command = [sys.executable, *(["-m", "spikeport"] if module else []), *map(str, arguments)]
    for _ in range(runs):
        start = time.perf_counter()
        kib = subprocess.check_output([sys.executable, "-S", "-c", LAUNCH, *command])
        seconds = time.perf_counter() - start
    row([title, f"{seconds:.2f}" if seconds < 10 else f"{seconds:.0f}", f"{int(kib) / 1024:,.0f}"])


def wide_network() -> Any:
    """2,000 inputs and layers of 2,500 and 2,000: 10 million synapses."""
    random = np.random.default_rng(0)
    layers = [random.lognormal(size=shape) * 2 / shape[1] for shape in ((2500, 2000), (2000, 2500))]
    ends = [(random.normal(size=shape) / 10, None) for shape in ((2000, 784), (10, 2000))]
    return spikeport.Network.from_layers(ends[0], layers, ends[1])


def main() -> None:
    given, quick = parser(__doc__).parse_args(), ("--cross-check", 0)
    model, data = given.models.resolve() / FASHION, load_data(given.fashion)
    fashion = Path(given.fashion).resolve() if Path(given.fashion).exists() else given.fashion
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        header("Command", "Seconds", "Peak memory (MiB)")
        measure("`--help`", "--help")
        measure("`validate` on `lif`, with mapping and cross-check", "validate", model, fashion)
        spikeport.map(model, "lif", data, output="lif.safetensors")
        measure(
            "`validate` a deployment, `--cross-check 0`",
            "validate",
            "lif.safetensors",
            fashion,
            *quick,
        )
        for count in (10_000, 100_000):
            np.save("x.npy", np.resize(data.test.rows().astype(np.float32), (count, 784)))
            measure(
                f"The same on {count:,} samples in `.npy`",
                "validate",
                "lif.safetensors",
                "x.npy",
                *quick,
            )
        spikeport.save(wide_network(), "wide.safetensors")
        np.savez("x.npz", x=data.test.rows(slice(1000)), x_train=data.train.rows(slice(1000)))
        title = "Map 10 million synapses to `lif`, and validate 1,000 samples"
        measure(title, "validate", "wide.safetensors", "x.npz", runs=1)
        measure("A mesh of 10,000 nodes, at 1,000 points", "-c", MESH, module=False)


if __name__ == "__main__":
    main()
