"""Find the adapter of a neuron module, and clear a network's state.

Classes are known by their names, so no framework is ever imported here. The file named after a
framework has `ADAPTERS`, by class name, and `NEURONS`, a pattern for the full names of all its
neuron classes, by which we refuse those that have no adapter.
"""

import inspect
import math
import re
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from snn_base.values import Floats
from spikeport.portable.errors import InputError

FRAMEWORKS = {
    "snntorch": "snnTorch",
    "spikingjelly": "SpikingJelly",
    "sinabs": "Sinabs",
    "norse": "Norse",
    "rockpool": "Rockpool",
}
_RESETS = ("reset", "reset_state", "reset_states", "reset_mem", "reset_hidden")
_PROBED_AT_ONCE = 2**22  # numbers
_PROBE = 2.0**30  # a spike so large that a bias costs its weights no digits

Shape = Sequence[int]
Values = dict[str, Any]


class NeuronError(InputError):
    """A framework's neuron does something that `LeakyLevel` does not."""


class Adapter:
    """One neuron module. A shape is that of one sample's neurons in one step."""

    time_axis: int | None = None  # of a call's tensors; `None` if a call is one step
    feedback_lag = 1  # 0 if its recurrent weights run at the end of a step, and not in the next

    def __init__(self, module: nn.Module) -> None:
        self.module: Any = module

    @property
    def dt_s(self) -> float | None:
        """The length of a step, if the framework names it."""
        return None

    def values(self, shape: Shape) -> Values:
        """Keywords of `LeakyLevel`, with arrays flat in the framework's order.

        The bias of built-in recurrent weights is in `cycle_bias`.
        """
        values = self.terms()
        with torch.no_grad():
            if (bias := self.feedback(self._spikes(1, shape))) is not None:
                values["cycle_bias"] = floats(bias).reshape(shape)
        return {
            key: np.broadcast_to(value, (1, *shape)).flatten()
            if isinstance(value, np.ndarray | np.floating | float)
            else value
            for key, value in values.items()
        }

    def terms(self) -> Values:
        """The same, with numbers shaped as the module has them."""
        raise NotImplementedError

    def steps(self, x: Tensor) -> Tensor:
        """View what `input` or `outputs` gave as [step, sample, *shape]."""
        return x[None] if self.time_axis is None else x.movedim(self.time_axis, 0)

    def input(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Tensor:
        """What the neurons hear in a call.

        Built-in input weights are applied here by torch operations, so call it while recording.
        """
        if args:
            return args[0]
        return kwargs[next(iter(inspect.signature(self.module.forward).parameters))]

    def outputs(self, result: Any) -> dict[str, Tensor]:
        """The "spikes", "potential" or "reached" of every step of the call that just ended."""
        raise NotImplementedError

    def last_potential(self, result: Any) -> Tensor | None:
        """The [sample, *shape] that a call of several steps leaves behind as its state."""
        return None

    def feedback(self, spikes: Tensor) -> Tensor | None:
        """What built-in recurrent weights make of one step's [sample, *shape], for the next."""
        return None

    @torch.no_grad()
    def recurrent(self, shape: Shape) -> sparse.csr_array | None:
        """Built-in recurrent weights as [target, source], with a delay of one step."""
        if (bias := self.feedback(self._spikes(1, shape))) is None:
            return None
        size, columns = math.prod(shape), []
        for sources in torch.arange(size).split(max(1, _PROBED_AT_ONCE // size)):
            spikes = self._spikes(len(sources), shape)
            spikes.view(-1, size)[torch.arange(len(sources)), sources] = _PROBE
            heard = floats(self.feedback(spikes)) - floats(bias)
            columns.append(sparse.csr_array(heard.reshape(-1, size).T / _PROBE))
        return sparse.hstack(columns, format="csr")

    def clear(self) -> None:
        """Forget the state, without writing into tensors that others may hold."""

    def refuse(self, what: str) -> NeuronError:
        return NeuronError(f"{type(self.module).__name__} {what}, which Spikeport does not model.")

    def _spikes(self, samples: int, shape: Shape) -> Tensor:
        like = next(nn.Module.parameters(self.module), torch.zeros(0))
        return like.new_zeros((samples, *shape))


def floats(value: Any) -> Floats:
    """A tensor or a number, in double precision."""
    return torch.as_tensor(value, dtype=torch.float64).detach().cpu().numpy().copy()


def package_of(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def adapter_for(module: nn.Module) -> Adapter | None:
    """`None` if it is no neuron. A user's subclass is taken for the class that it extends."""
    # Rockpool wraps each foreign module in a local class of its own.
    kinds = [kind for kind in type(module).__mro__ if "<locals>" not in kind.__qualname__]
    if not (kinds := [kind for kind in kinds if package_of(kind) in FRAMEWORKS]):
        return None
    package, name = package_of(kinds[0]), kinds[0].__name__
    known = import_module(f"{__package__}.{package}")
    if name in known.ADAPTERS:
        return known.ADAPTERS[name](module)
    if any(re.fullmatch(known.NEURONS, f"{kind.__module__}.{kind.__name__}") for kind in kinds):
        raise NeuronError(
            f"{type(module).__name__} is a neuron that Spikeport does not model. Of "
            f"{FRAMEWORKS[package]}'s it reads {', '.join(known.ADAPTERS)}."
        )
    return None


def clear(root: nn.Module) -> None:
    """Bring a network to the state in which it begins a sample."""
    modules = [module for _, module in nn.Module.named_modules(root)]
    for module in modules:
        if adapter := adapter_for(module):
            adapter.clear()
    if not (resets := [reset for module in reversed(modules) for reset in _resets(module)]):
        return
    # We know these methods only by name, and one might draw new weights.
    weights = [(weight, weight.detach().clone()) for weight in nn.Module.parameters(root)]
    try:
        for reset in resets:
            reset()
    finally:
        for weight, before in weights:
            weight.data.copy_(before)


def _resets(module: nn.Module) -> list[Any]:
    """The methods that clear what a user's module or a SpikingJelly container remembers."""
    methods = [getattr(module, name) for name in _RESETS if hasattr(type(module), name)]
    return [
        method
        for method in methods
        if inspect.ismethod(method)
        and method.__module__.partition(".")[0] not in FRAMEWORKS.keys() - {"spikingjelly"}
        and all(
            parameter.default is not parameter.empty
            for parameter in inspect.signature(method).parameters.values()
        )
    ]
