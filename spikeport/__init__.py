"""Take a trained affine spiking network to neuromorphic hardware.

Names are imported when first used, so that the command line starts fast.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from spikeport import _shadowing

_shadowing.check()

if TYPE_CHECKING:
    from spikeport._public import *  # noqa: F403
    from spikeport.training.module import AffineSNN as AffineSNN

_NEED_TORCH = {
    "AffineSNN": "spikeport.training.module",
    "SignedSNN": "affine_snn.signed",
    "signed_spike_times": "affine_snn.signed",
    "SpikingLayer": "spikeport.training.module",
    "event_penalty": "spikeport.training.penalties",
    "window_penalty": "spikeport.training.penalties",
    "spike_times": "affine_snn.torch_function",
}
_MODULES = ("bounds", "constructions", "maass")
# Found without importing `_public`, which itself imports them.
_SUBMODULES = (
    "cli",
    "commands",
    "errors",
    "files",
    "parallel",
    "progress",
    "proof",
    "budget",
    "exporters",
    "reports",
    "training",
    "tuning",
    "validation",
)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("spikeport")
    if name in _MODULES:
        return import_module(f"spikeport.{name}")
    if name in _NEED_TORCH:
        return getattr(import_module(_NEED_TORCH[name]), name)
    if name == "__all__" or not (name.startswith("_") or name in _SUBMODULES):
        public = import_module("spikeport._public")
        if name == "__all__" or name in public.__all__:
            return getattr(public, name)
    raise AttributeError(f"module 'spikeport' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__getattr__("__all__"), *_NEED_TORCH, *_MODULES])
