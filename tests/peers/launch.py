"""Run a deployment in another simulator, in a process of its own, and compare the spikes."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import spikeport
from simulator import Trains
from tests.support import synapse_arrays

SPYNNAKER_TAU = 31_507  # in steps, as in the profile


def run_script(name, arrays, python=sys.executable, *arguments):
    """The arrays that `run_NAME.py` writes when it is given these."""
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder) / "in.npz", **arrays)
        script = Path(__file__).with_name(f"run_{name}.py")
        command = [python, script, "in.npz", "out.npz", *arguments]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=1800)
        if done.returncode:
            raise RuntimeError(f"{script.name} failed:\n{done.stderr}")
        return dict(np.load(Path(folder) / "out.npz"))


def chip_arrays(deployment, x):
    names, program = ("thresholds", "refractory", "readouts", "cores"), deployment.program
    arrays = synapse_arrays(deployment) | {key: getattr(program, key) for key in names}
    arrays["duration"] = program.latency
    if not deployment.program.single_spikes:
        trains = spikeport.simulate(deployment, x).trains
    else:
        arrays["inputs"] = deployment.encode(x.reshape(len(x), -1))[1]
    if deployment.profile.stepped:
        trains = Trains.from_times(arrays["inputs"]) if "inputs" in arrays else trains
        arrays["counts"] = trains.to_counts(int(program.latency))[:, :, : program.n_inputs]
        for key in ("current_decay", "potential_decay", "bias"):
            own = getattr(program.settings, key)
            arrays[key] = np.broadcast_to(own, program.n_total - program.n_inputs)
    return arrays


def run_peer(name, deployment, x, python=sys.executable, **more):
    return run_script(name, chip_arrays(deployment, x) | more, python)


def first_steps(raster):
    return np.where(raster.any(axis=1), (raster > 0).argmax(axis=1), np.inf)


def same_spikes(raster, deployment, x):
    """[sample, spiking neuron] whether the first spike and the number of spikes equal ours."""
    ours, spiking = spikeport.simulate(deployment, x), slice(deployment.program.n_inputs, None)
    assert (ours.counts[:, spiking] > 0).mean() > 0.9, "silence on both sides would show nothing"
    same = (first_steps(raster) == ours.chip_times) & (raster.sum(axis=1) == ours.counts)
    return same[:, spiking]


def same_trains(raster, deployment, x):
    """For each step in which a neuron fires on either side, whether it fires as often on both."""
    ours = spikeport.simulate(deployment, x).trains.to_counts(raster.shape[1])
    ours, theirs = (counts[:, :, deployment.program.n_inputs :] for counts in (ours, raster))
    assert ours.any(axis=(0, 1)).mean() > 0.5, "silence on both sides would show nothing"
    return (ours == theirs)[(ours > 0) | (theirs > 0)]


def gap_to_nest(deployment, x):
    """The largest difference of a spike time, in windows."""
    arrays, neuron = chip_arrays(deployment, x), deployment.profile.continuous
    arrays |= {"tau_mem": neuron.tau_mem, "tau_syn": neuron.tau_syn}
    # Volts a second are millivolts a millisecond, so only times and thresholds change unit.
    for key in ("inputs", "delays", "duration", "thresholds", "tau_mem", "tau_syn"):
        arrays[key] = 1e3 * arrays[key]
    program = deployment.program
    sizes = [own.stop - own.start for own in program.level_slices]
    theirs = run_script("nest", arrays | {"levels": np.repeat(range(len(sizes)), sizes)})["times"]
    times = np.array([spikeport.simulate(deployment, x).chip_times, theirs / 1e3])
    ours, theirs = np.minimum(times, program.latency)[:, :, program.n_inputs :]
    assert (ours < program.latency).mean() > 0.8, "silence on both sides would show nothing"
    return np.abs(ours - theirs).max() / program.clock.window
