import sinabs
import sinabs.layers as sl
import torch
from sinabs.activation import MaxSpike, MembraneReset, SingleSpike
from sinabs.from_torch import from_model
from torch import nn

from tests.modules.styles.case import SAMPLES, STEPS, batch_first, case, folded


@case(batch_first)
def dense():
    return nn.Sequential(nn.Linear(12, 9), sl.IAF(), nn.Linear(9, 4), sl.IAF(min_v_mem=-1.0))


@case(batch_first, shape=(2, 10, 10), gain=1)
def squeezed_with_a_fixed_batch():
    return nn.Sequential(
        sl.FlattenTime(),
        nn.Conv2d(2, 3, 3, bias=False),
        *(sl.IAFSqueeze(batch_size=SAMPLES, min_v_mem=-1.0), sl.SumPool2d(2)),
        nn.Conv2d(3, 4, 3, bias=False),
        *(sl.IAFSqueeze(batch_size=SAMPLES), nn.AvgPool2d(2), nn.Flatten()),
        *(nn.Linear(4, 6, bias=False), sl.IAFSqueeze(batch_size=SAMPLES)),
        sl.UnflattenTime(batch_size=SAMPLES),
    )


@case(folded, shape=(1, 8, 8))
def converted():
    ann = nn.Sequential(
        *(nn.Conv2d(1, 3, 3, bias=False), nn.ReLU(), nn.AvgPool2d(2)),
        *(nn.Flatten(), nn.Linear(27, 4, bias=False)),
    )
    return from_model(ann, input_shape=(1, 8, 8), add_spiking_output=True, num_timesteps=STEPS)


@case(folded, shape=(1, 6, 6), gain=6)
def folded_by_its_caller():
    return nn.Sequential(
        *(nn.Conv2d(1, 3, 3), sl.LIFSqueeze(tau_mem=3.0, batch_size=SAMPLES), nn.Flatten()),
        *(nn.Linear(48, 4), sl.ExpLeakSqueeze(tau_mem=4.0, batch_size=SAMPLES)),
    )


@case(batch_first, gain=2.5)
def every_rule():
    single = {"spike_fn": SingleSpike, "norm_input": False}
    return nn.Sequential(
        *(nn.Linear(12, 9), sl.LIF(torch.rand(9) * 4 + 1, tau_syn=2.0, train_alphas=True)),
        *(nn.Linear(9, 9), sl.LIF(4.0, reset_fn=MembraneReset(), **single)),
        *(nn.Linear(9, 9), sl.LIF(4.0, reset_fn=MembraneReset(0.2), min_v_mem=-0.5, **single)),
        *(nn.Linear(9, 9), sl.IAF(spike_fn=MaxSpike(2), spike_threshold=torch.tensor(0.7))),
        *(nn.Linear(9, 4), sl.IAF(reset_fn=MembraneReset(), tau_syn=3.0)),
    )


@case(batch_first)
class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(
            *(nn.Linear(12, 9), sl.LIFRecurrent(5.0, nn.Linear(9, 9), norm_input=False)),
            *(nn.Linear(9, 6), sl.IAFRecurrent(nn.Linear(6, 6, bias=False), spike_fn=SingleSpike)),
            *(nn.Linear(6, 4), sl.ExpLeak(6.0, norm_input=True)),
        )

    def forward(self, x):
        sinabs.reset_states(self.net)
        return self.net(x).max(dim=1).values


@case(batch_first, shape=(2, 6, 6))
class Merged(nn.Module):
    def __init__(self):
        super().__init__()
        self.wide = nn.Sequential(sl.Repeat(nn.Conv2d(2, 2, 3, padding=1, groups=2)), sl.IAF())
        self.narrow = nn.Sequential(sl.Repeat(nn.Conv2d(2, 2, 1)), sl.IAF())
        self.merge = sl.Merge()
        self.head = nn.Sequential(nn.Flatten(2), nn.Linear(72, 4), sl.IAF())

    def forward(self, x):
        return self.head(self.merge(self.wide(x), self.narrow(x))).sum(1)
