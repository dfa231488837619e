"""What the benchmarks share. Run them from the repository's root, with `python -m`."""

import argparse
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import spikeport
from spikeport.access import write
from spikeport.reports.canvas import render

FASHION = "fashion-784-200.npz"
REPEATS = 4  # of every timed run, ours and the other simulators' alike; the best one counts


def parser(description: str | None) -> argparse.ArgumentParser:
    warnings.simplefilter("ignore", spikeport.SpikeportWarning)
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("--models", type=Path, help="the folder with the reference models")
    arguments.add_argument("--fashion", default="fashion-mnist", help="Fashion-MNIST, as DATA")
    arguments.add_argument("--mnist", default="mnist", help="MNIST, as DATA")
    arguments.add_argument(
        "--figures", type=Path, default=Path("docs/figures"), help="where to draw"
    )
    return arguments


def save_figure(figure: Any, folder: Path, name: str) -> None:
    write(folder / f"{name}.png", render(figure, "png"))


def with_delays(network: Any) -> Any:
    """The same network, with a seeded delay of up to 0.3 on every synapse."""
    random = np.random.default_rng(0)
    levels = [
        replace(level, delays=random.uniform(0, 0.3, len(level.weights)))
        for level in network.levels
    ]
    return replace(network, levels=tuple(levels))


def best_seconds(work: Callable[[], Any], repeats: int = REPEATS) -> float:
    """The fastest of several runs, so that compiling and other processes do not count."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def header(*titles: str) -> None:
    row(titles)
    row(["---"] * len(titles))


def row(cells: Sequence[Any]) -> None:
    """A line of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
