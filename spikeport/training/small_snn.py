"""The demo's snnTorch module, which stands in for a user's own."""

import snntorch
import torch
from torch import nn

from spikeport.data.samples import Samples
from spikeport.training.loop import fitting_threads, seed_torch

_STEPS, _UPDATES, _BATCH = 10, 150, 32


class _Spiking(nn.Module):
    """Sees one 14 × 14 image of `shapes` in every step."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.lif1 = nn.Conv2d(1, 4, 3), snntorch.Leaky(beta=0.8)
        self.conv2, self.lif2 = nn.Conv2d(4, 12, 5, 2), snntorch.Leaky(beta=0.8)
        self.fc, self.lif3 = nn.Linear(192, 3), snntorch.Leaky(beta=0.8)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        mem1, mem2, mem3 = self.lif1.reset_mem(), self.lif2.reset_mem(), self.lif3.reset_mem()
        current, spikes = self.conv1(4 * x), []
        for _ in range(_STEPS):
            spk1, mem1 = self.lif1(current, mem1)
            spk2, mem2 = self.lif2(self.conv2(spk1), mem2)
            spk3, mem3 = self.lif3(self.fc(spk2.flatten(1)), mem3)
            spikes.append(spk3)
        return torch.stack(spikes)


def trained_snn(samples: Samples, seed: int) -> nn.Module:
    x, y = torch.tensor(samples.x).float(), torch.tensor(samples.y)
    rates = 0.1 + 0.7 * nn.functional.one_hot(y)  # no output neuron is taught to be silent
    with torch.random.fork_rng(devices=[]):
        seed_torch(seed)
        module = _Spiking()
        optimiser = torch.optim.Adam(module.parameters(), 0.01)
        with fitting_threads(module):
            for batch in torch.randint(len(x), (_UPDATES, _BATCH)):
                optimiser.zero_grad()
                nn.functional.mse_loss(module(x[batch]).mean(0), rates[batch]).backward()
                optimiser.step()
    return module
