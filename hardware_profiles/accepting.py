"""What a fast loop or an export accepts of a rule, so that it never ignores a key in silence.

A list gives for each key `ANY`, the values that it accepts, or the list for that key's own table.
"""

from typing import Any

ANY = object()


def free(*keys: str) -> dict[str, Any]:
    return dict.fromkeys(keys, ANY)


# These only limit a program's values, and do not change what a step does with them.
LIMITS = (
    free("steps", "step", "threshold_min", "threshold_max", "threshold_unit", "weight_shifts")
    | free("weight_exponent_max", "refractory_max", "inhibition_max", "delay_max", "biases")
    | free("readout_neurons", "input_spikes_per_step", "current_decays", "potential_decays")
    | free("spike_caps", "resets")
)
REGISTER = free("bits", "symmetric") | {"overflow": ("wrap", "saturate")}
DECAYS = dict.fromkeys(("current_decay", "potential_decay"), free("numerator", "bits"))
SETTINGS = "current_decay potential_decay bias refractory spikes_per_step reset"  # of populations


def unaccepted(table: Any, listed: dict[str, Any], like: Any = None) -> str | None:
    """The first such key. One that is not listed must have its default, or its value in `like`."""
    for key, field in type(table).model_fields.items():
        found, usual = getattr(table, key), getattr(like, key, field.default)
        if isinstance(accepted := listed.get(key, [usual]), dict):
            if found and (inner := unaccepted(found, accepted, like and usual)):
                return f"{key}.{inner}"
        elif accepted is not ANY and found not in accepted:
            return str(key)
    return None
