"""The spike-train engine against other simulators, one thread against one, and how it scales.

With --all-peers, Sinabs is timed if it can be imported, and xylosim if SPIKEPORT_XYLOSIM_PYTHON
names its Python.
"""

import os
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import nir
import numpy as np
from threadpoolctl import threadpool_limits

import spikeport
from benchmarks import train_peers as peers
from benchmarks.common import REPEATS, header, parser, row
from benchmarks.speed import apart
from mapper import Runner
from snn_base.sequences import Sequences
from spikeport.data.loading import load_data

ROWS, CNN = "rows-zero.nir", "cnn_sinabs.nir"
CASES = {
    ROWS: ("rows-digits.npz", {"framework": "nir", "dt": 1e-4, "reset": "zero"}),
    CNN: ("nmnist-100.npz", {"framework": "sinabs", "dt": 1e-3}),
}
FASTEST = {ROWS: "snnTorch, `torch.compile`", CNN: "Brian2, C++ standalone"}


def cpu_seconds(work: Callable[[], Any], repeats: int = REPEATS) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def set_ups(name: str, graph: Any, deployment: Any, rows: Sequences) -> Iterator[tuple[Any, ...]]:
    """Each simulator's name, the counts that it should give, and its runs. The best one counts."""
    network = deployment.coding.network
    few = rows[: 6144 if name == ROWS else 64]
    chip, model = Runner(deployment).run(few).decoder_inputs, network.read_out(network.run(few))
    brian = partial(apart, peers.brian_standalone, deployment, few)
    copies = (16, 64) if name == ROWS else (1,)
    yield "Brian2, C++ standalone", chip, [partial(brian, n) for n in copies]
    if name == ROWS:
        run = partial(apart, peers.snntorch_recurrent, graph, few)
        yield "snnTorch", model, [partial(run, batch) for batch in (2048, 6144)]
        yield "snnTorch, `torch.compile`", model, [partial(run, 6144, True)]
        if python := os.environ.get("SPIKEPORT_XYLOSIM_PYTHON"):
            xylo = spikeport.map(network, "xylo-audio2", rows[-200:].dense(), plain=True)
            wanted = Runner(xylo).run(few[:1000]).decoder_inputs
            yield "xylosim", wanted, [partial(peers.xylosim, xylo, few[:1000], python)] * REPEATS
        return
    run = partial(apart, peers.snntorch_cnn, graph, few)
    yield "snnTorch", chip, [partial(run, batch) for batch in (32, 64)]
    yield "snnTorch, `torch.compile`", chip, [partial(run, 64, True)]
    if find_spec("sinabs"):
        yield "Sinabs", model, [partial(apart, peers.sinabs_cnn, graph, few[:n], n) for n in (4, 8)]


def against_peers(name: str, graph: Any, deployment: Any, rows: Sequences, every: bool) -> None:
    runner = Runner(deployment)
    ours = len(rows) / cpu_seconds(lambda: runner.run(rows).outputs)
    listed = len(rows) / cpu_seconds(lambda: runner.run(rows).trains.steps)
    row([f"`{name}`", "Spikeport", f"{ours:,.0f}", "", "", ""])
    row(["", "Spikeport, with every spike listed", f"{listed:,.0f}", "", "", ""])
    for peer, wanted, runs in set_ups(name, graph, deployment, rows):
        if not every and peer != FASTEST[name]:
            continue
        counts, seconds = max((run() for run in runs), key=lambda run: len(run[0]) / run[1])
        rate, wanted = len(counts) / seconds, wanted[: len(counts)]
        same = (counts == wanted, counts.argmax(axis=1) == wanted.argmax(axis=1))
        shares = (f"{100 * each.mean():.1f} %" for each in same)
        row(["", peer, f"{rate:,.0f}", f"{ours / rate:.1f}", *shares])
        if same[1].mean() < 0.95:
            raise SystemExit(
                f"{peer} does not compute the same network, so its time means nothing."
            )


def scaling(name: str, deployment: Any, rows: Sequences, folder: Path) -> None:
    """Memory is the peak of what is allocated during a call, whose samples come from a file."""
    x = rows[: 4000 if name == ROWS else 10].dense().astype(np.uint8)
    sizes = {"base": x, "samples": np.tile(x, (10, 1, 1)), "steps": np.tile(x, (1, 10, 1))}
    jobs = {
        "`predict`": partial(spikeport.predict, deployment),
        "`validate`": partial(spikeport.validate, deployment, cross_check=0),
    }
    for size, values in sizes.items():
        np.save(folder / f"{size}.npy", values)
    for job, call in jobs.items():
        seconds, peaks = [], []
        for size in sizes:
            work = partial(call, folder / f"{size}.npy")
            tracemalloc.start()
            work()
            peaks.append(f"{tracemalloc.get_traced_memory()[1] / 2**20:,.0f}")
            tracemalloc.stop()
            seconds.append(cpu_seconds(work, 3 if size == "base" else 1))
        ratios = (f"{each / seconds[0]:.1f}" for each in seconds[1:])
        row([f"`{name}`", job, f"{len(x):,}", f"{seconds[0]:.2f}", *ratios, ", ".join(peaks)])


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("nir", type=Path, help="the folder with the two networks and their data")
    arguments.add_argument("--only", choices=("peers", "scaling"))
    arguments.add_argument("--all-peers", action="store_true", help="also the slower simulators")
    given, cases = arguments.parse_args(), {}
    for name, (data, reading) in CASES.items():
        network = spikeport.load(given.nir / name, **reading)
        rows = load_data(given.nir / data, network=network).test.rows()
        cases[name] = spikeport.map(network, "loihi2", given.nir / data), rows
    os.environ.update(SPIKEPORT_THREADS="1", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")
    with threadpool_limits(1), tempfile.TemporaryDirectory() as folder:
        if given.only != "scaling":
            titles = ("Samples per second", "We are faster by", "Same counts", "Same labels")
            header("Network", "Simulator", *titles)
            for name, case in cases.items():
                graph = nir.read(given.nir / name, type_check=False)
                against_peers(name, graph, *case, given.all_peers)
        if given.only != "peers":
            titles = ("Time at 10 × the samples", "At 10 × the steps", "Peak MiB of the three")
            header("Network", "Command", "Samples", "Seconds", *titles)
            for name, case in cases.items():
                scaling(name, *case, Path(folder))


if __name__ == "__main__":
    main()
