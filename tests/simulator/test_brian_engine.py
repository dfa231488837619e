import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

import spikeport
from simulator.brian import library, runner
from tests.support import PROFILES, STEPPED, changed, inputs, layered, random_graph


def differences(deployment, x, engine="brian2"):
    """Of every spike, in windows."""
    runs = [spikeport.simulate(deployment, x, engine=name) for name in (engine, "native")]
    theirs, ours = (np.minimum(run.chip_times, deployment.program.latency) for run in runs)
    return (theirs - ours)[:, deployment.program.n_inputs :] / deployment.program.clock.window


def test_stamps_beat_the_grid_a_thousandfold():
    x = inputs(40)
    deployment = spikeport.map(layered([8, 12, 12, 6], delay=0.3), "lif", x, plain=True)
    stamped, on_grid = differences(deployment, x), differences(deployment, x, "brian2-grid")
    assert np.abs(stamped).max() < 1e-4
    assert 1000 * np.sqrt(np.mean(stamped**2)) < np.sqrt(np.mean(on_grid**2))
    assert on_grid[:, -6:].mean() == pytest.approx(1.5e-3, rel=0.2)  # half a step a level


@pytest.mark.parametrize("tau_ratio", [3.0, np.inf])
def test_skip_edges(tau_ratio):
    network, x = spikeport.Network.from_networkx(random_graph(5, (0.3, 3))), inputs(6)
    deployment = spikeport.map(network, "lif", x, plain=True, tau_ratio=tau_ratio)
    assert np.abs(differences(deployment, x)).max() < 1e-4


@pytest.mark.parametrize("profile", ["lif", "loihi1"])
def test_order_and_batching_change_nothing(profile, monkeypatch):
    # A short window leaves spikes in flight and neurons charged when a sample ends.
    network, x = layered([5, 6, 4], delay=0.8), inputs(7)
    deployment = spikeport.map(network, profile, x, plain=True, steps=100, window=2.4)
    together = spikeport.simulate(deployment, x, engine="brian2")
    assert 0 < np.isinf(together.chip_times).mean() < 0.5
    monkeypatch.setattr(runner, "_NEURONS", 2 * deployment.program.n_total)
    in_slots = spikeport.simulate(deployment, x[::-1], engine="brian2")
    assert in_slots.chip_times[::-1] == pytest.approx(together.chip_times, rel=1e-9)
    assert np.array_equal(in_slots.counts[::-1], together.counts)


@pytest.mark.parametrize("profile", STEPPED)
def test_integer_engine_equals_brian2(profile):
    network, x = layered([6, 7, 5, 4], delay=0.5), inputs(12)
    deployment = spikeport.map(network, profile, x, plain=True)
    native, brian = (spikeport.simulate(deployment, x, engine=e) for e in ("native", "brian2"))
    assert np.isfinite(native.times).mean() > 0.9
    assert native == brian


@pytest.mark.parametrize("profile", sorted(set(PROFILES) - set(STEPPED)))
def test_continuous_chips_run_in_brian2_with_the_same_faults(profile):
    network, x = layered([4, 3, 2], delay=0.5), inputs(5)
    deployment = spikeport.map(network, profile, x, plain=True)
    assert np.abs(differences(deployment, x)).max() < 1e-4


def test_jitter_on_every_neuron():
    profile, x = changed("lif", noise__jitter="50 us"), inputs(5)
    deployment = spikeport.map(layered([4, 5, 3]), profile, x, plain=True)
    assert np.abs(differences(deployment, x)).max() < 1e-4


@pytest.mark.skipif(not shutil.which("g++"), reason="no compiler")
def test_only_the_busiest_code_is_compiled_and_gives_the_same_spikes(monkeypatch):
    x = inputs(3)
    deployment = spikeport.map(layered([4, 5, 3]), "loihi1", x, plain=True)
    compiled, real = set(), library.VectorisedCode.compile_block

    def noting(code, block):
        compiled.add(code.template_name)
        return real(code, block)

    monkeypatch.setattr(library.VectorisedCode, "compile_block", noting)
    native = spikeport.simulate(deployment, x)
    assert spikeport.simulate(deployment, x, engine="brian2") == native and not compiled
    monkeypatch.setattr(runner, "COMPILE_FROM_EVENTS", 1000)  # more than the synaptic events
    assert spikeport.simulate(deployment, x, engine="brian2") == native
    assert compiled == {"stateupdate"}


def test_it_is_quiet_and_needs_no_compiler(tmp_path):
    script = """
import signal, sys, warnings, numpy as np, spikeport
from tests.support import inputs, layered
before = signal.getsignal(signal.SIGINT), sys.excepthook
from simulator.brian import library, runner
runner.COMPILE_FROM_EVENTS = 0
deployment = spikeport.map(layered([3, 2]), "ideal", inputs(100), steps=50)
times = spikeport.simulate(deployment, inputs(2), engine="brian2").times
assert np.isfinite(times).all() and not library.has_compiler()
assert before == (signal.getsignal(signal.SIGINT), sys.excepthook)
"""
    broken = {"CC": "/nowhere", "CXX": "/nowhere", "CYTHON_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | broken, capture_output=True
    )
    # A busy machine is slow enough to show progress.
    said = re.sub(rb"\r[\w ]+: [^\r\n]* (left|so far)", b"", done.stderr).strip()
    assert (done.returncode, done.stdout, said) == (0, b"", b"")


@pytest.mark.skipif(not shutil.which("g++") or not shutil.which("make"), reason="no compiler")
def test_standalone_mode_gives_the_same_spikes_and_leaves_brian2_as_it_was(monkeypatch):
    deployment, x = spikeport.map(layered([5, 4, 3]), "loihi1", inputs(100), steps=16), inputs(5)
    monkeypatch.setattr(runner, "_NEURONS", 2 * deployment.program.n_total)
    found = spikeport.simulate(deployment, x, engine="brian2-standalone")
    assert found == spikeport.simulate(deployment, x, engine="brian2")
    assert np.array_equal(found.chip_times, spikeport.simulate(deployment, x).chip_times)
