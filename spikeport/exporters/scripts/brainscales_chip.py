"""BrainScaleS-2 itself: calibrate it, measure each neuron's gain, and play the samples.

This has never run on the makers' software. Its calls were checked against the source of
pynn-brainscales (fd4f926) and calix (e573081). Times here are microseconds of the chip.
"""

import sys
from collections.abc import Iterator
from typing import Any

import calix
import numpy as np
import pynn_brainscales.brainscales2 as pynn
from calix.common.base import StatefulConnection
from calix.spiking import SpikingCalibTarget
from dlens_vx_v3 import halco, hxcomm
from host import N_INPUTS, N_NEURONS, first_spikes, p
from pynn_brainscales.brainscales2.morphology import Compartment, create_mc_neuron

# The makers' settings for first-spike networks. The gain rises with both biases.
SYNAPTIC_BIAS, DAC_BIAS = 500, 1000  # from 30 to 800, and from 30 to 1022
REST, THRESHOLD = 80, 150  # in converter units
USUAL_GAIN = 1 / 468  # of weight 1 with these, in thresholds a microsecond; it sizes the probes
LARGEST, PER_CIRCUIT, CIRCUITS = 63, 256, 512
TAU_MEM, TAU_SYN = p.tau_mem * p.step_us, p.tau_syn * p.step_us
SLOWEST = max(TAU_MEM, TAU_SYN)
# Nothing clears a synaptic current, so each sample waits until the last one has died away.
PERIOD = np.ceil(p.duration * p.step_us + p.refractory_us + 20 * SLOWEST)
HALF_TICK = 0.004  # pynn_brainscales rounds input times down
PROBES = 1.5 ** np.arange(8)  # as multiples of the least weight that should fire a neuron
REPEATS, FEWEST_PROBES = 15, 3
ROOM = 1.25  # for the synapses that a lower gain would need


def calibration() -> Any:
    """All circuits get one threshold. calix keeps the result, so only the first run is slow."""
    target = SpikingCalibTarget()
    neurons = target.neuron_target
    neurons.leak.fill(REST)
    neurons.reset.fill(REST)
    neurons.threshold.fill(THRESHOLD)
    neurons.tau_mem.fill(1e-6 * TAU_MEM)
    neurons.refractory_time.fill(1e-6 * p.refractory_us)
    for circuit in halco.iter_all(halco.AtomicNeuronOnDLS):
        neurons.tau_syn[circuit].fill(1e-6 * TAU_SYN)
    neurons.cuba_synin.i_synin_gm, neurons.synapse_dac_bias = SYNAPTIC_BIAS, DAC_BIAS
    with hxcomm.ManagedConnection() as connection:
        return calix.calibrate(target, connection=StatefulConnection(connection)).to_chip()


def rise() -> tuple[Any, Any]:
    """The times and the potentials up to the peak, after an input that starts a slope of 1."""
    times, rate = np.linspace(0, SLOWEST, 4000), 1 / TAU_SYN - 1 / TAU_MEM
    gathered = -np.expm1(-rate * times) / rate if abs(rate) * SLOWEST > 1e-9 else times
    potentials = gathered * np.exp(-times / TAU_MEM)
    return times[: potentials.argmax() + 1], potentials[: potentials.argmax() + 1]


def fitted(weights: Any, spikes: Any) -> tuple[float, float]:
    """A neuron's gain and latency, from its spike time after one input of each weight."""
    times, potentials = rise()
    weights, spikes = weights[np.isfinite(spikes)], spikes[np.isfinite(spikes)]
    if len(spikes) < FEWEST_PROBES:
        return np.nan, np.nan
    gains = np.geomspace(1, 100, 5000) / (potentials[-1] * weights.min())
    latencies = spikes - np.interp(1 / np.outer(gains, weights), potentials, times)
    # Near the peak, a little noise on the threshold moves a spike far, so weak probes count less.
    trust = (weights / weights.max()) ** 2
    means = np.average(latencies, axis=1, weights=trust)
    best = ((latencies - means[:, None]) ** 2 @ trust).argmin()
    return (gains[best], means[best]) if best < len(gains) - 1 else (np.nan, np.nan)


def circuits_for(weights: Any, room: float = 1.0) -> Any:
    """[spiking neuron] how many circuits must be joined to hold its synapses."""
    synapses = np.ceil(abs(weights) / LARGEST).sum(axis=0)
    return np.ceil(np.maximum(room * synapses, 1) / PER_CIRCUIT).astype(int)


def need(good: Any, fault: str, cure: str) -> None:
    if not np.all(good):
        sys.exit(
            f"Error: {np.sum(~good)} neuron(s), of which the first is "
            f"{N_INPUTS + np.argmin(good)}, {fault}. {cure} SYNAPTIC_BIAS in brainscales_chip.py."
        )


class Chip:
    def __init__(self, totals: Any) -> None:
        """`totals` is [neuron, spiking neuron], the summed weights at the assumed gain."""
        roomy = circuits_for(totals, ROOM)
        self.circuits = roomy if roomy.sum() <= CIRCUITS else circuits_for(totals)
        self.groups = [np.flatnonzero(self.circuits == size) for size in np.unique(self.circuits)]
        self.config = calibration()
        assumed = p.gains / p.step_us
        gains, self.latency = self._excitation()
        inhibition = self._inhibition(gains) if (totals < 0).any() else gains
        self.weights = np.rint(totals * assumed / np.where(totals < 0, inhibition, gains))
        low, middle, high = np.percentile(gains / USUAL_GAIN, (0, 50, 100))
        print(
            f"The chip's gain is {middle:.3f} of the usual one (from {low:.3f} to {high:.3f}), "
            f"and its latency is {self.latency:.3f} us. The weights were multiplied by "
            f"{np.median(assumed / gains):.2f} at the median. Far below 1 they lose precision, "
            "which a lower SYNAPTIC_BIAS restores."
        )
        fits = circuits_for(self.weights) <= self.circuits
        need(fits, "have too low a gain for their synapses to make up", "Raise")

    def _excitation(self) -> tuple[Any, float]:
        """[spiking neuron] the slope that weight 1 starts, in thresholds a microsecond."""
        weights = np.rint(PROBES / (USUAL_GAIN * rise()[1][-1]))
        weights = weights[weights <= LARGEST * PER_CIRCUIT]
        spikes = np.array([self._probe(weight) for weight in weights])
        gains, latencies = np.array([fitted(weights, own) for own in spikes.T]).T
        need(np.isfinite(spikes).sum(axis=0) >= FEWEST_PROBES, "hardly fire", "Raise")
        need(np.isfinite(gains), "fire too soon for their gain to be measured", "Lower")
        return gains, float(np.median(latencies))

    def _inhibition(self, gains: Any) -> Any:
        """The same for a negative weight, from how much it holds back a positive one."""
        times, potentials = rise()
        held_back = np.rint(1.5 / (gains * potentials[-1]))
        spikes = self._probe(3 * held_back, -held_back) - self.latency
        slopes = 1 / np.interp(spikes, times, potentials).clip(1e-12)
        found = 3 * gains - slopes / held_back
        need(np.isfinite(spikes) & (found > 0), "have no measurable inhibition", "Change")
        return found

    def _probe(self, *weights: Any) -> Any:
        """[spiking neuron] its median spike time after inputs of these weights at time 0."""
        matrix = np.zeros((len(weights) + N_NEURONS, N_NEURONS))
        for row, weight in enumerate(weights):
            matrix[row] = weight
        places, times = self._play(np.zeros((REPEATS, len(weights))), matrix)
        first = np.full(REPEATS * N_NEURONS, np.inf)
        np.minimum.at(first, places, times)
        return np.median(first.reshape(REPEATS, -1), axis=0)

    def answer(self, inputs: Any) -> tuple[Any, Any]:
        """[sample, spiking neuron] first spikes and counts, from the inputs' times in steps."""
        places, times = self._play(inputs * p.step_us, self.weights)
        steps = np.maximum(times - self.latency, 0) / p.step_us
        return first_spikes(places, steps, len(inputs))

    def _play(self, inputs: Any, weights: Any) -> tuple[Any, Any]:
        """Each spike's place in [sample, spiking neuron], and its time since that sample began.

        The neurons are made in the same way for every run, so that they keep their circuits.
        """
        starts = PERIOD * np.arange(1, len(inputs) + 1)[:, None] + HALF_TICK
        due_ms = [(own[np.isfinite(own)] / 1e3).tolist() for own in (starts + inputs).T]
        pynn.setup(initial_config=self.config)
        try:
            populations = [population(self.circuits[own[0]], len(own)) for own in self.groups]
            source = pynn.Population(len(due_ms), pynn.cells.SpikeSourceArray(spike_times=due_ms))
            senders = [np.arange(len(due_ms)), *(len(due_ms) + own for own in self.groups)]
            for pre, rows in zip([source, *populations], senders, strict=True):
                for post, columns in zip(populations, self.groups, strict=True):
                    connect(pre, post, weights[np.ix_(rows, columns)])
            pynn.run(PERIOD * (len(inputs) + 1) / 1e3)
            neurons, times = np.hstack([np.zeros((2, 0)), *self._spikes(populations)])
        finally:
            pynn.end()
        samples, times = np.divmod(times - PERIOD - HALF_TICK, PERIOD)
        kept = (samples >= 0) & (samples < len(inputs))
        return (samples * N_NEURONS + neurons)[kept].astype(int), times[kept]

    def _spikes(self, populations: list[Any]) -> Iterator[Any]:
        for made, neurons in zip(populations, self.groups, strict=True):
            for train in made.get_data("spikes").segments[0].spiketrains:  # a silent one may lack
                times = 1e3 * train.magnitude
                yield [np.full(len(times), neurons[train.annotations["source_index"]]), times]


def population(circuits: int, size: int) -> Any:
    """CalibHXNeuronCuba is always one circuit, with 256 synapses, so neurons are joined here."""
    joined = Compartment(positions=list(range(circuits)), label="soma")
    cell = create_mc_neuron(f"Joined{circuits}", [joined], single_active_circuit=True)
    made = pynn.Population(size, cell())
    made.record("spikes")
    return made


def connect(pre: Any, post: Any, weights: Any) -> None:
    """pynn_brainscales itself spreads a weight past 63 over several synapses."""
    for receptor, chosen in (("excitatory", weights > 0), ("inhibitory", weights < 0)):
        if chosen.any():
            # While it connects, it looks a weight up by its source's index, which goes wrong
            # unless all sources are listed. So the weights are set afterwards.
            synapse = pynn.synapses.StaticSynapse(weight=0.0)
            connector = pynn.ArrayConnector(chosen)
            made = pynn.Projection(pre, post, connector, synapse, receptor_type=receptor)
            made.set(weight=weights * chosen)
