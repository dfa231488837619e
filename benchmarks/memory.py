"""The peak memory of reading and of mapping, beside the estimates by which a job is refused.

Each network is large in one way only, so that each term of the estimates has its own measurement.
Run `python -m benchmarks.memory [NAME ...]`. Every figure is taken in a fresh process.
"""

import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import psutil

import spikeport

SAMPLES = 20  # the fewest that the fits use, and all that they use of a very large network
# What is measured of each network. `None` is reading it.
JOBS = dict.fromkeys(("neurons", "patches", "weights"), (None, "ideal", "loihi2"))
JOBS |= {"deep": (None, "ideal"), "affine": ("ideal", "loihi2")}


def write_network(name: str, folder: Path) -> Path:
    from torch import nn

    from spikeport.readers.onnx.reading import onnx_bytes

    def conv(*sizes: int) -> list[Any]:
        return [nn.Conv2d(*sizes), nn.ReLU()]

    if name == "affine":
        ends, weights = (np.eye(3000), None), np.random.default_rng(0).random((2, 3000, 3000))
        network = spikeport.Network.from_layers(ends, list(weights), (np.ones((1, 3000)), None))
        spikeport.save(network, folder / "net.safetensors")
        return folder / "net.safetensors"
    head = [*conv(64, 1, 1, 8), nn.Flatten()]
    layers, shape = {
        "neurons": ([*conv(1, 64, 1), *head], (1, 160, 160)),
        "deep": (
            [*conv(1, 64, 1), *(x for _ in range(15) for x in conv(64, 64, 1)), *head],
            (1, 40, 40),
        ),
        "patches": ([*conv(16, 2, 7), *conv(2, 1, 1, 8), nn.Flatten()], (16, 160, 160)),
        "weights": ([nn.Linear(4000, 4000), nn.ReLU(), nn.Linear(4000, 2)], (4000,)),
    }[name]
    (folder / "net.onnx").write_bytes(onnx_bytes(nn.Sequential(*layers), shape))
    return folder / "net.onnx"


def peak_bytes(work: Callable[[], Any]) -> int:
    """Beyond what the process held before."""
    process, thread = psutil.Process(), threading.Thread(target=work)
    before = peak = process.memory_info().rss
    thread.start()
    while thread.is_alive():
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.005)
    return peak - before


def measured(path: Path, profile: str | None) -> tuple[float, float]:
    """The peak and its estimate, of mapping to a profile or else of reading."""
    for name in ("onnxruntime", "spikeport.readers.onnx.reading", "spikeport._public"):
        import_module(name)  # the libraries are no part of the job
    if profile is None:
        with patch("spikeport.readers.onnx.sizes.check_memory") as check:
            return peak_bytes(lambda: spikeport.load(path)), check.call_args.args[1]
    network: Any = spikeport.load(path)
    x = np.random.default_rng(0).random((SAMPLES, network.n_features))
    with patch("mapper.placement.limits.check_memory") as check:
        return peak_bytes(lambda: spikeport.map(network, profile, x)), check.call_args.args[1]


def main(names: list[str]) -> None:
    print("| Network | Job | Peak, MiB | Estimate, MiB |\n|---|---|---|---|")
    fresh = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)
    with fresh, tempfile.TemporaryDirectory() as folder:
        for name in names:
            path = write_network(name, Path(folder))
            for profile in JOBS[name]:
                peak, estimate = (x / 2**20 for x in fresh.submit(measured, path, profile).result())
                job = f"map to {profile}" if profile else "read"
                print(f"| {name} | {job} | {peak:,.0f} | {estimate:,.0f} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or list(JOBS))
