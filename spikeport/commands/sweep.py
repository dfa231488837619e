"""`spikeport sweep`."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Unpack

from hardware_profiles import Profile, load_profile
from mapper import calibration_for
from mapper.calibration import Calibration
from mapper.fitting.factors import Factors
from mapper.options import flag
from snn_base.progress import progress
from spikeport.analysis.sweeping.points import Kept, keep, recalled, refused, run_point
from spikeport.analysis.sweeping.pooling import differences
from spikeport.analysis.validation.scoring import Remembered
from spikeport.commands.calls import Call
from spikeport.commands.declaring import Flag, declared
from spikeport.commands.grid import Vary, combinations, varied_values
from spikeport.commands.keywords import (
    AnyData,
    AnyProfile,
    CalibrationData,
    Chips,
    ReportFolder,
    ScoringKeywords,
)
from spikeport.commands.options import profile_for
from spikeport.commands.request import Request
from spikeport.data.tasks import calibrated
from spikeport.errors import InputError, warn
from spikeport.parallel import executor_for, in_order
from spikeport.reports.folder import write_sweep
from spikeport.results.sweep import Cell, Point, Scores, Sweep

# The calibration samples, or what is noted of them, depend on these options.
_CALIBRATED_WITH = ("seed", "window")


@declared
def sweep(
    models: Annotated[Any, Flag(argument=True, repeated=True), "One or more models, of any kind."],
    data: AnyData,
    *,
    vary: Annotated[
        Vary,
        Flag(repeated=True),
        "KEY=A,B,C, where KEY is profile, seed or a flag that maps. Give it once for each key.",
    ] = None,
    profile: AnyProfile = None,
    calibration: CalibrationData = None,
    chips: Chips = 5,
    out: Annotated[
        ReportFolder, "A folder for the table and the figures. A sweep resumes from it."
    ] = None,
    **keywords: Unpack[ScoringKeywords],
) -> Sweep:
    """Map and validate every combination of some models and some values of the mapping's flags.

        result = spikeport.sweep([a, b], "yin-yang", vary={"tau_ratio": [10, 100]}, out="sweep")
        print(result.rows[0]["deviation.rms"])

    Each of the result's `rows` has the cells of a line of `sweep.csv`, or the `reason` why that
    point does not fit. `figures(result)` draws them, and pools the models that `train` made with
    the same settings but for the seed.

    A row has `model`, the settings of training that differ, the varied keys, `fits`, `reason`, and
    the report's single values over all chip instances. `train.data` and `train.init` are hashes of
    the training samples and of the starting model. `sweep.json` also has each instance's figures
    and each point's warnings. Energy is drawn only where all its parts are known. `sweep-points`
    holds the finished points, and may be deleted. One is run again if its model, samples, profile,
    flags or Spikeport's version have changed.
    """
    call = Call(sweep, locals())
    listed = list(models) if isinstance(models, list | tuple) else [models]
    varied, names = varied_values(call), _names(listed, "model")
    shown = _shown(varied)
    if "profile" in varied:
        varied["profile"] = [load_profile(chip) for chip in varied["profile"]]
    grid, settings = combinations(varied, len(listed)), combinations(shown, len(listed))
    requests = _requests(call, listed, grid[0])
    trained_axes, trained, pooled = differences([request.network() for request in requests])
    jobs = [[_Job(values) for values in grid] for _ in listed]
    stages = [stage for pair in zip(requests, jobs, strict=True) for stage in _stages(*pair)]
    with executor_for(keywords["executor"], keywords["scheduler"]) as workers:
        resumed = _run(stages, workers)
    rows = [
        Point(model=name, setting=own | setting, pooled=alike, **vars(job.scores))
        for name, own, alike, its in zip(names, trained, pooled, jobs, strict=True)
        for setting, job in zip(settings, its, strict=True)
    ]
    axes = [*(key for key in varied if key != "seed"), *trained_axes]
    result = Sweep(axes=tuple(axes or ["model"]), rows=tuple(rows), resumed=resumed)
    if out is not None:
        write_sweep(result, out, requests[0].inputs)
    warn(result.warnings)
    return result


@dataclass
class _Job:
    values: dict[str, Any]  # of the varied keys
    path: Path | None = None
    scores: Scores | None = None


# Jobs that share one calibration.
_Stage = tuple[Request, list[_Job]]


def _names(given: Sequence[Any], noun: str) -> list[str]:
    """A file is named as it was given, and a value in memory by its name or its place."""
    if not given:
        raise InputError(f"A sweep needs at least one {noun}.")
    names = [
        os.fspath(one)
        if isinstance(one, str | os.PathLike)
        else (one.name if isinstance(one, Profile) else f"{noun} {place}")
        for place, one in enumerate(given, start=1)
    ]
    _check_distinct(names, f"The {noun}")
    return names


def _shown(varied: dict[str, list[Any]]) -> dict[str, list[Cell]]:
    for key in varied.keys() - {"profile"}:
        _check_distinct(varied[key], flag(key))
    return varied | {key: list(_names(varied[key], key)) for key in varied.keys() & {"profile"}}


def _check_distinct(values: Sequence[Cell], what: str) -> None:
    seen = set()
    for value in values:
        if value in seen:
            raise InputError(f"{what} {value} is listed twice; give each once.")
        seen.add(value)


def _request(call: Call, values: dict[str, Any], like: Request | None) -> Request:
    (changed := copy(call)).values = call.values | values
    request = Request(changed)
    request.samples = like.samples if like else request.samples  # so that they are parsed once
    return request


def _requests(call: Call, models: list[Any], values: dict[str, Any]) -> list[Request]:
    first = _request(call, values | {"model": models[0]}, None)
    return [first, *(_request(call, values | {"model": model}, first) for model in models[1:])]


def _stages(first: Request, jobs: list[_Job]) -> Iterator[_Stage]:
    """`first` has the values of the first job."""
    keys = (*_CALIBRATED_WITH, *calibration_for(first.network()).fixed_options)
    groups: dict[tuple[Any, ...], list[_Job]] = {}
    for job in jobs:
        groups.setdefault(tuple(map(job.values.get, keys)), []).append(job)
    for group in groups.values():
        same = group[0] is jobs[0]
        yield first if same else _request(first.call, group[0].values, first), group


def _run(stages: list[_Stage], workers: Executor | None) -> int:
    """Gives each job its scores. Returns how many an earlier run had left."""
    started: deque[_Job] = deque()
    total, ran = sum(len(jobs) for _, jobs in stages), 0
    with progress("Sweeping", total) as advance:
        tasks = (task for stage in stages for task in _tasks(*stage, started, advance))
        for scores in in_order(tasks, workers):
            job = started.popleft()
            keep(job.path, scores)
            job.scores, ran = scores, ran + 1
            advance(1)
    return total - ran


def _tasks(
    request: Request, jobs: list[_Job], started: deque[_Job], advance: Callable[[int], None]
) -> Iterator[Callable[[], Scores]]:
    """The model is calibrated only if a point is left to run."""
    network, shared, values = request.network(), request.options, request.call.values
    calibrating, scored = request.samples.split(network, shared.seed)
    scoring = request.priced(request.scoring(network, scored), network, scored)
    shared_times, kept = Remembered(network, scored), None
    scoring = replace(scoring, margins=None, by_instance=True, remembered=shared_times)
    if values["out"] is not None:
        reading = replace(request.reading, steps=None)  # which the options or the model hold
        kept = Kept(Path(values["out"]), network, [calibrating, scored], scoring, reading)
    calibration: Calibration | None = None
    fixed = calibration_for(network).fixed_options
    for job in jobs:
        chip = profile_for(network, job.values.get("profile", values["profile"]))
        own = {k: v for k, v in job.values.items() if k not in ("profile", *fixed)}
        options = replace(shared, **own)
        job.path = kept.path(chip, options) if kept else None
        if (earlier := recalled(job.path)) is not None:
            job.scores = earlier
            advance(1)
            continue
        started.append(job)
        try:
            calibration = calibration or calibrated(network, calibrating, shared, scoring.task)
        except InputError as error:
            if all(getattr(shared, name) is None for name in fixed):
                raise
            yield partial(refused, chip, str(error))  # this kind of model settles that flag itself
        else:
            calibration.memory.factors = calibration.memory.factors or Factors()
            yield partial(run_point, calibration, chip, options, scored, scoring)
