"""Neurons and operations that Spikeport does not model are named, and never approximated."""

import norse.torch as norse
import pytest
import sinabs.layers as sl
import snntorch as snn
import torch
from rockpool.nn.modules import LIFTorch
from sinabs.activation import MembraneSubtract
from snntorch import utils
from spikingjelly.activation_based import neuron
from torch import nn

import spikeport
from spikeport.errors import InputError


class Applied(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def on_counts(function):
    """The example never makes these neurons fire twice, so only a rule can refuse it."""
    return nn.Sequential(sl.IAF(spike_threshold=torch.tensor(5.0)), Applied(function))


REFUSED = {
    "ALIF is a neuron": lambda: sl.ALIF(tau_mem=5.0, tau_adapt=5.0),
    "LSNNCell is a neuron": norse.LSNNCell,
    "QIFNode is a neuron": neuron.QIFNode,
    "ILIFNode is a neuron": neuron.ILIFNode,  # although it extends one that is read
    "graded_spikes_factor": lambda: snn.Leaky(0.9, graded_spikes_factor=2.0),
    "subtracts another value": lambda: sl.IAF(reset_fn=MembraneSubtract(0.5)),
    "different time constants": lambda: LIFTorch((8, 4), tau_syn=torch.tensor([[0.01, 0.02]])),
    "noise_std": lambda: LIFTorch(8, noise_std=1e-9),
    "rounds values to torch.bool": lambda: on_counts(lambda x: x.bool().float()),
    "clamp in its layer": lambda: on_counts(lambda x: x.clamp(max=1)),
    "relu in its layer": lambda: on_counts(lambda x: (1 - x).relu()),
}


@pytest.mark.parametrize("named", REFUSED)
def test_it_is_refused_by_name(named):
    with pytest.raises(InputError, match=named):
        spikeport.load(nn.Sequential(REFUSED[named]()), example=torch.ones(4, 12, 8))


def test_a_softmax_in_every_step_needs_a_readout():
    torch.manual_seed(0)
    net = nn.Sequential(sl.IAF(), nn.Linear(8, 2), nn.Softmax(-1))
    x = torch.rand(4, 12, 8)
    with pytest.raises(InputError, match=r"softmax in every step.*--readout steps"):
        spikeport.load(net, example=x)
    assert "taken once" in spikeport.load(net, example=x, readout="mean").warnings[0]
    ours = spikeport.load(net, example=x, readout="steps")(x.numpy())
    assert ours == pytest.approx(net(x).detach().numpy(), abs=1e-5)


def test_a_reset_that_draws_new_weights_does_not_change_what_is_read():
    class Net(nn.Sequential):
        def reset(self):
            self[0].reset_parameters()

    net = Net(nn.Linear(8, 2, bias=False), neuron.IFNode(step_mode="m"))
    nn.init.constant_(net[0].weight, 1 / 16)
    x = torch.ones(4, 12, 8)
    assert (spikeport.load(net, example=x)(x.numpy()) == 6).all()


def test_a_reset_inside_forward_clears_the_copy_and_spares_the_original():
    class Forgetful(nn.Sequential):
        def forward(self, x):
            utils.reset(self)
            return super().forward(x)

    net = Forgetful(snn.Leaky(0.9, init_hidden=True))
    net(torch.full((4, 8), 0.5))
    with pytest.raises(InputError, match="differ from ours"):
        spikeport.load(net, example=torch.full((4, 12, 8), 0.5))
    assert (net[0].mem == 0.5).all()
