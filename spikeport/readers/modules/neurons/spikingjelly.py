"""SpikingJelly's neurons. A call takes one step, or all steps with time first."""

from typing import Any

from torch import Tensor, nn

from spikeport.readers.modules.neurons.base import Adapter, Values, floats


class IF(Adapter):
    def __init__(self, module: nn.Module) -> None:
        super().__init__(module)
        self.time_axis = 0 if getattr(module, "step_mode", "s") == "m" else None

    @property
    def rest(self) -> Any:
        return floats(0 if self.module.v_reset is None else self.module.v_reset)

    def terms(self) -> Values:
        return {
            "threshold": floats(self.module.v_threshold),
            "fires": ">=",
            "reset": "subtract" if self.module.v_reset is None else "zero",
            "reset_potential": self.rest,
            "start": floats(self.module._memories_rv["v"]),
            **self.decays(),
        }

    def decays(self) -> Values:
        return {}

    def outputs(self, result: Any) -> dict[str, Tensor]:
        if self.time_axis is None:
            return {"spikes": result, "potential": self.module.v}
        if getattr(self.module, "store_v_seq", False):
            return {"spikes": result, "potential": self.module.v_seq}
        return {"spikes": result}

    def last_potential(self, result: Any) -> Tensor | None:
        return None if self.time_axis is None else self.module.v


class LIF(IF):
    def leak(self) -> Any:
        return 1 / floats(self.module.tau)

    def decays(self) -> Values:
        leak = self.leak()
        gain = leak if self.module.decay_input else 1.0
        return {"potential_decay": leak, "potential_gain": gain, "bias": leak * self.rest}


class ParametricLIF(LIF):
    def leak(self) -> Any:
        return floats(self.module.w.sigmoid())


class CubaLIF(IF):
    def decays(self) -> Values:
        return {
            "current_decay": 1 - floats(self.module.c_decay),
            "potential_decay": 1 - floats(self.module.v_decay),
        }


ADAPTERS = {
    "IFNode": IF,
    "LIFNode": LIF,
    "ParametricLIFNode": ParametricLIF,
    "CUBALIFNode": CubaLIF,
    "SimpleIFNode": IF,
    "SimpleLIFNode": LIF,
}
NEURONS = r".*\.neuron\..*|.*\.(SynapseFilter|NeuNorm|SpikingRNNCellBase)"
