"""A clocked neuron."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from hardware_profiles.loading import from_tree
from hardware_profiles.neurons.base import PULSES_TO_THRESHOLD, Envelope, Headroom, Neuron
from hardware_profiles.neurons.continuous import ideal_profile
from hardware_profiles.neurons.extremes import Extremes
from hardware_profiles.neurons.time_constants import time_constants
from hardware_profiles.schema import (
    MAX_STEPS,
    Choices,
    Decay,
    Importer,
    Profile,
    Register,
    Stepped,
    Weights,
)
from snn_base.values import Floats, Ints

_DECAYS = ("current_decay", "potential_decay", "input_loss")
_TIMING = ("step", "latency", "input_latency", "delay_max", "fires")


def exact_profile(ideal: Profile, fires: str) -> Profile:
    """An ideal chip that steps, as a spike-train network does, with no limit of its own."""
    wide = {"bits": 48, "overflow": "saturate"}
    rule = {"exact": True, "float_bits": 64, "fires": fires, "resets": ["zero", "subtract"]}
    rule |= {"latency": 0, "input_latency": 0, "delay_max": MAX_STEPS, "steps": [2]}
    rule |= {"current": wide, "potential": wide, "threshold_min": 1, "threshold_max": 2**40}
    note = "the network's own rule"
    tree = {key: value for key, value in ideal.tree.items() if key != "continuous"} | {
        "description": "The network's own neurons, step by step, in double precision.",
        "checked_against": "the network itself, and Brian2",
        "stepped": {k: {"value": v, "basis": "assumed", "note": note} for k, v in rule.items()},
    }
    return from_tree(tree, ideal.name)


class SteppedNeuron(Neuron):
    time_unit, tick, step = "steps", 1.0, 1.0

    def __init__(self, profile: Profile) -> None:
        assert profile.stepped is not None
        self.profile, self.rule = profile, (rule := profile.stepped)
        self.unit_seconds, self.delay_max = rule.step, rule.delay_max
        # An input raises the potential in the step of its arrival, so its ramp starts one before.
        self.transit, self.input_transit = rule.latency - 1.0, rule.input_latency - 1.0
        self.weight_shifts, self.has_readouts = rule.weight_shifts, rule.readout_neurons
        self.threshold_max, self.weight_exponent_max = rule.threshold_max, rule.weight_exponent_max
        self.threshold_ratio = rule.threshold_max / rule.threshold_min
        self.refractory_max, self.inhibition_max = rule.refractory_max, rule.inhibition_max
        self.bias_relaxes = rule.bias_is_current and rule.membrane == "relax"
        self.resets = tuple(dict.fromkeys([rule.reset, *rule.resets]))
        self.largest_change = min(rule.current.largest, rule.largest_sum)  # of the current
        self._set_response(rule, rule.current_decay)
        if rule.potential.overflow == "saturate":
            self.floor_depth = -rule.potential.least / 2 ** self.headroom().shift

    @property
    def why_not_clearing(self) -> str | None:
        rule, floor = self.rule, not self.profile.reset.periodic
        obstacles = {
            "its currents of opposite sign never cancel, so they would grow with every sample": (
                rule.signs_apart
            ),
            "its neurons reset by subtraction, and keep what is left": rule.reset != "zero",
            "it has no periodic reset, and its neurons leak, so that taking a current back leaves "
            "a residue": floor and (self.leaks or self.gain != 1 or rule.bias),
            "it has no periodic reset, and its potential has no lower limit within reach": floor
            and (self.floor_depth == math.inf or rule.potential.bits > rule.current.bits),
            "it has no periodic reset, and no self-synapse with which a neuron could keep count "
            "of its spikes": floor and not (rule.inhibition_max and rule.latency == 1),
            "it has no periodic reset, and its noise would add up in its currents": floor
            and self.profile.noise.random,
        }
        return next((reason for reason, holds in obstacles.items() if holds), None)

    def _set_response(self, rule: Stepped, decay: Decay) -> None:
        self.gain = 1 - rule.input_loss.fraction
        if rule.membrane == "relax":
            self.gain *= rule.potential_decay.fraction
        self.rate_mem = -math.log1p(-rule.potential_decay.fraction)
        self.rate_syn = -math.log1p(-decay.fraction)
        self.rounds_up = bool(decay.numerator) and decay.rounding != "down-at-least-one"
        if decay.numerator and not self.rounds_up and decay.fraction * rule.current.largest < 2:
            self.rounds_up, self.rate_syn = True, 0.0  # the loss is always exactly 1
            self.rate_mem = 0.0 if rule.bias else self.rate_mem

    @cached_property
    def _allowed(self) -> dict[str, tuple[list[float], Choices | None]]:
        """For each setting, the values that it can always take, and its further choices."""
        rule = self.rule
        return {
            "current_decay": ([rule.current_decay.fraction], rule.current_decays),
            "potential_decay": ([rule.potential_decay.fraction], rule.potential_decays),
            "bias": ([rule.bias], rule.biases),
            "refractory": ([0], Choices(least=0, most=rule.refractory_max)),
            "spikes_per_step": ([rule.spikes_per_step, 0], rule.spike_caps),
        }

    def nearest(self, setting: str, wanted: Any) -> Floats:
        rule, allowed, wanted = self.rule, self._allowed, np.asarray(wanted, np.float64)
        if rule.exact or setting not in allowed:
            return wanted if rule.exact else super().nearest(setting, wanted)
        if setting == "current_decay" and rule.exp_series:
            table = time_constants(rule.exp_series)
            return np.asarray(table.decays[table.index(wanted)])
        always, choices = allowed[setting]
        if choices and rule.float_bits and setting not in ("refractory", "spikes_per_step"):
            least, most = np.array([choices.least, choices.most]) * 2.0 ** max(choices.exponents)
            wanted, kind = wanted.clip(least, most), f"float{rule.float_bits}"
            if setting == "bias":
                return wanted.astype(kind).astype(np.float64)
            return 1 - (1 - wanted).astype(kind).astype(np.float64)  # the chip holds what is kept
        units = 2.0 ** np.array(choices.exponents if choices else ())
        found = np.empty((wanted.size, len(always) + len(units)))
        found[:, : len(always)], column = always, wanted.reshape(-1, 1)
        if choices:
            whole = np.rint(column / units).clip(choices.least, choices.most)
            found[:, len(always) :] = whole * units
        return found[np.arange(wanted.size), abs(found - column).argmin(1)].reshape(wanted.shape)[
            ()
        ]

    def imported_decay(self, setting: str, wanted: Any) -> Floats:
        """The `current_decay` or `potential_decay` that the maker's importer sets for a share."""
        way, wanted = (self.profile.importer or Importer()).decays, np.asarray(wanted, np.float64)
        choices = getattr(self.rule, f"{setting}s")
        if way == "nearest-shift":
            wanted = 2.0 ** np.rint(np.log2(wanted.clip(2.0**-32)))
        elif way == "truncate" and choices:
            # The share is taken of the field's largest value. The current's field counts from 1.
            unit = 2.0 ** min(choices.exponents)
            wanted = (np.floor(wanted * (1 / unit - 1)) + (setting == "current_decay")) * unit
        return self.nearest(setting, wanted)

    def input_loss(self, current_decay: Floats) -> Floats:
        rule, loss = self.rule, np.full(current_decay.shape, self.rule.input_loss.fraction)
        own = current_decay != rule.current_decay.fraction
        if rule.exp_series:
            table = time_constants(rule.exp_series)
            loss[own] = table.input_losses[table.index(current_decay[own])]
        elif rule.input_keeps_charge and rule.current_decays:
            # Inputs are scaled by (τ/dt)(1 − exp(−dt/τ)), which is as fine as the decays are.
            unit, lost = 2.0 ** min(rule.current_decays.exponents), current_decay[own]
            lost = lost.clip(1e-12, 1 - 1e-12)
            loss[own] = np.rint((1 + lost / np.log1p(-lost)) / unit) * unit
        return loss

    def arrival_gain(self, current_decay: Floats, potential_decay: Floats) -> Floats:
        """The share of a weight that the potential gains in the step of its arrival."""
        gain = 1 - self.input_loss(current_decay)
        if self.rule.decay_order == "after-input":
            gain = gain * (1 - current_decay)
        return gain * potential_decay if self.rule.membrane == "relax" else gain

    def reset_time(self, longest_delay: float, largest_rise: float) -> float | None:
        reset, rule = self.profile.reset, self.rule
        if reset.clears == "neurons":  # they are held at rest until the last spike has arrived
            return max(reset.steps, longest_delay + max(rule.latency, rule.input_latency))
        return reset.clears and reset.steps

    def window(self, steps: int) -> float:
        return float(steps)

    def step_choices(self, steps: int | None) -> tuple[int, ...]:
        return self.rule.steps

    def settings(self, steps: int | None, tau_windows: float | None) -> dict[str, Any]:
        return {"stepped.steps": [steps]} if steps else {}

    def relayed(self, delays: Floats, window: float) -> tuple[Floats, Floats, float]:
        classes = delays // (self.delay_max + 1)
        return classes, classes * (self.delay_max + 1), 1.0

    def settable(self, scales: Floats, window: float) -> tuple[Floats, Ints]:
        rule, shifts = self.rule, np.full(scales.shape, min(self.weight_shifts))
        for shift in sorted(self.weight_shifts):
            shifts[self._thresholds(scales, shift, window) <= rule.threshold_max] = shift
        wanted = self._thresholds(scales, shifts, window)
        held = np.floor(wanted / rule.threshold_unit + 1e-9) * rule.threshold_unit
        return scales * np.clip(held, rule.threshold_min, rule.threshold_max) / wanted, shifts

    def _thresholds(self, scales: Floats, shifts: Any, window: float) -> Floats:
        return scales * window * self.gain * 2.0**shifts

    def chip_units(self, scales: Floats, shift: int, window: float) -> tuple[float, Floats]:
        return 2.0**shift, np.rint(self._thresholds(scales, shift, window))

    def headroom(self) -> Headroom:
        rule, found = self.rule, []
        # One change of current takes two synapses at most, and must fit the registers.
        two_synapses = self.profile.weights.largest * (1 + 2**self.weight_exponent_max)
        room = rule.potential.largest // (2 if rule.potential.overflow == "wrap" else 1)
        for shift in self.weight_shifts:
            unit, change = self.gain * 2**shift, min(two_synapses, self.largest_change >> shift)
            wanted = min(PULSES_TO_THRESHOLD * change * unit, rule.threshold_max, room)
            register = max(wanted // rule.threshold_unit * rule.threshold_unit, rule.threshold_min)
            one_sign = self.largest_change >> shift if rule.signs_apart else math.inf
            threshold = (register + (rule.fires == ">")) / unit
            found.append(Headroom(shift, threshold, register, one_sign))
        return max(found, key=lambda headroom: (round(headroom.threshold), headroom.shift))

    def threshold_units(self, threshold: float) -> tuple[float, float]:
        unit, rule = 2.0 ** self.headroom().shift, self.rule
        wanted = (threshold * unit * self.gain - (rule.fires == ">")) / rule.threshold_unit
        return unit, max(round(wanted) * rule.threshold_unit, rule.threshold_min)

    def instant_weight(self, pulse: float, fan_in: int) -> tuple[float, float]:
        unit, threshold = 2.0 ** self.headroom().shift, self.rule.threshold_min
        # Drift must not fire it, so the threshold lies as high as a modest weight still exceeds.
        modest = 2 ** (self.profile.weights.bits or 0) // 32
        # All inputs must fit one sign's current, and so must a self-synapse of twice their sum.
        modest = max(np.floor(min(modest, self.headroom().one_sign / (2 * fan_in))), 1) * unit
        wanted = min(modest * self.gain / 2, self.threshold_max) // self.rule.threshold_unit
        threshold = max(threshold, int(wanted) * self.rule.threshold_unit)
        return math.ceil(2 * threshold / self.gain / unit) * unit, threshold

    def row_caps(self, shifts: Ints) -> Floats:
        """All inputs together must not wrap a register, nor fill one that holds a single sign."""
        caps = super().row_caps(shifts)
        for register in (self.rule.current, self.rule.input_sum):
            if register and (register.overflow == "wrap" or self.rule.signs_apart):
                caps = np.minimum(caps, register.largest >> shifts)
        return caps

    def inhibition(self, shifts: Any) -> Any:
        most = self.rule.current.largest + 1
        if self.rule.signs_apart:
            most = self.largest_change >> shifts << shifts
        return np.minimum(self.inhibition_max << shifts, most)

    def holds(self, values: Floats) -> bool:
        return not ((values % 1).any() or np.abs(values).max(initial=0) > 2**48)

    def envelope(
        self, thresholds: Floats, totals: Floats, inhibition: Floats, run: float, tolerance: float
    ) -> Envelope:
        return Extremes(self.rule, thresholds, totals, inhibition, run, tolerance).envelope()

    def leak_only(self, threshold: float, steps: int) -> Profile:
        # Rounding takes a fixed amount from the current, which acts like a decay. The current is
        # about the threshold over the steps of the rise, which lasts about half a window.
        current = np.array([threshold]) / self.gain / (steps / 2)
        rate_syn = self.rate_syn + float((self.rounding_loss(current) / current)[0])
        tau_mem, tau_syn = (1 / rate if rate else math.inf for rate in (self.rate_mem, rate_syn))
        return ideal_profile(float(steps), tau_mem=tau_mem, tau_syn=tau_syn)

    def rounding_only(self, steps: int) -> Profile:
        # A membrane that relaxes takes in only part of the current; shifts make up for that.
        lost = round(-math.log2(self.gain))
        shifts = tuple({max(shift - lost, 0) for shift in self.weight_shifts})
        exact: dict[str, Any] = dict.fromkeys(_DECAYS, Decay())
        if self.rule.signs_apart:  # the room for each sign limits the weights, so it shrinks alike
            bits = self.largest_change.bit_length() + 1 - (max(self.weight_shifts) - max(shifts))
            exact["current"] = self.rule.current.model_copy(update={"bits": bits})
        return self._changed(**exact, membrane="sum", bias=0, weight_shifts=shifts, steps=(steps,))

    def timing_only(self, steps: int, ticks: bool) -> Profile:
        wide = Register(bits=48, overflow="saturate")
        keys = {name: getattr(self.rule, name) for name in _TIMING}
        keys |= {"threshold_min": 1, "threshold_max": 2**46, "refractory_max": 2**40}
        rule = Stepped.model_construct(steps=(steps,), current=wide, potential=wide, **keys)
        return Profile(name="clocked", stepped=rule, weights=Weights(bits=24))

    def with_wide_registers(self) -> Profile:
        # Products of the state and a decay's numerator must still fit the engine's 64 bits.
        numerator = max(getattr(self.rule, name).numerator for name in _DECAYS)
        bits = min(48, 62 - numerator.bit_length())
        bits = max(bits, self.rule.current.bits, self.rule.potential.bits)
        wide = Register(bits=bits, overflow="saturate")
        return self._changed(current=wide, potential=wide, input_sum=None)

    def stretched(self, factor: int, steps: int) -> tuple[Profile, int, int]:
        factor = min(factor, MAX_STEPS // steps)
        return self.profile, factor * steps, factor

    def _changed(self, **keys: Any) -> Profile:
        return self.profile.model_copy(update={"stepped": self.rule.model_copy(update=keys)})
