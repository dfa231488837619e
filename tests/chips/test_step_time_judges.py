"""SANA-FE judges our loads and step times, and the rows on Quartz's times compute what they say."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import sanafe
import yaml

import spikeport
from benchmarks.evidence import quartz_period, quartz_step
from mapper import Runner
from mapper.placement.load_counter import LoadCounter
from tests.peers.launch import run_peer
from tests.relu_networks import images, small_cnn
from tests.support import inputs, layered

NETWORKS = {
    "affine": lambda: (layered([8, 40, 30, 8]), inputs(50), 70),  # with self-inhibition
    "relu": lambda: (small_cnn(), images(30), 16),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_sanafe_finds_our_loads_and_times_where_cores_mix_levels(name):
    model, x, steps = NETWORKS[name]()
    deployment = spikeport.map(model, "loihi1", x, steps=steps, plain=True)
    cores = np.random.default_rng(0).integers(6, size=deployment.program.n_total)
    cores[: deployment.program.n_inputs] = -1
    deployment = replace(deployment, program=replace(deployment.program, cores=cores))
    theirs, counter = run_peer("sanafe", deployment, x[:1]), LoadCounter(deployment.program)
    run = counter.run_of(Runner(deployment).run(x[:1].reshape(1, -1)))
    ours = counter.loads(run)
    for key in ("sent", "received", "events"):
        assert theirs[key].any(axis=0).all()
        np.testing.assert_allclose(getattr(ours, key), theirs[key], atol=1e-9)
    # Six cores take two tiles. Our active neurons are an estimate for each step and core.
    busiest = (theirs["send_seconds"] + theirs["receive_seconds"]).max(axis=1)
    found = counter.step_seconds(run) - 1e-6
    assert found.sum() / busiest.sum() == pytest.approx(1, abs=0.02)
    assert np.abs(found - busiest).sum() < 0.05 * busiest.sum()
    updated = theirs["updated"] - deployment.program.n_inputs
    assert ours.active.sum() == pytest.approx(updated, rel=1e-3)


def test_the_prices_are_those_of_sanafe():
    stock = Path(sanafe.__file__).parent / "examples" / "loihi.yaml"
    chip = yaml.safe_load(stock.read_text(encoding="utf-8"))["architecture"]
    core, theirs = chip["tile"][0]["core"][0], {}
    for unit in ("axon_in", "soma", "synapse", "axon_out"):
        theirs |= core[unit][0]["attributes"]
    ours = spikeport.profiles("loihi1").step_time
    names = {
        "neuron_update": "access_neuron",
        "active_update": "update_neuron",
        "spike": "spike_out",
        "message_sent": "message_out",
        "message_received": "message_in",
        "synaptic_event": "process_spike",
    }
    for name, key in names.items():
        assert getattr(ours, name) / theirs[f"latency_{key}"] == pytest.approx(1)
    assert dict(ours.barrier) == pytest.approx(chip["attributes"]["latency_sync"])


def test_the_rows_on_quartz_keep_the_reset_apart_from_the_steps(tmp_path):
    """On this chip a step takes 2 µs, a cleared core 310 µs and a host's message 1.1 µs."""
    lines, loads = ["network,cores,cores_cleared,t_max,steps,us_per_step"], {}
    for cores, cleared, messages in [(1, 10, 200), (2, 20, 100), (3, 128, 100)]:
        for steps in (100, 200):
            period_us = 2 * steps + 310 * cleared + 1.1 * messages
            lines.append(f"lenet,{cores},{cleared},{steps},{steps},{period_us / steps}")
            idle, name = np.zeros((2, steps, cores)), f"c{cores}_t{steps}"
            loads |= {f"{name}_{key}": idle for key in ("active", "spikes", "sent", "events")}
            loads |= {f"{name}_neurons": np.full(cores, 100), f"{name}_received": idle.copy()}
            loads[f"{name}_received"][:, 0, 0] = messages
    given = Namespace(probes=tmp_path / "probes.csv", loads=tmp_path / "loads.npz")
    given.probes.write_text("\n".join(lines), encoding="utf-8")
    np.savez(given.loads, **loads)
    # Our step is 100 × 6 ns and a barrier of 0.6 µs, and our two constants are half the chip's.
    assert "Off by -40.0 %, -40.0 %, -40.0 % on 1, 2, 3 cores" in quartz_step("loihi1", given)
    fit, held_out = quartz_period("loihi1", given).split("left out")
    assert "Off by -49.9 % to -48.8 %" in fit
    assert max(abs(float(word)) for word in held_out.split() if word[0] in "+-") < 10
