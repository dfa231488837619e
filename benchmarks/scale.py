"""Time and peak memory of whole commands, each in a process of its own. Needs Linux."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import spikeport
from benchmarks.common import FASHION, best_seconds, header, parser, row
from spikeport.data.loading import load_data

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
    """The last of `runs`, so that loops are compiled. Memory counts mapped pages of data."""
    command = [sys.executable, *(["-m", "spikeport"] if module else []), *map(str, arguments)]
    for _ in range(runs):
        start = time.perf_counter()
        kib = subprocess.check_output([sys.executable, "-S", "-c", LAUNCH, *command])
        seconds = time.perf_counter() - start
    row([title, f"{seconds:.2f}" if seconds < 10 else f"{seconds:.0f}", f"{int(kib) / 1024:,.0f}"])


def wide_network(width: int) -> Any:
    """2,000 inputs and layers of `width` and 2,000: 4,000 synapses per unit of width."""
    random = np.random.default_rng(0)
    shapes = ((width, 2000), (2000, width))
    layers = [random.lognormal(size=shape) * 2 / shape[1] for shape in shapes]
    ends = [(random.normal(size=shape) / 10, None) for shape in ((2000, 784), (10, 2000))]
    return spikeport.Network.from_layers(ends[0], layers, ends[1])


def lenet(path: Path, mnist: Any) -> None:
    """Ten times the steps, and ten times the samples."""
    data, seconds = load_data(mnist), {}
    header("The LeNet on `loihi2`", "Seconds", "Peak memory (MiB)")
    for steps, count in ((16, 1000), (160, 1000), (16, 10_000)):
        deployment = spikeport.map(path, "loihi2", data, steps=steps, output="d.safetensors")
        np.save("x.npy", x := data.test.rows(slice(count)).astype(np.float32))
        title = f"{count:,} samples, {steps} steps"
        measure(f"`validate`, {title}", "validate", "d.safetensors", "x.npy", "--cross-check", 0)
        seconds[title] = best_seconds(partial(spikeport.simulate, deployment, x))
    for title, taken in seconds.items():
        row([f"`spikeport.simulate`, {title}", f"{taken:.3f}", ""])


def absolute(path: str) -> Path:
    return Path(path).resolve()


def affine(given: Any) -> None:
    given.models, quick = given.models.resolve(), ("--cross-check", 0)
    model, data = given.models / FASHION, load_data(given.fashion)
    fashion = Path(given.fashion).resolve() if Path(given.fashion).exists() else given.fashion
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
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
        np.savez("x.npz", x=data.test.rows(slice(1000)), x_train=data.train.rows(slice(1000)))
        for millions in (1, 10):
            spikeport.save(wide_network(250 * millions), "wide.safetensors")
            mapping = ("map", "wide.safetensors", "--calibration", "x.npz", "-o", "d.safetensors")
            measure(f"Map {millions} million synapses to `lif`", *mapping, runs=1)
            measure(
                "Validate it on 1,000 samples", "validate", "d.safetensors", "x.npz", *quick, runs=1
            )
        for profile in ("lif", "loihi1"):
            os.environ["NUMBA_CACHE_DIR"] = f"{folder}/{profile}"
            small = (given.models / "yin-yang-16-30.npz", "yin-yang", "--profile", profile, *quick)
            for title in ("with an empty cache", "again"):
                measure(f"`validate` Yin-Yang on `{profile}`, {title}", "validate", *small, runs=1)
        del os.environ["NUMBA_CACHE_DIR"]
        measure("A mesh of 10,000 nodes, at 1,000 points", "-c", MESH, module=False)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--lenet", type=absolute, help="the LeNet, as .onnx")
    given = arguments.parse_args()
    mnist = absolute(given.mnist) if Path(given.mnist).exists() else given.mnist
    if given.models:
        affine(given)
    if given.lenet:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            lenet(given.lenet, mnist)


if __name__ == "__main__":
    main()
