"""The LeNet with neurons that fire many times: the baseline for our one spike per neuron.

Each code gets what our mapper gets: a range for each channel, a fitted decoder, and the settings
that err least on the same number of training images. Spikes cross all levels within one step.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.common import header, parser, row
from spikeport.data.loading import load_data
from spikeport.results.wording import number, percent

LENGTHS, CALIBRATION_IMAGES, BATCH = (4, 8, 16, 32), 3000, 50
LARGEST_WEIGHT = 255  # as on Loihi 1, with a group of synapses for each sign
LEAST_RANGE = 0.1  # of a level's largest, or a nearly dead channel would set the weights' scale


@dataclass(frozen=True)
class Code:
    on_chip: bool  # input spikes, 8-bit weights, and pools made of neurons
    reset_to_zero: bool = False  # as on Loihi 1; otherwise a spike subtracts the threshold
    reach: float = 1.0  # a channel's range, as a share of its largest activation
    gain: float = 1.0  # makes up for the charge that a reset to zero throws away


CODES = {
    "No limits": [Code(False, reach=reach) for reach in (0.6, 0.8, 1.0)],
    "A chip's limits": [Code(True, reach=reach) for reach in (0.6, 0.8, 1.0)],
    "The same, with Loihi 1's reset": [
        Code(True, True, reach, gain) for reach, gain in product((0.7, 1.0), (1.15, 1.3, 1.5, 1.7))
    ],
}


class Neurons:
    """Integrate-and-fire neurons with a threshold of 1, which count their spikes."""

    def __init__(self, start: float, reset_to_zero: bool = False) -> None:
        self.potential: Any = start
        self.counts: Any = 0
        self.reset_to_zero = reset_to_zero

    def __call__(self, current: Tensor) -> Tensor:
        potential = self.potential + current
        spikes = (potential >= 1).float()
        self.potential = potential - (spikes * potential if self.reset_to_zero else spikes)
        self.counts = self.counts + spikes
        return spikes


def corners(x: Tensor) -> list[Tensor]:
    return [x[:, :, i::2, j::2] for i, j in product((0, 1), repeat=2)]


class RunningMaximum:
    """A pool that fires whenever the largest count of its inputs grows. It is charged nothing."""

    def __init__(self) -> None:
        self.heard: Any = 0
        self.counts: Any = 0

    def __call__(self, spikes: Tensor) -> Tensor:
        self.heard, before = self.heard + spikes, self.counts
        self.counts = functional.max_pool2d(self.heard, 2)
        return self.counts - before

    def work(self) -> Tensor:
        return torch.zeros(2)


class PoolOfNeurons:
    """max(a, b) is a + ReLU(b − a), so three neurons and a relay take the largest of four.

    Their weights equal the threshold and none overshoots it, so either reset gives the same spikes.
    """

    def __init__(self) -> None:
        self.upper, self.lower, self.both, self.relay = (Neurons(0) for _ in range(4))
        self.heard: Any = 0

    def __call__(self, spikes: Tensor) -> Tensor:
        self.heard, (a, b, c, d) = self.heard + spikes, corners(spikes)
        upper, lower = a + self.upper(b - a), c + self.lower(d - c)
        return self.relay(upper + self.both(lower - upper))

    @property
    def counts(self) -> Tensor:
        return self.relay.counts

    def work(self) -> Tensor:
        """Its spikes, and its synaptic events: each source's spikes times its targets here."""
        own = [part.counts.sum() for part in (self.upper, self.lower, self.both, self.relay)]
        spikes = torch.stack([*(part.sum() for part in corners(self.heard)), *own])
        return torch.stack([sum(own), spikes @ torch.tensor([3.0, 1, 2, 1, 2, 1, 1, 0])])


class RateNetwork:
    """Convolutions with ReLUs, a 2 × 2 max-pool after all but the last, and a dense decoder."""

    def __init__(self, module: nn.Sequential, code: Code, calibration: Tensor) -> None:
        self.code, self.layers, x, before = code, [], calibration, torch.ones(1)
        for layer in module:
            x = layer(x)
            if isinstance(layer, nn.Conv2d):
                peaks = x.amax(dim=(0, 2, 3))
                ranges = code.reach * peaks.clamp(min=LEAST_RANGE * peaks.max())
                scales = code.gain / ranges
                weight = layer.weight * before[:, None, None] * scales[:, None, None, None]
                self.layers.append(self._rounded(weight, layer.bias * scales))
                before = ranges
        self.decoder = torch.vstack([(module[-1].weight * before).T, module[-1].bias]).double()

    def _rounded(self, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        if not self.code.on_chip:
            return weight, bias
        unit = weight.abs().max() / LARGEST_WEIGHT
        return (weight / unit).round() * unit, (bias / unit).round() * unit

    def _run(self, x: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """After each of `LENGTHS`: the last level's rates, and the spikes and events so far."""
        on_chip, pixels = self.code.on_chip, Neurons(0.5)
        # Starting half full rounds a count to the nearest, and not down.
        levels = [Neurons(0.5, self.code.reset_to_zero) for _ in self.layers]
        pools = [(PoolOfNeurons if on_chip else RunningMaximum)() for _ in self.layers[1:]]
        constant = functional.conv2d(x, *self.layers[0])
        for step in range(1, LENGTHS[-1] + 1):
            current = functional.conv2d(pixels(x), *self.layers[0]) if on_chip else constant
            spikes = levels[0](current)
            for pool, layer, level in zip(pools, self.layers[1:], levels[1:], strict=True):
                spikes = level(functional.conv2d(pool(spikes), *layer))
            if step in LENGTHS:
                yield levels[-1].counts.flatten(1) / step, self._work(pixels, levels, pools)

    def _work(self, pixels: Neurons, levels: list[Neurons], pools: list[Any]) -> Tensor:
        fired, events = sum(level.counts.sum() for level in levels), torch.zeros(())
        for source, (weight, _) in zip([pixels, *pools], self.layers, strict=True):
            if source is not pixels or self.code.on_chip:
                synapses = (weight != 0).sum(0, keepdim=True).float()
                events += functional.conv2d(source.counts.sum(0), synapses).sum()
        return torch.stack([fired, events]) + sum(pool.work() for pool in pools)

    def __call__(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """[length, sample, rates and a 1] to decode, and [length, spikes or events] per sample."""
        runs = [[*map(torch.stack, zip(*self._run(own), strict=True))] for own in x.split(BATCH)]
        rates = torch.cat([rates for rates, _ in runs], dim=1).double()
        return functional.pad(rates, (0, 1), value=1), sum(w.double() for _, w in runs) / len(x)

    def fit(self, x: Tensor, wanted: Tensor) -> Tensor:
        """Fit a decoder for each length. Returns the squared errors that are left."""
        rates = self(x)[0]
        # A slight pull towards the network's own decoder settles the neurons that seldom fire.
        gram = rates.mT @ rates + 0.1 * torch.eye(rates.shape[2])
        misses = wanted - rates @ self.decoder
        self.decoders = self.decoder + torch.linalg.solve(gram, rates.mT @ misses)
        return (rates @ self.decoders - wanted).square().mean(dim=(1, 2))


def lenet_module(path: Path) -> nn.Sequential:
    layers = [nn.Conv2d(1, 6, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(6, 12, 5), nn.ReLU()]
    layers += [nn.MaxPool2d(2), nn.Conv2d(12, 120, 4), nn.ReLU(), nn.Flatten(), nn.Linear(120, 10)]
    module, stored = nn.Sequential(*layers).eval(), onnx.load(path).graph.initializer
    arrays = {tensor.name: torch.tensor(onnx.numpy_helper.to_array(tensor)) for tensor in stored}
    module.load_state_dict({name: arrays[name] for name in module.state_dict()})
    return module


@torch.no_grad()
def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--lenet", type=Path, required=True, help="Quartz's LeNet, as .onnx")
    given = arguments.parse_args()
    module, data = lenet_module(given.lenet), load_data(given.mnist)
    train, test = (
        torch.tensor(rows).float().reshape(-1, 1, 28, 28)
        for rows in (data.train.rows(slice(CALIBRATION_IMAGES)), data.test.rows())
    )
    wanted, labels = module(train), module(test).argmax(dim=1)
    header("Rate code", "Steps per sample", "Labels kept", "Spikes", "Synaptic events", "Settings")
    for name, codes in CODES.items():
        networks = [RateNetwork(module, code, train) for code in codes]
        errors = torch.stack([network.fit(train, wanted) for network in networks])
        chosen = [networks[index] for index in errors.argmin(dim=0)]
        scored = {network: network(test) for network in set(chosen)}
        for place, (steps, network) in enumerate(zip(LENGTHS, chosen, strict=True)):
            rates, work = (part[place] for part in scored[network])
            kept = ((rates @ network.decoders[place]).argmax(dim=1) == labels).double().mean()
            settings = f"reach {network.code.reach}, gain {network.code.gain}"
            row([name, steps, percent(kept.item()), *map(number, work.tolist()), settings])


if __name__ == "__main__":
    main()
