"""A clocked neuron with floating-point state, in Brian2.

This is written apart from the native engine, so that each checks the other. A statement holds one
operation at most that needs rounding, and the type of its variable does that rounding.
"""

from typing import Any

import numpy as np

from simulator.program import Program
from snn_base.values import Floats

# A compiler must neither reorder operations nor fuse them.
COMPILE_ARGS = ("-fno-fast-math", "-ffp-contract=off")
STATE = ("next_u", "next_v", "owed")
NEGATIVE_STATE = ("next_u_negative", "net")
ROUNDED = ("u", "v", "next_u", "next_v", "theta", "u_kept", "v_kept")
_NEGATIVE = """
    next_u_negative = u_negative * u_kept
    next_u_negative += arriving_negative
    net = next_u - next_u_negative
    u_negative = go * next_u_negative + (1 - go) * u_negative
    arriving_negative *= 1 - go"""


def ticks(program: Program) -> int:
    """Brian2's steps in one of the chip's. Where spikes take no time, each level has its own."""
    rule = program.profile.stepped
    return len(program.projections) if rule and rule.exact else 1


def variables(program: Program) -> dict[str, Floats]:
    found, sizes = program.settings, [level.size for level in program.projections]
    own = program.terms | {key: getattr(found, key) for key in ("bias", "refractory", "subtracts")}
    return {f"own_{name}": values for name, values in own.items()} | {
        "u_kept": 1 - found.current_decay,
        "v_kept": 1 - found.potential_decay,
        "turn": np.repeat(np.arange(len(sizes)), sizes) % ticks(program),
    }


def update(program: Program) -> str:
    rule, each = program.profile.stepped, ticks(program)
    assert rule is not None
    # At its threshold, a neuron fires if the profile's rule or its own setting says so.
    at = "1" if rule.fires == ">=" else "own_at_threshold"
    whole = f"{at} * floor(ratio) + (1 - {at}) * (ceil(ratio) - 1)"
    arrived, net, negative = "arriving", "next_u", ""
    if rule.signs_apart:
        arrived, net, negative = "arriving - arriving_negative", "net", _NEGATIVE
    return f"""
    tick = t_in_timesteps - opens
    go = int(tick >= 0 and t_in_timesteps < closes and tick % {each} == turn)
    v += int(tick == 0) * own_start
    active += go * int({arrived} != 0 or v != 0)
    heard = arriving + own_input_bias
    heard += own_cycle_bias * int(tick >= {each} * own_cycle_bias_from)
    next_u = u * u_kept
    next_u += heard * own_current_gain{negative}
    next_v = v * v_kept
    next_v += {net} * own_potential_gain
    next_v += own_bias
    next_v *= int(rest == 0)
    next_v -= own_subtracts * owed * theta
    {_set_potential("owed > 0")}
    ratio = next_v / (theta + int(theta == 0))
    reaches = int(next_v > theta) + {at} * int(next_v == theta)
    wanted = go * reaches * clip({whole}, 1, inf)
    burst = clip(wanted, 0, most)
    overflows += int(wanted > most and most > 1) * {int(rule.exact)}
    at_once = (1 - own_reset_delay) * (1 - own_no_reset)
    next_v -= own_subtracts * at_once * (burst - owed) * theta
    {_set_potential("at_once > 0 and burst > 0")}
    again = own_second_reset * int(burst + owed > 0 and next_v > theta)
    owed += go * (own_reset_delay * burst + at_once * again - owed)
    u = go * next_u + (1 - go) * u
    v = go * clip(next_v, own_floor, inf) + (1 - go) * v
    rest = clip(rest - go, 0, inf)
    arriving *= 1 - go
    """


def _set_potential(condition: str) -> str:
    """The reset of a neuron that does not subtract."""
    resets = f"int(own_subtracts == 0 and {condition})"
    return f"next_v *= 1 - {resets}\n    next_v += {resets} * own_reset_potential"


def neuron(program: Program) -> dict[str, Any]:
    rule = program.profile.stepped
    rounded = ROUNDED + (("u_negative", *NEGATIVE_STATE) if rule and rule.signs_apart else ())
    return {
        "threshold": "burst > 0",
        "reset": f"""
        first += int(fired == 0) * ((t_in_timesteps - opens) // {ticks(program)})
        fired += burst
        rest = own_refractory
        """,
        "dtype": dict.fromkeys(rounded, f"float{program.float_bits}"),
    }
