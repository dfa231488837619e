"""The export to sPyNNaker. The opt-in tests use its virtual board, and never a machine."""

import os
import subprocess
import sys

import numpy as np
import pytest

import spikeport
from spikeport.exporters.spynnaker import membrane_tau_ms
from tests.relu_networks import images, small_cnn
from tests.spike_train_networks import random_network, random_spikes
from tests.support import changed, inputs, interpreter, layered, scattered

X = random_spikes(samples=6)
COUNTS = X * np.arange(1, 9, dtype=np.uint8) // 2


def affine(profile="spinnaker1", sizes=(8, 12, 6), **shape):
    return spikeport.map(layered(list(sizes), **shape), profile, inputs(30), plain=True)


def relu(profile="spinnaker1"):
    return spikeport.map(small_cnn(), profile, images(30), steps=16, plain=True)


def trains(profile="spinnaker1", x=X, **shape):
    return spikeport.map(random_network(reset="zero", **shape), profile, x, plain=True)


@pytest.mark.parametrize(
    ("deployed", "words"),
    [
        (lambda: affine("lif"), "continuous time"),
        (lambda: affine(changed("spinnaker1", stepped__fires=">")), "integer rule"),
        (lambda: affine(changed("spinnaker1", cores__neurons=512), (4, 300)), "256 neurons"),
        (lambda: relu("loihi1"), "integer rule"),
        (lambda: trains("loihi2"), "integer rule"),
    ],
)
def test_another_chip_is_refused_with_a_way_out(tmp_path, deployed, words):
    with pytest.raises(spikeport.InputError, match=f"{words}.*--profile spinnaker1"):
        spikeport.export(deployed(), "spynnaker", tmp_path)


def test_a_slowed_down_deployment_sets_the_time_scale(tmp_path):
    spikeport.export(affine(changed("spinnaker1", stepped__step="3 ms")), "spynnaker", tmp_path)
    assert np.load(tmp_path / "parameters.npz")["time_scale"] == 3
    assert "--machine board" in (tmp_path / "README.md").read_text().replace("\n   ", " ")


def test_pynn_sends_a_spinnaker_deployment_to_this_export(tmp_path):
    with pytest.raises(spikeport.InputError, match=r"xport to .*spynnaker"):
        spikeport.export(affine(), "pynn", tmp_path)


def packed_job(folder, x, *flags):
    """The job's script where EBRAINS's client puts it, with nothing else of the export."""
    np.save(folder / "x.npy", x)
    command = [sys.executable, "pack_job.py", "x.npy", "job", *flags]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    (remote := folder.parent / "remote" / "source_code").mkdir(parents=True)
    (folder / "job" / "run.py").rename(remote / "run.py")
    folder.rename(folder.with_name("elsewhere"))
    return remote / "run.py"


_NO_BOARD = """
import sys, host, numpy
numpy.savez(sys.argv[2], x=numpy.load(sys.argv[1]), weights=host.p.weights, flags=sys.argv[3:])
sys.exit(7)
"""


def test_a_job_for_ebrains_needs_only_its_python_file(tmp_path):
    spikeport.export(affine(), "spynnaker", folder := tmp_path / "export")
    (folder / "run.py").write_text(_NO_BOARD)
    weights = np.load(folder / "parameters.npz")["weights"]
    job = packed_job(folder, inputs(3), "--target", "größe {0}'")
    assert subprocess.run([sys.executable, job, "spiNNaker"], cwd=tmp_path).returncode == 7
    seen = np.load(tmp_path / "out.npz")
    assert np.array_equal(seen["x"], inputs(3))
    assert np.array_equal(seen["weights"], weights)
    assert seen["flags"].tolist() == ["--machine", "board", "--target", "größe {0}'"]


def test_a_job_does_not_replace_another_script(tmp_path):
    spikeport.export(affine(), "spynnaker", tmp_path)
    before, command = (tmp_path / "run.py").read_bytes(), ["pack_job.py", "parameters.npz", "."]
    refused = subprocess.run([sys.executable, *command], cwd=tmp_path, capture_output=True)
    assert (refused.returncode, (tmp_path / "run.py").read_bytes()) == (2, before)


@pytest.fixture
def python():
    return interpreter("SPIKEPORT_SPYNNAKER_PYTHON")


def run(python, folder, x, *flags, **environment):
    np.save(folder / "x.npy", x)
    command, env = [python, "run.py", "x.npy", "out.npz", *flags], os.environ | environment
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=600)


CASES = {
    "delays": lambda: (affine(delay=0.5), inputs(5, seed=2)),
    "mixed levels": lambda: (scattered(affine(delay=0.5), 3), inputs(5, seed=2)),
    "mixed decays": lambda: (scattered(trains(bias=True, alike=False), 3), X),
    "one sample": lambda: (affine(), inputs(1, seed=2)),
    "relu": lambda: (relu(), images(3, 1)),
    "own decays and biases": lambda: (trains(bias=True, alike=False), X),
    "no current": lambda: (trains(kind="LIF", last="IF"), X),
    "counts above 1": lambda: (trains(x=COUNTS), COUNTS),
    "a readout that never fires": lambda: (trains(last="CubaLI"), X),
}


@pytest.mark.peer
@pytest.mark.parametrize("case", CASES)
def test_the_compiled_neuron_gives_our_spikes(python, tmp_path, case):
    deployment, x = CASES[case]()
    assert spikeport.simulate(deployment, x).counts[:, deployment.program.n_inputs :].mean() > 0.3
    result = spikeport.export(deployment, "spynnaker", tmp_path, verify=x, python=python)
    assert result.verification.passed


@pytest.mark.peer
@pytest.mark.parametrize("case", ["delays", "own decays and biases"])
def test_a_run_says_that_no_chip_ran_and_its_recording_is_scored(python, tmp_path, case):
    deployment, x = CASES[case]()
    spikeport.export(deployment, "spynnaker", tmp_path)
    assert "No chip runs" in run(python, tmp_path, x).stderr
    recorded = spikeport.validate(deployment, x, recorded=tmp_path / "out.spikes.npz")
    simulated = spikeport.validate(deployment, x, cross_check=0)
    assert recorded.deviation == simulated.deviation
    assert recorded.counts.spikes == simulated.counts.spikes


_SET_UP = """
import numpy as np
from spinnaker_core import Core, Encoded, Population, read_binary
taus = np.load("taus.npy") * 2**15
cells, ones = np.zeros((len(taus), 9)), np.full(6 * len(taus), 2**15)
cells[:, 2], cells[:, 3], cells[:, 8] = taus, taus, 2**15
encoded = Encoded(taus, ([1], cells.ravel(), ones), [15, 15])
np.save("kept.npy", Population(Core(read_binary()), encoded, 1).constants()[2])
"""


@pytest.mark.peer
def test_the_binary_derives_every_decay_of_the_potential_that_the_profile_allows(python, tmp_path):
    spikeport.export(affine(), "spynnaker", tmp_path)
    choices = spikeport.profiles("spinnaker1").stepped.potential_decays
    lost = np.arange(choices.least, choices.most + 1)
    np.save(tmp_path / "taus.npy", membrane_tau_ms(lost / 2**15))
    subprocess.run([python, "-c", _SET_UP], cwd=tmp_path, check=True, timeout=600)
    assert np.array_equal(np.load(tmp_path / "kept.npy"), 2**15 - lost)


@pytest.mark.peer
def test_the_spikes_follow_from_what_spynnaker_encodes(python, tmp_path):
    """With a coarser shift, only sPyNNaker's rounding of the weights can change them."""
    deployment, x = CASES["own decays and biases"]()
    spikeport.export(deployment, "spynnaker", tmp_path)
    stored, counts = dict(np.load(tmp_path / "parameters.npz")), []
    for summed_weight in (stored["summed_weight"], 2**29):
        np.savez(tmp_path / "parameters.npz", **stored | {"summed_weight": summed_weight})
        assert run(python, tmp_path, x).returncode == 0
        counts.append(np.load(tmp_path / "out.npz")["counts"])
    assert not np.array_equal(*counts)


@pytest.mark.peer
def test_a_core_that_spynnaker_splits_is_an_error(python, tmp_path):
    spikeport.export(affine(sizes=(4, 300)), "spynnaker", tmp_path)
    assert run(python, tmp_path, x := inputs(1)[:, :4]).returncode == 0
    stored = dict(np.load(tmp_path / "parameters.npz"))
    np.savez(tmp_path / "parameters.npz", **stored | {"cores": 0 * stored["cores"]})
    assert "300 neurons of core 0 over 2 cores" in run(python, tmp_path, x).stderr


@pytest.mark.peer
def test_the_users_settings_count_only_on_a_board(python, tmp_path):
    """These name a virtual board that is too small to exist."""
    spikeport.export(affine(), "spynnaker", folder := tmp_path / "export")
    settings = "[Machine]\nvirtual_board = True\nversion = 5\nwidth = 3\nheight = 3\n"
    (tmp_path / ".spynnaker.cfg").write_text(settings)
    home = {"HOME": str(tmp_path)}
    on_board = run(python, folder, inputs(2), "--machine", "board", **home)
    assert on_board.returncode
    assert "gives no spikes" in on_board.stderr
    assert not (folder / "out.npz").exists()
    assert run(python, folder, inputs(2), **home).returncode == 0


@pytest.mark.peer
def test_samples_without_a_spike_run(python, tmp_path):
    result = spikeport.export(trains(), "spynnaker", tmp_path, verify=0 * X, python=python)
    assert result.verification.same_spike_counts


_BUFFERS = """
import numpy as np, run
from spinn_front_end_common.interface.buffer_management.buffer_manager import BufferManager
inputs, loaded = np.load("inputs.npy"), []
with run.virtual_board():
    network = run.Network(inputs)
    for counts in inputs:
        network.play(counts, len(counts) + 2)
        keys = 0
        for core in network.source._vertex.machine_vertices:
            for region in list(core.send_buffers):  # as sPyNNaker fills a board's memory
                room = core.get_region_buffer_size(region)
                while room > 16 and core.is_next_timestamp(region):
                    message = BufferManager._create_message_to_send(None, 256, core, region)
                    room, keys = room - len(message.bytestring), keys + message.n_elements
                core.rewind(region)
        loaded.append(keys)
        run.sim.reset()
    run.sim.end()
np.save("loaded.npy", loaded)
"""


@pytest.mark.peer
def test_the_input_buffer_holds_each_sample_after_a_silent_one(python, tmp_path):
    spikeport.export(affine(sizes=(300, 4)), "spynnaker", tmp_path)
    counts = np.zeros((3, 5, 300), np.int32)
    counts[1], counts[2, 4, -1] = np.random.default_rng(0).integers(4, size=(5, 300)), 1
    np.save(tmp_path / "inputs.npy", counts)
    subprocess.run([python, "-c", _BUFFERS], cwd=tmp_path, check=True, timeout=600)
    assert np.array_equal(np.load(tmp_path / "loaded.npy"), counts.sum(axis=(1, 2)))


@pytest.mark.peer
def test_a_job_for_ebrains_gets_as_far_as_the_board(python, tmp_path):
    spikeport.export(affine(), "spynnaker", folder := tmp_path / "export")
    (tmp_path / ".spynnaker.cfg").write_text("[Machine]\nvirtual_board = True\nversion = 5\n")
    command, env = [python, packed_job(folder, inputs(2))], os.environ | {"HOME": str(tmp_path)}
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert "gives no spikes" in done.stderr
