"""Sinabs's neurons. A call takes all steps, with time second or folded into the batch."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from spikeport.readers.modules.neurons.base import Adapter, Values, floats


class LIF(Adapter):
    """`IAF` and `ExpLeak` are special cases of it, in Sinabs as here."""

    time_axis = 1
    feedback_lag = 0

    def terms(self) -> Values:
        neuron = self.module
        kept = floats(neuron.alpha_mem_calculated)
        terms = {
            "potential_decay": 1 - kept,
            "potential_gain": 1 - kept if neuron.norm_input else 1.0,
            "cycle_bias_from": 1.0,
            # Sinabs adds its reset value to all neurons after every step. Our potential is the
            # one before that, so the value arrives with the next step.
            "bias": kept * self.offset,
            "start": 0.0 - self.offset,
        }
        if (alpha := neuron.alpha_syn_calculated) is not None:
            terms |= {"current_decay": 1 - floats(alpha), "current_gain": floats(alpha)}
        if neuron.min_v_mem is not None:
            terms["floor"] = floats(neuron.min_v_mem) - self.offset
        if neuron.spike_fn is None:
            return terms
        threshold = floats(neuron.spike_threshold)
        firing = {"fires": ">=", "spikes_per_step": self._most_spikes(), "reset": self._reset()}
        return terms | firing | {"threshold": threshold}

    @property
    def offset(self) -> float:
        return float(getattr(self.module.reset_fn, "reset_value", 0))

    def _most_spikes(self) -> int | None:
        rule = self.module.spike_fn
        name = getattr(rule, "__name__", type(rule).__name__)
        if name not in ("SingleSpike", "MultiSpike", "MaxSpike"):
            raise self.refuse(f"fires by {name}")
        most = 1 if name == "SingleSpike" else getattr(rule, "max_num_spikes_per_bin", None)
        return most and int(most)

    def _reset(self) -> str:
        rule = self.module.reset_fn
        if hasattr(rule, "reset_value"):
            return "zero"
        if not hasattr(rule, "subtract_value"):
            raise self.refuse(f"resets by {getattr(rule, '__name__', type(rule).__name__)}")
        amount, threshold = rule.subtract_value, floats(self.module.spike_threshold)
        if amount is not None and not np.allclose(floats(amount), threshold, 1e-6, 0):
            raise self.refuse("subtracts another value than its threshold")
        return "subtract"

    def outputs(self, result: Any) -> dict[str, Tensor]:
        if self.module.spike_fn is None:
            return {"potential" if self.module.min_v_mem is None else "reached": result}
        if self.module.record_states and not self.offset:
            potential = self.module.recordings["v_mem"].view(result.shape)
            return {"spikes": result, "potential": potential}
        return {"spikes": result}

    def last_potential(self, result: Any) -> Tensor | None:
        return None if self.offset else self.module.v_mem

    def feedback(self, spikes: Tensor) -> Tensor | None:
        if not hasattr(self.module, "rec_connect"):
            return None
        return self.module.rec_connect(spikes).reshape(spikes.shape)

    def clear(self) -> None:
        # An empty state takes any batch size; `reset_states` would keep the last one.
        for name, state in list(self.module.named_buffers(recurse=False)):
            if name in ("v_mem", "i_syn"):
                setattr(self.module, name, torch.zeros(0, device=state.device))


class Squeezed(LIF):
    def steps(self, x: Tensor) -> Tensor:
        return super().steps(x.unflatten(0, (self.module.batch_size, self.module.num_timesteps)))


ADAPTERS = {
    **dict.fromkeys(("IAF", "LIF", "ExpLeak", "IAFRecurrent", "LIFRecurrent"), LIF),
    **dict.fromkeys(("IAFSqueeze", "LIFSqueeze", "ExpLeakSqueeze"), Squeezed),
}
NEURONS = r".*\.(StatefulLayer|SpikingMaxPooling2dLayer)"
