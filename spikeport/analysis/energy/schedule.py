"""How samples follow one another on the chip, which settles the time that each is billed for."""

from typing import Any, NamedTuple

from hardware_profiles import Profile
from mapper import Deployment
from mapper.placement.load_counter import StepTimes
from mapper.placement.step_time import reset_seconds

HOST_TIME, CLEARING_TIME = "step_time.host_message", "reset.per_core"


def is_fitted(profile: Profile, key: str) -> bool:
    """Whether one of those two times was derived from whole runs, and not stated outright."""
    return key in profile.figures and profile.figures[key].basis == "derived"


class Schedule(NamedTuple):
    """For a mean sample. `run` and `reset` are in chip time, and what is unknown is `None`."""

    run: float
    reset: float | None
    host_resets: bool
    unit_s: float | None  # of chip time: the profile's step, or the mean of those that were counted
    host_s: float = 0.0  # for the host's messages, which hold the run up
    clearing_s: float = 0.0  # if a processor clears the cores, in place of the reset's steps

    @staticmethod
    def of(
        deployment: Deployment, steps_spared: float = 0.0, counted: StepTimes | None = None
    ) -> "Schedule":
        """A mean sample ends `steps_spared` before the longest, which the deployment suits."""
        program, coding = deployment.program, deployment.coding
        unit_s, host_s = program.neuron.unit_seconds, 0.0
        if counted and counted.samples:
            unit_s, host_s = counted.seconds / counted.steps, counted.host_seconds / counted.samples
        if program.stream_period:
            return Schedule(float(program.stream_period), 0.0, False, unit_s, host_s)
        if coding.carry_over:  # a sample's lag passes while the next one is already coming in
            return Schedule(coding.clock.window, 0.0, False, unit_s, host_s)
        clearing_s = reset_seconds(program.profile, max(program.n_cores, 1))
        run = program.latency - steps_spared
        return Schedule(run, program.reset_time, True, unit_s, host_s, clearing_s)

    def lasting(self, run: float) -> "Schedule":
        """So many mean steps, each with its share of the host's messages."""
        return self._replace(run=run, host_s=self.host_s * run / self.run)

    def quickest(self, profile: Profile) -> "Schedule":
        """Without the times that are only a fit: then a reset takes its steps, and no core waits
        for the host."""
        times = {"host_s": HOST_TIME, "clearing_s": CLEARING_TIME}
        free: Any = {name: 0.0 for name, key in times.items() if is_fitted(profile, key)}
        return self._replace(**free)

    @property
    def period(self) -> float | None:
        """From one sample's start to the next one's."""
        return None if self.reset is None else self.run + self.reset

    @property
    def run_s(self) -> float | None:
        return None if self.unit_s is None else self.run * self.unit_s + self.host_s

    @property
    def reset_s(self) -> float | None:
        if self.reset is None:
            return None
        return self.clearing_s or (None if self.unit_s is None else self.reset * self.unit_s)

    @property
    def period_s(self) -> float | None:
        return None if self.run_s is None or self.reset_s is None else self.run_s + self.reset_s

    @property
    def billed_s(self) -> float | None:
        """The period, or the run alone where the reset is unknown."""
        return self.period_s or self.run_s
