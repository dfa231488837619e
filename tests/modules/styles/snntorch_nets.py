import snntorch as snn
import torch
from snntorch import surrogate, utils
from torch import nn
from torch.nn import functional as F

from tests.modules.styles.case import (
    STEPS,
    batch_first,
    case,
    repeated,
    stepwise,
    time_first,
    whole,
    with_steps,
)


def leaky(beta=0.8, **more):
    return snn.Leaky(beta=beta, init_hidden=True, **more)


@case(whole, data="images")
class Tutorial5(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc1, self.lif1 = nn.Linear(12, 20), snn.Leaky(beta=0.95)
        self.fc2, self.lif2 = nn.Linear(20, 4), snn.Leaky(beta=0.95)

    def forward(self, x):
        mem1, mem2 = self.lif1.init_leaky(), self.lif2.init_leaky()
        spikes, potentials = [], []
        for _ in range(STEPS):
            spk1, mem1 = self.lif1(self.fc1(x), mem1)
            spk2, mem2 = self.lif2(self.fc2(spk1), mem2)
            spikes.append(spk2)
            potentials.append(mem2)
        return torch.stack(spikes), torch.stack(potentials)


@case(repeated, shape=(1, 16, 16), data="images", gain=1)
def tutorial_6():
    grad = {"spike_grad": surrogate.fast_sigmoid(slope=25)}
    return nn.Sequential(
        *(nn.Conv2d(1, 3, 5), nn.MaxPool2d(2), leaky(0.5, **grad)),
        *(nn.Conv2d(3, 6, 3), nn.MaxPool2d(2), leaky(0.5, **grad)),
        *(nn.Flatten(), nn.Linear(24, 4), leaky(0.5, output=True, **grad)),
    )


@case(stepwise, shape=(2, 17, 17))
def tutorial_7():
    return nn.Sequential(
        *(nn.Conv2d(2, 3, 5), leaky(0.5), nn.MaxPool2d(2)),
        *(nn.Conv2d(3, 6, 3), leaky(0.5), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(24, 4), leaky(0.5, output=True)),
    )


@case(whole, shape=(1, 8, 8), data="images")
class ResetInside(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(
            *(nn.Conv2d(1, 3, 3, padding="same"), nn.BatchNorm2d(3), nn.AvgPool2d(2), leaky()),
            *(nn.Flatten(), nn.Dropout(0.4), nn.Linear(48, 4), leaky(output=True)),
        )

    def forward(self, x):
        utils.reset(self.net)
        return sum(self.net((x - 0.13) / 0.6)[0] for _ in range(STEPS))


@case(stepwise)
def learnt_values_and_every_reset():
    own = {"threshold": torch.rand(9) + 0.5, "learn_beta": True, "learn_threshold": True}
    return nn.Sequential(
        *(nn.Linear(12, 9), leaky(torch.linspace(-0.1, 1.2, 9), **own)),
        *(nn.Linear(9, 9), leaky(reset_mechanism="zero")),
        *(nn.Linear(9, 9), leaky(reset_delay=False, threshold=0.4)),
        *(nn.Linear(9, 9), leaky(reset_mechanism="zero", reset_delay=False)),
        *(nn.Linear(9, 4), leaky(0.3, reset_mechanism="none")),
    )


@case(stepwise, data="currents", gain=1)
def second_order():
    hidden = {"init_hidden": True}
    return nn.Sequential(
        *(nn.Linear(12, 9), snn.Synaptic(torch.rand(9), 0.8, learn_alpha=True, **hidden)),
        *(nn.Linear(9, 9), snn.Synaptic(0.6, 0.7, reset_mechanism="zero", **hidden)),
        *(nn.Linear(9, 9), snn.Lapicque(R=5.0, C=1e-3, time_step=1e-3, **hidden)),
        *(nn.Linear(9, 4), snn.Synaptic(0.5, 0.7, reset_delay=False, output=True, **hidden)),
    )


@case(time_first)
class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc1, self.lif1 = nn.Linear(12, 9), snn.RLeaky(0.8, linear_features=9)
        self.fc2 = nn.Linear(9, 4)
        self.lif2 = snn.RLeaky(0.8, all_to_all=False, V=torch.randn(4), reset_mechanism="zero")

    def forward(self, x):
        (spk1, mem1), (spk2, mem2) = self.lif1.init_rleaky(), self.lif2.init_rleaky()
        record = []
        for step in range(x.size(0)):
            spk1, mem1 = self.lif1(self.fc1(x[step]), spk1, mem1)
            spk2, mem2 = self.lif2(self.fc2(spk1), spk2, mem2)
            record.append(spk2)
        return torch.stack(record)


@case(stepwise, shape=(2, 6, 6))
def recurrent_convolution():
    beta = torch.tensor([0.5, 0.7, 0.9]).view(3, 1, 1)
    return nn.Sequential(
        nn.Conv2d(2, 3, 3),
        snn.RLeaky(beta, conv2d_channels=3, kernel_size=3, init_hidden=True),
        *(nn.Flatten(), nn.Linear(48, 4)),
        snn.RSynaptic(0.4, 0.7, linear_features=4, init_hidden=True, output=True),
    )


@case(batch_first, dtype=torch.float64, data="currents")
class DoubleRegression(nn.Module):
    """snnTorch's spikes stay single. The result is a potential that is never reset."""

    def __init__(self):
        super().__init__()
        self.fc1, self.lif1 = nn.Linear(12, 9), snn.Leaky(0.9)
        self.fc2, self.out = nn.Linear(9, 2), snn.Leaky(0.7, reset_mechanism="none")

    def forward(self, x):
        mem1, mem2, trace = self.lif1.reset_mem(), self.out.reset_mem(), []
        for frame in x.unbind(1):
            spk, mem1 = self.lif1(self.fc1(frame), mem1)
            _, mem2 = self.out(self.fc2(spk.double()), mem2)
            trace.append(mem2)
        return torch.stack(trace, dim=1)


@case(batch_first)
class BranchesAndResidual(nn.Module):
    def __init__(self):
        super().__init__()
        self.left, self.right, self.mix = nn.Linear(6, 4), nn.Linear(6, 4), nn.Linear(8, 8)
        self.lifs = nn.ModuleList(leaky() for _ in range(3))
        self.norm, self.head = nn.BatchNorm1d(8), nn.Linear(8, 3)

    def forward(self, x):
        utils.reset(self.lifs)
        total = torch.zeros(len(x), 3)
        for step in range(x.shape[1]):
            a, b = x[:, step].chunk(2, dim=1)
            both = torch.cat([self.lifs[0](self.left(a)), self.lifs[1](self.right(b))], dim=1)
            current = self.norm(self.mix(both))
            current += both
            total += self.head(F.dropout(self.lifs[2](current), 0.3, self.training) + both)
        return F.log_softmax(total / x.shape[1], dim=1)


@case(stepwise)
class StateOfItsOwn(nn.Module):
    """Feedback from a later layer, kept in an attribute that the author's `reset` clears."""

    def __init__(self):
        super().__init__()
        self.fc1, self.fc2, self.back = nn.Linear(12, 9), nn.Linear(9, 4), nn.Linear(4, 9)
        self.lif1, self.lif2 = snn.Leaky(0.9), snn.Leaky(0.8)
        self.reset()

    def reset(self):
        self.mem1, self.mem2 = self.lif1.init_leaky(), self.lif2.init_leaky()
        self.spk2 = torch.zeros(1, 4)

    def forward(self, x):
        spk1, self.mem1 = self.lif1(self.fc1(x) - 0.3 * self.back(self.spk2), self.mem1)
        self.spk2, self.mem2 = self.lif2(self.fc2(spk1), self.mem2)
        return self.spk2


@case(batch_first, shape=(2, 12))
class LayerByLayer(nn.Module):
    """One loop over time for each layer, into a buffer. The result is the last potential."""

    def __init__(self):
        super().__init__()
        self.conv, self.lif1 = nn.Conv1d(2, 3, 3, stride=2), snn.Leaky(0.8)
        self.weight, self.lif2 = nn.Parameter(torch.zeros(4, 15)), snn.Leaky(0.9, threshold=2.0)

    def forward(self, x):
        currents = self.conv(x.flatten(0, 1)).unflatten(0, x.shape[:2])
        spikes, mem = torch.zeros_like(currents), self.lif1.init_leaky()
        for step in range(x.shape[1]):
            spikes[:, step], mem = self.lif1(currents[:, step], mem)
        mem = self.lif2.init_leaky()
        for current in torch.einsum("bti,oi->tbo", spikes.flatten(2), self.weight):
            _, mem = self.lif2(current, mem=mem)
        return mem


@case(time_first)
def parallel():
    return nn.Sequential(snn.LeakyParallel(12, 9), snn.LeakyParallel(9, 4))


@case(stepwise, shape=(2, 7, 7), gain=2)
def autoencoder():
    uneven = {"stride": (2, 3), "padding": (1, 3), "output_padding": (1, 0), "groups": 2}
    return nn.Sequential(
        *(nn.Conv2d(2, 4, 3, 2, padding=1, padding_mode="reflect"), leaky()),
        *(nn.ConvTranspose2d(4, 6, 3, **uneven), leaky(), nn.AdaptiveMaxPool2d((3, 4))),
        *(nn.Upsample(scale_factor=2), nn.Conv2d(6, 2, 2), leaky()),
        *(nn.AdaptiveAvgPool2d((2, 3)), nn.Flatten()),
    )


@case(with_steps, data="images")
class MaskedAndToldItsSteps(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc1, self.lif1 = nn.Linear(12, 9), leaky()
        self.fc2, self.lif2 = nn.Linear(9, 4), leaky()
        self.register_buffer("inhibitory", torch.arange(9) % 4 == 0)

    def forward(self, x, num_steps):
        utils.reset(self)
        record = []
        for _ in range(num_steps):
            spk = self.lif1(self.fc1(x).masked_fill(self.inhibitory.roll(1), 0))
            spk = spk.bool().float().clamp(0, 1)
            record.append(self.lif2(self.fc2(torch.where(self.inhibitory, -spk, spk))))
        return torch.stack(record).cumsum(0)[-1]
