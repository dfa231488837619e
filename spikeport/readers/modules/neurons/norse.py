"""Norse's neurons. A cell takes one step, and the others all steps with time first.

They hand their state back to the caller, and keep none.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor
from torch.nn.functional import linear

from spikeport.readers.modules.neurons.base import Adapter, Values, floats


class Cell(Adapter):
    """The classes differ only in which parameters and weights they have."""

    @property
    def dt_s(self) -> float:
        return float(self.module.dt)

    @property
    def spiking(self) -> bool:
        return hasattr(self.module.p, "v_th")

    def terms(self) -> Values:
        p = self.module.p
        terms: Values = {}
        if self.spiking:
            reset = floats(p.v_reset)
            terms |= {"threshold": floats(p.v_th), "reset_potential": reset, "start": reset}
        if hasattr(p, "tau_mem_inv"):
            leak, rest = self.dt_s * floats(p.tau_mem_inv), floats(p.v_leak)
            terms |= {"potential_decay": leak, "potential_gain": leak}
            terms |= {"bias": leak * rest, "start": rest}
        if hasattr(p, "tau_syn_inv"):
            terms["current_decay"] = self.dt_s * floats(p.tau_syn_inv)
        if hasattr(p, "reset_method"):
            name = getattr(p.reset_method, "__name__", type(p.reset_method).__name__)
            if name not in ("reset_value", "reset_subtract"):
                raise self.refuse(f"resets by {name}")
            terms["reset"] = "zero" if name == "reset_value" else "subtract"
        return terms

    def input(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Tensor:
        x = super().input(args, kwargs)
        return linear(x, self.module.input_weights) if hasattr(self.module, "input_weights") else x

    def outputs(self, result: Any) -> dict[str, Tensor]:
        given, state = result
        if not self.spiking:
            return {"potential": given}
        if self.last_potential(result) is None:
            return {"spikes": given, "potential": state.v}
        return {"spikes": given}

    def feedback(self, spikes: Tensor) -> Tensor | None:
        weights = getattr(self.module, "recurrent_weights", None)
        return None if weights is None else linear(spikes, weights)


class Layer(Cell):
    time_axis = 0

    def last_potential(self, result: Any) -> Tensor | None:
        return None if self.module.record_states else result[1].v


class Encoder(Cell):
    """Neurons without a synaptic current, which hear one input for a fixed number of steps."""

    time_axis = 0

    def terms(self) -> Values:
        return super().terms() | {"current_decay": 1.0, "start": 0.0}

    def input(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Tensor:
        x = super().input(args, kwargs)
        return x.expand(self.module.seq_length, *x.shape)

    def outputs(self, result: Any) -> dict[str, Tensor]:
        return {"spikes": result}


_CELLS = ("LIF", "LIFRecurrent", "LIFBox", "LI", "LILinear", "LIBox", "IAF")
ADAPTERS = {
    **{f"{name}Cell": Cell for name in _CELLS},
    **dict.fromkeys(("LIF", "LIFRecurrent", "LI", "IAF"), Layer),
    "ConstantCurrentLIFEncoder": Encoder,
}
NEURONS = r".*\.(SNN(Recurrent)?(Cell)?|CobaLIFCell|LIFCorrelation)"
