"""Rockpool's torch neurons. A call takes all steps, with time second."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from spikeport.readers.modules.neurons.base import Adapter, Values, floats

_UNLIMITED_SPIKES = 2**16  # Rockpool's default


class Neurons(Adapter):
    time_axis = 1

    @property
    def dt_s(self) -> float:
        return float(self.module.dt)

    def values(self, shape: Sequence[int]) -> Values:
        if floats(self.module.noise_std).any():
            raise self.refuse("adds noise (noise_std)")
        return super().values(shape)

    def steps(self, x: Tensor) -> Tensor:
        return super().steps(x[None] if x.ndim == 2 else x)

    def clear(self) -> None:
        for name in self.module.state():
            setattr(self.module, name, torch.zeros_like(getattr(self.module, name)))


class LIF(Neurons):
    def terms(self) -> Values:
        neuron = self.module
        kept = np.atleast_2d(floats(neuron.beta))
        if (kept != kept[:, :1]).any():
            raise self.refuse("gives one neuron synapses with different time constants")
        most = int(neuron.max_spikes_per_dt.clamp(max=_UNLIMITED_SPIKES))
        return {
            "current_decay": 1 - kept[:, 0],
            "current_gain": kept[:, 0],
            "potential_decay": 1 - floats(neuron.alpha),
            "bias": floats(neuron.bias),
            "threshold": floats(neuron.threshold),
            "fires": ">=",
            "spikes_per_step": None if most == _UNLIMITED_SPIKES else most,
            "reset": "subtract",
        }

    def input(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Tensor:
        return self._joined(super().input(args, kwargs))

    def feedback(self, spikes: Tensor) -> Tensor | None:
        return self._joined(spikes @ self.module.w_rec) if self.module._has_rec else None

    def _joined(self, x: Tensor) -> Tensor:
        """A neuron's synapses decay alike, so they act as one."""
        x, synapses = x.expand(*x.shape[:-1], self.module.size_in), self.module.n_synapses
        return x if synapses == 1 else x.unflatten(-1, (-1, synapses)).sum(-1)

    def outputs(self, result: Any) -> dict[str, Tensor]:
        if self.module._record:
            return {"spikes": result, "potential": self.module._record_dict["vmem"]}
        return {"spikes": result}


class ExpSyn(Neurons):
    def terms(self) -> Values:
        kept = floats(torch.exp(-self.dt_s / self.module.tau))
        return {"potential_decay": 1 - kept, "potential_gain": kept}

    def outputs(self, result: Any) -> dict[str, Tensor]:
        return {"potential": result}


ADAPTERS = {"LIFTorch": LIF, "LIFBitshiftTorch": LIF, "ExpSynTorch": ExpSyn}
NEURONS = r".*\.(LIFBaseTorch|LIFNeuronTorch|RateTorch|UpDownTorch|LowPass|BooleanState)"
