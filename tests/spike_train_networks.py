"""Seeded random NIR graphs whose neurons fire many times, and inputs for them."""

from itertools import pairwise

import nir
import numpy as np

from spikeport.readers.models import Reading, as_model

DT = 1e-4


def neurons(kind, shape, rng, alike=True):
    """A node with unit gains at `DT`, as snnTorch writes it. `alike` neurons share their decays."""

    def steps(low, high):
        return rng.uniform(low, high, None if alike else shape) * np.ones(shape)

    syn, mem, ones = steps(1.5, 4), steps(3, 10), np.ones(shape)
    values = {"r": ones} if kind in ("I", "IF") else {"r": mem, "v_leak": 0 * ones}
    if kind.startswith("Cuba"):
        values |= {"tau_syn": syn * DT, "tau_mem": mem * DT, "w_in": syn}
    elif kind.startswith("L"):
        values["tau"] = mem * DT
    if kind.endswith("F"):
        values["v_threshold"] = ones
    return getattr(nir, kind)(**values)


def linear(rng, n_out, n_in, bias=False, size=1.0, mean=0.15):
    weight = size * (rng.normal(size=(n_out, n_in)) + mean) / np.sqrt(n_in)
    return nir.Affine(weight, rng.normal(0, 0.03, n_out)) if bias else nir.Linear(weight)


def chain(shape, nodes, edges=(), beside=None):
    """`nodes` in a row, between an input of this shape and an output; `beside` are further ones."""
    nodes = {"input": nir.Input(np.array(shape)), **nodes, "output": nir.Output(np.array([1]))}
    return nir.NIRGraph(nodes | (beside or {}), [*pairwise(nodes), *edges], type_check=False)


def random_graph(
    seed=0, sizes=(8, 16, 4), kind="CubaLIF", recurrent=True, bias=False, last=None, alike=True
):
    """Nodes `fcK` and `lifK`, and `recK` on each hidden level. `last` is the last level's kind."""
    rng, nodes, loops, edges = np.random.default_rng(seed), {}, {}, []
    for k, (n_in, n) in enumerate(pairwise(sizes), start=1):
        hidden = k < len(sizes) - 1
        own = kind if hidden else last or kind
        size = 0.6 if own.startswith("Cuba") else 1.2
        nodes[f"fc{k}"] = linear(rng, n, n_in, bias, size, mean=0.3)
        nodes[f"lif{k}"] = neurons(own, n, rng, alike)
        if recurrent and hidden:
            loops[f"rec{k}"] = linear(rng, n, n, bias, size / 2, mean=-0.1)
            edges += [(f"lif{k}", f"rec{k}"), (f"rec{k}", f"lif{k}")]
    graph = chain(sizes[:1], nodes, edges, loops)
    graph.nodes["output"] = nir.Output(np.array(sizes[-1:]))
    return graph


def random_cnn(seed=0, kind="IF", bias=False):
    """Takes [2, 8, 8], through two convolutions and a pool, to 4 outputs."""
    rng = np.random.default_rng(seed)

    def conv(n_out, n_in, side):
        weight = (rng.normal(size=(n_out, n_in, 3, 3)) + 0.1) / np.sqrt(18 * n_in)
        return nir.Conv2d((side, side), weight, 1, 1, 1, 1, bias * rng.normal(0, 0.03, n_out))

    two = np.array([2, 2])
    nodes = {"conv1": conv(3, 2, 8), "lif1": neurons(kind, (3, 8, 8), rng)}
    nodes |= {"pool": nir.SumPool2d(two, two, 0 * two), "conv2": conv(4, 3, 4)}
    nodes |= {"lif2": neurons(kind, (4, 4, 4), rng), "flat": nir.Flatten(np.array([4, 4, 4]), 0)}
    graph = chain(
        (2, 8, 8), nodes | {"fc": linear(rng, 4, 64, True), "lif3": neurons(kind, 4, rng)}
    )
    graph.nodes["output"] = nir.Output(np.array([4]))
    return graph


def network_of(graph, framework="nir", reset="subtract", dt=DT, **flags):
    return as_model(graph, Reading(framework=framework, dt=dt, reset=reset, **flags))


def random_network(seed=0, reset="subtract", **shape):
    return network_of(random_graph(seed, **shape), reset=reset)


def random_spikes(seed=0, samples=20, steps=30, shape=(8,), rate=0.25):
    """[sample, step, *shape]. Each sample has rates of its own, so that the outputs differ."""
    rng = np.random.default_rng(seed)
    rates = 2 * rate * rng.random((samples, 1, *shape))
    return (rng.random((samples, steps, *shape)) < rates).astype(np.uint8)


def written(graph, path):
    nir.write(path, graph)
    return path
