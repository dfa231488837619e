"""Run an exported NIR file with nothing of the exporter's: by NIR's equations, or mapped anew."""

import shlex

import networkx as nx
import nir
import numpy as np
import torch
from torch.nn import functional

import spikeport


def _through(node, x, responses):
    """A linear node, on [moment, ...] values."""
    if isinstance(node, nir.Flatten):
        return x.flatten(1)
    weight = torch.from_numpy(node.weight)
    if isinstance(node, nir.Linear):
        return x @ weight.T
    strides, padding = (tuple(map(int, pair)) for pair in (node.stride, node.padding))
    if x.shape[2:] == (1, 1) and len(x) > 1:  # one spike from each source is far less work
        ones = torch.eye(x.shape[1]).double()[:, None, :, None, None]
        if id(node) not in responses:
            responses[id(node)] = torch.cat([_through(node, one, responses) for one in ones])
        return torch.tensordot(x.flatten(1), responses[id(node)], 1)
    return functional.conv2d(x, weight, None, strides, padding)


def spike_times(graph, sent_s):
    """Each neuron's spike, exactly, in a graph of I and IF nodes that has no loop.

    Its potential is linear between its inputs' spikes. Fails if a neuron would fire again.
    """
    edges, end = nx.DiGraph(list(graph.edges)), graph.metadata["duration"]
    numbers = {k[11:]: v for k, v in graph.metadata.items() if k.startswith("neurons_of_")}
    times = np.full(sum(own.size for own in numbers.values()), np.inf)
    times[: len(sent_s)], responses = sent_s, {}

    def ramps(name, moments):
        if name in numbers:
            ages = np.subtract.outer(moments, times[numbers[name]])
            return torch.from_numpy(ages.clip(0))
        x, node = sum(ramps(n, moments) for n in edges.predecessors(name)), graph.nodes[name]
        if isinstance(node, nir.I):
            return x * torch.from_numpy(node.r)
        return _through(node, x, responses)

    for name in nx.topological_sort(edges):
        if isinstance(node := graph.nodes[name], nir.IF):
            moments = np.union1d(times[times < end], [0, end])
            (current,) = edges.predecessors(name)
            parts = np.array_split(moments, 1 + len(moments) // 200)
            v = np.concatenate([ramps(current, part).numpy() for part in parts]) * node.r
            after = (v > node.v_threshold).argmax(axis=0)
            low, high = (np.take_along_axis(v, k[None], 0)[0] for k in (after - 1, after))
            share = (node.v_threshold - low) / np.where(after, high - low, 1)
            found = moments[after - 1] + share * (moments[after] - moments[after - 1])
            times[numbers[name]] = np.where(after, found, np.inf)
            assert (v.max(axis=0) - node.v_threshold + node.v_reset < node.v_threshold).all()
    return times


def gap_to_equations(graph, deployment, x):
    """The largest difference between the graph's spikes and our engine's, in windows."""
    program = deployment.program
    ours = spikeport.simulate(deployment, x).chip_times / program.clock.window
    window, end = graph.metadata["window"], graph.metadata["duration"]
    theirs = np.array([spike_times(graph, row[: program.n_inputs] * window) for row in ours])
    assert np.isfinite(ours).mean() > 0.5, "silence on both sides would show nothing"
    return np.abs(np.minimum(theirs, end) / window - np.minimum(ours, end / window)).max()


def chip_spikes(deployment, x):
    """[sample, step, neuron] the chip's inputs, and the spikes of its own neurons."""
    program = deployment.program
    counts = spikeport.simulate(deployment, x).trains.to_counts(int(program.latency))
    return counts[:, : x.shape[1], : program.n_inputs], counts[:, :, program.n_inputs :]


def reimported(path, profile, inputs):
    """The file as a plain graph, read as its metadata says, and mapped as the importer would."""
    graph = nir.read(path)
    words = shlex.split(graph.metadata["flags"])
    flags = {key[2:]: value for key, value in zip(words[::2], words[1::2], strict=True)}
    return spikeport.map(graph, profile, inputs, plain=True, **flags | {"dt": float(flags["dt"])})


def whole_weights(deployment):
    """[target, source], less each level's shift."""
    sources, targets, weights, _ = deployment.program.synapses()
    sizes = [level.stop - level.start for level in deployment.program.level_slices]
    units = np.repeat([1, *deployment.program.weight_units], sizes)
    matrix = np.zeros((len(units), len(units)))
    matrix[targets, sources] = weights / units[targets]
    return matrix
