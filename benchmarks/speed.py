"""Our engines against other simulators, as ratios to baselines measured in the same run."""

import multiprocessing
import os
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

import spikeport
from benchmarks import peers
from benchmarks.common import FASHION, REPEATS, best_seconds, header, parser, row, with_delays
from hardware_profiles.loading import overridden
from mapper import Runner
from snn_base.values import Floats
from spikeport.data.loading import load_data

NETWORKS = ("shallow", "direct", "deep", "delayed", "sparse", "lenet", "large")
BATCH = 200


def sparse_network(size: int = 1000) -> Any:
    """500 inputs and two layers of `size`, each neuron with 20 synapses."""
    random = np.random.default_rng(0)

    def layer(width: int) -> Any:
        sources = np.concatenate([random.choice(width, 20, replace=False) for _ in range(size)])
        weights = random.uniform(0.05, 0.5, len(sources))
        return sparse.csr_array((weights, sources, np.arange(size + 1) * 20), (size, width))

    ends = [(random.normal(size=shape), None) for shape in ((500, 4), (3, size))]
    return spikeport.Network.from_layers(ends[0], [layer(500), layer(size)], ends[1])


def case(name: str, given: Any) -> tuple[Any, Any]:
    if name in ("shallow", "direct", "lenet"):
        path = {"direct": given.direct, "lenet": given.lenet}.get(name, given.models / FASHION)
        return spikeport.load(path), load_data(given.mnist if name == "lenet" else given.fashion)
    if name in ("sparse", "large"):
        return sparse_network(1000 if name == "sparse" else 50_000), load_data("yin-yang")
    deep = spikeport.load(given.models / "yin-yang-40-60-60-60.npz")
    return deep if name == "deep" else with_delays(deep), load_data("yin-yang")


def on_threads(count: int, work: Callable[[], Any]) -> float:
    with patch.dict(os.environ, SPIKEPORT_THREADS=str(count)), threadpool_limits(count):
        return best_seconds(work)


def apart(peer: Callable[..., peers.Run], *arguments: Any) -> peers.Run:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(peer, *arguments).result()


class Table:
    """Samples per second, with the host's encoder counted in every row."""

    def __init__(self, title: str, deployment: Any, x: Floats) -> None:
        self.deployment, self.x, self.native = deployment, x, spikeport.simulate(deployment, x)
        self.inputs = deployment.encode(x[:2000])[1]
        self.encode_s = on_threads(1, lambda: deployment.coding.encoder(x)) / len(x)
        header(title, "Build (s)", "1 thread", "2 threads", "Ours is faster by", "Largest error")
        self.rate = 0.0
        self.rate = self.ours("Our engine", lambda: spikeport.simulate(deployment, x))
        self.ours("The same, without the checks of its answers", lambda: Runner(deployment).run(x))

    def line(self, name: str, build_s: float | None, rates: list[float], error: str) -> None:
        cells = [f"{rate:,.1f}" if rate < 100 else f"{rate:,.0f}" for rate in rates] + [""]
        ratio = f"{self.rate / rates[0]:,.1f}" if self.rate else ""
        row([name, "" if build_s is None else f"{build_s:.1f}", *cells[:2], ratio, error])

    def error(self, times: Floats) -> str:
        """Of the output spikes against our native engine, in windows."""
        deployment, outputs = self.deployment, self.deployment.coding.outputs
        found = (
            times[:, outputs - deployment.program.n_inputs],
            self.native.chip_times[: len(times), outputs],
        )
        gap = np.abs(np.subtract(*np.minimum(found, deployment.program.latency))).max()
        return f"{gap / deployment.program.clock.window:.0e}" if gap else "0"

    def peer(
        self, name: str, peer: Any, samples: int, *setups: tuple[Any, ...], builds: int = REPEATS
    ) -> float:
        """How many times as fast we are. The fastest of the `setups` counts."""
        inputs = self.inputs[:samples]
        runs = [apart(peer, self.deployment, inputs, *setup) for setup in setups * builds]
        run = min(runs, key=lambda run: run.run_s / len(run.times))
        rate = 1 / (run.run_s / len(run.times) + self.encode_s)
        self.line(name, run.build_s, [rate], self.error(run.times))
        return self.rate / rate

    def ours(self, name: str, work: Callable[[], Any]) -> float:
        rates = [len(self.x) / on_threads(count, work) for count in (1, 2)]
        self.line(name, None, rates, "")
        return rates[0]

    def standalone(self, samples: int) -> float:
        """One build serves, since its program is run again for each repeat."""
        many = peers.copies_that_fit(self.deployment)
        setups = ((copies, True) for copies in sorted({1, many // 16 + 1, many // 4 + 1}))
        return self.peer("Brian2, C++ standalone", peers.brian_batch, samples, *setups, builds=1)

    def our_brian2(self) -> None:
        spikeport.simulate(self.deployment, self.x[:1000], engine="brian2")  # compiles
        start = time.perf_counter()
        times = spikeport.simulate(self.deployment, self.x[:1000], engine="brian2").chip_times
        rate, error = (
            1000 / (time.perf_counter() - start),
            self.error(times[:, self.deployment.program.spiking]),
        )
        self.line("Our Brian2 engine, with its build", None, [rate], error)


def continuous(name: str, network: Any, data: Any, x: Floats, all_peers: bool) -> None:
    # Leak compensation changes no speed, and takes long.
    table = Table(f"{name}, on `lif`", spikeport.map(network, "lif", data, plain=True), x)
    table.ours("Analytic pass", lambda: network(x))
    if name != "large":
        table.standalone(1000)
    if name not in ("large", "direct") and all_peers:
        many = peers.copies_that_fit(table.deployment)
        table.peer(
            "Brian2, batched Cython", peers.brian_batch, 10 * many, (many,), (many // 4 + 1,)
        )
        few = peers.copies_that_fit(table.deployment, 1_000_000 if name != "delayed" else 200_000)
        table.peer("NEST, precise", peers.nest_precise, few, ())
        table.our_brian2()
    print()


def on_loihi(name: str, network: Any, data: Any, x: Floats) -> Table:
    # `brian2-loihi` needs an object for each threshold and delay: one threshold suits it best.
    profile = overridden(spikeport.profiles("loihi1"), {"cores.thresholds": 1}, "the benchmark")
    options = {"steps": 16} if name == "lenet" else {"plain": name == "large"}
    return Table(f"{name}, on `loihi1`", spikeport.map(network, profile, data, **options), x)


def stepped(name: str, network: Any, data: Any, x: Floats, all_peers: bool) -> None:
    table = on_loihi(name, network, data, x)
    if name == "lenet":
        table.ours("Analytic pass", lambda: network(x))
    if name != "large":
        table.standalone(1000)
    if name != "large" and all_peers:
        # Cython gains it nothing on deeper networks, and compiles for minutes per level.
        targets = [("numpy",), ("cython",)] if name == "shallow" else [("numpy",)]
        copies = max(peers.copies_that_fit(table.deployment), 10)
        table.peer("`brian2-loihi`, batched", peers.brian2_loihi, copies, *targets)
    print()


def torch_layer(network: Any, x: Floats) -> None:
    import torch

    def sort_and_cumsum() -> Any:
        """The usual formulation: the least ratio over all prefixes of the sorted arrivals."""
        arrivals, order = times.sort(dim=1)
        weights = weight.T[order]
        return ((1 + (weights * arrivals[..., None]).cumsum(1)) / weights.cumsum(1)).min(1).values

    times = torch.tensor(network.encoder(x[:BATCH]), dtype=torch.float32, requires_grad=True)
    weight = torch.tensor(network.levels[0].fastest.matrix.T.copy()).float().requires_grad_()
    assert torch.allclose(spikeport.spike_times(times, weight), sort_and_cumsum(), atol=1e-3)
    slow = best_seconds(lambda: sort_and_cumsum().sum().backward())
    fast = best_seconds(lambda: spikeport.spike_times(times, weight).sum().backward(), 30)
    header(f"Forward and backward, batch of {BATCH}", "ms", "Ratio")
    row(["sort and cumsum in torch", f"{1e3 * slow:.0f}", 1])
    row(["`spikeport.spike_times`", f"{1e3 * fast:.1f}", f"{slow / fast:.0f}"])
    print()


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--only", nargs="+", choices=NETWORKS, default=NETWORKS)
    arguments.add_argument(
        "--direct", type=Path, help="a Fashion-MNIST model with a direct encoder"
    )
    arguments.add_argument("--lenet", type=Path, help="the LeNet, as .onnx")
    arguments.add_argument(
        "--profiles", nargs="+", choices=("lif", "loihi1"), default=("lif", "loihi1")
    )
    arguments.add_argument(
        "--all-peers", action="store_true", help="also those slower than Brian2's standalone mode"
    )
    given = arguments.parse_args()
    for name in given.only:
        network, data = case(name, given)
        samples = {"large": 128, "lenet": 2048, "sparse": 4096, "direct": 4096}.get(name, 8192)
        x = np.resize(data.test.rows(), (samples, network.n_features))
        if name == "large":
            data = data.train.rows(slice(200))
        if name != "lenet" and "lif" in given.profiles:
            continuous(name, network, data, x, given.all_peers)
        if name != "direct" and "loihi1" in given.profiles:
            stepped(name, network, data, x, given.all_peers)
        if name == "shallow" and given.all_peers:
            torch_layer(network, x)


if __name__ == "__main__":
    main()
