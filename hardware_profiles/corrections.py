"""Recognise a profile that still holds figures which have since been corrected."""

import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hardware_profiles.loading import builtin_names, load_profile
from hardware_profiles.schema import Profile

_CORRECTIONS = Path(__file__).with_suffix(".toml")


def outdated_figures(profile: Profile) -> Iterator[str]:
    """A warning for each correction that the profile lacks."""
    for correction in _matching(profile):
        built_in = correction["profile"]
        yield (
            f"The profile {profile.name} here comes from an earlier version of {built_in}, "
            f"which was wrong: {correction['fault']}. Map the model again, with --profile "
            f"{built_in} or a fresh copy of it."
        )
    rule = profile.continuous
    if rule and profile.name in builtin_names() and (chip := load_profile(profile.name).continuous):
        for name in rule.past_ranges(
            rule if rule.tau_mem_max else chip
        ):  # earlier files have no ranges
            yield (
                f"{profile.name} cannot be set to the {name} of {getattr(rule, name):.3g} s that "
                "is simulated here. Map the model again, without --tau-ratio."
            )


def caveats(profile: Profile) -> tuple[str, ...]:
    """Its own, and those that its built-in original has gained since it was stored."""
    # Without evidence, it was stored before any profile had caveats.
    older = profile.evidence is None and profile.name in builtin_names()
    gained = load_profile(profile.name).caveats if older else ()
    return tuple(dict.fromkeys([*profile.caveats, *gained]))


def checked_against(profile: Profile) -> str:
    """Today's words, for a stored profile that is still the built-in one."""
    today = load_profile(profile.name) if profile.name in builtin_names() else profile
    return (today if today.same_chip(profile) else profile).checked_against


def _matching(profile: Profile) -> Iterator[dict[str, Any]]:
    for entry in tomllib.loads(_CORRECTIONS.read_text(encoding="utf-8"))["corrections"]:
        held = any(_inherits(profile, *figure) for figure in entry["figures"].items())
        if held and entry.get("lacks") not in profile.figures:
            yield entry


def _inherits(profile: Profile, key: str, wrong_value: Any) -> bool:
    """A value that users typed themselves is their own choice."""
    figure = profile.figures.get(key)
    return figure is not None and figure.basis != "user" and figure.value == wrong_value
