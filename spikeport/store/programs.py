"""Programs, projections and the host's maps as named arrays, for our own files."""

from typing import Any

import numpy as np

from hardware_profiles.loading import from_tree
from simulator import Program
from simulator.populations import ARRAYS, Population
from simulator.program import PER_LEVEL
from snn_base.convolution import Bundle, Convolution
from snn_base.projections import Projection, Sparse
from snn_models.ends import Affine, Encoder, SparseAffine
from spikeport.arrays import Arrays

_PROGRAM = ("weight_units", "thresholds", "inhibition", "relays", "cores")
_STREAM = ("stream_period", *PER_LEVEL)
_LISTED = ("starts", "sources", "weights")


def program_parts(program: Program) -> tuple[Arrays, dict[str, Any]]:
    """Its arrays and its entries in the header, apart from its projections."""
    header = {"profile": program.profile.tree, "steps": program.steps, "duration": program.latency}
    arrays = {name: getattr(program, name) for name in _PROGRAM}
    for level, population in enumerate(program.populations):
        arrays |= {f"populations.{level}.{name}": getattr(population, name) for name in ARRAYS}
    header["resets"] = [population.reset for population in program.populations]
    if program.stream_period:
        header["stream"] = {name: getattr(program, name) for name in _STREAM}
    return {name: array for name, array in arrays.items() if array is not None}, header


def _population(arrays: Arrays, level: int, reset: str | None) -> Population:
    numbers = {name: arrays.get(f"populations.{level}.{name}") for name in ARRAYS}
    return Population(**numbers, reset=reset)


def program_fields(arrays: Arrays, header: dict[str, Any]) -> dict[str, Any]:
    return {name: arrays[name] for name in _PROGRAM} | {
        "profile": from_tree(header["profile"], "its profile"),
        "steps": int(header["steps"]),
        **{name: header["stream"][name] for name in _STREAM if "stream" in header},
        "latency": float(header["duration"]),
        "populations": [_population(arrays, *each) for each in enumerate(header.get("resets", []))],
    }


def level_arrays(level: Projection, name: str) -> Arrays:
    if isinstance(level, Bundle):
        parts = (level_arrays(part, f"{name}.parts.{k}") for k, part in enumerate(level.parts))
        return {key: array for arrays in parts for key, array in arrays.items()}
    if isinstance(level, Convolution):
        return {f"{name}.patches": level.sources, f"{name}.kernel": level.weights}
    listed = {key: getattr(level.sparse, key) for key in (*_LISTED, "delays")}
    listed["sources"] = listed["sources"].astype(np.int32)
    return {f"{name}.{key}": array for key, array in listed.items() if array is not None}


def stored_level(arrays: Arrays, name: str, listed: type[Sparse] = Sparse) -> Any:
    if f"{name}.kernel" in arrays:
        return Convolution(arrays[f"{name}.patches"], arrays[f"{name}.kernel"])
    parts: list[Any] = []
    while any(f"{name}.parts.{len(parts)}.{key}" in arrays for key in ("kernel", "starts")):
        parts.append(stored_level(arrays, f"{name}.parts.{len(parts)}"))
    if parts:
        return Bundle(tuple(parts))
    starts, sources, weights = (arrays[f"{name}.{key}"] for key in _LISTED)
    return listed(starts, sources, weights, arrays.get(f"{name}.delays"))


def affine_arrays(affine: Encoder, name: str) -> Arrays:
    if isinstance(affine, Affine):
        return {f"{name}.weight": affine.weight, f"{name}.bias": affine.bias}
    sizes = {f"{name}.bias": affine.bias, f"{name}.n_in": np.array([affine.n_in])}
    sizes[f"{name}.takes_spikes"] = np.array([affine.takes_spikes])
    return level_arrays(affine.entries, name) | sizes


def stored_affine(arrays: Arrays, name: str) -> Any:
    if f"{name}.n_in" in arrays:
        n_in, takes_spikes = (arrays[f"{name}.{key}"].item() for key in ("n_in", "takes_spikes"))
        return SparseAffine(stored_level(arrays, name), arrays[f"{name}.bias"], n_in, takes_spikes)
    return Affine(arrays[f"{name}.weight"], arrays[f"{name}.bias"])
