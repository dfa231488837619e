"""A spike-train network on the ideal chip, which follows the network's own convention."""

from dataclasses import replace
from typing import Any

import numpy as np

from hardware_profiles import Profile
from hardware_profiles.neurons.stepped import exact_profile
from hardware_profiles.schema import MAX_EXACT_SPIKES
from mapper.deployment.deployment import Deployment
from mapper.errors import DoesNotFitError
from mapper.placement.cores import place
from mapper.spike_trains.coding import TrainsCoding, chip_offset, on_chip_levels
from simulator import Population, Program
from simulator.populations import TERMS
from snn_base.convolution import Bundle
from snn_base.projections import Projection
from snn_models.spike_trains.convention import Convention
from snn_models.spike_trains.network import SpikeTrainNetwork
from snn_models.spike_trains.neurons import SteppedLevel


def exact(
    network: SpikeTrainNetwork, profile: Profile, real_valued: bool, steps: int
) -> Deployment:
    """`profile` has no leak and no noise. Its bits per weight and its cores still apply."""
    on_chip, rules = on_chip_levels(network, real_valued), network.convention
    offset = chip_offset(network, on_chip)
    total = network.level_slices[on_chip.stop].stop - offset
    host = TrainsCoding.host_for(network, on_chip, np.zeros(total), steps)
    levels = [_synapses(network.levels[level], offset, profile) for level in on_chip]
    stepped, inputs = [network.stepped[level] for level in on_chip], host.coding.n_inputs
    program = Program(
        profile=exact_profile(profile, rules.fires),
        n_inputs=inputs,
        projections=tuple(synapses for synapses, _ in levels),
        steps=max(steps, 2),
        latency=float(steps),
        weight_units=np.array([unit for _, unit in levels]),
        thresholds=np.concatenate([np.zeros(inputs), *(level.threshold for level in stepped)]),
        inhibition=np.zeros(total),
        relays=np.zeros(0, np.int64),
        cores=np.zeros(total, np.int64),
        uses_readouts=False,
        populations=tuple(_population(level, rules) for level in stepped),
    )
    return Deployment(replace(program, cores=place(program)), host)


def _synapses(level: Projection, offset: int, profile: Profile) -> tuple[Projection, float]:
    """Numbered as on the chip, with the unit that the weights are rounded to, or 0."""
    parts: Any = level.parts
    delayed = any(getattr(part, "delays", None) is not None for part in parts)
    if delayed and profile.continuous and not profile.continuous.delays:
        raise DoesNotFitError(f"The network has delays, but {profile.name} has none. Choose ideal.")
    largest = max(np.abs(part.weights).max(initial=0) for part in parts)
    unit = float(largest / profile.weights.largest) if profile.weights.bits else 0.0
    moved = [
        replace(
            part,
            sources=np.maximum(part.sources - offset, -1),  # padding stays at −1
            weights=np.rint(part.weights / unit) * unit if unit else part.weights,
        )
        for part in parts
    ]
    return moved[0] if len(moved) == 1 else Bundle(tuple(moved)), unit


def _population(level: SteppedLevel, rules: Convention) -> Population:
    return Population(
        current_decay=level.current_decay,
        potential_decay=level.potential_decay,
        bias=level.drive,
        spikes_per_step=(rules.spikes_per_step or MAX_EXACT_SPIKES) if level.resets else 1,
        reset=rules.reset,
        current_gain=level.current_gain,
        potential_gain=level.potential_gain,
        input_bias=level.bias,
        cycle_bias=level.recurrent_bias,
        cycle_bias_from=level.bias_onset,
        start=level.start,
        floor=np.maximum(level.floor, TERMS["floor"]),
        reset_potential=level.reset_potential,
        reset_delay=float(level.reset_delay),
        second_reset=float(rules.second_reset and rules.reset == "subtract"),
        no_reset=None if level.resets else 1.0,
    )
