"""A network does not fit where it needs time constants that the chip cannot be set to."""

import math
from typing import Any

from hardware_profiles import Profile, neuron_of
from hardware_profiles.neurons.stepped import SteppedNeuron
from hardware_profiles.schema import MIN_TAU_WINDOWS
from mapper.errors import DoesNotFitError
from mapper.options import Options

_NEAR = 1.05  # a decay this close to the end of a range is rounded, as those inside it are


def check_time_constants(profile: Profile, options: Options) -> None:
    """Of a chip in continuous time, once the options are applied to its profile."""
    if not (rule := profile.continuous) or not (past := rule.past_ranges(rule)):
        return
    name = past[0]
    wanted, (least, most) = getattr(rule, name), rule.range_of(name)
    word, key, limit = ("longest", "max", most) if wanted > most else ("shortest", "min", least)
    way_out = f"Change continuous.{name} in the profile"
    if options.tau_ratio:
        low, high = neuron_of(profile).tau_windows_range
        low = math.ceil(1e3 * max(low, MIN_TAU_WINDOWS) - 1e-6) / 1e3
        way_out = f"Give a --tau-ratio from {low:.12g} to {high:.12g}"
    raise DoesNotFitError(
        f"{name} would be {wanted * 1e3:.4g} ms, but the {word} on {profile.name} is "
        f"{limit * 1e3:.4g} ms. {way_out}. If your chip goes further, set continuous.{name}_{key} "
        "in a profile of your own."
    )


def check_decays(neuron: SteppedNeuron, level: Any, steps: int) -> None:
    """Of a spike-train network's level on a clocked chip.

    Two time constants that both outlast a sample act alike, so that a neuron without a leak
    fits a chip whose leak is merely slow.
    """
    for name in ("current_decay", "potential_decay"):
        wanted, (least, most) = getattr(level, name), neuron.nearest(name, [0, 1])
        if wanted.min() * _NEAR < least and least * steps > 1:
            found, word, limit = wanted.min(), "longest", least
            way_out = f"Cut the samples to {math.floor(1 / least):,} steps, or choose another chip"
        elif wanted.max() > most * _NEAR and wanted.max() * steps > 1:
            found, word, limit = wanted.max(), "shortest", most
            way_out = "Train with a longer one, or choose another chip"
        else:
            continue
        raise DoesNotFitError(
            f"The time constant of a {name.removesuffix('_decay')} is {_in_steps(found)}, but the "
            f"{word} on {neuron.profile.name} is {_in_steps(limit)}, and the samples last "
            f"{steps:,} steps. {way_out}."
        )


def _in_steps(decay: float) -> str:
    return f"{1 / decay:,.6g} steps" if decay > 0 else "infinite"
