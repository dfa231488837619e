"""A spike-train deployment as the plain arrays that `scripts/trains.py` reads."""

from typing import Any

import numpy as np

from mapper import Deployment


def host_parameters(deployment: Deployment) -> dict[str, Any]:
    coding: Any = deployment.coding
    network = coding.network
    sizes = [level.size for level in network.levels]
    late = np.repeat([node.recorded_late for node in network.nodes], sizes)
    arrays = {
        "features": network.n_features,
        "references": coding.references,
        "first_level": coding.first_level,
        "stop_level": coding.stop_level,
        "model_ends": np.array([level.stop for level in network.level_slices]),
        "model_outputs": network.outputs,
        "readout": network.readout,
        "constant_steps": network.constant_steps or 0,
        "constant_neurons": network.constant_neurons,
        "carry_over": network.carry_over,
        "model_spiking": np.repeat([node.spiking for node in network.nodes], sizes),
        "read_late": late[network.outputs - network.n_inputs],
    }
    for level in (*range(coding.first_level), *range(coding.stop_level, len(network.levels))):
        arrays |= {f"host{level}_{key}": value for key, value in _level(network, level).items()}
    return arrays


def _level(network: Any, level: int) -> dict[str, Any]:
    synapses = network.levels[level].sparse
    closes_a_cycle = synapses.sources >= network.level_slices[level + 1].start
    node = network.nodes[level]
    return (
        node.terms._asdict()
        | node.firing._asdict()
        | {
            "max_pool": node.max_pool,
            "sources": synapses.sources,
            "targets": synapses.targets,
            "weights": synapses.weights,
            "delays": synapses.all_delays.astype(np.int64) + closes_a_cycle,
        }
    )
