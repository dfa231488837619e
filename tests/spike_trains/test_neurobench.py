"""NeuroBench's metrics, against the layers of a torch network that is counted as it runs."""

from functools import partial

import nir
import numpy as np
import pytest
import snntorch
import torch
from torch.nn import functional

import spikeport

FLAGS = {"framework": "nir", "dt": 1.0, "reset": "zero"}
RNG = np.random.default_rng(0)


def pruned(*shape):
    """Multiples of 1/8, so that every sum is exact."""
    return (RNG.integers(-3, 7, shape) * (RNG.random(shape) < 0.7) / 8).astype(np.float32)


KERNEL, DENSE, LOOP, FIRST, LAST = (
    pruned(*shape) for shape in [(4, 1, 3, 3), (5, 16), (5, 5), (3, 5), (2, 3)]
)


def graph():
    def neurons(*shape):
        return nir.IF(*np.ones((2, *shape), np.float32), np.zeros(shape, np.float32))

    two = np.array([2, 2])
    nodes = {
        "input": nir.Input(np.array([2, 4, 4])),
        "conv": nir.Conv2d((4, 4), KERNEL, 1, 1, 1, 2, np.zeros(4, np.float32)),
        "a": neurons(4, 4, 4),
        "pool": nir.AvgPool2d(two, two, 0 * two),
        "flat": nir.Flatten({"input": np.array([4, 2, 2])}, 0),
        "dense": nir.Linear(DENSE),
        "b": neurons(5),
        "first": nir.Affine(FIRST, np.array([0, 1, 0], np.float32)),
        "last": nir.Linear(LAST),
        "output": nir.Output(np.array([2])),
    }
    edges = [*zip(nodes, list(nodes)[1:], strict=False), ("b", "loop"), ("loop", "b")]
    return nir.NIRGraph(nodes | {"loop": nir.Linear(LOOP)}, edges, type_check=False)


def counted(samples):
    sums = dict.fromkeys(["effective_acs", "effective_macs", "dense_operations", "spikes"], 0)

    def layer(function, x, weight):
        weight = torch.tensor(weight)
        kind = "effective_acs" if set(x.abs().ravel().tolist()) <= {0, 1} else "effective_macs"
        sums[kind] += function((x != 0).float(), (weight != 0).float()).sum().item()
        sums["dense_operations"] += function(0 * x + 1, 0 * weight + 1).sum().item()
        return function(x, weight)

    def fire(potential):
        sums["spikes"] += (spikes := (potential > 1).float()).sum().item()
        return spikes, potential * (1 - spikes)

    def convolve(x, weight):
        return functional.conv2d(x, weight, padding=1, groups=2)

    for sample in samples:
        a, b, heard = 0, 0, torch.zeros(5)
        for x in torch.tensor(sample, dtype=torch.float32):
            spikes, a = fire(a + layer(convolve, x, KERNEL))
            b = b + layer(functional.linear, functional.avg_pool2d(spikes, 2).ravel(), DENSE)
            heard, b = fire(b + layer(functional.linear, heard, LOOP))
            hidden = layer(functional.linear, heard, FIRST) + torch.tensor([0, 1, 0])
            layer(functional.linear, hidden, LAST)
    sums["activation_sparsity"] = 1 - sums.pop("spikes") / (69 * sum(map(len, samples)))
    return {key: v if "sparsity" in key else v / len(samples) for key, v in sums.items()}


@pytest.mark.parametrize("constant", [False, True])
def test_metrics_count_the_layers_as_they_were_written(tmp_path, constant):
    rng, steps = np.random.default_rng(1), {"steps": 7} if constant else {}
    samples = [rng.poisson(0.15, (length, 2, 4, 4)) for length in (9, 6, 9, 12)]
    data = np.array([sample[0] for sample in samples]) if constant else samples
    samples = np.repeat(data[:, None], 7, axis=1) if constant else samples
    spikeport.save(spikeport.load(graph(), **FLAGS, **steps), path := tmp_path / "a.safetensors")
    report = spikeport.validate(path, data, calibration=data, cross_check=0)
    weights = np.concatenate([each.ravel() for each in (KERNEL, DENSE, LOOP, FIRST, LAST)])
    wanted = counted(samples) | {
        "footprint": 4 * (len(weights) + 4 + 3 + 3 * 69),
        "connection_sparsity": round(np.mean(weights == 0), 4),
    }
    assert min(wanted.values()) > 0
    assert report.neurobench.to_dict() == pytest.approx(wanted)
    assert f"footprint {wanted['footprint']:,} bytes" in report.text(verbose=True)


class Written(torch.nn.Module):
    """The same layers. With `summed`, the last two run once, on the counts of spikes.

    The dense layer hears its input two steps late.
    """

    def __init__(self, summed):
        super().__init__()
        self.summed = summed
        self.conv = torch.nn.Conv2d(2, 4, 3, padding=1, groups=2, bias=False)
        self.a = snntorch.Leaky(1.0, reset_mechanism="zero")
        self.dense = torch.nn.Linear(16, 5, bias=False)
        self.b = snntorch.RLeaky(0.5, linear_features=5)
        self.first, self.last = torch.nn.Linear(5, 3), torch.nn.Linear(3, 2, bias=False)
        layers = self.conv, self.dense, self.b.recurrent, self.first, self.last
        for layer, weight in zip(layers, (KERNEL, DENSE, LOOP, FIRST, LAST), strict=True):
            layer.weight.data = torch.tensor(weight)
        self.b.recurrent.bias.data[:], self.first.bias.data[:] = 0, 0.25

    def forward(self, x):
        a, (spikes, b), steps = self.a.reset_mem(), self.b.reset_mem(), []
        waiting = [torch.zeros(len(x), 4, 4, 4)] * 2
        for step in x.unbind(1):
            fired, a = self.a(self.conv(step), a)
            heard, *waiting = *waiting, fired
            spikes, b = self.b(self.dense(functional.avg_pool2d(heard, 2).flatten(1)), spikes, b)
            steps.append(spikes)
        steps = torch.stack(steps)
        return self.last(self.first(steps.sum(0) if self.summed else steps))


@pytest.mark.parametrize("summed", [False, True])
def test_a_modules_operations_are_those_that_hooks_on_its_layers_count(summed):
    net, x = Written(summed), np.random.default_rng(2).poisson(0.15, (3, 40, 2, 4, 4))
    found = spikeport.validate(net, x, calibration=x, profile="ideal", cross_check=0).neurobench
    assert found.footprint == sum(one.nbytes for one in (*net.parameters(), *net.buffers()))
    effective, dense = [], []

    def count(layer, inputs):
        convolve = partial(functional.conv2d, padding=1, groups=2)
        apply = convolve if layer is net.conv else functional.linear
        effective.append(apply((inputs[0] != 0).float(), (layer.weight != 0).float()).sum().item())
        dense.append(apply(0 * inputs[0] + 1, 0 * layer.weight + 1).sum().item())

    for layer in net.conv, net.dense, net.b.recurrent, net.first, net.last:
        layer.register_forward_pre_hook(count)
    net(torch.tensor(x, dtype=torch.float32))
    assert found.effective_acs + found.effective_macs == pytest.approx(sum(effective) / 3)
    assert found.dense_operations == sum(dense) / 3
