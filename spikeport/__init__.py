"""Take a trained ReLU or spiking network to neuromorphic hardware.

Names are imported when first used, so that the command line starts fast.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from spikeport import _shadowing

_shadowing.check()

if TYPE_CHECKING:
    from spikeport._public import *  # noqa: F403
    from spikeport.training.module import AffineSNN as AffineSNN

_NEED_TORCH = {
    "AffineSNN": "spikeport.training.module",
    "SignedSNN": "snn_models.affine.signed",
    "signed_spike_times": "snn_models.affine.signed",
    "SpikingLayer": "spikeport.training.module",
    "event_penalty": "spikeport.training.penalties",
    "window_penalty": "spikeport.training.penalties",
    "spike_times": "snn_models.affine.torch_function",
}
_MODULES = ("bounds", "constructions", "maass")


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("spikeport")
    if name in _MODULES:
        return import_module(f"spikeport.{name}")
    if name in _NEED_TORCH:
        return getattr(import_module(_NEED_TORCH[name]), name)
    # A submodule is left to the import system, since `_public` itself imports some.
    ordinary = name.isidentifier() and name[0] != "_" and not find_spec(f"spikeport.{name}")
    if ordinary or name == "__all__":
        public = {k: v for k, v in vars(import_module("spikeport._public")).items() if k[0] != "_"}
        if name == "__all__" or name in public:
            return public.get(name, sorted(public))
    raise AttributeError(f"module 'spikeport' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__getattr__("__all__"), *_NEED_TORCH, *_MODULES])
