"""Networks to test on, and references that share no code with the product."""

import os
import runpy
import sys
from pathlib import Path

import mpmath
import networkx as nx
import numpy as np
import pytest

import spikeport
from hardware_profiles import load_profile
from hardware_profiles.loading import builtin_names, overridden

HERE = Path(__file__).parent
TRAINED = HERE / "files" / "yin-yang-16-30.safetensors"
ALL_PROFILES = builtin_names()
# Those that hold a network whose neurons fire once.
PROFILES = [name for name in ALL_PROFILES if not load_profile(name).clockless]
STEPPED = [name for name in PROFILES if load_profile(name).stepped]


def layered(sizes, seed=0, delay=0.0, features=4, outputs=3):
    """A random chain; `sizes` starts with the input neurons."""
    random = np.random.default_rng(seed)
    shapes = list(zip(sizes[1:], sizes[:-1], strict=True))
    return spikeport.Network.from_layers(
        (random.normal(size=(sizes[0], features)), random.normal(size=sizes[0]) / 2),
        [random.uniform(0.1, 1, shape) * 4 / shape[1] for shape in shapes],
        (random.normal(size=(outputs, sizes[-1])), random.normal(size=outputs)),
        delays=[random.uniform(0, delay, shape) for shape in shapes],
    )


def from_matrices(*weights, delays=None):
    """Its inputs are the input times, and its outputs the last layer's times."""
    ends = [(np.eye(size), None) for size in (np.shape(weights[0])[1], len(weights[-1]))]
    return spikeport.Network.from_layers(ends[0], weights, ends[1], delays=delays)


def inputs(count, seed=1, features=4):
    return np.random.default_rng(seed).random((count, features))


def random_graph(seed, weights=(1e-4, 1e3), delays=True, n_inputs=4, n_neurons=9):
    """A graph with skip edges; its delays are few distinct values, so that arrivals tie."""
    random = np.random.default_rng(seed)
    graph = nx.DiGraph()
    graph.add_nodes_from(range(n_inputs + n_neurons))
    for target in range(n_inputs, n_inputs + n_neurons):
        for source in random.choice(target, random.integers(1, min(target, 6) + 1), replace=False):
            weight = float(np.exp(random.uniform(*np.log(weights))))
            delay = float(random.choice([0, 0.25, 0.5, random.random()])) * delays
            graph.add_edge(int(source), target, weight=weight, delay=delay)
    return graph


def changed(profile, **changes):
    """A built-in profile with `section__key=value` replaced."""
    dotted = {key.replace("__", "."): value for key, value in changes.items()}
    return overridden(load_profile(profile), dotted, "a test")


def bisected_times(graph, input_times):
    """Each node's spike time, by bisection on the potential itself, in extended precision."""
    roots = [node for node in graph if not graph.in_degree(node)]
    times = dict(zip(roots, np.asarray(input_times, np.longdouble), strict=True))
    for node in nx.topological_sort(graph):
        if node in times:
            continue
        edges = list(graph.in_edges(node, data=True))
        arrivals = np.array([times[source] + data["delay"] for source, _, data in edges])
        weights = np.array([data["weight"] for *_, data in edges], np.longdouble)
        low, high = arrivals.min(), (arrivals + 2 / weights).min()
        for _ in range(100):
            middle = (low + high) / 2
            below = weights @ np.maximum(middle - arrivals, 0) < 1
            low, high = (middle, high) if below else (low, middle)
        times[node] = high
    return times


def leaky_response(age, tau_mem, tau_syn):
    """The textbook potential after a unit step of current, as an mpmath number."""
    age, tau_mem, tau_syn = map(mpmath.mpf, (age, tau_mem, tau_syn))
    if age <= 0:
        return mpmath.mpf(0)
    if tau_mem == tau_syn:
        return age * mpmath.exp(-age / tau_mem)
    return (mpmath.exp(-age / tau_mem) - mpmath.exp(-age / tau_syn)) / (1 / tau_syn - 1 / tau_mem)


def synapse_arrays(deployment):
    """All synapses, self-inhibition among them, as plain arrays for an outside simulator."""
    program = deployment.program
    loops = np.flatnonzero(program.inhibition)
    parts = [(loops, loops, -program.inhibition[loops], np.zeros(len(loops)))]
    for level, neurons in zip(program.projections, program.level_slices[1:], strict=True):
        for block in (part.sparse for part in level.parts):
            targets = block.targets + neurons.start
            parts.append((block.sources, targets, block.weights, block.all_delays))
    columns = map(np.concatenate, zip(*parts, strict=True))
    return dict(zip(("sources", "targets", "weights", "delays"), columns, strict=True))


def interpreter(variable):
    return os.environ.get(variable) or pytest.skip(f"set {variable} to run this check")


def scattered(deployment, count):
    """With its neurons dealt to so many cores at random, so that levels are mixed."""
    program, cores = deployment.program, deployment.program.cores.copy()
    size = program.n_total - program.n_inputs
    cores[program.spiking] = np.random.default_rng(1).permutation(size) % count
    return deployment.changed(cores=cores)


def figures_of(report):
    """A result's JSON without the commands and file names that led to it."""
    if isinstance(report, dict):
        return {key: figures_of(value) for key, value in report.items() if key != "provenance"}
    return [figures_of(own) for own in report] if isinstance(report, list) else report


def warnings_about(word, report):
    return [warning for warning in report.warnings if word in warning]


def write_table(path, **columns):
    values = np.column_stack(list(columns.values()))
    np.savetxt(path, values, "%.17g", ",", header=",".join(columns), comments="")
    return path


def exported_host(folder, monkeypatch):
    """The names in an export's host.py. Its modules are not left imported for other tests."""
    monkeypatch.syspath_prepend(folder)
    before = set(sys.modules)
    host = runpy.run_path(str(folder / "host.py"))
    for name in set(sys.modules) - before:
        if name.split(".")[0] in ("portable", "head"):
            del sys.modules[name]
    return host
