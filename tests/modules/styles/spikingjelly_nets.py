import torch
from spikingjelly.activation_based import functional, layer, neuron, surrogate
from torch import nn

from tests.modules.styles.case import (
    STEPS,
    case,
    folded_by_step,
    repeated,
    stepwise,
    time_first,
    whole,
)


def multi_step(*layers):
    net = nn.Sequential(*layers)
    functional.set_step_mode(net, "m")
    return net


def block(inputs, outputs, node=neuron.IFNode):
    conv = layer.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    return conv, layer.BatchNorm2d(outputs), node(surrogate_function=surrogate.ATan())


@case(repeated, shape=(1, 4, 4), data="images", gain=3)
def single_layer():
    return nn.Sequential(layer.Flatten(), layer.Linear(16, 8, bias=False), neuron.LIFNode(tau=2.0))


@case(whole, shape=(1, 8, 8), data="images")
class ConvolutionalTutorial(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv_fc = multi_step(
            *(*block(1, 4), layer.MaxPool2d(2, 2), *block(4, 4), layer.MaxPool2d(2, 2)),
            *(layer.Flatten(), layer.Linear(16, 12, bias=False), neuron.IFNode()),
            *(layer.Linear(12, 4, bias=False), neuron.IFNode()),
        )

    def forward(self, x):
        return self.conv_fc(x.unsqueeze(0).repeat(STEPS, 1, 1, 1, 1)).mean(0)


@case(time_first, shape=(2, 8, 8), gain=3)
def gestures_with_voting():
    return multi_step(
        *(*block(2, 4, neuron.LIFNode), layer.MaxPool2d(2, 2), layer.Flatten()),
        *(layer.Dropout(0.5), layer.Linear(64, 16), neuron.ParametricLIFNode(init_tau=3.0)),
        *(layer.Dropout(0.5), layer.Linear(16, 12), neuron.LIFNode(), layer.VotingLayer(4)),
    )


@case(folded_by_step, shape=(2, 5, 5), gain=2)
class StepsFoldedFirst(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution = nn.Conv2d(2, 16, 3, padding=1, groups=2)
        self.net = multi_step(
            *(neuron.IFNode(), layer.Conv2d(16, 9, 3, stride=2), neuron.LIFNode()),
            *(layer.Flatten(), layer.Linear(36, 4)),
        )

    def forward(self, x):
        return self.net(self.convolution(x).unflatten(0, (STEPS, -1)))


@case(stepwise, gain=2)
def every_reset():
    return nn.Sequential(
        *(nn.Linear(12, 9), neuron.LIFNode(tau=3.0, v_reset=-0.3, v_threshold=0.4)),
        *(nn.Linear(9, 9), neuron.LIFNode(decay_input=False, v_reset=None)),
        *(nn.Linear(9, 9), neuron.IFNode(v_reset=0.2)),
        *(nn.Linear(9, 9), neuron.CUBALIFNode()),
        *(nn.Linear(9, 4), neuron.ParametricLIFNode(decay_input=False, v_reset=0.1)),
    )


class ElementWiseBlock(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(*block(3, 3), *block(3, 3))

    def forward(self, x):
        return self.body(x) + x


@case(time_first, shape=(2, 6, 6))
def residual():
    return multi_step(
        *(*block(2, 3), ElementWiseBlock(), ElementWiseBlock()),
        *(layer.AdaptiveAvgPool2d((1, 1)), layer.Flatten(), layer.Linear(3, 4)),
    )


@case(whole, shape=(1, 6, 6), data="images")
class EncoderOutsideTheLoop(nn.Module):
    def __init__(self):
        super().__init__()
        self.static = nn.Sequential(nn.Conv2d(1, 3, 3), nn.BatchNorm2d(3))
        self.rest = nn.Sequential(
            *(neuron.IFNode(), nn.AvgPool2d(2), nn.Flatten(), nn.Linear(12, 4), neuron.IFNode())
        )

    def forward(self, x):
        x = self.static(x)
        counter = self.rest(x)
        for _ in range(1, STEPS):
            counter += self.rest(x)
        functional.reset_net(self)
        return counter / STEPS


@case(time_first)
def recurrent_containers():
    inner = neuron.IFNode(v_reset=None)
    return multi_step(
        layer.SeqToANNContainer(nn.Linear(12, 9), nn.BatchNorm1d(9)),
        layer.LinearRecurrentContainer(neuron.IFNode(), 9, 9),
        layer.Linear(9, 4),
        layer.ElementWiseRecurrentContainer(inner, lambda x, y: x - 0.5 * y),
    )


@case(stepwise)
def delayed():
    return nn.Sequential(
        *(nn.Linear(12, 9), neuron.IFNode(), layer.Delay(2), nn.Linear(9, 4), neuron.IFNode())
    )


@case(time_first, dtype=torch.float64)
class PotentialAsResult(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = multi_step(
            *(layer.Linear(12, 9), neuron.IFNode(), layer.Linear(9, 3)),
            neuron.LIFNode(v_threshold=float("inf")),
        )

    def forward(self, x):
        self.net(x)
        return self.net[-1].v


@case(time_first)
class HighestPotential(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = multi_step(
            *(layer.Linear(12, 9), neuron.IFNode(), layer.Linear(9, 3)),
            neuron.LIFNode(v_threshold=1e9, store_v_seq=True),
        )

    def forward(self, x):
        self.net(x)
        return self.net[-1].v_seq.amax(0)
