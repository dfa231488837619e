"""One way in to every engine."""

from collections.abc import Callable
from dataclasses import fields
from typing import Protocol

import numpy as np

from mapper import Deployment, Floats, in_threads
from mapper.options import in_range
from simulator import event_engine
from simulator.chip import Chip, circuits
from simulator.integer_engine import IntegerEngine
from simulator.recording import Recording, SimulationError, Spikes

ENGINES = ("native", "brian2", "brian2-grid")

# The encoder's product is faster on more samples at once, but many cores need many tasks.
_TASKS, _FEWEST_SAMPLES, _MOST_SAMPLES = 32, 128, 512
_TRACE_POINTS = 600


class Rows(Protocol):
    """[sample, feature] floats, or anything that yields them a slice at a time."""

    def __len__(self) -> int: ...

    def __getitem__(self, part: slice, /) -> Floats: ...


def simulate(
    deployment: Deployment,
    rows: Rows,
    *,
    engine: str = "native",
    chip: Chip | None = None,
    first_trial: int = 0,
    steps: int | None = None,
    advance: Callable[[int], None] = lambda samples: None,
    encoded: tuple[Floats, Floats] | None = None,
) -> Recording:
    """Encode `rows` on the host, and run them on `chip`, or on the nominal chip.

    Row k is trial `first_trial + k`. `steps` overrides the steps a window that Brian2 takes
    through continuous time. `advance` hears how many more samples are done. `encoded` is
    `deployment.encode(rows)`, for callers who have it already.
    """
    check_engine(engine)
    deployment = deployment.without_source()
    trials = range(first_trial, first_trial + len(rows))
    if engine == "native":
        shift, spikes = _native(deployment, rows, encoded, chip, trials, advance)
    else:
        from simulator import brian

        shift, inputs = encoded or deployment.encode(rows[:])
        steps = deployment.steps if steps is None else in_range("steps", steps, int, 2, 10**7)
        spikes = brian.run(deployment, inputs, chip, trials, steps, engine == "brian2", advance)
    return Recording(deployment=deployment, shift=shift, **vars(spikes))


def check_engine(engine: str) -> None:
    if engine not in ENGINES:
        raise SimulationError(f"--engine is {engine!r}; it must be one of: {', '.join(ENGINES)}.")


def _native(
    deployment: Deployment,
    rows: Rows,
    encoded: tuple[Floats, Floats] | None,
    chip: Chip | None,
    trials: range,
    advance: Callable[[int], None],
) -> tuple[Floats, Spikes]:
    integer = IntegerEngine(deployment) if deployment.profile.stepped else None
    real = None if integer else circuits(deployment, chip, trials)
    shape = (len(rows), deployment.n_total)
    totals = np.zeros((2, len(rows)), np.int64)
    shift, spikes = np.empty(len(rows)), Spikes(np.empty(shape), np.empty(shape, np.int32), *totals)

    def work(part: slice) -> None:
        shift[part], inputs = (
            (own[part] for own in encoded) if encoded else deployment.encode(rows[part])
        )
        if integer:
            found = integer.run(inputs)
            for field in fields(Spikes):
                getattr(spikes, field.name)[part] = getattr(found, field.name)
        else:
            assert real is not None
            event_engine.run(deployment, inputs, real.of_samples(part), spikes.chip_times[part])
            np.isfinite(spikes.chip_times[part], out=spikes.counts[part])
        advance(part.stop - part.start)

    grain = min(max(-(-len(rows) // _TASKS), _FEWEST_SAMPLES), _MOST_SAMPLES)
    in_threads(work, len(rows), grain)
    return shift, spikes


def traces(
    deployment: Deployment, row: Floats, chip: Chip | None = None, trial: int = 0
) -> tuple[Floats, Floats]:
    """Chip times, and one sample's potentials there, [time, neuron], in units of threshold."""
    inputs = deployment.encode(row[None, :])[1]
    spiking = slice(deployment.n_inputs, None)
    if deployment.profile.stepped:
        at: Floats = np.arange(deployment.duration, dtype=np.float64)
        trace = np.zeros((len(at), deployment.n_total - deployment.n_inputs), np.int64)
        IntegerEngine(deployment).run(inputs, trace)
        potentials = np.zeros((len(at), deployment.n_total))
        potentials[:, spiking] = trace / deployment.thresholds[spiking]
        return at, potentials
    real = circuits(deployment, chip, range(trial, trial + 1))
    times = np.empty(deployment.n_total)
    event_engine.run(deployment, inputs, real, times[None])
    # Some of the spikes are among the points, so that those traces end exactly at threshold.
    marks = times[deployment.outputs[:_TRACE_POINTS]]
    at = np.union1d(np.linspace(0, deployment.duration, _TRACE_POINTS), marks[np.isfinite(marks)])
    potentials = event_engine.potentials(real, deployment, times, at)
    potentials[:, spiking] /= real.thresholds[0, spiking]
    return at, potentials
