"""DATA as a list of spike events, in NIR's format or as arrays."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from spikeport.data import nir_events
from spikeport.data.samples import Samples
from spikeport.portable.events import (
    first_spikes,
    names_events as names_events,
    rows_of_events,
)


def from_nir(path: Path, inputs: int) -> Samples:
    """NIR event data has no labels."""
    sample, neuron, time, (count, width) = nir_events.read_inputs(path)
    x, notes = first_spikes(sample, neuron, time, (count, inputs or width), str(path))
    return Samples(str(path), x, notes=notes, spike_times=True)


def from_events(arrays: Mapping[str, Any], name: str, inputs: int, target: Any = None) -> Samples:
    return Samples(**vars(rows_of_events(arrays, name, inputs, target)))
