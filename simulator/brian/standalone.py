"""Brian2's C++ standalone mode: one program is built, and then run once for each slot."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from simulator.brian.library import b2, preferring, quietly
from simulator.brian.runner import Model, batches_for, note_inputs
from simulator.program import SimulationError
from simulator.spikes import Spikes
from snn_base.compiled import thread_count
from snn_base.values import Floats


def run_standalone(
    model: Model, inputs: Floats, spikes: Spikes, advance: Callable[[int], None]
) -> None:
    batches, model.staged = batches_for(model, len(inputs)), {}
    note_inputs(inputs, spikes)
    device = type(b2.all_devices["cpp_standalone"])()
    with model.building(_using(device)) as clock:
        model.run(model.period, *model.build(clock))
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
def _using(device: Any) -> Iterator[None]:
    """The user's own device and preferences are put back afterwards."""
    before, jobs = b2.get_device(), [f"-j{thread_count()}"]  # by default there is no limit
    b2.set_device(device, build_on_run=False)
    try:
        with quietly(), preferring("devices.cpp_standalone.extra_make_args_unix", jobs):
            yield
    finally:
        b2.devices.reset_device(before)
