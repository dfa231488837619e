"""A network with its data, and with the loop in which its author would run it."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import nn

SAMPLES, STEPS = 5, 14  # unlike any layer's size, so that a tensor's shape shows its axes
CASES = {}


def first(result):
    return result[0] if isinstance(result, tuple) else result


# Each takes [sample, step, ...] or [sample, ...], and gives [step, sample, output], or
# [sample, output] if the network sums up its steps.


def whole(net, x):
    return first(net(x))


def with_steps(net, x):
    return net(x, STEPS)


def time_first(net, x):
    return first(net(x.transpose(0, 1)))


def batch_first(net, x):
    y = first(net(x))
    return y.transpose(0, 1) if y.ndim == 3 else y


def folded(net, x):
    return net(x.flatten(0, 1)).unflatten(0, (SAMPLES, STEPS)).transpose(0, 1)


def folded_by_step(net, x):
    return net(x.transpose(0, 1).flatten(0, 1))


def stepwise(net, x):
    return torch.stack([first(net(frame)) for frame in x.unbind(1)])


def repeated(net, x):
    return torch.stack([first(net(x)) for _ in range(STEPS)])


def with_state(net, x):
    state, outputs = None, []
    for frame in x.unbind(1):
        y, state = net(frame, state)
        outputs.append(y)
    return torch.stack(outputs)


@dataclass(frozen=True)
class Case:
    make: Callable[[], nn.Module]
    run: Callable
    shape: tuple[int, ...] = (12,)
    data: str = "spikes"  # or "currents", or "images", which have no steps
    gain: float = 1.5
    dtype: torch.dtype = torch.float32

    def network(self):
        """The same each time, in training mode, with weights that make every layer fire."""
        torch.manual_seed(0)
        net = self.make()
        for name, weights in nn.Module.named_parameters(net):
            if weights.ndim > 1 and name.endswith(("weight", "weights", "w_rec", "weight_ih_l0")):
                gain = self.gain / 3 if "rec" in name else self.gain
                weights.data.normal_(0.15).mul_(gain / weights[0].numel() ** 0.5)
        for _, layer in nn.Module.named_modules(net):
            if isinstance(layer, nn.modules.batchnorm._BatchNorm):
                layer.running_mean.normal_(0, 0.2)
                layer.running_var.uniform_(0.5, 2)
                layer.weight.data.uniform_(0.7, 1.4)
                layer.bias.data.normal_(0.1, 0.2)
        return net if self.dtype == torch.float32 else net.to(self.dtype)

    def inputs(self, seed):
        steps = () if self.data == "images" else (STEPS,)
        x = torch.rand(SAMPLES, *steps, *self.shape, generator=torch.Generator().manual_seed(seed))
        return (x < 0.35 if self.data == "spikes" else x).to(self.dtype)


def case(run, **about):
    def register(make):
        framework = make.__module__.rpartition(".")[2].removesuffix("_nets")
        CASES[f"{framework}-{make.__name__}"] = Case(make, run, **about)
        return make

    return register
