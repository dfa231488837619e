"""The continuous neuron in Brian2, with spikes that carry their time stamps.

Brian2 puts spikes on its grid, half a step late at each level. Here a neuron works out the
`phase` of its step at which it crossed, and a synapse adds the potential and current that have
accrued since that moment plus its delay. Brian2 still integrates the equations.

Each level runs behind the one before it, so that every input is applied within the step of its
arrival, ahead of that step's threshold test.
"""

import math
from typing import Any

import numpy as np

from simulator.brian.runner import Model, Wires
from simulator.chip import Batch
from simulator.spikes import Spikes
from snn_base.values import Floats, Ints

_NEURON = """
dv/dt = -v * rate_mem + I : volt
dI/dt = -I * rate_syn : volt/second
rate_mem : Hz (constant)
rate_syn : Hz (constant)
theta : volt
v_before : volt
slope_before : volt/second
phase : 1
stamp : 1
fired : integer
closes : integer
rest : second (shared, constant)
"""
_REMEMBER = "v_before = v\nslope_before = I - v * rate_mem"
# Inputs only steepen the potential, so the tangents at both ends of the step reach threshold
# no sooner than it does: the earlier of the two is the better estimate.
_STAMP = """
forward = (theta - v_before) / clip(slope_before * dt, 1e-30 * volt, inf * volt)
backward = 1 - (v - theta) / clip((I - v * rate_mem) * dt, 1e-30 * volt, inf * volt)
phase = clip(backward, 0, clip(forward, 0, 1))
"""
_RESET = """
stamp = int(fired > 0) * stamp + int(fired == 0) * (t_in_timesteps + phase)
fired += 1
v = 0 * volt
"""
# `age` runs from the arrival to the end of this step. A stamp plus a delay falls in either of
# two steps, so a delayed synapse has two pathways, of which `due` picks one. Little decays in
# two steps, so series stand in for `exp`, which would double the cost of a synaptic event.
_DELIVER = """
due = {due}
age = ({steps} - phase_pre - fraction) * dt
decay = rate_syn_post * age
v_post += due * w * age / (1 + 0.5 * (rate_mem_post * age + decay))
I_post += due * w / (1 + decay * (1 + decay * (0.5 + decay / 6)))
"""
_ONE_PATHWAY = {"pre": _DELIVER.format(due="1", steps=1)}
_TWO_PATHWAYS = {
    "pre": _DELIVER.format(due="int(phase_pre + fraction <= 1)", steps=1),
    "late": _DELIVER.format(due="int(phase_pre + fraction > 1)", steps=2),
}


_SYNAPSE = "w : volt/second (constant)\nfraction : 1 (constant)"
_SCHEDULE = ("start", "groups", "synapses", "thresholds", "resets", "end")
# Below this decay per step, half the stages err by less than 1e-12 per step.
_SLOW_DECAY = 1e-4


def equations(stamped: bool) -> dict[str, Any]:
    """The model as Brian2's keyword arguments, which exports take over."""
    neuron = {
        "model": _NEURON,
        "threshold": "v >= theta and t_in_timesteps < closes",
        "reset": (_STAMP if stamped else "phase = 1") + _RESET,
        "refractory": "rest",
        "method": "rk4",  # the exact solution would divide by τ_mem − τ_syn
    }
    synapse = {"model": _SYNAPSE, "on_pre": _TWO_PATHWAYS}
    return {
        "NEURON": neuron,
        "BEFORE_STEP": _REMEMBER,
        "SYNAPSE": synapse,
        "SCHEDULE": [*_SCHEDULE],
    }


class ContinuousModel(Model):
    schedule = _SCHEDULE

    def __init__(self, batch: Batch, steps: int, stamped: bool) -> None:
        super().__init__(program := batch.circuits.program)
        self.circuits, self.stamped = batch.circuits, stamped
        self.thresholds, self.jitter = batch.trial_noise()
        self.levels = [projection.sparse for projection in batch.circuits.projections]
        self.dt_s = program.clock.window / steps
        self.steps = math.ceil(program.latency / self.dt_s) + 1
        jitter_s = 0.0 if self.jitter is None else float(np.abs(self.jitter).max())
        # Negative jitter sends a spike into the past, which the next level must not have reached.
        self.lag = 1 + math.ceil(jitter_s / self.dt_s)
        longest_s = max(block.all_delays.max() for block in self.levels)
        in_flight = math.ceil(min(longest_s, program.latency) / self.dt_s) + self.lag + 2
        self.period = 1 + self.steps + len(self.levels) * self.lag + in_flight

    def build(self, clock: Any) -> list[Any]:
        neuron, circuits = equations(self.stamped)["NEURON"], self.circuits
        if max(circuits.rates_mem.max(), circuits.rates_syn.max()) * self.dt_s < _SLOW_DECAY:
            neuron["method"] = "rk2"
        group = self.make_groups(neuron, "continuous", clock)
        if self.stamped:
            group.run_regularly(_REMEMBER, when="before_groups", name=f"{group.name}_remember")
        group.rest_ = self.steps * self.dt_s
        columns = []
        for level, neurons in enumerate(self.program.level_slices[1:], start=1):
            self.state(level, "rate_mem")[:] = self.circuits.rates_mem[neurons]
            self.state(level, "rate_syn")[:] = self.circuits.rates_syn[neurons]
            block = self.levels[level - 1]
            targets = block.targets + neurons.start
            columns.append((block.sources, targets, block.weights, block.all_delays))
        listed = map(np.concatenate, zip(*columns, strict=True))
        return [self._synapses(origin, wires, clock) for origin, wires in self.by_origin(*listed)]

    def _synapses(self, origin: int, wires: Wires, clock: Any) -> Any:
        # A delay of the whole run already means "never".
        delays_s = np.minimum(wires.delays, self.program.latency)
        if self.jitter is not None:
            delays_s = delays_s + self.jitter[:, wires.sources]
        steps = delays_s / self.dt_s if self.stamped else np.rint(delays_s / self.dt_s)
        crossed = self.level_of[wires.targets] - self.level_of[wires.sources]
        fraction, whole = steps % 1, np.floor(steps) + crossed * self.lag - 1
        pathways = _TWO_PATHWAYS if fraction.any() else _ONE_PATHWAY
        on_pre = pathways if self.stamped else "I_post += w"
        synapses = self.connect(origin, wires, clock, model=_SYNAPSE, on_pre=on_pre)
        synapses.w_, synapses.fraction = self.per_synapse(wires.weights), self.per_synapse(fraction)
        for extra, name in enumerate(pathways):
            delays_s = (whole + extra) * self.dt_s
            getattr(synapses, name).delay_ = self.per_synapse(delays_s)
        return synapses

    def start(self, step: int, samples: Ints, inputs: Floats) -> None:
        # Chip time 0 is one step into the slot: on the grid, a spike then is sent a step before.
        sent = np.isfinite(inputs)
        moments = np.where(sent, inputs, 0) / self.dt_s + 1
        due = np.floor(moments) if self.stamped else np.rint(moments) - 1
        self.state(0, "due")[:] = np.where(sent, step + due, -1)
        self.state(0, "phase")[:] = moments - due
        for level, neurons in enumerate(self.program.level_slices[1:], start=1):
            for name in ("v", "I", "fired"):
                self.state(level, name)[:] = 0
            self.state(level, "lastspike")[:] = -2 * self.steps * self.dt_s
            self.state(level, "theta")[:] = self.thresholds[samples, neurons]
            self.state(level, "closes")[:] = step + level * self.lag + self.steps

    def finish(self, step: int, samples: Ints, spikes: Spikes) -> None:
        for level, neurons in enumerate(self.program.level_slices[1:], start=1):
            times = (self.state(level, "stamp") - step - 1 - level * self.lag) * self.dt_s
            counts = self.state(level, "fired") * (times <= self.program.latency)
            if self.jitter is not None:
                times += self.jitter[samples, neurons]
            spikes.chip_times[samples, neurons] = np.where(counts > 0, times, np.inf)
            spikes.counts[samples, neurons] = counts
