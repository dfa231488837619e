"""The seams between the parts: what an engine can see, and what users' programs rely on."""

import ast
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from torch import nn

import spikeport
from mapper.deployment.coding import Coding
from simulator.clocked.fast import ramp_tiles
from snn_base.projections import Dense, Sparse
from snn_models.model import Model
from spikeport.data import loading
from tests.support import inputs, layered, write_table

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
    calls, tiles_of = [], ramp_tiles.tiles_of
    monkeypatch.setattr(ramp_tiles, "tiles_of", lambda *given: calls.append(1) or tiles_of(*given))
    monkeypatch.setattr("snn_base.rows._CHUNK_VALUES", 1)
    spikeport.validate(deployment, inputs(200, 2), cross_check=0)
    assert len(calls) == 2  # for 13 chunks, and for the figure of the potentials


def test_the_forms_of_a_projection_hold_the_same_synapses():
    matrix = np.array([[1.0, 0, 2], [0, 0, 3]])
    listed = Sparse.from_matrix(matrix, first_source=4)
    assert listed.fastest == Dense([4, 6], matrix[:, [0, 2]].T)
    assert Dense([4, 5, 6], matrix.T).sparse == listed
    assert isinstance(Sparse.from_matrix(matrix, delay=matrix).fastest, Sparse)


def test_a_change_to_a_deployment_reaches_the_part_that_holds_the_value():
    deployment = spikeport.map(layered([5, 4]), "loihi1", inputs(100), steps=16)
    longer = deployment.changed(latency=30.0, window=9.0, clip=(0, 1))
    assert (longer.program.latency, longer.coding.window, longer.host.clip) == (30, 9, (0, 1))
    assert longer.coding.clock.latency == 30
    assert pickle.loads(pickle.dumps(deployment)) == deployment != longer


ROOT = Path(__file__).parent.parent
FORKS = (
    "mapper/kinds.py",
    "spikeport/data/loading.py",
    "spikeport/analysis/validation/recorded.py",
    "spikeport/exporters/families.py",
)
MAY_ASK = ("spikeport/readers/", "spikeport/store/", *FORKS)
# Once, these told a ReLU network from the others.
TELLING = {"references", "clipped", "model_kind", "kind"}


def kinds():
    found = [Model, Coding]
    for kind in found:
        found += kind.__subclasses__()
    return {kind.__name__: kind for kind in found[2:]}


def asks_for_a_kind(tree):
    """The lines that test a value's class against a kind, or branch on a sign of one."""
    for node in ast.walk(tree):
        tested = getattr(node, "test", None)
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("isinstance", "issubclass"):
            tested = node.args[1]
        elif isinstance(node, ast.MatchClass):
            tested = node.cls
        for part in ast.walk(tested) if tested else ():
            on_a_value = isinstance(part, ast.Attribute) and ast.unparse(part.value) != "self"
            named = getattr(part, "id", None) or getattr(part, "attr", None)
            if named in kinds() or (
                on_a_value and named in TELLING and "dtype" not in ast.unparse(part)
            ):
                yield part.lineno


def test_only_the_readers_the_store_and_the_forks_ask_for_a_models_kind():
    sources = [
        p for name in ("mapper", "simulator", "spikeport") for p in (ROOT / name).rglob("*.py")
    ]
    asking = {
        str(path.relative_to(ROOT)): lines
        for path in sources
        if (lines := list(asks_for_a_kind(ast.parse(path.read_text()))))
    }
    assert "spikeport/store/own_format.py" in asking  # so the search does find such lines
    assert {name: lines for name, lines in asking.items() if not name.startswith(MAY_ASK)} == {}


def flags_of(classes):
    """The constants that are true for one of the classes alone, and so only stand for its kind."""
    owners = {}
    for kind in classes:
        stored = getattr(kind, "__dataclass_fields__", {})
        for name, value in vars(kind).items():
            if value is True and not (name in stored and stored[name].type is bool):
                owners.setdefault(name, []).append(kind.__name__)
    return {name: found for name, found in owners.items() if len(found) == 1}


def test_no_flag_stands_for_a_kind():
    leaking = type("Leaking", (), {"whole_trains": True})
    variants = spikeport.Network.__subclasses__()  # of one kind, which its own folders tell apart
    classes = [kind for kind in kinds().values() if not issubclass(kind, tuple(variants))]
    assert flags_of([*classes, leaking]) == {"whole_trains": ["Leaking"]}


def test_a_deployment_holds_the_users_model_unchanged():
    signed = spikeport.SignedNetwork.from_layers(
        (np.eye(4), None), [[[2, -1, 1, 1], [1, 1, -3, 1]]], (np.eye(2), None)
    )
    signed = replace(signed, last_spike=9.0)
    deployment = spikeport.map(signed, "ideal", inputs(50))
    assert deployment.source.network is signed
    coding = deployment.coding
    assert (signed.horizon, coding.horizon, coding.last_spike) == (None, None, 9)


@pytest.mark.parametrize("command", ["validate", "map", "predict"])
def test_data_is_parsed_once(command, monkeypatch, tmp_path):
    calls, read = [], loading.read_table
    monkeypatch.setattr(loading, "read_table", lambda *given: calls.append(1) or read(*given))
    table = write_table(tmp_path / "x.csv", **dict(zip("abcd", inputs(60).T, strict=True)))
    module = nn.Sequential(nn.Linear(4, 3), nn.ReLU(), nn.Linear(3, 2))
    {
        "validate": lambda: spikeport.validate(module, table, profile="ideal", cross_check=0),
        "map": lambda: spikeport.map(module, "ideal", table, input_spikes=tmp_path / "in.npz"),
        "predict": lambda: spikeport.predict(module, table),
    }[command]()
    assert len(calls) == 1
