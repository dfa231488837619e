"""`spikeport export`."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

from hardware_profiles import load_profile
from mapper import Deployment, Options
from mapper.affine.mapping import AffineMapper
from mapper.kinds import checked_profile
from snn_models import Network
from spikeport.access import InputFiles, PathLike
from spikeport.analysis.validation.warnings import mapping_warnings
from spikeport.commands.options import limited
from spikeport.data.loading import samples_to_run
from spikeport.data.tasks import settle_task, task_of
from spikeport.errors import CrossCheckError, InputError, one_of, warn
from spikeport.exporters import targets
from spikeport.exporters.result import Export
from spikeport.exporters.verification import as_given, compared, of_one_length, run_export
from spikeport.folders import replace_files
from spikeport.portable.columns import Columns
from spikeport.readers.models import as_deployment, as_network

VERIFIED_SAMPLES = 200


def export(
    deployment: Any,
    to: str,
    output: PathLike,
    *,
    reader: str | None = None,
    approximate: bool = False,
    force: bool = False,
    verify: Any = None,
    python: PathLike | None = None,
    backend: str | None = None,
    limit: int | None = VERIFIED_SAMPLES,
    task: str | None = None,
    target: Columns = None,
    layout: str | None = None,
) -> Export:
    """Write a folder that the simulator `to` runs without Spikeport.

    `verify` is data to run it on, in the interpreter `python`. Raises `CrossCheckError`, which
    carries the result, if it is further from our engine than its target explains.
    """
    to, folder = _choice("--to", to, targets.TARGETS), Path(output)
    reader = reader and _choice("--reader", reader, targets.READERS)
    backend = backend and _choice("--backend", backend, ("nest", "brian2"))
    _check_flags(to, reader, verify is not None, python, backend)
    targets.check_folder(folder, force)
    inputs, deployment = InputFiles.of(export, locals()), as_deployment(deployment, "export")
    samples, task = None, task or deployment.task
    if verify is not None:
        samples = limited(samples_to_run(deployment, verify, target, layout=layout), limit)
        samples = of_one_length(samples)
        task = task_of(as_network(deployment), samples, task)
    task = settle_task(task, None, deployment.n_outputs, "The deployment", deployment.head)
    draft = targets.Drafter(_mapped_anew).drafted(deployment, to, reader, approximate, task)
    result = targets.summary(draft, to, reader, deployment.profile.name, folder)
    targets.publish(draft.files | targets.descriptions(draft, result), folder, inputs)
    warn(mapping_warnings(deployment))
    if samples is None:
        return result
    command = [os.fspath(python or sys.executable), os.fspath(folder.absolute() / "run.py")]
    draft.target += f" on {backend or 'nest'}" if to == "pynn" else ""
    command += ["--backend", backend] if backend else []
    found = run_export(command, as_given(samples), draft.target, result.install or "")
    verification = compared(found, deployment, draft, samples, task == "classify")
    result = result.model_copy(update={"verification": verification})
    replace_files(folder, targets.descriptions(draft, result))
    if verification.passed is False:
        raise CrossCheckError(
            f"{draft.target} disagrees with our engine, by {verification.from_engine.max:.3g} "
            f"windows where {verification.tolerance:.3g} is expected, or in the number of spikes. "
            + draft.if_it_disagrees,
            result,
        )
    return result


def _mapped_anew(deployment: Deployment, profile: str, steps: int | None) -> Deployment:
    """An affine spiking network on another chip, as with --plain, which needs no samples."""
    network, options = cast(Network, as_network(deployment)), Options(steps=steps)
    chip = checked_profile(network, load_profile(profile), options)
    return AffineMapper(network, chip, options).plain(deployment.window)


def _choice(flag: str, value: Any, allowed: Sequence[str]) -> str:
    return one_of(flag, str(value).strip().lower(), allowed)


def _check_flags(to: str, reader: str | None, verify: bool, python: Any, backend: Any) -> None:
    if reader and to != "nir":
        raise InputError(f"--reader names a reader of NIR, but --to is {to}; use --to nir.")
    if backend and to != "pynn":
        raise InputError(f"--backend is PyNN's, but --to is {to}; leave it out.")
    if (python or backend) and not verify:
        raise InputError(
            "--python and --backend say how to verify; add --verify DATA. Later, give --backend "
            "to the export's run.py."
        )
    if verify and to == "nir" and not reader:
        raise InputError(
            "No reader runs a graph that follows NIR's own equations, so there is nothing to "
            f"verify it in. Add --reader {' or '.join(targets.READERS)}."
        )
