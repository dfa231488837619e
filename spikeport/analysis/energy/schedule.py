"""How samples follow one another on the chip, which settles the time that each is billed for."""

from typing import NamedTuple

from mapper import Deployment


class Schedule(NamedTuple):
    """In chip time, for one sample."""

    run: float
    reset: float | None  # `None` if the profile does not say
    host_resets: bool

    @staticmethod
    def of(deployment: Deployment, steps_spared: float = 0.0) -> "Schedule":
        """A mean sample ends `steps_spared` before the longest, which the deployment suits."""
        program, coding = deployment.program, deployment.coding
        if program.stream_period:
            return Schedule(float(program.stream_period), 0.0, host_resets=False)
        if coding.carry_over:  # a sample's lag passes while the next one is already coming in
            return Schedule(coding.clock.window, 0.0, host_resets=False)
        return Schedule(program.latency - steps_spared, program.reset_time, host_resets=True)

    @property
    def period(self) -> float | None:
        """From one sample's start to the next one's."""
        return None if self.reset is None else self.run + self.reset
