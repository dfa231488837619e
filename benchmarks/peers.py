"""Other simulators, set up for speed. Each takes input spikes and gives a `Run`.

Call each in a fresh process: Brian2's devices and NEST's kernel are global.
"""

import sys
import tempfile
import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.common import REPEATS
from mapper import Deployment
from snn_base.values import Floats
from tests.peers.launch import first_steps, run_script
from tests.support import synapse_arrays

# Copies of a network run side by side, up to about this many synapses and neurons in all.
SYNAPSES, NEURONS = 3_000_000, 10_000


@dataclass(frozen=True)
class Run:
    times: Floats  # [sample, spiking neuron] in chip time
    build_s: float
    run_s: float


def copies_that_fit(deployment: Deployment, synapses: int = SYNAPSES) -> int:
    return max(
        1,
        min(
            synapses // int(deployment.program.fan_out.sum()),
            NEURONS // (deployment.program.n_total - deployment.program.n_inputs),
        ),
    )


def _tiled(deployment: Deployment, copies: int, from_inputs: bool) -> tuple[Any, ...]:
    """Sources, targets, weights and delays in all copies, each end numbered within its group."""
    first, size, copy = (
        deployment.program.n_inputs,
        deployment.program.n_total - deployment.program.n_inputs,
        np.arange(copies)[:, None],
    )
    arrays = deployment.program.synapses()
    chosen = np.flatnonzero((arrays[0] < first) == from_inputs)
    chosen = chosen[np.argsort(arrays[0][chosen], kind="stable")]  # a spike's targets lie together
    sources, targets, weights, delays = (array[chosen] for array in arrays)
    pre = sources + (copy * first if from_inputs else copy * size - first)
    post = targets - first + copy * size
    return pre.ravel(), post.ravel(), np.tile(weights, copies), np.tile(delays, copies)


class _Brian:
    """`copies` samples at a time, on the grid; in one long run, each round follows the last."""

    def __init__(self, b2: Any, deployment: Deployment, copies: int) -> None:
        self.b2, self.deployment, self.copies = b2, deployment, copies
        program = deployment.program
        self.dt, self.size = (
            program.clock.window / program.steps,
            program.n_total - program.n_inputs,
        )
        steps = int(np.ceil(program.latency / self.dt))
        # The pause lets delayed spikes arrive before the neurons are cleared.
        self.period = steps + int(program.synapses()[3].max() / self.dt) + 2
        b2.defaultclock.dt = self.dt * b2.second
        self.inputs = b2.SpikeGeneratorGroup(copies * program.n_inputs, [], [] * b2.second)
        neurons = self._stepped(copies) if deployment.profile.stepped else self._leaky(copies)
        neurons.theta = neurons.setting = np.tile(deployment.thresholds[program.spiking], copies)
        every = self.period * self.dt * b2.second
        neurons.run_regularly("v = 0; I = 0 * Hz; theta = setting", every)
        if len(deployment.levels) > 1 and not deployment.profile.stepped:
            late = f"theta += 1e30 * int(timestep(t, dt) % {self.period} == {steps})"
            neurons.run_regularly(late, np.gcd(steps, self.period) * self.dt * b2.second)
        self.monitor = b2.SpikeMonitor(neurons)
        self.network = b2.Network(self.inputs, neurons, self.monitor)
        for group in (self.inputs, neurons)[: min(len(deployment.levels), 2)]:
            self._connect(group, neurons, *_tiled(deployment, copies, group is self.inputs))

    def _leaky(self, copies: int) -> Any:
        return self.b2.NeuronGroup(
            copies * self.size,
            "dv/dt = -v / tau + I : 1\ndI/dt = -I / tau : Hz\ntheta : 1\nsetting : 1 (constant)",
            threshold="v >= theta",
            reset="theta = 1e30",
            method="exact",
            namespace={"tau": self.deployment.profile.continuous.tau_mem * self.b2.second},
        )

    def _stepped(self, copies: int) -> Any:
        """Loihi's ramp with a step of one second, and without the limits of its registers."""
        model = "dv/dt = I : 1\nI : Hz\ntheta : 1\nsetting : 1 (constant)"
        firing = {"threshold": "v > theta", "reset": "theta = 1e30"}
        return self.b2.NeuronGroup(copies * self.size, model, **firing, method="euler")

    def _connect(self, group: Any, neurons: Any, pre: Any, post: Any, w: Any, delays: Any) -> None:
        shared = {} if delays.any() else {"delay": 0 * self.b2.second}
        synapses = self.b2.Synapses(group, neurons, "w : Hz", on_pre="I += w", **shared)
        synapses.connect(i=pre, j=post)
        synapses.w = w * self.b2.Hz
        if delays.any():
            synapses.delay = delays * self.b2.second
        self.network.add(synapses)

    def run(self, inputs: Floats) -> Floats:
        b2, period = self.b2, self.period * self.dt
        sample, source = np.nonzero(np.isfinite(inputs))
        rounds, copy = np.divmod(sample, self.copies)
        sent = inputs[sample, source] + rounds * period
        self.inputs.set_spikes(copy * self.deployment.program.n_inputs + source, sent * b2.second)
        self.network.run(len(inputs) // self.copies * period * b2.second, namespace={})
        rounds, step = np.divmod(np.rint(self.monitor.t_[:] / self.dt).astype(int), self.period)
        times = np.full((len(inputs) // self.copies, self.copies * self.size), np.inf)
        times[rounds, self.monitor.i[:]] = step * self.dt
        return times.reshape(len(inputs), self.size)


def brian_batch(
    deployment: Deployment, inputs: Floats, copies: int, standalone: bool = False
) -> Run:
    """All samples in one run, in Cython or C++ standalone. Only the loop counts as running."""
    from simulator.brian.library import b2, code_target

    with code_target(compiled=True), tempfile.TemporaryDirectory() as folder:
        if standalone:
            b2.set_device("cpp_standalone", directory=folder)
            b2.prefs.devices.cpp_standalone.extra_make_args_unix = ["-j2"]  # else unbounded
        start, rows = time.perf_counter(), inputs[: len(inputs) // copies * copies]
        times = _Brian(b2, deployment, copies).run(rows)
        seconds = b2.get_device()._last_run_time
        build_s = time.perf_counter() - start - seconds
        return Run(times, build_s, best_of_standalone(b2, folder) if standalone else seconds)


def best_of_standalone(b2: Any, folder: str) -> float:
    """The seconds of a program that was built in `folder`, and has run once."""
    device = b2.get_device()
    seconds = [device._last_run_time]
    for _ in range(REPEATS - 1):
        device.run(folder, with_output=False)
        seconds.append(device._last_run_time)
    return min(seconds)


def nest_precise(deployment: Deployment, inputs: Floats) -> Run:
    """Its times are exact, so a coarse grid serves; a level runs one step after the one before."""
    import nest

    program = deployment.program
    start, copies, step_ms = time.perf_counter(), len(inputs), program.clock.window * 1e3 / 50
    levels = (
        np.repeat(np.arange(len(deployment.levels)), [block.size for block in deployment.levels])
        + 1
    )
    run_ms = (np.ceil(1e3 * program.latency / step_ms) + len(deployment.levels) + 2) * step_ms
    nest.verbosity = nest.VerbosityLevel.ERROR
    nest.set(resolution=step_ms, local_num_threads=1)
    sources = nest.Create("spike_generator", inputs.size, {"precise_times": True})
    sources.set([{"spike_times": [1e3 * t + step_ms] if t < np.inf else []} for t in inputs.flat])
    tau_ms = 1e3 * deployment.profile.continuous.tau_mem
    neuron = {"C_m": 1.0, "E_L": 0.0, "V_m": 0.0, "V_reset": 0.0, "t_ref": run_ms}
    neuron |= {"V_th": deployment.thresholds[-1], "tau_m": tau_ms, "tau_syn_ex": tau_ms}
    neurons = nest.Create("iaf_psc_exp_ps", copies * len(levels), neuron)
    parts = [_tiled(deployment, copies, from_inputs) for from_inputs in (True, False)]
    pre, post, weights, delays = map(np.concatenate, zip(*parts, strict=True))
    pre += np.repeat([sources[0].global_id, neurons[0].global_id], [len(p[0]) for p in parts])
    _nest_connect(nest, pre, post + neurons[0].global_id, weights / 1e3, 1e3 * delays + step_ms)
    recorder = nest.Create("spike_recorder")
    nest.Connect(neurons, recorder)
    with nest.RunManager():
        built = time.perf_counter()
        nest.Run(run_ms)
        seconds = time.perf_counter() - built
    times = np.full(len(neurons), np.inf)
    times[recorder.events["senders"] - neurons[0].global_id] = recorder.events["times"]
    return Run((times.reshape(copies, -1) - (levels + 1) * step_ms) / 1e3, built - start, seconds)


def _nest_connect(nest: Any, pre: Any, post: Any, weights: Any, delays_ms: Any) -> None:
    model = "cont_delay_synapse" if np.ptp(delays_ms) else "static_synapse"
    synapse = {"synapse_model": model, "weight": weights, "delay": delays_ms}
    nest.Connect(pre, post, "one_to_one", synapse)
    if np.ptp(delays_ms):  # `Connect` rounds them to the grid
        made = nest.GetConnections()
        places = np.lexsort((made.target, made.source)).argsort()
        made.set([{"delay": d} for d in delays_ms[np.lexsort((post, pre))][places].tolist()])


def brian2_loihi(deployment: Deployment, inputs: Floats, target: str) -> Run:
    """The set-up of the tests, with a copy of the network for each sample."""
    program = deployment.program
    arrays = synapse_arrays(deployment) | {"inputs": inputs, "duration": program.latency}
    arrays |= {"thresholds": program.thresholds, "refractory": program.refractory}
    start = time.perf_counter()
    found = run_script("brian2_loihi", arrays, sys.executable, target)
    times, seconds = first_steps(found["raster"])[:, program.n_inputs :], float(found["seconds"])
    return Run(times, time.perf_counter() - start - seconds, seconds)
