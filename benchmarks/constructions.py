"""What the constructions and the integer decoder achieve."""

from typing import Any

import numpy as np
import torch
from torch import nn

import spikeport
from benchmarks.common import FASHION, header, parser, row
from spikeport.constructions import from_shallow_relu, interpolate
from spikeport.data.loading import load_data
from spikeport.results.wording import percent

STEPS = (32, 128, 512, 2048)


def resolution() -> None:
    """The tent max(0.5 − |x|, 0), from three ReLUs."""
    train, x = np.random.default_rng(0).uniform(-1, 1, (2, 2000, 1))
    tent, terms = (
        np.maximum(0.5 - abs(x), 0),
        [(np.ones((3, 1)), [0.5, 0, -0.5]), ([[1, -2, 1]], [0])],
    )
    header("`eps`", "Analytic", *(f"{steps:,} steps" for steps in STEPS))
    for eps in (0.1, 0.01, 0.001, 0.0001):
        network = from_shallow_relu(terms, eps)
        chips = [spikeport.map(network, "loihi1", train, steps=n) for n in STEPS]
        outputs = [network(x), *(spikeport.simulate(own, x).outputs for own in chips)]
        row([eps, *(f"{abs(own - tent).max():.2g}" for own in outputs)])


def rate() -> None:
    def smooth(x: Any) -> Any:
        return np.sin(3 * x[:, 0]) * np.cos(2 * x[:, 1])

    x = np.random.default_rng(0).random((2000, 2))
    header("Cells per axis", "Size", "Largest error", "Size × error")
    for cells in (8, 16, 32, 64):
        network = interpolate(smooth, [0, 0], [1, 1], cells, 1e-6)
        error = abs(network(x)[:, 0] - smooth(x)).max()
        row([cells, f"{network.size:,}", f"{error:.1e}", f"{network.size * error:.0f}"])


def relu_classifier(data: Any) -> None:
    torch.manual_seed(0)
    module = nn.Sequential(nn.Linear(784, 200), nn.ReLU(), nn.Linear(200, 10))
    x, y = torch.tensor(data.train.rows()).float(), torch.tensor(data.train.y).long()
    optimiser = torch.optim.Adam(module.parameters())
    for part in (own for _ in range(10) for own in torch.randperm(len(x)).split(200)):
        optimiser.zero_grad()
        nn.functional.cross_entropy(module(x[part]), y[part]).backward()
        optimiser.step()
    x = data.test.rows()
    labels = module(torch.tensor(x).float()).argmax(dim=1).numpy()
    header("Profile", "The ReLU network's labels kept", "Accuracy", "The ReLU network's")
    for profile in ("lif", "loihi1"):
        deployment = spikeport.map(from_shallow_relu(module, 0.1), profile, data)
        found = spikeport.simulate(deployment, x).outputs.argmax(axis=1)
        shares = (found == labels, found == data.test.y, labels == data.test.y)
        row([f"`{profile}`", *(percent(own.mean()) for own in shares)])


def integer_decoder(name: str, model: Any, data: Any, counts: list[int]) -> None:
    deployment = spikeport.map(model, "loihi1", data)
    recording = spikeport.simulate(deployment, data.test.rows())
    for count in counts:
        own = spikeport.integer_decoder(deployment, data.train.rows(slice(count)))
        kept = own.labels(spikeport.decoder_ticks(recording)) == recording.outputs.argmax(axis=1)
        row([name, f"{count:,}", own.bits, own.accumulator_bits, percent(kept.mean())])


def main() -> None:
    given = parser(__doc__).parse_args()
    fashion = load_data(given.fashion)
    for study in (resolution, rate, lambda: relu_classifier(fashion)):
        study()
        print()
    header("Network", "Calibration labels kept", "Bits", "Accumulator", "Test labels kept")
    small = given.models / "yin-yang-16-30.npz"
    integer_decoder("Yin-Yang 16-30", small, load_data("yin-yang"), [5000])
    integer_decoder("Fashion-MNIST 784-200", given.models / FASHION, fashion, [5000, 60_000])


if __name__ == "__main__":
    main()
