"""A key that is added to a rule is ignored by no fast loop and no export."""

from dataclasses import make_dataclass, replace
from functools import cache

import numpy as np
import pytest
from pydantic import create_model

import spikeport
from hardware_profiles import load_profile, neuron_of
from mapper import Runner
from mapper.placement.lava_neuron import lacking
from simulator import Population, SimulationError
from simulator.clocked.float_engine import FloatEngine
from simulator.clocked.integer_engine import IntegerEngine
from simulator.clocked.stream_engine import StreamEngine
from simulator.continuous import event_engine
from spikeport.exporters import spynnaker, xylo
from spikeport.exporters.draft import CannotHoldError
from tests.simulator.test_level_ramp import random_case
from tests.simulator.test_spike_trains import program_of
from tests.simulator.test_stream_engine import restless

TABLES = ["", "current", "potential", "current_decay", "potential_decay", "input_loss"]


def with_new_key(table, path, value):
    """As if the schema had a further key, 0 by default, in the table at `path`."""
    if path:
        inner = with_new_key(getattr(table, path[0]), path[1:], value)
        return table.model_copy(update={path[0]: inner})
    grown = create_model("Grown", __base__=type(table), adaptation=(int, 0))
    return grown.model_construct(**dict(table), adaptation=value)


def changed(program, table, value):
    path = ["stepped", table][: 1 + bool(table)]
    return replace(program, profile=with_new_key(program.profile, path, value))


@cache
def trains_on(chip):
    """Two neurons, with weights that every one of these chips holds."""
    neuron, unit = neuron_of(load_profile(chip)), 2 ** load_profile(chip).stepped.weight_shifts[0]
    own = Population(current_decay=neuron.nearest("current_decay", 0.5), refractory=0)
    return program_of(chip, 1, [[[unit], [unit]]], 64, [own])


def on_xylo(program):
    try:
        return xylo.specification(program)
    except CannotHoldError:
        return None


@cache
def with_kernels():
    return next(p for p, _ in map(random_case, range(50)) if IntegerEngine(p).plan)


OF_SINGLE_SPIKES = {
    "ramp": (with_kernels, lambda p: IntegerEngine(p).ramp),
    "level ramp": (with_kernels, lambda p: IntegerEngine(p).plan),
    "stream": (lambda: restless("loihi1", ())[0], lambda p: StreamEngine(p).sum_mask),
}
OF_TRAINS = {
    "trains": (lambda: trains_on("loihi1"), lambda p: IntegerEngine(p).train_loop),
    "lava": (lambda: trains_on("loihi1-lava"), lambda p: not lacking(p)),
    "xylo": (lambda: trains_on("xylo-audio2"), on_xylo),
    "spynnaker": (lambda: trains_on("spinnaker1"), lambda p: not spynnaker._lacking(p)),
}


@pytest.mark.parametrize("name", OF_SINGLE_SPIKES | OF_TRAINS)
def test_a_new_key_of_the_profile_is_turned_down_once_it_is_set(name):
    make, takes = (OF_SINGLE_SPIKES | OF_TRAINS)[name]
    assert takes(changed(make(), "", 0))
    for table in TABLES:
        assert not takes(changed(make(), table, 1)), table


def with_new_setting(program, value):
    key = ("adaptation", int, None)
    grown = make_dataclass("Grown", [key], bases=(Population,), frozen=True, eq=False)
    own = [grown(**vars(each), adaptation=value) for each in program.populations]
    return replace(program, populations=own)


@pytest.mark.parametrize("name", OF_TRAINS)
def test_a_new_key_of_a_population_is_turned_down_once_it_is_set(name):
    make, takes = OF_TRAINS[name]
    assert takes(with_new_setting(make(), None))
    assert not takes(with_new_setting(make(), 1))


def test_the_float_engine_refuses_a_new_key_of_a_population():
    program = trains_on("spinnaker2-8bit")
    FloatEngine(with_new_setting(program, None))
    with pytest.raises(SimulationError, match="sets adaptation"):
        FloatEngine(with_new_setting(program, 1))


def test_a_chip_with_floats_refuses_a_new_key():
    rule = load_profile("spinnaker2-8bit").stepped
    grown, keys = type(with_new_key(rule, [], 0)), dict(rule) | {"step": None}
    grown(**keys)
    with pytest.raises(ValueError, match="adaptation cannot be set together with float_bits"):
        grown(**keys, adaptation=1)


def test_continuous_time_falls_back_to_one_neuron_at_a_time(trained, monkeypatch):
    x = np.random.default_rng(0).random((4, trained.n_features))
    deployment = spikeport.map(trained, "lif", x)
    wanted, program = Runner(deployment).run(x).chip_times, deployment.program
    monkeypatch.setattr(event_engine.lockstep, "level", None)
    monkeypatch.setattr(event_engine.SampleLanes, "crossings", None)
    program = replace(program, profile=with_new_key(program.profile, ["continuous"], 1))
    found = Runner(replace(deployment, program=program)).run(x).chip_times
    np.testing.assert_allclose(found, wanted, rtol=1e-9)
