"""An export before it is written: its files, and how it differs from the deployment."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mapper import Deployment
from mapper.affine.approximation import in_continuous_time, leak_only, with_folded_delays
from spikeport.errors import InputError

SCRIPTS = Path(__file__).parent / "scripts"


class CannotHoldError(InputError):
    """Why a target refuses a deployment. The ways out are found by trying them, in `targets.py`."""

    def __init__(self, reason: str, nearest: str = "", profile: str | None = None) -> None:
        super().__init__(reason)
        self.nearest = nearest  # what --approximate would give
        self.profile = profile  # to which the model must be mapped for that, if any


@dataclass
class Draft:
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

    def lacks(self, what: str, nearest: str) -> None:
        """Refuse, unless the user allows the nearest thing."""
        if not self.approximate:
            raise CannotHoldError(f"{self.target} cannot hold {what}.", nearest)
        self.changed = True
        self.differences.append(f"{self.target} cannot hold {what}, so it gets {nearest}.")

    def refusal(self, what: str, stock: str) -> CannotHoldError:
        """For a target that runs only the neuron of the profile `stock`."""
        coding = self.deployment.coding
        reason = f"{self.target} cannot hold {what} of {self.deployment.profile.name}."
        if coding.whole_trains or coding.steep_pulses:  # neither is mapped without samples
            return CannotHoldError(reason)
        return CannotHoldError(reason, f"the model mapped anew to {stock}, as with --plain", stock)

    def need_continuous_time(self) -> None:
        profile = self.deployment.profile
        if profile.stepped and self.deployment.coding.steep_pulses:
            raise CannotHoldError(
                f"{self.target} cannot hold the integer rule of {profile.name}, for which this "
                "ReLU network's reference spikes are timed."
            )
        if profile.stepped:
            self.lacks(
                f"the integer rule of {profile.name}",
                "a continuous neuron with the same weights and a like leak",
            )
            leaky = leak_only(self.deployment.program).continuous
            assert leaky is not None
            taus = {"tau_mem": leaky.tau_mem, "tau_syn": leaky.tau_syn}
            continuous = in_continuous_time(self.deployment, profile.stepped.step or 1.0, **taus)
            self.deployment = with_folded_delays(continuous)
        if profile.noise.random:
            self.differences.append(
                f"It is the nominal chip, without the mismatch and noise of {profile.name}."
            )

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
