"""A clocked chip's integer rule in Brian2.

The state is held in doubles, which are exact here: the schema keeps every product below 2^52.
This is written apart from the integer engine, so that each checks the other.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hardware_profiles.schema import Decay, Register, Stepped
from simulator.brian import floats
from simulator.brian.floats import ticks
from simulator.brian.library import b2
from simulator.brian.runner import Model, Wires
from simulator.chip import Batch
from simulator.program import Program
from simulator.spikes import Spikes
from simulator.trains import Trains
from snn_base.values import Floats, Ints

_STATE = "arriving u v theta most burst rest fired first overflows active opens closes"
_NEGATIVE = ("arriving_negative", "u_negative")  # sizes, on a chip that keeps the signs apart
# Settings that are variables where populations set them, and otherwise written into the equations.
_OWN = ("current_decay", "potential_decay", "input_loss", "bias", "refractory", "subtracts")
_RUNNING = "t_in_timesteps >= opens and t_in_timesteps < closes"


def _loss(x: str, fraction: float | str, decay: Decay, long: bool = False) -> str:
    """A `long` fraction has 32 bits, and is multiplied in two halves to keep the product exact."""
    share = f"({x}) * {fraction}"
    if not fraction:
        return "0"
    if long:
        upper = f"floor({fraction} * 65536)"
        return f"ceil(({x} * {upper} + ceil({x} * ({fraction} * 65536 - {upper}))) / 65536)"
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
        return f"clip({x}, {float(register.least)}, {half - 1})"
    return f"({x} - {2 * half} * floor(({x} + {half}) / {2 * half}))"


def _harmed(rule: Stepped, subtracts: float | str, once: bool, each_sum: bool) -> str:
    """A saturated value does no harm if a spike in the same step makes it needless."""
    silent, faults = f"not held_v {rule.fires} theta", []
    for changed, register, matters in (
        ("summed != arriving", rule.current if each_sum else rule.input_sum, ""),
        ("held_u != raw_u", rule.current, ""),
        ("held_v != raw_v", rule.potential, f"({silent} or {subtracts} > 0)"),
    ):
        if register:
            matters = "" if register.overflow == "wrap" else silent if once else matters
            faults.append(f"({changed} and {matters})" if matters else changed)
    if rule.signs_apart:
        faults += ["summed_negative != arriving_negative", "held_u_negative != raw_u_negative"]
        faults += ["held_gap != gap"] if rule.membrane == "relax" else []
    return f"fired == 0 and ({' or '.join(faults)})" if once else " or ".join(faults)


def _current(rule: Stepped, own: dict[str, Any], sign: str, each_sum: bool) -> str:
    """`sign` ends the name of each variable."""
    summed, u, before = f"summed{sign}", f"u{sign}", rule.decay_order == "before-input"
    arrived = _held(f"arriving{sign}", rule.input_sum)
    if rule.signs_apart and rule.input_sum and rule.input_sum.overflow == "saturate":
        arrived = f"clip(1 * arriving{sign}, 0, {float(rule.largest_sum)})"
    arrived = "1 * added\n    added = 0" if each_sum else arrived
    long = bool(rule.exp_series) and isinstance(own["current_decay"], str)
    decay = _loss(u if before else f"held_{u}", own["current_decay"], rule.current_decay, long)
    return f"""{summed} = {arrived}
    raw_{u} = {u} - {decay if before else 0} + {summed}
    raw_{u} = raw_{u} - {_loss(summed, own["input_loss"], rule.input_loss, long)}
    held_{u} = {_held(f"raw_{u}", rule.current)}
    {u} = held_{u} - {0 if before else decay}"""


def _update(rule: Stepped, own: dict[str, Any], once: bool, each_sum: bool) -> str:
    def loss(x: str, name: str) -> str:
        return _loss(x, own[name], getattr(rule, name))

    signs, new_v = ("", "_negative")[: 1 + rule.signs_apart], "raw_v"
    net, arrived = (" - ".join(name + sign for sign in signs) for name in ("u", "arriving"))
    lines = [_current(rule, own, sign, each_sum) for sign in signs]
    if rule.membrane == "sum":
        rise = f"{net} - {loss('v', 'potential_decay')} + {own['bias']}"
    else:
        inner, outer = (own["bias"], 0) if rule.bias_is_current else (0, own["bias"])
        held = _held("gap", rule.widest if rule.signs_apart else None)
        lines += [f"gap = {net} + {inner} - v", f"held_gap = {held}"]
        rise = f"{loss('held_gap', 'potential_decay')} + {outer}"
    if each_sum:
        change = _held(f"u - {loss('v', 'potential_decay')}", rule.potential)
        new_v = "v + " + _held(f"{change} + {own['bias']}", rule.potential)
    currents, cleared = map("\n    ".join, (lines, [f"arriving{sign} = 0" for sign in signs]))
    return f"""
    running = int({_RUNNING})
    {currents}
    raw_v = v + {rise}
    held_v = {_held(new_v, rule.potential)}
    overflows += running * int({_harmed(rule, own["subtracts"], once, each_sum)})
    active += running * int({arrived} != 0 or v != 0)
    v = running * int(rest == 0) * held_v
    rest = clip(rest - 1, 0, inf)
    {cleared}
    burst = clip(floor((v - {int(rule.fires == ">")}) / theta), 0, most)
    """


def _periodic_reset(program: Program) -> str:
    """It comes before the step's input, as in Lava's `LIFReset`."""
    kept = f"int((t_in_timesteps - opens) % {program.stream_period} != reset_offset)"
    return f"\n    u = u * {kept}\n    v = v * {kept}" if program.reset_offsets else ""


def _synapse(events: Mapping[str, int | str], each: Register | None, apart: bool) -> dict[str, Any]:
    """With `each`, the order matters: Brian2 takes spikes by their source, the inputs' first."""
    code = "arriving_post += w * {0}"
    if apart:
        code = "arriving_post += clip(w, 0, inf) * {0}\n"
        code += "arriving_negative_post += clip(-w, 0, inf) * {0}"
    if each:
        ends = f"{each.least} - u_post, {each.largest} - u_post"
        code += f"\nadded_post = clip(added_post + w * {{0}}, {ends})"
    return {
        "model": "w : 1 (constant)",
        "on_pre": {f"on_{name}": code.format(size) for name, size in events.items()},
        "on_event": {f"on_{name}": name for name in events},
    }


def equations(program: Program) -> dict[str, Any]:
    """The model as Brian2's keyword arguments, which exports take over."""
    return _equations(program, program.single_spikes)


def variables(program: Program) -> dict[str, Floats]:
    """[spiking neuron] the values that the equations need, apart from `opens` and `closes`."""
    found = program.settings
    own = {f"own_{name}": getattr(found, name) for name in _OWN if program.populations}
    own = floats.variables(program) if program.float_bits else own
    if program.reset_offsets:
        sizes = [level.size for level in program.projections]
        own["reset_offset"] = np.repeat(program.reset_offsets, sizes)
    return own | {"theta": found.thresholds, "most": found.spikes_per_step}


def delay_ticks(program: Program, delays: Floats, from_host: bool) -> Floats:
    """Brian2 delivers after an update, which is one step of latency.

    The inputs are sent a tick early, so that they can have none.
    """
    rule = program.profile.stepped
    assert rule is not None
    latency = rule.input_latency if from_host else max(rule.latency - 1, 0)
    return (np.minimum(delays, program.latency) + latency) * ticks(program)


def _equations(program: Program, once: bool) -> dict[str, Any]:
    rule, settings = program.profile.stepped, program.settings
    assert rule is not None
    named = {name: f"own_{name}" for name in _OWN if program.populations}
    state = [*_STATE.split(), *variables(program), *(floats.STATE if program.float_bits else ())]
    each = rule.current if program.saturates_each_sum else None
    state += ["added"] if each else []
    if rule.signs_apart:
        state += [*_NEGATIVE, *(floats.NEGATIVE_STATE if program.float_bits else ())]
    own: dict[str, Any] = named or {name: 1 * getattr(settings, name) for name in _OWN}
    left = "v - burst * theta" if own["subtracts"] else "0"
    # Brian2 has one spike a step. A synapse can look up how many it stands for, unless it is
    # delayed; then they travel as an event for each binary digit.
    parts = [part for level in program.projections for part in level.parts]
    delayed = rule.latency > 1 or any(getattr(part, "delays", None) is not None for part in parts)
    most = int(settings.spikes_per_step.max())
    digits = most.bit_length() if most > 1 and delayed else 0
    bursts = {f"burst{2**digit}": 2**digit for digit in range(digits)}
    neuron = {
        "model": "\n".join(f"{name} : 1" for name in dict.fromkeys(state)),
        "threshold": f"v {rule.fires} theta",
        "events": {name: f"floor(burst / {size}) % 2 == 1" for name, size in bursts.items()},
        "reset": f"""
        first += int(fired == 0) * (t_in_timesteps - opens)
        fired += burst
        v = {f"own_subtracts * ({left})" if named else left}
        rest = {own["refractory"]}
        """,
    }
    return {
        "NEURON": neuron | (floats.neuron(program) if program.float_bits else {}),
        "UPDATE": floats.update(program)
        if program.float_bits
        else _periodic_reset(program) + _update(rule, own, once, bool(each)),
        "COMPILE_ARGS": [*floats.COMPILE_ARGS] if program.float_bits else [],
        "INPUT_SYNAPSE": _synapse({"spike": 1}, each, rule.signs_apart),
        "SYNAPSE": _synapse(
            bursts or {"spike": "burst_pre" if most > 1 else 1}, each, rule.signs_apart
        ),
        "SCHEDULE": [*SteppedModel.schedule],
    }


class SteppedModel(Model):
    schedule = ("start", "groups", "thresholds", "synapses", "resets", "end")
    dt_s = 1e-3  # only counts steps

    def __init__(self, program: Program, once: bool = True) -> None:
        super().__init__(program)
        assert program.profile.stepped is not None
        self.rule, self.steps = program.profile.stepped, int(program.latency)
        self.equations = _equations(program, once)
        longest = min(max(block.all_delays.max(initial=0) for block in program.levels), self.steps)
        steps = self.steps + int(longest) + self.rule.latency + self.rule.input_latency + 2
        self.ticks, self.compile_args = ticks(program), self.equations["COMPILE_ARGS"]
        self.period = steps * self.ticks
        if program.saturates_each_sum:  # NumPy code must then take the events one at a time
            self.event_cost = 100

    def build(self, clock: Any) -> list[Any]:
        program = self.program
        group = self.make_groups(self.equations["NEURON"], "stepped", clock)
        group.run_regularly(self.equations["UPDATE"], when="groups", name=f"{group.name}_update")
        for name, value in variables(program).items():
            for level, part in enumerate(np.split(value, np.cumsum(self.sizes[1:-1])), start=1):
                self.state(level, name)[:] = part
        listed = self.by_origin(*program.synapses())
        return [made for origin, wires in listed for made in self._wired(origin, wires, clock)]

    def _wired(self, origin: int, wires: Wires, clock: Any) -> list[Any]:
        return [self._synapses(origin, wires, clock)]

    def _synapses(self, origin: int, wires: Wires, clock: Any, senders: Any = None) -> Any:
        model = self.equations["SYNAPSE" if origin == 1 else "INPUT_SYNAPSE"]
        synapses = self.connect(origin, wires, clock, senders, **model)
        synapses.w = self.per_synapse(wires.weights)
        steps = delay_ticks(self.program, wires.delays, from_host=origin != 1)
        for name in model["on_pre"]:
            getattr(synapses, name).delay_ = self.per_synapse(steps * self.dt_s)
            getattr(synapses, name).order = -1 if origin == 1 else -2
        return synapses

    def start(self, step: int, samples: Ints, inputs: Floats) -> None:
        self.state(0, "due")[:] = np.where(np.isfinite(inputs), step + inputs, -1)
        cleared: Any = ("arriving", "u", "v", "rest", "fired", "first", "overflows", "active")
        cleared += ("added",) if self.program.saturates_each_sum else ()
        for level in range(1, len(self.sizes)):
            for name in cleared + (_NEGATIVE if self.rule.signs_apart else ()):
                self.state(level, name)[:] = 0
            self.state(level, "opens")[:] = step + 1
            self.state(level, "closes")[:] = step + 1 + self.steps * self.ticks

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


class TrainsModel(SteppedModel):
    """A network for one slot. Each sample has a copy, into which its input trains are built."""

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch.circuits.program, batch.single_spikes)
        self.inputs, self.record = batch.input_trains(), batch.record
        self.recorded: list[Trains] = []

    def build(self, clock: Any) -> list[Any]:
        made = super().build(clock)
        self.monitor = b2.SpikeMonitor(self.groups[1], "burst", name="spikeport_monitor")
        return [*made, self.monitor] if self.record else made

    def _wired(self, origin: int, wires: Wires, clock: Any) -> list[Any]:
        """In a generator, each input neuron has a neuron for each binary digit of its counts."""
        trains = self.inputs
        if origin or not len(trains.counts):
            return super()._wired(origin, wires, clock)
        digits = np.arange(int(trains.counts.max()).bit_length())
        event, digit = np.nonzero((trains.counts[:, None] >> digits) % 2)
        places = (trains.samples * trains.n_neurons + trains.neurons)[event] * len(digits) + digit
        times = trains.steps[event] * self.ticks * clock.dt
        size, name = len(self.groups[0]) * len(digits), "spikeport_digits"
        self.groups.append(b2.SpikeGeneratorGroup(size, places, times, clock=clock, name=name))
        each = Wires._make(np.repeat(column, len(digits)) for column in wires)
        digit = np.resize(digits, len(each.sources))
        copies = np.arange(self.copies)[:, None] * trains.n_neurons
        senders = ((copies + each.sources) * len(digits) + digit).ravel()
        return [self._synapses(2, each._replace(weights=each.weights * 2**digit), clock, senders)]

    def finish(self, step: int, samples: Ints, spikes: Spikes) -> None:
        super().finish(step, samples, spikes)
        trains, program = self.inputs, self.program
        sent = (trains.samples, trains.neurons, trains.steps, trains.counts)
        np.minimum.at(spikes.chip_times, sent[:2], trains.steps)
        np.add.at(spikes.counts, sent[:2], trains.counts)
        if self.record:
            neurons, monitor = np.arange(program.n_total)[program.spiking], self.monitor
            copy, index = np.divmod(np.argsort(self._places(neurons))[monitor.i[:]], len(neurons))
            steps = (np.rint(monitor.t_[:] / self.dt_s).astype(int) - 1) // self.ticks
            heard = (copy, neurons[index], steps, monitor.burst[:].astype(int))
            events = map(np.concatenate, zip(sent, heard, strict=True))
            self.recorded.append(Trains.from_events((len(trains), program.n_total), *events))
