"""Spiking neurons with weights of either sign, in torch.

Their spike times jump as inputs and parameters move (Appendix B of the paper), so none of the
bounds hold.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor, nn

from snn_models.affine.signed_network import SignedNetwork


# The reader of modules sees each call as one operation.
@torch.overrides.wrap_torch_function(lambda times, *_, **__: (times,))
def signed_spike_times(times: Tensor, weight: Tensor, delay: Tensor | None = None) -> Tensor:
    """When each potential first reaches 1, or `inf`: [..., out] from [..., in] and [out, in]."""
    arrivals = times[..., None, :] if delay is None else times[..., None, :] + delay
    earliest = arrivals.amin(dim=-1, keepdim=True).detach()
    arrivals, order = (arrivals - earliest).sort(dim=-1)
    shape = (*times.shape[:-1], *weight.shape)
    weights = weight.expand(shape).gather(-1, order.expand(shape))
    slopes, moments = weights.cumsum(dim=-1), 1 + (weights * arrivals).cumsum(dim=-1)
    following = nn.functional.pad(arrivals[..., 1:], (0, 1), value=math.inf)
    crosses = (slopes > 0) & (moments <= slopes * following)
    fires, first = crosses.max(dim=-1, keepdim=True)
    spikes = moments.gather(-1, first) / torch.where(fires, slopes.gather(-1, first), 1)
    return torch.where(fires, spikes + earliest, math.inf).squeeze(-1)


class SignedSNN(nn.Module):
    """Affine encoder, one layer of signed spiking neurons, affine decoder.

    For a neuron that is silent `horizon` after the sample's earliest input, the decoder reads
    that time.
    """

    def __init__(
        self, features: int, inputs: int, hidden: int, outputs: int, *, horizon: float = 10.0
    ) -> None:
        super().__init__()
        self.encoder, self.horizon = nn.Linear(features, inputs), horizon
        # A quarter of the weights start negative, and nearly every neuron fires.
        self.weight = nn.Parameter((torch.rand(hidden, inputs) - 0.25) * 12 / inputs)
        self.decoder = nn.Linear(hidden, outputs)

    def forward(self, x: Tensor) -> Tensor:
        times = self.encoder(x)
        end = times.amin(dim=-1, keepdim=True) + self.horizon
        return self.decoder(torch.minimum(signed_spike_times(times, self.weight), end))

    def to_network(self) -> SignedNetwork:
        """The trained network, which `map`, `validate` and `save` take."""
        network = SignedNetwork.from_layers(self.encoder, [self.weight], self.decoder)
        return replace(network, horizon=self.horizon)
