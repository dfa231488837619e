"""Brian2's C++ standalone mode: one program is built, and then run once for each slot."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from simulator.brian.library import b2, compiling_with, quietly
from simulator.brian.runner import Model, batches_for, note_inputs, one_at_a_time
from simulator.program import SimulationError, Spikes
from snn_base.compiled import thread_count
from snn_base.values import Floats


def run_standalone(
    model: Model, inputs: Floats, spikes: Spikes, advance: Callable[[int], None]
) -> None:
    batches, model.staged = batches_for(model, len(inputs)), {}
    note_inputs(inputs, spikes)
    with one_at_a_time, quietly(), compiling_with(model.compile_args), _device() as device:
        synapses = model.build(b2.Clock(model.dt_s * b2.second, name="spikeport_clock"))
        network = b2.Network(*model.groups, *synapses, name="spikeport_network")
        network.schedule = list(model.schedule)
        network.run(model.period * model.dt_s * b2.second, namespace={})
        _compile(device)
        fixed = model.staged
        for samples in batches:
            model.staged = dict(fixed)
            model.start(0, samples, inputs[samples])
            _run(device, model)
            model.finish(0, samples, spikes)
            advance(len(np.unique(samples)))


def _run(device: Any, model: Model) -> None:
    assert model.staged is not None
    given = {}
    for (index, name), values in model.staged.items():
        group = model.groups[index]
        view = group.variables[name].get_addressable_value_with_unit(name, group)
        given[view] = b2.Quantity(values, dim=view.dim)
    device.run(_folder().name, with_output=False, run_args=given)
    neurons = model.groups[1]
    names = (name for name in neurons.equations if neurons.variables[name].size == len(neurons))
    model.staged = {(1, name): neurons.variables[name].get_value() for name in names}


def _compile(device: Any) -> None:
    try:
        device.build(_folder().name, run=False, with_output=False)
    except (RuntimeError, OSError) as error:
        raise SimulationError(
            f"Brian2 could not build its standalone program ({str(error)[:80]}). It needs make and "
            "a C++ compiler; install them, or use --engine brian2."
        ) from None


@cache
def _folder() -> "tempfile.TemporaryDirectory[str]":
    """One for the process, so that a later chunk compiles only what has changed."""
    return tempfile.TemporaryDirectory(prefix="spikeport-")


@contextmanager
def _device() -> Iterator[Any]:
    """The user's own device and preferences are put back afterwards."""
    before, settings = b2.get_device(), b2.prefs.devices.cpp_standalone
    jobs, device = settings.extra_make_args_unix, type(b2.all_devices["cpp_standalone"])()
    settings.extra_make_args_unix = [f"-j{thread_count()}"]  # by default there is no limit
    b2.set_device(device, build_on_run=False)
    try:
        yield device
    finally:
        settings.extra_make_args_unix = jobs
        b2.devices.reset_device(before)
