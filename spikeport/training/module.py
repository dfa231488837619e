"""Torch modules for affine spiking networks."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from affine_snn import Network
from affine_snn.torch_function import spike_times

WEIGHT_BOUNDS = (1e-4, 10.0)


class SpikingLayer(nn.Module):
    """Input spike times to output spike times, through positive weights."""

    def __init__(self, n_in: int, n_out: int) -> None:
        super().__init__()
        self.raw_weight = nn.Parameter(torch.randn(n_out, n_in) - math.log(n_in) + 0.5)

    @property
    def weight(self) -> Tensor:
        return self.raw_weight.exp().clamp(*WEIGHT_BOUNDS)

    def forward(self, times: Tensor) -> Tensor:
        return spike_times(times, self.weight)


class AffineSNN(nn.Module):
    """Affine encoder, spiking layers, affine decoder."""

    def __init__(self, features: int, inputs: int, hidden: Sequence[int], outputs: int) -> None:
        super().__init__()
        self.encoder = nn.Linear(features, inputs)
        self.layers = nn.ModuleList(SpikingLayer(*own) for own in pairwise([inputs, *hidden]))
        self.decoder = nn.Linear(hidden[-1], outputs)

    def forward(self, x: Tensor) -> Tensor:
        times = self.encoder(x)
        for layer in self.layers:
            times = layer(times)
        return self.decoder(times - times.mean(dim=-1, keepdim=True))

    def to_network(self) -> Network:
        weight = self.decoder.weight.double()
        decoder = (weight - weight.mean(dim=1, keepdim=True), self.decoder.bias)
        return Network.from_layers(self.encoder, [layer.weight for layer in self.layers], decoder)
