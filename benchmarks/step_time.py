"""Our time of a Loihi 1 step, against Quartz's runs on the chip and against SANA-FE."""

import csv
import io
import os
import runpy
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from time import process_time
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
from threadpoolctl import threadpool_limits

import spikeport
from benchmarks.common import REPEATS, header, parser, row
from hardware_profiles import Profile
from mapper import Deployment, Runner
from mapper.placement.load_counter import LoadCounter
from mapper.placement.step_time import Loads, host_seconds, reset_seconds, step_seconds
from spikeport.data.loading import load_data

IMAGES = 20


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


class Timed(NamedTuple):
    """A simulator's steps on the chip, and the processor time that it took to find them."""

    step_seconds: Any  # [sample, step]
    preparing_seconds: float
    running_seconds: float  # for all samples


def in_spikeport(deployment: Deployment, x: Any) -> Timed:
    """Running is to encode, to simulate, to count the loads and to price them."""
    start = process_time()
    runner, counter = Runner(deployment), LoadCounter(deployment.program)
    prepared = process_time()
    run = counter.run_of(runner.run(x))
    steps = np.array([counter.step_seconds(run, sample) for sample in range(len(x))])
    return Timed(steps, prepared - start, process_time() - prepared)


def in_sanafe(deployment: Deployment, x: Any, senders: int = 0) -> Timed:
    """Running is only its `sim`, without a trace of spikes or the loading of each new chip."""
    with tempfile.TemporaryDirectory() as folder, patch.object(sys, "path", [*sys.path]):
        spikeport.export(deployment, "sanafe", folder)
        script = runpy.run_path(f"{folder}/run.py")
        del sys.modules["host"]  # it holds this export's parameters
    start, senders = process_time(), senders or script["SENDERS"]
    script["built"]("dense", senders)
    preparing, running, steps = process_time() - start, 0.0, []
    for sent in deployment.encode(x)[1]:
        chip, start = script["loaded"](sent, "dense", senders), process_time()
        with redirect_stdout(io.StringIO()):
            result = chip.sim(script["STEPS"], "detailed", processing_threads=1, perf_trace=True)
        running += process_time() - start
        steps.append(result["perf_trace"]["sim_time"])
    return Timed(np.array(steps), preparing, running)


class Case(NamedTuple):
    cores: int
    ours: Timed
    theirs: Timed
    queued: Timed  # theirs, if one core sends all input spikes

    def errors(self) -> list[float]:
        ours = self.ours.step_seconds.sum()
        return [float(ours / each.step_seconds.sum() - 1) for each in (self.theirs, self.queued)]


def lenet_cases(lenet: Path, mnist: Any, repeats: int) -> Iterator[Case]:
    """Each simulator's fastest run, on one thread."""
    data = load_data(mnist)
    x = data.test.rows(slice(IMAGES))
    for cores in (8, 32):
        deployment = spikeport.map(lenet, "loihi1", data, steps=16, cores=cores)
        with patch.dict(os.environ, SPIKEPORT_THREADS="1"), threadpool_limits(1):
            ours, theirs = (
                min((run(deployment, x) for _ in range(repeats)), key=lambda t: t.running_seconds)
                for run in (in_spikeport, in_sanafe)
            )
        yield Case(cores, ours, theirs, in_sanafe(deployment, x, senders=1))


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--lenet", type=Path, required=True, help="Quartz's LeNet, as .onnx")
    given = arguments.parse_args()
    steps = ("Our mean step", "SANA-FE's", "Off by", "With one sender for the host")
    costs = ("Our time per image", "SANA-FE's", "We are faster by", "With preparing")
    header("Cores", *steps, *costs)
    for case in lenet_cases(given.lenet, given.mnist, REPEATS):
        both = (case.ours, case.theirs)
        means = [f"{1e6 * own.step_seconds.mean():.2f} µs" for own in both]
        errors = [f"{100 * error:+.1f} %" for error in case.errors()]
        running = np.array([own.running_seconds for own in both])
        whole = running + [own.preparing_seconds for own in both]
        per_image = [f"{1e3 * seconds / IMAGES:.3g} ms" for seconds in running]
        faster = [f"{theirs / ours:.0f} times" for ours, theirs in (running, whole)]
        row([case.cores, *means, *errors, *per_image, *faster])


if __name__ == "__main__":
    main()
