"""NeuroBench's metrics, against the layers of a torch network that is counted as it runs."""

import nir
import numpy as np
import pytest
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
    assert f"footprint {wanted['footprint']:,} bytes" in str(report)
