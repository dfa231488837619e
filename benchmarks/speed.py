"""Speed on the Fashion-MNIST model, as ratios to baselines measured in the same run."""

from typing import Any

import numpy as np
import torch

import spikeport
from affine_snn.values import Floats
from benchmarks.common import FASHION, best_seconds, header, parser, row
from simulator.brian.library import b2, code_target
from spikeport.files.data import load_data

BATCH = 200


def sort_and_cumsum(times: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """The usual torch formulation: the least ratio over all prefixes of the sorted arrivals."""
    arrivals, order = times.sort(dim=1)
    weights = weight.T[order]
    return ((1 + (weights * arrivals[..., None]).cumsum(1)) / weights.cumsum(1)).min(dim=1).values


def torch_layer(network: Any, x: Floats) -> None:
    times = torch.tensor(network.encoder(x[:BATCH]), dtype=torch.float32, requires_grad=True)
    weight = torch.tensor(network.levels[0].dense[1].T.copy()).float().requires_grad_()
    assert torch.allclose(
        spikeport.spike_times(times, weight), sort_and_cumsum(times, weight), atol=1e-3
    )
    slow = best_seconds(lambda: sort_and_cumsum(times, weight).sum().backward())
    fast = best_seconds(lambda: spikeport.spike_times(times, weight).sum().backward(), 30)
    header(f"Forward and backward, batch of {BATCH}", "ms", "Ratio")
    row(["sort and cumsum in torch", f"{1e3 * slow:.0f}", 1])
    row(["`spikeport.spike_times`", f"{1e3 * fast:.1f}", f"{slow / fast:.0f}"])


class PlainLoop:
    """Brian2 as its tutorial would have it: built once, then one sample a run, on the grid."""

    def __init__(self, deployment: Any) -> None:
        self.deployment, (block,) = deployment, deployment.levels
        dt = deployment.chip_window / 1000 * b2.second
        self.inputs = b2.SpikeGeneratorGroup(deployment.n_inputs, [], [] * b2.second, dt=dt)
        neurons = b2.NeuronGroup(
            block.size,
            "dv/dt = -v / tau + I : 1\ndI/dt = -I / tau : Hz",
            threshold=f"v >= {deployment.thresholds[-1]}",
            reset="v = 0",
            refractory=b2.second,
            method="exact",
            dt=dt,
            namespace={"tau": deployment.profile.continuous.tau_mem * b2.second},
        )
        synapses = b2.Synapses(self.inputs, neurons, "w : Hz", on_pre="I += w", dt=dt)
        synapses.connect(i=block.sources, j=block.targets)
        synapses.w_ = block.weights
        self.monitor = b2.SpikeMonitor(neurons)
        self.network = b2.Network(self.inputs, neurons, synapses, self.monitor)
        self.network.store()

    def __call__(self, x: Floats) -> Floats:
        times = np.full((len(x), self.deployment.levels[0].size), np.inf)
        for sample, own in enumerate(self.deployment.encode(x)[1]):
            self.network.restore()
            sent = np.flatnonzero(np.isfinite(own))
            self.inputs.set_spikes(sent, own[sent] * b2.second)
            self.network.run(self.deployment.duration * b2.second, namespace={})
            times[sample, self.monitor.i[:]] = self.monitor.t_[:]
        return times


def engines(network: Any, deployment: Any, x: Floats) -> None:
    exact = spikeport.simulate(deployment, x[:1000]).chip_times[:, deployment.outputs]
    with code_target(compiled=True):
        loop = PlainLoop(deployment)
        found = loop(x[:2])
        baseline = 10 / best_seconds(lambda: loop(x[:10]), 2)

    def line(name: str, rate: float, times: Floats | None) -> None:
        error = "" if times is None else f"{np.abs(times - exact[: len(times)]).max() / 0.01:.0e}"
        row(
            [
                name,
                f"{rate:,.1f}" if rate < 100 else f"{rate:,.0f}",
                f"{rate / baseline:,.0f}",
                error,
            ]
        )

    header("Engine, on `lif`", "Samples/s", "Ratio", "Largest error (windows)")
    line("plain Brian2 loop (Cython, 1,000 steps)", baseline, found)
    brian = spikeport.simulate(deployment, x[:1000], engine="brian2")
    seconds = best_seconds(lambda: spikeport.simulate(deployment, x[:1000], engine="brian2"), 1)
    line(
        "our Brian2 engine, building included",
        1000 / seconds,
        brian.chip_times[:, deployment.outputs],
    )
    line(
        "native event engine",
        len(x) / best_seconds(lambda: spikeport.simulate(deployment, x), 5),
        None,
    )
    line("analytic pass", len(x) / best_seconds(lambda: network(x), 5), None)


def main() -> None:
    given = parser(__doc__).parse_args()
    network, data = spikeport.load(given.models / FASHION), load_data(given.fashion)
    x = data.test.rows()
    torch_layer(network, x)
    print()
    engines(network, spikeport.map(network, "lif", data), x)


if __name__ == "__main__":
    main()
