"""Reading a spiking module by running it: the ways to call it, its readout, and refusals."""

import numpy as np
import pytest
import snntorch as snn
import torch
from snntorch import utils
from torch import nn

import spikeport
from snn_base.convolution import Convolution
from spikeport.errors import InputError

STEPS = 7


def spikes(*shape: int) -> torch.Tensor:
    return (torch.rand(shape, generator=torch.Generator().manual_seed(1)) < 0.5).float()


class Loop(nn.Module):
    """Takes [steps, samples, 5]. `between` and `end` say what else it does."""

    def __init__(self, end=lambda net, spk, mem: (spk, mem), between=lambda spk: spk, **parts):
        super().__init__()
        torch.manual_seed(0)
        self.fc1, self.fc2, self.fc3 = nn.Linear(5, 8), nn.Linear(8, 4), nn.Linear(4, 3)
        self.lif1, self.lif2 = snn.Leaky(0.9, 0.4), snn.Synaptic(0.5, 0.8, 0.2)
        self.end, self.between = end, between
        self.edit = parts.pop("edit", lambda mem: mem)
        self._modules.update(parts)

    def forward(self, x):
        mem1, (syn2, mem2), record = self.lif1.init_leaky(), self.lif2.init_synaptic(), []
        for step in x:
            spk1, mem1 = self.lif1(self.fc1(step), self.edit(mem1))
            spk2, syn2, mem2 = self.lif2(self.fc2(self.between(spk1)), syn2, mem2)
            record.append(torch.stack([spk2, mem2]))
        return self.end(self, *torch.stack(record, dim=1))


@pytest.mark.parametrize(
    ("end", "readout"),
    [
        (lambda net, spk, mem: spk.sum(0), "count"),
        (lambda net, spk, mem: sum(spk) / len(spk), "mean"),
        (lambda net, spk, mem: mem[-1], "last"),
        (lambda net, spk, mem: net.fc3(spk).sum(0), "count"),
        (lambda net, spk, mem: net.fc3(spk.sum(0)), "count"),
        (lambda net, spk, mem: net.fc3(spk.mean(0) + mem.mean(0)), "mean"),
        (lambda net, spk, mem: net.fc3(mem).max(0).values.log_softmax(1), "max"),
    ],
)
def test_the_readout_holds_for_any_length_and_is_stored(end, readout, tmp_path):
    net, longer = Loop(end), spikes(5, 3 * STEPS, 5)
    spikeport.save(spikeport.load(net, example=spikes(4, STEPS, 5)), tmp_path / "m.safetensors")
    model, own = spikeport.load(tmp_path / "m.safetensors"), net(longer.transpose(0, 1)).detach()
    assert model.readout == readout
    assert own.std(0).any()
    np.testing.assert_allclose(model(longer.numpy()), own, atol=1e-5)


def test_the_report_tells_of_the_check_and_the_module_is_left_as_it_was():
    net, x = Loop().train(), spikes(20, STEPS, 5)
    labels = net(x.transpose(0, 1))[0].sum(0).argmax(1)
    state, seed = net.lif1.mem.clone(), torch.get_rng_state()
    report = spikeport.validate(net, (x, labels), profile="loihi1", calibration=x, cross_check=0)
    assert report.accuracy.analytic == 1
    assert "equal its own forward pass on 6 sample(s)" in " ".join(str(report).split())
    assert net.training
    assert "forward" not in vars(net.fc1)
    assert torch.equal(net.lif1.mem, state)
    assert torch.equal(torch.get_rng_state(), seed)


class Cell(nn.Module):
    """One step, with a residual sum, recurrence of its own and its state handed back."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.fc, self.back, self.lif = nn.Linear(5, 5), nn.Linear(5, 5), snn.Leaky(0.8)

    def forward(self, x, state=None):
        spk, mem = state or (torch.zeros_like(x), torch.zeros_like(x))
        spk, mem = self.lif(self.fc(x) + x - self.back(spk), mem)
        return spk, (spk, mem)


def test_one_step_with_its_state_takes_sequences_or_a_constant_input():
    def counts(steps):
        state, total = None, 0
        for step in steps:
            spk, state = net(step, state)
            total += spk.detach().numpy()
        return total

    net, x = Cell(), spikes(4, STEPS, 5)
    assert np.array_equal(spikeport.load(net, example=x)(x.numpy()), counts(x.unbind(1)))
    with pytest.raises(InputError, match="Give --steps N"):
        spikeport.load(net, example=x[:, 0])
    model = spikeport.load(net, example=x[:, 0], steps=9)
    assert np.array_equal(model(x[:, 0].numpy()), counts([x[:, 0]] * 9))


class Images(nn.Module):
    def __init__(self, pool):
        super().__init__()
        torch.manual_seed(0)
        self.batch_size = 5
        norm = nn.BatchNorm2d(3)
        nn.init.uniform_(norm.running_var, 0.1, 0.5)
        self.first = nn.Sequential(nn.Conv2d(1, 3, 3, padding=1), norm, pool, nn.Dropout())
        self.second, self.fc = nn.Sequential(pool, nn.Conv2d(3, 4, 2)), nn.Linear(4, 3)
        self.lif = snn.Leaky(0.9, 0.3)  # which serves three layers

    def forward(self, x):
        mem1, mem2, mem3 = (torch.zeros(5, *shape) for shape in [(3, 4, 4), (4, 1, 1), (3,)])
        total = torch.zeros(5, 3)
        for _ in range(STEPS):
            spk, mem1 = self.lif(self.first(x), mem1)
            spk, mem2 = self.lif(self.second(spk), mem2)
            spk, mem3 = self.lif(self.fc(spk.view(self.batch_size, -1)), mem3)
            total += mem3
        return total


@pytest.mark.parametrize(("pool", "levels"), [(nn.AvgPool2d(2), 3), (nn.MaxPool2d(2), 5)])
def test_a_constant_image_through_pools_keeps_its_kernels(pool, levels):
    net, x = Images(pool).eval(), torch.rand(5, 1, 8, 8) * 2
    model = spikeport.load(net, example=x)
    assert (model.constant_steps, len(model.nodes)) == (STEPS, levels)
    assert isinstance(model.nodes[-2].synapses, Convolution)
    np.testing.assert_allclose(model(x.numpy()), net(x).detach(), atol=1e-5)
    if levels == 3:
        assert model.nodes[1].geometry == ((3, 4, 4), (2, 2), (2, 2), (1, 1), (0, 0))


class Clamped(snn.Leaky):
    def forward(self, x, mem):
        return super().forward(x, mem.clamp(max=0.1))


@pytest.mark.parametrize(
    ("parts", "named"),
    [
        ({"fc2": nn.Sequential(nn.Linear(8, 4), nn.GELU())}, "gelu in its layer 'fc2.1'"),
        ({"between": lambda spk: spk * spk.roll(1, 1)}, "mul in its forward, which is not linear"),
        ({"between": lambda spk: spk - spk.mean(0)}, "mixed the samples"),
        ({"end": lambda net, spk, mem: spk[2:].sum(0)}, "weighs its steps unequally"),
        ({"lif1": Clamped(0.9, 0.4)}, "spikes of its layer 'lif1' differ"),
        ({"edit": lambda mem: mem.clamp(min=-99)}, "clamp .* changes the state of 'lif1'"),
        ({"between": lambda spk: (2.5 * spk).int().float()}, "rounds values to torch.int32"),
        ({"lif2": snn.Alpha(0.9, 0.8)}, "layer 'lif2', Alpha"),
    ],
)
def test_what_we_do_not_model_is_refused_by_name(parts, named):
    with pytest.raises(InputError, match=named):
        spikeport.load(Loop(**parts), example=spikes(4, STEPS, 5))


def test_a_layer_of_weights_after_the_spikes_is_the_output_wherever_it_is_returned():
    net = Loop(lambda net, spk, mem: (spk, net.fc3(spk.sum(0))))
    assert spikeport.load(net, example=spikes(4, STEPS, 5)).n_outputs == 3


def test_a_forward_that_resets_all_neurons_leaves_the_state_of_the_original():
    net, x = Loop(lambda net, spk, mem: utils.reset(net) or spk), spikes(4, STEPS, 5)
    net.lif1.mem = torch.ones(2, 8)
    spikeport.load(net, example=x)
    assert net.lif1.mem.all()


def test_a_silent_layer_is_named():
    model = spikeport.load(Loop(lif2=snn.Synaptic(0.5, 0.8, 99)), example=spikes(4, STEPS, 5))
    assert "no neuron of 'lif2' fired" in model.warnings[0]


def test_a_spike_that_single_precision_decides_is_forgiven_and_told():
    net = nn.Sequential(nn.Linear(2, 1, bias=False), snn.Leaky(0.5, init_hidden=True))
    net[0].weight.data = torch.tensor([[1, 1e-8]])  # which sum to the threshold, in single
    model = spikeport.load(net, example=torch.ones(2, STEPS, 2))
    assert "in 2 of them up to a tie" in model.checked
    assert "later steps could not be compared" in model.warnings[0]


def test_a_filter_written_by_hand_is_refused():
    def filtered(spk):
        return torch.stack([spk[: step + 1].sum(0) for step in range(len(spk))])

    with pytest.raises(InputError, match="hears one neuron at several steps"):
        spikeport.load(Loop(lambda net, spk, mem: filtered(spk)), example=spikes(4, STEPS, 5))
