"""The seams between the parts: what an engine can see, and what users' programs rely on."""

import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import spikeport
from simulator import integer_engine
from snn_base.projections import Dense, Sparse
from tests.support import inputs, layered

RUN_ALONE = """
import pickle, sys
from simulator import Spikes
from simulator.chip import Batch, Circuits
from simulator.engines import prepare
program, inputs = pickle.load(sys.stdin.buffer)
spikes = Spikes.blank(program, len(inputs))
prepare(program, "native").run(Batch(inputs, Circuits(program)), spikes)
assert not {"snn_models", "mapper", "spikeport"} & set(sys.modules)
pickle.dump(spikes.chip_times, sys.stdout.buffer)
"""


@pytest.mark.parametrize("profile", ["lif", "loihi1"])
def test_a_program_runs_in_a_process_that_never_loads_the_mathematics(profile):
    x = inputs(30)
    deployment = spikeport.map(layered([5, 4, 3]), profile, x)
    given = pickle.dumps((deployment.program, deployment.encode(x)[1]))
    done = subprocess.run([sys.executable, "-c", RUN_ALONE], input=given, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert np.array_equal(pickle.loads(done.stdout), spikeport.simulate(deployment, x).chip_times)


def test_an_engine_is_not_prepared_again_for_each_chunk(monkeypatch):
    deployment = spikeport.map(layered([5, 4]), "loihi1", inputs(100))
    calls, wiring = [], integer_engine.wiring_of
    monkeypatch.setattr(
        integer_engine, "wiring_of", lambda *given: calls.append(1) or wiring(*given)
    )
    monkeypatch.setattr("spikeport.data.samples._CHUNK_VALUES", 1)
    spikeport.validate(deployment, inputs(200, 2), cross_check=0)
    assert len(calls) == 2  # for 13 chunks, and for the figure of the potentials


def test_the_forms_of_a_projection_hold_the_same_synapses():
    matrix = np.array([[1.0, 0, 2], [0, 0, 3]])
    listed = Sparse.from_matrix(matrix, first_source=4)
    assert listed.fastest == Dense([4, 6], matrix[:, [0, 2]].T)
    assert Dense([4, 5, 6], matrix.T).sparse == listed
    assert isinstance(Sparse.from_matrix(matrix, delay=matrix).fastest, Sparse)


def test_a_deployment_offers_what_its_parts_have():
    deployment = spikeport.map(layered([5, 4]), "loihi1", inputs(100), steps=16)
    assert (deployment.steps, deployment.chip_window, deployment.n_inputs) == (16, 16, 5)
    assert deployment.outputs.tolist() == [5, 6, 7, 8]
    longer = replace(deployment, duration=30.0, window=9.0)
    assert (longer.duration, longer.program.latency, longer.window) == (30, 30, 9)
    assert pickle.loads(pickle.dumps(deployment)) == deployment
    with pytest.raises(AttributeError, match="no attribute 'weights'"):
        _ = deployment.weights


def test_a_deployment_can_be_made_from_the_released_keywords():
    deployment = spikeport.map(layered([4, 5, 3]), "loihi1", inputs(20), plain=True)
    names = (
        "profile encoder levels outputs decoder original_decoder clip window steps duration "
        "weight_units thresholds inhibition lags relays cores"
    )
    made = spikeport.Deployment(**{name: getattr(deployment, name) for name in names.split()})
    assert made == deployment.without_source() != deployment
