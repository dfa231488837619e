"""The rule of a chip on which nothing decays, for the integer engine's short cuts."""

from typing import Any, NamedTuple

import numpy as np

from hardware_profiles.accepting import LIMITS, REGISTER, free
from simulator.program import Program
from simulator.vectors import WIDTH
from snn_base.compiled import aligned

_ACCEPTED = (
    LIMITS
    | free("signs_apart", "latency", "input_latency", "saturates_each_sum")
    | free("bias_is_current", "input_keeps_charge", "exp_series", "float_bits")  # of populations
    | dict.fromkeys(("current_decay", "potential_decay", "input_loss"), free("bits", "rounding"))
    | dict.fromkeys(("current", "input_sum"), REGISTER)
    | {"potential": REGISTER | {"overflow": ["saturate"]}}
    | {"fires": (">", ">="), "decay_order": ("before-input", "after-input")}
)


class Ramp(NamedTuple):
    levels: Any  # [neuron] the least potential that fires it, in the type of all state
    largest_sum: int
    largest_current: int
    least_potential: int
    largest_potential: int
    refractory: int
    steps: int


def safe_repeats(program: Program) -> float:
    """While no neuron fires more often, one current does exactly what one for each sign does."""
    rule, ones = program.profile.stepped, np.ones((1, program.n_total + 1))
    assert rule is not None
    if not rule.signs_apart:
        return np.inf
    ones[0, -1] = 0  # what a kernel's padding reads
    one_sign = max((p.total_sizes() + np.abs(p(ones)[0])).max() / 2 for p in program.projections)
    return min(rule.current.largest, rule.largest_sum) // (one_sign + program.inhibition.max() + 1)


def ramp_of(program: Program) -> Ramp | None:
    """`None` if the chip's rule is any other."""
    rule = program.profile.stepped
    assert rule is not None
    plain = program.single_spikes and program.within(_ACCEPTED) and rule.input_latency
    if not (plain and safe_repeats(program)):
        return None
    width = -(-(program.n_total - program.n_inputs) // WIDTH) * WIDTH
    arriving = max(level.total_sizes().max() for level in program.projections)
    reach = (
        arriving + program.inhibition.max() + 2 * (rule.current.largest + rule.potential.largest)
    )
    levels = aligned(width, np.int32 if reach < 2**31 else np.int64)
    levels[:] = 1
    levels[: program.n_total - program.n_inputs] = program.thresholds[program.spiking]
    levels += rule.fires == ">"
    return Ramp(
        levels,
        min(rule.largest_sum, int(reach)),
        rule.current.largest,
        rule.potential.least,
        rule.potential.largest,
        int(program.refractory),
        int(program.latency),
    )
