"""Run an export in a process of its own, and compare it with our engine and the analysis."""

import re
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import cast

import numpy as np

from mapper import Deployment, Runner
from mapper.first_spikes import FirstSpikeCoding
from snn_base.progress import progress
from snn_base.values import Floats
from spikeport.arrays import Arrays, read_npz
from spikeport.data.samples import Samples
from spikeport.errors import InputError, first_line
from spikeport.exporters.draft import Draft
from spikeport.exporters.result import Verification
from spikeport.validation.deviation import errors_of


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
    rows, coding = samples.rows(), cast(FirstSpikeCoding, deployment.coding)
    ours = Runner(deployment).run(rows)
    # A spike at the very end of the window may fall on either side of it.
    ends = (ours.shift + deployment.window)[:, None]
    theirs = np.minimum(found["times"], ends)
    from_engine = errors_of((theirs - np.minimum(ours.times, ends)) / deployment.window)
    analytic = deployment.analytic(rows)
    times = found["times"] - ours.shift[:, None]
    read = coding.as_read(times) + (ours.shift - analytic.shift)[:, None]
    same_counts = np.array_equal(found["counts"], ours.counts[:, deployment.program.spiking])
    repeated = int(np.maximum(found["counts"] - 1, 0).sum())
    tolerance = passed = None
    if not draft.changed:
        tolerance = _tolerance(deployment, draft)
        fired_alike = same_counts if deployment.profile.stepped else not repeated
        passed = fired_alike and (from_engine.max or 0) <= tolerance

    def agreement(outputs: Floats) -> float | None:
        same = found["outputs"].argmax(axis=1) == outputs.argmax(axis=1)
        return float(same.mean()) if classify else None

    return Verification(
        simulator=draft.target,
        data=samples.name,
        samples=len(rows),
        from_engine=from_engine,
        from_analytic=errors_of((read - analytic.read) / deployment.window),
        agreement_with_engine=agreement(ours.outputs),
        agreement=agreement(analytic.outputs),
        repeated_spikes=repeated,
        same_spike_counts=same_counts,
        tolerance=tolerance,
        passed=passed,
    )


def _tolerance(deployment: Deployment, draft: Draft) -> float:
    """In windows. The host's own grid can turn the least difference into one of its ticks."""
    program, steps = deployment.program, draft.tolerance_steps * len(deployment.program.projections)
    return steps / program.steps + 2 * program.neuron.stamp_error / program.clock.window + 1e-9
