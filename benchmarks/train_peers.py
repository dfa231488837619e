"""Other simulators of spike trains, set up for speed. Each gives its output counts and seconds.

Building, and putting the input into the simulator's own form, are left out of those seconds.
"""

import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.common import REPEATS
from benchmarks.peers import _tiled, best_of_standalone
from snn_base.sequences import Sequences
from snn_base.values import Floats
from tests.peers.launch import run_peer

Run = tuple[Floats, float]


def brian_standalone(deployment: Any, rows: Sequences, copies: int) -> Run:
    """The chip's program in 32-bit floats, with no rounding of decays and no register limits.

    `copies` samples run side by side, and one round of them follows the other.
    """
    from simulator.brian.library import b2, code_target

    program, rounds = deployment.program, len(rows) // copies
    sent, size = deployment.encode(rows[: rounds * copies])[1], program.n_total - program.n_inputs
    period = int(program.latency) + 1
    with code_target(compiled=True), tempfile.TemporaryDirectory() as folder:
        b2.set_device("cpp_standalone", directory=folder, build_on_run=False)
        b2.prefs.devices.cpp_standalone.extra_make_args_unix = ["-j2"]  # else unbounded
        b2.prefs.core.default_float_dtype = np.float32
        b2.defaultclock.dt = b2.second
        # A generator fires once a step, so the rare second and third spikes are lost.
        turn, copy = np.divmod(sent.samples, copies)
        places = (copy * program.n_inputs + sent.neurons, (sent.steps + turn * period) * b2.second)
        inputs = b2.SpikeGeneratorGroup(copies * program.n_inputs, *places)
        neurons, target = _brian_neurons(b2, program.settings, copies)
        neurons.run_regularly(f"v = 0; {target} = 0", period * b2.second)
        network = b2.Network(inputs, neurons, monitor := b2.SpikeMonitor(neurons))
        for group in (inputs, neurons):
            pre, post, weights, _ = _tiled(deployment, copies, group is inputs)
            synapses = b2.Synapses(group, neurons, "w : 1", on_pre=f"{target} += w")
            synapses.connect(i=pre, j=post)
            synapses.w = weights
            network.add(synapses)
        network.schedule = ["start", "groups", "thresholds", "resets", "synapses", "end"]
        network.run(rounds * period * b2.second, namespace={})
        b2.get_device().build(folder, with_output=False)
        seconds = best_of_standalone(b2, folder)
        turn, step = np.divmod(np.rint(monitor.t_[:]).astype(int), period)
        copy, neuron = np.divmod(monitor.i[:], size)
    counts, lags = np.zeros((rounds * copies, size)), deployment.coding.lags[program.spiking]
    np.add.at(counts, (turn * copies + copy, neuron), (step >= lags[neuron]) & (step < period - 1))
    return counts[:, deployment.coding.outputs - program.n_inputs], seconds


def _brian_neurons(b2: Any, settings: Any, copies: int) -> tuple[Any, str]:
    """And the variable that a spike raises. Neurons that only add up their input need no update."""
    values = {"theta": settings.thresholds}
    leaky = np.any([settings.current_decay < 1, settings.potential_decay, settings.bias])
    if leaky:
        values |= {"alpha": 1 - settings.current_decay, "beta": 1 - settings.potential_decay}
        values["bias"] = settings.bias
    model = "\n".join(["u : 1", "v : 1", *(f"{name} : 1 (constant)" for name in values)])
    size = copies * len(settings.thresholds)
    neurons = b2.NeuronGroup(size, model, threshold="v > theta", reset="v = 0")
    if leaky:
        neurons.run_regularly("v = beta * v + u + bias; u *= alpha", when="groups")
    for name, each in values.items():
        setattr(neurons, name, np.tile(each, copies))
    return neurons, "u" if leaky else "v"


def xylosim(deployment: Any, rows: Sequences, python: str) -> Run:
    """`deployment` is for Xylo, whose rule is the only one that this simulator has."""
    found = run_peer("xylosim", deployment, rows.dense(), python)
    counts = found["raster"][:, int(deployment.coding.lags.max()) :].sum(axis=1)
    return counts[:, deployment.coding.outputs], float(found["seconds"])


def snntorch_recurrent(graph: Any, rows: Sequences, batch: int, fused: bool = False) -> Run:
    """The model of rows-zero.nir. With `fused`, each step goes through `torch.compile`."""
    import snntorch
    import torch

    nodes, made = graph.nodes, []
    for lif in (nodes["lif1.lif"], nodes["lif2"]):
        alpha, beta = (1 - 1e-4 / float(tau[0]) for tau in (lif.tau_syn, lif.tau_mem))
        made.append(snntorch.Synaptic(alpha, beta, reset_mechanism="zero", reset_delay=False))
    first, loop, second = (_layer(nodes[name]) for name in ("fc1", "lif1.w_rec", "fc2"))

    def step(x: Any, hidden: Any, counts: Any, *state: Any) -> tuple[Any, ...]:
        hidden, *early = made[0](first(x) + loop(hidden), *state[:2])
        spikes, *late = made[1](second(hidden), *state[2:])
        return hidden, counts + spikes, *early, *late

    taken = torch.compile(step, dynamic=False) if fused else step

    def counted(x: Any) -> Any:
        state = [torch.zeros(x.shape[1], size) for size in (38, 7, 38, 38, 7, 7)]
        for each in x:
            state = taken(each, *state)
        return state[1]

    return _in_batches(counted, rows, batch, lambda x: x.transpose(0, 1).contiguous())


def snntorch_cnn(graph: Any, rows: Sequences, batch: int, fused: bool = False) -> Run:
    """The weights of cnn_sinabs.nir with the chip's neuron, which fires once and resets to zero."""
    import snntorch
    import torch

    layers = _chain(graph, lambda: snntorch.Leaky(1.0, reset_mechanism="zero"))

    def step(x: Any, potentials: list[Any]) -> tuple[Any, list[Any]]:
        after = []
        for layer in layers:
            if isinstance(layer, snntorch.Leaky):
                x, v = layer(x, potentials[len(after)] if potentials else torch.zeros_like(x))
                after.append(v)
            else:
                x = layer(x)
        return x, after

    taken = torch.compile(step, dynamic=False) if fused else step

    def counted(x: Any) -> Any:
        counts, potentials = step(x[0], [])
        for each in x[1:]:
            spikes, potentials = taken(each, potentials)
            counts = counts + spikes
        return counts

    def frames(x: Any) -> Any:
        """[step, sample, p, y, x], with the channels last in memory."""
        return x.unflatten(2, (2, 34, 34)).permute(1, 0, 3, 4, 2).contiguous().movedim(4, 2)

    return _in_batches(counted, rows, batch, frames)


def sinabs_cnn(graph: Any, rows: Sequences, batch: int) -> Run:
    """The model itself. Each layer takes all steps of a batch before the next one starts."""
    import sinabs
    import torch

    model = torch.nn.Sequential(
        *_chain(graph, lambda: sinabs.layers.IAFSqueeze(batch_size=batch, min_v_mem=-1.0))
    )

    def counted(x: Any) -> Any:
        sinabs.reset_states(model)
        return model(x).unflatten(0, (batch, -1)).sum(1)

    return _in_batches(counted, rows, batch, lambda x: x.reshape(-1, 2, 34, 34))


def _chain(graph: Any, neuron: Callable[[], Any]) -> list[Any]:
    nodes = [graph.nodes[str(k)] for k in range(len(graph.nodes) - 2)]
    return [neuron() if type(node).__name__ == "IF" else _layer(node) for node in nodes]


def _layer(node: Any) -> Any:
    import torch
    from torch import nn

    if not hasattr(node, "weight"):
        return nn.AvgPool2d(2, divisor_override=1) if hasattr(node, "stride") else nn.Flatten()
    weight, biased = torch.tensor(node.weight), bool(node.bias.any())
    if weight.ndim == 2:
        layer: Any = nn.Linear(*weight.shape[::-1], biased)
    else:
        shape = (weight.shape[1], len(weight), weight.shape[2])
        layer = nn.Conv2d(*shape, int(node.stride[0]), int(node.padding[0]), bias=biased)
        weight = weight.contiguous(memory_format=torch.channels_last)
    layer.weight.data = weight
    if biased:
        layer.bias.data = torch.tensor(node.bias)
    return layer


def _in_batches(counted: Any, rows: Sequences, batch: int, laid_out: Any) -> Run:
    """The best of several runs, of which the first warms up."""
    import torch

    torch.set_num_threads(1)
    parts = (rows[start : start + batch] for start in range(0, len(rows) - batch + 1, batch))
    batches, seconds = [laid_out(torch.tensor(x.dense(), dtype=torch.float32)) for x in parts], []
    with torch.no_grad():
        for _ in range(REPEATS):
            start = time.process_time()
            counts = [counted(x) for x in batches]
            seconds.append(time.process_time() - start)
    return torch.cat(counts).numpy(), min(seconds)
