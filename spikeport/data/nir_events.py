"""NIR's data files, whose times are in seconds."""

import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mapper import Deployment
from snn_base.values import Floats, Ints
from spikeport.access import reading
from spikeport.arrays import check_hdf5
from spikeport.errors import InputError

NOMINAL_STEP_S = 1e-3  # what a step counts as in such a file, on a chip that has no fixed one


def to_bytes(events: Sequence[Any], n_neurons: int, duration_s: float) -> bytes:
    """From the sample, neuron and time of each spike, in the order of the samples."""
    import nir

    sample, neuron, time = events
    counts = np.bincount(sample, minlength=1)
    places = (sample, np.arange(len(sample)) - (np.cumsum(counts) - counts)[sample])
    shape = (len(counts), max(int(counts.max()), 1))
    neurons, times = np.full(shape, -1), np.full(shape, np.inf)
    neurons[places], times[places] = neuron, time
    spikes = nir.NIRNodeData({"spikes": nir.EventData(neurons, times, n_neurons, duration_s)})
    buffer = io.BytesIO()
    nir.write_data(buffer, nir.NIRGraphData({"neurons": spikes}))
    return buffer.getvalue()


def _observed(path: Path) -> list[tuple[str, Any]]:
    import nir

    check_hdf5(path)
    nodes = nir.read_data(str(path)).nodes
    return [(name, data) for name, node in nodes.items() for data in node.observables.values()]


def _are_spikes(data: Any) -> bool:
    return data.data.dtype == bool if is_gridded(data) else not hasattr(data, "value")


def is_gridded(data: Any) -> bool:
    return hasattr(data, "dt")


def _event_nodes(path: Path) -> list[tuple[str, Any]]:
    found = [each for each in _observed(path) if _are_spikes(each[1]) and not is_gridded(each[1])]
    if not found:
        raise InputError(f"{path} has no EventData; convert gridded spikes with to_event().")
    return found


def read(path: Path, deployment: Deployment) -> dict[str, Any]:
    with reading(path, "NIR event data"):
        found = _event_nodes(path)
        parts = [_events(path, name, events, deployment, len(found)) for name, events in found]
    sample, neuron, time = map(np.concatenate, zip(*parts, strict=True))
    timed = deployment.program.neuron.unit_seconds is not None
    times = {"time_s": time} if timed else {"time_steps": time / NOMINAL_STEP_S}
    return {"sample": sample, "neuron": neuron, **times}


def input_data(path: Path) -> Any:
    """The data of the node named input, or of the only node. Spikes come before other values."""
    with reading(path, "NIR event data"):
        found = _observed(path)
    found = [each for each in found if each[0].lower() == "input"] or found
    found = [each for each in found if _are_spikes(each[1])] or found
    if len(found) != 1:
        raise InputError(f"{path} has {len(found)} sets of events; name one node input.")
    return found[0][1]


def listed_events(data: Any) -> tuple[Ints, Ints, Floats, Floats | None]:
    """Each event's sample, neuron and time, and its value if it has one."""
    if is_gridded(data):
        sample, step, neuron = np.nonzero(data.data)
        return sample, neuron, step * data.dt, None
    places = np.nonzero(data.idx >= 0)
    values = data.value[places] if hasattr(data, "value") else None
    return places[0], data.idx[places], data.time[places], values


def read_inputs(path: Path) -> tuple[Ints, Ints, Floats, tuple[int, int]]:
    """Each spike's sample, neuron and time, and the numbers of samples and neurons."""
    if not _are_spikes(data := input_data(path)):
        raise InputError(
            f"{path} holds values, but this model takes spike times. Save them as EventData."
        )
    return *listed_events(data)[:3], (data.n_samples, int(data.n_neurons))


def _events(path: Path, name: str, events: Any, deployment: Deployment, nodes: int) -> Any:
    numbers = _numbers(name, events.n_neurons, deployment, nodes)
    if numbers is None:
        raise InputError(
            f"{path}: node {name!r} has {events.n_neurons} neurons, which matches nothing in the "
            f"deployment. Name the nodes level1, level2, …, or give one node with the "
            f"{len(deployment.coding.outputs)} output neurons or all {deployment.program.n_total}."
        )
    sample, place = np.nonzero(events.idx != -1)
    neuron = events.idx[sample, place]
    if (unknown := neuron[(neuron < 0) | (neuron >= len(numbers))]).size:
        raise InputError(f"{path}: node {name!r} of {len(numbers)} has neuron {unknown[0]}.")
    return sample, numbers[neuron], events.time[sample, place]


def _numbers(name: str, size: int, deployment: Deployment, nodes: int) -> Ints | None:
    """The deployment's number for each neuron of a node."""
    every = np.arange(deployment.program.n_total)
    choices = (
        [deployment.coding.outputs, every[deployment.program.n_inputs :], every]
        if nodes == 1
        else []
    )
    if match := re.fullmatch(r"level[_ ]?(\d+)|input", name.lower()):
        level = int(match[1] or 0)
        choices = [every[numbers] for numbers in deployment.program.level_slices[level : level + 1]]
    return next((numbers for numbers in choices if len(numbers) == size), None)
