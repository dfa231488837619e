"""A clocked chip's integer rule in Brian2.

The state is held in doubles, which are exact here: the schema keeps every product below 2^52.
This is written apart from the integer engine, so that each checks the other.
"""

from typing import Any

import numpy as np

from hardware_profiles.schema import Decay, Register, Stepped
from simulator.brian.runner import Model, Wires
from simulator.program import Program, Spikes
from snn_base.values import Floats, Ints

_STATE = "arriving u v theta most burst rest fired first overflows active opens closes"
_RUNNING = "t_in_timesteps >= opens and t_in_timesteps < closes"


def _loss(x: str, decay: Decay) -> str:
    share = f"({x}) * {decay.fraction!r}"
    if not decay.numerator:
        return "0"
    return {
        "away-from-zero": f"sign({x}) * ceil(abs({share}))",
        "up": f"ceil({share})",
        "down-at-least-one": f"(floor({share}) + int({share} > 0 and {share} < 1))",
    }[decay.rounding]


def _held(x: str, register: Register | None) -> str:
    if register is None:
        return x
    half = float(register.largest + 1)
    if register.overflow == "saturate":
        return f"clip({x}, {-half}, {half - 1})"
    return f"({x} - {2 * half} * floor(({x} + {half}) / {2 * half}))"


def _update(rule: Stepped) -> str:
    before = rule.decay_order == "before-input"
    if rule.membrane == "relax":
        rise = _loss("u - v", rule.potential_decay)
    else:
        rise = f"u - {_loss('v', rule.potential_decay)}"
    registers = {
        "summed != arriving": rule.input_sum,
        "held_u != raw_u": rule.current,
        "held_v != raw_v": rule.potential,
    }
    harmed = " or ".join(
        changed if register.overflow == "wrap" else f"({changed} and not held_v {rule.fires} theta)"
        for changed, register in registers.items()
        if register
    )
    return f"""
    running = int({_RUNNING})
    summed = {_held("arriving", rule.input_sum)}
    raw_u = u - {_loss("u", rule.current_decay) if before else 0} + summed
    raw_u = raw_u - {_loss("summed", rule.input_loss)}
    held_u = {_held("raw_u", rule.current)}
    u = held_u - {0 if before else _loss("held_u", rule.current_decay)}
    raw_v = v + {rise} + {rule.bias}
    held_v = {_held("raw_v", rule.potential)}
    overflows += running * int(fired == 0 and ({harmed}))
    active += running * int(arriving != 0 or v != 0)
    v = running * int(rest == 0) * held_v
    rest = clip(rest - 1, 0, inf)
    arriving = 0
    burst = clip(floor((v - {int(rule.fires == ">")}) / theta), 0, most)
    """


def _synapse(events: dict[str, int]) -> dict[str, Any]:
    return {
        "model": "w : 1 (constant)",
        "on_pre": {f"on_{name}": f"arriving_post += w * {size}" for name, size in events.items()},
        "on_event": {f"on_{name}": name for name in events},
    }


def equations(program: Program) -> dict[str, Any]:
    """The model as Brian2's keyword arguments, which exports take over."""
    rule = program.profile.stepped
    assert rule is not None
    # Brian2 has one spike a step, so several travel as an event for each binary digit.
    digits = rule.spikes_per_step.bit_length() if rule.spikes_per_step > 1 else 0
    bursts = {f"burst{2**digit}": 2**digit for digit in range(digits)}
    neuron = {
        "model": "\n".join(f"{name} : 1" for name in _STATE.split()),
        "threshold": f"v {rule.fires} theta",
        "events": {name: f"floor(burst / {size}) % 2 == 1" for name, size in bursts.items()},
        "reset": f"""
        first += int(fired == 0) * (t_in_timesteps - opens)
        fired += burst
        v = {"v - burst * theta" if rule.reset == "subtract" else 0}
        rest = {program.refractory}
        """,
    }
    return {
        "NEURON": neuron,
        "UPDATE": _update(rule),
        "INPUT_SYNAPSE": _synapse({"spike": 1}),
        "SYNAPSE": _synapse(bursts or {"spike": 1}),
        "SCHEDULE": [*SteppedModel.schedule],
    }


class SteppedModel(Model):
    schedule = ("start", "groups", "thresholds", "synapses", "resets", "end")
    dt_s = 1e-3  # only counts steps

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        assert program.profile.stepped is not None
        self.rule, self.steps = program.profile.stepped, int(program.latency)
        longest = min(max(block.all_delays.max() for block in program.levels), self.steps)
        self.period = self.steps + int(longest) + self.rule.latency + self.rule.input_latency + 2

    def build(self, clock: Any) -> list[Any]:
        program = self.program
        group = self.make_groups(equations(program)["NEURON"], "stepped", clock)
        group.run_regularly(_update(self.rule), when="groups", name=f"{group.name}_update")
        for level, neurons in enumerate(program.level_slices[1:], start=1):
            self.state(level, "theta")[:] = program.thresholds[neurons]
            most = np.where(program.readouts[neurons], 1, self.rule.spikes_per_step)
            self.state(level, "most")[:] = most
        listed = self.by_origin(*program.synapses())
        return [self._synapses(origin, wires, clock) for origin, wires in listed]

    def _synapses(self, origin: int, wires: Wires, clock: Any) -> Any:
        model = equations(self.program)["SYNAPSE" if origin else "INPUT_SYNAPSE"]
        synapses = self.connect(origin, wires, clock, **model)
        synapses.w = self.per_synapse(wires.weights)
        # Brian2 delivers after a step's update, which is one step of latency. The inputs are sent
        # a step early, so that they can have none.
        latency = self.rule.latency - 1 if origin else self.rule.input_latency
        steps = np.minimum(wires.delays, self.steps) + latency
        for name in model["on_pre"]:
            getattr(synapses, name).delay_ = self.per_synapse(steps * self.dt_s)
        return synapses

    def start(self, step: int, samples: Ints, inputs: Floats) -> None:
        self.state(0, "due")[:] = np.where(np.isfinite(inputs), step + inputs, -1)
        for level in range(1, len(self.sizes)):
            for name in ("arriving", "u", "v", "rest", "fired", "first", "overflows", "active"):
                self.state(level, name)[:] = 0
            self.state(level, "opens")[:] = step + 1
            self.state(level, "closes")[:] = step + 1 + self.steps

    def finish(self, step: int, samples: Ints, spikes: Spikes) -> None:
        levels = range(1, len(self.sizes))
        first, counts, overflows, active = (
            np.hstack([self.state(level, name) for level in levels])
            for name in ("first", "fired", "overflows", "active")
        )
        spiking = self.program.spiking
        spikes.chip_times[samples, spiking] = np.where(counts > 0, first, np.inf)
        spikes.counts[samples, spiking] = counts
        spikes.overflows[samples] = overflows.sum(axis=1)
        spikes.active_updates[samples] = active.sum(axis=1)
