"""How time and peak memory grow with samples, steps and synapses. Needs Linux."""

import tempfile
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import spikeport
from benchmarks.common import FASHION, best_seconds, header, parser, row
from benchmarks.processes import measure
from spikeport.data.loading import load_data

MESH = """
import numpy as np, spikeport
def f(x): return np.sin(3 * x[:, 0]) * np.cos(2 * x[:, 1])
x = np.random.default_rng(0).random((1000, 2))
assert abs(spikeport.constructions.interpolate(f, [0, 0], 1, 99, 1e-6)(x)[:, 0] - f(x)).max() < 1e-3
"""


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
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        header("Command", "Seconds", "Peak memory (MiB)")
        spikeport.map(model, "lif", data, output="lif.safetensors")
        for count in (10_000, 100_000):
            np.save("x.npy", np.resize(data.test.rows().astype(np.float32), (count, 784)))
            measure(
                f"`validate` a deployment on {count:,} samples in `.npy`, `--cross-check 0`",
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
