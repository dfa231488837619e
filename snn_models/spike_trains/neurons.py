"""A NIR neuron node, as the file has it and as a convention turns it into a level."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from snn_base.projections import Projection, Sparse
from snn_base.values import Floats, NetworkError
from snn_models.spike_trains.convention import Convention
from snn_models.spike_trains.level import Layout, LeakyLevel

MAX_DELAY_STEPS = 10_000
ALWAYS = ("bias", "recurrent_bias", "r", "v_leak", "v_reset")
OPTIONAL = ("tau_mem_s", "tau_syn_s", "w_in", "threshold", "delayed_bias", "bias_delay_s")
_STEP_TOLERANCE = 1e-2  # files hold their times as 32-bit floats
_NORSE_EXPORT = " Norse 1.1 multiplies time constants by the dt of to_nir, so export with dt=1."


@dataclass(frozen=True, eq=False, kw_only=True)
class NeuronNode(Layout):
    """Arrays are in our order, and delays in seconds. Without `tau_mem_s` it does not leak."""

    bias: Floats
    recurrent_bias: Floats
    r: Floats
    v_leak: Floats
    v_reset: Floats
    tau_mem_s: Floats | None = None
    tau_syn_s: Floats | None = None
    w_in: Floats | None = None
    threshold: Floats | None = None
    delayed_bias: Floats | None = None  # it starts `bias_delay_s` late
    bias_delay_s: Floats | None = None
    resets: bool = True  # the spikes of a `Threshold` node leave the potential as it is
    stateless: bool = False  # it stands for linear nodes, whose values do not outlast a step

    def __post_init__(self) -> None:
        super().__post_init__()
        for key in (*ALWAYS, *OPTIONAL):
            if key in ALWAYS or getattr(self, key) is not None:
                self._for_each_neuron(key)

    def level(self, convention: Convention, forward: Any, hears_itself: bool) -> LeakyLevel:
        """`forward` marks the sources to which `forward_delay` applies."""
        rules = convention.at(self.name)
        threshold = np.inf if self.threshold is None else self.threshold
        floored = rules.floor == "all" or (rules.floor == "if" and self.tau_mem_s is None)
        floor = -threshold if floored and self.resets else -np.inf
        # snnTorch's Leaky zeroes the potential before the next update, so that nothing is late.
        early = rules.reset == "zero" and self.tau_syn_s is None and not hears_itself
        on_time = rules.reset_delay == "no-current" and self.tau_syn_s is not None
        output = rules.output if self.threshold is not None else "spikes"
        if output == "potential" and rules.reset_delay and not on_time:
            output = "reached"
        spiking = self.threshold is not None and output == "spikes"
        leaky = self.tau_syn_s is not None and self.tau_mem_s is not None
        return LeakyLevel(
            **{key: getattr(self, key) for key in ("name", "shape", "order", "geometry")},
            **self._leaks(rules),
            **self._biases(rules),
            synapses=self._projection(rules, forward),
            threshold=threshold,
            reset_potential=self.v_reset,
            floor=floor if isinstance(rules.floor, str) or self.stateless else rules.floor,
            start={"leak": self.v_leak, "reset": self.v_reset}.get(rules.start, 0),
            fires=rules.fires,
            spikes_per_step=rules.spikes_per_step if self.resets else 1,
            reset="subtract" if rules.reset == "subtract" else "zero",
            no_reset=rules.reset == "none" or not self.resets,
            reset_delay=bool(rules.reset_delay) and not (early or on_time),
            second_reset=rules.second_reset,
            output=output,
            recorded_late=rules.late_spikes and self.resets and spiking,
            leak_rates=rules.step / np.array([self.tau_syn_s, self.tau_mem_s]) if leaky else None,
        )

    def _leaks(self, rules: Convention) -> dict[str, Any]:
        ones = np.ones(len(self.r))
        current = potential = (ones, ones)
        if self.tau_syn_s is not None:
            decay, gain = self._leak(self.tau_syn_s, self.w_in, rules.current_gain, rules)
            current = decay, gain * (1 - decay if rules.input_decays else 1)
        if self.tau_mem_s is not None:
            potential = self._leak(self.tau_mem_s, self.r, self._gain(rules), rules)
        elif not self.stateless:
            potential = 0 * ones, self.r * (rules.dt_s if rules.if_gain == "euler" else 1)
        return {
            "current_decay": current[0],
            "current_gain": current[1],
            "potential_decay": potential[0],
            "potential_gain": potential[1],
            "bias": potential[0] * self.v_leak,
        }

    def _gain(self, rules: Convention) -> str:
        own = self.threshold is None and rules.li_gain != "same"
        return rules.li_gain if own else rules.potential_gain

    def _biases(self, rules: Convention) -> dict[str, Any]:
        bias, late = self.bias, self.recurrent_bias
        onset = np.full(len(bias), float(rules.late_recurrent_bias))
        if self.delayed_bias is not None and self.bias_delay_s is not None:
            if rules.late_recurrent_bias:
                raise NetworkError(
                    f"{self.name!r} has a delayed bias, which cannot be combined with a late "
                    "recurrent bias. Give --convention late_recurrent_bias=false."
                )
            bias, late = bias + late, self.delayed_bias
            onset = self._in_steps(self.bias_delay_s, rules)
        return {"input_bias": bias, "cycle_bias": late, "cycle_bias_from": onset}

    def _leak(self, tau: Floats, scale: Any, gain: str, rules: Convention) -> tuple[Floats, Floats]:
        """The share that a state loses in a step, and the factor on its input."""
        dt = rules.step
        shortest = dt * (1 - 1e-6) if rules.decay == "euler" and not rules.clamp_decays else 0
        if not tau.all() or (tau.min() < shortest and not rules.clamp_decays):
            raise NetworkError(
                f"{self.name!r} has a time constant of {tau.min():g}, and a step is {dt:g}. It "
                "must be positive, and for Euler steps at least one step. Check --dt."
                + (_NORSE_EXPORT if rules.name == "norse" else "")
            )
        shares = {"euler": dt / tau, "exponential": -np.expm1(-np.maximum(dt / tau, 0))}
        factor = np.ones(len(tau)) if gain == "unit" else scale * shares[gain]
        return np.clip(shares[rules.decay], 0, 1), factor

    def _projection(self, rules: Convention, forward: Any) -> Projection:
        """Its synapses, with delays in steps."""
        delayed = getattr(self.synapses, "delays", None) is not None
        if not delayed and not (rules.forward_delay and forward.any()):
            return self.synapses
        listed: Sparse = self.synapses.sparse
        steps = self._in_steps(listed.all_delays, rules)
        return replace(listed, delays=steps + forward[listed.sources] * rules.forward_delay)

    def _in_steps(self, delays_s: Floats, rules: Convention) -> Floats:
        exact = delays_s / rules.dt_s
        steps = np.rint(exact)
        if (bad := (np.abs(exact - steps) > _STEP_TOLERANCE) | (steps > MAX_DELAY_STEPS)).any():
            raise NetworkError(
                f"A delay into {self.name!r} is {exact[bad][0]:g} steps of {rules.dt_s:g} s; it "
                f"must be a whole number up to {MAX_DELAY_STEPS:,}. Check --dt, or round them."
            )
        return steps
