"""Profiles from built-in names, users' TOML files and stored deployments."""

import difflib
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

import tomli_w
from pydantic import BaseModel, ValidationError

from hardware_profiles.schema import Figure, Profile, ProfileError

MAX_FILE_BYTES = 1 << 20

_CHIPS = Path(__file__).parent / "chips"
_CANNOT_HOLD = Path(__file__).parent / "unsupported.toml"
_SECTIONS = (
    *("continuous", "stepped", "clockless", "weights", "importer"),
    *("noise", "cores", "layers", "energy", "step_time", "reset"),
)
_TOML_SHAPES = {"tuple_type": "it must be a list", "model_type": "it must be a table"}


def builtin_names() -> list[str]:
    """The built-in profiles: the two idealised ones, then the chips."""
    names = sorted(path.stem for path in _CHIPS.glob("*.toml"))
    return sorted(names, key=lambda name: name not in ("ideal", "lif"))


def load_profile(source: "str | os.PathLike[str] | Profile") -> Profile:
    """A built-in profile by name, or the user's by the path of its TOML file."""
    if isinstance(source, Profile):
        return source
    path = _locate(os.fspath(source))
    profile = from_tree(_resolved(path), path.name if path.parent == _CHIPS else str(path))
    if reason := _unused_time(profile):
        raise ProfileError(f"{path}: {reason}. Change that, or remove the time.")
    return profile


def _unused_time(profile: Profile) -> str | None:
    """Only files are refused for this, so that stored deployments still open."""
    reset, stated = profile.reset, profile.reset.model_fields_set
    own, other = ("steps", "time") if profile.stepped else ("time", "steps")
    if profile.step_time and not profile.cores:
        return "[step_time] needs a [cores] table"
    if other in stated:
        return f"this chip takes reset.{own} or reset.per_core in place of reset.{other}"
    if reset.per_core and reset.clears != "everything":
        return 'reset.per_core needs reset.clears = "everything"'
    if own in stated and not reset.clears:
        return f"reset.{own} needs reset.clears"
    return None


def from_tree(tree: Mapping[str, Any], origin: str) -> Profile:
    """Check the content of a profile; `origin` names it in errors."""
    plain: dict[str, Any] = dict(tree)
    if "figures" in plain:
        raise ProfileError(f"{origin}: figures is not a key of a profile; remove it.")
    figures: dict[str, Figure] = {}
    for section in _SECTIONS:
        if isinstance(table := plain.get(section), dict):
            cited = {
                key: figure_of(entry, origin, f"{section}.{key}") for key, entry in table.items()
            }
            plain[section] = {key: figure.value for key, figure in cited.items()}
            figures |= {f"{section}.{key}": figure for key, figure in cited.items()}
    try:
        profile = Profile.model_validate({**plain, "figures": figures})
    except ValidationError as error:
        raise ProfileError(f"{origin}: {explained(error, Profile)}") from None
    for key, figure in figures.items():
        if (
            figure.basis in ("published", "simulated", "derived")
            and figure.source not in profile.sources
        ):
            raise ProfileError(
                f"{origin}: {key} is {figure.basis}, but its source {figure.source!r} is not "
                "listed under [sources]."
            )
    return profile


def overridden(profile: Profile, changes: Mapping[str, Any], origin: str) -> Profile:
    """`profile` with new values at dotted keys; `None` removes a key."""
    tree = profile.tree
    for key, value in changes.items():
        section, name = key.split(".", 1)
        tree.setdefault(section, {}).pop(name, None)
        if value is not None:
            tree[section][name] = {"value": value, "note": f"set by {origin}"}
    return from_tree({key: value for key, value in tree.items() if value != {}}, origin)


def to_toml(profile: Profile) -> str:
    """A file that loads as the same profile."""
    return tomli_w.dumps(profile.tree)


def _locate(name: str) -> Path:
    folded = name.strip().lower()
    if folded in builtin_names():
        return _CHIPS / f"{folded}.toml"
    if Path(name).is_file():
        return Path(name)
    reasons = tomllib.loads(_CANNOT_HOLD.read_text(encoding="utf-8"))
    if folded in reasons:
        raise ProfileError(reasons[folded])
    raise ProfileError(
        f"There is no profile or file {name!r}.{_did_you_mean(folded, builtin_names())} "
        f"Give a TOML file or one of: {', '.join(builtin_names())}."
    )


def _resolved(path: Path) -> dict[str, Any]:
    """The file's content on top of the built-in profile that it extends."""
    tree = read_toml(path)
    tree.setdefault("name", path.stem)
    if (parent := tree.pop("extends", None)) is None:
        return tree
    if str(parent).lower() not in builtin_names():
        raise ProfileError(
            f"{path}: extends is {parent!r}; it must be one of: {', '.join(builtin_names())}."
        )
    merged = _resolved(_locate(parent))
    # What was checked is the parent's neuron, which this file may have changed.
    merged["checked_against"] = f"nothing; it extends {parent}"
    merged["evidence"] = "description"
    if "energy" in tree:
        merged.pop("other_energies", None)
    if "step_time" in tree and "step" in merged.get("stepped", {}):
        raise ProfileError(
            f"{path}: {parent} has a fixed stepped.step, which goes before [step_time]. Set that "
            f"step instead, or start from `spikeport profiles {parent} --toml` and remove it."
        )
    if isinstance(reset := tree.get("reset"), dict):
        clears = figure_of(reset.get("clears", "everything"), str(path), "reset.clears").value
        if reset.keys() & {"steps", "per_core"} or clears != "everything":
            for key in ("per_core", "measured_period"):  # they describe the parent's reset
                merged.get("reset", {}).pop(key, None)
    if isinstance(cores := tree.get("cores"), dict) and "synapse_bits" in cores:
        merged.get("cores", {}).pop("delay_bits", None)  # stated alone, it is the whole synapse
    for key, value in tree.items():
        both = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merged[key] | value if both else value
    return merged


def read_toml(path: Path) -> dict[str, Any]:
    try:
        if (size := path.stat().st_size) > MAX_FILE_BYTES:
            raise ProfileError(f"{path} has {size} bytes; a profile has at most {MAX_FILE_BYTES}.")
        return _lower_keys(tomllib.loads(path.read_text(encoding="utf-8-sig")), path)
    except (OSError, UnicodeError, RecursionError, tomllib.TOMLDecodeError) as error:
        raise ProfileError(f"{path} cannot be read as TOML in UTF-8: {error}.") from None


def _lower_keys(table: dict[str, Any], path: Path) -> dict[str, Any]:
    lowered = {}
    for key, value in table.items():
        if key.lower() in lowered:
            raise ProfileError(f"{path}: {key} is given twice, in different letter case.")
        nested = isinstance(value, dict) and key.lower() != "sources"
        lowered[key.lower()] = _lower_keys(value, path) if nested else value
    return lowered


def figure_of(entry: Any, origin: str, key: str) -> Figure:
    cited = isinstance(entry, dict) and "value" in entry
    try:
        return Figure.model_validate(entry if cited else {"value": entry})
    except ValidationError as error:
        raise ProfileError(f"{origin}: {key}.{explained(error, Figure)}") from None


def explained(error: ValidationError, root: type[BaseModel]) -> str:
    """One sentence on one fault. A mistyped key comes first: it also leaves a key missing."""
    fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    key = ".".join(map(str, fault["loc"]))
    reason = re.sub(r"^\w+ should", "it must", fault["msg"].removeprefix("Value error, "))
    reason = _TOML_SHAPES.get(fault["type"], reason)
    if fault["loc"][:2] == ("step_time", "barrier"):
        reason += '. The barrier lists pairs of tiles and a time, such as [[1, "0.6 us"]]'
    if fault["type"] == "extra_forbidden":
        known = _keys_beside(root, fault["loc"])
        hint = _did_you_mean(str(fault["loc"][-1]), known) or f" Known: {', '.join(known)}."
        return f"{key} is not a key of a profile.{hint}"
    if fault["type"] == "missing":
        return f"{key} is missing; add it, or extend a built-in profile."
    if isinstance(fault["input"], dict):
        return f"in [{key}], {reason}." if key else f"{reason}."
    return f"{key} is {fault['input']!r}; {reason}."


def _keys_beside(model: Any, location: tuple[int | str, ...]) -> list[str]:
    for name in location[:-1]:
        annotation = model.model_fields[name].annotation
        model = (get_args(annotation) or (annotation,))[0]
    return [name for name in model.model_fields if name != "figures"]


def _did_you_mean(word: str, known: list[str]) -> str:
    close = difflib.get_close_matches(word, known, n=1)
    return f" Did you mean {close[0]!r}?" if close else ""
