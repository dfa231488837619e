"""An export before it is written: its files, and how it differs from the deployment."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from mapper import Deployment, Recording
from mapper.affine.approximation import with_folded_delays
from mapper.deployment.coding import Analytic
from spikeport.arrays import Arrays
from spikeport.errors import InputError

SCRIPTS = Path(__file__).parent / "scripts"
Fields = dict[str, Any]


class CannotHoldError(InputError):
    """Why a target refuses a deployment. The ways out are found by trying them, in `targets.py`."""

    def __init__(self, reason: str, nearest: str = "", profile: str | None = None) -> None:
        super().__init__(reason)
        self.nearest = nearest  # what --approximate would give
        self.profile = profile  # to which the model must be mapped for that, if any


@dataclass
class Draft(ABC):
    """Each family of `Coding` has its own, in `families.py`."""

    scripts: ClassVar[tuple[str, ...]] = ("host.py",)
    in_brian2: ClassVar = "Brian2 runs the chip's integer rule."
    if_it_disagrees = "Map with more --steps, or use another target."  # a target may know better
    nest_threshold_mv: ClassVar = 1.0
    nest_tolerance_windows: ClassVar = 1e-8

    deployment: Deployment  # what the target is given to run
    target: str
    approximate: bool
    differences: list[str] = field(default_factory=list)
    changed: bool = False  # it runs another neuron or network than the deployment's
    files: dict[str, bytes | str] = field(default_factory=dict)
    extra_parameters: dict[str, Any] = field(default_factory=dict)
    # How far its spikes may be from our engine's, in steps per level.
    tolerance_steps: float = 0.0
    held: str = ""  # why it is exact, if it has no differences
    checked: str = ""  # what --verify runs it on, if that is more than the simulator's name
    steps: list[str] = field(default_factory=list)  # from the folder to a real chip
    placement: str = ""  # what becomes of the deployment's, if the target has any use for one
    notes: list[str] = field(default_factory=list)  # further paragraphs for the read-me

    def lacks(self, what: str, nearest: str) -> None:
        """Refuse, unless the user allows the nearest thing."""
        if not self.approximate:
            raise CannotHoldError(f"{self.target} cannot hold {what}.", nearest)
        self.changed = True
        self.differences.append(f"{self.target} cannot hold {what}, so it gets {nearest}.")

    def refusal(self, what: str, stock: str) -> CannotHoldError:
        """For a target that runs only the neuron of the profile `stock`."""
        return CannotHoldError(
            f"{self.target} cannot hold {what} of {self.deployment.profile.name}."
        )

    @abstractmethod
    def parameters(self) -> Fields:
        """The arrays that the scripts read."""

    @abstractmethod
    def nir_graph(self, reader: str | None) -> Any: ...

    @abstractmethod
    def compared(self, found: Arrays, ours: Recording, analytic: Analytic, alike: bool) -> Fields:
        """Fields of the `Verification`. `alike` says that the spike counts are the same."""

    @abstractmethod
    def helps_to_map(self, to: str, reader: str | None, tried: Callable[[], bool]) -> bool:
        """Whether the target holds the model on its stock profile. `tried` maps without samples."""

    @abstractmethod
    def need_continuous_time(self) -> None: ...

    def need_positive_weights(self, reason: str) -> None:
        if self.deployment.program.signed:
            raise CannotHoldError(f"This network's weights have both signs, and {reason}.")

    def need_no_delays(self) -> None:
        self.deployment = with_folded_delays(self.deployment)
        if any(block.delays is not None for block in self.deployment.levels):
            self.lacks("synaptic delays", "each neuron's mean delay alone")
            self.deployment = with_folded_delays(self.deployment, mean=True)

    def runs(self, script: str) -> None:
        self.files["run.py"] = (SCRIPTS / f"run_{script}.py").read_bytes()
