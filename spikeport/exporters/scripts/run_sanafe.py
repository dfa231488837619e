"""Run the placed network in SANA-FE. Usage: python run.py x.npy out.npz [--synapses dense|sparse]

Beside the outputs, it saves SANA-FE's counts for each sample, and its time for each step.
"""

import sys
import tempfile
from copy import deepcopy
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import sanafe
import yaml

sys.path.insert(0, str(Path(__file__).parent))
import host
from host import N_INPUTS, N_NEURONS, p

STEPS = int(p.duration)
COUNTS = {"fired": "neurons_fired", "messages": "packets_sent", "synaptic_events": "spikes"}
SENDERS = int(p.cores.max()) + 1


def described(senders: int, share: int) -> Any:
    """The installed Loihi, with further cores on its first tile that stand in for the host.

    There the inputs take no time from a real core, and add no tile to the barrier. Each has a
    `share` of them. A single one would wait for each busy core in turn, and so hold up the others.
    """
    stock = Path(sanafe.__file__).parent / "examples" / "loihi.yaml"
    tree = yaml.safe_load(stock.read_text(encoding="utf-8"))
    (tiles,) = tree["architecture"]["tile"]
    (cores,) = tiles["core"]
    sender, first = deepcopy(cores), deepcopy(tiles)
    sender["name"], sender["attributes"]["max_neurons_supported"] = f"host[0..{senders - 1}]", share
    units = {unit["attributes"]["model"]: unit for unit in cores["soma"]}
    sender["soma"] = [units["input"] | {"name": f"input[0..{share - 1}]"}]
    # The stock cores have 1,024 input units each, which take gigabytes to build.
    cores["soma"] = [units["leaky_integrate_fire"]]
    first |= {"name": "first_tile", "core": [deepcopy(cores), sender]}
    tiles["name"] = tiles["name"].replace("[0..", "[1..")
    tree["architecture"]["tile"] = [first, tiles]
    return tree


@cache
def built(synapses: str, senders: int) -> tuple[Any, Any, list[Any]]:
    """The architecture, the network on its cores, and the input neurons."""
    share = -(-N_INPUTS // senders)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "loihi.yaml")
        path.write_text(
            yaml.safe_dump(described(senders, share), sort_keys=False), encoding="utf-8"
        )
        architecture = sanafe.load_arch(str(path))
    first, *others = (list(tile.cores) for tile in architecture.tiles)
    cores, hosts = sum(others, first[:-senders]), first[-senders:]
    network, storage = sanafe.Network(), f"loihi_{synapses}_synapse"
    inputs = list(network.create_neuron_group("inputs", N_INPUTS))
    for index, neuron in enumerate(inputs):
        neuron.set_attributes(soma_hw_name=f"input[{index % share}]")
        neuron.map_to_core(hosts[index // share])
    # SANA-FE's decays are the shares that are kept. Its neuron drops input while it rests, and so
    # would miss the inhibition that prevents a second spike if it woke again.
    rule: dict[str, Any] = {"leak_decay": 1.0, "input_decay": 1.0, "refractory_delay": STEPS}
    rule |= {"reset_mode": "hard", "reset": 0.0}
    rule |= {"reverse_reset_mode": "saturate", "reverse_threshold": float(p.lowest_potential)}
    group = network.create_neuron_group(
        "neurons", N_NEURONS, default_synapse_hw_name=storage, log_spikes=True
    )
    for neuron, threshold, core in zip(group, p.thresholds, p.cores[N_INPUTS:], strict=True):
        neuron.set_attributes(soma_attributes=rule | {"threshold": float(threshold)})
        neuron.map_to_core(cores[core])
    neurons = [*inputs, *group]
    for source, target, weight in zip(p.sources, p.targets, p.weights.tolist(), strict=True):
        neurons[source].connect_to_neuron(neurons[target], {"weight": weight})
    return architecture, network, inputs


def loaded(sent: Any, synapses: str, senders: int = SENDERS) -> Any:
    """A new chip with one sample's input spikes, since SANA-FE's reset wakes no resting neuron."""
    architecture, network, inputs = built(synapses, senders)
    for neuron, step in zip(inputs, sent, strict=True):
        neuron.set_attributes(model_attributes={"spikes": (np.arange(STEPS) == step).tolist()})
    chip = sanafe.SpikingChip(architecture)
    chip.load(network)
    return chip


def simulate(sent: Any, synapses: str, measured: list[dict[str, Any]]) -> tuple[Any, Any]:
    """One sample. Its figures join `measured`."""
    chip = loaded(sent[0], synapses)
    result = chip.sim(STEPS, timing_model="detailed", spike_trace=True, perf_trace=True)
    counts = {ours: result[theirs] for ours, theirs in COUNTS.items()}
    steps = result["perf_trace"]
    measured.append(counts | {"hops": sum(steps["hops"]), "step_seconds": steps["sim_time"]})
    trace = result["spike_trace"]
    neurons = np.array([spike.neuron_offset for step in trace for spike in step], int)
    return host.first_spikes(neurons, np.repeat(np.arange(STEPS), list(map(len, trace))), 1)


def run(simulate: Any, *given: Any) -> Any:
    measured: list[dict[str, Any]] = []
    found = host.run(partial(simulate, measured=measured), *given)
    found |= {name: np.array([sample[name] for sample in measured]) for name in measured[0]}
    print(
        f"A mean sample has {found['fired'].mean():,.1f} spikes, {found['messages'].mean():,.1f} "
        f"messages and {found['synaptic_events'].mean():,.1f} synaptic events. A mean step takes "
        f"{1e6 * found['step_seconds'].mean():.3g} microseconds."
    )
    return found


if __name__ == "__main__":
    host.main(simulate, 1, (host.read_samples, run), synapses=["dense", "sparse"])
