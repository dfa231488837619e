"""snnTorch's neurons. All but `LeakyParallel` take one step in a call."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from spikeport.readers.modules.neurons.base import Adapter, Values, floats


class Synaptic(Adapter):
    """The general case: the others lack its current, or add recurrent weights."""

    def terms(self) -> Values:
        neuron = self.module
        if neuron.inhibition:
            raise self.refuse("lets only its strongest neuron fire (inhibition)")
        if neuron.state_quant:
            raise self.refuse("rounds its state (state_quant)")
        _require_plain_spikes(self)
        return {"threshold": floats(neuron.threshold), **self.decays(), **self.reset()}

    def decays(self) -> Values:
        return {
            "current_decay": 1 - floats(getattr(self.module, "alpha", 0)).clip(0, 1),
            "potential_decay": 1 - floats(self.module.beta).clip(0, 1),
        }

    @property
    def late(self) -> bool:
        return bool(getattr(self.module, "reset_delay", True))

    def reset(self) -> Values:
        mechanism = self.module.reset_mechanism
        return {
            "reset": "zero" if mechanism == "zero" else "subtract",
            "no_reset": mechanism == "none",
            "reset_delay": self.late,
            "second_reset": not self.late,
        }

    def outputs(self, result: Any) -> dict[str, Tensor]:
        spikes = result[0] if isinstance(result, tuple) else result
        return {"spikes": spikes, "reached" if self.late else "potential": self.module.mem}

    def feedback(self, spikes: Tensor) -> Tensor | None:
        return self.module.recurrent(spikes) if hasattr(self.module, "recurrent") else None

    def clear(self) -> None:
        self.module.reset_mem()


class Leaky(Synaptic):
    def reset(self) -> Values:
        # It zeroes before the next update, which is as good as at once.
        at_once = {"reset_delay": False} if self.module.reset_mechanism == "zero" else {}
        return super().reset() | at_once


class RSynaptic(Synaptic):
    late = True  # without `reset_delay` it resets a copy that it then drops


class Lapicque(Synaptic):
    @property
    def dt_s(self) -> float | None:
        step = float(f"{float(self.module.time_step):.7g}")
        return None if step >= 1 else step  # the default of 1 only counts steps

    def decays(self) -> Values:
        gain = floats(self.module.time_step) / floats(self.module.C)
        return {"potential_decay": gain / floats(self.module.R), "potential_gain": gain}


class LeakyParallel(Adapter):
    """An RNN with a ReLU, whose state is compared with a threshold and never reset."""

    time_axis = 0

    def terms(self) -> Values:
        _require_plain_spikes(self)
        kept = self.module.rnn.weight_hh_l0
        if not torch.equal(kept, kept.diag().diag()):
            raise self.refuse("couples its neurons' potentials (weight_hh_enable)")
        return {
            "potential_decay": 1 - floats(kept.diag()),
            "threshold": floats(self.module.threshold),
            "floor": 0.0,
            "no_reset": True,
        }

    def input(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Tensor:
        rnn = self.module.rnn
        bias = rnn.bias_ih_l0 + rnn.bias_hh_l0 if rnn.bias else None
        return torch.nn.functional.linear(super().input(args, kwargs), rnn.weight_ih_l0, bias)

    def outputs(self, result: Any) -> dict[str, Tensor]:
        return {"spikes": result}


@contextmanager
def standing_in(copy: torch.nn.Module) -> Iterator[None]:
    """snnTorch's `utils.reset` clears the neurons in a global list, which no copy has joined."""
    if (neurons := getattr(sys.modules.get("snntorch"), "SpikingNeuron", None)) is None:
        yield
        return
    parts, before = torch.nn.Module.named_modules(copy), neurons.instances
    neurons.instances = [part for _, part in parts if isinstance(part, neurons)]
    try:
        yield
    finally:
        neurons.instances = before


def _require_plain_spikes(adapter: Adapter) -> None:
    if (floats(adapter.module.graded_spikes_factor) != 1).any():
        raise adapter.refuse("scales its spikes (graded_spikes_factor)")


ADAPTERS = {
    "Leaky": Leaky,
    "RLeaky": Synaptic,
    "Synaptic": Synaptic,
    "RSynaptic": RSynaptic,
    "Lapicque": Lapicque,
    "LeakyParallel": LeakyParallel,
}
NEURONS = r".*\.(SpikingNeuron|LeakyKernel)"
