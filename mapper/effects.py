"""For each fault of a deployment, a deployment that has only that one."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from mapper.deployment.deployment import Deployment
from snn_models.model import Model

LEAK, WEIGHTS, DELAYS, GRID = "leak", "weight rounding", "delay rounding", "time grid"
MISMATCH, WINDOW, OVERFLOW, CLIPPING = "mismatch", "window's end", "overflow", "clipping"
RESET, BURSTS, DECAYS, BIAS, DELAY = "reset rule", "spikes per step", "decays", "bias", "delay"
ORDER, THRESHOLDS, POOLS = "order of events", "moved thresholds", "max-pools"


@dataclass(frozen=True)
class Variant:
    """The effect is `deployment`, or a changed model, against `reference` or the model itself."""

    deployment: Deployment | Model
    reference: Deployment | Model | None = None


class Effects(ABC):
    """`deploy` takes a mapper and a window, and maps on the real deployment's calibration."""

    overlapping: ClassVar[bool] = False  # each fault alone may do as much harm as all together

    def __init__(
        self, deployment: Deployment, deploy: Callable[..., Deployment], window_use: float
    ) -> None:
        self.real, self.deploy, self.window_use = deployment, deploy, window_use
        self.neuron, self.steps = deployment.program.neuron, deployment.program.steps
        self.network: Any = deployment.known_source.network
        self.options = replace(deployment.known_source.options, steps=self.steps)

    @abstractmethod
    def makers(self) -> dict[str, Callable[[], Variant | None]]:
        """A maker returns `None` if the deployment does not have its fault."""

    def advice(self, harmful: list[str]) -> str | None:
        """For a model that was trained elsewhere. The `harmful` effects come largest first."""
        return None

    def _overflow(self) -> Variant | None:
        """Overflow depends on the very weights, so they are run again in wide registers."""
        if (wide := self.neuron.with_wide_registers()) is None:
            return None
        return Variant(self._stretched(self.real), self._stretched(self.real.changed(profile=wide)))

    def _stretched(self, deployment: Deployment) -> Deployment:
        return deployment
