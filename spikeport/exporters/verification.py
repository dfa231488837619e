"""Run an export in a process of its own, and compare it with our engine and the analysis."""

import re
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mapper import Deployment, Recording, Runner
from mapper.placement.load_counter import LoadCounter
from mapper.placement.step_time import timed_by_load
from snn_base.progress import progress
from snn_base.sequences import Sequences
from snn_base.values import Floats
from spikeport.analysis.energy.events import Activity, EventCounter
from spikeport.analysis.energy.schedule import Schedule
from spikeport.arrays import Arrays, read_npz
from spikeport.data.samples import Samples
from spikeport.data.sequences import SequenceSamples
from spikeport.errors import InputError, first_line
from spikeport.exporters.draft import Draft
from spikeport.exporters.result import Count, Verification


def of_one_length(samples: Samples) -> Samples:
    """An export takes one array, so both it and our engine get silence after shorter samples."""
    if not isinstance(samples, SequenceSamples) or not np.ptp(samples.lengths):
        return samples
    name = f"{samples.name}, filled with silence to {samples.steps:,} steps"
    return replace(samples, name=name, ends=np.full(len(samples.x), samples.steps))


def as_array(rows: Any) -> Any:
    """The samples as run.py reads them."""
    if not isinstance(rows, Sequences):
        return rows
    rows = rows.once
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

    def agreement(outputs: Floats) -> float | None:
        same = deployment.rule.kept(found["outputs"], outputs)
        return float(same.mean()) if classify else None

    fields = draft.compared(found, ours, analytic, same_counts)
    if "step_seconds" in found:
        fields["step_seconds"] = float(found["step_seconds"].mean())
        if timed_by_load(deployment.profile) and not draft.changed:
            counter = LoadCounter(deployment.program)
            times = counter.count(counter.run_of(ours))
            fields["our_step_seconds"] = times.seconds / times.steps
    if "messages" in found and not draft.changed:  # or ours would be another network's
        fields["counts"] = counts = _counts(found, ours)
        fields["passed"] = fields["passed"] and all(c.theirs == c.ours for c in counts.values())
    return Verification(
        simulator=str(found.get("simulator", draft.target)),
        data=samples.name,
        samples=len(rows),
        agreement_with_engine=agreement(ours.outputs),
        agreement=agreement(analytic.outputs),
        same_spike_counts=same_counts,
        **fields,
    )


def _counts(found: Arrays, ours: Recording) -> dict[str, Count]:
    """The simulator's counts, beside those that our reports give."""
    deployment, samples = ours.deployment, len(ours.counts)
    (activity := Activity(deployment.program)).add(ours)
    events = EventCounter(deployment.program, activity, Schedule.of(deployment, 0)).events()
    pairs = {
        "spikes": (found["fired"], events.spikes + events.input_spikes),
        "messages": (found["messages"], events.messages or 0),
        "hops": (found["hops"], events.total_hops or 0),
        "synaptic_events": (found["synaptic_events"], events.synaptic_events),
    }
    # Totals are whole numbers, so rounding them takes out the error of our averaging.
    return {
        name: Count(theirs=int(theirs.sum()) / samples, ours=round(mean * samples) / samples)
        for name, (theirs, mean) in pairs.items()
    }
