"""A spike-train network on the ideal chip, which follows each level's own rule."""

from dataclasses import replace
from typing import Any

import numpy as np

from hardware_profiles import Profile
from hardware_profiles.neurons.stepped import exact_profile
from hardware_profiles.schema import MAX_EXACT_SPIKES
from mapper.deployment.deployment import Deployment
from mapper.errors import DoesNotFitError
from mapper.placement.cores import place
from mapper.spike_trains.coding import TrainsCoding
from mapper.spike_trains.division import chip_offset, on_chip_levels
from simulator import Population, Program
from simulator.populations import TERMS
from snn_base.convolution import Bundle
from snn_base.projections import Projection
from snn_models.spike_trains.level import LeakyLevel
from snn_models.spike_trains.network import SpikeTrainNetwork


def exact(
    network: SpikeTrainNetwork, profile: Profile, real_valued: bool, steps: int
) -> Deployment:
    """`profile` has no leak and no noise. Its bits per weight and its cores still apply."""
    on_chip = on_chip_levels(network, real_valued)
    offset = chip_offset(network, on_chip)
    total = network.level_slices[on_chip.stop].stop - offset
    host = TrainsCoding.host_for(network, on_chip, np.zeros(total), steps)
    levels = [_synapses(network.levels[level], offset, profile) for level in on_chip]
    nodes, inputs = [network.nodes[level] for level in on_chip], host.coding.n_inputs
    fires = ">=" if all(node.fires == ">=" for node in nodes) else ">"
    program = Program(
        profile=exact_profile(profile, fires),
        n_inputs=inputs,
        projections=tuple(synapses for synapses, _ in levels),
        steps=max(steps, 2),
        latency=float(steps),
        weight_units=np.array([unit for _, unit in levels]),
        thresholds=np.concatenate([np.zeros(inputs), *(node.threshold for node in nodes)]),
        inhibition=np.zeros(total),
        relays=np.zeros(0, np.int64),
        cores=np.zeros(total, np.int64),
        uses_readouts=False,
        populations=tuple(_population(node, fires) for node in nodes),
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


def _population(level: LeakyLevel, fires: str) -> Population:
    """`fires` is the profile's rule."""
    own = level.terms._asdict() | {"floor": np.maximum(level.floor, TERMS["floor"])}
    del own["threshold"]  # which the program holds
    return Population(
        **own,
        spikes_per_step=level.spikes_per_step or MAX_EXACT_SPIKES,
        reset=level.reset,
        reset_delay=float(level.reset_delay),
        second_reset=float(level.second_reset),
        no_reset=1.0 if level.no_reset else None,
        at_threshold=1.0 if level.fires != fires else None,
    )
