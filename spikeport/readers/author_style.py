"""State dicts in the style of the paper's authors, under any module names.

An `nn.Linear`; for each spiking layer `w.weight` [in, out], an unused `mask`, and optionally
`input_delay` [in] and `output_delay` [out]; an `nn.Linear`. Their forward pass clamps weights and
delays, and the file does not say to what. With signed weights it clamps only the delays, and gives
a silent neuron a time that the file does not hold either.
"""

import logging
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, permutations
from typing import Any

import numpy as np

from mapper.options import in_range
from snn_base.values import Floats, frozen_floats
from snn_models import Affine, Network
from snn_models.origin import Clamping
from spikeport.arrays import Arrays
from spikeport.errors import InputError
from spikeport.store.layered import from_layered

Bounds = str | Sequence[float] | None

_log = logging.getLogger("spikeport")
_LAYER = re.compile(r"(|.*\.)w\.weight")
_LAYER_KEYS = ("w.weight", "mask", "w.mask", "input_delay", "output_delay")


class MissingFlagsError(InputError):
    """The file is a model that cannot be read without further flags."""


@dataclass(frozen=True)
class Clamps:
    """The user's `--weight-bounds` and `--max-delay`, and `--last-spike` in place of bounds."""

    weight_bounds: Bounds = None
    max_delay: float | None = None
    optional: bool = False  # they have another use as well, so other files may ignore them
    last_spike: float | None = None

    def refuse_bounds(self, origin: object) -> None:
        if not self.optional and (self.weight_bounds is not None or self.max_delay is not None):
            raise InputError(
                f"{origin} holds effective weights and delays, so --weight-bounds and --max-delay "
                "do not apply; leave them out."
            )


def checked_bounds(bounds: Any) -> tuple[float, float]:
    try:
        low, high = map(float, bounds.split(",") if isinstance(bounds, str) else bounds)
    except (TypeError, ValueError):
        low = high = math.nan
    if not 0 < low <= high or low == math.inf:
        raise InputError(
            f"--weight-bounds is {bounds}; it must be b,B with 0 < b ≤ B, such as 0.1,10."
        )
    return low, high


def is_author_style(arrays: Arrays) -> bool:
    return bool(_layer_names(arrays))


def _layer_names(arrays: Arrays) -> list[str]:
    """A spiking layer has no bias: a `w` that has one is an `nn.Linear` of that name."""
    names = [match[1] for key in arrays if (match := _LAYER.fullmatch(key))]
    return [name for name in names if f"{name}w.bias" not in arrays]


def from_author_style(arrays: Arrays, origin: str, clamps: Clamps, ordered: bool) -> Network:
    """`ordered` says that the file keeps the order of its keys."""
    layers = _layer_names(arrays)
    if not ordered:
        layers = _by_number(layers, origin)
    has_delays = any(
        f"{name}{end}_delay" in arrays for name in layers for end in ("input", "output")
    )
    bounds, max_delay = _checked(clamps, has_delays, origin)
    weights = [
        frozen_floats(arrays[f"{name}w.weight"], f"{origin}: {name}w.weight", 2) for name in layers
    ]
    if any(before.shape[1] != after.shape[0] for before, after in pairwise(weights)):
        shapes = ", ".join(str(weight.shape) for weight in weights)
        raise InputError(f"{origin}: its w.weight shapes {shapes} do not chain as [in, out].")
    encoder, decoder = _linears(
        arrays, layers, (len(weights[0]), weights[-1].shape[1]), origin, ordered
    )
    plain: Arrays = {}
    told = [f"encoder {encoder}weight"]
    for part, name in (("encoder", encoder), ("decoder", decoder)):
        plain |= {f"{part}.{k}": arrays[name + k] for k in ("weight", "bias") if name + k in arrays}
    signed, carried = clamps.weight_bounds is None, np.zeros(len(weights[0]))
    for index, (name, weight) in enumerate(zip(layers, weights, strict=True)):
        plain[f"layers.{index}.weight"] = effective = weight.T.clip(*bounds)
        before, after = _delays(arrays, name, weight.shape, max_delay, origin)
        # Delaying a spike is the same as delaying all its neuron's inputs, unless there is no
        # spike. The stand-in for one is delayed too, so then the delay goes to those who hear it.
        own = np.zeros(len(after)) if signed else after
        plain[f"layers.{index}.delay"], carried = before + carried + own[:, None], after - own
        moved = np.mean(effective != weight.T)
        share = "" if signed else f" ({100 * moved:.0f} % clamped)"
        told.append(f"{name}w.weight, {weight.shape[0]} → {weight.shape[1]}{share}")
    clamped = "not clamped" if signed else f"clamped to [{bounds[0]:g}, {bounds[1]:g}]"
    delays = f"delays clamped to [0, {max_delay:g}]" if has_delays else "no delays"
    _log.info(
        "Read %s as a checkpoint in the style of Neuman, Dold and Petersen: %s; decoder %sweight. "
        "Spiking weights were transposed and %s; %s; masks ignored.",
        *(origin, "; ".join(told), decoder, clamped, delays),
    )
    network = from_layered(plain, origin)
    if signed:
        return replace(
            network, decoder=Affine(network.decoder.weight, network.decoder(carried[None])[0])
        )
    return replace(network, clamping=_clamping(weights, bounds))


def _clamping(layers: list[Floats], bounds: tuple[float, float]) -> Clamping:
    stored = np.concatenate([weights.ravel() for weights in layers])
    effective = stored.clip(*bounds)
    size = max(np.linalg.norm(stored), np.linalg.norm(effective)) or 1.0
    return Clamping(
        weights_changed=float(np.mean(effective != stored)),
        relative_change=float(np.linalg.norm(effective - stored) / size),
    )


def _checked(clamps: Clamps, has_delays: bool, origin: str) -> tuple[tuple[float, float], float]:
    signed = clamps.last_spike is not None
    if signed == (clamps.weight_bounds is not None) or (has_delays and clamps.max_delay is None):
        delays = " and --max-delay D" if has_delays else ""
        raise MissingFlagsError(
            f"{origin} is in the style of Neuman, Dold and Petersen, whose code stores weights and "
            "delays unclamped. If it was trained with positive weights, give the limits that its "
            f"forward pass used: --weight-bounds b,B{delays}. If it was trained with weights of "
            f"both signs, give --last-spike T{delays}, and no --weight-bounds."
        )
    max_delay = in_range("--max-delay", clamps.max_delay or 0, float, 0, math.inf)
    return (-math.inf, math.inf) if signed else checked_bounds(clamps.weight_bounds), max_delay


def _by_number(names: list[str], origin: str) -> list[str]:
    if len({re.sub(r"\d+", "", name) for name in names}) > 1:
        raise InputError(
            f"{origin} does not keep the order of its keys, and the layers {names} are not "
            "numbered. Save it with torch.save."
        )
    return sorted(names, key=lambda name: [int(digits) for digits in re.findall(r"\d+", name)])


def _linears(
    arrays: Arrays, layers: list[str], ends: tuple[int, int], origin: str, ordered: bool
) -> tuple[str, str]:
    """The name prefixes of the encoder and the decoder."""
    layer_keys = {name + key for name in layers for key in _LAYER_KEYS}
    others = [key for key in arrays if key not in layer_keys]
    names = [key.removesuffix("weight") for key in others if key.endswith("weight")]
    if len(names) != 2 or set(others) - {name + k for name in names for k in ("weight", "bias")}:
        raise InputError(
            f"{origin}: beside its spiking layers it has {others[:8]}; it must have the weight and "
            "bias of two nn.Linear modules, and nothing else."
        )
    shapes = {name: np.shape(arrays[f"{name}weight"]) for name in names}
    fitting = [(a, b) for a, b in permutations(names) if shapes[a][:1] + shapes[b][1:] == ends]
    if len(fitting) == 2:
        named = [(a, b) for a, b in fitting if "enc" in a.lower() or "dec" in b.lower()]
        fitting = named if len(named) == 1 else fitting[:1] if ordered else fitting
    if len(fitting) != 1:
        raise InputError(
            f"{origin}: it is unclear which of {shapes} feeds the {ends[0]} inputs and which reads "
            f"the {ends[1]} outputs. Check that w.weight is [in, out], and save with torch.save."
        )
    return fitting[0]


def _delays(arrays: Arrays, name: str, shape: tuple[int, ...], most: float, origin: str) -> Any:
    """Those of the layer's inputs, and those of its outputs."""
    parts = []
    for key, size in zip((f"{name}input_delay", f"{name}output_delay"), shape, strict=True):
        delay = frozen_floats(np.ravel(arrays.get(key, np.zeros(size))), f"{origin}: {key}", 1)
        if len(delay) != size:
            raise InputError(f"{origin}: {key} has {len(delay)} entries; its layer needs {size}.")
        parts.append(delay.clip(0, most))
    return parts
