"""Other tools' files of events, as samples."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from spikeport.access import reading
from spikeport.arrays import check_hdf5
from spikeport.data import nir_events
from spikeport.data.binning import binned
from spikeport.data.samples import Samples
from spikeport.data.spike_lists import NIR_SUFFIXES
from spikeport.errors import InputError, first_line
from spikeport.portable.events import first_spikes, whole_numbers
from spikeport.portable.text_cells import coded

_FROM_PYTHON = "pass the events to Spikeport in Python, or save t, x, y and p with numpy.savez"
# The name of such a file does not say how its camera lays out an address.
_BY_CAMERA = (".aedat", ".dat", ".raw")
EVENT_SUFFIXES = (*NIR_SUFFIXES, ".bin", ".aedat4", *_BY_CAMERA)


def read_events(path: Path, network: Any) -> Samples:
    """For a spike-train network."""
    if path.suffix.lower() not in NIR_SUFFIXES:
        return binned(_camera(path), str(path), network)
    if events := _heidelberg(path):
        return binned(events[0], str(path), network, count=events[1])
    return _from_nir(path, network)


def read_first_spikes(path: Path, inputs: int) -> Samples:
    """For a model that takes spike times. `inputs` may be 0, to take as many as the file has."""
    name, labels = str(path), None
    if found := _heidelberg(path):
        (events, count), labels = found, found[0].get("labels")
        neuron = whole_numbers(events["neuron"], name, "neuron", 0)
        sample, time, width = events["sample"], events["t"] / 1e6, int(neuron.max(initial=0)) + 1
    else:
        sample, neuron, time, (count, width) = nir_events.read_inputs(path)
    x, warnings = first_spikes(sample, neuron, time, (count, inputs or width), name)
    y, classes = coded(labels, f"{name}: the labels")
    return Samples(name, x, y, class_names=classes, warnings=warnings, spike_times=True)


def _heidelberg(path: Path) -> tuple[dict[str, Any], int] | None:
    """The events and the number of samples, if the file is laid out as SHD and SSC are."""
    import h5py

    with reading(path, "NIR event data or HDF5 spikes"), h5py.File(path, "r") as file:
        if "spikes" not in file:
            return None
        check_hdf5(path)
        if "spikes/times" not in file or "spikes/units" not in file:
            raise InputError(f"{path} needs spikes/times and spikes/units, with a row per sample.")
        times, units = file["spikes/times"][()], file["spikes/units"][()]
        counts = [len(row) for row in times]
        if counts != [len(row) for row in units]:
            raise InputError(f"{path}: spikes/times and spikes/units must have rows of one length.")
        # The files hold seconds in half precision, which Tonic cuts to whole microseconds.
        events = {
            "sample": np.repeat(np.arange(len(counts)), counts),
            "t": np.floor(np.concatenate(times, dtype=float) * 1e6),
            "neuron": np.concatenate(units),
        }
        if "labels" in file:
            if (labels := file["labels"][()]).shape[:1] != (len(counts),):
                raise InputError(
                    f"{path} has labels of shape {labels.shape}; give one for each of its "
                    f"{len(counts):,} samples."
                )
            events["labels"] = labels
        return events, len(counts)


def _from_nir(path: Path, network: Any) -> Samples:
    found = nir_events.input_data(path)
    if found.n_neurons != network.n_features:
        raise InputError(
            f"{path} has events of {found.n_neurons:,} neurons, but the network has "
            f"{network.n_features:,} inputs. Give the data on which it was trained."
        )
    if nir_events.is_gridded(found):
        if not math.isclose(found.dt, network.bin_s, rel_tol=1e-6):
            raise InputError(
                f"{path} has steps of {found.dt:g} s, but each step of the network takes "
                f"{network.bin_s:g} s of data. Give --bin {found.dt:g} to feed it one step at a "
                "time, or save the data in the network's steps."
            )
        return Samples(str(path), found.data)
    sample, neuron, time, values = nir_events.listed_events(found)
    events = {"sample": sample, "neuron": neuron, "time": time, "duration": found.t_max}
    return binned(events, str(path), network, count=found.n_samples, values=values)


def _camera(path: Path) -> dict[str, Any]:
    """One recording, read by Tonic."""
    if (suffix := path.suffix.lower()) in _BY_CAMERA:
        raise InputError(
            f"{path} is in a format whose layout depends on the camera. Read it with Tonic (pip "
            f"install tonic; see tonic.io and tonic.datasets), and then {_FROM_PYTHON}."
        )
    with reading(path, "an event camera's recording"):
        try:
            from tonic import io

            if suffix == ".aedat4":
                events = io.read_aedat4(str(path))
            else:
                events = io.read_mnist_file(str(path), io.events_struct)
        except ImportError as error:
            packages = "tonic aedat" if suffix == ".aedat4" else "tonic"
            raise InputError(
                f"{path} is named like an event camera's recording, which Spikeport reads with "
                f"Tonic ({first_line(error)}). Run pip install {packages}, or read it yourself "
                f"and {_FROM_PYTHON}."
            ) from None
    return {"p" if key == "on" else key: events[key] for key in events.dtype.names}
