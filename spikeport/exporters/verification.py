"""Run an export in a process of its own, and compare it with our engine and the analysis."""

import re
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from mapper import Deployment, Recording, Runner
from mapper.deployment.coding import Analytic
from mapper.deployment.first_spikes import FirstSpikeCoding
from simulator import Trains
from snn_base.progress import progress
from snn_base.sequences import Sequences
from snn_base.values import Floats
from spikeport.analysis.validation.deviation import errors_of
from spikeport.arrays import Arrays, read_npz
from spikeport.data.samples import Samples
from spikeport.data.sequences import SequenceSamples
from spikeport.errors import InputError, first_line
from spikeport.exporters.draft import Draft
from spikeport.exporters.result import Verification


def of_one_length(samples: Samples) -> Samples:
    """An export takes one array, so both it and our engine get silence after shorter samples."""
    if not isinstance(samples, SequenceSamples) or not np.ptp(samples.lengths):
        return samples
    name = f"{samples.name}, filled with silence to {samples.steps:,} steps"
    return replace(samples, name=name, ends=np.full(len(samples.x), samples.steps))


def as_given(samples: Samples) -> Any:
    """The samples as an array for run.py."""
    rows: Any = samples.rows()
    if not isinstance(rows, Sequences):
        return rows
    small = rows.are_counts and rows.matrix.data.max(initial=0) < 256
    return rows.matrix.astype(np.uint8 if small else float).toarray().reshape(rows.shape)


def run_export(command: Sequence[str], rows: Floats, simulator: str, install: str) -> Arrays:
    """`command` is the interpreter, the script and its flags."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        progress(f"Running {simulator}", len(rows)) as advance,
    ):
        x, out = Path(scratch, "x.npy"), Path(scratch, "out.npz")
        np.save(x, rows)
        said, done = [], 0
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        try:
            process = subprocess.Popen([*command, x, out], **pipes, text=True, errors="replace")  # type: ignore[call-overload]
        except OSError as error:
            raise InputError(
                f"--python {command[0]} cannot be run ({first_line(error)}); give the path of a "
                "Python interpreter."
            ) from None
        with process:
            try:
                for line in process.stdout:
                    said += [line.strip()] if line.strip() else []
                    if match := re.fullmatch(r"Simulated (\d+) of \d+\n", line):
                        advance(int(match[1]) - done)
                        done = int(match[1])
            except BaseException:
                process.kill()
                raise
        if process.returncode or not out.exists():
            raise _failure(command[0], said, simulator, install)
        return read_npz(out)


def _failure(python: str, said: list[str], simulator: str, install: str) -> InputError:
    last = said[-1][:300] if said else "it printed nothing"
    if re.match(r"ModuleNotFoundError|ImportError", last):
        return InputError(
            f"The export is written, but {python} cannot run {simulator} ({last}). Name another "
            f"interpreter with --python, or install it with: {install}"
        )
    return InputError(
        f"The export is written, but failed in {simulator} ({last}). Run its run.py for more."
    )


def compared(
    found: Arrays, deployment: Deployment, draft: Draft, samples: Samples, classify: bool
) -> Verification:
    rows = samples.rows()
    deployment = deployment.suited_to(rows)
    ours, analytic = Runner(deployment).run(rows), deployment.analytic(rows)
    same_counts = np.array_equal(found["counts"], ours.counts[:, deployment.program.spiking])
    compare = _of_trains if deployment.coding.whole_trains else _of_first_spikes
    measured = compare(found, ours, analytic, draft, same_counts)

    def agreement(outputs: Floats) -> float | None:
        same = deployment.rule.kept(found["outputs"], outputs)
        return float(same.mean()) if classify else None

    return Verification(
        simulator=draft.target,
        data=samples.name,
        samples=len(rows),
        agreement_with_engine=agreement(ours.outputs),
        agreement=agreement(analytic.outputs),
        same_spike_counts=same_counts,
        **measured,
    )


def _of_trains(
    found: Arrays, ours: Recording, analytic: Analytic, draft: Draft, same_counts: bool
) -> dict[str, Any]:
    """Every spike of every neuron must be the same, and so must what the host makes of them."""
    deployment, trains = ours.deployment, cast(Trains, ours.trains)
    coding: Any = deployment.coding
    events = np.array([trains.samples, trains.neurons, trains.steps, trains.counts])
    events = np.hstack([events[:, events[1] < coding.n_inputs], found["spikes"].T[[0, 2, 1, 3]]])
    given = Trains.from_events((len(trains), trains.n_neurons), *events)
    theirs = Recording.of_trains(deployment, given, ours.overflows, ours.active_updates)
    activity = list(analytic.activity)  # the host's levels are not compared, so the model's serve
    activity[coding.first_level : coding.stop_level] = coding.aligned(ours)
    engine = analytic._replace(activity=activity)
    neurons = np.arange(coding.n_inputs, trains.n_neurons)
    gaps = (coding.compare(each, theirs, neurons).errors for each in (engine, analytic))
    from_engine, from_analytic = (errors_of(gap[np.isfinite(gap)]) for gap in gaps)
    blur = 1e-9 * np.abs(ours.outputs).max()
    passed = given == trains and np.allclose(found["outputs"], ours.outputs, rtol=0, atol=blur)
    return {
        "from_engine": from_engine,
        "from_analytic": from_analytic,
        "repeated_spikes": None,
        "tolerance": None if draft.changed else 0.0,
        "passed": None if draft.changed else passed,
    }


def _of_first_spikes(
    found: Arrays, ours: Recording, analytic: Analytic, draft: Draft, same_counts: bool
) -> dict[str, Any]:
    deployment = ours.deployment
    coding = cast(FirstSpikeCoding, deployment.coding)
    # A spike at the very end of the window may fall on either side of it.
    ends = (ours.shift + deployment.window)[:, None]
    theirs = np.minimum(found["times"], ends)
    from_engine = errors_of((theirs - np.minimum(ours.times, ends)) / deployment.window)
    times = found["times"] - ours.shift[:, None]
    read = coding.as_read(times) + (ours.shift - analytic.shift)[:, None]
    repeated = int(np.maximum(found["counts"] - 1, 0).sum())
    tolerance = passed = None
    if not draft.changed:
        tolerance = _tolerance(deployment, draft)
        fired_alike = same_counts if deployment.profile.stepped else not repeated
        if "spikes" in found:  # the hidden neurons' times are known too
            sample, step, neuron, _ = found["spikes"].T
            fired_alike = fired_alike and np.array_equal(ours.chip_times[sample, neuron], step)
        passed = fired_alike and (from_engine.max or 0) <= tolerance
    return {
        "from_engine": from_engine,
        "from_analytic": errors_of(coding.deviation(coding.output_spikes(analytic), read)),
        "repeated_spikes": repeated,
        "tolerance": tolerance,
        "passed": passed,
    }


def _tolerance(deployment: Deployment, draft: Draft) -> float:
    """In windows. The host's own grid can turn the least difference into one of its ticks."""
    program, steps = deployment.program, draft.tolerance_steps * len(deployment.program.projections)
    return steps / program.steps + 2 * program.neuron.stamp_error / program.clock.window + 1e-9
