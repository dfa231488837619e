import norse.torch as norse
import torch
from norse.torch.functional.reset import reset_subtract
from torch import nn
from torch.nn import functional as F

from tests.modules.styles.case import STEPS, case, time_first, whole, with_state

LOW = norse.LIFParameters(v_th=torch.tensor(0.3))


@case(with_state, gain=2)
def sequential_cells():
    biased = norse.LIFParameters(v_th=0.4, v_leak=torch.tensor(0.1), v_reset=torch.tensor(-0.2))
    return norse.SequentialState(
        *(nn.Linear(12, 9), norse.LIFCell(biased), norse.LIFRecurrentCell(9, 8, LOW)),
        *(nn.Linear(8, 4), norse.LICell()),
    )


@case(time_first, shape=(1, 8, 8), gain=2)
def lifted():
    return norse.SequentialState(
        *(norse.Lift(nn.Conv2d(1, 3, 3)), norse.LIF(LOW), norse.Lift(nn.AvgPool2d(2))),
        *(nn.Flatten(2), norse.LIFRecurrent(27, 8, LOW), nn.Linear(8, 4), norse.LI()),
    )


@case(time_first, gain=2)
def lifted_cells():
    return norse.Lift(
        norse.SequentialState(nn.Linear(12, 9), norse.IAFCell(), nn.Linear(9, 4), norse.LIFCell())
    )


@case(with_state, gain=3)
def boxes():
    fast = {"tau_mem_inv": torch.linspace(100, 300, 9), "v_th": torch.tensor(0.5)}
    subtracting = norse.LIFBoxParameters(reset_method=reset_subtract, **fast)
    return norse.SequentialState(
        *(nn.Linear(12, 9), norse.LIFBoxCell(norse.LIFBoxParameters(**fast), dt=0.002)),
        *(nn.Linear(9, 9), norse.LIFBoxCell(subtracting, dt=0.002)),
        *(nn.Linear(9, 4), norse.LIBoxCell(dt=0.002)),
    )


@case(time_first, shape=(1, 4, 4), gain=2)
class RecurrentTutorial(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden = norse.LIFRecurrentCell(16, 9, p=LOW)
        self.fc, self.out = nn.Linear(9, 4, bias=False), norse.LICell()

    def forward(self, x):
        steps, batch = x.shape[:2]
        hidden, out, voltages = None, None, []
        for step in range(steps):
            z, hidden = self.hidden(x[step].view(batch, -1), hidden)
            v, out = self.out(self.fc(z), out)
            voltages += [v]
        highest, _ = torch.max(torch.stack(voltages), 0)
        return F.log_softmax(highest, dim=1)


@case(whole, shape=(1, 10, 10), data="images")
class ConvolutionalTutorial(nn.Module):
    """It has a ReLU on spikes, which changes nothing."""

    def __init__(self):
        super().__init__()
        self.conv, self.fc = nn.Conv2d(1, 3, 3), nn.Linear(48, 9)
        self.lif0, self.lif1 = norse.LIFCell(LOW), norse.LIFCell(LOW)
        self.out = norse.LILinearCell(9, 4)

    def forward(self, x):
        s0 = s1 = so = None
        voltages = torch.zeros(STEPS, len(x), 4)
        for step in range(STEPS):
            z, s0 = self.lif0(self.conv(x), s0)
            z = 2 * F.max_pool2d(z, 2, 2)
            z, s1 = self.lif1(self.fc(z.view(-1, 48)), s1)
            voltages[step, :, :], so = self.out(F.relu(z), so)
        return voltages[-1]


@case(with_state, shape=(9,), gain=2)
def fed_back():
    return norse.RecurrentSequential(nn.Linear(9, 9), norse.LIFCell(LOW))


@case(whole, shape=(1, 4, 4), data="images", gain=2)
class EncoderInside(RecurrentTutorial):
    def __init__(self):
        super().__init__()
        self.encoder = norse.ConstantCurrentLIFEncoder(STEPS, p=LOW)

    def forward(self, x):
        return super().forward(self.encoder(2 * x))
