"""Run a script with a stand-in for BrainScaleS-2's software. Usage: python THIS CHIP SCRIPT ...

It has only the calls that the export makes, with the refusals that the makers' source has, and a
chip whose gains and latency the script is not told. It shows nothing about the real software.
"""

import contextlib
import json
import runpy
import sys
from types import SimpleNamespace as Names

import numpy as np

CHIP = Names(**json.loads(sys.argv[1]))  # gain, inhibition, spread, latency_us
NOMINAL = 1 / 30 / 2.6 / 6  # thresholds a microsecond, for weight 1
STEP_US = 0.004
state = Names()


class Filled:
    def fill(self, value):
        self.value = value


def calibration_target():
    names = ("leak", "reset", "threshold", "tau_mem", "refractory_time")
    own = {name: Filled() for name in names}
    return Names(neuron_target=Names(**own, tau_syn=[Filled()], cuba_synin=Names()))


class Population:
    def __init__(self, size, cell):
        self.size, self.cell, self.first = size, cell, sum(own.size for own in state.populations)
        self.recorded = False
        state.populations.append(self)

    def record(self, what):
        self.recorded = what == "spikes"

    def get_data(self, _):
        assert self.recorded
        own = enumerate(state.spikes[self.first : self.first + self.size])
        trains = [
            Names(magnitude=(np.array(us) + CHIP.latency_us) / 1e3, annotations={"source_index": k})
            for k, us in own
            if us
        ]
        return Names(segments=[Names(spiketrains=trains[::-1])])


class Projection:
    def __init__(self, pre, post, connector, synapse_type, receptor_type):
        assert isinstance(synapse_type.weight, float)
        self.pre, self.post, self.made, self.receptor = pre, post, connector, receptor_type
        state.projections.append(self)

    def set(self, weight):
        self.weights = np.rint(weight) * self.made
        assert ((-1 if self.receptor == "inhibitory" else 1) * self.weights >= 0).all()


def setup(initial_config):
    vars(state).update(config=initial_config, populations=[], projections=[])


def slopes():
    count = sum(own.size for own in state.populations)
    found, synapses = np.zeros((count, count)), np.zeros(count)
    for own in state.projections:
        rows, columns = (slice(end.first, end.first + end.size) for end in (own.pre, own.post))
        found[rows, columns] += own.weights * (CHIP.inhibition if own.weights.min() < 0 else 1)
        synapses[columns] += (np.ceil(abs(own.weights) / 63).clip(1) * own.made).sum(axis=0)
    room = [256 * getattr(own.cell, "circuits", 0) for own in state.populations]
    assert (synapses <= np.repeat(room, [own.size for own in state.populations])).all()
    return found * NOMINAL * CHIP.gain * (1 + CHIP.spread * np.sin(7 * np.arange(count)))


def run(ms):
    """Each burst of inputs starts from rest, and a neuron fires once in it."""
    weights, target = slopes(), state.config
    tau_mem, tau_syn = 1e6 * target.tau_mem.value, 1e6 * target.tau_syn[0].value
    inputs = sorted(
        (np.floor(125e3 * time) / 125, own.first + k)
        for own in state.populations
        for k, times in enumerate(getattr(own.cell, "spike_times", []))
        for time in times
    )
    state.spikes = [[] for _ in weights]
    ages = STEP_US * np.arange(1, int(2 * max(tau_mem, tau_syn) / STEP_US))
    bursts = np.flatnonzero(np.diff([time for time, _ in inputs]) > 10 * max(tau_mem, tau_syn)) + 1
    for events in np.split(np.array(inputs), bursts):
        assert events[-1, 0] < 1e3 * ms
        events, times = events.tolist(), events[0, 0] + ages
        potentials = sum(response(times - t, tau_mem, tau_syn) * weights[int(k)] for t, k in events)
        while (potentials >= 1).any():
            step, neuron = np.argwhere(potentials >= 1)[0]
            state.spikes[neuron].append(times[step] - STEP_US / 2)
            potentials[:, neuron] = -np.inf
            if weights[neuron].any():
                since = times - state.spikes[neuron][-1]
                potentials += response(since, tau_mem, tau_syn) * weights[neuron]


def response(age, tau_mem, tau_syn):
    age = age.clip(0)[:, None]
    if np.isclose(tau_mem, tau_syn):
        return age * np.exp(-age / tau_mem)
    return (np.exp(-age / tau_mem) - np.exp(-age / tau_syn)) / (1 / tau_syn - 1 / tau_mem)


def joined(name, compartments, single_active_circuit):
    assert single_active_circuit
    return lambda: Names(circuits=len(compartments[0].positions))


pynn = Names(setup=setup, run=run, end=vars(state).clear, ArrayConnector=np.array)
pynn.Population, pynn.Projection = Population, Projection
pynn.cells, pynn.synapses = Names(SpikeSourceArray=Names), Names(StaticSynapse=Names)
sys.modules |= {
    "pynn_brainscales": Names(brainscales2=pynn),
    "pynn_brainscales.brainscales2": pynn,
    "pynn_brainscales.brainscales2.morphology": Names(Compartment=Names, create_mc_neuron=joined),
    "calix": Names(calibrate=lambda own, connection: Names(to_chip=lambda: own.neuron_target)),
    "calix.common.base": Names(StatefulConnection=lambda connection: connection),
    "calix.spiking": Names(SpikingCalibTarget=calibration_target),
    "dlens_vx_v3": Names(
        halco=Names(iter_all=range, AtomicNeuronOnDLS=1),
        hxcomm=Names(ManagedConnection=contextlib.nullcontext),
    ),
}
sys.argv = sys.argv[2:]
runpy.run_path(sys.argv[0], run_name="__main__")
