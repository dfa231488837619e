"""Our time of a Loihi 1 step, against Quartz's runs on the chip and against SANA-FE."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hardware_profiles import Profile
from mapper.placement.step_time import Loads, host_seconds, reset_seconds, step_seconds


@dataclass(frozen=True)
class QuartzRun:
    """One length of Quartz's LeNet on one layout. Times are for an image."""

    cores: int
    cleared: int  # the cores that its reset went through
    steps: int
    host_messages: float
    measured_seconds: float  # the period
    stepping_seconds: float  # ours, without the host's messages and the reset


def quartz_runs(profile: Profile, probes: Path, loads: Path) -> list[QuartzRun]:
    runs = []
    with probes.open(encoding="utf-8") as table, np.load(loads) as counted:
        for run in csv.DictReader(table):
            if run["network"] != "lenet":
                continue
            name = f"c{run['cores']}_t{run['t_max']}"
            own = Loads(*(counted[f"{name}_{key}"] for key in Loads._fields))
            cores, cleared, steps = (int(run[key]) for key in ("cores", "cores_cleared", "steps"))
            measured = 1e-6 * steps * float(run["us_per_step"])
            ours = float(step_seconds(profile, own).sum(axis=1).mean())
            from_host = float((own.received - own.sent).sum(axis=(1, 2)).mean())
            runs.append(QuartzRun(cores, cleared, steps, from_host, measured, ours))
    return runs


def added_steps(runs: Sequence[QuartzRun]) -> dict[int, tuple[float, float]]:
    """For each layout, the chip's seconds per added step and ours.

    That is the slope between the two longest runs, in which the reset and the host cancel.
    """
    found = {}
    for cores in sorted({run.cores for run in runs}):
        *_, short, long = sorted((r for r in runs if r.cores == cores), key=lambda r: r.steps)
        added = long.steps - short.steps
        found[cores] = (
            (long.measured_seconds - short.measured_seconds) / added,
            (long.stepping_seconds - short.stepping_seconds) / added,
        )
    return found


def period_error(profile: Profile, run: QuartzRun) -> float:
    between = host_seconds(profile, run.host_messages) + reset_seconds(profile, run.cleared)
    return (run.stepping_seconds + between) / run.measured_seconds - 1


def fitted(profile: Profile, runs: Sequence[QuartzRun]) -> Profile:
    """With the times of a cleared core and of a host's message that least squares gives, on the
    relative errors of these periods."""
    terms = [np.array([run.cleared, run.host_messages]) / run.measured_seconds for run in runs]
    rest = [1 - run.stepping_seconds / run.measured_seconds for run in runs]
    per_core, per_message = np.linalg.lstsq(np.array(terms), np.array(rest), rcond=None)[0]
    assert profile.step_time is not None
    reset = profile.reset.model_copy(update={"per_core": per_core})
    prices = profile.step_time.model_copy(update={"host_message": per_message})
    return profile.model_copy(update={"reset": reset, "step_time": prices})


def held_out(profile: Profile, runs: Sequence[QuartzRun]) -> list[float]:
    """The error of each run's period, with both constants fitted to the other layouts alone."""
    return [
        period_error(fitted(profile, [other for other in runs if other.cores != run.cores]), run)
        for run in runs
    ]
