import torch
from rockpool.nn.combinators import Residual, Sequential
from rockpool.nn.modules import ExpSynTorch, LIFBitshiftTorch, LIFTorch, LinearTorch
from rockpool.nn.networks import SynNet
from rockpool.parameters import Constant
from torch import nn

from tests.modules.styles.case import batch_first, case

FAST = {"tau_mem": 0.004, "tau_syn": 0.002}


@case(batch_first, gain=1)
def sequential():
    return Sequential(
        *(LinearTorch((12, 9)), LIFTorch(9, bias=torch.rand(9) / 4)),
        *(LinearTorch((9, 4), has_bias=True), LIFTorch(4, threshold=Constant(3.0), **FAST)),
    )


@case(batch_first, gain=1)
def residual_and_recurrent():
    return Sequential(
        *(LinearTorch((12, 9)), LIFTorch(9, has_rec=True, max_spikes_per_dt=3, **FAST)),
        Residual(LinearTorch((9, 9)), LIFTorch(9, max_spikes_per_dt=1, **FAST)),
        *(LinearTorch((9, 4)), ExpSynTorch(4, tau=0.005)),
    )


@case(batch_first, gain=1)
def two_synapses_and_bit_shifts():
    return Sequential(
        *(LinearTorch((12, 18)), LIFTorch((18, 9), has_rec=True, **FAST)),
        *(LinearTorch((9, 8)), LIFTorch(8, leak_mode="decays")),
        *(LinearTorch((8, 4)), LIFBitshiftTorch(4)),
    )


@case(batch_first)
def with_the_torch_api():
    return Sequential(LinearTorch((12, 9)), LIFTorch(9, dt=0.002, **FAST)).to_torch()


@case(batch_first)
class PotentialFromTheRecord(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc1, self.hidden = nn.Linear(12, 9), LIFTorch(9, **FAST)
        self.fc2, self.out = nn.Linear(9, 3), LIFTorch(3, threshold=1e6, **FAST)

    def forward(self, x):
        spikes, _, _ = self.hidden(self.fc1(x))
        _, _, record = self.out(self.fc2(spikes), record=True)
        return record["vmem"].mean(1)


@case(batch_first)
def synnet():
    sizes = {"size_hidden_layers": [8, 8], "time_constants_per_layer": [2, 4]}
    return SynNet(n_channels=12, n_classes=3, output="vmem", p_dropout=0.1, **sizes)
