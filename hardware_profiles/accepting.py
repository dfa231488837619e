"""What a fast loop or an export accepts of a rule, so that it never ignores a key in silence.

A list gives for each key `ANY`, the values that it accepts, or the list for that key's own table.

To add a key to the integer rule:
1. Describe it in `schema.Stepped`, with today's behaviour as the default. If it changes the
   neuron's response or the range of its registers, say so in `neurons`.
2. Teach it to `simulator/clocked/integer_rule.py`, the one full step of all integer engines.
3. Teach it to `simulator/brian/stepped.py`, which is written apart so that each checks the other.
   The Brian2 export takes its equations from there.

No short cut needs to hear of a key, or of a population's setting, that its list lacks. A fast loop
then leaves the program to the general one, a profile with float state is refused, and an export is
refused unless its maker's profile has the same value. `tests/simulator/test_accepted_keys.py` adds
such a key, and tries them all.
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
