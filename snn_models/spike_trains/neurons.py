"""A NIR neuron node, as the file has it and as a convention steps through it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from snn_base.projections import Projection, Sparse
from snn_base.values import Floats, Ints, NetworkError, Value, frozen_floats, frozen_ints
from snn_models.spike_trains.convention import Convention
from snn_models.spike_trains.geometry import Geometry

MAX_DELAY_STEPS = 10_000
ALWAYS = ("bias", "recurrent_bias", "r", "v_leak", "v_reset")
OPTIONAL = ("tau_mem_s", "tau_syn_s", "w_in", "threshold", "delayed_bias", "bias_delay_s")
_STEP_TOLERANCE = 1e-2  # files hold their times as 32-bit floats
_NORSE_EXPORT = " Norse 1.1 multiplies time constants by the dt of to_nir, so export with dt=1."


@dataclass(frozen=True, eq=False, kw_only=True)
class SteppedLevel:
    """Each array has an entry for each neuron. In every step,

    i = (1 − current_decay) i + current_gain (W s + bias + recurrent_bias),
    v = (1 − potential_decay) v + potential_gain i + drive.

    `recurrent_bias` acts from the step `bias_onset`. A bias that a `Delay` holds back is one too.
    """

    current_decay: Floats
    potential_decay: Floats
    current_gain: Floats
    potential_gain: Floats
    bias: Floats
    recurrent_bias: Floats
    bias_onset: Floats
    drive: Floats
    threshold: Floats  # inf: it never fires, and its activity is its potential
    reset_potential: Floats
    floor: Floats
    start: Floats
    reset_delay: bool  # whether the convention's late reset applies to this level
    resets: bool  # if not, it fires once in every step that it spends above its threshold
    tau_syn_s: Floats | None
    tau_mem_s: Floats | None
    w_in: Floats | None
    r: Floats


@dataclass(frozen=True, eq=False, kw_only=True)
class NeuronNode(Value):
    """Arrays are in our order of neurons. Without `tau_mem_s` it integrates and does not leak."""

    name: str
    shape: tuple[int, ...]
    order: Ints  # our number, within the level, of each neuron in the file's order
    synapses: Projection  # with delays in seconds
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
    geometry: Geometry | None = None

    def __post_init__(self) -> None:
        shape = tuple(frozen_ints(self.shape, "shape").tolist())
        self._set(name=str(self.name), shape=shape, order=frozen_ints(self.order, "order"))
        if self.geometry is not None:
            parts: Any = (tuple(frozen_ints(part, "geometry").tolist()) for part in self.geometry)
            self._set(geometry=Geometry(*parts))
        sizes = {self.synapses.size, int(np.prod(shape)), len(self.order)}
        for key in (*ALWAYS, *OPTIONAL):
            if key in ALWAYS or getattr(self, key) is not None:
                values = frozen_floats(getattr(self, key), f"{key} of {self.name!r}", 1)
                self._set(**{key: values})
                sizes.add(len(values))
        if len(sizes) > 1 or (np.sort(self.order) != np.arange(len(self.order))).any():
            raise NetworkError(f"The arrays of {self.name!r} do not describe the same neurons.")

    def stepped(self, rules: Convention, hears_itself: bool) -> SteppedLevel:
        ones = np.ones(len(self.r))
        current = potential = (ones, ones)
        if self.tau_syn_s is not None:
            decay, gain = self._leak(self.tau_syn_s, self.w_in, rules.current_gain, rules)
            current = decay, gain * (1 - decay if rules.input_decays else 1)
        if self.tau_mem_s is not None:
            potential = self._leak(self.tau_mem_s, self.r, self._gain(rules), rules)
        elif not self.stateless:
            potential = 0 * ones, self.r * (rules.dt_s if rules.if_gain == "euler" else 1)
        threshold = np.inf * ones if self.threshold is None else self.threshold
        counted = self.resets and (rules.reset == "subtract" or rules.spikes_per_step != 1)
        if threshold.min() <= 0 and counted:
            raise NetworkError(
                f"{self.name!r} has a threshold of {threshold.min():g}; one that is subtracted or "
                "that counts spikes must be positive. Check the file and --reset."
            )
        floored = rules.floor == "all" or (rules.floor == "if" and self.tau_mem_s is None)
        # snnTorch's Leaky zeroes the potential before the next update, so that nothing is late.
        early = rules.reset == "zero" and self.tau_syn_s is None and not hears_itself
        early |= rules.reset_delay == "no-current" and self.tau_syn_s is not None
        return SteppedLevel(
            current_decay=current[0],
            current_gain=current[1],
            potential_decay=potential[0],
            potential_gain=potential[1],
            drive=potential[0] * self.v_leak,
            threshold=threshold,
            reset_potential=self.v_reset,
            floor=-threshold if floored and self.resets else -np.inf * ones,
            start={"leak": self.v_leak, "reset": self.v_reset}.get(rules.start, 0 * ones),
            reset_delay=bool(rules.reset_delay) and self.resets and not early,
            resets=self.resets,
            **self._biases(rules),
            **{key: getattr(self, key) for key in ("r", *OPTIONAL[:3])},
        )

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
        return {"bias": bias, "recurrent_bias": late, "bias_onset": onset}

    def _leak(self, tau: Floats, scale: Any, gain: str, rules: Convention) -> tuple[Floats, Floats]:
        """The share that a state loses in a step, and the factor on its input."""
        dt = rules.dt_s if rules.tau_unit == "seconds" else 1.0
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

    def projection(self, rules: Convention, forward: Any) -> Projection:
        """Its synapses, with delays in steps. `forward` marks the sources of `forward_delay`."""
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
