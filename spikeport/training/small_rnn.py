"""The demo's recurrent spiking network, in plain torch, which stands in for a user's own."""

from itertools import pairwise
from typing import Any

import nir
import numpy as np
import torch
from torch import nn

from spikeport.training.loop import fitting_threads, seed_torch

DT_S = 1e-3
_TAU_SYN_S, _TAU_MEM_S = 2e-3, 8e-3
_HIDDEN, _CLASSES, _UPDATES, _BATCH = 32, 3, 250, 64
_SILENT_STEPS = 6  # after the last row, in which the answer can settle


def as_spikes(images: Any) -> Any:
    """[sample, step, input]: in each step, the bright pixels of one row fire."""
    return np.pad(images[:, 0] > 0.5, ((0, 0), (0, _SILENT_STEPS), (0, 0))).astype(np.uint8)


class _Neurons:
    """Forward Euler with a reset to zero, which is the convention `nir`."""

    current: Any = 0.0
    potential: Any = 0.0

    def __call__(self, arriving: torch.Tensor) -> torch.Tensor:
        self.current = self.current * (1 - DT_S / _TAU_SYN_S) + arriving
        potential = self.potential * (1 - DT_S / _TAU_MEM_S) + self.current
        smooth = torch.sigmoid(4 * (potential - 1))  # its gradient stands in for the step's
        fired = (potential > 1).float()
        self.potential = potential * (1 - fired)
        return fired + (smooth - smooth.detach())


class _Recurrent(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.first = nn.Linear(inputs, _HIDDEN, bias=False)
        self.loop = nn.Linear(_HIDDEN, _HIDDEN, bias=False)
        self.last = nn.Linear(_HIDDEN, _CLASSES, bias=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        hidden, output, spikes = _Neurons(), _Neurons(), torch.zeros(len(x), _HIDDEN)
        counts = torch.zeros(len(x), _CLASSES)
        for arriving in self.first(x).unbind(1):
            spikes = hidden(arriving + self.loop(spikes))
            counts = counts + output(self.last(spikes))
        return counts

    def graph(self) -> nir.NIRGraph:
        weights = self.state_dict().items()
        nodes = {key.removesuffix(".weight"): nir.Linear(each.numpy()) for key, each in weights}
        for name, size in ("hidden", _HIDDEN), ("classes", _CLASSES):
            values = {"tau_syn": _TAU_SYN_S, "tau_mem": _TAU_MEM_S, "v_leak": 0, "v_threshold": 1}
            values |= {"w_in": _TAU_SYN_S / DT_S, "r": _TAU_MEM_S / DT_S}
            nodes[name] = nir.CubaLIF(**{k: np.full(size, float(v)) for k, v in values.items()})
        nodes["input"] = nir.Input(np.array([self.first.in_features]))
        nodes["output"] = nir.Output(np.array([_CLASSES]))
        path = ("input", "first", "hidden", "last", "classes", "output")
        return nir.NIRGraph(nodes, [*pairwise(path), ("hidden", "loop"), ("loop", "hidden")])


def trained_rnn(spikes: Any, labels: Any, seed: int) -> nir.NIRGraph:
    x, y = torch.tensor(spikes).float(), torch.tensor(labels)
    with torch.random.fork_rng(devices=[]):
        seed_torch(seed)
        module = _Recurrent(x.shape[2])
        optimiser = torch.optim.Adam(module.parameters(), 0.01)
        with fitting_threads(module):
            for batch in torch.randint(len(x), (_UPDATES, _BATCH)):
                optimiser.zero_grad()
                nn.functional.cross_entropy(module(x[batch]) / 2, y[batch]).backward()
                optimiser.step()
    return module.graph()
