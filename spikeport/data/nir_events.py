"""NIR's `EventData`, whose times are in seconds."""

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


def _event_nodes(path: Path) -> list[tuple[str, Any]]:
    import nir

    check_hdf5(path)
    found = [
        (name, events)
        for name, node in nir.read_data(str(path)).nodes.items()
        for events in node.observables.values()
        if type(events) is nir.EventData
    ]
    if not found:
        raise InputError(f"{path} has no EventData; convert gridded spikes with to_event().")
    return found


def read(path: Path, deployment: Deployment) -> dict[str, Any]:
    with reading(path, "NIR event data"):
        found = _event_nodes(path)
        parts = [_events(path, name, events, deployment, len(found)) for name, events in found]
    columns = map(np.concatenate, zip(*parts, strict=True))
    return dict(zip(("sample", "neuron", "time_s"), columns, strict=True))


def read_inputs(path: Path) -> tuple[Ints, Ints, Floats, tuple[int, int], float]:
    """Each spike's sample, neuron and time, the numbers of samples and neurons, and the end."""
    with reading(path, "NIR event data"):
        found = _event_nodes(path)
        named = [events for name, events in found if name.lower() == "input" or len(found) == 1]
        if len(named) != 1:
            raise InputError(f"{path} has {len(found)} sets of events; name one node input.")
        events = named[0]
        sample, place = np.nonzero(events.idx >= 0)
        shape = (len(events.idx), int(events.n_neurons))
        return sample, events.idx[sample, place], events.time[sample, place], shape, events.t_max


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
