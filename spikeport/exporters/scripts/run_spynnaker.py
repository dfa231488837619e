"""Run the network with sPyNNaker. Usage: python run.py x.npy out.npz [--machine offline|board]

`board` runs it on the SpiNNaker 1 that your .spynnaker.cfg names. `offline` contacts no machine:
sPyNNaker's virtual board places and routes the network, and its compiled neuron then runs in an
ARM emulator, on the parameters as sPyNNaker encoded them.
"""

import atexit
import contextlib
import logging
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pyNN.spiNNaker as sim
from pacman.model.graphs.common import Slice  # type: ignore[import-not-found]
from spinn_utilities.config_holder import get_config_bool  # type: ignore[import-not-found]
from spinn_utilities.exceptions import ConfigException  # type: ignore[import-not-found]

sys.path.insert(0, str(Path(__file__).parent))
from host import N_INPUTS, N_NEURONS, main_in_steps, p
from portable.errors import first_line  # type: ignore[import-not-found]

# A board that loses packets needs more time for each step, or room for more of them.
TIME_SCALE, PACKET_BUFFER = p.time_scale, p.packet_buffer
RECEPTORS = ("excitatory", "inhibitory")
PARAMETERS = ("tau_m", "cm", "tau_syn_E", "tau_syn_I", "v_rest", "v_thresh", "tau_refrac")
NO_BOARD = "Name a machine in .spynnaker.cfg, or leave out --machine board."
VIRTUAL = "[Machine]\nvirtual_board = True\nversion = 5\n[Logging]\ndefault = error\n"
# Each of the deployment's cores is a population, so that a core gets the load that was planned.
GROUPS = [np.flatnonzero(p.cores == core) for core in np.unique(p.cores)]
_encoded: list[Any] = []  # what the virtual board made of the network


class Network:
    """One step is 1 ms of the model's time, and takes `TIME_SCALE` ms on the board."""

    def __init__(self, inputs: Any) -> None:
        sim.setup(timestep=1.0, min_delay=1.0, time_scale_factor=TIME_SCALE)
        self.most = inputs.max(axis=(0, 1)) + 1  # more than any step has, of each input
        # It cannot start without a spike. `play` replaces this one.
        source = sim.SpikeSourceArray(spike_times=[[0]] + [[]] * (N_INPUTS - 1))
        self.source = sim.Population(N_INPUTS, source, label="inputs")
        self.populations = [population(k, neurons) for k, neurons in enumerate(GROUPS)]
        self.projections = list(self._connected())

    def _connected(self) -> Iterator[tuple[int, int, int, Any]]:
        """Each projection, after its source (0 for the inputs), its target and its receptor."""
        group, place = np.zeros((2, N_INPUTS + N_NEURONS), int)
        place[:N_INPUTS] = np.arange(N_INPUTS)
        for k, neurons in enumerate(GROUPS):
            group[N_INPUTS + neurons], place[N_INPUTS + neurons] = k + 1, np.arange(len(neurons))
        keys = np.column_stack([group[p.sources], group[p.targets] - 1, p.weights < 0])
        delays = p.delays + np.where(p.sources < N_INPUTS, p.input_latency, p.latency)
        listed = np.column_stack(
            [place[p.sources], place[p.targets], abs(p.weights) / p.one, delays]
        )
        order = np.lexsort((p.sources, *keys.T))  # sPyNNaker needs each list sorted by source
        starts = np.flatnonzero(np.diff(keys[order], axis=0).any(axis=1)) + 1
        for rows in filter(len, np.split(order, starts)):
            pre, post, sign = keys[rows[0]]
            ends = ([self.source, *self.populations][pre], self.populations[post])
            connector = sim.FromListConnector(listed[rows])
            yield pre, post, sign, sim.Projection(*ends, connector, receptor_type=RECEPTORS[sign])

    def play(self, counts: Any, duration: int) -> None:
        """One sample's [step, input] spikes."""
        # sPyNNaker sizes each core's input buffer once, by the fullest step that the first run
        # lists, and drops what does not fit later. So each run lists a step that is fuller than
        # any sample's. It lies past the run's end, and is never sent.
        listed = np.vstack([np.pad(counts, ((0, duration - len(counts)), (0, 0))), self.most])
        # In sPyNNaker 7.4.1, `set(spike_times=...)` raises for lists that differ by neuron.
        self.source._vertex.send_buffer_times = steps_of(listed)
        sim.run(duration)


def population(index: int, neurons: Any) -> Any:
    cell = sim.IF_curr_exp(v_reset=0.0, **{key: getattr(p, key)[neurons] for key in PARAMETERS})
    made = sim.Population(
        len(neurons),
        cell,
        initial_values={"v": 0.0},
        label=f"core {index}",
        max_expected_summed_weight=[p.summed_weight] * 2,  # this sets the weights' shift
        incoming_spike_buffer_size=PACKET_BUFFER,
        n_synapse_cores=0,
    )
    made.record("spikes")
    return made


def steps_of(counts: Any) -> Any:
    """For each input, the steps of its spikes. A burst repeats its step."""
    steps = np.empty(N_INPUTS, object)
    for neuron, own in enumerate(counts.T):
        steps[neuron] = np.repeat(np.arange(len(own)), own)
    return steps


def on_board(inputs: Any, duration: int) -> tuple[Any, Any]:
    """sPyNNaker itself warns of saturated sums, and of lost or late packets."""
    try:
        network = Network(inputs)
    except ConfigException as error:
        sys.exit(f"Error: sPyNNaker is not set up ({first_line(error)}). {NO_BOARD}")
    fired = np.zeros((len(inputs), duration, N_NEURONS), np.int32)
    try:
        if get_config_bool("Machine", "virtual_board"):
            sys.exit(
                f"Error: sPyNNaker is set to a virtual board, which gives no spikes. {NO_BOARD}"
            )
        for sample, counts in enumerate(inputs):
            network.play(counts, duration)
            for made, neurons in zip(network.populations, GROUPS, strict=True):
                own, steps = np.rint(made.spinnaker_get_data("spikes")).astype(int).reshape(-1, 2).T
                np.add.at(fired[sample], (steps, neurons[own]), 1)
            sim.reset()  # to the initial state, with no spike under way
    finally:
        sim.end()
    return fired, 0


@contextlib.contextmanager
def virtual_board() -> Iterator[None]:
    """Hide the user's own settings, which may name a machine, and keep the reports aside."""
    before, scratch = Path.cwd(), tempfile.mkdtemp()
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)  # sPyNNaker writes until it exits
    Path(scratch, ".spynnaker.cfg").write_text(VIRTUAL, encoding="utf-8")
    places = dict.fromkeys(("XDG_CONFIG_HOME", "XDG_CONFIG_DIRS"), str(Path(scratch, "none")))
    logging.disable(logging.CRITICAL)
    with mock.patch.dict(os.environ, places, HOME=scratch, USERPROFILE=scratch):
        os.chdir(scratch)
        try:
            yield
        except ImportError:
            raise
        except Exception as error:  # its refusals share no class
            sys.exit(f"Error: the virtual board refused the network: {first_line(error)}")
        finally:
            os.chdir(before)


def routed(inputs: Any, duration: int) -> tuple[list[Any], Any]:
    """Place and route. Returns what sPyNNaker would load: the populations, and the synapses."""
    from spinnaker_core import Encoded  # type: ignore[import-not-found]

    network, encoded, synapses = Network(inputs), [], [np.zeros((0, 5))]
    if not get_config_bool("Machine", "virtual_board"):
        sys.exit("Error: sPyNNaker did not take the virtual board, so nothing was run.")
    network.play(inputs[0], duration)
    vertices = [made._vertex for made in network.populations]
    for vertex, neurons in zip(vertices, GROUPS, strict=True):
        if (count := len(vertex.machine_vertices)) != 1:
            sys.exit(
                f"Error: sPyNNaker spread the {len(neurons)} neurons of {vertex.label} over "
                f"{count} cores. Map the model again with a profile that has smaller cores."
            )
        known = (vertex.parameters, vertex.initial_state_variables)
        values = {key: each[key] for each in known for key in each.keys()}  # noqa: SIM118
        shared, *own = vertex.neuron_impl.structs
        structs = [each.get_data(values, Slice(0, len(neurons) - 1)) for each in own]
        shifts = vertex.get_ring_buffer_shifts()
        encoded.append(Encoded(neurons, [shared.get_data(values), *structs], shifts))
    numbers = [np.arange(N_INPUTS), *(N_INPUTS + neurons for neurons in GROUPS)]
    for pre, post, sign, projection in network.projections:
        # On a virtual board, these are decoded from the rows that were written for the cores.
        rows = np.concatenate(projection.get(["weight", "delay"], "list").connections)
        weights = (
            rows["weight"] * vertices[post].get_weight_scales(encoded[post].weight_shifts)[sign]
        )
        ends = (numbers[pre][rows["source"]], GROUPS[post][rows["target"]])
        synapses.append(np.column_stack([*ends, np.full(len(rows), sign), weights, rows["delay"]]))
    sim.end()
    return encoded, np.rint(np.concatenate(synapses)).astype(np.int64)


def offline(inputs: Any, duration: int) -> tuple[Any, Any]:
    from spinnaker_core import Machine

    if not _encoded:
        with virtual_board():
            _encoded.extend(routed(inputs, duration))
        print(
            f"No chip runs. sPyNNaker's virtual board placed and routed {len(GROUPS)} core(s) of "
            "neurons, and the spikes come from its compiled neuron in an emulator. To use a chip, "
            "pass --machine board.",
            file=sys.stderr,
        )
    steps = Machine(*_encoded, inputs).steps(duration)
    fired, full = (np.stack(each, axis=1) for each in zip(*steps, strict=True))
    if p.single_spikes:  # a sum that saturates does no harm once its neuron fires
        full &= fired.cumsum(axis=1) == 0
    return fired, full.sum(axis=(1, 2))


def simulate(inputs: Any, duration: int, machine: str) -> tuple[Any, Any]:
    return (on_board if machine == "board" else offline)(inputs, duration)


if __name__ == "__main__":
    main_in_steps(simulate, copies=256, machine=["offline", "board"])
