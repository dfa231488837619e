"""Our engines against other people's simulators, each in a process of its own.

Lava and xylosim need interpreters of their own; see `docs/architecture.md`.
"""

import sys
from argparse import Namespace

import numpy as np
import pytest

import spikeport
from benchmarks.evidence import CHECKS
from tests.peers.launch import gap_to_nest, run_peer, same_spikes, same_trains
from tests.relu_networks import images, small_cnn
from tests.spike_train_networks import random_network, random_spikes
from tests.support import HERE, changed, inputs, interpreter, layered, random_graph


def assert_same_spikes(name, deployment, x, python=sys.executable):
    assert same_spikes(run_peer(name, deployment, x, python)["raster"], deployment, x).all()


@pytest.mark.parametrize(
    ("network", "tau_mem_ms", "tau_syn_ms"),
    [
        (layered([8, 6, 5, 3]), 1000, 1000),
        (layered([8, 6, 5, 3], delay=0.5), 20, 10),
        (spikeport.Network.from_networkx(random_graph(5, (0.3, 3))), 30, 70),
    ],
)
def test_leaky_times_match_nest(network, tau_mem_ms, tau_syn_ms):
    taus = {"continuous__tau_mem": f"{tau_mem_ms} ms", "continuous__tau_syn": f"{tau_syn_ms} ms"}
    x = inputs(4)
    deployment = spikeport.map(network, changed("lif", **taus), x, plain=True)
    assert gap_to_nest(deployment, x) < 1e-9


@pytest.mark.parametrize("steps", [40, 128], ids=["refractory", "self-inhibition"])
def test_loihi1_matches_brian2_loihi(steps):
    x = inputs(10)
    # The emulator needs an object for each delay and threshold, so there are few of both.
    network = layered([6, 5, 4, 3], delay=8 / steps)
    deployment = spikeport.map(
        network, changed("loihi1", cores__thresholds=2), inputs(100), steps=steps
    )
    assert all(block.all_delays.any() for block in deployment.levels)
    assert deployment.program.inhibition.any() == (steps == 128)
    assert_same_spikes("brian2_loihi", deployment, x)


def test_a_convolutional_network_matches_brian2_loihi():
    deployment, x = spikeport.map(small_cnn(), "loihi1", images(100), steps=16), images(5, 1)
    assert_same_spikes("brian2_loihi", deployment, x)


@pytest.mark.peer
@pytest.mark.parametrize("sizes", [[12, 24, 8], [8, 9, 7, 5], [8, 5]])
def test_xylo_matches_xylosim(sizes):
    python, x = interpreter("SPIKEPORT_XYLOSIM_PYTHON"), inputs(100)
    deployment = spikeport.map(layered(sizes), "xylo-audio2", x)
    assert_same_spikes("xylosim", deployment, x, python)


@pytest.mark.peer
def test_loihi1_lava_matches_lava():
    python, x = interpreter("SPIKEPORT_LAVA_PYTHON"), inputs(10)
    deployment = spikeport.map(layered([6, 5, 4, 3], delay=0.5), "loihi1-lava", inputs(100))
    assert_same_spikes("lava", deployment, x, python)


@pytest.mark.peer
@pytest.mark.parametrize(("profile", "peer"), [("xylo-audio2", "xylosim"), ("loihi1-lava", "lava")])
@pytest.mark.parametrize(
    ("plain", "shape"),
    [
        (True, {"reset": "subtract", "bias": True}),
        (False, {"reset": "subtract", "sizes": (8, 12, 10, 4), "alike": False}),
        (False, {"reset": "zero", "kind": "LIF", "bias": True}),
    ],
    ids=["plain", "deep", "zero"],
)
def test_random_recurrent_graphs_match_the_makers_code(profile, peer, plain, shape):
    python, network = interpreter(f"SPIKEPORT_{peer.upper()}_PYTHON"), random_network(1, **shape)
    deployment = spikeport.map(network, profile, random_spikes(samples=200), plain=plain)
    x = random_spikes(1, samples=10)
    assert same_trains(run_peer(peer, deployment, x, python)["raster"], deployment, x).all()


@pytest.mark.parametrize("steps", [40, 128], ids=["refractory", "self-inhibition"])
def test_counts_and_energy_match_sanafe(steps):
    # Two neurons a core spread this network over six tiles, in both directions.
    profile = changed(HERE / "files" / "loihi1-sana-fe.toml", cores__neurons=2)
    deployment = spikeport.map(layered([8, 20, 16, 8]), profile, inputs(100), steps=steps)
    x = inputs(1, seed=2)
    theirs, ours = (
        run_peer("sanafe", deployment, x),
        spikeport.validate(deployment, x, cross_check=0),
    )
    assert ours.counts.spikes + ours.counts.input_spikes == theirs["fired"]
    assert ours.counts.synaptic_events == theirs["synaptic_events"]
    assert ours.counts.messages == theirs["packets"]
    assert ours.counts.hops == theirs["hops"] > 0
    assert ours.counts.active_updates + ours.counts.input_spikes == theirs["updated"]
    in_the_run = ours.energy.joules - ours.energy.parts["reset"]
    assert in_the_run == pytest.approx(theirs["joules"], rel=0.02)


def test_the_evidence_table_says_which_rows_were_not_run(monkeypatch):
    monkeypatch.delenv("SPIKEPORT_LAVA_PYTHON", raising=False)
    checks = {each.measure.__name__: each for each in CHECKS}
    assert checks["lava"].cells(Namespace())[-1] == "Not run: set SPIKEPORT_LAVA_PYTHON"
    assert checks["quartz"].cells(Namespace(probes=None))[-1] == "Not run: give --probes"
    assert float(checks["bisection"].cells(Namespace())[-1].split()[1]) < 1e-9


def test_the_row_on_quartz_prices_its_own_events(tmp_path):
    probes, loads = tmp_path / "probes.csv", tmp_path / "loads.npz"
    columns = "network,cores,t_max,steps,us_per_step,cores_dynamic_mw"
    probes.write_text(f"{columns}\nlenet,11,8,5,2,20\nlenet,48,8,5,9,9\n", encoding="utf-8")
    ones = np.ones((3, 5, 2))  # [image, step, core]
    counts = {"neurons": [100, 100], "spikes": 50 * ones, "events": 200 * ones, "active": 70 * ones}
    np.savez(loads, **{f"c11_t8_{key}": value for key, value in counts.items()})
    (check,) = (each for each in CHECKS if each.measure.__name__ == "quartz")
    # 1,000 × 52 + 500 × 1.7 + 2,000 × 23.6 + 700 × 29 pJ are 120.35 nJ, against 10 µs × 20 mW.
    assert "off by -40 %**" in check.cells(Namespace(probes=probes, loads=loads))[-1]


def test_the_docs_have_every_row_of_the_evidence_table():
    page = (HERE.parent / "docs" / "results.md").read_text(encoding="utf-8")
    for each in CHECKS:
        assert f"| `{each.profile}` | {each.what} | {each.against} |" in page
