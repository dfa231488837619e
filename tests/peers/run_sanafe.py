"""Usage: python run_sanafe.py IN.npz OUT.npz. Writes the first sample's counts and loads."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import sanafe

given = dict(np.load(sys.argv[1]))
row, steps = given["inputs"][0], int(given["duration"])
first, size = len(row), len(given["thresholds"])
# The stock file has 1024 input units a core, which take seconds and gigabytes to build.
stock = (Path(sanafe.__file__).parent / "examples" / "loihi.yaml").read_text()
with tempfile.TemporaryDirectory() as folder:
    small = Path(folder) / "loihi.yaml"
    small.write_text(stock.replace("loihi_inputs[0..1023]", f"loihi_inputs[0..{first}]"))
    architecture = sanafe.load_arch(str(small))
cores = [core for tile in architecture.tiles for core in tile.cores]
network = sanafe.Network()
neurons = list(network.create_neuron_group("all", size))
for index, neuron in enumerate(neurons):
    if index < first:
        spikes = (np.arange(steps) == row[index]).tolist()
        unit = f"loihi_inputs[{index}]"
        neuron.set_attributes(soma_hw_name=unit, model_attributes={"spikes": spikes})
    else:
        rule = {"threshold": given["thresholds"][index], "leak_decay": 1.0, "input_decay": 1.0}
        rule |= {"reset": 0.0, "reset_mode": "hard", "refractory_delay": int(given["refractory"])}
        neuron.set_attributes(soma_hw_name="loihi_lif", soma_attributes=rule)
for i, j, weight in zip(given["sources"], given["targets"], given["weights"], strict=True):
    neurons[i].connect_to_neuron(neurons[j], {"w": weight})
for neuron, core in zip(neurons, given["cores"], strict=True):
    neuron.map_to_core(cores[max(core, 0)])
chip = sanafe.SpikingChip(architecture)
chip.load(network)
result = chip.sim(steps, timing_model="simple", perf_trace=True, message_trace=True)
totals = {key: sum(result["perf_trace"][key]) for key in ("fired", "updated", "hops")}
totals["packets"] = result["packets_sent"]
totals |= {"joules": result["energy"]["total"], "synaptic_events": result["spikes"]}

# [step, core]. A placeholder is no message: it holds the time of the neurons after the last one.
names = ("sent", "received", "events", "send_seconds", "receive_seconds")
loads = {name: np.zeros((steps, given["cores"].max() + 1)) for name in names}
for message in (message for step in result["message_trace"] for message in step):
    source = (message["timestep"] - 1, message["src_core_id"])
    target = (message["timestep"] - 1, message["dest_core_id"])
    if message["placeholder"] or message["src_neuron_offset"] >= first:  # the host sends the rest
        loads["send_seconds"][source] += message["generation_delay"]
        loads["sent"][source] += not message["placeholder"]
    if not message["placeholder"]:
        loads["received"][target] += 1
        loads["events"][target] += message["spikes"]
        loads["receive_seconds"][target] += message["processing_delay"]
np.savez(sys.argv[2], **totals, **loads)
