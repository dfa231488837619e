"""The demo's convolutional ReLU network, which stands in for a user's own."""

import torch
from torch import nn

from spikeport.data.samples import Samples
from spikeport.training.loop import fitting_threads, seed_torch

_UPDATES, _BATCH = 500, 64


def trained_cnn(samples: Samples, seed: int) -> nn.Module:
    """For the 14 × 14 images of `shapes`."""
    x, y = torch.tensor(samples.x).float(), torch.tensor(samples.y)
    with torch.random.fork_rng(devices=[]):
        seed_torch(seed)
        layers = [nn.Conv2d(1, 8, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(8, 12, 3), nn.ReLU()]
        module = nn.Sequential(*layers, nn.AvgPool2d(2), nn.Flatten(), nn.Linear(48, 3))
        optimiser = torch.optim.Adam(module.parameters(), 0.01)
        with fitting_threads(module):
            for batch in torch.randint(len(x), (_UPDATES, _BATCH)):
                optimiser.zero_grad()
                nn.functional.cross_entropy(module(x[batch]), y[batch]).backward()
                optimiser.step()
    return module.eval()
