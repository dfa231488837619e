"""Seeded data, and networks that are trained on it briefly, for `benchmarks.commands`.

No default of Spikeport was chosen on these.
"""

from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import snntorch
import torch
from scipy.ndimage import gaussian_filter
from torch import nn

import spikeport

STEPS = 24


class Size(NamedTuple):
    side: int  # of an image
    classes: int
    samples: int  # in each split
    layers: tuple[int, ...]  # of the affine network, from its input neurons on
    channels: tuple[int, int]
    recurrent: int


SIZES = {
    "small": Size(12, 4, 400, (24, 32), (4, 8), 24),
    "large": Size(24, 10, 4000, (320, 160, 80), (12, 48), 96),
}


class Workload(NamedTuple):
    model: str
    data: str
    synapses: int
    steps: int  # of the model: a neuron that fires once has one


@cache
def data_file(size: str, layout: str) -> str:
    """Noisy copies of a smooth picture per class: as `vectors`, `images`, or `rows` of spikes."""
    side, classes, count = SIZES[size][:3]
    random = np.random.default_rng(side)
    pictures = gaussian_filter(random.normal(size=(classes, side, side)), (0, 1.5, 1.5))
    y = random.integers(classes, size=2 * count)
    x = (pictures[y] / pictures.std() + random.normal(0, 2, (len(y), side, side))) / 4
    x = x.clip(0, 1).astype(np.float32)
    x = {"vectors": x.reshape(len(y), -1), "images": x[:, None], "rows": x > 0.4}[layout]
    name = f"{layout}-{size}.npz"
    np.savez(name, x=x[count:], y=y[count:], x_train=x[:count], y_train=y[:count])
    return name


class _Convolutional(nn.Module):
    """Max-pools its currents, as snnTorch's tutorials do."""

    def __init__(self, size: Size) -> None:
        super().__init__()
        self.weighted = nn.ModuleList(_convolutional_layers(size))
        self.neurons = nn.ModuleList(snntorch.Leaky(beta=0.7) for _ in self.weighted)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        potentials, outputs = [neurons.reset_mem() for neurons in self.neurons], []
        steady = self.weighted[0](3 * x)
        for _ in range(STEPS):
            spikes, potentials[0] = self.neurons[0](steady, potentials[0])
            for k in (1, 2):
                spikes, potentials[k] = self.neurons[k](self.weighted[k](spikes), potentials[k])
            outputs.append(spikes)
        return torch.stack(outputs)


class _Recurrent(nn.Module):
    """Reads an image one row per step."""

    def __init__(self, size: Size) -> None:
        super().__init__()
        self.first = nn.Linear(size.side, size.recurrent)
        self.hidden = snntorch.RLeaky(beta=0.85, linear_features=size.recurrent)
        self.last, self.output = nn.Linear(size.recurrent, size.classes), snntorch.Leaky(beta=0.85)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        (spikes, hidden), potential, outputs = self.hidden.reset_mem(), self.output.reset_mem(), []
        for step in x.unbind(1):
            spikes, hidden = self.hidden(self.first(step), spikes, hidden)
            output, potential = self.output(self.last(spikes), potential)
            outputs.append(output)
        return torch.stack(outputs)


def _convolutional_layers(size: Size) -> list[nn.Module]:
    pooled = [
        nn.Sequential(nn.Conv2d(before, after, 3, padding=1), nn.MaxPool2d(2))
        for before, after in pairwise((1, *size.channels))
    ]
    features = size.channels[1] * (size.side // 4) ** 2
    return [*pooled, nn.Sequential(nn.Flatten(), nn.Linear(features, size.classes))]


def _relu(size: Size) -> nn.Module:
    first, second, last = _convolutional_layers(size)
    return nn.Sequential(first, nn.ReLU(), second, nn.ReLU(), last)


def _trained(module: nn.Module, data: str) -> Any:
    with np.load(data) as arrays:
        x, y = torch.tensor(arrays["x_train"]).float(), torch.tensor(arrays["y_train"])
    optimiser = torch.optim.Adam(module.parameters(), 0.005)
    for batch in torch.randint(len(x), (60, 16)):
        outputs = module(x[batch])
        optimiser.zero_grad()
        scores = outputs.sum(0) / 3 if outputs.ndim == 3 else outputs
        nn.functional.cross_entropy(scores, y[batch]).backward()
        optimiser.step()
    return spikeport.load(module.eval(), example=x[:8])


_MODULES = {
    "ReLU": (_relu, "images"),
    "convolutional": (_Convolutional, "images"),
    "recurrent": (_Recurrent, "rows"),
}


@cache
def workload(kind: str, size: str) -> Workload:
    """Writes its files into the working folder."""
    shape, model = SIZES[size], f"{kind}-{size}.safetensors"
    if kind == "affine":
        data, (inputs, *hidden) = data_file(size, "vectors"), shape.layers
        network = spikeport.train(data, inputs=inputs, hidden=hidden, epochs=3)
    else:
        build, layout = _MODULES[kind]
        torch.manual_seed(0)
        network = _trained(build(shape), data := data_file(size, layout))
    spikeport.save(network, model)
    steps = {"convolutional": STEPS, "recurrent": shape.side}.get(kind, 1)
    return Workload(model, data, network.n_synapses, steps)


def deployment_file(load: Workload, profile: str) -> str:
    name = f"{profile}-{load.model}"
    if not Path(name).exists():
        spikeport.map(load.model, profile, load.data, output=name)
    return name
